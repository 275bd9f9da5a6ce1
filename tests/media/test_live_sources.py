"""Network cameras on loopback, and a simulated macOS camera."""

import os
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from made_media import encode_video, number_on, numbered
from servers import send, serving

from iadg.media import Frame, MediaError
from iadg.media.live import camera, feeds, network
from iadg.media.live.addresses import Address

STREAMS = {
    "fragmented mp4": ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov+default_base_moof"}),
    "mp4, a fragment a frame": ("mp4", "libx264", {"movflags": "frag_every_frame+empty_moov"}),
    "mp4, a fragment in the header": ("mp4", "libx264", {"movflags": "frag_keyframe"}),
    "mpegts": ("mpegts", "libx264", {}),
    "webm": ("webm", "libvpx", {"live": "1"}),
    "flv": ("flv", "libx264", {"flvflags": "no_duration_filesize"}),
    "mjpeg": ("mpjpeg", "mjpeg", {}),
}
RECORDINGS = [("mp4", "libx264"), ("matroska", "libx264"), ("avi", "mpeg4"), ("flv", "libx264")]


def noise(count):
    """Frames that compress badly, so that half of the video is far more bytes than an index."""
    return list(np.random.default_rng(0).integers(0, 256, (count, 32, 32, 3), np.uint8))


def recording(folder, kind, codec):
    """With its index first, as a server that takes no ranges needs it."""
    options = {"movflags": "faststart"} if kind == "mp4" else {}
    with av.open(folder / "video", "w", kind, container_options=options) as output:
        stream = output.add_stream(codec, 10, width=32, height=32)
        for pixels in noise(40):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        output.mux(stream.encode())
    return (folder / "video").read_bytes()


def send_body(request, content, framing, size=None):
    if framing == "sized":
        send(request, body=content, Content_Length=size or len(content))
    elif framing == "unsized":
        send(request, body=content)
    else:
        end = b"0\r\n\r\n" if framing == "chunked" else b""
        send(request, body=b"%x\r\n%b\r\n%b" % (len(content), content, end), Transfer_Encoding="chunked")


def receive_all(answer):
    """What one connection gives, and whether it ends as a whole recording does."""
    received = []
    with serving(answer) as host:
        try:
            received.extend(network.receive_frames(Address.parse(f"http://{host}/")))
        except MediaError:
            return received, False
    return received, True


@pytest.mark.parametrize("name", STREAMS)
def test_a_live_stream_never_ends_as_a_recording_does(name):
    kind, codec, options = STREAMS[name]
    content = encode_video(noise(40), kind, codec, 10, **options)
    for framing in ("unsized", "chunked", "chunked and dropped", "sized"):
        received, is_whole = receive_all(lambda request, f=framing: send_body(request, content, f, 2**31 - 1))
        assert (len(received) > 30, is_whole) == (True, False), framing
        assert {frame.recorded_at for frame in received} == {None}, framing
    received, is_whole = receive_all(lambda request: send_body(request, content, "sized", 2 * len(content)))
    assert (len(received) > 30, is_whole) == (True, False)


@pytest.mark.parametrize(("kind", "codec"), RECORDINGS)
def test_a_recording_ends_well_only_if_it_is_whole(tmp_path, kind, codec):
    content = recording(tmp_path, kind, codec)
    for framing in ("sized", "unsized", "chunked"):
        received, is_whole = receive_all(lambda request, f=framing: send_body(request, content, f))
        assert (len(received), is_whole) == (40, True), framing
        assert received[-1].recorded_at - received[0].recorded_at == pytest.approx(3.9)
        half = content[: len(content) * 2 // 3]
        assert not receive_all(lambda request, f=framing, h=half: send_body(request, h, f, len(content)))[1]


@pytest.mark.parametrize("name", ["fragmented mp4", "mpegts", "webm"])
def test_a_saved_stream_of_a_stated_size_is_a_recording(name):
    kind, codec, options = STREAMS[name]
    content = encode_video(noise(40), kind, codec, 10, **options)
    received, is_whole = receive_all(lambda request: send_body(request, content, "sized"))
    assert (len(received), is_whole) == (40, True)


def test_a_recording_that_stalls_says_so_and_its_clock_never_steps_back(tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "_RECORDING_STALL_SECONDS", 0.2)
    content, noticed = recording(tmp_path, "mp4", "libx264"), threading.Event()

    def answer(request):
        send_body(request, content[:-3000], "sized", len(content))
        noticed.wait(30)
        request.wfile.write(content[-3000:])

    items = []
    with serving(answer) as host:
        for item in feeds.feed(f"http://{host}/"):
            items.append(item)
            if isinstance(item, feeds.Silence):
                noticed.set()
    times = [item.seconds for item in items]
    assert noticed.is_set() and sum(isinstance(item, Frame) for item in items) == 40
    assert min(np.diff(times)) > -1e-9


@pytest.fixture
def tls(tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl, to make a certificate")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run(f"{command} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    return context


@pytest.fixture
def proxied(monkeypatch):
    """The requests that reach a proxy which the environment names in every way."""
    requests = []
    with serving(lambda request: (requests.append(request.requestline), send(request, 502))) as proxy:
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, f"http://{proxy}")
            monkeypatch.setenv(name.upper(), f"http://{proxy}")
        monkeypatch.setenv("no_proxy", "elsewhere.invalid")
        yield requests


def test_http_and_https_pass_by_the_proxy_also_after_a_redirect(proxied, tls):
    content = encode_video(numbered(30), "mpegts")

    def video(request):
        send_body(request, content, "sized")

    with (
        serving(video) as plain,
        serving(video, tls) as secure,
        serving(lambda request: send(request, 302, Location=request.path[1:], Content_Length=0)) as moved,
    ):
        direct = [f"http://ana:secret@{plain}/", f"https://ana:secret@{secure}/"]
        for address in (*direct, f"http://{moved}/http://{plain}/", f"http://{moved}/https://{secure}/"):
            with closing(feeds.feed(address)) as frames:
                assert number_on(next(frames).pixels) == 0
    assert proxied == []


def test_rtsps_passes_by_the_proxy_and_leaves_the_environment_as_it_was(proxied, tls):
    def refuse(server):
        with server.accept()[0] as connection:
            while connection.recv(4096):
                connection.sendall(b"RTSP/1.0 403 Forbidden\r\nCSeq: 1\r\n\r\n")

    with tls.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:
        threading.Thread(target=refuse, args=(server,), daemon=True).start()
        address = Address.parse(f"rtsps://ana:secret@127.0.0.1:{server.getsockname()[1]}/door")
        with pytest.raises(MediaError, match="password was refused"):
            next(network.receive_frames(address))
    assert proxied == []
    if os.name == "posix":
        assert subprocess.check_output(["printenv", "no_proxy"], text=True) == "elsewhere.invalid\n"


def test_the_hostname_is_what_ffmpeg_matches():
    hosts = [Address.parse(f"rtsps://a:b@{host}/").hostname for host in ("Door:322", "[::1]:322", "[::1]")]
    assert hosts == ["Door", "::1", "::1"]


@pytest.mark.parametrize(
    ("size", "rate"),
    [("640x480", 25), ("1920x1080", 60.00024), ("1280x720", 29.97003), ("1920x1440", 15), ("320x240", 7.5)],
)
def test_a_macos_camera_opens_at_the_one_rate_that_it_has(monkeypatch, size, rate):
    def avfoundation(name, mode, format, container_options):
        """The rule of configure_video_device in FFmpeg's avfoundation.m."""
        asked = Fraction(container_options.get("framerate", "30000/1001"))
        if container_options.get("video_size", size) != size or abs(asked - rate) >= 0.01:
            raise av.error.OSError(5, "Input/output error")
        return name

    monkeypatch.setattr(camera, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: [av.DeviceInfo("@", "", False, ["video"])])
    monkeypatch.setattr(av, "open", avfoundation)
    assert camera._open(0) == "0"
