"""A contact sheet, so that the user can see what the network will see."""

import io

import numpy as np
from PIL import Image

from iadg.datasets.prepared.patches import Prepared
from iadg.faces import CropRule, crop, crop_depth

_SCALE, _SIZE = 1.3, 112
_ACROSS, _ROWS_A_CLASS = 6, 3


def contact_sheet(prepared: Prepared) -> bytes:
    """A JPEG of crops from all over the data, live above spoof, each beside its depth target."""
    sheet = np.full((2, _ROWS_A_CLASS, _SIZE, _ACROSS, 2, _SIZE, 3), 128, np.uint8)
    for half, label in zip(sheet, ("live", "spoof"), strict=True):
        faces = [s for s in prepared.samples if s.record.label == label and not s.reason]
        count = min(len(faces), _ACROSS * _ROWS_A_CLASS)
        for place in range(count):
            sample = faces[(2 * place + 1) * len(faces) // (2 * count)]
            patch, depth = prepared.patch(sample), prepared.depth(sample)
            pair = half[place // _ACROSS, :, place % _ACROSS]
            pair[:, 0] = crop(patch, CropRule((_SCALE,), _SIZE))
            if depth is not None:
                pair[:, 1] = crop_depth(depth, patch, _SCALE, _SIZE)[..., None]
            elif label == "spoof":
                pair[:, 1] = 0
    jpeg = io.BytesIO()
    Image.fromarray(sheet.reshape(2 * _ROWS_A_CLASS * _SIZE, -1, 3)).save(jpeg, "JPEG", quality=95)
    return jpeg.getvalue()
