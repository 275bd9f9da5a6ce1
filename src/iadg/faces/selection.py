"""Which faces are judged, and why the others are declined."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from iadg.faces.blazeface import Candidate
from iadg.faces.closeup import is_turned
from iadg.faces.crops import Box
from iadg.faces.detect import MIN_FACE_SIDE, search
from iadg.faces.drawing import is_drawn
from iadg.faces.refine import faces_in_boxes

NO_FACE = "no face found"
TWO_LARGEST = "two largest"
"""The rule of a check, which needs to know only whether there is a second face, however many there are."""


class Declined(Enum):
    TOO_SMALL = f"face too small to judge (under {MIN_FACE_SIDE} px)"
    TURNED = "a face is on its side or upside down; turn the picture or the camera upright"
    DRAWN = "a face is a drawing, not a photograph"
    EMPTY_BOX = "a box holds no face"

    @property
    def bars_live(self) -> bool:
        """Whether it does so beside a face that is live. A small one is only a passer-by."""
        return self is not Declined.TOO_SMALL


class Sighting(NamedTuple):
    face: Candidate
    """For a caller's box in which none was found, that box with no confidence."""
    declined: Declined | None = None


def sight_faces(frame: np.ndarray, face: str) -> list[Sighting]:
    """The faces that count, largest first, under the rule `all`, `largest` or `TWO_LARGEST`."""
    found = search(frame, everyone=face != "largest", most=2 if face == TWO_LARGEST else None)
    return [_sighting(frame, each) for each in (found[:1] if face == "largest" else found)]


def sight_boxes(frame: np.ndarray, boxes: Sequence[Box]) -> list[Sighting]:
    """One for each of another detector's boxes, in their order."""
    return [
        _sighting(frame, face) if face else _empty(frame, box)
        for box, face in zip(boxes, faces_in_boxes(frame, boxes), strict=True)
    ]


def reason_among(sightings: Sequence[Sighting]) -> Declined | None:
    """What bars `live`, or else why there is no face to judge."""
    declined = [each.declined for each in sightings if each.declined]
    if barring := [each for each in declined if each.bars_live]:
        return barring[0]
    return declined[0] if len(declined) == len(sightings) > 0 else None


def select_faces(frame: np.ndarray, face: str) -> tuple[list[Box], str | None]:
    """The faces to judge under the rule `all` or `largest`, and the reason if one is missing.

    A reason beside boxes means that there is also a face that cannot be judged.
    """
    sightings = sight_faces(frame, face)
    reason = reason_among(sightings)
    boxes = [each.face.box for each in sightings if not each.declined]
    return boxes, reason.value if reason else None if boxes else NO_FACE


def _sighting(frame: np.ndarray, face: Candidate) -> Sighting:
    if face.box.side < MIN_FACE_SIDE:
        return Sighting(face, Declined.TOO_SMALL)
    if is_turned(face):
        return Sighting(face, Declined.TURNED)
    return Sighting(face, Declined.DRAWN if is_drawn(frame, face.box) else None)


def _empty(frame: np.ndarray, box: Box) -> Sighting:
    # Other detectors find faces that are too small for ours to confirm.
    is_small = box.inside(frame.shape).area > 0 and min(box.width, box.height) < MIN_FACE_SIDE
    return Sighting(Candidate(box, 0.0, 0.0), Declined.TOO_SMALL if is_small else Declined.EMPTY_BOX)
