"""Scores from `predict` itself or from a stream, on the original files, with nothing prepared or stored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iadg.datasets import DataOptions, Dataset, Record, Sample, open_data
from iadg.datasets.prepared.patches import is_prepared
from iadg.datasets.prepared.store import file_digest
from iadg.evaluation.scoring import ScoredData, by_file, score_frames
from iadg.evaluation.stream_playback import Playback, play
from iadg.evaluation.too_close import TooClose, refusal_score
from iadg.faces import Patch, select_faces
from iadg.inference import Model, Result
from iadg.media import MediaError, holds_video, read_picture, sample_frames
from iadg.parallel import ordered_map
from iadg.progress import track

_FRAMES_TO_FIND_A_FACE = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Originals(ScoredData):
    """A sample's `reason` is that of its result, and its `box` that of the lowest face, in the frame."""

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


def lacks_originals(path: Path, dataset: Dataset) -> bool:
    """Whether this is a prepared folder, and some of the files that it was made from are gone."""
    return is_prepared(path) and not all(Path(record.path).is_file() for record in dataset.records)


def judge_stored(model: Model, path: Path, dataset: Dataset, options: DataOptions | None) -> ScoredData:
    """A sample for each file, as near to `predict` as a prepared folder allows without its originals."""
    return by_file(score_frames(model, open_data(path, options, {each.split for each in dataset.records})))


def stored_note(dataset: Dataset) -> str:
    return (
        f"The originals of {dataset.name} are gone, so its stored faces were scored: the largest in each "
        "frame, averaged over a video. `predict` is stricter with videos and with several faces."
    )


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
        return [row(_sample(record, digest, frame, result), result) for frame, result in found]

    def row(sample: Sample, result: Result) -> tuple[Sample, float]:
        # A picture's hint holds at any threshold. A `spoof` video may have been close for a moment only.
        is_picture = not stream and not any(each.seconds for each in result.faces)
        if "too_close" in result.hints and (is_picture or result.verdict == "no_face"):
            return TooClose.of(sample, result.verdict), refusal_score(result.threshold)
        return sample, _score(result)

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
    if score is not None and (
        result.verdict == "live" or (score < result.threshold and "frozen" not in result.hints)
    ):
        return score
    return refusal_score(result.threshold)  # refused whatever its score, as a frozen video is
