"""Figure 6 and the depth maps: grids of pictures."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from iadg.experiments.explain.figure_data import Face, FigureData

_BARE: dict[str, Any] = {"xticks": [], "yticks": []}
_HEAT, _DEPTH, _COVARIANCE = "turbo", "magma", "viridis"


class _Row(NamedTuple):
    title: str
    faces: list[Face]
    shows: str
    """A field of Face."""


def covariance_figure(runs: Mapping[str, FigureData]) -> Figure:
    figure = Figure((8.6, 2.15 * len(runs) + 0.3), layout="constrained")
    rows = figure.subplots(len(runs), 4, squeeze=False, subplot_kw=_BARE | {"box_aspect": 1})
    known = [found.covariance for found in runs.values() if found.covariance is not None]
    # One scale for both runs, set by the entries that whitening acts on.
    scale = Normalize(0, max((np.triu(sigma, 1).max() for sigma in known), default=1))
    for (run, found), row in zip(runs.items(), rows, strict=True):
        row[0].set_ylabel(run)
        for label, (sigma_axes, mask_axes) in zip((1, 0), row.reshape(2, 2), strict=True):
            if found.covariance is None:
                absent(sigma_axes, "classifier\nnot trained")
                absent(mask_axes, "no mask")
                continue
            sigma = found.covariance[label]
            sigma_axes.imshow(sigma, cmap=_COVARIANCE, norm=scale, interpolation="nearest")
            sigma_axes.set_xlabel(f"mean off the diagonal {sigma[np.triu_indices_from(sigma, 1)].mean():.3f}")
            if found.masks is None or not found.masks[label].any():
                absent(mask_axes, "no mask")
            else:
                _mask(mask_axes, found.masks[label] > 0, sigma)
    for axes, title in zip(rows[0], ("live |Σ|", "live mask", "spoof |Σ|", "spoof mask"), strict=True):
        axes.set_title(title)
    figure.colorbar(ScalarMappable(scale, _COVARIANCE), ax=rows, shrink=0.8, aspect=15 * len(runs), pad=0.015)
    return figure


def _mask(axes: Axes, mask: np.ndarray, sigma: np.ndarray) -> None:
    rows, columns = np.nonzero(mask)
    ends = (-0.5, len(mask) - 0.5)
    axes.plot(ends, ends, color="0.85", linewidth=0.6)
    axes.plot(columns, rows, "s", color="#D55E00", markersize=1.8, markeredgewidth=0)
    axes.set(xlim=ends, ylim=ends[::-1], xlabel=f"{len(rows):,} entries, mean {sigma[mask].mean():.3f}")


def attention_figure(runs: Mapping[str, FigureData], titles: Sequence[str]) -> Figure:
    rows: list[_Row] = []
    for run, found in runs.items():
        rows += _unless_repeated(_Row("face", found.faces, "view"), rows)
        for method, field in (("Grad-CAM", "grad_cam"), ("LayerCAM", "layer_cam")):
            size = len(getattr(found.faces[0], field))
            rows.append(_Row(f"{run}\n{method} {size}×{size}", found.faces, field))
    return _grid(rows, titles, _HEAT, "evidence for the label (peak = 1)")


def depth_figure(runs: Mapping[str, FigureData], titles: Sequence[str]) -> Figure:
    rows: list[_Row] = []
    for run, found in runs.items():
        rows += _unless_repeated(_Row("face", found.faces, "view"), rows)
        rows += _unless_repeated(_Row("label", found.faces, "depth_label"), rows)
        rows.append(_Row(f"{run}\npredicted", found.faces, "depth"))
    return _grid(rows, titles, _DEPTH, "depth")


def _unless_repeated(row: _Row, earlier: Sequence[_Row]) -> list[_Row]:
    """Two runs share a row unless they crop differently."""
    mine = [getattr(face, row.shows) for face in row.faces]
    for other in earlier:
        if all(map(np.array_equal, mine, (getattr(face, other.shows) for face in other.faces), strict=True)):
            return []
    return [row]


def _grid(rows: Sequence[_Row], titles: Sequence[str], colours: str, meaning: str) -> Figure:
    figure = Figure((len(titles) + 1.0, 1.05 * len(rows) + 0.45), layout="compressed")
    grid = figure.subplots(len(rows), len(titles), squeeze=False, subplot_kw=_BARE | {"box_aspect": 1})
    for row, cells in zip(rows, grid, strict=True):
        cells[0].set_ylabel(row.title, fontsize=7)
        for face, axes in zip(row.faces, cells, strict=True):
            _cell(axes, face, row.shows)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, fontsize=8)
    scale = ScalarMappable(Normalize(0, 1), colours)
    figure.colorbar(scale, ax=grid, label=meaning, shrink=0.9, aspect=8 * len(rows), pad=0.015)
    return figure


def _cell(axes: Axes, face: Face, shows: str) -> None:
    values, whole = getattr(face, shows), (0, 1, 0, 1)
    if values is None:
        absent(axes, "head not\ntrained" if shows == "depth" else "no sure\nmesh")
    elif shows == "view":
        axes.imshow(values, extent=whole)
    elif shows.startswith("depth"):
        axes.imshow(values, extent=whole, cmap=_DEPTH, vmin=0, vmax=1, interpolation="nearest")
    else:
        axes.imshow(face.view.mean(2), extent=whole, cmap="gray", vmin=0, vmax=255)
        axes.imshow(
            values,
            extent=whole,
            cmap=_HEAT,
            vmin=0,
            vmax=values.max() or 1,
            alpha=0.5,
            interpolation="bilinear",
            interpolation_stage="data",
        )
    if shows == "grad_cam":
        box = {"facecolor": "black", "alpha": 0.6, "pad": 1.2, "linewidth": 0}
        axes.text(0.04, 0.05, f"score {face.score:.2f}", color="white", fontsize=6, bbox=box)


def absent(axes: Axes, why: str) -> None:
    axes.set_facecolor("0.96")
    axes.text(0.5, 0.5, why, ha="center", va="center", color="0.4", transform=axes.transAxes)
