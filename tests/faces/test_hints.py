import json

import cv2
import numpy as np
import pytest
from made_media import encode_video, lifelike, scene
from PIL import Image

import iadg
from iadg.faces.blazeface import Candidate
from iadg.faces.hints import face_hints
from iadg.media import Frame, sample_frames


@pytest.fixture(scope="module")
def model(tiny_model):
    return iadg.load(tiny_model, room=1.5)


@pytest.fixture(scope="module")
def good(portrait):
    return portrait[:300, 75:375]


def times(pixels, gain):
    return (pixels * float(gain)).clip(max=255).astype(np.uint8)


def zoomed(pixels, zoom):
    return cv2.resize(
        pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    )


def with_face_at(pixels, gain):
    changed = pixels.copy()
    changed[60:190, 90:210] = times(pixels[60:190, 90:210], gain)
    return changed


@pytest.mark.parametrize(
    ("hint", "spoil"),
    [
        ("too_far", lambda pixels: zoomed(pixels, 0.4)),
        ("too_close", lambda pixels: pixels[60:190, 85:215]),
        ("too_dark", lambda pixels: times(pixels, 0.25)),
        ("too_dark", lambda pixels: with_face_at(pixels, 0.14)),
        ("too_dark", np.zeros_like),
        ("too_bright", lambda pixels: times(pixels, 2)),
        ("too_bright", lambda pixels: np.full_like(pixels, 255)),
        ("blurred", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 3)),
        ("blurred", lambda pixels: cv2.GaussianBlur(zoomed(pixels, 4), (0, 0), 12)),
        ("blurred", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 16)),
        ("blurred", lambda pixels: cv2.blur(pixels, (13, 1))),
        ("turned_away", np.rot90),
        ("cut_off", lambda pixels: pixels[:, 128:]),
        ("several_faces", lambda pixels: np.hstack([pixels, pixels])),
    ],
)
def test_each_fault_gets_its_own_hint(model, good, hint, spoil):
    result = model.predict(spoil(good))
    assert result.hints == (hint,)
    assert result.to_dict()["hints"] == [hint]


@pytest.mark.parametrize("zoom", [0.6, 1, 5])
@pytest.mark.parametrize("skin", [1, 0.35])
def test_a_good_picture_has_none_at_any_size_or_shade_of_skin(model, good, zoom, skin):
    result = model.predict(zoomed(with_face_at(good, skin), zoom))
    assert (result.hints, [face.hints for face in result.faces]) == ((), [()])


def test_an_empty_room_has_none(model):
    assert model.predict(np.full((240, 320, 3), 128, np.uint8)).hints == ()


def test_each_face_has_its_own_and_they_decide_nothing(model, portrait):
    pixels = scene(portrait, 1)
    pixels[:, 224:] = times(pixels[:, :224], 2)
    result = model.predict(pixels)
    assert [face.hints for face in sorted(result.faces, key=lambda face: face.box.x)] == [(), ("too_bright",)]
    assert (result.verdict, result.hints) == ("live", ("too_bright", "several_faces"))


def test_a_finding_tells_where_an_unjudged_face_is(model, good):
    (face,) = model.find(zoomed(good, 0.4), "all").unjudged
    assert (face.verdict, face.hints) == ("no_face", ("too_far",))
    assert face.box.centre == pytest.approx((60, 51), abs=5)


def test_a_head_that_is_turned_or_bowed_gets_the_hint(model, good):
    box = model.predict(good).faces[0].box
    for yaw, pitch, hints in [(20, -15, ()), (-45, 0, ("turned_away",)), (0, 35, ("turned_away",))]:
        assert face_hints(good, Candidate(box, 1, 0, yaw, pitch)) == hints


def test_real_head_turns_get_it_only_while_turned(model, shared):
    frames = list(sample_frames(shared / "data/head-turns/2.mov", 24))
    hints = [model.predict(frames[at].pixels).hints for at in (0, 3, 6, 9, 12)]
    assert hints == [(), ("turned_away",), (), ("turned_away",), ()]


def test_a_video_has_those_that_lasted(model, good):
    def hints(frames):
        return model.predict(encode_video(frames, rate=5)).hints

    dark = times(good, 0.25)
    assert hints(lifelike([good] * 5 + [dark] + [good] * 5)) == ()
    assert hints(lifelike([dark] * 5)) == ("too_dark",)
    assert hints(lifelike([zoomed(good, 0.4)] * 5)) == ("too_far",)
    assert hints([np.zeros_like(good)] * 5) == ("too_dark",)
    assert model.predict_frames(Frame(at, at / 5, good * 0) for at in range(5)).hints == ("too_dark",)
    assert hints([good] * 5) == ("frozen",)


def test_the_command_shows_them(run_cli, tiny_model, good, tmp_path):
    Image.fromarray(times(good, 0.25)).save(path := tmp_path / "dark.png")
    assert run_cli("predict", path, "--model", tiny_model).stdout.endswith("dark.png  [too_dark]\n")
    line = json.loads(run_cli("predict", path, "--model", tiny_model, "--json").stdout)
    assert line["hints"] == line["faces"][0]["hints"] == ["too_dark"]
