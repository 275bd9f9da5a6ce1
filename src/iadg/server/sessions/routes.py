"""The backend's two requests, and the browser's socket."""

from contextlib import suppress
from dataclasses import replace

from fastapi import APIRouter, Request, WebSocket
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from iadg.inference import Model
from iadg.server import schema
from iadg.server.endings import Ending
from iadg.server.limits import ServerLimits
from iadg.server.monitoring import Monitor
from iadg.server.origins import from_another_site
from iadg.server.sessions.guiding import guide
from iadg.server.sessions.lifecycle import Sessions
from iadg.server.sockets import Link, Sockets, faults_as_endings
from iadg.server.uploads import body_chunks

_MAX_OPTIONS_BYTES = 1000
_STORE_AWAY = "Redis does not answer. Try again after `Retry-After` seconds."


def backend_routes(sessions: Sessions, limits: ServerLimits, monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/v1/sessions",
        status_code=201,
        response_description="Keep `id` in the backend, and give `token` to the browser.",
        responses=schema.failures(
            {
                403: "The request comes from another site's page.",
                422: "The body is not JSON with the known fields, or the URL has a parameter.",
                503: f"{limits.sessions} sessions are already held, or {_STORE_AWAY}",
            }
        ),
        openapi_extra={"requestBody": schema.SESSION_OPTIONS},
    )
    async def open_session(request: Request) -> schema.OpenedSession:
        """Opens a session for one guided check. The browser runs it on the WebSocket `/v1/check`."""
        if from_another_site(request.headers):
            raise HTTPException(403, "open sessions from your backend, not from a page")
        opened = await sessions.open((await _options(request, limits)).passive)
        monitor.sessions_opened.inc()
        return opened

    @router.get(
        "/v1/sessions/{id}",
        response_description="Accept only when `verdict` is `live`.",
        responses=schema.failures({"4XX": "404: it is unknown, expired or already read.", 503: _STORE_AWAY}),
    )
    async def read_session(id: str) -> schema.SessionState:
        """Gives the session's status. Once that is `done` or `failed`, reading it removes the session."""
        if (state := await sessions.read(id)) is None:
            raise HTTPException(404, "no such session: it is unknown, expired or already read")
        return state

    return router


def browser_route(
    model: Model, sessions: Sessions, limits: ServerLimits, sockets: Sockets, monitor: Monitor
) -> APIRouter:
    router = APIRouter()

    async def talk(link: Link, greeting: schema.CheckGreeting) -> None:
        with sockets.place("check", limits.checks):  # first, so that a busy server does not spend the token
            attempt = await sessions.claim(greeting.token)
            try:
                with faults_as_endings():
                    guided = guide(link, model, attempt.passive, limits.check_seconds)
                    result = await link.converse(guided, sessions.keep_running(attempt))
                    await sessions.finish(attempt, result)
            except Ending as ending:
                with suppress(Ending):  # it has failed already, or fails when its lease runs out
                    await sessions.fail(attempt, ending.code)
                monitor.checks.labels("error").inc()
                raise
            monitor.checks.labels(result.verdict).inc()

    @router.websocket("/v1/check")
    async def check(socket: WebSocket) -> None:
        await sockets.serve(socket, schema.CheckGreeting, talk)

    return router


async def _options(request: Request, limits: ServerLimits) -> schema.SessionOptions:
    """Read here, since FastAPI would take in a body of any size before it checks the key."""
    wrong = HTTPException(422, 'send no body, or the JSON {"passive": true}, and no parameter in the URL')
    body = b""
    async for chunk in body_chunks(request, replace(limits, upload_seconds=limits.stall_seconds)):
        if len(body := body + chunk) > _MAX_OPTIONS_BYTES:
            raise wrong
    if request.query_params:
        raise wrong
    try:
        return schema.SessionOptions.model_validate_json(body or b"{}")
    except ValidationError:
        raise wrong from None
