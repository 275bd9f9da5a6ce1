"""The phases of a check: `Opening`, and then each `Phase` that `phases_of` lists."""

import math
from abc import ABC, abstractmethod

import numpy as np

from iadg.faces.head import Head
from iadg.faces.hints import Hint
from iadg.inference.barring import barring
from iadg.inference.check.attempt import Attempt, Observation
from iadg.inference.check.light import LightChallenge, LightStep
from iadg.inference.check.turns import Prompt, Turn
from iadg.inference.results import Face

WRONG_WAY = "the head turned the wrong way"
FLAT_LIGHT = "the colours were reflected as by glass or a flat picture, and not as by a face in a room"
LIGHT_NOT_SEEN = "the screen's colours did not show on the face"

# To begin, the head is within these degrees of yaw and pitch for this long.
_FACING, _SETTLE_SECONDS = (15, 30), 0.3
# Someone who is asked for no turn may be unable to face the camera squarely.
_PASSIVE_FACING = (35, 35)
# After a pause this long, a turn starts again from looking straight.
_PAUSE_SECONDS = 1.0
# Most people have passed by now. The others are told what would help, while the colours go on.
_SLOW_LIGHT_SECONDS = 5.0
# The last colour is out of the frames this long after the measured lag.
_FADE_SECONDS = 0.25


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
    no_face_reason: str | None = None
    """Once it is set, the check ends as `no_face`."""
    needs_good_picture = False
    """Whether it waits a while for hints to clear, since the check cannot start again after it."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @abstractmethod
    def update(self, seen: Observation) -> bool:
        """Takes each frame that shows the person alone, and says whether the phase is done."""

    def miss(self, pixels: np.ndarray, seconds: float) -> None:  # noqa: B027
        """Takes each of the other frames."""

    @property
    @abstractmethod
    def progress(self) -> float:
        """From 0 to `parts`. Its whole number counts the parts that have passed."""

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


class Light(Phase):
    """The face is lit by the screen's colours.

    They begin when the check would have passed without them, so they take nothing from its other rules.
    """

    needs_good_picture = True

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._challenge = LightChallenge()
        self.step = LightStep(None, 0.0)
        self._begun_at, self._ended_at, self._now = math.inf, math.inf, 0.0
        self._is_turned = False

    @property
    def has_begun(self) -> bool:
        return self._begun_at < math.inf

    @property
    def is_unanswered(self) -> bool:
        return self.has_begun and self.step.outcome in ("undecided", "not_seen")

    @property
    def progress(self) -> float:
        return 1 if self.step.outcome == "passed" else 0.9 * self.step.progress

    @property
    def hints(self) -> tuple[Hint, ...]:
        if not self.is_unanswered:
            return ()
        if self._is_turned:
            return ("turned_away",)
        return ("light_not_seen",) if self._now - self._begun_at >= _SLOW_LIGHT_SECONDS else ()

    @property
    def awaited(self) -> str:
        return LIGHT_NOT_SEEN if self.is_unanswered else super().awaited

    def update(self, seen: Observation) -> bool:
        # A turned head is compared less strictly with the first, so another person's could answer.
        self._is_turned = not self._attempt.tracker.is_straight(seen.head)
        if not self.has_begun:
            if self._is_turned or not self._attempt.looks_live(seen):
                return False
            self._begun_at = seen.seconds
            self._attempt.begin_colours(seen)
        self._take(seen.pixels, None if self._is_turned else seen.head, seen.seconds)
        if seen.face is None or not self._has_faded:
            return False
        self._attempt.end_colours(seen.frame, seen.face)
        return True

    def miss(self, pixels: np.ndarray, seconds: float) -> None:
        if self.has_begun:
            self._take(pixels, None, seconds)

    def report_delay(self, seconds: float) -> None:
        self._challenge.report_delay(seconds)
        if self._ended_at == self._now:
            self._ended_at += seconds

    @property
    def _has_faded(self) -> bool:
        response = self.step.response if self.step.outcome == "passed" else None
        return response is not None and self._now >= self._ended_at + response.lag + _FADE_SECONDS

    def _take(self, pixels: np.ndarray, head: Head | None, seconds: float) -> None:
        self._now, self.step = seconds, self._challenge.update(pixels, head, seconds)
        if self.step.colour is None:
            self._ended_at = seconds if self._ended_at == math.inf else self._ended_at
        self.spoof_reason = FLAT_LIGHT if self.step.outcome == "flat" else None
        self.no_face_reason = LIGHT_NOT_SEEN if self.step.outcome == "not_seen" else None


class End(Phase):
    """The person looks at the camera until there are enough scores, and the picture is moving."""

    needs_good_picture = True

    @property
    def progress(self) -> float:
        return min(self._attempt.track.scores.seconds / self._attempt.needed_seconds, 0.9)

    def update(self, seen: Observation) -> bool:
        return self._attempt.looks_live(seen)


def phases_of(attempt: Attempt, prompts: tuple[Prompt, ...], light: Light | None) -> list[Phase]:
    """What follows the opening, in order."""
    return [*([Turns(attempt, prompts)] if prompts else []), *([light] if light else []), End(attempt)]
