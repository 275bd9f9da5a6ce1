import io
import threading
import time
from contextlib import ExitStack, contextmanager

import av
import httpx
import numpy as np
import pytest
from PIL import Image

import iadg
from iadg.server.app import create_app
from iadg.server.limits import ServerLimits
from iadg.server.running import http_server, listen


class GatedModel(iadg.Model):
    """The real model, which a test can hold up or break."""

    def __init__(self, path):
        super().__init__(path)
        self.gate = threading.Event()
        self.gate.set()
        self.calls = []
        self.fault = None

    def predict_or_raise(self, source, *args):
        self.calls.append(len(source))
        self.gate.wait(30)
        if self.fault:
            raise self.fault
        return super().predict_or_raise(source, *args)


@contextmanager
def running(model, api_key=None, **limits):
    server = http_server(create_app(model, ServerLimits(**limits), api_key))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30) as client:
                client.get("/healthz")
                yield client
        finally:
            model.gate.set()
            server.should_exit = True
            thread.join()


@pytest.fixture
def model(tiny_model):
    return GatedModel(tiny_model)


@pytest.fixture
def start(model):
    """Starts a server of `model` on a free loopback port, and gives a client of it."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running(model, **settings))


@pytest.fixture(scope="module")
def client(tiny_model):
    with running(GatedModel(tiny_model)) as client:
        yield client


@pytest.fixture(scope="session")
def encode():
    def picture(pixels, format="PNG", **options):
        file = io.BytesIO()
        Image.fromarray(pixels.astype(np.uint8)).save(file, format, **options)
        return file.getvalue()

    return picture


@pytest.fixture(scope="session")
def photo(portrait, encode):
    return encode(portrait, "JPEG", quality=95)


@pytest.fixture(scope="session")
def pair(portrait, encode):
    """A large live face, and a smaller spoof to its right."""
    small = np.asarray(Image.fromarray(portrait).resize((400, 400))) * 0.4
    return encode(np.hstack([portrait, np.pad(small, ((56, 56), (0, 0), (0, 0)))]), compress_level=1)


@pytest.fixture(scope="session")
def clip(portrait):
    """Two seconds of the portrait, with a camera's sway and noise."""
    file, random = io.BytesIO(), np.random.default_rng(0)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", rate=5, width=256, height=256, bit_rate=2_000_000)
        for shift in range(10):
            pixels = portrait[:256, 96 + shift : 352 + shift] + random.normal(0, 3, (256, 256, 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.clip(0, 255).astype(np.uint8))))
        container.mux(stream.encode())
    return file.getvalue()


@pytest.fixture(scope="session")
def until():
    def wait(condition):
        for _ in range(2000):
            if condition():
                return
            time.sleep(0.01)
        pytest.fail("the condition never came true")

    return wait
