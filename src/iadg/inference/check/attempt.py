"""A check from the moment that its person faces the camera: the turns, the evidence and the best frame."""

from dataclasses import replace

import numpy as np

from iadg.faces.head import Head
from iadg.inference.check.head_tracker import Subject
from iadg.inference.check.turns import Prompt, Turn
from iadg.inference.findings import Finding
from iadg.inference.results import Face
from iadg.inference.temporal.evidence import HEAVIEST_LOOK, Track
from iadg.inference.temporal.frozen import CHANGE_SECONDS, FROZEN_SECONDS
from iadg.inference.temporal.sampler import SampledFrame

FROZEN = f"the face does not change for over {FROZEN_SECONDS:g} s, as when a camera freezes"
LOW_SCORE = "the face looks like a print or a screen"
WRONG_WAY = "the head turned the wrong way"

# Seconds of scores that a live verdict needs, with turns and without.
_EVIDENCE_SECONDS, _PASSIVE_SECONDS = 1.2, 2.0
# The model knows turned faces less well, so their scores count only under this share of the threshold.
_PLAIN_ATTACK = 0.25
# After a pause this long, a turn starts again from looking straight.
_PAUSE_SECONDS = 1.0


class Attempt:
    def __init__(
        self, prompts: tuple[Prompt, ...], threshold: float, head: Head, face: Face, look: SampledFrame
    ) -> None:
        self.subject = Subject(head, look.frame)
        self.track = Track(face, look)
        self.turn: Turn | None = None
        """The turn under way. None until the person has looked straight after the one before."""
        self.turns_done = 0
        self.has_turned_wrongly = False
        self.best_frame, self._best_face = look.frame.pixels.copy(), face
        self._best_rank = self._rank(head, face, threshold)
        self._prompts, self._threshold = prompts, threshold
        self._needed = _EVIDENCE_SECONDS if prompts else _PASSIVE_SECONDS
        self._moved_at = look.frame.seconds

    @property
    def prompt(self) -> Prompt | None:
        return self.turn.prompt if self.turn and not self.turn.is_shown else None

    @property
    def progress(self) -> float:
        """Each turn is one part, and the passive evidence another."""
        turns = self.turns_done + (self.turn.share * 0.9 if self.turn else 0)
        return (turns + min(self.track.scores.seconds / self._needed, 0.9)) / (len(self._prompts) + 1)

    @property
    def spoof_reason(self) -> str | None:
        scores = self.track.scores
        if self.track.has_frozen:
            return FROZEN
        if scores.seconds >= _EVIDENCE_SECONDS and scores.lowest < self._threshold:
            return LOW_SCORE
        return WRONG_WAY if self.has_turned_wrongly else None

    @property
    def finding(self) -> Finding:
        """The passive evidence, with the face where the best frame shows it."""
        score = self.track.scores.lowest
        return Finding((replace(self._best_face, score=score),), score, hints=self._best_face.hints)

    def shows_turn(self, head: Head, pixels: np.ndarray) -> bool:
        return self.turn is not None and not self.turn.is_shown and self.turn.is_made_by(head, pixels)

    def judge(self, head: Head | None, face: Face, look: SampledFrame) -> None:
        """Takes each look at the person's place. `head` is None unless it is surely theirs."""
        subject = self.subject
        in_full = head is not None and (not self._prompts or subject.is_nearly_straight(head))
        counts = in_full or (self._is_plain_attack(face) and subject.is_level(subject.latest))
        self.track.add(face, look, min(look.length, HEAVIEST_LOOK) if counts else 0)

    def keep_if_best(self, head: Head, face: Face, pixels: np.ndarray) -> None:
        rank = self._rank(head, face, self._threshold)
        if self.subject.is_straight(head) and rank > self._best_rank:
            self.best_frame, self._best_face, self._best_rank = pixels.copy(), face, rank

    def move(self, head: Head, now: float, turned: Face | None) -> None:
        """Takes their head in each frame that shows them alone. `turned` is its face if `shows_turn`."""
        pause, self._moved_at = now - self._moved_at, now
        if pause > _PAUSE_SECONDS:
            self.turn = None
        if self.turn:
            self.turn.add(head, self.subject.interval)
            self.turn.is_shown |= turned is not None and not self._is_plain_attack(turned)
            if self.turn.is_done:
                self.turn, self.turns_done = None, self.turns_done + 1
            else:
                self.has_turned_wrongly |= self.turn.is_wrong_way(head)
                # Neither the way there nor the way back showed the poses between, so it is asked for again.
                self.turn.is_shown &= not self.subject.is_straight(head)
        elif self.turns_done < len(self._prompts) and self.subject.is_straight(head):
            self.turn = Turn(self._prompts[self.turns_done], self.subject.first)

    def is_passed(self, head: Head, face: Face) -> bool:
        """Whether this look, of the person alone, leaves nothing to wait for."""
        return (
            self.turns_done == len(self._prompts)
            and (not self._prompts or self.subject.is_nearly_straight(head))
            and self.track.scores.seconds >= self._needed
            and min(face.score, self._best_face.score) >= self._threshold
            and self.track.stillness.changed_within(CHANGE_SECONDS)
        )

    def _is_plain_attack(self, face: Face) -> bool:
        return face.score < _PLAIN_ATTACK * self._threshold

    @staticmethod
    def _rank(head: Head, face: Face, threshold: float) -> tuple[bool, int, bool, float]:
        """Live, then with the fewest hints, then with open eyes, then facing the camera most squarely."""
        return (
            face.score >= threshold,
            -len(face.hints),
            head.has_open_eyes,
            -abs(head.yaw) - abs(head.pitch) / 2,
        )
