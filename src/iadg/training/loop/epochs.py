"""The epochs of a run: training, and then validation on held-out source data."""

import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from iadg.datasets.splits import Split
from iadg.nn import ranks
from iadg.training.data.batches import Batches
from iadg.training.data.examples import attack_crops, is_live, plain_crops
from iadg.training.loop.distributed import ProcessGroup
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.settings import DataSettings
from iadg.training.runs.selection import validation_figures

_CACHED_ATTACK_BYTES = 2**28


class _Validation:
    """This process's share of the held-out frames. If all are live, attacks are simulated from them."""

    def __init__(self, split: Split, settings: DataSettings, group: ProcessGroup) -> None:
        self._frames, self._settings, self._group = split.val[ranks.own_rows()], settings, group
        self._attacks = len(self._frames) if all(map(is_live, split.val)) else 0
        own_labels = np.array([*map(is_live, self._frames), *[False] * self._attacks], bool)
        self._live = np.concatenate(group.gather(own_labels))
        self._cached: list[np.ndarray] = []

    def figures(self, trainer: Trainer) -> dict[str, float]:
        crops = chain(plain_crops(self._frames, self._settings.crop_rule), self._attack_crops())
        return validation_figures(np.concatenate(self._group.gather(trainer.score(crops))), self._live)

    def _attack_crops(self) -> Iterable[np.ndarray]:
        """They are the same in every epoch and slow to simulate, so they are cached if they fit."""
        crops = attack_crops(self._frames, self._settings, self._attacks)
        if self._attacks * math.prod(self._settings.crop_rule.shape) > _CACHED_ATTACK_BYTES:
            return crops
        self._cached = self._cached or list(crops)
        return self._cached


def run_epochs(
    trainer: Trainer, batches: Batches, split: Split, first: int, group: ProcessGroup
) -> Iterator[dict[str, Any]]:
    """Trains and validates from epoch `first` to the last, and yields each epoch's line of the log."""
    schedule, validation = trainer.recipe.schedule, _Validation(split, trainer.recipe.data, group)
    for epoch in range(first, schedule.epochs + 1):
        started = time.perf_counter()
        line: dict[str, Any] = {"epoch": epoch, "images": batches.steps * schedule.batch_size}
        line |= trainer.train_epoch(batches, epoch)
        if split.val:
            line |= validation.figures(trainer)
        yield line | {"seconds": time.perf_counter() - started}
        group.wait()
