"""Error rates from two sets of scores. Higher is live; a score equal to the threshold is accepted."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iadg.errors import IadgError


@dataclass(frozen=True)
class WeightedScores:
    """Ascending scores with weights, so that a resample needs no new sort."""

    scores: NDArray[np.float64]
    running: NDArray[np.float64]  # running[i] is the weight of scores[:i]
    under: float = 0.0  # extra weight that every threshold rejects
    over: float = 0.0  # extra weight that every threshold accepts

    @classmethod
    def of(cls, scores: ArrayLike) -> Self:
        ascending = np.sort(np.asarray(scores, dtype=np.float64), axis=None)
        if not ascending.size:
            raise IadgError("this figure needs both live and spoof scores")
        if not np.isfinite(ascending).all():
            raise IadgError("some scores are not finite numbers")
        return cls.weighted(ascending, np.ones(ascending.size))

    @classmethod
    def weighted(cls, ascending: NDArray[np.float64], weights: NDArray[np.float64]) -> Self:
        running = np.zeros(ascending.size + 1)
        weights.cumsum(out=running[1:])
        return cls(ascending, running)

    @property
    def total(self) -> float:
        return self.under + self.running.item(-1) + self.over

    def below(self, threshold: float) -> float:
        return self.under + self.running.item(self.scores.searchsorted(threshold))

    def rejected(self, threshold: float) -> float:
        return self.below(threshold) / self.total

    def accepted(self, threshold: float) -> float:
        return (self.total - self.below(threshold)) / self.total

    def lowest_threshold(self, rate: float) -> float:
        """The lowest threshold that accepts at most `rate` (below 1) of the weight."""
        # In floating point, 0.29 × 100 is just under 29, so a little slack is allowed.
        must_reject = (1 - rate) * self.total * (1 - 1e-12)
        rejected = int(self.running.searchsorted(must_reject - self.under))
        if rejected > self.scores.size:
            return math.inf
        return math.nextafter(self.scores[rejected - 1], math.inf) if rejected else -math.inf


class Ranking:
    """How live and attack scores interleave, which stays the same in every resample."""

    def __init__(self, live: NDArray[np.float64], attack: NDArray[np.float64]) -> None:
        """Both arrays are ascending."""
        self.distinct = np.unique(np.concatenate([live, attack]))
        self._attacks_below = attack.searchsorted(live, "left")
        self._attacks_up_to = attack.searchsorted(live, "right")

    def wins(self, live: WeightedScores, attack: WeightedScores) -> float:
        """The weight of the pairs in which the live score is higher, ties counting half."""
        twice_beaten = attack.running.take(self._attacks_below)
        twice_beaten += attack.running.take(self._attacks_up_to)
        return float(np.einsum("i,i", np.diff(live.running), twice_beaten)) / 2

    def eer(self, live: WeightedScores, attack: WeightedScores) -> tuple[float, float]:
        lives, attacks = live.total, attack.total

        def frr_minus_far(threshold: float) -> float:  # times both totals, so that ties are exact
            return live.below(threshold) * attacks - (attacks - attack.below(threshold)) * lives

        chosen = min(bisect_left(self.distinct, 0.0, key=frr_minus_far), len(self.distinct) - 1)
        if chosen:
            lower, upper = self.distinct[chosen - 1 : chosen + 1]
            gain = abs(frr_minus_far(lower)) - abs(frr_minus_far(upper))
            # As in bob.measure, a tie goes to the higher threshold unless that rejects a whole class.
            ran_out = live.rejected(upper) == 1 or attack.rejected(upper) == 1
            if gain < 0 or (gain == 0 and ran_out):
                chosen -= 1
        threshold = midpoint(self.distinct[max(chosen - 1, 0)], self.distinct[chosen])
        return (attack.accepted(threshold) + live.rejected(threshold)) / 2, threshold


def share_won(wins: float, live: WeightedScores, attack: WeightedScores) -> float:
    """The AUC, from `Ranking.wins` and the pairs that involve the extra weights `under` and `over`."""
    wins += live.running.item(-1) * attack.under + live.over * attack.total
    return min(wins / (live.total * attack.total), 1.0)


def midpoint(rejected: float, accepted: float) -> float:
    """The threshold halfway between two scores, which tells them apart even if they are adjacent floats."""
    return float(max(rejected / 2 + accepted / 2, math.nextafter(rejected, accepted)))


def auc(live: ArrayLike, attack: ArrayLike) -> float:
    """The area under the ROC curve.

    Args:
        live: The scores of live faces. Higher means live.
        attack: The scores of attacks.

    Returns:
        The chance that a live score exceeds an attack score, with ties counting half.

    Raises:
        IadgError: Either list is empty, or holds a score that is not finite.
    """
    lives, attacks = WeightedScores.of(live), WeightedScores.of(attack)
    return share_won(Ranking(lives.scores, attacks.scores).wins(lives, attacks), lives, attacks)


def eer(live: ArrayLike, attack: ArrayLike) -> tuple[float, float]:
    """The equal error rate: the HTER where the two error rates are closest.

    Args:
        live: The scores of live faces. Higher means live.
        attack: The scores of attacks.

    Returns:
        The rate as a fraction, and its threshold, which lies midway between neighbouring scores.

    Raises:
        IadgError: Either list is empty, or holds a score that is not finite.
    """
    lives, attacks = WeightedScores.of(live), WeightedScores.of(attack)
    return Ranking(lives.scores, attacks.scores).eer(lives, attacks)


def hter(live: ArrayLike, attack: ArrayLike, threshold: float) -> float:
    """The half total error rate.

    Args:
        live: The scores of live faces. Higher means live.
        attack: The scores of attacks.
        threshold: The lowest score that is accepted.

    Returns:
        The mean of the share of attacks accepted and the share of live faces rejected.

    Raises:
        IadgError: Either list is empty, or holds a score that is not finite.
    """
    return (WeightedScores.of(attack).accepted(threshold) + WeightedScores.of(live).rejected(threshold)) / 2


def end_to_end_hter(live: NDArray[np.float64], attack: NDArray[np.float64], threshold: float) -> float:
    """A comparison with nan is false, so a row without a score counts as rejected."""
    return float(np.mean(~(live >= threshold)) + np.mean(attack >= threshold)) / 2
