"""Detects the layout of the user's data, and calls its reader."""

import os
from dataclasses import replace
from pathlib import Path

from iadg.datasets.prepared.patches import is_prepared, load_prepared
from iadg.datasets.readers.base import Reader
from iadg.datasets.readers.folders import read_folders
from iadg.datasets.readers.lists import IADG_LIST, SSDG_LIST, list_layout, lists_in, read_lists
from iadg.datasets.readers.manifest import MANIFEST_NAMES, read_manifest
from iadg.datasets.readers.official import READERS
from iadg.datasets.readers.tree import Tree
from iadg.datasets.records import SPLIT_WORDS, DataOptions, Dataset
from iadg.errors import IadgError, UsageError
from iadg.files import StrPath
from iadg.media import is_media
from iadg.plugins import register


def register_reader(reader: type[Reader]) -> type[Reader]:
    """Makes this process recognise another dataset's layout. Use it as a class decorator.

    Raises:
        UsageError: A plugin's reader has a `layout` that is already taken.
    """
    register(READERS, "reader", reader.layout, reader)
    return reader


def index(data: StrPath, options: DataOptions | None = None) -> Dataset:
    """Lists a dataset's files with their labels, without opening any picture or video.

    Args:
        data: A dataset's folder, a manifest, a list file or a prepared folder.
        options: How to read the data. By default the layout is detected.

    Raises:
        UsageError: An option is wrong, or does not apply to this data.
        IadgError: The data is missing, or cannot be understood.
    """
    options, path = options or DataOptions(), existing(data)
    if is_prepared(path):
        return load_prepared(path, options).dataset
    layout = options.layout and options.layout.lower()
    known = ("folders", "manifest", IADG_LIST, SSDG_LIST, *READERS)
    if layout is not None and layout not in known:
        raise UsageError(f"unknown layout {options.layout!r}; choose from {', '.join(known)}")
    dataset = (_read_folder if path.is_dir() else _read_file)(path, layout, options)
    if options.protocol is not None and dataset.layout not in READERS:
        raise UsageError(f"{path} was read as {dataset.layout}, which has no protocols")
    return dataset


def in_split(dataset: Dataset, split: str | None) -> Dataset:
    """The named split, or `all`. By default the test split if there is one, and otherwise everything."""
    present = {record.split for record in dataset.records}
    word = ("test" if "test" in present else "all") if split is None else split.lower()
    if word == "all":
        return dataset
    if word not in SPLIT_WORDS:
        raise UsageError(f"unknown split {split!r}; choose from train, val, test and all")
    if SPLIT_WORDS[word] not in present:
        has = f"only {' and '.join(sorted(present - {''}))}" if any(present) else "no splits"
        raise IadgError(f"{dataset.name} has no {SPLIT_WORDS[word]} split; it has {has}")
    return replace(dataset, records=[r for r in dataset.records if r.split == SPLIT_WORDS[word]])


def existing(data: StrPath) -> Path:
    # Links stay unresolved, so that reports name files as the user does.
    path = Path(os.path.abspath(data))  # noqa: PTH100
    if not (path.is_dir() or path.is_file()):
        raise IadgError(f"{data}: no such file or folder")
    return path


def _read_file(path: Path, layout: str | None, options: DataOptions) -> Dataset:
    if is_media(path.name):
        raise UsageError(
            f"{path} has no label; put it in live/ or spoof/ and name the folder above, or a manifest"
        )
    layout = layout or list_layout(path) or "manifest"
    if layout == "manifest":
        return read_manifest(path, options.live_label)
    if layout in (IADG_LIST, SSDG_LIST):
        return read_lists(path, layout, [path])
    raise UsageError(f"{path} is a file, and the layout {layout} needs a folder")


def _read_folder(path: Path, layout: str | None, options: DataOptions) -> Dataset:
    if layout in (None, "manifest"):
        for manifest in sorted(entry for entry in path.iterdir() if entry.name.lower() in MANIFEST_NAMES):
            return read_manifest(manifest, options.live_label)
    if (lists := lists_in(path)) and layout in (None, lists[0]):
        return read_lists(path, *lists)
    if layout not in (None, "folders", *READERS):
        raise IadgError(f"{path} holds no {layout} under its usual name; name the file itself")
    tree = Tree.scan(path)
    layout = layout or _detect(tree)
    return read_folders(tree) if layout == "folders" else READERS[layout](tree, options.protocol).read()


def _detect(tree: Tree) -> str:
    shares = {layout: share for layout, reader in READERS.items() if (share := reader.share(tree))}
    if len(shares) > 1:
        raise UsageError(
            f"{tree.root} holds several datasets ({', '.join(shares)}); name one's folder, or use --layout"
        )
    # A few borrowed videos do not turn the user's own folders into that dataset.
    return next((layout for layout, share in shares.items() if share > 0.5), "folders")
