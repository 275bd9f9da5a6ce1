"""What a person could change to give a better picture."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
from PIL import Image

from iadg.faces.blazeface import Candidate
from iadg.faces.closeup import is_turned
from iadg.faces.crops import window
from iadg.faces.detect import MIN_FACE_SIDE

Hint = Literal[
    "no_face",
    "sideways",
    "too_far",
    "too_close",
    "covered",
    "too_dark",
    "too_bright",
    "blurred",
    "turned_away",
    "cut_off",
    "several_faces",
    "frozen",
    "background_filter",
    "turn_further",
    "light_not_seen",
]
HINTS: tuple[Hint, ...] = get_args(Hint)

_MIN_SHOWN = 0.9
_MAX_YAW, _MAX_PITCH = 33, 25

# Exposure is read from the highlights, which a dark skin in good light has too.
_DIM_HIGHLIGHTS = 80
# Darker than any skin that is lit, as a face is against a window.
_SILHOUETTE = 40
_HIGHLIGHT_SHARE = 0.03
_BURNT_OUT, _MAX_BURNT_SHARE = 245, 0.4

# The middle of the face is read on a grid that the smallest face still fills, so that size does not matter.
_MIDDLE, _GRID = 0.8, 32
# About a Gaussian blur of 2% of the face's width.
_MIN_SHARPNESS = 0.4
# A blur that hides a face leaves no edge in the whole scene. Neither has a bare wall, but it lacks contrast.
_SCENE_GRID, _MIN_SCENE_SHARPNESS, _BARE_WALL = 64, 0.45, 20


def ordered_hints(hints: Iterable[str]) -> tuple[Hint, ...]:
    """Each once, in the order of HINTS."""
    given = set(hints)
    return tuple(hint for hint in HINTS if hint in given)


def face_hints(frame: np.ndarray, face: Candidate) -> tuple[Hint, ...]:
    """Those that depend on the picture alone, and not on the model."""
    box = face.box
    middle = frame[window(frame.shape, box, _MIDDLE)]
    grid, highlights = _green_grid(middle, _GRID), _highlights(middle)
    is_far = box.side < MIN_FACE_SIDE
    is_dark = highlights < _SILHOUETTE or (highlights < _DIM_HIGHLIGHTS and _is_dim(frame))
    is_bright = _is_burnt_out(grid)
    holds = {
        "too_far": is_far,
        "too_dark": is_dark,
        "too_bright": is_bright,
        # Those three take detail away too, and holding still would not bring it back.
        "blurred": not (is_far or is_dark or is_bright) and min(_sharpness(grid)) < _MIN_SHARPNESS,
        "turned_away": is_turned(face) or abs(face.yaw) > _MAX_YAW or abs(face.pitch) > _MAX_PITCH,
        "cut_off": box.inside(frame.shape).area < _MIN_SHOWN * box.area,
    }
    return ordered_hints(hint for hint, held in holds.items() if held)


def scene_hints(frame: np.ndarray) -> tuple[Hint, ...]:
    """Why a frame may show no face."""
    if _is_dim(frame):
        return ("too_dark",)
    grid = _green_grid(frame, _SCENE_GRID)
    if _is_burnt_out(grid):
        return ("too_bright",)
    return ("blurred",) if grid.std() > _BARE_WALL and max(_sharpness(grid)) < _MIN_SCENE_SHARPNESS else ()


def _is_burnt_out(grid: np.ndarray) -> bool:
    return int(np.count_nonzero(grid >= _BURNT_OUT)) > _MAX_BURNT_SHARE * grid.size


def _is_dim(frame: np.ndarray) -> bool:
    return _highlights(frame) < _DIM_HIGHLIGHTS


def _highlights(pixels: np.ndarray) -> int:
    """The level that the brightest few pixels reach, each in its brightest colour."""
    red, green, blue = _thinned(pixels, _GRID).transpose(2, 0, 1)
    levels = np.maximum(np.maximum(red, green), blue).ravel()
    place = int((1 - _HIGHLIGHT_SHARE) * len(levels))
    return np.partition(levels, place).item(place)


def _thinned(pixels: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced rows and columns, at least `count` of each where there are that many."""
    return pixels[:: max(1, pixels.shape[0] // count), :: max(1, pixels.shape[1] // count)]


def _green_grid(pixels: np.ndarray, size: int) -> np.ndarray:
    """In floats, since rounding would pass for detail in a face of low contrast."""
    green = Image.fromarray(_thinned(pixels, 4 * size)[..., 1].astype(np.float32))
    return np.asarray(green.resize((size, size), Image.Resampling.BOX))


def _sharpness(grid: np.ndarray) -> tuple[float, float]:
    """Curvature over slope, which contrast does not change. Motion may blur rows or columns alone."""

    def down(lines: np.ndarray) -> float:
        slope = lines[2:] - lines[:-2]
        curvature = lines[2:] + lines[:-2] - 2 * lines[1:-1]
        return float(np.sqrt(np.vdot(curvature, curvature) / (np.vdot(slope, slope) + 1)))

    return down(grid), down(grid.T)
