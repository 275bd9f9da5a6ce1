"""A training run: from data to a folder with a checkpoint, a log and a model."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboard.summary import Writer

from iadg.datasets import DataOptions, Prepared, open_for_training
from iadg.datasets.splits import Split, split_sources
from iadg.errors import IadgError, UsageError
from iadg.evaluation import refuse_calibrated
from iadg.files import StrPath, as_list, output_folder, remove_scratch, write_whole
from iadg.methods import Mark
from iadg.nn import ranks
from iadg.parallel import ordered_map
from iadg.plugins import plugin_errors
from iadg.training.assembly import build_network
from iadg.training.data.batches import Batches, KeptFeatures
from iadg.training.data.examples import Examples, attack_crops, is_live, plain_crops
from iadg.training.export.graph import calibration_crops, export_checkpoint
from iadg.training.export.stages import Teacher
from iadg.training.finetuning.finetune import check_finished_as_asked, tune, tuning_recipe
from iadg.training.loop.distributed import Team, leading, teamwork
from iadg.training.loop.hardware import within_device_memory
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import Recipe, load_recipe, starts_from_a_file
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.folder import CHECKPOINT, LOG, MODEL, RECIPE, TENSORBOARD, is_tuned
from iadg.training.runs.lineage import check_same_recipe, data_identity, first_checkpoint, in_first_order
from iadg.training.runs.selection import chosen_epoch, chosen_threshold, validation_figures

log = logging.getLogger(__name__)

_WEAK_AUC = 0.7
_SPREAD_EXAMPLES, _INT8_EXAMPLES = 1024, 96

Watcher = Callable[[Trainer], dict[str, float]]


@plugin_errors()
def train(
    data: StrPath | Sequence[StrPath | Prepared],
    out: StrPath,
    recipe: StrPath | None = None,
    overrides: Mapping[str, Any] | None = None,
    start_from: StrPath | None = None,
    resume: bool = False,
    options: DataOptions | None = None,
    kept: KeptFeatures | None = None,
    watch: Watcher | None = None,
    export: bool = True,
) -> Path:
    """Trains on `data` and returns the model file's path, or without `export` the checkpoint's.

    `recipe` defaults to that of the run that is resumed or started from. With neither, `open` is fine-tuned.
    `kept` lets runs that differ only in their data or heads share a frozen backbone's features.
    What `watch` returns after each epoch is added to that line of the log, and decides nothing.
    Under torchrun every process calls this, and the first alone watches and writes.
    """
    run, data = Path(out), as_list(data)
    if ((run / CHECKPOINT).exists() or is_tuned(run)) and not resume:
        raise UsageError(f"{out} already holds a run; name another folder, or continue it with --resume")
    if is_tuned(run):
        check_finished_as_asked(data, run, tuning_recipe(recipe or run / RECIPE, overrides), options)
        return run / MODEL
    refuse_calibrated(run / MODEL)
    stored = _stored(run)
    if not stored and _tunes_a_file(run, recipe, start_from, resume):
        return tune(data, run, start_from or "open", tuning_recipe(recipe, overrides), options)
    parent = Checkpoint.load(Path(start_from), edited_plugins_ok=True) if start_from and not stored else None
    settings = _chosen_recipe(recipe, overrides or {}, run if resume else None, stored, parent)
    design, sampling = settings.network, settings.data
    teacher = _teacher(settings)
    if stored:
        check_same_recipe(stored, settings, teacher, out)
    together = teamwork(settings.hardware.device, settings.schedule.batch_size)
    with within_device_memory(), together as team, ExitStack() as held:
        torch.manual_seed(sampling.seed)
        earlier = stored or parent
        if not earlier and design.backbone != "paper":
            log.info("loading %s (weights: %s)", design.backbone, design.weights)
        network = earlier.network(settings) if earlier else build_network(settings)
        team.check_same(
            {
                "recipe": settings.as_json(),
                "plugins": [plugin.digest for plugin in settings.plugins],
                "checkpoint": earlier and earlier.log,
                "number of datasets": len(data),
            }
        )
        trainer = Trainer(network, settings, len(data), teacher.lesson_size if teacher else 0)
        sources = [item if isinstance(item, Prepared) else open_for_training(item, options) for item in data]
        sources = in_first_order(sources, stored) if stored else sources
        # A run of version 0.1 resumes on the split that it had.
        today = not stored or "split_version" in stored.provenance
        rules = {"near_duplicates": today, "by_time": today, "live_only_ok": today and sampling.simulate > 0}
        split = split_sources(sources, sampling.val_fraction, sampling.seed, **rules)
        light = design.backbone == "paper" and sampling.image_size * design.width <= 128
        examples = Examples(
            split.train,
            sampling,
            network.backbone.size,
            teacher,
            read_depth=settings.needs_depth,
            keep_decoded=light,
        )
        identity = data_identity(split)
        team.check_same({"data": identity})
        if stored and stored.provenance["data"] != identity:
            raise UsageError(
                f"{out} was started on other data; to go on with this data, use --from and a new folder"
            )

        checkpoint = (
            replace(stored, recipe=settings)
            if stored
            else first_checkpoint(settings, sources, split, parent, teacher)
        )
        if teacher and settings.output.unsure:
            checkpoint.second_stage = teacher.path.read_bytes()
        elif parent and parent.recipe.crop_rule == settings.crop_rule:
            checkpoint.files = parent.files
        if leading():
            held.enter_context(output_folder(run, "train", (RECIPE, LOG, MODEL, TENSORBOARD, CHECKPOINT)))
            _begin(run, checkpoint, stored)
        _describe(trainer, split)
        batches = trainer.batches(examples, kept)
        if stored:
            log.info("resuming after epoch %d", len(stored.log))
            trainer.restore(stored.last, stored.optimizer)
        elif not parent:
            trainer.standardise_probe(batches)
        lines = _epochs(trainer, batches, split, len(checkpoint.log) + 1, team)
        if leading():
            _record(lines, trainer, checkpoint, run, watch)
            if export:
                _export(checkpoint, examples, run)
        else:
            list(lines)
        team.wait()
    return run / (MODEL if export else CHECKPOINT)


def _chosen_recipe(
    named: StrPath | None,
    overrides: Mapping[str, Any],
    resumed: Path | None,
    stored: Checkpoint | None,
    parent: Checkpoint | None,
) -> Recipe:
    """The one that is named, or else that of the run that is resumed or started from."""
    if named is None and resumed and (resumed / RECIPE).is_file():
        named = resumed / RECIPE
    if named is None and stored:
        return Recipe.of(stored.recipe.as_json(), overrides)
    if named is None and parent:
        return Recipe.of(parent.recipe.as_json(without=Mark.NOT_INHERITED), overrides)
    return load_recipe(named or "paper", overrides)


def _tunes_a_file(run: Path, recipe: StrPath | None, start_from: StrPath | None, resume: bool) -> bool:
    if start_from:
        return is_tuned(Path(start_from)) or not Path(start_from).is_dir()
    if recipe is None and resume and (run / RECIPE).is_file():
        recipe = run / RECIPE
    return recipe is None or starts_from_a_file(recipe)


def _teacher(recipe: Recipe) -> Teacher | None:
    if not recipe.teaching.teacher:
        return None
    teacher = Teacher(recipe.teaching)
    if recipe.output.unsure and teacher.info.crop != recipe.crop_rule:
        raise UsageError(
            "a second stage needs the teacher's image_size, crops and view; set unsure=null to have none"
        )
    return teacher


def _stored(run: Path) -> Checkpoint | None:
    return Checkpoint.load(run) if (run / CHECKPOINT).exists() else None


def _begin(run: Path, checkpoint: Checkpoint, stored: Checkpoint | None) -> None:
    """`stored` was read before the folder was held, and preparing the data may have taken hours since."""
    if (now := _stored(run)) and (not stored or now.log != stored.log):
        raise IadgError(f"another `iadg train` has written to {run} meanwhile; this one changed nothing")
    remove_scratch(run, Path(CHECKPOINT).suffix)
    # Or a fine-tuning that is stopped in its first epoch would resume from nothing.
    if checkpoint.best and not stored:
        checkpoint.save(run)
    write_whole(run / RECIPE, checkpoint.recipe.to_yaml())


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


def _epochs(
    trainer: Trainer, batches: Batches, split: Split, first: int, team: Team
) -> Iterator[dict[str, Any]]:
    """Trains and validates, and yields each epoch's line of the log."""
    recipe, held_out = trainer.recipe, split.val[ranks.own_rows()]
    # Live frames alone are validated against attacks made from them.
    simulated = len(held_out) if all(map(is_live, split.val)) else 0
    live = np.concatenate(team.gather(np.array([*map(is_live, held_out), *[False] * simulated], bool)))
    for epoch in range(first, recipe.schedule.epochs + 1):
        started = time.perf_counter()
        line: dict[str, Any] = {"epoch": epoch, "images": batches.steps * recipe.schedule.batch_size}
        line |= trainer.train_epoch(batches, epoch)
        if split.val:
            crops = chain(
                plain_crops(held_out, recipe.crop_rule), attack_crops(held_out, recipe.data, simulated)
            )
            scores = team.gather(trainer.score(crops))
            line |= validation_figures(np.concatenate(scores), live)
        yield line | {"seconds": time.perf_counter() - started}
        team.wait()


def _record(
    lines: Iterator[dict[str, Any]],
    trainer: Trainer,
    checkpoint: Checkpoint,
    run: Path,
    watch: Watcher | None,
) -> None:
    _write_log(run, checkpoint)
    with closing(Writer(str(run / TENSORBOARD))) as board:
        for line in lines:
            if watch is not None:
                line = watch(trainer) | line
            checkpoint.log.append(line)
            if chosen_epoch(checkpoint.log) is line:
                checkpoint.best = {
                    name: value.clone() for name, value in trainer.network.state_dict().items()
                }
            checkpoint.last, checkpoint.optimizer = trainer.state()
            checkpoint.save(run)
            _write_log(run, checkpoint)
            for name in line.keys() - {"epoch"}:
                board.add_scalar(name, line[name], line["epoch"])
            board.flush()
            figures = f"loss {line['loss']:.3f}"
            if "classification" in line:
                figures += f" (classification {line['classification']:.3f})"
            if "val_auc" in line:
                figures += f", val AUC {line['val_auc']:.1%}, val EER {line['val_eer']:.1%}"
            log.info(
                "epoch %d/%d: %s, %.1f s",
                line["epoch"],
                trainer.recipe.schedule.epochs,
                figures,
                line["seconds"],
            )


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


def _write_log(run: Path, checkpoint: Checkpoint) -> None:
    """Whole, from the checkpoint, so that a kill between the two files leaves no gap."""
    write_whole(run / LOG, "".join(json.dumps(line) + "\n" for line in checkpoint.log))
