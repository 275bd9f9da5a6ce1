"""Patches keyed by content and settings, with a journal so that finished work is never done twice."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from iadg.datasets.prepared.extract import ExtractedFile, ExtractedFrame, extract
from iadg.datasets.prepared.patches import FORMAT_VERSION, PATCHES, Sample
from iadg.datasets.records import Record
from iadg.faces import FACES_VERSION, Box
from iadg.files import naming_errors, remove_scratch, replacing
from iadg.media import MediaError, holds_video
from iadg.media.sources import opened
from iadg.migrations.prepared import remove_old_journal
from iadg.parallel import ordered_map
from iadg.progress import track

log = logging.getLogger(__name__)

JOURNAL = f"journal-{FORMAT_VERSION}.jsonl"
# A file this young could change again without its times changing: some file systems count in 2 s steps.
SETTLED_SECONDS = 2.0


class Store:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Path, frames: int) -> None:
        self._folder, self._frames = folder, frames
        self._digests: dict[str, str] = {}
        self._extracts: dict[str, ExtractedFile] = {}
        with suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as journal:
            for line in journal:
                # A killed process may leave half a line. That file is then prepared again.
                with suppress(ValueError, TypeError):
                    self._recall(*json.loads(line))

    def samples(self, records: Sequence[Record], title: str) -> list[Sample]:
        """In the order of the records. A file that cannot be read is named in the log and is a sample too."""
        found = [self._stored(record) for record in records]
        waiting = [number for number, stored in enumerate(found) if stored is None]
        if waiting:
            path = self._folder / JOURNAL
            with naming_errors(path), path.open("a", encoding="utf-8") as journal:
                print(file=journal)
                finished = ordered_map(self._work, (records[number] for number in waiting))
                for number, (samples, entries) in zip(
                    waiting, track(finished, f"Preparing {title}", len(waiting)), strict=True
                ):
                    found[number] = samples
                    journal.writelines(f"{json.dumps(entry)}\n" for entry in entries)
                    journal.flush()
        return [sample for samples in found for sample in samples or ()]

    def keep_only(self, samples: Sequence[Sample]) -> None:
        """Removes the faces of files that are no longer in the data, and what a kill left behind."""
        kept = {sample.key: self._extracts[sample.key] for sample in samples if sample.key}
        digests = {sample.digest for sample in samples}
        with replacing(self._folder / JOURNAL) as scratch, scratch.open("w", encoding="utf-8") as journal:
            stamps = sorted(entry for entry in self._digests.items() if entry[1] in digests)
            journal.writelines(f"{json.dumps(entry)}\n" for entry in (*stamps, *kept.values()))
        for path in (self._folder / PATCHES).glob(f"??/{'[0-9a-f]' * 32}-*.png"):
            if path.name[:32] not in kept:
                path.unlink()
        remove_old_journal(self._folder)
        for folder in self._folder.glob(f"{PATCHES}/??"):
            remove_scratch(folder)

    def _recall(self, name: str, value: str | list, damage: str = "") -> None:
        if isinstance(value, str):
            self._digests[name] = value
        else:
            cuts = [
                ExtractedFrame(frame, reason, box and Box(*box), *rest) for frame, reason, box, *rest in value
            ]
            self._extracts[name] = ExtractedFile(name, cuts, damage)

    def _stored(self, record: Record) -> list[Sample] | None:
        """The record's samples if its file is unchanged and its patches exist. The file is not read."""
        digests = [self._digests.get(_stamp(path)) for path in _inputs(record)]
        if not all(digests):
            return None
        for frames in (0, self._frames):
            if done := self._intact(_key(record, digests, frames)):
                return _samples(record, str(digests[0]), done)
        return None

    def _work(self, record: Record) -> tuple[list[Sample], list[tuple]]:
        """The record's samples, and the journal entries that they add."""
        digests: list[str] = []
        entries: list[tuple] = []
        try:
            for path in _inputs(record):
                stamp = _stamp(path)
                digests.append(file_digest(path))
                if stamp:
                    self._digests[stamp] = digests[-1]
                    entries.append((stamp, digests[-1]))
            key = _key(record, digests, self._frames if holds_video(record.path) else 0)
            if not (done := self._intact(key)):
                done = self._extracts[key] = extract(record, self._frames, self._folder, key)
                entries.append(done)
        except MediaError as error:
            reason = str(error).removeprefix(f"{record.path}: ")
            return [Sample(record, "".join(digests[:1]), reason=reason, failed=True)], []
        return _samples(record, digests[0], done), entries

    def _intact(self, key: str) -> ExtractedFile | None:
        done = self._extracts.get(key)
        with suppress(OSError):
            if done and all(path.stat().st_size for path in done.files(self._folder)):
                return done
        return None


def file_digest(path: str) -> str:
    with opened(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def _inputs(record: Record) -> list[str]:
    return [record.path, record.depth] if record.depth and record.label == "live" else [record.path]


def _stamp(path: str) -> str:
    """A hash of the file's size and times. It is empty if the file is missing or was changed just now."""
    try:
        status = os.stat(path)  # noqa: PTH116 (called for every file)
    except OSError:
        return ""
    # The change time moves even when a tool puts the modification time back.
    if time.time() - status.st_ctime < SETTLED_SECONDS:
        return ""
    return _hash(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _key(record: Record, digests: Sequence[str | None], frames: int) -> str:
    """`frames` is 0 for a picture. The label counts because only live faces get a depth map."""
    return _hash(FORMAT_VERSION, FACES_VERSION, digests, frames, record.label)


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _samples(record: Record, digest: str, done: ExtractedFile) -> list[Sample]:
    if done.damage:
        log.warning("%s: %s", record.path, done.damage)
    return [
        Sample(record, digest, cut.frame, cut.reason, False, done.key, cut.box, cut.has_depth, cut.shrunk_by)
        for cut in done.cuts
    ]
