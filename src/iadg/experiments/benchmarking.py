"""The paper's tables: methods against each other (1 and 2), and the method against its parts (3 to 7)."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import pairwise
from typing import Any

from iadg.datasets import DataOptions
from iadg.errors import UsageError
from iadg.evaluation.scoring import distinct_paths
from iadg.experiments.protocols import (
    FINISHED,
    NAMED_SOURCES,
    PROTOCOLS,
    plan_finished,
    plan_protocol,
)
from iadg.experiments.runs.domains import SPLITS, Domain, Splits, list_domains, named
from iadg.experiments.runs.finished import FinishedModel
from iadg.experiments.runs.grid import complete, runs_of
from iadg.experiments.runs.identity import RUNS, Contender
from iadg.experiments.runs.probes import PROBES, Probe
from iadg.experiments.tables import paper
from iadg.experiments.tables.formats import SUFFIXES
from iadg.experiments.tables.tabulating import Grid, Table
from iadg.files import StrPath, as_list, output_folder
from iadg.inference.arguments import check_face_rule
from iadg.metrics import Level
from iadg.metrics.scores import check_level
from iadg.training.recipes.recipe import Recipe, check_keys, known_keys, load_recipe, starts_from_a_file

_STEMS = (*PROTOCOLS, NAMED_SOURCES, FINISHED, *(f"table{number}" for number in paper.ABLATIONS))
_WRITES = (RUNS, *(stem + suffix for stem in _STEMS for suffix in SUFFIXES))


def benchmark(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    recipes: StrPath | Sequence[StrPath] | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    models: StrPath | Sequence[StrPath] = (),
    as_predict: bool = False,
    face: str | None = None,
    protocol: str = "leave-one-out",
    sources: Sequence[StrPath] = (),
    targets: Sequence[StrPath] = (),
    folds: int | None = None,
    extra: StrPath | Sequence[StrPath] = (),
    splits: Splits = "train-test",
    seeds: int = 1,
    level: Level = "video",
    reference: str | None = None,
    deployable_only: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    options: DataOptions | None = None,
) -> Table:
    """Writes and returns a table with a row for each recipe, `lbp` or `shortcuts`, and each finished model.

    With neither, the one row is `paper`. Each row is set against `reference`, or else the first.
    """
    models = as_list(models)
    recipes = as_list(recipes if recipes is not None else [] if models else "paper")
    _check([*recipes, *models], seeds, level, splits, jobs, scheduler)
    face = _face_rule(as_predict, face, trained=bool(recipes))
    if "method" in (overrides or {}) and len(recipes) > 1:
        raise UsageError("--set method would give every row the same method; put it in one row's recipe file")
    methods: dict[str, Contender] = {}
    for source in recipes:
        method = _method(source, overrides or {})
        methods[method.name if methods.get(method.name, method) == method else str(source)] = method
    _check_used(overrides or {}, methods.values())
    for model in (FinishedModel.of(source, face) for source in models):
        methods[model.name if methods.get(model.name, model) == model else f"{model.name} (model)"] = model
    against = _against(list(methods), _chosen_reference(reference, methods) or next(iter(methods)))
    options = options or DataOptions()
    domains, extras = _listed(data, extra, options)
    untrained = not recipes and protocol == "leave-one-out"
    if untrained and (sources or folds or extras or overrides):
        raise UsageError("finished models are not trained; drop --source, --folds, --extra and --set")
    if as_predict and not untrained:
        raise UsageError("--as-predict tests on each dataset; drop --protocol")
    with output_folder(out, "benchmark", _WRITES) as folder:
        if untrained:
            plan = plan_finished(named(domains, targets) or domains, splits, options, as_predict)
        else:
            plan = plan_protocol(domains, protocol, sources, targets, splits, options, folds, extras)
        runs = runs_of(methods, plan, seeds, folder, deployable_only)
        grid = Grid(
            plan.name, plan.title, plan, runs, {**paper.COMPARED, **paper.LATER}, against, deployable_only
        )
        # `predict` gives a verdict on each file, and verdicts are not averaged.
        return complete([grid], folder, "frame" if as_predict else level, jobs, scheduler)[0]


def ablate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    tables: int | Sequence[int] = tuple(paper.ABLATIONS),
    recipe: StrPath = "paper",
    overrides: Mapping[str, Any] | None = None,
    *,
    sources: Sequence[StrPath] = (),
    targets: Sequence[StrPath] = (),
    folds: int | None = None,
    extra: StrPath | Sequence[StrPath] = (),
    splits: Splits = "train-test",
    seeds: int = 1,
    level: Level = "video",
    reference: str | None = None,
    deployable_only: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    options: DataOptions | None = None,
) -> list[Table]:
    """On the four standard sets the target is OULU-NPU, as in the paper; on others, each in turn.

    A row of Table 3 is set against the one before, and any other against the whole method, or `reference`.
    """
    tables = as_list(tables)
    _check(tables, seeds, level, splits, jobs, scheduler)
    rows = {number: ablation_recipes(number, recipe, overrides or {}) for number in tables}
    reference = _chosen_reference(reference, [label for methods in rows.values() for label in methods])
    options = options or DataOptions()
    domains, extras = _listed(data, extra, options)
    standard = sorted(domain.letter for domain in domains) == sorted(paper.LETTERS.values())
    if standard and not (sources or targets or folds):
        targets = [domain.path for domain in domains if domain.letter == "O"]
    with output_folder(out, "benchmark", _WRITES) as folder:
        plan = plan_protocol(domains, "leave-one-out", sources, targets, splits, options, folds, extras)
        grids = [
            Grid(
                f"table{number}",
                f"Table {number}, {paper.ABLATIONS[number]}",
                plan,
                runs_of(methods, plan, seeds, folder, deployable_only),
                {variant.label: {paper.ABLATED: variant.quoted} for variant in paper.VARIANTS[number]},
                _against(list(methods), reference if reference in methods else paper.reference_of(number)),
                deployable_only,
            )
            for number, methods in rows.items()
        ]
        return complete(grids, folder, level, jobs, scheduler)


def ablation_recipes(table: int, recipe: StrPath, overrides: Mapping[str, Any]) -> dict[str, Recipe]:
    """By row. `recipe` and `overrides` give everything but the parts that the tables switch."""
    if table not in paper.ABLATIONS:
        raise UsageError(f"Table {table} is no ablation; choose from {', '.join(map(str, paper.ABLATIONS))}")
    base, rows = _trained_anew(recipe, overrides), {}
    _check_used(overrides, [base])
    if base.network.probe_share == 1 or not paper.VARIANTS[table][0].parts.keys() <= dict(base).keys():
        raise UsageError(f"{base.name} has none of the heads that the tables switch; try --recipe frozen")
    for variant in paper.VARIANTS[table]:
        changes = variant.changes(base)
        for key in changes.keys() & overrides.keys():
            raise UsageError(f"Table {table} sets `{key}` itself; drop it from --set")
        rows[variant.label] = load_recipe(recipe, {**overrides, **changes, "name": variant.label})
    return rows


def _check(
    rows: Sequence[object], seeds: int, level: Level, splits: Splits, jobs: int, scheduler: str | None
) -> None:
    if not rows or seeds < 1:
        raise UsageError("nothing to run: ask for at least one recipe or table, and one seed")
    check_level(level)
    if splits not in SPLITS:
        raise UsageError(f"unknown splits {splits!r}; choose from {', '.join(SPLITS)}")
    if scheduler is not None and jobs > 1:
        raise UsageError("each worker of --scheduler takes one run at a time; drop --jobs")
    if scheduler == "":
        raise UsageError("--scheduler needs an address, such as tcp://10.0.0.1:8786")


def _face_rule(as_predict: bool, face: str | None, trained: bool) -> str | None:
    if not as_predict:
        if face not in (None, "largest"):
            raise UsageError(f"--face {face} needs --as-predict: the prepared faces are the largest")
        return None
    if trained:
        raise UsageError("--as-predict takes finished models alone; export a run, and name it with --model")
    check_face_rule(face := face or "all")
    return face


def _listed(
    data: StrPath | Sequence[StrPath], extra: StrPath | Sequence[StrPath], options: DataOptions
) -> tuple[list[Domain], list[Domain]]:
    count = len(distinct_paths(data := as_list(data)))
    domains = list_domains([*data, *as_list(extra)], options)
    return domains[:count], domains[count:]


def _chosen_reference(reference: str | None, labels: Collection[str]) -> str | None:
    if reference is None or reference in labels:
        return reference
    for label in labels:
        if label.casefold() == reference.casefold():
            return label
    raise UsageError(f"--reference {reference} is none of the rows: {', '.join(dict.fromkeys(labels))}")


def _against(labels: Sequence[str], reference: str | None) -> dict[str, str]:
    """Without a reference, each row is set against the one before."""
    if reference is None:
        return {label: before for before, label in pairwise(labels)}
    return {label: reference for label in labels if label != reference}


def _trained_anew(source: StrPath, overrides: Mapping[str, Any]) -> Recipe:
    if starts_from_a_file(source):
        raise UsageError(f"{source} fine-tunes a model file, and the tables train each network anew")
    return load_recipe(source, overrides, lenient=True)


def _method(source: StrPath, overrides: Mapping[str, Any]) -> Recipe | Probe:
    if (name := str(source).lower()) not in PROBES:
        return _trained_anew(source, overrides)
    check_keys(overrides, name)
    keys = [field.name for field in fields(Probe) if field.name != "name"]
    recipe = load_recipe("paper", {key: overrides[key] for key in keys if key in overrides})
    return Probe(name, **{key: getattr(recipe, key) for key in keys})


def _check_used(overrides: Mapping[str, Any], rows: Iterable[Contender]) -> None:
    """A row passes over the keys of other methods, but a key that every row passes over is a mistake."""
    if trained := [dict(row) for row in rows if isinstance(row, Recipe)]:
        for key in (overrides.keys() & known_keys()).difference(*trained):
            raise UsageError(f"--set {key}: no row's method has that setting")
