"""How strongly the face and the room followed the colours, and whether they did so as skin in a room does."""

from dataclasses import dataclass

import numpy as np

from iadg.inference.check.light.meter import EVEN, FACE, LEAD

# Evenness is about 0 on skin and 1 on glass. It must be under the first limit, and surely under the second.
_MOST_EVENNESS, _SURE_EVENNESS = 0.5, 0.7
# The same for the room's swing as a share of the face's.
_MOST_ROOM_SHARE, _SURE_ROOM_SHARE = 0.75, 0.85
_STANDARD_ERRORS = 2.5
# A smaller lead may be only the rounding of a frame that was tinted and balanced again.
_LEAST_SWING = 0.001
_FEWEST_CHANGES = 4


@dataclass(frozen=True)
class LightResponse:
    """What has been measured so far, for display. While `odds` is low, the rest is mostly noise."""

    odds: float
    """Frames that do not respond reach this value at most once in as many tries. A pass needs 10,000."""
    lag: float
    """Seconds from choosing a colour to frames that have it."""
    face: float
    """The face's swing: the share by which its pixel values rise when a channel goes from 0 to 255."""
    room: float
    """The room's swing. Automatic white balance lowers both swings alike, and may make this one negative."""
    lead_error: float
    """The standard error of `face` less `room`."""
    evenness: float
    """About 0 where the face multiplies the light, as skin does, and 1 where it is added, as on glass."""
    evenness_error: float
    """The standard error of `evenness`."""

    @property
    def is_like_skin(self) -> bool:
        """Whether the face got more light than the room, and surely multiplied it."""
        lead = self.face - self.room - _STANDARD_ERRORS * self.lead_error
        evenness = self.evenness + _STANDARD_ERRORS * self.evenness_error
        is_nearer = lead > max(_LEAST_SWING, (1 - _SURE_ROOM_SHARE) * self.face)
        return is_nearer and evenness < _SURE_EVENNESS and not self.is_flat

    @property
    def is_like_glass(self) -> bool:
        """Whether the light was surely added evenly."""
        return self.evenness - 2 * _STANDARD_ERRORS * self.evenness_error > _MOST_EVENNESS

    @property
    def is_flat(self) -> bool:
        """Whether the light seems to have been added evenly, or to have lit the room as it lit the face."""
        return self.evenness > _MOST_EVENNESS or self.room > _MOST_ROOM_SHARE * self.face > 0


def fit_response(measured: np.ndarray, shown: np.ndarray, odds: float, lag: float) -> LightResponse | None:
    """Fits the changes in the readings to those in the screen's chroma. None if they are too few."""
    is_seen = ~np.isnan(measured[:, 0, 0])
    if is_seen.sum() < _FEWEST_CHANGES:
        return None
    swings, errors = _slopes(measured[is_seen], shown[is_seen])
    face, room = swings[FACE], swings[FACE] - swings[LEAD]
    # White balance hides some of the face's swing, and a lit wall some of its lead over the room.
    # A lead that noise has raised would make glass look like skin, so only what is sure of it counts.
    whole = max(face, swings[LEAD] - _STANDARD_ERRORS * errors[LEAD], _LEAST_SWING)
    return LightResponse(odds, lag, face, room, errors[LEAD], swings[EVEN] / whole, errors[EVEN] / whole)


def _slopes(measured: np.ndarray, shown: np.ndarray) -> tuple[list[float], list[float]]:
    """Each reading's slope against the screen, and its standard error.

    Outliers count for less, and so does a noisy axis of chroma, as blue is on a face that has little of it.
    """
    shown, count = shown[:, None], len(shown)
    weights = np.ones_like(measured)
    for _ in range(3):
        shares = weights * shown / (weights * shown**2).sum((0, 2))[:, None]
        slopes = (shares * measured).sum((0, 2))
        misses = (measured - slopes[:, None] * shown) ** 2
        weights = 1 / (misses.mean(0) + misses.mean(2, keepdims=True) / 4 + 1e-12)
    variances = (shares**2 * misses).sum((0, 2)) * count / (count - 2)
    return slopes.tolist(), np.sqrt(variances).tolist()
