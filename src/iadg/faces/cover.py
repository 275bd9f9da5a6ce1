"""Tells whether a mouth or a nose is covered.

The mesh draws lips and nostrils on a mask too, so this asks whether the picture shows them where the mesh
puts them. Shades are compared within the face, as ratios, so that the skin's own tone does not matter.
"""

import numpy as np
from PIL import Image

from iadg.faces.head import Head

# Points of the mesh.
_LIP_LINE = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 191, 80, 81, 82, 13, 312, 311, 310, 415]
_LIPS = [74, 73, 72, 11, 302, 303, 304, 90, 180, 85, 16, 315, 404, 320, 181, 84, 314, 405]
_MOUTH_CORNERS = [61, 76, 62, 78, 291, 306, 292, 308]
_BESIDE_MOUTH = [57, 287, 212, 432, 216, 436, 186, 410, 43, 273]
_AROUND_MOUTH = [
    186,
    92,
    165,
    167,
    164,
    393,
    391,
    322,
    410,
    57,
    287,
    43,
    273,
    204,
    194,
    201,
    200,
    421,
    418,
    424,
]
_NOSTRILS = [60, 75, 59, 166, 79, 20, 99, 240, 235, 290, 305, 289, 392, 309, 250, 328, 460, 455]
_NOSE_TIP = [4, 5, 45, 275, 51, 281, 1, 195]
_NOSE_WINGS = [64, 98, 294, 327, 48, 278, 102, 331]
_CHEEKS = [36, 266, 205, 425, 206, 426, 101, 330, 142, 371]
_UPPER_SKIN = [168, 6, 8, 9, 151, 108, 337, 107, 336, 117, 346, 118, 347]
_EYES = [33, 133, 160, 159, 158, 144, 145, 153, 362, 263, 385, 386, 387, 373, 374, 380]

_SIDE = 56
# Logistic weights for the signs below and a constant, fitted to real faces and drawn covers.
_MOUTH_WEIGHTS = [-2.7, -5.7, -6.4, 4.5, -6.4, 13.7, -3.1, 2.8]
_NOSE_WEIGHTS = [-9.4, 0.3, -2.5, 4.5, 7.3, 2.9, 0.1]


def is_covered(pixels: np.ndarray, head: Head) -> bool:
    """For a head within about 20° of facing the camera."""
    mouth, nose = cover_signs(pixels, head)
    return bool(max(np.dot([*mouth, 1], _MOUTH_WEIGHTS), np.dot([*nose, 1], _NOSE_WEIGHTS)) > 0)


def cover_signs(pixels: np.ndarray, head: Head) -> tuple[list[float], list[float]]:
    """What shows of the mouth, and of the nose."""
    red, green, blue = _log_colours(pixels, head).T
    redness = red - green
    tints = np.column_stack([redness, blue - (red + green) / 2])
    # The eyes say how much contrast this camera and this light leave to a face.
    contrast = green[_EYES + _UPPER_SKIN].std() + 0.05

    def darker(part: list[int], than: list[int]) -> float:
        return np.tanh((green[than].mean() - green[part].mean()) / contrast)

    def unlike_skin(part: list[int]) -> float:
        return min(float(np.linalg.norm(np.median(tints[part], 0) - np.median(tints[_UPPER_SKIN], 0))), 0.5)

    nostrils = darker(_NOSTRILS, _NOSE_TIP)
    mouth = [
        np.tanh(4 * (redness[_LIPS].mean() - redness[_AROUND_MOUTH].mean()) / contrast),
        darker(_MOUTH_CORNERS, _BESIDE_MOUTH),
        darker(_LIP_LINE, _AROUND_MOUTH),
        darker(_LIPS, _AROUND_MOUTH),
        np.tanh(green[_LIP_LINE + _LIPS].std() / contrast),
        unlike_skin(_AROUND_MOUTH),
        nostrils,
    ]
    nose = [
        nostrils,
        darker(_NOSTRILS, _CHEEKS),
        darker(_NOSE_WINGS, _CHEEKS),
        unlike_skin(_NOSE_TIP),
        unlike_skin(_CHEEKS),
        min(abs(np.median(green[_NOSE_TIP]) - np.median(green[_UPPER_SKIN])), 1),
    ]
    return mouth, nose


def _log_colours(pixels: np.ndarray, head: Head) -> np.ndarray:
    """At each point of the mesh, from a small copy of the face, in which noise has averaged out."""
    x, y, width, height = box = head.box.inside(pixels.shape)
    face = Image.fromarray(pixels[int(y) : int(y + height), int(x) : int(x + width)])
    small = np.asarray(face.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    columns, rows = ((head.points[:, :2] - box[:2]) / box[2:] * _SIDE).clip(0, _SIDE - 1).astype(int).T
    return np.log(small[rows, columns] + 10.0)
