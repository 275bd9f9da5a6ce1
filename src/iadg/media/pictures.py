"""A picture in any form to the upright uint8 RGB images that a viewer would show."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import BinaryIO

import numpy as np
from PIL import Image

from iadg.errors import UsageError
from iadg.media.colours import rgb_views
from iadg.media.integrity import jpegs
from iadg.media.integrity.pictures import Content, check_whole
from iadg.media.orientation import stated_matrix, upright
from iadg.media.pages import shown_in_heif, shown_pages
from iadg.media.sources import (
    HEIF_SIGNATURE,
    LIMITS,
    PICTURE_SIGNATURE,
    SIGNATURE_BYTES,
    Encoded,
    Limits,
    MediaError,
    TooLargeError,
    check_pixels,
    mistaken_text,
    opened,
)
from iadg.media.videos import Frame

Picture = Encoded | Image.Image | np.ndarray

# Pillow's formats and their plugins. It has many more, some of which start other programs.
_PLUGINS = {name.upper(): name for name in ("Png", "WebP", "Bmp", "Gif", "Ppm", "Tiff", "Avif")}
_PLUGINS["JPEG2000"] = "Jpeg2K"
_UNKNOWN = "not a readable JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC, AVIF, PPM or JPEG 2000 picture"
# Uncompressed 16-bit RGBA, and room for metadata.
_MAX_BYTES_A_PIXEL, _SPARE_BYTES = 8, 2**26


def read_pictures(source: Picture, limits: Limits = LIMITS) -> Generator[Frame]:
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
            yield from _from_callers_image(source, limits)
    else:
        with opened(source) as file, _decoding():
            yield from _from_content(_content(file, limits), limits)


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except Image.DecompressionBombError:
        raise TooLargeError("the picture has more pixels than Pillow's limit for its format") from None
    except Exception as error:  # Pillow's decoders raise all kinds on damaged files
        raise MediaError(f"damaged picture ({' '.join(str(error).split())[:200]})") from None


def _content(file: BinaryIO, limits: Limits) -> bytes:
    """Reads the whole file first, since some decoders swallow the errors and interrupts of a read."""
    signature = file.read(SIGNATURE_BYTES)
    if not PICTURE_SIGNATURE.match(signature):
        raise MediaError(mistaken_text(signature.decode("latin-1")) or _UNKNOWN)
    file.seek(0, io.SEEK_END)
    if file.tell() > (limit := _MAX_BYTES_A_PIXEL * limits.pixels + _SPARE_BYTES):
        raise TooLargeError(f"the picture is over the limit of {limit / 1e6:,.0f} MB")
    file.seek(0)
    return file.read()


def _from_content(content: bytes, limits: Limits) -> Iterator[tuple[float, np.ndarray]]:
    if content.startswith(jpegs.SIGNATURE):
        yield 0.0, jpegs.read_jpeg(content, limits)
        return
    seconds = 0.0
    for page in _pages(content, limits):
        yield from ((seconds, pixels) for pixels in _from_image(page, limits))
        seconds += page.info.get("duration", 0) / 1000


def _pages(content: bytes, limits: Limits) -> Iterator[Image.Image]:
    # The first box lists the standards that the file follows.
    if HEIF_SIGNATURE.match(content) and b"avi" not in content[: int.from_bytes(content[:4])]:
        return shown_in_heif(content, limits)
    file = Content(content)
    image = _open_image(file)
    pages = shown_pages(image, limits)
    check_whole(image, file)
    return pages


def _open_image(file: BinaryIO) -> Image.Image:
    """`Image.open` without its limit on pixels, which is global and refuses large photos."""
    signature = file.read(SIGNATURE_BYTES)
    file.seek(0)
    for name, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        open_as, accepts = Image.OPEN[name]
        if accepts and accepts(signature) is True:
            try:
                return open_as(file, "")
            except SyntaxError as error:
                raise MediaError(
                    f"damaged picture, or a kind of {name} that cannot be read ({error})"
                ) from None
    raise MediaError(_UNKNOWN)


def _from_callers_image(image: Image.Image, limits: Limits) -> Iterator[tuple[float, np.ndarray]]:
    """An image fresh from `Image.open` stands for its whole file, and is left as it is."""
    file = getattr(image, "fp", None)
    # Loading lets go of the file, except for a compressed TIFF.
    loaded = file is None or (image.format == "TIFF" and not getattr(image, "tile", None))
    moved = image.format != "HEIF" and image.tell() > 0  # a HEIF opens at its primary image
    if file and not loaded and not moved and image.format in ("JPEG", "MPO", "HEIF", *_PLUGINS):
        position = file.tell()
        file.seek(0)
        content = _content(file, limits)
        file.seek(position)
        views = _from_content(content, limits)
        if image.format not in ("JPEG", "MPO") or not getattr(image, "decoderconfig", None):
            yield from views
            return
        next(views)  # the caller asked for a smaller draft, so the file is only checked
    yield from ((0.0, pixels) for pixels in _from_image(image, limits))


def _from_image(image: Image.Image, limits: Limits) -> Iterator[np.ndarray]:
    check_pixels(*image.size, limits.pixels)
    if 0 in image.size:
        raise MediaError("the picture has no pixels")
    if image.mode == "F":
        raise MediaError("floating-point pixels have no fixed range; save the picture with 8 or 16 bits")
    # Loading turns a TIFF upright and drops its tag, so the tag is read afterwards.
    image.load()
    matrix = stated_matrix(image)
    return (upright(pixels, matrix) for pixels in rgb_views(image))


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
