"""The faces in a check's samples, whoever they are, and the hints that they give."""

from dataclasses import replace

import numpy as np

from iadg.faces import MIN_FACE_SIDE, Box
from iadg.faces.closeup import is_turned
from iadg.faces.hints import Hint, ordered_hints
from iadg.faces.selection import TWO_LARGEST
from iadg.inference.findings import Finding
from iadg.inference.frame import Finder
from iadg.inference.results import Face
from iadg.inference.temporal.attacks import AttackMemory
from iadg.inference.temporal.evidence import Tracker
from iadg.inference.temporal.sampler import SampledFrame


class Scene:
    """Every face in a check's samples, from its first frame on. No new attempt makes it forget one."""

    def __init__(self, model: Finder) -> None:
        self._model = model
        self._tracker, self._attacks = Tracker(), AttackMemory(model.info.threshold, forgets=False)
        self.found = Finding(no_face_reason="no frame came")
        """In the latest sample."""
        self.attack: Face | None = None
        """The latest sample's lone face if it was clearly an attack, with the score that showed it."""

    def add(self, sample: SampledFrame, boxes: list[Box] | None) -> None:
        largest = None if boxes is None else sorted(boxes, key=lambda box: -box.area)
        found = self._model.find(sample.frame.pixels, TWO_LARGEST, largest and largest[:2])
        if largest and any(box.side >= MIN_FACE_SIDE for box in largest[2:]):
            found = replace(found, hints=ordered_hints([*found.hints, "several_faces"]))
        self.found = found
        tracks = self._tracker.add(found.faces, sample)
        self._attacks.add(tracks, found.unjudged, sample)
        score = self._attacks.score_of(tracks[0]) if tracks and self.is_alone else None
        self.attack = None if score is None else replace(found.faces[0], score=score, verdict="spoof")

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


def mirrored_back(pixels: np.ndarray, boxes: list[Box] | None) -> tuple[np.ndarray, list[Box] | None]:
    width = pixels.shape[1]
    flipped = boxes and [box._replace(x=width - box.x - box.width) for box in boxes]
    return np.ascontiguousarray(pixels[:, ::-1]), flipped
