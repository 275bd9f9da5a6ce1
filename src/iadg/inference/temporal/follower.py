"""Finds the faces in a running camera's samples, and repeats no search or score that still holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iadg.faces import MAX_CROP_SCALE, Box, window
from iadg.faces.detect import needs_tiles
from iadg.faces.hints import ordered_hints
from iadg.inference.findings import Finding
from iadg.inference.frame import Finder
from iadg.inference.results import Face
from iadg.inference.temporal.appearance import appearance, difference
from iadg.inference.temporal.background import Background

# No score stands for longer, however still the view is.
_SCORE_SECONDS = 0.5 + 1e-6
# A large frame is searched again after this long: while its view keeps changing, and while it does not.
_BUSY_SECONDS, _QUIET_SECONDS = 0.3, 0.9


class _Scored(NamedTuple):
    face: Face
    seconds: float
    seen: np.ndarray
    """The face's appearance when it was scored."""
    background: Background


class FaceFollower:
    """Stands in for `model.find` on one camera.

    A face keeps its score while it looks as it did when it was scored, to within the `difference`
    `tolerance`, and nothing has changed in the surroundings that the model saw.
    """

    def __init__(self, model: Finder, face: str, tolerance: float) -> None:
        self._model, self._face, self._tolerance = model, face, tolerance
        self._found, self._scored = Finding(), list[_Scored]()
        self._searched: Background | None = None
        self._searched_at, self._was_busy = -math.inf, False

    def forget(self) -> None:
        """The next sample is searched and scored in full."""
        self._searched, self._scored = None, []

    def expires_before(self, seconds: float) -> bool:
        """Whether a score will be too old by then."""
        return any(seconds - each.seconds > _SCORE_SECONDS for each in self._scored)

    def find(
        self,
        pixels: np.ndarray,
        boxes: Sequence[Box] | None,
        now: float,
        until: float,
        may_repeat: Callable[[Face], bool],
    ) -> Finding:
        """The faces in a sample, whose scores must hold `until` then. Raises NotAScoreError.

        A face is scored afresh unless it `may_repeat`. Call `forget` when the caller's `boxes` change.
        """
        if self._searched is None or self._searched.shape != pixels.shape:
            return self._search(pixels, boxes, now, is_busy=False)
        is_busy, waited = self._searched.differs_from(pixels), now - self._searched_at
        if is_busy and (not self._was_busy or waited >= _BUSY_SECONDS):
            return self._search(pixels, boxes, now, is_busy)
        kept = [each for each in self._scored if may_repeat(each.face) and self._holds(each, pixels, until)]
        stale = [each.face.box for each in self._scored if not any(each is other for other in kept)]
        if not (is_busy or stale) and (kept or until - self._searched_at <= _SCORE_SECONDS):
            return self._found
        # In a small frame, following a face costs nearly as much as a search.
        may_follow = self._scored and boxes is None and needs_tiles(pixels.shape) and waited < _QUIET_SECONDS
        followed = self._follow(pixels, now, kept, stale) if may_follow else None
        return followed or self._search(pixels, boxes, now, is_busy)

    def _holds(self, scored: _Scored, pixels: np.ndarray, until: float) -> bool:
        box = scored.face.box
        return (
            until - scored.seconds <= _SCORE_SECONDS
            and difference(scored.seen, appearance(pixels, box)) < self._tolerance
            and not scored.background.differs_from(pixels, window(pixels.shape, box, MAX_CROP_SCALE))
        )

    def _search(self, pixels: np.ndarray, boxes: Sequence[Box] | None, now: float, is_busy: bool) -> Finding:
        self.forget()
        self._found = self._model.find(pixels, self._face, boxes)
        self._searched, self._searched_at, self._was_busy = Background(pixels), now, is_busy
        self._scored = _scored(self._found.faces, pixels, now, self._searched)
        return self._found

    def _follow(
        self, pixels: np.ndarray, now: float, kept: list[_Scored], stale: list[Box]
    ) -> Finding | None:
        """Scores the `stale` faces near where they were. None if one is no longer there."""
        if not stale:
            return self._found
        fresh = self._model.find(pixels, self._face, stale).faces
        if len(fresh) < len(stale):
            return None
        self._scored = kept + _scored(fresh, pixels, now, Background(pixels))
        self._scored.sort(key=lambda each: -each.face.box.side)
        faces = tuple(each.face for each in self._scored)
        former = {hint for face in self._found.faces for hint in face.hints}
        hints = ordered_hints({*self._found.hints} - former | {hint for face in faces for hint in face.hints})
        self._found = replace(self._found, faces=faces, score=min(face.score for face in faces), hints=hints)
        return self._found


def _scored(faces: Sequence[Face], pixels: np.ndarray, now: float, background: Background) -> list[_Scored]:
    return [_Scored(face, now, appearance(pixels, face.box), background) for face in faces]
