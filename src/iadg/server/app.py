"""The application: its parts put together, and the routes that describe the server."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from iadg.errors import UsageError
from iadg.inference import Model
from iadg.media import MediaError, TooLargeError
from iadg.server import schema
from iadg.server.access import key_checks
from iadg.server.errors import REASONS, SessionError
from iadg.server.limits import ServerLimits
from iadg.server.metrics import Metrics
from iadg.server.middleware import ResponseMiddleware, failure
from iadg.server.origins import Origins
from iadg.server.pages import page_routes
from iadg.server.sessions.lifecycle import Sessions
from iadg.server.sessions.redis_store import RedisStore
from iadg.server.sessions.routes import backend_routes, browser_route
from iadg.server.sessions.store import MemoryStore
from iadg.server.sockets.admission import Admission
from iadg.server.sockets.handler import SocketHandler
from iadg.server.sockets.streaming import stream_route
from iadg.server.sockets.workers import FrameWorkers
from iadg.server.uploads.routes import predict_route
from iadg.server.uploads.workers import UploadWorkers


def create_app(
    model: Model,
    limits: ServerLimits | None = None,
    api_key: str | None = None,
    origins: Sequence[str] = (),
    redis_url: str | None = None,
) -> FastAPI:
    """Builds the application that `iadg serve` runs, for an ASGI server of your own.

    Args:
        model: The model to serve, from `iadg.load`.
        limits: What the server accepts. By default, `ServerLimits()`.
        api_key: The key that backends must send. With None, no key is needed.
        origins: The other sites that may embed the check, such as `https://example.com`.
        redis_url: The Redis in which several servers share their sessions. With None, they are in memory.

    Returns:
        The FastAPI application.

    Raises:
        UsageError: The key, an origin or the URL is malformed, or origins are given without a key.
        IadgError: Redis cannot be reached, or cannot hold sessions.
    """
    if origins and api_key is None:
        raise UsageError(
            "allowing an origin needs an API key, or any visitor could open sessions and read scores; "
            "set IADG_API_KEY"
        )
    limits = limits or ServerLimits()
    upload_workers, frame_workers = UploadWorkers(limits.queue), FrameWorkers()
    metrics = Metrics(lambda: upload_workers.held)
    admission = Admission(limits, frame_workers, metrics)
    sockets = SocketHandler(limits, Origins(origins), frame_workers, metrics)
    store = MemoryStore() if redis_url is None else RedisStore(redis_url, metrics)
    sessions = Sessions(store, limits, api_key, metrics)

    def is_closed() -> bool:
        # Through Redis, another server can run a session that this one opens while it stops.
        return admission.is_stopping and redis_url is None

    app = FastAPI(
        title="iadg",
        version=version("iadg"),
        # FastAPI's own viewers load from other hosts, and its telemetry can report to one.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys(
            (HTTPException, MediaError, ClientDisconnect, SessionError), _refuse
        ),
    )
    app.add_middleware(ResponseMiddleware, metrics=metrics)
    app.state.limits, app.state.admission = limits, admission
    for router in (
        backend_routes(sessions, limits, is_closed),
        predict_route(model, limits, upload_workers, metrics),
        _info_routes(model, limits, metrics),
    ):
        app.include_router(
            router,
            dependencies=key_checks(api_key),
            responses=schema.failures({401: "The API key is missing or wrong."} if api_key else {}),
        )
    app.include_router(browser_route(model, sessions, limits, sockets, admission, metrics))
    app.include_router(stream_route(model, sockets, admission, metrics, api_key))
    app.include_router(_health_routes(sessions, admission))
    app.include_router(page_routes())
    app.openapi()["x-socket-errors"] = REASONS  # OpenAPI has no place for WebSockets; /docs draws this
    return app


def _info_routes(model: Model, limits: ServerLimits, metrics: Metrics) -> APIRouter:
    router = APIRouter()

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
    async def read_metrics() -> Response:
        """Counts of requests, verdicts, sessions, scores and faults, with response times and load."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _health_routes(sessions: Sessions, admission: Admission) -> APIRouter:
    router = APIRouter()

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz", response_description="The model is loaded.")
    async def health() -> schema.Health:
        """Answers at once, however long the queue is."""
        return schema.Health()

    @router.head("/readyz", include_in_schema=False)
    @router.get(
        "/readyz",
        response_description="Sessions can be served.",
        responses=schema.failures({503: "The server is stopping, or its store is full or has failed."}),
    )
    async def readiness() -> schema.Health:
        """For a load balancer. A busy server is still ready: its visitors wait for their turn."""
        if admission.is_stopping:
            raise HTTPException(503, "the server is stopping")
        if not await sessions.has_room():
            raise HTTPException(503, "the store is full; delete results, or raise --max-sessions")
        return schema.Health()

    return router


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail, error.headers)
    if isinstance(error, SessionError):
        return failure(503, str(error), {"Retry-After": "1"})
    if isinstance(error, ClientDisconnect):
        return failure(499, "the client left")  # only the metrics see this
    return failure(413 if isinstance(error, TooLargeError) else 422, str(error))
