"""The hand that holds a print or a screen."""

from dataclasses import dataclass

import numpy as np

from iadg.simulation.canvas import Canvas, Rectangle


@dataclass(frozen=True)
class Hand:
    """`side` is -1 or 1: where the fingers come round the edge."""

    held: Rectangle
    side: int
    height: float
    finger: float
    skin: np.ndarray

    @classmethod
    def on(cls, held: Rectangle, side: int, skin: np.ndarray, rng: np.random.Generator) -> Hand:
        height = min(held.bottom - 0.3, rng.uniform(-0.4, 1.6))
        return cls(held, side, height, rng.uniform(0.16, 0.42), skin * rng.uniform(0.55, 1.1))

    @property
    def _edge(self) -> float:
        return self.held.right if self.side > 0 else self.held.left

    def paint_palm(self, canvas: Canvas, rng: np.random.Generator) -> None:
        """Before the thing itself, which hides most of it."""
        palm = np.array(
            [self._edge - self.side * self.finger * rng.uniform(0, 1), self.height + 2 * self.finger]
        )
        elbow = palm + np.array([self.side * rng.uniform(-0.5, 3), 4])
        self._limb(canvas, np.array([palm, elbow]), 3.5 * self.finger)

    def paint_fingers(self, canvas: Canvas, rng: np.random.Generator) -> None:
        slope = rng.normal(0.3, 0.35)
        for number in range(rng.integers(1, 5)):
            tip = np.array([self._edge - self.side * self.finger * rng.uniform(-0.2, 0.9), self.height])
            tip[1] += 1.05 * self.finger * number
            step = self.finger * rng.uniform(0.7, 1.5) * np.array([self.side, slope])
            self._limb(
                canvas, np.array([tip, tip + step, tip + 1.4 * step + (0, self.finger / 2)]), self.finger
            )

    def _limb(self, canvas: Canvas, path: np.ndarray, width: float) -> None:
        # Ever narrower and lighter strokes make it round.
        for share, shade in ((1, 0.62), (0.82, 0.82), (0.58, 0.96), (0.28, 1.06)):
            canvas.stroke(path - (0, 0.12 * width * (1 - share)), self.skin * shade, width * share)
