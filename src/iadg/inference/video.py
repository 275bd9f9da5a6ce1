"""The video rule: a whole recording's finding, read from the evidence on each person in it."""

from collections import Counter
from dataclasses import replace

from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.findings import Finding
from iadg.inference.results import Face, verdict_for
from iadg.inference.temporal.evidence import LASTING_SECONDS, Hints, Scores, Track, Tracker
from iadg.inference.temporal.frozen import FROZEN_SECONDS
from iadg.inference.temporal.sampler import SampledFrame

_MIN_FRAMES = 3


class Recording:
    """Takes each look in order, with what was found in it."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._tracker = Tracker()
        self._ended: list[tuple[Face, bool]] = []
        # Each look's lowest face, whoever it is, so that a spoof cannot hide in the tracks' mistakes.
        self._lowest = Scores()
        # 0 for a look with a face that could not be judged, and 1 for any other with a face.
        self._clear = Scores()
        # The same for a look with several faces.
        self._alone = Scores()
        self._hints, self._obstacle_hints, self._absence_hints = Hints(), Hints(), Hints()
        self._absences, self._obstacles = Counter[str](), Counter[str]()
        self._seconds, self.looks, self._looks_with_face = 0.0, 0, 0
        self._anyone_changed = False

    def add(self, look: SampledFrame, found: Finding) -> None:
        self._seconds += look.length
        self.looks += 1
        self._absences.update(filter(None, [found.absence]))
        self._obstacles.update(filter(None, [found.obstacle]))
        if found.faces or found.obstacle:
            self._clear.add(not found.obstacle, look.length)
            self._alone.add("several_faces" not in found.hints, look.length)
        hints = (
            self._obstacle_hints if found.obstacle else self._hints if found.faces else self._absence_hints
        )
        hints.add(found.hints, look.length)
        if found.score is not None:
            self._looks_with_face += 1
            self._lowest.add(found.score, look.length)
        gone = self._tracker.add(found.faces, look)
        self._ended += self._summaries(gone)
        self._anyone_changed = self._anyone_changed or any(not each.stillness.never_changed for each in gone)

    def finding(self, damage: str | None = None) -> Finding:
        return replace(self._judged(damage), hints=self._lasting_hints())

    def _lasting_hints(self) -> tuple[Hint, ...]:
        """Those of the faces, of an obstacle that lasted, and of the scene if no face did."""
        return ordered_hints(
            (self._hints if self._has_lasted(self._lowest) else self._absence_hints).overall
            + (self._obstacle_hints.overall if self._clear.lowest == 0 else ())
            + (("several_faces",) if self._alone.lowest == 0 else ())
        )

    def _judged(self, damage: str | None) -> Finding:
        people = sorted(
            self._ended + self._summaries(self._tracker.tracks), key=lambda one: one[0].seconds or ()
        )
        obstacle = self._obstacles.most_common(1)[0][0] if self._clear.lowest == 0 else None
        changed = self._anyone_changed or any(
            not each.stillness.never_changed for each in self._tracker.tracks
        )
        enough = self._looks_with_face >= _MIN_FRAMES and self._has_lasted(self._lowest)

        frozen = None
        if enough and not changed:
            frozen = "the face never changes, as in a still picture"
        # The frame before a hole only seems to be held.
        elif any(has_frozen for _, has_frozen in people) and not damage:
            frozen = f"a face does not change for over {FROZEN_SECONDS:g} s, as when a camera freezes"
        faces = tuple(
            replace(face, score=0.0, verdict="spoof", hints=(*face.hints, "frozen"))
            if frozen and (has_frozen or not changed)
            else face
            for face, has_frozen in people
        )
        if frozen:
            return Finding(faces, 0.0, None, obstacle, frozen, damage)
        if not self._has_lasted(self._lowest):
            return Finding(absence=self._absence(), obstacle=obstacle, damage=damage)
        # One or two frames may show a spoof, but are too few to accept.
        obstacle = obstacle or (None if enough else self._absence())
        score = min([self._lowest.lowest, *(face.score for face in faces)])
        return Finding(faces, score, None, obstacle, None, damage)

    def _has_lasted(self, scores: Scores) -> bool:
        return scores.seconds > 0 and scores.seconds >= min(LASTING_SECONDS, self._seconds / 2)

    def _summaries(self, tracks: list[Track]) -> list[tuple[Face, bool]]:
        """Each face that lasted, and whether it ever froze."""
        return [(self._face(track), track.has_frozen) for track in tracks if self._has_lasted(track.scores)]

    def _face(self, track: Track) -> Face:
        score, seen = track.scores.lowest, (track.first_seen, track.last_seen)
        return Face(track.worst.box, score, verdict_for(score, self._threshold), seen, track.hints.overall)

    def _absence(self) -> str:
        if not self.looks:
            return "there is no frame that is not blank"
        found = f"{self._looks_with_face} of {self.looks} frames had a face to judge"
        needed = (
            f"a video needs {_MIN_FRAMES}" if self._looks_with_face < _MIN_FRAMES else "only for a moment"
        )
        return "; ".join([f"{found}, and {needed}", *(cause for cause, _ in self._absences.most_common(1))])
