"""From labelled samples to labelled scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from iadg.datasets import Prepared
from iadg.datasets.splits import Pair
from iadg.errors import IadgError, UsageError
from iadg.files import StrPath, as_list
from iadg.inference.scorer import Network
from iadg.metrics import Scores
from iadg.parallel import ordered_map
from iadg.progress import track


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


def score_patches(network: Network, pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """A score for each sample, and nan where it has no face. Only a few crops are in memory at once."""

    def score(pair: Pair) -> float:
        source, sample = pair
        if sample.reason:
            return np.nan
        (value,) = network.score_crops(source.crop(sample, network.info.crop)[None])
        if np.isnan(value):
            raise IadgError(f"{network.path} gave no number from 0 to 1 for {sample.record.path}")
        return value

    return np.fromiter(track(ordered_map(score, pairs, network.workers), "Scoring", len(pairs)), np.float64)


def labelled(values: ArrayLike, pairs: Sequence[Pair]) -> Scores:
    attacks = [sample.record.attack if sample.record.label == "spoof" else None for _, sample in pairs]
    return Scores.of(values, attacks, ((source, sample.record.video) for source, sample in pairs))


def unreadable(pairs: Sequence[Pair]) -> list[dict[str, str]]:
    return [{"path": sample.record.path, "reason": sample.reason} for _, sample in pairs if sample.failed]


def sentence(note: str) -> str:
    return f"{note[0].upper()}{note[1:]}."
