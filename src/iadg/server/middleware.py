"""What every response gets: security headers, a count, and one shape for failures."""

import asyncio
import contextlib
import time
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from iadg.server.logs import log_fault
from iadg.server.metrics import Metrics
from iadg.server.schema import Failure

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LINGER_SECONDS = 5


def failure(status: int, reason: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse(Failure(reason=reason).model_dump(), status, headers)


class ResponseMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        exchange, began = _Exchange(scope, receive, send), time.perf_counter()
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except asyncio.CancelledError:  # a second Ctrl+C; uvicorn would print a traceback for each request
            if exchange.status is None:
                await failure(503, "the server is stopping")(scope, receive, send)
            return
        except Exception as error:
            log_fault(self._metrics, "server_fault", error)
            if exchange.status is None:
                await failure(500, "the server failed")(scope, exchange.receive, exchange.send)
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(route, exchange.status).inc()
        self._metrics.seconds.labels(route).observe(time.perf_counter() - began)
        await exchange.finish()


class _Exchange:
    """One request and its response.

    Closing a connection while its body still arrives resets it, and the client loses the answer. So an
    early answer goes out whole, and the rest of the body is thrown away for a while before closing.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.status: int | None = None
        self._receive, self._send = receive, send
        headers = Headers(scope=scope)
        self._body_is_due = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        self._answered_early = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._body_is_due = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self._answered_early = message["status"], self._body_is_due
            MutableHeaders(scope=message).update(
                _HEADERS | ({"Connection": "close"} if self._answered_early else {})
            )
        elif self._answered_early:
            message = {**message, "more_body": True}
        await self._send(message)

    async def finish(self) -> None:
        if not self._answered_early:
            return
        with contextlib.suppress(TimeoutError, asyncio.CancelledError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while self._body_is_due:
                    await self.receive()
        await self._send({"type": "http.response.body"})
