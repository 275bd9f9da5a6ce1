"""The forward and backward passes of a step, in the run's precision, in parts, and across ranks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm
from torch.utils.checkpoint import checkpoint

from iadg.errors import IadgError
from iadg.methods.base import Losses, LossFunction, Method
from iadg.methods.batch import Batch
from iadg.methods.settings import NetworkSettings
from iadg.nn import ranks
from iadg.nn.backbones import Features
from iadg.training.loop.distributed import Replicas
from iadg.training.loop.hardware import Hardware

Gradients = dict[str, list[Tensor]]


class Passes:
    """The `Step` that a method is handed."""

    def __init__(self, method: Method, design: NetworkSettings, hardware: Hardware) -> None:
        self.method, self.hardware, self.progress = method, hardware, 0.0
        self.weights = {
            method.stored_name(name).removeprefix("network."): weight
            for name, weight in method.named_parameters()
            if weight.requires_grad
        }
        self._encode = hardware.compiled(method.network.encode)
        self._batch_statistics = design.batch_norm == "learnt"
        # A pretrained network may have layers that the score does not use.
        tuned_pretrained = design.backbone != "paper" and not method.network.backbone.frozen
        self._replicas = Replicas(method, self._forward, tuned_pretrained or not method.uses_every_weight)
        self._measured: Gradients | None = None

    def __call__(self, batch: Batch, losses: LossFunction | None = None) -> Losses:
        parts = self._parts(batch)
        totals: Losses = {}
        for part in parts:
            with self._replicas.exchanging(now=part is parts[-1]):
                terms = self._replicas.forward(part, losses)
                # The ranks' losses add up to the batch's, but their gradients are averaged.
                (torch.stack(list(terms.values())).sum() * ranks.count()).backward()
            totals = added(totals, {name: term.detach() for name, term in terms.items()})
        return totals

    def gradients(self, batch: Batch, losses: LossFunction) -> Gradients:
        found: Gradients = {}
        for part in self._parts(batch):
            self._add_gradients(self._terms(part, losses), found)
        return _over_ranks(found)

    def autocast(self) -> AbstractContextManager[Any]:
        return self.hardware.autocast()

    @contextmanager
    def buffers_kept(self) -> Iterator[None]:
        kept = [(buffer, buffer.clone()) for buffer in self.method.buffers()]
        yield
        for buffer, value in kept:
            buffer.data.copy_(value)  # unseen by autograd, whose pending backward pass may hold the buffer

    @contextmanager
    def measuring(self) -> Iterator[dict[str, float]]:
        """Yields a dict that is filled on exit with each loss's gradient norm, as a share of their sum.

        It goes back through the step's own graph, so it draws no random number and collects nothing twice.
        """
        shares: dict[str, float] = {}
        measured: Gradients = {}
        self._measured = measured
        try:
            yield shares
        finally:
            self._measured = None
        lengths = {name: get_total_norm(gradient).item() for name, gradient in _over_ranks(measured).items()}
        shares |= {name: value / (sum(lengths.values()) or 1) for name, value in lengths.items()}

    @torch.no_grad()
    def encode(self, views: Tensor) -> Features:
        """The backbone's features before `adapt`, without gradients."""
        with self.autocast():
            parts = views.to(self.hardware.device).split(self.hardware.part_size)
            return _concatenated([self._encode(part) for part in parts])

    def _parts(self, batch: Batch) -> list[Batch]:
        splittable = self.method.splittable and not self._batch_statistics
        return list(batch.parts(self.hardware.part_size)) if splittable else [batch]

    def _forward(self, part: Batch, losses: LossFunction | None) -> Losses:
        terms = self._terms(part, losses or self.method.losses)
        if self._measured is not None and losses is None:
            with self.buffers_kept():  # a backbone that is run again in the backward pass would count twice
                self._add_gradients(terms, self._measured)
        return terms

    def _terms(self, part: Batch, losses: LossFunction) -> Losses:
        with self.autocast():
            terms = losses(replace(part, encode=self._features), self.progress)
        if fault := _fault_in(terms):
            name = self.method.unwrapped().name
            raise IadgError(f"method {name}: `losses` must return a dict of scalar tensors, but {fault}")
        return terms

    def _add_gradients(self, terms: Losses, totals: Gradients) -> None:
        weights = list(self.weights.values())
        for name, term in terms.items():
            total = totals.setdefault(name, [torch.zeros_like(weight) for weight in weights])
            if term.requires_grad:
                found = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
                torch._foreach_add_(total, found)

    def _features(self, *inputs: Tensor) -> Features:
        return self.method.network.backbone.adapt(self._encoded(*inputs))

    def _encoded(self, *inputs: Tensor) -> Features:
        if len(inputs) > 1:
            return Features(*inputs)
        if len(inputs[0]) <= self.hardware.part_size:
            return self._encode(*inputs)
        # The heads need the whole batch, so the backbone does each part again in the backward pass.
        parts = inputs[0].split(self.hardware.part_size)
        return _concatenated([checkpoint(self._encode, part, use_reentrant=False) for part in parts])


def added(totals: Losses, more: Losses) -> Losses:
    return totals | {name: totals[name] + term if name in totals else term for name, term in more.items()}


def _over_ranks(gradients: Gradients) -> Gradients:
    return {name: list(map(ranks.summed, gradient)) for name, gradient in gradients.items()}


def _concatenated(parts: list[Features]) -> Features:
    return Features(*map(torch.cat, zip(*parts, strict=True)))


def _fault_in(terms: object) -> str | None:
    if not isinstance(terms, dict):
        return f"returned a {type(terms).__name__}"
    for name, term in terms.items():
        if not isinstance(term, Tensor):
            return f"`{name}` is a {type(term).__name__}"
        if term.ndim:
            return f"`{name}` has the shape {tuple(term.shape)}"
    return None if any(term.requires_grad for term in terms.values()) else "none has a gradient"
