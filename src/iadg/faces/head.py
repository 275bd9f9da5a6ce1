"""A head in one frame, read from the face mesh: where it points, and how its face is patterned."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from iadg.faces import Box
from iadg.faces.mesh import mesh_with_presence

# Points of the mesh. Left and right are the person's own.
RIGHT_EAR, LEFT_EAR, NOSE = 234, 454, 4
_FOREHEAD, _CHIN, _RIGHT_EYE, _LEFT_EYE = 10, 152, 33, 263
_EYELIDS, _EYE_CORNERS = [(159, 145), (386, 374)], [(33, 133), (362, 263)]

# The mesh is exact only on a centred face, so it is fitted again if the face was off by this share.
_OFF_CENTRE = 0.1
_PATTERN_SIDE, _FINE, _COARSE = 48, 32, 5
_HIDDEN_POINTS = 70
# Of an eye's width. An open eye has about 0.3.
_SHUT = 0.17


@dataclass(frozen=True, eq=False)
class Head:
    points: np.ndarray
    """The mesh, (468, 3) in the frame's pixels."""
    pattern: np.ndarray
    """How much lighter than its surroundings the face is at each point."""

    @cached_property
    def box(self) -> Box:
        return _bounds(self.points)

    @cached_property
    def yaw(self) -> float:
        """Degrees to the person's own left, which is the right of a frame that is not mirrored."""
        return yaw_of(self.points)

    @cached_property
    def pitch(self) -> float:
        """Degrees down."""
        return _slant(self.points[_CHIN] - self.points[_FOREHEAD])

    @property
    def roll(self) -> float:
        return _roll(self.points)

    @property
    def shape(self) -> float:
        """The face's width over its height, whichever way it points."""
        across, down = self.points[[LEFT_EAR, _CHIN]] - self.points[[RIGHT_EAR, _FOREHEAD]]
        return float(np.linalg.norm(across) / np.linalg.norm(down))

    @property
    def upright(self) -> np.ndarray:
        """The points (468, 2) as seen, but upright, centred and in heights of the face."""
        down = (self.points[_CHIN] - self.points[_FOREHEAD])[:2]
        flat = self.points[:, :2] @ np.array([[down[1], down[0]], [-down[0], down[1]]]) / (down @ down)
        return flat - (flat.min(0) + flat.max(0)) / 2

    @property
    def has_open_eyes(self) -> bool:
        lids, corners = (np.diff(self.points[pairs, :2], axis=1) for pairs in (_EYELIDS, _EYE_CORNERS))
        return bool(np.linalg.norm(lids) > _SHUT * np.linalg.norm(corners))

    @cached_property
    def shown(self) -> np.ndarray:
        """Which points are not among those furthest from the camera."""
        depths = self.points[:, 2]
        return depths < np.sort(depths)[-_HIDDEN_POINTS]

    def angle_to(self, other: Head) -> float:
        return abs(self.yaw - other.yaw) + abs(self.pitch - other.pitch)

    def likeness(self, other: Head) -> float:
        """The correlation of two patterns, over the points that both heads show."""
        shown = self.shown & other.shown
        one, two = (each[shown] - each[shown].mean() for each in (self.pattern, other.pattern))
        return float(one @ two / (np.linalg.norm(one) * np.linalg.norm(two) + 1e-9))


def find_head(pixels: np.ndarray, near: Box, roll: float) -> Head | None:
    """The head at or beside `near`, if there is one."""
    for _ in range(3):
        points, presence = mesh_with_presence(pixels, near, roll)
        box, roll = _bounds(points), _roll(points)
        shown = box.inside(pixels.shape)
        if presence < 0 or min(shown.width, shown.height) < _COARSE:
            return None
        if max(math.dist(box.centre, near.centre), abs(box.side - near.side)) < _OFF_CENTRE * box.side:
            break
        near = box
    return Head(points, _pattern(pixels, points, shown))


def least_likeness(degrees: float) -> float:
    """What a head keeps of its likeness to itself as it turns. Two people reach about 0.5."""
    return 0.78 - 0.009 * degrees


def yaw_of(points: np.ndarray) -> float:
    return _slant(points[LEFT_EAR] - points[RIGHT_EAR])


def _slant(line: np.ndarray) -> float:
    return math.degrees(math.atan2(line[2], math.hypot(line[0], line[1])))


def _roll(points: np.ndarray) -> float:
    across, down, _ = points[_LEFT_EYE] - points[_RIGHT_EYE]
    return math.degrees(math.atan2(down, across))


def _bounds(points: np.ndarray) -> Box:
    x, y = points[:, 0], points[:, 1]
    return Box(float(x.min()), float(y.min()), float(np.ptp(x)), float(np.ptp(y)))


def _pattern(pixels: np.ndarray, points: np.ndarray, box: Box) -> np.ndarray:
    """A ratio of fine to coarse brightness, which the light's strength and direction hardly change."""
    green = pixels[int(box.y) : int(box.y + box.height), int(box.x) : int(box.x + box.width), 1]
    places = (points[:, :2] - box[:2]) / box[2:] * _PATTERN_SIDE
    columns, rows = places.clip(0, _PATTERN_SIDE - 1).astype(int).T
    fine = Image.fromarray(green).resize((_FINE, _FINE), Image.Resampling.BILINEAR)
    coarse = fine.resize((_COARSE, _COARSE), Image.Resampling.BILINEAR)
    near, around = (
        np.asarray(each.resize((_PATTERN_SIDE, _PATTERN_SIDE), Image.Resampling.BILINEAR))[rows, columns]
        for each in (fine, coarse)
    )
    return np.log((near + 10.0) / (around + 10.0))
