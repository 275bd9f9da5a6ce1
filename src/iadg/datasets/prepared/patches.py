"""Face patches on disk, and prepared.jsonl, which lists them."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from iadg.datasets.records import DataOptions, Dataset, Record
from iadg.errors import IadgError, UsageError
from iadg.faces import FACES_VERSION, MAX_CROP_SCALE, Box, CropRule, Patch, crop
from iadg.files import PREPARED_MARKER, check_format, replacing
from iadg.migrations.prepared import check_reach, patch_reach

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
LISTING = "prepared.jsonl"
PATCHES = "patches"


@dataclass(frozen=True, slots=True)
class Sample:
    """One frame of a record, or a file that gave none. It has a patch unless there is a `reason`."""

    record: Record
    digest: str
    frame: int = 0
    reason: str = ""
    failed: bool = False
    key: str = ""
    box: Box | None = None
    has_depth: bool = False
    shrunk_by: int = 1
    """How many of the frame's pixels lie along one of the patch's."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """A dataset's stored faces. `dataset` lists every split, and `samples` those that were asked for."""

    folder: Path
    dataset: Dataset = field(repr=False)
    samples: Sequence[Sample] = field(repr=False)
    reach: float = field(default=MAX_CROP_SCALE, kw_only=True)
    """The widest view that the patches hold, in face widths."""

    @property
    def name(self) -> str:
        return self.dataset.name

    @cached_property
    def skipped(self) -> Counter[str]:
        """Samples without a patch, by cause."""
        return Counter("unreadable" if s.failed else s.reason for s in self.samples if s.reason)

    def patch(self, sample: Sample) -> Patch:
        """The face with its surroundings. Raises ValueError for a sample with a `reason`, which has none."""
        if sample.box is None:
            raise ValueError(f"{sample.record.path} has no patch: {sample.reason}")
        return Patch(_read_png(patch_path(self.folder, sample.key, sample.frame), "RGB"), sample.box)

    def crop(self, sample: Sample, rule: CropRule) -> np.ndarray:
        """The network's input for this sample, as `predict` would cut it."""
        self.check_holds(rule)
        return crop(self.patch(sample), rule)

    def check_holds(self, rule: CropRule) -> None:
        """Raises UsageError if the patches are too narrow for the rule, as an older folder's may be."""
        check_reach(self.folder, self.reach, rule)

    def depth(self, sample: Sample) -> np.ndarray | None:
        """The patch's depth map. None for an attack, which is flat, or where no face mesh could be fitted."""
        return self._depth_map(sample) if sample.has_depth else None

    def _depth_map(self, sample: Sample) -> np.ndarray:
        return _read_png(depth_path(self.folder, sample.key, sample.frame), "L")


def patch_path(folder: Path, key: str, frame: int) -> Path:
    return folder.joinpath(PATCHES, key[:2], f"{key}-{frame}.png")


def depth_path(folder: Path, key: str, frame: int) -> Path:
    return folder.joinpath(PATCHES, key[:2], f"{key}-{frame}-depth.png")


def is_prepared(path: Path) -> bool:
    return (path / LISTING).is_file() or (path / PREPARED_MARKER).is_file()


def save_listing(prepared: Prepared, options: DataOptions) -> None:
    dataset = prepared.dataset
    header = {
        "format": FORMAT_VERSION,
        "faces": FACES_VERSION,
        "name": dataset.name,
        "layout": dataset.layout,
        "protocol": options.protocol,
        "frames": options.frames,
        "official": dataset.official,
        "left_out": dataset.left_out,
        "samples": len(prepared.samples),
    }
    with replacing(prepared.folder / LISTING) as scratch, scratch.open("w", encoding="utf-8") as file:
        print(json.dumps(header), file=file)
        for sample in prepared.samples:
            print(json.dumps(sample, default=_fields), file=file)


def load_prepared(folder: Path, options: DataOptions) -> Prepared:
    path = folder / LISTING
    if not path.is_file():
        raise IadgError(f"{folder}: `iadg prepare` has not finished; run it again, and it resumes")
    try:
        with path.open(encoding="utf-8") as file:
            header = json.loads(file.readline())
            _check_header(folder, header, options)
            records: dict[Record, Record] = {}
            samples = [_sample(json.loads(line), records) for line in file]
        if len(samples) != header["samples"]:
            raise ValueError("cut short")
        official = {split: tuple(counts) for split, counts in header["official"].items()}
        dataset = Dataset(header["name"], header["layout"], [*records], official, Counter(header["left_out"]))
    except ValueError, KeyError, TypeError, AttributeError:
        raise IadgError(f"{path} is damaged; run `iadg prepare` again") from None
    return Prepared(folder, dataset, samples, reach=patch_reach(header["format"]))


def _check_header(folder: Path, header: dict, options: DataOptions) -> None:
    check_format(folder, header["format"], FORMAT_VERSION)
    if options.protocol not in (None, header["protocol"]):
        raise UsageError(
            f"{folder} was not prepared with protocol {options.protocol}; name the original data"
        )
    if options.frames not in (DataOptions.frames, header["frames"]):
        log.warning("%s keeps the %s frames a video that it was prepared with", folder, header["frames"])
    if header["faces"] != FACES_VERSION:
        log.warning("%s was prepared with another face detector; prepare it again to match `predict`", folder)


def _fields(item: Sample | Record) -> dict[str, object]:
    return {name: getattr(item, name) for name in item.__slots__}


def _sample(fields: dict, records: dict[Record, Record]) -> Sample:
    record, box = Record(**fields.pop("record")), fields.pop("box")
    return Sample(records.setdefault(record, record), box=box and Box(*box), **fields)


def _read_png(path: Path, mode: str) -> np.ndarray:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return np.asarray(image if image.mode == mode else image.convert(mode))
    except OSError, SyntaxError, ValueError:  # SyntaxError: Pillow's word for a broken chunk
        raise IadgError(f"{path} is missing or damaged; delete it and prepare the data again") from None
