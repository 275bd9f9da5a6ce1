"""Writing without losing anything: whole files, in folders that are ours."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from iadg.errors import IadgError, UsageError

StrPath = str | os.PathLike[str]

PREPARED_MARKER = ".iadg-prepare"
"""What `output_folder` leaves for `prepare`, by which other commands know its faces from the user's own."""


def as_list(given: object) -> list[Any]:
    """One name, path or number stands for a list of it."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` only once it is fully written.

    A file that is replaced keeps its permissions, and until then only the writer can read the new content.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        if path.is_file():
            scratch.touch(0o600)
        yield scratch
        if path.is_file():
            _copy_permissions(path, scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    if hasattr(os, "chown"):
        # One at a time, since a user may be allowed to set the group and not the owner.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    # Some file systems have no permissions to set.
    with suppress(OSError):
        if new.stat().st_gid == status.st_gid:
            shutil.copystat(old, new)  # unlike copymode, it brings an access control list along
        else:
            # Another group gets only what everybody had.
            new.chmod(status.st_mode & (0o707 | (status.st_mode & 0o7) << 3))
    os.utime(new)


def remove_scratch(folder: Path, suffix: str = ".*") -> None:
    """What `replacing` leaves when it is killed. The caller holds the folder."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.part{suffix}"):
        path.unlink()


def write_whole(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def output_folder(path: StrPath, command: str, writes: tuple[str, ...]) -> Iterator[Path]:
    """Holds a folder for `command`, which will write the names (or glob patterns) in `writes`.

    A marker file tells the command's earlier output, which it may replace, from files of the same name
    that somebody else wrote. A lock keeps a second command out.
    """
    from filelock import FileLock, Timeout

    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; name a folder to write to")
    marker = folder / f".iadg-{command}"
    if not marker.exists():
        for taken in (found for pattern in writes for found in folder.glob(pattern)):
            raise UsageError(f"{taken} was not written by `iadg {command}`; choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        marker.touch()
    lock = FileLock(f"{marker}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise IadgError(f"{folder} is in use by another `iadg {command}`") from None
    try:
        yield folder
    finally:
        lock.release()


def check_format(path: StrPath, found: int, newest: int) -> None:
    """Earlier formats still open, and a later one is refused before any of it is misread."""
    if found > newest:
        raise IadgError(f"{path} has format {found}, newer than this iadg reads: upgrade iadg")


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("IADG_CACHE") or user_cache_path("iadg"))
