"""`iadg watch`."""

import json
import math
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from iadg.cli import options
from iadg.errors import UsageError

if TYPE_CHECKING:
    from iadg.inference.stream.events import Change


class DiscreetCommand(TyperCommand):
    """Keeps a misplaced address, and so its password, out of the parser's complaints."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            from iadg.media.live.addresses import may_be_address

            if hasattr(error, "message") and any(map(may_be_address, given)):
                ctx.fail("The arguments do not fit. They are not repeated here, since they hold an address.")
            raise


def watch(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="A camera's number, an RTSP or HTTP address, or a video file."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print each change as a line of JSON.")] = False,
    seconds: Annotated[
        float | None, typer.Option(metavar="N", help="Stop this long after the first frame.")
    ] = None,
    model: options.Model = None,
    threshold: options.Threshold = None,
    room: options.Room = None,
    face: options.Face = options.FaceChoice.all,
    precision: options.Precision = options.PrecisionChoice.auto,
) -> None:
    """Follow the people before a camera, and print a line whenever a verdict changes."""
    from iadg.faces import load_face_networks
    from iadg.inference.stream.events import changes
    from iadg.loading import load
    from iadg.media.live.feeds import feed

    if seconds is not None and not seconds > 0:
        raise UsageError(f"--seconds must be above 0, not {seconds:g}")
    with closing(feed(source)) as frames:
        stream = load(model, precision.value, threshold=threshold, room=room).stream(face.value)
        load_face_networks()  # before frames start to wait
        for change in changes(stream, frames, seconds or math.inf):
            print(json.dumps(change.to_dict()) if as_json else _line(change), flush=True)


def _line(change: Change) -> str:
    person = change.person
    start = f"{change.seconds:8.2f} s  person {person.id}"
    if change.event == "left":
        return f"{start}  left"
    notes = ["stalled"] if change.event == "stalled" else person.hints
    return f"{start}  {person.verdict:<9}  {person.score:.4f}" + (f"  [{', '.join(notes)}]" if notes else "")
