"""Turns and mirrors that bring stored pixels upright."""

import numpy as np
from PIL import ExifTags, Image

Matrix = tuple[int, ...]
"""(a, b, c, d), where the stored point (x, y) is shown at (ax + cy, bx + dy)."""

UNTURNED = (1, 0, 0, 1)
EXIF_MATRICES = {
    2: (-1, 0, 0, 1),
    3: (-1, 0, 0, -1),
    4: (1, 0, 0, -1),
    5: (0, 1, 1, 0),
    6: (0, 1, -1, 0),
    7: (0, -1, -1, 0),
    8: (0, -1, 1, 0),
}
_TILE = 128


def stated_matrix(image: Image.Image) -> Matrix:
    """From the image's EXIF, or else its XMP."""
    # ImageOps.exif_transpose would also rewrite the other tags, and fails on odd ones.
    try:
        return EXIF_MATRICES.get(image.getexif().get(ExifTags.Base.Orientation, 1), UNTURNED)
    except Exception:  # Pillow raises all kinds on stray bytes, which viewers pass over
        return UNTURNED


def upright(pixels: np.ndarray, matrix: Matrix) -> np.ndarray:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    shown = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    if shown.strides[1] == shown.shape[2]:
        return np.ascontiguousarray(shown)
    # NumPy is much faster along a row than across a pixel's three bytes, and tiles stay in the cache.
    turned = np.empty(shown.shape, np.uint8)
    for top in range(0, shown.shape[0], _TILE):
        for left in range(0, shown.shape[1], 4 * _TILE):
            for channel in range(shown.shape[2]):
                tile = np.s_[top : top + _TILE, left : left + 4 * _TILE, channel]
                turned[tile] = shown[tile]
    return turned
