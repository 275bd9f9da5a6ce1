"""The figures that say how much each part does, and the settings of `acting` that raise them."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from iadg.nn.activity import kernel_variation, mask_kept, recorded_kernels
from iadg.nn.aiaw import AIAW
from iadg.nn.csa import spread_out
from iadg.nn.dkg import DKG, normalise_kernels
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


@pytest.mark.parametrize("normalised", [False, True])
def test_kernel_variation_is_the_spread_between_pictures_over_the_size(x, normalised):
    dkg, means = DKG(6, 4).double().requires_grad_(False), x[:, :3].numpy().mean((2, 3))
    if normalised:
        normalise_kernels(dkg)
        means = (means - means.mean(1, keepdims=True)) / means.std(1, keepdims=True)
    kernels = dkg.dynamic.a.numpy() * means[..., None, None] + dkg.dynamic.b.numpy()
    with recorded_kernels(dkg) as made:
        dkg(x[:1]), dkg(x[1:])
    dkg(x + 1)
    assert kernel_variation(made) == pytest.approx(np.sqrt(kernels.var(0).mean() / (kernels**2).mean()))


def test_spread_styles_keep_their_mean_and_a_positive_deviation():
    styles = torch.tensor([[1, 0.9, 0.1], [3, 1.1, 1.9]])[:, [0, 0, 1, 2]]
    expected = torch.tensor([[-2, -2, 0.6, 0.025], [6, 6, 1.4, 4.6]])
    torch.testing.assert_close(spread_out(styles, 4), expected)
    assert torch.equal(spread_out(styles, 1), styles)


@pytest.mark.parametrize(("memory", "kept"), [(0, 0), (0.8, 1)])
def test_with_memory_a_mask_outlasts_one_odd_epoch(memory, kept):
    aiaw, changes = AIAW(3, 1 / 9, 1 / 9, memory), torch.zeros(2, 2, 3, 3)
    changes[0, :, 0, 1] = changes[1, :, 1, 2] = 1
    for change in changes[[0, 0, 1]]:
        earlier = aiaw.masks.clone()
        aiaw.collect(change, 0 * change, torch.arange(2))
        aiaw.renew()
    assert mask_kept(earlier, aiaw.masks) == kept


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


@pytest.mark.parametrize("settings", [{"arrangement": "released"}, TIMM | {"auxiliary_heads": True}])
def test_measuring_changes_no_state_and_draws_no_random_number(batch, settings):
    epoch(trainer := trainer_for("acting", **settings), batch)
    method = trainer.method.train()
    before = copy.deepcopy(method.state_dict()), torch.get_rng_state()
    assert method.activity(batch.inputs, batch.labels).keys() == {"kernel_variation", "style_shift"}
    torch.testing.assert_close((method.state_dict(), torch.get_rng_state()), before, atol=0, rtol=0)
    assert method.training and not method.csa._seen


def test_auxiliary_heads_teach_the_trunk_and_stay_out_of_the_score(batch):
    epoch(trainer := trainer_for("acting", **TIMM, auxiliary_heads=True), batch)
    network = trainer.network
    losses = trainer.method.losses(replace(batch, encode=network.encode), 0)
    first = next(network.backbone.trunk.parameters())
    for name in ("depth", "whitening"):
        assert torch.autograd.grad(losses[name], first, retain_graph=True)[0].any()
    network(batch.inputs[0]).sum().backward()
    assert first.grad.any() and all(weight.grad is None for weight in network.classifier.parameters())
