"""The two ways from data to patches: into a folder of the user's, or through the cache."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from iadg.datasets.guards import copies_in_test, leaks
from iadg.datasets.prepared.cache import cached_store
from iadg.datasets.prepared.patches import (
    LISTING,
    PATCHES,
    Prepared,
    is_prepared,
    load_prepared,
    save_listing,
)
from iadg.datasets.prepared.preview import contact_sheet
from iadg.datasets.prepared.store import JOURNAL, Store
from iadg.datasets.readers.layouts import existing, index
from iadg.datasets.records import DataOptions, Dataset
from iadg.errors import IadgError, UsageError
from iadg.files import StrPath, output_folder, write_whole
from iadg.spreadsheets import write_table

log = logging.getLogger(__name__)

PREVIEW, SKIPPED = "preview.jpg", "skipped.csv"
_FAILURES_SHOWN = 20


def prepare(data: StrPath, out: StrPath, options: DataOptions | None = None) -> Prepared:
    """Finds the face in each picture and sampled frame, and stores it in a folder that needs no originals.

    Run again, it resumes, or follows changes to the data.

    Args:
        data: A dataset's folder, a manifest or a list file.
        out: The folder to write to.
        options: How to read the data.

    Returns:
        The prepared data. A frame without a face, or an unreadable file, is a sample with a `reason`.

    Raises:
        UsageError: An option is wrong, or `out` holds files that this function did not write.
        IadgError: The data cannot be understood, or none of its files can be read.
    """
    options, path = options or DataOptions(), existing(data)
    if path.resolve() == Path(out).resolve():
        raise UsageError(f"{out} is the data itself; name another folder to write to")
    if is_prepared(path):
        raise UsageError(f"{data} is the output of `iadg prepare`; other commands take it as it is")
    dataset = index(path, options)
    with output_folder(out, "prepare", (LISTING, JOURNAL, PATCHES, PREVIEW, SKIPPED)) as folder:
        store = Store(folder, options.frames)
        prepared = Prepared(folder.absolute(), dataset, store.samples(dataset.records, dataset.name))
        # This comes first, so that data on an unplugged drive does not wipe what was prepared from it.
        report_problems(prepared)
        save_listing(prepared, options)
        store.keep_only(prepared.samples)
        skipped = ((s.record.path, s.record.label, s.frame, s.reason) for s in prepared.samples if s.reason)
        write_table(folder / SKIPPED, ("path", "label", "frame", "reason"), skipped)
        write_whole(folder / PREVIEW, contact_sheet(prepared))
    return prepared


def open_data(
    data: StrPath, options: DataOptions | None = None, splits: Collection[str] | None = None
) -> Prepared:
    """A prepared folder as it is, or raw data through the cache. Only the given splits are worked on."""
    options, path = options or DataOptions(), existing(data)

    def wanted_of(dataset: Dataset) -> Collection[str]:
        present = {record.split for record in dataset.records}
        wanted = present if splits is None else splits
        if present.isdisjoint(wanted):
            has = f"only {' and '.join(sorted(present - {''}))}" if any(present) else "no splits"
            raise IadgError(f"{data} has no {' or '.join(filter(None, wanted))} split; it has {has}")
        return wanted

    if is_prepared(path):
        whole = load_prepared(path, options)
        wanted = wanted_of(whole.dataset)
        prepared = replace(whole, samples=[s for s in whole.samples if s.record.split in wanted])
    else:
        dataset = index(path, options)
        wanted = wanted_of(dataset)
        records = [record for record in dataset.records if record.split in wanted]
        with cached_store(path) as folder:
            prepared = Prepared(folder, dataset, Store(folder, options.frames).samples(records, dataset.name))
    report_problems(prepared)
    for unit, reasons in (("files", prepared.dataset.left_out), ("frames", prepared.skipped)):
        for reason, count in reasons.items():
            log.info("%s: %d skipped (%s): %s", prepared.name, count, unit, reason)
    return prepared


def open_for_training(data: StrPath, options: DataOptions | None = None) -> Prepared:
    """Everything but the test split."""
    prepared = open_data(data, options, ("train", "val", ""))
    for note in copies_in_test(prepared):
        log.warning("%s", note)
    return prepared


def report_problems(prepared: Prepared) -> None:
    """Logs unreadable files and leaks between splits. Raises IadgError if no file could be read."""
    failures = [sample for sample in prepared.samples if sample.failed]
    if len(failures) == len(prepared.samples):
        first = failures[0]
        raise IadgError(
            f"no file of {prepared.name} can be read; the first: {first.record.path}: {first.reason}"
        )
    for sample in failures[:_FAILURES_SHOWN]:
        log.warning("%s: %s", sample.record.path, sample.reason)
    if len(failures) > _FAILURES_SHOWN:
        more = len(failures) - _FAILURES_SHOWN
        log.warning("%d more files cannot be read; `iadg prepare` lists them all in %s", more, SKIPPED)
    for note in leaks(prepared):
        log.warning("%s", note)
