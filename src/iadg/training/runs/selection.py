"""The checkpoint and the threshold, from held-out source data alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iadg.errors import UsageError
from iadg.metrics import auc, eer


def validation_figures(scores: np.ndarray, live: np.ndarray) -> dict[str, float]:
    rate, threshold = eer(scores[live], scores[~live])
    cross_entropy = -np.log(np.where(live, scores, 1 - scores).clip(1e-7))
    return {
        "val_auc": auc(scores[live], scores[~live]),
        "val_eer": rate,
        "val_threshold": threshold,
        "val_loss": float(cross_entropy[live].mean() + cross_entropy[~live].mean()) / 2,
    }


def chosen_epoch(log: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The best validation AUC, and the lowest loss among equals. Without validation, the last epoch."""
    if not log:
        raise UsageError("the run has not finished an epoch; carry on with --resume")
    if "val_auc" not in log[-1]:
        return log[-1]
    return max(log, key=lambda line: (line["val_auc"], -line["val_loss"]))


def chosen_threshold(line: dict[str, Any], fixed: float | None = None) -> tuple[float, str]:
    """The threshold for that epoch, and where it comes from."""
    if fixed is not None:
        return fixed, "the recipe's"
    if "val_threshold" not in line:
        return 0.5, "even odds, with no validation data"
    return line["val_threshold"], "the EER of held-out source frames"
