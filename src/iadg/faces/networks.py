"""Finds and loads the face models that were packed when the package was built."""

import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from iadg.errors import IadgError
from iadg.forks import between_forks
from iadg.parallel import usable_cores
from iadg.runtime import Runner, core, openvino

SHORT_RANGE_FILE = "face_detection_short_range.tflite"
FULL_RANGE_FILE = "face_detection_full_range_sparse.tflite"
MESH_FILE = "face_landmark.tflite"
# The edges of the full-range detector's input must be multiples of this.
EDGE_MULTIPLE = 16

_loading = threading.Lock()
_loaded: dict[tuple[str, tuple[int, ...] | None], Runner] = {}


def load_face_networks() -> None:
    """Loads those that a webcam's 4:3 frame needs. The others load when a frame first needs them."""
    detector(SHORT_RANGE_FILE, (128, 128))
    detector(FULL_RANGE_FILE, (144, 192))
    mesh_network()


def detector(file: str, shape: tuple[int, ...] | None) -> Runner:
    """A detector for uint8 pictures of that height and width. With None it takes any, a tenth more slowly."""
    # The two detectors run side by side, on one core each. Only tiles are large enough to share out.
    return _network(file, shape, _detector_graph, threads=1 if shape else 4)


def mesh_network() -> Runner:
    """The face mesh, for uint8 pictures."""
    return _network(MESH_FILE, None, lambda path, _: _taking_uint8(core.read_model(path), 0, 1), threads=2)


def _network(file: str, shape: tuple[int, ...] | None, build: Callable[..., Any], threads: int) -> Runner:
    if (file, shape) not in _loaded:
        with between_forks(), _loading:
            if (file, shape) not in _loaded:
                path = _model_path(file)
                _loaded[file, shape] = Runner(
                    functools.partial(build, path, shape),
                    f"{hashlib.sha256(path.read_bytes()).hexdigest()} {shape}",
                    INFERENCE_PRECISION_HINT="f32",  # gives the same boxes on every processor
                    INFERENCE_NUM_THREADS=min(threads, usable_cores()),
                )
    return _loaded[file, shape]


def _model_path(file: str) -> Path:
    path = Path(os.environ.get("IADG_FACE_MODELS") or Path(__file__).with_name("models"), file)
    if not path.is_file():
        raise IadgError(
            f"{path} is missing: reinstall iadg, or set IADG_FACE_MODELS to a folder that holds it"
        )
    return path


def _detector_graph(path: Path, shape: tuple[int, ...] | None) -> Any:
    graph = core.read_model(path)
    if path.name == FULL_RANGE_FILE:
        _free_input_size(graph)
        graph.reshape([1, *(shape or (-1, -1)), 3])
    return _taking_uint8(graph, -1, 1)


def _free_input_size(graph: Any) -> None:
    """The file fixes a 192 px input in its three enlargements and in the shapes of its outputs."""
    ops, axes = openvino.opset13, np.array([2, 3])
    enlargements = [node for node in graph.get_ordered_ops() if node.get_type_name() == "Interpolate"]
    for node in enlargements:
        doubled = ops.interpolate(
            node.input_value(0), np.full(2, 2, np.float32), "linear_onnx", "scales", axes=axes
        )
        if node is enlargements[0]:
            # Halving rounds an odd length up, so the deepest map can come back one cell too long.
            cells = ops.divide(
                ops.gather(ops.shape_of(graph.get_parameters()[0]), np.array([1, 2]), np.int64(0)),
                np.int64(EDGE_MULTIPLE),
            )
            doubled = ops.slice(doubled, np.array([0, 0]), cells, np.array([1, 1]), axes)
        node.output(0).replace(doubled.output(0))
    for result in graph.get_results():
        anchors_by_values = ops.constant(np.array([1, -1, result.shape[-1]]))
        result.input_value(0).get_node().input(1).replace_source_output(anchors_by_values.output(0))


def _taking_uint8(graph: Any, black: float, white: float) -> Any:
    """Moves the scaling of pixels to the network's range into the graph."""
    steps = openvino.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255 / (white - black))
    steps.input().preprocess().mean(-float(black))
    return steps.build()
