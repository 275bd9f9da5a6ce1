"""Verdicts on videos, animations and frames. A fixed box stands in for the detector."""

import io

import av
import numpy as np
import pytest
from av.stream import Disposition
from made_media import add_track, encode_picture, encode_video, lifelike
from PIL import Image

import iadg
from iadg.errors import UsageError
from iadg.faces import Box, find_faces
from iadg.faces.blazeface import Candidate
from iadg.faces.selection import Declined, Sighting
from iadg.inference.temporal.frozen import Stillness
from iadg.media import Frame, MediaError, Video

FACE = Box(24, 24, 80, 80)
NOBODY = np.full((128, 128, 3), (20, 200, 20), np.uint8)
NOBODY[:, 64:, 0] = 90
BLACK = np.zeros_like(NOBODY)
TURNED = Declined.TURNED.value


@pytest.fixture(scope="module")
def loaded(tiny_model):
    return iadg.load(tiny_model)


@pytest.fixture
def model(loaded, monkeypatch):
    """Green at the top left hides the face, and blue at the bottom right is a face on its side."""

    def sight_faces(pixels, _):
        green, blue = (pixels[at, at].astype(int) for at in (4, -4))
        upright = [] if green[1] > green[0] + 100 else [Sighting(Candidate(FACE, 1, 0))]
        return upright + [Sighting(Candidate(FACE, 1, 90), Declined.TURNED)] * int(blue[2] > blue[0] + 100)

    monkeypatch.setattr("iadg.inference.frame.sight_faces", sight_faces)
    return loaded


@pytest.fixture(scope="module")
def live(portrait):
    return lifelike([portrait[56:184, 160:288]] * 90)


@pytest.fixture(scope="module")
def spoof(live):
    return [pixels // 3 for pixels in live]


def timed(frames, rate=10, start=0):
    return (Frame(number, start + number / rate, pixels) for number, pixels in enumerate(frames))


def written(container, fill):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        output.mux(fill(output))
    return file.getvalue()


def animation(frames, kind, **options):
    first, *others = map(Image.fromarray, frames)
    return encode_picture(first, kind, save_all=True, append_images=others, duration=200, **options)


@pytest.mark.parametrize(("container", "codec"), [("avi", "mjpeg"), ("webm", "libvpx"), ("flv", "libx264")])
def test_a_damaged_video_is_a_spoof_or_an_error(model, live, spoof, container, codec):
    content = encode_video(live[:60], container, codec, rate=10)
    assert model.predict(content).verdict == "live"
    fifth = len(content) // 5
    for damaged in (content[: 3 * fifth], content[: 2 * fifth] + bytes(2 * fifth) + content[4 * fifth :]):
        assert model.predict(damaged).verdict == "error"
        with pytest.raises(MediaError, match="damaged video"):
            model.predict_or_raise(damaged)
    content = encode_video(spoof[:30], container, codec, rate=10)
    result = model.predict(content[: len(content) * 3 // 4])
    assert (result.verdict, "judged on what decodes" in result.to_dict()["warning"]) == ("spoof", True)


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("mpeg4", {"b": "40k"}),
        ("libvpx", {"b": "30k", "deadline": "realtime"}),
        ("libx264", {"x264-params": "keyint=5:bitrate=40"}),
        ("libx264", {"x264-params": "keyint=7:crf=42"}),
    ],
)
def test_a_coded_still_is_a_spoof_and_a_coded_person_is_not(model, live, codec, options):
    def judged(frames):
        return model.predict(written("matroska", lambda output: add_track(output, frames, codec, **options)))

    assert judged(live[:40]).verdict == "live"
    for frames in (live[:1] * 30, live[:1] * 6, live[:10] + live[10:11] * 30 + live[11:20]):
        result = judged(frames)
        assert (result.verdict, result.score, "change" in result.reason) == ("spoof", 0, True)
        assert [(face.verdict, face.score) for face in result.faces] == [("spoof", 0)]


def test_what_counts_as_a_change(model, live, rng):
    still = live[0]
    noisy = [(still + rng.normal(0.5, 2, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(40)]
    clock = [np.vstack([still[:112], rng.integers(0, 99, (16, 128, 3), np.uint8)]) for _ in range(30)]
    fading = [(still * (1 - step / 200)).astype(np.uint8) for step in range(30)]
    assert model.predict_frames(timed(noisy))
    assert model.predict_frames(timed(np.repeat(live[:30], 3, 0), 30))
    assert model.predict_frames(timed(live[:10] + live[10:11] * 10 + live[11:20]))
    for frames in (clock, fading, [still, BLACK] * 15):
        assert model.predict_frames(timed(frames)).score == 0


def test_a_head_that_turns_in_a_dim_noisy_picture_is_not_frozen(shared, rng):
    video = Video(shared / "data/head-turns/2.mov")
    frames = [frame.pixels[::2, ::2] for frame in video.frames(range(0, len(video), 6))]
    box = find_faces(frames[0])[0]
    dim = [(0.2 * frame + rng.normal(0, 3, frame.shape)).clip(0, 255).astype(np.uint8) for frame in frames]
    stillness = Stillness(dim[0], box)
    for frame in dim:
        stillness.add(frame, box, 0.2)
        assert not stillness.is_frozen


def test_a_person_at_their_stillest_is_not_frozen_after_strong_compression(shared):
    frames = [frame.pixels for frame in Video(shared / "data/clips/live.mov").frames(range(45))]
    box, video = find_faces(frames[0])[0], Video(encode_video(frames, rate=15, x264="crf=44"))
    stillness = Stillness(next(video.frames([0])).pixels, box)
    for frame in video.frames(range(0, 45, 3)):
        stillness.add(frame.pixels, box, 0.2)
        assert stillness.seconds < 1.5


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi", "flv"])
def test_the_last_frame_weighs_as_long_as_it_is_shown(model, live, spoof, container):
    def held(frames):
        def fill(output):
            packets = add_track(output, live[:20] + spoof[:1], "flv" if container == "flv" else "mpeg4")
            packets[-1].duration = frames
            return packets

        return model.predict(written(container, fill))

    assert (held(1).verdict, held(15).verdict) == ("live", "spoof")
    assert held(15).reason == "a face looks like a print or a screen from 2.0 s to 3.5 s"


@pytest.mark.parametrize("stop", [1, 20])
def test_frames_that_share_a_time_are_not_skipped(model, live, spoof, stop):
    def stopped(frames):
        def fill(output):
            packets = add_track(output, frames)
            for packet in packets[stop:]:
                packet.pts = packet.dts = packets[stop - 1].pts
            return packets

        own = (frame._replace(seconds=min(frame.seconds, (stop - 1) / 10)) for frame in timed(frames))
        return model.predict(written("matroska", fill)).verdict, model.predict_frames(own).verdict

    assert stopped(live[:20] + spoof[:16] + live[:10]) == ("spoof", "spoof")
    assert stopped(live[:46]) == ("live", "live")


@pytest.mark.parametrize(
    ("container", "title", "disposition", "verdict"),
    [
        ("matroska", "", Disposition.default, "spoof"),
        ("matroska", "", Disposition(0), "spoof"),
        ("mp4", "", Disposition(0), "spoof"),
        ("mpegts", "", Disposition(0), "spoof"),
        ("matroska", "Depth", Disposition(0), "live"),
        ("matroska", "Depth", Disposition.default, "spoof"),
        ("mp4", "", Disposition.attached_pic, "live"),
        ("matroska", "", Disposition.attached_pic, "live"),
    ],
)
def test_every_track_that_a_viewer_could_show_is_judged(
    model, live, spoof, container, title, disposition, verdict
):
    def fill(output):
        second = (spoof[:1], "mjpeg") if disposition == Disposition.attached_pic else (spoof[:10],)
        tracks = [add_track(output, live[:10]), add_track(output, *second), add_track(output, [NOBODY] * 10)]
        output.streams[1].metadata["title"], output.streams[1].disposition = title, disposition
        return [packet for track in tracks for packet in track]

    assert model.predict(written(container, fill)).verdict == verdict


@pytest.mark.parametrize("dark", [1, 5])
def test_black_frames_are_passed_over(model, live, spoof, dark):
    for frames, verdict in ((live, "live"), (live[:10] + spoof[:12], "spoof")):
        flashing = [frame for pixels in frames[:22] for frame in [BLACK] * dark + [pixels]]
        assert model.predict(encode_video(flashing, rate=30)).verdict == verdict
    assert model.predict(encode_video([BLACK] * 9)).verdict == "no_face"


def test_frames_get_the_verdict_of_their_file_at_any_rate(model, live, spoof):
    for dip, verdict in ((6, "live"), (18, "spoof")):
        content = encode_video(live[:36] + spoof[:dip] + live[:36], rate=30)
        video = Video(content)
        frames = list(video.frames(range(len(video))))
        assert model.predict_frames(frames) == model.predict(content) == model.predict(content)
        assert [model.predict_frames(frames[::step]).verdict for step in (1, 2, 6)] == [verdict] * 3


def test_a_refilled_array_is_copied(model, live, spoof):
    def refilled(frames):
        buffer = np.empty_like(frames[0])
        for frame in timed(frames, 5, start=1.7e9):
            buffer[:] = frame.pixels
            yield frame._replace(pixels=buffer)

    frames = spoof[:3] + live[:4]
    assert model.predict_frames(refilled(frames)) == model.predict_frames(timed(frames, 5, start=1.7e9))
    judged = list(model.predict_each(refilled(frames)))
    assert [result.verdict for _, result in judged] == ["spoof"] * 3 + ["live"] * 4
    assert np.array_equal([frame.pixels for frame, _ in judged], frames)


@pytest.mark.parametrize(
    "bad",
    [None, BLACK, Frame(1, 1, None), Frame(1, 1, BLACK / 255), Frame(1, 1, BLACK[0, 0])]
    + [Frame(1, time, BLACK) for time in (None, "1", np.nan, np.inf)],
)
def test_a_bad_frame_is_a_usage_error(model, live, bad):
    for call in (model.predict_frames, lambda frames: list(model.predict_each(frames))):
        with pytest.raises(UsageError):
            call([Frame(0, 0, live[0]), bad])


def test_time_may_not_run_backwards(model, live):
    with pytest.raises(UsageError, match="order of time"):
        model.predict_frames(timed(live[:3], -5))


def test_a_face_that_cannot_be_judged_bars_live(model, live, spoof):
    def beside_turned(frames):
        marked = np.array(frames)
        marked[:, -12:, -12:] = 0, 0, 255
        return list(marked)

    result = model.predict(beside_turned(live[:1])[0])
    assert (result.verdict, result.score, result.reason) == ("no_face", None, TURNED)
    assert model.predict(beside_turned(spoof[:1])[0]).verdict == "spoof"
    assert model.predict_frames(timed(live[:10] + beside_turned(live[:2]) + live[:10]))
    for frames in (live[:8], [NOBODY] * 8):
        result = model.predict_frames(timed(live[:10] + beside_turned(frames) + live[:10]))
        assert (result.verdict, result.reason) == ("no_face", TURNED)
    assert model.predict_frames(timed(beside_turned(spoof[:10]))).verdict == "spoof"
    assert model.predict(animation([live[0], *beside_turned([NOBODY])], "TIFF")).reason == TURNED


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP", "GIF"])
def test_the_worst_image_decides_and_one_without_a_face_does_not(model, live, spoof, kind):
    assert model.predict(animation([*live[:4], NOBODY], kind)).verdict == "live"
    assert model.predict(animation([*live[:4], spoof[0]], kind)).verdict == "spoof"


def test_an_animation_is_no_way_round_the_video_rule(model, live):
    # Encoders merge frames that are equal.
    stills = [np.vstack([live[0][:-1], np.full((1, 128, 3), 20 * shade, np.uint8)]) for shade in range(6)]
    assert model.predict(animation(stills, "TIFF")).verdict == "live"
    for kind in ("PNG", "WEBP"):
        assert "never changes" in model.predict(animation(stills, kind)).reason
    assert model.predict(animation([live[0], *[NOBODY, NOBODY[:, ::-1]] * 4], "PNG")).verdict == "no_face"
