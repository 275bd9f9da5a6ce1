import io
import json
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import av
import httpx
import made_heads
import numpy as np
import pytest
import redis
import uvicorn
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from scripted_checks import answer
from websockets import ConnectionClosed
from websockets.sync.client import connect

import iadg
from iadg.server.app import create_app
from iadg.server.limits import ServerLimits
from iadg.server.running import http_server, listen

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--use-fake-device-for-media-stream",
]
expect.set_options(timeout=20_000)


class GatedModel(iadg.Model):
    """The real model, which a test can hold up or break."""

    def __init__(self, path):
        super().__init__(path)
        self.gate = threading.Event()
        self.gate.set()
        self.calls = []
        self.fault = None

    def predict_or_raise(self, source, *args, **options):
        self.calls.append(len(source))
        self.gate.wait(30)
        if self.fault:
            raise self.fault
        return super().predict_or_raise(source, *args, **options)


class RedisServer:
    """With Redis's own settings for saving, on a Unix socket in its folder."""

    password = "hunter2"

    def __init__(self, folder):
        self.folder = Path(folder)
        self.url = f"unix://:{self.password}@{folder}/socket"
        self.client = redis.Redis.from_url(self.url)

    def start(self):
        settings = f"--port 0 --unixsocket socket --requirepass {self.password} --rdbcompression no"
        self.process = subprocess.Popen(
            ["redis-server", *settings.split()], cwd=self.folder, stdout=subprocess.PIPE
        )
        assert any(b"ready to accept" in line.lower() for line in self.process.stdout)

    def kill(self):
        with self.process:
            self.process.kill()


@pytest.fixture(scope="module")
def redis_server():
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on PATH")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server = RedisServer(folder)
        server.start()
        yield server
        server.kill()


@contextmanager
def running(model, api_key=None, origins=(), redis_url=None, **limits):
    """The client's `stop()` is a SIGTERM. At the end, checks that a test left running are cut short."""
    server = http_server(create_app(model, ServerLimits(**limits), api_key, origins, redis_url))
    with serving(server, listen("127.0.0.1", 0)) as client:
        client.stop = lambda: setattr(server, "should_exit", True)
        client.server = server
        try:
            yield client
        finally:
            server._drain_seconds = 0
            model.gate.set()


@contextmanager
def serving(server, listener):
    with listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30) as client:
                client.get("/healthz")
                yield client
        finally:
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


@pytest.fixture
def host():
    """Serves another site's application."""
    with ExitStack() as stack:
        yield lambda app, listener: stack.enter_context(
            serving(uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off")), listener)
        )


@pytest.fixture(scope="session")
def serve():
    return running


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


@pytest.fixture(scope="module")
def camera_file(encode, tmp_path_factory):
    """Chromium plays it in a loop, at 30 frames a second."""
    path = tmp_path_factory.mktemp("camera") / "head.mjpeg"
    path.write_bytes(b"".join(encode(made_heads.head(0, n / 30), "JPEG", quality=95) for n in range(94)))
    return path


@pytest.fixture(scope="module")
def browser(camera_file):
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=[*FLAGS, f"--use-file-for-fake-video-capture={camera_file}"]
        )


@pytest.fixture
def visit(browser):
    """Opens a page. Script errors, policy violations and requests to other servers fail the test."""
    problems = []

    def open_page(client, path="/", permissions=("camera",), embeds=None, **context):
        origins = tuple(str(each.base_url) for each in (client, embeds) if each)
        page = browser.new_context(permissions=permissions, **context).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda note: "Content Security Policy" in note.text and problems.append(note.text))
        page.on("request", lambda request: request.url.startswith(origins) or problems.append(request.url))
        page.goto(origins[0] + path)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not problems


@pytest.fixture(scope="module")
def frame(encode):
    return encode(np.full((48, 64, 3), 200), "JPEG")


@pytest.fixture
def dial():
    """Opens a socket to a server, and sends the first message if there is one."""
    with ExitStack() as stack:

        def open_socket(client, path="/v1/check", origin=None, **greeting):
            url = f"ws://127.0.0.1:{client.base_url.port}{path}"
            link = stack.enter_context(connect(url, origin=origin, proxy=None, max_queue=None))
            if greeting:
                with suppress(ConnectionClosed):
                    link.send(json.dumps(greeting))
            return link

        yield open_socket


@pytest.fixture
def begin(dial):
    """Opens a session and takes it as far as `ready`."""

    def open_and_claim(client, **options):
        session = client.post("/v1/sessions", json=options).json()
        link = dial(client, token=session["token"])
        assert answer(link)["type"] == "ready"
        return session, link

    return open_and_claim
