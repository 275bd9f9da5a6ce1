import json
import os
import platform
import subprocess
import sys

import pytest
from PIL import Image

import iadg
from iadg.parallel import ordered_map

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
