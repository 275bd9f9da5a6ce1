import csv
import itertools

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from iadg.faces import (
    Box,
    CropRule,
    Patch,
    crop,
    crop_depth,
    detect,
    find_faces,
    networks,
    pseudo_depth,
    select_faces,
    tiles,
)
from iadg.faces.blazeface import FULL_RANGE
from iadg.faces.mesh import fit_mesh
from iadg.media import read_picture
from iadg.runtime import core

# Read off the portrait.
NOSE, EYES = (224, 127), ((204, 101), (247, 104))


def holds(box, point):
    return box.x < point[0] < box.x + box.width and box.y < point[1] < box.y + box.height


def head(portrait, face_side):
    """A square with the face in its middle, twice as wide as the face."""
    return cv2.resize(portrait[32:220, 131:319], (2 * face_side,) * 2, interpolation=cv2.INTER_AREA)


def turned(picture, degrees):
    return np.asarray(Image.fromarray(picture).rotate(degrees, Image.Resampling.BILINEAR, expand=True))


def pasted(size, *parts):
    frame = np.full((size[1], size[0], 3), 120, np.uint8)
    for part, (x, y) in parts:
        frame[y : y + part.shape[0], x : x + part.shape[1]] = part
    return frame


def drawing():
    image = Image.new("RGB", (400, 400), "#6a8caf")
    pen = ImageDraw.Draw(image)
    pen.ellipse((50, 310, 350, 560), fill="#704040")
    pen.ellipse((108, 60, 292, 230), fill="#301c10")
    pen.ellipse((120, 90, 280, 305), fill="#dba985")
    for x in (167, 233):
        pen.ellipse((x - 17, 170, x + 17, 188), fill="white", outline="black", width=2)
        pen.ellipse((x - 8, 171, x + 8, 187), fill="#203040")
        pen.line((x - 20, 158, x + 20, 158), fill="#301c10", width=5)
    pen.line((200, 188, 190, 230, 210, 231), fill="#8a5a40", width=3)
    pen.ellipse((174, 254, 226, 270), fill="#a84848")
    return np.asarray(image)


def test_the_portraits_face_and_mesh(portrait):
    (box,) = find_faces(portrait)
    assert all(holds(box, point) for point in (NOSE, *EYES))
    assert 80 < box.side < 110
    points = fit_mesh(portrait, box)
    assert np.abs(points[points[:, 2].argmin(), :2] - NOSE).max() < 6
    assert np.abs(points[[33, 133], :2].mean(0) - EYES[0]).max() < 4


def test_depth_peaks_at_the_nose_and_is_zero_off_the_face(portrait):
    patch = Patch.cut(portrait, box := find_faces(portrait)[0])
    depth = crop_depth(pseudo_depth(patch), patch, 2.0, 64)
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    peak = box.centre + (np.array([column, row]) + 0.5 - 32) * (2 * box.side / 64)
    assert np.abs(peak - NOSE).max() < 9
    assert depth.max() > 240
    assert not depth[:8].any()
    assert 0.12 < (depth > 0).mean() < 0.35


def test_a_tight_crop_a_face_at_the_border_and_a_huge_photo(portrait):
    for picture in (portrait[70:185, 168:283], portrait[70:, 190:], cv2.resize(portrait, (6000, 6000))):
        assert len(select_faces(picture, "largest")[0]) == 1


def test_all_includes_a_distant_face_and_largest_does_not(portrait):
    frame = np.full((720, 1280, 3), 120, np.uint8)
    frame[:, :720] = cv2.resize(portrait[20:300, 90:370], (720, 720))
    frame[300:500, 1000:1200] = cv2.resize(portrait[:256, 96:352], (200, 200))
    everyone, _ = select_faces(frame, "all")
    assert [box.x > 1000 for box in everyone] == [False, True]
    assert select_faces(frame, "largest")[0] == everyone[:1]


def test_a_small_face_is_not_judged(portrait):
    boxes, reason = select_faces(cv2.resize(portrait, (190, 190), interpolation=cv2.INTER_AREA), "all")
    assert (boxes, "too small" in reason) == ([], True)


def test_blank_noisy_and_faceless_pictures_have_no_face(portrait, rng):
    pictures = [np.full((size, 300, 3), level, np.uint8) for size in (1, 200) for level in (0, 128, 255)]
    for grain in range(2, 200, 3):
        noise = rng.integers(0, 256, (grain, grain, 3), np.uint8)
        pictures.append(cv2.resize(noise, (320, 240), interpolation=cv2.INTER_CUBIC))
    for picture in [*pictures, portrait[230:], portrait[:, 300:]]:
        assert select_faces(picture, "all") == ([], "no face found")


@pytest.mark.parametrize("rule", ["all", "largest"])
@pytest.mark.parametrize(
    ("size", "side", "corner"),
    [((3840, 480), 77, (0, 0)), ((4032, 3024), 81, (3870, 2862)), ((1920, 1080), 54, (500, 480)),
     ((1280, 720), 54, (40, 600))],
)  # fmt: skip
def test_a_face_is_found_down_to_a_fiftieth_of_the_frame(portrait, size, side, corner, rule):
    (box,), reason = select_faces(pasted(size, (head(portrait, side), corner)), rule)
    assert reason is None
    assert np.abs(np.subtract(box.centre, corner) - side).max() < 0.15 * side
    assert box.side == pytest.approx(side, rel=0.15)


def test_small_faces_are_found_once_wherever_the_seams_lie(portrait):
    corners = [(x, 20) for x in range(0, 3800, 190)]
    for shift in (0, 47):
        frame = pasted((4000, 200), *((head(portrait, 80), (x + shift, y)) for x, y in corners))
        assert len(select_faces(frame, "all")[0]) == len(corners)


def test_a_small_print_beside_a_large_face_is_judged(portrait):
    frame = pasted((4032, 3024), (head(portrait, 1000), (1000, 500)), (head(portrait, 81), (0, 0)))
    everyone, _ = select_faces(frame, "all")
    assert [box.x < 100 for box in everyone] == [False, True]
    assert select_faces(frame, "largest")[0] == everyone[:1]


@pytest.mark.parametrize(
    ("size", "rule", "most"),
    [((640, 480), "all", 0), ((1280, 720), "all", 1), ((4000, 3000), "all", 5), ((1280, 720), "largest", 0)],
)
def test_a_frame_takes_few_tiles(portrait, monkeypatch, size, rule, most):
    calls = []
    monkeypatch.setattr(tiles, "detector", lambda *given: calls.append(given) or networks.detector(*given))
    assert len(select_faces(pasted(size, (head(portrait, 170), (100, 100))), rule)[0]) == 1
    assert len(calls) <= most


@pytest.mark.parametrize("degrees", [-40, -20, 20, 40])
def test_a_tilted_head_is_judged(portrait, degrees):
    boxes, reason = select_faces(turned(portrait[:300, 75:375], degrees), "all")
    assert (len(boxes), reason) == (1, None)


@pytest.mark.parametrize("degrees", range(60, 301, 30))
@pytest.mark.parametrize("rule", ["all", "largest"])
def test_a_turned_face_is_declined(portrait, degrees, rule):
    for picture in (portrait[:300, 75:375], portrait[70:185, 168:283]):
        boxes, reason = select_faces(turned(picture, degrees), rule)
        assert (boxes, "upright" in reason) == ([], True)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_print_beside_an_upright_face_is_reported(portrait, degrees):
    frame = pasted(
        (640, 480), (head(portrait, 170), (0, 70)), (turned(head(portrait, 90), degrees), (420, 90))
    )
    (box,), reason = select_faces(frame, "all")
    assert (box.x < 340, "upright" in reason) == (True, True)
    assert select_faces(frame, "largest") == ([box], None)


def test_a_drawing_is_declined_also_after_compression():
    for picture in (drawing(), cv2.imdecode(cv2.imencode(".jpg", drawing())[1], cv2.IMREAD_COLOR)):
        assert select_faces(picture, "all") == ([], "a face is a drawing, not a photograph")


def test_a_cat_is_no_face():
    for border in (0, 100, 400):
        cat = np.pad(skimage.data.chelsea(), ((border,), (border,), (0,)), "edge")
        assert select_faces(cat, "all") == ([], "no face found")


def test_real_faces_are_judged_in_everyday_conditions(portrait):
    frame = head(portrait, 150)
    mask = np.array([(80, 150), (150, 135), (220, 150), (205, 205), (150, 232), (95, 205)], np.int32)
    conditions = {
        "dim": frame // 8,
        "burnt out": cv2.convertScaleAbs(frame, alpha=1.6),
        "grey": frame[..., [1, 1, 1]],
        "blurred": cv2.GaussianBlur(frame, (0, 0), 5),
        "compressed": cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 5])[1], 1),
        "masked": cv2.fillPoly(frame.copy(), [mask], (150, 195, 225)),
        "bare": frame[75:225, 75:225],
        "half profile": cv2.resize(np.dstack([skimage.data.camera()[40:260, 130:350]] * 3), (440, 440)),
    }
    for name, picture in conditions.items():
        boxes, reason = select_faces(picture, "all")
        assert (len(boxes), reason) == (1, None), name


def test_a_crop_is_the_square_around_the_box_and_slides_at_a_border(rng):
    frame = rng.integers(0, 256, (300, 400, 3), np.uint8)
    rule = CropRule((2.0,), 100)
    assert np.array_equal(crop(Patch.cut(frame, Box(150, 100, 50, 50)), rule), frame[75:175, 125:225])
    assert np.array_equal(crop(Patch.cut(frame, Box(370, -10, 50, 50)), rule), frame[:100, 300:])


@given(
    st.tuples(st.integers(1, 700), st.integers(1, 700)),
    st.tuples(st.floats(-900, 900), st.floats(-900, 900), st.floats(1, 2000), st.floats(1, 2000)),
    st.lists(st.floats(1, 3), min_size=1, max_size=2),
)
def test_any_box_gives_a_whole_crop_without_padding(shape, box, scales):
    rule = CropRule(tuple(scales), 16)
    patch = Patch.cut(np.full((*shape, 3), 77, np.uint8), Box(*box))
    assert np.array_equal(crop(patch, rule), np.full(rule.shape, 77))
    assert (crop_depth(np.full(patch.depth_size[::-1], 9, np.uint8), patch, scales[0], 4) == 9).all()


@pytest.mark.parametrize("domain", ["nuaa", "phone", "selfie", "tv"])
def test_real_frames_agree_with_the_reference_squares(shared, domain):
    with (shared / "reference/peer_scores.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["domain"] == domain][::12]
    agreeing = 0
    for row in rows:
        x, y, side = (int(row[f"tight_{name}"]) for name in ("x", "y", "side"))
        boxes, _ = select_faces(read_picture(shared / "data" / domain / row["path"]), "largest")
        agreeing += bool(boxes) and np.abs(np.subtract(boxes[0].centre, (x, y)) - side / 2).max() < 0.2 * side
    assert agreeing >= 0.95 * len(rows)


def test_a_crowd_costs_no_more_second_looks_than_the_faces_asked_for(portrait, monkeypatch):
    crowd = [(head(portrait, 60), (x, y)) for x in range(0, 1200, 120) for y in range(0, 840, 120)]
    frame = pasted((1200, 840), *crowd, (head(portrait, 180), (360, 240)))
    assert len(detect.search(frame, everyone=True)) > 50
    looks, confirmed = [], detect.confirmed
    monkeypatch.setattr(detect, "confirmed", lambda *given: looks.append(1) or confirmed(*given))
    largest, _ = detect.search(frame, everyone=True, most=2)
    assert largest.box.centre == pytest.approx((540, 420), abs=25)
    assert largest.box.side == pytest.approx(180, rel=0.2)
    assert len(looks) <= 3


@pytest.mark.parametrize(
    "size", [(640, 480), (480, 640), (700, 700), (1280, 480), (720, 1280), (1920, 1080), (3000, 400)]
)
def test_a_second_face_that_can_be_judged_is_found_in_every_corner(portrait, size):
    width, height = size
    large = head(portrait, 110), (width // 2 - 110, height // 2 - 110)
    for x, y in itertools.product((0, width - 112), (0, height - 112)):
        _, small = select_faces(pasted(size, large, (head(portrait, 56), (x, y))), "all")[0]
        assert small.centre == pytest.approx((x + 56, y + 56), abs=14)


@pytest.mark.parametrize("side", [56, 110, 220, 330, 500])
def test_no_size_of_face_falls_between_the_reductions_of_a_long_frame(portrait, side):
    frame = pasted((5000, 1000), (head(portrait, 400), (0, 0)), (head(portrait, side), (2500 - side, 0)))
    assert sorted(round(box.centre[0] / 100) for box in find_faces(frame)) == [4, 25]


def test_the_full_range_detector_computes_what_its_file_does_at_any_size(portrait):
    picture = cv2.resize(portrait, (192, 192), interpolation=cv2.INTER_AREA)[None]
    path = networks._model_path(FULL_RANGE.file)
    original = core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    expected = original(picture / np.float32(127.5) - 1).to_tuple()
    for output, reference in zip(networks.detector(FULL_RANGE.file, None)(picture), expected, strict=True):
        assert np.allclose(output, reference, atol=0.01)
