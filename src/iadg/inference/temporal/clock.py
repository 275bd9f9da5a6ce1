"""A caller's clock, which may jump, stand still or run backwards, made into one that only advances."""

import logging

from iadg.inference.temporal.sampler import JITTER_SECONDS, SAME_TIME, checked_seconds
from iadg.media.timeline import USUAL_FRAME_SECONDS

log = logging.getLogger(__name__)

STALE_SECONDS = 1.5
"""Evidence that is older than this no longer makes anyone live."""
# Nothing is remembered for this long, and longer steps would wear away a float's precision.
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
        """Since the frame before."""
        self._latest: float | None = None
        self._stood, self._gaps = 0.0, 0

    def tick(self, seconds: float) -> None:
        seconds = checked_seconds(seconds)
        passed = 0.0 if self._latest is None else min(seconds - self._latest, _LONGEST_STEP)
        if passed < -JITTER_SECONDS:
            passed = STALE_SECONDS  # nothing says how much time really went by
        self._latest = seconds - min(passed, 0)
        self.step = passed if passed >= SAME_TIME else USUAL_FRAME_SECONDS
        self._stood = 0.0 if passed >= SAME_TIME else self._stood + self.step
        self.playback_time += self.step
        self.caller_time += max(passed, 0)
        self._gaps = self._gaps + 1 if passed >= STALE_SECONDS else 0
        if self._gaps == _GAPS_BEFORE_WARNING:
            log.warning("frames come too far apart for anyone to be live; are their times in seconds?")

    @property
    def has_stalled(self) -> bool:
        """Whether the latest frame came after a gap, or the clock has stood still for as long."""
        return max(self.step, self._stood) >= STALE_SECONDS
