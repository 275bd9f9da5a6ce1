"""The authors' released checkpoints as model files."""

from iadg.experiments.released.importing import import_checkpoint

__all__ = ["import_checkpoint"]
