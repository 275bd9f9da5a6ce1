"""A calibration is the user's own work, so no command writes over one unasked."""

import json
from pathlib import Path

from iadg.errors import UsageError
from iadg.files import StrPath
from iadg.inference.modelfile import METADATA_KEY, check_writable


def check_destination(path: StrPath, overwrite: bool) -> None:
    """For the `--out` of a command that writes a model."""
    check_writable(path)
    if not overwrite:
        refuse_calibrated(path, "name another file, or replace it with --overwrite")


def refuse_calibrated(path: StrPath, advice: str = "move it elsewhere first") -> None:
    """Raises UsageError if `path` is a model that `calibrate` or `export --int8` gave its threshold."""
    import onnx
    from google.protobuf.message import DecodeError

    # Read as plain JSON, so that a model in a newer format is protected too.
    try:
        entries = onnx.load_model_from_string(Path(path).read_bytes()).metadata_props
        info = json.loads({entry.key: entry.value for entry in entries}[METADATA_KEY])
        calibrated = "calibration" in info["provenance"]
        held = f"the threshold {info['threshold']:.4g}, {info['threshold_source']}"
    except FileNotFoundError, DecodeError, ValueError, KeyError, TypeError:
        return
    if calibrated:
        raise UsageError(f"{path} holds a calibration that would be lost ({held}); {advice}")
