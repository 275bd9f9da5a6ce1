"""Tells when a camera's view has not changed since the last sample, so that the next one may wait."""

import numpy as np

# A quiet view is still sampled this soon, and so within 0.5 s, which is as long as a sample may count.
_LONGEST_WAIT = 0.3
_CELLS, _SAMPLES = 32, 3
# A view has changed if more than this many cells have, each by this many grey levels.
# People who sway change a few. A small newcomer who changes fewer is found by the next sample.
_CHANGED_CELLS, _CHANGED_LEVELS = 30, 25


class QuietView:
    def __init__(self, pixels: np.ndarray, now: float) -> None:
        self._cells, self._until = _cells(pixels), now + _LONGEST_WAIT

    def still_shows(self, pixels: np.ndarray, now: float) -> bool:
        if now >= self._until:
            return False
        return int(np.count_nonzero(abs(_cells(pixels) - self._cells) > _CHANGED_LEVELS)) <= _CHANGED_CELLS


def _cells(pixels: np.ndarray) -> np.ndarray:
    rows, columns = (np.linspace(0, edge - 1, _CELLS * _SAMPLES).astype(int) for edge in pixels.shape[:2])
    return pixels[rows[:, None], columns, 1].reshape(_CELLS, _SAMPLES, _CELLS, _SAMPLES).mean((1, 3))
