"""What a method learns from in one step."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from iadg.nn.backbones import Features
from iadg.nn.layers import moved


@dataclass(frozen=True)
class Batch:
    """N rows of a batch: all of it, one rank's rows, or a part of those."""

    inputs: tuple[Tensor, ...]
    """The views, uint8 RGB (N, S, S, 3). A frozen backbone's map and summary may stand in for them."""
    labels: Tensor
    """(N,): 1 for live and 0 for spoof."""
    targets: Tensor
    """(N,): the P(live) to learn, after any smoothing and teacher."""
    depth: Tensor
    """(N, H, W) from 0 to 1, and NaN for a live face without a map."""
    domains: Tensor | None = None
    """(N,): each row's source, from 0. Only for a method that `needs_domains`."""
    teacher_features: Tensor | None = None
    """(N, T): a teacher's features, and NaN where it was not asked."""
    whole_counts: Tensor | None = None
    encode: Callable[..., Features] | None = None
    """The trainer sets `whole_counts` and `encode`. A method reads `counts` and `features` instead."""

    @cached_property
    def features(self) -> Features:
        """The backbone's output. For other views, take that of `dataclasses.replace(batch, inputs=...)`."""
        assert self.encode is not None
        return self.encode(*self.inputs)

    @property
    def counts(self) -> Tensor:
        """(2,): the spoof and the live samples of the whole batch."""
        return functional.one_hot(self.labels, 2).sum(0) if self.whole_counts is None else self.whole_counts

    def mean(self, losses: Tensor) -> Tensor:
        """These rows' share of the whole batch's mean, so that the shares of all parts add up to it."""
        return losses.sum() / self.counts.sum()

    def cross_entropy(self, log_odds: Tensor) -> Tensor:
        """Each sample's loss against `targets`, for log-odds of shape (N,) or (..., N)."""
        targets = self.targets.to(log_odds.dtype).expand_as(log_odds)
        return functional.binary_cross_entropy_with_logits(log_odds, targets, reduction="none")

    @classmethod
    def of(cls, columns: Iterable[Tensor]) -> Batch:
        *inputs, labels, targets, depth, teacher_features = columns
        return cls(tuple(inputs), labels, targets, depth, teacher_features=teacher_features)

    @property
    def columns(self) -> tuple[Tensor, ...]:
        taught = self.teacher_features
        if taught is None:
            taught = self.targets.new_empty(len(self.targets), 0)
        return *self.inputs, self.labels, self.targets, self.depth, taught

    def to(self, device: torch.device) -> Batch:
        return self._mapped(lambda column: moved(column, device))

    def parts(self, size: int) -> Iterator[Batch]:
        whole = replace(self, whole_counts=self.counts)
        return (whole.rows(slice(start, start + size)) for start in range(0, len(self.labels), size))

    def rows(self, chosen: slice | Tensor) -> Batch:
        return self._mapped(lambda column: column[chosen])

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> Batch:
        domains = None if self.domains is None else change(self.domains)
        rows = Batch.of(map(change, self.columns))
        return replace(rows, domains=domains, whole_counts=self.whole_counts, encode=self.encode)
