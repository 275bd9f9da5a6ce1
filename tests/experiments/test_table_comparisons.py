"""Folds, paired differences, extra data and finished models."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image
from scipy import stats

import iadg
from iadg.datasets import open_data
from iadg.datasets.guards import fingerprint
from iadg.errors import UsageError
from iadg.evaluation.scoring import pairs_of
from iadg.experiments.benchmarking import ablate, benchmark
from iadg.experiments.tables.differences import Difference, paired_difference
from iadg.inference.modelfile import write_model


def names(datasets):
    return {data.name for data in datasets}


def test_a_fold_is_one_run_with_a_domain_and_a_column_for_each_camera(cameras, tmp_path, executed):
    table = benchmark(cameras, tmp_path, "shortcuts", folds=2, seeds=2)
    assert table.columns == [*(camera.name for camera in cameras), "Mean"]
    assert len(executed) == 4
    for run in executed:
        assert (len(run.trial.sources), len(run.trial.targets)) == (2, 2)
        assert len(names(run.trial.sources + run.trial.targets)) == 4

    first = executed[0].trial
    alone = benchmark(cameras, tmp_path, "shortcuts", sources=names(first.sources), targets=first.columns[1])
    cells = table.sections[0].rows[0].cells[table.columns.index(first.columns[1])]
    assert alone.sections[0].rows[0].cells[0]["auc"].mean == cells["auc"].values[0]
    benchmark(cameras[::-1], tmp_path, "shortcuts", folds=2, seeds=2)
    assert len(executed) == 5


def test_differences_are_paired_and_reach_every_format(cameras, tmp_path):
    table = benchmark(
        cameras, tmp_path, ["shortcuts", "lbp"], folds=2, seeds=2, reference="LBP", level="frame"
    )
    ours, theirs = (row.cells[-1]["hter"] for row in table.sections[0].rows)
    low, high = stats.ttest_rel(ours.values, theirs.values).confidence_interval()
    expected = pytest.approx([ours.mean - theirs.mean, low, high])
    assert low < high
    assert theirs.difference is None

    stem = tmp_path / "leave-one-out"
    stored = json.loads(stem.with_suffix(".json").read_text())["sections"][0]["rows"][0]
    assert list(stored["cells"][-1]["hter"]["difference"].values()) == expected
    with stem.with_suffix(".csv").open(encoding="utf-8") as file:
        line = next(line for line in csv.DictReader(file) if line["column"] == "Mean")
    assert [float(line[key]) for key in ("difference", "low", "high")] == expected
    assert stored["against"] == line["against"] == "lbp"
    for suffix in (".md", ".tex", ".html"):
        assert f"({100 * low:+.2f}, {100 * high:+.2f})" in stem.with_suffix(suffix).read_text("utf-8")


def test_the_interval_covers_the_truth_when_a_seeds_folds_move_together(rng):
    draws = 0.02 + rng.normal(0, 0.05, (400, 3, 1)) + rng.normal(0, 0.01, (400, 3, 4))
    found = [paired_difference(draw.ravel(), np.zeros(12), seeds=3) for draw in draws]
    assert np.mean([one.low <= 0.02 <= one.high for one in found]) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("seeds", [1, 2])
def test_there_is_no_interval_where_the_seeds_do_not_differ(seeds):
    assert paired_difference([0.5, 0.5], [0.25, 0.25], seeds) == Difference(0.25)


def test_the_rows_that_ablations_are_set_against(cameras, tmp_path, monkeypatch):
    monkeypatch.setattr("iadg.experiments.runs.grid.work_through", lambda *_: (run for run in ()))

    def references(**options):
        tables = ablate(cameras[:2], tmp_path, [3, 7], **options)
        return [[row.against for row in table.sections[0].rows] for table in tables]

    assert references() == [[None, "Baseline", "DKG", "DKG + CSA"], ["DKG", "DKG", None]]
    assert references(reference="baseline") == [[None, *["Baseline"] * 3], ["DKG", "DKG", None]]


def test_scoring_the_target_once_changes_no_deployable_figure(cameras, tmp_path, tiny, executed):
    def table(out, **options):
        return benchmark(cameras[:2], tmp_path / out, "binary", tiny, targets="phone", **options)

    (quick,) = table("a", deployable_only=True).sections
    assert "target1" not in (executed[0].folder / "log.jsonl").read_text()
    assert table("b").sections[0] == quick
    assert table("b", deployable_only=True).sections == [quick]
    assert len(executed) == 2


def test_extra_data_is_always_a_source_and_never_a_target(cameras, tmp_path, executed):
    shutil.copytree(cameras[2] / "live", tmp_path / "people/live")
    table = benchmark(cameras[:2], tmp_path / "out", "shortcuts", extra=tmp_path / "people")
    assert table.columns == ["webcam", "phone", "Mean"]
    assert [names(run.trial.sources) for run in executed] == [{"phone", "people"}, {"webcam", "people"}]


def test_a_finished_model_has_predicts_figures(cameras, tiny_model, tmp_path):
    target = shutil.copytree(cameras[1], tmp_path / "dark")
    Image.new("RGB", (256, 256)).save(target / "live/clip00/0.jpg")
    model = iadg.load(tiny_model)
    live, spoof = (
        np.array([model.predict(path, "largest").verdict for path in target.glob(f"{label}/*/*.jpg")])
        for label in ("live", "spoof")
    )
    table = benchmark(target, tmp_path / "out", models=tiny_model, as_predict=True, face="largest")
    (cells,) = table.sections[0].rows[0].cells
    assert "no_face" in live
    assert cells["bpcer"].mean == pytest.approx(np.mean(live != "live"))
    assert cells["hter"].mean == pytest.approx((np.mean(live != "live") + np.mean(spoof == "live")) / 2)


def test_a_models_result_is_not_reused_for_another_room(cameras, tiny_model, tmp_path, run_cli, executed):
    for room in (["--room", 0], ["--room", 4], [], ["--room", 4]):  # this model's own is 0
        done = run_cli("benchmark", cameras[0], "--out", tmp_path, "--model", tiny_model, *room)
        assert ("under 4 face widths" in done.stdout) == (4 in room), done.output
    assert [run.method.room for run in executed] == [0, 4]
    # These pictures show under 4 face widths, so that limit rejects every face.
    unlimited, limited = (run.load()["targets"][0]["frame"]["deployable"] for run in executed)
    assert (limited["bpcer"], limited["far"]) == (1, 0) != (unlimited["bpcer"], unlimited["far"])


def test_live_faces_alone_train_one_run_a_row_for_all_targets(cameras, tiny, tmp_path, executed):
    people = shutil.copytree(cameras[0] / "live", tmp_path / "people/live").parent
    settings = tiny | {"epochs": 1, "simulate": 1}
    (table,) = ablate([people, *cameras[1:]], tmp_path / "out", 3, "narrow", settings, sources=[people])
    assert table.columns == [*(camera.name for camera in cameras[1:]), "Mean"]
    assert [(names(run.trial.sources), len(run.trial.targets)) for run in executed] == 4 * [({"people"}, 3)]
    assert all(run.load()["val_auc"] is not None for run in executed)


def test_a_model_is_judged_once_and_marked_where_it_was_trained(cameras, tiny_model, tmp_path, executed):
    known = {"trained_on": fingerprint(pairs_of([open_data(cameras[0])]))}
    info = replace(iadg.load(tiny_model).info, provenance=known)
    write_model(onnx.load(tiny_model).SerializeToString(), info, path := tmp_path / "model.onnx")
    table = benchmark(cameras[:2], tmp_path / "out", "shortcuts", models=path, seeds=2)
    cells = [column["hter"] for column in table.sections[0].rows[1].cells]
    assert [(cell.seen, cell.spread) for cell in cells] == [(True, None), (False, None), (True, None)]
    assert any(note.startswith("‡") and "16 of the 16 files of webcam" in note for note in table.notes)
    assert len(executed) == 2 * 2 + 2

    renamed = shutil.copytree(cameras[1], tmp_path / "cut/webcam")
    table = benchmark(renamed, tmp_path / "out", models=path)
    assert table.sections[0].rows[0].cells[0]["hter"].seen
    assert len(executed) == 2 * 2 + 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 3}, "number of targets, which is 2"),
        ({"folds": 1}, "none is left to train on"),
        ({"folds": 2, "sources": ["phone"]}, "drop it or --source"),
        ({"reference": "lbp"}, "none of the rows: paper"),
        ({"as_predict": True}, "finished models alone"),
        ({"face": "all"}, "needs --as-predict"),
        ({"models": "open", "folds": 2}, "not trained"),
        ({"scheduler": "tcp://127.0.0.1:1", "jobs": 2}, "drop --jobs"),
    ],
)
def test_wrong_requests_are_named(cameras, tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        benchmark(cameras[:2], tmp_path, **arguments)
