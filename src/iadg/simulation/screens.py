"""A picture on a phone, a tablet or a monitor."""

import cv2
import numpy as np

from iadg.faces import Patch
from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, Rectangle, oval
from iadg.simulation.framing import any_part

_PHASES = np.linspace(0, 2 * np.pi, 32, endpoint=False)[None, :, None].repeat(32, 0)


def screen_area(rng: np.random.Generator) -> Rectangle:
    choice = rng.random()
    if choice < 0.55:
        width = rng.uniform(1.3, 3.4)
        height = width * rng.uniform(1.75, 2.2)
    else:
        height = rng.uniform(1.6, 4)
        width = height * (rng.uniform(1.75, 2.2) if choice < 0.8 else rng.uniform(0.7, 1.7))
    x, y = rng.uniform((-0.3, -0.1), (0.3, 0.25)) * (width - 1.2, height - 1.4)
    return Rectangle.around(x, y - 0.1, width, height)


def display(
    canvas: Canvas, screen: Rectangle, photo: Rectangle, room: Patch, flaws: float, rng: np.random.Generator
) -> np.ndarray:
    """Turns the canvas, whose picture lies within `photo`, into the device. Returns the device's outline."""
    if rng.random() < 0.35:
        photo = photo.within(Rectangle(*rng.uniform((-2.5, -1.8, 0.8, 0.9), (-0.8, -1, 2.5, 2.5))))
    _surround(canvas, photo, room, rng)
    _add_interface(canvas, screen.within(canvas.bounds), rng)
    faithful = canvas.pixels
    _backlight(canvas, rng)
    canvas.apply(effects.mixed, faithful, flaws)
    radius = min(screen.size) * rng.uniform(0, 0.13)
    outline = _add_bezel(canvas, screen, radius, rng)
    if rng.random() < 0.5 * flaws:
        glow = effects.wide_blur(canvas.pixels, canvas.unit * rng.uniform(0.03, 0.15))
        tint = rng.uniform(0.2, 0.8) * np.exp(rng.normal((-0.1, 0, 0.1), 0.1))
        canvas.apply(effects.veiled, effects.expose(glow, tint, 2))
    if rng.random() < 0.5 * flaws:
        mirrored = effects.wide_blur(
            any_part(room, canvas.pixels, rng), canvas.unit * rng.uniform(0.01, 0.08)
        )
        canvas.apply(effects.veiled, effects.expose(mirrored, rng.uniform(0.1, 0.45), rng.uniform(1, 3)))
    return outline


def _surround(canvas: Canvas, photo: Rectangle, room: Patch, rng: np.random.Generator) -> None:
    choice = rng.random()
    if choice < 0.2:
        around = any_part(room, canvas.pixels, rng)
    else:
        around = effects.field(canvas.pixels, np.full((1, 1), rng.uniform(0, 25) if choice < 0.75 else 245))
    canvas.pixels = cv2.copyTo(canvas.pixels, canvas.mask(photo.outline()), around)


def _add_interface(canvas: Canvas, seen: Rectangle, rng: np.random.Generator) -> None:
    """A status line, captions and buttons, wherever they leave the face free."""
    left, top, right, bottom = seen
    if top < -1 and rng.random() < 0.35:
        height, dark = rng.uniform(0.1, 0.35), rng.random() < 0.6
        canvas.fill(Rectangle(left, top, right, top + height).outline(), 10 if dark else 240)
        canvas.write(Rectangle(left + 0.15, top + 0.3 * height, 0, top + 0.75 * height), 230 * dark, rng)
    if bottom > 1 and rng.random() < 0.35:
        y, height, ink = rng.uniform(0.7, bottom - 0.2), rng.uniform(0.07, 0.25), rng.choice([15, 245])
        if rng.random() < 0.7:
            banner = 255 - ink if rng.random() < 0.6 else rng.uniform(0, 255, 3)
            canvas.fill(Rectangle(left, y - height / 2, right, y + 3 * height).outline(), banner)
        for row in y + 1.5 * height * np.arange(rng.integers(1, 3)):
            canvas.write(Rectangle(left + 0.15, row, right - rng.random(), row + height), ink, rng)
    if bottom > 1.2 and rng.random() < 0.25:
        for x in np.linspace(left, right, rng.integers(3, 8))[1:-1]:
            canvas.stroke(oval(x, bottom - 0.25, 0.16, 0.16), 235, 0.025, closed=True)


def _backlight(canvas: Canvas, rng: np.random.Generator) -> None:
    """A screen lifts the blacks, clips the highlights and has its own white; its grid makes moiré."""
    canvas.apply(effects.saturate, np.exp(rng.uniform(-0.55, 0.55)))
    # Mostly bluer than the room, and now and then set to a warm night light.
    cast = np.exp(rng.normal((-0.05, 0, 0.08) if rng.random() < 0.8 else (0.1, -0.05, -0.1), 0.06))
    black, white = rng.uniform(0, 0.22) * cast**3, rng.uniform(0.8, 1.55) * cast
    tones = effects.LEVELS ** np.exp(rng.uniform(-0.35, 0.55))
    tones += rng.uniform(0, 0.9) * (tones**2 * (3 - 2 * tones) - tones)
    canvas.apply(effects.apply_curves, black + (white - black) * tones)
    if rng.random() < 0.5:
        canvas.apply(effects.lit, np.exp(rng.normal(0, 0.14, (2, 2, 1)) + rng.normal(0, 0.04, (2, 2, 3))))
    if rng.random() < 0.3:
        fringes = 128 + 127 * np.sin(_PHASES + rng.choice([0, 2.1]) * np.arange(3))
        period = max(2.2, canvas.unit * np.exp(rng.uniform(-4, -1.5)))
        canvas.apply(effects.patterned, fringes, period, rng.uniform(0.02, 0.1), rng)


def _add_bezel(canvas: Canvas, screen: Rectangle, radius: float, rng: np.random.Generator) -> np.ndarray:
    short = min(screen.size)
    rim = short * rng.uniform(0.015, 0.08)
    ends = rim + (short * rng.uniform(0.05, 0.2) if rng.random() < 0.25 else 0)
    upright = screen.size[0] < screen.size[1]
    outline = screen.grown(*((rim, ends) if upright else (ends, rim))).outline(radius + rim)
    shade = rng.uniform(5, 50) if rng.random() < 0.9 else rng.uniform(150, 235)
    body = effects.field(canvas.pixels, shade * np.exp(rng.normal(0, 0.2, (2, 2, 1))) + rng.normal(0, 3, 3))
    canvas.lay(body, cv2.bitwise_not(canvas.mask(screen.outline(radius))))
    if upright and rng.random() < 0.5:
        middle = (screen.left + screen.right) / 2
        notch = Rectangle.around(
            middle, screen.top + 0.04 * short, short * rng.choice([0.06, 0.3]), 0.06 * short
        )
        canvas.fill(notch.outline(0.03 * short), shade / 2)
    if rng.random() < 0.5:
        canvas.stroke(
            outline, rng.uniform(30, 170) + rng.normal(0, 25, 3), rim * rng.uniform(0.3, 1), closed=True
        )
    return outline
