"""`iadg explain`."""

from pathlib import Path
from typing import Annotated

import typer

from iadg.cli import options
from iadg.errors import printable, require_extra
from iadg.plugins import load_plugins


def explain(
    data: options.Data,
    model: Annotated[
        list[Path], typer.Option(metavar="RUN", help="A run folder. Give it twice to compare two runs.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the figures.")],
    samples: Annotated[int, typer.Option(help="Frames to draw from, over all the data.")] = 400,
    seed: Annotated[int, typer.Option(help="Chooses the frames, the new styles and the t-SNE.")] = 0,
    layout: options.Layout = None,
    protocol: options.Protocol = None,
    live_label: options.LiveLabel = None,
    plugins: options.Plugins = None,
) -> None:
    """Draw a run's features, styles, covariances, Grad-CAM and depth, and how much its parts act."""
    require_extra("train")
    load_plugins(plugins)
    from iadg.datasets import DataOptions
    from iadg.experiments.explain import explain

    for path in explain(data, out, model, samples, seed, DataOptions(layout, protocol, live_label)):
        print(printable(f"Wrote {path}"))
