"""The faces in a check's samples, whoever they are, and the hints that they give."""

from dataclasses import replace

import numpy as np

from iadg.faces import MIN_FACE_SIDE, Box
from iadg.faces.closeup import is_turned
from iadg.faces.hints import Hint, ordered_hints
from iadg.faces.refine import faces_in_boxes
from iadg.faces.room import room_around
from iadg.faces.selection import TWO_LARGEST
from iadg.inference.barring import barring_reason, scored
from iadg.inference.check.view import View, sight_of
from iadg.inference.findings import Finding
from iadg.inference.frame import Finder
from iadg.inference.results import Face
from iadg.inference.temporal.attacks import AttackMemory
from iadg.inference.temporal.evidence import Tracker
from iadg.inference.temporal.follower import FaceFollower
from iadg.inference.temporal.sampler import SampledFrame

# A score is repeated only if it will hold this much longer, for a face within these degrees of the camera
# (so never for the frame that makes a turn) that has changed by less than this `difference`.
_REPEAT_SECONDS, _REPEAT_DEGREES, _REPEAT_TOLERANCE = 0.15, 15, 0.1


class Scene:
    """Every face in a check's samples, from its first frame on. No new attempt makes it forget one."""

    def __init__(self, model: Finder) -> None:
        self._threshold, self._room = model.info.threshold, model.info.room
        self._follower = FaceFollower(model, TWO_LARGEST, _REPEAT_TOLERANCE)
        self._tracker = Tracker(tests_stillness=False)
        self._attacks = AttackMemory(self._threshold, forgets=False)
        self.found = Finding(no_face_reason="no frame came")
        """In the latest sample."""
        self.attack: Face | None = None
        """The latest sample's lone face if it was clearly an attack, with the score that showed it."""
        self.view: View | None = None
        """That of the head which is being followed. It is given anew after each sample."""

    def add(self, sample: SampledFrame, boxes: list[Box] | None) -> None:
        largest = None if boxes is None else sorted(boxes, key=lambda box: -box.area)
        if boxes is not None or self.lone_face is None:
            self._follower.forget()
        now, pixels = sample.frame.seconds, sample.frame.pixels
        found = self._follower.find(
            pixels, largest and largest[:2], now, now + _REPEAT_SECONDS, self._is_clearly_live
        )
        if largest and any(box.side >= MIN_FACE_SIDE for box in largest[2:]):
            found = replace(found, hints=ordered_hints([*found.hints, "several_faces"]))
        self.found = found
        if (face := self.lone_face) is not None and "too_close" in face.hints:
            self.found = found = _with_room(found, self._threshold) if self._has_room(face, pixels) else found
        self.view = None
        tracks = self._tracker.add(found.faces, sample)
        self._attacks.add(tracks, found.unjudged, sample)
        score = self._attacks.score_of(tracks[0]) if tracks and self.is_alone else None
        self.attack = None if score is None else replace(found.faces[0], score=score, verdict="spoof")

    def _has_room(self, face: Face, pixels: np.ndarray) -> bool:
        """A squeeze takes more from a frame's area than from a face's box, so it is undone first."""
        sight = None if self.view else sight_of(face, pixels)
        view = sight.view if sight else self.view
        if view is None or view.stretch <= 1:
            return False
        stretched = view.of(pixels)
        (found,) = faces_in_boxes(stretched, [view.box(face.box)])
        return found is not None and room_around(stretched, found.box) >= self._room

    def _is_clearly_live(self, face: Face) -> bool:
        """A score near the threshold is never repeated, or an attack would need fewer lucky ones."""
        is_straight = face.detection is not None and abs(face.detection.yaw) <= _REPEAT_DEGREES
        return is_straight and face.score >= (1 + self._threshold) / 2

    @property
    def is_alone(self) -> bool:
        return "several_faces" not in self.found.hints and len(self.found.faces) < 2

    @property
    def lone_face(self) -> Face | None:
        return self.found.faces[0] if self.found.faces and self.is_alone else None

    @property
    def is_sideways(self) -> bool:
        """Whether the only faces lie on their side or upside down."""
        found = self.found
        return not found.faces and any(
            face.detection and is_turned(face.detection) for face in found.unjudged
        )

    @property
    def hints(self) -> list[Hint]:
        """The latest sample's, with those that only a check gives."""
        found = self.found
        if self.is_sideways:
            return ["sideways", *(hint for hint in found.hints if hint != "turned_away")]
        is_empty = not found.faces and not found.unjudged and "too_far" not in found.hints
        return ["no_face", *found.hints] if is_empty else list(found.hints)


def _with_room(found: Finding, threshold: float) -> Finding:
    """A lone face's finding without `too_close`."""
    (face,) = found.faces
    own, every = (tuple(hint for hint in each.hints if hint != "too_close") for each in (face, found))
    face = scored(replace(face, hints=own), face.score, threshold)
    was_only_close = found.unjudged_reason == barring_reason(["too_close"])
    reason = barring_reason(every) if was_only_close else found.unjudged_reason
    return replace(found, faces=(face,), hints=every, unjudged_reason=reason)


def mirrored_back(pixels: np.ndarray, boxes: list[Box] | None) -> tuple[np.ndarray, list[Box] | None]:
    width = pixels.shape[1]
    flipped = boxes and [box._replace(x=width - box.x - box.width) for box in boxes]
    return np.ascontiguousarray(pixels[:, ::-1]), flipped
