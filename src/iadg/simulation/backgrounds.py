"""What is behind a person. Both classes get all of it, so that none of it tells them apart."""

import functools

import cv2
import numpy as np
from skimage import data

from iadg.faces import Box, Patch
from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, Rectangle, oval
from iadg.simulation.framing import any_part
from iadg.simulation.silhouettes import rough_silhouette, traced_silhouette


def vary(canvas: Canvas, room: Patch, rng: np.random.Generator) -> None:
    """Puts the person before a plain wall, a bright window, or doors and picture frames."""
    choice = rng.random()
    if choice < 0.5:
        before_a_wall(canvas, rng)
        return
    person = traced_silhouette(canvas, rng)
    if choice < 0.75:
        behind = effects.expose(canvas.pixels, rng.uniform(1.3, 3), 0.8)
        canvas.apply(effects.expose, rng.uniform(0.35, 0.9), 1)
    else:
        behind = _with_rectangles(canvas, room, rng)
    canvas.lay(behind, cv2.bitwise_not(person))


def before_a_wall(canvas: Canvas, rng: np.random.Generator) -> None:
    """The wall is unevenly lit, and may catch the person's shadow."""
    person = traced_silhouette(canvas, rng)
    wall = effects.lit(_plain(canvas, rng), np.exp(rng.normal(0, rng.uniform(0.02, 0.16), (3, 3))))
    if rng.random() < 0.5:
        shift = np.column_stack([np.eye(2), canvas.unit * rng.normal(0, 0.2, 2)])
        shadow = effects.wide_blur(cv2.warpAffine(person, shift, person.shape[::-1]), canvas.unit * 0.12)
        wall = (wall * (1 - rng.uniform(0.1, 0.45) / 255 * shadow[..., None])).astype(np.uint8)
    canvas.lay(wall, cv2.bitwise_not(person))


def apply_filter(canvas: Canvas, room: Patch, rng: np.random.Generator) -> None:
    """Blurs or replaces all but the person, as a video call does. That hides an attack's edges too."""
    person = (traced_silhouette if rng.random() < 0.5 else rough_silhouette)(canvas, rng)
    choice = rng.random()
    if choice < 0.33:
        behind = effects.wide_blur(canvas.pixels, canvas.unit * rng.uniform(0.04, 0.2))
    elif choice < 0.48:
        behind = effects.saturate(any_part(room, canvas.pixels, rng), rng.uniform(0.8, 2))
    elif choice < 0.8:
        behind = _wallpaper(canvas, rng)
    elif choice < 0.88:
        behind = _plain(canvas, rng)
    else:
        behind = np.full_like(canvas.pixels, rng.choice([0, 255, 255]))
    canvas.lay(behind, cv2.bitwise_not(person))


def _wallpaper(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """A vivid picture that is no room, in other colours and perhaps with large objects on it."""
    pictures = _public_domain_pictures()
    pixels = any_part(pictures[rng.integers(len(pictures))], canvas.pixels, rng)
    pixels = effects.saturate(np.ascontiguousarray(pixels[..., rng.permutation(3)]), rng.uniform(0.7, 2))
    wall = canvas.showing(effects.expose(pixels, np.exp(rng.normal(0.1, 0.25, 3)), 1))
    for _ in range(rng.integers(0, 5)):
        thing = oval(*rng.normal(0, 1.2, 2), *rng.uniform(0.5, 3.5, 2))
        shading = rng.uniform(0, 255, 3) * np.exp(rng.normal(0, 0.4, (3, 3, 1)))
        wall.lay(effects.field(pixels, shading), wall.mask(thing))
    return wall.pixels


@functools.cache
def _public_domain_pictures() -> list[Patch]:
    """From scikit-image, whose documentation credits each."""
    pictures = (
        data.rocket(),
        data.hubble_deep_field(),
        data.retina(),
        data.chelsea(),
        data.brick(),
        data.grass(),
    )
    in_colour = (each if each.ndim == 3 else cv2.cvtColor(each, cv2.COLOR_GRAY2RGB) for each in pictures)
    return [Patch(effects.reduced(each, min(1, 300 / len(each))), Box(0, 0, 1, 1)) for each in in_colour]


def _plain(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.35:
        colour = rng.uniform(10, 245, 3)
    elif choice < 0.6:
        colour = rng.uniform(20, 250) + rng.normal(0, 18, 3)
    else:
        colour = rng.uniform(170, 260) + rng.normal(0, 4, 3)
    return effects.field(canvas.pixels, colour + rng.normal(0, 5, (2, 2, 1)))


def _with_rectangles(canvas: Canvas, room: Patch, rng: np.random.Generator) -> np.ndarray:
    wall = canvas.showing(canvas.pixels.copy())
    for _ in range(rng.integers(1, 4)):
        x, y = rng.choice([-1, 1]) * rng.uniform(0.6, 2.2), rng.uniform(-1.6, 0.4)
        height = rng.uniform(0.5, 1.6) if rng.random() < 0.7 else 6
        thing = Rectangle.around(x, y, rng.uniform(0.6, 2), height)
        wall.fill(thing.grown(0.07, 0.07).outline(), rng.choice([20, 90, 220]) + rng.normal(0, 10, 3))
        if rng.random() < 0.5:
            wall.lay(any_part(room, canvas.pixels, rng), wall.mask(thing.outline()))
        else:
            wall.fill(thing.outline(), rng.uniform(10, 255) + rng.normal(0, 20, 3))
    return wall.pixels
