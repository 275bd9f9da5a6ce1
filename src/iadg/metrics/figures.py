"""Every figure of one set of scores, and its interval.

Intervals come from a Bayesian bootstrap: a resample gives each clip a random weight, shared by its rows.
Resampling alone would claim certainty wherever no error happened to be seen. So each class gains one imagined
clip, judged wrongly for the bad end of an interval and rightly for the good end. For a single rate over
one-row clips, that gives the exact binomial (Clopper-Pearson) interval.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iadg.metrics.rates import Ranking, WeightedScores, share_won
from iadg.metrics.scores import LIVE, Scores
from iadg.parallel import ordered_map

MIN_CLIPS = 5
CONFIDENCE = 0.95
APCER_PERCENTS = (10, 5, 1)

# A figure's name, or for the APCER of one attack type, that type's number.
Key = str | int
_ATTACKS = -2
_ROWS_WORTH_THREADS = 50_000


@dataclass(frozen=True, eq=False)
class _Group:
    """A class or an attack type, in ascending order of score."""

    scores: NDArray[np.float64]
    clips: NDArray[np.intp]
    rows_a_clip: float


class Figures:
    def __init__(self, scores: Scores, threshold: float | None) -> None:
        """Rows without a score are left out. So are the figures that need a missing class or threshold."""
        scores = scores[scores.scored]
        self._threshold = threshold
        self._rows = len(scores.values)
        order = np.argsort(scores.values, kind="stable")
        values, kinds = scores.values[order], scores.kinds[order]
        # Clips are renumbered in order of score, so that their weights are mostly read in memory order.
        _, first, clips = np.unique(scores.clips[order], return_index=True, return_inverse=True)
        clips = np.argsort(np.argsort(first))[clips]
        self._clips = len(first)
        self._groups: dict[int, _Group] = {}
        for kind in (*np.unique(kinds).tolist(), _ATTACKS):
            rows = kinds != LIVE if kind == _ATTACKS else kinds == kind
            if rows.any():
                self._groups[kind] = _Group(values[rows], clips[rows], float(rows.sum() / rows[first].sum()))
        if len(types := [kind for kind in self._groups if kind >= 0]) == 1:
            self._groups[_ATTACKS] = self._groups[types[0]]
        self._ranking = None
        if LIVE in self._groups and _ATTACKS in self._groups:
            self._ranking = Ranking(self._groups[LIVE].scores, self._groups[_ATTACKS].scores)

    def observed(self) -> dict[Key, float]:
        tallies = self._tallies(np.ones(self._clips))
        return self._figures(tallies, self._wins(tallies))

    def intervals(self) -> dict[Key, list[float]]:
        # Large sets have narrow intervals, whose ends need fewer resamples.
        resamples = int(np.clip(1e8 // (self._rows + 5000 * len(self._groups)), 200, 1000))
        spread = ordered_map if self._rows > _ROWS_WORTH_THREADS else map
        draws = list(spread(self._resample, range(resamples)))
        observed, tail = self.observed(), (1 - CONFIDENCE) / 2
        lows = np.quantile(np.min(draws, axis=1), tail, axis=0).tolist()
        highs = np.quantile(np.max(draws, axis=1), 1 - tail, axis=0).tolist()
        return {
            key: [min(low, value), max(high, value)]
            for (key, value), low, high in zip(observed.items(), lows, highs, strict=True)
        }

    def _resample(self, seed: int) -> list[list[float]]:
        """The figures with the imagined clips judged rightly, and with them judged wrongly."""
        random = np.random.default_rng(seed)
        tallies = self._tallies(random.standard_exponential(self._clips))
        imagined = {k: g.rows_a_clip * random.standard_exponential() for k, g in self._groups.items()}
        wins = self._wins(tallies)
        return [
            [*self._figures(_with_clip(tallies, imagined, wrong), wins).values()] for wrong in (False, True)
        ]

    def _tallies(self, clip_weights: NDArray[np.float64]) -> dict[int, WeightedScores]:
        tallies = {
            g: WeightedScores.weighted(g.scores, clip_weights.take(g.clips))
            for g in set(self._groups.values())
        }
        return {kind: tallies[group] for kind, group in self._groups.items()}

    def _wins(self, tallies: Mapping[int, WeightedScores]) -> float:
        return self._ranking.wins(tallies[LIVE], tallies[_ATTACKS]) if self._ranking else 0.0

    def _figures(self, tallies: Mapping[int, WeightedScores], wins: float) -> dict[Key, float]:
        live, attacks, threshold = tallies.get(LIVE), tallies.get(_ATTACKS), self._threshold
        types = {kind: tally for kind, tally in tallies.items() if kind >= 0}
        found: dict[Key, float] = {}
        if live and threshold is not None:
            found["bpcer"] = live.rejected(threshold)
        if attacks and threshold is not None:
            found.update((kind, tally.accepted(threshold)) for kind, tally in types.items())
            found["apcer"] = max(found[kind] for kind in types)
            found["far"] = attacks.accepted(threshold)
            if live:
                found["acer"] = (found["apcer"] + found["bpcer"]) / 2
                found["hter"] = (found["far"] + found["bpcer"]) / 2
        if live and attacks and self._ranking:
            found["auc"] = share_won(wins, live, attacks)
            found["eer"] = self._ranking.eer(live, attacks)[0]
            found["tpr_at_fpr_1"] = live.accepted(attacks.lowest_threshold(0.01))
            for percent in APCER_PERCENTS:
                strict_enough = max(tally.lowest_threshold(percent / 100) for tally in types.values())
                found[f"bpcer_at_apcer_{percent}"] = live.rejected(strict_enough)
        return found


def _with_clip(
    tallies: Mapping[int, WeightedScores], weights: Mapping[int, float], wrong: bool
) -> dict[int, WeightedScores]:
    return {
        kind: WeightedScores(tally.scores, tally.running, under=weights[kind])
        if (kind == LIVE) == wrong
        else WeightedScores(tally.scores, tally.running, over=weights[kind])
        for kind, tally in tallies.items()
    }
