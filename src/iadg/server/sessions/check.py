"""A session's guided check, run over its socket."""

import asyncio
import base64
import io
import math

import numpy as np
from PIL import Image

from iadg.inference import Model, Result
from iadg.inference.check import draw_prompts
from iadg.media import read_picture
from iadg.server.sessions.schema import KEPT_FRAMES, USUAL_TURNS, CheckOptions, CheckStep, KeptFrame, Outcome
from iadg.server.sockets.connection import Connection, ReceivedFrame

_JPEG_QUALITY = 95
_KEPT_SIDE = 640


class SessionCheck:
    """The browser is told the current step, and nothing of the last one, which holds the result."""

    def __init__(self, model: Model, options: CheckOptions, seconds: float) -> None:
        self._seconds = seconds * (1 + max(options.turns - USUAL_TURNS, 0) / 6)
        self._check = model.check(_prompts(options.turns), self._seconds)
        self._samples = _FrameSamples() if options.keep_frames else None
        self._progress = 0.0

    async def run(self, connection: Connection) -> Result:
        # The check counts from its first frame, which a client could put off. This counts from `ready`.
        while (seconds_left := self._seconds - connection.seconds) > 0:
            try:
                async with asyncio.timeout(seconds_left):
                    frame = await connection.next_frame()
            except TimeoutError:
                continue  # the connection's clock may have stood still meanwhile
            step = await connection.judge(frame, self._check.update)
            if self._samples:
                self._samples.add(frame)
            if step.result is not None:
                return step.result
            self._progress = step.progress
            await connection.send(
                "step",
                frame=frame.number,
                prompt=step.prompt,
                hints=step.hints,
                progress=round(step.progress, 2),
                seconds_left=round(max(self._seconds - connection.seconds, 0), 1),
            )
        result = self._check.expire().result
        assert result is not None
        return result

    def outcome(self, end: Result | str) -> Outcome:
        """From the check's result, or the code that cut it short. It encodes JPEGs, so run it in a thread."""
        outcome = Outcome.failure(end) if isinstance(end, str) else _outcome_of(end)
        is_live = outcome.verdict == "live"
        outcome.prompts, outcome.steps = list(self._check.prompts), self._steps(is_live)
        if self._samples and not is_live:
            outcome.frames = self._samples.encoded()
        return outcome

    def _steps(self, is_live: bool) -> list[CheckStep]:
        prompts = self._check.prompts
        # Progress has one part for each turn and one for the scores, and a part is 0.9 at most until it is
        # complete. So this never counts a turn that was not made.
        turns_made = math.floor(self._progress * (len(prompts) + 1) - 0.9 + 1e-6)
        passed = [
            ("face", self._progress > 0),
            *((prompt, number < turns_made) for number, prompt in enumerate(prompts)),
            ("liveness", False),
        ]
        return [CheckStep(name=name, passed=is_live or has_passed) for name, has_passed in passed]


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
