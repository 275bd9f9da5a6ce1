"""Augmentation that keeps the label: another framing, and another camera."""

import cv2
import numpy as np

from iadg.faces import Box, Patch, resample_depth, shrink, window
from iadg.simulation import effects

_TIGHT_SHARE = 0.5
_UNTOUCHED_SHARE = 0.35
_SMALLEST_FACE = 56


def reframe(patch: Patch, depth: np.ndarray, rng: np.random.Generator) -> tuple[Patch, np.ndarray]:
    """Mirrors, moves and scales the box, and at times cuts away the surroundings as a close-up does."""
    pixels, (x, y), side = patch.pixels, patch.box.centre, patch.box.side
    if rng.random() < 0.5:
        pixels, depth, x = cv2.flip(pixels, 1), cv2.flip(depth, 1), pixels.shape[1] - x
    x, y = (x, y) + side * rng.uniform(-0.06, 0.06, 2)
    side *= np.exp(rng.uniform(-0.12, 0.12))
    box = Box(x - side / 2, y - side / 2, side, side)
    if rng.random() >= _TIGHT_SHARE:
        return Patch(pixels, box), depth
    part = window(pixels.shape, box, rng.uniform(1.15, 1.5))
    tight = Patch(pixels[part], box._replace(x=box.x - part[1].start, y=box.y - part[0].start))
    return tight, resample_depth(depth, pixels.shape, part, tight.depth_size)


def recapture(patch: Patch, rng: np.random.Generator) -> Patch:
    """Varies resolution, focus, exposure, noise and compression, so that none of them predicts the label."""
    if rng.random() < _UNTOUCHED_SHARE:
        return patch
    pixels, box = patch.pixels, patch.box
    if rng.random() < 0.3 and box.side > _SMALLEST_FACE:
        zoom = rng.uniform(_SMALLEST_FACE / box.side, 1)
        pixels = shrink(pixels, *(max(1, round(edge * zoom)) for edge in pixels.shape[1::-1]))
        box = Box(*(value * zoom for value in box))
    if rng.random() < 0.2:
        pixels = effects.blur(pixels, box.side * rng.uniform(0.002, 0.008))
    if rng.random() < 0.8:
        gain = np.exp(rng.uniform(-0.7, 0.35) + rng.normal(0, 0.04, 3))
        pixels = effects.expose(pixels, gain, np.exp(rng.uniform(-0.35, 0.3)))
        pixels = effects.saturate(pixels, rng.uniform(0.75, 1.3))
    if rng.random() < 0.4:  # a cheap lens lifts the blacks, much as a print does
        haze = rng.uniform(0, 0.15)
        pixels = effects.apply_curves(pixels, haze + rng.uniform(0.65, 1 - haze) * effects.LEVELS)
    if rng.random() < 0.25:
        pixels = effects.add_noise(pixels, rng.uniform(1, 6), rng)
    if rng.random() < 0.35:
        pixels = effects.compress(pixels, int(rng.integers(35, 96)))
    return Patch(pixels, box)
