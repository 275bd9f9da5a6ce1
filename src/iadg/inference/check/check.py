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
from iadg.inference.check.attempt import FROZEN, LOW_SCORE, Attempt, Observation
from iadg.inference.check.phases import Opening, Phase, phases_of
from iadg.inference.check.turns import Prompt, checked_prompts, draw_prompts
from iadg.inference.findings import Finding
from iadg.inference.frame import Finder, NotAScoreError, decide, failure
from iadg.inference.results import Face, Result
from iadg.inference.temporal.clock import OrderedClock
from iadg.inference.temporal.evidence import Hints
from iadg.inference.temporal.sampler import SampledFrame, Sampler

# Following a head needs no more than 16 frames a second.
_SOONEST_FRAME = 0.06
# How long hints alone hold back the first prompt, or the end of a passive check.
_PATIENCE_SECONDS = 3.0
# While the mesh follows a head, samples come at this share of a video's rate: 3.5 a second.
_FOLLOWING_PACE = 0.6
_HINTS_OF_TURNING = ("turned_away", "blurred")


@dataclass(frozen=True)
class Step:
    """What to show the person now, and at the end the result."""

    prompt: Prompt | None
    """The turn to ask for now. None means "look at the camera"."""
    hints: tuple[Hint, ...]
    """What the person could change."""
    progress: float
    """From 0 to 1. It never falls, and is 1 at the end, whatever the result."""
    result: Result | None = None
    """None until the end."""


class Check:
    """Takes one person to one decision. `Model.check` makes one, and it serves one thread at a time.

    Attributes:
        prompts: The order of the turns. Show the person only `Step.prompt`.
        seconds: The time allowed, from the first frame.
    """

    def __init__(self, model: Finder, prompts: Sequence[str] | None = None, seconds: float = 30.0) -> None:
        self.prompts = draw_prompts() if prompts is None else checked_prompts(prompts)
        self.seconds = _checked_limit(seconds)
        self._model, self._threshold = model, model.info.threshold
        self._step = Step(None, (), 0.0)
        self._clock, self._sampler, self._hints = OrderedClock(), Sampler(-_SOONEST_FRAME), Hints()
        self._now = -_SOONEST_FRAME
        self._found = Finding(no_face_reason="no frame came")
        self._opening = Opening(self._threshold, bool(self.prompts))
        self._attempt: Attempt | None = None
        self._phases: list[Phase] = []
        self._phase_number = 0
        # An attempt that began on a poor picture is tentative: the person may still move or mend the light.
        self._is_tentative, self._first_begun = False, math.inf

    def update(
        self, frame: np.ndarray, seconds: float, boxes: ArrayLike | None = None, channels: str = "rgb"
    ) -> Step:
        """Takes the camera's next frame. Give it every frame, at five a second or more.

        Args:
            frame: A uint8 array of shape (height, width, 3), which may be refilled afterwards.
            seconds: When the frame was taken, on any clock.
            boxes: Another detector's faces, as for `Model.predict`.
            channels: The frame's order of colours, "rgb" or "bgr".

        Returns:
            What to show now. After the end, it is the last step again.

        Raises:
            UsageError: An argument is wrong, or the time runs backwards.
        """
        if self._step.result is not None:
            return self._step
        pixels, given, now = rgb_pixels(frame, channels), checked_boxes(boxes), self._clock.tick(seconds)
        if now >= self.seconds and self._now <= 0:
            return self._end(self._no_face("time ran out by the second frame; are the times in seconds?"))
        if now >= self.seconds:
            return self.expire()
        if now - self._now < _SOONEST_FRAME:
            return self._step
        is_due = self._sampler.advance((now - self._now) * (_FOLLOWING_PACE if self._attempt else 1))
        self._now = now
        try:
            if self._attempt is None and is_due:
                self._open(pixels, given)
            elif self._attempt and (seen := self._observe(self._attempt, pixels, given, is_due)):
                self._advance(seen)
        except NotAScoreError as error:
            return self._end(failure(self._model, str(error)))
        result = self._outcome(self._attempt) if self._attempt else None
        return self._advise() if result is None else self._end(result)

    def expire(self) -> Step:
        """Ends the check as out of time, unless it has ended. Call it when frames stop coming."""
        if self._step.result is not None:
            return self._step
        return self._end(self._no_face(f"time ran out: {self._awaited()}"))

    def _open(self, pixels: np.ndarray, boxes: list[Box] | None) -> None:
        """The opening phase, on each sample."""
        sample = self._sample(pixels, boxes)
        face = self._found.faces[0] if self._is_alone and self._found.faces else None
        head = None if face is None else _head_of(face, pixels)
        is_away = head is not None and not self._opening.is_facing(head)
        self._hints.add(ordered_hints([*self._found.hints, *["turned_away"] * is_away]), sample.length)
        if face is None or head is None or is_away:
            self._opening.restart()
        elif self._opening.is_ready(face, self._now):
            self._begin(head, face, sample)

    def _begin(self, head: Head, face: Face, sample: SampledFrame) -> None:
        self._attempt = Attempt(head, face, sample, self._threshold, bool(self.prompts))
        self._phases, self._phase_number = phases_of(self._attempt, self.prompts), 0
        self._is_tentative, self._first_begun = bool(face.hints), min(self._first_begun, self._now)
        self._advance(Observation(sample.frame.pixels, self._now, head, face))

    def _observe(
        self, attempt: Attempt, pixels: np.ndarray, boxes: list[Box] | None, is_due: bool
    ) -> Observation | None:
        """Follows the head, and scores the frame if need be. None unless it surely shows the person alone."""
        tracker, was_alone = attempt.tracker, self._is_alone
        head = None if boxes == [] else tracker.find(pixels)
        sample = face = None
        if (head and was_alone and self._phase.needs_score(head, pixels)) or is_due:
            sample = self._sample(pixels, boxes)
            face = tracker.face_among(self._found.faces, head)
            if head is None and face is None and was_alone and len(self._found.faces) == 1:
                face = self._found.faces[0]
            head = _head_of(face, pixels) if head is None and face is not None else head
            is_turning = bool(self.prompts) and not tracker.is_straight(head or tracker.latest)
            hints = [hint for hint in self._found.hints if not is_turning or hint not in _HINTS_OF_TURNING]
            self._hints.add(hints, sample.length)
        if head and not self._found.faces and tracker.is_nearly_straight(head):
            head = None  # the mesh alone does not make a face that can be judged
        head = head if tracker.follow(head, self._now) else None

        if sample and face is not None:
            attempt.add(head, face, sample)
        if head is None or not self._is_alone:
            return None
        if sample and face is not None:
            if self._is_tentative and not face.hints and self._opening.is_facing(head):
                self._begin(head, face, sample)  # again, now that the picture is good
                return None
            attempt.keep_if_best(head, face, pixels)
        return Observation(pixels, self._now, head, face)

    def _advance(self, seen: Observation) -> None:
        """Gives the frame to the phase under way, and to the next if that ends it."""
        while self._phase_number < len(self._phases) and self._phase.update(seen):
            if self._phase is self._phases[-1] and self._is_held_back:
                break
            self._phase_number += 1
        # Once a turn is made, nothing starts again.
        self._is_tentative &= self._phases[0].progress < 1

    def _outcome(self, attempt: Attempt) -> Result | None:
        challenge_reason = next((phase.spoof_reason for phase in self._phases if phase.spoof_reason), None)
        reason, loss = attempt.spoof_reason or challenge_reason, attempt.tracker.loss
        if self._is_tentative and (loss or reason == LOW_SCORE) and not challenge_reason:
            self._attempt = None
            self._opening.restart()
            return None
        if reason:
            return self._spoof(attempt, reason)
        if loss:
            return self._no_face(loss)
        if self._phase_number < len(self._phases):
            return None
        return replace(decide(self._model, lambda: attempt.finding), best_frame=attempt.best_frame)

    def _sample(self, pixels: np.ndarray, boxes: list[Box] | None) -> SampledFrame:
        self._found = self._model.find(pixels, "all", boxes)
        return self._sampler.take(pixels, self._now)

    @property
    def _phase(self) -> Phase:
        return self._phases[self._phase_number]

    @property
    def _is_alone(self) -> bool:
        return "several_faces" not in self._found.hints and len(self._found.faces) < 2

    @property
    def _is_held_back(self) -> bool:
        return self._is_tentative and self._now - self._first_begun < _PATIENCE_SECONDS

    def _advise(self) -> Step:
        prompt, progress = None, self._step.progress
        if self._attempt:
            prompt = self._phase.prompt if self._is_alone and not self._is_held_back else None
            parts = sum(phase.parts for phase in self._phases)
            progress = max(progress, sum(phase.progress for phase in self._phases) / parts)
        hints = ordered_hints([*self._hints.recent, *([] if self._is_alone else ["several_faces"])])
        self._step = Step(prompt, hints, progress)
        return self._step

    def _awaited(self) -> str:
        if not self._is_alone:
            return "more than one face was in view"
        if self._attempt:
            return self._phase.awaited
        return self._found.no_face_reason or "nobody faced the camera in a picture that was good enough"

    def _no_face(self, reason: str) -> Result:
        return decide(self._model, lambda: Finding(no_face_reason=reason, hints=self._step.hints))

    def _spoof(self, attempt: Attempt, reason: str) -> Result:
        """Unless the model's score was the reason, the score is 0, so that no threshold lets it in."""
        score = attempt.track.scores.lowest if reason == LOW_SCORE else 0.0
        face = replace(attempt.track.latest, score=score, verdict="spoof")
        hints = ordered_hints([*self._step.hints, *(["frozen"] if reason == FROZEN else [])])
        return Result("spoof", score, self._threshold, (face,), reason, self._model.digest, hints=hints)

    def _end(self, result: Result) -> Step:
        self._attempt, self._phases, self._step = None, [], Step(None, result.hints, 1.0, result)
        return self._step


def _checked_limit(seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise UsageError(f"a check's seconds must be a finite number above 0, not {seconds!r:.40}")
    return float(seconds)


def _head_of(face: Face, pixels: np.ndarray) -> Head | None:
    detection = face.detection
    return find_head(pixels, detection.box, detection.roll) if detection else None
