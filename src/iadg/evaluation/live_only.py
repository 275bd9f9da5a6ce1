"""A threshold from live scores alone, which know nothing of attacks and so may not go below a floor."""

import math
from collections.abc import Sequence

import numpy as np

from iadg.datasets.splits import Pair
from iadg.inference.modelfile import ModelInfo
from iadg.metrics import Scores, Summary
from iadg.metrics.summary import percent
from iadg.metrics.thresholds import clips_needed, unseen_rate

DEFAULT_BPCER = 0.05
# Under the lowest accepted score, so that the next frame of that same person is not a toss-up.
_MARGIN = 0.02


def floor_of(info: ModelInfo) -> float:
    """A file that states no floor may only be made stricter: nothing is known of attacks further down."""
    return info.threshold if info.floor is None else info.floor


def threshold_for_bpcer(scores: Scores, bpcer: float, floor: float) -> tuple[float, bool]:
    """A threshold that rejects no more live rows than `bpcer` allows, and whether the floor rejects more."""
    live = np.sort(scores.values[scores.live & scores.scored])
    # The slack is for products such as 0.29 × 100, which just miss the whole number that they stand for.
    accepted = live.item(min(math.floor(bpcer * len(live) + 1e-9), len(live) - 1))
    return max(accepted - max(_MARGIN, _scatter(scores)), floor), accepted < floor


def _scatter(scores: Scores) -> float:
    """The standard deviation within live clips. A video scores its lowest moment, which pictures miss."""
    live = scores[scores.live & scores.scored]
    _, clips, sizes = np.unique(live.clips, return_inverse=True, return_counts=True)
    means = np.bincount(clips, live.values) / sizes
    return math.sqrt(np.square(live.values - means[clips]).sum() / max(1, len(clips) - len(sizes)))


def floor_note(figures: Summary, bpcer: float) -> str:
    return (
        f"A BPCER of {percent(bpcer)} would take a threshold under this model's floor, where attacks get in. "
        f"The floor, {figures['threshold']:.4g}, was written instead, and rejects "
        f"{percent(figures['bpcer'])} of these live files. To reject fewer, fine-tune on them with "
        "`iadg train --from open`, or from the model that you use."
    )


def sample_notes(pairs: Sequence[Pair], scores: Scores, bpcer: float) -> list[str]:
    """A person counts once, and where people are not named, a recording does."""
    records = [
        (source, sample.record)
        for (source, sample), counts in zip(pairs, scores.live & scores.scored, strict=True)
        if counts
    ]
    trials = len({(source, bool(each.subject), each.subject or each.video) for source, each in records})
    if unseen_rate(trials) <= bpcer:
        return []
    unit = "people" if all(each.subject for _, each in records) else "recordings"
    needed = f"That takes {clips_needed(bpcer):,} different people." if bpcer else "No sample can show 0%."
    return [
        f"The sample is too small to support a BPCER of {percent(bpcer)}: with none of {trials:,} {unit} "
        f"rejected, it could still be {percent(unseen_rate(trials))} (95% binomial bound). {needed}"
    ]
