"""How the augmented branch is made and where Σ is taken: as in the paper, or as in the released code."""

import torch
from torch import Tensor, nn

from iadg.nn import ranks
from iadg.nn.csa import Restyler
from iadg.nn.layers import EPSILON, at_least_float32, convolution
from iadg.nn.network import WHITENED_CHANNELS


class PaperArrangement(nn.Module):
    """F is restyled once, and Σ is taken inside the classifier."""

    whitened_channels = WHITENED_CHANNELS

    def augment(self, restyler: Restyler, features: Tensor, labels: Tensor) -> Tensor:
        """F_aug, from F."""
        return restyler(features, labels)

    def whitened(self, branches: Tensor, normalised: Tensor, batch_size: int) -> Tensor:
        """The features that Σ is taken of.

        Args:
            branches: `batch_size` rows of F, followed by those of F_aug if there is that branch.
            normalised: The same rows after the classifier's first convolution and InstanceNorm.
            batch_size: The number of rows in a branch.
        """
        return normalised


class ReleasedArrangement(nn.Module):
    """F is restyled twice and then goes through a `Mixer`, whose output gives Σ."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.whitened_channels = channels
        self.mixer = Mixer(channels)

    def augment(self, restyler: Restyler, features: Tensor, labels: Tensor) -> Tensor:
        """Two residual layers x + AdaIN(x), each with a draw of its own. Only F's styles enter the bank."""
        once = features + restyler(features, labels)
        return self.mixer(once + restyler(once, labels, remember=False))

    def whitened(self, branches: Tensor, normalised: Tensor, batch_size: int) -> Tensor:
        """The augmented branch has already been through the mixer, so only F goes through it here."""
        original, *augmented = branches.split(batch_size)
        return torch.cat([self.mixer(original), *augmented])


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
