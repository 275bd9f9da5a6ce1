"""Score labelled data, report on it, and set a threshold from it."""

from iadg.evaluation.calibration import Calibration, calibrate, choose_threshold
from iadg.evaluation.model_destination import check_destination, refuse_calibrated
from iadg.evaluation.pipeline import evaluate

__all__ = [
    "Calibration",
    "calibrate",
    "check_destination",
    "choose_threshold",
    "evaluate",
    "refuse_calibrated",
]
