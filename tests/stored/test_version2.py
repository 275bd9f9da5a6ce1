"""A run that was stopped before recipes had the key `method`. It was trained on version1/prepared."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from iadg.errors import UsageError
from iadg.training import train
from iadg.training.runs.checkpoint import Checkpoint

RUN, DATA = Path(__file__).with_name("version2") / "run", Path(__file__).with_name("version1") / "prepared"


@pytest.mark.parametrize("left_out", ["", "recipe.yaml"])
def test_it_resumes_as_the_version_that_wrote_it_would(tmp_path, left_out, earlier_resampler):
    run = shutil.copytree(RUN, tmp_path / "run", ignore=shutil.ignore_patterns(left_out))
    train(DATA, run, overrides={"epochs": 3}, resume=True, export=False)
    line = Checkpoint.load(run).log[-1]
    assert (line["classification"], line["whitening"]) == pytest.approx((1.4697, 0.6590), abs=2e-3)


def test_it_can_be_started_from_and_looked_into(tmp_path):
    train(DATA, tmp_path, overrides={"epochs": 1}, start_from=RUN, export=False)
    assert (Checkpoint.load(tmp_path).recipe.method, Checkpoint.load(tmp_path).recipe.bank_size) == (
        "iadg",
        4,
    )
    assert Checkpoint.load(RUN).last_method().aiaw.masks.sum() == 9 + 49


def test_a_run_with_auxiliary_heads_opens_and_says_why_it_cannot_resume(tmp_path):
    run = shutil.copytree(DATA.with_name("run"), tmp_path / "run")
    weights = Checkpoint.load(run).best
    with safe_open(DATA.with_name("run") / "checkpoint.safetensors", "pt") as file:
        facts = json.loads(file.metadata()["iadg"])
        facts["recipe"]["auxiliary_heads"] = True
        save_file(file.get_tensors(), run / "checkpoint.safetensors", {"iadg": json.dumps(facts)})
    torch.testing.assert_close(Checkpoint.load(run).network().state_dict(), weights, atol=0, rtol=0)
    with pytest.raises(UsageError, match="auxiliary_heads has been removed"):
        train(DATA, run, overrides={"epochs": 2}, resume=True, export=False)
