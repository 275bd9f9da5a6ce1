"""From runs and data to a folder of figures."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np

from iadg.datasets import DataOptions, open_data
from iadg.datasets.guards import seen_in_training
from iadg.errors import UsageError, printable
from iadg.evaluation.scoring import distinct_paths
from iadg.experiments.explain.curves import last_figures, parts_figure
from iadg.experiments.explain.figure_data import examine
from iadg.experiments.explain.maps import attention_figure, covariance_figure, depth_figure
from iadg.experiments.explain.sampling import sample_frames
from iadg.experiments.explain.scatter import MAX_DATASETS, features_figure, styles_figure
from iadg.experiments.runs.identity import RESULT
from iadg.files import StrPath, as_list, output_folder, replacing
from iadg.training.runs.checkpoint import Checkpoint

log = logging.getLogger(__name__)

FIGURES = ("features.png", "styles.png", "covariance.png", "attention.png", "depth.png", "parts.png")
MIN_SAMPLES, MAX_SAMPLES = 2 * MAX_DATASETS, 10_000
_LONGEST_NAME = 16
_PLOT_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.edgecolor": "0.6",
    "axes.linewidth": 0.5,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.9,
    "legend.frameon": False,
    "legend.handletextpad": 0.1,
    "legend.columnspacing": 1.2,
    # A name with dollar signs is not a formula.
    "text.parse_math": False,
}


def explain(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    runs: StrPath | Sequence[StrPath],
    samples: int = 400,
    seed: int = 0,
    options: DataOptions | None = None,
) -> list[Path]:
    """Draws a run's features, styles, covariances, attention and depth, and how much its parts act.

    Args:
        data: Up to 8 datasets, usually the run's sources and a target.
        out: The folder for the figures.
        runs: One run folder, or two to compare.
        samples: How many frames to draw from all the data, from 16 to 10,000.
        seed: Chooses the frames, the augmented styles and the t-SNE.
        options: How to read the data.

    Returns:
        The paths of the six figures.

    Raises:
        UsageError: An argument is out of range, or a run has no checkpoint.
        IadgError: The data has no faces, or only one class.
    """
    folders = [Path(run) for run in as_list(runs)]
    paths = distinct_paths(data)
    _check_request(len(folders), len(paths), samples, seed)
    loaded = list(map(Checkpoint.load, folders))
    # A benchmark names its runs' folders by a hash.
    run_names = [
        checkpoint.recipe.name if (run / RESULT).is_file() else run.resolve().name
        for run, checkpoint in zip(folders, loaded, strict=True)
    ]
    checkpoints = dict(zip(_labels(run_names), loaded, strict=True))
    with output_folder(out, "explain", FIGURES) as folder, matplotlib.style.context(["default", _PLOT_STYLE]):
        sources = [open_data(path, options) for path in paths]
        frames, names = sample_frames(sources, samples, seed), _labels([source.name for source in sources])
        seen = {
            run: np.array([bool(seen_in_training(checkpoint.provenance["trained_on"], s)) for s in sources])
            for run, checkpoint in checkpoints.items()
        }
        found = {run: examine(checkpoint, frames, seen[run], seed) for run, checkpoint in checkpoints.items()}
        titles = [f"{names[frames.domains[n]]}\n{frames.pairs[n][1].record.label}" for n in frames.shown]
        figures = (
            features_figure(found, frames, names, seen, seed),
            styles_figure(found, frames, seen, seed),
            covariance_figure(found),
            attention_figure(found, titles),
            depth_figure(found, titles),
            parts_figure({run: checkpoint.log for run, checkpoint in checkpoints.items()}),
        )
        for name, figure in zip(FIGURES, figures, strict=True):
            with replacing(folder / name) as scratch:
                figure.savefig(scratch, dpi=200)
    for run, checkpoint in checkpoints.items():
        if last := last_figures(checkpoint.log):
            log.info("%s: %s", run, ", ".join(f"{key} {value:.3f}" for key, value in last.items()))
    return [folder / name for name in FIGURES]


def _check_request(runs: int, datasets: int, samples: int, seed: int) -> None:
    if runs not in (1, 2):
        raise UsageError(f"name one run, or two to compare, not {runs}")
    if datasets > MAX_DATASETS:
        raise UsageError(f"the figures tell at most {MAX_DATASETS} datasets apart, not {datasets}")
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES:
        raise UsageError(f"--samples runs from {MIN_SAMPLES} to {MAX_SAMPLES:,}, not {samples}")
    if not 0 <= seed < 2**32:
        raise UsageError(f"--seed runs from 0 to {2**32 - 1}, not {seed}")


def _labels(names: Sequence[str]) -> list[str]:
    """Short enough for a panel, and numbered in the order given if any two would read the same."""
    half = _LONGEST_NAME // 2
    short = [n if len(n) <= _LONGEST_NAME else f"{n[: half - 1]}…{n[-half:]}" for n in map(printable, names)]
    return short if len(set(short)) == len(short) else [f"{n}: {name}" for n, name in enumerate(short, 1)]
