"""What a run writes after each epoch: its checkpoint, its log, TensorBoard's events and a progress line."""

import json
import logging
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorboard.summary import Writer

from iadg.files import write_whole
from iadg.training.loop.trainer import Trainer
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.folder import LOG, TENSORBOARD
from iadg.training.runs.selection import chosen_epoch

log = logging.getLogger(__name__)

Watcher = Callable[[Trainer], dict[str, float]]


def record_epochs(
    lines: Iterable[dict[str, Any]],
    trainer: Trainer,
    checkpoint: Checkpoint,
    run: Path,
    watch: Watcher | None,
) -> None:
    """Saves the run each time that `lines` yields an epoch's figures, to which `watch` may add its own."""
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
            log.info("epoch %d/%d: %s", line["epoch"], trainer.recipe.schedule.epochs, _summary(line))


def _write_log(run: Path, checkpoint: Checkpoint) -> None:
    """The whole log is written from the checkpoint, so a kill between the two files loses no line."""
    write_whole(run / LOG, "".join(json.dumps(line) + "\n" for line in checkpoint.log))


def _summary(line: dict[str, Any]) -> str:
    text = f"loss {line['loss']:.3f}"
    if "classification" in line:
        text += f" (classification {line['classification']:.3f})"
    if "val_auc" in line:
        text += f", val AUC {line['val_auc']:.1%}, val EER {line['val_eer']:.1%}"
    return f"{text}, {line['seconds']:.1f} s"
