"""Resizing uint8 pictures."""

import cv2
import numpy as np


def shrink(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resizes without aliasing. Halving and a last bilinear step are several times faster than INTER_AREA."""
    return cv2.resize(halved(pixels, width, height), (width, height), interpolation=cv2.INTER_LINEAR)


def halved(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """As often as leaves at least that size."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = averaged(pixels, 2)
    return pixels


def averaged(pixels: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` × `step` block. Rows and columns that fill no block are dropped."""
    height, width = (max(1, edge // step) for edge in pixels.shape[:2])
    return cv2.resize(pixels[: height * step, : width * step], (width, height), interpolation=cv2.INTER_AREA)
