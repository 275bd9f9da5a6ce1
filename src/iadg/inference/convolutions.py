"""Turns a transformer's int8 linear layers into 1×1 convolutions, which compute the same.

With AVX2 alone, OpenVINO runs an int8 matrix product through a general routine that is slower than float32.
Its kernel for convolutions is twice as fast.
"""

import platform
from typing import Any

import numpy as np

from iadg.runtime import has_bfloat16, openvino

_ops = openvino.opset13
# From a layer's input back to where it is quantised, as OpenVINO reads ONNX's pair of quantising nodes.
_QUANTISED_INPUT = ("Multiply", "Subtract", "Convert", "Convert", "FakeQuantize")


def prefers_convolutions() -> bool:
    """Whether this is an x86 processor without bfloat16. Those that have it run both forms equally fast."""
    return platform.machine().lower() in ("x86_64", "amd64") and not has_bfloat16()


def with_convolutions(graph: Any) -> Any:
    """Changes a graph in place, and returns it. Layers of any other form are left alone."""
    if graph.is_dynamic():
        return graph
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "MatMul" or any(node.get_attributes().values()):
            continue
        chain, kernel = _quantising_chain(node), _kernel(node.input_value(1).get_node())
        if chain and kernel:
            _replace(node, chain, kernel)
    graph.validate_nodes_and_infer_types()
    return graph


def _quantising_chain(product: Any) -> list[Any] | None:
    """The nodes that quantise a (1, tokens, channels) input as a whole, for this layer alone."""
    chain, node = [], product
    for kind in _QUANTISED_INPUT:
        node = node.input_value(0).get_node()
        if node.get_type_name() != kind or len(node.output(0).get_target_inputs()) > 1:
            return None
        if any(np.prod(list(value.shape)) != 1 for value in node.input_values()[1:]):
            return None
        chain.append(node)
    shape = list(node.output(0).shape)
    return chain[::-1] if len(shape) == 3 and shape[0] == 1 else None


def _kernel(weights: Any) -> Any | None:
    """Weights that are int8 times a scale for each output channel, as a convolution's. Otherwise None."""
    if weights.get_type_name() != "Multiply" or len(weights.output(0).shape) != 2:
        return None
    centred = weights.input_value(0).get_node()
    if centred.get_type_name() != "Subtract":
        return None
    levels, zero, scale = map(_constant, (*centred.input_values(), weights.input_value(1)))
    if levels is None or zero is None or scale is None or levels.dtype != np.int8 or zero.any():
        return None
    if list(weights.input_value(1).shape) != [1, levels.shape[1]]:
        return None
    stored = _ops.constant(np.ascontiguousarray(levels.T)[..., None, None])
    return _ops.multiply(_ops.convert(stored, np.float32), scale.reshape(-1, 1, 1, 1).copy())


def _constant(value: Any) -> np.ndarray | None:
    node = value.get_node()
    while node.get_type_name() in ("Convert", "Reshape"):
        node = node.input_value(0).get_node()
    return node.get_data() if node.get_type_name() == "Constant" else None


def _replace(product: Any, chain: list[Any], kernel: Any) -> None:
    # The kernel keeps channels last in memory, so neither transposition moves any data.
    tokens = _ops.unsqueeze(chain[0].input_value(0), np.array([1]))
    chain[0].input(0).replace_source_output(_ops.transpose(tokens, np.array([0, 3, 1, 2])).output(0))
    for node in chain:
        node.validate_and_infer_types()
    mixed = _ops.convolution(chain[-1], kernel, [1, 1], [0, 0], [0, 0], [1, 1])
    tokens = _ops.squeeze(_ops.transpose(mixed, np.array([0, 2, 3, 1])), np.array([1]))
    product.output(0).replace(tokens.output(0))
