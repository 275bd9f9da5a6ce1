"""`iadg.load`: a model that is ready to predict, on the CPU or on a GPU."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Real

from iadg.errors import UsageError, require_extra
from iadg.faces import load_face_networks
from iadg.files import StrPath
from iadg.forks import between_forks
from iadg.inference import Model
from iadg.inference.modelfile import ModelInfo


def load(
    model: StrPath | None = None,
    precision: str = "auto",
    device: str = "cpu",
    *,
    threshold: float | None = None,
    room: float | None = None,
) -> Model:
    """Loads a model that is ready to judge pictures, videos and cameras.

    Args:
        model: "default", "open", a run folder or an .onnx file. None is "default".
        precision: "auto" uses bfloat16 where the processor has it, and "float32" never does.
        device: "cpu", or "cuda", "cuda:N" or "mps", which need a run folder and the `train` extra.
        threshold: The lowest score that is live, in place of the model's own.
        room: The least view in which a face is accepted, in face widths, in place of the model's own.
            0 is no limit, for research on sets of face crops.

    Raises:
        UsageError: An argument is wrong, or the model does not exist.
        IadgError: The file is damaged, or is no iadg model.
    """
    loaded = _load_on(device.lower(), model, precision)
    if threshold is not None:
        loaded.info = _with_threshold(loaded.info, threshold)
    if room is not None:
        loaded.info = _with_room(loaded.info, room)
    return loaded


def _load_on(device: str, model: StrPath | None, precision: str) -> Model:
    if device != "cpu":
        require_extra("train")
        from iadg.training.torch_model import TorchNetwork

        return Model(TorchNetwork(model, precision, device))
    with ThreadPoolExecutor(1) as beside:  # both take tenths of a second, on one core each
        faces = beside.submit(load_face_networks)
        with between_forks():
            loaded = Model(model, precision)
    faces.result()
    return loaded


def _with_threshold(info: ModelInfo, threshold: object) -> ModelInfo:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise UsageError(f"the threshold must be a number from 0 to 1, not {threshold!r}")
    if info.crop.kind == "landmarks" and threshold == 0:
        raise UsageError("with this model, the threshold 0 would accept faces without landmarks")
    return replace(info, threshold=float(threshold), threshold_source="given by the user")


def _with_room(info: ModelInfo, room: object) -> ModelInfo:
    if isinstance(room, bool) or not isinstance(room, Real) or not 0 <= float(room) < math.inf:
        raise UsageError(f"room must be a number of face widths, or 0 for no limit, not {room!r}")
    return replace(info, room=float(room))
