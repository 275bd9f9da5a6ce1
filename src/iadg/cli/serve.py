import os
from typing import Annotated

import typer

from iadg.cli import options
from iadg.errors import require_extra
from iadg.server.limits import ServerLimits


def serve(
    model: options.Model = None,
    threshold: options.Threshold = None,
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
) -> None:
    """Serve the model over HTTP, with a page to try it on."""
    require_extra("serve")
    from iadg.loading import load
    from iadg.server import running

    # Typer would take an empty variable for an unset one, and a secret that failed to load for no key.
    api_key = os.environ.get("IADG_API_KEY") if api_key is None else api_key
    limits = ServerLimits(max_megabytes, max_megapixels, max_video_seconds, max_queue)
    running.serve(load(model, precision.value, threshold=threshold), host, port, limits, api_key)
