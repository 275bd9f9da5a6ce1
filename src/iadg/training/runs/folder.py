"""The files of a run folder."""

from pathlib import Path

RECIPE, LOG, MODEL, TENSORBOARD = "recipe.yaml", "log.jsonl", "model.onnx", "tensorboard"
CHECKPOINT = "checkpoint.safetensors"
COMPARISON = "comparison.json"


def is_tuned(run: Path) -> bool:
    """A fine-tuned model file needs no checkpoint: all of it is in the model."""
    return (run / MODEL).is_file() and (run / COMPARISON).is_file()
