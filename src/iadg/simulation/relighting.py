"""Relights a recording as if a screen before it showed colours, and films it again."""

import bisect
import functools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
import simplejpeg

from iadg.faces import Box
from iadg.faces.head import Head
from iadg.inference.check.light import LightChallenge, LightStep

_GAMMA = 2.2
# Masks are drawn on a grid this many times coarser than the frame, which softens their edges.
_MASK_STEP = 8


@dataclass(frozen=True)
class Lighting:
    """How the screen's light reaches the scene, and how the camera takes it."""

    swing: float = 0.02
    """The share by which the face's pixel values rise when a channel of the screen goes from 0 to 255."""
    surface: Literal["skin", "glass"] = "skin"
    """Skin multiplies its own colour by the light. Glass adds the same amount to every pixel."""
    reach: Literal["face", "person", "phone", "frame"] = "person"
    """What gets all of the light. `phone` is a rectangle around the head."""
    wall: float = 0.0
    """The share of the light that everything else gets."""
    side_light: float = 1.0
    """How many times as much of the room's light one cheek gets as the other."""
    lag: float = 0.2
    """Seconds from when a colour is shown to when frames have it."""
    jitter: float = 0.05
    """In `take_challenge`, each colour is drawn up to this many seconds later still."""
    balance: float = 0.0
    """Seconds that exposure and grey-world white balance take to adapt: 0 is at once, and infinity never."""
    quality: int = 80
    """Of the JPEG that each frame passes through."""


class Relighter:
    """A screen and a camera: tell it what is shown, and it gives the frames that would be seen."""

    def __init__(self, lighting: Lighting) -> None:
        self.lighting = lighting
        self._times, self._colours = [-math.inf], [(128, 128, 128)]
        self._gains, self._balanced_at = np.ones(3), -math.inf
        self._target: np.ndarray | None = None
        self._face_level: float | None = None

    def show(self, colour: tuple[int, int, int], seconds: float) -> None:
        """The screen has this red, green and blue, from 0 to 255, from `seconds` on."""
        self._times.append(max(seconds, self._times[-1]))
        self._colours.append(colour)

    def film(self, pixels: np.ndarray, face: Box, seconds: float) -> np.ndarray:
        """The uint8 RGB frame that the camera gives at `seconds`, of a scene with a face in that box."""
        lighting = self.lighting
        colour = self._colours[bisect.bisect(self._times, seconds - lighting.lag) - 1]
        light = lighting.swing * (np.array(colour) / 255 - 0.5)
        shading = _shading(pixels.shape, face, lighting.side_light)
        # The screen's light is the same on both cheeks, so it counts for more on the darker one.
        share = _mask(pixels.shape, face, lighting) * shading ** (1 - _GAMMA)
        scene: np.ndarray = pixels.astype(np.float32)
        added = _spread(share[..., None] * light, pixels.shape)
        if lighting.surface == "skin":
            added *= scene
        else:
            self._face_level = self._face_level or _level(pixels, face)
            added *= self._face_level
        if lighting.side_light != 1:
            scene *= _spread(shading, pixels.shape)[..., None]
        scene += added
        scene = cv2.transform(scene, np.diag(self._balance(scene, seconds)))
        # A real camera rounds once, after the light. Without dither, rounding again would erase faint light.
        scene += _dither(pixels.shape)
        encoded = simplejpeg.encode_jpeg(cv2.convertScaleAbs(scene), lighting.quality, colorsubsampling="420")
        return simplejpeg.decode_jpeg(encoded)

    def _balance(self, scene: np.ndarray, seconds: float) -> np.ndarray:
        """Gains that hold each channel's mean at that of the first frame."""
        means = np.array(cv2.mean(scene)[:3]) + 1e-6
        self._target = means if self._target is None else self._target
        delay = self.lighting.balance
        if delay < math.inf:
            kept = math.exp((self._balanced_at - seconds) / delay) if delay else 0.0
            self._gains = kept * self._gains + (1 - kept) * self._target / means
        self._balanced_at = seconds
        return self._gains


def take_challenge(
    scene: Callable[[float], tuple[np.ndarray, Head]], lighting: Lighting, seed: int
) -> tuple[LightStep, float]:
    """Plays one light challenge as a closed loop, and gives its last step and the seconds that it took.

    Frames come at 10 to 16 a second. One in ten is dropped, and one in twenty is 0.05 s older than its time.

    Args:
        scene: Gives the frame at a time, without the screen's light, and the head in it.
        lighting: How the screen's light changes that frame.
        seed: Fixes the colours and the times.
    """
    rng = random.Random(seed)
    challenge, relighter = LightChallenge(randbelow=rng.randrange), Relighter(lighting)
    seconds, shown = 0.0, None
    while True:
        taken = seconds - 0.05 * (rng.random() < 0.05)
        pixels, head = scene(taken)
        step = challenge.update(relighter.film(pixels, head.box, taken), head, seconds)
        if step.colour is None:
            return step, seconds
        if step.colour != shown:
            relighter.show(shown := step.colour, seconds + rng.uniform(0, lighting.jitter))
        seconds += rng.uniform(1 / 16, 1 / 10) * (2 if rng.random() < 0.1 else 1)


def _places(shape: tuple[int, ...], face: Box) -> tuple[np.ndarray, np.ndarray]:
    """The coarse grid's columns and rows, in widths and heights of the face from its centre."""
    y, x = ((np.arange(count := edge // _MASK_STEP) + 0.5) * edge / count for edge in shape[:2])
    return (x[None] - face.centre[0]) / face.width, (y[:, None] - face.centre[1]) / face.height


def _mask(shape: tuple[int, ...], face: Box, lighting: Lighting) -> np.ndarray:
    x, y = _places(shape, face)
    match lighting.reach:
        case "face":
            lit = np.hypot(x, y) < 0.58
        case "person":
            lit = (np.hypot(x / 0.65, (y + 0.1) / 0.72) < 1) | (np.hypot(x / 1.5, y - 1.6) < 1.1)
        case "phone":
            lit = (abs(x) < 0.8) & (abs(y) < 1.2)
        case "frame":
            lit = np.ones((y.size, x.size), bool)
    return np.where(lit, 1, lighting.wall)


def _shading(shape: tuple[int, ...], face: Box, ratio: float) -> np.ndarray:
    """What is left of each pixel's value, from the shaded side of the face to the bright one."""
    x, y = _places(shape, face)
    return ratio ** ((np.tanh(4 * x) - 1) / (2 * _GAMMA)) * np.ones_like(y)


def _spread(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(coarse.astype(np.float32), (shape[1], shape[0]))


def _level(pixels: np.ndarray, face: Box) -> float:
    x, y, width, height = map(int, face.inside(pixels.shape))
    return float(pixels[y + height // 4 : y + height * 3 // 4, x + width // 4 : x + width * 3 // 4].mean())


@functools.lru_cache(4)
def _dither(shape: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).random(shape, np.float32) - 0.5
