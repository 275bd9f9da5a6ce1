"""Resizing and warping uint8 pictures, with Pillow."""

import numpy as np
from PIL import Image

# Pillow works on its own copy of an array, so a large one is given to it in bands of about this many pixels.
_BAND_PIXELS = 1 << 19


def shrink(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resizes by halving and a last bilinear step. The result is a new array."""
    pixels = halved(pixels, width, height)
    if pixels.shape[:2] == (height, width):
        return pixels.copy()
    image = Image.fromarray(pixels)
    # Stored models were trained on this step. Every filter of `resize` moves their scores twice as far.
    return _sampled(image, (width, height), [image.width / width, 0, 0, 0, image.height / height, 0])


def halved(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Halves a picture as often as leaves at least that size."""
    spare = min(pixels.shape[1] // width, pixels.shape[0] // height)
    return averaged(pixels, 1 << (spare.bit_length() - 1)) if spare > 1 else pixels


def averaged(pixels: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` × `step` block. Rows and columns that fill no block are dropped."""
    if step == 1:
        return pixels
    height, width = (edge // step * step or edge for edge in pixels.shape[:2])
    whole, rows = pixels[:height, :width], step * max(1, _BAND_PIXELS // (width * step))
    bands = (Image.fromarray(whole[top : top + rows]).reduce(step) for top in range(0, height, rows))
    return np.concatenate([np.asarray(band) for band in bands])


def warped(pixels: np.ndarray, source: np.ndarray, size: int) -> np.ndarray:
    """A square whose pixel (x, y) is read at `source` @ (x, y, 1). Past the border, the edge is repeated."""
    linear, origin = source[:, :2], source[:, 2]
    corners = linear @ [[0, size, 0, size], [0, 0, size, size]] + origin[:, None]
    # Only the part that is read goes to Pillow, with the edge repeated, since Pillow would fill in black.
    last = np.array(pixels.shape[1::-1]) - 1
    low, high = np.floor(corners.min(1)).astype(int) - 1, np.ceil(corners.max(1)).astype(int) + 1
    (left, top), (right, bottom) = low.clip(0, last), high.clip(0, last)
    before, after = np.maximum([left, top] - low, 0), np.maximum(high - [right, bottom], 0)
    margins = (before[1], after[1]), (before[0], after[0]), (0, 0)
    part = np.pad(pixels[top : bottom + 1, left : right + 1], margins, "edge")
    # Pillow counts from the corner of a pixel, not from its centre.
    origin = origin - [left, top] + before + 0.5 - linear.sum(1) / 2
    return _sampled(Image.fromarray(part), (size, size), np.column_stack([linear, origin]).ravel().tolist())


def _sampled(image: Image.Image, size: tuple[int, int], matrix: list[float]) -> np.ndarray:
    return np.array(image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR))
