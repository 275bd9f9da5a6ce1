"""The evidence on a check's person from the moment that they face the camera, and their best frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iadg.faces.head import Head
from iadg.inference.barring import barring
from iadg.inference.check.head_tracker import HeadTracker
from iadg.inference.check.light.tint import skin_colour
from iadg.inference.check.view import Sight
from iadg.inference.findings import Finding
from iadg.inference.results import Face
from iadg.inference.temporal.attacks import POOR_VIEW_SHARE
from iadg.inference.temporal.evidence import MAX_SAMPLE_WEIGHT, Track
from iadg.inference.temporal.frozen import CHANGE_SECONDS, FROZEN_SECONDS, Stillness
from iadg.inference.temporal.sampler import SAMPLE_SECONDS, SampledFrame

FROZEN = f"the face does not change for over {FROZEN_SECONDS:g} s, as when a camera freezes"
LOW_SCORE = "the face looks like a print or a screen"

EVIDENCE_SECONDS = 1.2
"""A verdict from the scores needs this many seconds of them."""
# Without turns, a live verdict needs this many.
_PASSIVE_SECONDS = 2.0


class Observation(NamedTuple):
    """A frame that shows the check's person, and nobody else."""

    pixels: np.ndarray
    """The frame in which `head` lies: not mirrored, and stretched back if it was squeezed."""
    seconds: float
    """Since the check's first frame."""
    head: Head
    face: Face | None
    """Their scored face, if this frame was sampled."""
    frame: np.ndarray
    """The frame in which `face` lies: not mirrored, and never stretched."""


class Attempt:
    """`expects_turns` says that the person will be asked to turn their head."""

    def __init__(
        self, sight: Sight, face: Face, sample: SampledFrame, threshold: float, expects_turns: bool
    ) -> None:
        self.tracker = HeadTracker(sight, sample.frame)
        self.track = Track(face, sample)
        self.threshold, self.expects_turns = threshold, expects_turns
        self.best_frame, self.best_face = sample.frame.pixels.copy(), face
        self._best_rank = self._rank(sight.head, face)
        self.needed_seconds = EVIDENCE_SECONDS if expects_turns else _PASSIVE_SECONDS
        # The face's own colour, for as long as the screen's colours may be on it.
        self._own_colour: np.ndarray | None = None
        self.add(sight.head, face, sample)

    @property
    def spoof_reason(self) -> str | None:
        scores = self.track.scores
        if self.track.frozen_at is not None:
            return FROZEN
        return LOW_SCORE if scores.seconds >= EVIDENCE_SECONDS and scores.lowest < self.threshold else None

    @property
    def finding(self) -> Finding:
        """The lowest score that lasted, with the face where the best frame shows it."""
        score = self.track.scores.lowest
        return Finding((replace(self.best_face, score=score),), score, hints=self.best_face.hints)

    def add(self, head: Head | None, face: Face, sample: SampledFrame) -> None:
        """Takes the face at the person's place in each sample. `head` is None unless it is surely theirs."""
        is_well_seen = head is not None and self.is_frontal(head) and not barring(face.hints)
        counts = is_well_seen or (self.fails_even_turned(face) and self.tracker.is_level(self.tracker.latest))
        if self._own_colour is None:
            self.track.add(face, sample)
        else:  # changing light would make a frozen picture seem to move, or a calm person seem to loop
            self.track.latest = face
        if counts:
            self.track.count(face, min(sample.length, MAX_SAMPLE_WEIGHT))

    def keep_if_best(self, head: Head, face: Face, pixels: np.ndarray) -> None:
        rank = self._rank(head, face)
        if self._own_colour is None and self.tracker.is_straight(head) and rank > self._best_rank:
            self.best_frame, self.best_face, self._best_rank = pixels.copy(), face, rank

    def looks_live(self, seen: Observation) -> bool:
        """Whether the person faces the camera with enough live scores, in a picture that is moving."""
        return (
            seen.face is not None
            and self.is_frontal(seen.head)
            and self.track.scores.seconds >= self.needed_seconds
            and min(seen.face.score, self.best_face.score) >= self.threshold
            and self.track.stillness.changed_within(CHANGE_SECONDS)
        )

    def begin_colours(self, seen: Observation) -> None:
        """Until `end_colours`, scores still count, but no frame is the best one or shows movement."""
        self._own_colour = skin_colour(seen.pixels, seen.head)

    def end_colours(self, frame: np.ndarray, face: Face) -> None:
        """Takes the first sample that is free of them. Movement has to be seen anew from there."""
        self._own_colour, self.track.stillness = None, Stillness(frame, face.box)
        # A white balance that is still settling looks like sensor noise for a sample or two. After a sample
        # without noise, only a shift or a whole run of noisy samples counts as movement.
        for length in (SAMPLE_SECONDS, 0):
            self.track.stillness.add(frame, face.box, length)

    def gains_against_tint(self, head: Head | None, view: np.ndarray) -> np.ndarray | None:
        """What gives the face its own colour back. A model may take a strongly tinted face for a screen."""
        if self._own_colour is None or head is None:
            return None
        return self._own_colour / skin_colour(view, head)

    def is_frontal(self, head: Head) -> bool:
        """Whether a score at this pose counts in full. Without turns, every score does."""
        return not self.expects_turns or self.tracker.is_nearly_straight(head)

    def fails_even_turned(self, face: Face) -> bool:
        return face.score < POOR_VIEW_SHARE * self.threshold

    def _rank(self, head: Head, face: Face) -> tuple[bool, int, bool, float]:
        """Live, then with the fewest hints, then with open eyes, then facing the camera most squarely."""
        return (
            face.score >= self.threshold,
            -len(face.hints),
            head.has_open_eyes,
            -abs(head.yaw) - abs(head.pitch) / 2,
        )
