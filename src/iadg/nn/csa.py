"""Categorical Style Assembly (section 3.2). Labels are 1 for live and 0 for spoof."""

import torch
from torch import Tensor, nn

from iadg.nn import ranks
from iadg.nn.layers import EPSILON, at_least_float32, moved

# Bounds the memory and the sampling time of an epoch over a huge dataset.
_MAX_REMEMBERED = 32_768


def style_of(features: Tensor) -> Tensor:
    """[μ, σ] of each channel, detached: (N, C, H, W) to (N, 2C)."""
    wide = at_least_float32(features.detach())
    mean = wide.mean((2, 3), keepdim=True)
    deviation = ((wide - mean).square().mean((2, 3)) + EPSILON).sqrt()
    return torch.cat([mean.flatten(1), deviation], dim=1)


def restyle(features: Tensor, own: Tensor, new: Tensor) -> Tensor:
    """Eq. 4: gives features (N, C, H, W) of style `own` (N, 2C) the style `new`."""
    mean, deviation = own[..., None, None].chunk(2, dim=1)
    new_mean, new_deviation = new[..., None, None].chunk(2, dim=1)
    scale = new_deviation / deviation
    return torch.addcmul(new_mean - scale * mean, at_least_float32(features), scale).to(features.dtype)


def farthest_points(points: Tensor, count: int) -> Tensor:
    """`count` rows of (M, D), each the farthest from those before it. Too few rows are repeated."""
    distance = (points - points.mean(0)).square().sum(1)
    chosen = []
    for turn in range(min(count, len(points))):
        chosen.append(points[distance.argmax()[None]])
        to_latest = (points - chosen[-1]).square().sum(1)
        distance = torch.minimum(distance, to_latest) if turn else to_latest
    return torch.cat([chosen[turn % len(chosen)] for turn in range(count)])


def spread_out(styles: Tensor, factor: float) -> Tensor:
    """Styles (L, 2C), `factor` times as far from their mean. No σ changes by more than that factor."""
    mean, deviation = (styles + (factor - 1) * (styles - styles.mean(0))).chunk(2, dim=1)
    return torch.cat([mean, deviation.maximum(styles.chunk(2, dim=1)[1] / factor)], dim=1)


def classmates(labels: Tensor) -> Tensor:
    """For each sample the index of a random other one of its class, or its own if it is alone."""
    count = len(labels)
    draw = moved((1 + torch.rand(count, count)).fill_diagonal_(0.5), labels.device)
    return (draw * (labels[:, None] == labels)).argmax(1)


class Restyler(nn.Module):
    """Gives each sample a new style. In training, the batch that it draws for is that of all ranks."""

    ready = True

    def forward(self, features: Tensor, labels: Tensor, remember: bool = True) -> Tensor:
        """(N, C, H, W) to the same shape. Without `remember`, these styles stay out of any bank."""
        styles = own = style_of(features)
        rows = slice(None)
        if self.training:
            styles, labels, rows = ranks.joined(own), ranks.joined(labels), ranks.own_rows()
            if remember:
                self._remember(styles, labels)
        return restyle(features, own, self.draw(styles, labels)[rows])

    def draw(self, styles: Tensor, labels: Tensor) -> Tensor:
        """New styles (N, 2C) for a batch that has these."""
        raise NotImplementedError

    def renew(self) -> None:
        """Ends an epoch."""

    def _remember(self, styles: Tensor, labels: Tensor) -> None:
        """Keeps a batch's styles, in a subclass that has a bank."""


class CSA(Restyler):
    """Restyles each sample with a random mix of its own class's basis styles.

    Each call remembers the styles that it saw; call `renew` after each epoch to choose the next bank
    from them. Until then there is no bank, and a sample takes the style of a classmate in the batch.

    Args:
        channels: C, the channels of the features.
        size: L, the number of basis styles for each class.
        spread: Above 1, moves the basis styles apart. That helps where InstanceNorm has made them alike.
    """

    bank: Tensor

    def __init__(self, channels: int, size: int = 64, spread: float = 1.0) -> None:
        super().__init__()
        self.spread = spread
        self.register_buffer("bank", torch.zeros(2, size, 2 * channels))
        self.ready = False
        self._seen: list[tuple[Tensor, Tensor]] = []
        self._seen_count = 0
        self.register_load_state_dict_post_hook(lambda module, _: module._check_bank())

    def draw(self, styles: Tensor, labels: Tensor) -> Tensor:
        return self.assemble(labels) if self.ready else styles[classmates(labels)]

    def assemble(self, labels: Tensor) -> Tensor:
        """Eq. 3 and 5: a new style (N, 2C) for each label."""
        size = self.bank.shape[1]
        # In float64, since Dirichlet(1/64) underflows in anything less.
        concentration = torch.full((len(labels), size), 1 / size, dtype=torch.float64)
        weights = torch.distributions.Dirichlet(concentration).sample().to(self.bank.dtype)
        return (moved(weights, self.bank.device)[..., None] * self.bank[labels]).sum(1)

    def renew(self) -> None:
        """Ends an epoch: chooses the next bank. A class that was not seen keeps the styles it had."""
        if not self._seen:
            return
        styles, labels = (torch.cat(part) for part in zip(*self._seen, strict=True))
        self._seen, self._seen_count = [], 0
        for label in labels.unique():
            self.bank[label] = spread_out(self._basis(styles, labels, label), self.spread)
        self._check_bank()

    def _basis(self, styles: Tensor, labels: Tensor, label: Tensor) -> Tensor:
        return farthest_points(styles[labels == label], self.bank.shape[1])

    def _remember(self, styles: Tensor, labels: Tensor) -> None:
        self._seen.append((styles, labels))
        self._seen_count += len(labels)
        while self._seen_count > _MAX_REMEMBERED and len(self._seen) > 1:
            self._seen_count -= len(self._seen.pop(0)[1])

    def _check_bank(self) -> None:
        # σ is positive, so only an unfilled class is all zeros.
        self.ready = bool(self.bank.flatten(1).any(1).all())
