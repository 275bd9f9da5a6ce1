"""The frames that the figures are drawn from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from iadg.datasets import Prepared
from iadg.datasets.splits import Pair
from iadg.errors import IadgError

_SHOWN = 8


@dataclass(frozen=True)
class Frames:
    pairs: list[Pair]
    domains: np.ndarray
    """Each frame's place among the datasets."""
    labels: np.ndarray
    """1 for live, 0 for spoof."""
    shown: list[int]
    """The few frames whose pictures are drawn: a live and a spoof one of each dataset, as far as they fit."""


def sample_frames(sources: Sequence[Prepared], count: int, seed: int) -> Frames:
    """Equal shares for each dataset and class, and no clip's second frame before every clip's first."""
    rng, groups = np.random.default_rng(seed), []
    for source in sources:
        clips: dict[str, dict[str, list[Pair]]] = {"live": defaultdict(list), "spoof": defaultdict(list)}
        usable = [sample for sample in source.samples if not sample.reason]
        if not usable:
            raise IadgError(f"{source.name} has no face to explain")
        for sample in _shuffled(usable, rng):
            clips[sample.record.label][sample.record.video].append((source, sample))
        groups += [_in_turn(_shuffled([*of.values()], rng), count) for of in clips.values() if of]
    pairs = _in_turn(groups, count)
    labels = np.array([sample.record.label == "live" for _, sample in pairs], np.int64)
    if labels.min() == labels.max():
        raise IadgError("the figures compare live and spoof faces, and the data has only one of the two")
    domains = np.array([sources.index(source) for source, _ in pairs])
    shown = sorted(range(min(_SHOWN, len(pairs))), key=lambda place: (-labels[place], domains[place]))
    return Frames(pairs, domains, labels, shown)


def _shuffled[T](items: Sequence[T], rng: np.random.Generator) -> list[T]:
    return [items[place] for place in rng.permutation(len(items))]


def _in_turn[T](groups: Sequence[Sequence[T]], count: int) -> list[T]:
    return list(islice((item for turn in zip_longest(*groups) for item in turn if item is not None), count))
