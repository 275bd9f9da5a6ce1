"""Where raw data is prepared on the fly: one store for each dataset path."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from iadg.files import cache_folder, write_whole
from iadg.runtime import compiled_folder

log = logging.getLogger(__name__)

_SOURCE = ".iadg-source"


class CacheEntry(NamedTuple):
    folder: Path
    source: str
    size: int


@contextmanager
def cached_store(data: Path) -> Iterator[Path]:
    """The folder for `data`, held against other commands."""
    source = os.fsencode(data.resolve())
    folder = cache_folder() / "datasets" / hashlib.sha256(source).hexdigest()[:16]
    with _held(folder):
        if not (folder / _SOURCE).exists():
            folder.mkdir(mode=0o700, exist_ok=True)  # it will hold faces
            write_whole(folder / _SOURCE, source)
        yield folder


def cache_entries() -> list[CacheEntry]:
    """Each dataset's store, and last the compiled networks."""
    stores = [
        CacheEntry(marker.parent, marker.read_text("utf-8", "replace"), _size(marker.parent))
        for marker in sorted(cache_folder().glob(f"datasets/*/{_SOURCE}"))
    ]
    return [*stores, CacheEntry(compiled_folder(), "compiled networks", _size(compiled_folder()))]


def clear_cache() -> list[CacheEntry]:
    """Removes only what iadg wrote, and returns it."""
    *stores, compiled = cache_entries()
    for store in stores:
        with _held(store.folder):
            shutil.rmtree(store.folder)
    for path in compiled.folder.glob("*.blob"):
        path.unlink(missing_ok=True)
    return [*stores, compiled]


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("waiting for another iadg command that is preparing the same data")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _size(folder: Path) -> int:
    # Scratch files come and go while another command works.
    return sum(path.stat().st_size for path in folder.rglob("[!.]*.*"))
