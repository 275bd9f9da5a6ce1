"""What was found in a picture, a page or a recording, before a threshold makes it a verdict."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

from iadg.inference.results import Face


@dataclass(frozen=True)
class Finding:
    faces: tuple[Face, ...] = ()
    score: float | None = None
    absence: str | None = None
    """Why there is no score."""
    obstacle: str | None = None
    """Why a face that was there could not be judged. It bars `live`."""
    frozen: str | None = None
    """How the picture stood still. It makes a `spoof`."""
    damage: str | None = None


def worst_of(findings: Iterable[Finding]) -> Finding:
    """The image or track with the lowest score, with the obstacles and damage of them all."""

    def worse(one: Finding, other: Finding) -> Finding:
        lowest = min(one, other, key=lambda found: (not found.frozen, found.score is None, found.score))
        return replace(lowest, obstacle=one.obstacle or other.obstacle, damage=one.damage or other.damage)

    return reduce(worse, findings)
