"""The files of a run folder."""

from pathlib import Path

RECIPE, LOG, MODEL, TENSORBOARD = "recipe.yaml", "log.jsonl", "model.onnx", "tensorboard"
CHECKPOINT = "checkpoint.safetensors"
COMPARISON, REQUEST = "comparison.json", "request.json"
RUN_FILES = (REQUEST, RECIPE, LOG, MODEL, TENSORBOARD, CHECKPOINT, COMPARISON)


def is_tuned(run: Path) -> bool:
    """Whether the folder holds a finished fine-tuning, which has a model file and no checkpoint."""
    return (run / MODEL).is_file() and (run / COMPARISON).is_file()
