"""Faces with less room around them than the model needs. Every figure counts them as rejected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from iadg.datasets import Sample
from iadg.datasets.splits import Pair
from iadg.inference.barring import BARRING_HINTS
from iadg.inference.results import Verdict

_MANY_TOO_CLOSE = 0.1


@dataclass(frozen=True, slots=True)
class TooClose(Sample):
    """A sample with less room around its face than the model needs. It has the `refusal_score`."""

    verdict: Verdict = "no_face"
    """As `predict` gives it: `spoof` if the network scored it so."""

    @classmethod
    def of(cls, sample: Sample, verdict: Verdict) -> TooClose:
        fields = {name: getattr(sample, name) for name in Sample.__slots__}
        fields["reason"] = BARRING_HINTS["too_close"]
        return cls(**fields, verdict="spoof" if verdict == "spoof" else "no_face")


def refusal_score(threshold: float) -> float:
    """For what no threshold would accept. It is 0, or just under a threshold of 0."""
    return min(0.0, math.nextafter(threshold, -1))


def count_too_close(pairs: Sequence[Pair]) -> dict[str, int]:
    labels = [sample.record.label for _, sample in pairs if isinstance(sample, TooClose)]
    return {"live": labels.count("live"), "spoof": labels.count("spoof")}


def too_close_notes(counts: dict[str, int], total: int, unit: str, room: float) -> list[str]:
    if not (declined := sum(counts.values())):
        return []
    note = (
        f"Too close to be accepted: {declined:,} of {total:,} {unit}s ({counts['live']:,} live and "
        f"{counts['spoof']:,} spoof). The model needs a view of {room:g} face widths, "
        "so they count as rejected."
    )
    advice = " If this is a set of face crops, --room 0 lifts the limit and measures the network alone."
    return [note + advice * (declined >= _MANY_TOO_CLOSE * total)]
