"""The colours that the screen shows, and the rules by which they follow each other."""

from collections.abc import Callable, Sequence

import numpy as np

type Colour = tuple[int, int, int]

# The strongest hues of a screen. Red is paled to 0.76 of the light, since WCAG's saturated red starts at 0.8.
PALETTE: tuple[Colour, ...] = (
    (255, 110, 110),
    (255, 255, 0),
    (0, 255, 0),
    (0, 255, 255),
    (0, 0, 255),
    (255, 0, 255),
)
FIRST_CHANCES = np.full((1, len(PALETTE)), 1 / len(PALETTE))
CHANCES = (1 - np.eye(len(PALETTE))) / (len(PALETTE) - 1)
"""The chance that each colour (column) follows each other (row). The stated error rests on these."""

# Six changes make three flashes, which is the most that WCAG allows in a second.
_MOST_CHANGES, _WINDOW_SECONDS = 6, 1.05
_LEAST_HOLD, _PACE = 0.125, _WINDOW_SECONDS / _MOST_CHANGES
# The least seconds since the last change, since the one before it, and so on. They keep the pace even.
_WAITS = [*(_LEAST_HOLD + _PACE * back for back in range(_MOST_CHANGES - 1)), _WINDOW_SECONDS]

TO_CHROMA = np.array([[1, 1], [-1, 1], [0, -2]]) / np.sqrt([2, 6])
"""From red, green and blue to red against green and yellow against blue. Brightness drops out."""

_CHROMA = np.array(PALETTE) / 255 @ TO_CHROMA
CHANGES = _CHROMA[None] - _CHROMA[:, None]
"""The change in chroma from each colour (row) to each other (column)."""


def is_change_due(changed_at: Sequence[float], now: float) -> bool:
    """Whether the screen may change now, given when it has changed."""
    return all(now - then >= wait for then, wait in zip(reversed(changed_at), _WAITS, strict=False))


def draw_colour(previous: int | None, randbelow: Callable[[int], int]) -> int:
    """The next colour's place in `PALETTE`: any but the previous one, with equal chances."""
    if previous is None:
        return randbelow(len(PALETTE))
    return (previous + 1 + randbelow(len(PALETTE) - 1)) % len(PALETTE)
