"""Measures the margins in docs/check.md: `python tests/support/check_margins.py ../shared/data [PEOPLE]`."""

import sys
from itertools import combinations, pairwise
from pathlib import Path

import cv2
import numpy as np
from made_heads import HEIGHT, WIDTH, head, photo

from iadg.faces import find_faces
from iadg.faces.head import find_head
from iadg.inference.check.head_tracker import HeadTracker
from iadg.inference.check.turns import SIDES, Turn
from iadg.inference.check.view import Sight, View
from iadg.media import Frame, Video, read_picture

CAMERAS = ("nuaa", "phone", "selfie", "tv")
SHAPES = {
    "flat": lambda rng: {},
    "bent upright": lambda rng: {"bend": rng.uniform(-60, 130)},
    "folded upright": lambda rng: {"fold": rng.uniform(-50, 100)},
    "bent or folded aslant": lambda rng: {
        str(rng.choice(["bend", "fold"])): rng.uniform(-60, 100),
        "axis": rng.uniform(-90, 90),
    },
}


def head_in(pixels):
    boxes = find_faces(pixels)
    return find_head(pixels, boxes[0], 0) if boxes else None


def centred(pixels):
    """The picture with its one face in the middle, 150 px wide. None if it has no such face."""
    boxes = find_faces(pixels)
    if len(boxes) != 1 or boxes[0].side < 55:
        return None
    zoom, (x, y) = 150 / boxes[0].side, boxes[0].centre
    move = np.float32([[zoom, 0, WIDTH / 2 - x * zoom], [0, zoom, HEIGHT / 2 - y * zoom]])
    return cv2.warpAffine(pixels, move, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC, borderValue=(230,) * 3)


def recording(path):
    video = Video(path)
    with video.reader(iter(range(len(video)))) as read:
        return [(read(number).pixels, video.seconds.item(number)) for number in range(len(video))]


def furthest(first, frames):
    """The most degrees that a sweep shows to each side: by the mesh alone, and by the whole rule."""
    turns, most = [Turn(prompt, first) for prompt in SIDES], np.zeros((2, 2))
    latest = first
    for pixels in frames:
        seen = find_head(pixels, latest.box, latest.roll) or head_in(pixels)
        latest = seen or latest
        for side, turn in enumerate(turns if seen else ()):
            most[side] = np.maximum(most[side], [turn.degrees(seen.yaw), turn.proven_degrees(seen, pixels)])
    return most


def taken_for_one(pairs):
    """Of the pairs in which both heads face the camera."""
    frame = Frame(0, 0, head())
    subjects = (
        (HeadTracker(Sight(View(), frame.pixels, one), frame), other)
        for one, other in pairs
        if one and other and abs(one.yaw) <= 15
    )
    alike = [subject.is_alike(other) for subject, other in subjects if subject.is_straight(other)]
    return f"{sum(alike)} of {len(alike)} pairs pass for one person"


def main(data, count=60):
    rng, pictures = np.random.default_rng(7), [centred(head())]
    for path in sorted((data / "head-turns").glob("*.mov")):
        frames = [pixels for pixels, _ in recording(path)]
        print(path.name, furthest(head_in(frames[0]), frames[:150]).round().tolist())
        pictures += [centred(frames[number]) for number in (0, 21, 34, 84, 94)]
    for folder in ("home", "portraits"):
        paths = rng.permutation(sorted((data / "people" / folder / "live").iterdir()))
        found = (centred(read_picture(path)) for path in paths)
        usable = (each for each in found if each is not None)
        pictures += [next(usable) for _ in range(count // 2)]

    print("different pictures:", taken_for_one(combinations(map(head_in, pictures[11:]), 2)))
    clips = [sorted(clip.iterdir())[:6] for camera in CAMERAS for clip in (data / camera / "live").iterdir()]
    heads = ([head_in(read_picture(path)) for path in clip] for clip in clips)
    print("frames of one clip:", taken_for_one(pair for clip in heads for pair in pairwise(clip)))

    for name, draw in SHAPES.items():
        sweeps = []
        for picture in pictures:
            held = draw(rng) | {"distance": rng.uniform(300, 800), "pitch": rng.normal(0, 12)}
            first = head_in(photo(picture, **held))
            if first and abs(first.yaw) <= 15:
                sides = (
                    [photo(picture, yaw * side, **held) for yaw in range(25, 66, 10)] for side in (1, -1)
                )
                sweeps.append(np.maximum(*(furthest(first, frames) for frames in sides)))
        most = np.array(sweeps)
        print(
            f"{name}: {len(most)} sweeps; mesh alone {most[..., 0].max():.0f}, "
            f"one side {np.sort(most[..., 1].max(1))[-3:].round()}, "
            f"both sides {most[..., 1].min(1).max():.0f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
