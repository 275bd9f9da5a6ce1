"""One WebSocket's frames: receiving them within the limits, judging them, and answering."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, NoReturn

import numpy as np
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from iadg.media import Limits, MediaError, TooLargeError, read_picture
from iadg.media.integrity import jpegs
from iadg.server.errors import SessionError
from iadg.server.limits import ServerLimits
from iadg.server.metrics import Metrics
from iadg.server.sockets.clock import TICK_SECONDS, ClientClock
from iadg.server.sockets.workers import FrameWorkers

# A network can hold frames back and then deliver them together.
_BURST_SECONDS = 2.0
# uvicorn closes a socket itself with these codes.
_CLOSE_CODES = {1009: "frame_too_large", 1012: "server_stopped"}


class ReceivedFrame(NamedTuple):
    jpeg: bytes
    seconds: float
    """When it arrived, by the connection's clock."""
    number: int
    arrived_at: float
    """By `time.monotonic`, which never stops."""


class Connection:
    """Only the newest frame waits to be judged, so a slow server drops frames instead of falling behind."""

    def __init__(
        self, socket: WebSocket, limits: ServerLimits, workers: FrameWorkers, metrics: Metrics
    ) -> None:
        self._socket, self._limits, self._workers, self._metrics = socket, limits, workers, metrics
        self._newest = asyncio.Queue[ReceivedFrame](1)
        self._clock, self._heard_at = ClientClock(), 0.0
        self.has_started = False

    @property
    def seconds(self) -> float:
        """Since the `ready` message, without the time that the server kept the client waiting."""
        return self._clock.read()

    async def run[T](
        self, work: Coroutine[Any, Any, T], *guards: Coroutine[Any, Any, NoReturn], **ready: object
    ) -> T:
        """Receives frames during `work`. A bad frame, silence, a closed socket or a guard's error ends it.

        `ready` holds further fields for the message of that name.
        """
        self._clock, self.has_started = ClientClock(), True
        jobs = (self._receive_frames(ready), self._watch_for_silence(), *guards, work)
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next(task for task in tasks if task.done()).result()
        finally:
            await _cancel(tasks)

    async def next_frame(self) -> ReceivedFrame:
        return await self._newest.get()

    async def judge[T](self, frame: ReceivedFrame, update: Callable[[np.ndarray, float], T]) -> T:
        def decode_and_update() -> T:
            try:
                pixels = read_picture(frame.jpeg, Limits(self._limits.frame_megapixels * 1_000_000))
            except MediaError as error:
                code = "frame_too_large" if isinstance(error, TooLargeError) else "bad_frame"
                raise SessionError(code) from None
            return update(pixels, frame.seconds)

        with self._clock.answering():
            answer = await self._workers.run(decode_and_update)
        self._metrics.frames.labels("judged").inc()
        return answer

    async def send(self, kind: str, **fields: object) -> None:
        try:
            # Sending blocks only when the client has long stopped reading.
            async with asyncio.timeout(self._limits.stall_seconds):
                await self._socket.send_json({"type": kind, **fields})
        except WebSocketDisconnect, TimeoutError:
            raise SessionError("disconnected") from None

    async def receive(self) -> Message:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise SessionError(_CLOSE_CODES.get(message["code"], "disconnected"))
        return message

    async def _watch_for_silence(self) -> NoReturn:
        while self.seconds - self._heard_at < self._limits.stall_seconds:
            await asyncio.sleep(TICK_SECONDS)
        raise SessionError("stalled")

    async def _receive_frames(self, ready: dict[str, object]) -> NoReturn:
        limits, number = self._limits, 0
        await self.send(
            "ready", frame_rate=limits.frame_rate, frame_pixels=limits.frame_megapixels * 10**6, **ready
        )
        rate_limit = _RateLimit(limits.frame_rate)
        while True:
            jpeg = (await self.receive()).get("bytes") or b""
            number, self._heard_at = number + 1, self.seconds
            if not rate_limit.allows_frame(self._clock.held_up_seconds):
                raise SessionError("too_fast")
            if len(jpeg) > limits.frame_megabytes * 1_000_000:
                raise SessionError("frame_too_large")
            if not jpeg.startswith(jpegs.SIGNATURE):
                raise SessionError("bad_frame")
            if self._newest.full():
                self._newest.get_nowait()
                self._metrics.frames.labels("dropped").inc()
            self._newest.put_nowait(ReceivedFrame(jpeg, self._heard_at, number, time.monotonic()))


class _RateLimit:
    """A token bucket, in seconds. Frames that piled up while the server was held up are no flood."""

    def __init__(self, frame_rate: int) -> None:
        self._frame_seconds, self._now = 1 / frame_rate, asyncio.get_running_loop().time
        self._budget, self._filled_at, self._credited = _BURST_SECONDS, self._now(), 0.0

    def allows_frame(self, held_up_seconds: float) -> bool:
        now = self._now()
        refilled = max(self._budget, min(self._budget + now - self._filled_at, _BURST_SECONDS))
        self._budget = refilled + held_up_seconds - self._credited - self._frame_seconds
        self._filled_at, self._credited = now, held_up_seconds
        return self._budget >= 0


async def _cancel(tasks: list[asyncio.Task]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    # A task's error leads back to this list, and that cycle would keep faces in memory until a collection.
    tasks.clear()
