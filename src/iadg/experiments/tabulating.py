"""From the results of runs to one table: means, spreads, the paper's rows and the notes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any, NamedTuple

from iadg.evaluation.scoring import sentence
from iadg.experiments.domains import SPLITS
from iadg.experiments.identity import Result, Run
from iadg.experiments.outcomes import LAST_EPOCHS, SETTLED_WITHIN
from iadg.experiments.paper import Quoted
from iadg.experiments.protocols import Plan
from iadg.metrics import Level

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


@dataclass(frozen=True)
class Cell:
    """Fractions. `spread` is the sample standard deviation of `values`, which a quoted cell lacks."""

    mean: float
    spread: float | None = None
    values: tuple[float, ...] = ()
    settled: bool = True

    @classmethod
    def of(cls, values: Sequence[float], settled: bool) -> "Cell":
        return cls(fmean(values), stdev(values) if len(values) > 1 else None, tuple(values), settled)


@dataclass(frozen=True)
class Row:
    """`cells` has an entry for each column of the table, which maps a figure to its cell or is empty."""

    label: str
    cells: list[dict[str, Cell]]
    quoted: bool = False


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
    sections = []
    for kind, (title, meaning) in _KINDS.items():
        deployed = ("apcer", "bpcer", "acer") if plan.within_dataset else ("hter", "auc")
        figures = deployed if kind == "deployable" else ("eer", "auc")
        rows = []
        for label in grid.runs[0]:
            cells = [
                _cells([e for e in entries if (e.label, e.column) == (label, column)], level, kind, figures)
                for column in plan.columns
            ]
            rows.append(Row(label, [*cells, _mean(cells)] if averaged else cells))
        if kind == "oracle":
            rows += _quoted_rows(grid, averaged)
        sections.append(Section(kind, title, meaning, figures, rows))

    notes = [_extent(plan, level, len(whole), len(grid.runs)), f"splits {plan.splits}: {SPLITS[plan.splits]}"]
    notes += [*plan.overlaps, *plan.notes, *_run_notes(entries, progress.failures, level)]
    if any(row.quoted for row in sections[-1].rows):
        notes.append(
            "rows marked (quoted) are copied from Zhou et al., CVPR 2023, and were not measured here; "
            "their video lists, crops and choice of checkpoint differ from these"
        )
    notes = list(map(sentence, dict.fromkeys(notes)))
    runs = [
        {
            "method": e.label,
            "column": e.column,
            "seed": e.run.method.seed,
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
    return {figure: Cell.of([one[figure] for one in measured], settled) for figure in figures}


def _mean(columns: Sequence[dict[str, Cell]]) -> dict[str, Cell]:
    """Over the columns within each seed, so that the spread is that of seeds and not of targets."""
    if not all(columns):
        return {}
    return {
        figure: Cell.of(
            [fmean(seed) for seed in zip(*(cells[figure].values for cells in columns), strict=True)],
            all(cells[figure].settled for cells in columns),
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


def _run_notes(entries: Sequence[_Entry], failures: Mapping[str, str], level: Level) -> list[str]:
    notes = [f"the run {e.run} failed: {failures[e.run.key]}" for e in entries if e.run.key in failures]
    for entry in entries:
        if not (result := entry.result):
            continue
        name, figures = entry.run.trial.targets[entry.place].name, result["targets"][entry.place]
        live, spoof = (figures[level]["counts"][label] for label in ("live", "spoof"))
        if live["faceless"] or spoof["faceless"]:
            notes.append(
                f"left out of {name} as faceless or unreadable: "
                f"{live['faceless']} of {live['rows']} live and "
                f"{spoof['faceless']} of {spoof['rows']} spoof {level}s"
            )
        if cues := figures.get("cues"):
            alone = " and ".join(
                f"{100 * max(rate, 1 - rate):.1f} for {cue} (live is {'higher' if rate >= 0.5 else 'lower'})"
                for cue, rate in cues.items()
            )
            notes.append(f"within {name}, one cue alone has an AUC of {alone}")
        if result["val_auc"] is None:
            notes.append(f"with no validation data, {entry.label} keeps its last epoch and the threshold 0.5")
    if any(entry.result and not entry.result["convergence"]["settled"] for entry in entries):
        notes.append(
            "† a run has not settled: it has under five epochs, or between its last two fifths the "
            f"training loss moved by more than {SETTLED_WITHIN:.0%} of its highest value"
        )
    return notes
