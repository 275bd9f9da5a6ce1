"""Resizing and warping uint8 pictures.

Stored models were trained on the pixels of OpenCV's INTER_LINEAR and INTER_AREA, and an int8 model notices a
difference of one level, so the arithmetic here rounds as those do. It runs along whole rows, because NumPy
is slow over an axis of three.
"""

import functools
from typing import NamedTuple

import numpy as np

_WEIGHT_ONE = 2048
# Sums are made in bands of about this many values, which fit the processor's cache.
_BAND_VALUES = 1 << 17


def shrink(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resizes without aliasing, by halving and a last bilinear step. The result is a new array."""
    return _bilinear(halved(pixels, width, height), width, height)


def halved(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """As often as leaves at least that size."""
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = averaged(pixels, 2)
    return pixels


def averaged(pixels: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` × `step` block. Rows and columns that fill no block are dropped."""
    down, across = (min(step, edge) for edge in pixels.shape[:2])
    height, width = pixels.shape[0] // down, pixels.shape[1] // across
    result = np.empty((height, width, *pixels.shape[2:]), np.uint8)
    rows = max(1, _BAND_VALUES // (result[0].size * across))
    for top in range(0, height, rows):
        band = result[top : top + rows]
        part = pixels[top * down : (top + len(band)) * down, : width * across]
        _average_blocks(part, down, across, band.reshape(len(band) * width, -1))
    return result


def _average_blocks(pixels: np.ndarray, down: int, across: int, out: np.ndarray) -> None:
    """`out` has a row for each block and a column for each channel."""
    channels, count = out.shape[1], down * across
    lines = pixels.reshape(len(pixels), -1)
    columns = lines[::down].astype(np.min_scalar_type(256 * count))
    for line in range(1, down):
        columns += lines[line::down]
    columns = columns.ravel()
    # Sums at every offset, of which few are kept, are cheaper than sums that skip.
    length = len(columns) - (across - 1) * channels
    sums = functools.reduce(np.add, (columns[i * channels :][:length] for i in range(across)))
    if down == across == 2:
        sums += 2
        sums >>= 2
    for channel in range(channels):
        kept = sums[channel :: across * channels]
        out[:, channel] = kept if down == across == 2 else np.rint(kept * np.float32(1 / count))


class _Taps(NamedTuple):
    """The two neighbours of each new position along an axis, and their weights out of _WEIGHT_ONE."""

    before: np.ndarray
    after: np.ndarray
    before_weight: np.ndarray
    after_weight: np.ndarray


def _taps(old: int, new: int) -> _Taps:
    position = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    whole = np.floor(position)
    weight = np.rint((position - whole) * _WEIGHT_ONE).astype(np.int32)
    before = whole.astype(np.intp)
    return _Taps(np.maximum(before, 0), np.minimum(before + 1, old - 1), _WEIGHT_ONE - weight, weight)


@functools.lru_cache(256)
def _column_taps(old: int, new: int, channels: int) -> _Taps:
    """Into a row whose channels are interleaved."""
    taps = _taps(old, new)
    before, after = ((column[:, None] * channels + np.arange(channels)).ravel() for column in taps[:2])
    return _Taps(before, after, taps.before_weight.repeat(channels), taps.after_weight.repeat(channels))


@functools.lru_cache(256)
def _row_taps(old: int, new: int) -> tuple[np.ndarray, _Taps]:
    """The rows that are read, and taps into those."""
    taps = _taps(old, new)
    used, (before, after) = np.unique(taps[:2], return_inverse=True)
    return used, _Taps(before, after, taps.before_weight[:, None], taps.after_weight[:, None])


def _bilinear(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels.copy()
    used, rows = _row_taps(len(pixels), height)
    columns = _column_taps(pixels.shape[1], width, pixels[0, 0].size)
    lines = pixels[used].reshape(len(used), -1)
    # No index is out of range; "wrap" is only the quickest mode.
    narrow = lines.take(columns.before, 1, mode="wrap") * columns.before_weight
    narrow += lines.take(columns.after, 1, mode="wrap") * columns.after_weight
    narrow >>= 4
    upper, lower = narrow[rows.before], narrow[rows.after]
    for share, weight in ((upper, rows.before_weight), (lower, rows.after_weight)):
        share *= weight
        share >>= 16
    upper += lower
    upper += 2
    upper >>= 2
    return upper.astype(np.uint8).reshape(height, width, *pixels.shape[2:])


def warped(pixels: np.ndarray, source: np.ndarray, size: int) -> np.ndarray:
    """A square whose pixel (x, y) is read at `source` @ (x, y, 1). Past the border, the edge is repeated."""
    height, width, channels = pixels.shape
    steps = np.arange(size, dtype=np.float32)
    x, y = (
        (along * steps + (down * steps + start)[:, None]).clip(0, edge - 1).ravel()
        for (along, down, start), edge in zip(source.astype(np.float32), (width, height), strict=True)
    )
    left, top = np.floor(x), np.floor(y)
    first = (top.astype(np.intp) * width + left.astype(np.intp)) * channels
    x -= left
    y -= top
    values = pixels.ravel()
    result = np.empty((size * size, channels), np.uint8)
    for channel in range(channels):
        # A neighbour past the border has no weight, so any value will do for it.
        upper, upper_right, lower, lower_right = (
            values[min(channel + offset * channels, len(values) - 1) :]
            .take(first, mode="clip")
            .astype(np.float32)
            for offset in (0, 1, width, width + 1)
        )
        upper += (upper_right - upper) * x
        lower += (lower_right - lower) * x
        result[:, channel] = np.rint(upper + (lower - upper) * y)
    return result.reshape(size, size, channels)
