"""Asymmetric Instance Adaptive Whitening (section 3.3). Labels are 1 for live and 0 for spoof."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from iadg.nn import ranks
from iadg.nn.layers import at_least_float32


def covariance(normalised: Tensor) -> Tensor:
    """Eq. 6: instance-normalised features (N, C, H, W) to Σ (N, C, C), in float32."""
    flat = at_least_float32(normalised).flatten(2)
    with torch.autocast(flat.device.type, enabled=False):
        return flat @ flat.mT / flat.shape[2]


def style_variance(original: Tensor, augmented: Tensor) -> Tensor:
    """Eq. 7, multiplied out: the variance of two values is the square of half their difference."""
    return ((original - augmented) / 2).square()


def mask_size(ratio: float, channels: int) -> int:
    return min(math.floor(ratio * channels**2), channels * (channels - 1) // 2)


def selective_mask(variance: Tensor, size: int) -> Tensor:
    """Eq. 8: ones at the `size` largest entries of V's (C, C) strict upper triangle."""
    candidates = variance.masked_fill(torch.ones_like(variance, dtype=torch.bool).tril(), -1).flatten()
    return torch.zeros_like(candidates).index_fill(0, candidates.topk(size).indices, 1).view_as(variance)


class SelectiveWhitening(nn.Module):
    """Collects V for each class over an epoch, and chooses the next epoch's masks (2, C, C) by it."""

    masks: Tensor
    variance: Tensor
    _total: Tensor
    _count: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("masks", torch.zeros(2, channels, channels))
        self.register_buffer("variance", torch.zeros(2, channels, channels))
        self.register_buffer("_total", torch.zeros(2, channels, channels), persistent=False)
        self.register_buffer("_count", torch.zeros(2), persistent=False)

    def collect(self, original: Tensor, augmented: Tensor, labels: Tensor) -> None:
        """Adds a batch's Σ_org and Σ_aug to this epoch's V. It does nothing in eval mode."""
        if self.training:
            classes = functional.one_hot(labels, 2).to(self.masks.dtype)
            change = style_variance(original.detach(), augmented.detach())
            # Summed over the ranks at once, so that these buffers agree and DDP may broadcast them.
            self._total += ranks.summed((classes.T[..., None, None] * change).sum(1))
            self._count += ranks.summed(classes.sum(0))

    def renew(self) -> None:
        """Ends an epoch: chooses the next masks from the V that it collected."""
        self._choose_masks(self._total, self._count)
        self._total.zero_()
        self._count.zero_()

    def _choose_masks(self, totals: Tensor, counts: Tensor) -> None:
        raise NotImplementedError


class AIAW(SelectiveWhitening):
    """Pushes the covariances that style changes most to zero, on both branches, with a mask for each class.

    Each call adds to V; call `renew` after each epoch to turn it into the next masks. Until then the
    loss is zero. A layer that mixes channels must lie between CSA and the InstanceNorm that feeds Σ,
    or InstanceNorm undoes CSA and V is rounding noise.

    Args:
        channels: C, the side of Σ.
        k_live: The share of Σ's entries in the live faces' mask, the paper's k_r.
        k_spoof: The same for attacks, the paper's k_s.
        momentum: The share of V that comes from earlier epochs.
    """

    def __init__(
        self, channels: int, k_live: float = 0.003, k_spoof: float = 0.0006, momentum: float = 0.0
    ) -> None:
        super().__init__(channels)
        self.momentum = momentum
        self.sizes = (mask_size(k_spoof, channels), mask_size(k_live, channels))

    def forward(
        self, original: Tensor, augmented: Tensor, labels: Tensor, counts: Tensor | None = None
    ) -> Tensor:
        """Eq. 9 for Σ_org and Σ_aug (N, C, C).

        Args:
            original: Σ_org, from `covariance`.
            augmented: Σ_aug.
            labels: (N,), 1 for live and 0 for spoof.
            counts: (2,), the spoof and live samples of the whole batch, if these rows are only a part of it.

        Returns:
            The loss, a scalar.
        """
        self.collect(original, augmented, labels)
        counts = functional.one_hot(labels, 2).sum(0) if counts is None else counts
        masks = self.masks[labels]
        per_sample = ((original.abs() + augmented.abs()) * masks).sum((1, 2)) / masks.sum((1, 2)).clamp(min=1)
        return (per_sample / counts[labels]).sum()

    def _choose_masks(self, totals: Tensor, counts: Tensor) -> None:
        """A class that was not seen keeps the mask it had."""
        for label, size in enumerate(self.sizes):
            if counts[label]:
                self.variance[label] = (totals[label] / counts[label]).lerp(
                    self.variance[label], self.momentum
                )
                self.masks[label] = selective_mask(self.variance[label], size)
