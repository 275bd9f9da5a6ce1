"""Generated trees, pictures and videos for the dataset tests."""

from collections import Counter

import av
import numpy as np
from PIL import Image


def touch(root, names):
    for name in names:
        path = root / name
        try:
            path.touch()
        except FileNotFoundError:
            path.parent.mkdir(parents=True)
            path.touch()
    return root


def by_name(dataset, root):
    return {record.path.removeprefix(f"{root}/"): record for record in dataset.records}


def counts(dataset):
    found = Counter((record.split, record.label) for record in dataset.records)
    return {split: (found[split, "live"], found[split, "spoof"]) for split, _ in found}


def face(portrait, shift=0):
    """The astronaut's head; every shift gives other pixels."""
    return np.ascontiguousarray(portrait[:256, 80 + shift : 336 + shift])


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=0)
    return path


def save_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mjpeg", rate=25, options={"qmax": "3"})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p"
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path
