"""The paper's tables: methods against each other (1 and 2), and the method against its parts (3 to 7)."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from iadg.datasets import DataOptions
from iadg.errors import IadgError, UsageError
from iadg.experiments import paper
from iadg.experiments.cluster import work_through
from iadg.experiments.domains import Splits, list_domains
from iadg.experiments.formats import SUFFIXES, write_formats
from iadg.experiments.identity import RUNS, Method, Run, with_seed
from iadg.experiments.probes import PROBES, Probe
from iadg.experiments.protocols import NAMED_SOURCES, PROTOCOLS, Plan, plan_protocol
from iadg.experiments.tabulating import Grid, Progress, Table, tabulate
from iadg.files import StrPath, as_list, output_folder
from iadg.metrics import Level
from iadg.metrics.scores import check_level
from iadg.training.recipe import Recipe, check_keys, load_recipe, starts_from_a_file

log = logging.getLogger(__name__)

_STEMS = (*PROTOCOLS, NAMED_SOURCES, *(f"table{number}" for number in paper.ABLATIONS))
_WRITES = (RUNS, *(stem + suffix for stem in _STEMS for suffix in SUFFIXES))


def benchmark(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    recipes: StrPath | Sequence[StrPath] = ("paper",),
    overrides: Mapping[str, Any] | None = None,
    *,
    protocol: str = "leave-one-out",
    sources: Sequence[StrPath] = (),
    targets: Sequence[StrPath] = (),
    splits: Splits = "train-test",
    seeds: int = 1,
    level: Level = "video",
    jobs: int = 1,
    options: DataOptions | None = None,
) -> Table:
    """Writes and returns a table with a row for each recipe, or for `lbp` or `shortcuts`."""
    recipes = as_list(recipes)
    _check(recipes, seeds, level)
    methods: dict[str, Method] = {}
    for source in recipes:
        method = _method(source, overrides or {})
        methods[method.name if methods.get(method.name, method) == method else str(source)] = method
    options = options or DataOptions()
    domains = list_domains(data, options)
    with output_folder(out, "benchmark", _WRITES) as folder:
        plan = plan_protocol(domains, protocol, sources, targets, splits, options)
        grid = Grid(plan.name, plan.title, plan, _runs(methods, plan, seeds, folder), paper.COMPARED)
        return _complete([grid], folder, level, jobs)[0]


def ablate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    tables: int | Sequence[int] = tuple(paper.ABLATIONS),
    recipe: StrPath = "paper",
    overrides: Mapping[str, Any] | None = None,
    *,
    sources: Sequence[StrPath] = (),
    targets: Sequence[StrPath] = (),
    splits: Splits = "train-test",
    seeds: int = 1,
    level: Level = "video",
    jobs: int = 1,
    options: DataOptions | None = None,
) -> list[Table]:
    """On the four standard sets the target is OULU-NPU, as in the paper; on others, each in turn."""
    tables = as_list(tables)
    _check(tables, seeds, level)
    rows = {number: ablation_recipes(number, recipe, overrides or {}) for number in tables}
    options = options or DataOptions()
    domains = list_domains(data, options)
    if not (sources or targets) and sorted(d.letter for d in domains) == sorted(paper.LETTERS.values()):
        targets = [domain.path for domain in domains if domain.letter == "O"]
    with output_folder(out, "benchmark", _WRITES) as folder:
        plan = plan_protocol(domains, "leave-one-out", sources, targets, splits, options)
        grids = [
            Grid(
                f"table{number}",
                f"Table {number}, {paper.ABLATIONS[number]}",
                plan,
                _runs(methods, plan, seeds, folder),
                {variant.label: {paper.ABLATED: variant.quoted} for variant in paper.VARIANTS[number]},
            )
            for number, methods in rows.items()
        ]
        return _complete(grids, folder, level, jobs)


def ablation_recipes(table: int, recipe: StrPath, overrides: Mapping[str, Any]) -> dict[str, Recipe]:
    """By row. `recipe` and `overrides` give everything but the parts that the tables switch."""
    if table not in paper.ABLATIONS:
        raise UsageError(f"Table {table} is no ablation; choose from {', '.join(map(str, paper.ABLATIONS))}")
    base, rows = _trained_anew(recipe, overrides), {}
    if base.probe_share == 1:
        raise UsageError(f"{base.name} has none of the heads that the tables switch; try --recipe frozen")
    for variant in paper.VARIANTS[table]:
        changes = variant.changes(base)
        for key in changes.keys() & overrides.keys():
            raise UsageError(f"Table {table} sets `{key}` itself; drop it from --set")
        rows[variant.label] = load_recipe(recipe, {**overrides, **changes, "name": variant.label})
    return rows


def _check(rows: Sequence[object], seeds: int, level: Level) -> None:
    if not rows or seeds < 1:
        raise UsageError("nothing to run: ask for at least one recipe or table, and one seed")
    check_level(level)


def _trained_anew(source: StrPath, overrides: Mapping[str, Any]) -> Recipe:
    if starts_from_a_file(source):
        raise UsageError(f"{source} fine-tunes a model file, and the tables train each network anew")
    return load_recipe(source, overrides)


def _method(source: StrPath, overrides: Mapping[str, Any]) -> Method:
    if (name := str(source).lower()) not in PROBES:
        return _trained_anew(source, overrides)
    check_keys(overrides, name)
    recipe = load_recipe("paper", {k: v for k, v in overrides.items() if k in ("val_fraction", "seed")})
    return Probe(name, recipe.val_fraction, recipe.seed)


def _runs(methods: Mapping[str, Method], plan: Plan, seeds: int, out: Path) -> list[dict[str, list[Run]]]:
    for method in methods.values():
        if isinstance(method, Recipe):
            method.check_sources(min(len(trial.sources) for trial in plan.trials))
    return [
        {
            label: [Run(with_seed(method, (method.seed + step) % 2**32), trial, out) for trial in plan.trials]
            for label, method in methods.items()
        }
        for step in range(seeds)
    ]


def _complete(grids: Sequence[Grid], folder: Path, level: Level, jobs: int) -> list[Table]:
    """Seed by seed, with the tables rewritten after each run, so that stopping early loses little."""
    runs: dict[str, Run] = {}
    for seed in zip(*(grid.runs for grid in grids), strict=True):
        for run in (run for rows in seed for row in rows.values() for run in row):
            runs.setdefault(run.key, run)
    progress = Progress({key: result for key, run in runs.items() if (result := run.load())})
    waiting = [run for run in runs.values() if not progress.ended(run)]
    for overlap in grids[0].plan.overlaps:
        log.warning("%s", overlap)
    log.info("%d runs, of which %d are already finished", len(runs), len(progress.results))

    def write() -> list[Table]:
        tables = [tabulate(grid, progress, level) for grid in grids]
        for table in tables:
            write_formats(table, folder)
        return tables

    tables = write()
    with closing(work_through(waiting, jobs)) as ending:
        for count, (run, failure) in enumerate(ending, len(progress.results) + 1):
            if result := run.load():
                progress.results[run.key] = result
                log.info("run %d/%d finished: %s (%s)", count, len(runs), run, run.folder)
            else:
                progress.failures[run.key] = failure
                log.warning("run %d/%d failed: %s: %s", count, len(runs), run, failure)
            tables = write()
    for failure in progress.failures.values():
        raise IadgError(
            f"{len(progress.failures)} of {len(runs)} runs failed, and the tables in {folder} have gaps; "
            f"the first: {failure}"
        )
    return tables
