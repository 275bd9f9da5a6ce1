"""`iadg watch` on files, a simulated camera, and servers that the tests start on loopback."""

import itertools
import json
import os
import queue
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from urllib.parse import quote

import av
import numpy as np
import pytest
from made_media import encode_picture, encode_video, lifelike, number_on, numbered
from servers import send, serving

from iadg.faces import Box
from iadg.faces.blazeface import Candidate
from iadg.faces.selection import Sighting
from iadg.media import Frame, MediaError
from iadg.media.live import backlog, camera, feeds
from iadg.media.live.addresses import Address
from iadg.media.live.backlog import Backlog, PendingFrame

SECRET = "hunter2"


@pytest.fixture(scope="module")
def live(portrait):
    return lifelike([portrait[56:184, 160:288]] * 63)


@pytest.fixture
def watch(run_cli, tiny_model, monkeypatch):
    """A fixed box stands in for the detector, in any frame that is not flat."""
    face = [Sighting(Candidate(Box(24, 24, 80, 80), 1, 0))]
    monkeypatch.setattr("iadg.inference.frame.sight_faces", lambda pixels, _: face * int(pixels.std() > 5))
    monkeypatch.setattr(feeds, "_CONNECT_SECONDS", 0)
    return lambda *arguments: run_cli("watch", *arguments, "--model", tiny_model)


def events(result):
    return [
        (line["id"], line["event"], line["verdict"]) for line in map(json.loads, result.stdout.splitlines())
    ]


def send_mjpeg(request, frames, pause):
    send(request, Content_Type="multipart/x-mixed-replace; boundary=next")
    for pixels in frames:
        jpeg = encode_picture(pixels, "JPEG")
        request.wfile.write(b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
        request.wfile.write(jpeg + b"\r\n")
        time.sleep(pause)


def test_a_file_gives_a_line_for_each_change(watch, live, tmp_path):
    attack, nobody = [pixels // 3 for pixels in live[:10]], [np.full_like(live[0], 99)] * 8
    (path := tmp_path / "visit.mp4").write_bytes(encode_video(live[:15] + attack + nobody, rate=10))
    result = watch(path, "--json")
    assert result.exit_code == 0
    assert events(result) == [
        *[(1, "entered", "undecided"), (1, "changed", "live"), (1, "left", "undecided")],
        *[(2, "entered", "undecided"), (2, "changed", "spoof"), (2, "left", "undecided")],
    ]
    assert json.loads(result.stdout.splitlines()[2])["seconds"] == 1.5
    lines = [line.split()[2:5] for line in watch(path, "--seconds", 1.45).stdout.splitlines()]
    assert lines == [["person", "1", "undecided"], ["person", "1", "live"]]
    assert "live" not in watch(path, "--threshold", 0.999).stdout


def test_bad_sources_and_options_fail_in_one_line(watch, live, tmp_path):
    (cut := tmp_path / "cut.avi").write_bytes(encode_video(live[:9], "avi", "mjpeg")[:-5000])
    for arguments, status, words in [
        ([tmp_path / "none.mp4"], 1, "No such file"),
        ([cut], 1, "damaged video"),
        (["99"], 1, "cannot be opened"),
        ([cut, "--seconds", "nan"], 2, "above 0"),
    ]:
        result = watch(*arguments)
        assert (result.exit_code, words in result.stderr, result.stderr.count("\n")) == (status, True, 1)


@pytest.mark.filterwarnings("ignore:The demuxer did not use")
def test_a_camera_is_watched_for_the_given_time(watch, monkeypatch):
    monkeypatch.setattr(camera, "_device", lambda _: ("lavfi", "testsrc=size=128x128,realtime"))
    result = watch("0", "--seconds", 0.2, "--json")
    assert (result.exit_code, events(result)[0]) == (0, (1, "entered", "undecided"))


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("http://ana:{secret}@{host}/video", 1),
        ("HTTP://ana:p@{secret}'\"$%41 :@{host}/video", 1),
        ("http://{host}/video?user=ana&token={secret}", 1),
        ("http://{host}/user=ana_password={secret}", 1),
        ("rtsp://ana:{secret}@{host}/video", 1),
        ("https://ana:{secret}@{host}/video", 1),
        *((f"http://{{host}}{odd}{{secret}}@{{host}}/video", 2) for odd in "/?#"),
        ("http://ana:{secret}\r\nHeader: 1@{host}/video", 2),
        ("http://ana:{secret}", 2),
        ("rtsp:/ana:{secret}@{host}/video", 2),
        ("ana:{secret}@{host}/video", 2),
        ("{host}/video?token={secret}", 2),
        ("ftp://ana:{secret}@{host}/video", 2),
    ],
)
def test_no_password_is_printed(watch, capfd, address, status):
    with serving(lambda request: send(request, 401)) as host:
        address = address.format(secret=SECRET, host=host)
        results = [watch(address), watch("0", address), watch("0", "--seconds", address)]
    assert [result.exit_code for result in results] == [status, 2, 2]
    assert SECRET not in "".join([*(result.output for result in results), *capfd.readouterr()])


def test_no_traceback_holds_a_password():
    with serving(lambda request: send(request, 401)) as host:
        address = f"http://ana:{SECRET}@{host}/"
        with pytest.raises(MediaError, match="password was refused") as caught:
            next(feeds.feed(address))
    assert SECRET not in "".join(traceback.format_exception(caught.value)) + repr(Address.parse(address))
    assert caught.value.__context__ is None


def test_a_server_cannot_make_it_open_a_file_or_a_playlist(watch, live, tmp_path):
    (path := tmp_path / "private.ts").write_bytes(content := encode_video(live[:15], "mpegts", rate=10))
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
    scripts = {
        "/file.m3u8": playlist.format(path.as_uri()),
        "/own.m3u8": playlist.format("part.ts"),
        "/own.ffconcat": "ffconcat version 1.0\nfile part.ts\n",
    }
    asked = []

    def answer(request):
        asked.append(request.path)
        if request.path == "/moved":
            send(request, 302, Location=path.as_uri())
        else:
            body = scripts[request.path].encode() if request.path in scripts else content
            send(request, body=body, Content_Length=len(body))

    with serving(answer) as host:
        local = [path.as_uri(), f"file:{path}", f"concat:{path}"]
        for source in [*(f"http://{host}{name}" for name in [*scripts, "/moved"]), *local]:
            result = watch(source)
            assert (result.exit_code in (1, 2), result.stdout) == (True, "")
        assert "/part.ts" not in asked
        # A recording at an address is played to its end by its own clock.
        assert events(watch(f"http://{host}/part.ts", "--json"))[-1] == (1, "changed", "live")


def test_a_slow_reader_gets_the_newest_frames_and_a_broken_stream_is_opened_again():
    frames, starts = numbered(200), iter([0, 100])
    with serving(lambda request: send_mjpeg(request, frames[next(starts, 200) :][:40], 0.004)) as host:
        numbers = []
        with closing(feeds.feed(f"http://{host}/")) as items:
            for item in itertools.takewhile(lambda item: item.seconds < 20 and 139 not in numbers, items):
                if isinstance(item, Frame):
                    numbers.append(number_on(item.pixels))
                    time.sleep(0.05)
    assert (numbers == sorted(numbers), numbers[-1], len(numbers) < 40) == (True, 139, True)


def test_h264_of_no_stated_length_is_a_live_source():
    content = encode_video(numbered(40), "mpegts")
    with (
        serving(lambda request: send(request, body=content)) as host,
        closing(feeds.feed(f"http://{host}/")) as items,
    ):
        assert number_on(next(items).pixels) < 40
        assert any(isinstance(item, feeds.Silence) for item in items)


def test_a_fragmented_mp4_that_drops_does_not_end_on_live(watch, live):
    bodies = iter([encode_video(live[:30], rate=10, movflags="frag_keyframe+empty_moov")])
    with serving(lambda request: send(request, body=next(bodies, b""))) as host:
        result = watch(f"http://{host}/stream.mp4", "--json", "--seconds", 2)
    assert (events(result)[-1][2], "reconnecting" in result.stderr) == ("undecided", True)


def test_late_frames_are_dropped_up_to_the_next_keyframe(monkeypatch):
    now, decoded, waiting = [0.0], [], Backlog()
    monkeypatch.setattr(backlog, "monotonic", lambda: now[0])

    def put(*numbers):
        for number in numbers:
            waiting.put(PendingFrame(lambda n=number: decoded.append(n) or (lambda: n), number % 10 == 0))

    put(8, 9, 10, 11)
    assert (waiting.take(0), decoded) == ((0, 11), [10, 11])
    put(12)
    now[0] = 2.5
    put(13)
    assert waiting.take(0) is None
    put(14, 20)
    assert (waiting.take(0), decoded) == ((2.5, 20), [10, 11, 20])


def test_live_lapses_while_a_source_is_silent(watch, live, monkeypatch):
    def feed(_):
        yield from (Frame(n, n / 10, pixels) for n, pixels in enumerate(live[:15]))
        yield from (feeds.Silence(seconds) for seconds in (1.6, 3.0, 3.1))
        yield from (Frame(n, 3.2 + n / 10, pixels) for n, pixels in enumerate(live[:12]))

    monkeypatch.setattr(feeds, "feed", feed)
    lines = [json.loads(line) for line in watch("0", "--json").stdout.splitlines()]
    assert [(line["event"], line["verdict"]) for line in lines[1:]] == [
        ("changed", "live"),
        ("stalled", "undecided"),
        ("changed", "live"),
    ]
    assert (lines[2]["seconds"], lines[3]["seconds"] >= 4.2) == (3.0, True)


@pytest.mark.parametrize(
    ("ending", "status", "last"),
    [("breaks off", 1, "stalled"), ("falls silent", 0, "stalled"), ("is slow", 0, "changed")],
)
def test_live_is_the_last_word_only_of_a_running_source(watch, live, monkeypatch, ending, status, last):
    def feed(_):
        yield from (Frame(n, n / 10, pixels) for n, pixels in enumerate(live[:15]))
        if ending == "breaks off":
            raise MediaError("the recording broke off")
        yield from (feeds.Silence(seconds) for seconds in (1.5, 1.7))
        if ending == "is slow":
            yield Frame(15, 1.8, live[15])
        yield from (feeds.Silence(2 + n / 10) for n in itertools.count())

    monkeypatch.setattr(feeds, "feed", feed)
    result = watch("0", "--json", "--seconds", 1.6)
    assert (result.exit_code, events(result)[1][2], events(result)[-1][1]) == (status, "live", last)


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def rtsp_camera(folder, port, password, frames, sending):
    """A real server, with only RTSP over TCP on, to which the frames go round while `sending` is set."""
    readers = {"user": "ana", "pass": password, "permissions": [{"action": "read"}]}
    settings = {
        **dict.fromkeys(("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"), False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [readers, {"user": "any", "permissions": [{"action": "publish"}]}],
        "paths": {"door": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))

    def publish():
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(f"rtsp://127.0.0.1:{port}/door", "w", "rtsp", options) as out:
            stream = out.add_stream("libx264", 10, {"tune": "zerolatency", "preset": "ultrafast", "g": "5"})
            stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
            for number, pixels in enumerate(itertools.cycle(frames)):
                sending.wait()
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts, frame.time_base = number, Fraction(1, 10)
                out.mux(stream.encode(frame))
                time.sleep(0.1)

    with running(["mediamtx", "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        assert any("[RTSP]" in line for line in server.stdout)
        (publisher := threading.Thread(target=publish, daemon=True)).start()
        assert any("door" in line for line in server.stdout)
        yield
    sending.set()
    publisher.join()


@pytest.mark.manual
@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx, from conda-forge")
def test_a_real_rtsp_camera_that_stalls_dies_and_comes_back(tiny_model, portrait, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    password, sending, lines = f"#{SECRET}@!", threading.Event(), queue.Queue()
    frames = lifelike([portrait[:256, 96:352]] * 63)
    address = f"rtsp://ana:{quote(password)}@127.0.0.1:{port}/door"
    command = [sys.executable, "-m", "iadg", "watch", address, "--json", "--model", tiny_model]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}

    def wait_for(event, verdict):
        while ((line := json.loads(lines.get(timeout=60)))["event"], line["verdict"]) != (event, verdict):
            assert line["verdict"] == "undecided"

    sending.set()
    with ExitStack() as stack:
        with rtsp_camera(tmp_path, port, password, frames, sending):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            watcher = stack.enter_context(running(command, env=buffered, **pipes))
            threading.Thread(target=lambda: list(map(lines.put, watcher.stdout)), daemon=True).start()
            wait_for("changed", "live")
            sending.clear()
            wait_for("stalled", "undecided")
        with rtsp_camera(tmp_path, port, password, frames, sending):
            wait_for("changed", "live")
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait(10) == 130
        notes = watcher.stderr.read()
    assert ("reconnecting" in notes, SECRET in notes, "Traceback" in notes) == (True, False, False)
