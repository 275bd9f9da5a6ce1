"""The phases of a check: `Opening`, and then each `Phase` that `phases_of` lists."""

import math
from abc import ABC, abstractmethod

import numpy as np

from iadg.faces.head import Head
from iadg.faces.hints import Hint
from iadg.inference.barring import barring
from iadg.inference.check.attempt import EVIDENCE_SECONDS, Attempt, Observation
from iadg.inference.check.turns import Prompt, Turn
from iadg.inference.results import Face
from iadg.inference.temporal.frozen import CHANGE_SECONDS

WRONG_WAY = "the head turned the wrong way"

# To begin, the head is within these degrees of yaw and pitch for this long.
_FACING, _SETTLE_SECONDS = (15, 30), 0.3
# Someone who is asked for no turn may be unable to face the camera squarely.
_PASSIVE_FACING = (35, 35)
# After a pause this long, a turn starts again from looking straight.
_PAUSE_SECONDS = 1.0
# Without turns, a live verdict needs this many seconds of scores.
_PASSIVE_SECONDS = 2.0


class Opening:
    """Waits for one person to face the camera. It comes before there is an `Attempt`."""

    def __init__(self, threshold: float, expects_turns: bool) -> None:
        self._threshold = threshold
        self._limits = _FACING if expects_turns else _PASSIVE_FACING
        self._facing_since = math.inf

    def is_facing(self, head: Head) -> bool:
        return abs(head.yaw) <= self._limits[0] and abs(head.pitch) <= self._limits[1]

    def restart(self) -> None:
        self._facing_since = math.inf

    def is_ready(self, face: Face, now: float) -> bool:
        """Takes each sample in which one person faces the camera, and says whether to begin with it."""
        self._facing_since = math.inf if barring(face.hints) else min(self._facing_since, now)
        # In a poor picture a low score may be the picture's fault.
        is_usable = not face.hints or face.score >= self._threshold
        return is_usable and now - self._facing_since >= _SETTLE_SECONDS


class Phase(ABC):
    """One thing that the person has to do. The check gives it frames until it is done."""

    parts = 1
    """Its share of the check's progress."""
    spoof_reason: str | None = None
    """Once it is set, the check ends as a spoof."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @abstractmethod
    def update(self, seen: Observation) -> bool:
        """Takes each frame that shows the person alone, and says whether the phase is done."""

    @property
    @abstractmethod
    def progress(self) -> float:
        """From 0 to `parts`."""

    @property
    def prompt(self) -> Prompt | None:
        return None

    @property
    def hints(self) -> tuple[Hint, ...]:
        return ()

    @property
    def awaited(self) -> str:
        """What was missing, if time runs out now."""
        return "the person did not look at the camera for long enough"

    def needs_score(self, head: Head, pixels: np.ndarray) -> bool:
        """Whether this frame must be scored, though no sample is due. It is asked before `update`."""
        return False


class Turns(Phase):
    """The head turns to each side that is asked for, from looking straight."""

    def __init__(self, attempt: Attempt, prompts: tuple[Prompt, ...]) -> None:
        super().__init__(attempt)
        self._prompts, self.parts = prompts, len(prompts)
        self._done = 0
        # None until the person has looked straight after the turn before.
        self._turn: Turn | None = None
        self._turned_head: Head | None = None
        self._updated_at = math.inf

    @property
    def progress(self) -> float:
        return self._done + (self._turn.share * 0.9 if self._turn else 0)

    @property
    def prompt(self) -> Prompt | None:
        return self._turn.prompt if self._turn and not self._turn.is_shown else None

    @property
    def hints(self) -> tuple[Hint, ...]:
        return ("turn_further",) if self._turn and self._turn.falls_short else ()

    @property
    def awaited(self) -> str:
        if self._turn is None:
            return super().awaited
        return f"the head did not {self._turn.prompt.replace('_', ' ')} far and smoothly enough"

    def needs_score(self, head: Head, pixels: np.ndarray) -> bool:
        """The frame that makes a turn is always scored, so that it cannot come from elsewhere."""
        turn = self._turn
        is_turned = turn is not None and not turn.is_shown and turn.is_made_by(head, pixels)
        self._turned_head = head if is_turned else None
        return is_turned

    def update(self, seen: Observation) -> bool:
        tracker, head = self._attempt.tracker, seen.head
        if seen.seconds - self._updated_at > _PAUSE_SECONDS:
            self._turn = None
        self._updated_at, turn = seen.seconds, self._turn
        if turn is None:
            if tracker.is_straight(head):
                self._turn = Turn(self._prompts[self._done], tracker.first)
            return False

        turn.add(head, tracker.interval)
        if head is self._turned_head and seen.face is not None:
            turn.is_shown |= not self._attempt.fails_even_turned(seen.face)
        if turn.is_done:
            self._turn, self._done = None, self._done + 1
        elif turn.is_wrong_way(head):
            self.spoof_reason = WRONG_WAY
        elif tracker.is_straight(head):
            # Neither the way there nor the way back showed the poses between, so it is asked for again.
            turn.is_shown = False
        return self._done == len(self._prompts)


class End(Phase):
    """The person looks at the camera until there are enough scores, and the picture is moving."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._needed = EVIDENCE_SECONDS if attempt.expects_turns else _PASSIVE_SECONDS

    @property
    def progress(self) -> float:
        return min(self._attempt.track.scores.seconds / self._needed, 0.9)

    def update(self, seen: Observation) -> bool:
        attempt = self._attempt
        return (
            seen.face is not None
            and attempt.is_frontal(seen.head)
            and attempt.track.scores.seconds >= self._needed
            and min(seen.face.score, attempt.best_face.score) >= attempt.threshold
            and attempt.track.stillness.changed_within(CHANGE_SECONDS)
        )


def phases_of(attempt: Attempt, prompts: tuple[Prompt, ...]) -> list[Phase]:
    """What follows the opening, in order."""
    return [*([Turns(attempt, prompts)] if prompts else []), End(attempt)]
