"""What every WebSocket goes through: its origin, its first message, its frames and its ending."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from iadg.media import Limits, MediaError, TooLargeError, read_picture
from iadg.media.integrity import jpegs
from iadg.parallel import usable_cores
from iadg.server.endings import Ending
from iadg.server.envelope import log_fault
from iadg.server.limits import ServerLimits
from iadg.server.monitoring import Monitor
from iadg.server.origins import Origins

T = TypeVar("T")
Greeting = TypeVar("Greeting", bound=BaseModel)

_MAX_GREETING_LENGTH = 4096
# A network can hold frames back and then deliver them together.
_BURST_SECONDS = 2
_NORMAL_CLOSE, _REFUSING_CLOSE = 1000, 1008
# uvicorn closes a socket itself with these.
_CLOSE_ENDINGS = {1009: "frame_too_large", 1012: "server_stopped"}


class Arrival(NamedTuple):
    jpeg: bytes
    seconds: float
    """By the server's clock, since the `ready` message."""
    number: int


class Link:
    """One socket's frames. Only the newest waits its turn, so a slow server drops frames and keeps up."""

    def __init__(self, socket: WebSocket, limits: ServerLimits, threads: Executor, monitor: Monitor) -> None:
        self._socket, self._limits, self._threads, self._monitor = socket, limits, threads, monitor
        self._newest = asyncio.Queue[Arrival](1)
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()

    @property
    def seconds(self) -> float:
        return self._clock() - self._began

    async def converse(self, work: Coroutine[Any, Any, T], *guards: Coroutine[Any, Any, NoReturn]) -> T:
        """Takes in frames during `work`. A bad frame, a closed socket or a guard's error cuts it short."""
        self._began = self._clock()
        tasks = [asyncio.create_task(each) for each in (self._take_frames(), *guards, work)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return next(task for task in tasks if task.done()).result()
        finally:
            await _stop(tasks)

    async def next_frame(self) -> Arrival:
        return await self._newest.get()

    async def judge(self, frame: Arrival, update: Callable[[np.ndarray, float], T]) -> T:
        def decode_and_update() -> T:
            try:
                pixels = read_picture(frame.jpeg, Limits(self._limits.frame_megapixels * 1_000_000))
            except MediaError as error:
                raise Ending("frame_too_large" if isinstance(error, TooLargeError) else "bad_frame") from None
            return update(pixels, frame.seconds)

        answer = await self.off_the_loop(decode_and_update)
        self._monitor.frames.labels("judged").inc()
        return answer

    async def off_the_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def send(self, kind: str, **fields: object) -> None:
        try:
            await self._socket.send_json({"type": kind, **fields})
        except WebSocketDisconnect:
            raise Ending("disconnected") from None

    async def receive(self, seconds: float, late: str) -> Message:
        try:
            async with asyncio.timeout(seconds):
                message = await self._socket.receive()
        except TimeoutError:
            raise Ending(late) from None
        if message["type"] == "websocket.disconnect":
            raise Ending(_CLOSE_ENDINGS.get(message["code"], "disconnected"))
        return message

    async def _take_frames(self) -> NoReturn:
        limits, number, due = self._limits, 0, 0.0
        rate = limits.frame_rate
        await self.send("ready", frame_rate=rate, frame_pixels=limits.frame_megapixels * 1_000_000)
        while True:
            jpeg = (await self.receive(limits.stall_seconds, "stalled")).get("bytes") or b""
            number, now = number + 1, self.seconds
            due = max(due, now) + 1 / rate  # when the frames so far would be through, at the limit
            if due > now + _BURST_SECONDS:
                raise Ending("too_fast")
            if len(jpeg) > limits.frame_megabytes * 1_000_000:
                raise Ending("frame_too_large")
            if not jpeg.startswith(jpegs.SIGNATURE):
                raise Ending("bad_frame")
            if self._newest.full():
                self._newest.get_nowait()
                self._monitor.frames.labels("dropped").inc()
            self._newest.put_nowait(Arrival(jpeg, now, number))


class Sockets:
    """Used from the event loop alone, so the counts need no lock."""

    def __init__(self, limits: ServerLimits, origins: Origins, monitor: Monitor) -> None:
        self._limits, self._origins, self._monitor = limits, origins, monitor
        # Not the uploads' threads, where a frame could wait behind a minute of video.
        self._threads = ThreadPoolExecutor(usable_cores(), "iadg-frames")
        self._silent: list[asyncio.Timeout] = []
        self._held = Counter[str]()

    async def serve(
        self, socket: WebSocket, form: type[Greeting], talk: Callable[[Link, Greeting], Awaitable[None]]
    ) -> None:
        """Accepts even a socket that it will refuse, since a browser hides why a handshake failed."""
        link = Link(socket, self._limits, self._threads, self._monitor)
        try:
            with faults_as_endings():
                await socket.accept()
                if not self._origins.allow(socket.headers):
                    raise Ending("origin_not_allowed")
                await talk(link, await self._greeting(link, form))
            last, close = {"type": "done"}, _NORMAL_CLOSE
        except Ending as ending:
            last, close = {"type": "error", "code": ending.code, "reason": str(ending)}, _REFUSING_CLOSE
        self._monitor.sockets_closed.labels(socket.scope["route"].path, last.get("code", "done")).inc()
        # uvicorn raises RuntimeError for a socket that it has closed itself.
        with suppress(WebSocketDisconnect, RuntimeError):
            if socket.client_state == WebSocketState.CONNECTED:
                await socket.send_json(last)
                await socket.close(close)

    @contextmanager
    def place(self, kind: str, places: int) -> Iterator[None]:
        if self._held[kind] >= places:
            raise Ending("busy")
        self._held[kind] += 1
        try:
            with self._monitor.sockets.labels(kind).track_inprogress():
                yield
        finally:
            self._held[kind] -= 1

    async def _greeting(self, link: Link, form: type[Greeting]) -> Greeting:
        # The oldest makes room. Refusing the newest would let a few silent sockets shut everyone out.
        if len(self._silent) >= self._limits.silent_sockets:
            self._silent.pop(0).reschedule(0)
        try:
            async with asyncio.timeout(None) as eviction:
                self._silent.append(eviction)
                text = (await link.receive(self._limits.greeting_seconds, "no_greeting")).get("text") or ""
            return form.model_validate_json(text if len(text) <= _MAX_GREETING_LENGTH else "")
        except TimeoutError:
            raise Ending("busy") from None
        except ValidationError:
            raise Ending("bad_greeting") from None
        finally:
            if eviction in self._silent:
                self._silent.remove(eviction)


async def _stop(tasks: list[asyncio.Task]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    # A task's error leads back to this list, and that cycle would keep faces in memory until a collection.
    tasks.clear()


@contextmanager
def faults_as_endings() -> Iterator[None]:
    try:
        yield
    except Ending:
        raise
    except asyncio.CancelledError:  # a second Ctrl+C
        raise Ending("server_stopped") from None
    except Exception as error:
        log_fault(error)
        raise Ending("server_fault") from None
