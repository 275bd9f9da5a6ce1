"""The augmented branch as the authors' released code arranges it."""

import torch
from torch import Tensor, nn

from iadg.nn import ranks
from iadg.nn.csa import Restyler
from iadg.nn.layers import EPSILON, at_least_float32, convolution


def restyle_twice(restyler: Restyler, features: Tensor, labels: Tensor) -> Tensor:
    """Two residual layers x + AdaIN(x), each with a draw of its own. Only F's styles enter the bank."""
    once = features + restyler(features, labels)
    return once + restyler(once, labels, remember=False)


class Mixer(nn.Module):
    """A 3×3 convolution and BatchNorm, whose output gives Σ and feeds the heads on the augmented branch.

    It runs only in training, so it keeps no running statistics.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = convolution(channels, channels)
        self.scale = nn.Parameter(torch.ones(channels, 1, 1))
        self.shift = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        mixed = at_least_float32(self.conv(features))
        centred = mixed - _batch_mean(mixed)
        normalised = centred * torch.rsqrt(_batch_mean(centred.square()) + EPSILON)
        return (normalised * self.scale + self.shift).to(features.dtype)


def _batch_mean(x: Tensor) -> Tensor:
    # torch's SyncBatchNorm does not run on a CPU.
    return ranks.summed(x.mean((0, 2, 3), keepdim=True)) / ranks.count()
