"""`iadg benchmark` and `iadg ablate`."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from iadg.cli import options
from iadg.cli.evaluate import LevelChoice
from iadg.errors import printable, require_extra
from iadg.plugins import load_plugins

if TYPE_CHECKING:
    from iadg.experiments.tables.tabulating import Table


class SplitsChoice(StrEnum):
    train_test = "train-test"
    ssdg = "ssdg"


Out = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="For runs and tables. Runs found here are not repeated.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option("--source", metavar="NAME", help="Train on these of DATA. Default: all but the target."),
]
Targets = Annotated[list[str] | None, typer.Option("--target", metavar="NAME", help="Test on these of DATA.")]
Splits = Annotated[
    SplitsChoice,
    typer.Option(
        "--splits", case_sensitive=False, help="`ssdg` uses train and test on both sides, and no dev."
    ),
]
Seeds = Annotated[
    int, typer.Option("--seeds", min=1, max=1000, help="Repeat every run with this many seeds.")
]
Level = Annotated[LevelChoice, typer.Option("--level", case_sensitive=False, help="Count videos or frames.")]
Jobs = Annotated[int, typer.Option("--jobs", min=1, help="Runs at a time, sharing the cores.")]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, one run to a worker."),
]
Folds = Annotated[
    int | None,
    typer.Option("--folds", min=1, help="Leave the targets out in this many groups, a run for each."),
]
Extra = Annotated[
    list[Path] | None,
    typer.Option(
        "--extra", metavar="DATA", help="Also train on this, and never test on it. It may be live only."
    ),
]
Reference = Annotated[
    str | None, typer.Option("--reference", metavar="ROW", help="The row that differences are taken from.")
]
DeployableOnly = Annotated[
    bool, typer.Option("--deployable-only", help="Score the targets once, and not after every epoch.")
]


def _setup(
    sources: Sources = None,
    targets: Targets = None,
    folds: Folds = None,
    extra: Extra = None,
    splits: Splits = SplitsChoice.train_test,
    seeds: Seeds = 1,
    level: Level = LevelChoice.video,
    reference: Reference = None,
    deployable_only: DeployableOnly = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    layout: options.Layout = None,
    live_label: options.LiveLabel = None,
    frames: options.Frames = 16,
    plugins: options.Plugins = None,
) -> dict[str, Any]:
    """Declares the options of both commands, and turns them into the library's keywords."""
    require_extra("train")
    load_plugins(plugins)
    from iadg.datasets import DataOptions

    return {
        "sources": sources or (),
        "targets": targets or (),
        "folds": folds,
        "extra": extra or (),
        "splits": splits.value,
        "seeds": seeds,
        "level": level.value,
        "reference": reference,
        "deployable_only": deployable_only,
        "jobs": jobs,
        "scheduler": scheduler,
        "options": DataOptions(layout, None, live_label, frames),
    }


def _with_setup(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the parameters of `_setup` in the place of the command's last one, `**setup`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_setup).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        setup = _setup(**{name: arguments.pop(name) for name in shared})
        command(**arguments, **setup)

    vars(run)["__signature__"] = inspect.Signature([*own, *shared.values()])
    return run


@_with_setup
def benchmark(
    data: options.Data,
    out: Out,
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe",
            metavar="NAME|FILE",
            help="A row: any recipe of `train` (default: paper), lbp or shortcuts. May be repeated.",
        ),
    ] = None,
    settings: options.Settings = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help="A finished row: `default`, `open`, a run folder or an .onnx file."),
    ] = None,
    as_predict: Annotated[
        bool,
        typer.Option("--as-predict", help="Put each file through `predict`; any but `live` is rejected."),
    ] = False,
    face: Annotated[
        options.FaceChoice | None, typer.Option("--face", help="With --as-predict. Default: all.")
    ] = None,
    room: options.Room = None,
    protocol: Annotated[
        str, typer.Option("--protocol", help="leave-one-out, limited, oulu, or oulu-1 to oulu-4.")
    ] = "leave-one-out",
    **setup: Any,
) -> None:
    """Compare methods on datasets that they were not trained on."""
    from iadg.experiments import benchmarking
    from iadg.training.recipes.files import parse_overrides

    table = benchmarking.benchmark(
        data,
        out,
        recipes or None,
        parse_overrides(settings or []),
        models=models or (),
        as_predict=as_predict,
        face=face and face.value,
        room=room,
        protocol=protocol,
        **setup,
    )
    _show(table, out)


@_with_setup
def ablate(
    data: options.Data,
    out: Out,
    tables: Annotated[
        list[int] | None,
        typer.Option(
            "--table", metavar="3|4|5|6|7", help="The paper's table. May be repeated. Default: all."
        ),
    ] = None,
    recipe: options.Recipe = None,
    settings: options.Settings = None,
    **setup: Any,
) -> None:
    """Run the paper's ablations, Tables 3 to 7."""
    from iadg.experiments import benchmarking
    from iadg.experiments.tables import paper
    from iadg.training.recipes.files import parse_overrides

    numbers, overrides = tables or list(paper.ABLATIONS), parse_overrides(settings or [])
    for table in benchmarking.ablate(data, out, numbers, recipe or "paper", overrides, **setup):
        _show(table, out)


def _show(table: Table, out: Path) -> None:
    from iadg.experiments.tables.formats import markdown

    print(markdown(table))
    print(printable(f"Wrote {out / table.name}.html, and beside it .md, .tex, .csv and .json"), end="\n\n")
