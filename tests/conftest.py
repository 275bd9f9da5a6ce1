import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from typer.testing import CliRunner

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A background job inherits Ctrl-C as ignored, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["IADG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def portrait():
    from skimage import data

    pixels = data.astronaut()
    pixels.setflags(write=False)
    return pixels


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real recordings and reference values in ../shared are absent")
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A real model file whose score rises with the crop's brightness."""
    import onnx

    from iadg.faces import CropRule
    from iadg.inference.modelfile import ModelInfo, write_model

    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        light (uint8[N, 32, 32, 3] crops) => (float[N] score) <float middle = {110}, float slope = {20}> {
            pixels = Cast<to = 1>(crops)
            mean = ReduceMean<axes = [1, 2, 3], keepdims = 0>(pixels)
            centred = Sub(mean, middle)
            logit = Div(centred, slope)
            score = Sigmoid(logit)
        }""")
    path = tmp_path_factory.mktemp("model") / "tiny.onnx"
    info = ModelInfo(CropRule((1.3,), 32), 0.5, "fixed", name="brightness", terms="For tests only.")
    write_model(graph.SerializeToString(), info, path)
    return path


@pytest.fixture
def run_cli():
    from iadg.cli import app

    return lambda *args: CliRunner().invoke(app, [str(arg) for arg in args], catch_exceptions=False)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
