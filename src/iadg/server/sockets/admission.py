"""Which sockets may start. An overloaded server would fail every check, so it turns the extra ones away."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from iadg.server.limits import ServerLimits
from iadg.server.metrics import Metrics
from iadg.server.sockets.workers import FrameWorkers

type Kind = Literal["check", "stream"]

# Always admitted, of each kind: a server must judge some frames to learn that it has become faster.
_GUARANTEED = 2
# Beyond this many, the load may at most double in a second, so that it is measured before it grows again.
_FIRST_WAVE = 8


class Admission:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self, limits: ServerLimits, workers: FrameWorkers, metrics: Metrics) -> None:
        self.is_stopping = False
        self._workers, self._metrics = workers, metrics
        self._limits = {"check": limits.checks, "stream": limits.streams}
        self._start_times: dict[Kind, list[float]] = {"check": [], "stream": []}
        metrics.capacity.set_function(lambda: workers.capacity)

    def running(self, kind: Kind) -> int:
        return len(self._start_times[kind])

    def has_room(self, kind: Kind) -> bool:
        if self.is_stopping or self.running(kind) >= self._limits[kind]:
            return False
        if self.running(kind) < _GUARANTEED:
            return True
        ages = [time.monotonic() - start for starts in self._start_times.values() for start in starts]
        new = sum(age < 1 for age in ages)
        return (
            len(ages) < self._workers.capacity
            and new < max(_FIRST_WAVE, len(ages) - new)
            and not self._workers.is_behind
        )

    @contextmanager
    def occupy(self, kind: Kind) -> Iterator[None]:
        """Call it straight after `has_room`, with no `await` between."""
        self._start_times[kind].append(start := time.monotonic())
        try:
            with self._metrics.sockets.labels(kind).track_inprogress():
                yield
        finally:
            self._start_times[kind].remove(start)
