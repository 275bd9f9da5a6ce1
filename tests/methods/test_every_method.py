"""What the trainer promises each registered method, and what each must promise in return."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import pytest
import torch

from iadg.errors import IadgError, UsageError
from iadg.methods.base import METHODS, Method
from iadg.methods.distillation import Distillation
from iadg.methods.iadg import IADG
from iadg.nn import ranks
from iadg.training.assembly import build_network
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe

SMALL = {"width": 0.04, "device": "cpu", "precision": "float32"}


def trainer_for(method, **settings):
    torch.manual_seed(0)
    recipe = load_recipe("narrow", SMALL | {"method": method} | settings)
    return Trainer(build_network(recipe), recipe, sources=2)


def stepped(trainer, batch, measuring=False):
    torch.manual_seed(1)
    with trainer.passes.measuring() if measuring else nullcontext() as shares:
        losses = trainer.step(batch, progress=0.5)
    trainer.method.end_epoch()
    return losses, shares


@pytest.fixture
def batch(batch):
    return replace(batch, domains=torch.arange(6) % 2)


@pytest.fixture(autouse=True)
def _private_registry():
    with mock.patch.dict(METHODS):
        yield


@pytest.mark.parametrize("name", METHODS)
def test_it_learns_in_bfloat16_and_resumes_exactly_whether_or_not_it_is_measured(name, batch):
    first, second = trainer_for(name), trainer_for(name)
    for trainer in (first, second):
        trainer.passes.hardware = replace(trainer.hardware, bfloat16=True)
    before = first.score(batch.inputs[0].numpy())
    first.method.train()
    stepped(first, batch)
    second.restore(*copy.deepcopy(first.state()))

    losses, shares = stepped(first, batch, measuring=True)
    after_measuring = torch.rand(())
    stepped(second, batch)
    assert torch.rand(()) == after_measuring
    torch.testing.assert_close(first.state(), second.state(), atol=0, rtol=0)
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert shares.keys() == losses.keys() and sum(shares.values()) == pytest.approx(1)
    assert (first.score(batch.inputs[0].numpy()) != before).all()


def test_a_share_is_the_length_of_that_losss_gradient_also_in_parts(batch):
    trainer = trainer_for("iadg", style="none", whitening="iw")
    terms = trainer.method.losses(replace(batch, encode=trainer.network.encode), 0)
    weights = list(trainer.method.parameters())
    lengths = {}
    for name, term in terms.items():
        found = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
        lengths[name] = torch.cat([part.flatten() for part in found]).norm().item()
    trainer.passes.hardware = replace(trainer.hardware, part_size=4)
    expected = {name: length / sum(lengths.values()) for name, length in lengths.items()}
    assert stepped(trainer, batch, measuring=True)[1] == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("parent", [Method, IADG])
def test_a_method_that_claims_nothing_sees_whole_batches_in_one_process(parent, batch, monkeypatch):
    sizes = []

    class Forgetful(parent):
        name = "forgetful"

        def losses(self, batch, progress):
            sizes.append(len(batch.labels))
            return {"spread": self.network.embed(batch.features).var(0).mean()}

        gradients = Method.gradients

    trainer = trainer_for("forgetful")
    trainer.passes.hardware = replace(trainer.hardware, part_size=2)
    trainer.step(batch)
    assert sizes == [6]
    monkeypatch.setattr(ranks, "count", lambda: 2)
    with pytest.raises(UsageError, match="without torchrun"):
        trainer_for("forgetful")


def test_losses_of_the_wrong_kind_get_one_line(batch):
    class Unreduced(Method):
        name = "unreduced"

        def losses(self, batch, progress):
            return {"classification": batch.cross_entropy(self.network.log_odds(batch.features))}

    with pytest.raises(IadgError, match=r"unreduced: .* `classification` has the shape"):
        trainer_for("unreduced").step(batch)


def test_a_program_cannot_take_the_name_of_another_method():
    with pytest.raises(UsageError, match="already has a method named `ssdg`"):
        type("Mine", (Method,), {"name": "ssdg"})


def test_distillation_adds_to_any_method_and_stores_it_under_its_own_names(batch):
    settings = {"backbone": "test_resnet", "weights": "none", "probe_share": 0.5, "teacher_features": 2}
    plain = trainer_for("ssdg", **settings)
    taught = Trainer(plain.network, plain.recipe, sources=2, teacher_feature_dim=3)
    losses, _ = stepped(taught, replace(batch, teacher_features=torch.full((6, 3), 3.0)))
    assert isinstance(taught.method, Distillation) and losses["triplet"] > 0
    # The translation starts with only its small bias.
    assert losses["imitation"].item() == pytest.approx(2 * 9, rel=0.1)
    extra = taught.state()[0].keys() - plain.state()[0].keys()
    assert extra == {"imitation.translation.weight", "imitation.translation.bias"}
