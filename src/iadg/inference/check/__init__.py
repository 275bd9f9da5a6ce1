"""A guided check: one person, led by hints and prompts to one decision."""

from iadg.inference.check.turns import draw_prompts

__all__ = ["draw_prompts"]
