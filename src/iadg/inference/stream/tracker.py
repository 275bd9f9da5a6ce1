"""Follows people through a running camera's frames: which frames to score, and whose each face is."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from iadg.faces import Box
from iadg.inference.arguments import check_face_rule
from iadg.inference.findings import Finding
from iadg.inference.frame import Finder, NotAScoreError
from iadg.inference.results import Face
from iadg.inference.stream.person import SUDDEN, TrackedPerson
from iadg.inference.temporal.appearance import appearance, rescaled
from iadg.inference.temporal.attacks import AttackMemory
from iadg.inference.temporal.clock import Clock
from iadg.inference.temporal.evidence import Hints, faces_apart, paired
from iadg.inference.temporal.follower import FaceFollower
from iadg.inference.temporal.sampler import SampledFrame, Sampler

# However much people move, that alone has at most 12 faces scored in a second.
_SOONEST_SAMPLE = 0.08
_MAX_UNSEEN = 16
_SAME_BOX = 0.25


class PersonTracker:
    """Takes every frame, and scores those that it needs. It keeps none of them."""

    def __init__(self, model: Finder, face: str = "all") -> None:
        check_face_rule(face)
        self._model, self._face = model, face
        self.clock = Clock()
        self.hints = Hints()
        """Of the whole picture."""
        self.shown: list[TrackedPerson] = []
        """The people in the latest frame, in the order of their faces or of the caller's boxes."""
        self.error: str | None = None
        self._known: list[TrackedPerson] = []
        self._ids, self._sampler = count(1), Sampler()
        self._attacks = AttackMemory(model.info.threshold)
        self._follower = FaceFollower(model, face, SUDDEN)
        self._boxes: Sequence[Box] | None = None
        self._shape: tuple[int, ...] | None = None

    def see(self, pixels: np.ndarray, seconds: float, boxes: Sequence[Box] | None) -> None:
        self.clock.tick(seconds)
        if self.clock.has_stalled:
            self.start_over()
        self._forget()
        for person in self._known:
            person.watch(pixels)
        now, until = self.clock.playback_time, self.clock.playback_time + self.clock.step
        is_due = self._sampler.advance(self.clock.step) or self._follower.expires_before(until)
        is_urgent = self._needs_sample_now(pixels, boxes)
        if not (is_due or is_urgent or self._needs_sample_soon()):
            return
        if is_urgent or any(person.was_missed for person in self.shown):
            self._follower.forget()
        self._boxes, self._shape = boxes, pixels.shape
        try:
            found, self.error = self._follower.find(pixels, boxes, now, until, self._is_settled), None
        except NotAScoreError as error:
            found, self.error = Finding(), str(error)
            self.start_over()
        self._follow(found, self._sampler.take(pixels, now))

    def start_over(self) -> None:
        """Nobody is live until new frames have shown it."""
        self._follower.forget()
        for person in self._known:
            person.state.start_over(self.clock.caller_time)

    def _forget(self) -> None:
        now = self.clock.playback_time
        kept = [
            each
            for each in self._known
            if not each.track.is_forgotten(now) or self._attacks.awaits(each.track)
        ]
        self.shown = [person for person in self.shown if person in kept]
        unseen = [person for person in kept if not person.is_shown]
        unseen.sort(key=lambda person: (person.state.verdict != "undecided", person.track.last_seen))
        self._known = self.shown + unseen[-_MAX_UNSEEN:]

    def _is_settled(self, face: Face) -> bool:
        return any(person.track.latest is face and person.is_settled for person in self.shown)

    def _needs_sample_now(self, pixels: np.ndarray, boxes: Sequence[Box] | None) -> bool:
        if self._shape is None or not self._has_same_boxes(pixels, boxes, self._shape):
            return True
        return any(person.needs_sample_now for person in self._known)

    def _needs_sample_soon(self) -> bool:
        rest = self.clock.playback_time - self._sampler.sampled_at
        has_rested = rest >= _SOONEST_SAMPLE * max(1, len(self.shown))
        return has_rested and any(person.needs_sample_soon for person in self._known)

    def _has_same_boxes(
        self, pixels: np.ndarray, boxes: Sequence[Box] | None, shape: tuple[int, ...]
    ) -> bool:
        if boxes is None or self._boxes is None:
            return boxes is self._boxes
        return len(boxes) == len(self._boxes) and all(
            _is_same_box(rescaled(before, shape, pixels.shape), box)
            for before, box in zip(self._boxes, boxes, strict=True)
        )

    def _follow(self, found: Finding, sample: SampledFrame) -> None:
        pixels, threshold = sample.frame.pixels, self._model.info.threshold
        seen = {face: appearance(pixels, face.box) for face in found.faces}
        owners = paired(self._known, found.faces, lambda person, face: person.cost(face, seen[face], pixels))
        unmatched = [person for person in self.shown if person not in owners]
        pairs = [
            (face, owner)
            for face, owner in zip(found.faces, owners, strict=True)
            if owner or not self._is_stray_profile(face, unmatched, pixels)
        ]
        self.shown = []
        for face, owner in pairs:
            self.shown.append(owner or TrackedPerson(next(self._ids), face, sample, threshold, self.clock))
            self.shown[-1].see(face, sample)
        self._attacks.add([person.track for person in self.shown], found.unjudged, sample)
        for person in self.shown:
            if (score := self._attacks.score_of(person.track)) is not None:
                person.state.mark_attack(score)

        missed = [person for person in self._known if person not in self.shown]
        # The caller's boxes, and the rule `largest`, have already said who is in the frame.
        is_settled = self._boxes is not None or (self._face == "largest" and bool(pairs))
        for person in missed:
            is_displaced = any(person.overlaps(face.box, pixels) for face, _ in pairs)
            person.miss(may_stay=not is_settled and not is_displaced)
        self._known = self.shown + missed
        self.shown += [person for person in missed if person.is_shown]
        self.hints.add(found.hints, sample.length)

    def _is_stray_profile(self, face: Face, unmatched: list[TrackedPerson], pixels: np.ndarray) -> bool:
        """A head in profile gets erratic boxes. One on a known person counts as a miss, not as a newcomer."""
        is_profile = self._boxes is None and bool(face) and "turned_away" in face.hints
        return is_profile and any(person.overlaps(face.box, pixels) for person in unmatched)


def _is_same_box(before: Box, now: Box) -> bool:
    return before == now or (
        abs(before.side - now.side) < _SAME_BOX * now.side and faces_apart(before, now) < _SAME_BOX
    )
