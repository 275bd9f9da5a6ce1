"""Google's 468-point face mesh, and the landmarks and pseudo-depth map drawn from it."""

import math

import numpy as np

from iadg.faces.crops import Box, Patch, window
from iadg.faces.networks import mesh_network
from iadg.faces.resample import shrink, warped

_SIZE = 192
_MARGIN = 1.5
# The log odds of 0.9.
MIN_PRESENCE = math.log(9)
_EYE_CORNERS = (33, 263)
# Each is midway between two points of the mesh.
_FIVE_LANDMARKS = np.array([(33, 133), (362, 263), (1, 4), (61, 61), (291, 291)])


def fit_mesh(pixels: np.ndarray, box: Box, roll: float = 0.0) -> np.ndarray | None:
    """Points (468, 3) in the picture's pixels, z growing away from the camera; None if no face is there."""
    points, presence = mesh_with_presence(pixels, box, roll)
    return points if presence > MIN_PRESENCE else None


def mesh_with_presence(pixels: np.ndarray, box: Box, roll: float) -> tuple[np.ndarray, float]:
    """The points, and the log odds that a face is there."""
    rows, columns = window(pixels.shape, box, 2 * _MARGIN)
    part = pixels[rows, columns]
    zoom = _SIZE / (_MARGIN * box.side)
    # Warping aliases when it reduces, so most of the reduction comes first.
    reduction = min(1.0, 2 * zoom)
    part = shrink(part, *(max(1, round(edge * reduction)) for edge in part.shape[1::-1]))
    corner = np.array([columns.start, rows.start])
    centre = (box.centre - corner) * reduction
    cos, sin = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    turn = np.array([[cos, -sin], [sin, cos]]) * (reduction / zoom)
    origin = centre - turn.sum(1) * _SIZE / 2
    upright = warped(part, np.column_stack([turn, origin]), _SIZE)

    points, logit = mesh_network()(upright[None])
    points = points.reshape(-1, 3)
    flat = (points[:, :2] @ turn.T + origin) / reduction + corner
    return np.column_stack([flat, points[:, 2] / zoom]), logit.item()


def _level_mesh(patch: Patch) -> np.ndarray | None:
    points = fit_mesh(patch.pixels, patch.box)
    if points is None:
        return None
    # The mesh is most exact on a level face, so fit again at the angle of the first fit.
    across, down, _ = points[_EYE_CORNERS[1]] - points[_EYE_CORNERS[0]]
    level = fit_mesh(patch.pixels, patch.box, math.degrees(math.atan2(down, across)))
    return points if level is None else level


def five_landmarks(patch: Patch) -> np.ndarray | None:
    """(5, 2) in the patch's pixels: eye centres, nose tip and mouth corners. None if the mesh is unsure."""
    points = _level_mesh(patch)
    return None if points is None else points[_FIVE_LANDMARKS, :2].mean(1)


def pseudo_depth(patch: Patch) -> np.ndarray | None:
    """A uint8 map over the patch: 0 off the face, 255 at its nearest point. None if the mesh is unsure."""
    points = _level_mesh(patch)
    if points is None:
        return None
    width, height = patch.depth_size
    at = (points[:, :2] * (width, height) / patch.pixels.shape[1::-1] - 0.5).astype(np.float32)
    face = _convex_hull(at, width, height)
    if not face.any():
        return None
    # A Gaussian-weighted mean of the points' heights; the kernel is separable, so it is two products.
    rows, columns = np.flatnonzero(face.any(1)), np.flatnonzero(face.any(0))
    by_row = np.exp(-((rows[:, None] - at[:, 1]) ** 2) / 8)
    by_column = np.exp(-((columns[:, None] - at[:, 0]) ** 2) / 8)
    nearness = points[:, 2].max() - points[:, 2]
    weighted, weight = (np.einsum("rp,cp->rc", by_row * value, by_column) for value in (nearness, 1))
    surface = face.astype(np.float64)
    surface[np.ix_(rows, columns)] *= weighted / (weight + 1e-30)
    return (255 * surface / surface.max()).round().astype(np.uint8)


def _convex_hull(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """A mask of the pixels that lie, in every direction, within half a pixel of the outermost point."""
    angles = np.radians(np.arange(1, 360, 2))
    across, down = np.cos(angles), np.sin(angles)
    reach = (points @ [across, down]).max(0) + np.maximum(abs(across), abs(down)) / 2
    limits = (reach - np.arange(height)[:, None] * down) / across
    first, last = limits[:, across < 0].max(1), limits[:, across > 0].min(1)
    return (first[:, None] <= np.arange(width)) & (np.arange(width) <= last[:, None])
