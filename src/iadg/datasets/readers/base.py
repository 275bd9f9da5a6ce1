"""The base of the readers of published datasets, whose paths tell each file's label."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from iadg.datasets.readers.tree import Tree
from iadg.datasets.records import Dataset, OfficialCounts, Record
from iadg.errors import IadgError, UsageError
from iadg.spreadsheets import Label


class Facts(NamedTuple):
    """What a path says. No `attack` means live, and no `clip` means that the file is a clip by itself."""

    attack: str
    subject: str
    split: str
    clip: str = ""


class Reader:
    """Reads a dataset whose paths tell each file's label. A subclass sets the names and writes `facts`."""

    layout: ClassVar[str]
    """The name for `--layout`."""
    title: ClassVar[str]
    """The dataset's name in reports."""
    pattern: ClassVar[str]
    """Matches the last components of a file's path. Wrapper folders above them do not matter."""
    ignored: ClassVar[str] = r"(?!)"
    """Matches, from the start of any component, files of the download that are no part of the protocols."""
    protocols: ClassVar[tuple[str, ...]] = ()
    official: OfficialCounts

    def __init__(self, tree: Tree, protocol: str | None) -> None:
        if protocol is not None and protocol not in self.protocols:
            known = ", ".join(self.protocols) or "none"
            raise UsageError(f"{self.title} has no protocol {protocol!r}; it has {known}")
        self.tree, self.protocol = tree, protocol

    def facts(self, name: re.Match[str]) -> Facts | None:
        """What a path says about its file, from the match of `pattern`. None leaves the file out."""
        raise NotImplementedError

    @classmethod
    def share(cls, tree: Tree) -> float:
        """The share of the tree's pictures and videos that this layout accounts for."""
        fitting = sum(name is not None for _, name in cls._matches(tree))
        return fitting and fitting / sum(1 for _ in cls._matches(tree))

    def read(self) -> Dataset:
        records, left_out = [], Counter[str]()
        for path, name in self._matches(self.tree):
            if name is None:
                left_out[f"not named as in {self.title}"] += 1
            elif facts := self.facts(name):
                attack, subject, split, clip = facts
                label: Label = "spoof" if attack else "live"
                records.append(Record(self.tree.absolute(path), label, clip or path, subject, attack, split))
        if not records:
            raise IadgError(f"{self.tree.root}: found no files of {self.title}")
        left_out["outside the protocol"] = len(self.tree.media) - len(records) - left_out.total()
        return Dataset(self.title, self.layout, records, self.official, +left_out)

    @classmethod
    def _matches(cls, tree: Tree) -> Iterator[tuple[str, re.Match[str] | None]]:
        pattern, ignored = re.compile(f"/(?:{cls.pattern})$"), re.compile(f"/(?:{cls.ignored})")
        # The root's own name counts, so that one split's folder can be named by itself.
        top = f"/{tree.root.name}/"
        for path in tree.media:
            if not ignored.search(top + path):
                yield path, pattern.search(top + path)
