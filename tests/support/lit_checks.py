"""A person who obeys a check's prompts before a screen that shows its colours."""

import functools
import math

import made_heads
import numpy as np

from iadg.faces import find_faces
from iadg.simulation.relighting import Lighting, Relighter

RATE = 10


@functools.cache
def _face():
    return find_faces(made_heads.head())[0]


class Visitor:
    """`scene(picture, seconds since the first colour)` may change what is before the camera."""

    def __init__(self, scene=None, **lighting):
        self._relighter = Relighter(
            Lighting(**{"swing": 0.05, "lag": 0.15, "balance": math.inf, "quality": 92} | lighting)
        )
        self._scene, self._yaw, self._prompt = scene, 0, None
        self.lit_at = math.inf

    def frame(self, seconds):
        self._yaw += 15 * np.sign(made_heads.YAWS.get(self._prompt, 0) - self._yaw)
        picture = made_heads.head(self._yaw, seconds**1.3)  # a sway that never repeats itself
        if self._scene:
            picture = self._scene(picture, seconds - self.lit_at)
        return self._relighter.film(picture, _face(), seconds)

    def see(self, prompt, light, seconds):
        self._prompt = prompt
        self.lit_at = min(self.lit_at, seconds if light else math.inf)
        self._relighter.show(light or (128, 128, 128), seconds)

    def take(self, check, delay=0):
        """Every step, with each shown `delay` seconds late."""
        steps = []
        while not steps or steps[-1].result is None:
            seconds = len(steps) / RATE
            steps.append(step := check.update(self.frame(seconds), seconds))
            check.report_delay(delay)
            self.see(step.prompt, step.light, seconds + delay)
        return steps
