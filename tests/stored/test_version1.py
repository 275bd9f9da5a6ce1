"""What version 0.1 wrote still opens. It made the files in version1/ from the public-domain portrait."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import iadg
from iadg.datasets import open_data
from iadg.errors import UsageError
from iadg.evaluation import evaluate
from iadg.faces import CropRule
from iadg.training import train
from iadg.training.runs.checkpoint import Checkpoint

STORED = Path(__file__).with_name("version1")
SCORES = [0.40850, 0.39111]  # as that version gave them


def portraits_scores(portrait):
    model = iadg.load(STORED / "run/model.onnx", "float32")
    large = Image.fromarray(portrait).resize((2560, 2560))
    return [model.predict(picture, "largest").score for picture in (portrait, large)]


def test_a_model_file_scores_as_it_did(portrait, earlier_resampler):
    assert portraits_scores(portrait) == pytest.approx(SCORES, abs=1e-4)


def test_todays_resampler_moves_its_scores_little(portrait):
    assert portraits_scores(portrait) == pytest.approx(SCORES, abs=4e-3)


def test_a_checkpoint_holds_the_network_of_its_model_file(portrait):
    crops = np.ascontiguousarray(portrait[None, 80:144, 160:288])
    score = Checkpoint.load(STORED / "run").network().eval()(torch.from_numpy(crops)).item()
    assert score == pytest.approx(iadg.load(STORED / "run", "float32").score_crops(crops)[0], abs=1e-4)


def test_a_run_resumes_on_its_own_recipe_and_split(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    train(STORED / "prepared", run, overrides={"epochs": 2}, resume=True, export=False)
    resumed = Checkpoint.load(run)
    assert (len(resumed.log), resumed.recipe.name) == (2, "narrow")


def test_a_prepared_folder_serves_the_views_that_it_holds(tmp_path):
    assert evaluate(STORED / "prepared", tmp_path, STORED / "run")["counts"]["live"]["clips"] == 3
    prepared = open_data(STORED / "prepared")
    with pytest.raises(UsageError, match=r"up to 3 face widths.*prepare it again"):
        prepared.crop(prepared.samples[0], CropRule((4.5,), 64, "scene"))
