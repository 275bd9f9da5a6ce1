"""A small copy of the judged picture. Browsers skip some formats and orientation tags, and show one page."""

import base64
import io
import math
from itertools import chain, islice

import numpy as np
from PIL import Image

from iadg.inference import Model, Result
from iadg.media import Limits, holds_video, read_pictures
from iadg.server.schema import Preview
from iadg.server.uploads.form import Upload

_LONGEST_SIDE = 1280


def preview(model: Model, upload: Upload, result: Result, limits: Limits) -> Preview | None:
    """Of the image that the boxes in `result` refer to. A video has none."""
    if holds_video(upload.content):
        return None
    images = (frame.pixels for frame in read_pictures(upload.content, limits))
    first = list(islice(images, 2))
    decided = result.score
    if len(first) == 1 or decided is None:
        return _small_copy(first[0])

    def distance(pixels: np.ndarray) -> float:
        score = model.predict_or_raise(pixels, upload.face, limits).score
        return math.inf if score is None else abs(score - decided)

    return _small_copy(min(chain(first, images), key=distance))


def _small_copy(pixels: np.ndarray) -> Preview:
    height, width = pixels.shape[:2]
    step = max(1, max(height, width) // (2 * _LONGEST_SIDE))  # spares a full copy of a large photo
    image, file = Image.fromarray(pixels[::step, ::step]), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "JPEG", quality=85)
    return Preview(width=width, height=height, jpeg=base64.b64encode(file.getvalue()).decode())
