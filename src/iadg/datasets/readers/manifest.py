"""A table with a row for each picture or video."""

import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from iadg.datasets.readers.folders import ATTACK_WORDS, clip_of
from iadg.datasets.records import SPLIT_WORDS, Dataset, Record
from iadg.errors import IadgError
from iadg.media import is_video
from iadg.spreadsheets import bare_word, parse_label, read_table

MANIFEST_NAMES = ("manifest.csv", "manifest.tsv")
COLUMNS = {
    "path": ("path", "file path", "image path", "file", "file name", "image", "video path"),
    "label": ("label", "class"),
    "video": ("video", "video id", "clip", "clip id"),
    "subject": ("subject", "subject id", "person", "person id", "client", "client id"),
    "attack": ("attack", "attack type", "spoof type"),
    "split": ("split", "subset", "partition"),
    "depth": ("depth", "depth path", "depth map"),
}
# What spreadsheets and data frames put in a cell that has no value.
BLANKS = frozenset({"", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
_NOT_GIVEN = BLANKS | {"None", "none"}


def read_manifest(path: Path, live_label: str | None) -> Dataset:
    records: dict[str, Record] = {}
    left_out = Counter[str]()
    for line, cells in read_table(path, COLUMNS, required=("path", "label"), others=True):
        try:
            record = _record(cells, path.parent, live_label)
            if records.setdefault(record.path, record) != record:
                raise IadgError(f"{cells['path']} is listed twice, with different values")
        except IadgError as error:
            raise type(error)(f"{path}, line {line}: {error}") from None
        left_out["listed twice"] += records[record.path] is not record
    if not records:
        raise IadgError(f"{path}: no rows below the header")
    name = path.parent.name if path.name.lower() in MANIFEST_NAMES else path.stem
    return Dataset(name, "manifest", _with_distinct_clips(list(records.values())), left_out=+left_out)


def locate(listed: str, folder: Path) -> str:
    """The absolute form of a path that a file in `folder` lists, perhaps with backslashes."""
    if "\0" in listed:
        raise IadgError("a path holds a null character")
    return os.path.normpath(os.path.join(folder, listed.replace("\\", "/")))  # noqa: PTH118 (much faster)


def _record(cells: dict[str, str], folder: Path, live_label: str | None) -> Record:
    given = defaultdict(str, {name: text for name, text in cells.items() if text not in _NOT_GIVEN})
    if not given["path"]:
        raise IadgError("the path is empty")
    path, label = locate(given["path"], folder), parse_label(cells["label"], live_label)
    split = SPLIT_WORDS.get(given["split"].casefold(), "")
    if given["split"] and not split:
        raise IadgError(f"the split {given['split']!r} is not train, val or test")
    if given["depth"] and is_video(path):
        raise IadgError("a depth map belongs to a picture, not to a video")
    attack = given["attack"].casefold() or ATTACK_WORDS.get(bare_word(cells["label"]), "")
    return Record(
        path,
        label,
        video=given["video"] or clip_of(path.removeprefix(f"{folder}/")),
        subject=given["subject"],
        attack=attack if label == "spoof" else "",
        split=split,
        depth=given["depth"] and locate(given["depth"], folder),
        columns={title: text for title, text in cells.items() if title not in COLUMNS},
    )


def _with_distinct_clips(records: list[Record]) -> list[Record]:
    """Renames clips that share an id, since people number them afresh for each class, subject or attack."""
    uses = Counter(video for video, *_ in {(r.video, r.label, r.subject, r.attack) for r in records})
    return [
        replace(r, video="/".join(filter(None, (r.label, r.subject, r.attack, r.video))))
        if uses[r.video] > 1
        else r
        for r in records
    ]
