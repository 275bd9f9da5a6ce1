import os
from typing import Annotated

import typer

from iadg.cli import options
from iadg.errors import require_extra
from iadg.server.limits import ServerLimits


def serve(
    model: options.Model = None,
    threshold: options.Threshold = None,
    room: options.Room = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    api_key: Annotated[
        str | None, typer.Option(help="Require this key of clients. Default: $IADG_API_KEY, if set.")
    ] = None,
    precision: options.Precision = options.PrecisionChoice.auto,
    max_megabytes: Annotated[int, typer.Option(min=1, help="The largest request.")] = ServerLimits.megabytes,
    max_megapixels: Annotated[
        int, typer.Option(min=1, help="The largest picture or video frame.")
    ] = ServerLimits.megapixels,
    max_video_seconds: Annotated[
        int, typer.Option(min=1, help="The longest video.")
    ] = ServerLimits.video_seconds,
    max_queue: Annotated[
        int, typer.Option(min=1, help="The most requests held at once.")
    ] = ServerLimits.queue,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A site that may embed the check. Repeat it for several."),
    ] = None,
    redis: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Keep sessions in this Redis. Default: $IADG_REDIS_URL, if set."),
    ] = None,
    max_sessions: Annotated[
        int, typer.Option(min=1, help="The most sessions held at once, results included.")
    ] = ServerLimits.sessions,
    max_checks: Annotated[
        int, typer.Option(min=1, help="The most guided checks at once, if the server keeps up.")
    ] = ServerLimits.checks,
    max_streams: Annotated[
        int, typer.Option(min=0, help="The most camera streams at once.")
    ] = ServerLimits.streams,
    max_frame_megabytes: Annotated[
        int, typer.Option(min=1, help="The largest frame of a check or stream.")
    ] = ServerLimits.frame_megabytes,
    max_frame_megapixels: Annotated[
        int, typer.Option(min=1, help="The most pixels in such a frame.")
    ] = ServerLimits.frame_megapixels,
    max_frame_rate: Annotated[
        int, typer.Option(min=5, help="The most frames a second from one client.")
    ] = ServerLimits.frame_rate,
    token_seconds: Annotated[
        int, typer.Option(min=1, help="How long a session's token may wait to be used.")
    ] = int(ServerLimits.token_seconds),
    check_seconds: Annotated[
        int, typer.Option(min=1, help="The time limit of a check. Its colours add half of it.")
    ] = int(ServerLimits.check_seconds),
    result_seconds: Annotated[
        int, typer.Option(min=1, help="How long a session's result can be read.")
    ] = int(ServerLimits.result_seconds),
) -> None:
    """Serve the model over HTTP, with guided checks for browsers and a page to try it on."""
    require_extra("serve")
    from iadg.loading import load
    from iadg.server import running

    # Typer would take an empty variable for an unset one, and a secret that failed to load for no key.
    api_key = os.environ.get("IADG_API_KEY") if api_key is None else api_key
    redis = os.environ.get("IADG_REDIS_URL") if redis is None else redis
    limits = ServerLimits(
        megabytes=max_megabytes,
        megapixels=max_megapixels,
        video_seconds=max_video_seconds,
        queue=max_queue,
        sessions=max_sessions,
        checks=max_checks,
        streams=max_streams,
        frame_megabytes=max_frame_megabytes,
        frame_megapixels=max_frame_megapixels,
        frame_rate=max_frame_rate,
        token_seconds=token_seconds,
        check_seconds=check_seconds,
        result_seconds=result_seconds,
    )
    loaded = load(model, precision.value, threshold=threshold, room=room)
    running.serve(loaded, host, port, limits, api_key, allow_origin or (), redis)
