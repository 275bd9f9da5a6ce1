"""The socket that follows everyone in view, for a client that holds the API key."""

from typing import Any, Literal, NoReturn

import numpy as np
from fastapi import APIRouter, WebSocket

from iadg.inference import Model
from iadg.server.access import admits
from iadg.server.errors import SessionError
from iadg.server.logs import log_fault
from iadg.server.metrics import Metrics
from iadg.server.schema import FromClient
from iadg.server.sockets.admission import Admission
from iadg.server.sockets.connection import Connection
from iadg.server.sockets.handler import SocketHandler


class StreamGreeting(FromClient):
    key: str = ""
    face: Literal["all", "largest"] = "all"


def stream_route(
    model: Model, sockets: SocketHandler, admission: Admission, metrics: Metrics, api_key: str | None
) -> APIRouter:
    router = APIRouter()

    async def handle(connection: Connection, greeting: StreamGreeting) -> None:
        if not admits(api_key, greeting.key):
            raise SessionError("key_invalid")
        if not admission.has_room("stream"):
            raise SessionError("busy")
        with admission.occupy("stream"):
            await connection.run(_follow(connection, model, greeting.face, metrics))

    @router.websocket("/v1/stream")
    async def stream(socket: WebSocket) -> None:
        await sockets.serve(socket, StreamGreeting, handle)

    return router


async def _follow(connection: Connection, model: Model, face: str, metrics: Metrics) -> NoReturn:
    stream = model.stream(face)

    def update(pixels: np.ndarray, seconds: float) -> dict[str, Any]:
        people = [person.to_dict() for person in stream.update(pixels, seconds)]
        if stream.error:
            log_fault(metrics, "server_fault", stream.error)
            raise SessionError("server_fault")
        return {"width": pixels.shape[1], "height": pixels.shape[0], "people": people, "hints": stream.hints}

    while True:
        frame = await connection.next_frame()
        # Real time, so that a verdict still goes stale across a gap that was the server's own fault.
        frame = frame._replace(seconds=frame.arrived_at)
        await connection.send("people", frame=frame.number, **await connection.judge(frame, update))
