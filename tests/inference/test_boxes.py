import io
import json

import numpy as np
import pytest
from made_media import encode_picture, encode_video, lifelike, scene
from PIL import Image

import iadg
from iadg.errors import UsageError
from iadg.faces.blazeface import FULL_RANGE, BlazeFace
from iadg.inference.arguments import checked_boxes, rgb_pixels

# As another detector would draw them in a `scene`: from the hairline to the chin.
LEFT, RIGHT = (66, 48, 92, 116), (290, 48, 92, 116)


@pytest.fixture(scope="module")
def model(tiny_model):
    return iadg.load(tiny_model)


def verdicts(result):
    return result.verdict, [face.verdict for face in result.faces]


@pytest.mark.parametrize(
    "box",
    [LEFT, (70, 30, 84, 135), (20, 10, 180, 200), (82, 80, 62, 66), (92, 30, 92, 116), (-30, -20, 230, 230)],
    ids=["usual", "tall", "loose", "tight", "shifted", "past the border"],
)
def test_any_box_on_a_face_gives_our_own_result(model, portrait, box):
    pixels = scene(portrait, 1)
    assert model.predict(pixels, boxes=[box]) == model.predict(pixels)


def test_faces_come_in_the_boxes_order_and_others_are_not_judged(model, portrait):
    pixels = scene(portrait, 1, 0.4)
    assert verdicts(model.predict(pixels, boxes=[LEFT, RIGHT])) == ("spoof", ["live", "spoof"])
    assert verdicts(model.predict(pixels, boxes=[RIGHT, LEFT, RIGHT])) == (
        "spoof",
        ["spoof", "live", "spoof"],
    )
    assert verdicts(model.predict(pixels, boxes=[LEFT])) == ("live", ["live"])
    assert verdicts(model.predict(pixels, boxes=[])) == ("no_face", [])


@pytest.mark.parametrize(
    "empty",
    [RIGHT, (165, 48, 92, 116), (900, 0, 90, 90), (-50, -50, 20, 20), (112, 110, 0, 0)],
    ids=["wall", "beside the face", "off the picture", "small and off it", "no size"],
)
def test_a_box_without_a_face_is_never_live(model, portrait, empty):
    pixels = scene(portrait, 1)
    assert verdicts(model.predict(pixels, boxes=[empty])) == ("no_face", ["no_face"])
    both = model.predict(pixels, boxes=[empty, LEFT])
    assert verdicts(both) == ("no_face", ["no_face", "live"])
    assert (both.score, both.faces[0].score, both.reason, both.hints) == (None, 0, "a box holds no face", ())
    json.dumps(both.to_dict(), allow_nan=False)


def test_a_small_box_is_a_passer_by(model, portrait):
    result = model.predict(scene(portrait, 1), boxes=[(300, 50, 40, 55), LEFT])
    assert verdicts(result) == ("live", ["no_face", "live"])
    assert (result.hints, result.faces[0].hints) == ((), ("too_far",))


def test_under_largest_every_box_gets_a_face_and_the_largest_decides(model, portrait):
    pixels = scene(portrait, 1)
    pixels[30:190, 260:420] = Image.fromarray(scene(portrait, 0.4)[:, :224]).resize((160, 160))
    result = model.predict(pixels, "largest", boxes=[(307, 64, 66, 83), LEFT])
    assert verdicts(result) == ("live", ["spoof", "live"])


def test_a_face_does_not_stand_in_for_the_one_beside_it(model, portrait):
    pixels = np.full((260, 400, 3), 128, np.uint8)
    pixels[:, :160] = portrait[:260, 112:272]
    pixels[:, 160:260] = portrait[:260, 176:276] * 0.4
    # Each box holds the middle of both faces.
    result = model.predict(pixels, boxes=[(40, 40, 175, 175), (105, 40, 175, 175)])
    assert verdicts(result) == ("spoof", ["live", "spoof"])
    pixels[:, 160:] = 128
    assert model.predict(pixels, boxes=[(40, 40, 175, 175), (105, 40, 175, 175)]).verdict == "no_face"


def test_a_distant_face_is_found_at_its_box_and_a_turned_one_declined(model, portrait):
    pixels = np.full((2160, 3840, 3), 128, np.uint8)
    pixels[1000:1224, 3000:3448] = scene(portrait, 1)
    (face,) = model.predict(pixels, boxes=[np.add(LEFT, (3000, 1000, 0, 0))]).faces
    assert face.verdict == "live" and face.box.centre == pytest.approx((3113, 1112), abs=10)
    turned = model.predict(scene(portrait, 1)[::-1], boxes=[(66, 60, 92, 116)])
    assert (turned.verdict, "upside down" in turned.reason) == ("no_face", True)


def test_boxes_spare_the_search_for_distant_faces(model, portrait, monkeypatch):
    ran, detect = [], BlazeFace.detect
    monkeypatch.setattr(BlazeFace, "detect", lambda self, *rest: ran.append(self) or detect(self, *rest))
    assert model.predict(scene(portrait, 1), boxes=[LEFT])
    assert ran and FULL_RANGE not in ran


def test_bgr_gives_the_result_of_rgb_and_leaves_the_array_alone(model, portrait):
    rgb = scene(portrait, 1)
    bgr, opaque = rgb[..., ::-1].copy(), np.full((*rgb.shape[:2], 1), 255, np.uint8)
    bgr.setflags(write=False)
    for frame in (bgr, np.asfortranarray(bgr), np.dstack([bgr, opaque])):
        assert np.array_equal(rgb_pixels(frame, "BGR"), rgb)
        assert model.predict(frame, channels="bgr") == model.predict(rgb)
    assert np.array_equal(rgb_pixels(rgb[..., 0], "bgr")[..., 2], rgb[..., 0])


def test_what_would_give_a_wrong_result_is_refused(model, portrait):
    pixels = scene(portrait, 1)
    for source in (encode_picture(pixels, "PNG"), Image.fromarray(pixels)):
        assert model.predict(source, boxes=[LEFT], channels="RGB")
        with pytest.raises(UsageError, match="is for arrays"):
            model.predict(source, channels="bgr")
    first, *rest = map(Image.fromarray, frames := lifelike([pixels] * 3))
    first.save(animation := io.BytesIO(), "PNG", save_all=True, append_images=rest, duration=200)
    for moving in (encode_video(frames), animation.getvalue()):
        with pytest.raises(UsageError, match="boxes are for one picture"):
            model.predict(moving, boxes=[LEFT])
    for channels in ("gbr", None, 3):
        with pytest.raises(UsageError, match="'rgb' or 'bgr'"):
            model.predict(pixels, channels=channels)


def test_boxes_come_in_any_container_of_numbers():
    for given in ([LEFT], (list(LEFT),), [np.array(LEFT)], np.uint8([LEFT]), np.float16([LEFT])):
        assert checked_boxes(given) == [LEFT]
    assert [checked_boxes(none) for none in ([], (), np.empty((0, 4)), np.empty((0, 15)))] == [[]] * 4


@pytest.mark.parametrize(
    "boxes",
    [
        LEFT,
        [LEFT, (1, 2, 3)],
        np.ones((2, 15)),
        [[]],
        [(0, 0, -5, 5)],
        [(0, np.nan, 5, 5)],
        [(0, 0, 1e300, 5)],
        [("0", "0", "5", "5")],
        [None],
        "boxes",
        7,
        [LEFT] * 257,
        [(0.3, 0.1, 0.2, 0.25)],
    ],
)
def test_wrong_boxes_get_one_line(boxes):
    with pytest.raises(UsageError, match="boxes") as caught:
        checked_boxes(boxes)
    assert len(str(caught.value).splitlines()) == 1
