"""The datasets of an experiment, and the part of each that serves as a source or as a target."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from iadg.datasets import DataOptions, Dataset, Prepared, Record, Sample, index
from iadg.datasets.prepared.store import file_digest
from iadg.datasets.readers.layouts import in_split
from iadg.errors import IadgError, UsageError
from iadg.evaluation.scoring import distinct_paths
from iadg.experiments.tables.paper import LETTERS
from iadg.files import StrPath, as_list
from iadg.media import MediaError
from iadg.parallel import ordered_map

Splits = Literal["train-test", "ssdg"]
SPLITS = {
    "train-test": "sources give their train split, with dev for validation, and a target its test split",
    "ssdg": "sources and targets give their train and test splits, and dev is not used",
}


@dataclass(frozen=True, eq=False)
class Domain:
    """A dataset that has been listed. None of its files has been opened."""

    path: Path
    name: str
    dataset: Dataset

    @property
    def letter(self) -> str:
        """Empty unless it is one of the four standard sets."""
        return LETTERS.get(self.dataset.layout, "")

    def source_splits(self, splits: Splits) -> set[str]:
        return {"train", "test" if splits == "ssdg" else "val", ""}

    def target_splits(self, splits: Splits) -> set[str]:
        if splits == "ssdg":
            return self.source_splits(splits)
        return {record.split for record in in_split(self.dataset, None).records}


def list_domains(data: StrPath | Sequence[StrPath], options: DataOptions) -> list[Domain]:
    """Datasets that share a name go by their paths."""
    datasets = {path: index(path, options) for path in distinct_paths(data)}
    uses = Counter(dataset.name for dataset in datasets.values())
    return [
        Domain(path, dataset.name if uses[dataset.name] == 1 else str(path), dataset)
        for path, dataset in datasets.items()
    ]


def named(domains: Sequence[Domain], names: Iterable[StrPath]) -> list[Domain]:
    """Each by its path, its name, its folder's name or its letter."""
    chosen = []
    for name in as_list(names):
        found = [domain for domain in domains if domain.path.resolve() == Path(name).resolve()] or [
            domain
            for domain in domains
            if str(name).casefold()
            in {w.casefold() for w in (domain.name, domain.path.name, domain.letter) if w}
        ]
        if len(found) != 1:
            known = ", ".join(domain.name for domain in domains)
            raise UsageError(f"{name} names {'several' if found else 'none'} of the given datasets: {known}")
        chosen += found
    return list(dict.fromkeys(chosen))


def unprepared(domain: Domain, splits: set[str]) -> Prepared:
    """A sample for each original file, with no patch."""

    def sample(record: Record) -> Sample:
        try:
            return Sample(record, file_digest(record.path))
        except MediaError:
            return Sample(record, "")

    records = [record for record in domain.dataset.records if record.split in splits]
    samples = list(ordered_map(sample, records))
    if not any(sample.digest for sample in samples):
        raise IadgError(f"--as-predict needs the original files, and those of {domain.name} cannot be read")
    return Prepared(domain.path, replace(domain.dataset, name=domain.name), samples)


def as_source(whole: Prepared, splits: set[str]) -> Prepared:
    """Where the test split is among `splits`, it becomes training data."""
    samples = [
        replace(sample, record=replace(sample.record, split="train"))
        if sample.record.split == "test"
        else sample
        for sample in whole.samples
        if sample.record.split in splits
    ]
    if not any(sample.record.split != "val" and not sample.reason for sample in samples):
        raise IadgError(f"{whole.name} has no face to train on in the splits that a source gives")
    return replace(whole, samples=samples)


def as_target(whole: Prepared, splits: set[str]) -> Prepared:
    samples = [sample for sample in whole.samples if sample.record.split in splits]
    for label in {"live", "spoof"} - {sample.record.label for sample in samples if not sample.reason}:
        raise IadgError(
            f"a target needs live and spoof faces, and {whole.name} has no {label} face to test on"
        )
    return replace(whole, samples=samples)


def content_digest(samples: Iterable[Sample]) -> str:
    """Changes with any file, label, split or way of cutting faces, and not with where the data lies."""
    digest = hashlib.sha256()
    for sample in samples:
        record = sample.record
        facts = (record.label, record.video, record.subject, record.attack, record.split)
        digest.update(ascii((sample.digest, sample.key, sample.frame, *facts)).encode())
    return digest.hexdigest()
