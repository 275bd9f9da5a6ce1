"""Checks of the arguments that `predict`, a stream and a check share."""

from typing import Any

import numpy as np

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.media import read_picture

MAX_BOXES = 256
# Far past any picture, and still small enough to multiply.
_MAX_COORDINATE = 1e9


def check_face_rule(face: str) -> None:
    if face not in ("all", "largest"):
        raise UsageError(f"face must be 'all' or 'largest', not {face!r}")


def is_bgr(channels: str) -> bool:
    if not isinstance(channels, str) or channels.lower() not in ("rgb", "bgr"):
        raise UsageError(f"channels must be 'rgb' or 'bgr', not {channels!r:.40}")
    return channels.lower() == "bgr"


def rgb_pixels(frame: np.ndarray, channels: str = "rgb") -> np.ndarray:
    """A caller's frame as uint8 RGB of shape (H, W, 3), which may share the caller's memory."""
    if not isinstance(frame, np.ndarray):
        raise UsageError(
            f"a frame must be a uint8 array of shape (height, width, 3), not {type(frame).__name__}"
        )
    return read_picture(red_first(frame) if is_bgr(channels) else frame)


def red_first(pixels: np.ndarray) -> np.ndarray:
    """BGR or BGRA as RGB or RGBA. Any other shape stays as it is."""
    if pixels.shape[2:] not in ((3,), (4,)):
        return pixels
    # Three times as fast as copying a reversed view.
    swapped = pixels.copy()
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped


def checked_boxes(boxes: Any) -> list[Box] | None:
    """Rows of (x, y, width, height), in any sequence or array of numbers. None, for "detect", stays None."""
    if boxes is None:
        return None
    expected = "boxes must be a list of (x, y, width, height)"
    try:
        rows = np.asarray(boxes)
    except ValueError, TypeError, RuntimeError:
        raise UsageError(f"{expected}, with four numbers in each") from None
    if rows.ndim in (1, 2) and not len(rows):
        return []
    if rows.dtype.kind not in "iuf":
        raise UsageError(f"{expected}, all of them numbers, not {' '.join(repr(boxes).split()):.60}")
    if rows.shape[1:] != (4,):
        advice = "; put a single box in a list" if rows.shape == (4,) else ""
        raise UsageError(f"{expected}, of shape (N, 4) and not {rows.shape}{advice}")
    if len(rows) > MAX_BOXES:
        raise UsageError(f"{len(rows):,} boxes are over the limit of {MAX_BOXES} for a frame")
    if rows.max() <= 1 and np.isfinite(rows).all() and (rows % 1).any():
        raise UsageError(f"{expected} in pixels; multiply shares of the frame by its width and height")
    checked = [Box(*row) for row in rows.astype(np.float64).tolist()]
    for box in checked:
        if not all(abs(value) < _MAX_COORDINATE for value in box) or min(box.width, box.height) < 0:
            raise UsageError(f"{expected} in pixels, finite and of no negative size, not {tuple(box)}")
    return checked
