"""A face's patch, and the windows that are cut from it and from its depth map."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from iadg.faces.resample import averaged

MAX_CROP_SCALE = 4.5
NEAR_SCALE = 3.0
"""How far the patches of version 1 reach, in prepared folders and for the crop kind `patch`."""
# A 1.3× crop of a face this wide still has 256 px.
_PATCH_FACE_SIDE = 200
_DEPTH_FACE_SIDE = 48


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def side(self) -> float:
        return max(self.width, self.height)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    def inside(self, shape: tuple[float, ...]) -> Box:
        """The part that lies in a picture of that shape. It has no area if there is none."""
        edges = (self.x, self.y, self.x + self.width, self.y + self.height)
        kept = tuple(
            float(min(max(edge, 0), limit)) for edge, limit in zip(edges, shape[1::-1] * 2, strict=True)
        )
        left, top, right, bottom = kept
        return self if kept == edges else Box(left, top, right - left, bottom - top)


@dataclass(frozen=True)
class Patch:
    """A face with enough of its surroundings for any crop rule; `box` is in the patch's pixels."""

    pixels: np.ndarray
    box: Box

    @classmethod
    def cut(cls, frame: np.ndarray, box: Box) -> Patch:
        rows, columns, step = _patch_window(frame.shape, box)
        pixels = averaged(frame[rows, columns], step)
        moved = (box.x - columns.start, box.y - rows.start, box.width, box.height)
        return cls(pixels, Box(*(value / step for value in moved)))

    @property
    def depth_size(self) -> tuple[int, int]:
        """Width and height of a depth map, which covers the whole patch at a lower resolution."""
        height, width = (
            max(1, round(edge * _DEPTH_FACE_SIDE / self.box.side)) for edge in self.pixels.shape[:2]
        )
        return width, height

    def cut_depth(self, depth: np.ndarray, frame_shape: tuple[int, ...], box: Box) -> np.ndarray:
        """The part of a whole frame's depth map under this patch; `box` is in the frame's pixels."""
        return resample_depth(depth, frame_shape, _patch_window(frame_shape, box)[:2], self.depth_size)


def _patch_window(shape: tuple[int, ...], box: Box) -> tuple[slice, slice, int]:
    """Also the side of the blocks that become one pixel each."""
    step = max(1, int(box.side // _PATCH_FACE_SIDE))
    # The blocks line up with the near window, so that a view's pixels do not depend on the patch's reach.
    rows, columns = (
        slice(far.start + (near.start - far.start) % step, far.stop)
        for near, far in zip(window(shape, box, NEAR_SCALE), window(shape, box, MAX_CROP_SCALE), strict=True)
    )
    return rows, columns, step


def window(shape: tuple[int, ...], box: Box, scale: float) -> tuple[slice, slice]:
    """Rows and columns of the square of `scale` × the box.

    At a border the square slides inwards, and where the picture is smaller it is cut to the picture.
    Padding would draw the very edges that give a print away.
    """
    side = max(1, round(box.side * scale))

    def span(centre: float, limit: int) -> slice:
        length = min(side, limit)
        start = min(max(math.floor(centre - length / 2 + 0.5), 0), limit - length)
        return slice(start, start + length)

    x, y = box.centre
    return span(y, shape[0]), span(x, shape[1])


def square(patch: Patch, scale: float) -> tuple[slice, slice]:
    """Where the picture is too small the square shrinks, so that no face is stretched."""
    shape = patch.pixels.shape
    return window(shape, patch.box, min(scale, min(shape[:2]) / patch.box.side))


def crop_depth(depth: np.ndarray, patch: Patch, scale: float, size: int, kind: str = "box") -> np.ndarray:
    """The uint8 (size, size) part of a patch's depth map that lies under its `box` or `scene` crop."""
    shape = patch.pixels.shape
    part = square(patch, scale) if kind == "box" else window(shape, patch.box, scale)
    return resample_depth(depth, shape, part, (size, size))


def resample_depth(
    depth: np.ndarray, covered: tuple[int, ...], part: tuple[slice, slice], size: tuple[int, int]
) -> np.ndarray:
    """`part` of a picture of shape `covered`, read from a map of that picture at another resolution."""
    down, across = depth.shape[0] / covered[0], depth.shape[1] / covered[1]
    rows, columns = part
    right, bottom = min(columns.stop * across, depth.shape[1]), min(rows.stop * down, depth.shape[0])
    area = (columns.start * across, rows.start * down, right, bottom)
    return np.asarray(Image.fromarray(depth).resize(size, Image.Resampling.BILINEAR, box=area))
