"""Tells a frozen picture of a face from a person who holds still.

Lossy coding makes a still picture change too, most at keyframes, so the amount of change tells little. But
coding blurs and sharpens in place, while a person shifts, if only by a fraction of a pixel.
"""

import math
from collections import deque

import numpy as np
from PIL import Image

from iadg.faces import Box
from iadg.inference.temporal.appearance import rescaled
from iadg.inference.temporal.loops import Repeats

FROZEN_SECONDS = 2.0
# Nobody becomes live without a change this recent, so that a camera that has just frozen lets nobody in.
CHANGE_SECONDS = 0.5

_SIDE = 48
# The share of the change that a shift explains. For a coded still it was at most 0.05.
_SHIFT_SHARE = 0.2
# A change of this many grey levels in one part of the face is beyond what coding does.
_PLAIN_CHANGE, _DIM_CHANGE = 30, 8
_PART = 4
# Sensor noise changes many pixels from each sample to the next, never back, and averages out over a part.
_NOISY_SHARE = 0.35
_NOISY_SAMPLES = 5
_NOISE_IN_A_PART = 0.22
_NOISE_TEST_SECONDS = 0.12


class Stillness:
    """How long one face has shown no sign of a working camera, in constant memory. A loop is none."""

    def __init__(self, pixels: np.ndarray, box: Box) -> None:
        self._ever_changed = False
        self._restart(pixels, box)
        self._repeats = Repeats(pixels, box)
        self._time = self._since_sample = self._last_length = self._looped_total = 0.0
        self._looped_lately, self._looped_at = 0.0, -math.inf

    def watch(self, pixels: np.ndarray, step: float) -> None:
        """Takes a running camera's frame that came `step` seconds after the one before."""
        self._since_sample += step
        self._repeats.watch(pixels, self._time + self._since_sample)

    def add(self, pixels: np.ndarray, box: Box, length: float) -> None:
        """Takes each sample of the face, the first too. The place compared stays put until the face moves."""
        if self._has_changed(pixels):
            self._ever_changed = True
            self._restart(pixels, box)
        self.seconds += length
        # A recording's sample lasts until the next, so the length of the one before has now passed.
        self._time += self._since_sample or self._last_length
        self._since_sample, self._last_length = 0.0, length
        if self._repeats.add(pixels, box, self._time):
            self._looped_at, self._looped_total = self._time, self._looped_total + length
            self._looped_lately = min(self._looped_lately + length, FROZEN_SECONDS + 1)
        else:
            self._looped_lately = max(self._looped_lately - length, 0)

    @property
    def is_frozen(self) -> bool:
        return max(self.seconds, self._looped_lately) > FROZEN_SECONDS + 1e-3

    @property
    def never_changed(self) -> bool:
        return not self._moved_within(math.inf) or self._looped_total > max(self._time / 2, CHANGE_SECONDS)

    def changed_within(self, seconds: float) -> bool:
        return self._moved_within(seconds) and self._time - self._looped_at > seconds

    def _moved_within(self, seconds: float) -> bool:
        """A face seen too briefly for a whole run of noisy samples needs noise in all that it had."""
        return (
            self._ever_changed and self.seconds <= seconds
        ) or 0 < self._noisy_samples == self._noise_tests

    def _restart(self, pixels: np.ndarray, box: Box) -> None:
        left, top = int(box.x), int(box.y)
        whole = Box(left, top, math.ceil(box.x + box.width) - left, math.ceil(box.y + box.height) - top)
        self._shape, self._place = pixels.shape, whole
        face, self._start = self._cut(pixels)
        self._recent = deque([(_sampled(face), self._start)], maxlen=8)
        self.seconds = self._sampled_at = 0.0
        self._noisy_samples = self._noise_tests = 0

    def _cut(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place's green, and a reduced copy. A frame of another size is no change in itself."""
        x, y, width, height = rescaled(self._place, self._shape, pixels.shape)
        face = pixels[int(y) : math.ceil(y + height), int(x) : math.ceil(x + width), 1]
        area = (x % 1, y % 1, min(x % 1 + width, face.shape[1]), min(y % 1 + height, face.shape[0]))
        # In floating point, which keeps a shift too small to change any pixel by a whole level.
        reduced = Image.fromarray(face).convert("F").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, area)
        return face, np.asarray(reduced)

    def _has_changed(self, pixels: np.ndarray) -> bool:
        face, reduced = self._cut(pixels)
        if _has_moved(self._start, reduced):
            return True
        if self.seconds - self._sampled_at >= _NOISE_TEST_SECONDS:
            samples = _sampled(face)
            alike = [(old, old_reduced) for old, old_reduced in self._recent if old.shape == samples.shape]
            noisy = bool(alike) and all(_is_noise(samples - old, reduced - small) for old, small in alike)
            self._noisy_samples = self._noisy_samples + 1 if noisy else 0
            self._recent.append((samples, reduced))
            self._sampled_at, self._noise_tests = self.seconds, self._noise_tests + 1
        return self._noisy_samples >= _NOISY_SAMPLES


def _sampled(face: np.ndarray) -> np.ndarray:
    step = max(1, len(face) // _SIDE)
    return face[::step, ::step].astype(np.int16)


def _parts(values: np.ndarray) -> np.ndarray:
    return values.reshape(_SIDE // _PART, _PART, -1, _PART).mean((1, 3))


def _has_moved(before: np.ndarray, after: np.ndarray) -> bool:
    # A fade or a flicker over a still picture is no movement.
    before, after = before - before.mean(), after - after.mean()
    after = after * ((before.std() + 1e-3) / (after.std() + 1e-3))
    change = after - before
    # In a dim picture, even a turn of the head changes few levels.
    if np.abs(_parts(change)).max() > np.clip(before.std(), _DIM_CHANGE, _PLAIN_CHANGE):
        return True
    # To first order, a shift changes each pixel in proportion to the slope there.
    slopes = np.stack(np.gradient((before + after) / 2)).reshape(2, -1)
    along = slopes @ change.ravel()
    explained = along @ np.linalg.solve(slopes @ slopes.T + change.size * np.eye(2), along)
    return bool(explained > _SHIFT_SHARE * (np.square(change).sum() + 0.05 * change.size))


def _is_noise(change: np.ndarray, reduced_change: np.ndarray) -> bool:
    changed = np.mean(change != round(np.median(change)))
    return bool(changed >= _NOISY_SHARE and _parts(reduced_change).std() < _NOISE_IN_A_PART * change.std())
