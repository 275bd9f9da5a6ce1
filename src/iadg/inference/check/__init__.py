"""A guided check: one person, led by hints and prompts to one decision."""

from iadg.inference.check.check import Check, Step
from iadg.inference.check.turns import draw_prompts

__all__ = ["Check", "Step", "draw_prompts"]
