"""What was found in a picture, a page or a recording, before a threshold makes it a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from iadg.faces.hints import Hint, ordered_hints
from iadg.inference.results import Face


@dataclass(frozen=True)
class Finding:
    faces: tuple[Face, ...] = ()
    """Those that were scored, each once."""
    score: float | None = None
    no_face_reason: str | None = None
    """Why there is no score."""
    unjudged_reason: str | None = None
    """Why a face that was there could not be judged. It bars `live`."""
    frozen: str | None = None
    """How the picture length still. It makes a `spoof`."""
    damage: str | None = None
    hints: tuple[Hint, ...] = ()
    """Those of its faces, or of the scene if it has none, and `several_faces`. `frozen` is added later."""
    unjudged: tuple[Face, ...] = ()
    """Faces that are too small, on their side or drawn, with the verdict `no_face` and their hints."""
    per_box: tuple[Face, ...] = ()
    """A face for each of the caller's boxes, in their order, with `no_face` for a box that holds none."""
    spoof_reason: str | None = None
    """When a recording's scores were low."""


def worst_of(findings: Iterable[Finding]) -> Finding:
    """The image or track with the lowest score, with any unjudged face and damage of them all."""

    def worse(one: Finding, other: Finding) -> Finding:
        lowest = min(one, other, key=lambda found: (not found.frozen, found.score is None, found.score))
        barred = one if one.unjudged_reason else other if other.unjudged_reason else lowest
        hints = ordered_hints(lowest.hints + barred.hints)
        return replace(
            lowest, unjudged_reason=barred.unjudged_reason, damage=one.damage or other.damage, hints=hints
        )

    return reduce(worse, findings)
