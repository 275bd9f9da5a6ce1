"""From one frame to its scored faces, and from a finding to a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from iadg.faces import Box, Patch, crop
from iadg.faces.hints import Hint, face_hints, ordered_hints, scene_hints
from iadg.faces.selection import NO_FACE, Declined, Sighting, reason_among, sight_boxes, sight_faces
from iadg.inference.arguments import check_face_rule, checked_boxes, rgb_pixels
from iadg.inference.findings import Finding
from iadg.inference.results import Face, Result, verdict_for
from iadg.inference.scorer import Network

__all__ = ["Finder", "NotAScoreError", "check_face_rule", "checked_boxes", "rgb_pixels"]


class NotAScoreError(Exception):
    def __init__(self) -> None:
        super().__init__("the model gave a score that is not a number from 0 to 1")


class Finder(Network):
    """What pictures, videos, streams and checks share."""

    def find(self, pixels: np.ndarray, face: str, boxes: Sequence[Box] | None = None) -> Finding:
        """`pixels` come from `rgb_pixels`, and `boxes` from `checked_boxes`. Raises NotAScoreError."""
        sightings = sight_faces(pixels, face) if boxes is None else sight_boxes(pixels, boxes)
        faces = self._faces(pixels, sightings)
        per_box = () if boxes is None else tuple(faces[each] for each in sightings)
        if face == "largest" and faces:
            largest = max(faces, key=lambda each: each.face.box.area)
            faces = {largest: faces[largest]}

        judged = tuple(found for each, found in faces.items() if not each.declined)
        reason = reason_among(list(faces))
        return Finding(
            judged,
            min((found.score for found in judged), default=None),
            absence=None if judged else reason.value if reason else NO_FACE,
            obstacle=reason.value if reason and reason.bars_live else None,
            hints=_picture_hints(pixels, faces),
            unjudged=tuple(found for each, found in faces.items() if each.declined and found.detection),
            per_box=per_box,
        )

    def _faces(self, pixels: np.ndarray, sightings: list[Sighting]) -> dict[Sighting, Face]:
        faces = {each: _unscored(pixels, each) for each in sightings}
        for each in [each for each in faces if not each.declined]:
            score = self.score_crops(crop(Patch.cut(pixels, each.face.box), self.info.crop)[None]).item()
            if not np.isfinite(score):
                raise NotAScoreError
            faces[each] = replace(faces[each], score=score, verdict=verdict_for(score, self.info.threshold))
        return faces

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
        hints = ordered_hints([*found.hints, "frozen"] if found.frozen else found.hints)
        if verdict is None or (verdict == "live" and found.obstacle):
            reason = found.obstacle or found.absence
            return Result("no_face", None, threshold, found.per_box, reason, self.digest, found.damage, hints)
        faces = found.per_box or found.faces
        return Result(verdict, found.score, threshold, faces, found.frozen, self.digest, found.damage, hints)


def _unscored(pixels: np.ndarray, sighting: Sighting) -> Face:
    face = sighting.face
    hints: tuple[Hint, ...]
    if face.confidence:
        hints = face_hints(pixels, face)
    else:
        hints = ("too_far",) if sighting.declined is Declined.TOO_SMALL else scene_hints(pixels)
    detection = face if face.confidence else None
    return Face(face.box.inside(pixels.shape), 0.0, "no_face", hints=hints, detection=detection)


def _picture_hints(pixels: np.ndarray, faces: dict[Sighting, Face]) -> tuple[Hint, ...]:
    """Those of every face, but of passers-by only where nobody is nearer."""
    if not faces:
        return scene_hints(pixels)
    near = [face for each, face in faces.items() if each.declined is not Declined.TOO_SMALL]
    several = ["several_faces"] if sum(face.detection is not None for face in near) > 1 else []
    return ordered_hints([*(hint for face in near or faces.values() for hint in face.hints), *several])
