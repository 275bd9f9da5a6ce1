"""From a released checkpoint and a threshold, or data to set one on, to a model file."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from iadg.datasets import DataOptions
from iadg.errors import IadgError, UsageError
from iadg.evaluation import Calibration, choose_threshold, refuse_calibrated
from iadg.experiments.released.torchfile import StateDict
from iadg.experiments.released.weights import HIGHEST_SCORE, IMAGE_SIZE, ReleasedNetwork
from iadg.faces import NEAR_SCALE, CropRule
from iadg.files import StrPath
from iadg.inference import Model
from iadg.inference.modelfile import ModelInfo, check_writable, write_model
from iadg.training.export.graph import export_module

log = logging.getLogger(__name__)

# The scales are one plus the `margin` of the authors' configurations.
CROPS = {
    "landmarks": CropRule((1.7,), IMAGE_SIZE, "landmarks"),
    "box": CropRule((1.3,), IMAGE_SIZE),
    "none": CropRule((NEAR_SCALE,), IMAGE_SIZE, "patch"),
}
TERMS = "Imported weights: the terms of their authors, and of the datasets that they were trained on, apply."


@dataclass(frozen=True)
class Imported:
    info: ModelInfo
    calibration: Calibration | None


def import_checkpoint(
    file: StrPath,
    out: StrPath,
    threshold: float | None = None,
    calibrate: StrPath | None = None,
    crop: str = "landmarks",
    apcer: float | None = None,
    face: str = "all",
    options: DataOptions | None = None,
) -> Imported:
    """Turns a checkpoint of the authors' code into a model file, without running any code from it.

    Args:
        file: The authors' .pth or .pth.tar file.
        out: The .onnx file to write.
        threshold: Half of a threshold that the authors' code printed. Give this or `calibrate`.
        calibrate: Labelled data to set the threshold on.
        crop: "landmarks", "box" or "none", whichever the checkpoint was trained with.
        apcer: With `calibrate`, the share of the worst attack type to let through. None takes the EER.
        face: With `calibrate`, "all" or "largest".
        options: How to read the calibration data.

    Returns:
        The new file's `info`, and the `calibration` if there was one.

    Raises:
        UsageError: The arguments do not fit together, or `out` must not be replaced.
        IadgError: The file is not such a checkpoint.
    """
    _check_request(threshold, calibrate, crop, apcer)
    check_writable(out)
    refuse_calibrated(out)
    path = Path(file)
    network = ReleasedNetwork(StateDict(path))
    with path.open("rb") as content:
        origin = {"file": path.name, "sha256": hashlib.file_digest(content, "sha256").hexdigest()}
    name, provenance = path.name.removesuffix(".tar").removesuffix(".pth"), {"imported_from": origin}
    info = ModelInfo(CROPS[crop], threshold or HIGHEST_SCORE / 2, "given at import", name, TERMS, provenance)
    calibration = None
    # Nothing reaches `out` until it has its real threshold.
    with TemporaryDirectory() as folder:
        draft = Path(folder, "draft.onnx")
        log.info("%s", export_module(network, info, draft))
        if calibrate is not None:
            calibration = choose_threshold(Model(draft), calibrate, apcer, face, options)
            info = calibration.info
            if not info.threshold:
                raise IadgError(f"{calibrate}: the threshold would be 0, as too few faces have landmarks")
        write_model(draft.read_bytes(), info, out)
    return Imported(info, calibration)


def _check_request(threshold: float | None, data: StrPath | None, crop: str, apcer: float | None) -> None:
    if (threshold is None) == (data is None):
        raise UsageError("a checkpoint carries no threshold: give either --threshold or --calibrate")
    if threshold is not None and not 0 < threshold <= HIGHEST_SCORE:
        raise UsageError(
            f"--threshold {threshold:g}: give a value above 0 and up to {HIGHEST_SCORE}, the highest score. "
            "The scores are half the authors', so halve a threshold of theirs"
        )
    if apcer is not None and data is None:
        raise UsageError("--apcer goes with --calibrate")
    if crop not in CROPS:
        raise UsageError(f"crop is one of {', '.join(CROPS)}, not {crop!r}")
