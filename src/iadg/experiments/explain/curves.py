"""How much each part of the method did in each epoch, from a run's log."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iadg.experiments.explain.maps import absent

Log = Sequence[Mapping[str, Any]]

_PARTS = {"kernel_variation": "DKG", "style_shift": "CSA", "mask_kept": "AIAW"}
_SHARE = "_gradient_share"


def last_figures(log: Log) -> dict[str, float]:
    return {
        key: value
        for line in log[-1:]
        for key, value in line.items()
        if key in _PARTS or key.endswith(_SHARE)
    }


def parts_figure(logs: Mapping[str, Log]) -> Figure:
    figure = Figure((9.6, 2.1 * len(logs) + 0.4), layout="constrained")
    rows = figure.subplots(len(logs), len(_PARTS) + 1, squeeze=False)
    for (run, log), row in zip(logs.items(), rows, strict=True):
        row[0].set_ylabel(run)
        last = last_figures(log)
        for axes, key in zip(row, _PARTS, strict=False):
            _curves(axes, log, {key: "last epoch"} if key in last else {})
        _curves(row[-1], log, {key: key.removesuffix(_SHARE) for key in last if key not in _PARTS})
    titles = [*(f"{part}: {key}" for key, part in _PARTS.items()), "share of the gradient"]
    for axes, title in zip(rows[0], titles, strict=True):
        axes.set_title(title)
    return figure


def _curves(axes: Axes, log: Log, labels: Mapping[str, str]) -> None:
    if not labels:
        axes.set(xticks=[], yticks=[])
        absent(axes, "switched off,\nor not logged")
        return
    for key, label in labels.items():
        # A run that an earlier version began has lines without these keys.
        epochs, values = zip(*((line["epoch"], line[key]) for line in log if key in line), strict=True)
        axes.plot(epochs, values, marker=".", linewidth=1, label=f"{label} {values[-1]:.3f}")
    axes.set(xlabel="epoch", ylim=(0, 1.05 * max(1, axes.dataLim.ymax)))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    axes.legend(handletextpad=0.5)
