"""Takes the screen's colour back out of a frame, for the rules that expect a face in steady light."""

import numpy as np
from PIL import Image

from iadg.faces.head import Head

# A smaller change is not worth a copy of the frame, and a larger one is more than light can be undone by.
_LEAST_CHANGE, _GAINS = 0.02, (0.5, 2.0)


def skin_colour(pixels: np.ndarray, head: Head) -> np.ndarray:
    """The mean red, green and blue at the mesh's points. Each is above 0."""
    columns, rows = head.points[:, :2].clip(0, np.array(pixels.shape[1::-1]) - 1).astype(int).T
    return pixels[rows, columns].mean(0) + 1


def rebalanced(pixels: np.ndarray, gains: np.ndarray | None) -> np.ndarray:
    """The frame with each channel multiplied by its gain, as by a camera's white balance."""
    if gains is None or abs(gains - 1).max() < _LEAST_CHANGE:
        return pixels
    table = np.outer(gains.clip(*_GAINS), np.arange(256)).round().clip(0, 255).astype(int)
    return np.asarray(Image.fromarray(pixels).point(table.ravel().tolist()))
