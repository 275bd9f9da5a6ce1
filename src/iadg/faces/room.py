"""How much of a face's surroundings is in view."""

import math

import numpy as np

from iadg.faces.crops import MAX_CROP_SCALE, Box, window

# The view is read on a grid of about this many rows and columns.
_GRID = 96
# In grey levels. A bar is of one colour but for noise and coding.
_SAME_COLOUR = 8
_FLAT_SHARE, _EDGE_SHARE = 0.95, 0.7
# Coding smears a bar's edge, so the picture is read this many lines further in.
_SMEAR = 1


def room_around(pixels: np.ndarray, box: Box) -> float:
    """The root of the picture's area around a face, in face widths.

    It reaches as far as the widest crop does. Plain bars along the border do not count, or letterboxing
    would give room to an attack that fills the picture.
    """
    rows, columns = window(pixels.shape, box, MAX_CROP_SCALE)
    view = pixels[rows, columns]
    step = max(1, max(view.shape[:2]) // _GRID)
    grid = view[::step, ::step]
    face_rows, face_columns = window(
        grid.shape, Box(*(np.subtract(box, (columns.start, rows.start, 0, 0)) / step).tolist()), 1.2
    )
    height = len(view) - step * _bars(grid, face_rows, face_columns)
    width = view.shape[1] - step * _bars(grid.swapaxes(0, 1), face_columns, face_rows)
    return math.sqrt(height * width) / box.side


def _bars(lines: np.ndarray, face: slice, across: slice) -> int:
    """How many lines belong to a bar at either end. `face` are the face's lines, and `across` its span."""
    middle = (face.start + face.stop) // 2
    return _bar(lines[:middle], across) + _bar(lines[:middle:-1], across)


def _bar(lines: np.ndarray, across: slice) -> int:
    """A bar ends in a straight edge along the whole face. A plain wall ends at a shoulder or the hair."""
    if len(lines) < 2 or np.mean(_differs(lines[0], colour := np.median(lines[0], 0))) > 1 - _FLAT_SHARE:
        return 0
    differs = _differs(lines, colour)
    depth = int(np.argmax(differs.mean(1) > 1 - _FLAT_SHARE))
    return depth if differs[min(depth + _SMEAR, len(lines) - 1), across].mean() > _EDGE_SHARE else 0


def _differs(pixels: np.ndarray, colour: np.ndarray) -> np.ndarray:
    return (np.abs(pixels - colour.astype(np.int16)) > _SAME_COLOUR).any(-1)
