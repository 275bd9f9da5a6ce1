"""A model file, loaded: crops in, scores out."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from iadg.errors import IadgError, UsageError
from iadg.files import StrPath
from iadg.inference.convolutions import prefers_convolutions, with_convolutions
from iadg.inference.modelfile import (
    BUNDLED,
    FILTER_OUTPUT,
    METADATA_KEY,
    STAGE_PREFIXES,
    ModelInfo,
    model_path,
)
from iadg.runtime import Runner, cached, core, has_bfloat16, up_to


class Network:
    workers: int | None = None
    """How many threads keep it busy, if not one for each core."""

    def __init__(self, model: StrPath | None = None, precision: str = "auto") -> None:
        if precision not in ("auto", "float32"):
            raise UsageError(f"precision is `auto` or `float32`, not {precision!r}")
        self.path = model_path(model)
        self.precision = _resolved(precision)
        content = self.path.read_bytes()
        self.digest = hashlib.sha256(content).hexdigest()
        # A bundled file is parsed only if the cache lacks something. Users' weights are not copied anywhere.
        kept_as = self.digest if self.path in BUNDLED.values() else None
        parsed = functools.cache(lambda: _parsed(content, self.path))
        metadata = cached((kept_as, METADATA_KEY), lambda: parsed()[1]) if kept_as else parsed()[1]
        self.info = ModelInfo.from_json(metadata.decode(), self.path)

        def stage(prefix: str, precision: str) -> Runner:
            name = kept_as and f"{kept_as} {prefix} {prefers_convolutions()}"
            return _runner(lambda: _stage(parsed()[0], self.info, prefix), name, precision)

        try:
            if self.info.unsure:
                # In float32, the same faces reach the second stage on every processor.
                self._first = stage(STAGE_PREFIXES[0], "float32")
                self._second = stage(STAGE_PREFIXES[1], precision)
            else:
                self._first = stage("", precision)
        except RuntimeError, KeyError:
            raise IadgError(f"{self.path} holds a network that does not fit its own metadata") from None

    def score_crops(self, crops: np.ndarray) -> np.ndarray:
        """uint8 RGB (N, H, W, 3) to N scores from 0 to 1; higher is live. Anything else comes out as NaN."""
        crops, shape = np.asarray(crops), self.info.crop.shape
        if crops.dtype != np.uint8:
            raise UsageError(f"crops must be uint8 RGB from 0 to 255, not {crops.dtype}")
        if crops.shape[1:] != shape:
            raise UsageError(
                f"this model takes crops of shape (N, {shape[0]}, {shape[1]}, 3), not {crops.shape}"
            )
        return np.array([score if 0 <= score <= 1 else np.nan for score in self._score(crops)], np.float64)

    def is_filtered(self, crop: np.ndarray) -> bool:
        """Whether the crop's background was blurred or replaced. Never, for a model that cannot tell."""
        chances = self._second(crop[None])[1:] if self.info.unsure else ()
        return any(chance.item() > 0.5 for chance in chances)

    def _score(self, crops: np.ndarray) -> list[float]:
        return [self._score_one(crop[None]) for crop in crops]

    def _score_one(self, batch: np.ndarray) -> float:
        score, unsure = self._first(batch)[0].item(), self.info.unsure
        return self._second(batch)[0].item() if unsure and unsure[0] < score < unsure[1] else score


def _stage(graph: Any, info: ModelInfo, prefix: str) -> Any:
    """The stage whose tensors have that prefix, or without one the whole graph."""
    # One crop at a time: as fast as a batch on a CPU, and no score can depend on its batch.
    graph.reshape([1, *info.crop.shape])
    if [list(output.shape) for output in graph.outputs] not in ([[1]], [[1, 1]]):
        raise RuntimeError("not one score")
    stage = up_to(graph, f"{prefix}score", prefix + FILTER_OUTPUT) if prefix else graph
    return with_convolutions(stage) if prefers_convolutions() else stage


def compiled(graph: Any, kept_as: str | None, precision: str) -> Runner:
    return _runner(lambda: graph, kept_as, precision)


def _runner(build: Callable[[], Any], kept_as: str | None, precision: str) -> Runner:
    hint = {"bfloat16": "bf16", "float32": "f32"}[_resolved(precision)]
    return Runner(build, kept_as, INFERENCE_PRECISION_HINT=hint)


def _resolved(precision: str) -> str:
    return "bfloat16" if precision == "auto" and has_bfloat16() else "float32"


def read_model(content: bytes, path: Path) -> tuple[Any, ModelInfo, str]:
    """OpenVINO's graph, the metadata and the file's hash."""
    graph, metadata = _parsed(content, path)
    return graph, ModelInfo.from_json(metadata.decode(), path), hashlib.sha256(content).hexdigest()


def _parsed(content: bytes, path: Path) -> tuple[Any, bytes]:
    try:
        graph = core.read_model(content)
    except RuntimeError:
        raise IadgError(f"{path} is not an ONNX file, or is cut short") from None
    if not graph.has_rt_info(["framework", METADATA_KEY]):
        raise IadgError(f"{path} is not an iadg model: it carries no crop rule or threshold")
    return graph, graph.get_rt_info(["framework", METADATA_KEY]).astype(str).encode()
