import functools
import io
import signal
import struct
from contextlib import suppress
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_media import CODECS, add_track, encode_video, looks_like, number_on, numbered, quadrants

from iadg.media import Limits, MediaError, TooLargeError, Video, is_video, sample_frames


@functools.cache
def hundred_frames(container, codec, **options):
    return encode_video(numbered(100), container, codec, **options)


def sampled(content, count):
    damage = []
    frames = list(sample_frames(content, count, on_damage=damage.append))
    return [number_on(frame.pixels) for frame in frames], damage


@pytest.mark.parametrize(("container", "codec"), CODECS)
def test_frames_are_spread_evenly(container, codec):
    content = hundred_frames(container, codec)
    assert sampled(content, 5) == ([10, 30, 50, 70, 90], [])
    assert sampled(content, 500) == (list(range(100)), [])
    assert [frame.seconds for frame in sample_frames(content, 2)] == pytest.approx([1, 3])


@settings(max_examples=80)
@given(st.sampled_from(CODECS), st.sets(st.integers(0, 99), max_size=12))
def test_any_choice_of_frames_is_met_exactly(kind, numbers):
    video = Video(hundred_frames(*kind))
    frames = [(frame.index, number_on(frame.pixels)) for frame in video.frames(numbers)]
    assert frames == [(number, number) for number in sorted(numbers)]
    assert video.damage is None


def test_a_stream_that_refreshes_gradually_is_sampled_exactly():
    content = hundred_frames("mp4", "libx264", x264="intra-refresh=1:scenecut=0:bframes=0")
    assert sampled(content, 5) == ([10, 30, 50, 70, 90], [])


def test_false_keyframes_give_no_grey_frames():
    """The file is numbered(100) from `ffmpeg -c:v libxvid -bf 2`, which packs its reordered frames."""
    video = Video(Path(__file__).with_name("numbered_xvid.avi"))
    for number in range(5, 95):
        assert number_on(next(video.frames([number])).pixels) == pytest.approx(number, abs=3)
    assert video.damage is None


def test_reordered_frames_without_times_are_close():
    numbers, damage = sampled(hundred_frames("avi", "libx264"), 5)
    assert numbers == pytest.approx([10, 30, 50, 70, 90], abs=3)
    assert not damage


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("webm", "libvpx", {"live": "1"}), ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"})],
)
def test_browser_recordings_have_no_length_in_the_header(container, codec, options):
    assert sampled(hundred_frames(container, codec, **options), 5) == ([10, 30, 50, 70, 90], [])


@pytest.mark.parametrize(("stated", "is_damage"), [(0, False), (10, False), (5000, True)])
def test_a_wrong_frame_count_is_ignored_and_is_damage_if_frames_are_missing(stated, is_damage):
    avi = bytearray(hundred_frames("avi", "mpeg4"))
    struct.pack_into("<I", avi, avi.index(b"strh") + 40, stated)
    numbers, damage = sampled(avi, 5)
    assert numbers == [10, 30, 50, 70, 90]
    assert ["header states" in line for line in damage] == [True] * is_damage


def damage_in(source):
    try:
        video = Video(source)
        with video.reader(range(0, len(video), 5)) as read:
            for number in range(0, len(video), 5):
                read(number)
    except MediaError as error:
        return str(error)
    return video.damage


@functools.cache
def noise_video(container, codec, **options):
    frames = np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8)
    return encode_video(frames, container, codec, **options)


BROWSERS = [("webm", "libvpx", {"live": "1"}), ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"})]
EVERY_KIND = [*((*kind, {}) for kind in CODECS), *BROWSERS, ("mpegts", "libx264", {"mpegts_m2ts_mode": "1"})]


@pytest.mark.parametrize(("container", "codec", "options"), EVERY_KIND)
def test_cuts_and_holes_are_found_in_every_container(container, codec, options):
    content = noise_video(container, codec, **options)
    assert damage_in(content) is None
    hole = len(content) // 7 | 1
    for start in (len(content) // 3 | 1, len(content) * 3 // 4 | 1):  # odd, to miss the edge of a packet
        before, after = content[:start], content[start + hole :]
        assert damage_in(before + bytes(hole) + after)
        assert damage_in(before)
        assert damage_in(before + bytes(len(content) - start))
        if container not in ("h264", "hevc"):
            assert damage_in(before + after)


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "libx264"), ("matroska", "libx264"), ("avi", "mpeg4")]
)
def test_data_after_the_end_is_no_damage(container, codec):
    for trailer in (bytes(300), b"a camera's own notes" * 20):
        assert damage_in(noise_video(container, codec) + trailer) is None


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi", "mpegts", "flv"])
def test_sound_may_run_longer_than_the_picture(container):
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        packets = add_track(output, numbered(10), "libx264")
        sound = output.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        output.mux(packets + sound.encode(silence) + sound.encode())
    assert damage_in(file) is None
    assert Video(file).duration == pytest.approx(1, abs=0.11)


@pytest.mark.parametrize("count", [1, 13, 14, 16])
def test_whole_hevc_is_not_taken_for_cut_wherever_it_ends(count):
    assert damage_in(encode_video(numbered(count), "hevc", "libx265")) is None


class Failing(io.BytesIO):
    """Raises in one call of `read` or `seek`."""

    def __init__(self, content, call=None, error=None):
        super().__init__(content)
        self.calls, self.call, self.error = 0, call, error

    def count(self):
        self.calls += 1
        if self.calls == self.call:
            raise self.error

    def read(self, size=-1):
        self.count()
        return super().read(size)

    def seek(self, *place):
        self.count()
        return super().seek(*place)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "libx264"), ("mpegts", "mpeg2video"), ("h264", "libx264")]
)
def test_a_failed_read_is_damage_and_an_interrupt_ends_the_call(container, codec):
    whole = Failing(content := noise_video(container, codec))
    assert damage_in(whole) is None
    for call in range(1, whole.calls + 1, 1 + whole.calls // 25):
        assert "unplugged" in damage_in(Failing(content, call, OSError("unplugged")))
        with pytest.raises(KeyboardInterrupt):
            damage_in(Failing(content, call, KeyboardInterrupt()))


def test_ctrl_c_ends_the_call_even_where_it_is_swallowed():
    class Swallowing(Failing):
        def count(self):
            self.calls += 1
            if self.calls == self.call:
                with suppress(KeyboardInterrupt):
                    signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Video(Swallowing(noise_video("mp4", "libx264"), 5))
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_the_real_recordings_are_whole(shared):
    paths = [
        path
        for folder in ("clips", "dim-videos", "head-turns")
        for path in (shared / "data" / folder).iterdir()
    ]
    assert [Video(path).damage for path in paths if is_video(path)] == [None] * 6


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("avi", "mpeg4", {}), ("webm", "libvpx", {}), ("mp4", "libx264", {"movflags": "frag_keyframe"})],
)
def test_a_cut_file_keeps_what_decodes(tmp_path, caplog, container, codec, options):
    content = hundred_frames(container, codec, **options)
    path = tmp_path / "cut.mp4"
    cut = len(content) * 7 // 10
    # Cut between two fragments, an MP4 is simply a shorter video.
    path.write_bytes(content[: content.index(b"mdat", cut) + 50 if container == "mp4" else cut])
    frames = list(sample_frames(path, 4))
    assert len(frames) == 4
    assert all(number_on(frame.pixels) == frame.index for frame in frames)
    assert 30 < frames[-1].index < 85
    assert "cut.mp4" in caplog.text
    assert "kept what decodes" in caplog.text


def test_a_zeroed_tail_keeps_what_decodes():
    mp4 = bytearray(hundred_frames("mp4", "libx264"))
    end = mp4.index(b"moov") - 4
    mp4[end - 800 : end] = bytes(800)
    numbers, damage = sampled(mp4, 10)
    assert numbers[:5] == [5, 15, 25, 35, 45]
    assert 95 not in numbers
    assert "broken" in damage[0]


def test_a_hole_in_a_webm_is_reported_and_a_pause_is_not(rng):
    frames = list(rng.integers(0, 256, (100, 32, 32, 3), np.uint8))
    paused = encode_video(
        frames, "webm", "libvpx", ticks=[*range(48), *range(148, 200)], cluster_time_limit="400"
    )
    assert Video(paused).damage is None
    third = len(paused) // 3
    holed = Video(paused[:third] + bytes(third) + paused[2 * third :])
    assert (30 < len(holed) < 75, holed.damage) == (True, "part of the file is broken")


def with_matrix(a, b, c, d):
    mp4 = bytearray(encode_video([quadrants()] * 30))
    struct.pack_into(">5i", mp4, mp4.index(b"tkhd") + 44, a << 16, b << 16, 0, c << 16, d << 16)
    return mp4


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0)])
def test_rotation_agrees_with_opencv(tmp_path, matrix):
    path = tmp_path / "turned.mp4"
    path.write_bytes(with_matrix(*matrix))
    (capture := cv2.VideoCapture(str(path))).set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    expected = capture.read()[1][..., ::-1]
    assert not looks_like(expected, quadrants())
    assert [looks_like(frame.pixels, expected) for frame in sample_frames(path, 3)] == [True] * 3


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)])
def test_mirrored_matrices_move_each_point_as_the_format_says(matrix):
    a, b, c, d = matrix
    y, x = np.indices((48, 64))
    across, down = a * x + c * y, b * x + d * y
    expected = np.zeros((np.ptp(down) + 1, np.ptp(across) + 1, 3), np.uint8)
    expected[down - down.min(), across - across.min()] = quadrants()
    assert looks_like(next(sample_frames(with_matrix(*matrix), 1)).pixels, expected)


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile real.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nreal.mp4\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlists_open_no_other_file(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.mp4").write_bytes(hundred_frames("mp4", "libx264"))
    (tmp_path / "list.m3u8").write_text(script)
    for source in ("list.m3u8", script.encode()):
        with pytest.raises(MediaError, match="not a readable"):
            Video(source)


def test_a_name_with_a_colon_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "concat:a.mp4").write_bytes(hundred_frames("mp4", "libx264"))
    assert len(Video("concat:a.mp4")) == 100


def test_limits():
    content = hundred_frames("webm", "libvpx", live="1")
    assert len(list(sample_frames(content, 3, Limits(pixels=128 * 32, seconds=4)))) == 3
    for limits in (Limits(seconds=3.9), Limits(seconds=1), Limits(pixels=128 * 32 - 1)):
        with pytest.raises(TooLargeError):
            Video(content, limits)


def test_frames_crowded_into_no_time_count_against_the_length():
    with pytest.raises(TooLargeError):
        Video(encode_video(numbered(255), rate=10_000), Limits(seconds=1))


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi"])
def test_a_title_that_is_not_utf_8_still_reads(container):
    content = encode_video(numbered(10), container, "mpeg4", title="Caf? ?t?")
    assert b"Caf? ?t?" in content
    assert sampled(content.replace(b"Caf? ?t?", "Café été".encode("latin-1")), 2) == ([2, 7], [])
