"""A caller's clock, which may jump, stand still or run backwards, made into one that only advances."""

import logging
import math
from numbers import Real

from iadg.errors import UsageError
from iadg.media.timeline import USUAL_FRAME_SECONDS

log = logging.getLogger(__name__)

STALL_SECONDS = 1.5
"""A gap this long between two frames is a stall, after which earlier frames no longer make anyone live."""
SAME_TIME = 0.003
"""Frames that are closer than this come from a clock that has stopped, not from a camera."""
# A running camera's frames may come this far out of order.
_JITTER_SECONDS = 0.1
# Longer steps would wear away a float's precision.
_LONGEST_STEP = 60.0
_GAPS_BEFORE_WARNING = 5


class Clock:
    """Seconds since the first frame."""

    def __init__(self) -> None:
        self.playback_time = 0.0
        """As in a video, frames that share a time come one after another, so that each can be judged."""
        self.caller_time = 0.0
        """Only what the caller's clock has advanced, so that a stopped clock lets nobody in."""
        self.step = USUAL_FRAME_SECONDS
        """The seconds since the frame before."""
        self._latest: float | None = None
        self._stopped_for, self._gaps = 0.0, 0

    def tick(self, seconds: float) -> None:
        """Takes a frame's time. A step back counts as a stall, since any time may have passed."""
        seconds = checked_seconds(seconds)
        passed = 0.0 if self._latest is None else min(seconds - self._latest, _LONGEST_STEP)
        if passed < -_JITTER_SECONDS:
            passed = STALL_SECONDS
        self._latest = seconds - min(passed, 0)
        self.step = passed if passed >= SAME_TIME else USUAL_FRAME_SECONDS
        self._stopped_for = 0.0 if passed >= SAME_TIME else self._stopped_for + self.step
        self.playback_time += self.step
        self.caller_time += max(passed, 0)
        self._gaps = self._gaps + 1 if passed >= STALL_SECONDS else 0
        if self._gaps == _GAPS_BEFORE_WARNING:
            log.warning("frames come too far apart for anyone to be live; are their times in seconds?")

    @property
    def has_stalled(self) -> bool:
        """Whether the latest frame came after a gap, or the clock has stood still for as long."""
        return max(self.step, self._stopped_for) >= STALL_SECONDS


class OrderedClock:
    """For a recording or a check, which cannot start again as a stream does when time steps back."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._latest = -math.inf

    def tick(self, seconds: float) -> float:
        """The seconds since the first frame. A frame that is only a little early gets the latest time."""
        seconds = checked_seconds(seconds)
        if seconds < self._latest - _JITTER_SECONDS:
            raise UsageError(f"frames must be in order of time, but {seconds:g} s follows {self._latest:g} s")
        self._first = seconds if self._first is None else self._first
        self._latest = max(self._latest, seconds)
        return self._latest - self._first


def checked_seconds(seconds: float) -> float:
    if not isinstance(seconds, Real) or not math.isfinite(seconds):
        raise UsageError(f"a frame's seconds must be a finite number, not {seconds!r:.40}")
    return float(seconds)
