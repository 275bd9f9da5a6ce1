import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx

import iadg
from iadg.datasets import prepare
from iadg.errors import UsageError
from iadg.evaluation import calibrate, choose_threshold, evaluate, refuse_calibrated
from iadg.inference import Model
from iadg.metrics import Scores
from iadg.metrics.thresholds import clips_needed, threshold_for, unseen_rate

DIM = {"live/a.bmp": 0.6, "live/b.bmp": 0.55, "spoof/print/c.bmp": 0.35, "spoof/replay/d.bmp": 0.4}
tied = st.lists(st.integers(0, 10).map(lambda n: n / 10), min_size=1, max_size=12).map(np.array)


@given(tied, tied, tied, st.sampled_from([0, 0.1, 0.25, 0.5]))
def test_the_threshold_meets_the_rate_at_the_least_cost(live, prints, replays, rate):
    types = [None] * len(live) + ["print"] * len(prints) + ["replay"] * len(replays)
    threshold = threshold_for(Scores.of([*live, *prints, *replays], types), rate)

    def meets(at):
        return max(np.mean(prints >= at), np.mean(replays >= at)) <= rate

    assert meets(threshold) and threshold < 1.001
    assert np.sum(live >= threshold) == max(np.sum(live >= at) for at in [*live, 2] if meets(at))


def test_the_threshold_sits_in_the_middle_of_a_gap():
    scores = Scores.of([0.9, 0.8, 0.1, 0.2, 0.4], [None, None, "print", "print", "print"])
    assert threshold_for(scores, 0) == threshold_for(scores, 0.5) == approx(0.6)


def test_binomial_bounds():
    assert (clips_needed(0.05), clips_needed(0.01)) == (59, 299)
    assert unseen_rate(10) == approx(0.2589, abs=1e-4)


def test_predict_agrees_with_the_calibrated_model(recordings, tiny_model, tmp_path, run_cli):
    data, out = recordings(DIM), tmp_path / "mine.onnx"
    result = run_cli("calibrate", data, "--out", out, "--model", tiny_model, "--apcer", 0.01)
    assert result.exit_code == 0
    assert ["BPCER", "100.00%", "0.00%"] in [line.split() for line in result.stdout.splitlines()]
    assert "too small" in result.stderr and "299 clips" in result.stderr
    model = iadg.load(out)
    results = [model.predict(data / name) for name in DIM]
    assert [found.verdict for found in results] == ["live", "live", "spoof", "spoof"]
    assert model.info.threshold == approx((results[1].score + results[3].score) / 2)
    assert model.info.threshold_source == "calibrated at APCER 1% on data"
    assert model.info.terms == "For tests only."
    assert "calibrated on 4 of the 4 files" in evaluate(data, tmp_path / "out", out)["notes"][0]


def test_the_face_rule_is_that_of_predict(recordings, tiny_model, portrait):
    data, model = recordings({"live/a.bmp": 1, "spoof/b.bmp": 0.35}), iadg.load(tiny_model)
    head = Image.fromarray(portrait[:256, 96:352])
    both = Image.new("RGB", (456, 256))
    both.paste(head)
    both.paste(head.resize((200, 200)).point(lambda value: value * 0.6), (256, 0))
    both.save(data / "live/a.bmp")
    thresholds = {
        face: choose_threshold(model, data, face=face).info.threshold for face in ("all", "largest")
    }
    assert thresholds["all"] < thresholds["largest"]
    for face, threshold in thresholds.items():
        assert threshold == approx(np.mean([model.predict(path, face).score for path in data.rglob("*.bmp")]))


def test_the_video_rule_is_that_of_predict(recordings, tiny_model, portrait):
    data, model = recordings({"live/a.bmp": 1, "spoof/b.bmp": 0.35}), iadg.load(tiny_model)
    video = data / "spoof/partly.mp4"
    with av.open(video, "w") as file:
        stream = file.add_stream("mpeg4", rate=5, width=256, height=256)
        for shift, brightness in enumerate([0.9] * 10 + [0.5] * 10):
            pixels = (portrait[:256, 96 + shift : 352 + shift] * brightness).astype("uint8")
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        file.mux(stream.encode())
    ends = [model.predict(path).score for path in (video, data / "live/a.bmp")]
    assert choose_threshold(model, data, 0).info.threshold == approx(np.mean(ends))


def test_frames_of_one_clip_count_once(recordings, tiny_model):
    def notes(name):
        data = recordings({"live/a.bmp": 1, **{name.format(n): 0.4 for n in range(5)}}, str(len(name)))
        return " ".join(choose_threshold(iadg.load(tiny_model), data, 0.5).notes)

    assert "too small" in notes("spoof/clip/{}.bmp")
    assert "too small" not in notes("spoof/{}.bmp")


@pytest.mark.parametrize(
    ("splits", "used"), [(("train", "val", "test"), "val"), (("train", "test"), "train"), (("test",), "test")]
)
def test_the_test_split_is_the_last_resort(recordings, tiny_model, splits, used):
    live = {f"{split}/live/a.bmp": 1 if split == used else 0.6 for split in splits}
    data = recordings(live | {f"{split}/spoof/b.bmp": 0.4 for split in splits})
    result = choose_threshold(iadg.load(tiny_model), data)
    assert (result.before["counts"]["live"]["rows"], result.before["bpcer"]) == (1, 0)


def test_a_prepared_folder_works_without_its_originals(recordings, tiny_model, tmp_path):
    data = recordings(DIM)
    prepare(data, tmp_path / "prepared")
    expected = calibrate(tmp_path / "prepared", tmp_path / "out.onnx", tiny_model)
    shutil.rmtree(data)
    result = calibrate(tmp_path / "prepared", tmp_path / "again.onnx", tiny_model)
    assert result.info == expected.info
    assert "originals" in result.notes[0] and "originals" not in expected.notes[0]


def test_an_unreadable_file_is_named_and_the_rest_go_on(recordings, tiny_model, tmp_path, run_cli):
    data = recordings(DIM)
    (data / "spoof/print/broken.jpg").write_text("not a picture")
    result = run_cli("calibrate", data, "--out", tmp_path / "out.onnx", "--model", tiny_model)
    assert result.exit_code == 1 and "broken.jpg" in result.stderr
    assert iadg.load(tmp_path / "out.onnx").info.threshold < 0.5


def test_refusals_write_nothing(recordings, tiny_model, tmp_path, run_cli):
    data, out = recordings({"live/a.bmp": 1, "spoof/dark.bmp": 0}), tmp_path / "out.onnx"
    command = ("calibrate", data, "--out", out, "--model", tiny_model)
    assert "no spoof file with a face" in run_cli(*command).stderr
    assert "0.05 for 5%" in run_cli(*command, "--apcer", 5).stderr
    assert not out.exists()
    out.write_text("mine")
    assert run_cli(*command).exit_code == 2
    assert out.read_text() == "mine"


def test_a_calibration_is_replaced_only_when_asked(recordings, tiny_model, tmp_path, run_cli):
    data, out = recordings(DIM), tmp_path / "mine.onnx"
    shutil.copy(tiny_model, out)
    refuse_calibrated(out)
    command = ("calibrate", data, "--out", out, "--apcer", 0.01, "--model")
    assert run_cli(*command, tiny_model).exit_code == 0
    out.chmod(0o640)
    first = out.read_bytes()
    for refused in ((*command, tiny_model), ("export", tmp_path, "--out", out)):
        result = run_cli(*refused)
        assert result.exit_code == 2 and "--overwrite" in result.stderr
    assert "holds a calibration" in run_cli("export", tmp_path, "--out", out, "--int8", data).stderr
    with pytest.raises(UsageError, match="move it elsewhere"):
        refuse_calibrated(out)
    assert out.read_bytes() == first
    assert run_cli(*command, out).exit_code == 0
    assert out.read_bytes() != first
    assert run_cli(*command, tiny_model, "--overwrite").exit_code == 0
    assert (out.read_bytes(), out.stat().st_mode & 0o777) == (first, 0o640)


def test_a_damaged_file_is_named_and_left_out(recordings, tiny_model, monkeypatch):
    data, predict = recordings(DIM), Model.predict

    def in_part(model, path, *args):
        return replace(predict(model, path, *args), warning="cut short" if path.endswith("d.bmp") else None)

    monkeypatch.setattr(Model, "predict", in_part)
    result = choose_threshold(iadg.load(tiny_model), data)
    assert result.unreadable == [
        {"path": str(data / "spoof/replay/d.bmp"), "reason": "left out as damaged (cut short)"}
    ]
    assert result.after["counts"]["spoof"] == {"rows": 2, "unscored": 1, "clips": 1}
