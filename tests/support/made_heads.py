"""Camera frames of a head that turns and of a photo that is moved, made from a public-domain portrait.

Angles are in degrees. A positive yaw turns the face to its own left, which is the picture's right.
"""

import functools

import cv2
import numpy as np
from scipy.interpolate import griddata
from scipy.spatial.transform import Rotation
from skimage import data

from iadg.faces import find_faces
from iadg.faces.mesh import fit_mesh

WIDTH, HEIGHT = 480, 360
YAWS = {"turn_left": 45, "turn_right": -45}
_ROWS, _COLUMNS = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)


@functools.cache
def _portrait():
    return cv2.resize(data.astronaut()[:270, 44:404], (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


@functools.cache
def _relief():
    """How far each pixel stands out, the share of it that belongs to the head, and the head's middle."""
    points = fit_mesh(_portrait(), find_faces(_portrait())[0])
    middle, size = points[:, :2].mean(0), np.ptp(points[:, :2], axis=0)
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    rim = middle + size * np.column_stack([np.cos(angles), np.sin(angles)]) * (0.95, 1.0)
    known = np.vstack([points[:, :2], rim])
    heights = np.append(points[:, 2].max() - points[:, 2], np.zeros(len(rim)))
    height, head = (
        cv2.GaussianBlur(griddata(known, values, (_COLUMNS, _ROWS), fill_value=0), (0, 0), 1.5)
        for values in (heights, 1.0 * (np.arange(len(known)) < len(points)))
    )
    # The outline is smoothed more than the nose, or the jaw would tear.
    outline = np.clip(1 - height / (0.45 * height.max()), 0, 1)
    height += cv2.GaussianBlur(outline, (0, 0), 5) * (cv2.GaussianBlur(height, (0, 0), 7) - height)
    return height, cv2.GaussianBlur(head, (0, 0), 5), middle[0]


@functools.lru_cache(128)
def _turned(yaw):
    height, head, middle = _relief()
    angle = np.radians(yaw)
    moved = _COLUMNS + head * (_COLUMNS - middle) * (np.cos(angle) - 1) + 1.15 * height * np.sin(angle)
    # What moves behind a nearer part is hidden.
    seen = np.maximum.accumulate(moved, 1) if yaw > 0 else np.minimum.accumulate(moved[:, ::-1], 1)[:, ::-1]
    source = np.float32([np.interp(_COLUMNS[0], row, _COLUMNS[0]) for row in seen])
    return cv2.remap(_portrait(), source, _ROWS, cv2.INTER_LINEAR)


def head(yaw=0.0, seconds=0.0):
    """The head at that yaw. It sways a little with `seconds`, as a person does."""
    sway = np.float32([[1, 0, 2 * np.sin(3 * seconds)], [0, 1, 1.5 * np.cos(2 * seconds)]])
    return cv2.warpAffine(_turned(round(yaw)), sway, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE)


def turning(prompts, rate=10, rest=1.0, each=1.6):
    """(frame, seconds) of a head that rests, turns there and back for each prompt, and rests again."""
    for seconds in np.arange(0, 2 * rest + each * len(prompts), 1 / rate).tolist():
        number, share = divmod((seconds - rest) / each, 1)
        peak = YAWS[prompts[int(number)]] if 0 <= number < len(prompts) else 0
        yield head(peak * np.sin(np.pi * share), seconds), seconds


def photo(picture=None, yaw=0.0, pitch=0.0, roll=0.0, bend=0.0, fold=0.0, axis=0.0, distance=600.0):
    """A print of `picture`, turned about its middle, `distance` pixels from the camera.

    `bend` is the angle that it curves through over 150 pixels, and `fold` the angle of a crease through its
    middle. Both bring the middle forward if positive, and run `axis` degrees from upright.
    """
    picture = head() if picture is None else picture
    along = np.arange(-WIDTH, WIDTH + 1.0)
    slope = np.radians(np.clip(bend * along / 150, -90, 90) + fold * np.sign(along) / 2)
    across, back = (np.cumsum(step) - np.cumsum(step)[WIDTH] for step in (np.cos(slope), np.sin(slope)))

    # Each pixel's ray is followed in the sheet's own axes, in which the sheet is a curve drawn upwards.
    held = Rotation.from_euler("yxz", [-yaw, pitch, roll], degrees=True)
    to_sheet = (held * Rotation.from_euler("z", axis, degrees=True)).as_matrix()
    camera = np.array([0, 0, -distance]) @ to_sheet
    rays = np.dstack([_COLUMNS - WIDTH / 2, _ROWS - HEIGHT / 2, np.full_like(_ROWS, distance)])
    rays = rays @ to_sheet.astype(np.float32)
    bearing = np.arctan2(across - camera[0], back - camera[2])
    seen = np.append(np.minimum.accumulate(bearing[WIDTH::-1])[:0:-1], np.maximum.accumulate(bearing[WIDTH:]))
    aim = np.arctan2(rays[..., 0], rays[..., 2])
    x = np.interp(aim, seen, along, left=-9999, right=9999)
    reach = np.interp(aim, seen, np.hypot(across - camera[0], back - camera[2]))
    y = camera[1] + rays[..., 1] * reach / np.hypot(rays[..., 0], rays[..., 2])

    cos, sin = np.cos(np.radians(axis)), np.sin(np.radians(axis))
    columns, rows = x * cos - y * sin + picture.shape[1] / 2, x * sin + y * cos + picture.shape[0] / 2
    return cv2.remap(picture, np.float32(columns), np.float32(rows), cv2.INTER_LINEAR, borderValue=(150,) * 3)
