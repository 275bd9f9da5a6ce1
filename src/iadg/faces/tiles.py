"""The search for faces that are small beside the frame."""

import math
from collections.abc import Iterator

import numpy as np

from iadg.faces.blazeface import FULL_RANGE, Candidate
from iadg.faces.resample import shrink

# In pixels of the detector's input: it misses few faces this wide, and half of those that are half as wide.
SAFE_SIDE = 15
# Enough for some tile to hold nearly all of any face that is too small to show without tiles.
_OVERLAP = 40
# The detector misses faces this near the bottom right corner of its input.
_BLIND_CORNER = 24


def tiled_size(shape: tuple[int, ...], smallest: float) -> tuple[int, int]:
    """Width and height of the frame at which a face `smallest` px wide is safely found."""
    return max(1, round(shape[1] * SAFE_SIDE / smallest)), max(1, round(shape[0] * SAFE_SIDE / smallest))


def tile_candidates(reduced: np.ndarray, shape: tuple[int, ...], smallest: float) -> Iterator[Candidate]:
    """In the pixels of a frame of that `shape`, from a copy that may be smaller."""
    width, height = tiled_size(shape, smallest)
    below, right = (_BLIND_CORNER, 0) if height > width else (0, _BLIND_CORNER)
    pixels = np.pad(shrink(reduced, width, height), ((0, below), (0, right), (0, 0)))
    for top in _starts(height + below):
        for left in _starts(width + right):
            tile = pixels[top : top + FULL_RANGE.size, left : left + FULL_RANGE.size]
            for found in FULL_RANGE.detect(tile, tile.shape):
                if found.box.side < 2 * _OVERLAP:
                    yield found.placed(-left, -top, shape[1] / width, shape[0] / height)


def _starts(length: int) -> list[int]:
    spare = max(0, length - FULL_RANGE.size)
    return np.linspace(0, spare, 1 + math.ceil(spare / (FULL_RANGE.size - _OVERLAP)), dtype=int).tolist()
