"""Training a network, fine-tuning a model file, and exporting either."""

from iadg.training.backbone_registry import register_backbone
from iadg.training.finetuning.run import finetune
from iadg.training.run import train

__all__ = ["finetune", "register_backbone", "train"]
