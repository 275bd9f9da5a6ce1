import json
import os
import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import iadg
from iadg.inference import scorer
from iadg.inference.convolutions import with_convolutions
from iadg.parallel import ordered_map
from iadg.runtime import Runner, core, openvino

# The sum holds the GIL until the other thread has asked for it, and `map` gives no chance to hand it over.
# So the first thread to read the tensor loses the GIL as soon as OpenVINO lets go of it.
FIRST_CALLS_AT_ONCE = """
import operator, threading
from functools import partial
from iadg.runtime import openvino

tensor, start = openvino.Tensor(type=openvino.Type.f32, shape=[1]), threading.Barrier(2)

def read():
    start.wait()
    _, data = map(operator.call, [partial(sum, range(10**7)), partial(getattr, tensor, "data")])
    print(data.dtype)

threading.Thread(target=read).start()
read()
"""


def test_two_threads_may_make_the_first_call_to_openvino_at_once():
    command = [sys.executable, "-c", FIRST_CALLS_AT_ONCE]
    assert subprocess.check_output(command, text=True, timeout=60).count("float32") == 2


def zeroed_in_the_middle(blob):
    third = len(blob) // 3
    return blob[:third] + bytes(third) + blob[2 * third :]


def test_commands_that_share_a_new_or_damaged_cache_of_compiled_networks_agree(tmp_path, portrait):
    Image.fromarray(portrait).save(tmp_path / "photo.png")
    command = [sys.executable, "-m", "iadg", "predict", tmp_path / "photo.png", "--json"]

    def predict(_=None):
        environment = os.environ | {"IADG_CACHE": str(tmp_path)}
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE).stdout)

    results = list(ordered_map(predict, range(2), 2))
    for spoil in (lambda blob: blob[:-99], zeroed_in_the_middle):
        blobs = list(tmp_path.glob("compiled/*"))
        assert blobs
        for path in blobs:
            path.write_bytes(spoil(path.read_bytes()))
        spoilt = [path.read_bytes() for path in blobs]
        results.append(predict())
        assert all(path.read_bytes() != content for path, content in zip(blobs, spoilt, strict=True))
    assert [result["score"] for result in results] == [iadg.load().predict(portrait).score] * 4


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the cap names x86 instructions")
def test_without_bfloat16_or_vnni_the_bundled_model_scores_alike(tmp_path, portrait):
    Image.fromarray(portrait).save(tmp_path / "photo.png")
    code = "import iadg; model = iadg.load(); print(model.precision, model.predict('photo.png').score)"
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    precision, score = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=capped).split()
    assert precision == b"float32"
    assert float(score) == pytest.approx(iadg.load().predict(portrait).score, abs=0.05)


FREED_OUT_OF_ORDER = """
import gc, signal, sys
from iadg.inference.scorer import Network

first, second = Network(sys.argv[1]), Network(sys.argv[1])
del first
del second
gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""


def test_signals_still_arrive_after_models_were_freed(tiny_model):
    assert (
        subprocess.check_output([sys.executable, "-c", FREED_OUT_OF_ORDER, tiny_model]).strip() == b"handled"
    )


def test_a_bundled_model_is_not_parsed_once_it_is_cached(monkeypatch):
    first = scorer.Network("open")
    monkeypatch.setattr(scorer, "core", None)
    again = scorer.Network("open")
    crops = np.random.default_rng(0).integers(0, 256, (2, *first.info.crop.shape), np.uint8)
    assert (again.info, again.digest) == (first.info, first.digest)
    assert np.array_equal(again.score_crops(crops), first.score_crops(crops))


def negating(shape):
    values = openvino.opset13.parameter(shape, np.float32)
    return Runner(lambda: openvino.Model([openvino.opset13.negative(values)], [values]), None)


def test_a_started_network_answers_for_its_own_input_even_after_a_block_that_failed():
    run = negating([-1])
    with pytest.raises(KeyError), run.started(np.float32([1, 2, 3])):
        raise KeyError
    with run.started(np.float32([4, 5])) as outputs:
        (result,) = outputs()
    assert run(np.float32([6, 7]))[0].tolist() == [-6, -7]
    assert result.tolist() == [-4, -5]


def test_an_input_of_the_wrong_shape_is_refused():
    with pytest.raises(RuntimeError):
        negating([3])(np.float32([1]))


LINEAR_LAYER = """
<ir_version: 9, opset_import: ["": 19]>
layer (float[1, 5, 16] x) => (float[1, 5, 24] y) <float step = {0.02}, int8 zero = {-20}> {
    levels = QuantizeLinear(x, step, zero)
    rounded = DequantizeLinear(levels, step, zero)
    weights = DequantizeLinear<axis = 1>(stored, scales, zeros)
    y = MatMul(rounded, weights)
}
"""


@pytest.mark.parametrize(("zero", "kind"), [(0, "Convolution"), (3, "MatMul")])
def test_an_int8_linear_layer_computes_the_same_as_a_convolution(rng, zero, kind):
    stored, scales = rng.integers(-60, 60, (16, 24), np.int8), rng.uniform(0.01, 0.02, 24).astype(np.float32)
    model = onnx.parser.parse_model(LINEAR_LAYER)
    for name, value in {"stored": stored, "scales": scales, "zeros": np.full(24, zero, np.int8)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    graph = with_convolutions(core.read_model(model.SerializeToString()))
    assert {node.get_type_name() for node in graph.get_ops()} & {"Convolution", "MatMul"} == {kind}
    x = rng.integers(-100, 100, (1, 5, 16)).astype(np.float32) * np.float32(0.02)
    (y,) = scorer.compiled(graph, None, "float32")(x)
    assert np.allclose(y, x @ ((stored - zero) * scales), atol=1e-3)
