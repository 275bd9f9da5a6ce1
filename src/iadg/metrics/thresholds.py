"""A threshold for a wanted APCER, and how many clips it takes to believe it."""

import math

import numpy as np

from iadg.metrics.figures import CONFIDENCE
from iadg.metrics.rates import WeightedScores, midpoint
from iadg.metrics.scores import Scores


def threshold_for(scores: Scores, apcer: float) -> float:
    """Of the thresholds that hold every attack type to `apcer` at the lowest BPCER, the safest.

    It lies halfway between the lowest live score that it accepts (or 1) and the attack score below that.
    """
    live, attacks = scores.values[scores.live & scores.scored], scores[~scores.live & scores.scored]
    lowest = max(
        WeightedScores.of(attacks.values[attacks.kinds == kind]).lowest_threshold(apcer)
        for kind in np.unique(attacks.kinds)
    )
    accepted = live[live >= lowest].min(initial=max(lowest, 1))
    return midpoint(attacks.values[attacks.values < accepted].max(), accepted)


def unseen_rate(clips: int) -> float:
    """The one-sided binomial bound on an error rate when none of `clips` independent trials erred."""
    return 1 - (1 - CONFIDENCE) ** (1 / clips)


def clips_needed(rate: float) -> int:
    """The fewest error-free clips that bound an error rate by `rate`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-rate))
