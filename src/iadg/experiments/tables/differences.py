"""How far one row lies from another, from runs that are paired by fold and seed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from iadg.metrics.figures import CONFIDENCE


@dataclass(frozen=True)
class Difference:
    """A row less its reference. It has an interval only where the seeds differ in it."""

    mean: float
    low: float | None = None
    high: float | None = None


def paired_difference(values: Sequence[float], reference: Sequence[float], seeds: int) -> Difference:
    """Both are in the same order, seed by seed. The interval is Student's, with a seed as one draw.

    The folds of a seed start from the same weights, and the targets of a fold share a run, so counting
    either as draws of their own would make it too narrow.
    """
    by_seed = np.subtract(values, reference).reshape(seeds, -1).mean(axis=1)
    mean = float(by_seed.mean())
    if np.ptp(by_seed) < 1e-12:
        return Difference(mean)
    reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1) * stats.sem(by_seed))
    return Difference(mean, max(-1.0, mean - reach), min(1.0, mean + reach))
