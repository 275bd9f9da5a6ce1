"""What a source has delivered and nobody has used yet. A slow reader loses frames, and never falls behind."""

import threading
from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

import numpy as np

Pixels = Callable[[], np.ndarray]
"""Converts a decoded frame to RGB, which most frames never need."""

# Frames that have waited longer are dropped, since the next keyframe comes sooner than they would decode.
_LATE_SECONDS = 2.0
_MAX_WAITING = 1000


class PendingFrame(NamedTuple):
    """One frame as it arrived."""

    decode: Callable[[], Pixels | None]
    is_keyframe: bool = True
    """Whether it can be decoded without those before it."""
    recorded_at: float | None = None
    """Its time in a recording, of which no frame is dropped. A live frame's time is that of its arrival."""

    @classmethod
    def of(cls, pixels: np.ndarray, recorded_at: float | None = None) -> PendingFrame:
        return cls(lambda: lambda: pixels, True, recorded_at)


class Backlog:
    """A queue between the thread that receives frames and the one that judges them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[tuple[float, PendingFrame]] = []
        self._needs_keyframe = self._is_closed = False

    def put(self, frame: PendingFrame) -> None:
        with self._changed:
            if frame.recorded_at is not None:
                self._changed.wait_for(lambda: not self._waiting or self._is_closed)
            self._drop_if_late()
            if frame.is_keyframe:
                self._waiting, self._needs_keyframe = [], False
            if not self._needs_keyframe:
                self._waiting.append((monotonic(), frame))
                self._changed.notify_all()

    def take(self, timeout: float) -> tuple[float, np.ndarray] | None:
        """The newest frame and its time, or None if there is none within `timeout` seconds."""
        with self._changed:
            self._drop_if_late()
            self._changed.wait_for(lambda: self._waiting or self._is_closed, timeout)
            taken, self._waiting = self._waiting, []
            self._changed.notify_all()
        newest = None
        for arrived, frame in taken:
            if pixels := frame.decode():
                newest = arrived if frame.recorded_at is None else frame.recorded_at, pixels
        return newest and (newest[0], newest[1]())

    def close(self) -> None:
        """Wakes both threads for good."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _drop_if_late(self) -> None:
        if self._waiting and self._waiting[0][1].recorded_at is None:
            is_late = monotonic() - self._waiting[0][0] > _LATE_SECONDS
            if is_late or len(self._waiting) >= _MAX_WAITING:
                self._waiting, self._needs_keyframe = [], True
