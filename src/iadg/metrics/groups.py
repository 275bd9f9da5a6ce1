"""Error and no-response rates for groups of rows, with intervals that resample whole subjects.

The method is that of `figures`: a Bayesian bootstrap with one imagined subject, so that a group without
errors gets the binomial bound and not "0% to 0%".
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from iadg.metrics.figures import CONFIDENCE
from iadg.metrics.scores import Scores
from iadg.metrics.summary import Summary

MIN_SUBJECTS = 20
"""With fewer, even a group without one error may have a rate above 17%."""
RATES = {"live": ("bpcer", "bpnrr"), "spoof": ("far", "apnrr")}
_RESAMPLES = 4000
_GROUPS_NAMED = 8


def measure_group(rows: Scores, subjects: NDArray[np.intp], threshold: float, as_predict: bool) -> Summary:
    """`subjects` numbers each row's subject."""
    accepted = rows.values >= threshold
    rates: dict[str, float | None] = {}
    intervals, counts = {}, {}
    for label, members, wrong in (("live", rows.live, ~accepted), ("spoof", ~rows.live, accepted)):
        judged = members & (rows.scored | as_predict)
        for name, among, hit in zip(RATES[label], (judged, members), (wrong, ~rows.scored), strict=True):
            rates[name] = float(hit[among].mean()) if among.any() else None
            if among.any():
                intervals[name] = _interval(hit[among], subjects[among])
        people = len(np.unique(subjects[judged]))
        counts[label] = {
            "rows": int(members.sum()),
            "unscored": int((members & ~rows.scored).sum()),
            "errors": int((judged & wrong).sum()),
            "subjects": people,
            "too_small": bool(members.any()) and people < MIN_SUBJECTS,
        }
    bpcer, far = rates["bpcer"], rates["far"]
    hter = None if bpcer is None or far is None else (bpcer + far) / 2
    return {**rates, "hter": hter, "intervals": intervals, "counts": counts}


def small_groups(column: str, groups: Mapping[str, Summary], unit: str) -> list[str]:
    small = [name for name, of in groups.items() if any(n["too_small"] for n in of["counts"].values())]
    if not small:
        return []
    more = f" and {len(small) - _GROUPS_NAMED:,} more" if small[_GROUPS_NAMED:] else ""
    advice = " Go by their intervals." * any(of["intervals"] for of in groups.values())
    return [
        f"By {column}, these groups are too small to tell, with under {MIN_SUBJECTS} {unit}s in a class: "
        f"{', '.join(small[:_GROUPS_NAMED])}{more}.{advice}"
    ]


def _interval(hit: NDArray[np.bool_], subjects: NDArray[np.intp]) -> list[float]:
    _, place, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    # Subjects with the same tally share one draw: a sum of exponential weights has a gamma distribution.
    tallies, repeats = np.unique(np.c_[np.bincount(place, hit), sizes], axis=0, return_counts=True)
    random = np.random.default_rng(0)
    hits, rows = (random.standard_gamma(repeats, (_RESAMPLES, len(repeats))) @ tallies).T
    imagined, tail = sizes.mean() * random.standard_exponential(_RESAMPLES), (1 - CONFIDENCE) / 2
    low = np.quantile(hits / (rows + imagined), tail)
    high = np.quantile((hits + imagined) / (rows + imagined), 1 - tail)
    return [float(min(low, hit.mean())), float(np.clip(high, hit.mean(), 1))]
