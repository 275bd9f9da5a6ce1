"""How people differ. Both classes get all of it, so that none of it tells them apart."""

import cv2
import numpy as np

from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, Rectangle, oval
from iadg.simulation.silhouettes import BODY, HEAD

_MASK = [(-0.47, -0.06), (0, -0.16), (0.47, -0.06), (0.42, 0.32), (0.18, 0.58), (-0.18, 0.58), (-0.42, 0.32)]


def vary(canvas: Canvas, rng: np.random.Generator) -> None:
    if rng.random() < 0.3:
        _darken_skin(canvas, rng)
    if rng.random() < 0.15:
        _light_the_face(canvas, rng)
    if rng.random() < 0.05:
        _smooth_skin(canvas, rng)
    if rng.random() < 0.06:
        _put_on_glasses(canvas, rng)
    if rng.random() < 0.05:
        _put_on_a_mask(canvas, rng)


def _darken_skin(canvas: Canvas, rng: np.random.Generator) -> None:
    """Most people in open datasets have light skin."""
    skin, colours = canvas.skin + 1, effects.reduced(canvas.pixels, min(1, 24 / canvas.unit)) + np.float32(1)
    hue = cv2.transform(colours, np.eye(3) - np.outer(skin / skin.sum(), np.ones(3)))
    distance, level = (cv2.transform(part, np.ones((1, 3))) for part in (np.abs(hue), colours))
    likeness = cv2.resize(
        (400 - 3000 * distance / level).clip(0, 255).astype(np.uint8), canvas.pixels.shape[1::-1]
    )
    where = cv2.max(likeness, canvas.mask(oval(0, -0.05, 0.85, 1.15), softness=0.06))
    where = cv2.min(where, canvas.mask(HEAD, BODY, softness=0.08))
    amount = rng.uniform(0.3, 1)
    darker = effects.expose(canvas.pixels, 1 - amount * np.array([0.4, 0.45, 0.48]), 1 + 0.6 * amount)
    canvas.lay(darker, where)


def _light_the_face(canvas: Canvas, rng: np.random.Generator) -> None:
    """A lamp or a window close by, which may burn the face out. Only screens would do that otherwise."""
    gain = rng.uniform(1.15, 1.9) * np.exp(rng.normal(0, 0.04, 3))
    beam = canvas.mask(oval(rng.normal(0, 0.35), 0, 1.5, 2), softness=0.3)
    canvas.lay(effects.expose(canvas.pixels, gain, rng.uniform(0.85, 1.15)), beam)


def _smooth_skin(canvas: Canvas, rng: np.random.Generator) -> None:
    soft = effects.wide_blur(canvas.pixels, canvas.unit * rng.uniform(0.015, 0.04))
    detail = cv2.cvtColor(cv2.absdiff(soft, canvas.pixels), cv2.COLOR_RGB2GRAY)
    flat = cv2.bitwise_not(cv2.convertScaleAbs(detail, alpha=rng.uniform(6, 14)))
    canvas.lay(soft, cv2.min(flat, canvas.mask(HEAD, softness=0.06)))


def _put_on_glasses(canvas: Canvas, rng: np.random.Generator) -> None:
    colour, height, tinted = rng.uniform(0, 70, 3), rng.uniform(0.18, 0.3), rng.random() < 0.2
    thickness = rng.uniform(0.01, 0.035)
    for x in (-0.21, 0.21):
        lens = Rectangle.around(x, -0.22, 0.33, height).outline(0.08)
        if tinted:
            canvas.fill(lens, colour / 2)
        canvas.stroke(lens, colour, thickness, closed=True)
        canvas.stroke([(0, -0.26), (x / 4, -0.25)], colour, thickness)


def _put_on_a_mask(canvas: Canvas, rng: np.random.Generator) -> None:
    cloth = [(150, 195, 230), (235, 235, 235), (35, 35, 40)][rng.integers(3)] + rng.normal(0, 8, 3)
    cloth *= np.clip(canvas.skin.max() / 190, 0.3, 1.05)
    canvas.fill(_MASK + rng.normal(0, 0.02, (len(_MASK), 2)), cloth)
    for y in (0.08, 0.2, 0.32):
        canvas.stroke([(-0.38, y - 0.02), (0, y + 0.02), (0.38, y - 0.02)], cloth * 0.85, 0.012)
