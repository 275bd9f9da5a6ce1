import numpy as np
import pytest
import torch

from iadg.experiments.explain.attention import attention, weighed_features
from iadg.nn.backbones import Features
from iadg.training.assembly import build_network
from iadg.training.recipes.recipe import Recipe

LABELS = torch.tensor([1, 0])
SIGNS = torch.tensor([1.0, -1.0], dtype=torch.float64)[:, None, None]
TIMM = {"backbone": "test_resnet", "weights": "none", "image_size": 256}


def network_and_features(**settings):
    torch.manual_seed(0)
    recipe = Recipe.of({"width": 0.125, "image_size": 128} | settings)
    network = build_network(recipe).double().eval().requires_grad_(False)
    if network.probe is not None:
        network.probe.weight.normal_()
        network.probe.standardise(torch.randn(9, len(network.probe.weight)))
    return network, network.encode(torch.randint(256, (2, *recipe.crop_rule.shape), dtype=torch.uint8))


def class_activation(network, features):
    """Behind an average and a linear layer, Grad-CAM is the last map weighed by that layer."""
    head = network.classifier
    last = head.rest(head.first(network.backbone.adapt(features).map))
    return torch.einsum("c,nchw->nhw", head.linear.weight[1] - head.linear.weight[0], last)


def test_grad_cam_is_the_class_activation_map_of_each_label():
    network, features = network_and_features()
    expected = (SIGNS * class_activation(network, features)).relu()
    assert expected.flatten(1).any(1).all()
    assert torch.allclose(attention(network, features, LABELS).grad_cam, expected)


@pytest.mark.parametrize("share", [0.75, 1])
def test_grad_cam_adds_the_probes_share(share):
    network, features = network_and_features(**TIMM, probe_share=share)
    probe, channels = network.probe, features.map.shape[1]
    centred = features.map - probe.mean[-channels:, None, None]
    of_probe = torch.einsum("c,nchw->nhw", (probe.weight / probe.deviation)[-channels:], centred)
    of_classifier = torch.nn.functional.interpolate(
        class_activation(network, features)[None], of_probe.shape[1:], mode="bilinear"
    )[0]
    expected = (SIGNS * (share * of_probe + (1 - share) * of_classifier)).relu()
    assert expected.any()
    assert torch.allclose(attention(network, features, LABELS).grad_cam, expected)


def test_layer_cam_agrees_with_finite_differences():
    network, features = network_and_features(image_size=64)
    channels, step = features.map.shape[1], 1e-6
    nudges = torch.zeros(channels, *features.map.shape[1:], dtype=torch.float64)
    nudges[range(channels), range(channels), 2, 5] = step
    found = attention(network, features, LABELS).layer_cam
    for picture, sign in enumerate((1, -1)):
        up, down = (network.log_odds(Features(features.map[picture] + x, None)) for x in (nudges, -nudges))
        expected = (sign * (up - down) / (2 * step)).relu() @ features.map[picture, :, 2, 5]
        assert found[picture, 2, 5].item() == pytest.approx(expected.item(), rel=1e-4)


def test_the_plotted_features_are_those_that_make_the_score():
    network, features = network_and_features(**TIMM, probe_share=0.5)
    features, linear = network.backbone.adapt(features), network.classifier.linear
    weights = np.concatenate([linear.weight[1] - linear.weight[0], network.probe.weight])
    log_odds = (weighed_features(network, features).numpy() @ weights + linear.bias.diff().item()) / 2
    assert log_odds == pytest.approx(network.log_odds(features).numpy())
