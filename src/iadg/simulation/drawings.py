"""What a detector may take for a face and is no person: drawings, animals, and pictures of nothing."""

import functools

import cv2
import numpy as np
from skimage.data import chelsea

from iadg.faces import Box, Patch
from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, Rectangle, oval
from iadg.simulation.framing import any_part, drawn_onto


def draw(canvas: Canvas, room: Patch, rng: np.random.Generator) -> None:
    """Redraws the canvas's own face as a comic or in pencil, or draws another from nothing."""
    if rng.random() < 0.5:
        _trace(canvas, rng)
    else:
        erase(canvas, room, rng)
        _draw_a_figure(canvas, rng)


def draw_an_animal(canvas: Canvas, room: Patch, rng: np.random.Generator) -> None:
    """A cat's head, in any colour of fur, in the place of the face."""
    if rng.random() < 0.6:
        erase(canvas, room, rng)
    fur = effects.saturate(drawn_onto(_cat(), canvas)[0], rng.uniform(0, 1.5))
    fur = effects.expose(fur, rng.uniform(0.5, 1.7), np.exp(rng.normal(0, 0.3)))
    canvas.lay(fur, canvas.mask(oval(0, 0, *rng.uniform(1.2, 2.2, 2)), oval(0, 1.5, 1.8, 2.4), softness=0.06))


@functools.cache
def _cat() -> Patch:
    """Stefan van der Walt's photograph, which he released under CC0."""
    return Patch(chelsea(), Box(110, 30, 270, 270))


def erase(canvas: Canvas, room: Patch, rng: np.random.Generator) -> None:
    """Leaves a flat colour, clouds or a corner of a room."""
    choice = rng.random()
    if choice < 0.25:
        level = rng.choice([0, 255, rng.uniform(0, 255)])
        canvas.pixels = effects.field(canvas.pixels, level + rng.choice([0, 30]) * rng.normal(size=(1, 1, 3)))
    elif choice < 0.4:
        grain = round(2 ** rng.uniform(1, 7))
        canvas.pixels = effects.field(canvas.pixels, rng.uniform(0, 255, (grain, grain, rng.choice([1, 3]))))
    else:
        x, width = room.box.x, room.pixels.shape[1]
        beside = (
            slice(0, max(1, int(x)))
            if x > width / 2
            else slice(min(int(x + room.box.side), width - 1), width)
        )
        canvas.pixels = any_part(
            Patch(np.ascontiguousarray(room.pixels[:, beside]), room.box), canvas.pixels, rng
        )


def _trace(canvas: Canvas, rng: np.random.Generator) -> None:
    grey = cv2.cvtColor(canvas.pixels, cv2.COLOR_RGB2GRAY)
    fine, broad = (effects.blur(grey, max(0.5, canvas.unit * sigma)) for sigma in (0.008, 0.03))
    lines = cv2.convertScaleAbs(cv2.subtract(broad, fine), alpha=rng.uniform(12, 40))
    if rng.random() < 0.4:
        flat = effects.apply_curves(effects.saturate(canvas.pixels, 0), 0.75 + 0.25 * effects.LEVELS)
    else:
        steps = rng.integers(3, 6)
        soft = effects.saturate(effects.wide_blur(canvas.pixels, canvas.unit * 0.025), rng.uniform(1, 1.6))
        flat = effects.apply_curves(soft, np.ceil(effects.LEVELS * steps) / steps)
    canvas.pixels = cv2.subtract(flat, cv2.cvtColor(lines, cv2.COLOR_GRAY2RGB))


def _draw_a_figure(canvas: Canvas, rng: np.random.Generator) -> None:
    skin = np.array([235, 185, 155]) * rng.uniform(0.4, 1.08) + rng.normal(0, 14, 3)
    hair, eye = np.array([130, 90, 50]) * rng.uniform(0, 1.5), rng.uniform(0.08, 0.24)
    canvas.fill(oval(0, 1.7, rng.uniform(1.6, 2.6), 2), rng.uniform(0, 255, 3))
    canvas.fill(Rectangle.around(0, 0.6, 0.35, 0.5).outline(), skin * rng.uniform(0.85, 1))
    canvas.fill(oval(0, -0.35, rng.uniform(0.95, 1.3), rng.uniform(0.9, 1.4)), hair)
    head = oval(0, -0.05, rng.uniform(0.85, 1.1), rng.uniform(1.05, 1.3))
    canvas.fill(head, skin)
    if rng.random() < 0.4:
        canvas.stroke(head, 20, 0.02, closed=True)
    for x in (-0.2, 0.2):
        canvas.fill(oval(x, -0.2, 0.22, eye), 250)
        canvas.fill(oval(x, -0.2, 0.1, min(eye, 0.12)), hair / 3)
        canvas.stroke([(x - 0.11, -0.26 - eye / 2), (x + 0.11, -0.27 - eye / 2)], hair, 0.03)
    canvas.stroke([(0, -0.15), (-0.06, 0.08), (0.05, 0.09)], skin * 0.6, 0.02)
    canvas.fill(oval(0, 0.28, rng.uniform(0.2, 0.4), rng.uniform(0.03, 0.14)), rng.normal((170, 70, 70), 20))
    if rng.random() < 0.5:
        canvas.apply(effects.lit, np.exp(rng.normal(0, 0.15, (4, 4))))
