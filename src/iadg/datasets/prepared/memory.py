"""Patches, depth maps and crops that stay in memory once they have been decoded."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from iadg.datasets.prepared.patches import Prepared, Sample
from iadg.faces import CropRule, Patch

T = TypeVar("T", Patch, np.ndarray)

# All of a few thousand frames.
_PATCH_BYTES, _CROP_BYTES = 3 * 2**30, 2**30


class _BoundedCache:
    """Stops taking entries when full. Each epoch reads everything, so the oldest entry is needed next."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bytes = limit, 0
        self._kept: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (found := self._kept.get(key)) is None:
            found = make()
            if self._bytes < self._limit:
                self._kept[key] = found
                self._bytes += (found.pixels if isinstance(found, Patch) else found).nbytes
        return found

    def clear_if_full(self) -> None:
        if self._bytes >= self._limit:
            self._kept, self._bytes = {}, 0


class Memory:
    """Keyed by content, so datasets and runs may share one."""

    def __init__(self) -> None:
        self.patches, self.crops = _BoundedCache(_PATCH_BYTES), _BoundedCache(_CROP_BYTES)
        self.before_read: Callable[[], None] = lambda: None
        """It may raise, to stop whatever is working through the data."""

    def holding(self, data: Prepared) -> Prepared:
        """The same data, read through this memory, unless it is already read through one."""
        if isinstance(data, _InMemory):
            return data
        return _InMemory(data.folder, data.dataset, data.samples, self, reach=data.reach)

    def make_room(self) -> None:
        """Before a run, which may need other data than the last."""
        self.patches.clear_if_full()
        self.crops.clear_if_full()


@dataclass(frozen=True, eq=False)
class _InMemory(Prepared):
    memory: Memory

    def patch(self, sample: Sample) -> Patch:
        self.memory.before_read()
        return self.memory.patches.get((sample.key, sample.frame), lambda: Prepared.patch(self, sample))

    def _depth_map(self, sample: Sample) -> np.ndarray:
        key = sample.key, sample.frame, "depth"
        return self.memory.patches.get(key, lambda: Prepared._depth_map(self, sample))

    def crop(self, sample: Sample, rule: CropRule) -> np.ndarray:
        self.memory.before_read()
        key = sample.key, sample.frame, rule
        return self.memory.crops.get(key, lambda: Prepared.crop(self, sample, rule))
