"""A threshold for a wanted BPCER. Live scores say nothing about attacks, so it is lowered with care."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from iadg.datasets.splits import Pair
from iadg.inference.modelfile import ModelInfo
from iadg.metrics import Scores
from iadg.metrics.summary import percent
from iadg.metrics.thresholds import unseen_rate

DEFAULT_BPCER = 0.05
# The threshold lies this far under the lowest accepted score, since that person's next frame will differ.
_MARGIN = 0.02


def floor_of(info: ModelInfo) -> float:
    """A file that states no floor may only be made stricter: nothing is known of attacks further down."""
    return info.threshold if info.floor is None else info.floor


class Choice(NamedTuple):
    threshold: float
    held_by: Literal["floor", "sample"] | None = None
    """What kept the threshold too high to meet the wanted rate."""


def threshold_for_bpcer(scores: Scores, bpcer: float, own: float, floor: float, trials: int) -> Choice:
    """A threshold that rejects no more live rows than `bpcer` allows, as far as that is safe.

    Going under the model's `own` threshold lets more attacks in, and live scores cannot show how many.
    So it goes there only to accept rows that `own` rejects, only if the independent `trials` are enough to
    support the rate, and never under the `floor`.
    """
    live = np.sort(scores.values[scores.live & scores.scored])
    own, margin = max(own, floor), max(_MARGIN, _scatter(scores))
    # In floating point, 0.29 × 100 is just under 29, so a little slack is allowed.
    must_accept = live[min(math.floor(bpcer * len(live) + 1e-9), len(live) - 1) :]
    if must_accept[0] >= own:
        return Choice(max(must_accept.item(0) - margin, own))
    gained = must_accept[(must_accept >= floor) & (must_accept < own)]
    if not gained.size:
        return Choice(own, "floor")
    if unseen_rate(trials) > bpcer:
        return Choice(own, "sample")
    return Choice(max(gained.item(0) - margin, floor), "floor" if must_accept[0] < floor else None)


def _scatter(scores: Scores) -> float:
    """The standard deviation within live clips. A video scores its lowest moment, which pictures miss."""
    live = scores[scores.live & scores.scored]
    _, clips, sizes = np.unique(live.clips, return_inverse=True, return_counts=True)
    means = np.bincount(clips, live.values) / sizes
    return math.sqrt(np.square(live.values - means[clips]).sum() / max(1, len(clips) - len(sizes)))


def held_note(choice: Choice, bpcer: float, floor: float, rejected: float) -> str:
    if choice.held_by == "floor":
        cause = f"under this model's floor of {floor:.4g}, where attacks get in"
        advice = "fine-tune on them with `iadg train --from open`, or from the model that you use"
    else:
        cause = "under this model's own, and the sample is too small to justify the attacks that this lets in"
        advice = "record more people, or add attacks and use --apcer"
    return (
        f"A BPCER of {percent(bpcer)} would take a threshold {cause}. "
        f"The threshold is {choice.threshold:.4g} instead, and rejects {percent(rejected)} of these live "
        f"files. To reject fewer, {advice}."
    )


def live_trials(pairs: Sequence[Pair], scores: Scores) -> tuple[int, str]:
    """How many independent trials the live rows are, and of what: named people, or else recordings."""
    records = [
        (source, sample.record)
        for (source, sample), counts in zip(pairs, scores.live & scores.scored, strict=True)
        if counts
    ]
    trials = len({(source, bool(each.subject), each.subject or each.video) for source, each in records})
    return trials, "people" if all(each.subject for _, each in records) else "recordings"
