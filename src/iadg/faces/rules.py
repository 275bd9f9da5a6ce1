"""The one path from a patch to a network's input."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from iadg.faces.crops import NEAR_SCALE, Patch, square, window
from iadg.faces.mesh import five_landmarks
from iadg.faces.resample import shrink

CropKind = Literal["box", "scene", "landmarks", "patch"]
CROP_KINDS = get_args(CropKind)
_BLACK = np.zeros((1, 1, 3), np.uint8)


@dataclass(frozen=True)
class CropRule:
    """A view for each of `scales`, resized to `size` px and laid side by side.

    `box`: the square of that scale × the face box, which shrinks where the picture is smaller.
    `scene`: the same square, cut off where the picture is smaller and stretched, so that nothing is lost.
    `landmarks`: the square of that scale × the five landmarks' extent, cut off at the picture's border.
    It is black where the mesh is unsure, so a network that uses it must give black the score 0.
    `patch`: as `scene`, always at three face boxes.
    """

    scales: tuple[float, ...]
    size: int
    kind: CropKind = "box"

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size * len(self.scales), 3


def crop(patch: Patch, rule: CropRule) -> np.ndarray:
    """uint8 RGB of `rule.shape`."""
    return np.hstack([shrink(_view(patch, rule.kind, scale), rule.size, rule.size) for scale in rule.scales])


def _view(patch: Patch, kind: CropKind, scale: float) -> np.ndarray:
    if kind == "box":
        return patch.pixels[square(patch, scale)]
    if kind in ("scene", "patch"):
        return patch.pixels[window(patch.pixels.shape, patch.box, scale if kind == "scene" else NEAR_SCALE)]
    landmarks = five_landmarks(patch)
    if landmarks is None:
        return _BLACK
    view = patch.pixels[landmark_window(landmarks, scale)]
    return view if view.size else _BLACK


def landmark_window(landmarks: np.ndarray, scale: float) -> tuple[slice, slice]:
    """As in the authors' loader: whole pixels, and a square that grows from the top left of the landmarks."""
    whole = landmarks.astype(int)
    corner, side = whole.min(0), np.ptp(whole, axis=0).max()
    margin = int(side * (scale - 1) / 2)
    (left, top), (right, bottom) = np.maximum([corner - margin, corner + side + margin], 0)
    return slice(top, bottom), slice(left, right)
