"""What every reader yields."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from iadg.spreadsheets import Label

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel", "development"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}

# Files in each split, as (live, spoof), or as (total,) where only that is published.
OfficialCounts = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class Record:
    """One picture or video. `video` (its clip) and `subject` are unique only within a dataset."""

    path: str
    label: Label
    video: str
    subject: str = ""
    attack: str = ""
    split: str = ""
    depth: str = ""
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    """A manifest's other columns, by their titles."""


@dataclass(frozen=True)
class DataOptions:
    layout: str | None = None
    protocol: str | None = None
    live_label: str | None = None
    frames: int = 16


@dataclass(frozen=True)
class Dataset:
    """`left_out` counts, by reason, the files that were seen and did not become records."""

    name: str
    layout: str
    records: Sequence[Record]
    official: OfficialCounts = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
