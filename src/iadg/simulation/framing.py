"""Where the camera stands: how much of the scene it sees, and at what tilt. Lengths are in face widths."""

from collections.abc import Sequence

import cv2
import numpy as np

from iadg.faces import MAX_CROP_SCALE, CropRule, Patch
from iadg.simulation.canvas import Canvas, Rectangle

_CLOSE_SHARE = 0.3


def framed(source: Patch, rules: Sequence[CropRule], rng: np.random.Generator) -> tuple[Canvas, np.ndarray]:
    """A part of the source with enough pixels for those rules, and the (3, 3) motion that leads to it."""
    whole = bounds(source)
    if rng.random() < _CLOSE_SHARE:
        extent = rng.uniform(1, 2.1) * np.exp(rng.normal(0, 0.06, 2))
        middle = rng.normal(0, 0.05, 2) - (0, 0.08 * rng.random())
    else:
        extent = np.minimum(rng.uniform((2.2, 1.9), (6.5, 5.5)), MAX_CROP_SCALE)
        middle = rng.normal(0, 0.1, 2) * (extent - 1) + (0, 0.1)
    extent = np.minimum(extent, whole.size).clip(0.5)
    corner = np.maximum(np.minimum(middle - extent / 2, whole[2:] - extent), whole[:2])
    finest = max(rule.size / min(min(rule.scales), extent.max()) for rule in rules)
    unit = finest * rng.uniform(1, 1.4 if finest * extent.max() < 300 else 1.1)
    width, height = (extent * unit).round().astype(int).clip(8)
    canvas = Canvas(np.empty((height, width, 3), np.uint8), -corner * unit, unit, tilt(rng))
    canvas.pixels, motion = drawn_onto(source, canvas)
    return canvas, motion


def mirrored(canvas: Canvas) -> np.ndarray:
    """Flips the canvas, and returns that (3, 3) motion."""
    width = canvas.pixels.shape[1]
    canvas.pixels, canvas.centre = cv2.flip(canvas.pixels, 1), canvas.centre * (-1, 1) + (width, 0)
    return np.array([[-1.0, 0, width], [0, 1, 0], [0, 0, 1]])


def tilt(rng: np.random.Generator) -> float:
    return rng.uniform(-0.85, 0.85) if rng.random() < 0.09 else rng.normal(0, 0.07)


def bounds(source: Patch) -> Rectangle:
    return _canvas_of(source).bounds


def drawn_onto(source: Patch, canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """The source with its face where the canvas has one, and the (3, 3) motion."""
    motion = canvas.placing @ np.linalg.inv(_canvas_of(source).placing)
    return _warped(source.pixels, motion, canvas.pixels.shape), motion


def any_part(source: Patch, like: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Of the size of `like`, and more often beside the face than on it."""
    have, want = np.array(source.pixels.shape[1::-1]), np.array(like.shape[1::-1])
    zoom = (want / have).max() * rng.uniform(1, 2.8)
    motion = np.diag([zoom, zoom, 1.0])
    motion[:2, 2] = (want - have * zoom) * rng.beta(0.4, 0.4, 2)
    return _warped(source.pixels, motion, like.shape)


def _canvas_of(source: Patch) -> Canvas:
    return Canvas(source.pixels, np.array(source.box.centre), source.box.side)


def _warped(pixels: np.ndarray, motion: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    # A warp aliases when it reduces, so halving comes first.
    while np.hypot(*motion[:2, 0]) < 0.55 and min(pixels.shape[:2]) > 1:
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        pixels = cv2.resize(pixels[: 2 * rows, : 2 * columns], (columns, rows))
        motion = motion * (2, 2, 1)
    return cv2.warpAffine(pixels, motion[:2], shape[1::-1], borderMode=cv2.BORDER_REFLECT)
