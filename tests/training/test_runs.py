import shutil

import numpy as np
import pytest
import yaml
from run_files import read_log, same_weights
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import iadg
from iadg.datasets import open_data
from iadg.datasets.splits import split_sources
from iadg.errors import IadgError, UsageError
from iadg.metrics import eer
from iadg.training import train
from iadg.training.data.examples import is_live, plain_crops
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.folder import CHECKPOINT
from iadg.training.runs.selection import chosen_epoch


def test_a_run_folder_holds_its_recipe_log_and_board(run):
    assert yaml.safe_load((run / "recipe.yaml").read_text())["k_spoof"] == 0.0006
    log = read_log(run)
    assert [(line["epoch"], line["images"]) for line in log] == [(1, 24), (2, 24), (3, 24)]
    assert [line["whitening"] > 0 for line in log] == [False, True, True]
    assert all(line["seconds"] > 0 for line in log)
    assert [event.step for event in EventAccumulator(str(run / "tensorboard")).Reload().Tensors("loss")] == [
        1,
        2,
        3,
    ]


def test_the_threshold_is_the_eer_of_held_out_source_clips(run, domains):
    split, model = split_sources([open_data(path) for path in domains[:2]], 0.2, 0), iadg.load(run, "float32")
    scores = model.score_crops(np.stack(list(plain_crops(split.val, model.info.crop))))
    live = np.array([is_live(pair) for pair in split.val])
    assert model.info.threshold == pytest.approx(eer(scores[live], scores[~live])[1], abs=0.005)
    assert model.info.provenance["epoch"] == chosen_epoch(read_log(run))["epoch"]


def test_the_best_validation_epoch_is_chosen():
    log = [{"val_auc": auc, "val_loss": loss} for auc, loss in ((0.9, 0.1), (1, 0.3), (1, 0.2), (0.95, 0.1))]
    assert chosen_epoch(log) is log[2]


@pytest.mark.usefixtures("no_export")
class TestWithoutExport:
    def test_the_seed_decides_the_weights(self, run, domains, quick, tmp_path):
        for seed in (0, 1):
            train(domains[:2], tmp_path / str(seed), "narrow", quick | {"seed": seed})
            assert same_weights(run, tmp_path / str(seed)) == (seed == 0)

    def test_too_few_clips_are_said_and_all_trained_on(self, domains, quick, tmp_path, caplog):
        for clip in ("live/clip00", "spoof/clip06"):
            shutil.copytree(domains[0] / clip, tmp_path / "data" / clip)
        train([tmp_path / "data"], tmp_path / "run", "narrow", quick)
        assert "too few clips" in caplog.text
        assert chosen_epoch(read_log(tmp_path / "run"))["epoch"] == 3

    def test_fine_tuning_starts_from_the_run_and_inherits_its_history(self, run, domains, tmp_path):
        train([domains[2]], tmp_path, overrides={"epochs": 1, "lr": 1e-6}, start_from=run)
        parent, child = Checkpoint.load(run), Checkpoint.load(tmp_path)
        assert 0 < max((child.best[name] - value).abs().max() for name, value in parent.best.items()) < 1e-4
        assert child.provenance["trained_on"]["datasets"] == ["kiosk", "phone", "webcam"]
        assert child.terms == "Simulated."

    def test_a_students_history_includes_its_teachers(self, run, domains, quick, tmp_path):
        train([domains[2]], tmp_path, "narrow", quick | {"teacher": str(run), "epochs": 1})
        student = Checkpoint.load(tmp_path)
        assert student.provenance["trained_on"]["datasets"] == ["kiosk", "phone", "webcam"]
        assert student.terms == "Simulated."


@pytest.mark.parametrize(
    ("count", "arguments", "message"),
    [
        (2, [], "already holds a run"),
        (2, ["--resume", "--set", "lr=0.5"], "started with lr=0.001"),
        (2, ["--resume", "--set", "epochs=2"], "already trained for 3"),
        (3, ["--resume"], "started on other data"),
    ],
)
def test_a_run_is_never_overwritten_or_mixed(run, domains, run_cli, count, arguments, message):
    before = {path: path.read_bytes() for path in run.iterdir() if path.is_file()}
    result = run_cli("train", *domains[:count], "--out", run, *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert all(path.read_bytes() == content for path, content in before.items())


def test_somebody_elses_files_are_left_alone(domains, quick, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(UsageError, match="not written by"):
        train(domains[:1], tmp_path, "narrow", quick)


def test_damaged_and_newer_checkpoints_get_one_line(run, tmp_path):
    (tmp_path / CHECKPOINT).write_bytes((run / CHECKPOINT).read_bytes()[:-9])
    with pytest.raises(IadgError, match="is damaged"):
        Checkpoint.load(tmp_path)
    save_file({}, tmp_path / CHECKPOINT, {"iadg": '{"format_version": 99}'})
    with pytest.raises(IadgError, match="upgrade iadg"):
        Checkpoint.load(tmp_path)
