"""One light challenge: it chooses the colours, takes the frames, and decides."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from iadg.faces.head import Head
from iadg.inference.check.light.colours import PALETTE, Colour, draw_colour, is_change_due
from iadg.inference.check.light.evidence import ODDS, Evidence
from iadg.inference.check.light.meter import READING_SHAPE, Meter
from iadg.inference.check.light.response import LightResponse
from iadg.inference.check.light.timing import LAG_BANDS
from iadg.inference.temporal.clock import checked_seconds

type LightOutcome = Literal["undecided", "passed", "not_seen", "flat"]

LONGEST_SECONDS = 11.0
# Closer frames are skipped, which bounds the memory and the work that a caller can ask for.
_SOONEST_FRAME = 0.03


@dataclass(frozen=True)
class LightStep:
    """Where a light challenge stands after a frame."""

    colour: Colour | None
    """The red, green and blue to show until the next step, from 0 to 255. None at the end."""
    progress: float
    """From 0 to 1. It never falls, and is 1 at the end, whatever the outcome."""
    outcome: LightOutcome = "undecided"
    """`flat` means that the colours showed, but as on glass, or on the room as much as on the face."""
    response: LightResponse | None = None
    """None until a few colours have been measured."""


class LightChallenge:
    """Requires that a face is lit by random colours. For one person, and one thread at a time.

    Frames that do not respond to the colours pass at most once in 10,000 challenges, whatever they show.

    Args:
        randbelow: Gives a random whole number below its argument. Replace it only to repeat an experiment,
            since colours that can be foreseen can be recorded.
    """

    def __init__(self, *, randbelow: Callable[[int], int] = secrets.randbelow) -> None:
        self._randbelow = randbelow
        self._meter = Meter()
        self._bands = [Evidence(lags) for lags in LAG_BANDS]
        self._step = LightStep(None, 0.0)
        self._start: float | None = None
        # Times are seconds since the start.
        self._now = -math.inf
        self._times: list[float] = []
        self._readings: list[np.ndarray] = []
        self._changed_at: list[float] = []
        # The pace follows when colours were chosen, and the evidence when they were shown.
        self._shown_at: list[float] = []
        self._is_colour_new = False
        self._colours: list[int] = []

    def update(self, pixels: np.ndarray, head: Head | None, seconds: float) -> LightStep:
        """Takes a frame, and chooses the next colour if one is due. The first call starts the colours.

        Args:
            pixels: The frame, as uint8 RGB.
            head: The person's head in it, or None if it is not surely theirs. The colours go on without it.
            seconds: When the frame came, on the clock by which the colours are shown. A frame that is not
                later than the one before is skipped.

        Returns:
            The colour to show now, and the outcome. After the end, every call returns the last step.

        Raises:
            UsageError: If `seconds` is not a finite number.
        """
        seconds = checked_seconds(seconds)
        self._start = seconds if self._start is None else self._start
        now = seconds - self._start
        if self._step.outcome != "undecided" or now - self._now < _SOONEST_FRAME:
            return self._step
        self._now, self._is_colour_new = now, False
        if head is not None:
            self._readings.append(self._meter.read(pixels, head))
            self._times.append(now)
        # The end waits for its turn too, since going back to the page is one more change of colour.
        if is_change_due(self._changed_at, now):
            self._changed_at.append(now)
            self._shown_at.append(max([now, *self._shown_at[-1:]]))
            self._step, self._is_colour_new = self._next_step(), True
        return self._step

    def report_delay(self, seconds: float) -> None:
        """Says that the latest step was shown this long after its frame. The lag then counts from there."""
        if self._is_colour_new:
            self._shown_at[-1] = max(self._shown_at[-1], self._now + seconds)
        self._is_colour_new = False

    def _next_step(self) -> LightStep:
        times, readings = np.array(self._times), np.reshape(self._readings, (-1, *READING_SHAPE))
        for band in self._bands:
            band.settle(times, readings, [*self._shown_at[:-1], self._now], self._colours)
        best = max(self._bands, key=lambda band: band.odds)
        response = best.response(self._colours)
        outcome = _outcome(response, is_over=self._now >= LONGEST_SECONDS)
        if outcome != "undecided":
            return LightStep(None, 1.0, outcome, response)
        self._colours.append(draw_colour(self._colours[-1] if self._colours else None, self._randbelow))
        won, waited = math.log(min(max(best.odds, 1), ODDS), ODDS), self._now / LONGEST_SECONDS
        progress = max(self._step.progress, waited + 0.9 * won * (1 - waited))
        return LightStep(PALETTE[self._colours[-1]], progress, outcome, response)


def _outcome(response: LightResponse | None, is_over: bool) -> LightOutcome:
    if response and response.odds >= ODDS:
        if response.is_like_skin:
            return "passed"
        if response.is_like_glass or (is_over and response.is_flat):
            return "flat"
    return "not_seen" if is_over else "undecided"
