"""Brief spells in which one well-seen face is hard to judge, as when its owner glances down or leans in."""

import math
from typing import NamedTuple

import numpy as np

from iadg.inference.barring import barring, barring_reason
from iadg.inference.findings import Finding
from iadg.inference.results import Face
from iadg.inference.temporal.appearance import appearance, difference
from iadg.inference.temporal.evidence import LAPSE_SECONDS, Track, faces_apart, is_well_posed
from iadg.inference.temporal.sampler import SampledFrame

# From one sample to the next: the change in appearance, the distance in face widths and the ratio of sizes.
_SAME_APPEARANCE, _NEAR, _SIZE_RATIO = 0.45, 0.6, 1.35
_LONGEST_GAP = 1.0
_LAPSE_FOR_A_SECOND = 2.0


class Entry(NamedTuple):
    """What one sample with a face adds to a recording's evidence."""

    found: Finding
    tracks: list[Track]
    seconds: float
    length: float


class Lapses:
    """Holds back a recording's poor samples, and drops those that were a lapse.

    They were one if the same face led into them and out of them with no cut, within 3 s. The recording's
    start or end may stand for one of the two. Each second of lapse must be matched by half a second in which
    the face is seen well. All other samples count in full, so no attack can hide in a poor view.
    """

    def __init__(self) -> None:
        self._spell: list[Entry] = []
        self._unmatched: list[Entry] = []
        self._poor_seconds = self._allowance = 0.0
        self._could_be_lapse, self._is_first = True, True
        self._last: tuple[Face, np.ndarray, float] | None = None

    @property
    def held(self) -> list[Entry]:
        return self._unmatched + self._spell

    def add(self, entry: Entry, sample: SampledFrame) -> list[Entry]:
        """Takes each sample with a face, and returns those that now count."""
        found, is_first, self._is_first = entry.found, self._is_first, False
        face = found.faces[0] if len(found.faces) == 1 else None
        if face is None or found.unjudged_reason != barring_reason(face.hints):
            self._last, self._could_be_lapse = None, False
            return [*self._end_spell(), entry]
        self._could_be_lapse &= self._continues(face, sample) or is_first
        if is_well_posed(face) and not barring(face.hints):
            self._allowance += _LAPSE_FOR_A_SECOND * entry.length
            counted = self._end_spell()
            self._could_be_lapse, self._poor_seconds = True, 0.0
            return [*counted, entry]
        self._spell.append(entry)
        self._poor_seconds += entry.length
        self._could_be_lapse &= self._poor_seconds <= LAPSE_SECONDS
        return [] if self._could_be_lapse else self._end_spell()

    def finish(self) -> list[Entry]:
        """Those that still count at the recording's end."""
        counted = self._end_spell()
        counted, self._unmatched = self._unmatched + counted, []
        return counted

    def _end_spell(self) -> list[Entry]:
        spell, self._spell = self._spell, []
        self._unmatched += spell if self._could_be_lapse else []
        if (seconds := sum(entry.length for entry in self._unmatched)) <= self._allowance:
            self._unmatched, self._allowance = [], self._allowance - seconds
        return [] if self._could_be_lapse else spell

    def _continues(self, face: Face, sample: SampledFrame) -> bool:
        now, seen = sample.frame.seconds, appearance(sample.frame.pixels, face.box)
        last, self._last = self._last, (face, seen, now + sample.length)
        if last is None:
            return False
        before, seen_before, shown_until = last
        return (
            now - shown_until <= _LONGEST_GAP
            and faces_apart(before.box, face.box) <= _NEAR
            and abs(math.log(before.box.side / face.box.side)) <= math.log(_SIZE_RATIO)
            and difference(seen_before, seen) <= _SAME_APPEARANCE
        )
