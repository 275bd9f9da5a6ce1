"""The routes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from iadg.errors import UsageError
from iadg.inference import Model
from iadg.media import Limits, MediaError, TooLargeError, holds_video
from iadg.server import schema
from iadg.server.access import key_checks
from iadg.server.backlog import Workers
from iadg.server.endings import Ending
from iadg.server.envelope import Envelope, failure
from iadg.server.limits import ServerLimits
from iadg.server.monitoring import Monitor
from iadg.server.origins import Origins
from iadg.server.previews import preview
from iadg.server.sessions.lifecycle import Sessions
from iadg.server.sessions.redis_store import RedisStore
from iadg.server.sessions.routes import backend_routes, browser_route
from iadg.server.sessions.store import MemoryStore
from iadg.server.sockets import Sockets
from iadg.server.streaming import stream_route
from iadg.server.uploads import Upload, check_headers, read_upload

# A larger picture can take gigabytes to decode, however small its file, so those are judged one at a time.
_LARGE_PIXELS = 65_000_000
_STATIC = Path(__file__).with_name("static")
_PAGES = {"index.html": "/", "docs.html": "/docs"}
# Not from `mimetypes`: some Windows registries call scripts plain text, which browsers will not run.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# A browser runs another origin's module only with this header. The file is the same for everyone.
_COMPONENT_HEADERS = {"iadg-check.js": {"Access-Control-Allow-Origin": "*"}}


def create_app(
    model: Model,
    limits: ServerLimits | None = None,
    api_key: str | None = None,
    origins: Sequence[str] = (),
    redis_url: str | None = None,
) -> FastAPI:
    """`origins` are the other sites that may embed the check. Without `redis_url`, sessions are in memory."""
    if origins and api_key is None:
        raise UsageError(
            "allowing an origin needs an API key, or any visitor could open sessions and read scores; "
            "set IADG_API_KEY"
        )
    limits = limits or ServerLimits()
    workers = Workers(limits.queue)
    monitor = Monitor(lambda: workers.held)
    sockets = Sockets(limits, Origins(origins), monitor)
    sessions = Sessions(MemoryStore() if redis_url is None else RedisStore(redis_url), limits, api_key)
    app = FastAPI(
        title="iadg",
        version=version("iadg"),
        # FastAPI's own viewers load from other hosts, and its telemetry can report to one.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((HTTPException, MediaError, ClientDisconnect, Ending), _refuse),
    )
    app.add_middleware(Envelope, monitor=monitor)
    app.state.limits = limits
    for router in (_api(model, limits, workers, monitor), backend_routes(sessions, limits, monitor)):
        app.include_router(
            router,
            dependencies=key_checks(api_key),
            responses=schema.failures({401: "The API key is missing or wrong."} if api_key else {}),
        )
    app.include_router(browser_route(model, sessions, limits, sockets, monitor))
    app.include_router(stream_route(model, limits, sockets, api_key))

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", response_description="The model is loaded.")
    async def health() -> schema.Health:
        """Answers at once, however long the queue is."""
        return schema.Health()

    for file in _STATIC.iterdir():
        if file.suffix in _MEDIA_TYPES:
            path = _PAGES.get(file.name, f"/static/{file.name}")
            app.add_api_route(path, _constant(file), methods=["GET", "HEAD"], include_in_schema=False)
    return app


def _api(model: Model, limits: ServerLimits, workers: Workers, monitor: Monitor) -> APIRouter:
    router = APIRouter()
    all_sizes = Limits(limits.megapixels * 1_000_000, limits.video_seconds, limits.images)
    usual_sizes = replace(all_sizes, pixels=min(all_sizes.pixels, _LARGE_PIXELS))
    refusals: dict[int | str, str] = {
        408: f"The upload took over {limits.upload_seconds:g} s, or stalled for {limits.stall_seconds:g} s.",
        413: f"Over {limits.megabytes:g} MB, {limits.megapixels:g} megapixels, "
        f"{limits.images} pages or frames of a picture, "
        f"or {limits.video_seconds:g} s of video.",
        422: "The form or the file cannot be read, or a field is unknown or repeated.",
        503: f"The server already holds {limits.queue} requests. Try again after `Retry-After` seconds.",
    }

    @router.post(
        "/v1/predict",
        response_model=schema.Prediction,
        response_description="The upload was judged: `live`, `spoof` or `no_face`.",
        responses=schema.failures(refusals),
        openapi_extra={"requestBody": schema.UPLOAD_FORM},
    )
    async def predict(request: Request) -> Response:
        """Judges one picture or video. The upload is held in memory and never kept."""
        check_headers(request, limits)
        with workers.place():
            upload = await read_upload(request, limits)
            try:
                answer = await workers.run(lambda: _judge(model, upload, usual_sizes), request)
            except TooLargeError:  # known from the file's header, so nothing is decoded twice
                if usual_sizes == all_sizes or holds_video(upload.content):
                    raise
                answer = await workers.run(lambda: _judge(model, upload, all_sizes), request, large=True)
        monitor.verdicts.labels(answer["verdict"]).inc()
        return JSONResponse(answer)

    @router.get("/v1/info", response_description="The model and the limits.")
    async def info() -> schema.Info:
        """Names the model, its threshold and terms of use, and the limits."""
        return schema.Info(
            name=model.info.name or model.path.name,
            model=model.digest,
            threshold=model.info.threshold,
            terms=model.info.terms,
            limits=limits,
        )

    @router.get("/metrics", response_class=PlainTextResponse, response_description="Prometheus text format.")
    async def metrics() -> Response:
        """Counts of requests, verdicts, sessions and frames, response times, queue depth and memory."""
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _judge(model: Model, upload: Upload, limits: Limits) -> dict[str, Any]:
    result = model.predict_or_raise(upload.content, upload.face, limits)
    if result.verdict == "error":  # bad input raises, so this is the model's own fault
        raise HTTPException(500, result.reason)
    answer = {"input": upload.name, **result.to_dict()}
    if upload.preview and (shown := preview(model, upload, result, limits)):
        answer["preview"] = shown.model_dump()
    return answer


def _constant(file: Path) -> Callable[[], Awaitable[Response]]:
    content = file.read_bytes()

    async def send_file() -> Response:
        return Response(
            content, headers=_COMPONENT_HEADERS.get(file.name), media_type=_MEDIA_TYPES[file.suffix]
        )

    return send_file


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail, error.headers)
    if isinstance(error, Ending):
        return failure(503, str(error), {"Retry-After": "1"})
    if isinstance(error, ClientDisconnect):
        return failure(499, "the client left")  # only the metrics see this
    return failure(413 if isinstance(error, TooLargeError) else 422, str(error))
