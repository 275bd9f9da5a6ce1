"""A check, run over a socket by the server's clock."""

import asyncio
import base64

import numpy as np
import simplejpeg

from iadg.inference import Model, Result
from iadg.inference.check.check import Check
from iadg.server.schema import SessionState
from iadg.server.sockets import Link

_JPEG_QUALITY = 95


async def guide(link: Link, model: Model, passive: bool, seconds: float) -> SessionState:
    """The browser is told the current step, and nothing of the last one, which holds the result."""
    check = model.check(() if passive else None, seconds)
    result = await _take_steps(link, check, seconds)
    frame = result.best_frame
    return SessionState(
        status="done",
        passive=passive,
        verdict=result.verdict,
        reason=result.reason,
        score=result.score,
        threshold=result.threshold,
        hints=list(result.hints),
        prompts=list(check.prompts),
        model=result.model,
        best_frame=None if frame is None else await link.off_the_loop(lambda: _base64_jpeg(frame)),
    )


async def _take_steps(link: Link, check: Check, seconds: float) -> Result:
    # The check counts from its first frame, which a client could put off. This counts from `ready`.
    while link.seconds < seconds:
        try:
            async with asyncio.timeout(seconds - link.seconds):
                frame = await link.next_frame()
        except TimeoutError:
            break
        step = await link.judge(frame, check.update)
        if step.result is not None:
            return step.result
        await link.send(
            "step",
            frame=frame.number,
            prompt=step.prompt,
            hints=step.hints,
            progress=round(step.progress, 2),
            seconds_left=round(max(seconds - link.seconds, 0), 1),
        )
    result = check.expire().result
    assert result is not None
    return result


def _base64_jpeg(pixels: np.ndarray) -> str:
    """Encoded anew, so that nothing but pixels passes from the browser to the backend."""
    return base64.b64encode(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), _JPEG_QUALITY)).decode()
