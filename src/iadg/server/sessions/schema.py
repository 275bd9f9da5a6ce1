"""The JSON of sessions, as the OpenAPI description gives it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from iadg.server.errors import REASONS
from iadg.server.schema import FromClient

USUAL_TURNS, MAX_TURNS = 3, 16
MAX_REFERENCE_LENGTH = 256
KEPT_FRAMES = 4

Status = Literal["waiting", "running", "done", "failed"]


class CheckOptions(FromClient):
    """How a session's check is run. A server that does not know an option refuses to run the session."""

    turns: int = Field(
        default=USUAL_TURNS, ge=0, le=MAX_TURNS, description=f"Head turns to ask for, from 0 to {MAX_TURNS}."
    )
    light: bool = Field(
        default=True,
        description="Show random colours, which must light the face. Without them a replay can get in, so "
        "turn them off only for a person who is sensitive to light, or for a client that draws none.",
    )
    keep_frames: bool = Field(
        default=False, description=f"Keep up to {KEPT_FRAMES} frames of a check that is not `live`."
    )


class SessionOptions(CheckOptions):
    passive: bool = Field(
        default=False,
        description="Ask for no head turns, whatever `turns` is: not everyone can make them. `light` stays.",
    )
    reference: str | None = Field(
        default=None,
        max_length=MAX_REFERENCE_LENGTH,
        description=f"Your own name for the session, of up to {MAX_REFERENCE_LENGTH} characters. "
        "It is in the result and in the log.",
    )

    def for_check(self) -> CheckOptions:
        options = self.model_dump(include=set(CheckOptions.model_fields))
        return CheckOptions.model_validate(options | ({"turns": 0} if self.passive else {}))


class CheckGreeting(FromClient):
    token: str


class OpenedSession(BaseModel):
    """A session that waits for its browser."""

    id: str = Field(description="For the backend alone: it reads the result.")
    token: str = Field(description="For the browser: it serves one attempt at this session.")
    expires_in: float = Field(description="Seconds in which the check must start.")


class CheckStep(BaseModel):
    """One part of a check."""

    name: str = Field(
        description="`face`, `turn_left` or `turn_right` for each turn, `light` if it was on, and `liveness`."
    )
    passed: bool = Field(description="False too for a step that the check never came to.")


class MeasuredLight(BaseModel):
    """How the frames followed the colours. While `odds` is low, the rest is mostly noise."""

    odds: float = Field(description="The evidence that they did. A pass needs 10,000.")
    lag: float = Field(description="Seconds from sending a colour to receiving frames that have it.")
    face: float = Field(
        description="The share by which the face's pixel values follow the screen: 0.02 is 2%."
    )
    room: float = Field(description="The same for the room, which must get less.")
    evenness: float = Field(description="About 0 for skin, and 1 for glass. A pass needs less than 0.5.")


class KeptFrame(BaseModel):
    """A frame of a check that was not `live`."""

    seconds: float = Field(description="Since the start of the check.")
    jpeg: str = Field(description="In base64, not mirrored.")


class Outcome(BaseModel):
    """What a check found. The store holds it encrypted."""

    verdict: Literal["live", "spoof", "no_face", "error"] | None = Field(
        default=None, description="Null until the end, and `error` if the session failed."
    )
    reason: str | None = Field(default=None, description="Why the verdict is not `live`, in one line.")
    code: str | None = Field(default=None, description="How the session failed, such as `disconnected`.")
    score: float | None = Field(default=None, description="From 0 to 1; higher is live.")
    threshold: float | None = Field(default=None, description="The lowest score that is accepted.")
    # Not the Hint type: a newer server may have stored a hint that this one does not know.
    hints: list[str] = Field(default=[], description="What the person could change for another try.")
    prompts: list[str] = Field(default=[], description="The turns that the server chose, in order.")
    steps: list[CheckStep] = Field(default=[], description="The parts of the check, and which passed.")
    light_response: MeasuredLight | None = Field(
        default=None, description="Null unless colours were measured."
    )
    model: str | None = Field(default=None, description="The SHA-256 of the model file.")
    best_frame: str | None = Field(
        default=None, description="The best frontal frame, for face matching: a JPEG in base64, not mirrored."
    )
    box: list[float] | None = Field(
        default=None, description="The face in the best frame: x, y, width and height, in pixels."
    )
    frames: list[KeptFrame] = Field(default=[], description="With `keep_frames`, unless it is `live`.")

    @staticmethod
    def failure(code: str) -> Outcome:
        return Outcome(verdict="error", code=code, reason=REASONS[code])


class _Progress(BaseModel):
    status: Status = Field(description="`done` if the check came to its end, whatever the verdict.")
    passive: bool = Field(description="Whether the session was opened without head turns.")
    light: bool = Field(description="Whether the session was opened with the light challenge.")
    reference: str | None = Field(default=None, description="As it was given when the session was opened.")
    opened_at: datetime | None = Field(default=None, description="When the backend opened it, in UTC.")
    started_at: datetime | None = Field(default=None, description="When the browser's token was accepted.")
    ended_at: datetime | None = Field(default=None, description="When it became `done` or `failed`.")
    expires_at: datetime | None = Field(default=None, description="Until when the result can be read.")


class SessionState(Outcome, _Progress):
    """How far a session has come. Accept only when `verdict` is `live`."""


SESSION_OPTIONS = {"content": {"application/json": {"schema": SessionOptions.model_json_schema()}}}
