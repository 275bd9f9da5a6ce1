"""The search for the faces in a frame."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from iadg.faces.blazeface import FAINT, FULL_RANGE, SHORT_RANGE, Candidate
from iadg.faces.closeup import confirmed
from iadg.faces.crops import Box
from iadg.faces.resample import averaged, halved
from iadg.faces.tiles import SAFE_SIDE, corner_candidates, tile_candidates

MIN_FACE_SIDE = 48
# Leaves a border around a face that fills the picture.
TIGHT_FILL = 0.7
# A frame is reduced by the first for faces of MIN_FACE_SIDE, then again and again by the second for larger.
_FIRST_STEP, _NEXT_STEP = 3, 5
# Fainter candidates would cost most frames a second look, and add few faces.
_FAINTEST_BESIDE_A_FACE = 0.25
# A rough box may be this share of the true one.
_ROUGH_SHARE = 0.8
# Two boxes of one face differ in size by less than this factor.
_CLEARLY_LARGER = 1.3
# With `most`, candidates that turn out to be no face must not cost without limit either.
_TRIES_PER_FACE = 4
_TALLEST_WITHOUT_BLIND_CORNER = 480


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
    shape = frame.shape
    reduced = reduced_copy(frame)

    def could_be_judged(side: float, largest: float) -> bool:
        return not side < (MIN_FACE_SIDE if everyone else largest) <= largest

    def worth_confirming(candidates: Iterable[Candidate]) -> list[Candidate]:
        return [each for each in candidates if not faces.found or each.confidence > _FAINTEST_BESIDE_A_FACE]

    faces = Faces(frame, could_be_judged, most)
    if everyone:
        with FULL_RANGE.started(reduced, shape) as distant:
            faces.add(SHORT_RANGE.detect(reduced, shape))
            faces.add(distant())
    else:
        faces.add(SHORT_RANGE.detect(reduced, shape))
        if not faces.found:
            faces.add(FULL_RANGE.detect(reduced, shape))
    if not faces.found:
        faces.add(SHORT_RANGE.detect(reduced, shape, TIGHT_FILL))
    faces.add_rough(worth_confirming(faces.faint))

    covered = _smallest_in_one_look(shape)
    for step in _steps(shape):
        # Only faces narrower than `covered` can have been missed so far.
        largest_will_do = not everyone and faces.largest >= max(MIN_FACE_SIDE, covered / _CLEARLY_LARGER)
        if largest_will_do or faces.smallest_kept >= MIN_FACE_SIDE:
            break
        faces.faint.clear()
        faces.add(tile_candidates(averaged(frame, step), step), SAFE_SIDE * step)
        faces.add_rough(worth_confirming(faces.faint))
        covered = SAFE_SIDE * step
    if everyone and _has_blind_corner(shape) and faces.smallest_kept < MIN_FACE_SIDE:
        faces.faint.clear()
        faces.add(corner_candidates(frame, _FIRST_STEP), SAFE_SIDE * _FIRST_STEP)
        faces.add_rough(worth_confirming(faces.faint))
    return sorted(faces.found, key=lambda face: -face.box.side)[:most]


def reduced_copy(frame: np.ndarray) -> np.ndarray:
    """The frame, halved as far as a look at all of it allows."""
    return halved(frame, *FULL_RANGE.fitted(frame.shape))


def needs_tiles(shape: tuple[int, ...]) -> bool:
    """Whether a frame is so large that a search for everyone costs several looks."""
    return bool(_steps(shape))


def _has_blind_corner(shape: tuple[int, ...]) -> bool:
    """Whether one look misses small faces at the bottom right, and no tile makes up for it."""
    return shape[0] > max(shape[1], _TALLEST_WITHOUT_BLIND_CORNER) and not needs_tiles(shape)


def _smallest_in_one_look(shape: tuple[int, ...]) -> float:
    """The narrowest face that the full-range detector safely finds when it looks at the whole frame."""
    return SAFE_SIDE * max(shape[:2]) / FULL_RANGE.size


def _steps(shape: tuple[int, ...]) -> list[int]:
    """The reductions at which a frame is searched in tiles, strongest first. Up to 640 px there are none."""
    steps, step = [], _FIRST_STEP
    while max(MIN_FACE_SIDE, SAFE_SIDE * step) < _smallest_in_one_look(shape):
        steps.append(step)
        step *= _NEXT_STEP
    return steps[::-1]


class Faces:
    """The faces confirmed so far, each once.

    `worth_a_look` takes a candidate's side and the largest face's. `most` is as in `search`.
    """

    def __init__(
        self, frame: np.ndarray, worth_a_look: Callable[[float, float], bool], most: int | None = None
    ) -> None:
        self._frame, self._worth_a_look, self._most = frame, worth_a_look, most
        self._tries_left = _TRIES_PER_FACE * most if most else math.inf
        self.found: list[Candidate] = []
        self.faint: list[Candidate] = []

    @property
    def largest(self) -> float:
        return max((face.box.side for face in self.found), default=0)

    @property
    def smallest_kept(self) -> float:
        """The side of the last of the `most` largest faces, or 0 while there is room for another."""
        sides = sorted(face.box.side for face in self.found)
        return sides[-self._most] if self._most and len(sides) >= self._most else 0

    def add(self, candidates: Iterable[Candidate], too_small_to_measure: float | None = None) -> None:
        """Faint and small ones are put aside, since another detector or a close look gives a better box."""
        too_small_to_measure = too_small_to_measure or _smallest_in_one_look(self._frame.shape) / 2
        for candidate in self._in_order(candidates):
            side = candidate.box.side
            is_small = side < too_small_to_measure or side < MIN_FACE_SIDE <= self.largest
            if candidate.confidence <= FAINT or is_small:
                self.faint.append(candidate)
            else:
                self._confirm(candidate, rough=False)

    def add_rough(self, candidates: Iterable[Candidate]) -> None:
        for candidate in self._in_order(candidates):
            self._confirm(candidate, rough=True)

    def _in_order(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        return sorted(candidates, key=lambda each: -(each.box.side if self._most else each.confidence))

    def _confirm(self, candidate: Candidate, rough: bool) -> None:
        side = candidate.box.side / (_ROUGH_SHARE if rough else 1)
        if not (self._worth_a_look(side, self.largest) and self._has_room_for(candidate.box)):
            return
        self._tries_left -= 1
        face = confirmed(self._frame, candidate, rough, [other.box for other in self.found])
        if face and self._is_new(face.box):
            self.found.append(face)

    def _has_room_for(self, box: Box) -> bool:
        kept = self.smallest_kept
        displaces = box.side >= _CLEARLY_LARGER * kept or kept < MIN_FACE_SIDE <= box.side
        return displaces and self._tries_left > 0 and self._is_new(box)

    def _is_new(self, box: Box) -> bool:
        (x, y), (height, width) = box.centre, self._frame.shape[:2]
        in_frame = 0 <= x < width and 0 <= y < height and min(box.width, box.height) >= 1
        return in_frame and not any(_same_face(box, face.box) for face in self.found)


def _same_face(one: Box, other: Box) -> bool:
    """Sizes count too: a small picture held in front of a face is another face."""
    smaller, larger = sorted((one.side, other.side))
    apart = max(abs(a - b) for a, b in zip(one.centre, other.centre, strict=True))
    return apart < larger / 2 and smaller > larger / 2
