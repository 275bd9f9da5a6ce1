"""The contents of metrics.json: figures, intervals, counts and notes, with None for what does not exist."""

import math
from typing import Any

import numpy as np

from iadg.errors import UsageError
from iadg.metrics.figures import APCER_PERCENTS, MIN_CLIPS, Figures, Key
from iadg.metrics.rates import eer, end_to_end_hter
from iadg.metrics.scores import UNNAMED_ATTACK, Level, Scores

Summary = dict[str, Any]

FORMAT_VERSION = 1
ORACLE = "oracle: the EER threshold of these same scores"
FIGURE_TITLES = {
    "auc": "AUC",
    "eer": "EER",
    "hter": "HTER",
    "apcer": "APCER, worst attack type",
    "bpcer": "BPCER",
    "acer": "ACER",
    "far": "FAR, attacks pooled",
    **{f"bpcer_at_apcer_{percent}": f"BPCER at APCER {percent}%" for percent in APCER_PERCENTS},
    "tpr_at_fpr_1": "TPR at FPR 1%",
    "bpnrr": "No response, live",
    "apnrr": "No response, spoof",
    "end_to_end_hter": "End-to-end HTER",
}
_SWAPPED_AUC = 0.3


def summarise(
    scores: Scores,
    threshold: float | None = None,
    level: Level | None = None,
    source: str = "given",
    *,
    as_predict: bool = False,
    units: dict[str, str] | None = None,
) -> Summary:
    """Works out every figure, with intervals and notes.

    Args:
        scores: Labelled scores, as `read_scores` returns them.
        threshold: The lowest score that is accepted. By default each level's own EER threshold.
        level: "video" averages each clip's rows first. By default the rows are judged as they stand.
        source: Where the threshold came from, in words.
        as_predict: Each row is a file with its own verdict. None is averaged, and nan counts as rejected.
        units: What the rows of each level are called, if not videos and frames.

    Returns:
        The figures of `level` at the top, and those of both levels under "levels".

    Raises:
        UsageError: The threshold is not a finite number.
    """
    if threshold is not None and not math.isfinite(threshold):
        raise UsageError(f"the threshold must be a finite number, not {threshold}")
    videos, _ = scores.by_video()
    a_row_a_clip = len(videos.values) == len(scores.values)
    frames = measure(scores, threshold, as_predict)
    levels = {"video": frames if a_row_a_clip or as_predict else measure(videos, threshold), "frame": frames}
    level = level or ("video" if a_row_a_clip else "frame")
    units = units or {name: "file" if as_predict else name for name in levels}
    return {
        "format_version": FORMAT_VERSION,
        "level": level,
        "as_predict": as_predict,
        "units": units,
        "threshold_source": ORACLE if threshold is None else source,
        **levels[level],
        "notes": caveats(levels[level], units[level], threshold is None, as_predict),
        "levels": levels,
    }


def measure(scores: Scores, threshold: float | None, as_predict: bool = False) -> Summary:
    """The figures of these rows as they stand, at `threshold` or else at their own EER threshold.

    Rows without a score are left out of the rates, or with `as_predict` count as rejected.
    """
    live, attacks = scores[scores.live], scores[~scores.live]
    counts = {"live": _counts(live, as_predict), "spoof": _counts(attacks, as_predict)}
    judged = scores.rejecting_unscored(threshold) if as_predict else scores
    clips = [count["clips"] for count in counts.values() if count["clips"]]
    eer_threshold = None
    if len(clips) == 2:
        _, eer_threshold = eer(*(judged.values[judged.scored & rows] for rows in (scores.live, ~scores.live)))
    if threshold is None:
        threshold = eer_threshold
    figures = Figures(judged, threshold)
    observed: dict[Key, float | None] = {**figures.observed()}
    intervals = figures.intervals() if observed and min(clips) >= MIN_CLIPS else {}
    observed |= {"bpnrr": _unscored_share(live), "apnrr": _unscored_share(attacks)}
    if threshold is not None and len(live.values) and len(attacks.values):
        observed["end_to_end_hter"] = end_to_end_hter(live.values, attacks.values, threshold)
    attack_types = {}
    for kind in np.unique(attacks.kinds).tolist():
        rows = attacks[attacks.kinds == kind]
        count = _counts(rows, as_predict)
        attack_types[scores.attack_types[kind]] = {
            "apcer": observed.get(kind),
            "interval": intervals.get(kind) if count["clips"] >= MIN_CLIPS else None,
            "apnrr": _unscored_share(rows),
            **count,
        }
    return {
        "threshold": threshold,
        **{name: observed.get(name) for name in FIGURE_TITLES},
        "eer_threshold": eer_threshold,
        "intervals": {name: intervals[name] for name in FIGURE_TITLES if name in intervals},
        "attack_types": attack_types,
        "counts": counts,
        "mistakes": None if threshold is None else _mistakes(live, attacks, threshold),
    }


def _mistakes(live: Scores, attacks: Scores, threshold: float) -> dict[str, int]:
    """Live rows that are not accepted, those without a score included, and attack rows that are."""
    return {
        "live": int(np.sum(~(live.values >= threshold))),
        "spoof": int(np.sum(attacks.values >= threshold)),
    }


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.2%}"


def _counts(scores: Scores, as_predict: bool) -> dict[str, int]:
    return {
        "rows": len(scores.values),
        "unscored": int((~scores.scored).sum()),
        "clips": int(np.count_nonzero(np.bincount(scores.clips[scores.scored | as_predict]))),
    }


def _unscored_share(scores: Scores) -> float | None:
    return float(np.mean(~scores.scored)) if len(scores.values) else None


def swapped_labels(figures: Summary, subject: str = "The AUC") -> list[str]:
    if figures["auc"] is None or figures["auc"] >= _SWAPPED_AUC:
        return []
    return [
        f"{subject} is {percent(figures['auc'])}, far below chance: live and spoof labels may be swapped, "
        "or the scores may run the other way. Higher must mean live."
    ]


def caveats(figures: Summary, unit: str, oracle: bool = False, as_predict: bool = False) -> list[str]:
    """What a reader should know about the result of `measure`, whose rows are each a `unit`."""
    notes = swapped_labels(figures)
    counts = figures["counts"]
    if counts["live"]["clips"] and not counts["spoof"]["rows"]:
        notes.append(
            "The data has no attacks, so these figures say nothing about how many would be accepted."
        )
    elif missing := [label for label, count in counts.items() if not count["clips"]]:
        notes.append(
            f"No {' or '.join(missing)} {unit} has a score, so the figures that need one are left out."
        )
    if oracle and figures["threshold"] is None:
        notes.append("An EER threshold needs both classes. Give --threshold to see the rates that exist.")
    elif oracle:
        notes.append(
            "The threshold is an oracle, chosen on these same scores, so the rates at it are optimistic. "
            "Give --threshold to judge one that was fixed beforehand."
        )
    if UNNAMED_ATTACK in figures["attack_types"]:
        notes.append(f"Attacks with no type count as one, `{UNNAMED_ATTACK}`, which can hide a worse APCER.")
    if few := [f"{label} has {n['clips']}" for label, n in counts.items() if 0 < n["clips"] < MIN_CLIPS]:
        notes.append(
            f"No intervals: they need {MIN_CLIPS} clips of each class, and {' and '.join(few)}. "
            "Figures from so few clips say little about other recordings."
        )
    if unscored := [
        f"{n['unscored']:,} of {n['rows']:,} {label}" for label, n in counts.items() if n["unscored"]
    ]:
        effect = "count them as rejected" if as_predict else "leave them out"
        if not as_predict and figures["end_to_end_hter"] is not None:
            effect += "; the end-to-end HTER counts them as rejected"
        notes.append(f"No score for {' and '.join(unscored)} {unit}s. The rates {effect}.")
    return notes
