"""The search for the faces in a frame."""

from collections.abc import Callable, Iterable

import numpy as np

from iadg.faces.blazeface import FAINT, FULL_RANGE, SHORT_RANGE, Candidate
from iadg.faces.closeup import confirmed
from iadg.faces.crops import Box
from iadg.faces.resample import halved
from iadg.faces.tiles import SAFE_SIDE, tile_candidates, tiled_size

MIN_FACE_SIDE = 48
# Of the frame's long side.
MIN_FACE_SHARE = 0.02
# Long sides. Up to the first, a face of MIN_FACE_SIDE shows without tiles. Up to the second, time matters
# more than a small face beside a large one, and only a frame that has no other face is tiled.
_UNTILED_SIDE, _WEBCAM_SIDE = 720, 1280
# Leaves a border around a face that fills the picture.
TIGHT_FILL = 0.7
# Fainter candidates would cost most frames a second look, and add few faces.
_FAINTEST_BESIDE_A_FACE = 0.25
# A rough box may be this share of the true one.
_ROUGH_SHARE = 0.8
# Two boxes of one size differ by less than this factor.
_CLEARLY_LARGER = 1.3


def find_faces(frame: np.ndarray, distant: bool = True) -> list[Box]:
    """Boxes in the frame's pixels, largest first. They may reach past its border.

    With `distant` off, only the largest face is sure to be among them. Faces too small to judge may be left
    out when there is a larger one.
    """
    return [face.box for face in search(frame, distant)]


def search(frame: np.ndarray, everyone: bool, most: int | None = None) -> list[Candidate]:
    """The faces in a frame, largest first. Without `everyone`, only the largest is sure to be among them.

    With `most`, the search confirms the largest faces and stops at that many, so a crowd costs no more.
    The steadiest boxes are tried first: the short-range detector's, which needs a sixth of the frame.
    """
    shape, long_side = frame.shape, max(frame.shape[:2])
    detailed, reduced = reduced_copies(frame)

    def could_be_judged(side: float, largest: float) -> bool:
        return not side < (MIN_FACE_SIDE if everyone else largest) <= largest

    faces = Faces(frame, could_be_judged, most)
    faces.add(SHORT_RANGE.detect(reduced, shape))
    if everyone or not faces.found:
        faces.add(FULL_RANGE.detect(reduced, shape))
    if not faces.found:
        faces.add(SHORT_RANGE.detect(reduced, shape, TIGHT_FILL))
    floor = _FAINTEST_BESIDE_A_FACE if faces.found else 0
    faces.add_rough(candidate for candidate in faces.faint if candidate.confidence > floor)

    if long_side > _WEBCAM_SIDE:
        tiled = everyone or faces.largest < long_side * SAFE_SIDE / FULL_RANGE.size
    else:
        tiled = long_side > _UNTILED_SIDE and faces.largest < MIN_FACE_SIDE
    if tiled and not faces.is_full:
        faces.add_rough(tile_candidates(detailed, shape, _smallest(shape)))
    return sorted(faces.found, key=lambda face: -face.box.side)[:most]


def reduced_copies(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame, halved as far as the tiles allow, and as far as a look at all of it allows."""
    shape = frame.shape
    is_large = max(shape[:2]) > _UNTILED_SIDE
    detailed = halved(frame, *tiled_size(shape, _smallest(shape))) if is_large else frame
    return detailed, halved(detailed, *FULL_RANGE.fitted(shape))


def _smallest(shape: tuple[int, ...]) -> float:
    return max(MIN_FACE_SIDE, MIN_FACE_SHARE * max(shape[:2]))


class Faces:
    """The faces confirmed so far, each once. `worth_a_look` takes a side and the largest so far."""

    def __init__(
        self, frame: np.ndarray, worth_a_look: Callable[[float, float], bool], most: int | None = None
    ) -> None:
        self._frame, self._worth_a_look, self._most = frame, worth_a_look, most
        self.found: list[Candidate] = []
        self.faint: list[Candidate] = []

    @property
    def largest(self) -> float:
        return max((face.box.side for face in self.found), default=0)

    @property
    def is_full(self) -> bool:
        return self._most is not None and len(self.found) >= self._most

    def add(self, candidates: Iterable[Candidate]) -> None:
        """Faint ones are put aside, since another detector may give a better box."""
        for candidate in self._in_order(candidates):
            if candidate.confidence <= FAINT:
                self.faint.append(candidate)
            else:
                self._confirm(candidate, rough=False)

    def add_rough(self, candidates: Iterable[Candidate]) -> None:
        for candidate in self._in_order(candidates):
            self._confirm(candidate, rough=True)

    def _in_order(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return sorted(candidates, key=lambda each: -(each.box.side if self._most else each.confidence))

    def _confirm(self, candidate: Candidate, rough: bool) -> None:
        if self.is_full:
            smallest_kept = sorted(face.box.side for face in self.found)[-(self._most or 1)]
            if candidate.box.side < _CLEARLY_LARGER * smallest_kept:
                return
        side = candidate.box.side / (_ROUGH_SHARE if rough else 1)
        if not self._worth_a_look(side, self.largest) or not self._is_new(candidate.box):
            return
        face = confirmed(self._frame, candidate, rough, [other.box for other in self.found])
        if face and self._is_new(face.box):
            self.found.append(face)

    def _is_new(self, box: Box) -> bool:
        (x, y), (height, width) = box.centre, self._frame.shape[:2]
        in_frame = 0 <= x < width and 0 <= y < height and min(box.width, box.height) >= 1
        return in_frame and not any(_same_face(box, face.box) for face in self.found)


def _same_face(one: Box, other: Box) -> bool:
    """Sizes count too: a small picture held in front of a face is another face."""
    smaller, larger = sorted((one.side, other.side))
    apart = max(abs(a - b) for a, b in zip(one.centre, other.centre, strict=True))
    return apart < larger / 2 and smaller > larger / 2
