"""`iadg train`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from iadg.cli import options
from iadg.cli.evaluate import print_table
from iadg.errors import printable, require_extra
from iadg.plugins import load_plugins


def train(
    data: options.Data,
    out: Annotated[Path, typer.Option("--out", metavar="RUN", help="The run folder to write.")],
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    start_from: Annotated[
        Path | None,
        typer.Option("--from", metavar="MODEL", help="Fine-tune `open`, `default`, a model file or a run."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue an interrupted run, with the settings that it had.")
    ] = False,
    layout: options.Layout = None,
    protocol: options.Protocol = None,
    live_label: options.LiveLabel = None,
    frames: options.Frames = 16,
    plugins: options.Plugins = None,
) -> None:
    """Fine-tune a bundled model on your recordings, or train a recipe's network."""
    require_extra("train")
    load_plugins(plugins)
    from iadg import training
    from iadg.datasets import DataOptions
    from iadg.training.finetuning.comparison import as_table
    from iadg.training.recipes.files import parse_overrides
    from iadg.training.runs.folder import COMPARISON

    reading = DataOptions(layout, protocol, live_label, frames)
    model = training.train(data, out, recipe, parse_overrides(settings or []), start_from, resume, reading)
    if os.environ.get("RANK", "0") == "0":  # once under torchrun
        print(printable(f"Wrote {model}"))
    if (out / COMPARISON).is_file():
        print_table(as_table(json.loads((out / COMPARISON).read_bytes())))
