"""Where the person is in a canvas, as a uint8 mask that is 255 on them."""

import cv2
import numpy as np

from iadg.simulation import effects
from iadg.simulation.canvas import Canvas, oval

HEAD = oval(0, -0.15, 1.25, 1.65)
_HALF_BODY = np.array([(0.35, 0.4), (0.45, 0.7), (1.25, 1.05), (1.6, 6)])
BODY = np.vstack([_HALF_BODY, _HALF_BODY[::-1] * (-1, 1)])
# The longer side at which GrabCut works. Its time grows with the pixels.
_TRACED_SIDE = 64
_LEAST_SAMPLES = 20


def rough_silhouette(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """A head and shoulders of the usual shape, which keep or lose a rim as a poor filter does."""
    head = (HEAD - (0, -0.15)) * rng.uniform(0.85, 1.15, 2) + (0, -0.15)
    rounded = oval(0, rng.uniform(0.45, 0.65) + 2, rng.uniform(2, 3.6), 4)
    body = BODY * (rng.uniform(0.75, 1.15), 1) if rng.random() < 0.5 else rounded
    return canvas.mask(head, body, softness=np.exp(rng.uniform(-5.5, -2.7)))


def traced_silhouette(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """Follows the hair and the shoulders by their colours."""
    zoom = min(1, _TRACED_SIDE / max(canvas.pixels.shape))
    small = Canvas(
        effects.reduced(canvas.pixels, zoom), canvas.centre * zoom, canvas.unit * zoom, canvas.tilt
    )
    labels = np.full(small.pixels.shape[:2], cv2.GC_BGD, np.uint8)
    for label, outlines in (
        (cv2.GC_PR_BGD, (oval(0, -0.05, 1.8, 2.2), BODY * (1.45, 1) - (0, 0.3))),
        (cv2.GC_PR_FGD, (HEAD * 0.95, BODY)),
        (cv2.GC_FGD, (oval(0, -0.1, 0.85, 1.3), BODY * (0.55, 1) + (0, 0.05))),
    ):
        labels[small.mask(*outlines) > 127] = label
    # The odd labels are the person's.
    if np.bincount(labels.ravel() & 1, minlength=2).min() >= _LEAST_SAMPLES:
        cv2.setRNGSeed(0)
        cv2.grabCut(small.pixels, labels, (0, 0, 0, 0), np.empty(0), np.empty(0), 1, cv2.GC_INIT_WITH_MASK)
    coarse = effects.blur(cv2.medianBlur(255 * (labels & 1), 3), 0.8)
    steepness = rng.uniform(1.5, 5)
    mask = cv2.resize(coarse, canvas.pixels.shape[1::-1])
    return cv2.addWeighted(mask, steepness, mask, 0, 128 - 150 * steepness)
