import io
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from made_media import CODECS, encode_picture, encode_video, lifelike, numbered, quadrants, scene
from PIL import Image

import iadg
from iadg.errors import UsageError
from iadg.faces import Box, CropRule, Patch, crop
from iadg.faces.blazeface import Candidate
from iadg.faces.selection import Sighting
from iadg.inference.modelfile import ModelInfo, write_model
from iadg.media import Limits, MediaError, TooLargeError, read_pictures, sample_frames


@pytest.fixture(scope="module")
def model(tiny_model):
    return iadg.load(tiny_model)


@pytest.fixture(scope="module")
def video(portrait):
    """Each part is (frames, brightness on the left, brightness on the right)."""

    def make(*parts, rate=10):
        frames = [frame for count, *faces in parts for frame in [scene(portrait, *faces)] * count]
        return encode_video(lifelike(frames, rate), rate=rate)

    return make


def test_every_form_of_a_picture_gives_the_same_result(model, portrait, tmp_path):
    content = encode_picture(portrait, "JPEG")
    path = tmp_path / "misnamed.mp4"
    path.write_bytes(content)
    image = Image.open(io.BytesIO(content))
    first, *others = map(
        model.predict, (path, str(path), content, io.BytesIO(content), image, np.array(image))
    )
    assert first.verdict == "live"
    assert others == [first] * 5


def test_a_picture_scores_its_lowest_face(model, portrait):
    both = model.predict(scene(portrait, 1, 0.4))
    left, right = sorted(both.faces, key=lambda face: face.box.x)
    assert (left.verdict, right.verdict, both.verdict) == ("live", "spoof", "spoof")
    assert both.score == right.score


def test_largest_ignores_a_smaller_spoof(model, portrait):
    pixels = scene(portrait, 1)
    pixels[30:190, 260:420] = Image.fromarray(scene(portrait, 0.4)[:, :224]).resize((160, 160))
    assert model.predict(pixels).verdict == "spoof"
    assert model.predict(pixels, face="largest").verdict == "live"


def test_the_threshold_is_inclusive_and_moves_no_score(model, portrait, video, monkeypatch):
    for source in (portrait, video((6, 1), (6, 0.8))):
        score = model.predict(source).score
        for threshold, verdict in ((score, "live"), (np.nextafter(score, 1), "spoof")):
            monkeypatch.setattr(model, "info", replace(model.info, threshold=threshold))
            result = model.predict(source)
            assert (result.score, result.verdict) == (score, verdict)


def test_blank_noisy_and_tiny_pictures_have_no_face(model, portrait, rng):
    blank, noise = np.full((240, 320, 3), 200, np.uint8), rng.integers(0, 256, (240, 320, 3), np.uint8)
    for pixels in (blank, noise, blank[:1, :1], blank[:1], portrait[:256:4, 96:352:4]):
        result = model.predict(pixels)
        assert (result.verdict, result.score, result.faces) == ("no_face", None, ())
    assert "too small" in result.reason


def test_a_nan_score_is_an_error(model, portrait, video, monkeypatch):
    scores = itertools.cycle([0.9, np.nan])
    monkeypatch.setattr(model, "score_crops", lambda crops: np.array([next(scores) for _ in crops]))
    for source in (scene(portrait, 1, 1), video((10, 1), (2, 1, 1), (10, 1))):
        result = model.predict(source)
        assert (result.verdict, result.score) == ("error", None)
        json.dumps(result.to_dict(), allow_nan=False)


def test_bad_content_is_a_verdict_and_a_wrong_argument_raises(model, portrait, video):
    missing = model.predict("missing.jpg")
    assert (missing.verdict, missing.reason) == ("error", "missing.jpg: No such file or directory")
    assert model.predict(portrait, limits=Limits(pixels=100)).verdict == "error"
    with pytest.raises(TooLargeError):
        model.predict_or_raise(video((20, 1)), limits=Limits(seconds=1))
    with pytest.raises(UsageError, match="float64"):
        model.predict(portrait / 255)
    with pytest.raises(UsageError, match="biggest"):
        model.predict(portrait, face="biggest")


def test_threads_share_a_model(model, portrait):
    pictures = [scene(portrait, brightness) for brightness in np.linspace(0.4, 1, 12)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(model.predict, pictures)) == [model.predict(pixels) for pixels in pictures]


@pytest.mark.parametrize(
    ("parts", "verdict"),
    [
        pytest.param([(10, 1), (2, 0.4), (10, 1)], "live", id="a noisy moment"),
        pytest.param([(31, 1), (6, 0.4), (30, 1)], "spoof", id="replaced in place"),
        pytest.param([(20, None), (2, 1), (20, None)], "no_face", id="a glimpse"),
        pytest.param([(4, 1)], "live", id="very short"),
        pytest.param([(1, 1)], "no_face", id="one frame"),
    ],
)
def test_video_verdicts(model, video, parts, verdict):
    assert model.predict(video(*parts)).verdict == verdict


def test_a_spoof_beside_a_live_face_is_found_with_its_time(model, video, tmp_path):
    (tmp_path / "clip").write_bytes(content := video((10, 1), (10, 1, 0.4), (10, 1)))
    result = model.predict(content)
    assert [(face.verdict, face.to_dict()["seconds"]) for face in result.faces] == [
        ("live", pytest.approx([0, 2.9], abs=0.11)),
        ("spoof", pytest.approx([1, 1.9], abs=0.11)),
    ]
    assert (result.verdict, result.score) == ("spoof", result.faces[1].score)
    assert model.predict(tmp_path / "clip") == result


def test_one_frame_that_stays_on_show_is_more_than_a_moment(model, video):
    assert model.predict(video((3, 1), (1, 0.4), (3, 1), rate=1)).verdict == "spoof"


def test_boxes_lie_inside_the_picture_and_crops_use_the_true_box(model, portrait, monkeypatch):
    box = Box(-20, -30, 300, 300)
    monkeypatch.setattr("iadg.inference.frame.sight_faces", lambda *_: [Sighting(Candidate(box, 1, 0))])
    pixels = portrait[:260]
    (face,) = model.predict(pixels).faces
    assert face.box == (0, 0, 280, 260)
    assert face.score == model.score_crops(crop(Patch.cut(pixels, box), model.info.crop)[None])[0]


def test_the_phone_beside_a_real_face_is_followed(model, shared):
    faces = model.predict(shared / "data/clips/spoof.mp4").faces
    assert [face.seconds[0] for face in faces[:2]] == [0, 0]
    assert max(face.seconds[1] for face in faces) > 5


def mangled(content, rng):
    content = np.frombuffer(content, np.uint8).copy()
    start, stop = np.sort(rng.integers(len(content), size=2))
    match rng.integers(4):
        case 0:
            content = content[:stop]
        case 1:
            content = np.delete(content, slice(start, stop))
        case 2:
            content[start : start + 40] = rng.choice([0, 255])
        case _:
            content[rng.integers(stop + 1, size=8)] = rng.integers(256, size=8)
    return content.tobytes()


@pytest.mark.filterwarnings("ignore:::PIL")
def test_mangled_files_give_frames_or_one_line(model, rng):
    pictures = [encode_picture(quadrants(), kind) for kind in ("JPEG", "PNG", "WEBP", "BMP", "TIFF")]
    pictures.append((Path(__file__).parents[1] / "media/turned_quadrants.heic").read_bytes())
    videos = [encode_video(numbered(15), *kind) for kind in CODECS]
    limits, refused = Limits(pixels=1_000_000, seconds=60), 0
    for number in range(1000):
        original = (pictures + videos)[number % (len(pictures) + len(videos))]
        content = mangled(original, rng)
        try:
            if original in pictures:
                frames = [frame.pixels for frame in read_pictures(content, limits)]
            else:
                frames = [frame.pixels for frame in sample_frames(content, 4, limits)]
            assert {(pixels.dtype.name, pixels.shape[2]) for pixels in frames} <= {("uint8", 3)}
            assert frames or model.predict(content).verdict == "error"
        except MediaError as error:
            assert len(str(error).splitlines()) == 1
            refused += 1
        if number % 20 == 0:
            assert model.predict(content, limits=limits).verdict in ("no_face", "error")
    assert 200 < refused < 800


@pytest.mark.parametrize(
    ("axes", "outcome"), [("1, 2, 3", "not a number from 0 to 1"), ("1, 2", "does not fit its own metadata")]
)
def test_a_graph_that_gives_no_score_is_never_live(tmp_path, portrait, run_cli, axes, outcome):
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        mean (uint8[N, 32, 32, 3] crops) => (score) {{
            pixels = Cast<to = 1>(crops)
            score = ReduceMean<axes = [{axes}], keepdims = 0>(pixels)
        }}""")
    write_model(graph.SerializeToString(), ModelInfo(CropRule((1.3,), 32), 0.5), tmp_path / "mean.onnx")
    Image.fromarray(portrait).save(tmp_path / "photo.png")
    result = run_cli("predict", tmp_path / "photo.png", "--model", tmp_path / "mean.onnx")
    assert (result.exit_code, outcome in result.stderr) == (1, True)
