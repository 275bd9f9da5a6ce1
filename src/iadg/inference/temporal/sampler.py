"""Which frames are judged, and for how many seconds each of them counts."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from iadg.errors import UsageError
from iadg.inference.temporal.clock import SAME_TIME, OrderedClock, checked_seconds
from iadg.media import LIMITS, Frame, Video, read_picture
from iadg.media.timeline import USUAL_FRAME_SECONDS

SAMPLE_SECONDS = 0.2
"""The longest wait between two samples."""
_SHORTEST_WAIT = 0.14
_FIRST_WAIT = 0.02
# After a gap in a running camera's frames, a sample counts for no longer than this.
_LONGEST_SAMPLE = 0.5
_BLANK_RANGE = 20


class SampledFrame(NamedTuple):
    frame: Frame
    length: float
    """The seconds that the frame counts for."""


class Sampler:
    """Picks frames at uneven times, so that nothing can flicker in step with it, yet the same in each run."""

    def __init__(self, start: float = 0.0) -> None:
        self._random = random.Random(0)
        self._position, self._next = 0.0, 0.0005  # Matroska rounds its times to milliseconds
        self.sampled_at = start

    def advance(self, seconds: float) -> bool:
        """Moves on by one frame that lasts `seconds`, and says whether that frame is due to be judged."""
        self._position += seconds
        is_due = self._next < self._position
        self._next = max(self._next, self._position - 1)  # a frame shown for hours takes no longer
        while self._next < self._position:
            # The first samples come sooner, so that a very short video gets several.
            wait = _SHORTEST_WAIT + (SAMPLE_SECONDS - _SHORTEST_WAIT) * self._random.random()
            self._next += min(wait, max(_FIRST_WAIT, self._next / 2))
        return is_due

    def take(self, pixels: np.ndarray, now: float) -> SampledFrame:
        """A running camera's frame as a sample, which counts for the time since the sample before."""
        length, self.sampled_at = min(now - self.sampled_at, _LONGEST_SAMPLE), now
        return SampledFrame(Frame(0, now, pixels), length)


def samples_of_video(video: Video) -> Iterator[SampledFrame]:
    """A recording's samples, each of which counts until the next."""

    def shown() -> Iterator[tuple[int, float]]:
        return with_lengths(range(len(video)), video.seconds.item, video.duration - video.seconds.item(-1))

    sampler = Sampler()
    with video.reader(number for number, length in shown() if sampler.advance(length)) as read:
        yield from _samples(shown(), read)


def samples_of_frames(frames: Iterable[Frame]) -> Iterator[SampledFrame]:
    """The samples that a file of these frames would give."""
    return _samples(with_lengths(_in_order(frames), lambda frame: frame.seconds), lambda frame: frame)


def own_copy(frame: Frame) -> Frame:
    """A checked copy of a caller's frame, whose array may be refilled while we still work on it."""
    if not isinstance(frame, Frame):
        raise UsageError(f"expected an iadg.media.Frame(index, seconds, pixels), not {type(frame).__name__}")
    if not isinstance(frame.pixels, np.ndarray):
        raise UsageError(f"a frame's pixels must be a uint8 RGB array, not {type(frame.pixels).__name__}")
    seconds, pixels = checked_seconds(frame.seconds), read_picture(frame.pixels)
    shared = np.may_share_memory(pixels, frame.pixels)
    return Frame(frame.index, seconds, pixels.copy() if shared else pixels)


def _in_order(frames: Iterable[Frame]) -> Iterator[Frame]:
    clock = OrderedClock()
    for frame in map(own_copy, frames):
        clock.tick(frame.seconds)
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
        usual = min(max(length, USUAL_FRAME_SECONDS / 2), SAMPLE_SECONDS)
        return min(length, LIMITS.seconds)

    held: list[T] = []
    for frame in frames:
        if held:
            yield held[0], measured(time_of(frame) - time_of(held[0]))
        held = [frame]
    if held:
        yield held[0], measured(last)


def _samples[T](
    shown: Iterable[tuple[T, float]], read: Callable[[T], Frame | None]
) -> Iterator[SampledFrame]:
    """A sample that falls on a blank frame moves on to the next frame that is not blank."""
    sampler = Sampler()
    frame, counted, is_waiting = None, 0.0, False
    for item, length in shown:
        if sampler.advance(length) or is_waiting:
            if frame:
                yield SampledFrame(frame, counted)
            frame, counted = read(item), 0.0
            is_waiting = frame is not None and _is_blank(frame.pixels)
            frame = None if is_waiting else frame
        counted += length
    if frame:
        yield SampledFrame(frame, counted)


def _is_blank(pixels: np.ndarray) -> bool:
    """Of one colour all over, as black is."""
    return all(np.ptp(pixels[::8, ::8, channel]) <= _BLANK_RANGE for channel in range(3))
