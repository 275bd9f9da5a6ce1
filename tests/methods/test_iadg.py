import copy
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from iadg.nn.aiaw import covariance, style_variance
from iadg.nn.layers import instance_norm
from iadg.training.assembly import build_method, build_network
from iadg.training.loop.trainer import Trainer, learning_rate
from iadg.training.recipes.recipe import load_recipe

SMALL = {"width": 0.125, "image_size": 64, "device": "cpu", "precision": "float32"}


@pytest.fixture
def second_epoch(batch):
    recipe = load_recipe("paper", SMALL)
    trainer = Trainer(build_network(recipe), recipe)
    trainer.step(batch)
    trainer.method.end_epoch()
    return trainer


def test_the_paper_network_has_the_released_layers(shared):
    shapes = json.loads((shared / "reference/released_network.json").read_text())["shapes"]
    used = [
        s
        for key, s in shapes.items()
        if len(s) > 1 and not key.startswith("Shader") and "conv.conv." not in key
    ]
    ours = [list(weight.shape) for weight in build_network(load_recipe()).parameters() if weight.ndim > 1]
    assert [s for s in ours if s != [3, 3]] == [s for s in used if s[1:] != [1, 1, 1]]


def test_the_paper_network_takes_68_gflop():
    network = build_network(load_recipe()).to("meta")
    with FlopCounterMode(display=False) as counter:
        features = network.encode(torch.zeros(1, 256, 256, 3, device="meta")).map
        network.classifier.rest(network.classifier.first(features))
        network.depth(features)
    assert features.shape == (1, 384, 32, 32)
    assert counter.get_total_flops() == pytest.approx(67.8e9, rel=0.005)


def test_the_baseline_has_none_of_the_three_parts():
    recipe = load_recipe("baseline", SMALL)
    method = build_method(build_network(recipe), recipe)
    assert (method.csa, method.aiaw) == (None, None)
    assert not any("dynamic" in name for name, _ in method.named_parameters())


def test_eq_10_to_12(second_epoch, batch):
    method = second_epoch.method.double()
    network, labels, depth = method.network, batch.labels, batch.depth.double()
    depth[0] = torch.nan
    features = network.encode(*batch.inputs)
    torch.manual_seed(1)
    terms = method.losses(replace(batch, targets=labels.double(), depth=depth, encode=network.encode), 0)
    torch.manual_seed(1)
    branches = features.map, method.csa(features.map, labels)

    classification = depth_error = 0.0
    for branch in branches:
        for index, label in enumerate(labels):
            one = branch[index, None]
            pooled = network.classifier.rest(network.classifier.first(one)).mean((2, 3))
            odds = network.classifier.linear(pooled)[0].detach().exp()
            classification -= (odds[label] / odds.sum()).log().item() / 6
            if index:
                depth_error += ((network.depth(one)[0, 0] - depth[index]) ** 2).mean().item() / 6
    whitening = method.aiaw(*(covariance(network.classifier.normalised(b)) for b in branches), labels).item()
    assert whitening > 0
    assert [term.item() for term in terms.values()] == pytest.approx(
        [classification, 0.1 * depth_error, whitening], abs=1e-10
    )


def test_gradients_reach_the_kernel_generator_and_every_other_weight(second_epoch, batch):
    network = second_epoch.network
    second_epoch.passes(batch)
    sizes = {name: weight.grad.abs().max() for name, weight in network.named_parameters()}
    assert sum("dynamic" in name for name in sizes) == 6
    assert [name for name, size in sizes.items() if not size > 1e-6] == []


def test_v_behind_the_second_epochs_masks_is_not_degenerate(second_epoch, batch):
    aiaw, features = second_epoch.method.aiaw, second_epoch.network.encode(*batch.inputs).map
    restyled = second_epoch.method.csa(features, batch.labels)
    # Taken straight after CSA, V is only rounding noise.
    noise = style_variance(covariance(instance_norm(features)), covariance(instance_norm(restyled))).max()
    assert aiaw.masks.sum((1, 2)).tolist() == [9, 49]
    assert aiaw.variance[aiaw.masks == 1].min() > max(1e-5, 100 * noise)
    assert not torch.equal(aiaw.masks[0] * aiaw.masks[1], aiaw.masks[0])


def test_a_score_does_not_depend_on_its_batch(second_epoch, batch):
    together = second_epoch.score(batch.inputs[0].numpy())
    alone = [second_epoch.score(view[None].numpy())[0] for view in batch.inputs[0]]
    assert np.ptp(together) > 1e-3
    np.testing.assert_allclose(together, alone, atol=1e-5)


@pytest.mark.parametrize("part_size", [1, 4])
def test_a_batch_in_parts_has_the_whole_batchs_gradient(second_epoch, batch, part_size):
    gradients = []
    for size in (6, part_size):
        trainer = copy.deepcopy(second_epoch)
        trainer.method.double()
        trainer.passes.hardware = replace(trainer.hardware, part_size=size)
        trainer.optimizer.step = trainer.optimizer.zero_grad = lambda: None
        torch.manual_seed(2)
        trainer.step(batch)
        gradients.append([weight.grad for weight in trainer.network.parameters()])
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("rows", [slice(0, 1), slice(3, 6)])
def test_one_sample_or_one_class_gives_a_finite_loss(second_epoch, batch, rows):
    assert all(loss.isfinite() for loss in second_epoch.step(batch.rows(rows)).values())


def test_the_papers_schedule():
    rates = [learning_rate(load_recipe().schedule, epoch, 0.5) for epoch in (1, 10, 11, 50)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-8])


def test_it_trains_where_there_is_no_compiler(batch, tmp_path, monkeypatch):
    from torch._inductor import config

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    recipe = load_recipe("baseline", SMALL | {"compile": True})
    network = build_network(recipe)
    expected = Trainer(copy.deepcopy(network), recipe.changed(compile=False)).step(batch)
    with config.patch({"cpp.cxx": (str(tmp_path / "no-compiler"),)}):
        torch.testing.assert_close(Trainer(network, recipe).step(batch), expected, atol=1e-4, rtol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(batch):
    recipe = load_recipe("paper", SMALL)
    network = build_network(recipe)
    losses = []
    for device in ("cpu", "cuda"):
        trainer = Trainer(copy.deepcopy(network), recipe.changed(device=device))
        torch.manual_seed(3)
        trainer.step(batch)
        trainer.method.end_epoch()
        losses.append({name: loss.cpu() for name, loss in trainer.step(batch).items()})
    torch.testing.assert_close(*losses, atol=0.02, rtol=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_cuda_step_never_makes_the_host_wait(batch):
    recipe = load_recipe("paper", SMALL | {"device": "cuda", "precision": "auto"})
    trainer = Trainer(build_network(recipe), recipe)
    for _ in range(2):
        trainer.step(batch)
        trainer.method.end_epoch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = trainer.step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.isfinite() for loss in losses.values())
