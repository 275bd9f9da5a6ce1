"""Scores from `predict` itself or from a stream, on the original files, with nothing prepared or stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iadg.datasets import Dataset, Prepared, Record, Sample
from iadg.datasets.prepared.store import file_digest
from iadg.evaluation.playing import Playback, play
from iadg.faces import Patch, select_faces
from iadg.inference import Model, Result
from iadg.media import MediaError, holds_video, read_picture, sample_frames
from iadg.parallel import ordered_map
from iadg.progress import track

_FRAMES_TO_FIND_A_FACE = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Originals(Prepared):
    """A sample's `reason` is that of its result, and its `box` that of the lowest face, in the frame."""

    scores: list[float]
    """For each sample: nan unless the verdict is `live` or `spoof`, and on that verdict's side."""
    damaged: dict[str, str]
    """The files that were `spoof` on the part that could be read, and what is wrong with each."""
    frames: int | None
    played: dict[str, Playback]
    """The files that went through a stream."""

    def patch(self, sample: Sample) -> Patch:
        """Read again from the file. For a video that was judged whole, it is the first face that is found."""
        for pixels in self._pictures(sample):
            for box in [sample.box] if sample.box else select_faces(pixels, "largest")[0]:
                return Patch.cut(pixels, box)
        raise MediaError(f"{sample.record.path}: no face found")

    def _pictures(self, sample: Sample) -> Iterator[np.ndarray]:
        path = sample.record.path
        if not holds_video(path):
            return iter([read_picture(path)])
        frames = sample_frames(path, self.frames or _FRAMES_TO_FIND_A_FACE, on_damage=lambda _: None)
        return (frame.pixels for frame in frames if not self.frames or frame.index == sample.frame)


def has_originals(dataset: Dataset) -> bool:
    return all(Path(record.path).is_file() for record in dataset.records)


def judge_originals(
    model: Model, path: Path, dataset: Dataset, face: str, frames: int | None = None, stream: bool = False
) -> Originals:
    """A sample for each file, or with `frames`, for that many of each video's frames, each judged alone.

    With `stream`, each file is played through a stream instead.
    """
    damaged: dict[str, str] = {}
    played: dict[str, Playback] = {}

    def results(file: str) -> list[tuple[int, Result]]:
        if stream:
            played[file] = play(model, file, face)
            return [(0, played[file].result)]
        if not frames or not holds_video(file):
            return [(0, model.predict(file, face))]
        shown = sample_frames(file, frames, on_damage=lambda damage: damaged.update({file: damage}))
        return [(frame.index, model.predict(frame.pixels, face)) for frame in shown]

    def judge(record: Record) -> list[tuple[Sample, float]]:
        try:
            found, digest = results(record.path), file_digest(record.path)
        except MediaError as error:
            found, digest = [(0, model.failure(str(error)))], ""
        for _, result in found:
            if result.warning and result.verdict != "error":
                damaged[record.path] = result.warning
        return [(_sample(record, digest, frame, result), _score(result)) for frame, result in found]

    files = ordered_map(judge, dataset.records, model.workers)
    rows = [row for file in track(files, f"Judging {dataset.name}", len(dataset.records)) for row in file]
    return Originals(
        path,
        dataset,
        [sample for sample, _ in rows],
        scores=[score for _, score in rows],
        damaged={file: damaged[file].removeprefix(f"{file}: ") for file in sorted(damaged)},
        frames=frames,
        played=played,
    )


def _sample(record: Record, digest: str, frame: int, result: Result) -> Sample:
    lowest = min(
        (face for face in result.faces if face.score is not None), key=lambda f: f.score, default=None
    )
    return Sample(
        record,
        digest,
        frame=frame,
        reason=(result.reason or "").removeprefix(f"{record.path}: "),
        failed=result.verdict == "error",
        box=lowest.box if lowest and not lowest.seconds else None,
    )


def _score(result: Result) -> float:
    if result.verdict not in ("live", "spoof"):
        return math.nan
    score = result.score
    if score is not None and (result.verdict == "live" or (score < result.threshold and not result.reason)):
        return score
    # Refused for a reason, as a frozen video is, so no threshold would accept it.
    return min(0.0, math.nextafter(result.threshold, -1))
