"""`iadg calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from iadg.cli import options
from iadg.cli.evaluate import print_notes, print_table
from iadg.errors import printable
from iadg.plugins import load_plugins

Bpcer = Annotated[
    float | None,
    typer.Option("--bpcer", help="Share of live files to reject, such as 0.05. Needs no attacks."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Let --out replace a calibrated model.")]


def calibrate(
    data: options.Data,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write the calibrated model.")],
    model: options.Model = None,
    apcer: options.Apcer = None,
    bpcer: Bpcer = None,
    room: options.Room = None,
    face: options.Face = options.FaceChoice.all,
    overwrite: Overwrite = False,
    precision: options.Precision = options.PrecisionChoice.auto,
    layout: options.Layout = None,
    protocol: options.Protocol = None,
    live_label: options.LiveLabel = None,
    plugins: options.Plugins = None,
) -> None:
    """Set a model's threshold from your own recordings, with or without attacks."""
    load_plugins(plugins)
    from iadg import evaluation
    from iadg.datasets import DataOptions
    from iadg.loading import load
    from iadg.metrics.display import comparison

    reading = DataOptions(layout, protocol, live_label)
    loaded = load(model, precision.value, room=room)
    result = evaluation.calibrate(
        data, out, loaded, apcer, face.value, reading, bpcer=bpcer, overwrite=overwrite
    )
    print(printable(f"Wrote {out}, {result.info.threshold_source}"))
    print_table(comparison(result.before, result.after))
    print("\nThese files chose the threshold; check it on others with `iadg evaluate`.")
    print_notes([*(f"{file['path']}: {file['reason']}" for file in result.unreadable), *result.notes])
    if result.unreadable:
        raise typer.Exit(1)
