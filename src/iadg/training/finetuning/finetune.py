"""Fine-tuning a model file on a few recordings, without forgetting the cameras that it knew.

Only each stage's probe moves. The file holds the spread of the features that the probe was trained on,
and a move costs as much as it would change their log-odds. So the probe moves where only the new camera's
features lie.
"""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from scipy.special import expit, logit

from iadg.datasets import DataOptions, Prepared, index, open_for_training
from iadg.datasets.prepared.patches import is_prepared
from iadg.datasets.splits import Split, split_sources
from iadg.errors import UsageError
from iadg.files import StrPath, output_folder, replacing, write_whole
from iadg.inference.modelfile import write_model
from iadg.inference.scorer import Network
from iadg.media import is_video
from iadg.methods import Mark
from iadg.parallel import ordered_map
from iadg.progress import track
from iadg.training.data.batches import Batches
from iadg.training.data.examples import Examples, is_live, plain_crops, spread_over
from iadg.training.export.stages import ModelParts, Stage, joined, unpacked_spread
from iadg.training.finetuning.comparison import compare
from iadg.training.recipes.recipe import TUNE, Recipe, load_recipe
from iadg.training.recipes.settings import DataSettings, ScheduleSettings
from iadg.training.runs.folder import CHECKPOINT, COMPARISON, MODEL, RECIPE
from iadg.training.runs.lineage import data_identity, inherited

log = logging.getLogger(__name__)

# A minute of video deserves more than the usual 16 frames, and many videos no more than this in all.
_FRAMES_A_VIDEO, _FRAMES_IN_ALL = 120, 1200
_PLAIN_FRAMES = 600


def tuning_recipe(source: StrPath | None, overrides: Mapping[str, Any] | None) -> Recipe:
    recipe, plain = load_recipe(source or TUNE, overrides), load_recipe(TUNE)
    free = recipe.marked(Mark.TUNES) | dict(recipe.hardware).keys()  # no torch runs, so the hardware is moot
    for key, value in recipe:
        if key not in free and value != getattr(plain, key, None):
            raise UsageError(
                f"fine-tuning a model file keeps its network, so `{key}` cannot change; "
                "to train a network of your own, name a --recipe and no model file in --from"
            )
    if not recipe.data.simulate:
        raise UsageError("fine-tuning needs simulated attacks, or it would learn to accept everything")
    return recipe


def tune(
    data: Sequence[StrPath | Prepared],
    run: Path,
    start_from: StrPath,
    recipe: Recipe,
    options: DataOptions | None,
) -> Path:
    if "LOCAL_RANK" in os.environ:
        raise UsageError("fine-tuning a model file takes one process; under torchrun, name a --recipe")
    old = ModelParts(start_from)
    if len(old.info.spread) != len(old.graphs):
        raise UsageError(
            f"{old.path} cannot be fine-tuned as a file; name its run folder, `open` or `default`"
        )
    rule = old.info.crop
    viewed = recipe.data.model_copy(update={"crops": rule.scales, "image_size": rule.size, "view": rule.kind})
    split, output = _split(data, viewed, options), recipe.output
    with output_folder(run, "train", (RECIPE, MODEL, COMPARISON)):
        if (run / MODEL).exists() or (run / CHECKPOINT).exists():
            raise UsageError(f"{run} already holds a run; name another folder")
        live = sum(map(is_live, split.train))
        name = old.info.name or old.path.name
        log.info("fine-tuning %s on %d live and %d spoof frames", name, live, len(split.train) - live)
        graphs = _tuned_graphs(old, split, viewed, recipe.schedule)

        provenance, terms = inherited(output.terms, split, [old.info])
        provenance |= {
            "recipe": _tuning_keys(recipe),
            "data": data_identity(split),
            "tuned_from": {"name": name, "model": old.digest, "terms": old.info.terms},
        }
        info = replace(
            old.info,
            name=f"{name}, fine-tuned" if output.name == TUNE else output.name,
            terms=terms,
            provenance=provenance,
            floor=old.info.floor if output.floor is None else output.floor,
            threshold_source=f"that of {name}",
        )
        write_whole(run / RECIPE, yaml.safe_dump({"base": TUNE} | _tuning_keys(recipe), sort_keys=False))
        with replacing(run / MODEL) as scratch:
            write_model(
                joined(graphs[0], graphs[1], info.unsure) if info.unsure else graphs[0], info, scratch
            )
            figures = compare(Network(old.path), Network(scratch), split, viewed)
            write_whole(run / COMPARISON, json.dumps(figures, indent=2) + "\n")
    return run / MODEL


def check_finished_as_asked(
    data: Sequence[StrPath | Prepared], run: Path, recipe: Recipe, options: DataOptions | None
) -> None:
    """Fine-tuning is written only once it is finished, so `--resume` has nothing to add to it."""
    known = ModelParts(run).info.provenance
    same_recipe = known.get("recipe") == _tuning_keys(recipe)
    if not same_recipe or known.get("data") != data_identity(_split(data, recipe.data, options)):
        raise UsageError(f"{run} was finished with other data or settings; use --from {run} and a new folder")
    log.info("%s was finished already", run)


def _tuning_keys(recipe: Recipe) -> dict[str, Any]:
    keys = recipe.marked(Mark.TUNES) - recipe.unused_additions()
    return {key: value for key, value in recipe.as_json().items() if key in keys}


def _split(data: Sequence[StrPath | Prepared], settings: DataSettings, options: DataOptions | None) -> Split:
    sources = [_opened(item, options or DataOptions()) for item in data]
    return split_sources(sources, settings.val_fraction, settings.seed, live_only_ok=True, by_time=True)


def _opened(data: StrPath | Prepared, options: DataOptions) -> Prepared:
    if isinstance(data, Prepared):
        return data
    if options.frames == DataOptions.frames and not is_prepared(Path(data)):
        videos = sum(is_video(record.path) for record in index(data, options).records)
        frames = min(_FRAMES_A_VIDEO, _FRAMES_IN_ALL // max(videos, 1))
        options = replace(options, frames=max(options.frames, frames))
    return open_for_training(data, options)


def _tuned_graphs(
    old: ModelParts, split: Split, data: DataSettings, schedule: ScheduleSettings
) -> list[bytes]:
    stages = [Stage(graph, old.info) for graph in old.graphs]
    examples = Examples(split.train, data, depth_size=1, read_depth=False)
    batches = Batches(examples, schedule)
    draws = [draw for epoch in range(1, schedule.epochs + 1) for row in batches.draws(epoch) for draw in row]
    plain = spread_over(split.train, min(_PLAIN_FRAMES, len(draws)))

    def seen(crops: Iterable[np.ndarray], count: int) -> list[list[tuple[float, np.ndarray]]]:
        return list(
            track(ordered_map(lambda crop: [stage(crop) for stage in stages], crops), "Learning", count)
        )

    outputs = seen(plain_crops(plain, old.info.crop), len(plain))
    outputs += seen(map(examples.view, draws), len(draws))
    live = np.array(
        [*map(is_live, plain), *(is_live(split.train[d.place]) and not d.simulated for d in draws)]
    )
    weights = _balanced(live, np.arange(len(live)) < len(plain))
    graphs = []
    for stage, spread, column in zip(stages, old.info.spread, zip(*outputs, strict=True), strict=True):
        scores, features = map(np.array, zip(*column, strict=True))
        # From even odds, as in training. Measured from the threshold, the fit would undo its caution.
        margins = logit(scores.clip(1e-6, 1 - 1e-6))
        known = unpacked_spread(spread, stage.features)
        graphs.append(
            stage.with_probe_moved(probe_move(features, margins, live, weights, known, schedule.probe_decay))
        )
    return graphs


def _balanced(live: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Each class weighs a half, which its frames as they are and its staged scenes share equally."""
    _, kind, counts = np.unique(2 * live + plain, return_inverse=True, return_counts=True)
    weights = 1 / counts[kind]
    return weights / (2 * np.bincount(live, weights)[live.astype(int)])


def probe_move(
    features: np.ndarray,
    margins: np.ndarray,
    live: np.ndarray,
    weights: np.ndarray,
    spread: np.ndarray,
    cost: float,
) -> np.ndarray:
    """Logistic regression on top of the log-odds `margins`, held back along the rows of `spread`."""
    from scipy.optimize import minimize  # slow to import, and most runs never need it

    signs, features = 2.0 * live - 1, features.astype(np.float64)

    def loss(move: np.ndarray) -> tuple[float, np.ndarray]:
        right = signs * (margins + features @ move)
        # Other cameras' attacks lie outside the stored spread too, so no direction is free.
        pull = cost * (spread.T @ (spread @ move) + move)
        slope = features.T @ (weights * signs * expit(-right))
        return weights @ np.logaddexp(0, -right) + pull @ move / 2, pull - slope

    return minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x
