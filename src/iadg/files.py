"""Writing without losing anything: whole files, in folders that are ours."""

import hashlib
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from iadg.errors import IadgError, UsageError

if sys.platform != "win32":
    import fcntl

StrPath = str | os.PathLike[str]

PREPARED_MARKER = ".iadg-prepare"
"""Marks a folder that `prepare` wrote, so that other commands don't take its faces for the user's own."""

# Of the digits, the first 16 stand for the destination's name, and the rest for one attempt to write it.
_PART_FILE = re.compile(r"\.[0-9a-f]{32}\.part(\..*)?")


def as_list(given: object) -> list[Any]:
    """One name, path or number stands for a list of it."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden part file, which takes the place of `path` only once it is fully written.

    A file that is replaced keeps its permissions, and until then only the writer can read the new content.
    Part files that killed writers of `path` left behind are removed first.

    Raises:
        OSError: The file cannot be written. The error names `path`, which is left as it was.
    """
    if _PART_FILE.fullmatch(path.name):  # a caller further up is already replacing a file
        yield path
        return
    prefix = f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}"
    scratch = path.with_name(f"{prefix}{secrets.token_hex(8)}.part{path.suffix}")
    _remove_abandoned(path.parent, lambda name: name.startswith(prefix))
    with naming_errors(path, scratch):
        scratch.touch(0o600 if path.is_file() else 0o666)
        try:
            with _locked(scratch):
                yield scratch
                if path.is_file():
                    _copy_permissions(path, scratch)
                scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def naming_errors(path: Path, scratch: Path | None = None) -> Iterator[None]:
    """Puts `path` in an OSError that names no file, as that of a full disk doesn't, or names `scratch`."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename is not None and str(error.filename) != str(scratch)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def _locked(part: Path) -> Iterator[bool]:
    """Yields whether no other writer holds the part file. The system frees a killed process's lock."""
    if sys.platform == "win32":  # Windows itself refuses to remove a file that is being written
        yield True
        return
    with part.open("r+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_ours = True
        except OSError:  # held by another writer, or this file system has no locks
            is_ours = False
        yield is_ours


def _remove_abandoned(folder: Path, wanted: Callable[[str], bool]) -> None:
    with suppress(OSError):
        for name in filter(_PART_FILE.fullmatch, filter(wanted, os.listdir(folder))):  # noqa: PTH208 (faster)
            with suppress(OSError), _locked(folder / name) as is_abandoned:
                if is_abandoned:
                    (folder / name).unlink()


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


def remove_scratch(folder: Path) -> None:
    """Removes the part files that killed writers left in the folder."""
    _remove_abandoned(folder, lambda _: True)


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
        remove_scratch(folder)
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
