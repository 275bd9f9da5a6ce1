"""A fine-tuned model beside the one that it started from."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from iadg.datasets.splits import Split
from iadg.inference.scorer import Network
from iadg.metrics.summary import percent
from iadg.parallel import ordered_map
from iadg.training.data.examples import attack_crops, is_live, plain_crops, spread_over
from iadg.training.recipes.settings import DataSettings

_FRAMES_A_ROW = 200


def compare(old: Network, new: Network, split: Split, data: DataSettings) -> dict[str, Any]:
    """Each row's `old` and `new` are shares of its `frames`. Without held-out frames, it uses the others."""
    pairs = split.val or split.train
    live, attacks = ([pair for pair in pairs if is_live(pair) == wanted] for wanted in (True, False))

    def row(name: str, crops: Iterable[np.ndarray], wrong: bool) -> dict[str, Any]:
        def mistakes(crop: np.ndarray) -> list[bool]:
            return [(m.score_crops(crop[None])[0] >= m.info.threshold) == wrong for m in (old, new)]

        found = np.array(list(ordered_map(mistakes, crops)))
        return {"name": name, "frames": len(found), "old": found[:, 0].mean(), "new": found[:, 1].mean()}

    rows = [
        row(name, plain_crops(spread_over(frames, _FRAMES_A_ROW), old.info.crop), wrong)
        for name, frames, wrong in (("Live rejected", live, False), ("Attacks accepted", attacks, True))
        if frames
    ]
    rows.append(row("Simulated attacks accepted", attack_crops(live, data, _FRAMES_A_ROW), True))
    return {"held_out": bool(split.val), "validation": split.method, "rows": rows}


def as_table(figures: dict[str, Any]) -> list[list[str]]:
    title = "On held-out frames" if figures["held_out"] else "On frames that it was tuned on"
    rows = (
        [row["name"], str(row["frames"]), percent(row["old"]), percent(row["new"])] for row in figures["rows"]
    )
    return [[title, "frames", "old model", "new model"], *rows]
