"""A guided check: one person, led by hints and prompts to one decision."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.faces.cover import is_covered
from iadg.faces.head import Head
from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.arguments import checked_boxes, rgb_pixels
from iadg.inference.barring import barred, barring, barring_reason
from iadg.inference.check.attempt import FROZEN, LOW_SCORE, Attempt, Observation
from iadg.inference.check.light import LightResponse
from iadg.inference.check.light.tint import rebalanced
from iadg.inference.check.phases import Light, Opening, Phase, phases_of
from iadg.inference.check.scene import Scene, mirrored_back
from iadg.inference.check.step import Step, StepOutcome
from iadg.inference.check.turns import checked_prompts, draw_prompts
from iadg.inference.check.view import Sight, sight_of
from iadg.inference.frame import Finder, NotAScoreError, decide, failure
from iadg.inference.results import Face, Result
from iadg.inference.temporal.clock import OrderedClock, checked_seconds
from iadg.inference.temporal.evidence import Hints, is_well_posed
from iadg.inference.temporal.sampler import SampledFrame, Sampler

USUAL_SECONDS = 30.0
LIGHT_TIME_SHARE = 0.5
"""What the light challenge adds to the time allowed. Its longest run takes 12 s."""
# Following a head needs no more than 16 frames a second.
_SOONEST_FRAME = 0.06
# How long hints alone hold back the first prompt, or the end of a passive check.
_PATIENCE_SECONDS = 3.0
# While the mesh follows a head, samples come at this share of a video's rate: 3.5 a second.
_FOLLOWING_PACE = 0.6
_HINTS_OF_TURNING = ("turned_away", "blurred", "no_face")
# A check starts again only from a head within these degrees of its first pose, or half of them of the camera.
_SAME_POSE = 12


class Check:
    """Takes one person to one decision. `Model.check` makes one, and it serves one thread at a time.

    Attributes:
        prompts: The order of the turns. Show the person only `Step.prompt`.
        seconds: The time allowed, from the first frame.
        light: Whether it includes the light challenge.
    """

    def __init__(
        self,
        model: Finder,
        prompts: Sequence[str] | None = None,
        seconds: float | None = None,
        light: bool = False,
    ) -> None:
        if not isinstance(light, bool | np.bool_):
            raise UsageError(f"light must be True or False, not {light!r:.40}")
        self.light = bool(light)
        self.prompts = draw_prompts() if prompts is None else checked_prompts(prompts)
        usual = USUAL_SECONDS * (1 + LIGHT_TIME_SHARE * self.light)
        self.seconds = usual if seconds is None else _checked_limit(seconds)
        self._model, self._threshold = model, model.info.threshold
        self._step = Step(None, (), 0.0)
        self._clock, self._sampler, self._hints = OrderedClock(), Sampler(-_SOONEST_FRAME), Hints()
        self._now = -_SOONEST_FRAME
        self._scene = Scene(model)
        self._opening = Opening(self._threshold, bool(self.prompts))
        self._attempt: Attempt | None = None
        self._phases: list[Phase] = []
        self._phase_number = self._steps_passed = 0
        self._light: Light | None = None
        self._light_response: LightResponse | None = None
        # An attempt that began on a poor picture is tentative: the person may still move or mend the light.
        self._is_tentative, self._first_begun = False, math.inf

    @property
    def steps(self) -> tuple[StepOutcome, ...]:
        """The check's parts in order, and which have passed so far. Keep it from the person."""
        names = ["face", *self.prompts, *(["light"] if self.light else []), "liveness"]
        return tuple(StepOutcome(name, number < self._steps_passed) for number, name in enumerate(names))

    @property
    def light_response(self) -> LightResponse | None:
        """How the face has followed the colours. None until a few of them have been measured."""
        return self._light_response

    def update(
        self,
        frame: np.ndarray,
        seconds: float,
        boxes: ArrayLike | None = None,
        channels: str = "rgb",
        mirrored: bool = False,
    ) -> Step:
        """Takes the camera's next frame. Give it every frame, at five a second or more.

        Args:
            frame: A uint8 array of shape (height, width, 3), which may be refilled afterwards.
            seconds: When the frame was taken, on any clock.
            boxes: Another detector's faces, as for `Model.predict`.
            channels: The frame's order of colours, "rgb" or "bgr".
            mirrored: Whether the frame and its boxes are as in a mirror. The result's best frame and box
                never are.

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
        pixels, given = mirrored_back(pixels, given) if mirrored else (pixels, given)
        is_due = self._sampler.advance((now - self._now) * (_FOLLOWING_PACE if self._attempt else 1))
        self._now = now
        try:
            if self._attempt is None and is_due:
                self._open(pixels, given)
            elif self._attempt and (seen := self._observe(self._attempt, pixels, given, is_due)):
                self._advance(seen)
            elif self._attempt:
                self._phase.miss(pixels, now)
        except NotAScoreError as error:
            return self._end(failure(self._model, str(error)))
        self._record_progress()
        if self._scene.attack is not None:
            return self._end(self._spoof(self._scene.attack, LOW_SCORE))
        result = self._outcome(self._attempt) if self._attempt else None
        return self._advise() if result is None else self._end(result)

    def report_delay(self, seconds: float) -> None:
        """Says that the latest step's `light` was shown this long after its frame's time.

        A colour has 0.8 s to show in the frames. Call this if your own delay could use up much of that.

        Raises:
            UsageError: `seconds` is not a finite number.
        """
        seconds = max(checked_seconds(seconds), 0)
        if self._light:
            self._light.report_delay(seconds)

    def expire(self) -> Step:
        """Ends the check as out of time, unless it has ended. Call it when frames stop coming."""
        if self._step.result is not None:
            return self._step
        return self._end(self._no_face(f"time ran out: {self._awaited()}", self._awaits_light))

    def _open(self, pixels: np.ndarray, boxes: list[Box] | None) -> None:
        """The opening phase, on each sample."""
        sample = self._sample(pixels, boxes)
        face, hints = self._scene.lone_face, self._scene.hints
        sight = None if face is None else sight_of(face, pixels)
        if face is None or sight is None or not self._opening.is_facing(sight.head):
            self._opening.restart()
            hints += [] if face is None else _why_not_facing(face, sight)
        else:
            face = _with_cover(face, sight.head, sight.pixels)
            hints += face.hints
            if self._opening.is_ready(face, self._now):
                self._begin(sight, face, sample)
        self._hints.add(ordered_hints(hints), sample.length)

    def _begin(self, sight: Sight, face: Face, sample: SampledFrame) -> None:
        self._attempt = Attempt(sight, face, sample, self._threshold, bool(self.prompts))
        self._light = Light(self._attempt) if self.light else None
        self._phases, self._phase_number = phases_of(self._attempt, self.prompts, self._light), 0
        self._is_tentative, self._first_begun = bool(face.hints), min(self._first_begun, self._now)
        self._advance(Observation(sight.pixels, self._now, sight.head, face, sample.frame.pixels))

    def _observe(
        self, attempt: Attempt, pixels: np.ndarray, boxes: list[Box] | None, is_due: bool
    ) -> Observation | None:
        """Follows the head, and scores the frame if need be. None unless the person is alone and in view."""
        tracker, scene = attempt.tracker, self._scene
        head, view = tracker.find(pixels, self._now)
        head = None if boxes == [] else head
        attempt.track.stillness.watch(pixels, self._now - tracker.frame_at)
        sample = face = None
        is_lost = head is not None and not tracker.is_in_place(head, self._now)
        if (head and scene.is_alone and self._phase.needs_score(head, view)) or is_due or is_lost:
            gains = attempt.gains_against_tint(head, view)
            sample = self._sample(rebalanced(pixels, gains), boxes)
            face, head, view = tracker.match(scene, head, pixels, view, self._now)
            is_straight = tracker.is_straight(head or tracker.latest)
            if face is not None and head and is_straight:
                face = _with_cover(face, head, rebalanced(view, gains))
            hints = [*scene.hints, *(barring(face.hints) if face is not None else ())]
            if self.prompts and not is_straight:
                hints = [hint for hint in hints if hint not in _HINTS_OF_TURNING]
            self._hints.add(ordered_hints(hints), sample.length)
        if head and not scene.found.faces and (scene.is_sideways or tracker.is_nearly_straight(head)):
            head = None  # the mesh alone does not make a face that can be judged
        head = head if tracker.follow(head, self._now) else None

        if sample and face is not None:
            attempt.add(head, face, sample)
        is_barred = barring([*(face.hints if face is not None else ()), *self._hints.recent])
        if head is None or not scene.is_alone or is_barred:
            return None
        if sample and face is not None:
            if self._should_begin_again(attempt, head, face) and (sight := sight_of(face, pixels)):
                self._begin(sight, face, sample)
                return None
            attempt.keep_if_best(head, face, pixels)
        return Observation(view, self._now, head, face, pixels)

    def _should_begin_again(self, attempt: Attempt, head: Head, face: Face) -> bool:
        """Until a turn is made, a picture that has become good or has changed its light is a better start."""
        if self._is_committed or not self._opening.is_facing(head):
            return False
        is_clean = min(face.score, attempt.track.scores.lowest) >= self._threshold
        is_straight = head.angle_to(attempt.tracker.first) < _SAME_POSE or abs(head.yaw) < _SAME_POSE / 2
        has_changed = bool(self.prompts) and is_clean and is_straight and attempt.tracker.has_drifted(head)
        return has_changed or (self._is_tentative and not face.hints)

    def _advance(self, seen: Observation) -> None:
        """Gives the frame to the phase under way, and to the next if that ends it."""
        while self._phase_number < len(self._phases):
            if (self._phase.needs_good_picture and self._is_held_back) or not self._phase.update(seen):
                break
            self._phase_number += 1
        self._is_tentative &= not self._is_committed

    def _record_progress(self) -> None:
        """Kept apart from the phases, which hold frames and are let go at the end."""
        if self._attempt:
            self._steps_passed = 1 + sum(int(phase.progress) for phase in self._phases)
        if self._light:
            self._light_response = self._light.step.response

    def _outcome(self, attempt: Attempt) -> Result | None:
        challenge_reason = next((phase.spoof_reason for phase in self._phases if phase.spoof_reason), None)
        reason, loss = attempt.spoof_reason or challenge_reason, attempt.tracker.loss
        if self._is_tentative and (loss or reason == LOW_SCORE) and not challenge_reason:
            self._attempt = None
            self._opening.restart()
            return None
        if reason:
            # Unless the model's score was the reason, the score is 0, so that no threshold lets it in.
            score = attempt.track.scores.lowest if reason == LOW_SCORE else 0.0
            return self._spoof(replace(attempt.track.latest, score=score, verdict="spoof"), reason)
        if loss:
            return self._no_face(loss)
        if self._phase_number < len(self._phases):
            reason = self._phase.no_face_reason
            return self._no_face(reason, self._awaits_light) if reason else None
        return replace(decide(self._model, lambda: attempt.finding), best_frame=attempt.best_frame)

    def _sample(self, pixels: np.ndarray, boxes: list[Box] | None) -> SampledFrame:
        sample = self._sampler.take(pixels, self._now)
        self._scene.add(sample, boxes)
        return sample

    @property
    def _phase(self) -> Phase:
        return self._phases[self._phase_number]

    @property
    def _is_committed(self) -> bool:
        """After a turn or a colour nothing starts again, so a check gives one try at the light challenge."""
        return self._phases[0].progress >= 1 or bool(self._light and self._light.has_begun)

    @property
    def _awaits_light(self) -> bool:
        return bool(self._light and self._light.is_unanswered)

    @property
    def _is_held_back(self) -> bool:
        return self._is_tentative and self._now - self._first_begun < _PATIENCE_SECONDS

    def _advise(self) -> Step:
        prompt, progress, hints = None, self._step.progress, list(self._hints.recent)
        hints += [] if self._scene.is_alone else ["several_faces"]
        if self._attempt:
            if not (self._is_held_back or barring(hints) or {"several_faces", "sideways"} & {*hints}):
                prompt, hints = self._phase.prompt, [*hints, *self._phase.hints]
            parts = sum(phase.parts for phase in self._phases)
            progress = max(progress, sum(phase.progress for phase in self._phases) / parts)
        colour = self._light.step.colour if self._light else None
        self._step = Step(prompt, ordered_hints(hints), progress, light=colour)
        return self._step

    def _awaited(self) -> str:
        if not self._scene.is_alone:
            return "more than one face was in view"
        if reason := barring_reason(self._step.hints):
            return reason
        if self._attempt:
            return self._phase.awaited
        return self._scene.found.no_face_reason or "nobody faced the camera in a picture that was good enough"

    def _no_face(self, reason: str, blames_light: bool = False) -> Result:
        hints = self._final_hints(["light_not_seen"] if blames_light else [])
        return Result("no_face", None, self._threshold, (), reason, self._model.digest, hints=hints)

    def _spoof(self, face: Face, reason: str) -> Result:
        hints = self._final_hints(["frozen"] if reason == FROZEN else [])
        return Result("spoof", face.score, self._threshold, (face,), reason, self._model.digest, hints=hints)

    def _final_hints(self, causes: list[Hint]) -> tuple[Hint, ...]:
        """In a step `light_not_seen` is advice, but in a result it is only ever the cause."""
        return ordered_hints([*(hint for hint in self._step.hints if hint != "light_not_seen"), *causes])

    def _end(self, result: Result) -> Step:
        self._steps_passed += result.verdict == "live"
        self._attempt, self._light, self._phases = None, None, []
        self._step = Step(None, result.hints, 1.0, result)
        return self._step


def _checked_limit(seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise UsageError(f"a check's seconds must be a finite number above 0, not {seconds!r:.40}")
    return float(seconds)


def _why_not_facing(face: Face, sight: Sight | None) -> list[Hint]:
    """A cover misleads the mesh, or leaves it no head to find in a picture that is otherwise good."""
    if sight is None:
        return [] if face.hints else ["covered"]
    return ["covered"] if is_well_posed(face) and is_covered(sight.pixels, sight.head) else ["turned_away"]


def _with_cover(face: Face, head: Head, pixels: np.ndarray) -> Face:
    return barred(face, ["covered"]) if is_covered(pixels, head) else face
