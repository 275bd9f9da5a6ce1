"""Which of a picture file's images a viewer would show: its pages, or the frames of its animation."""

from collections.abc import Iterator

from PIL import ExifTags, Image

from iadg.media.sources import Limits, TooLargeError

_TOTAL_PIXELS_FACTOR = 4
# The bits of a TIFF's NewSubfileType that mark a smaller copy, a mask and (from DNG) a depth map.
_NOT_A_PAGE = 0b1101
_SMALLER_COPY = 2  # in the older SubfileType


def shown_pages(image: Image.Image, limits: Limits) -> Iterator[Image.Image]:
    """Moves `image` to each in turn, the primary first. libheif lists no thumbnails or auxiliary images."""
    count, primary = getattr(image, "n_frames", 1), image.tell()
    if count > limits.images:
        raise TooLargeError(f"{count} pages or frames is over the limit of {limits.images}")
    numbers = sorted(range(count), key=lambda number: number != primary)
    if image.format == "TIFF":
        numbers = [number for number in numbers if _is_page(image, number)] or numbers
    # An animation's frames all have its size. Pages have their own, and are counted as they come.
    if image.format not in ("TIFF", "HEIF"):
        _check_total(count * image.width * image.height, limits)
    total = 0
    for number in numbers:
        image.seek(number)
        total += image.width * image.height
        _check_total(total, limits)
        yield image


def _is_page(tiff: Image.Image, number: int) -> bool:
    tiff.seek(number)
    tags = tiff.getexif()
    kind, older_kind = tags.get(ExifTags.Base.NewSubfileType, 0), tags.get(ExifTags.Base.SubfileType)
    return not kind & _NOT_A_PAGE and older_kind != _SMALLER_COPY


def _check_total(pixels: int, limits: Limits) -> None:
    limit = _TOTAL_PIXELS_FACTOR * limits.pixels
    if pixels > limit:
        raise TooLargeError(f"the pages or frames are over the limit of {limit / 1e6:g} megapixels in all")
