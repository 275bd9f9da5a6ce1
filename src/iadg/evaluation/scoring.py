"""Scores for labelled samples, from their stored patches."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iadg.datasets import Prepared, Sample
from iadg.datasets.splits import Pair
from iadg.errors import IadgError, UsageError
from iadg.evaluation.too_close import TooClose, refusal_score
from iadg.faces import crop
from iadg.faces.room import room_around
from iadg.files import StrPath, as_list
from iadg.inference import Model
from iadg.inference.results import verdict_for
from iadg.metrics import Scores
from iadg.parallel import ordered_map
from iadg.progress import track


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredData(Prepared):
    scores: list[float]
    """For each sample. It is nan where there is no face to judge."""
    damaged: dict[str, str] = field(default_factory=dict)
    """The files that could be read only in part, and what is wrong with each."""


def distinct_paths(data: StrPath | Sequence[StrPath]) -> list[Path]:
    """Refuses data named twice, which would count each clip as two."""
    paths = [Path(path) for path in as_list(data)]
    if not paths:
        raise UsageError("name at least one dataset")
    resolved = [path.resolve() for path in paths]
    for path in paths:
        if resolved.count(path.resolve()) > 1:
            raise UsageError(f"{path} is named twice")
    return paths


def pairs_of(sources: Sequence[Prepared]) -> list[Pair]:
    return [(source, sample) for source in sources for sample in source.samples]


def score_patches(model: Model, pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """A score for each sample: nan without a face, and the `refusal_score` for one that is too close."""
    return np.array([score for _, score in _judge_patches(model, pairs)], np.float64)


def score_frames(model: Model, source: Prepared) -> ScoredData:
    """As `score_patches`, with the samples that are too close marked as `TooClose`."""
    samples, scores = zip(*_judge_patches(model, pairs_of([source])), strict=True)
    return ScoredData(source.folder, source.dataset, samples, reach=source.reach, scores=list(scores))


def _judge_patches(model: Model, pairs: Sequence[Pair]) -> Iterable[tuple[Sample, float]]:
    """Only a few patches are in memory at once."""
    info = model.info

    def judge(pair: Pair) -> tuple[Sample, float]:
        source, sample = pair
        if sample.reason:
            return sample, math.nan
        source.check_holds(info.crop)
        patch = source.patch(sample)
        score = model.score_crops(crop(patch, info.crop)[None]).item()
        if math.isnan(score):
            raise IadgError(f"{model.path} gave no number from 0 to 1 for {sample.record.path}")
        if info.room and room_around(patch.pixels, patch.box) < info.room:
            return TooClose.of(sample, verdict_for(score, info.threshold)), refusal_score(info.threshold)
        return sample, score

    return track(ordered_map(judge, pairs, model.workers), "Scoring", len(pairs))


def by_file(frames: ScoredData) -> ScoredData:
    """A sample for each file, with the mean score of its frames that have a face."""
    samples, scores = [], []
    for _, group in groupby(zip(frames.samples, frames.scores, strict=True), lambda frame: frame[0].record):
        of_file = list(group)
        # A file counts as too close only if all its faces are.
        faces = sorted((f for f in of_file if not math.isnan(f[1])), key=lambda f: isinstance(f[0], TooClose))
        samples.append((faces or of_file)[0][0])
        scores.append(float(np.mean([score for _, score in faces])) if faces else math.nan)
    return replace(frames, samples=samples, scores=scores)


def labelled(values: ArrayLike, pairs: Sequence[Pair]) -> Scores:
    attacks = [sample.record.attack if sample.record.label == "spoof" else None for _, sample in pairs]
    return Scores.of(values, attacks, ((source, sample.record.video) for source, sample in pairs))


def unreadable(pairs: Sequence[Pair]) -> list[dict[str, str]]:
    return [{"path": sample.record.path, "reason": sample.reason} for _, sample in pairs if sample.failed]


def sentence(note: str) -> str:
    return f"{note[0].upper()}{note[1:]}."
