"""Google's BlazeFace detectors: a frame in, candidate faces out."""

import cmath
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iadg.faces.crops import Box
from iadg.faces.networks import FULL_RANGE_FILE, SHORT_RANGE_FILE, detector
from iadg.faces.resample import shrink

# Below this a candidate is faint: seldom a face, but often all that shows of one that is turned or tiny.
FAINT = 0.35
_MIN_CONFIDENCE = 0.18
_MIN_LOG_ODDS = math.log(_MIN_CONFIDENCE / (1 - _MIN_CONFIDENCE))
_SAME_FACE_OVERLAP = 0.3
# How far the nose's tip lies before the ears, as a share of the distance between them.
_NOSE_REACH = 0.75
# Degrees by which the nose of a level head lies below its ears.
_LEVEL_PITCH = 10


class Candidate(NamedTuple):
    box: Box
    confidence: float
    roll: float
    """Degrees by which the face is turned clockwise."""
    yaw: float = 0.0
    """Rough degrees by which the head is turned to the person's own left. A turning photo shows little."""
    pitch: float = 0.0
    """Rough degrees by which the head is bowed."""

    def placed(self, left: float, top: float, across: float, down: float) -> Candidate:
        """In a picture whose corner is at (`left`, `top`) of this one, and is that many times as fine."""
        x, y, width, height = self.box
        return self._replace(box=Box((x - left) * across, (y - top) * down, width * across, height * down))


@dataclass(frozen=True)
class BlazeFace:
    file: str
    edges: tuple[int, ...]
    """The lengths that an edge of its input may have, shortest first. Rows of padding would cost time."""
    grids: tuple[tuple[int, int], ...]
    """Stride and anchors a cell, for each output layer."""
    margin: int = 0
    """Pixels kept free at the right and bottom, for a detector that misses small faces in that corner."""

    @property
    def size(self) -> int:
        return self.edges[-1]

    def fitted(self, shape: tuple[int, ...], fill: float = 1.0) -> tuple[int, int]:
        """Width and height of a frame whose longer edge takes the share `fill` of the network's input."""
        zoom = (self.size - self.margin) * fill / max(shape[:2])
        return max(1, round(shape[1] * zoom)), max(1, round(shape[0] * zoom))

    def detect(self, reduced: np.ndarray, shape: tuple[int, ...], fill: float = 1.0) -> list[Candidate]:
        """In the pixels of a frame of that `shape`, from a copy that may be smaller."""
        canvas, picture = self._canvas(reduced, shape, fill)
        return self.decoded(detector(self.file, canvas.shape[1:3])(canvas), canvas.shape, picture, shape)

    @contextmanager
    def started(self, reduced: np.ndarray, shape: tuple[int, ...]) -> Iterator[Callable[[], list[Candidate]]]:
        """As `detect`, on another core during the block. It gives a function that waits for the result."""
        canvas, picture = self._canvas(reduced, shape, 1.0)
        with detector(self.file, canvas.shape[1:3]).started(canvas) as outputs:
            yield lambda: self.decoded(outputs(), canvas.shape, picture, shape)

    def _canvas(self, reduced: np.ndarray, shape: tuple[int, ...], fill: float) -> tuple[np.ndarray, Box]:
        """The network's input, and where the frame lies in it."""
        width, height = self.fitted(shape, fill)
        columns, rows = (next(edge for edge in self.edges if edge >= least) for least in (width, height))
        left, top = (max(0, spare - self.margin) // 2 for spare in (columns - width, rows - height))
        canvas = np.zeros((1, rows, columns, 3), np.uint8)
        canvas[0, top : top + height, left : left + width] = shrink(reduced, width, height)
        return canvas, Box(left, top, width, height)

    def decoded(
        self, outputs: tuple[np.ndarray, ...], canvas: tuple[int, ...], picture: Box, shape: tuple[int, ...]
    ) -> list[Candidate]:
        """In the pixels of a frame of that `shape`, which lay at `picture` in an input of shape `canvas`."""
        offsets, logits = outputs
        found = np.flatnonzero(logits > _MIN_LOG_ODDS)
        # Centre, extent, right eye, left eye, nose, mouth, right ear, left ear. Of the last six, only
        # differences are used.
        points = offsets[0, found].reshape(-1, 8, 2).astype(np.float64)
        points[:, 0] += _anchors(self.grids, *canvas[1:3])[found] - picture[:2]
        confidence = 1 / (1 + np.exp(-logits[0, found, 0].astype(np.float64)))
        return _merge(points * (shape[1] / picture.width, shape[0] / picture.height), confidence)


@functools.lru_cache(16)
def _anchors(grids: tuple[tuple[int, int], ...], height: int, width: int) -> np.ndarray:
    centres = []
    for stride, per_cell in grids:
        steps = (np.arange(stride / 2, edge, stride, dtype=np.float32) for edge in (width, height))
        centres.append(np.stack(np.meshgrid(*steps), -1).reshape(-1, 2).repeat(per_cell, 0))
    return np.concatenate(centres)


def _merge(points: np.ndarray, confidence: np.ndarray) -> list[Candidate]:
    """Averages the anchors that saw one face, which is steadier than keeping the best of them."""
    low, high = points[:, 0] - points[:, 1] / 2, points[:, 0] + points[:, 1] / 2
    areas = points[:, 1, 0] * points[:, 1, 1]
    clear, unmerged = confidence > FAINT, confidence.copy()
    candidates = []
    while unmerged.any():
        best = unmerged.argmax()
        shared_x, shared_y = np.maximum(np.minimum(high, high[best]) - np.maximum(low, low[best]), 0).T
        shared = shared_x * shared_y
        same = shared > _SAME_FACE_OVERLAP * (areas + areas[best] - shared)
        same[best] = True
        weights = unmerged * (same & clear if clear[best] else same)
        merged = weights @ points.reshape(len(points), -1) / weights.sum()
        candidates.append(_candidate(merged.view(complex).tolist(), unmerged.item(best)))
        unmerged[same] = 0
    return candidates


def _candidate(points: list[complex], confidence: float) -> Candidate:
    centre, extent, right_eye, left_eye, nose, mouth, right_ear, left_ear = points
    corner = centre - extent / 2
    # In profile the eyes coincide, and only the line from them to the mouth tells the angle.
    across = left_eye - right_eye + (mouth - (left_eye + right_eye) / 2) / 1j
    roll = math.degrees(math.atan2(across.imag, across.real))
    # As the head turns, the nose leaves the middle of the ears by a sine and the ears close up by a cosine.
    level = cmath.rect(1, -math.radians(roll))
    nose_out, between = (
        (nose - (left_ear + right_ear) / 2) * level / _NOSE_REACH,
        (left_ear - right_ear) * level,
    )
    yaw = math.degrees(math.atan2(nose_out.real, between.real))
    pitch = math.degrees(math.atan2(nose_out.imag, math.hypot(nose_out.real, between.real))) - _LEVEL_PITCH
    return Candidate(Box(corner.real, corner.imag, extent.real, extent.imag), confidence, roll, yaw, pitch)


FULL_RANGE = BlazeFace(FULL_RANGE_FILE, (112, 144, 192), ((4, 1),), margin=8)
SHORT_RANGE = BlazeFace(SHORT_RANGE_FILE, (128,), ((8, 2), (16, 6)))
