"""Finding the overlaps that make a result look better than it is. Each finding is a one-line note."""

import hashlib
import heapq
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from iadg.datasets.prepared.patches import Prepared
from iadg.datasets.prepared.store import file_digest
from iadg.datasets.splits import Pair
from iadg.media import MediaError

FINGERPRINT_VERSION = 1
FINGERPRINT_FILES, FINGERPRINT_SUBJECTS = 8192, 1024
_HASH_LENGTH = 12


def leaks(prepared: Prepared) -> list[str]:
    """What lies on both sides of the dataset's own splits, or bears both labels."""
    files = [(sample.digest, sample.record) for sample in prepared.samples if sample.digest]
    records = [record for record in prepared.dataset.records if record.split]
    findings: dict[str, list[tuple[str, str, str]]] = {
        "identical files in different splits": [(d, r.split, r.path) for d, r in files if r.split],
        "identical files labelled both live and spoof": [(d, r.label, r.path) for d, r in files],
        "subjects in different splits": [(r.subject, r.split, r.subject) for r in records if r.subject],
        "clips in different splits": [(r.video, r.split, r.video) for r in records],
    }
    return [
        f"{prepared.name} has {what}: {len(clashes)}, such as {clashes[0]}"
        for what, items in findings.items()
        if (clashes := _clashes(items))
    ]


def copies_in_test(prepared: Prepared) -> list[str]:
    """Training files that lie in the unopened test split too. Only files of a matching size are read."""
    tested = [record.path for record in prepared.dataset.records if record.split == "test"]
    if not tested:
        return []
    trained = {sample.digest: sample.record.path for sample in prepared.samples if sample.digest}
    sizes, copies = set(), []
    # A prepared folder may outlive its originals; `prepare` has compared those.
    for path in trained.values():
        with suppress(OSError):
            sizes.add(Path(path).stat().st_size)
    for path in tested:
        with suppress(OSError, MediaError):
            if Path(path).stat().st_size in sizes and (digest := file_digest(path)) in trained:
                copies.append(f"{trained[digest]} and {path} (test)")
    return [
        f"{prepared.name} has identical files in different splits: {len(copies)}, such as {first}"
        for first in copies[:1]
    ]


def fingerprint(pairs: Iterable[Pair], *earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Short hashes of the files and subjects that a model has seen, with no path or person's name.

    Past a fixed number the smallest hashes are kept: a uniform sample, which raises no false alarm.
    `earlier` holds the fingerprints of the models that it learnt from.
    """
    datasets, files, subjects = set(), set(), set()
    for prepared, sample in pairs:
        datasets.add(prepared.name)
        files.add(sample.digest[:_HASH_LENGTH])
        if sample.record.subject:
            subjects.add(_subject_hash(prepared.name, sample.record.subject))
    for known in earlier:
        datasets.update(known["datasets"])
        files.update(known["files"].split())
        subjects.update(known["subjects"].split())
    return {
        "version": FINGERPRINT_VERSION,
        "datasets": sorted(datasets),
        "file_count": max([len(files), *(known["file_count"] for known in earlier)]),
        "files": " ".join(heapq.nsmallest(FINGERPRINT_FILES, files)),
        "subjects": " ".join(heapq.nsmallest(FINGERPRINT_SUBJECTS, subjects)),
    }


def seen_in_training(
    trained_on: Mapping[str, Any] | None, prepared: Prepared, use: str = "trained"
) -> list[str]:
    if not trained_on:
        return []
    if trained_on.get("version") != FINGERPRINT_VERSION:
        return [
            f"cannot tell whether the model has seen {prepared.name}: another iadg version recorded its data"
        ]
    files, subjects = set(trained_on["files"].split()), set(trained_on["subjects"].split())
    notes = []
    if seen := sorted({s.record.path for s in prepared.samples if s.digest[:_HASH_LENGTH] in files}):
        bound = "at least " if trained_on["file_count"] > len(files) else ""
        total = len({sample.record.path for sample in prepared.samples})
        notes.append(
            f"the model was {use} on {bound}{len(seen)} of the {total} files of {prepared.name}, "
            f"such as {seen[0]}; this is no fair test"
        )
    people = {sample.record.subject for sample in prepared.samples}
    if known := sorted(person for person in people if _subject_hash(prepared.name, person) in subjects):
        notes.append(
            f"the model was {use} on {len(known)} of the subjects of a dataset named {prepared.name}, "
            f"such as {known[0]}"
        )
    return notes


def _subject_hash(dataset: str, subject: str) -> str:
    return hashlib.sha256(ascii((dataset, subject)).encode()).hexdigest()[:_HASH_LENGTH]


def _clashes(items: Iterable[tuple[str, str, str]]) -> list[str]:
    """From (identity, side, name): a description of each identity that is met on a second side."""
    first: dict[str, tuple[str, str]] = {}
    clashes: dict[str, str] = {}
    for identity, side, name in items:
        first_side, first_name = first.setdefault(identity, (side, name))
        if side != first_side and identity not in clashes:
            clashes[identity] = f"{first_name} ({first_side}) and {name} ({side})"
    return list(clashes.values())
