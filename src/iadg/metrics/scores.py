"""Labelled scores, held as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iadg.errors import IadgError, UsageError

Level = Literal["video", "frame"]
LIVE = -1
UNNAMED_ATTACK = "spoof"
MAX_ATTACK_TYPES = 1000


def check_level(level: Level) -> None:
    if level not in ("video", "frame"):
        raise UsageError(f"level is `video` or `frame`, not {level!r}")


@dataclass(frozen=True)
class Scores:
    """A row for each frame or video. Make one with `Scores.of`."""

    values: NDArray[np.float64]  # nan where there was no response
    kinds: NDArray[np.intp]  # LIVE, or a place in `attack_types`
    clips: NDArray[np.intp]  # numbered in order of first appearance
    attack_types: tuple[str, ...]

    @classmethod
    def of(
        cls, values: ArrayLike, attacks: Sequence[str | None], clips: Iterable[object] | None = None
    ) -> Self:
        """`attacks` holds each row's attack type, or None for live. Without `clips`, each row is a clip."""
        scores = np.asarray(values, dtype=np.float64)
        kind_of, attack_types = _attack_types(attacks)
        kinds = np.fromiter(map(kind_of.__getitem__, attacks), np.intp, len(scores))
        if clips is None:
            return cls(scores, kinds, np.arange(len(scores)), attack_types)
        # Datasets reuse a name for a live clip and for the attacks made from it.
        numbers: dict[object, int] = {}
        keys = zip(clips, kinds.tolist(), strict=True)
        numbered = np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.intp, len(scores))
        return cls(scores, kinds, numbered, attack_types)

    @property
    def live(self) -> NDArray[np.bool_]:
        return self.kinds == LIVE

    @property
    def scored(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        return type(self)(self.values[rows], self.kinds[rows], self.clips[rows], self.attack_types)

    def rejecting_unscored(self, threshold: float | None) -> Self:
        """A row without a score gets one below the threshold and below every other."""
        lowest = np.nextafter(self.values.min(where=self.scored, initial=min(threshold or 0, 0)), -np.inf)
        return replace(self, values=np.where(self.scored, self.values, lowest))

    def by_video(self) -> tuple[Self, NDArray[np.intp]]:
        """A row a clip with the mean of its scored frames, and the first row of each clip."""
        clips, first, place = np.unique(self.clips, return_index=True, return_inverse=True)
        sums = np.bincount(place, np.where(self.scored, self.values, 0))
        counts = np.bincount(place, self.scored)
        means = np.divide(sums, counts, out=np.full(len(clips), np.nan), where=counts > 0)
        return type(self)(means, self.kinds[first], clips, self.attack_types), first


def _attack_types(attacks: Iterable[str | None]) -> tuple[dict[str | None, int], tuple[str, ...]]:
    """Numbers the types, taking `Print` and ` print` for the same one."""
    names = {
        a: normalize("NFKC", a).strip(" .").lower() or UNNAMED_ATTACK for a in set(attacks) if a is not None
    }
    types = sorted(set(names.values()))
    if len(types) > MAX_ATTACK_TYPES:
        raise IadgError(f"{len(types):,} different attack types; the limit is {MAX_ATTACK_TYPES:,}")
    place = {name: number for number, name in enumerate(types)}
    return {None: LIVE} | {attack: place[name] for attack, name in names.items()}, tuple(types)
