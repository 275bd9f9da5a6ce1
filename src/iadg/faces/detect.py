"""The faces in a frame, and which of them are judged."""

import numpy as np

from iadg.faces.blazeface import FULL_RANGE, SHORT_RANGE, Candidate
from iadg.faces.crops import Box
from iadg.faces.mesh import fit_mesh
from iadg.faces.resample import halved

MIN_FACE_SIDE = 48
# Above this the detectors were never wrong on the development data; below it the mesh decides.
_SURE = 0.82
# Leaves a border around a face that fills the picture.
_TIGHT_FILL = 0.7


def find_faces(frame: np.ndarray, distant: bool = True) -> list[Box]:
    """Boxes in the frame's pixels, largest first. They may reach past its border.

    The short-range detector gives the steadiest boxes, but needs a face of about a sixth of the frame.
    With `distant` off, smaller faces are looked for only when it finds none. Faces too small to judge may
    be left out when there is a larger one.
    """
    reduced = halved(frame, *FULL_RANGE.fitted(frame.shape))
    faces = _more_faces(frame, SHORT_RANGE.detect(reduced, frame.shape), [])
    if distant or not faces:
        faces = faces + _more_faces(frame, FULL_RANGE.detect(reduced, frame.shape), faces)
    faces = faces or _more_faces(frame, SHORT_RANGE.detect(reduced, frame.shape, _TIGHT_FILL), [])
    return sorted(faces, key=lambda box: -box.side)


def select_faces(frame: np.ndarray, face: str) -> tuple[list[Box], str | None]:
    """The faces to judge under the rule `all` or `largest`, or the reason that there are none."""
    found = find_faces(frame, distant=face == "all")
    if not found:
        return [], "no face found"
    judged = [box for box in found if box.side >= MIN_FACE_SIDE]
    if not judged:
        return [], f"face too small to judge (under {MIN_FACE_SIDE} px)"
    return judged if face == "all" else judged[:1], None


def _more_faces(frame: np.ndarray, candidates: list[Candidate], known: list[Box]) -> list[Box]:
    faces: list[Box] = []
    for box, confidence, roll in candidates:
        x, y = box.centre
        in_frame = 0 <= x < frame.shape[1] and 0 <= y < frame.shape[0] and min(box.width, box.height) >= 1
        if not in_frame or any(_same_face(box, other) for other in known + faces):
            continue
        if box.side < MIN_FACE_SIDE <= max((other.side for other in known + faces), default=0):
            continue  # it would not be judged, so it is not worth confirming
        if confidence >= _SURE or fit_mesh(frame, box, roll) is not None:
            faces.append(box)
    return faces


def _same_face(one: Box, other: Box) -> bool:
    """Sizes count too: a small picture held in front of a face is another face."""
    smaller, larger = sorted((one.side, other.side))
    apart = max(abs(a - b) for a, b in zip(one.centre, other.centre, strict=True))
    return apart < larger / 2 and smaller > larger / 2
