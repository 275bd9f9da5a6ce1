"""`export`: a run's model for production, in float32 or in int8 with its threshold set again."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from iadg.datasets import DataOptions, open_for_training
from iadg.errors import IadgError
from iadg.evaluation import Calibration, check_destination, choose_threshold
from iadg.files import StrPath
from iadg.inference import Model
from iadg.inference.modelfile import write_model
from iadg.inference.scorer import read_model
from iadg.training.export.graph import calibration_crops, export_checkpoint, turn_to_int8
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.folder import MODEL, is_tuned
from iadg.training.runs.selection import chosen_epoch

log = logging.getLogger(__name__)

_TOLERABLE_EER_RISE = 0.01


@dataclass(frozen=True)
class Int8Change:
    """Each pair is before and after, on the calibration data."""

    eer: tuple[float, float]
    milliseconds: tuple[float, float]
    calibration: Calibration


def export(run: StrPath, out: StrPath, *, overwrite: bool = False) -> None:
    """Writes a run's chosen epoch as a float32 model file, checked against torch.

    Args:
        run: The folder that `train` or `finetune` wrote. A fine-tuned model is copied as it is.
        out: The .onnx file to write.
        overwrite: Allows `out` to be a calibrated model.

    Raises:
        UsageError: `run` has no finished epoch, or `out` must not be replaced.
        IadgError: The exported model's scores differ from torch's. Nothing is written then.
    """
    check_destination(out, overwrite)
    if is_tuned(Path(run)):
        tuned = Model(run)
        write_model(tuned.path.read_bytes(), tuned.info, out)
    else:
        checkpoint = Checkpoint.load(Path(run))
        log.info("%s", export_checkpoint(checkpoint, Path(out), spread=_spread(Path(run), checkpoint)))


def export_int8(
    run: StrPath,
    out: StrPath,
    data: StrPath,
    apcer: float | None = None,
    face: str = "all",
    options: DataOptions | None = None,
    *,
    overwrite: bool = False,
) -> Int8Change:
    """Writes a run's chosen epoch as an int8 model file, and sets its threshold again.

    Args:
        run: The folder that `train` wrote.
        out: The .onnx file to write.
        data: Labelled data, which gives the ranges of the activations and the threshold.
        apcer: The share of the worst attack type to let through. None takes the EER.
        face: "all" or "largest".
        options: How to read the data.
        overwrite: Allows `out` to be a calibrated model.

    Returns:
        The EER and the time for one face, before and after quantising, and the calibration.

    Raises:
        UsageError: `run` has no checkpoint, or `out` must not be replaced.
        IadgError: The data has no faces, or int8 moves the scores too far.
    """
    check_destination(out, overwrite)
    checkpoint, source = Checkpoint.load(Path(run)), open_for_training(data, options)
    pairs = [(source, sample) for sample in source.samples if not sample.reason]
    if not pairs:
        raise IadgError(f"{data} has no face to calibrate on")
    crops = calibration_crops(pairs, checkpoint.recipe.crop_rule, int8=True)
    with TemporaryDirectory() as folder:
        scratch = Path(folder, "model.onnx")
        outcome = export_checkpoint(checkpoint, scratch, crops, spread=_spread(Path(run), checkpoint))
        float32 = Model(scratch)
        log.info("%s; %s", outcome, turn_to_int8(scratch, crops))
        models = float32, Model(scratch)
        before, after = (choose_threshold(model, data, apcer, face, options) for model in models)
        write_model(scratch.read_bytes(), after.info, out)
    if after.after["eer"] > before.after["eer"] + _TOLERABLE_EER_RISE:
        log.warning("int8 costs this model over a point of EER; prefer the float32 export")
    slow, quick = (_milliseconds(model, crops[:16]) for model in models)
    return Int8Change((before.after["eer"], after.after["eer"]), (slow, quick), after)


def _spread(run: Path, checkpoint: Checkpoint) -> tuple[str, ...]:
    """The feature spread that fine-tuning needs, copied from the run's own model.onnx of the same epoch.

    It cannot be measured again here, since that takes the training data.
    """
    if not (checkpoint.recipe.tunable and (run / MODEL).is_file()):
        return ()
    try:
        info = read_model((run / MODEL).read_bytes(), run / MODEL)[1]
    except IadgError:  # the checkpoint alone still gives a model that predicts
        return ()
    own = {"data": checkpoint.provenance["data"], "epoch": chosen_epoch(checkpoint.log)["epoch"]}
    return info.spread[:1] if all(info.provenance.get(key) == own[key] for key in own) else ()


def _milliseconds(model: Model, crops: np.ndarray) -> float:
    model.score_crops(crops[:1])
    started = time.perf_counter()
    model.score_crops(crops)
    return 1000 * (time.perf_counter() - started) / len(crops)
