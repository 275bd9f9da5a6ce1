"""One person before a running camera, and whether a face in a new frame is still theirs."""

import math

import numpy as np

from iadg.faces import Box
from iadg.inference.results import Face
from iadg.inference.stream.verdict import VerdictState
from iadg.inference.temporal.appearance import Place, difference
from iadg.inference.temporal.clock import Clock
from iadg.inference.temporal.evidence import (
    LAPSE_SECONDS,
    MAX_SAMPLE_WEIGHT,
    Track,
    faces_apart,
    is_well_posed,
)
from iadg.inference.temporal.sampler import SampledFrame

# These are `difference`s. On real recordings, a moving person changed by up to 0.4 from frame to frame,
# 0.6 in 0.2 s and 0.75 in 0.5 s, and differed from an attack on the same camera by 0.45 or more.
SUDDEN = 0.15
_MOVED = 0.3
_COVERED = 0.4
_SAME, _SAME_PER_SECOND, _SAME_AT_MOST = 0.45, 0.7, 0.75
# In widths of a face.
_NEAR, _NEAR_PER_SECOND = 0.75, 3.0
_SIZE_RATIO = 1.6
# The detector loses a head that is turned far, for about half a second.
_UNDETECTED_SECONDS = 1.0
_COVERED_SECONDS = 0.3
# A score must drop this far to cast doubt, so that one which hovers at the threshold does not.
_FALL = 0.05


class TrackedPerson:
    """`track` is the evidence on them, and `state` their verdict."""

    def __init__(self, number: int, face: Face, sample: SampledFrame, threshold: float, clock: Clock) -> None:
        self.id = number
        self.track = Track(face, sample)
        self.state = VerdictState(self.track, threshold, clock.caller_time)
        self.place = Place(sample.frame.pixels, face.box)
        self.is_shown = True
        """Whether they are in the latest frame."""
        self.was_missed = False
        """Whether the latest sample found no face of theirs."""
        self._threshold, self._clock = threshold, clock
        self._covered_since: float | None = None
        self._trusted = self.place.seen
        self._was_far_too_low = False
        self._live_at = -math.inf

    @property
    def _could_be_live(self) -> bool:
        return self.state.verdict != "spoof"

    def watch(self, pixels: np.ndarray) -> None:
        """On every frame, before it is scored."""
        if not self.state.is_attack:
            self.track.stillness.watch(pixels, self._clock.step)
        if self.is_shown or self.state.verdict == "live":
            self.place.watch(pixels)

    @property
    def needs_sample_now(self) -> bool:
        """Whether it would be unsafe to repeat `live` for the latest frame, or needless to withhold it."""
        place = self.place
        if self.state.verdict == "live":
            if self.is_shown:
                return place.step > SUDDEN or place.drift > _COVERED or self._was_far_too_low
            return place.step > SUDDEN and place.drift < _COVERED
        return self.is_shown and self.state.is_doubted and place.step > SUDDEN

    @property
    def needs_sample_soon(self) -> bool:
        if self.is_shown:
            return self._could_be_live and self.place.drift > _MOVED
        return self.state.verdict == "live"

    @property
    def is_settled(self) -> bool:
        """Whether their latest score bears out their verdict. Nobody becomes live on a repeated score."""
        if self.track.latest.score >= self._threshold:
            return self.state.verdict == "live" or self.state.is_attack
        return self.state.verdict == "spoof"

    def cost(self, face: Face, seen: np.ndarray, pixels: np.ndarray) -> float:
        """How unlike them a face is, whose appearance is `seen`. Infinite if it is someone else's."""
        before, unseen = self.place.box_in(pixels), self._clock.playback_time - self.track.last_seen
        apart, ratio = faces_apart(before, face.box), before.side / face.box.side
        if apart > _NEAR + _NEAR_PER_SECOND * min(unseen, 0.5) or max(ratio, 1 / ratio) > _SIZE_RATIO:
            return math.inf
        unlike = difference(self.place.seen, seen)
        # A place that was watched on every frame has had only one frame's time to change unnoticed.
        unwatched = 0 if not self.is_shown else self._clock.step if self._could_be_live else unseen
        is_still_spoof = not self._could_be_live and face.score < self._threshold
        # Whoever follows an attack must not be taken for it. `AttackMemory` takes a closer look.
        limit = _MOVED if self.state.is_attack else min(_SAME + _SAME_PER_SECOND * unwatched, _SAME_AT_MOST)
        if unlike > limit and not is_still_spoof:
            return math.inf
        return unlike + apart / 4

    def see(self, face: Face, sample: SampledFrame) -> None:
        now, state, left = self._clock.caller_time, self.state, self.place
        is_low = face.score < self._threshold
        self.place = Place(sample.frame.pixels, face.box)
        # A low score while a live person glances away withholds `live`, but does not count against them.
        is_lapse = is_low and not is_well_posed(face) and now - self._live_at <= LAPSE_SECONDS
        if is_low and state.verdict == "live" and (is_lapse or self._may_be_another(face, left)):
            state.doubt(now)
        elif not is_low and state.is_doubted and self._is_back(left):
            state.admit()
        if state.verdict == "live" and not is_low:
            self._trusted = self.place.seen
        self._was_far_too_low = face.score < self._threshold / 2
        self.is_shown, self.was_missed, self._covered_since = True, False, None
        self.track.add(face, sample)
        if not is_lapse:
            self.track.count(face, min(sample.length, MAX_SAMPLE_WEIGHT))
        state.judge(now)
        if state.verdict == "live" and not is_low:
            self._live_at = now

    def miss(self, may_stay: bool) -> None:
        """A sample found no face of theirs. If they `may_stay`, they do while their place looks the same."""
        now, self.was_missed = self._clock.playback_time, True
        is_recent = now - self.track.last_seen <= _UNDETECTED_SECONDS
        self.is_shown = self.is_shown and may_stay and is_recent and self.place.drift < _COVERED
        if not self.is_shown:
            self._covered_since = now if self._covered_since is None else self._covered_since
            if now - self._covered_since > _COVERED_SECONDS or not is_recent:
                self.state.start_over(self._clock.caller_time)

    def overlaps(self, box: Box, pixels: np.ndarray) -> bool:
        own = self.place.box_in(pixels)
        return math.dist(own.centre, box.centre) < (own.side + box.side) / 2

    def _may_be_another(self, face: Face, left: Place) -> bool:
        """Whether a low score is more than one bad frame of the same person. `left` is their former place."""
        if face.score < self._threshold / 2:
            return self.was_missed or self._was_far_too_low or left.largest_step > SUDDEN
        has_fallen = face.score < self.track.scores.recent - _FALL
        is_sudden = left.largest_step > min(SUDDEN + _SAME_PER_SECOND * self._clock.step, _MOVED)
        return has_fallen and (self.was_missed or is_sudden)

    def _is_back(self, left: Place) -> bool:
        """Whether they look as before the doubt, rather than as during it."""
        return difference(self._trusted, self.place.seen) < difference(left.seen, self.place.seen)
