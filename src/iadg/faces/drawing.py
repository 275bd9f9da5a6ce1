"""Tells a face drawn in flat colours, which the detectors and the mesh take for a real one."""

import numpy as np

from iadg.faces.crops import Box

# Shares of the box: from the brows to the nose. A surgical mask never reaches the top third of that.
_DOWN, _ACROSS = np.linspace(0, 0.5, 16), np.linspace(0.15, 0.85, 24)
_SAME_COLOUR = 2
_FLAT_SHARE = 0.5
# A real face is flat too where it is too dark, burnt out or washed out.
_DARK, _BURNT_OUT, _MIN_CONTRAST = 50, 230, 60


def is_drawn(frame: np.ndarray, box: Box) -> bool:
    """Whether most of the face is one exact colour, with sharp marks on it. Real skin has shading."""
    rows = (box.y + box.height * _DOWN).astype(int).clip(0, frame.shape[0] - 1)
    columns = (box.x + box.width * _ACROSS).astype(int).clip(0, frame.shape[1] - 1)
    samples = frame[rows[:, None], columns].reshape(-1, 3).T.astype(np.int16, order="C")
    skin = np.sort(samples)[:, samples.shape[1] // 2]
    apart = abs(samples - skin[:, None]).max(0)
    flat = apart <= _SAME_COLOUR
    return bool(
        flat.mean() > _FLAT_SHARE
        and flat[: len(flat) // 3].mean() > _FLAT_SHARE / 3
        and skin.max() > _DARK
        and skin.min() < _BURNT_OUT
        and np.mean(apart >= _MIN_CONTRAST) > 0.03
    )
