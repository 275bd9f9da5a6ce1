"""Which frames of a recording are looked at, and for how long each of them stands."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import NamedTuple, TypeVar

import numpy as np

from iadg.errors import UsageError
from iadg.media import LIMITS, Frame, Video, read_picture
from iadg.media.timeline import USUAL_FRAME_SECONDS

T = TypeVar("T")

LOOK_SECONDS = 0.2
"""The longest wait between two looks."""
_SHORTEST_WAIT = 0.14
_FIRST_WAIT = 0.02
# Frames closer than this come from a clock that has stopped, not from a camera.
SAME_TIME = 0.003
# A running camera's frames may come this far out of order.
JITTER_SECONDS = 0.1
# After a gap in a running camera's frames, a look stands for no longer than this.
LONGEST_LOOK = 0.5
_BLANK_RANGE = 20


class SampledFrame(NamedTuple):
    frame: Frame
    length: float
    """The seconds that the frame stands for."""


class Schedule:
    """Looks at uneven times, so that nothing can flicker in step with them, yet the same times each run."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._next = 0.0005  # Matroska rounds its times to milliseconds

    def is_due(self, end: float) -> bool:
        """Whether a look falls on the next frame, which is shown until `end` seconds from the start."""
        due = self._next < end
        self._next = max(self._next, end - 1)  # a frame shown for hours takes no longer
        while self._next < end:
            # The first looks come sooner, so that a very short video gets several.
            wait = _SHORTEST_WAIT + (LOOK_SECONDS - _SHORTEST_WAIT) * self._random.random()
            self._next += min(wait, max(_FIRST_WAIT, self._next / 2))
        return due


def video_looks(video: Video) -> Iterator[SampledFrame]:
    def shown() -> Iterator[tuple[int, float]]:
        return with_lengths(range(len(video)), video.seconds.item, video.duration - video.seconds.item(-1))

    expected = (number for number, _, due in _scheduled(shown()) if due)
    with video.reader(expected) as read:
        yield from _looks(shown(), read)


def frame_looks(frames: Iterable[Frame]) -> Iterator[SampledFrame]:
    """The looks that a file of these frames would get."""
    return _looks(with_lengths(_in_order(frames), lambda frame: frame.seconds), lambda frame: frame)


def own_copy(frame: Frame) -> Frame:
    """A checked copy of a caller's frame, whose array may be refilled while we still work on it."""
    if not isinstance(frame, Frame):
        raise UsageError(f"expected an iadg.media.Frame(index, seconds, pixels), not {type(frame).__name__}")
    if not isinstance(frame.pixels, np.ndarray):
        raise UsageError(f"a frame's pixels must be a uint8 RGB array, not {type(frame.pixels).__name__}")
    seconds, pixels = checked_seconds(frame.seconds), read_picture(frame.pixels)
    shared = np.may_share_memory(pixels, frame.pixels)
    return Frame(frame.index, seconds, pixels.copy() if shared else pixels)


def checked_seconds(seconds: float) -> float:
    if not isinstance(seconds, Real) or not math.isfinite(seconds):
        raise UsageError(f"a frame's seconds must be a finite number, not {seconds!r:.40}")
    return float(seconds)


def _in_order(frames: Iterable[Frame]) -> Iterator[Frame]:
    latest = -math.inf
    for frame in map(own_copy, frames):
        if frame.seconds < latest:
            raise UsageError(f"frames must be in order of time, but {frame.seconds:g} s follows {latest:g} s")
        latest = frame.seconds
        yield frame


def with_lengths[T](
    frames: Iterable[T], time_of: Callable[[T], float], last: float = 0
) -> Iterator[tuple[T, float]]:
    """Each frame with the seconds that it is shown. One with no time of its own gets the usual length."""
    usual = USUAL_FRAME_SECONDS

    def measured(length: float) -> float:
        nonlocal usual
        if length < SAME_TIME:
            return usual
        usual = min(max(length, USUAL_FRAME_SECONDS / 2), LOOK_SECONDS)
        return min(length, LIMITS.seconds)

    held: list[T] = []
    for frame in frames:
        if held:
            yield held[0], measured(time_of(frame) - time_of(held[0]))
        held = [frame]
    if held:
        yield held[0], measured(last)


def _scheduled[T](shown: Iterable[tuple[T, float]]) -> Iterator[tuple[T, float, bool]]:
    schedule, clock = Schedule(), 0.0
    for item, length in shown:
        clock += length
        yield item, length, schedule.is_due(clock)


def _looks[T](shown: Iterable[tuple[T, float]], read: Callable[[T], Frame | None]) -> Iterator[SampledFrame]:
    """A look stands until the next. One that falls on a blank frame moves on to the next that is not."""
    frame, stood, waiting = None, 0.0, False
    for item, length, due in _scheduled(shown):
        if due or waiting:
            if frame:
                yield SampledFrame(frame, stood)
            frame, stood = read(item), 0.0
            waiting = frame is not None and _is_blank(frame.pixels)
            frame = None if waiting else frame
        stood += length
    if frame:
        yield SampledFrame(frame, stood)


def _is_blank(pixels: np.ndarray) -> bool:
    """Of one colour all over, as black is."""
    return all(np.ptp(pixels[::8, ::8, channel]) <= _BLANK_RANGE for channel in range(3))
