"""Recipes, batches, the training loop and export."""

from iadg.training.backbone_registry import register_backbone
from iadg.training.run import train

__all__ = ["register_backbone", "train"]
