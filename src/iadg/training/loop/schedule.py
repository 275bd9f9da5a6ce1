"""How fast each weight learns, and when."""

import math
from collections import defaultdict
from typing import Any

from torch import nn

from iadg.training.recipes.settings import ScheduleSettings


def weight_groups(
    weights: dict[str, nn.Parameter], schedule: ScheduleSettings, tuned_trunk: bool
) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for name, weight in weights.items():
        lr_scale = schedule.backbone_lr_scale if name.startswith("backbone.trunk.") and tuned_trunk else 1
        decay = schedule.probe_weight_decay if name.startswith("probe.") else schedule.weight_decay
        groups[lr_scale, decay].append(weight)
    return [
        {"params": members, "lr_scale": lr_scale, "lr": lr_scale * schedule.lr, "weight_decay": decay}
        for (lr_scale, decay), members in groups.items()
    ]


def learning_rate(schedule: ScheduleSettings, epoch: int, progress: float) -> float:
    """`progress` runs from 0 to 1 within the epoch."""
    if schedule.lr_step != "cosine":
        return schedule.lr * 0.1 ** ((epoch - 1) // schedule.lr_step)
    done = (epoch - 1 + progress) / schedule.epochs
    return schedule.lr * min(1, done / 0.05) * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2)
