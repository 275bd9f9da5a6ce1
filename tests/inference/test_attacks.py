"""Framing, loops, covers and poor views, with scripted scores."""

import itertools

import cv2
import numpy as np
import pytest
from check_margins import head_in
from made_covers import KINDS, covered
from made_heads import head
from made_media import encode_video, lifelike

import iadg
from iadg.faces import Box
from iadg.faces.blazeface import Candidate
from iadg.faces.cover import is_covered
from iadg.faces.room import room_around
from iadg.faces.selection import Sighting
from iadg.inference.temporal.frozen import Stillness
from iadg.media import Frame, Video

RATE = 5


@pytest.fixture(scope="module")
def loaded(tiny_model):
    return iadg.load(tiny_model, room=1.5)


@pytest.fixture
def play(loaded, monkeypatch):
    """Each scene is its seconds, its score and a function of the frame. Yields (frame, seconds)."""

    def frames(*scenes):
        numbers = itertools.count()
        for seconds, score, show in scenes:
            monkeypatch.setattr(loaded, "score_crops", lambda _, score=score: np.array([score]))
            for number in itertools.islice(numbers, round(seconds * RATE)):
                if show:
                    yield show(head(0, number / RATE)), number / RATE

    return frames


def wide(frame):
    return frame


def nearer(frame):
    return cv2.resize(frame[40:300, 110:380], None, fx=1.9, fy=1.9)


def close(frame):
    return frame[90:250, 160:320]


def empty(frame):
    return np.full_like(frame, 128)


def another(frame):
    shade = np.ones(frame.shape[:2], np.float32)
    cv2.ellipse(shade, (240, 218), (48, 36), 0, 0, 360, 0.3, -1)
    cv2.rectangle(shade, (195, 115), (295, 128), 0.4, -1)
    return np.roll(np.uint8(frame * cv2.GaussianBlur(shade, (0, 0), 3)[..., None]), 120, 1)


def streamed(model, frames):
    stream = model.stream()
    people = [person for frame, seconds in frames for person in stream.update(frame, seconds)]
    assert not any(person and "too_close" in person.hints for person in people)
    return [verdict for verdict, _ in itertools.groupby(person.verdict for person in people)]


def checked(model, frames):
    check = model.check(())
    for frame, seconds in frames:
        if check.update(frame, seconds).result is not None:
            break
    return check.expire().result


@pytest.mark.parametrize(("score", "verdict"), [(0.9, "no_face"), (0.1, "spoof")])
def test_a_face_without_room_is_never_live(loaded, play, score, verdict):
    ((frame, _),) = play((0.2, score, close))
    letterboxed = np.pad(frame, ((0, 0), (90, 90), (0, 0)))
    given = loaded.predict(frame, boxes=[(20, 15, 120, 130)])
    assert [(face.verdict, face.score) for face in given.faces] == [(verdict, score * (verdict == "spoof"))]
    video = loaded.predict_frames(Frame(0, at, each) for each, at in play((1, score, close)))
    for result in (loaded.predict(frame), loaded.predict(letterboxed), given, video):
        assert (result.verdict, "too_close" in result.hints) == (verdict, True)


def test_room_is_the_root_of_the_area_in_face_widths_and_a_plain_wall_counts(rng):
    pixels = rng.integers(0, 256, (200, 450, 3), np.uint8)
    assert room_around(pixels, Box(175, 50, 100, 100)) == pytest.approx(3)
    wall = np.full((300, 300, 3), 200, np.uint8)
    cv2.circle(wall, (150, 150), 50, (150, 110, 90), -1)
    cv2.ellipse(wall, (150, 300), (120, 90), 0, 0, 360, (30, 30, 90), -1)
    assert room_around(wall, Box(100, 100, 100, 100)) == pytest.approx(3)


@pytest.mark.parametrize("blur", [10, 25])
def test_blurred_padding_gives_no_room(blur):
    padded = cv2.GaussianBlur(cv2.resize(close(head()), (400, 400)), (0, 0), blur)
    padded[120:280, 120:280] = close(head())
    assert room_around(padded, Box(140, 140, 120, 120)) == pytest.approx(160 / 120, abs=0.12)


def test_streams_and_checks_wait_until_the_person_steps_back(loaded, play):
    assert streamed(loaded, play((2, 0.9, close))) == ["undecided"]
    assert streamed(loaded, play((1, 0.9, close), (1.6, 0.9, wide))) == ["undecided", "live"]
    result = checked(loaded, play((3, 0.9, close)))
    assert (result.verdict, "too_close" in result.hints) == ("no_face", True)
    assert checked(loaded, play((1, 0.9, close), (3.6, 0.9, wide))).verdict == "live"


@pytest.mark.parametrize(
    "between", [[], [(1.2, 0, empty)], [(9, 0, None)]], ids=["at once", "behind a hand", "after a stall"]
)
def test_a_clear_attack_stays_one_when_it_comes_closer(loaded, play, between):
    said = streamed(loaded, play((1, 0.1, wide), *between, (4.2, 0.9, nearer)))
    assert said == ["undecided", "spoof"]


def test_the_live_person_who_follows_an_attack_gets_in(loaded, play):
    assert streamed(loaded, play((1, 0.1, wide), (1.6, 0.9, another)))[-1] == "live"
    assert streamed(loaded, play((1, 0.1, wide), (2.6, 0, empty), (1.6, 0.9, wide)))[-1] == "live"


def test_a_check_does_not_start_over_to_forget_an_attack(loaded, play):
    def cut_off(frame):
        return frame[:, :285]

    assert checked(loaded, play((1, 0.1, cut_off), (4, 0.9, wide))).verdict == "spoof"
    assert checked(loaded, play((1, 0.45, cut_off), (3.6, 0.9, wide))).verdict == "live"


@pytest.mark.parametrize("kind", KINDS)
def test_a_covered_mouth_and_nose_pass_no_check(loaded, play, kind):
    mesh = head_in(head())
    result = checked(
        loaded, play((2.8, 0.9, lambda frame: covered(frame, mesh, kind, np.random.default_rng(1))))
    )
    assert (result.verdict, "covered" in result.hints) == ("no_face", True), result


@pytest.mark.parametrize("gain", [1, 0.35])
def test_no_shade_of_skin_is_a_cover(gain):
    frame = np.uint8(head() * gain)
    assert not is_covered(frame, head_in(frame))


@pytest.fixture
def posed(loaded, monkeypatch):
    """A fixed box stands in for the detector. Black at the top left bows the head, and lowers its score."""

    def sight_faces(pixels, _):
        is_bowed = pixels[0, 0].max() == 0
        monkeypatch.setattr(loaded, "score_crops", lambda _: np.array([0.05 if is_bowed else 0.9]))
        return [Sighting(Candidate(Box(24, 24, 80, 80), 1, 0, 0, 30 * is_bowed))]

    monkeypatch.setattr("iadg.inference.frame.sight_faces", sight_faces)
    monkeypatch.setattr(loaded, "workers", 1)
    return loaded


@pytest.mark.parametrize(
    ("start", "end", "is_cut", "reason"),
    [
        (20, 32, False, None),
        (0, 12, False, None),
        (20, 32, True, "from 2."),
        (10, 50, False, "from 1."),
        (0, 60, False, "from 0."),
    ],
    ids=["a glance", "at the start", "after a cut", "too long", "throughout"],
)
def test_a_glance_down_is_unseen_but_hides_no_attack(posed, portrait, start, end, is_cut, reason):
    frames = np.array(lifelike([portrait[56:184, 160:288]] * 60))
    frames[start:end] = frames[start:end, ::-1] if is_cut else frames[start:end]
    frames[start:end, 0, 0] = 0
    result = posed.predict_frames(Frame(at, at / 10, frame) for at, frame in enumerate(frames))
    assert (result.verdict == "spoof" and reason in result.reason) if reason else result.verdict == "live"
    if start == 20 and not is_cut:
        said = streamed(posed, ((frame, at / 10) for at, frame in enumerate(frames)))
        assert said == ["undecided", "live", "undecided", "live"]


@pytest.mark.parametrize("is_recompressed", [False, True])
@pytest.mark.parametrize(
    "order", [[0, 3], range(5), range(12), [*range(6), *range(4, 0, -1)]], ids=["2", "5", "12", "ping-pong"]
)
def test_a_short_loop_is_frozen(posed, portrait, order, is_recompressed):
    frames = lifelike([portrait[56:184, 160:288]] * 12)
    frames = [frames[at] for at in itertools.islice(itertools.cycle(order), 75)]
    if is_recompressed:
        frames = [frame.pixels for frame in Video(encode_video(frames, x264="crf=28")).frames(range(75))]
    result = posed.predict_frames(Frame(at, at / 15, frame) for at, frame in enumerate(frames))
    assert (result.verdict, "frozen" in result.hints) == ("spoof", True)
    said = streamed(posed, ((frame, at / 15) for at, frame in enumerate(frames)))
    assert said[-1] == "spoof" and (len(order) > 5 or "live" not in said)


@pytest.mark.parametrize(("order", "is_frozen"), [([0, 6], True), (range(10), True), ([0], False)], ids=str)
def test_fresh_noise_hides_no_short_loop(portrait, rng, order, is_frozen):
    frames, box = lifelike([portrait[56:184, 160:288]] * 10), Box(24, 24, 80, 80)
    stillness = Stillness(frames[0], box)
    for at in itertools.islice(itertools.cycle(order), 50):
        noisy = np.uint8((frames[at] + rng.normal(0.5, 2, (128, 128, 1))).clip(0, 255))
        stillness.add(noisy, box, 0.1)
    assert stillness.is_frozen == is_frozen


def test_a_person_who_sways_back_and_forth_is_no_loop(portrait):
    frames, box = lifelike([portrait[56:184, 160:288]] * 60), Box(24, 24, 80, 80)
    stillness = Stillness(frames[0], box)
    for frame in frames[::2]:
        stillness.add(frame, box, 0.2)
        assert not stillness.is_frozen
    assert not stillness.never_changed
