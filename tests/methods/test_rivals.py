"""SA-FAS and GAC-FAS against their equations, in float64."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from iadg.methods.domain_losses import contrastive_loss
from iadg.methods.safas import pulled
from iadg.training.assembly import build_network
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe

SMALL = {"width": 0.04, "image_size": 64, "device": "cpu", "precision": "float32"}
# Unequal, so that the mean of the domains' means is not the mean of the samples.
DOMAINS = torch.tensor([0, 0, 1, 0, 0, 1])


def trainer_for(name, sources=2, **settings):
    torch.manual_seed(0)
    recipe = load_recipe(name, SMALL | settings)
    trainer = Trainer(build_network(recipe), recipe, sources)
    trainer.method.double()
    return trainer


@pytest.fixture
def batch(batch):
    return replace(batch, domains=DOMAINS)


def risk(log_odds, batch, domain):
    rows = batch.domains == domain
    return functional.binary_cross_entropy(log_odds[rows].sigmoid(), batch.labels[rows].double())


def test_the_contrastive_loss_against_a_loop(batch, rng):
    points = rng.normal(size=(6, 4))
    unit, groups = points / np.linalg.norm(points, axis=1)[:, None], ["A", "A", "b", "C", "C", "d"]
    closeness, anchors = np.exp(unit @ unit.T / 0.1), []
    for i in range(6):
        others = [j for j in range(6) if j != i]
        if mates := [j for j in others if groups[j] == groups[i]]:
            anchors.append(np.mean([-math.log(closeness[i, j] / closeness[i, others].sum()) for j in mates]))
    assert contrastive_loss(torch.tensor(points), batch).item() == pytest.approx(np.mean(anchors) / 0.7)
    alone = torch.tensor(points, requires_grad=True)
    contrastive_loss(alone, replace(batch, domains=torch.arange(6))).backward()
    assert not alone.grad.any()


def test_safas_judges_each_sample_by_its_own_domains_head(batch):
    trainer = trainer_for("safas", sources=3)
    method, features = trainer.method, trainer.network.encode(*batch.inputs)
    with torch.no_grad():
        method.heads.normal_(), method.biases.normal_()
    by_head = trainer.network.embed(features) @ method.heads.T + method.biases
    expected = (risk(by_head[:, 0], batch, 0) + risk(by_head[:, 1], batch, 1)) / 2
    torch.testing.assert_close(trainer.passes(batch)["classification"], expected)
    assert method.heads.grad.any(1).tolist() == [True, True, False]


def test_a_head_turns_towards_the_farthest_and_keeps_its_length():
    angles, lengths = np.radians([0, 30, 100]), np.array([1, 2, 3])
    unit = np.exp(1j * angles)
    mixed = 0.9 * unit + 0.1 * unit[[2, 2, 0]]
    heads = torch.view_as_real(torch.tensor(lengths * unit))
    np.testing.assert_allclose(torch.view_as_complex(pulled(heads, 0.1)), lengths * mixed / abs(mixed))


@pytest.mark.parametrize(("progress", "pull"), [(0.1, 0), (0.3, 0.005)])
def test_safas_pulls_after_a_fifth_of_the_run_and_exports_the_mean_head(batch, progress, pull):
    trainer = trainer_for("safas")
    method, network = trainer.method, trainer.network
    with torch.no_grad():
        heads, biases = method.heads.normal_().clone(), method.biases.normal_()
    trainer.optimizer.step = lambda: None
    trainer.step(batch, progress)
    torch.testing.assert_close(method.heads, pulled(heads, pull))
    by_head = network.embed(network.encode(*batch.inputs)) @ method.heads.T + biases
    torch.testing.assert_close(network(*batch.inputs), by_head.mean(1).sigmoid())
    assert method.end_epoch()["head_cosine"] == pytest.approx(
        torch.cosine_similarity(*method.heads, 0).item()
    )


def gradient_at(network, batch, domains, shift=None):
    network = copy.deepcopy(network)
    weights = list(network.parameters())
    if shift is not None:
        moved = torch.cat([weight.flatten() for weight in weights]) + shift
        torch.nn.utils.vector_to_parameters(moved.detach(), weights)
    log_odds = network.log_odds(network.encode(*batch.inputs))
    loss = sum(risk(log_odds, batch, domain) for domain in domains) / len(domains)
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights, materialize_grads=True)])


@pytest.mark.parametrize(("progress", "ascent_sources"), [(0.05, None), (0.1, None), (0.1, 1)])
def test_gacfas_adds_the_gradients_at_each_domains_peak(batch, progress, ascent_sources):
    trainer = trainer_for("gacfas", contrast_weight=0, gamma=0.01, ascent_sources=ascent_sources)
    network, before = trainer.network, copy.deepcopy(trainer.network.state_dict())
    sizes = torch.cat(
        [(w.abs() if "weight" in name else w**0).detach().flatten() for name, w in network.named_parameters()]
    )
    common, peaks = gradient_at(network, batch, (0, 1)), []
    for domain in (0, 1) if progress > 1 / 15 else ():
        own = gradient_at(network, batch, (domain,))
        ascent = 0.1 * sizes**2 * own / (sizes * own).norm()
        peaks.append(gradient_at(network, batch, (0, 1), ascent - 0.01 * common))
    allowed = [common + peak for peak in peaks] if ascent_sources else [common + sum(peaks) / 2]

    trainer.optimizer.step = trainer.optimizer.zero_grad = lambda: None
    trainer.step(batch, progress)
    found = torch.cat([(0 * w if w.grad is None else w.grad).flatten() for w in network.parameters()])
    assert sum(torch.allclose(found, expected, atol=1e-9) for expected in allowed) == 1
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)


def test_gacfas_counts_a_batch_once_in_running_statistics(batch):
    trunk = {"backbone": "test_resnet", "weights": "none", "tuning": "full", "batch_norm": "learnt"}
    trainer = trainer_for("gacfas", **trunk)
    trainer.method.train()
    trainer.step(batch, 0.5)
    assert trainer.network.backbone.trunk.bn1.num_batches_tracked == 1
