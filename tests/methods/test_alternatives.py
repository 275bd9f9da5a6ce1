"""What sets each of the paper's rivals and variants apart."""

import copy
import itertools
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from iadg.errors import UsageError
from iadg.methods.ssdg import Alignment, triplet_loss
from iadg.nn import covariance
from iadg.nn.csa import style_of
from iadg.training.assembly import build_network
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe

SMALL = {"width": 0.125, "image_size": 64, "device": "cpu", "precision": "float32"}
LABELS = torch.tensor([1, 0, 1, 0, 0])
COUNTS = torch.tensor([3, 2])
DOMAINS = torch.tensor([0, 1, 0, 1, 0, 1])


def trainer_for(name, **settings):
    torch.manual_seed(0)
    recipe = load_recipe(name, SMALL | settings)
    return Trainer(build_network(recipe), recipe, sources=2)


@pytest.mark.parametrize(
    ("name", "settings", "first", "second"),
    [
        ("paper", {"kernel": "static", "style": "mixstyle"}, "cd", "cdw"),
        ("paper", {"kernel": "dynamic", "style": "ssa", "whitening": "isw"}, "cd", "cdw"),
        ("paper", {"style": "shm", "whitening": "giw"}, "cdw", "cdw"),
        ("baseline", {"whitening": "iw"}, "cdw", "cdw"),
        ("released", {}, "cd", "cdw"),
        ("released", {"style": "none", "whitening": "iw"}, "cdw", "cdw"),
        ("binary", {}, "c", "c"),
        ("ssdg", {}, "cta", "cta"),
    ],
)
def test_a_recipe_has_its_losses_and_reads_no_value_back(batch, monkeypatch, name, settings, first, second):
    trainer = trainer_for(name, **settings)
    for initials in (first, second):
        losses = trainer.step(replace(batch, domains=DOMAINS))
        assert all(loss.isfinite() for loss in losses.values())
        assert initials == "".join(key[0] for key, loss in losses.items() if loss)
        trainer.method.end_epoch()

    # Meta tensors have no values, so a step that made the host wait for one would fail.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    trainer.method.to("meta")
    on_meta = replace(batch, domains=DOMAINS).to(torch.device("meta"))
    trainer.passes(replace(on_meta, whole_counts=COUNTS.to("meta")))


@pytest.mark.parametrize(("name", "style"), [("paper", "ssa"), ("released", "csa"), ("ssdg", "none")])
def test_coupled_samples_see_the_whole_batch_however_small_the_parts(batch, name, style):
    original, gradients = trainer_for(name, style=style), []
    original.step(batch := replace(batch, domains=DOMAINS))
    original.method.end_epoch()
    for size in (6, 2):
        trainer = copy.deepcopy(original)
        trainer.method.double()
        trainer.passes.hardware = replace(trainer.hardware, part_size=size)
        trainer.optimizer.step = trainer.optimizer.zero_grad = lambda: None
        torch.manual_seed(2)
        trainer.step(batch)
        gradients.append([weight.grad for weight in trainer.method.parameters()])
    assert gradients[1][0].abs().max() > 0
    torch.testing.assert_close(*gradients)


def test_the_released_arrangement_restyles_twice_and_takes_sigma_after_batchnorm(batch):
    trainer = trainer_for("released")
    trainer.step(batch)
    method, labels = trainer.method.double(), batch.labels
    method.end_epoch()
    network, mixer, features = method.network, method.arrangement.mixer, method.network.encode(*batch.inputs)
    torch.manual_seed(1)
    terms = method.losses(replace(batch, encode=network.encode), 0)
    torch.manual_seed(1)
    restyled = features.map
    for _ in range(2):
        mean, deviation = method.csa.assemble(labels)[..., None, None].chunk(2, dim=1)
        restyled = restyled + functional.instance_norm(restyled) * deviation + mean
    original, augmented = (
        functional.batch_norm(
            mixer.conv(x), None, None, mixer.scale.flatten(), mixer.shift.flatten(), training=True
        )
        for x in (features.map, restyled)
    )
    log_odds = (network.classifier(network.classifier.normalised(x)) for x in (features.map, augmented))
    torch.testing.assert_close(
        terms["classification"],
        sum(functional.binary_cross_entropy(x.sigmoid(), labels.double()) for x in log_odds),
        atol=1e-6,
        rtol=0,
    )
    torch.testing.assert_close(
        terms["whitening"], method.aiaw(covariance(original), covariance(augmented), labels)
    )

    method.end_epoch()
    assert torch.cdist(method.csa.bank[1], style_of(features.map)).min(1).values.max() < 1e-6


def test_the_released_recipe_has_the_released_mask_sizes_and_score(batch):
    assert trainer_for("released", width=1).method.aiaw.sizes == (88, 442)
    network = trainer_for("released").network
    features = network.encode(*batch.inputs).map
    depth = functional.instance_norm(network.depth[2].conv(network.depth[:2](features))).relu()
    live = network.classifier(network.classifier.normalised(features)).sigmoid()
    torch.testing.assert_close(network(*batch.inputs), (live + depth.mean((1, 2, 3))) / 2)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=7))
def test_the_triplet_loss_against_a_loop(groups):
    points = np.random.default_rng(groups).normal(size=(len(groups), 3))
    gaps = [
        np.linalg.norm(points[a] - points[p]) - np.linalg.norm(points[a] - points[n]) + 0.1
        for a, p, n in itertools.permutations(range(len(groups)), 3)
        if groups[a] == groups[p] != groups[n]
    ]
    expected = np.mean([gap for gap in gaps if gap > 0] or [0])
    assert triplet_loss(torch.tensor(points), torch.tensor(groups)).item() == pytest.approx(expected)


def test_ssdg_gathers_live_faces_and_separates_each_domains_spoofs():
    labels, domains = torch.tensor([1, 1, 0, 0, 0, 0]), torch.tensor([0, 1, 0, 0, 1, 1])
    wanted, spoofs_together, live_apart = (
        Alignment(4, 2)(torch.eye(4)[places], labels, domains, 0)["triplet"].item()
        for places in ([0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 1], [0, 3, 1, 1, 2, 2])
    )
    assert (wanted, spoofs_together, live_apart) == pytest.approx((0, 0.2, 0.2), abs=1e-6)


def test_ssdgs_adversary_works_against_the_discriminator_on_live_faces_only():
    torch.manual_seed(0)
    ssdg, embeddings, domains = Alignment(8, 2).eval(), torch.randn(5, 8, requires_grad=True), DOMAINS[1:]
    live = LABELS == 1
    weights = [embeddings, *ssdg.parameters()]
    plain = 0.1 * functional.cross_entropy(ssdg.discriminator(embeddings[live]), domains[live])
    expected = list(torch.autograd.grad(plain, weights))
    expected[0] *= 1 - 2 / (1 + np.exp(-10 * 0.2))
    torch.testing.assert_close(
        list(torch.autograd.grad(ssdg(embeddings, LABELS, domains, 0.2)["adversary"], weights)), expected
    )


def test_ssdgs_score_depends_only_on_angles(batch):
    network = trainer_for("ssdg").network
    before = network(*batch.inputs)
    with torch.no_grad():
        network.classifier.linear.weight[0] *= 3
        for weight in network.classifier.bottleneck.parameters():
            weight *= 5
    torch.testing.assert_close(network(*batch.inputs), before)


def test_ssdg_needs_two_sources():
    recipe = load_recipe("ssdg", SMALL)
    with pytest.raises(UsageError, match="at least two"):
        Trainer(build_network(recipe), recipe)
