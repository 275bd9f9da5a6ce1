import csv
import json
import shutil
from statistics import fmean, stdev

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from iadg.errors import IadgError, UsageError
from iadg.experiments.benchmarking import ablate, benchmark
from iadg.experiments.runs import execution
from iadg.training.loop.trainer import Trainer


@pytest.fixture
def data(cameras):
    return cameras[:3]


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_log(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def only_run(out):
    (folder,) = (out / "runs").iterdir()
    return folder


def test_the_deployable_figure_uses_the_sources_epoch_and_threshold(data, tmp_path, tiny):
    settings = tiny | {"epochs": 5, "lr": 0.01}
    table = benchmark(data, tmp_path, ["binary"], settings, targets=["kiosk"], level="frame")
    deployable, last, oracle = (section.rows[0].cells[0] for section in table.sections)
    log, rows = read_log(only_run(tmp_path)), read_csv(only_run(tmp_path) / "target1-scores.csv")
    chosen = max(log, key=lambda line: (line["val_auc"], -line["val_loss"]))
    scores = np.array([float(row["score"]) for row in rows])
    live, accepted = (
        np.array([row["is_bonafide"] == "True" for row in rows]),
        scores >= chosen["val_threshold"],
    )

    assert all(row["path"].startswith(str(data[2])) for row in rows)
    assert deployable["hter"].mean == pytest.approx((accepted[~live].mean() + 1 - accepted[live].mean()) / 2)
    assert deployable["auc"].mean == pytest.approx(roc_auc_score(live, scores))
    assert deployable["auc"].mean == pytest.approx(chosen["target1_frame_auc"])
    assert last["auc"].mean == log[-1]["target1_frame_auc"]
    assert oracle["auc"].mean == max(line["target1_frame_auc"] for line in log)


def test_the_target_decides_nothing(data, tmp_path, tiny):
    for target in ("phone", "kiosk"):
        benchmark(data, tmp_path / target, ["binary"], tiny, sources=["webcam"], targets=[target])
    first, second = (
        [(line["loss"], line["val_threshold"]) for line in read_log(only_run(tmp_path / target))]
        for target in ("phone", "kiosk")
    )
    assert first == second


def test_tables_and_commands_share_runs(data, tmp_path, executed, tiny):
    ablate(data, tmp_path, [3, 7], "paper", tiny, targets=["kiosk"])
    assert len(executed) == 6
    (tmp_path / "mine.yaml").write_text("base: baseline\n")
    recipes = ["paper", tmp_path / "mine.yaml"]
    table = benchmark(data[::-1], tmp_path, recipes, tiny, targets=["kiosk"], level="frame")
    assert len(executed) == 6
    assert [row.label for row in table.sections[0].rows if row.cells[0]] == ["paper", "mine"]


def test_changed_data_or_settings_are_run_again_and_moved_data_is_not(data, tmp_path, executed):
    def runs_after(datasets, **overrides):
        benchmark(datasets, tmp_path / "out", ["shortcuts"], overrides, targets=[datasets[-1]])
        return len(executed)

    moved = [shutil.copytree(folder, tmp_path / folder.name) for folder in data[:2]]
    assert [runs_after(data[:2]), runs_after(moved), runs_after(moved, val_fraction=0.5)] == [1, 1, 2]
    for count, folder in enumerate(moved, 3):
        shutil.copy(data[2] / "live/clip00/0.jpg", folder / "live/clip00/0.jpg")
        assert runs_after(moved) == count


def test_an_interrupted_run_resumes_to_the_same_result(data, tmp_path, monkeypatch, tiny):
    def run(out):
        return benchmark(data, tmp_path / out, ["paper"], tiny, targets=["kiosk"])

    whole, epochs, train_epoch = run("whole"), [], Trainer.train_epoch

    def stop_once(trainer, batches, number):
        epochs.append(number)
        if epochs == [1, 2]:
            raise KeyboardInterrupt
        return train_epoch(trainer, batches, number)

    monkeypatch.setattr(Trainer, "train_epoch", stop_once)
    with pytest.raises(KeyboardInterrupt):
        run("stopped")
    assert run("stopped") == whole
    assert epochs == [1, 2, 2]


def test_a_stopped_job_leaves_tables_of_its_whole_seeds(data, tmp_path, monkeypatch):
    execute = execution.execute

    def stop_in_second_seed(run, *rest):
        if (run.method.name, run.method.seed) == ("lbp", 1):
            raise KeyboardInterrupt
        return execute(run, *rest)

    monkeypatch.setattr(execution, "execute", stop_in_second_seed)
    with pytest.raises(KeyboardInterrupt):
        benchmark(data[:2], tmp_path, ["shortcuts", "lbp"], seeds=3)
    rows = read_csv(tmp_path / "leave-one-out.csv")
    assert len(rows) == 2 * 3 * 3 * 2
    assert {row["runs"] for row in rows} == {"1"}
    assert "from 1 of 3 seeds" in (tmp_path / "leave-one-out.md").read_text("utf-8")


def test_the_mean_column_spreads_over_seeds(data, tmp_path):
    table = benchmark(data, tmp_path, ["shortcuts"], seeds=3)
    by_seed = {0: [], 1: [], 2: []}
    for run in table.runs:
        result = json.loads((tmp_path / "runs" / run["run"] / "result.json").read_text())
        by_seed[run["seed"]].append(result["targets"][0]["video"]["deployable"]["hter"])
    means, cell = list(map(fmean, by_seed.values())), table.sections[0].rows[0].cells[-1]["hter"]
    assert stdev(means) > 0
    assert (cell.mean, cell.spread) == pytest.approx((fmean(means), stdev(means)))


def test_a_diverging_run_leaves_a_gap_and_the_others_finish(data, tmp_path, tiny):
    with pytest.raises(IadgError, match="1 of 2 runs failed"):
        benchmark(data, tmp_path, ["binary", "shortcuts"], tiny | {"lr": 1e38}, targets=["kiosk"])
    assert {row["method"] for row in read_csv(tmp_path / "leave-one-out.csv")} == {"shortcuts"}
    assert "binary for kiosk, seed 0 failed" in (tmp_path / "leave-one-out.md").read_text("utf-8")


def test_faceless_target_samples_are_reported(data, tmp_path):
    target = shutil.copytree(data[1], tmp_path / "dark")
    for name in ("clip00/0", "clip00/1", "clip01/0"):
        Image.new("RGB", (256, 256)).save(target / f"live/{name}.jpg")
    for level, counts in (("video", "1 of 4 live and 0 of 4"), ("frame", "3 of 8 live and 0 of 8")):
        table = benchmark([data[0], target], tmp_path / "out", ["shortcuts"], targets=["dark"], level=level)
        assert f"Left out of dark as faceless or unreadable: {counts} spoof {level}s." in table.notes


@pytest.mark.parametrize(("content", "message"), [('{"format_version": 2}', "newer"), ("{", "damaged")])
def test_an_unreadable_result_is_refused(data, tmp_path, content, message):
    benchmark(data, tmp_path, ["shortcuts"], targets=["kiosk"])
    (only_run(tmp_path) / "result.json").write_text(content)
    with pytest.raises(IadgError, match=message):
        benchmark(data, tmp_path, ["shortcuts"], targets=["kiosk"])


def test_one_method_for_every_row_is_refused(data, tmp_path):
    with pytest.raises(UsageError, match="every row the same method"):
        benchmark(data, tmp_path, ["narrow", "binary"], {"method": "safas"})


def test_somebody_elses_table_is_kept(data, tmp_path):
    (tmp_path / "table3.tex").write_text("mine")
    with pytest.raises(UsageError, match=r"table3\.tex was not written by"):
        ablate(data, tmp_path, [3])
    assert (tmp_path / "table3.tex").read_text() == "mine"


def test_the_command_names_a_wrong_table(data, tmp_path, run_cli):
    done = run_cli("ablate", *data, "--out", tmp_path, "--table", 2)
    assert (done.exit_code, done.stderr) == (2, "error: Table 2 is no ablation; choose from 3, 4, 5, 6, 7\n")
