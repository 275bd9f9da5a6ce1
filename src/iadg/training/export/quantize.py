"""8-bit weights and activations, with ranges measured on real crops."""

import contextlib
import io
import logging
import os
import warnings

import numpy as np
import onnx

from iadg.runtime import without

# Both report their use to a server unless stopped before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
with without("openvino_telemetry"):
    import nncf


def quantize(graph: bytes, crops: np.ndarray) -> bytes:
    model = onnx.load_model_from_string(graph)
    nodes, shapes = model.graph.node, {weight.name: weight.dims for weight in model.graph.initializer}
    transformer = any(node.op_type == "Softmax" for node in nodes)
    # DKG's two halves differ too much in range to share one.
    joined = {node.output[0] for node in nodes if node.op_type == "Concat"}

    def adds_only_error(node: onnx.NodeProto) -> bool:
        """A transformer's work is in its linear layers, and a CNN's in convolutions over many channels."""
        if transformer:
            return node.op_type == "Conv" or (node.op_type == "MatMul" and node.input[1] not in shapes)
        heavy = node.op_type == "Conv" and node.input[1] in shapes and shapes[node.input[1]][1] > 3
        return not heavy or node.input[0] in joined

    spared = [node.name for node in nodes if adds_only_error(node)]
    logging.getLogger("nncf").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        quantized = nncf.quantize(
            model,
            nncf.Dataset([{"crops": crop[None]} for crop in crops]),
            subset_size=len(crops),
            model_type=nncf.ModelType.TRANSFORMER if transformer else None,
            ignored_scope=nncf.IgnoredScope(names=spared, validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # Processors without VNNI overflow on full 8-bit weights.
                overflow_fix=nncf.OverflowFix.ENABLE,
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.6),
                disable_bias_correction=True,  # `recentre` does it, for every layer at once
            ),
        )
    return quantized.SerializeToString()


def recentre(graph: bytes, scores: np.ndarray, wanted: np.ndarray) -> bytes:
    """Rounded weights push all log-odds one way, which would move the threshold. This shifts them back."""
    have, want = (np.log(p / (1 - p)) for p in np.clip([scores, wanted], 1e-6, 1 - 1e-6))
    model = onnx.load_model_from_string(graph)
    nodes = model.graph.node
    place = next(place for place, node in enumerate(nodes) if "score" in node.output)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.array(np.mean(want - have), "f4"), "shift")
    )
    log_odds, nodes[place].input[0] = nodes[place].input[0], "recentred"
    nodes.insert(place, onnx.helper.make_node("Add", [log_odds, "shift"], ["recentred"]))
    return model.SerializeToString()
