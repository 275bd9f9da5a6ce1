"""A session's guided check, run over its socket."""

import asyncio
import base64
import io

import numpy as np
from PIL import Image

from iadg.inference import Model, Result, Step
from iadg.inference.check import draw_prompts
from iadg.inference.check.check import LIGHT_TIME_SHARE
from iadg.media import read_picture
from iadg.server.sessions.schema import (
    KEPT_FRAMES,
    USUAL_TURNS,
    CheckOptions,
    CheckStep,
    KeptFrame,
    MeasuredLight,
    Outcome,
)
from iadg.server.sockets.connection import Connection, ReceivedFrame

_JPEG_QUALITY = 95
_KEPT_SIDE = 640


class SessionCheck:
    """The browser is told the current step, and never the result."""

    def __init__(self, model: Model, options: CheckOptions, seconds: float) -> None:
        self._seconds = seconds * (
            1 + max(options.turns - USUAL_TURNS, 0) / 6 + LIGHT_TIME_SHARE * options.light
        )
        self._check = model.check(_prompts(options.turns), self._seconds, options.light)
        self._samples = _FrameSamples() if options.keep_frames else None
        self._frame_number = 0

    async def run(self, connection: Connection) -> Result:
        result = (await self._last_step(connection)).result
        assert result is not None
        if "light_not_seen" in result.hints:  # only the person can mend this, so they are told
            await self._send(connection, Step(None, ("light_not_seen",), 1.0))
        return result

    async def _last_step(self, connection: Connection) -> Step:
        # The check counts from its first frame, which a client could put off. This counts from `ready`.
        while (seconds_left := self._seconds - connection.seconds) > 0:
            try:
                async with asyncio.timeout(seconds_left):
                    frame = await connection.next_frame()
            except TimeoutError:
                continue  # the connection's clock may have stood still meanwhile
            step = await connection.judge(frame, self._check.update)
            self._frame_number = frame.number
            if self._samples:
                self._samples.add(frame)
            if step.result is not None:
                return step
            # The time for which the frame waited here must not count as the lag of the person's camera.
            self._check.report_delay(connection.seconds - frame.seconds)
            await self._send(connection, step)
        return self._check.expire()

    def outcome(self, end: Result | str) -> Outcome:
        """From the check's result, or the code that cut it short. It encodes JPEGs, so run it in a thread."""
        outcome = Outcome.failure(end) if isinstance(end, str) else _outcome_of(end)
        outcome.prompts = list(self._check.prompts)
        outcome.steps = [CheckStep(name=name, passed=passed) for name, passed in self._check.steps]
        if response := self._check.light_response:
            outcome.light_response = MeasuredLight.model_validate(response, from_attributes=True)
        if self._samples and outcome.verdict != "live":
            outcome.frames = self._samples.encoded()
        return outcome

    async def _send(self, connection: Connection, step: Step) -> None:
        await connection.send(
            "step",
            frame=self._frame_number,
            prompt=step.prompt,
            hints=step.hints,
            light=step.light,
            progress=round(step.progress, 2),
            seconds_left=round(max(self._seconds - connection.seconds, 0), 1),
        )


class _FrameSamples:
    """Keeps a few frames that are spread over a check of any length, and its last one."""

    def __init__(self) -> None:
        self._frames: list[ReceivedFrame] = []
        self._last: list[ReceivedFrame] = []
        self._count, self._stride = 0, 1

    def add(self, frame: ReceivedFrame) -> None:
        if self._count % self._stride == 0:
            self._frames.append(frame)
        if len(self._frames) > 2 * KEPT_FRAMES:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
        self._count, self._last = self._count + 1, [frame]

    def encoded(self) -> list[KeptFrame]:
        frames = list({frame.number: frame for frame in self._frames + self._last}.values())
        places = np.linspace(0, len(frames) - 1, min(KEPT_FRAMES, len(frames))).round().astype(int)
        return [
            KeptFrame(
                seconds=round(frame.seconds, 2), jpeg=_base64_jpeg(read_picture(frame.jpeg), _KEPT_SIDE)
            )
            for frame in (frames[place] for place in places)
        ]


def _prompts(turns: int) -> tuple[str, ...] | None:
    if turns == USUAL_TURNS:
        return None
    return draw_prompts(max(turns, 2))[:turns]  # it draws no fewer than two, to ask for both sides


def _outcome_of(result: Result) -> Outcome:
    outcome = Outcome(
        verdict=result.verdict,
        reason=result.reason,
        score=result.score,
        threshold=result.threshold,
        hints=list(result.hints),
        model=result.model,
    )
    if result.best_frame is not None:
        outcome.best_frame = _base64_jpeg(result.best_frame)
        outcome.box = result.faces[0].to_dict()["box"] if result.faces else None
    return outcome


def _base64_jpeg(pixels: np.ndarray, longest_side: int | None = None) -> str:
    """Encoded anew, so that nothing but pixels passes from the browser to the backend."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    image.save(file, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return base64.b64encode(file.getvalue()).decode()
