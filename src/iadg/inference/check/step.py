"""What a check tells its caller."""

from dataclasses import dataclass
from typing import NamedTuple

from iadg.faces.hints import Hint
from iadg.inference.check.light import Colour
from iadg.inference.check.turns import Prompt
from iadg.inference.results import Result


@dataclass(frozen=True)
class Step:
    """What to show the person now, and at the end the result."""

    prompt: Prompt | None
    """The turn to ask for now. None means "look at the camera"."""
    hints: tuple[Hint, ...]
    """What the person could change."""
    progress: float
    """From 0 to 1. It never falls, and is 1 at the end, whatever the result."""
    result: Result | None = None
    """None until the end."""
    light: Colour | None = None
    """The red, green and blue, from 0 to 255, to fill the screen with until the next step. None for none."""


class StepOutcome(NamedTuple):
    """One part of a check: `face`, a turn's prompt, `light` or `liveness`."""

    name: str
    passed: bool
