"""The models that come with the package, and what users first do with them."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

import iadg
from iadg.errors import UsageError
from iadg.evaluation import evaluate
from iadg.faces import Patch, crop, find_faces
from iadg.media import sample_frames
from iadg.simulation import ATTACKS, attack_scene, held_up, photographed


@pytest.fixture(scope="module")
def model():
    return iadg.load()


@pytest.fixture(scope="module", params=["default", "open"])
def either(request, model):
    return model if request.param == "default" else iadg.load(request.param)


def test_they_are_small_and_carry_their_terms_and_sources(either):
    datasets, terms = set(either.info.provenance["trained_on"]["datasets"]), either.info.terms
    assert either.path.stat().st_size <= 25e6
    assert "HaGRID" in terms
    if either.info.name == "open":
        assert (datasets, "research" in terms) == ({"home", "portraits"}, False)
    else:
        assert (len(datasets), "studio" in datasets, "research and evaluation only" in terms) == (
            9,
            False,
            True,
        )


def test_a_file_of_the_same_name_wins(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tiny_model, "open")
    assert iadg.load("open").info.name == "brightness"


def test_the_portrait_is_live_and_a_print_or_screen_of_it_is_a_spoof(either, portrait, rng):
    frame = Patch(portrait, find_faces(portrait)[0])
    assert either.predict(portrait).verdict == "live"
    for kind in ATTACKS:
        assert either.predict(held_up(frame, frame, kind, rng).pixels).verdict == "spoof"


def test_behind_a_background_filter_an_attack_fails_and_a_person_is_no_spoof(either, shared):
    def verdicts(pattern):
        for file in sorted((shared / "data").glob(pattern))[::8]:
            picture = Image.open(file).convert("RGB")
            x, y, side, _ = find_faces(np.asarray(picture))[0]
            person = Image.new("L", picture.size)
            for shape in ((-0.1, -0.5, 1.1, 1.1), (-0.7, 0.95, 1.7, 4)):
                ImageDraw.Draw(person).ellipse((side * np.array(shape) + (x, y, x, y)).tolist(), 255)
            yield either.predict(Image.composite(picture, Image.new("RGB", picture.size, "white"), person))

    assert not any(verdicts("phone/spoof/spoof001/*.jpg"))
    for result in verdicts("tv/live/live001/*.jpg"):
        assert result or (result.verdict, "background_filter" in result.hints) == ("no_face", True)


def test_attacks_made_from_the_portrait_are_refused(either, portrait, rng):
    person, rule = Patch.cut(portrait, find_faces(portrait)[0]), either.info.crop
    scenes = [photographed(attack_scene(person, person, kind, [rule], rng), rng) for kind in ATTACKS * 20]
    assert (
        either.score_crops(np.stack([crop(s, rule) for s in scenes])) >= either.info.threshold
    ).mean() < 0.15


def test_what_is_no_face_scores_low(either, rng):
    shape = either.info.crop.shape
    flat = [np.full(shape, level, np.uint8) for level in (0, 128, 255)]
    things = [np.asarray(Image.fromarray(thing()).resize(shape[:2])) for thing in (data.coffee, data.chelsea)]
    assert either.score_crops(np.stack([*flat, rng.integers(0, 256, shape, np.uint8)])).max() < 0.2
    assert either.score_crops(np.stack(things)).max() < either.info.threshold


def test_clips_from_a_camera_that_they_never_saw(either, shared):
    live, spoof = (either.predict(shared / "data/clips" / name) for name in ("live.mov", "spoof.mp4"))
    assert (live.verdict, spoof.verdict) == ("live", "spoof")
    assert (bool(live), bool(spoof), bool(either.predict(b"junk"))) == (True, False, False)


def test_brightness_and_face_size_are_no_shortcuts(model, shared):
    frames = [Image.fromarray(frame.pixels) for frame in sample_frames(shared / "data/clips/live.mov", 12)]
    frames = [frame for frame in frames if model.predict(frame).faces]
    changes = (
        lambda frame: frame,
        lambda frame: frame.point(lambda level: 0.35 * level),
        lambda frame: frame.point(lambda level: 1.5 * level),
        lambda frame: frame.reduce(2),
        lambda frame: frame.resize((3 * frame.width, 3 * frame.height)),
    )
    plain, *changed = (np.mean([model.predict(change(f)).score or 0 for f in frames]) for change in changes)
    assert min(changed) > max(0.6, plain - 0.12)


def test_as_predict_gives_the_scores_of_predict(model, shared, tmp_path):
    rows = "".join(f"{shared}/data/clips/{name},{name.split('.')[0]}\n" for name in ("live.mov", "spoof.mp4"))
    (tmp_path / "clips.csv").write_text(f"path,label\n{rows}")
    evaluate(tmp_path / "clips.csv", tmp_path / "out", as_predict=True)
    for line in (tmp_path / "out/scores.csv").read_text().splitlines()[1:]:
        path, *_, score = line.split(",")
        assert float(score) == pytest.approx(model.predict(path).score)


def test_the_command_needs_no_model_and_reads_avif(run_cli, tmp_path, portrait, model):
    Image.fromarray(portrait).save(tmp_path / "me.avif", quality=95, speed=10)
    result = json.loads(run_cli("predict", tmp_path, "--json").stdout)
    assert result["score"] == pytest.approx(model.predict(portrait).score, abs=0.1)
    assert run_cli("--version").stdout.startswith("iadg 0.")


def test_a_file_open_as_text_is_refused(model):
    with pytest.raises(UsageError, match="open as text"):
        model.predict(io.StringIO("x"))
