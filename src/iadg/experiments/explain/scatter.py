"""Figures 4 and 5: t-SNE of the features and of the styles."""

from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.manifold import TSNE

from iadg.experiments.explain.figure_data import FigureData
from iadg.experiments.explain.sampling import Frames

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
_CLASSES = {"live": 1, "spoof": 0}
_SHAPES: dict[str, dict[str, Any]] = {
    "live": {"marker": "o", "markeredgewidth": 0},
    "spoof": {"marker": "x", "markersize": 3.5},
}
_CLASS_COLOURS = {"live": "#332288", "spoof": "#CC3311"}
_STYLES: dict[str, dict[str, Any]] = {
    "source": {"color": "#0072B2", "marker": "o", "markeredgewidth": 0},
    "unseen dataset": {"color": "#999999", "marker": "s", "markeredgewidth": 0, "markersize": 3.5},
    "augmented": {"color": "#E69F00", "marker": "^", "markeredgewidth": 0},
    "bank": {"color": "black", "marker": "+", "markersize": 4.5, "markeredgewidth": 0.7},
}
_PANEL = 3.0
MAX_DATASETS = len(_COLOURS)


def embed(points: np.ndarray, seed: int) -> np.ndarray:
    """(N, D) to (N, 2)."""
    if len(points) < 3 or not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2))
    return TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=seed).fit_transform(points)


def features_figure(
    runs: Mapping[str, FigureData],
    frames: Frames,
    names: Sequence[str],
    seen: Mapping[str, np.ndarray],
    seed: int,
) -> Figure:
    """`seen` says for each run which datasets it was trained on."""
    figure, rows = _panels(runs, ("by dataset", "by class; unseen datasets in full colour"))
    for (run, found), (by_domain, by_class) in zip(runs.items(), rows, strict=True):
        points, trained = embed(found.features, seed), seen[run]
        for domain in range(len(names)):
            faded = trained[domain] and not trained.all()
            for name, label in _CLASSES.items():
                chosen = points[(frames.domains == domain) & (frames.labels == label)]
                _dots(by_domain, chosen, color=_COLOURS[domain], **_SHAPES[name])
                _dots(
                    by_class,
                    chosen,
                    color=_CLASS_COLOURS[name],
                    alpha=0.25 if faded else 0.9,
                    **_SHAPES[name],
                )
        unseen = [name for name, known in zip(names, trained, strict=True) if not known]
        _caption(by_domain, run, f"unseen: {shorten(', '.join(unseen), 44, placeholder=' …') or 'none'}")
    keys = {name: {"color": colour, "marker": "s"} for name, colour in zip(names, _COLOURS, strict=False)}
    classes = {name: {"color": _CLASS_COLOURS[name], **shape} for name, shape in _SHAPES.items()}
    _legend(figure, [*keys.items(), *classes.items()])
    return figure


def styles_figure(
    runs: Mapping[str, FigureData], frames: Frames, seen: Mapping[str, np.ndarray], seed: int
) -> Figure:
    figure, rows = _panels(runs, [f"{name} styles" for name in _CLASSES])
    drawn = set()
    for (run, found), row in zip(runs.items(), rows, strict=True):
        _caption(
            row[0], run, "no style augmentation" if found.augmented is None else "with style augmentation"
        )
        source = seen[run][frames.domains]
        for axes, label in zip(row, _CLASSES.values(), strict=True):
            mine = frames.labels == label
            groups = {"source": found.styles[mine & source], "unseen dataset": found.styles[mine & ~source]}
            if found.augmented is not None:
                groups["augmented"] = found.augmented[label]
            if found.bank is not None:
                groups["bank"] = np.unique(found.bank[label], axis=0)
            points = embed(np.concatenate([*groups.values()]), seed)
            ends = np.cumsum([len(group) for group in groups.values()])
            for name, part in zip(groups, np.split(points, ends[:-1]), strict=True):
                _dots(axes, part, **_STYLES[name])
            drawn |= {name for name, group in groups.items() if len(group)}
    _legend(figure, [(name, look) for name, look in _STYLES.items() if name in drawn])
    return figure


def _panels(runs: Mapping[str, FigureData], titles: Sequence[str]) -> tuple[Figure, np.ndarray]:
    figure = Figure((_PANEL * len(titles) + 0.3, _PANEL * len(runs) + 0.5), layout="constrained")
    rows = figure.subplots(len(runs), len(titles), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, title in zip(rows[0], titles, strict=True):
        axes.set_title(title)
    return figure, rows


def _caption(axes: Axes, run: str, remark: str) -> None:
    axes.set_ylabel(f"{run}\n{remark}")


def _dots(axes: Axes, points: np.ndarray, alpha: float = 0.8, **look: Any) -> None:
    axes.plot(*points.T, linestyle="none", alpha=alpha, **look)


def _legend(figure: Figure, keys: Sequence[tuple[str, Mapping[str, Any]]]) -> None:
    handles = [Line2D([], [], linestyle="none", **look) for _, look in keys]
    figure.legend(
        handles,
        [name for name, _ in keys],
        loc="outside lower center",
        ncols=6 if len(keys) <= 6 else 4,
        markerscale=1.4,
    )
