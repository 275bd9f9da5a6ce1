"""Matches a session's best frame against a reference photo, with dlib. docs/signup.md explains it.

    python examples/match_face.py result.json document.jpg

The exit status is 0 for the same person, 1 for another, and 2 if the two cannot be compared.
"""

import argparse
import base64
import functools
import json
from importlib.metadata import distribution
from pathlib import Path

import dlib
import numpy as np

from iadg.faces import find_faces
from iadg.media import MediaError, read_picture

MAX_DISTANCE = 0.6  # dlib's own limit. A lower one lets in fewer strangers, and refuses more owners.


@functools.cache
def networks() -> tuple[dlib.shape_predictor, dlib.face_recognition_model_v1]:
    # Found by path: importing that package needs pkg_resources, which setuptools no longer has.
    folder = distribution("face-recognition-models").locate_file("face_recognition_models/models")
    return (
        dlib.shape_predictor(str(folder / "shape_predictor_5_face_landmarks.dat")),
        dlib.face_recognition_model_v1(str(folder / "dlib_face_recognition_resnet_model_v1.dat")),
    )


def embedding(pixels: np.ndarray, box: list[float]) -> np.ndarray:
    """128 numbers that lie close together for pictures of one person."""
    find_landmarks, recogniser = networks()
    x, y, width, height = map(round, box)
    pixels = np.array(pixels, order="C")
    landmarks = find_landmarks(pixels, dlib.rectangle(x, y, x + width, y + height))
    return np.array(recogniser.compute_face_descriptor(pixels, landmarks))


def distance(result: dict, photo: bytes) -> float:
    """Raises ValueError unless the session was `live` and the photo shows a face."""
    if result.get("verdict") != "live" or not result.get("box"):
        raise ValueError("this is not the result of a session that ended as live")
    reference = read_picture(photo)
    if not (boxes := find_faces(reference)):
        raise ValueError("the reference photo shows no face")
    largest = boxes[0]  # a document often has a second, smaller copy of its portrait
    selfie = read_picture(base64.b64decode(result["best_frame"]))
    return float(np.linalg.norm(embedding(selfie, result["box"]) - embedding(reference, list(largest))))


def is_same_person(result: dict, photo: bytes) -> bool:
    return distance(result, photo) <= MAX_DISTANCE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("result", type=Path, help="the JSON from GET /v1/sessions/ID")
    parser.add_argument("photo", type=Path)
    args = parser.parse_args()
    try:
        apart = distance(json.loads(args.result.read_bytes()), args.photo.read_bytes())
    except (OSError, ValueError, MediaError) as error:
        parser.error(str(error))
    print(f"{'the same' if apart <= MAX_DISTANCE else 'another'} person (distance {apart:.2f})")
    raise SystemExit(apart > MAX_DISTANCE)
