"""Pixels of any mode to the uint8 RGB that a viewer would show."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

_STRIP_PIXELS = 2**17
# Below a tenth of full opacity a person sees next to nothing, where a network can still find a face.
_VISIBLE_ALPHA = [alpha if alpha > 25 else 0 for alpha in range(256)]


def rgb_views(image: Image.Image) -> Iterator[np.ndarray]:
    """The image on white, then on black if that differs. Viewers use both, and each can hide things."""
    for background in ("white", "black"):
        pixels, opaque = _flattened(image, background)
        yield pixels
        if opaque:
            return


def _flattened(image: Image.Image, background: str) -> tuple[np.ndarray, bool]:
    # In strips, which stay in the cache. Converting the whole would hold three more copies of it.
    pixels, rows = np.empty((image.height, image.width, 3), np.uint8), -(-_STRIP_PIXELS // image.width)
    opaque = True
    for top in range(0, image.height, rows):
        strip = _eight_bit(image.crop((0, top, image.width, min(top + rows, image.height))))
        if strip.mode == "RGBA" and (alpha := strip.getchannel("A")).getextrema() != (255, 255):
            behind = Image.new("RGB", strip.size, background)
            behind.paste(strip, mask=alpha.point(_VISIBLE_ALPHA))
            strip, opaque = behind, False
        pixels[top : top + rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return pixels, opaque


def _eight_bit(image: Image.Image) -> Image.Image:
    """RGBA if the image can have transparency."""
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16 bits instead of scaling them.
        values = np.asarray(image)
        grey = Image.fromarray((values.clip(0, 65535) >> 8).astype(np.uint8))
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        image = grey
    if image.mode == "La":
        image = image.convert("LA")  # Pillow has no way straight to RGBA
    return image.convert("RGBA") if image.has_transparency_data else image
