"""Listening on a port, and stopping cleanly."""

import asyncio
import logging
import os
import signal
import socket
import time
import warnings
from collections.abc import Sequence
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from iadg.errors import IadgError
from iadg.inference import Model
from iadg.server.app import create_app
from iadg.server.limits import ServerLimits
from iadg.server.logs import events_to_stderr
from iadg.server.sockets.admission import Admission

_notes = logging.getLogger(__name__)

# After the last check, backends get this long to read their results, which may be in this server's memory.
_READING_SECONDS = 2.0
# A stopping server gives a client this long to read its answer.
_UNREAD_SECONDS = 5.0


def serve(
    model: Model,
    host: str,
    port: int,
    limits: ServerLimits,
    api_key: str | None = None,
    origins: Sequence[str] = (),
    redis_url: str | None = None,
) -> None:
    """Serves until SIGINT or SIGTERM, then finishes the work in flight. Call from the main thread."""
    server = http_server(create_app(model, limits, api_key, origins, redis_url))
    warnings.filterwarnings("ignore", module="PIL")  # they describe uploads
    with listen(host, port) as listener, events_to_stderr():
        address, port = listener.getsockname()[:2]
        # uvicorn raises the signal again once it has stopped. The default handlers would fail the exit.
        previous = {stop: signal.signal(stop, server.handle_exit) for stop in (signal.SIGINT, signal.SIGTERM)}
        try:
            _announce(model, address, port, keyed=api_key is not None)
            server.run([listener])
        finally:
            for stop, handler in previous.items():
                signal.signal(stop, handler)


def http_server(app: FastAPI) -> uvicorn.Server:
    # No access log: a client may put anything, such as a file's name, in a URL.
    return _Server(
        uvicorn.Config(
            app,
            http="h11",
            ws="websockets-sansio",
            ws_max_size=app.state.limits.frame_megabytes * 1_000_000,
            ws_per_message_deflate=False,  # JPEGs do not shrink
            lifespan="off",
            log_level="error",
            access_log=False,
            server_header=False,
        ),
        app.state.admission,
        # The longest check takes just over three times `check_seconds`.
        drain_seconds=4 * app.state.limits.check_seconds,
    )


class _Server(uvicorn.Server):
    """Lets running checks finish before it stops, and does not wait for a client that never reads."""

    def __init__(self, config: uvicorn.Config, admission: Admission, drain_seconds: float) -> None:
        super().__init__(config)
        self._admission, self._drain_seconds = admission, drain_seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._admission.is_stopping = True
        await self._finish_checks()
        dropping = asyncio.create_task(self._drop_unread())
        try:
            await super().shutdown(sockets)
        finally:
            dropping.cancel()

    async def _finish_checks(self) -> None:
        deadline, quiet_at = time.monotonic() + self._drain_seconds, 0.0
        while not self.force_exit and (now := time.monotonic()) < deadline:
            if self._admission.running("check"):
                quiet_at = now + _READING_SECONDS
            elif now >= quiet_at:
                return
            await asyncio.sleep(0.05)

    async def _drop_unread(self) -> None:
        """A connection closes only once its output is sent, and uvicorn waits for every connection."""
        unread_since: dict[asyncio.Transport, float] = {}
        while True:
            now = time.monotonic()
            for transport in [connection.transport for connection in self.server_state.connections]:
                if transport.get_write_buffer_size():
                    waited = now - unread_since.setdefault(transport, now)
                    if waited > _UNREAD_SECONDS or self.force_exit:
                        transport.abort()
            await asyncio.sleep(0.1)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        listener = socket.create_server(address, family=family)
    except socket.gaierror, UnicodeError:
        raise IadgError(f"cannot listen on {host!r}: not an address or a known host name") from None
    except OSError as error:
        raise IadgError(
            f"cannot listen on {host} port {port}: {os.strerror(error.errno or 0).lower()}; "
            "choose another --host or --port"
        ) from None
    # asyncio sets this only on listeners that it made. Without it, each answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _announce(model: Model, address: str, port: int, keyed: bool) -> None:
    _notes.info("Model: %s, threshold %.4g", model.info.name or model.path.name, model.info.threshold)
    _notes.info("Terms of use: %s", model.info.terms or "the model file states none")
    if keyed:
        _notes.info("Predictions and sessions need the API key")
    elif not ip_address(address).is_loopback:
        _notes.warning("anyone who can reach this port can use the model; set IADG_API_KEY to require a key")
    _notes.info("Serving on http://%s:%d (Ctrl+C stops)", f"[{address}]" if ":" in address else address, port)
