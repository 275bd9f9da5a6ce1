"""A folder's file names, listed once for all readers."""

import logging
from dataclasses import dataclass
from pathlib import Path

from iadg.media import is_media
from iadg.walking import files_under

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tree:
    """Sorted paths below `root`, with forward slashes. Strings, since there may be millions."""

    root: Path
    media: list[str]
    others: list[str]

    @classmethod
    def scan(cls, root: Path) -> Tree:
        tree = cls(root, [], [])
        for name in files_under(
            root, lambda error: log.warning("%s: %s; left out", error.filename, error.strerror)
        ):
            (tree.media if is_media(name, root) else tree.others).append(name)
        tree.media.sort()
        tree.others.sort()
        return tree

    def absolute(self, name: str) -> str:
        return f"{self.root}/{name}"

    def named(self, *endings: str) -> list[Path]:
        """The lists and label files whose path ends in one of these whole components."""
        whole = tuple(f"/{ending}" for ending in endings)
        return [self.root / name for name in self.others if f"/{name}".endswith(whole)]
