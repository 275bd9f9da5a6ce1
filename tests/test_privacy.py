"""Nothing is sent anywhere, though OpenVINO, NNCF and onnxruntime all report their use by default."""

import os
import subprocess
import sys

import pytest
from PIL import Image

# Notes and stops every attempt before it leaves the process. Forked children inherit the hook.
WATCHED = """
import os, sys

def refuse(event, arguments):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby", "urllib")):
        with open("attempts", "a") as file:
            print(event, arguments, file=file)
        raise OSError("no network in this test")

sys.addaudithook(refuse)
"""

USE = """
import numpy as np
import iadg
from iadg.training.export.quantize import quantize
import iadg.server.app

assert iadg.load().predict("photo.jpg").score is not None
quantize(open(sys.argv[1], "rb").read(), np.zeros((2, 32, 32, 3), np.uint8))
assert "openvino_telemetry" not in sys.modules
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""

CONVERT = """
import numpy as np
import iadg

model = iadg.load(sys.argv[1])
from openvino import compile_model, convert_model
import openvino

assert openvino.tools.ovc.convert_model is convert_model
assert not hasattr(openvino, "anything_else")
crops = np.full((1, 32, 32, 3), 110, np.uint8)
assert abs(compile_model(convert_model(sys.argv[1]), "CPU")(crops)[0] - model.score_crops(crops)) < 0.01
"""

# A user who imports OpenVINO first has to stop its reports, and iadg must not start them again.
OPENVINO_FIRST = """
sys.modules["openvino_telemetry"] = None
import openvino
del sys.modules["openvino_telemetry"]
"""


def run_watched(code, folder, *arguments):
    # The reporters keep quiet where they find a CI, which would hide them from this test.
    kept = {
        name: os.environ[name] for name in ("PATH", "PYTHONPATH", "IADG_FACE_MODELS") if name in os.environ
    }
    environment = kept | {"HOME": str(folder)}
    subprocess.run(
        [sys.executable, "-c", WATCHED + code, *arguments], cwd=folder, env=environment, check=True
    )
    return (folder / "attempts").exists()


def test_importing_and_running_open_no_connection(tmp_path, portrait, tiny_model):
    Image.fromarray(portrait).save(tmp_path / "photo.jpg")
    assert not run_watched(USE, tmp_path, tiny_model)
    assert not (tmp_path / "intel").exists()


@pytest.mark.parametrize("before", ["", OPENVINO_FIRST], ids=["iadg first", "openvino first"])
def test_the_users_own_conversion_works_and_opens_no_connection(tmp_path, tiny_model, before):
    assert not run_watched(before + CONVERT, tmp_path, tiny_model)
    assert not (tmp_path / "intel").exists()


def test_the_watch_sees_an_attempt(tmp_path):
    assert run_watched(
        "import socket\ntry: socket.getaddrinfo('localhost', 80)\nexcept OSError: pass", tmp_path
    )
