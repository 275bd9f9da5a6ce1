"""A print that is cut along the face's outline, and worn or held before a real person in a real room."""

import cv2
import numpy as np

from iadg.faces import Patch
from iadg.simulation import effects, people
from iadg.simulation.canvas import Canvas, Rectangle, oval
from iadg.simulation.framing import drawn_onto
from iadg.simulation.hands import Hand
from iadg.simulation.prints import bent, ink
from iadg.simulation.silhouettes import traced_silhouette


def put_on(wearer: Canvas, subject: Patch, rng: np.random.Generator) -> None:
    """Covers the wearer's face with a cut-out of the subject's."""
    centre = wearer.centre + wearer.unit * rng.normal(0, 0.04, 2)
    paper = Canvas(
        wearer.pixels, centre, wearer.unit * rng.uniform(0.95, 1.2), wearer.tilt + rng.normal(0, 0.07)
    )
    paper.pixels, _ = drawn_onto(subject, paper)
    people.vary(paper, rng)
    shape = _cut(paper, rng)
    faithful = paper.pixels
    ink(paper, rng)
    paper.apply(effects.mixed, faithful, rng.uniform(0.5, 1))
    # The paper lies in the room's light.
    light = (wearer.pixels.max((0, 1)) + wearer.skin + 20) / (paper.pixels.max((0, 1)) + paper.skin + 20)
    paper.apply(effects.expose, light ** rng.uniform(0.2, 1), 1)
    if rng.random() < 0.35:
        _leave_a_white_rim(paper, shape, rng)
    if rng.random() < 0.6:
        _cut_holes(paper, shape, rng)
    layers = bent(np.dstack([paper.pixels, shape]), paper, rng.normal(0, 0.06, 2))
    shape, skin = cv2.extractChannel(layers, 3), wearer.skin

    shift = np.column_stack([np.eye(2), wearer.unit * rng.normal((0, 0.04), 0.035)])
    shadow = effects.wide_blur(cv2.warpAffine(shape, shift, shape.shape[::-1]), wearer.unit * 0.03)
    wearer.lay(effects.expose(wearer.pixels, rng.uniform(0.35, 0.9), 1), shadow)
    wearer.lay(cv2.cvtColor(layers, cv2.COLOR_RGBA2RGB), shape)
    for side in (-1, 1):
        if rng.random() < 0.25:
            Hand.on(Rectangle(-0.55, -0.8, 0.55, 0.7), side, skin, rng).paint_fingers(
                paper.showing(wearer.pixels), rng
            )


def _cut(paper: Canvas, rng: np.random.Generator) -> np.ndarray:
    """The mask of the whole head, of the face, or of its upper or lower half."""
    choice = rng.random()
    if choice < 0.35:
        above_the_neck = paper.mask(oval(0, -0.25, 2, rng.uniform(1.7, 2.1)))
        head = cv2.min(traced_silhouette(paper, rng), above_the_neck)
        return effects.blur(cv2.threshold(head, 100, 255, cv2.THRESH_BINARY)[1], 0.5)
    outline = oval(0, rng.uniform(-0.2, -0.05), rng.uniform(0.9, 1.3), rng.uniform(1.2, 1.75))
    outline += rng.normal(0, 0.012, outline.shape)
    if choice < 0.45:
        outline[:, 1] = outline[:, 1].clip(max=rng.uniform(0.08, 0.2))
    elif choice < 0.55:
        outline[:, 1] = outline[:, 1].clip(min=rng.uniform(-0.16, -0.08))
    return paper.mask(outline)


def _leave_a_white_rim(paper: Canvas, shape: np.ndarray, rng: np.random.Generator) -> None:
    width = 1 + 2 * max(1, round(paper.unit * rng.uniform(0.01, 0.04)))
    rim = cv2.subtract(shape, cv2.erode(shape, np.ones((width, width), np.uint8)))
    paper.lay(np.full_like(paper.pixels, min(255, paper.skin.max() * rng.uniform(1.1, 1.5))), rim)


def _cut_holes(paper: Canvas, shape: np.ndarray, rng: np.random.Generator) -> None:
    """For the eyes, and now and then the nose or the mouth."""
    holes = [oval(x, -0.22, rng.uniform(0.16, 0.28), rng.uniform(0.08, 0.17)) for x in (-0.2, 0.2)]
    holes += [hole for hole in (oval(0, 0.02, 0.24, 0.28), oval(0, 0.26, 0.38, 0.15)) if rng.random() < 0.25]
    for hole in holes:
        paper.showing(shape).fill(hole, 0)
