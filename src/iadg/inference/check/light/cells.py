"""The mean colours of small cells in one frame: on the skin, where they follow the mesh, and in the room."""

from typing import NamedTuple

import numpy as np

from iadg.faces.head import Head

# Each cell is read at this many pixels across and down, so that no frame costs more for being large.
_SAMPLES = 8
_SKIN_CELLS, _ROOM_CELLS_ACROSS = 64, 10
# A skin cell's side in heights of the face, and how far out its middle may lie, where the outline is 1.
_SKIN_SIDE, _SKIN_REACH = 0.14, 0.85
# A cell's dark and bright parts are this many of its pixels each.
_PART = 24
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Pixels that are black or blown out do not change with the light.
_DARKEST_SKIN, _DARKEST_ROOM, _BRIGHTEST, _MOST_BLOWN = 4, 10, 250, 0.1
# Hair and clothes get the screen's light too, so they stand for the room only where little else can.
_BODY_WEIGHT = 0.02
# Below this level a room's cell counts for less, since rounding to whole levels outweighs faint light.
_DIM = 50

_ACROSS = (np.arange(_SAMPLES) + 0.5) / _SAMPLES - 0.5
_MIDDLES = (np.arange(_ROOM_CELLS_ACROSS) + 0.5) / _ROOM_CELLS_ACROSS
_ROOM_MIDDLES = np.stack(np.meshgrid(_MIDDLES, _MIDDLES)).reshape(2, -1)
_ROOM_PLACES = _ROOM_MIDDLES[..., None] + _ACROSS / _ROOM_CELLS_ACROSS


class Cells(NamedTuple):
    """Colours are (cells, 3), from 1 to 255. A weight of 0 marks a cell that cannot be used."""

    skin: np.ndarray
    dark: np.ndarray
    """The darkest pixels of each skin cell, such as a brow's."""
    bright: np.ndarray
    skin_weights: np.ndarray
    room: np.ndarray
    room_weights: np.ndarray


def spread_points(head: Head) -> np.ndarray:
    """Which points of the mesh the skin's cells follow: each is the furthest from those before it."""
    upright = head.upright
    inner = np.flatnonzero(np.hypot(*(upright / abs(upright).max(0)).T) < _SKIN_REACH)
    places = upright[inner] @ [1, 1j]
    chosen, distances = [], np.full(len(inner), np.inf)
    for _ in range(_SKIN_CELLS):
        chosen.append(furthest := distances.argmax())
        distances = np.minimum(distances, abs(places - places[furthest]))
    return inner[chosen]


def read_cells(pixels: np.ndarray, head: Head, points: np.ndarray) -> Cells:
    """`points` are those of `spread_points`, the same for every frame."""
    size = np.array(pixels.shape[1::-1])[:, None]
    middles = head.points[points, :2].T
    skin = _read(pixels, middles[..., None] + _ACROSS * (_SKIN_SIDE * head.box.side))
    luma = skin @ _LUMA
    ranked = np.sort(luma)
    parts = np.stack([luma >= 0, luma <= ranked[:, _PART - 1, None], luma >= ranked[:, -_PART, None]], 1)
    whole, dark, bright = _means(skin, parts).swapaxes(0, 1)
    is_in_view = ((middles >= 0) & (middles < size)).all(0)
    skin_weights = 1.0 * (is_in_view & _can_change(skin, dark, _DARKEST_SKIN))

    samples = _read(pixels, _ROOM_PLACES * size[..., None])
    room = _means(samples, np.ones((1, 1, _SAMPLES**2)))[:, 0]
    room_weights = _room_weights(head, size) * _can_change(samples, room, _DARKEST_ROOM)
    room_weights *= np.minimum(room.min(1) / _DIM, 1) ** 2
    return Cells(whole, dark, bright, skin_weights, room, room_weights)


def _read(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The pixels of each cell, (cells, samples, 3), where its columns and rows cross."""
    height, width, _ = pixels.shape
    columns, rows = np.maximum(places, 0).astype(np.intp)
    rows, columns = np.minimum(rows, height - 1)[:, :, None], np.minimum(columns, width - 1)[:, None]
    # `take` is several times as fast, but a frame that is a view of another would be copied for it.
    is_flat = pixels.flags.c_contiguous
    samples = pixels.reshape(-1, 3).take(rows * width + columns, 0) if is_flat else pixels[rows, columns]
    return samples.reshape(len(rows), -1, 3).astype(np.float32)


def _means(samples: np.ndarray, parts: np.ndarray) -> np.ndarray:
    parts = parts.astype(np.float32)
    return np.maximum(parts @ samples / parts.sum(-1, keepdims=True), 1)


def _can_change(samples: np.ndarray, colours: np.ndarray, darkest: float) -> np.ndarray:
    blown = (samples > _BRIGHTEST).reshape(len(samples), -1).sum(1, np.uint8)
    return (colours.min(1) >= darkest) & (blown <= _MOST_BLOWN * _SAMPLES**2)


def _room_weights(head: Head, size: np.ndarray) -> np.ndarray:
    """Full beside the person, little on their hair and their widening body, and none on the face."""
    box = head.box
    x, y = (_ROOM_MIDDLES * size - np.array(box.centre)[:, None]) / [[box.width], [box.height]]
    is_body = (np.hypot(x / 0.9, y) < 1) | ((y > 0.4) & (abs(x) < 1 + y))
    return np.where(is_body, _BODY_WEIGHT, 1) * (np.hypot(x, y) > 0.7)
