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
# A smooth bar's lines bend by more than these grey levels in at most this share of their length.
_SMOOTH, _ROUGH_SHARE = 14, 0.1
# At its edge they bend by this many levels at least, and by this many times as much as before.
_LEAST_EDGE, _EDGE_FACTOR = 2, 3


def room_around(pixels: np.ndarray, box: Box) -> float:
    """The root of the picture's area around a face, in face widths.

    It reaches as far as the widest crop does. Plain or blurred bars along the border do not count, or
    padding would give room to an attack that fills the picture.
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
    if len(lines) < 3:
        return 0
    lines = lines.astype(np.int16)
    return max(_flat_bar(lines, across), _smooth_bar(lines, across))


def _flat_bar(lines: np.ndarray, across: slice) -> int:
    colour = np.sort(lines[0], 0)[lines.shape[1] // 2]
    if np.mean(_largest(lines[0] - colour) > _SAME_COLOUR) > 1 - _FLAT_SHARE:
        return 0
    differs = _largest(lines - colour) > _SAME_COLOUR
    depth = int(np.argmax(differs.mean(1) > 1 - _FLAT_SHARE))
    return depth if differs[min(depth + _SMEAR, len(lines) - 1), across].mean() > _EDGE_SHARE else 0


def _smooth_bar(lines: np.ndarray, across: slice) -> int:
    """One that is blurred or shaded, or nearly of the picture's own colour. Its edge breaks its course."""
    # How far each line is from where the two before it were heading.
    bends = _largest(lines[2:] - 2 * lines[1:-1] + lines[:-2])
    is_rough = (bends[:, across] > _SMOOTH).mean(1) > _ROUGH_SHARE
    is_rough |= (bends > _SMOOTH).mean(1) > _ROUGH_SHARE
    first = int(np.argmax(is_rough))
    if first == 0:
        return 0
    usual = bends[max(0, first - 3) : first, across].mean()
    is_edge = bends[first : first + 1 + _SMEAR, across].max(0) > max(_LEAST_EDGE, _EDGE_FACTOR * usual)
    return first + 2 if is_edge.mean() > _EDGE_SHARE else 0


def _largest(change: np.ndarray) -> np.ndarray:
    """In any colour."""
    red, green, blue = np.moveaxis(np.abs(change), -1, 0)
    return np.maximum(np.maximum(red, green), blue)
