"""A guided check: one person, led by hints and prompts to one decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.faces.head import Head, find_head
from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.arguments import checked_boxes, rgb_pixels
from iadg.inference.check.attempt import FROZEN, LOW_SCORE, Attempt
from iadg.inference.check.turns import Prompt, checked_prompts, draw_prompts
from iadg.inference.findings import Finding
from iadg.inference.frame import Finder, NotAScoreError
from iadg.inference.results import Face, Result
from iadg.inference.temporal.evidence import Hints
from iadg.inference.temporal.sampler import (
    JITTER_SECONDS,
    LONGEST_LOOK,
    SampledFrame,
    Schedule,
    checked_seconds,
)
from iadg.media import Frame

__all__ = ["Check", "Prompt", "Step", "draw_prompts"]

# Following a head needs no more than 16 frames a second.
_SOONEST_FRAME = 0.06
# To begin, the head is within these degrees of yaw and pitch for this long.
_FACING, _SETTLE_SECONDS = (15, 30), 0.3
# Someone who is asked for no turn may be unable to face the camera squarely.
_PASSIVE_FACING = (35, 35)
# How long hints alone hold back the first prompt, or the end of a passive check.
_PATIENCE_SECONDS = 3.0
# While the mesh follows a head, looks come at this share of a video's rate: 3.5 a second.
_FOLLOWING_PACE = 0.6
_OF_TURNING = ("turned_away", "blurred")


@dataclass(frozen=True)
class Step:
    prompt: Prompt | None
    """The turn to ask for now. None means "look at the camera"."""
    hints: tuple[Hint, ...]
    progress: float
    """From 0 to 1. It never falls, and is 1 at the end, whatever the result."""
    result: Result | None = None
    """None until the end."""


class Check:
    """For one person, and one thread at a time. Its `seconds` run from the first frame."""

    def __init__(self, finder: Finder, prompts: Sequence[str] | None = None, seconds: float = 30.0) -> None:
        self.prompts = draw_prompts() if prompts is None else checked_prompts(prompts)
        self.seconds = _checked_limit(seconds)
        self._finder, self._threshold = finder, finder.info.threshold
        self._step = Step(None, (), 0.0)
        self._schedule, self._hints = Schedule(), Hints()
        self._found = Finding(absence="no frame came")
        self._attempt: Attempt | None = None
        self._is_tentative = False
        self._start: float | None = None
        # These are seconds since the start.
        self._now = self._looked_at = -_SOONEST_FRAME
        self._facing_since = self._first_begun = math.inf
        self._paced = 0.0

    def update(
        self, frame: np.ndarray, seconds: float, boxes: ArrayLike | None = None, channels: str = "rgb"
    ) -> Step:
        """Give it every frame, not mirrored, with the time at which it was taken."""
        if self._step.result is not None:
            return self._step
        pixels, given, seconds = rgb_pixels(frame, channels), checked_boxes(boxes), checked_seconds(seconds)
        self._start = seconds if self._start is None else self._start
        now = seconds - self._start
        if now < self._now - JITTER_SECONDS:
            raise UsageError(f"frames must be in order of time, but this one is {self._now - now:g} s early")
        if now >= self.seconds and self._now <= 0:
            return self._end(self._no_face("time ran out by the second frame; are the times in seconds?"))
        if now >= self.seconds:
            return self.expire()
        if now - self._now < _SOONEST_FRAME:
            return self._step
        self._paced += (now - self._now) * (_FOLLOWING_PACE if self._attempt else 1)
        self._now = now
        result = None
        try:
            if self._attempt:
                result = self._continue(self._attempt, pixels, given)
            else:
                self._open(pixels, given)
        except NotAScoreError as error:
            result = self._finder.failure(str(error))
        return self._advise() if result is None else self._end(result)

    def expire(self) -> Step:
        """Ends it now as out of time, unless it has ended. For a caller whose frames have stopped coming."""
        if self._step.result is not None:
            return self._step
        return self._end(self._no_face(f"time ran out: {self._awaited()}"))

    def _open(self, pixels: np.ndarray, boxes: list[Box] | None) -> None:
        """Waits for one person to face the camera."""
        if not self._schedule.is_due(self._paced):
            return
        look = self._look(pixels, boxes)
        face = self._found.faces[0] if self._is_alone and self._found.faces else None
        head = None if face is None else _head_of(face, pixels)
        if face is None or head is None or not self._is_facing(head):
            self._facing_since = math.inf
            away = ["turned_away"] if head else []
            self._hints.add(ordered_hints([*self._found.hints, *away]), look.length)
            return
        self._hints.add(self._found.hints, look.length)
        self._facing_since = min(self._facing_since, self._now)
        # In a poor picture a low score may be the picture's fault.
        is_usable = not face.hints or face.score >= self._threshold
        if is_usable and self._now - self._facing_since >= _SETTLE_SECONDS:
            self._begin(head, face, look)

    def _begin(self, head: Head, face: Face, look: SampledFrame) -> None:
        """An attempt on a poor picture is tentative: the person may still move or change the light."""
        self._attempt = Attempt(self.prompts, self._threshold, head, face, look)
        self._attempt.judge(head, face, look)
        self._attempt.move(head, self._now, None)
        self._is_tentative, self._first_begun = bool(face.hints), min(self._first_begun, self._now)

    def _continue(self, attempt: Attempt, pixels: np.ndarray, boxes: list[Box] | None) -> Result | None:
        subject = attempt.subject
        head = None if boxes == [] else subject.find(pixels)
        # The frame that makes a turn is always judged, so that it cannot come from elsewhere.
        shows_turn = head is not None and self._is_alone and attempt.shows_turn(head, pixels)
        look = face = None
        if self._schedule.is_due(self._paced) or shows_turn:
            was_alone = self._is_alone
            look = self._look(pixels, boxes)
            face = subject.face_among(self._found.faces, head)
            if head is None and face is None and was_alone and len(self._found.faces) == 1:
                face = self._found.faces[0]
            head = _head_of(face, pixels) if head is None and face is not None else head
            is_turning = bool(self.prompts) and not subject.is_straight(head or subject.latest)
            # Turning as asked blurs a face and turns it away.
            hints = [hint for hint in self._found.hints if not is_turning or hint not in _OF_TURNING]
            self._hints.add(hints, look.length)
        if head and not self._found.faces and subject.is_nearly_straight(head):
            head = None  # the mesh alone does not make a face that can be judged
        head = head if subject.follow(head, self._now) else None

        if look and face is not None:
            attempt.judge(head, face, look)
        is_passed = False
        if head and self._is_alone:
            attempt.move(head, self._now, face if shows_turn else None)
            if look and face is not None:
                if self._is_tentative and not (face.hints or attempt.turns_done) and self._is_facing(head):
                    self._begin(head, face, look)
                    return None
                attempt.keep_if_best(head, face, pixels)
                is_passed = attempt.is_passed(head, face) and not self._is_held_back
        self._is_tentative &= not attempt.turns_done
        return self._outcome(attempt, is_passed)

    def _outcome(self, attempt: Attempt, is_passed: bool) -> Result | None:
        reason, loss = attempt.spoof_reason, attempt.subject.loss
        if self._is_tentative and (loss or reason == LOW_SCORE) and not attempt.has_turned_wrongly:
            self._attempt, self._facing_since = None, math.inf
            return None
        if reason:
            return self._spoof(attempt, reason)
        if loss:
            return self._no_face(loss)
        if not is_passed:
            return None
        return replace(self._finder.decide(lambda: attempt.finding), best_frame=attempt.best_frame)

    def _look(self, pixels: np.ndarray, boxes: list[Box] | None) -> SampledFrame:
        self._found = self._finder.find(pixels, "all", boxes)
        length, self._looked_at = min(self._now - self._looked_at, LONGEST_LOOK), self._now
        return SampledFrame(Frame(0, self._now, pixels), length)

    @property
    def _is_alone(self) -> bool:
        return "several_faces" not in self._found.hints and len(self._found.faces) < 2

    @property
    def _is_held_back(self) -> bool:
        return self._is_tentative and self._now - self._first_begun < _PATIENCE_SECONDS

    def _is_facing(self, head: Head) -> bool:
        yaw, pitch = _FACING if self.prompts else _PASSIVE_FACING
        return abs(head.yaw) <= yaw and abs(head.pitch) <= pitch

    def _advise(self) -> Step:
        attempt = self._attempt
        prompt = attempt.prompt if attempt and self._is_alone and not self._is_held_back else None
        hints = ordered_hints([*self._hints.recent, *([] if self._is_alone else ["several_faces"])])
        progress = max(self._step.progress, attempt.progress if attempt else 0)
        self._step = Step(prompt, hints, progress)
        return self._step

    def _awaited(self) -> str:
        attempt = self._attempt
        if not self._is_alone:
            return "more than one face was in view"
        if attempt is None:
            return self._found.absence or "nobody faced the camera in a picture that was good enough"
        if attempt.turn:
            return f"the head did not {attempt.turn.prompt.replace('_', ' ')} far and smoothly enough"
        return "the person did not look at the camera for long enough"

    def _no_face(self, reason: str) -> Result:
        return self._finder.decide(lambda: Finding(absence=reason, hints=self._step.hints))

    def _spoof(self, attempt: Attempt, reason: str) -> Result:
        """Unless the model's score was the reason, the score is 0, so that no threshold lets it in."""
        score = attempt.finding.score if reason == LOW_SCORE else 0.0
        face = replace(attempt.track.latest, score=score or 0.0, verdict="spoof")
        hints = ordered_hints([*self._step.hints, *(["frozen"] if reason == FROZEN else [])])
        return Result("spoof", score, self._threshold, (face,), reason, self._finder.digest, hints=hints)

    def _end(self, result: Result) -> Step:
        self._attempt, self._step = None, Step(None, result.hints, 1.0, result)
        return self._step


def _checked_limit(seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise UsageError(f"a check's seconds must be a finite number above 0, not {seconds!r:.40}")
    return float(seconds)


def _head_of(face: Face, pixels: np.ndarray) -> Head | None:
    detection = face.detection
    return find_head(pixels, detection.box, detection.roll) if detection else None
