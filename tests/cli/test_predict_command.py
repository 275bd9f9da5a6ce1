import itertools
import json
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from made_media import encode_picture, encode_video, scene
from PIL import Image

import iadg
from iadg.errors import UsageError
from iadg.inference.modelfile import write_model
from iadg.media import MediaError, Video, read_picture
from iadg.media.live import camera


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(portrait):
    def write(name, *brightness):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(encode_picture(scene(portrait, *brightness), "JPEG"))

    return write


@pytest.fixture
def predict(run_cli, tiny_model):
    def run(*arguments, status=0):
        done = run_cli("predict", *arguments, "--model", tiny_model, "--json")
        assert done.exit_code == status, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_a_line_an_input_in_order_and_failures_stop_nothing(predict, save, filmed):
    save("z.jpg", 1)
    save("in/b.JPG", 0.4)
    save("in/sub/a.jpg", None)
    Path("in/a.mp4").write_bytes(encode_video(filmed[:40:4]))
    for name in ("in/c.png", "in/._b.jpg", "in/Thumbs.db"):
        Path(name).write_text("not a picture")
    Path("in/sub/loop").symlink_to("..")
    Path("empty").mkdir()
    lines = predict("z.jpg", "missing.jpg", "in", "empty", "--precision", "float32", status=1)
    assert [(line["input"], line["verdict"]) for line in lines] == [
        ("z.jpg", "live"),
        ("missing.jpg", "error"),
        ("in/a.mp4", "live"),
        ("in/b.JPG", "spoof"),
        ("in/c.png", "error"),
        ("in/sub/a.jpg", "no_face"),
        ("empty", "error"),
    ]
    assert set(lines[0]) == {"input", "verdict", "score", "threshold", "faces", "hints", "model"}
    assert set(lines[0]["faces"][0]) == {"box", "score", "verdict", "hints"}
    unscored = [line["score"] is None for line in lines]
    assert unscored == ["reason" in line for line in lines] == [False, True, False, False, True, True, True]


@pytest.mark.parametrize(("other", "status"), [(1, 0), (0.4, 3), (None, 3)])
def test_the_status_is_0_only_if_every_input_is_live(predict, save, other, status):
    save("live.jpg", 1)
    save("other.jpg", other)
    predict("other.jpg", "live.jpg", status=status)
    predict("missing.jpg", "other.jpg", status=1)


def test_a_given_threshold_replaces_the_models(predict, save, tiny_model):
    save("me.jpg", 1)
    score = predict("me.jpg")[0]["score"]
    (line,) = predict("me.jpg", "--threshold", score + 0.001, status=3)
    assert (line["threshold"], line["faces"][0]["verdict"]) == (score + 0.001, "spoof")
    assert predict("me.jpg", "--threshold", "nan", status=2) == []
    info = iadg.load(tiny_model, threshold=np.float32(0.25)).info
    assert (json.dumps(info.threshold), info.threshold_source) == ("0.25", "given by the user")


@pytest.mark.parametrize("threshold", [-0.1, 1.0001, float("nan"), float("inf"), "0.5", False, [0.5]])
def test_a_threshold_is_a_number_from_0_to_1(tiny_model, threshold):
    with pytest.raises(UsageError, match="from 0 to 1"):
        iadg.load(tiny_model, threshold=threshold)


def test_only_a_model_that_crops_by_landmarks_refuses_the_threshold_0(tiny_model):
    info = iadg.load(tiny_model, threshold=0).info
    assert info.threshold == 0
    info = replace(info, threshold=0.5, crop=replace(info.crop, kind="landmarks"))
    write_model(tiny_model.read_bytes(), info, "landmarks.onnx")
    with pytest.raises(UsageError, match="without landmarks"):
        iadg.load("landmarks.onnx", threshold=0)


def test_the_table_keeps_names_as_text(run_cli, tiny_model, save):
    save(name := "[bold]顔\x1b[2J\nlive.jpg", 0.4)
    done = run_cli("predict", name, "gone\n.jpg", "--model", tiny_model)
    header, row, _ = done.stdout.splitlines()
    assert header.split() == ["verdict", "score", "threshold", "faces", "input"]
    assert row.startswith("spoof")
    assert row.endswith(r"[bold]顔\x1b[2J\nlive.jpg")
    assert done.stderr == "error: gone\\n.jpg: No such file or directory\n"


def test_annotating_overwrites_nothing(predict, save):
    save("a/me.jpg", 1)
    save("b/me.jpg", 0.4)
    Path("a/me.annotated.jpg").write_text("somebody else's")
    before = {path: path.read_bytes() for path in Path().rglob("*.jpg")}
    lines = [line for _ in range(2) for line in predict("a/me.jpg", "b/me.jpg", "--annotate", "a", status=3)]
    assert len({line["annotated"] for line in lines}) == 4
    assert {path: path.read_bytes() for path in before} == before
    for line, strongest in zip(lines, [1, 0, 1, 0], strict=True):
        x, y, _, height = line["faces"][0]["box"]
        edge = read_picture(line["annotated"])[round(y + height / 2), round(x)].astype(int)
        assert edge.argmax() == strongest
        assert np.ptp(edge) > 40


def test_of_several_pages_the_deciding_one_is_annotated(predict, portrait):
    first, second = Image.fromarray(scene(portrait, 1)), Image.fromarray(scene(portrait, None, 0.4))
    first.save("pages.tiff", save_all=True, append_images=[second])
    (line,) = predict("pages.tiff", "--annotate", "out", status=3)
    drawn, (x, y, _, height) = read_picture(line["annotated"]).astype(int), line["faces"][0]["box"]
    assert np.abs(drawn[60:200, :200] - 128).max() < 10
    red, green, _ = drawn[round(y + height / 2), round(x)]
    assert red > green + 40


def test_a_second_run_does_not_judge_the_annotated_copies(predict, save):
    save("me.jpg", 1)
    assert [len(predict(".", "--annotate", "out")) for _ in range(2)] == [1, 1]


def test_an_annotated_video_keeps_its_frames_and_length(predict, portrait):
    frames = [scene(portrait, 0.4)[:223, :301]] * 12
    Path("odd.webm").write_bytes(encode_video(frames, "webm", "libvpx", rate=10))
    video = Video(predict("odd.webm", "--annotate", "out", status=3)[0]["annotated"])
    assert (len(video), video.duration) == (12, pytest.approx(1.2))
    assert next(video.frames([6])).pixels[2, 2].tolist() == pytest.approx((205, 35, 35), abs=20)


def test_a_copy_that_cannot_be_written_keeps_the_verdict(predict):
    Path("wide.png").write_bytes(encode_picture(np.zeros((2, 70_000, 3), np.uint8), "PNG"))
    assert predict("wide.png", "--annotate", "out", status=1)[0]["verdict"] == "no_face"
    assert not list(Path("out").iterdir())


class FakeCamera:
    """Plays a script of frames, errors to raise and events to wait for."""

    def __init__(self, script):
        self.script, self.released = iter(script), False

    def decode(self, video):
        for step in self.script:
            if isinstance(step, Exception):
                raise step
            if isinstance(step, threading.Event):
                step.wait()
            else:
                yield av.VideoFrame.from_ndarray(step, "rgb24").reformat(format="yuyv422")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.released = True


@pytest.fixture
def plug_in(monkeypatch):
    def plug(script):
        webcam = FakeCamera(script)
        monkeypatch.setattr(camera, "_open", {1: webcam}.get)
        monkeypatch.setattr(camera, "monotonic", itertools.count(100, 1 / 32).__next__)
        return webcam

    return plug


@pytest.fixture
def filmed(portrait, rng):
    """A person who sways a little, with a sensor's noise."""
    still = scene(portrait, 1)
    noisy = (np.roll(still, step // 4, 1) + rng.normal(0, 3, still.shape) for step in range(80))
    return [frame.clip(0, 255).astype(np.uint8) for frame in noisy]


def test_a_camera_is_watched_for_some_seconds(predict, plug_in, filmed):
    not_ready, garbled = av.error.BlockingIOError(11, "again"), av.error.InvalidDataError(1, "bad")
    webcam = plug_in([not_ready, *filmed[:9], not_ready, garbled, *filmed[9:]])
    (line,) = predict("1", "--seconds", 2, "--annotate", "out")
    assert (line["input"], line["verdict"], webcam.released) == ("1", "live", True)
    frames = list(Video(line["annotated"]).frames(range(10)))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(10) / 5, abs=1 / 30)
    assert frames[0].pixels[200:, :224].mean((0, 1)) == pytest.approx(
        filmed[0][200:, :224].mean((0, 1)), abs=8
    )


@pytest.mark.parametrize("ending", [[], [av.error.OSError(19, "No such device")]])
def test_a_camera_that_stops_is_never_live(predict, plug_in, filmed, ending):
    webcam = plug_in([*filmed[:40], *ending])
    (line,) = predict("1", status=1)
    assert (line["verdict"], webcam.released) == ("error", True)
    assert "stopped" in line["reason"]


def test_a_stalled_camera_is_given_up(predict, plug_in, monkeypatch):
    monkeypatch.setattr(camera, "_PATIENCE_SECONDS", 0.1)
    plug_in([unstuck := threading.Event()])
    (line,) = predict("1", status=1)
    unstuck.set()
    assert "gave no frame" in line["reason"]


def test_a_camera_that_pauses_for_most_of_the_time_is_never_live(predict, plug_in, filmed, monkeypatch):
    plug_in(filmed)
    monkeypatch.setattr(camera, "monotonic", itertools.chain(np.arange(32) / 32, itertools.count(5)).__next__)
    assert "no frames for most" in predict("1", status=1)[0]["reason"]


def test_a_missing_camera_is_an_error(predict):
    assert "cannot be opened" in predict("99", status=1)[0]["reason"]


def test_every_frame_of_an_ffmpeg_device_is_delivered_as_rgb(monkeypatch):
    source = "color=black:size=64x48,format=gbrp,geq=r=200:g=10*N:b=0,format=bgr24"
    monkeypatch.setattr(camera, "_device", lambda _: ("lavfi", source))
    frames = list(itertools.islice(camera.camera_frames(0), 20))
    assert [frame.pixels[9, 9].tolist() for frame in frames] == [[200, 10 * n, 0] for n in range(20)]


@pytest.mark.parametrize(
    ("system", "driver", "name"),
    [("linux", "v4l2", "/dev/video1"), ("darwin", "avfoundation", "1"), ("win32", "dshow", "video=@back")],
)
def test_each_system_opens_its_camera_in_a_mode_that_it_has(monkeypatch, system, driver, name):
    listed = [
        av.DeviceInfo("@front", "Webcam", False, ["video"]),
        av.DeviceInfo("@voice", "Microphone", False, ["audio"]),
        av.DeviceInfo("@back", "Webcam", False, ["video"]),
        av.DeviceInfo("@screen", "Capture screen 0", False, ["video"]),
    ]

    def open_720p(file, mode, format, container_options):
        if container_options.get("video_size") != "1280x720" or file == "/dev/video2":
            raise av.error.OSError(5, "Input/output error")
        return format, file

    monkeypatch.setattr(camera, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(av, "enumerate_input_devices", {driver: listed}.get)
    monkeypatch.setattr(av, "open", open_720p)
    assert camera._open(1) == (driver, name)
    with pytest.raises(MediaError, match="cannot be opened"):
        camera._open(2)


def test_a_jpeg_loads_no_other_decoder(tiny_model, save):
    save("me.jpg", 1)
    command = [sys.executable, "-X", "importtime", "-m", "iadg", "predict", "me.jpg", "--model", tiny_model]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "openvino" in imported
    assert not imported & {"av", "cv2", "pillow_heif", "torch", "onnx"}


def test_a_prepared_folder_among_the_users_files_is_left_out(tmp_path, portrait, tiny_model, run_cli):
    (tmp_path / "live").mkdir()
    Image.fromarray(portrait).save(tmp_path / "live/me.png")
    run_cli("prepare", tmp_path, "--out", tmp_path / "prepared")
    assert (tmp_path / "prepared/preview.jpg").is_file()
    assert len(run_cli("predict", tmp_path, "--model", tiny_model, "--json").stdout.splitlines()) == 1
