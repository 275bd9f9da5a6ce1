"""The socket that follows everyone in view, for a client that holds the API key."""

from typing import Any, NoReturn

import numpy as np
from fastapi import APIRouter, WebSocket

from iadg.inference import Model
from iadg.server.access import admits
from iadg.server.endings import Ending
from iadg.server.limits import ServerLimits
from iadg.server.schema import StreamGreeting
from iadg.server.sockets import Link, Sockets


def stream_route(model: Model, limits: ServerLimits, sockets: Sockets, api_key: str | None) -> APIRouter:
    router = APIRouter()

    async def talk(link: Link, greeting: StreamGreeting) -> None:
        if not admits(api_key, greeting.key):
            raise Ending("key_invalid")
        with sockets.place("stream", limits.streams):
            await link.converse(_follow(link, model, greeting.face))

    @router.websocket("/v1/stream")
    async def stream(socket: WebSocket) -> None:
        await sockets.serve(socket, StreamGreeting, talk)

    return router


async def _follow(link: Link, model: Model, face: str) -> NoReturn:
    stream = model.stream(face)

    def update(pixels: np.ndarray, seconds: float) -> dict[str, Any]:
        people = [person.to_dict() for person in stream.update(pixels, seconds)]
        if stream.error:
            raise Ending("server_fault")
        return {"width": pixels.shape[1], "height": pixels.shape[0], "people": people, "hints": stream.hints}

    while True:
        frame = await link.next_frame()
        await link.send("people", frame=frame.number, **await link.judge(frame, update))
