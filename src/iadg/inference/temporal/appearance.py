"""How a face and its rim look, roughly enough to compare on every frame. It does not recognise anyone."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iadg.faces import Box

_CELLS = 24
_SAMPLES = 3
_SCALE = 1.5
_SHIFT_CELLS = 2
# In grey levels. It keeps sensor noise in a flat picture from seeming a change.
_LEAST_CONTRAST = 8
# Below every limit that a difference is held to, so no shift need be tried.
_NEGLIGIBLE = 0.08
_OFFSETS = ((np.arange(_CELLS * _SAMPLES) + 0.5) / (_CELLS * _SAMPLES) - 0.5) * _SCALE
# For each shift, where the middle's values lie in an appearance.
_MIDDLE = (_CELLS - 2 * _SHIFT_CELLS, _CELLS - 2 * _SHIFT_CELLS, 3)
_SHIFTED = sliding_window_view(np.arange(3 * _CELLS**2).reshape(_CELLS, _CELLS, 3), _MIDDLE).reshape(
    -1, math.prod(_MIDDLE)
)


def appearance(pixels: np.ndarray, box: Box) -> np.ndarray:
    """A small copy of the place. Past the picture's border, the border repeats."""
    x, y = box.centre
    return cell_means(pixels, y + _OFFSETS * box.side, x + _OFFSETS * box.side, _SAMPLES)


def cell_means(pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray, samples: int) -> np.ndarray:
    """The pixels at those places, averaged in squares of `samples` a side. The border repeats."""
    rows, columns = (
        np.minimum(np.maximum(places, 0), length - 1).astype(np.intp)
        for places, length in zip((rows, columns), pixels.shape[:2], strict=True)
    )
    # Whole lines are gathered and added much faster than single pixels.
    first = columns[0]
    lines = pixels[rows, first : columns[-1] + 1]
    down = lines.reshape(-1, samples, *lines.shape[1:]).sum(1, np.uint16).take(columns - first, 1)
    return np.asarray(sum(down[:, start::samples] for start in range(samples)) * np.float32(1 / samples**2))


def difference(one: np.ndarray, other: np.ndarray) -> float:
    """The change that no small shift explains, as a share of the contrast. Unrelated pictures give 1."""
    inner = slice(_SHIFT_CELLS, -_SHIFT_CELLS)
    middle = one[inner, inner]
    scale = middle.size * ((_contrast(one) + _contrast(other)) / 2 + _LEAST_CONTRAST)
    if (in_place := np.abs(other[inner, inner] - middle).sum() / scale) < _NEGLIGIBLE:
        return float(in_place)
    return float(np.abs(other.take(_SHIFTED) - middle.ravel()).sum(1).min() / scale)


def _contrast(cells: np.ndarray) -> float:
    values = cells.ravel() - cells.sum() / cells.size
    return math.sqrt(values @ values / cells.size)


class Place:
    """Where a face was last seen, watched on the frames since."""

    def __init__(self, pixels: np.ndarray, box: Box) -> None:
        self._box, self._shape = box, pixels.shape
        self.seen = self._previous = appearance(pixels, box)
        self.drift = 0.0
        """The latest frame's difference from the face as it was seen."""
        self.step = 0.0
        """The latest frame's difference from the frame before."""
        self.largest_step = 0.0

    def box_in(self, pixels: np.ndarray) -> Box:
        return rescaled(self._box, self._shape, pixels.shape)

    def watch(self, pixels: np.ndarray) -> None:
        now = appearance(pixels, self.box_in(pixels))
        self.drift, self.step = difference(self.seen, now), difference(self._previous, now)
        self.largest_step, self._previous = max(self.largest_step, self.step), now


def rescaled(box: Box, old: tuple[int, ...], new: tuple[int, ...]) -> Box:
    """The same part of the view, after a camera has changed the shape of its frames."""
    down, across = new[0] / old[0], new[1] / old[1]
    return Box(box.x * across, box.y * down, box.width * across, box.height * down)
