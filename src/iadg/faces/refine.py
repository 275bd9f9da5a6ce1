"""From another detector's boxes to our own, since a score moves with the box that its crop is cut by.

Our detectors take the same steps as in a search, so they draw the very boxes that they would draw there. The
caller's boxes say which candidates matter, when to stop, and where to look closer.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from iadg.faces.blazeface import FULL_RANGE, SHORT_RANGE, Candidate
from iadg.faces.crops import Box
from iadg.faces.detect import TIGHT_FILL, Faces, reduced_copy

# A box's size as a multiple of the face's: what may be that face, and what surely is.
_FITTING_SIZES, _SURE_SIZES = (0.4, 3.0), (0.7, 2.1)
# Of the face's side, between the two centres.
_SURE_OFFSET = 0.35
# The face's likely side as a share of the box's size: for a usual box, a loose one and a tight one.
_GUESSES = (0.9, 0.55, 1.3)
_SMALLEST_GUESS = 16
_TWIN_OVERLAP = 0.5


def faces_in_boxes(frame: np.ndarray, boxes: Sequence[Box]) -> list[Candidate | None]:
    """The face in each box, or None. Two boxes share a face only if they nearly coincide."""
    shape = frame.shape
    boxes = [box.inside(shape) for box in boxes]
    if not any(box.area for box in boxes):
        return [None] * len(boxes)
    reduced = reduced_copy(frame)
    faces = Faces(frame, worth_a_look=lambda *_: True)

    def unsettled() -> list[Box]:
        matched = zip(boxes, _matched(boxes, faces.found, shape), strict=True)
        return [
            box for box, face in matched if box.area and not (face and _is_sure(box, face.box.inside(shape)))
        ]

    def in_any(waiting: list[Box], candidates: Iterable[Candidate]) -> list[Candidate]:
        return [each for each in candidates if any(_holds_centre(box, each.box) for box in waiting)]

    for detector, fill in ((SHORT_RANGE, 1.0), (FULL_RANGE, 1.0), (SHORT_RANGE, TIGHT_FILL)):
        if (waiting := unsettled()) and (fill == 1 or not faces.found):
            faces.add(in_any(waiting, detector.detect(reduced, shape, fill)))
    faces.add_rough(in_any(unsettled(), faces.faint))
    for share in _GUESSES:
        squares = (_square(box, share) for box in unsettled())
        faces.add_rough(Candidate(square, 0.0, 0.0) for square in squares if square.side >= _SMALLEST_GUESS)
    return _matched(boxes, faces.found, shape)


def _matched(boxes: list[Box], faces: list[Candidate], shape: tuple[int, ...]) -> list[Candidate | None]:
    """The best fits first, and each face once, so that it cannot stand in for one beside it."""
    seen = [face.box.inside(shape) for face in faces]
    pairs = [
        (at, which) for at, box in enumerate(boxes) for which, face in enumerate(seen) if _fits(box, face)
    ]
    pairs.sort(key=lambda pair: _misfit(boxes[pair[0]], seen[pair[1]]))
    owners: dict[int, int] = {}
    matched: list[Candidate | None] = [None] * len(boxes)
    for at, which in pairs:
        if not matched[at] and which not in owners:
            matched[at], owners[which] = faces[which], at
    for at, which in pairs:
        if not matched[at] and _overlap(boxes[at], boxes[owners[which]]) > _TWIN_OVERLAP:
            matched[at] = faces[which]
    return matched


def _holds_centre(box: Box, face: Box) -> bool:
    x, y = face.centre
    return box.x < x < box.x + box.width and box.y < y < box.y + box.height


def _fits(box: Box, face: Box) -> bool:
    return _holds_centre(box, face) and _FITTING_SIZES[0] <= _size_ratio(box, face) <= _FITTING_SIZES[1]


def _is_sure(box: Box, face: Box) -> bool:
    return _offset(box, face) <= _SURE_OFFSET and _SURE_SIZES[0] <= _size_ratio(box, face) <= _SURE_SIZES[1]


def _misfit(box: Box, face: Box) -> float:
    return _offset(box, face) + abs(math.log(_size_ratio(box, face))) / 2


def _offset(box: Box, face: Box) -> float:
    return math.dist(box.centre, face.centre) / face.side


def _size_ratio(box: Box, face: Box) -> float:
    return math.sqrt(box.area / face.area)


def _overlap(one: Box, other: Box) -> float:
    moved = Box(one.x - other.x, one.y - other.y, one.width, one.height)
    shared = moved.inside((other.height, other.width)).area
    return shared / (one.area + other.area - shared)


def _square(box: Box, share: float) -> Box:
    side, (x, y) = share * math.sqrt(box.area), box.centre
    return Box(x - side / 2, y - side / 2, side, side)
