"""The evidence on a check's person from the moment that they face the camera, and their best frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iadg.faces.head import Head
from iadg.inference.barring import barring
from iadg.inference.check.head_tracker import HeadTracker
from iadg.inference.check.view import Sight
from iadg.inference.findings import Finding
from iadg.inference.results import Face
from iadg.inference.temporal.attacks import POOR_VIEW_SHARE
from iadg.inference.temporal.evidence import MAX_SAMPLE_WEIGHT, Track
from iadg.inference.temporal.frozen import FROZEN_SECONDS
from iadg.inference.temporal.sampler import SampledFrame

FROZEN = f"the face does not change for over {FROZEN_SECONDS:g} s, as when a camera freezes"
LOW_SCORE = "the face looks like a print or a screen"

EVIDENCE_SECONDS = 1.2
"""A verdict from the scores needs this many seconds of them."""


class Observation(NamedTuple):
    """A frame that shows the check's person, and nobody else."""

    pixels: np.ndarray
    """The frame in which `head` lies: not mirrored, and stretched back if it was squeezed."""
    seconds: float
    """Since the check's first frame."""
    head: Head
    face: Face | None
    """Their scored face, if this frame was sampled."""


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
        self.track.add(face, sample)
        if counts:
            self.track.count(face, min(sample.length, MAX_SAMPLE_WEIGHT))

    def keep_if_best(self, head: Head, face: Face, pixels: np.ndarray) -> None:
        rank = self._rank(head, face)
        if self.tracker.is_straight(head) and rank > self._best_rank:
            self.best_frame, self.best_face, self._best_rank = pixels.copy(), face, rank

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
