"""The files behind the error rates, and mistakes.csv."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from iadg.datasets import Prepared, Sample
from iadg.datasets.splits import Pair
from iadg.errors import UsageError
from iadg.evaluation.too_close import TooClose
from iadg.media import is_video
from iadg.metrics import Scores
from iadg.spreadsheets import write_table

_HEADER = ("path", "video", "frame", "label", "attack_type", "verdict", "score", "reason")


@dataclass(frozen=True, slots=True)
class Mistake:
    """A live file that is not accepted, or an attack that is. At frame level, one frame of it."""

    source: Prepared
    sample: Sample
    """The file's worst frame."""
    video: str
    frame: int | None
    score: float
    """nan for a file without a face."""

    @property
    def verdict(self) -> str:
        if isinstance(self.sample, TooClose):
            return self.sample.verdict
        if math.isnan(self.score):
            return "error" if self.sample.failed else "no_face"
        return "spoof" if self.sample.record.label == "live" else "live"


def find_mistakes(
    frames: Scores,
    pairs: Sequence[Pair],
    prefixes: Mapping[Prepared, str],
    threshold: float,
    averaged: bool,
    whole_files: bool,
) -> list[Mistake]:
    """Accepted attacks, then live files, each the worst first and those without a score last.

    Where clips are `averaged`, they are the wrong files of the clips that are wrong on average.
    """
    rows = frames.by_video()[0][frames.clips] if averaged else frames
    files = defaultdict(list)
    for place in np.flatnonzero(rows.live != (rows.values >= threshold)).tolist():
        source, sample = pairs[place]
        files[(source, sample.record) if averaged else place].append(place)
    mistakes = []
    for places in files.values():
        values, live = frames.values[places], pairs[places[0]][1].record.label == "live"
        scored = not np.isnan(values).all()
        score = float(np.nanmean(values)) if scored else math.nan
        if live != (score >= threshold):
            source, sample = pairs[places[np.nanargmin(values if live else -values) if scored else 0]]
            numbered = not (averaged or whole_files or sample.failed) and is_video(sample.record.path)
            video = prefixes[source] + sample.record.video
            mistakes.append(Mistake(source, sample, video, sample.frame if numbered else None, score))
    return sorted(mistakes, key=_worst_first)


def _worst_first(mistake: Mistake) -> float:
    if math.isnan(mistake.score):
        return math.inf
    if isinstance(mistake.sample, TooClose):
        return 2  # after every live face that was judged
    return mistake.score if mistake.verdict == "spoof" else -1 - mistake.score


def check_ours(path: Path) -> None:
    """A folder that `evaluate` wrote to may have gained a file of this name from its user."""
    if path.exists():
        with path.open("rb") as file:
            if file.readline(1000).strip() != ",".join(_HEADER).encode():
                raise UsageError(f"{path} was not written by `iadg evaluate`; choose another folder")


def write_mistakes(path: Path, mistakes: Sequence[Mistake]) -> None:
    def row(mistake: Mistake) -> tuple[object, ...]:
        record, score = mistake.sample.record, None if math.isnan(mistake.score) else mistake.score
        where = record.path, mistake.video, mistake.frame
        return *where, record.label, record.attack, mistake.verdict, score, mistake.sample.reason

    write_table(path, _HEADER, map(row, mistakes))
