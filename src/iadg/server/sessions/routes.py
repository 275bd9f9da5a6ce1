"""The backend's three requests, and the browser's socket."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from fastapi import APIRouter, Request, WebSocket
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from iadg.inference import Model, Result
from iadg.server.errors import SessionError
from iadg.server.limits import ServerLimits
from iadg.server.logs import log_fault
from iadg.server.metrics import Metrics
from iadg.server.origins import from_another_site
from iadg.server.schema import failures
from iadg.server.sessions import schema
from iadg.server.sessions.check import SessionCheck
from iadg.server.sessions.lifecycle import Claim, Sessions
from iadg.server.sessions.reports import reason_label
from iadg.server.sockets.admission import Admission
from iadg.server.sockets.connection import Connection
from iadg.server.sockets.handler import SocketHandler, faults_as_session_errors
from iadg.server.uploads.form import body_chunks

_MAX_OPTIONS_BYTES = 4000  # a whole reference fits, even with every character escaped
_STORE_AWAY = "Redis does not answer. Try again after `Retry-After` seconds."
_NO_SESSION = "no such session: it is unknown, expired or deleted"
_LOOKUP_FAILURES = failures({"4XX": f"404: {_NO_SESSION}.", 503: _STORE_AWAY})


def backend_routes(sessions: Sessions, limits: ServerLimits, is_closed: Callable[[], bool]) -> APIRouter:
    router = APIRouter()

    @router.post(
        "/v1/sessions",
        status_code=201,
        response_description="Keep `id` in the backend, and give `token` to the browser.",
        responses=failures(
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
        options = await _options(request, limits)
        if is_closed():
            raise SessionError("busy")
        return await sessions.open(options)

    @router.get(
        "/v1/sessions/{id}",
        response_description="Accept only when `verdict` is `live`.",
        responses=_LOOKUP_FAILURES,
    )
    async def read_session(id: str) -> schema.SessionState:
        """Gives the session's status and result. A result can be read again, so act on each only once."""
        if (state := await sessions.read(id)) is None:
            raise HTTPException(404, _NO_SESSION)
        return state

    @router.delete(
        "/v1/sessions/{id}",
        status_code=204,
        response_description="It is gone. Of several requests for one session, only one gets this answer.",
        responses=_LOOKUP_FAILURES,
    )
    async def delete_session(id: str) -> None:
        """Removes a session with its result and frames. Its token stops working, and its check ends."""
        if not await sessions.delete(id):
            raise HTTPException(404, _NO_SESSION)

    return router


def browser_route(
    model: Model,
    sessions: Sessions,
    limits: ServerLimits,
    sockets: SocketHandler,
    admission: Admission,
    metrics: Metrics,
) -> APIRouter:
    router = APIRouter()

    async def handle(connection: Connection, greeting: schema.CheckGreeting) -> None:
        if not admission.has_room("check"):
            await sessions.postpone(greeting.token)
        with admission.occupy("check"):
            await run_check(connection, await sessions.claim(greeting.token))

    async def run_check(connection: Connection, claim: Claim) -> None:
        options = claim.record.options
        check = SessionCheck(model, options, limits.check_seconds)
        end: Result | str
        try:
            with faults_as_session_errors(metrics):
                end = await connection.run(
                    check.run(connection), sessions.keep_running(claim), light=options.light
                )
        except SessionError as error:
            end = error.code
        outcome = await asyncio.to_thread(check.outcome, end)
        await sessions.finish(claim, outcome, end if isinstance(end, str) else reason_label(end))
        if isinstance(end, str):
            raise SessionError(end)
        if end.verdict == "error":
            log_fault(metrics, "server_fault", end.reason or "the model failed")

    @router.websocket("/v1/check")
    async def check(socket: WebSocket) -> None:
        await sockets.serve(socket, schema.CheckGreeting, handle)

    return router


async def _options(request: Request, limits: ServerLimits) -> schema.SessionOptions:
    """Read here, since FastAPI would take in a body of any size before it checks the key."""
    body = b""
    async for chunk in body_chunks(request, replace(limits, upload_seconds=limits.stall_seconds)):
        if len(body := body + chunk) > _MAX_OPTIONS_BYTES:
            raise HTTPException(422, f"the options are over {_MAX_OPTIONS_BYTES} bytes")
    if request.query_params:
        raise HTTPException(422, "send the options as JSON in the body; the URL takes no parameter")
    try:
        return schema.SessionOptions.model_validate_json(body or b"{}")
    except ValidationError as error:
        first, known = error.errors()[0], schema.SessionOptions.model_fields
        if first["loc"] and first["loc"][0] in known:
            raise HTTPException(422, f"`{first['loc'][0]}`: {first['msg'].lower()}") from None
        names = ", ".join(f"`{name}`" for name in known)
        raise HTTPException(422, f"send no body, or a JSON object with no fields but {names}") from None
