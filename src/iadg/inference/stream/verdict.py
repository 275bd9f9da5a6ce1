"""The stream rule: one person's verdict from moment to moment, read from the evidence on them."""

import math
from typing import Literal

from iadg.inference.barring import barring
from iadg.inference.temporal.evidence import LASTING_SECONDS, Track
from iadg.inference.temporal.frozen import CHANGE_SECONDS

StreamVerdict = Literal["live", "spoof", "undecided"]

# A newcomer is live after 1 s if no score was low, or after 1.5 s if no low score lasted.
_CLEAN_SECONDS, _SETTLED_SECONDS = 1.0, 1.5
_DOUBT_SECONDS = 0.5
_RECOVERY_SECONDS = 2.5
_ROUNDING = 0.003


class VerdictState:
    """`now` is a clock's `caller_time` seconds throughout."""

    def __init__(self, track: Track, threshold: float, now: float) -> None:
        self._track, self._threshold = track, threshold
        self.verdict: StreamVerdict = "undecided"
        self._spoof_score = 0.0
        self.is_attack = False
        """Whether the verdict is `spoof` for good."""
        self.start_over(now)

    @property
    def score(self) -> float:
        """The lowest recent score that lasted. A spoof keeps the score that made it one."""
        return self._spoof_score if self.verdict == "spoof" else self._track.scores.recent

    def start_over(self, now: float) -> None:
        """What was seen until now no longer speaks for this person. A spoof stays one."""
        self.is_doubted = False
        if self.verdict == "spoof":
            self._wait(now, _RECOVERY_SECONDS, _RECOVERY_SECONDS)
        else:
            self.verdict = "undecided"
            self._wait(now, _CLEAN_SECONDS, _SETTLED_SECONDS)

    def doubt(self, now: float) -> None:
        """Withholds `live` for a moment, after a low score that may be someone else's."""
        self.verdict, self.is_doubted = "undecided", True
        self._wait(now, _DOUBT_SECONDS, _SETTLED_SECONDS)

    def mark_attack(self, score: float) -> None:
        self.verdict, self._spoof_score, self.is_attack, self.is_doubted = "spoof", score, True, False

    def admit(self) -> None:
        self.verdict, self.is_doubted = "live", False

    def judge(self, now: float) -> None:
        """After each sample that shows the person."""
        track, threshold = self._track, self._threshold
        is_frozen = track.stillness.is_frozen
        if self.is_attack:
            return
        if is_frozen or track.scores.lasting < threshold:
            self.verdict, self._spoof_score = "spoof", 0.0 if is_frozen else track.scores.lasting
            self.start_over(now)
        elif barring(track.latest.hints):
            self.start_over(now)
        elif track.latest.score < threshold:
            self._clean_at = now + _DOUBT_SECONDS if self.is_doubted else math.inf
        elif self._has_earned_live(now):
            self.admit()

    def _wait(self, now: float, clean: float, settled: float) -> None:
        self._clean_at, self._settled_at = now + clean, now + settled

    def _has_earned_live(self, now: float) -> bool:
        return (
            now + _ROUNDING >= min(self._clean_at, self._settled_at)
            and self._track.scores.seconds >= LASTING_SECONDS  # two frames far apart show too little
            and self._track.scores.recent >= self._threshold
            and self._track.stillness.changed_within(CHANGE_SECONDS)
        )
