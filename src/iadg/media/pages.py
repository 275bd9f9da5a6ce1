"""Which of a picture file's images a viewer would show: its pages, or the frames of its animation."""

from collections.abc import Iterator
from contextlib import suppress
from math import prod

from PIL import ExifTags, Image

from iadg.media.sources import Limits, MediaError, TooLargeError, check_pixels

_TOTAL_PIXELS_FACTOR = 4
# The bits of a TIFF's NewSubfileType. That for a depth map is from DNG.
_SMALLER_COPY, _MASK, _DEPTH_MAP = 1, 4, 8


def shown_pages(image: Image.Image, limits: Limits) -> Iterator[Image.Image]:
    """Moves `image` to each in turn. A file that is past the limits is refused at the call."""
    check_pixels(*image.size, limits.pixels)
    count = getattr(image, "n_frames", 1)
    _check_count(count, limits)
    frames = dict.fromkeys(range(count), image.width * image.height)
    areas = _tiff_areas(image, count) if image.format == "TIFF" else frames
    _check_total(sum(areas.values()), limits)

    def page(number: int) -> Image.Image:
        image.seek(number)
        return image

    return map(page, areas)


def shown_in_heif(content: bytes, limits: Limits) -> Iterator[Image.Image]:
    """The primary image first. libheif lists no thumbnails, depth maps or other auxiliary images."""
    # Not through its Pillow plugin, which can be set to give a black picture in place of an error.
    from pillow_heif import open_heif

    images = sorted(open_heif(content), key=lambda image: not image.info["primary"])
    if not images:
        raise MediaError("the file holds no picture")
    _check_count(len(images), limits)
    for image in images:
        check_pixels(*image.size, limits.pixels)
    _check_total(sum(prod(image.size) for image in images), limits)
    while images:
        yield images.pop(0).to_pillow()  # each would keep its pixels


def _check_count(count: int, limits: Limits) -> None:
    if count > limits.images:
        raise TooLargeError(f"{count} pages or frames is over the limit of {limits.images}")


def _check_total(pixels: int, limits: Limits) -> None:
    if pixels > (limit := _TOTAL_PIXELS_FACTOR * limits.pixels):
        raise TooLargeError(f"the pages or frames are over the limit of {limit / 1e6:g} megapixels in all")


def _tiff_areas(tiff: Image.Image, count: int) -> dict[int, int]:
    areas, copies = {}, set()
    for number in range(count):
        with suppress(SyntaxError):  # Pillow has no mode for a mask, but has read its tags by then
            tiff.seek(number)
        tags = tiff.tag_v2  # type: ignore[attr-defined]
        kind = tags.get(ExifTags.Base.NewSubfileType, 0)
        if number == 0 or not kind & (_MASK | _DEPTH_MAP):
            areas[number] = tags[ExifTags.Base.ImageWidth] * tags[ExifTags.Base.ImageLength]
        if kind & _SMALLER_COPY or tags.get(ExifTags.Base.SubfileType) == 2:
            copies.add(number)
    largest = max(areas.values())
    return {number: area for number, area in areas.items() if number not in copies or area == largest}
