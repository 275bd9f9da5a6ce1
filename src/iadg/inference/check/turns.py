"""The prompts of a check, and whether a head or only a picture of one made the turn that was asked for."""

import secrets
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, cast

import numpy as np

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.faces.head import LEFT_EAR, NOSE, RIGHT_EAR, Head, least_likeness, yaw_of
from iadg.faces.mesh import MIN_PRESENCE, mesh_with_presence
from iadg.faces.resample import warped

Prompt = Literal["turn_left", "turn_right"]
SIDES: dict[Prompt, int] = {"turn_left": 1, "turn_right": -1}
MAX_PROMPTS = 16

TURN_DEGREES = 27
# A real cheek widens by about 0.025 of itself for each degree.
_WIDENING_A_DEGREE = 0.022
# The straight pose may be many seconds old.
_LESS_ALIKE = 0.06
# Less than a turn, so that no recording can match two orders.
_WRONG_WAY_DEGREES = 25
# A head that has spent this long past these degrees has started a turn, and stopped short.
_STARTED_DEGREES, _STARTED_SECONDS = 10, 0.7
# The widest gap between the yaws seen on the way: what a brisk turn covers in a frame, within these bounds.
_DEGREES_A_SECOND, _GAP_DEGREES = 160, (13, 22)
# Eyes, brows, lips, cheeks, forehead and chin: what lies nearly in one plane on a real face too.
_FLAT_POINTS = [33, 133, 362, 263, 70, 300, 105, 334, 168, 9, 61, 291, 0, 17, 205, 425, 50, 280, 10, 152]
_VIEW_SIDE, _VIEW_FACE = 192, Box(32, 32, 128, 128)


def draw_prompts(turns: int = 3) -> tuple[Prompt, ...]:
    """One of the 2**turns − 2 orders that hold both sides. One side alone is easier for a bent photo."""
    if not isinstance(turns, int) or not 2 <= turns <= MAX_PROMPTS:
        raise UsageError(f"turns must be a whole number from 2 to {MAX_PROMPTS}, not {turns!r:.40}")
    order = 1 + secrets.randbelow(2**turns - 2)
    return tuple("turn_left" if order >> place & 1 else "turn_right" for place in range(turns))


def checked_prompts(prompts: Sequence[str]) -> tuple[Prompt, ...]:
    if isinstance(prompts, str | bytes) or not isinstance(prompts, Sequence):
        raise UsageError(f"prompts must be a list such as ['turn_left', 'turn_right'], not {prompts!r:.40}")
    if len(prompts) > MAX_PROMPTS:
        raise UsageError(f"{len(prompts):,} prompts are over the limit of {MAX_PROMPTS}")
    for prompt in prompts:
        if not isinstance(prompt, str) or prompt not in SIDES:
            raise UsageError(f"a prompt is 'turn_left' or 'turn_right', not {prompt!r:.40}")
    return cast(tuple[Prompt, ...], tuple(prompts))


class Turn:
    """One turn to one side, from the pose `straight`."""

    def __init__(self, prompt: Prompt, straight: Head) -> None:
        self.prompt, self._side, self._straight = prompt, SIDES[prompt], straight
        self._passed = {0}
        self._widest_gap = float(_GAP_DEGREES[0])
        self._started_for = 0.0
        self.is_shown = False
        """Whether a frame showed a real head turned far enough."""

    def add(self, head: Head, interval: float) -> None:
        """`interval` is the seconds since the frame before."""
        self._passed.add(round(max(self.degrees(head.yaw), 0)))
        self._started_for += interval if self.degrees(head.yaw) >= _STARTED_DEGREES else 0
        self._widest_gap = max(self._widest_gap, min(_DEGREES_A_SECOND * interval, _GAP_DEGREES[1]))

    @property
    def is_done(self) -> bool:
        """Shown, and reached through the poses between, which separate photos lack."""
        gaps = (after - before for before, after in pairwise(sorted(self._passed)) if before < TURN_DEGREES)
        return self.is_shown and max(gaps) <= self._widest_gap

    @property
    def falls_short(self) -> bool:
        return not self.is_shown and self._started_for >= _STARTED_SECONDS

    @property
    def share(self) -> float:
        return min(max(self._passed) / TURN_DEGREES, 1)

    def is_wrong_way(self, head: Head) -> bool:
        return self._beyond_straight(head.yaw, -self._side) >= _WRONG_WAY_DEGREES

    def degrees(self, yaw: float) -> float:
        return self._beyond_straight(yaw, self._side)

    def is_made_by(self, head: Head, pixels: np.ndarray) -> bool:
        return self.degrees(head.yaw) >= TURN_DEGREES and self.proven_degrees(head, pixels) >= TURN_DEGREES

    def proven_degrees(self, head: Head, pixels: np.ndarray) -> float:
        """The mesh reads some yaw into a slanted photo, so a turn counts only as far as depth shows it."""
        widened = (self._widening(head) - 1) / _WIDENING_A_DEGREE
        degrees = min(self.degrees(head.yaw), widened)
        # On a real head the mesh's points stay on the same skin. Yaw that it imagines slides them off.
        if degrees <= 0 or head.likeness(self._straight) < least_likeness(abs(head.yaw)) - _LESS_ALIKE:
            return 0
        return min(degrees, self._unslanted_degrees(head, pixels))

    def _widening(self, head: Head) -> float:
        """How much wider the near cheek has become. A head shows its side; a sheet can only get narrower."""
        before, now = self._straight.upright[:, 0], head.upright[:, 0]
        near_ear = RIGHT_EAR if self._side > 0 else LEFT_EAR
        half = (before[LEFT_EAR] - before[RIGHT_EAR]) / 2
        return float(self._side * (now[NOSE] - now[near_ear]) / half)

    def _unslanted_degrees(self, head: Head, pixels: np.ndarray) -> float:
        """The turn that is left once the frame is stretched to put eyes and mouth back where they were.

        That makes a photo face the front again, but a real nose still points aside.
        """
        places = self._straight.upright[_FLAT_POINTS] * _VIEW_FACE.side + _VIEW_FACE.centre
        fit = np.linalg.lstsq(np.c_[places, np.ones(len(places))], head.points[_FLAT_POINTS, :2], rcond=None)
        points, presence = mesh_with_presence(warped(pixels, fit[0].T, _VIEW_SIDE), _VIEW_FACE, 0)
        return self.degrees(yaw_of(points)) if presence > MIN_PRESENCE else 0

    def _beyond_straight(self, yaw: float, side: int) -> float:
        """From the camera or from the straight pose, whichever is less."""
        return side * yaw - max(side * self._straight.yaw, 0)
