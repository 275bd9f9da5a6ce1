"""Who was clearly an attack. They stay one while in view, whatever they score later.

An attack scores best when it is held so close that its edges leave the picture, so a later score is no
reason to forget an earlier one.
"""

import math
from collections.abc import Sequence

import numpy as np

from iadg.faces.head import Head, find_head, least_likeness
from iadg.inference.barring import barring
from iadg.inference.results import Face
from iadg.inference.temporal.evidence import (
    FORGET_SECONDS,
    LASTING_SECONDS,
    MAX_SAMPLE_WEIGHT,
    Scores,
    Track,
    faces_apart,
    is_well_posed,
)
from iadg.inference.temporal.sampler import SampledFrame

# These are shares of the threshold, so that they hold for any model. An attack is clear once a score under
# the first has lasted, or scores have been under the second for 2 s more than they were above it.
_CLEAR_SHARE, _LOW_SHARE, _LOW_SECONDS = 0.5, 0.75, 2.0
POOR_VIEW_SHARE = 0.25
"""In a view that the model judges less well, a score counts only under this share of the threshold."""
# An attack's head is remembered once for each of these steps of yaw.
_POSE_DEGREES = 15
# Only this share of the angle between two heads excuses a lower likeness, or strangers would match.
_ANGLE_SHARE = 0.4
_MAX_RECORDS = 64


class _Record:
    def __init__(self) -> None:
        self.attack_score: float | None = None
        self.heads: dict[int, Head] = {}
        self.scores = Scores()
        self.low_seconds = self.live_seconds = 0.0
        # Counted in samples, so that a stall is no time out of view.
        self.seen_seconds = self.unseen_seconds = 0.0
        self.unseen_at: Face | None = None

    def resembles(self, head: Head) -> bool:
        known = min(self.heads.values(), key=head.angle_to)
        return head.likeness(known) >= least_likeness(_ANGLE_SHARE * head.angle_to(known))


class AttackMemory:
    """Marks tracks as attacks, and marks again an attack that comes back as a new track."""

    def __init__(self, threshold: float, forgets: bool = True) -> None:
        """Unless it `forgets`, an attack is known again however long it was out of view."""
        self._threshold = threshold
        self._memory_seconds = FORGET_SECONDS if forgets else math.inf
        self._records: dict[Track, _Record] = {}

    def score_of(self, track: Track) -> float | None:
        """The score that made the track clearly an attack, or None if it is not."""
        record = self._records.get(track)
        return record.attack_score if record else None

    def awaits(self, track: Track) -> bool:
        """Whether the track is an attack that has been out of view too briefly to be forgotten."""
        return (
            self.score_of(track) is not None and self._records[track].unseen_seconds <= self._memory_seconds
        )

    def add(self, tracks: Sequence[Track], unjudged: Sequence[Face], sample: SampledFrame) -> None:
        """Takes each sample, with the tracks that have a face in it and the faces that were not scored."""
        for track, record in self._records.items():
            if track not in tracks:
                self._miss(record, record.unseen_at or track.latest, unjudged, sample.length)
        for track in tracks:
            self._see(track, self._records.setdefault(track, _Record()), sample)
        # One that came back at the last moment is compared for as long again.
        kept = [pair for pair in self._records.items() if pair[1].unseen_seconds <= 2 * self._memory_seconds]
        kept.sort(key=lambda pair: (pair[1].attack_score is None, pair[1].unseen_seconds))
        self._records = dict(kept[: max(_MAX_RECORDS, 2 * len(tracks))])

    def _miss(self, record: _Record, last: Face, unjudged: Sequence[Face], seconds: float) -> None:
        """A face that is too small or on its side is still in view."""
        nearby = [face for face in unjudged if faces_apart(face.box, last.box) < 1]
        record.unseen_at = nearby[0] if nearby else last
        record.unseen_seconds += 0 if nearby else seconds

    def _see(self, track: Track, record: _Record, sample: SampledFrame) -> None:
        face, pixels = track.latest, sample.frame.pixels
        record.unseen_seconds, record.unseen_at = 0.0, None
        record.seen_seconds += sample.length
        if record.attack_score is None:
            self._weigh(record, face, min(sample.length, MAX_SAMPLE_WEIGHT))
        missing = self._missing_before(track, record) if record.attack_score is None else []
        is_low = record.attack_score is not None or face.score < _CLEAR_SHARE * self._threshold
        if (missing or is_low) and (head := _head_of(face, pixels)):
            if match := next((attack for attack in missing if attack.resembles(head)), None):
                record.attack_score, record.heads = match.attack_score, dict(match.heads)
            if is_low:
                record.heads[round(head.yaw / _POSE_DEGREES)] = head

    def _weigh(self, record: _Record, face: Face, weight: float) -> None:
        is_good_view = is_well_posed(face) and not barring(face.hints)
        if is_good_view and face.score >= self._threshold:
            record.live_seconds += weight
        # Someone who scored live in a good view may score anything in a poor one.
        is_damning = face.score < POOR_VIEW_SHARE * self._threshold and record.live_seconds < LASTING_SECONDS
        if not (is_good_view or is_damning):
            return
        record.scores.add(face.score, weight)
        is_low = face.score < _LOW_SHARE * self._threshold
        record.low_seconds = max(0, record.low_seconds + (weight if is_low else -weight))
        if record.scores.lasting < _CLEAR_SHARE * self._threshold or record.low_seconds >= _LOW_SECONDS:
            record.attack_score = min(record.scores.lowest, face.score)

    def _missing_before(self, track: Track, record: _Record) -> list[_Record]:
        """The attacks that left the view shortly before this track began."""
        return [
            attack
            for old, attack in self._records.items()
            if attack.attack_score is not None
            and attack.heads
            and old.last_seen < track.first_seen
            and attack.unseen_seconds - record.seen_seconds <= self._memory_seconds
        ]


def _head_of(face: Face, pixels: np.ndarray) -> Head | None:
    detection = face.detection
    return find_head(pixels, detection.box, detection.roll) if detection else None
