"""Tells where a camera's view has changed since an earlier frame, by more than people who sway change it."""

import numpy as np

# The view is read in cells of about this many pixels, so that the smallest face fills some 30 of them.
_CELL = 8
# A cell has changed if it is this many grey levels outside the range of its former neighbourhood.
_CHANGED_LEVELS = 10
_CHANGED_CELLS = 5


class Background:
    """One frame's whole view."""

    def __init__(self, pixels: np.ndarray) -> None:
        cells = np.pad(_cells(pixels), 1, "edge")
        rows = cells[:-2], cells[1:-1], cells[2:]
        low, high = np.minimum.reduce(rows), np.maximum.reduce(rows)
        self._low = np.minimum.reduce((low[:, :-2], low[:, 1:-1], low[:, 2:])) - _CHANGED_LEVELS
        self._high = np.maximum.reduce((high[:, :-2], high[:, 1:-1], high[:, 2:])) + _CHANGED_LEVELS
        self.shape = pixels.shape

    def differs_from(self, pixels: np.ndarray, part: tuple[slice, slice] | None = None) -> bool:
        """Whether a later frame has changed, anywhere or in those rows and columns."""
        if pixels.shape != self.shape:
            return True
        cells = _cells(pixels)
        changed = (cells < self._low) | (cells > self._high)
        if part:
            changed = changed[tuple(slice(span.start // _CELL, span.stop // _CELL + 1) for span in part)]
        return int(np.count_nonzero(changed)) >= _CHANGED_CELLS


def _cells(pixels: np.ndarray) -> np.ndarray:
    """The mean of four green pixels in each."""
    height, width = (max(1, edge // _CELL) * _CELL for edge in pixels.shape[:2])
    if min(pixels.shape[:2]) < _CELL:
        return pixels[:1, :1, 1].astype(np.int16)
    green = pixels[: height : _CELL // 2, : width : _CELL // 2, 1].astype(np.int16)
    return (green[::2, ::2] + green[1::2, ::2] + green[::2, 1::2] + green[1::2, 1::2]) >> 2
