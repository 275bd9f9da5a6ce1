"""The camera that both classes pass through last. Whatever only one class got would become the cue."""

import cv2
import numpy as np

from iadg.faces import Box, Patch
from iadg.simulation import effects

_SMALLEST_FACE = 40


def photographed(scene: Patch, rng: np.random.Generator) -> Patch:
    """Varies light, focus, resolution, noise and compression, and moves the box as a detector would."""
    pixels, (x, y), side = scene.pixels, scene.box.centre, scene.box.side
    pixels = _through_the_lens(_in_other_light(pixels, rng), side, rng)
    if rng.random() < 0.06:
        pixels = _with_black_bars(pixels, x, y, side, rng)
    elif rng.random() < 0.05:
        pixels = _turned(pixels, x, y, rng)
    if rng.random() < 0.3:
        pixels = effects.add_noise(pixels, rng.uniform(1, 6), rng)
    if rng.random() < 0.4:
        pixels = effects.compress(pixels, int(rng.integers(25, 96)))
    x, y = (x, y) + side * rng.normal(0, 0.03, 2)
    side *= np.exp(rng.normal(0, 0.06))
    return Patch(pixels, Box(x - side / 2, y - side / 2, side, side))


def _in_other_light(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.75:
        stops = rng.uniform(-1.3, 0.7) if rng.random() < 0.3 else rng.normal(0, 0.15)
        # A cheap lens lifts the blacks, much as a print does.
        haze = rng.uniform(0, 0.17) * np.exp(rng.normal(0, 0.1, 3)) if rng.random() < 0.35 else 0
        balance = rng.normal(0, 0.11 if rng.random() < 0.15 else 0.04, 3)
        tones = np.exp(stops + balance) * effects.LEVELS ** np.exp(rng.normal(0, 0.15))
        pixels = effects.apply_curves(pixels, haze * min(1, np.exp(stops)) + (1 - haze) * tones)
    if rng.random() < 0.08:
        return effects.saturate(pixels, 0)
    return effects.saturate(pixels, rng.uniform(0.6, 1.35)) if rng.random() < 0.5 else pixels


def _through_the_lens(pixels: np.ndarray, side: float, rng: np.random.Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.16:
        return effects.blur(pixels, side * rng.uniform(0.004, 0.022))
    if choice < 0.23:
        return effects.smear(pixels, side * rng.uniform(0.02, 0.09), rng.uniform(0, np.pi))
    if choice < 0.35 and side > _SMALLEST_FACE:
        return effects.coarsen(pixels, rng.uniform(_SMALLEST_FACE / side, 1))
    if choice < 0.55:
        return effects.sharpen(pixels, max(0.6, side * 0.01), rng.uniform(0.3, 1.2))
    return pixels


def _turned(pixels: np.ndarray, x: float, y: float, rng: np.random.Generator) -> np.ndarray:
    """As an editor or a stabiliser leaves a picture that it has straightened: with black corners."""
    turn = cv2.getRotationMatrix2D((float(x), float(y)), rng.choice([-1, 1]) * rng.uniform(4, 35), 1)
    return cv2.warpAffine(pixels, turn, pixels.shape[1::-1])


def _with_black_bars(
    pixels: np.ndarray, x: float, y: float, side: float, rng: np.random.Generator
) -> np.ndarray:
    """As a video of another shape gets. They are level and truly black, which a filmed bezel is not."""
    barred = pixels.copy()
    lines, middle = (barred.swapaxes(0, 1), x) if rng.random() < 0.75 else (barred, y)
    before, after = side * rng.uniform(0.75, 1.9) * np.exp(rng.normal(0, 0.15, 2))
    lines[: max(0, round(middle - before))] = lines[max(0, round(middle + after)) :] = 0
    return barred
