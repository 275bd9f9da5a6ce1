"""How the colour of the face and of the room changes from frame to frame."""

import numpy as np

from iadg.faces.head import Head
from iadg.inference.check.light.cells import Cells, read_cells, spread_points
from iadg.inference.check.light.colours import TO_CHROMA

FACE, LEAD, EVEN, STEADY_FACE, STEADY_LEAD = range(5)
"""The rows of a reading: the face, its lead over the room, what was added evenly to it, and the first two
without what has gone with brightness. Those have less noise, but understate a strong response."""
READING_SHAPE = (5, 2)

# A cell's variance from frame to frame: at first, at least, and the share of it that each frame renews.
_FIRST_VARIANCE, _LEAST_VARIANCE, _RENEWAL = 0.01**2, 0.001**2, 0.15
# How much a cell's disagreement in this very frame, as in a blink, counts beside its past.
_OUTLIER_SHARE = 0.4
# How chroma goes with brightness is believed once brightness has changed by about this much.
_TELLING_BRIGHTNESS = 0.02


class Meter:
    """Gives a reading for each frame. It never sees the screen's colours, so it cannot favour them."""

    def __init__(self) -> None:
        self._points: np.ndarray | None = None
        self._before: Cells | None = None
        self._face, self._room, self._even = _RobustFit(), _RobustFit(), _RobustFit()
        self._steady_face, self._steady_room = _Steadier(), _Steadier()
        self._reading = np.zeros(READING_SHAPE)

    def read(self, pixels: np.ndarray, head: Head) -> np.ndarray:
        """The change in log chroma since the first frame, for each row.

        It stands still while the skin or the room shows nothing that could change with the light.
        """
        self._points = spread_points(head) if self._points is None else self._points
        now = read_cells(pixels, head, self._points)
        before, self._before = self._before or now, now
        skin = np.minimum(now.skin_weights, before.skin_weights)
        room = np.minimum(now.room_weights, before.room_weights)
        if before is now or not (skin.any() and room.any()):
            return self._reading
        # Light that is added evenly changes dark pixels by a larger share than the bright ones beside them.
        # Neighbours are compared because they are shaded alike, which two sides of a face may not be.
        level = skin @ now.skin / skin.sum()
        excess = (level * (1 / now.dark - 1 / now.bright + 1 / before.dark - 1 / before.bright)).mean(1) / 2
        even = self._even(now.dark / now.bright * before.bright / before.dark, skin, excess)
        face, around = self._face(now.skin / before.skin, skin), self._room(now.room / before.room, room)
        steady = self._steady_face(face)
        plain = np.array([face, face - around, even]) @ TO_CHROMA
        self._reading = self._reading + np.array([*plain, steady, steady - self._steady_room(around)])
        return self._reading


class _RobustFit:
    """The change in log colour that most cells agree on. Those whose chroma has disagreed count for less."""

    def __init__(self) -> None:
        self._variances: np.ndarray | float = _FIRST_VARIANCE

    def __call__(
        self, ratios: np.ndarray, weights: np.ndarray, slopes: np.ndarray | None = None
    ) -> np.ndarray:
        """Each cell is expected to change by its slope, or else 1, times the result."""
        logs = np.log(ratios)
        changes = logs @ TO_CHROMA
        slopes = np.ones(len(changes)) if slopes is None else slopes
        errors = np.zeros(len(changes))
        for _ in range(2):
            trust = weights * slopes / (self._variances + _OUTLIER_SHARE * errors + _LEAST_VARIANCE)
            trust /= trust @ slopes + 1e-9
            errors = (changes - slopes[:, None] * (trust @ changes)) ** 2 @ [0.5, 0.5]
        self._variances += _RENEWAL * (errors - self._variances)
        return trust @ logs


class _Steadier:
    """A head that moves into shade changes its hue too, so this takes out what has gone with brightness."""

    def __init__(self) -> None:
        self._products, self._squares = np.zeros(2), _TELLING_BRIGHTNESS**2

    def __call__(self, change: np.ndarray) -> np.ndarray:
        brightness = change.sum() / 3
        self._products += brightness * change @ TO_CHROMA
        self._squares += brightness**2
        return change @ TO_CHROMA - brightness * self._products / self._squares
