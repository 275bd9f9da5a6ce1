"""Steps and epochs."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from iadg.errors import IadgError
from iadg.methods.base import Losses
from iadg.methods.batch import Batch
from iadg.nn import ranks
from iadg.nn.network import LivenessNetwork
from iadg.progress import track
from iadg.training.assembly import build_method, choose_hardware
from iadg.training.data.batches import Batches, DomainBatches, EncodedBatches, FeatureCache
from iadg.training.data.examples import Examples
from iadg.training.loop.distributed import is_main_process
from iadg.training.loop.hardware import Hardware, reuse_freed_memory
from iadg.training.loop.passes import Passes, added
from iadg.training.loop.schedule import learning_rate, weight_groups
from iadg.training.recipes.recipe import Recipe

# Reading the loss makes the host wait for a GPU, so it is not done at every step.
_STEPS_BETWEEN_CHECKS = 50
_PROBE_SAMPLE = 1024


class Trainer:
    """Holds a network, its method and its optimizer, and takes them through steps and epochs."""

    def __init__(
        self, network: LivenessNetwork, recipe: Recipe, sources: int = 1, teacher_feature_dim: int = 0
    ) -> None:
        reuse_freed_memory()
        self.recipe, self.network, hardware = recipe, network, choose_hardware(recipe)
        self.method = build_method(network, recipe, sources, teacher_feature_dim).to(hardware.device)
        self.method.to(memory_format=torch.channels_last)
        self.passes = Passes(self.method, recipe.network, hardware)
        groups = weight_groups(self.passes.weights, recipe.schedule, recipe.network.tuning == "full")
        self.optimizer = torch.optim.Adam(groups, fused=True)

    @property
    def hardware(self) -> Hardware:
        return self.passes.hardware

    def batches(self, examples: Examples, cache: FeatureCache | None = None) -> Batches:
        schedule = self.recipe.schedule
        if self.recipe.method_class.needs_domains:
            return DomainBatches(examples, schedule)
        if self.network.backbone.frozen and self.recipe.data.augmented_copies:
            return EncodedBatches(examples, schedule, self.passes.encode, {} if cache is None else cache)
        return Batches(examples, schedule)

    def standardise_probe(self, batches: Batches) -> None:
        if self.network.probe is not None:
            first = itertools.islice(batches.epoch(1), -(-_PROBE_SAMPLE // self.recipe.schedule.batch_size))
            self.method.train()
            inputs = (batch.inputs for batch in first)
            summaries = [(one if len(one) > 1 else self.passes.encode(*one))[1] for one in inputs]
            sample = ranks.joined(torch.cat(summaries).to(self.hardware.device))
            self.network.probe.standardise(sample, alike=self.recipe.network.batch_norm == "learnt")

    def train_epoch(self, batches: Batches, number: int) -> dict[str, float]:
        """Epochs count from 1. Returns the mean of each loss, their sum, and the figures for the log.

        Each loss's share of the gradient is that of the epoch's last step.
        """
        schedule = self.recipe.schedule
        torch.manual_seed(int(np.random.SeedSequence([self.recipe.data.seed, number]).generate_state(1)[0]))
        self.method.train()
        totals: Losses = {}
        epoch, title = batches.epoch(number), f"epoch {number}/{schedule.epochs}"
        for step, batch in enumerate(track(epoch, title, batches.steps) if is_main_process() else epoch, 1):
            for group in self.optimizer.param_groups:
                group["lr"] = group["lr_scale"] * learning_rate(schedule, number, step / batches.steps)
            progress = (number - 1 + step / batches.steps) / schedule.epochs
            if step < batches.steps:
                totals = added(totals, self.step(batch, progress))
            else:
                with self.passes.measuring() as shares:
                    totals = added(totals, self.step(batch, progress))
            if step % _STEPS_BETWEEN_CHECKS == 0:
                _check_finite(totals.values(), number)
        # The last step may have spoilt the weights, after a loss that was still sound.
        _check_finite([*totals.values(), *self.passes.weights.values()], number)
        losses = {name: (total / batches.steps).item() for name, total in totals.items()}
        figures = {name: float(value) for name, value in self.method.end_epoch().items()}
        figures |= {f"{name}_gradient_share": share for name, share in shares.items()}
        return losses | {"loss": sum(losses.values())} | figures

    def step(self, batch: Batch, progress: float = 0.0) -> Losses:
        """Takes this rank's rows of a batch, and returns the losses of the whole."""
        batch = batch.to(self.hardware.device)
        self.passes.progress = progress
        losses = self.method.gradients(replace(batch, whole_counts=ranks.summed(batch.counts)), self.passes)
        self.optimizer.step()
        self.optimizer.zero_grad()
        with torch.no_grad():
            self.method.after_step(progress)
            return dict(zip(losses, ranks.summed(torch.stack(list(losses.values()))), strict=True))

    @torch.no_grad()
    def score(self, crops: Iterable[np.ndarray]) -> np.ndarray:
        self.method.eval()
        scores, remaining = [], iter(crops)
        with self.hardware.autocast():
            while part := list(itertools.islice(remaining, self.hardware.part_size)):
                scores.append(self.network(torch.from_numpy(np.stack(part)).to(self.hardware.device)))
        return torch.cat(scores).cpu().double().numpy() if scores else np.empty(0)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The state of the method, without its frozen weights, and that of the optimizer."""
        stored = self.method.stored_name
        frozen = {stored(name) for name, weight in self.method.named_parameters() if not weight.requires_grad}
        whole = {stored(name): value for name, value in self.method.state_dict().items()}
        moments = {
            f"{name}.{key}": value
            for name, weight in self.passes.weights.items()
            for key, value in self.optimizer.state.get(weight, {}).items()
        }
        return {name: value for name, value in whole.items() if name not in frozen}, moments

    def restore(self, method: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None:
        stored, fresh = self.method.stored_name, self.method.state_dict()
        self.method.load_state_dict({name: method.get(stored(name), value) for name, value in fresh.items()})
        for path, value in optimizer.items():
            name, _, key = path.rpartition(".")
            weight = self.passes.weights[name]
            # Fused Adam pairs moments with weights by their place in memory, so the layouts must agree.
            like = torch.empty_like(value if key == "step" else weight, device=weight.device)
            self.optimizer.state[weight][key] = like.copy_(value)


def _check_finite(tensors: Iterable[Tensor], epoch: int) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        raise IadgError(
            f"the loss or a weight stopped being a number in epoch {epoch}; "
            "any earlier epoch is kept. Try a lower lr"
        )
