"""`iadg.load`: a model that is ready to predict, on the CPU or on a GPU."""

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
) -> Model:
    """Loads "default", "open", a run folder or an .onnx file. `precision` may be "float32".

    `device` may be "cuda", "cuda:N" or "mps", which need a run folder and the `train` extra.
    `threshold`, the lowest score that is live, replaces the model's own.
    """
    loaded = _load_on(device.lower(), model, precision)
    if threshold is not None:
        loaded.info = _with_threshold(loaded.info, threshold)
    return loaded


def _load_on(device: str, model: StrPath | None, precision: str) -> Model:
    if device != "cpu":
        require_extra("train")
        from iadg.training.torch_model import TorchModel

        return TorchModel(model, precision, device)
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
