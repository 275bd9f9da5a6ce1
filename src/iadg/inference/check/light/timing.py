"""Which frames show a change of colour, for each lag that is allowed."""

from collections.abc import Sequence

import numpy as np

LAG_BANDS = np.linspace(0.03, 0.79, 20).reshape(2, -1)
"""Seconds from choosing a colour to frames that have it. The short lags need not wait for the long ones."""

# Frames count for this long after a colour should show, or a caller could gain time by leaving gaps.
_LONGEST_HOLD = 0.35


def measured_changes(
    times: np.ndarray, readings: np.ndarray, changed_at: Sequence[float], lags: np.ndarray
) -> np.ndarray:
    """How the readings moved at one change of colour, (lags, 2, ...). It is NaN where no frames show that.

    Each lag has two measures. One compares the frames on either side of the change, which leaves the least
    time to move. The other compares the middles of the two colours, which allows for a lag that varies.

    Args:
        times: The frames' seconds, in order.
        readings: One for each frame, of any shape.
        changed_at: When the colour before was chosen, then this one, then the next.
        lags: One of `LAG_BANDS`.
    """
    start, change, end = changed_at
    result = np.full((len(lags), 2, *readings.shape[1:]), np.nan)
    end = min(end, change + _LONGEST_HOLD)
    near = slice(*np.searchsorted(times, [start + lags[0], end + lags[-1]], "right"))
    if change - start > _LONGEST_HOLD or near.start == near.stop:
        return result
    shown_at = times[near] - lags[:, None]
    before, after = _hump(shown_at, start, change), _hump(shown_at, change, end)
    since_change = np.arange(shown_at.shape[1]) - (after > 0).argmax(1)[:, None]
    weights = np.stack([1.0 * (since_change == 0) - (since_change == -1), after - before], 1)
    is_shown = before.any(1) & after.any(1)
    result[is_shown] = np.tensordot(weights[is_shown], readings[near], 1)
    return result


def _hump(times: np.ndarray, start: float, end: float) -> np.ndarray:
    """Weights that are highest midway and 0 outside. Each row that has any adds up to 1."""
    weights = np.maximum((times - start) * (end - times), 0)
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)
