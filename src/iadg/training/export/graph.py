"""A trained network as one ONNX file, checked against its source."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch

from iadg.datasets.splits import Pair
from iadg.errors import IadgError
from iadg.faces import CropRule
from iadg.inference.modelfile import ModelInfo, write_model
from iadg.inference.scorer import compiled, read_model
from iadg.parallel import ordered_map
from iadg.runtime import core
from iadg.training.data.examples import plain_crops, spread_over
from iadg.training.export.stages import ModelParts, Stage, joined, packed_spread, separated
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.selection import chosen_epoch, chosen_threshold

TOLERANCE = 1e-3
INT8_TOLERANCE = 0.1
_CHECKED_CROPS, _INT8_CROPS = 6, 64


def export_checkpoint(
    checkpoint: Checkpoint,
    out: Path,
    crops: np.ndarray | None = None,
    int8: bool = False,
    examples: np.ndarray | None = None,
    spread: tuple[str, ...] = (),
) -> str:
    """Writes the chosen epoch's model, as `export_module` does, and any second stage.

    With the views of many training `examples`, or the `spread` found on them before, it can be fine-tuned.
    """
    recipe, output, line = checkpoint.recipe, checkpoint.recipe.output, chosen_epoch(checkpoint.log)
    network = checkpoint.network().eval()
    network.backbone.prepare_for_export()
    info = ModelInfo(
        recipe.crop_rule,
        *chosen_threshold(line, output.threshold),
        output.name,
        checkpoint.terms,
        checkpoint.provenance | {"recipe": recipe.public_keys(), "epoch": line["epoch"]},
        spread=spread,
        floor=output.floor,
    )
    graph, info, outcome = checked_graph(network, info, crops, int8)
    if examples is not None:
        features = [found for _, found in ordered_map(Stage(graph, info), examples)]
        info = replace(info, spread=(packed_spread(np.stack(features)),))
    if output.unsure and (second := checkpoint.second_stage):
        taught = read_model(second, out)[1]
        graph = joined(graph, separated(second, taught)[-1], output.unsure)
        spread = (*info.spread, taught.spread[-1]) if info.spread and taught.spread else ()
        precision = "int8" if taught.precision == "int8" else info.precision
        info = replace(info, unsure=output.unsure, spread=spread, precision=precision)
    write_model(graph, info, out)
    return outcome


def export_module(
    network: torch.nn.Module, info: ModelInfo, out: Path, crops: np.ndarray | None = None, int8: bool = False
) -> str:
    """Writes any module from uint8 crops to scores; says how well it matches torch on `crops` or patterns.

    `int8` needs real crops, to measure its ranges on.
    """
    graph, info, outcome = checked_graph(network, info, crops, int8)
    write_model(graph, info, out)
    return outcome


def turn_to_int8(path: Path, crops: np.ndarray) -> str:
    """Rewrites a model file's float32 first stage, and says how far its scores moved."""
    model = ModelParts(path)
    graph, outcome = _in_int8(model.graphs[0], model.info, crops)
    graph = joined(graph, model.graphs[1], model.info.unsure) if model.info.unsure else graph
    write_model(graph, replace(model.info, precision="int8"), path)
    return outcome


def checked_graph(
    network: torch.nn.Module, info: ModelInfo, crops: np.ndarray | None, int8: bool
) -> tuple[bytes, ModelInfo, str]:
    crops = patterns(info.crop.shape) if crops is None else crops
    checked = crops[:: -(-len(crops) // _CHECKED_CROPS)]
    with torch.no_grad():
        expected = np.concatenate([network(torch.from_numpy(crop[None])) for crop in checked])
    graph = to_onnx(network, info.crop.shape)
    difference = _check(
        np.abs(_scores(graph, info, checked, "float32") - expected).max(), TOLERANCE, "exported"
    )
    outcome = f"the exported model's scores are within {difference:.1g} of torch's"
    if not int8:
        return graph, info, outcome
    graph, moved = _in_int8(graph, info, crops)
    return graph, replace(info, precision="int8"), f"{outcome}; {moved}"


def _in_int8(graph: bytes, info: ModelInfo, crops: np.ndarray) -> tuple[bytes, str]:
    from iadg.training.export.quantize import quantize, recentre

    wanted, graph = _scores(graph, info, crops, "float32"), quantize(graph, crops)
    graph = recentre(graph, _scores(graph, info, crops), wanted)
    change = np.abs(_scores(graph, info, crops) - wanted).mean()
    return graph, f"int8 moves them by {_check(change, INT8_TOLERANCE, 'int8'):.2g} on average"


def _scores(graph: bytes, info: ModelInfo, crops: np.ndarray, precision: str = "auto") -> np.ndarray:
    """As `predict` would give them: NaN for anything outside 0 to 1."""
    network = core.read_model(graph)
    network.reshape([1, *info.crop.shape])
    run = compiled(network, None, precision)
    scores = np.array([run(crop[None])[0].item() for crop in crops])
    return np.where((scores >= 0) & (scores <= 1), scores, np.nan)


def calibration_crops(pairs: Sequence[Pair], rule: CropRule, int8: bool) -> np.ndarray:
    """Spread evenly over the pairs: a few to check an export on, or enough to measure int8's ranges."""
    count = _INT8_CROPS if int8 else _CHECKED_CROPS
    return np.stack(list(plain_crops(spread_over(pairs, count), rule)))


def _check(difference: float, tolerance: float, kind: str) -> float:
    if not difference <= tolerance:
        raise IadgError(
            f"the {kind} model's scores are {difference:.2g} from their source's, so it was not written"
        )
    return difference


def to_onnx(network: torch.nn.Module, shape: tuple[int, int, int]) -> bytes:
    # The exporter reports on torch's own internals, which no user can act on.
    for talker in ("torch.onnx", "torch.utils.cpp_extension"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, *shape, dtype=torch.uint8),),
            input_names=["crops"],
            output_names=["score"],
            dynamic_shapes=({0: "batch"},),
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # Stack traces would carry the paths of the machine that exported.
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
    return model.SerializeToString()


def patterns(shape: tuple[int, int, int]) -> np.ndarray:
    """Blocks of several sizes, which excite a network more like pictures than plain noise does."""
    rng = np.random.default_rng(0)
    pictures = [rng.integers(0, 256, shape, np.uint8).repeat(size, 0).repeat(size, 1) for size in (2, 8, 24)]
    return np.stack([picture[: shape[0], : shape[1]] for picture in pictures])
