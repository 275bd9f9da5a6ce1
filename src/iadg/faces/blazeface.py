"""Google's BlazeFace detectors: a frame in, candidate faces out."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from iadg.faces.crops import Box
from iadg.faces.networks import FULL_RANGE_FILE, SHORT_RANGE_FILE, face_network
from iadg.faces.resample import shrink

_MIN_CONFIDENCE = 0.35
_MIN_LOG_ODDS = np.log(_MIN_CONFIDENCE / (1 - _MIN_CONFIDENCE))
_SAME_FACE_OVERLAP = 0.3


class Candidate(NamedTuple):
    box: Box
    confidence: float
    roll: float
    """Degrees by which the line between the eyes is turned clockwise."""


@dataclass(frozen=True)
class BlazeFace:
    file: str
    size: int
    grids: tuple[tuple[int, int], ...]
    """Stride and anchors a cell, for each output layer."""

    @functools.cached_property
    def anchors(self) -> np.ndarray:
        centres = []
        for stride, per_cell in self.grids:
            steps = np.arange(stride / 2, self.size, stride, dtype=np.float32)
            centres.append(np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2).repeat(per_cell, 0))
        return np.concatenate(centres)

    def fitted(self, shape: tuple[int, ...], fill: float = 1.0) -> tuple[int, int]:
        """Width and height of a frame whose longer edge takes the share `fill` of the network's input."""
        zoom = self.size * fill / max(shape[:2])
        return max(1, round(shape[1] * zoom)), max(1, round(shape[0] * zoom))

    def detect(self, reduced: np.ndarray, shape: tuple[int, ...], fill: float = 1.0) -> list[Candidate]:
        """In the pixels of a frame of that `shape`, from a copy that may be smaller."""
        width, height = self.fitted(shape, fill)
        left, top = (self.size - width) // 2, (self.size - height) // 2
        canvas = np.zeros((1, self.size, self.size, 3), np.uint8)
        canvas[0, top : top + height, left : left + width] = shrink(reduced, width, height)
        offsets, logits = face_network(self.file)(canvas / np.float32(127.5) - 1)

        found = np.flatnonzero(logits > _MIN_LOG_ODDS)
        # Centre, extent, right eye, left eye.
        points = offsets[0, found, :8].reshape(-1, 4, 2).astype(np.float64)
        points[:, (0, 2, 3)] += self.anchors[found, None] - (left, top)
        confidence = 1 / (1 + np.exp(-logits[0, found, 0].astype(np.float64)))
        return _merge(points * (shape[1] / width, shape[0] / height), confidence)


def _merge(points: np.ndarray, confidence: np.ndarray) -> list[Candidate]:
    """Averages the anchors that saw one face, which is steadier than keeping the best of them."""
    candidates = []
    while len(points):
        best = confidence.argmax()
        low, high = points[:, 0] - points[:, 1] / 2, points[:, 0] + points[:, 1] / 2
        shared = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(1)
        areas = points[:, 1].prod(1)
        same = shared > _SAME_FACE_OVERLAP * (areas + areas[best] - shared)
        same[best] = True
        centre, extent, right_eye, left_eye = np.average(points[same], axis=0, weights=confidence[same])
        across, down = left_eye - right_eye
        box = Box(*(centre - extent / 2).tolist(), *extent.tolist())
        candidates.append(Candidate(box, float(confidence[best]), math.degrees(math.atan2(down, across))))
        points, confidence = points[~same], confidence[~same]
    return candidates


FULL_RANGE = BlazeFace(FULL_RANGE_FILE, 192, ((4, 1),))
SHORT_RANGE = BlazeFace(SHORT_RANGE_FILE, 128, ((8, 2), (16, 6)))
