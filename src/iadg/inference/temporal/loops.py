"""Tells a short loop of frames from a person who moves.

A person comes back to about the same pose now and then. A loop comes back to the same picture, sample after
sample, and always after the same time.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from iadg.faces import Box
from iadg.inference.temporal.appearance import cell_means, rescaled
from iadg.inference.temporal.clock import STALL_SECONDS

_LONGEST_LOOP = 4.2
_MAX_FRAMES = 260
# The face is compared as this many cells a side, each the mean of a few pixels.
_CELLS, _SAMPLES = 16, 3
# A frame repeats an earlier one if it is this much nearer to it than to a frame between them.
_NEARER = 0.45
# Where frames are this far apart, a swaying head repeats itself by chance, so only a near copy counts.
_SPARSE_SECONDS, _NEARER_IF_SPARSE = 0.25, 0.15
_RECENT_SECONDS = 0.45
# Two delays are the same within this many seconds, plus a share of the time between the kept frames.
_SAME_DELAY, _SAME_DELAY_SHARE = 0.04, 0.6
# Sensor noise changes this share of the pixels, each regardless of its neighbour. Coding changes blocks.
_NOISY_SHARE, _NOISE_CORRELATION = 0.35, 0.22
_PATCH = 24
# Fresh noise speaks for a camera, so such a repeat must be nearer, and sooner than a person sways back.
_NEARER_IF_NOISY, _LONGEST_NOISY_LOOP = 0.35, 1.25
_STEPS, _ADJACENT = np.linspace(0, 1, _CELLS * _SAMPLES), np.arange(_PATCH) - _PATCH // 2


class _Kept(NamedTuple):
    seconds: float
    cells: np.ndarray
    patch: np.ndarray
    """Adjacent pixels from the middle of the face, in which noise shows."""


class Repeats:
    """The last few seconds of one face's place, in constant memory."""

    def __init__(self, pixels: np.ndarray, box: Box) -> None:
        self._move_to(box, pixels.shape, math.inf)

    def watch(self, pixels: np.ndarray, now: float) -> None:
        """Keeps a frame. Every frame that is kept between two samples makes a loop show sooner."""
        if self._kept and self._kept[-1].seconds == now:
            return
        if self._kept and now - self._kept[-1].seconds >= STALL_SECONDS:
            self._kept.clear()
        x, y, width, height = rescaled(self._place, self._shape, pixels.shape)
        cells = cell_means(pixels[..., 1], y + height * _STEPS, x + width * _STEPS, _SAMPLES).ravel()
        cells -= cells.sum() / cells.size
        patch = _green_at(pixels, y + height / 2 + _ADJACENT, x + width / 2 + _ADJACENT)
        # Scaled, so that a flickering lamp is no loop.
        self._kept.append(_Kept(now, cells / (math.sqrt(cells @ cells / cells.size) + 1), patch))
        while now - self._kept[0].seconds > _LONGEST_LOOP:
            self._kept.popleft()

    def add(self, pixels: np.ndarray, box: Box, now: float) -> bool:
        """Takes a sample, and says whether it and a recent one both repeat frames of equally long ago."""
        if math.dist(box.centre, rescaled(self._place, self._shape, pixels.shape).centre) < box.side / 2:
            self._in_place_at = now
        elif now - self._in_place_at > _LONGEST_LOOP:
            self._move_to(box, pixels.shape, now)
        self.watch(pixels, now)
        # Two samples are looked back on, since a keyframe's fresh coding can hide one repeat.
        before = [delay for delays in self._delays for delay in delays]
        spacing = (now - self._kept[0].seconds) / len(self._kept)
        self._delays.append(
            self._delays_of_repeats(_NEARER if spacing < _SPARSE_SECONDS else _NEARER_IF_SPARSE)
        )
        tolerance = _SAME_DELAY + _SAME_DELAY_SHARE * min(spacing, _SPARSE_SECONDS)
        return any(abs(one - other) <= tolerance for one in before for other in self._delays[-1])

    def _move_to(self, box: Box, shape: tuple[int, ...], now: float) -> None:
        self._place, self._shape, self._in_place_at = box, shape, now
        self._kept = deque[_Kept](maxlen=_MAX_FRAMES)
        self._delays = deque[list[float]](maxlen=2)

    def _delays_of_repeats(self, nearer: float) -> list[float]:
        """How long ago the latest frame was shown before, for each time that it was."""
        *earlier, latest = self._kept
        if len(earlier) < 2:
            return []
        ages = latest.seconds - np.array([kept.seconds for kept in earlier])
        distances = np.linalg.norm(np.array([kept.cells for kept in earlier]) - latest.cells, axis=1)
        furthest = int(np.argmax(distances * (ages <= max(_RECENT_SECONDS, ages[-1]))))
        repeats = np.flatnonzero(distances[:furthest] < nearer * distances[furthest])
        if len(repeats) and _is_noise(latest.patch, earlier[repeats[distances[repeats].argmin()]].patch):
            is_near = distances[repeats] < _NEARER_IF_NOISY * distances[furthest]
            repeats = repeats[is_near & (ages[repeats] <= _LONGEST_NOISY_LOOP)]
        if not len(repeats):
            return []
        runs = np.split(repeats, np.flatnonzero(np.diff(repeats) > 1) + 1)
        # In a loop of a few frames, one run may hold several repeats.
        return [
            age for run in runs for age in ages[run[distances[run] <= 1.2 * distances[run].min()]].tolist()
        ]


def _green_at(pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    rows, columns = np.minimum(np.maximum([rows, columns], 0), [[height - 1], [width - 1]]).astype(np.intp)
    return pixels[rows[:, None], columns, 1]


def _is_noise(one: np.ndarray, other: np.ndarray) -> bool:
    change = one.astype(np.float32) - other
    if np.mean(change != np.median(change)) < _NOISY_SHARE:
        return False
    change -= change.mean()
    return bool(np.mean(change[1:] * change[:-1]) < _NOISE_CORRELATION * change.var())
