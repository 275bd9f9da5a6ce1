"""Score labelled data, report on it, and set a threshold from it."""

from iadg.evaluation.calibration import Calibration, calibrate, choose_threshold
from iadg.evaluation.evaluating import evaluate
from iadg.evaluation.overwriting import check_destination, refuse_calibrated

__all__ = [
    "Calibration",
    "calibrate",
    "check_destination",
    "choose_threshold",
    "evaluate",
    "refuse_calibrated",
]
