"""The statistical test: bets on each colour, placed from the frames and paid at fair odds.

Frames that do not depend on a colour cannot gain by betting on it, on average, however the bets are placed.
The wealth is then a martingale, and by Ville's inequality the chance that it ever grows to N times its start
is at most 1 in N. The bands of lags share a stake of 1, so the chance that any of them reaches `ODDS` is at
most 1 in `ODDS`. The model of a response below affects only how soon an honest face gets there.
"""

from collections.abc import Sequence

import numpy as np

from iadg.inference.check.light.colours import CHANCES, CHANGES, FIRST_CHANCES
from iadg.inference.check.light.meter import FACE, LEAD, STEADY_FACE, STEADY_LEAD
from iadg.inference.check.light.response import LightResponse, fit_response
from iadg.inference.check.light.timing import LAG_BANDS, measured_changes

ODDS = 10_000

_SWINGS = np.repeat(0.004 * 2.0 ** np.arange(8), 2)
_NOISES = _SWINGS * np.tile([0.3, 0.7], 8)
_EXPECTED = _SWINGS[:, None, None] * CHANGES.reshape(-1, 2)
# The face alone serves where the room is noisy or lit too, and its lead where white balance is quick.
# Strong colours change brightness more than movement does, so steadying would take their own effect out.
_WATCHED = np.where(_SWINGS > 0.1, [[FACE], [LEAD]], [[STEADY_FACE], [STEADY_LEAD]])
# Of Student's t, whose long tails keep one bad frame from ruining a bettor.
_FREEDOM = 4

# Weak swings get more of the stake, since they win slowly.
_SHARES = np.broadcast_to(_SWINGS**-0.5, (LAG_BANDS.shape[1], 2, len(_WATCHED), len(_SWINGS)))
STAKES = _SHARES / _SHARES.sum() / len(LAG_BANDS)
"""What each bettor of a band starts with: by lag, measure, reading, and swing with its noise."""


def likelihoods(measured: np.ndarray) -> np.ndarray:
    """How well each pair of colours explains some `measured_changes`, for each bettor. All are above 0."""
    watched = measured[:, :, _WATCHED]
    misses = np.einsum("...sc,spc->...sp", -2 * watched, _EXPECTED)
    misses += (_EXPECTED**2).sum(-1)
    misses += (watched**2).sum(-1)[..., None]
    density = 1 / (1 + misses / (_FREEDOM * _NOISES[:, None] ** 2))
    density *= density * density
    density[np.isnan(watched[..., 0])] = 1
    return density.reshape(*STAKES.shape, *CHANCES.shape)


def payouts(into: np.ndarray | None, out_of: np.ndarray) -> np.ndarray:
    """What each bettor's wealth is multiplied by, for each value that a colour may turn out to have.

    Weighted by the colours' chances, the payouts add up to 1, whatever the frames showed.

    Args:
        into: The `likelihoods` of the change to this colour, or None if it is the first.
        out_of: Those of the change from it to the next colour, which the bettors do not know.

    Returns:
        (bettors..., the colour before, this colour). The first colour has one row.
    """
    belief = np.einsum("...ab,ab->...a", out_of, CHANCES)[..., None, :]
    belief, chances = (belief, FIRST_CHANCES) if into is None else (belief * into, CHANCES)
    return belief / np.einsum("...ab,ab->...a", belief, chances)[..., None]


class Evidence:
    """That the face follows the colours, at a lag within one band."""

    def __init__(self, lags: np.ndarray) -> None:
        self._lags, self._wealth = lags, STAKES
        self._measured: list[np.ndarray] = []
        self._into: np.ndarray | None = None

    @property
    def odds(self) -> float:
        return float(self._wealth.sum())

    def settle(
        self, times: np.ndarray, readings: np.ndarray, changed_at: Sequence[float], colours: Sequence[int]
    ) -> None:
        """Pays the bets on each colour whose frames have all come. `changed_at` ends with the present."""
        for number in range(len(self._measured), len(changed_at) - 2):
            span = changed_at[number : number + 3]
            if changed_at[-1] < span[-1] + self._lags[-1]:
                return
            self._measured.append(measured_changes(times, readings, span, self._lags))
            into, self._into = self._into, likelihoods(self._measured[-1])
            previous = colours[number - 1] if number else 0
            self._wealth = self._wealth * payouts(into, self._into)[..., previous, colours[number]]

    def response(self, colours: Sequence[int]) -> LightResponse | None:
        """At the lag and by the measure that have won the most."""
        if not self._measured:
            return None
        lag, measure = np.unravel_index(self._wealth.sum((2, 3)).argmax(), STAKES.shape[:2])
        measured = np.array([changes[lag, measure] for changes in self._measured])
        shown = CHANGES[colours[: len(measured)], colours[1 : len(measured) + 1]]
        return fit_response(measured, shown, self.odds, float(self._lags[lag]))
