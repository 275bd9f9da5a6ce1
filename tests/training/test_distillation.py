from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit

import iadg
from iadg.faces import Box, Patch
from iadg.metrics import auc
from iadg.nn import pretrained
from iadg.training.distillation.build import DistillationRecipe
from iadg.training.distillation.export import FilterAwareScorer
from iadg.training.distillation.scenes import _balanced_by_tone
from iadg.training.distillation.student import Phase, Student, distil

PHASE = Phase(size=32, examples=560, lr=1e-3, output_lr=3e-2, logit_weight=0.1, batch_size=8)


@pytest.fixture
def student(monkeypatch):
    create = pretrained._create
    monkeypatch.setattr(pretrained, "_create", lambda name, size, _: create(name, size, "none"))
    torch.manual_seed(0)
    return Student("test_efficientnet", 32, 3)


@pytest.fixture
def colours(rng):
    """Flat pictures, and as the teacher's features their colours without their brightness."""
    levels = rng.uniform(40, 255, (64, 3))
    crops = np.broadcast_to(levels[:, None, None], (64, 40, 40, 3)).astype(np.uint8)
    hues = levels / np.linalg.norm(levels, axis=1, keepdims=True)
    return crops, ((hues - hues.mean(0)) / hues.std(0)).astype(np.float32)


def test_a_student_learns_the_features_and_a_finished_phase_is_read_back(student, colours, tmp_path):
    crops, targets = colours
    distil(student, crops, targets, np.ones(3), PHASE, tmp_path / "state.pt", 0)
    views = torch.from_numpy(crops[:, :32, :32].copy())
    learnt = student(views).detach()
    assert np.square(learnt.numpy() - targets).mean() < 0.5

    torch.nn.init.zeros_(student.output.weight)
    distil(student, crops, 0 * targets, np.ones(3), PHASE, tmp_path / "state.pt", 0)
    assert torch.equal(student(views), learnt)


def test_the_scorer_tells_the_labels_apart_and_is_stricter_behind_a_filter(student, colours):
    crops, hues = colours[0][:, :32, :32].copy(), colours[1]
    live, filtered = hues[:, 0] > 0, hues[:, 2] > 0
    summaries = torch.from_numpy(student.train().summaries(crops))
    plain, strict = (
        FilterAwareScorer(student, summaries, live, 0, filtered, penalty).log_odds(summaries).detach().numpy()
        for penalty in (0, 2)
    )
    assert auc(expit(plain[live]), expit(plain[~live])) > 0.9
    assert (plain - strict)[filtered].mean() > 1 > (plain - strict)[~filtered].mean() > 0


def test_a_tone_that_is_a_sixteenth_as_common_is_drawn_four_times_as_often():
    faces = [Patch(np.full((9, 9, 3), level, np.uint8), Box(0, 0, 9, 9)) for level in [60] * 4 + [200] * 64]
    chances = _balanced_by_tone(faces)
    assert chances[0] / chances[-1] == pytest.approx(4)


@pytest.mark.parametrize("name", ["default", "open"])
def test_the_recipes_are_those_of_the_bundled_models(name):
    recipe = DistillationRecipe.read(Path(__file__).parents[2] / f"models/{name}.yaml")
    stated = iadg.load(name).info.provenance["distillation"]
    assert DistillationRecipe(**stated, terms="") == replace(recipe, terms="")
