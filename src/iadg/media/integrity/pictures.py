"""Whether a picture file has lost a part, in the formats where Pillow can pass over that.

It passes over more once any code in the process has set `ImageFile.LOAD_TRUNCATED_IMAGES`.
"""

import io
import struct
import zlib
from collections.abc import Iterator

from PIL import Image

from iadg.media.sources import MediaError

LOST = "damaged picture (a part of it is missing)"
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_INFLATE_BYTES = 2**14  # at most 17 MB once inflated


class Content(io.BytesIO):
    """A file in memory. Once `must_last` is set, to read at its end is an error."""

    must_last = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if self.must_last and not data and self.tell() >= len(self.getvalue()):
            raise MediaError(LOST)
        return data


def check_whole(image: Image.Image, file: Content) -> None:
    """`image` was opened from `file`, and is not yet loaded."""
    content = file.getvalue()
    try:
        match image.format:
            case "PNG":
                whole = _png_is_plainly_whole(content, image) or _png_inflates_in_full(content, image)
            case "GIF":
                whole = _gif_is_whole(content)
            case "JPEG2000":
                whole = _jpeg_2000_is_whole(content)
            case _:
                whole = True
    except IndexError, ValueError, struct.error, zlib.error:
        whole = False
    if not whole:
        raise MediaError(LOST)
    file.must_last = any(tile.codec_name == "raw" for tile in getattr(image, "tile", ()))


def _png_is_plainly_whole(content: bytes, image: Image.Image) -> bool:
    """Spares inflating it twice. Pillow leaves blank the rows that it got no data for."""
    if getattr(image, "is_animated", False):
        return False
    # Two, since an interlaced picture gets its odd rows last.
    rows = [image.crop((0, y, image.width, y + 1)) for y in (image.height - 2, image.height - 1)]
    intact = all(zlib.crc32(body, zlib.crc32(kind)) == crc for kind, body, crc in _png_chunks(content))
    return intact and all(row.getbbox(alpha_only=False) for row in rows)


def _png_inflates_in_full(content: bytes, image: Image.Image) -> bool:
    bits, frames = content[24] * _PNG_CHANNELS[content[25]], 0
    for width, height, data in _png_frames(content, *image.size):
        frames += 1
        if frames > getattr(image, "n_frames", 1) or width > image.width or height > image.height:
            return False
        inflater, missing = zlib.decompressobj(), height * (1 + -(-width * bits // 8))
        for start in range(0, len(data), _INFLATE_BYTES):
            missing -= len(inflater.decompress(data[start : start + _INFLATE_BYTES]))
            if missing < -4 * height - 2**16 or inflater.eof:  # interlacing takes a little more
                break
        if missing > 0 or not inflater.eof:
            return False
    return frames == getattr(image, "n_frames", 1)


def _png_frames(content: bytes, width: int, height: int) -> Iterator[tuple[int, int, bytearray]]:
    data, animated = bytearray(), False
    for kind, body, _ in _png_chunks(content):
        animated = animated or kind == b"acTL"
        if kind == b"IDAT" or (kind == b"fdAT" and animated):
            data += body[4:] if kind == b"fdAT" else body
        elif kind == b"fcTL" and animated:
            if data:
                yield width, height, data
            data, (width, height) = bytearray(), struct.unpack_from(">II", body, 4)
    yield width, height, data


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """Each one's kind, body and checksum."""
    at = 8
    while at + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind == b"IEND":
            return
        start, at = at + 8, at + 12 + length
        yield kind, memoryview(content)[start : at - 4], int.from_bytes(content[at - 4 : at])


def _gif_is_whole(content: bytes) -> bool:
    """Its blocks must lead to the trailer, since nothing else says how many frames it has."""

    def palette_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at = 13 + palette_bytes(content[10])
    while content[at] != ord(";"):
        if content[at] == ord(","):  # a frame
            at += 11 + palette_bytes(content[at + 9])
        elif content[at] == ord("!"):  # an extension
            at += 2
        elif content[at] != 0:  # some encoders end a block twice
            return False
        while content[at]:
            at += 1 + content[at]
        at += 1
    return True


def _jpeg_2000_is_whole(content: bytes) -> bool:
    """Every tile must be there, and their stated lengths must lead to the end marker."""
    at = 0
    while content[at : at + 2] != b"\xff\x4f":  # the boxes of a JP2 file, up to its codestream
        length, kind = struct.unpack_from(">I4s", content, at)
        header = 16 if length == 1 else 8
        at += header if kind == b"jp2c" else max(length, header)
    right, bottom, _, _, width, height, left, top = struct.unpack_from(">8I", content, at + 8)
    tiles, at = set(), at + 2
    while content[at : at + 2] != b"\xff\xd9":
        marker, length = struct.unpack_from(">HH", content, at)
        if marker == 0xFF90:
            tile, length = struct.unpack_from(">HI", content, at + 4)
            tiles.add(tile)
            at = at + length if length else content.index(b"\xff\xd9", at)  # 0 stands for all the rest
        elif marker > 0xFF00 and not tiles:
            at += 2 + length
        else:
            return False
    return len(tiles) == -(-(right - left) // width) * -(-(bottom - top) // height)
