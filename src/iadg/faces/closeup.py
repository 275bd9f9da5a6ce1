"""A second look at a candidate: whether it is a face, and which way up."""

import functools
import math
from collections.abc import Callable

import numpy as np

from iadg.faces.blazeface import SHORT_RANGE, Candidate
from iadg.faces.crops import Box, window
from iadg.faces.mesh import MIN_PRESENCE, mesh_with_presence
from iadg.faces.resample import halved, shrink

_MAX_ROLL = 50
# The detectors take an upside-down face for an upright one, but on the development data never this surely.
_SURELY_UPRIGHT = 0.9
# What is no face never got these, at a first look at the whole frame and at the second.
_SURE, _SURE_CLOSE_UP = 0.82, 0.88
# The mesh refuses many masked and blurred faces, so they count if both confidences and its log odds add up.
_SURE_TOGETHER, _PRESENCE_WEIGHT = 1.25, 0.05
# The second look must be this confident for the mesh to be asked.
_PLAUSIBLE, _LIKELY = 0.5, 0.72
# A face on a screen is often too blurred for the mesh. Furniture can seem as likely a face, but seldom has
# the hue of skin. These are the second look's confidence, the mesh's log odds, and red over green.
_BLURRED_CONFIDENCE, _BLURRED_PRESENCE, _SKIN_REDNESS = 0.75, -3.5, 1.2
_CLOSE_CALL = 0.1
_OVERSIZED = 1.4

_SIZE = SHORT_RANGE.size // 2
_MARGIN = 1.8
_BRIGHTEST, _MAX_GAIN = 200, 6
_MESH_FACE_SIDE = 128


def confirmed(frame: np.ndarray, first: Candidate, rough: bool, known: list[Box]) -> Candidate | None:
    """The face with its true roll, or None if it is no face. A `rough` box is replaced by a closer one.

    Less is asked while no face is `known`: a missed face rejects a person, and so does a false extra one.
    """
    if first.confidence >= _SURELY_UPRIGHT and abs(first.roll) <= _MAX_ROLL - 10 and not rough:
        return first
    looks = _each_way_up(frame, first.box)
    second = max(looks, key=_confidence, default=first._replace(confidence=0))
    sure = (first.confidence >= _SURE and not rough) or second.confidence >= _SURE_CLOSE_UP
    # An eye or an ear of a large face can pass the mesh.
    on_a_face = any(math.dist(first.box.centre, box.centre) < 0.7 * box.side for box in known)
    if not sure and second.confidence < (_SURE if on_a_face else _LIKELY if rough else _PLAUSIBLE):
        return None
    presence = functools.cache(functools.partial(_mesh_presence, frame))
    face = _right_way_up([first, *looks], presence)
    if not sure and presence(face) <= MIN_PRESENCE:
        together = first.confidence + second.confidence + _PRESENCE_WEIGHT * presence(face)
        counts_alone = not (rough or known) and together >= _SURE_TOGETHER
        if not counts_alone and (on_a_face or not _is_blurred_face(frame, second, presence(face))):
            return None
    # The short-range detector draws a face that is too far for it unsurely, and much too large.
    oversized = first.confidence < _SURE and first.box.side > _OVERSIZED * second.box.side
    if oversized and (rough or known):
        # The face was small in that look, so one more draws it better.
        closer = max(_each_way_up(frame, second.box), key=_confidence, default=second)
        return face._replace(box=max(closer, second, key=_confidence).box)
    if rough or is_turned(face) or (oversized and presence(first) <= MIN_PRESENCE):
        return face._replace(box=second.box)
    return face._replace(box=first.box)


def is_turned(face: Candidate) -> bool:
    return abs(face.roll) > _MAX_ROLL


def _is_blurred_face(frame: np.ndarray, look: Candidate, presence: float) -> bool:
    if look.confidence < _BLURRED_CONFIDENCE or presence < _BLURRED_PRESENCE or is_turned(look):
        return False
    red, green, blue = np.median(frame[window(frame.shape, look.box, 0.6)], (0, 1))
    return bool(red > _SKIN_REDNESS * green and green > blue)


def _confidence(look: Candidate) -> float:
    return look.confidence


def _right_way_up(looks: list[Candidate], presence: Callable[[Candidate], float]) -> Candidate:
    """The surest look. Where one that disagrees comes close, the mesh chooses, if it sees a face at all."""
    best = max(looks, key=_confidence)
    rivals = [
        look for look in looks if is_turned(look) != is_turned(best) and abs(look.roll - best.roll) > 15
    ]
    rival = max(rivals, key=_confidence, default=None)
    if (
        rival
        and rival.confidence > best.confidence - _CLOSE_CALL
        and presence(rival) > max(presence(best), 0)
    ):
        return rival
    return best


def _each_way_up(frame: np.ndarray, box: Box) -> list[Candidate]:
    """What the short-range detector sees at `box` in each quarter turn. All four fit in one input."""
    side = max(1, round(box.side * _MARGIN))
    left, top = (round(centre - side / 2) for centre in box.centre)
    view = _brightened(_square(frame, left, top, side))
    mosaic = np.vstack([np.hstack([np.rot90(view, turns + column) for column in (0, 1)]) for turns in (0, 2)])
    looks = []
    for found, confidence, roll, yaw, pitch in SHORT_RANGE.detect(mosaic, mosaic.shape):
        (column, x), (row, y) = (divmod(centre, _SIZE) for centre in found.centre)
        turns = 2 * row + column
        # As a complex number, so that a product turns it back.
        offset = complex(x - _SIZE / 2, y - _SIZE / 2) * 1j**turns
        if max(abs(offset.real), abs(offset.imag)) < _SIZE / 4 and found.side < _SIZE:
            corner = offset + (_SIZE - found.side) / 2 * (1 + 1j)
            square = Box(corner.real, corner.imag, found.side, found.side)
            look = Candidate(square, confidence, (roll + 90 * turns + 180) % 360 - 180, yaw, pitch)
            looks.append(look.placed(-left * _SIZE / side, -top * _SIZE / side, side / _SIZE, side / _SIZE))
    return looks


def _square(frame: np.ndarray, left: int, top: int, side: int) -> np.ndarray:
    """That square of the frame at _SIZE px, and black past the border, so that the face stays centred."""
    part = frame[max(top, 0) : top + side, max(left, 0) : left + side]
    view = np.zeros((_SIZE, _SIZE, 3), np.uint8)
    y, x = (max(-start, 0) * _SIZE // side for start in (top, left))
    height, width = (max(1, round(edge * _SIZE / side)) for edge in part.shape[:2])
    inside = view[y : y + height, x : x + width]
    inside[:] = shrink(part, inside.shape[1], inside.shape[0])
    return view


def _brightened(view: np.ndarray) -> np.ndarray:
    middle = slice(_SIZE // 4, -_SIZE // 4)
    gain = _BRIGHTEST / max(int(view[middle, middle].max()), _BRIGHTEST / _MAX_GAIN)
    return (view * np.float32(gain)).clip(max=255).astype(np.uint8) if gain > 1 else view


def _mesh_presence(frame: np.ndarray, face: Candidate) -> float:
    rows, columns = window(frame.shape, face.box, 2)
    whole = frame[rows, columns]
    # Halving first spares the mesh a slower resizing.
    part = halved(
        whole, *(max(1, int(edge * _MESH_FACE_SIDE / face.box.side)) for edge in whole.shape[1::-1])
    )
    zoom = len(part) / len(whole)
    return mesh_with_presence(part, face.placed(columns.start, rows.start, zoom, zoom).box, face.roll)[1]
