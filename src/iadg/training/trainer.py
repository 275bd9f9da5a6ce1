"""Steps and epochs."""

import itertools
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from iadg.errors import IadgError
from iadg.nn import ranks
from iadg.nn.backbones import Features
from iadg.nn.network import IADG
from iadg.progress import track
from iadg.training.assembly import build_objective
from iadg.training.batches import Batch, Batches, DomainBatches, EncodedBatches, KeptFeatures
from iadg.training.distributed import Replicas, leading
from iadg.training.examples import Examples
from iadg.training.hardware import Hardware, reuse_freed_memory
from iadg.training.recipe import Recipe
from iadg.training.schedule import learning_rate, weight_groups

# Reading the loss makes the host wait for a GPU, so it is not done at every step.
_STEPS_BETWEEN_CHECKS = 50
_PROBE_SAMPLE = 1024


class Trainer:
    def __init__(self, network: IADG, recipe: Recipe, sources: int = 1, lesson_size: int = 0) -> None:
        reuse_freed_memory()
        self.recipe, self.hardware = recipe, Hardware.choose(recipe)
        self.network = network
        self.objective = build_objective(network, recipe, sources, lesson_size).to(self.hardware.device)
        self.objective.to(memory_format=torch.channels_last)
        self._weights = {
            name.removeprefix("network."): weight
            for name, weight in self.objective.named_parameters()
            if weight.requires_grad
        }
        self.optimizer = torch.optim.Adam(weight_groups(self._weights, recipe), fused=True)
        self._encode = self.hardware.compiled(network.encode)
        self._replicas = Replicas(self.objective, self._forward, _has_idle_weights(network, recipe))

    def batches(self, examples: Examples, kept: KeptFeatures | None = None) -> Batches:
        if self.objective.ssdg is not None:
            return DomainBatches(examples)
        if self.network.backbone.frozen and self.recipe.variants:
            return EncodedBatches(examples, self.encode, {} if kept is None else kept)
        return Batches(examples)

    @torch.no_grad()
    def encode(self, views: Tensor) -> Features:
        with self.hardware.autocast():
            parts = [
                self._encode(part) for part in views.to(self.hardware.device).split(self.hardware.part_size)
            ]
        return _concatenated(parts)

    def standardise_probe(self, batches: Batches) -> None:
        if self.network.probe is not None:
            first = itertools.islice(batches.epoch(1), -(-_PROBE_SAMPLE // self.recipe.batch_size))
            self.objective.train()
            inputs = (batch.inputs for batch in first)
            summaries = [(kept if len(kept) > 1 else self.encode(*kept))[1] for kept in inputs]
            sample = ranks.joined(torch.cat(summaries).to(self.hardware.device))
            self.network.probe.standardise(sample, alike=self.recipe.batch_norm == "learnt")

    def train_epoch(self, batches: Batches, number: int) -> dict[str, float]:
        """Epochs count from 1. Returns the mean of each loss."""
        torch.manual_seed(int(np.random.SeedSequence([self.recipe.seed, number]).generate_state(1)[0]))
        self.objective.train()
        total = torch.zeros(len(self.objective.losses), device=self.hardware.device)
        epoch, title = batches.epoch(number), f"epoch {number}/{self.recipe.epochs}"
        for step, batch in enumerate(track(epoch, title, batches.steps) if leading() else epoch, 1):
            for group in self.optimizer.param_groups:
                group["lr"] = group["pace"] * learning_rate(self.recipe, number, step / batches.steps)
            if self.objective.ssdg is not None:
                self.objective.ssdg.progress = (number - 1 + step / batches.steps) / self.recipe.epochs
            total += self.step(batch)
            if step % _STEPS_BETWEEN_CHECKS == 0:
                _check_finite([total], number)
        # The last step may have spoilt the weights, after a loss that was still sound.
        _check_finite([total, *self._weights.values()], number)
        self.objective.renew()
        return dict(zip(self.objective.losses, (total / batches.steps).tolist(), strict=True))

    def step(self, batch: Batch) -> Tensor:
        """Takes this rank's rows of a batch, and returns the losses of the whole."""
        batch = batch.to(self.hardware.device)
        counts = ranks.summed(functional.one_hot(batch.labels, 2).sum(0))
        parts = [batch] if self.recipe.couples_samples else list(batch.parts(self.hardware.part_size))
        losses, maps = [], []
        for part in parts:
            with self._replicas.exchanging(now=part is parts[-1]):
                terms, feature_map = self._replicas.forward(part, counts)
                # The ranks' losses add up to the batch's, but their gradients are averaged.
                (terms.sum() * ranks.count()).backward()
            losses.append(terms.detach())
            maps.append(feature_map)
        if self.objective.warming_up:
            with self.hardware.autocast():
                self.objective.observe(torch.cat(maps), batch.labels)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return ranks.summed(torch.stack(losses).sum(0))

    def _forward(self, part: Batch, counts: Tensor) -> tuple[Tensor, Tensor]:
        with self.hardware.autocast():
            features = self.network.backbone.adapt(self._encoded(*part.inputs))
            terms = self.objective(
                features, part.labels, part.targets, part.depth, part.domains, counts, part.lessons
            )
        return terms, features.map.detach()

    def _encoded(self, *inputs: Tensor) -> Features:
        if len(inputs) > 1:
            return Features(*inputs)
        if len(inputs[0]) <= self.hardware.part_size:
            return self._encode(*inputs)
        # The heads need the whole batch, so the backbone does each part again in the backward pass.
        parts = inputs[0].split(self.hardware.part_size)
        return _concatenated([checkpoint(self._encode, part, use_reentrant=False) for part in parts])

    @torch.no_grad()
    def score(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        self.objective.eval()
        scores, remaining = [], iter(crops)
        with self.hardware.autocast():
            while part := list(itertools.islice(remaining, self.hardware.part_size)):
                scores.append(self.network(torch.from_numpy(np.stack(part)).to(self.hardware.device)))
        return torch.cat(scores).cpu().double().numpy() if scores else np.empty(0)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Of the objective, less its frozen weights, and of the optimizer."""
        frozen = {name for name, weight in self.objective.named_parameters() if not weight.requires_grad}
        objective = {name: value for name, value in self.objective.state_dict().items() if name not in frozen}
        moments = {name: self.optimizer.state.get(weight, {}) for name, weight in self._weights.items()}
        return objective, {f"{name}.{key}": value for name in moments for key, value in moments[name].items()}

    def restore(self, objective: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None:
        self.objective.load_state_dict(self.objective.state_dict() | objective)
        for path, value in optimizer.items():
            name, _, key = path.rpartition(".")
            weight = self._weights[name]
            # Fused Adam pairs moments with weights by their place in memory, so the layouts must agree.
            like = torch.empty_like(value if key == "step" else weight, device=weight.device)
            self.optimizer.state[weight][key] = like.copy_(value)


def _check_finite(tensors: Iterable[Tensor], epoch: int) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise IadgError(
            f"the loss or a weight stopped being a number in epoch {epoch}; "
            "any earlier epoch is kept. Try a lower lr"
        )


def _concatenated(parts: list[Features]) -> Features:
    return Features(*map(torch.cat, zip(*parts, strict=True)))


def _has_idle_weights(network: IADG, recipe: Recipe) -> bool:
    """Whether a head may be left out, a mixer wait for the second epoch, or a trunk have spare layers."""
    foreign_trunk = recipe.backbone != "paper" and not network.backbone.frozen
    return not recipe.depth_weight or recipe.probe_share == 1 or network.released or foreign_trunk
