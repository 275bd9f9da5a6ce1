"""`iadg export`."""

from pathlib import Path
from typing import Annotated

import typer

from iadg.cli import options
from iadg.cli.calibrate import Overwrite
from iadg.cli.evaluate import print_notes
from iadg.errors import UsageError, printable, require_extra
from iadg.plugins import load_plugins


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The folder that `iadg train` wrote.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write the model.")],
    int8: Annotated[
        Path | None,
        typer.Option("--int8", metavar="DATA", help="Quantise on this data, and set the threshold again."),
    ] = None,
    apcer: options.Apcer = None,
    face: options.Face = options.FaceChoice.all,
    overwrite: Overwrite = False,
    layout: options.Layout = None,
    protocol: options.Protocol = None,
    live_label: options.LiveLabel = None,
    plugins: options.Plugins = None,
) -> None:
    """Write a run's model as one ONNX file, checked against its source."""
    if apcer is not None and int8 is None:
        raise UsageError("--apcer goes with --int8; to set only the threshold, use `iadg calibrate`")
    require_extra("train")
    load_plugins(plugins)
    from iadg.datasets import DataOptions
    from iadg.training import deploy

    if int8 is None:
        deploy.export(run, out, overwrite=overwrite)
    else:
        change = deploy.export_int8(
            run, out, int8, apcer, face.value, DataOptions(layout, protocol, live_label), overwrite=overwrite
        )
        info = change.calibration.info
        print("EER on this data: {:.2%} before, {:.2%} in int8".format(*change.eer))
        print("Time a face: {:.1f} ms before, {:.1f} ms in int8".format(*change.milliseconds))
        print(printable(f"Threshold: {info.threshold:.4f}, {info.threshold_source}"))
        print_notes(change.calibration.notes)
    print(printable(f"Wrote {out}"))
