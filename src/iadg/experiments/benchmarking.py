"""The paper's tables: methods against each other (1 and 2), and the method against its parts (3 to 7)."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any

from iadg.errors import UsageError
from iadg.experiments.protocols import (
    FINISHED,
    NAMED_SOURCES,
    PROTOCOLS,
    plan_finished,
)
from iadg.experiments.runs.domains import named
from iadg.experiments.runs.finished_model import FinishedModel
from iadg.experiments.runs.grid import complete, runs_of
from iadg.experiments.runs.identity import RUNS, RowMethod
from iadg.experiments.runs.linear_baselines import LINEAR_BASELINES, LinearBaseline
from iadg.experiments.setup import Setup
from iadg.experiments.tables import paper
from iadg.experiments.tables.formats import SUFFIXES
from iadg.experiments.tables.tabulating import Grid, Table
from iadg.files import StrPath, as_list, output_folder
from iadg.inference.arguments import check_face_rule
from iadg.migrations.recipe import with_present_names
from iadg.training.recipes.files import is_finetuning_recipe
from iadg.training.recipes.recipe import Recipe, check_keys, known_keys, load_recipe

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
    room: float | None = None,
    protocol: str = "leave-one-out",
    **setup: Any,
) -> Table:
    """Compares methods on datasets that they were not trained on, and writes the table.

    Args:
        data: The datasets.
        out: The folder for runs and tables. Runs that it already holds are not repeated.
        recipes: A row each: any recipe of `train`, "lbp" or "shortcuts". With no models either, "paper".
        overrides: Recipe keys to change in every trained row that has them.
        models: A row each, without training: "default", "open", a run folder or an .onnx file.
        as_predict: Put each original file through `predict`. It takes finished models alone.
        face: With `as_predict`, "all" (the default) or "largest".
        room: Replaces the `room` of the finished models. 0 suits datasets of tight face crops.
        protocol: "leave-one-out", "limited", "oulu", or "oulu-1" to "oulu-4".
        **setup: The fields of `Setup`, such as `seeds` and `targets`.

    Returns:
        The table, in which each row is compared with `reference`, or else with the first row.

    Raises:
        UsageError: The arguments do not fit together or do not fit the data.
        IadgError: A run failed. The other runs and the table are still written.
    """
    shared, overrides, models = Setup(**setup), overrides or {}, as_list(models)
    recipes = as_list(recipes if recipes is not None else [] if models else "paper")
    if room is not None and not models:
        raise UsageError("--room is for finished models; name one with --model")
    face = _face_rule(as_predict, face, trained=bool(recipes))
    rows = _rows(recipes, overrides, [FinishedModel.of(model, face, room) for model in models])
    against = _against(list(rows), _chosen_reference(shared.reference, rows) or next(iter(rows)))
    domains, extras = shared.list_data(data)
    untrained = not recipes and protocol == "leave-one-out"
    if untrained and (shared.sources or shared.folds or extras or overrides):
        raise UsageError("finished models are not trained; drop --source, --folds, --extra and --set")
    if as_predict and not untrained:
        raise UsageError("--as-predict tests on each dataset; drop --protocol")
    with output_folder(out, "benchmark", _WRITES) as folder:
        if untrained:
            tested = named(domains, shared.targets) or domains
            plan = plan_finished(tested, shared.splits, shared.data_options, as_predict)
        else:
            plan = shared.plan(protocol, domains, extras)
        runs = runs_of(rows, plan, shared.seeds, folder, shared.deployable_only)
        quoted = {**paper.COMPARED, **paper.LATER}
        grid = Grid(plan.name, plan.title, plan, runs, quoted, against, shared.deployable_only)
        # `predict` gives a verdict on each file, and verdicts are not averaged.
        level = "frame" if as_predict else shared.level
        return complete([grid], folder, level, shared.jobs, shared.scheduler)[0]


def ablate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    tables: int | Sequence[int] = tuple(paper.ABLATIONS),
    recipe: StrPath = "paper",
    overrides: Mapping[str, Any] | None = None,
    **setup: Any,
) -> list[Table]:
    """Runs the paper's ablations, and writes their tables.

    On the four standard datasets the target is OULU-NPU, as in the paper. Otherwise each dataset is the
    target in turn, unless `sources` or `targets` say which.

    Args:
        data: The datasets.
        out: The folder for runs and tables. Runs that it already holds are not repeated.
        tables: Which of the paper's Tables 3 to 7 to make.
        recipe: The network's size and the schedule. The rows set `kernel`, `style` and `whitening`.
        overrides: Recipe keys to change in every row.
        **setup: The fields of `Setup`, such as `seeds` and `targets`.

    Returns:
        The tables. A row is compared with `reference`, or else with the whole method (in Table 3, with
        the row before it).

    Raises:
        UsageError: The arguments do not fit together or do not fit the data.
        IadgError: A run failed. The other runs and the tables are still written.
    """
    shared = Setup(**setup)
    rows = {number: ablation_recipes(number, recipe, overrides or {}) for number in as_list(tables)}
    if not rows:
        raise UsageError("nothing to run: ask for at least one table")
    reference = _chosen_reference(shared.reference, [label for methods in rows.values() for label in methods])
    domains, extras = shared.list_data(data)
    standard = sorted(domain.letter for domain in domains) == sorted(paper.LETTERS.values())
    if standard and not (shared.sources or shared.targets or shared.folds):
        shared = replace(shared, targets=[domain.path for domain in domains if domain.letter == "O"])
    with output_folder(out, "benchmark", _WRITES) as folder:
        plan = shared.plan("leave-one-out", domains, extras)
        grids = [
            Grid(
                f"table{number}",
                f"Table {number}, {paper.ABLATIONS[number]}",
                plan,
                runs_of(methods, plan, shared.seeds, folder, shared.deployable_only),
                {variant.label: {paper.ABLATED: variant.quoted} for variant in paper.VARIANTS[number]},
                _against(list(methods), reference if reference in methods else paper.reference_of(number)),
                shared.deployable_only,
            )
            for number, methods in rows.items()
        ]
        return complete(grids, folder, shared.level, shared.jobs, shared.scheduler)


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


def _rows(
    recipes: Sequence[StrPath], overrides: Mapping[str, Any], models: Sequence[FinishedModel]
) -> dict[str, RowMethod]:
    """By label. A row goes by its recipe's or model's name, unless another row has taken that."""
    if not (recipes or models):
        raise UsageError("nothing to run: ask for at least one recipe or model")
    if "method" in overrides and len(recipes) > 1:
        raise UsageError("--set method would give every row the same method; put it in one row's recipe file")
    rows: dict[str, RowMethod] = {}
    for source in recipes:
        method = _method(source, overrides)
        rows[method.name if rows.get(method.name, method) == method else str(source)] = method
    _check_used(overrides, rows.values())
    for model in models:
        rows[model.name if rows.get(model.name, model) == model else f"{model.name} (model)"] = model
    return rows


def _face_rule(as_predict: bool, face: str | None, trained: bool) -> str | None:
    if not as_predict:
        if face not in (None, "largest"):
            raise UsageError(f"--face {face} needs --as-predict: the prepared faces are the largest")
        return None
    if trained:
        raise UsageError("--as-predict takes finished models alone; export a run, and name it with --model")
    check_face_rule(face := face or "all")
    return face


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
    if is_finetuning_recipe(source):
        raise UsageError(f"{source} fine-tunes a model file, and the tables train each network anew")
    return load_recipe(source, overrides, lenient=True)


def _method(source: StrPath, overrides: Mapping[str, Any]) -> Recipe | LinearBaseline:
    if (name := str(source).lower()) not in LINEAR_BASELINES:
        return _trained_anew(source, overrides)
    check_keys(overrides, name)
    keys = [field.name for field in fields(LinearBaseline) if field.name != "name"]
    recipe = load_recipe("paper", {key: overrides[key] for key in keys if key in overrides})
    return LinearBaseline(name, **{key: getattr(recipe, key) for key in keys})


def _check_used(overrides: Mapping[str, Any], rows: Iterable[RowMethod]) -> None:
    """Each row skips the overrides of other methods, but one that every row skips is a mistake."""
    if trained := [dict(row) for row in rows if isinstance(row, Recipe)]:
        used = set().union(*trained)
        for key in with_present_names(overrides, in_use=used).keys() & (known_keys() - used):
            raise UsageError(f"--set {key}: no row's method has that setting")
