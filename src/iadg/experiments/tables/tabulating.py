"""From the results of runs to one table: means, spreads, the paper's rows and the notes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple

from iadg.evaluation.scoring import sentence
from iadg.experiments.protocols import Plan
from iadg.experiments.runs.domains import SPLITS
from iadg.experiments.runs.figures import LAST_EPOCHS, SETTLED_WITHIN
from iadg.experiments.runs.finished_model import FinishedModel
from iadg.experiments.runs.identity import Result, Run
from iadg.experiments.tables.differences import Difference, paired_difference
from iadg.experiments.tables.paper import LATER, LATER_SOURCE, Quoted
from iadg.metrics import Level
from iadg.metrics.figures import CONFIDENCE
from iadg.training.recipes.recipe import Recipe

MEAN = "Mean"
_KINDS = {
    "deployable": ("Deployable", "Checkpoint and threshold come from source data alone."),
    "last_epochs": (
        "Last epochs",
        f"At the target's own threshold, averaged over the last fifth of the epochs, {LAST_EPOCHS} at most.",
    ),
    "oracle": (
        "Oracle",
        "The epoch with the best target AUC, at the target's own threshold. Papers print this EER as HTER; "
        "nobody can deploy it.",
    ),
}


_DIFFERENCES = (
    f"a difference is paired by fold and seed; in brackets is its {CONFIDENCE:.0%} interval, Student's over "
    "the seeds, where they differ in it. That covers the chance in training, and not other cameras or clips"
)


@dataclass(frozen=True)
class Cell:
    """Fractions. `spread` is the sample standard deviation of `values`, which a quoted cell lacks."""

    mean: float
    spread: float | None = None
    values: tuple[float, ...] = ()
    settled: bool = True
    seen: bool = False
    """Whether a finished model knows the target."""
    difference: Difference | None = None

    @classmethod
    def of(cls, values: Sequence[float], settled: bool, seen: bool = False) -> Cell:
        return cls(fmean(values), stdev(values) if len(values) > 1 else None, tuple(values), settled, seen)


@dataclass(frozen=True)
class Row:
    """`cells` has an entry for each column of the table, which maps a figure to its cell or is empty."""

    label: str
    cells: list[dict[str, Cell]]
    quoted: bool = False
    against: str | None = None
    """The row from which its cells' differences are taken."""


@dataclass(frozen=True)
class Section:
    kind: str
    title: str
    meaning: str
    figures: tuple[str, ...]
    rows: list[Row]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    level: Level
    splits: str
    seeds: int
    columns: list[str]
    sections: list[Section]
    notes: list[str]
    runs: list[dict[str, Any]]


@dataclass(frozen=True)
class Grid:
    """A table to be filled. For each seed and each row's label, `runs` has a run for each trial."""

    name: str
    title: str
    plan: Plan
    runs: list[dict[str, list[Run]]]
    quoted: Quoted
    against: Mapping[str, str]
    """For each row that has one, the label of its reference."""
    deployable_only: bool = False


@dataclass
class Progress:
    """Both by a run's key."""

    results: dict[str, Result] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def ended(self, run: Run) -> bool:
        return run.key in self.results or run.key in self.failures


class _Entry(NamedTuple):
    """One run, on one of its targets."""

    label: str
    column: str
    run: Run
    place: int
    result: Result | None


def tabulate(grid: Grid, progress: Progress, level: Level) -> Table:
    """Only whole seeds count, so that all rows rest on the same ones. Until one is, the first has gaps."""
    plan = grid.plan
    whole = [seed for seed in grid.runs if all(progress.ended(run) for row in seed.values() for run in row)]
    entries = [
        _Entry(label, column, run, place, progress.results.get(run.key))
        for seed in whole or grid.runs[:1]
        for label, row in seed.items()
        for run in row
        for place, column in enumerate(run.trial.columns)
    ]
    averaged = len(plan.columns) > 1 and not plan.within_dataset
    methods = [row[0].method for row in grid.runs[0].values()]
    finished = [method for method in methods if isinstance(method, FinishedModel)]
    deployed: tuple[str, ...] = ("hter", "bpcer", "far", "auc") if methods == finished else ("hter", "auc")
    if plan.within_dataset:
        deployed = ("apcer", "bpcer", "acer")
    sections = []
    for kind in ["deployable"] if grid.deployable_only else _KINDS:
        figures = deployed if kind == "deployable" else ("eer", "auc")
        cells = {}
        for label in grid.runs[0]:
            own = [
                _cells([e for e in entries if (e.label, e.column) == (label, column)], level, kind, figures)
                for column in plan.columns
            ]
            cells[label] = [*own, _mean(own)] if averaged else own
        rows = [_row(label, cells, grid, max(1, len(whole))) for label in cells]
        if kind == "oracle":
            rows += _quoted_rows(grid, averaged)
        sections.append(Section(kind, *_KINDS[kind], figures, rows))

    notes = [_extent(plan, level, len(whole), len(grid.runs)), f"splits {plan.splits}: {SPLITS[plan.splits]}"]
    notes += [*plan.overlaps, *plan.notes, *_run_notes(entries, progress.failures, level)]
    notes += _model_notes(finished, entries)
    if grid.against:
        notes.append(_DIFFERENCES)
    if quoted := [row.label for row in sections[-1].rows if row.quoted]:
        later = ", ".join(label for label in quoted if label in LATER)
        origin = "Zhou et al., CVPR 2023" + (f" ({later} from {LATER_SOURCE})" if later else "")
        notes.append(
            f"rows marked (quoted) are copied from {origin}, and were not measured here; "
            "their video lists, crops and choice of checkpoint differ from these"
        )
        for label, method in zip(grid.runs[0], methods, strict=True):
            if isinstance(method, Recipe) and (published := method.method_class.published_as) in quoted:
                notes.append(f"the row {label} is the method of {published}, on its recipe's network")
    notes = list(map(sentence, dict.fromkeys(notes)))
    runs = [
        {
            "method": e.label,
            "column": e.column,
            "seed": e.run.seed,
            "run": e.run.key,
            "target": e.place + 1,
        }
        for e in entries
    ]
    columns = plan.columns + [MEAN] * averaged
    return Table(grid.name, grid.title, level, plan.splits, len(whole), columns, sections, notes, runs)


def _cells(entries: Sequence[_Entry], level: Level, kind: str, figures: Sequence[str]) -> dict[str, Cell]:
    """Empty where a run is missing: a mean of the survivors would flatter."""
    found = [(entry.result, entry.place) for entry in entries if entry.result]
    if len(found) < len(entries):
        return {}
    settled = all(result["convergence"]["settled"] for result, _ in found)
    measured = [result["targets"][place][level][kind] for result, place in found]
    seen = any(entry.run.seen for entry in entries)
    return {figure: Cell.of([one[figure] for one in measured], settled, seen) for figure in figures}


def _row(label: str, cells: Mapping[str, list[dict[str, Cell]]], grid: Grid, seeds: int) -> Row:
    against = grid.against.get(label)
    # A finished model's one run stands for every seed.
    repeated = grid.runs[0][label][0].seed is None and not grid.plan.within_dataset

    def final(cell: Cell, other: Cell | None) -> Cell:
        difference = paired_difference(cell.values, other.values, seeds) if other else None
        cell = Cell.of(cell.values[:1], cell.settled, cell.seen) if repeated else cell
        return replace(cell, difference=difference)

    row = [
        {
            name: final(cell, cells[against][place].get(name) if against else None)
            for name, cell in own.items()
        }
        for place, own in enumerate(cells[label])
    ]
    return Row(label, row, against=against)


def _mean(columns: Sequence[dict[str, Cell]]) -> dict[str, Cell]:
    """Over the columns within each seed, so that the spread is that of seeds and not of targets."""
    if not all(columns):
        return {}
    return {
        figure: Cell.of(
            [fmean(seed) for seed in zip(*(cells[figure].values for cells in columns), strict=True)],
            all(cells[figure].settled for cells in columns),
            any(cells[figure].seen for cells in columns),
        )
        for figure in columns[0]
    }


def _quoted_rows(grid: Grid, averaged: bool) -> list[Row]:
    rows = []
    for label, printed in grid.quoted.items():
        cells = [
            {
                name: Cell(round(value / 100, 4))
                for name, value in zip(("eer", "auc"), printed[column], strict=True)
            }
            if column in grid.plan.standard and column in printed
            else {}
            for column in grid.plan.columns
        ]
        if any(cells):
            rows.append(Row(label, cells + [{}] * averaged, quoted=True))
    return rows


def _extent(plan: Plan, level: Level, whole: int, asked: int) -> str:
    unit = "a video scores the mean of its frames" if level == "video" else "each frame counts by itself"
    seeds = f"{whole} of {asked} seeds" if whole < asked else f"{asked} seed{'s' * (asked > 1)}"
    if not whole:
        seeds = "an unfinished first seed, in which n/a is a run that is still due"
    over = "folds and seeds" if plan.within_dataset else "seeds"
    spread = f"± is the standard deviation over {over}; " * (whole > 1 or plan.within_dataset)
    return f"percent, from {seeds}; {spread}{unit}"


def _model_notes(models: Sequence[FinishedModel], entries: Sequence[_Entry]) -> list[str]:
    notes = []
    if models:
        notes.append(f"finished models, at their own thresholds: {', '.join(model.name for model in models)}")
    notes += [
        f"{model.name} rejects a face with under {model.room:g} face widths in view; --room 0 lifts that"
        for model in models
        if model.room
    ]
    if faces := {model.face for model in models if model.face}:
        notes.append(
            f"each file went through predict --face {faces.pop()}, and any verdict but live is a rejection"
        )
    return notes + [f"‡ {note}" for entry in entries for note in entry.run.seen]


def _run_notes(entries: Sequence[_Entry], failures: Mapping[str, str], level: Level) -> list[str]:
    notes = [f"the run {e.run} failed: {failures[e.run.key]}" for e in entries if e.run.key in failures]
    for entry in entries:
        if not (result := entry.result):
            continue
        name, figures = entry.run.trial.targets[entry.place].name, result["targets"][entry.place]
        live, spoof = (figures[level]["counts"][label] for label in ("live", "spoof"))
        if live["faceless"] or spoof["faceless"]:
            fate = f"rejected by {entry.label} in" if entry.run.as_predict else "left out of"
            notes.append(
                f"{fate} {name} as faceless or unreadable: "
                f"{live['faceless']} of {live['rows']} live and "
                f"{spoof['faceless']} of {spoof['rows']} spoof {level}s"
            )
        if cues := figures.get("cues"):
            alone = " and ".join(
                f"{100 * max(rate, 1 - rate):.1f} for {cue} (live is {'higher' if rate >= 0.5 else 'lower'})"
                for cue, rate in cues.items()
            )
            notes.append(f"within {name}, one cue alone has an AUC of {alone}")
        if entry.run.seed is not None and result["val_auc"] is None:
            kept = f"its last epoch and the threshold {result['threshold']:g}"
            notes.append(f"with no validation data, {entry.label} keeps {kept}")
    if any(entry.result and not entry.result["convergence"]["settled"] for entry in entries):
        notes.append(
            "† a run has not settled: it has under five epochs, or between its last two fifths the "
            f"training loss moved by more than {SETTLED_WITHIN:.0%} of its highest value"
        )
    return notes
