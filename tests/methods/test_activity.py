"""The figures that say how much each part does, and the settings of `acting` that raise them."""

import copy

import pytest
import torch

from iadg.training.assembly import build_network
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe

SMALL = {"width": 0.125, "device": "cpu", "precision": "float32"}
TIMM = {
    "backbone": "test_resnet",
    "weights": "none",
    "tuning": "full",
    "batch_norm": "learnt",
    "probe_share": 1,
}


def trainer_for(name, **settings):
    torch.manual_seed(0)
    recipe = load_recipe(name, SMALL | settings)
    return Trainer(build_network(recipe), recipe)


def epoch(trainer, batch):
    trainer.step(batch)
    return trainer.method.end_epoch()


def test_actings_kernels_and_styles_differ_far_more_than_narrows(batch):
    narrow, acting = (epoch(trainer_for(name), batch) for name in ("narrow", "acting"))
    assert narrow["kernel_variation"] < 0.05 and acting["kernel_variation"] > 0.25
    assert acting["style_shift"] > 1.5 * narrow["style_shift"] > 0
    assert narrow["mask_kept"] == acting["mask_kept"] == 0


def test_whitening_weight_scales_its_loss_alone(batch):
    trainers = [trainer_for("narrow", style="none", whitening="iw", whitening_weight=w) for w in (1, 0.25)]
    whole, quarter = (trainer.step(batch) for trainer in trainers)
    torch.testing.assert_close(quarter, whole | {"whitening": whole["whitening"] / 4})


def test_a_part_that_is_switched_off_has_no_figure(batch):
    assert epoch(trainer_for("acting", kernel="none", whitening="none"), batch).keys() == {"style_shift"}
    assert epoch(trainer_for("acting", **TIMM), batch) == {}


@pytest.mark.parametrize("settings", [{"arrangement": "released"}, TIMM | {"probe_share": 0.5}])
def test_measuring_changes_no_state_and_draws_no_random_number(batch, settings):
    epoch(trainer := trainer_for("acting", **settings), batch)
    method = trainer.method.unwrapped().train()
    before = copy.deepcopy(method.state_dict()), torch.get_rng_state()
    assert method.activity(batch.inputs, batch.labels).keys() == {"kernel_variation", "style_shift"}
    torch.testing.assert_close((method.state_dict(), torch.get_rng_state()), before, atol=0, rtol=0)
    assert method.training and not method.csa._seen


@pytest.mark.parametrize(("share", "learning"), [(1, {"probe"}), (0.5, {"probe", "classifier", "depth"})])
def test_the_heads_learn_only_if_the_probe_leaves_them_a_share_of_the_score(batch, share, learning):
    trainer = trainer_for("acting", **TIMM | {"probe_share": share})
    trainer.passes(batch)
    named = trainer.network.named_parameters()
    assert {name.split(".")[0] for name, weight in named if weight.grad is not None} == {
        "backbone",
        *learning,
    }
