"""Whether a video file's parts follow each other to its end, as their sizes say.

FFmpeg passes over a cut or a hole in silence, so each container's outer layer is walked here.
"""

import io
import re
from collections.abc import Callable
from typing import NamedTuple

from iadg.media.safe_file import Readable

CUT = "the file is cut short"
BROKEN = "part of the file is broken"

_HEAD_BYTES = 16
_NAME = re.compile(rb"[ -~\xa9]{4}")
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
# The header, and what RFC 9559 allows directly inside a segment or a cluster.
_MATROSKA_ID = re.compile(
    rb"\x1a\x45\xdf\xa3|\x18\x53\x80\x67|\x1f\x43\xb6\x75|\x11\x4d\x9b\x74|\x15\x49\xa9\x66|\x16\x54\xae\x6b|"
    rb"\x1c\x53\xbb\x6b|\x19\x41\xa4\x69|\x10\x43\xa7\x70|\x12\x54\xc3\x67|\x58\x54|"
    rb"[\xa0\xa3\xa7\xab\xaf\xbf\xe7\xec]"
)
_TRANSPORT_SYNC = b"G"
# The length of a packet, and how many of its bytes come before the sync byte.
_TRANSPORT_PACKETS = ((188, 0), (192, 4), (204, 0))


class _Part(NamedTuple):
    name: bytes
    length: int
    step: int
    """To the next part, which may lie inside this one."""


def framing_fault(file: Readable, container: str, packets: int) -> str | None:
    """`container` is FFmpeg's name for the format. Raw video has no framing to check."""
    size = file.seek(0, io.SEEK_END)
    if container == "mpegts":
        return _transport_fault(file, size)
    read_part = _PART_READERS.get(container)
    if read_part is None:
        return None
    position, stated_end, fragmented, name = 0, 0, False, b""
    # No whole file has more parts than this, and a crafted one must not keep us walking.
    for _ in range(8 * packets + 1_000_000):
        if position >= size:
            return CUT if name == b"moof" else None
        file.seek(position)
        part = read_part(file.read(_HEAD_BYTES).ljust(_HEAD_BYTES, b"\0"), size - position)
        # Cameras append data of their own, after the stated end or to an MP4 that lists all its frames.
        may_trail = not fragmented if container == "mov" else 0 < stated_end <= position
        if part is None:
            return None if may_trail else BROKEN
        name = part.name
        if position + part.length > size:
            return None if may_trail and name not in (b"mdat", b"moov", b"RIFF") else CUT
        if name in (_SEGMENT, b"RIFF") and part.length > part.step:
            stated_end = position + part.length
        fragmented = fragmented or name == b"mvex"
        position += part.step
    return BROKEN


def _mp4_box(head: bytes, left: int) -> _Part | None:
    name, length = head[4:8], int.from_bytes(head[:4])
    length = {0: left, 1: int.from_bytes(head[8:])}.get(length, length)
    if length < 8 or not _NAME.match(name):
        return None
    return _Part(name, length, 8 if name == b"moov" else length)


def _matroska_element(head: bytes, _: int) -> _Part | None:
    found = _MATROSKA_ID.match(head)
    if not found or not head[found.end()]:
        return None
    width = 9 - head[found.end()].bit_length()
    header, unknown = found.end() + width, 2 ** (7 * width) - 1
    content = int.from_bytes(head[found.end() : header]) & unknown
    length = header if content == unknown else header + content
    return _Part(found[0], length, header if found[0] in (_SEGMENT, _CLUSTER) else length)


def _avi_chunk(head: bytes, _: int) -> _Part | None:
    name, content = head[:4], int.from_bytes(head[4:8], "little")
    if not _NAME.match(name):
        return None
    if name == b"RIFF" or (name == b"LIST" and head[8:12] in (b"movi", b"rec ")):
        return _Part(name, 12 if content == 2**32 - 1 else 8 + content, 12)
    return _Part(name, 8 + content, 8 + content + content % 2)


def _flv_tag(head: bytes, _: int) -> _Part | None:
    if head.startswith(b"FLV"):
        length = int.from_bytes(head[5:9]) + 4
    elif head[0] in (8, 9, 18) and not any(head[8:11]):
        length = 11 + int.from_bytes(head[1:4]) + 4
    else:
        return None
    return _Part(head[:1], length, length)


def _program_packet(head: bytes, _: int) -> _Part | None:
    if not head.startswith(b"\0\0\1") or head[3] < 0xB9:
        return None
    pack_header = 14 + head[13] % 8 if head[4] >> 6 == 1 else 12
    length = {0xB9: 4, 0xBA: pack_header}.get(head[3], 6 + int.from_bytes(head[4:6]))
    return _Part(head[:4], length, length)


_PART_READERS: dict[str, Callable[[bytes, int], _Part | None]] = {
    "mov": _mp4_box,
    "matroska": _matroska_element,
    "avi": _avi_chunk,
    "flv": _flv_tag,
    "mpeg": _program_packet,
}


def _transport_fault(file: Readable, size: int) -> str | None:
    file.seek(0)
    head = file.read(2048)
    for length, lead in _TRANSPORT_PACKETS:
        # A recording may begin in the middle of a packet.
        for first in range(min(length, len(head))):
            if not head[first::length].strip(_TRANSPORT_SYNC):
                for position in range(first, size, 1024 * length):
                    file.seek(position)
                    if file.read(1024 * length)[::length].strip(_TRANSPORT_SYNC):
                        return BROKEN
                return CUT if (size - first + lead) % length else None
    return BROKEN
