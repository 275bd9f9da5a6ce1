"""OpenVINO, the runtime of every network, without its telemetry."""

import hashlib
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from iadg.files import cache_folder, write_whole
from iadg.forks import between_forks, never_free_in_a_child


@contextmanager
def without(module: str) -> Iterator[None]:
    """Makes an optional import of `module` fail for the moment."""
    loaded = sys.modules.get(module)
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        sys.modules.pop(module, None)
        if loaded:
            sys.modules[module] = loaded


# oneDNN's cap binds the kernels, but OpenVINO goes by a variable of its own when it chooses a precision.
if cap := os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA"):
    os.environ.setdefault("OV_CPU_MAX_ISA", cap)

# OpenVINO imports its converter if it can, which is slow, and the converter reports each import to a server.
with without("openvino.tools.ovc"):
    import openvino as openvino  # others import it from here, never directly


def _import_converter(name: str) -> Any:
    """Gives the user's program what was left out above when it asks, still without the reports."""
    if name not in ("convert_model", "tools"):
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    with without("openvino_telemetry"):
        openvino.convert_model = import_module("openvino.tools.ovc").convert_model
    return vars(openvino)[name]


vars(openvino).setdefault("__getattr__", _import_converter)

core = openvino.Core()

# Raise it when iadg builds or compiles a graph differently, so that the cache does not serve the old one.
_CACHE_VERSION = 1

# OpenVINO builds its table of numpy types on first use, and lets go of the GIL while it holds the table's
# lock. Two threads that got there together would wait for each other forever, so it is built here.
openvino.Tensor(np.zeros(1, np.float32)).data  # noqa: B018


def has_bfloat16() -> bool:
    """OpenVINO's default. Its list of capabilities also counts processors that only convert bfloat16."""
    return core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16


def up_to(graph: Any, tensor: str, *optional: str) -> Any:
    """The part of a graph that computes the tensors of those names. Raises KeyError if it lacks the first."""
    outputs = {name: output for node in graph.get_ops() for output in node.outputs() for name in output.names}
    return openvino.Model(
        [outputs[tensor], *(outputs[name] for name in optional if name in outputs)], graph.get_parameters()
    )


class Runner:
    """A compiled network with one input, which threads may share.

    `build` makes the graph. With a `digest` that names the graph, the compiled network is kept on disk, and
    later processes do not call `build`.
    """

    def __init__(self, build: Callable[[], Any], digest: str | None, **settings: object) -> None:
        # Pinned threads would pile several processes onto the same cores.
        settings["ENABLE_CPU_PINNING"] = False
        self._local, self._process = threading.local(), os.getpid()
        with between_forks():
            # A core that lived on would keep this network's threads for the next, even in a forked child.
            own_core = _new_core()
            if digest:
                self._compiled = _compile_once(own_core, build, digest, settings)
            else:
                self._compiled = own_core.compile_model(build(), "CPU", settings)
            never_free_in_a_child(self)

    def __call__(self, batch: np.ndarray) -> tuple[np.ndarray, ...]:
        with between_forks():
            return self._request_for(batch).infer().to_tuple()

    @contextmanager
    def started(self, batch: np.ndarray) -> Iterator[Callable[[], tuple[np.ndarray, ...]]]:
        """Runs the network on another core during the block, and gives a function that waits for the outputs.

        The block must not run this same network.
        """
        if os.getpid() != self._process:  # a forked child lacks the network's own thread
            yield lambda: self(batch)
            return
        with between_forks():
            request = self._request_for(batch)

            def outputs() -> tuple[np.ndarray, ...]:
                request.wait()
                return tuple(tensor.data.copy() for tensor in request.output_tensors)

            try:
                request.start_async()
                yield outputs
            finally:
                request.wait()

    def _request_for(self, batch: np.ndarray) -> Any:
        """This thread's request, with the batch as its input. Passing it to `infer` takes 0.3 ms longer."""
        if not hasattr(self._local, "request"):
            self._local.request = self._compiled.create_infer_request()
        tensor = self._local.request.get_input_tensor()
        if tuple(tensor.shape) != batch.shape:
            tensor.shape = batch.shape
        tensor.data[...] = batch
        return self._local.request


def _new_core() -> Any:
    """Its CPU plugin gives the thread that loads it a stack for signals, and unmaps that when it is freed.

    A thread could be left with a dead stack, and crash at Ctrl-C, so a thread that ends does the loading.
    """
    new = openvino.Core()
    loader = threading.Thread(target=new.get_versions, args=["CPU"])
    loader.start()
    loader.join()
    # Fusing operations into generated code doubles the time to load a transformer, and runs it no faster.
    with suppress(RuntimeError):  # the setting is not documented
        new.set_property("CPU", {"SNIPPETS_MODE": "DISABLE"})
    return new


def compiled_folder() -> Path:
    return cache_folder() / "compiled"


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which is kept on disk under `key` beside the compiled networks."""
    content = _read_cached(key)
    if content is None:
        _write_cached(key, content := make())
    return content


def _compile_once(core: Any, build: Callable[[], Any], digest: str, settings: dict[str, Any]) -> Any:
    """OpenVINO's own cache writes in place and checks no weights, so racing processes can spoil it unseen."""
    processor = [core.get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = digest, settings, processor, openvino.__version__, _CACHE_VERSION
    if blob := _read_cached(key):
        with suppress(RuntimeError):
            return core.import_model(blob, "CPU", settings)
    compiled = core.compile_model(build(), "CPU", settings)
    _write_cached(key, compiled.export_model().getvalue())
    return compiled


def _read_cached(key: object) -> bytes | None:
    with suppress(OSError), _cache_file(key).open("rb", buffering=0) as file:
        if file.read(4) == _checksum(content := file.read()):
            return content
    return None


def _write_cached(key: object, content: bytes) -> None:
    with suppress(OSError):  # a read-only home is no reason not to predict
        compiled_folder().mkdir(parents=True, exist_ok=True)
        write_whole(_cache_file(key), _checksum(content) + content)


def _cache_file(key: object) -> Path:
    return compiled_folder() / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.blob"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
