"""The runs that tables need, and working through those that are not finished."""

import logging
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from iadg.errors import IadgError
from iadg.experiments.protocols import (
    Plan,
    Trial,
)
from iadg.experiments.runs.execution import RunCache, finish_run
from iadg.experiments.runs.finished_model import FinishedModel
from iadg.experiments.runs.identity import Outcome, RowMethod, Run, with_seed
from iadg.experiments.runs.linear_baselines import LinearBaseline
from iadg.experiments.tables.formats import write_formats
from iadg.experiments.tables.tabulating import Grid, Progress, Table, tabulate
from iadg.metrics import Level
from iadg.training.recipes.recipe import Recipe

log = logging.getLogger(__name__)


def runs_of(
    methods: Mapping[str, RowMethod], plan: Plan, seeds: int, out: Path, deployable_only: bool
) -> list[dict[str, list[Run]]]:
    """For each seed and each row's label."""
    for method in methods.values():
        if isinstance(method, Recipe):
            method.check_sources(min(len(trial.sources) for trial in plan.trials))
    # A finished model has one run for each target, whatever the folds and the seeds.
    alone = [
        Trial.of([], {c: t})
        for trial in plan.trials
        for c, t in zip(trial.columns, trial.targets, strict=True)
    ]

    def run_of(method: Recipe | LinearBaseline, trial: Trial, step: int) -> Run:
        run = Run(with_seed(method, (method.seed + step) % 2**32), trial, out)
        # If the run has already finished with scores for every epoch, that result serves here too.
        unwatched = deployable_only and isinstance(method, Recipe) and not run.load()
        return replace(run, watched=False) if unwatched else run

    finished = {
        label: [Run(method, trial, out) for trial in alone]
        for label, method in methods.items()
        if isinstance(method, FinishedModel)
    }
    return [
        {
            label: finished[label]
            if isinstance(method, FinishedModel)
            else [run_of(method, trial, step) for trial in plan.trials]
            for label, method in methods.items()
        }
        for step in range(seeds)
    ]


def work_through(runs: Sequence[Run], jobs: int, scheduler: str | None) -> Generator[tuple[Run, Outcome]]:
    """Starts them in order, and yields each as it ends."""
    if runs and (scheduler or min(jobs, len(runs)) > 1):
        from iadg.experiments.runs.cluster import work_on_cluster  # Dask takes a second to import

        yield from work_on_cluster(runs, min(jobs, len(runs)), scheduler)
    else:
        cache = RunCache()
        yield from ((run, finish_run(run, cache)) for run in runs)


def complete(
    grids: Sequence[Grid], folder: Path, level: Level, jobs: int, scheduler: str | None
) -> list[Table]:
    """Seed by seed, with the tables rewritten after each run, so that stopping early loses little."""
    runs: dict[str, Run] = {}
    for seed in zip(*(grid.runs for grid in grids), strict=True):
        for run in (run for rows in seed for row in rows.values() for run in row):
            runs.setdefault(run.key, run)
    progress = Progress({key: result for key, run in runs.items() if (result := run.load())})
    waiting = [run for run in runs.values() if not progress.ended(run)]
    for overlap in grids[0].plan.overlaps:
        log.warning("%s", overlap)
    log.info("runs already finished: %d of %d", len(progress.results), len(runs))

    def write() -> list[Table]:
        tables = [tabulate(grid, progress, level) for grid in grids]
        for table in tables:
            write_formats(table, folder)
        return tables

    tables = write()
    with closing(work_through(waiting, jobs, scheduler)) as ending:
        for count, (run, outcome) in enumerate(ending, len(progress.results) + 1):
            if not isinstance(outcome, str):
                progress.results[run.key] = outcome
                log.info("run %d/%d finished: %s (%s)", count, len(runs), run, run.folder)
            else:
                progress.failures[run.key] = outcome
                log.warning("run %d/%d failed: %s: %s", count, len(runs), run, outcome)
            tables = write()
    for failure in progress.failures.values():
        raise IadgError(
            f"{len(progress.failures)} of {len(runs)} runs failed, and the tables in {folder} have gaps; "
            f"the first: {failure}"
        )
    return tables
