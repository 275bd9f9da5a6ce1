"""From one frame to its scored faces, and from a finding to a verdict."""

from collections.abc import Callable

import numpy as np

from iadg.errors import UsageError
from iadg.faces import Box, Patch, crop, select_faces
from iadg.inference.findings import Finding
from iadg.inference.results import Face, Result, verdict_for
from iadg.inference.scorer import Network

# Any other reason from `select_faces` means a face that is there, but cannot be judged.
_ABSENCES = ("no face found", "face too small")


class NotAScoreError(Exception):
    def __init__(self) -> None:
        super().__init__("the model gave a score that is not a number from 0 to 1")


class Finder(Network):
    """What pictures, videos, streams and checks share."""

    def find(self, pixels: np.ndarray, face: str) -> Finding:
        """`pixels` is uint8 RGB. Raises NotAScoreError."""
        boxes, reason = select_faces(pixels, face)
        if not boxes:
            is_absent = reason is not None and reason.startswith(_ABSENCES)
            return Finding(absence=reason, obstacle=None if is_absent else reason)
        scores = self.score_crops(np.stack([crop(Patch.cut(pixels, box), self.info.crop) for box in boxes]))
        if not np.isfinite(scores).all():
            raise NotAScoreError
        faces = tuple(
            Face(_inside(box, pixels), score, verdict_for(score, self.info.threshold))
            for box, score in zip(boxes, scores.tolist(), strict=True)
        )
        return Finding(faces, min(found.score for found in faces), obstacle=reason)

    def failure(self, reason: str) -> Result:
        return Result("error", None, self.info.threshold, (), reason, self.digest)

    def decide(self, find: Callable[[], Finding]) -> Result:
        try:
            found = find()
        except NotAScoreError as error:
            return self.failure(str(error))
        threshold = self.info.threshold
        # A frozen picture scores 0, and no threshold lets it in.
        verdict = (
            None if found.score is None else "spoof" if found.frozen else verdict_for(found.score, threshold)
        )
        if verdict is None or (verdict == "live" and found.obstacle):
            reason = found.obstacle or found.absence
            return Result("no_face", None, threshold, (), reason, self.digest, found.damage)
        return Result(verdict, found.score, threshold, found.faces, found.frozen, self.digest, found.damage)


def check_face_rule(face: str) -> None:
    if face not in ("all", "largest"):
        raise UsageError(f"face must be 'all' or 'largest', not {face!r}")


def _inside(box: Box, pixels: np.ndarray) -> Box:
    left, top = max(box.x, 0.0), max(box.y, 0.0)
    right, bottom = min(box.x + box.width, pixels.shape[1]), min(box.y + box.height, pixels.shape[0])
    is_inside = (left, top, right, bottom) == (box.x, box.y, box.x + box.width, box.y + box.height)
    return box if is_inside else Box(left, top, right - left, bottom - top)
