"""Finds and loads the face models that were packed when the package was built."""

import functools
import hashlib
import os
import threading
from pathlib import Path

from iadg.errors import IadgError
from iadg.forks import between_forks
from iadg.parallel import usable_cores
from iadg.runtime import Runner

SHORT_RANGE_FILE = "face_detection_short_range.tflite"
FULL_RANGE_FILE = "face_detection_full_range_sparse.tflite"
MESH_FILE = "face_landmark.tflite"

_loading = threading.Lock()


def load_face_networks() -> None:
    for file in (SHORT_RANGE_FILE, FULL_RANGE_FILE, MESH_FILE):
        face_network(file)


def face_network(file: str) -> Runner:
    with between_forks(), _loading:
        return _load(file)


@functools.cache
def _load(file: str) -> Runner:
    path = Path(os.environ.get("IADG_FACE_MODELS") or Path(__file__).with_name("models"), file)
    if not path.is_file():
        raise IadgError(
            f"{path} is missing: reinstall iadg, or set IADG_FACE_MODELS to a folder that holds it"
        )
    # float32 gives the same boxes on every processor. Networks this small gain nothing from a third thread.
    threads = min(2, usable_cores())
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return Runner(path, digest, INFERENCE_PRECISION_HINT="f32", INFERENCE_NUM_THREADS=threads)
