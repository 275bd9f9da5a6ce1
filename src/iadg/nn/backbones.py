"""What a backbone is, and the paper's own."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from iadg.nn.dkg import KERNELS
from iadg.nn.layers import Block, convolution, scaled

# The classifier pools twice, and its last InstanceNorm needs more than one position.
SMALLEST_MAP = 8


class Features(NamedTuple):
    """What a backbone returns."""

    map: Tensor
    """F (N, channels, size, size)."""
    summary: Tensor
    """(N, summary_channels): what a pretrained network says of the whole picture."""

    @classmethod
    def of(cls, feature_map: Tensor) -> Features:
        """Features that have a map (N, channels, size, size) and no summary."""
        return cls(feature_map, feature_map.new_empty(feature_map.shape[0], 0))


class Backbone(nn.Module):
    """Turns pixels into the feature map F. A subclass sets `channels` and `size`, and defines `encode`.

    Attributes:
        channels: The channels of F.
        size: The side of F, which is at least 8.
        summary_channels: The length of `Features.summary`, which a probe reads. 0 if there is none.
        frozen: Whether `encode` has nothing to learn, so that its results can be cached.
    """

    channels: int
    size: int
    summary_channels = 0
    frozen = False

    def encode(self, pixels: Tensor) -> Features:
        """The features of RGB pixels (N, 3, S, S) that run from 0 to 255."""
        raise NotImplementedError

    def adapt(self, encoded: Features) -> Features:
        """Layers that learn even if `encode` is frozen. By default there are none."""
        return encoded

    def prepare_for_export(self) -> None:
        """May rearrange the weights for speed, but not change what they compute."""


class PaperBackbone(Backbone):
    def __init__(self, image_size: int = 256, width: float = 1.0, kernel: str = "dkg") -> None:
        super().__init__()
        stem, outer, inner = (scaled(channels, width) for channels in (64, 128, 196))
        self.channels, self.size = 3 * outer, image_size // 8
        self.stem = Block(convolution(3, stem))
        self.stages = nn.ModuleList(
            nn.Sequential(
                Block(convolution(inputs, outer)),
                Block(KERNELS[kernel](outer, inner)),
                Block(convolution(inner, outer), pool=True),
            )
            for inputs in (stem, outer, outer)
        )

    def encode(self, pixels: Tensor) -> Features:
        x = self.stem(pixels / 127.5 - 1)
        outputs = []
        for stage, reduction in zip(self.stages, (4, 2, 1), strict=True):
            x = stage(x)
            outputs.append(functional.avg_pool2d(x, reduction))
        return Features.of(torch.cat(outputs, dim=1))
