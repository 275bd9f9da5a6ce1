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
    """How to read a dataset."""

    layout: str | None = None
    """Such as "folders", "manifest" or "oulu-npu". By default it is detected."""
    protocol: str | None = None
    """A published dataset's protocol, such as OULU-NPU's "3.1"."""
    live_label: str | None = None
    """Which of "0" and "1" means live in a manifest."""
    frames: int = 16
    """How many frames to take from each video, evenly spaced."""


@dataclass(frozen=True)
class Dataset:
    """A dataset's labelled files. `left_out` counts, by reason, the files that did not become records."""

    name: str
    layout: str
    records: Sequence[Record]
    official: OfficialCounts = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
