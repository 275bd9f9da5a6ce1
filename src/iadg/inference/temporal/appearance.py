"""How a face and its rim look, roughly enough to compare on every frame. It does not recognise anyone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iadg.faces import Box

_CELLS = 24
_SAMPLES = 3
_SCALE = 1.5
_SHIFT_CELLS = 2
# In grey levels. It keeps sensor noise in a flat picture from seeming a change.
_LEAST_CONTRAST = 8


def appearance(pixels: np.ndarray, box: Box) -> np.ndarray:
    """A small copy of the place. Past the picture's border, the border repeats."""
    count = _CELLS * _SAMPLES
    offsets = ((np.arange(count) + 0.5) / count - 0.5) * _SCALE * box.side
    columns, rows = (
        np.clip(centre + offsets, 0, length - 1).astype(int)
        for centre, length in zip(box.centre, pixels.shape[1::-1], strict=True)
    )
    samples = pixels[rows[:, None], columns].astype(np.float32)
    return samples.reshape(_CELLS, _SAMPLES, -1).mean(1).reshape(_CELLS, _CELLS, _SAMPLES, 3).mean(2)


def difference(one: np.ndarray, other: np.ndarray) -> float:
    """The change that no small shift explains, as a share of the contrast. Unrelated pictures give 1."""
    middle = one[_SHIFT_CELLS:-_SHIFT_CELLS, _SHIFT_CELLS:-_SHIFT_CELLS]
    shifted = sliding_window_view(other, middle.shape)
    change = np.abs(shifted - middle).reshape(-1, middle.size).mean(1).min()
    return float(change / ((one.std() + other.std()) / 2 + _LEAST_CONTRAST))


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
