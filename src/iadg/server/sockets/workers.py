"""The threads that judge frames, and how well they are keeping up."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from iadg.parallel import usable_cores

_FRAME_RATE = 10  # what the web component sends
_TARGET_LOAD = 0.9
_FRAMES_REMEMBERED = 200
# Until frames have been timed, the server assumes a slow machine.
_ASSUMED_SECONDS, _ASSUMED_FRAMES = 0.03, 20
# A longer frame loaded a network or met a pause, and says little about the next ones.
_LONGEST_SECONDS = 0.3
# The server is behind if the last second's frames waited this long for a thread, or one is long overdue.
_MEAN_WAIT_SECONDS, _OVERDUE_SECONDS = 0.1, 1.0


class FrameWorkers:
    """Separate from the uploads' threads, where a frame could wait behind a minute of video.

    Times are wall-clock times, so they include whatever else competes for the processor.
    """

    def __init__(self) -> None:
        self.threads = usable_cores()
        self._pool = ThreadPoolExecutor(self.threads, "iadg-frames")
        self._durations = deque([_ASSUMED_SECONDS] * _ASSUMED_FRAMES, _FRAMES_REMEMBERED)
        self._waits = deque[tuple[float, float]](maxlen=_FRAMES_REMEMBERED)  # when it ended, and its wait
        self._submitted: list[float] = []

    @property
    def capacity(self) -> int:
        """How many cameras the threads can keep up with, at the recent cost of a frame."""
        return int(_TARGET_LOAD * self.threads / (_FRAME_RATE * max(fmean(self._durations), 1e-4)))

    @property
    def is_behind(self) -> bool:
        now = time.perf_counter()
        recent = [wait for ended, wait in self._waits if now - ended < 1]
        is_overdue = bool(self._submitted) and now - self._submitted[0] > _OVERDUE_SECONDS
        return is_overdue or fmean(recent or [0]) > _MEAN_WAIT_SECONDS

    async def run[T](self, work: Callable[[], T]) -> T:
        def timed() -> tuple[float, T, float]:
            return time.perf_counter(), work(), time.perf_counter()

        self._submitted.append(submitted := time.perf_counter())
        try:
            began, answer, ended = await asyncio.get_running_loop().run_in_executor(self._pool, timed)
        finally:
            self._submitted.remove(submitted)
        self._durations.append(min(ended - began, _LONGEST_SECONDS))
        self._waits.append((ended, began - submitted))
        return answer
