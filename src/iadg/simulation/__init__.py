"""Whole scenes made from live pictures: the person again, or a print or a screen that shows them."""

from iadg.simulation.photography import photographed
from iadg.simulation.scenes import ATTACKS, CUTOUT, FAKES, attack_scene, held_up, live_scene, recorded_scene

__all__ = [
    "ATTACKS",
    "CUTOUT",
    "FAKES",
    "attack_scene",
    "held_up",
    "live_scene",
    "photographed",
    "recorded_scene",
]
