"""`finetune`: from a model file and a few recordings to a run folder with a new model file."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from iadg.datasets import DataOptions, Prepared, index, open_for_training
from iadg.datasets.prepared.patches import is_prepared
from iadg.datasets.splits import Split, split_sources
from iadg.errors import UsageError
from iadg.evaluation import refuse_calibrated
from iadg.files import StrPath, replacing, write_whole
from iadg.inference.modelfile import ModelInfo, write_model
from iadg.inference.scorer import Network
from iadg.media import is_video
from iadg.methods.settings import Mark
from iadg.plugins import plugin_errors
from iadg.training.data.examples import is_live
from iadg.training.export.stages import ModelParts, joined
from iadg.training.finetuning.comparison import compare
from iadg.training.finetuning.last_layer import tuned_graphs
from iadg.training.recipes.files import TUNE, is_finetuning_recipe
from iadg.training.recipes.recipe import Recipe, load_recipe
from iadg.training.recipes.settings import DataSettings
from iadg.training.runs.folder import CHECKPOINT, COMPARISON, MODEL, is_tuned
from iadg.training.runs.lineage import data_identity, inherited
from iadg.training.runs.request import Request

log = logging.getLogger(__name__)

_DEFAULT_MODEL = "open"
# A few videos give more than the usual 16 frames each, up to these limits.
_FRAMES_A_VIDEO, _FRAMES_IN_ALL = 120, 1200


@plugin_errors()
def finetune(
    data: StrPath | Sequence[StrPath | Prepared],
    out: StrPath,
    model: StrPath = _DEFAULT_MODEL,
    overrides: Mapping[str, Any] | None = None,
    options: DataOptions | None = None,
) -> Path:
    """Adapts a model file to your camera, by training the last layer of each of its stages.

    The new model keeps the old one's threshold, floor, room and terms. The run folder also gets
    comparison.json, with the errors of both models. `train(data, out, resume=True)` finishes a killed call.

    Args:
        data: One dataset or several. Live recordings are enough, since attacks are simulated from them.
        out: The run folder to write.
        model: "open", "default", or a model that `fast`, `accurate` or fine-tuning wrote.
        overrides: Keys of the recipe `tune` to change, as with `--set`.
        options: How to read the data.

    Returns:
        The path of the new model.onnx.

    Raises:
        UsageError: The model cannot be fine-tuned, a key cannot change, or `out` already holds a run.
        IadgError: The data has no live face.
    """
    return run_finetuning(Request.of(data, out, None, overrides, model, False, options))


def is_finetuning(request: Request) -> bool:
    """Whether the request is to fine-tune a model file, and not to train a network in torch."""
    if request.has_weights:
        return not (request.run / CHECKPOINT).exists()
    if request.saved_recipe:
        return is_finetuning_recipe(request.saved_recipe)
    if request.start_from:
        return is_tuned(Path(request.start_from)) or not Path(request.start_from).is_dir()
    if isinstance(request.recipe, Recipe):
        return request.recipe.name == TUNE
    return request.recipe is None or is_finetuning_recipe(request.recipe)


def run_finetuning(request: Request) -> Path:
    """Carries out the request. Fine-tuning is short and has no checkpoint, so resuming it starts again."""
    recipe, run = _checked(request.load_recipe(default=TUNE)), request.run
    if is_tuned(run):
        _check_finished_as_asked(request, recipe)
        return run / MODEL
    refuse_calibrated(run / MODEL)
    old = _model_to_tune(request)
    crop = old.info.crop
    data = recipe.data.model_copy(update={"crops": crop.scales, "image_size": crop.size, "view": crop.kind})
    with request.holding_folder():
        if (run / MODEL).exists() or (run / CHECKPOINT).exists():
            raise UsageError(f"{run} already holds a run; name another folder")
        recipe_yaml = yaml.safe_dump({"base": TUNE} | _tuning_keys(recipe), sort_keys=False)
        replace(request, start_from=request.start_from or _DEFAULT_MODEL).save(recipe_yaml)
        split = _split(request, data)
        live = sum(map(is_live, split.train))
        log.info("fine-tuning %s on %d live and %d spoof frames", _name(old), live, len(split.train) - live)
        graphs, info = tuned_graphs(old, split, data, recipe.schedule), _new_info(old, recipe, split)
        with replacing(run / MODEL) as scratch:
            write_model(
                joined(graphs[0], graphs[1], info.unsure) if info.unsure else graphs[0], info, scratch
            )
            figures = compare(Network(old.path), Network(scratch), split, data)
            write_whole(run / COMPARISON, json.dumps(figures, indent=2) + "\n")
    return run / MODEL


def _checked(recipe: Recipe) -> Recipe:
    plain = load_recipe(TUNE)
    # Fine-tuning does not run torch, so the hardware keys do no harm.
    free = recipe.marked(Mark.TUNES) | dict(recipe.hardware).keys()
    for key, value in recipe:
        if key not in free and value != getattr(plain, key, None):
            raise UsageError(
                f"fine-tuning a model file keeps its network, so `{key}` cannot change; "
                "to train a network of your own, name a --recipe and no model file in --from"
            )
    if not recipe.data.simulate:
        raise UsageError("fine-tuning needs simulated attacks, or it would learn to accept everything")
    return recipe


def _model_to_tune(request: Request) -> ModelParts:
    if "LOCAL_RANK" in os.environ:
        raise UsageError("fine-tuning a model file takes one process; under torchrun, name a --recipe")
    if request.resume and not request.start_from:
        raise UsageError(f"{request.run} does not say which model it was fine-tuning; name that with --from")
    old = ModelParts(request.start_from or _DEFAULT_MODEL)
    if len(old.info.spread) != len(old.graphs):
        raise UsageError(
            f"{old.path} cannot be fine-tuned as a file; name its run folder, `open` or `default`"
        )
    return old


def _name(model: ModelParts) -> str:
    return model.info.name or model.path.name


def _new_info(old: ModelParts, recipe: Recipe, split: Split) -> ModelInfo:
    output, name = recipe.output, _name(old)
    provenance, terms = inherited(output.terms, split, [old.info])
    provenance |= {
        "recipe": _tuning_keys(recipe),
        "data": data_identity(split),
        "tuned_from": {"name": name, "model": old.digest, "terms": old.info.terms},
    }
    return replace(
        old.info,
        name=f"{name}, fine-tuned" if output.name == TUNE else output.name,
        terms=terms,
        provenance=provenance,
        floor=old.info.floor if output.floor is None else output.floor,
        threshold_source=f"that of {name}",
    )


def _check_finished_as_asked(request: Request, recipe: Recipe) -> None:
    """`--resume` has nothing to add to a finished fine-tuning, but must not pass off another as this one."""
    run = request.run
    known = ModelParts(run).info.provenance
    same_recipe = _tuning_keys(load_recipe(TUNE, known.get("recipe"))) == _tuning_keys(recipe)
    if not same_recipe or known.get("data") != data_identity(_split(request, recipe.data)):
        raise UsageError(f"{run} was finished with other data or settings; use --from {run} and a new folder")
    log.info("%s was finished already", run)


def _tuning_keys(recipe: Recipe) -> dict[str, Any]:
    return {key: value for key, value in recipe.as_json().items() if key in recipe.marked(Mark.TUNES)}


def _split(request: Request, settings: DataSettings) -> Split:
    sources = [_opened(item, request.options) for item in request.data]
    return split_sources(sources, settings.val_fraction, settings.seed, live_only_ok=True, by_time=True)


def _opened(data: StrPath | Prepared, options: DataOptions) -> Prepared:
    if isinstance(data, Prepared):
        return data
    if options.frames == DataOptions.frames and not is_prepared(Path(data)):
        videos = sum(is_video(record.path) for record in index(data, options).records)
        frames = min(_FRAMES_A_VIDEO, _FRAMES_IN_ALL // max(videos, 1))
        options = replace(options, frames=max(options.frames, frames))
    return open_for_training(data, options)
