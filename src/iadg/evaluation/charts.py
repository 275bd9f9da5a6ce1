"""The geometry of the report's charts, in a plot area of 100 × 100 with y running down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from iadg.metrics import Scores
from iadg.metrics.rates import WeightedScores

Point = tuple[float, float]
Tick = tuple[float, str]

_NORMAL = NormalDist()
_BINS = 40
# Shares of a class at which the curves are drawn: dense in the tails, which the DET curve magnifies.
_SHARES = np.array([0, *map(_NORMAL.cdf, np.linspace(-4, 4, 400)), 1])
_LINEAR_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
_DET_TICKS = (0.001, 0.01, 0.05, 0.2, 0.5, 0.8)
_DET_LOW, _DET_HIGH = 0.0005, 0.95


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    at_threshold: Point
    ticks: list[Tick]  # the same on both axes, measured from the origin


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float  # the tallest bar of a class is 1
    count: int


def curves(scores: Scores, threshold: float) -> dict[str, Curve]:
    """The `roc` and `det` curves, or nothing without both classes."""
    classes = [scores.values[rows & scores.scored] for rows in (scores.live, ~scores.live)]
    if not all(map(len, classes)):
        return {}
    live, attack = map(WeightedScores.of, classes)
    marks = np.concatenate([np.quantile(values, _SHARES, method="nearest") for values in classes])
    thresholds = np.union1d(marks, np.nextafter(marks, np.inf))

    def curve(scale: Callable[[float], float], up: Callable[[float], float], ticks: Sequence[float]) -> Curve:
        def point(at: float) -> Point:
            return round(scale(attack.accepted(at)), 2), round(100 - scale(up(at)), 2)

        labelled = [(round(scale(tick), 2), f"{tick * 100:g}") for tick in ticks]
        return Curve(list(dict.fromkeys(map(point, thresholds))), point(threshold), labelled)

    return {
        "roc": curve(lambda rate: 100 * rate, live.accepted, _LINEAR_TICKS),
        "det": curve(_probit_scale, live.rejected, _DET_TICKS),
    }


def histograms(scores: Scores) -> dict[str, list[Bar]]:
    bars = {}
    for label, rows in (("live", scores.live), ("spoof", ~scores.live)):
        counts, _ = np.histogram(scores.values[rows & scores.scored], _BINS, (0, 1))
        bars[label] = [
            Bar(100 * place / _BINS, 100 / _BINS, round(count / counts.max(), 4), count)
            for place, count in enumerate(counts.tolist())
            if count
        ]
    return bars


def _probit_scale(rate: float) -> float:
    low, high, value = map(_NORMAL.inv_cdf, (_DET_LOW, _DET_HIGH, min(max(rate, _DET_LOW), _DET_HIGH)))
    return 100 * (value - low) / (high - low)
