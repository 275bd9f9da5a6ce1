"""The frame lists of the released IADG code (0 is live) and of SSDG (1 is live)."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from iadg.datasets.readers.manifest import locate
from iadg.datasets.records import SPLIT_WORDS, Dataset, Record
from iadg.errors import IadgError
from iadg.spreadsheets import Label, open_lines

IADG_LIST, SSDG_LIST = "iadg-list", "ssdg-list"
MAX_JSON_BYTES = 256 << 20

_IADG_FIELDS = 16
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_DEPTH_BESIDE = re.compile("replayattack|CASIA_database|MSU-MFSD|Oulu_NPU")


def list_layout(path: Path) -> str | None:
    """Which kind of list a file is, if any."""
    if path.suffix.lower() == ".json":
        return SSDG_LIST
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.read(4096).strip().partition("\n")[0]
    return IADG_LIST if _iadg_fields(first) else None


def lists_in(folder: Path) -> tuple[str, list[Path]] | None:
    """The layout and the lists of a folder that holds them, directly and under their released names."""
    # `all`, `real` and `fake` repeat the lists of the splits.
    for names in (("train", "valid", "test"), ("all",), ("real", "fake")):
        if found := [path for name in names if (path := folder / f"{name}_label.json").is_file()]:
            return SSDG_LIST, found
    named = sorted(path for path in folder.glob("[!.]*_list*") if path.is_file())
    found = [path for path in named if list_layout(path) == IADG_LIST]
    return (IADG_LIST, found) if found else None


def read_lists(data: Path, layout: str, lists: list[Path]) -> Dataset:
    """In a folder of lists, their names give the splits. A list that is named by itself is used whole."""
    records: dict[Record, None] = {}
    left_out = Counter[str]()
    splits = {path: _split_named(path) if len(lists) > 1 else "" for path in lists}
    unnamed = "train" if any(splits.values()) else ""
    for path in lists:
        for listed in _READERS[layout](path):
            record = replace(listed, split=splits[path] or unnamed)
            left_out["listed twice"] += record in records
            records[record] = None
    if not records:
        raise IadgError(f"{data}: lists no frames")
    return Dataset(data.name if data.is_dir() else data.stem, layout, list(records), left_out=+left_out)


def load_json(path: Path) -> object:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise IadgError(f"{path}: larger than the limit of {MAX_JSON_BYTES >> 20} MB")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise IadgError(f"{path}: not valid JSON ({error})") from None


def _split_named(path: Path) -> str:
    return next((SPLIT_WORDS[word] for word in path.stem.lower().split("_") if word in SPLIT_WORDS), "")


def _frame(listed: str, is_live: bool, list_path: Path) -> Record:
    try:
        path = locate(listed, list_path.parent)
    except IadgError as error:
        raise IadgError(f"{list_path}: {error}") from None
    label: Label = "live" if is_live else "spoof"
    folder = listed.replace("\\", "/").rpartition("/")[0] or listed
    return Record(path, label, f"{label}/{folder.lstrip('/')}")


def _iadg_fields(line: str) -> tuple[str, str] | None:
    """Path and label, split from the right so that a path may hold spaces."""
    fields = line.strip().rsplit(maxsplit=_IADG_FIELDS - 1)
    if len(fields) == _IADG_FIELDS and fields[1] in ("0", "1") and all(map(_NUMBER.fullmatch, fields[2:])):
        return fields[0], fields[1]
    return None


def _read_iadg(path: Path) -> Iterator[Record]:
    with open_lines(path) as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            if not (fields := _iadg_fields(line)):
                raise IadgError(f"{path}, line {number}: expected a path, the label 0 or 1, and 14 numbers")
            listed, label = fields
            record = _frame(listed, label == "0", path)
            depth = locate(_DEPTH_BESIDE.sub(r"\g<0>_depth", listed), path.parent)
            has_depth = record.label == "live" and depth != record.path and os.path.isfile(depth)  # noqa: PTH113
            yield replace(record, depth=depth) if has_depth else record


def _read_ssdg(path: Path) -> Iterator[Record]:
    entries = load_json(path)
    if not isinstance(entries, list):
        raise IadgError(f"{path}: expected SSDG's JSON array of objects with photo_path and photo_label")
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"photo_path": str(listed), "photo_label": 0 | 1 | "0" | "1" as label} if listed:
                yield _frame(listed, int(label) == 1, path)
            case _:
                raise IadgError(f"{path}, entry {number}: expected a photo_path and a photo_label of 0 or 1")


_READERS: dict[str, Callable[[Path], Iterator[Record]]] = {IADG_LIST: _read_iadg, SSDG_LIST: _read_ssdg}
