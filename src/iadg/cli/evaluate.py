"""`iadg evaluate` and `iadg metrics`."""

import json
import logging
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from iadg.cli import options
from iadg.errors import printable
from iadg.plugins import load_plugins


class LevelChoice(StrEnum):
    video = "video"
    frame = "frame"


def evaluate(
    data: options.Data,
    out: Annotated[Path, typer.Option(help="Folder for the report, its figures, scores and mistakes.")],
    model: options.Model = None,
    threshold: options.Threshold = None,
    room: options.Room = None,
    level: Annotated[
        LevelChoice | None,
        typer.Option(
            help="Average each clip's frames, or score each. Default: predict's verdict on each file."
        ),
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: test where the data has one.")
    ] = None,
    as_predict: Annotated[
        bool, typer.Option("--as-predict", help="Take predict's verdicts on a published dataset too.")
    ] = False,
    stream: Annotated[
        bool, typer.Option("--stream", help="Play each video through a stream, and give its rates and times.")
    ] = False,
    face: Annotated[
        options.FaceChoice | None,
        typer.Option(help="Every face, or the largest. Default: all; largest with --level."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Also give the rates for each value of a manifest's column."),
    ] = None,
    precision: options.Precision = options.PrecisionChoice.auto,
    device: options.Device = "cpu",
    layout: options.Layout = None,
    protocol: options.Protocol = None,
    live_label: options.LiveLabel = None,
    frames: options.Frames = 16,
    plugins: options.Plugins = None,
) -> None:
    """Score labelled data with a model, and write its error rates and a report."""
    load_plugins(plugins)
    from iadg import evaluation
    from iadg.datasets import DataOptions
    from iadg.loading import load

    reading = DataOptions(layout, protocol, live_label, frames)
    loaded = load(model, precision.value, device, threshold=threshold, room=room)
    summary = evaluation.evaluate(
        data,
        out,
        loaded,
        level.value if level else None,
        split,
        reading,
        as_predict=as_predict,
        stream=stream,
        face=face.value if face else None,
        by=by or (),
    )
    print_summary(summary)
    print(f"\nReport: {out / 'report.html'}")
    if summary["unreadable"]:
        raise typer.Exit(1)


def metrics(
    scores: Annotated[Path, typer.Argument(metavar="SCORES.csv", help="Labels and scores; higher is live.")],
    threshold: Annotated[
        float | None, typer.Option(help="Accept scores from here up. Default: the file's own EER threshold.")
    ] = None,
    level: Annotated[
        LevelChoice | None, typer.Option(help="`video` averages each clip's rows. Default: rows as they are.")
    ] = None,
    as_predict: Annotated[
        bool, typer.Option("--as-predict", help="Average no rows, and count one without a score as rejected.")
    ] = False,
    live_label: options.LiveLabel = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with rates as fractions.")] = False,
) -> None:
    """Work out error rates, with intervals, from a file of scores."""
    from iadg.metrics import read_scores, summarise

    summary = summarise(
        read_scores(scores, live_label), threshold, level.value if level else None, as_predict=as_predict
    )
    if as_json:
        print(json.dumps(summary, indent=2, allow_nan=False))
    else:
        print_summary(summary)


def print_summary(summary: dict[str, Any]) -> None:
    from iadg.metrics.display import (
        describe_mistakes,
        describe_rows,
        describe_threshold,
        group_tables,
        tables,
    )

    print(f"{describe_rows(summary)}\n{printable(describe_threshold(summary))}")
    for line in describe_mistakes(summary):
        print(line)
    for table in tables(summary) + group_tables(summary):
        print_table(table)
    print_notes(summary["notes"])


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        logging.getLogger(__name__).warning("%s", note)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    print()
    for name, *values in cells:
        print("  ".join([name.ljust(first), *map(str.rjust, values, widths, strict=True)]).rstrip())
