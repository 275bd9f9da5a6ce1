import csv
import json
import re
import shutil
from dataclasses import replace

import pytest
from PIL import Image
from pytest import approx

import iadg
from iadg.datasets import open_data, prepare
from iadg.datasets.guards import fingerprint
from iadg.errors import IadgError
from iadg.evaluation import evaluate, report
from iadg.inference import Model
from iadg.inference.modelfile import write_model

SMALL = {"live/a.bmp": 1, "spoof/b.bmp": 0.4}
CLIPS = {
    **{f"live/l{n}/{frame}.bmp": 1 - n / 100 - frame / 50 for n in range(4) for frame in (0, 1)},
    **{f"spoof/print/p{n}/{frame}.bmp": 0.4 + n / 50 + frame / 100 for n in range(4) for frame in (0, 1)},
    "live/dim/0.bmp": 0.45,
    "live/dim/1.bmp": 0,
    "live/dark/0.bmp": 0,
    "spoof/replay/bright/0.bmp": 0.95,
}


def rows_of(out, name="scores.csv"):
    with (out / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("level", ["video", "frame"])
def test_metrics_reproduces_evaluate(recordings, tiny_model, tmp_path, run_cli, level):
    out = tmp_path / "out"
    assert (
        run_cli(
            "evaluate", recordings(CLIPS), "--out", out, "--model", tiny_model, "--level", level
        ).exit_code
        == 0
    )
    written = json.loads((out / "metrics.json").read_text())
    again = json.loads(run_cli("metrics", out / "scores.csv", "--threshold", 0.5, "--json").stdout)
    figures = written["levels"][level]
    assert figures["intervals"]
    assert {name: written[name] for name in figures} == {name: again[name] for name in figures} == figures
    assert written["levels"]["video"] == again["levels"]["video"]
    assert len(rows_of(out)) == {"video": 11, "frame": 20}[level]


def test_figures_scores_and_report(recordings, tiny_model, tmp_path):
    data, out = recordings(CLIPS), tmp_path / "out"
    summary = evaluate([data], out, tiny_model, "video", notes=["Simulated data."])
    assert (summary["apcer"], summary["bpcer"], summary["hter"], summary["bpnrr"]) == (1, 0.2, 0.2, 1 / 6)
    assert summary["end_to_end_hter"] == approx((2 / 6 + 1 / 5) / 2)
    assert summary["seen_in_training"] == []

    rows, model = {row["video"]: row for row in rows_of(out)}, iadg.load(tiny_model)
    frames = [model.predict(data / f"live/l1/{frame}.bmp").score for frame in (0, 1)]
    assert float(rows["live/l1"]["score"]) == sum(frames) / 2
    assert list(rows["live/dark"].values()) == [str(data / "live/dark/0.bmp"), "live/dark", "True", "", "nan"]

    report = (out / "report.html").read_text(encoding="utf-8")
    assert re.findall('alt="The face in (.*?)"', report) == ["spoof/replay/bright", "live/dim"]
    assert "Simulated data." in report and "holds pictures of faces" in report
    assert report.count("<svg") == 3
    assert not re.search(r'https?:|<script|src="(?!data:)', report)


def test_unreadable_files_fail_after_everything_is_written(recordings, tiny_model, tmp_path, run_cli):
    data = recordings(SMALL)
    (data / "live/broken.jpg").write_text("not a picture")
    result = run_cli("evaluate", data, "--out", tmp_path / "out", "--model", tiny_model)
    assert result.exit_code == 1 and "broken.jpg" in result.stderr
    assert [row["score"] for row in rows_of(tmp_path / "out") if "broken" in row["path"]] == ["nan"]
    assert "broken.jpg" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("brightness", "level", "bpcer"), [(1, [], 0), (0, [], 1), (0, ["--level=video"], None)]
)
def test_one_class(recordings, tiny_model, tmp_path, run_cli, brightness, level, bpcer):
    data = recordings({"live/a.bmp": brightness})
    assert run_cli("evaluate", data, "--out", tmp_path / "out", "--model", tiny_model, *level).exit_code == 0
    written = json.loads((tmp_path / "out/metrics.json").read_text(), parse_constant=pytest.fail)
    assert (written["bpcer"], written["auc"], written["apcer"]) == (bpcer, None, None)


def test_datasets_of_one_name_stay_apart(recordings, tiny_model, tmp_path, run_cli):
    good, bad = recordings(SMALL, "x/data"), recordings({"live/a.bmp": 0.4, "spoof/b.bmp": 1}, "y/data")
    summary = evaluate([good, bad], tmp_path / "out", tiny_model)
    assert {name: of["hter"] for name, of in summary["datasets"].items()} == {"data": 0, "data (2)": 1}
    assert [note[:20] for note in summary["notes"] if "swapped" in note] == ["The AUC on data (2) "]
    assert len({row["video"] for row in rows_of(tmp_path / "out")}) == 4
    assert run_cli("evaluate", good, good, "--out", tmp_path / "out", "--model", tiny_model).exit_code == 2


def test_the_test_split_is_the_default(recordings, tiny_model, tmp_path):
    data = recordings({"train/live/a.bmp": 0.4, "test/live/a.bmp": 1})
    bpcers = [evaluate(data, tmp_path / "o", tiny_model, split=s)["bpcer"] for s in (None, "train", "all")]
    assert bpcers == [0, 1, 0.5]


def test_training_data_is_named_everywhere(recordings, tiny_model, tmp_path, run_cli):
    data, out, trained = recordings(SMALL), tmp_path / "out", tmp_path / "trained.onnx"
    source = open_data(data)
    provenance = {"trained_on": fingerprint((source, sample) for sample in source.samples)}
    write_model(tiny_model.read_bytes(), replace(iadg.load(tiny_model).info, provenance=provenance), trained)
    prepare(data, tmp_path / "prepared")
    result = run_cli("evaluate", tmp_path / "prepared", "--out", out, "--model", trained)
    for text in (result.stderr, (out / "metrics.json").read_text(), (out / "report.html").read_text("utf-8")):
        assert "trained on 2 of the 2 files" in text


def test_names_stay_text(recordings, tiny_model, tmp_path):
    data = recordings({"a.bmp": 1})
    (data / "manifest.csv").write_text("path,label,video,attack\na.bmp,spoof,=<i>clip,@<script>x\n")
    evaluate(data, tmp_path / "out", tiny_model)
    (row,) = rows_of(tmp_path / "out")
    assert (row["video"], row["attack_type"]) == ("'=<i>clip", "'@<script>x")
    assert [row["video"] for row in rows_of(tmp_path / "out", "mistakes.csv")] == ["'=<i>clip"]
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;clip" in report and "<i>" not in report and "<script" not in report


def test_foreign_files_are_kept(recordings, tiny_model, tmp_path, run_cli):
    (tmp_path / "scores.csv").write_text("mine")
    assert run_cli("evaluate", recordings(SMALL), "--out", tmp_path, "--model", tiny_model).exit_code == 2
    assert (tmp_path / "scores.csv").read_text() == "mine"
    out = tmp_path / "out"
    command = ("evaluate", recordings(SMALL), "--out", out, "--model", tiny_model)
    assert run_cli(*command).exit_code == run_cli(*command).exit_code == 0
    (out / "mistakes.csv").write_text("mine")
    assert (run_cli(*command).exit_code, (out / "mistakes.csv").read_text()) == (2, "mine")


MIXED = {
    **{"live/a/0.bmp": 1, "live/a/1.bmp": 0.99, "live/a/2.bmp": 0.7, "live/a/3.bmp": 0, "live/b.bmp": 0},
    **{"spoof/c/0.bmp": 0.4, "spoof/c/1.bmp": 0.41, "spoof/c/2.bmp": 0.95, "spoof/d.bmp": 0},
}


@pytest.mark.parametrize("asked", [{}, {"as_predict": True}, {"as_predict": True, "level": "frame"}])
def test_the_rates_are_those_of_predict(recordings, tiny_model, tmp_path, run_cli, asked):
    data, out, model = recordings(MIXED), tmp_path / "out", iadg.load(tiny_model)
    verdicts = {str(data / name): model.predict(data / name).verdict for name in MIXED}
    wrong = {path: v for path, v in verdicts.items() if (v == "live") != path.startswith(str(data / "live"))}
    assert sorted(wrong.values()) == ["live", "no_face", "no_face", "spoof"]
    summary = evaluate(data, out, model, **asked)
    again = json.loads(
        run_cli("metrics", out / "scores.csv", "--threshold", 0.5, "--as-predict", "--json").stdout
    )
    for figures in (summary, *summary["levels"].values(), again):
        assert (figures["bpcer"], figures["apcer"], figures["bpnrr"]) == (3 / 5, 1 / 4, 2 / 5)
    assert {row["path"]: row["verdict"] for row in rows_of(out, "mistakes.csv")} == wrong
    page = (out / "report.html").read_text("utf-8")
    count = "4 mistakes: 3 of 5 live pictures not accepted, and 1 of 4 attack pictures accepted"
    assert page.count("<img") == 2 and page.index(count) < page.index("Live rejected")


def test_clips_are_averaged_only_if_the_user_or_a_protocol_asks(recordings, tiny_model, tmp_path, run_cli):
    def printed(data, *options):
        return run_cli("evaluate", data, "--out", tmp_path / "out", "--model", tiny_model, *options).stdout

    data = recordings({"spoof/c/0.bmp": 0.4, "spoof/c/1.bmp": 0.41, "spoof/c/2.bmp": 0.95})
    by_picture, by_clip = "1 of 3 attack pictures accepted", "0 mistakes: 0 of 1 attack clips accepted"
    assert f"1 mistake: {by_picture}" in printed(data)
    rows = [{"photo_path": str(path), "photo_label": 0} for path in data.rglob("*.bmp")]
    (listed := tmp_path / "list.json").write_text(json.dumps(rows))
    for text in (printed(data, "--level", "video"), printed(listed)):
        assert by_clip in text and f"One picture at a time: {by_picture}" in text
    assert f"1 mistake: {by_picture}" in printed(listed, "--as-predict")

    prepare(data, tmp_path / "prepared")
    shutil.rmtree(data)
    assert f"1 mistake: {by_picture}" in printed(tmp_path / "prepared")
    assert "originals of data are gone" in (tmp_path / "out/metrics.json").read_text()


@pytest.mark.parametrize("threshold", [0, 0.5])
@pytest.mark.parametrize("verdict", ["spoof", "no_face"])
def test_as_predict_goes_by_the_verdict(recordings, tiny_model, tmp_path, monkeypatch, verdict, threshold):
    predict = Model.predict
    monkeypatch.setattr(
        Model, "predict", lambda *args: replace(predict(*args), verdict=verdict, reason="why")
    )
    data, model = recordings({"live/a.bmp": 1, "spoof/b.bmp": 1}), iadg.load(tiny_model, threshold=threshold)
    summary = evaluate(data, tmp_path / "out", model, as_predict=True)
    assert (summary["bpcer"], summary["apcer"]) == (1, 0)
    (row,) = rows_of(tmp_path / "out", "mistakes.csv")
    assert (row["verdict"], row["reason"]) == (verdict, "why")


def test_as_predict_needs_the_originals(recordings, tiny_model, tmp_path):
    data = recordings(SMALL)
    prepare(data, tmp_path / "prepared")
    assert evaluate(tmp_path / "prepared", tmp_path / "out", tiny_model, as_predict=True)["hter"] == 0
    shutil.rmtree(data)
    with pytest.raises(IadgError, match="needs the original files"):
        evaluate(tmp_path / "prepared", tmp_path / "out", tiny_model, as_predict=True)


def test_face_and_threshold(recordings, tiny_model, tmp_path, portrait, run_cli):
    data, head = recordings({"live/a.bmp": 1}), Image.fromarray(portrait[:256, 96:352])
    both = Image.new("RGB", (456, 256))
    both.paste(head)
    both.paste(head.resize((200, 200)).point(lambda value: value * 0.6), (256, 0))
    both.save(data / "live/a.bmp")

    def bpcer(*options):
        assert (
            run_cli("evaluate", data, "--out", tmp_path / "o", "--model", tiny_model, *options).exit_code == 0
        )
        return json.loads((tmp_path / "o/metrics.json").read_text())["bpcer"]

    frames, largest = ("--level", "frame"), ("--face", "largest")
    assert (bpcer(*frames), bpcer(*frames, "--face", "all")) == (0, 1)
    assert (bpcer(), bpcer(*largest), bpcer(*largest, "--threshold", 0.999)) == (1, 0, 1)


@pytest.mark.parametrize(
    ("level", "wrong", "count"),
    [
        ("video", ["live/b.bmp"], "1 of 2 live clips not accepted, 1 of them without a score"),
        ("frame", ["spoof/c/2.bmp", "live/a/2.bmp", "live/a/3.bmp", "live/b.bmp"], "3 of 5 live pictures"),
    ],
)
def test_every_mistake_is_named(recordings, tiny_model, tmp_path, level, wrong, count):
    data, out = recordings(MIXED), tmp_path / "out"
    evaluate(data, out, tiny_model, level)
    assert [row["path"] for row in rows_of(out, "mistakes.csv")] == [str(data / name) for name in wrong]
    page = (out / "report.html").read_text("utf-8")
    text = " ".join(re.sub("<[^>]*>", "", page).split())
    assert [name for name in MIXED if str(data / name) in text] == sorted(wrong)
    assert count in text and 'href="mistakes.csv"' in page


def test_a_long_list_says_how_many_more_there_are(recordings, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_NAMED_A_CLASS", 1)
    evaluate(recordings(MIXED), tmp_path / "out", tiny_model, "frame")
    assert "The other 2 are in" in (tmp_path / "out/report.html").read_text("utf-8")
