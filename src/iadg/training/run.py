"""`train`: from data to a run folder with a checkpoint, a log and a model file."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from iadg.datasets import DataOptions, Prepared, open_for_training
from iadg.datasets.splits import Split, split_sources
from iadg.errors import IadgError, UsageError
from iadg.evaluation import refuse_calibrated
from iadg.files import StrPath
from iadg.methods.settings import Mark
from iadg.migrations.checkpoint import split_options
from iadg.nn import ranks
from iadg.parallel import ordered_map
from iadg.plugins import plugin_errors
from iadg.training.assembly import build_network
from iadg.training.data.batches import Batches, FeatureCache
from iadg.training.data.examples import Examples, is_live, teacher_feature_dim
from iadg.training.export.graph import calibration_crops, export_checkpoint
from iadg.training.export.stages import Teacher
from iadg.training.finetuning.run import is_finetuning, run_finetuning
from iadg.training.loop.distributed import ProcessGroup, is_main_process, process_group
from iadg.training.loop.epochs import run_epochs
from iadg.training.loop.hardware import within_device_memory
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import Recipe
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.folder import CHECKPOINT, MODEL
from iadg.training.runs.lineage import check_same_recipe, data_identity, first_checkpoint, in_first_order
from iadg.training.runs.recording import Watcher, record_epochs
from iadg.training.runs.request import Request
from iadg.training.runs.selection import chosen_epoch, chosen_threshold

log = logging.getLogger(__name__)

_WEAK_AUC = 0.7
_SPREAD_EXAMPLES, _INT8_EXAMPLES = 1024, 96


@plugin_errors()
def train(
    data: StrPath | Sequence[StrPath | Prepared],
    out: StrPath,
    recipe: StrPath | Recipe | None = None,
    overrides: Mapping[str, Any] | None = None,
    start_from: StrPath | None = None,
    resume: bool = False,
    options: DataOptions | None = None,
    *,
    feature_cache: FeatureCache | None = None,
    watch: Watcher | None = None,
    export: bool = True,
) -> Path:
    """Does what `iadg train` does: trains a recipe's network, or hands a model file to `finetune`.

    Under torchrun every process calls this, and only the first one writes.

    Args:
        data: One dataset or several: folders, manifests or the output of `prepare`.
        out: The run folder to write.
        recipe: A packaged recipe's name, a YAML file or a `Recipe`. By default it is that of the run that is
            resumed or started from. If there is no such run, `open` is fine-tuned.
        overrides: Recipe keys to change, as with `--set`.
        start_from: A run folder whose weights to start from, or a model file to fine-tune.
        resume: Continue the run in `out`, as it was first asked for.
        options: How to read the data.
        feature_cache: Lets runs that differ only in their data or heads share a frozen backbone's features.
        watch: Called with the trainer after each epoch. What it returns is added to that line of the log.
        export: Whether to write model.onnx at the end.

    Returns:
        The path of model.onnx, or without `export` that of the checkpoint.

    Raises:
        UsageError: The recipe is wrong, `out` already holds a run, or that run was started differently.
        IadgError: The data cannot be trained on, or the loss stopped being a number.
    """
    request = Request.of(data, out, recipe, overrides, start_from, resume, options)
    if is_finetuning(request):
        return run_finetuning(request)
    start = _starting_point(request)
    processes = process_group(start.recipe.hardware.device, start.recipe.schedule.batch_size)
    with within_device_memory(), processes as group, _claimed_folder(request, start, group):
        trainer = _build_trainer(start, len(request.data))
        sources, split = _open_data(request, start, group)
        examples = _examples(split, start, trainer)
        checkpoint = _initial_checkpoint(request.run, start, sources, split)
        batches = trainer.batches(examples, feature_cache)
        _describe(trainer, split)
        _initialise(trainer, start, batches)
        epochs = run_epochs(trainer, batches, split, len(checkpoint.log) + 1, group)
        if is_main_process():
            record_epochs(epochs, trainer, checkpoint, request.run, watch)
            if export:
                _export(checkpoint, examples, request.run)
        else:
            list(epochs)
        group.wait()
    return request.run / (MODEL if export else CHECKPOINT)


@dataclass(frozen=True)
class _Start:
    """What a run begins with. A new network has neither `resumed` nor `parent`, and no run has both."""

    recipe: Recipe
    teacher: Teacher | None
    resumed: Checkpoint | None
    parent: Checkpoint | None


def _starting_point(request: Request) -> _Start:
    """Reads and checks all that can be refused at once, before anything is written."""
    refuse_calibrated(request.run / MODEL)
    resumed, parent = _checkpoint_in(request.run), None
    if resumed:
        recipe = request.load_recipe(default=resumed.recipe)
    elif request.start_from:
        parent = Checkpoint.load(Path(request.start_from), edited_plugins_ok=True)
        recipe = request.load_recipe(default=Recipe.of(parent.recipe.as_json(without=Mark.NOT_INHERITED)))
    else:
        recipe = request.load_recipe(default="paper")
    teacher = Teacher(recipe.teaching) if recipe.teaching.teacher else None
    if teacher and recipe.output.unsure and teacher.info.crop != recipe.crop_rule:
        raise UsageError(
            "a second stage needs the teacher's image_size, crops and view; set unsure=null to have none"
        )
    if resumed:
        check_same_recipe(resumed, recipe, teacher, request.run)
    return _Start(recipe, teacher, resumed, parent)


def _checkpoint_in(run: Path) -> Checkpoint | None:
    return Checkpoint.load(run) if (run / CHECKPOINT).exists() else None


@contextmanager
def _claimed_folder(request: Request, start: _Start, group: ProcessGroup) -> Iterator[None]:
    """Holds the run folder and saves the request, so that from here on a killed run can be resumed."""
    earlier = start.resumed or start.parent
    # This also makes the first process wait until the others have read the folder.
    group.check_same(
        {
            "recipe": start.recipe.as_json(),
            "plugins": [plugin.digest for plugin in start.recipe.plugins],
            "checkpoint": earlier and earlier.log,
            "number of datasets": len(request.data),
        }
    )
    with request.holding_folder() if is_main_process() else nullcontext():
        if is_main_process():
            now = _checkpoint_in(request.run)
            if request.has_weights and not (now and start.resumed and now.log == start.resumed.log):
                raise IadgError(
                    f"another `iadg train` has written to {request.run} meanwhile; this one changed nothing"
                )
            del now  # a second copy of the weights
            request.save(start.recipe.to_yaml())
        yield


def _build_trainer(start: _Start, sources: int) -> Trainer:
    recipe, earlier = start.recipe, start.resumed or start.parent
    torch.manual_seed(recipe.data.seed)
    if not earlier and recipe.network.backbone != "paper":
        log.info("loading %s (weights: %s)", recipe.network.backbone, recipe.network.weights)
    network = earlier.network(recipe) if earlier else build_network(recipe)
    return Trainer(network, recipe, sources, teacher_feature_dim(start.teacher))


def _open_data(request: Request, start: _Start, group: ProcessGroup) -> tuple[list[Prepared], Split]:
    """Prepares the datasets and holds out validation data."""
    settings, resumed = start.recipe.data, start.resumed
    sources = [
        item if isinstance(item, Prepared) else open_for_training(item, request.options)
        for item in request.data
    ]
    rules = {"by_time": True, "live_only_ok": settings.simulate > 0}
    if resumed:
        sources, rules = in_first_order(sources, resumed), rules | split_options(resumed.provenance)
    split = split_sources(sources, settings.val_fraction, settings.seed, **rules)
    identity = data_identity(split)
    group.check_same({"data": identity})
    if resumed and resumed.provenance["data"] != identity:
        raise UsageError(
            f"{request.run} was started on other data; to go on with this data, use --from and a new folder"
        )
    return sources, split


def _examples(split: Split, start: _Start, trainer: Trainer) -> Examples:
    recipe = start.recipe
    is_small = recipe.network.backbone == "paper" and recipe.data.image_size * recipe.network.width <= 128
    return Examples(
        split.train,
        recipe.data,
        trainer.network.backbone.size,
        start.teacher,
        read_depth=recipe.needs_depth,
        keep_decoded=is_small,
    )


def _initial_checkpoint(run: Path, start: _Start, sources: Sequence[Prepared], split: Split) -> Checkpoint:
    recipe, teacher, parent = start.recipe, start.teacher, start.parent
    if start.resumed:
        checkpoint = replace(start.resumed, recipe=recipe)
    else:
        checkpoint = first_checkpoint(recipe, sources, split, parent, teacher)
    if teacher and recipe.output.unsure:
        checkpoint.second_stage = teacher.path.read_bytes()
    elif parent and parent.recipe.crop_rule == recipe.crop_rule:
        checkpoint.files = parent.files
    if parent and is_main_process():
        checkpoint.save(run)  # from here on, resuming no longer needs the parent
    return checkpoint


def _describe(trainer: Trainer, split: Split) -> None:
    live = sum(map(is_live, split.train))
    log.info("training on %d live and %d spoof frames (%s)", live, len(split.train) - live, trainer.hardware)
    if split.val:
        log.info("validating on %d frames (%s)", len(split.val), split.method)
    elif trainer.recipe.data.val_fraction:
        log.warning("%s; keeping the last epoch", split.method)
    if ranks.count() > 1:
        log.info("%d processes share each batch of %d", ranks.count(), trainer.recipe.schedule.batch_size)
    if description := trainer.method.describe():
        log.info("%s", description)


def _initialise(trainer: Trainer, start: _Start, batches: Batches) -> None:
    """Restores a resumed run's state, or measures what a new network's probe standardises by."""
    if start.resumed:
        log.info("resuming after epoch %d", len(start.resumed.log))
        trainer.restore(start.resumed.last, start.resumed.optimizer)
    elif not start.parent:
        trainer.standardise_probe(batches)


def _export(checkpoint: Checkpoint, examples: Examples, run: Path) -> None:
    recipe, line, views = checkpoint.recipe, chosen_epoch(checkpoint.log), None
    crops = calibration_crops(examples.pairs, recipe.crop_rule, recipe.output.int8)
    if recipe.tunable:
        draws = islice(chain.from_iterable(Batches(examples, recipe.schedule).draws(1)), _SPREAD_EXAMPLES)
        views = np.stack(list(ordered_map(examples.view, draws)))
        crops = np.concatenate([crops, views[:_INT8_EXAMPLES]])
    refuse_calibrated(run / MODEL)
    outcome = export_checkpoint(checkpoint, run / MODEL, crops, recipe.output.int8, views)
    log.info(
        "kept epoch %d; threshold %.4f, %s", line["epoch"], *chosen_threshold(line, recipe.output.threshold)
    )
    log.info("%s", outcome)
    if line.get("val_auc", 1) < _WEAK_AUC:
        log.warning(
            "a validation AUC of %.0f%% is of no use; train longer, or fine-tune with --from open",
            100 * line["val_auc"],
        )
