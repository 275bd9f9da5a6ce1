"""Faces that are too close count as rejected, however the data is scored."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image

import iadg
from iadg.datasets import prepare
from iadg.errors import IadgError
from iadg.evaluation import calibrate, evaluate
from iadg.faces import CropRule
from iadg.inference.modelfile import write_model


@pytest.fixture(scope="module")
def wide_model(tiny_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "wide.onnx"
    info = replace(iadg.load(tiny_model).info, crop=CropRule((3.0,), 32, "scene"), room=1.8)
    write_model(tiny_model.read_bytes(), info, path)
    return path


@pytest.fixture
def data(recordings, portrait):
    """The network alone would accept all but spoof/far.bmp."""
    folder = recordings({"live/far.bmp": 1, "spoof/far.bmp": 0.4})
    for label, left in (("live", 158), ("spoof", 159)):
        Image.fromarray(portrait[50:186, left : left + 136]).save(folder / label / "close.bmp")
    return folder


@pytest.mark.parametrize("way", ["predict", "level", "all faces", "stored"])
def test_a_close_face_is_rejected_in_every_figure(data, wide_model, tmp_path, way):
    out, asked = (
        tmp_path / "out",
        {"level": {"level": "video"}, "all faces": {"level": "frame", "face": "all"}},
    )
    if way == "stored":
        prepare(data, tmp_path / "prepared")
        shutil.rmtree(data)
        data = tmp_path / "prepared"
    summary = evaluate(data, out, wide_model, **asked.get(way, {}))
    assert (summary["bpcer"], summary["far"], summary["tpr_at_fpr_1"]) == (0.5, 0, 0.5)
    assert summary["too_close"] == {"live": 1, "spoof": 1}
    assert "--room 0" in (out / "report.html").read_text("utf-8")
    (mistake,) = csv.DictReader((out / "mistakes.csv").read_text("utf-8").splitlines())
    assert (mistake["video"], mistake["verdict"]) == ("live/close.bmp", "no_face")
    assert "too close" in mistake["reason"]


def test_room_0_measures_the_network_alone(data, wide_model, tmp_path, run_cli):
    result = run_cli("evaluate", data, "--out", tmp_path / "out", "--model", wide_model, "--room", 0)
    summary = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (summary["bpcer"], summary["far"], summary["room"]) == (0, 0.5, 0)
    assert "Too close" not in result.stderr


def test_calibrate_keeps_the_room_and_learns_nothing_from_close_faces(data, wide_model, tmp_path, run_cli):
    result = calibrate(data, tmp_path / "mine.onnx", wide_model, apcer=0)
    mine = iadg.load(tmp_path / "mine.onnx")
    far = [mine.predict(data / label / "far.bmp").score for label in ("live", "spoof")]
    assert (mine.info.room, mine.info.threshold) == (1.8, pytest.approx(sum(far) / 2))
    assert (result.after["bpcer"], result.after["apcer"]) == (0.5, 0)

    (data / "spoof/far.bmp").unlink()
    with pytest.raises(IadgError, match="every spoof face is too close"):
        calibrate(data, tmp_path / "other.onnx", wide_model)
    run_cli("calibrate", data, "--out", tmp_path / "crops.onnx", "--model", wide_model, "--room", 0)
    assert iadg.load(tmp_path / "crops.onnx").info.room == 0
