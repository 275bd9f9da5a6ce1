"""What counts as a picture or a video, how large it may be, and how it is opened."""

import errno
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO

from iadg.errors import IadgError, UsageError
from iadg.files import StrPath

Encoded = StrPath | bytes | bytearray | memoryview | BinaryIO

PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".heic", ".heif", ".avif", ".ppm", ".pgm", ".pnm", ".jp2", ".j2k"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".flv", ".ts", ".mts", ".m2ts"}
    | {".mpg", ".mpeg", ".h264", ".264", ".h265", ".265", ".hevc"}
)

SIGNATURE_BYTES = 2048
# HEIF and AVIF pictures share MP4's container. A HEIF sequence (brands msf1, hevc) counts as a video.
HEIF_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|mif[12]|avi[fs])", re.DOTALL)
PICTURE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM|RIFF....WEBP|II[*+]\0|MM\0[*+]|P[1-6]\s|....jP  |\xff\x4f\xff\x51|"
    + HEIF_SIGNATURE.pattern,
    re.DOTALL,
)
_VIDEO_SIGNATURE = re.compile(
    rb"""\x1a\x45\xdf\xa3 | RIFF....AVI[ ] | ....(ftyp|moov|mdat|wide|free|skip) | FLV\x01
    | \0{2,}\x01  # the start code of raw H.264, raw HEVC and MPEG-PS
    | .{0,191}?G((.{187}G){4}|(.{191}G){4})  # MPEG-TS, which a recording may enter in mid-packet
    """,
    re.DOTALL | re.VERBOSE,
)
_URL = re.compile(r"\s*(https?|ftp|file|rtsp|s3|gs):/", re.IGNORECASE)
_DATA_URL = re.compile(r"\s*data:[\w/+.-]*[;,]", re.IGNORECASE)
# Longer than a name without a suffix is likely to be, or starting as a JPEG, PNG, GIF or WebP does.
_BASE64 = re.compile(r"""(b?['"])?(/9j/|iVBORw0K|R0lGOD|UklGR|[\w+/=\r\n-]{300})""", re.ASCII)
_MAX_NAME_LENGTH = 300
_NO_SUCH_NAME = (errno.ENOENT, errno.ENAMETOOLONG, errno.EINVAL)


class MediaError(IadgError):
    """A picture or video cannot be read."""


class TooLargeError(MediaError):
    """A picture or video is past one of the `Limits`."""


@dataclass(frozen=True)
class Limits:
    pixels: int = 210_000_000
    """Of a picture or a video frame. The images of one picture file may have four times as many in all."""
    seconds: float = 4 * 3600
    """Of a video."""
    images: int = 1000
    """Pages or frames in one picture file."""


LIMITS = Limits()


def check_pixels(width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise TooLargeError(f"{width}×{height} pixels is over the limit of {limit / 1e6:g} megapixels")


def is_video(path: StrPath) -> bool:
    return PurePath(path).suffix.lower() in VIDEO_SUFFIXES


def is_media(name: StrPath, folder: StrPath = "") -> bool:
    """Whether a file is named like a picture or video. Hidden files, such as macOS's `._*`, are not.

    Nor is TypeScript, which shares two suffixes with MPEG-TS. To tell, the file is looked for in `folder`.
    """
    stem, suffix = os.path.splitext(os.path.basename(name))  # noqa: PTH119, PTH122 (5× faster than pathlib)
    suffix = suffix.lower()
    if stem.startswith(".") or (suffix in (".ts", ".mts") and _is_text(Path(folder, name))):
        return False
    return suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES


def _is_text(path: Path) -> bool:
    """A file that is empty or unreadable may be a failed recording, which must be reported."""
    try:
        with opened(path) as file:
            start = file.read(SIGNATURE_BYTES)
    except MediaError:
        return False
    # Neither control codes nor 0xFF, with which MPEG-TS pads, occur in text.
    return not re.search(rb"[\x00-\x08\x0e-\x1a\xff]", start)


def holds_video(source: Encoded) -> bool:
    """Whether the content is a video, whatever the file's name says."""
    with opened(source) as file:
        signature = file.read(SIGNATURE_BYTES)
    return bool(_VIDEO_SIGNATURE.match(signature)) and not PICTURE_SIGNATURE.match(signature)


def named(source: object, cause: object) -> str:
    if not isinstance(source, str | os.PathLike):
        return str(cause)
    name = os.fspath(source)
    return f"{name if len(name) <= _MAX_NAME_LENGTH else f'{name[:60]}…{name[-60:]}'}: {cause}"


def mistaken_text(text: str) -> str | None:
    """What to pass instead, if the text is a common stand-in for a picture."""
    if _DATA_URL.match(text):
        return "this looks like a data URL; pass the bytes, base64.b64decode(url.partition(',')[2])"
    if _URL.match(text):
        return "this looks like a URL, and iadg downloads nothing; pass the file's bytes or its path"
    if _BASE64.match(text):
        return "this looks like base64 text; pass the bytes, base64.b64decode(text)"
    return None


@contextmanager
def opened(source: Encoded) -> Iterator[BinaryIO]:
    """The content from its start. A failure inside the block comes out as a MediaError naming the file."""
    try:
        with _as_file(source) as file:
            file.seek(0)
            if not file.read(1):
                raise MediaError("the file is empty")
            file.seek(0)
            yield file
    except MediaError as error:
        raise type(error)(named(source, error)) from None
    except OSError as error:
        no_file = isinstance(source, str | os.PathLike) and error.errno in _NO_SUCH_NAME
        advice = no_file and mistaken_text(str(source))  # without the text, which may hold a secret
        raise MediaError(advice or named(source, error.strerror or error)) from None


@contextmanager
def _as_file(source: Encoded) -> Iterator[BinaryIO]:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if "\0" in str(path):
            raise UsageError("the path holds a null character; pass a file's content as bytes, not as text")
        # Opening a pipe would wait for a writer forever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise MediaError("not a regular file")
        with path.open("rb") as file:
            yield file
    elif isinstance(source, bytes | bytearray | memoryview):
        yield io.BytesIO(source)
    elif isinstance(source, io.TextIOBase):
        raise UsageError('the file is open as text; open it with "rb"')
    elif hasattr(source, "read"):
        yield source
    else:
        raise UsageError(f"expected a path, bytes, a PIL image or a uint8 array, not {type(source).__name__}")
