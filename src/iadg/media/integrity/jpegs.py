"""A JPEG's pixels, unless it has lost a part.

libjpeg fills in what is missing and only warns, as it also does for the harmless quirks of many cameras.
"""

import re
import struct
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from iadg.media.colours import rgb_views
from iadg.media.integrity.pictures import LOST
from iadg.media.orientation import Matrix, stated_matrix, upright
from iadg.media.sources import Limits, MediaError, TooLargeError, check_pixels

SIGNATURE = b"\xff\xd8\xff"
# Encoders write about ten. Each is a pass over the whole picture, and may take only a few bytes.
_MAX_SCANS = 500
_MAX_SEGMENTS = 50_000

_SCAN, _END, _RESTART_INTERVAL, _METADATA = 0xDA, 0xD9, 0xDD, 0xE1
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_FRAMES = {0xC2, 0xCA}
_LOSSLESS_FRAME = 0xC3
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
# By the number of components: Pillow's mode, and how it is stored.
_MODES = {1: ("L", "L"), 3: ("RGB", "RGB"), 4: ("CMYK", "CMYK;I")}
_FILLER = bytes(range(0x35, 0xF5, 3))


class _Segment(NamedTuple):
    marker: int
    body: bytes
    coded: memoryview
    """The compressed pixels that follow a scan's header."""


class _Layout(NamedTuple):
    marker: int
    size: tuple[int, int]
    sampling: list[tuple[int, int, int]]
    """Each component's name, and its blocks across and down in one coded unit."""


def read_jpeg(content: bytes, limits: Limits) -> np.ndarray:
    """The primary image, upright. Those that follow it are gain maps, depth maps and previews."""
    segments = list(_segments(content))
    layout = _layout(segments)
    check_pixels(*layout.size, limits.pixels)
    _check_scans(segments, layout)
    try:
        pixels = _decode_strictly(content, layout)
    except ValueError:
        pixels = _decode_with_quirks(segments, layout)
    return upright(pixels, _matrix(segments))


def _matrix(segments: list[_Segment]) -> Matrix:
    tags = Image.Image()
    for marker, body, _ in segments:
        if marker == _METADATA and body.startswith(b"Exif\0\0"):
            tags.info.setdefault("exif", body)
        elif marker == _METADATA and body.startswith(_XMP):
            tags.info["xmp"] = body.removeprefix(_XMP)
    return stated_matrix(tags)


def _segments(content: bytes) -> Iterator[_Segment]:
    found, scans = _MARKER.search(content), 0
    for _ in range(_MAX_SEGMENTS):
        if not found or found[0][1] == _END:
            return
        marker, start = found[0][1], found.end()
        end = start + max(int.from_bytes(content[start : start + 2]), 2)
        found = _MARKER.search(content, end)
        coded_end = end if marker != _SCAN else found.start() if found else len(content)
        scans += marker == _SCAN
        if scans > _MAX_SCANS:
            raise TooLargeError(f"the JPEG has more than the limit of {_MAX_SCANS} scans")
        yield _Segment(marker, content[start + 2 : end], memoryview(content)[end:coded_end])
    raise TooLargeError(f"the JPEG has more than the limit of {_MAX_SEGMENTS:,} segments")


def _layout(segments: list[_Segment]) -> _Layout:
    frames = [segment for segment in segments if segment.marker in _FRAMES]
    if len(frames) != 1:
        raise MediaError(LOST)
    marker, body, _ = frames[0]
    bits, height, width = struct.unpack_from(">BHH", body)
    sampling = [(name, *divmod(blocks, 16)) for name, blocks, _ in struct.iter_unpack("BBB", body[6:])]
    if bits != 8 or len(sampling) not in _MODES or not width * height:
        raise MediaError("not a readable JPEG: only 8-bit grey, colour and CMYK of a stated size are read")
    return _Layout(marker, (width, height), sampling)


def _check_scans(segments: list[_Segment], layout: _Layout) -> None:
    """A whole scan or restart interval can go missing without a warning from libjpeg."""
    # For each component and coefficient, how many low bits are still to come.
    to_come = {name: np.full(64, -1) for name, _, _ in layout.sampling}
    interval = 0
    for marker, body, coded in segments:
        if marker == _RESTART_INTERVAL:
            interval = int.from_bytes(body)
        if marker != _SCAN:
            continue
        names = body[1:-3:2]
        first, last, bits = body[-3:] if layout.marker in _PROGRESSIVE_FRAMES else (0, 63, 0)
        before, after = divmod(bits, 16)
        for name in names:
            if name not in to_come or (before and (to_come[name][first : last + 1] != before).any()):
                raise MediaError(LOST)
            to_come[name][first : last + 1] = after
        if interval:
            runs, needed = len(_RESTART.findall(coded)) + 1, -(-_coded_units(layout, names) // interval)
            if runs < needed:
                raise MediaError(LOST)
    if any(bits.any() for bits in to_come.values()):
        raise MediaError(LOST)


def _coded_units(layout: _Layout, names: bytes) -> int:
    """In a scan of these components. The unit of a scan of one is a single block."""
    own = next(blocks for name, *blocks in layout.sampling if name == names[0]) if len(names) == 1 else (1, 1)
    _, *most = np.max(layout.sampling, axis=0)
    return int(np.ceil(np.multiply(layout.size, own) / np.multiply(most, 8)).prod())


def _decode_strictly(content: bytes, layout: _Layout) -> np.ndarray:
    """Gives the same pixels as Pillow, faster. Raises ValueError with libjpeg's first warning."""
    if len(layout.sampling) < 4:
        return simplejpeg.decode_jpeg(content)
    inks = simplejpeg.decode_jpeg(content, "CMYK")
    return next(rgb_views(Image.frombytes("CMYK", layout.size, inks.data, "raw", "CMYK;I")))


def _decode_with_quirks(segments: list[_Segment], layout: _Layout) -> np.ndarray:
    tidy = _joined(segments, layout)
    try:
        return _decode_strictly(tidy, layout)
    except ValueError as warning:
        if _tells_of_loss(str(warning), segments):
            raise MediaError(LOST) from None
    # The first warning hides the others. But only a decoder that runs out of data reads what is put after it.
    pixels = _decode_leniently(tidy, layout)
    if not np.array_equal(pixels, _decode_leniently(_joined(segments, layout, _FILLER), layout)):
        raise MediaError(LOST)
    return pixels


def _tells_of_loss(warning: str, segments: list[_Segment]) -> bool:
    unused = re.search(r"(\d+) extraneous bytes", warning)
    if not unused:
        return warning.startswith(("Corrupt", "Premature"))
    # Webcams leave a few stray bytes, or pad. Data is also left over if an overwritten part took its place.
    coded = b"".join(segment.coded for segment in segments)
    unpadded = coded.rstrip(coded[-1:] + b"\0\xff")
    strays = int(unused[1]) - (len(coded) - len(unpadded))
    return strays > max(64, len(unpadded) // 32) or bytes(128) in unpadded


def _joined(segments: list[_Segment], layout: _Layout, filler: bytes = b"") -> bytes:
    """The JPEG without its metadata or the quirks in its headers, with `filler` after each run of data."""
    parts = [SIGNATURE[:2]]
    for marker, body, coded in segments:
        if marker >= 0xE0 and not body.startswith((b"JFIF", b"Adobe")):  # those two name the colour space
            continue
        if marker == _SCAN and layout.marker not in (*_PROGRESSIVE_FRAMES, _LOSSLESS_FRAME):
            body = body[:-3] + bytes([0, 63, 0])  # some phones leave these at zero
        parts += [struct.pack(">BBH", 0xFF, marker, len(body) + 2), body]
        if marker == _SCAN:
            # Any marker may have spare bytes of 0xFF before it.
            runs = [run.rstrip(b"\xff") + filler for run in _RESTART.split(coded)]
            parts += chain(*zip_longest(runs, _RESTART.findall(coded), fillvalue=b""))
    return b"".join([*parts, bytes([0xFF, _END])])


def _decode_leniently(content: bytes, layout: _Layout) -> np.ndarray:
    # Unlike Image.open, this has no global limit on pixels, and no global switch that lets errors pass.
    mode, stored = _MODES[len(layout.sampling)]
    return next(rgb_views(Image.frombytes(mode, layout.size, content, "jpeg", stored, "")))
