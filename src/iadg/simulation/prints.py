"""A picture on paper: a photograph, a sheet from an office printer, a card or a cut-out."""

import cv2
import numpy as np

from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, Rectangle, oval

_WAVE = np.sin(np.linspace(0, 2 * np.pi, 16, endpoint=False))
_DOTS = (128 + 127 * np.outer(_WAVE, _WAVE))[..., None].repeat(3, 2)
_BANDS = (128 + 127 * np.outer(_WAVE**3, np.ones(16)))[..., None].repeat(3, 2)


def print_area(rng: np.random.Generator) -> Rectangle:
    width = rng.uniform(1.1, 1.9) if rng.random() < 0.6 else rng.uniform(1.9, 4)
    height = max(1.6, width * (rng.uniform(1.15, 1.5) if rng.random() < 0.8 else rng.uniform(0.65, 1)))
    x, y = rng.uniform((-0.2, -0.1), (0.2, 0.25)) * (width - 1.2, height - 1.5)
    return Rectangle.around(x, y - 0.12, width, height)


def printed(canvas: Canvas, photo: Rectangle, flaws: float, rng: np.random.Generator) -> np.ndarray:
    """Turns the canvas, whose picture lies within `photo`, into the paper. Returns the paper's outline."""
    choice, white = rng.random(), effects.field(canvas.pixels, np.full((1, 1), 255))
    canvas.pixels = cv2.copyTo(canvas.pixels, canvas.mask(photo.outline()), white)
    if choice < 0.08:
        outline = oval(0, -0.12, rng.uniform(1.1, 1.5), rng.uniform(1.45, 1.9)) + rng.normal(
            0, 0.015, (24, 2)
        )
    elif choice < 0.2:
        outline = _add_card(canvas, photo, rng)
    else:
        margin = 0 if choice < 0.5 else rng.uniform(0.04, 0.2) if choice < 0.8 else rng.uniform(0.2, 1)
        outline = photo.grown(margin, margin * rng.uniform(0.7, 1.8)).outline()
    faithful = canvas.pixels
    ink(canvas, rng)
    canvas.apply(effects.mixed, faithful, flaws)
    return outline


def bent(pixels: np.ndarray, canvas: Canvas, bend: np.ndarray) -> np.ndarray:
    """Bows the rows and the columns about the face, by `bend` face widths at one face width from it."""
    y, x = (np.arange(edge, dtype=np.float32) for edge in pixels.shape[:2])
    across, down = (bend / canvas.unit).astype(np.float32)
    columns = x + across * (y[:, None] - np.float32(canvas.centre[1])) ** 2
    rows = y[:, None] + down * (x - np.float32(canvas.centre[0])) ** 2
    return cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _add_card(canvas: Canvas, photo: Rectangle, rng: np.random.Generator) -> np.ndarray:
    card = Rectangle(photo.left - 0.2, photo.top - 0.6, photo.right + rng.uniform(0.2, 3), photo.bottom + 0.8)
    canvas.fill(Rectangle(*card[:3], photo.top - 0.1).outline(), rng.uniform(30, 240, 3))
    for y in np.arange(photo.top, card.bottom - 0.25, 0.32):
        left = photo.right + 0.15 if y < photo.bottom else photo.left
        if card.right - left > 0.6:
            canvas.write(Rectangle(left, y + 0.06, card.right - rng.uniform(0.1, 0.5), y + 0.2), 30, rng)
    return card.outline(0.15)


def ink(canvas: Canvas, rng: np.random.Generator) -> None:
    """Ink has a narrow gamut, no deep black and a dot screen, and the room's light falls flat on it."""
    canvas.apply(effects.saturate, 0 if rng.random() < 0.15 else rng.uniform(0.4, 1.2))
    black = rng.uniform(0.03, 0.25) * np.exp(rng.normal(0, 0.12, 3))
    white = rng.uniform(0.72, 1.15) * np.exp(rng.normal(0, 0.04, 3))
    tones = effects.LEVELS ** np.exp(rng.uniform(-0.5, 0.35) + rng.normal(0, 0.06, 3))
    tones += rng.uniform(0, 0.8) * (tones**2 * (3 - 2 * tones) - tones)
    canvas.apply(effects.apply_curves, black + (white - black) * tones)
    if rng.random() < 0.3:
        tile = _DOTS if rng.random() < 0.6 else _BANDS
        period = max(2.3, canvas.unit * rng.uniform(0.015, 0.07))
        canvas.apply(effects.patterned, tile, period, rng.uniform(0.03, 0.22 if tile is _DOTS else 0.07), rng)
    if rng.random() < 0.7:
        canvas.apply(effects.lit, np.exp(rng.normal(0, 0.12, rng.integers(2, 6, 2))))
