"""Undoes a squeezed picture, such as 16:9 drawn into 4:3. The mesh follows only heads of a natural shape."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from iadg.faces import Box
from iadg.faces.head import Head, find_head
from iadg.inference.results import Face

# A head's width over its height. Nine in ten real heads lie in the range.
_USUAL_SHAPE, _NATURAL_SHAPES = 0.82, (0.77, 0.91)
# The mesh expects a natural head, so its shape shows only about this power of a squeeze.
_RESPONSE = 0.6
_SAME_SHAPE = 0.05
_STRETCHES, _OWN_STRETCH = (0.5, 2.0), 1.25


class View(NamedTuple):
    """A frame, stretched across so that the head in it has a natural shape."""

    stretch: float = 1.0

    @property
    def is_plausible(self) -> bool:
        """The head's own shape may add to the strongest squeeze."""
        return _STRETCHES[0] / _OWN_STRETCH <= self.stretch <= _STRETCHES[1] * _OWN_STRETCH

    def of(self, pixels: np.ndarray) -> np.ndarray:
        if self.stretch == 1:
            return pixels
        size = max(1, round(pixels.shape[1] * self.stretch)), len(pixels)
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))

    def box(self, box: Box) -> Box:
        """Where a square of the frame's lies in the view."""
        (x, y), side = box.centre, box.side * self.stretch**0.5
        return box if self.stretch == 1 else Box(x * self.stretch - side / 2, y - side / 2, side, side)

    def head_of(self, face: Face, view: np.ndarray) -> Head | None:
        detection = face.detection
        return find_head(view, self.box(detection.box), detection.roll) if detection else None


class Sight(NamedTuple):
    view: View
    pixels: np.ndarray
    """The view's."""
    head: Head


def has_shape_of(head: Head, other: Head, within: float = _SAME_SHAPE) -> bool:
    return abs(head.shape / other.shape - 1) <= within


def sight_of(face: Face, pixels: np.ndarray, like: Head | None = None) -> Sight | None:
    """The face's head, in the view that gives it a natural shape, or the shape of the head `like`."""
    view = View()
    if (head := view.head_of(face, pixels)) is None:
        return None
    best = Sight(view, pixels, head)
    for _ in range(2):
        shape = best.head.shape
        if has_shape_of(best.head, like) if like else _NATURAL_SHAPES[0] <= shape <= _NATURAL_SHAPES[1]:
            break
        stretch = best.view.stretch * ((like.shape if like else _USUAL_SHAPE) / shape) ** (1 / _RESPONSE)
        view = View(float(np.clip(stretch, *_STRETCHES)))
        if (head := view.head_of(face, stretched := view.of(pixels))) is None:
            break
        best = Sight(view, stretched, head)
    return best
