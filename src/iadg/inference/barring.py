"""Hints that bar `live`. A face with one is still scored: it is a `spoof` if it scores so, or else `no_face`.

To add such a hint, list it here and pass it to `scored` or `barred`. Pictures, videos, streams and checks
need nothing more.
"""

from collections.abc import Iterable
from dataclasses import replace

from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.results import Face, verdict_for

BARRING_HINTS: dict[Hint, str] = {
    "too_close": "a face is too close to be judged; step back, so that its surroundings are in view",
    "covered": "the mouth or nose is covered",
    "background_filter": "a blurred or replaced background hides the surroundings; turn the filter off",
}
"""Each with the reason that a `no_face` result gives for it."""


def barring(hints: Iterable[Hint]) -> tuple[Hint, ...]:
    """Those of the hints that bar `live`."""
    return tuple(hint for hint in hints if hint in BARRING_HINTS)


def barring_reason(hints: Iterable[Hint]) -> str | None:
    return next((BARRING_HINTS[hint] for hint in barring(hints)), None)


def scored(face: Face, score: float, threshold: float, hints: Iterable[Hint] = ()) -> Face:
    """The face with its score, these further hints, and the verdict that they give."""
    return barred(replace(face, score=score, verdict=verdict_for(score, threshold)), hints)


def barred(face: Face, hints: Iterable[Hint]) -> Face:
    """A scored face with further hints. It keeps its score, which the rules over time still read."""
    every = ordered_hints([*face.hints, *hints])
    return replace(face, hints=every, verdict="no_face" if face and barring(every) else face.verdict)
