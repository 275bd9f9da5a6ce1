"""What every WebSocket goes through: the origin check, its first message and its last."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from pydantic import BaseModel, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from iadg.server.errors import RETRYABLE, SessionError
from iadg.server.limits import ServerLimits
from iadg.server.logs import log_fault
from iadg.server.metrics import Metrics
from iadg.server.origins import Origins
from iadg.server.sockets.clock import TICK_SECONDS, ClientClock
from iadg.server.sockets.connection import Connection
from iadg.server.sockets.workers import FrameWorkers

_MAX_GREETING_LENGTH = 4096
_NORMAL_CLOSE, _REFUSING_CLOSE = 1000, 1008
_RETRY_SECONDS = 1


class SocketHandler:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(
        self, limits: ServerLimits, origins: Origins, workers: FrameWorkers, metrics: Metrics
    ) -> None:
        self._limits, self._origins, self._workers, self._metrics = limits, origins, workers, metrics
        self._awaiting_greeting: list[Connection] = []

    async def serve[Greeting: BaseModel](
        self,
        socket: WebSocket,
        form: type[Greeting],
        handle: Callable[[Connection, Greeting], Awaitable[None]],
    ) -> None:
        """Accepts even a socket that it will refuse, since a browser hides why a handshake failed."""
        connection = Connection(socket, self._limits, self._workers, self._metrics)
        last: dict[str, object]
        try:
            with faults_as_session_errors(self._metrics):
                await socket.accept()
                if not self._origins.allow(socket.headers):
                    raise SessionError("origin_not_allowed")
                await handle(connection, await self._greeting(connection, form))
            last, close = {"type": "done"}, _NORMAL_CLOSE
        except SessionError as error:
            last, close = {"type": "error", "code": error.code, "reason": str(error)}, _REFUSING_CLOSE
            if error.code in RETRYABLE and not connection.has_started:
                last["retry_after"] = _RETRY_SECONDS
        self._metrics.sockets_closed.labels(socket.scope["route"].path, last.get("code", "done")).inc()
        # uvicorn raises RuntimeError for a socket that it has closed itself.
        with suppress(WebSocketDisconnect, RuntimeError, TimeoutError):
            if socket.client_state == WebSocketState.CONNECTED:
                async with asyncio.timeout(self._limits.stall_seconds):
                    await socket.send_json(last)
                    await socket.close(close)

    async def _greeting[Greeting: BaseModel](self, connection: Connection, form: type[Greeting]) -> Greeting:
        # The oldest makes room. Refusing the newest would let a few silent sockets shut everyone out.
        self._awaiting_greeting.append(connection)
        del self._awaiting_greeting[: -self._limits.silent_sockets]
        clock, receiving = ClientClock(), asyncio.ensure_future(connection.receive())
        try:
            while not (await asyncio.wait([receiving], timeout=TICK_SECONDS))[0]:
                if connection not in self._awaiting_greeting:
                    raise SessionError("busy")
                if clock.read() > self._limits.greeting_seconds:
                    raise SessionError("no_greeting")
            text = receiving.result().get("text") or ""
            return form.model_validate_json(text if len(text) <= _MAX_GREETING_LENGTH else "")
        except ValidationError:
            raise SessionError("bad_greeting") from None
        finally:
            receiving.cancel()
            if connection in self._awaiting_greeting:
                self._awaiting_greeting.remove(connection)


@contextmanager
def faults_as_session_errors(metrics: Metrics) -> Iterator[None]:
    try:
        yield
    except SessionError:
        raise
    except asyncio.CancelledError:  # a second Ctrl+C
        raise SessionError("server_stopped") from None
    except Exception as error:
        log_fault(metrics, "server_fault", error)
        raise SessionError("server_fault") from None
