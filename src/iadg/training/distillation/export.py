"""Two students and their heads, as one model file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from iadg.inference.modelfile import FILTER_OUTPUT, ModelInfo, write_model
from iadg.nn.network import Probe
from iadg.training.distillation.heads import fit_head
from iadg.training.distillation.student import Student, pixels_of
from iadg.training.export.graph import checked_graph
from iadg.training.export.stages import Stage, joined, packed_spread

_INT8_CROPS, _SPREAD_CROPS = 64, 768
# So that a plain wall, which looks a little like a filter, loses next to nothing.
_FILTER_STEEPNESS = 2


class Scorer(nn.Module):
    """A student's backbone under a probe, which fine-tuning can move.

    The probe is fitted to the student's own `summaries` of some scenes. That does better than the teacher's
    head, which also weighs features that the student did not learn.
    """

    def __init__(self, student: Student, summaries: Tensor, live: np.ndarray, offset: float) -> None:
        super().__init__()
        self.backbone, self.probe = student.backbone, Probe(student.backbone.summary_channels)
        self.size = student.size
        self.probe.standardise(summaries, alike=not student.is_transformer)
        weight, bias = fit_head(self.probe.standardised(summaries).numpy(), live)
        self.probe.weight.data, self.bias = torch.from_numpy(weight), bias + offset

    def forward(self, crops: Tensor) -> Tensor:
        return self.log_odds(self.backbone.encode(pixels_of(crops, self.size)).summary).sigmoid()

    def log_odds(self, summary: Tensor) -> Tensor:
        return self.probe(summary) + self.bias


class FilterAwareScorer(Scorer):
    """Lowers the log-odds by up to `penalty` behind a background filter, which may hide an attack's edges."""

    def __init__(
        self,
        student: Student,
        summaries: Tensor,
        live: np.ndarray,
        offset: float,
        filtered: np.ndarray,
        penalty: float,
    ) -> None:
        super().__init__(student, summaries, live, offset)
        weight, self.filter_bias = fit_head(self.probe.standardised(summaries).numpy(), filtered)
        self.filter_weight, self.penalty = nn.Parameter(torch.from_numpy(weight)), penalty

    def log_odds(self, summary: Tensor) -> Tensor:
        filtered = (self.probe.standardised(summary) * self.filter_weight).sum(1) + self.filter_bias
        return super().log_odds(summary) - self.penalty * (_FILTER_STEEPNESS * filtered).sigmoid()


def export_stage(scorer: Scorer, info: ModelInfo, crops: np.ndarray) -> tuple[bytes, str]:
    """The int8 graph, and what fine-tuning needs to know of the training `crops`."""
    graph, _, _ = checked_graph(scorer.eval(), info, crops[:_INT8_CROPS], int8=True)
    if isinstance(scorer, FilterAwareScorer):
        graph = with_contrast_gate(_with_filter_named(graph))
    stage = Stage(graph, info)
    return graph, packed_spread(np.stack([stage(crop)[1] for crop in crops[:_SPREAD_CROPS]]))


def write_stages(first: tuple[bytes, str], second: tuple[bytes, str], info: ModelInfo, out: Path) -> None:
    assert info.unsure is not None
    write_model(
        joined(first[0], second[0], info.unsure),
        replace(info, precision="int8", spread=(first[1], second[1])),
        out,
    )


def with_contrast_gate(graph: bytes) -> bytes:
    """Takes the score to 0 for a crop with no large shapes, such as black or noise, which holds no face."""
    model = onnx.load_model_from_string(graph)
    gate = onnx.parser.parse_graph("""
        gate (uint8[N, H, W, 3] crops, float[N] ungated) => (float[N] score)
            <int64[3] all_axes = {1, 2, 3}, int64[2] plane = {2, 3}, float dark = {4}, float least = {0.05},
             float ramp = {0.02}, float closed = {0}, float open = {1}> {
            levels = Cast<to = 1>(crops)
            planes = Transpose<perm = [0, 3, 1, 2]>(levels)
            cells = AveragePool<kernel_shape = [10, 10], strides = [10, 10]>(planes)
            colour = ReduceMean(cells, plane)
            centred = Sub(cells, colour)
            distances = Abs(centred)
            variation = ReduceMean<keepdims = 0>(distances, all_axes)
            brightness = ReduceMean<keepdims = 0>(cells, all_axes)
            scale = Add(brightness, dark)
            contrast = Div(variation, scale)
            excess = Sub(contrast, least)
            rise = Div(excess, ramp)
            share = Clip(rise, closed, open)
            score = Mul(ungated, share)
        }""")
    last = next(node for node in model.graph.node if "score" in node.output)
    last.output[0] = "ungated"
    model.graph.node.extend(gate.node)
    model.graph.initializer.extend(gate.initializer)
    return model.SerializeToString()


def _with_filter_named(graph: bytes) -> bytes:
    """It gets a name but is no output, so that the file still has one output for other runtimes."""
    model = onnx.load_model_from_string(graph)
    (old,) = (
        node.output[0] for node in model.graph.node if node.op_type == "Sigmoid" and node.output[0] != "score"
    )
    for names in (names for node in model.graph.node for names in (node.input, node.output)):
        names[:] = [FILTER_OUTPUT if name == old else name for name in names]
    return model.SerializeToString()
