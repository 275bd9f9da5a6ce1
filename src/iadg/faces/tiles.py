"""The search for faces that are small beside the frame.

The full-range detector is fully convolutional, so a tile can be far larger than the input it was trained on.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from iadg.faces.blazeface import FULL_RANGE, Candidate
from iadg.faces.crops import Box
from iadg.faces.networks import EDGE_MULTIPLE, detector
from iadg.faces.resample import averaged

# In pixels of the detector's input: it misses few faces this wide, and half of those that are half as wide.
SAFE_SIDE = 14.4
# Bounds the network's memory.
_MAX_TILE = 768
# Enough for some tile to hold all of any face that is too small for the next stronger reduction.
_OVERLAP = 80
# The detector misses faces this near the bottom right corner of its input.
_BLIND_CORNER = 16
_CORNER_ROWS, _CORNER_COLUMNS = 64, 56


def tile_candidates(pixels: np.ndarray, step: int) -> Iterator[Candidate]:
    """The candidates in a frame that was reduced by `step`, in the pixels of the frame itself."""
    height, width = pixels.shape[:2]
    below, right = (_BLIND_CORNER, 0) if height > width else (0, _BLIND_CORNER)
    (rows, tops), (columns, lefts) = _spans(height + below), _spans(width + right)
    for top, left in itertools.product(tops, lefts):
        part = pixels[top : top + rows, left : left + columns]
        tile = np.zeros((1, rows, columns, 3), np.uint8)
        tile[0, : part.shape[0], : part.shape[1]] = part
        outputs = detector(FULL_RANGE.file, None)(tile)
        picture = Box(-left, -top, width, height)
        for found in FULL_RANGE.decoded(outputs, tile.shape, picture, (height * step, width * step)):
            if found.box.side < 2 * _OVERLAP * step:
                yield found


def corner_candidates(frame: np.ndarray, step: int) -> Iterator[Candidate]:
    """Those in one small tile at the frame's bottom right, which is reduced by `step`."""
    corner = frame[-_CORNER_ROWS * step :, -_CORNER_COLUMNS * step :]
    up, left = (part - whole for part, whole in zip(corner.shape[:2], frame.shape[:2], strict=True))
    return (found.placed(left, up, 1, 1) for found in tile_candidates(averaged(corner, step), step))


def _spans(length: int) -> tuple[int, range]:
    """The length and the starts of the fewest equal tiles that cover an edge."""
    count = max(1, math.ceil((length - _OVERLAP) / (_MAX_TILE - _OVERLAP)))
    tile = EDGE_MULTIPLE * math.ceil((length + (count - 1) * _OVERLAP) / count / EDGE_MULTIPLE)
    stride = max(1, tile - _OVERLAP)
    return tile, range(0, count * stride, stride)
