"""The time that counts against a client."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

TICK_SECONDS = 0.1
"""The clock must be read at least this often."""
# An answer may take this long before the clock stops for it, so a server that keeps up runs in real time.
_USUAL_ANSWER_SECONDS = 0.3
# A longer gap between two readings means that the whole process was held up.
_LONGEST_TICK = 0.5


class ClientClock:
    """Seconds since the start, less the time that the server kept the client waiting.

    A client sends no more frames while several are unanswered. By the wall clock, a slow server would take
    that for a camera that had stopped, and would use up the person's time.
    """

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._read_at, self._stops_at = now(), math.inf
        self._seconds = 0.0
        self.held_up_seconds = 0.0
        """For how long the whole process has been held up, as of the last reading."""

    def read(self) -> float:
        now = self._now()
        tick = min(now - self._read_at, _LONGEST_TICK)
        self.held_up_seconds += now - self._read_at - tick
        self._seconds += max(0, min(tick, self._stops_at - self._read_at))
        self._read_at = now
        return self._seconds

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Marks the time in which the client waits for the server."""
        self._stops_at = self._now() + _USUAL_ANSWER_SECONDS
        try:
            yield
        finally:
            self.read()
            self._stops_at = math.inf
