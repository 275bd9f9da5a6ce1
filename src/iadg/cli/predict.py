"""`iadg predict`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from iadg.cli import options
from iadg.errors import printable
from iadg.plugins import load_plugins
from iadg.progress import track

if TYPE_CHECKING:
    from iadg.inference.batch.inputs import Prediction

_ROW = "{:<7}  {:>6}  {:>9}  {:>5}  {}"


def predict(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, videos, folders, or a camera's number such as 0."),
    ],
    model: options.Model = None,
    threshold: options.Threshold = None,
    room: options.Room = None,
    face: options.Face = options.FaceChoice.all,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each input.")] = False,
    annotate: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write copies with boxes and scores to this folder.")
    ] = None,
    precision: options.Precision = options.PrecisionChoice.auto,
    device: options.Device = "cpu",
    seconds: Annotated[int, typer.Option(min=1, max=30, help="How long to watch a camera.")] = 3,
    plugins: options.Plugins = None,
) -> None:
    """Judge pictures, videos or a camera: live, spoof or no_face. Exits with 0 only if all are live."""
    load_plugins(plugins)
    from iadg.inference.batch.inputs import list_inputs, predict_inputs
    from iadg.loading import load

    names = list_inputs(inputs, skip=annotate)
    loaded = load(model, precision.value, device, threshold=threshold, room=room)
    predictions = predict_inputs(loaded, names, face.value, seconds, annotate)
    # In a terminal the rows themselves show the progress.
    if not sys.stdout.isatty():
        predictions = track(predictions, "Judging", len(names))

    failed, all_live = False, True
    for number, prediction in enumerate(predictions):
        if number == 0 and not as_json:
            print(_ROW.format("verdict", "score", "threshold", "faces", "input"))
        print(json.dumps(prediction.to_dict()) if as_json else _row(prediction), flush=True)
        if prediction.result.warning:
            print(printable(f"warning: {prediction.input}: {prediction.result.warning}"), file=sys.stderr)
        if prediction.failure:
            print(printable(f"error: {prediction.failure}"), file=sys.stderr)
            failed = True
        all_live &= prediction.result.verdict == "live"
    raise typer.Exit(1 if failed else 0 if all_live else 3)


def _row(prediction: Prediction) -> str:
    result = prediction.result
    score = "-" if result.score is None else f"{result.score:.4f}"
    note = f"  ({result.reason})" if result.reason and result.verdict != "error" else ""
    note += f"  [{', '.join(result.hints)}]" if result.hints else ""
    note += printable(f"  -> {prediction.annotated}") if prediction.annotated else ""
    name = printable(prediction.input)
    return _ROW.format(result.verdict, score, f"{result.threshold:.4f}", len(result.faces), name + note)
