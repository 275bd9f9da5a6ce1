"""How fast each weight learns, and when."""

import math
from collections import defaultdict
from typing import Any

from torch import nn

from iadg.training.recipe import Recipe


def weight_groups(weights: dict[str, nn.Parameter], recipe: Recipe) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, weight in weights.items():
        pace = recipe.trunk_pace if name.startswith("backbone.trunk.") and recipe.tuning == "full" else 1
        groups[pace, recipe.probe_decay if name.startswith("probe.") else recipe.weight_decay].append(weight)
    return [
        {"params": members, "pace": pace, "lr": pace * recipe.lr, "weight_decay": decay}
        for (pace, decay), members in groups.items()
    ]


def learning_rate(recipe: Recipe, epoch: int, progress: float) -> float:
    """`progress` runs from 0 to 1 within the epoch."""
    if recipe.lr_step != "cosine":
        return recipe.lr * 0.1 ** ((epoch - 1) // recipe.lr_step)
    done = (epoch - 1 + progress) / recipe.epochs
    return recipe.lr * min(1, done / 0.05) * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2)
