"""A picture to paint on, measured in face widths from the face's centre, with y running down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from iadg.faces import Box, Patch

_CIRCLE = np.stack(
    [f(np.linspace(0, 2 * np.pi, 24, endpoint=False) + np.pi / 24) for f in (np.cos, np.sin)], 1
)
_SUBPIXEL_BITS = 3
_LETTERS = np.array(list("ABCDEGHKLMNORSTUVabcdeghilmnoprstu0123456789     "))


class Rectangle(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> Rectangle:
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @property
    def size(self) -> tuple[float, float]:
        return self.right - self.left, self.bottom - self.top

    def grown(self, across: float, down: float) -> Rectangle:
        return Rectangle(self.left - across, self.top - down, self.right + across, self.bottom + down)

    def within(self, other: Rectangle) -> Rectangle:
        return Rectangle(
            *map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True)
        )

    def outline(self, radius: float = 0.0) -> np.ndarray:
        """With corners rounded to that radius."""
        inner = self.grown(-radius, -radius)
        return np.where(_CIRCLE > 0, inner[2:], inner[:2]) + radius * _CIRCLE


def oval(x: float, y: float, width: float, height: float) -> np.ndarray:
    return (x, y) + _CIRCLE * (width / 2, height / 2)


@dataclass
class Canvas:
    pixels: np.ndarray
    centre: np.ndarray
    unit: float
    """The face's width in pixels."""
    tilt: float = 0.0
    """Radians, clockwise."""

    @property
    def patch(self) -> Patch:
        x, y = self.centre - self.unit / 2
        return Patch(self.pixels, Box(x, y, self.unit, self.unit))

    @property
    def placing(self) -> np.ndarray:
        """(3, 3), from face widths to pixels."""
        cos, sin = self.unit * np.cos(self.tilt), self.unit * np.sin(self.tilt)
        return np.array([[cos, -sin, self.centre[0]], [sin, cos, self.centre[1]], [0, 0, 1]])

    @property
    def bounds(self) -> Rectangle:
        """The picture's own edges, if it is not tilted."""
        return Rectangle(*(-self.centre / self.unit), *((self.pixels.shape[1::-1] - self.centre) / self.unit))

    @property
    def skin(self) -> np.ndarray:
        """The colour around the nose."""
        reach = max(1, round(0.15 * self.unit))
        x, y = (np.clip(self.centre, 0, np.subtract(self.pixels.shape[1::-1], 1))).astype(int)
        return np.array(
            cv2.mean(self.pixels[max(0, y - reach) : y + reach, max(0, x - reach) : x + reach])[:3]
        )

    def showing(self, pixels: np.ndarray) -> Canvas:
        return replace(self, pixels=pixels)

    def fill(self, outline: ArrayLike, colour: ArrayLike) -> None:
        points = [self._points(outline)]
        cv2.fillPoly(self.pixels, points, _scalar(colour), cv2.LINE_AA, _SUBPIXEL_BITS)

    def stroke(self, path: ArrayLike, colour: ArrayLike, width: float, closed: bool = False) -> None:
        points, thickness = [self._points(path)], max(1, round(width * self.unit))
        cv2.polylines(self.pixels, points, closed, _scalar(colour), thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def write(self, line: Rectangle, colour: ArrayLike, rng: np.random.Generator) -> None:
        """Letters at random, as high as the line and about as long."""
        width, height = line.size
        text = "".join(rng.choice(_LETTERS, int(np.clip(1.1 * width / height, 1, 40))))
        corner = (self._points([(line.left, line.bottom)])[0] >> _SUBPIXEL_BITS).tolist()
        scale = max(0.15, height * self.unit / 22)
        font, thickness = cv2.FONT_HERSHEY_SIMPLEX, max(1, round(2 * scale))
        cv2.putText(self.pixels, text, corner, font, scale, _scalar(colour), thickness, cv2.LINE_AA)

    def mask(self, *outlines: ArrayLike, softness: float = 0.0) -> np.ndarray:
        """uint8, 255 inside the outlines. `softness` is the sigma of its edge."""
        size = self.pixels.shape[1::-1]
        zoom = min(1, 1.2 / (softness * self.unit)) if softness else 1
        shape = max(1, round(size[1] * zoom)), max(1, round(size[0] * zoom))
        mask = Canvas(np.zeros(shape, np.uint8), self.centre * zoom, self.unit * zoom, self.tilt)
        for outline in outlines:
            mask.fill(outline, 255)
        if not softness:
            return mask.pixels
        return cv2.resize(cv2.GaussianBlur(mask.pixels, (0, 0), softness * mask.unit), size)

    def lay(self, pixels: np.ndarray, mask: np.ndarray) -> None:
        """Puts a picture of the same size on top, where the mask is 255."""
        share = mask * np.float32(1 / 255)
        self.pixels = cv2.blendLinear(pixels, self.pixels, share, 1 - share)

    def apply(self, effect: Callable[..., np.ndarray], *arguments: object) -> None:
        self.pixels = effect(self.pixels, *arguments)

    def _points(self, outline: ArrayLike) -> np.ndarray:
        placing = self.placing * 2**_SUBPIXEL_BITS
        return (np.asarray(outline) @ placing[:2, :2].T + placing[:2, 2]).astype(np.int32)


def _scalar(colour: ArrayLike) -> list[float]:
    return np.full(3, colour, float).tolist()
