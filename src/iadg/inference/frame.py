"""From one frame to its scored faces, and from a finding to a result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from iadg.faces import Box, Patch, crop
from iadg.faces.hints import Hint, face_hints, ordered_hints, scene_hints
from iadg.faces.room import room_around
from iadg.faces.selection import NO_FACE, Declined, Sighting, reason_among, sight_boxes, sight_faces
from iadg.inference.barring import barring_reason, scored
from iadg.inference.findings import Finding
from iadg.inference.modelfile import ModelInfo
from iadg.inference.results import Face, Result, verdict_for
from iadg.inference.scorer import Network
from iadg.inference.temporal.attacks import POOR_VIEW_SHARE


class NotAScoreError(Exception):
    def __init__(self) -> None:
        super().__init__("the model gave a score that is not a number from 0 to 1")


class Finder(Protocol):
    """What pictures, videos, streams and checks need of a `Model`."""

    @property
    def info(self) -> ModelInfo: ...
    @property
    def network(self) -> Network: ...
    @property
    def digest(self) -> str: ...
    @property
    def workers(self) -> int | None: ...
    def score_crops(self, crops: np.ndarray) -> np.ndarray: ...
    def find(self, pixels: np.ndarray, face: str, boxes: Sequence[Box] | None = None) -> Finding: ...


def find_in_frame(model: Finder, pixels: np.ndarray, face: str, boxes: Sequence[Box] | None) -> Finding:
    """Detects the faces, or refines the caller's boxes, and scores each face that can be judged."""
    sightings = sight_faces(pixels, face) if boxes is None else sight_boxes(pixels, boxes)
    faces = {each: _judged(model, pixels, each) for each in dict.fromkeys(sightings)}
    per_box = () if boxes is None else tuple(faces[each] for each in sightings)
    if face == "largest" and faces:
        largest = max(faces, key=lambda each: each.face.box.area)
        faces = {largest: faces[largest]}

    judged = tuple(found for each, found in faces.items() if not each.declined)
    reason, hints = reason_among(list(faces)), _picture_hints(pixels, faces)
    return Finding(
        judged,
        min((found.score for found in judged), default=None),
        no_face_reason=None if judged else reason.value if reason else NO_FACE,
        unjudged_reason=reason.value if reason and reason.bars_live else barring_reason(hints),
        hints=hints,
        unjudged=tuple(found for each, found in faces.items() if each.declined and found.detection),
        per_box=per_box,
    )


def decide(model: Finder, find: Callable[[], Finding]) -> Result:
    """Applies the model's threshold to what `find` gives."""
    try:
        found = find()
    except NotAScoreError as error:
        return failure(model, str(error))
    threshold = model.info.threshold
    # A frozen picture scores 0, and no threshold lets it in.
    verdict = (
        None if found.score is None else "spoof" if found.frozen else verdict_for(found.score, threshold)
    )
    hints = ordered_hints([*found.hints, "frozen"] if found.frozen else found.hints)
    unjudged_reason = found.unjudged_reason or barring_reason(hints)
    if verdict is None or (verdict == "live" and unjudged_reason):
        faces, reason = _published(found.per_box), unjudged_reason or found.no_face_reason
        return Result("no_face", None, threshold, faces, reason, model.digest, found.damage, hints)
    faces = _published(found.per_box or found.faces)
    reason = (found.frozen or found.spoof_reason) if verdict == "spoof" else None
    return Result(verdict, found.score, threshold, faces, reason, model.digest, found.damage, hints)


def failure(model: Finder, reason: str) -> Result:
    return Result("error", None, model.info.threshold, (), reason, model.digest)


def _published(faces: Sequence[Face]) -> tuple[Face, ...]:
    """A face that may not be accepted shows the score 0, so that no caller's own threshold lets it in."""
    return tuple(replace(face, score=0.0) if face.verdict == "no_face" else face for face in faces)


def _judged(model: Finder, pixels: np.ndarray, sighting: Sighting) -> Face:
    face = _unscored(pixels, sighting)
    if sighting.declined:
        return face
    box, info = sighting.face.box, model.info
    view = crop(Patch.cut(pixels, box), info.crop)
    score = model.score_crops(view[None]).item()
    if not np.isfinite(score):
        raise NotAScoreError
    hints: list[Hint] = ["too_close"] if info.room > 0 and room_around(pixels, box) < info.room else []
    if POOR_VIEW_SHARE * info.threshold <= score < info.threshold and model.network.is_filtered(view):
        # A filter lowers an honest person's score too, so the face is declined and not called an attack.
        return scored(face, info.threshold, info.threshold, [*hints, "background_filter"])
    return scored(face, score, info.threshold, hints)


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
