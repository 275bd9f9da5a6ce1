"""What a network's decision is made of: the features that it weighs, and where in the picture they lie."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from iadg.nn.backbones import Features
from iadg.nn.network import LivenessNetwork
from iadg.nn.pretrained import TimmBackbone


class Attention(NamedTuple):
    """Maps (N, H, W), at or above zero, of the evidence for each picture's label."""

    grad_cam: Tensor
    layer_cam: Tensor


def weighed_features(network: LivenessNetwork, features: Features) -> Tensor:
    """(N, D): the inputs of the linear layers that make the score."""
    classifier = network.classifier
    parts = [classifier.embed(classifier.normalised(features.map))] if network.probe_share < 1 else []
    if (probe := network.probe) is not None:
        parts.append(probe.standardised(features.summary))
    return torch.cat(parts, dim=1)


@torch.enable_grad()
def attention(network: LivenessNetwork, encoded: Features, labels: Tensor) -> Attention:
    """Grad-CAM on each head's last map, added up, and LayerCAM on the backbone's map.

    Grad-CAM averages a channel's gradient over the picture. In front of an InstanceNorm that average is
    zero but for the border, so the finer map needs LayerCAM, which weighs each position by its own gradient.
    """
    backbone_map = encoded.map.detach().requires_grad_()
    summary, heads = encoded.summary, []
    if network.probe is not None and isinstance(network.backbone, TimmBackbone):
        # This summary ends with the map's mean. Taking it again lets the gradient reach the map.
        channels = backbone_map.shape[1]
        centred = backbone_map - network.probe.mean[-channels:, None, None]
        mean = summary[:, -channels:] + (centred - centred.detach()).mean((2, 3))
        summary, heads = torch.cat([summary[:, :-channels], mean], dim=1), [centred]
    with network.classifier.rest.register_forward_hook(lambda _, __, last: heads.append(last)):
        log_odds = network.log_odds(network.backbone.adapt(Features(backbone_map, summary)))
    if not heads:
        return Attention(*2 * [torch.zeros_like(backbone_map[:, 0])])

    evidence = (log_odds * (2 * labels - 1)).sum()
    gradient, *of_heads = torch.autograd.grad(evidence, [backbone_map, *heads])
    # Summed rather than averaged, the gradients put maps of different sizes on one scale.
    maps = [
        (slope.sum((2, 3), keepdim=True) * head).sum(1, keepdim=True)
        for slope, head in zip(of_heads, heads, strict=True)
    ]
    total = torch.stack(
        [functional.interpolate(part, maps[0].shape[2:], mode="bilinear") for part in maps]
    ).sum(0)
    return Attention(total[:, 0].relu().detach(), (gradient.relu() * backbone_map).sum(1).relu().detach())
