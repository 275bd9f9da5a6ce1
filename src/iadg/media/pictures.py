"""A picture in any form to the upright uint8 RGB images that a viewer would show."""

import re
import struct
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from typing import BinaryIO

import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from iadg.errors import UsageError
from iadg.media.colours import rgb_views
from iadg.media.orientation import EXIF_MATRICES, UNTURNED, Matrix, upright
from iadg.media.pages import shown_pages
from iadg.media.sources import (
    HEIF_SIGNATURE,
    LIMITS,
    SIGNATURE_BYTES,
    Encoded,
    Limits,
    MediaError,
    TooLargeError,
    check_pixels,
    opened,
)
from iadg.media.videos import Frame

Picture = Encoded | Image.Image | np.ndarray

# Pillow's plugins. It has many more, some of which start other programs. The most used come first.
_PLUGINS = ("Jpeg", "Png", "WebP", "Bmp", "Gif", "Ppm", "Tiff", "Avif", "Jpeg2K")
# Encoders write about ten. Each is a pass over the whole picture, and may take only a few bytes.
_MAX_JPEG_SCANS = 500
_SCAN_START = re.compile(rb"\xff\xda\0[\x08\x0a\x0c\x0e]")


def read_pictures(source: Picture, limits: Limits = LIMITS) -> Generator[Frame, None, None]:
    """Each page or frame that a viewer would show, decoded when it is asked for.

    One with transparency comes twice, on white and then on black. Pages have no time, so theirs is 0.
    """
    for index, (seconds, pixels) in enumerate(_timed_views(source, limits)):
        yield Frame(index, seconds, pixels)


def read_picture(source: Picture, limits: Limits = LIMITS) -> np.ndarray:
    """The first of `read_pictures`: upright uint8 RGB of shape (H, W, 3), which may be read-only."""
    with closing(read_pictures(source, limits)) as frames:
        return next(frames).pixels


def _timed_views(source: Picture, limits: Limits) -> Iterator[tuple[float, np.ndarray]]:
    if isinstance(source, np.ndarray):
        yield from ((0.0, pixels) for pixels in _from_array(source, limits))
    elif isinstance(source, Image.Image):
        with _decoding():
            yield from ((0.0, pixels) for pixels in _from_image(source, limits))
    else:
        with opened(source) as file, _decoding():
            yield from _from_file(file, limits)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except Image.DecompressionBombError:
        raise TooLargeError("the picture has more pixels than Pillow's limit for its format") from None
    except Exception as error:  # Pillow's decoders raise all kinds on damaged files
        raise MediaError(f"damaged picture ({' '.join(str(error).split())})") from None


def _open_image(file: BinaryIO) -> Image.Image:
    """`Image.open` without its limit on pixels, which is global and refuses large photos."""
    signature = file.read(SIGNATURE_BYTES)
    file.seek(0)
    if HEIF_SIGNATURE.match(signature) and signature[8:11] != b"avi":
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    for plugin in _PLUGINS:
        import_module(f"PIL.{plugin}ImagePlugin")
        open_as, accepts = Image.OPEN[plugin.upper().replace("2K", "2000")]
        if accepts and accepts(signature) is True:
            return open_as(file, "")
    raise MediaError("not a readable JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC, AVIF, PPM or JPEG 2000 picture")


def _from_file(file: BinaryIO, limits: Limits) -> Iterator[tuple[float, np.ndarray]]:
    image = _open_image(file)
    check_pixels(*image.size, limits.pixels)
    if image.format in ("JPEG", "MPO"):
        yield from ((0.0, pixels) for pixels in _from_jpeg(file, image, limits))
        return
    seconds = 0.0
    for page in shown_pages(image, limits):
        yield from ((seconds, pixels) for pixels in _from_image(page, limits))
        seconds += page.info.get("duration", 0) / 1000


def _from_jpeg(file: BinaryIO, image: Image.Image, limits: Limits) -> Iterator[np.ndarray]:
    _check_scans(file)
    # Pillow's very pixels in half its time. Pillow still has the say on a file with any flaw.
    if image.mode == "RGB":
        file.seek(0)
        with suppress(ValueError):
            pixels = simplejpeg.decode_jpeg(file.read(3 * image.width * image.height + 2**24))
            return iter([upright(pixels, _orientation(image))])
    return _from_image(image, limits)


def _check_scans(file: BinaryIO) -> None:
    """Counts the marker and length that start a scan. Within a scan they cannot occur."""
    file.seek(0)
    blocks = iter(lambda: file.read(2**20), b"")
    if sum(len(_SCAN_START.findall(block)) for block in blocks) > _MAX_JPEG_SCANS:
        raise TooLargeError(f"the JPEG has more than the limit of {_MAX_JPEG_SCANS} scans")


def _from_image(image: Image.Image, limits: Limits) -> Iterator[np.ndarray]:
    check_pixels(*image.size, limits.pixels)
    if 0 in image.size:
        raise MediaError("the picture has no pixels")
    if image.mode == "F":
        raise MediaError("floating-point pixels have no fixed range; save the picture with 8 or 16 bits")
    # Loading turns a TIFF upright and drops its tag, so the tag is read afterwards.
    image.load()
    matrix = _orientation(image)
    return (upright(pixels, matrix) for pixels in rgb_views(image))


def _orientation(image: Image.Image) -> Matrix:
    # ImageOps.exif_transpose would also rewrite the other tags, and fails on odd ones.
    try:
        return EXIF_MATRICES.get(image.getexif().get(ExifTags.Base.Orientation, 1), UNTURNED)
    except (SyntaxError, ValueError, struct.error):  # viewers pass over EXIF that they cannot read
        return UNTURNED


def _from_array(pixels: np.ndarray, limits: Limits) -> Iterator[np.ndarray]:
    if pixels.dtype != np.uint8:
        raise UsageError(
            f"a {pixels.dtype} array may run from 0 to 1, to 255 or further; pass uint8 RGB, from 0 to 255"
        )
    if pixels.size == 0 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UsageError(f"expected an array of shape (height, width, 3), not {pixels.shape}")
    height, width = pixels.shape[:2]
    check_pixels(width, height, limits.pixels)
    if pixels.shape[2:] == (4,):
        return rgb_views(Image.fromarray(pixels))
    return iter([np.ascontiguousarray(np.broadcast_to(np.atleast_3d(pixels), (height, width, 3)))])
