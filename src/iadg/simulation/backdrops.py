"""Backgrounds that are no room, and what a video call's software puts around a person."""

import functools

import cv2
import numpy as np
from skimage import data

from iadg.faces import Box, Patch
from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, Rectangle, oval
from iadg.simulation.framing import any_part

# Of scikit-image's pictures, those that are in the public domain and show no person.
_PICTURES = ("rocket", "hubble_deep_field", "chelsea", "retina", "brick", "grass", "gravel", "coins")
_SIDE = 384
_FILTERS = {"blurred": 0.45, "backlit": 0.22, "replaced": 0.33}


def any_filter(rng: np.random.Generator) -> str:
    return str(rng.choice(list(_FILTERS), p=list(_FILTERS.values())))


def filtered_background(canvas: Canvas, kind: str, rng: np.random.Generator) -> np.ndarray:
    """What goes behind the person, for a kind from `any_filter`. It may change the canvas to match."""
    if kind == "blurred":
        return effects.wide_blur(canvas.pixels, canvas.unit * rng.uniform(0.03, 0.13))
    if kind == "backlit":
        behind = effects.expose(canvas.pixels, rng.uniform(1.3, 3), rng.uniform(0.8, 1))
        canvas.apply(effects.expose, rng.uniform(0.35, 0.9), 1)
        return behind
    # A cheap webcam dulls only the person, since the new background never passed through it.
    if rng.random() < 0.65:
        haze = rng.uniform(0, 0.18) * np.exp(rng.normal(0, 0.12, 3))
        canvas.apply(effects.apply_curves, haze + (1 - haze) * rng.uniform(0.35, 1) * effects.LEVELS)
        canvas.apply(effects.saturate, rng.uniform(0.55, 1))
        canvas.apply(effects.blur, canvas.unit * rng.uniform(0.002, 0.012))
    return _backdrop(canvas, rng)


def _backdrop(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.15:
        return plain_wall(canvas, rng)
    picture = _any_picture(canvas, rng)
    return picture if choice < 0.55 else _with_things(canvas.showing(picture), rng)


def plain_wall(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    colour = rng.uniform(20, 250) + rng.normal(0, 25, 3) if rng.random() < 0.4 else rng.uniform(170, 260)
    return effects.field(canvas.pixels, colour + rng.normal(0, 8, (2, 2, 1)))


def _any_picture(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    part = any_part(_picture(str(rng.choice(_PICTURES))), canvas.pixels, rng)
    recoloured = np.eye(3)[rng.permutation(3)] * np.exp(rng.normal(0, 0.3, (3, 1)))
    return cv2.transform(part, recoloured) if rng.random() < 0.6 else part


def _with_things(scene: Canvas, rng: np.random.Generator) -> np.ndarray:
    """Shapes that overlap, large under small, have much the statistics of a photograph."""
    under = scene.pixels.copy()
    for size in np.sort(np.exp(rng.uniform(-1.8, 1.5, rng.integers(4, 18))))[::-1]:
        place = (*rng.uniform(-2.2, 2.2, 2), *(size * np.exp(rng.normal(0, 0.5, 2))))
        scene.tilt = rng.normal(0, 0.5)
        outline = oval(*place) if rng.random() < 0.6 else Rectangle.around(*place).outline()
        scene.fill(outline, rng.uniform(0, 255) + rng.normal(0, 45, 3))
    return effects.lit(
        effects.mixed(scene.pixels, under, rng.uniform(0.6, 0.95)), rng.uniform(0.5, 1.4, (4, 4))
    )


@functools.cache
def _picture(name: str) -> Patch:
    pixels = getattr(data, name)()
    pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
    return Patch(effects.reduced(pixels, min(1, _SIDE / len(pixels))), Box(0, 0, 1, 1))
