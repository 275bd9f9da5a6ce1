"""The light challenge: a screen shows random colours, and the face must be lit by them in time."""

from iadg.inference.check.light.challenge import LightChallenge, LightOutcome, LightStep
from iadg.inference.check.light.colours import Colour
from iadg.inference.check.light.response import LightResponse

__all__ = ["Colour", "LightChallenge", "LightOutcome", "LightResponse", "LightStep"]
