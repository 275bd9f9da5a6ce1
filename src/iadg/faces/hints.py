"""What a person could change to give a better picture. Hints are advice, and never decide a verdict."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np

from iadg.faces.blazeface import Candidate
from iadg.faces.closeup import is_turned
from iadg.faces.detect import MIN_FACE_SIDE

Hint = Literal[
    "too_far",
    "too_close",
    "too_dark",
    "too_bright",
    "blurred",
    "turned_away",
    "cut_off",
    "several_faces",
    "frozen",
]
HINTS: tuple[Hint, ...] = get_args(Hint)

_CLOSE_SHARE = 0.75
_MIN_SHOWN = 0.9
_DARK = 50


def ordered_hints(hints: Iterable[str]) -> tuple[Hint, ...]:
    """Each once, in the order of HINTS."""
    given = set(hints)
    return tuple(hint for hint in HINTS if hint in given)


def face_hints(frame: np.ndarray, face: Candidate) -> tuple[Hint, ...]:
    holds = {
        "too_far": face.box.side < MIN_FACE_SIDE,
        "too_close": face.box.side > _CLOSE_SHARE * min(frame.shape[:2]),
        "turned_away": is_turned(face),
        "cut_off": face.box.inside(frame.shape).area < _MIN_SHOWN * face.box.area,
    }
    return ordered_hints([*(hint for hint, held in holds.items() if held), *scene_hints(frame)])


def scene_hints(frame: np.ndarray) -> tuple[Hint, ...]:
    """Why a frame may show no face."""
    return ("too_dark",) if frame[::16, ::16].max() < _DARK else ()
