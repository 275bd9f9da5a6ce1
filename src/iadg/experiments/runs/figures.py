"""What a run achieved, by rules that are applied to its log afterwards."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from iadg.metrics import Level, Scores, auc, eer
from iadg.metrics.figures import Figures
from iadg.metrics.rates import end_to_end_hter

Log = Sequence[dict[str, Any]]

LAST_EPOCHS = 10
SETTLED_WITHIN = 0.05
_DEPLOYED = ("hter", "auc", "eer", "apcer", "bpcer", "acer", "far")


def watched_figures(targets: Sequence[Scores]) -> dict[str, float]:
    """For an epoch's line of the log. Both levels are kept, so that either table comes from one run."""
    line = {}
    for number, frames in enumerate(targets, 1):
        for level, rows in _levels(frames).items():
            live, attack = _classes(rows[rows.scored])
            line[_log_key(number, level, "auc")] = auc(live, attack)
            line[_log_key(number, level, "eer")] = eer(live, attack)[0]
    return line


def target_figures(
    log: Log, number: int, frames: Scores, threshold: float, unscored_rejected: bool = False
) -> dict[str, Any]:
    """By level, then by kind. `frames` holds the scores of the epoch that the sources chose."""
    found: dict[str, Any] = {}
    for level, rows in _levels(frames).items():
        counted = _levels(frames.rejecting_unscored(threshold))[level] if unscored_rejected else rows
        observed = Figures(counted, threshold).observed()
        live, attack = _classes(rows)
        end_to_end = end_to_end_hter(live, attack, threshold)
        found[level] = {
            "deployable": {name: observed[name] for name in _DEPLOYED} | {"end_to_end_hter": end_to_end},
            **_from_each_epoch(log, number, level),
            "counts": {
                label: {"rows": len(side), "faceless": int(np.isnan(side).sum())}
                for label, side in (("live", live), ("spoof", attack))
            },
        }
    return found


def _from_each_epoch(log: Log, number: int, level: Level) -> dict[str, Any]:
    """Nothing, unless the target was watched."""
    if _log_key(number, level, "auc") not in log[0]:
        return {}
    curve = [{name: line[_log_key(number, level, name)] for name in ("eer", "auc")} for line in log]
    last = curve[-min(LAST_EPOCHS, max(1, len(log) // 5)) :]
    best = max(range(len(curve)), key=lambda epoch: curve[epoch]["auc"])
    return {
        "last_epochs": {name: fmean(point[name] for point in last) for name in ("eer", "auc")},
        "oracle": curve[best] | {"epoch": log[best]["epoch"]},
    }


def convergence(losses: Sequence[float]) -> dict[str, Any]:
    """The last fifth's training loss against the fifth before.

    The change is measured against the highest loss, since a loss near zero keeps falling by large factors.
    """
    fifth = len(losses) // 5
    if not fifth:
        return {"settled": False}
    before, last, highest = fmean(losses[-2 * fifth : -fifth]), fmean(losses[-fifth:]), max(losses)
    settled = abs(last - before) <= SETTLED_WITHIN * highest
    return {"settled": settled, "highest_loss": highest, "fifth_before": before, "last_fifth": last}


def _levels(frames: Scores) -> Mapping[Level, Scores]:
    return {"video": frames.by_video()[0], "frame": frames}


def _classes(rows: Scores) -> tuple[np.ndarray, np.ndarray]:
    return rows.values[rows.live], rows.values[~rows.live]


def _log_key(number: int, level: Level, figure: str) -> str:
    return f"target{number}_{level}_{figure}"
