"""The networks inside a model file: one, or a quick one with a second for the faces that it is unsure of."""

import base64
from pathlib import Path

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper
from onnx.utils import Extractor

from iadg.errors import UsageError
from iadg.files import StrPath
from iadg.inference.modelfile import STAGE_PREFIXES, ModelInfo, model_path
from iadg.inference.scorer import compiled, read_model
from iadg.runtime import core
from iadg.training.recipes.settings import TeachingSettings

_PROBE = "probe.weight"
_SPREAD_RANK = 48


def joined(first: bytes, second: bytes, unsure: tuple[float, float]) -> bytes:
    """A plain ONNX graph that runs both. iadg's own runtime leaves the second out where it can."""
    models = [onnx.load_model_from_string(graph) for graph in (first, second)]
    graphs = [
        compose.add_prefix_graph(model.graph, prefix, rename_inputs=False)
        for model, prefix in zip(models, STAGE_PREFIXES, strict=True)
    ]
    quick, careful = (f"{prefix}score" for prefix in STAGE_PREFIXES)
    choice = [
        helper.make_node("Greater", [quick, "low"], ["above"]),
        helper.make_node("Less", [quick, "high"], ["below"]),
        helper.make_node("And", ["above", "below"], ["unsure"]),
        helper.make_node("Where", ["unsure", careful, quick], ["score"]),
    ]
    bounds = [
        numpy_helper.from_array(np.array(at, np.float32), name)
        for at, name in zip(unsure, ("low", "high"), strict=True)
    ]
    whole = helper.make_graph(
        [*graphs[0].node, *graphs[1].node, *choice],
        "stages",
        graphs[0].input,
        models[0].graph.output,
        [*graphs[0].initializer, *graphs[1].initializer, *bounds],
        value_info=[*graphs[0].output, *graphs[1].output],
    )
    opsets = {opset.domain: opset for model in models for opset in model.opset_import}
    ir_version = max(model.ir_version for model in models)
    return helper.make_model(whole, opset_imports=opsets.values(), ir_version=ir_version).SerializeToString()


def separated(graph: bytes, info: ModelInfo) -> list[bytes]:
    """Each stage as a graph of its own, with the names that it had before it was `joined`."""
    if info.unsure is None:
        return [graph]
    extractor, stages = Extractor(onnx.load_model_from_string(graph)), []
    for prefix in STAGE_PREFIXES:
        model = extractor.extract_model(["crops"], [f"{prefix}score"])
        for item in (*model.graph.node, *model.graph.initializer, *model.graph.output):
            item.name = item.name.removeprefix(prefix)
        for names in (names for node in model.graph.node for names in (node.input, node.output)):
            names[:] = [name.removeprefix(prefix) for name in names]
        model.graph.ClearField("value_info")
        stages.append(model.SerializeToString())
    return stages


class Stage:
    """One network, which also tells the features that its probe weighs, if it has one."""

    def __init__(self, graph: bytes, info: ModelInfo, precision: str = "auto") -> None:
        self.graph, model = graph, onnx.load_model_from_string(graph)
        network = core.read_model(graph)
        weighing = next((node for node in model.graph.node if _PROBE in node.input), None)
        if weighing is not None:
            network.add_outputs([name for name in weighing.input if name != _PROBE])
        network.reshape([1, *info.crop.shape])
        self.features = 0 if weighing is None else int(np.prod(network.outputs[1].shape))
        self._run = compiled(network, None, precision)

    def __call__(self, crop: np.ndarray) -> tuple[float, np.ndarray]:
        score, *features = self._run(crop[None])
        return score.item(), features[0].ravel() if features else np.empty(0, np.float32)

    def with_probe_moved(self, change: np.ndarray) -> bytes:
        model = onnx.load_model_from_string(self.graph)
        weight = next(weight for weight in model.graph.initializer if weight.name == _PROBE)
        moved = numpy_helper.to_array(weight) + change.astype(np.float32)
        weight.CopyFrom(numpy_helper.from_array(moved, _PROBE))
        return model.SerializeToString()


class ModelParts:
    """A model file or run, taken apart."""

    def __init__(self, model: StrPath) -> None:
        self.path: Path = model_path(model)
        content = self.path.read_bytes()
        _, self.info, self.digest = read_model(content, self.path)
        self.graphs = separated(content, self.info)


class Teacher(ModelParts):
    """Of two stages, the second teaches."""

    def __init__(self, settings: TeachingSettings) -> None:
        super().__init__(str(settings.teacher))
        self.settings = settings
        try:
            self.stage = Stage(self.graphs[-1], self.info)
        except RuntimeError:
            raise UsageError(f"{self.path} holds a network that does not fit its own metadata") from None
        if settings.teacher_features and not self.stage.features:
            raise UsageError(
                f"{self.path} has no probe whose features could be learnt; set teacher_features=0"
            )


def packed_spread(features: np.ndarray) -> str:
    """The main directions of (N, D) features, each as long as the features reach along it."""
    _, sizes, directions = np.linalg.svd(features / np.sqrt(len(features)), full_matrices=False)
    spread = sizes[:_SPREAD_RANK, None] * directions[:_SPREAD_RANK]
    return base64.b64encode(spread.astype("<f2").tobytes()).decode()


def unpacked_spread(text: str, features: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, features).astype(np.float64)
