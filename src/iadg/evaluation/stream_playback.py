"""Labelled videos played through a stream: what it decided, how soon, and how steadily."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from iadg.inference import Model, Result
from iadg.inference.results import Verdict
from iadg.inference.stream.stream import Person
from iadg.media import MediaError, Video
from iadg.media.sources import named
from iadg.metrics import Summary


@dataclass(frozen=True)
class Playback:
    result: Result
    """`live` if the stream ever was, since that opens a door; else `spoof` if it ever was; else `no_face`."""
    decision_seconds: float | None
    """From the first face to the first verdict."""
    seconds: dict[str, float]
    """For how long each verdict was shown."""
    reversals: int
    """Changes between `live` and `spoof`."""


def play(model: Model, file: str, face: str) -> Playback:
    """A frame has the verdict of its worst person. Raises MediaError as `predict_or_raise` does."""
    stream, video = model.stream(face), Video(file)
    ends = np.append(video.seconds[1:], video.duration)
    first: dict[str, tuple[float, Person]] = {}
    shown = dict.fromkeys(("live", "spoof", "undecided"), 0.0)
    decisions = []
    for frame in video.frames(range(len(video))):
        people = stream.update(frame.pixels, frame.seconds)
        if stream.error:
            raise MediaError(named(file, stream.error))
        if people:
            worst = min(people, key=lambda person: (person.verdict != "spoof", bool(person), person.score))
            first.setdefault(worst.verdict, (frame.seconds, worst))
            shown[worst.verdict] += max(0, ends.item(frame.index) - frame.seconds)
            decisions += [worst.verdict] * (worst.verdict != "undecided")

    decided = [first[verdict] for verdict in ("live", "spoof") if verdict in first]
    if video.damage and (not decided or "live" in first):
        raise MediaError(named(file, f"damaged video: {video.damage}"))
    result = replace(model.failure("undecided to the end" if first else "no face found"), verdict="no_face")
    if not decided:
        return Playback(replace(result, hints=worst.hints if first else ()), None, shown, 0)
    person = decided[0][1]
    frozen = "the picture froze" if "frozen" in person.hints else None
    verdict: Verdict = "live" if person else "spoof"
    return Playback(
        replace(
            result,
            verdict=verdict,
            score=person.score,
            reason=frozen,
            hints=person.hints,
            warning=video.damage,
        ),
        min(seconds for seconds, _ in decided) - min(seconds for seconds, _ in first.values()),
        shown,
        len(list(groupby(decisions))) - 1,
    )


def stream_figures(played: Iterable[tuple[str, Playback]]) -> Summary:
    """For each label that the videos have."""
    by_label: dict[str, list[Playback]] = {}
    for label, playback in played:
        by_label.setdefault(label, []).append(playback)
    return {label: _figures(by_label[label]) for label in sorted(by_label)}


def _figures(played: Sequence[Playback]) -> Summary:
    waits = [each.decision_seconds for each in played if each.decision_seconds is not None]
    shown = {verdict: sum(each.seconds[verdict] for each in played) for verdict in played[0].seconds}
    in_view = sum(shown.values())
    return {
        "videos": len(played),
        "ever_live": sum(bool(each.result) for each in played) / len(played),
        "ever_spoof": sum(each.result.verdict == "spoof" or each.reversals > 0 for each in played)
        / len(played),
        "undecided": 1 - len(waits) / len(played),
        "median_decision_seconds": float(np.median(waits)) if waits else None,
        "longest_decision_seconds": max(waits, default=None),
        **{f"time_{verdict}": seconds / in_view if in_view else None for verdict, seconds in shown.items()},
        "reversals": sum(each.reversals for each in played),
    }
