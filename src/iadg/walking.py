"""The user's files under a folder, for `predict` and for the readers of datasets alike."""

import os
from collections.abc import Callable, Iterator

from iadg.files import PREPARED_MARKER, StrPath

_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})


def files_under(
    top: StrPath, on_error: Callable[[OSError], None], enter: Callable[[str], bool] = lambda _: True
) -> Iterator[str]:
    """Paths below `top`, with forward slashes: a folder's files by name, and then those of its subfolders.

    Hidden names, litter and subfolders that `prepare` wrote are passed over, as is a folder that `enter`
    refuses. Links are followed, but not in circles. `on_error` hears of each folder that cannot be listed.
    """
    waiting = [(os.fspath(top), "", frozenset[tuple[int, int]]())]
    while waiting:
        folder, prefix, ancestors = waiting.pop()
        try:
            status = os.stat(folder)  # noqa: PTH116 (strings, since there may be millions)
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            on_error(error)
            continue
        identity = status.st_dev, status.st_ino
        ours = prefix and any(entry.name == PREPARED_MARKER for entry in entries)
        if identity in ancestors or ours or not enter(folder):
            continue
        subfolders = []
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _LITTER:
                continue
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
                subfolders.append((entry.path, f"{prefix}{entry.name}/", ancestors | {identity}))
            else:
                yield prefix + entry.name
        waiting += reversed(subfolders)
