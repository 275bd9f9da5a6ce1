"""A teacher, a student with that teacher as its second stage, and fine-tuning the file that holds both."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from run_files import read_log
from scipy.special import expit

import iadg
from iadg.datasets import open_data
from iadg.errors import UsageError
from iadg.evaluation import calibrate
from iadg.inference.modelfile import write_model
from iadg.training import train
from iadg.training.data.examples import plain_crops
from iadg.training.deploy import export
from iadg.training.export.stages import ModelParts, Stage, joined
from iadg.training.finetuning.last_layer import probe_move
from iadg.training.runs.checkpoint import Checkpoint

TINY = {"backbone": "test_resnet", "weights": "none", "tuned_blocks": None, "image_size": 64, "batch_size": 8}
TINY |= {
    "epochs": 2,
    "steps_per_epoch": 6,
    "device": "cpu",
    "int8": False,
    "precision": "float32",
    "lr": 0.01,
}
BRIEF = ["--set", "steps_per_epoch=2"]


@pytest.fixture(scope="module")
def live_only(domains, tmp_path_factory):
    return shutil.copytree(domains[0] / "live", tmp_path_factory.mktemp("data") / "desk/live").parent


@pytest.fixture(scope="module")
def teacher(live_only, tmp_path_factory):
    settings = TINY | {"terms": "Credit us.", "val_fraction": 0.3, "threshold": None}
    return train(live_only, tmp_path_factory.mktemp("teacher"), "accurate", settings).parent


@pytest.fixture(scope="module")
def student(domains, teacher, tmp_path_factory):
    settings = TINY | {"teacher": str(teacher), "unsure": [0.5, 1], "floor": 0.4}
    return train(domains[1], tmp_path_factory.mktemp("student"), "fast", settings).parent


@pytest.fixture(scope="module")
def crops(domains, student):
    source = open_data(domains[2])
    pairs = [(source, sample) for sample in source.samples if not sample.reason]
    return np.stack(list(plain_crops(pairs, iadg.load(student).info.crop)))


def test_live_frames_alone_are_validated_against_simulated_attacks(teacher):
    assert all(0 <= line["val_auc"] <= 1 for line in read_log(teacher))
    assert iadg.load(teacher).info.threshold_source == "the EER of held-out source frames"


def test_the_teacher_decides_where_the_student_is_unsure(teacher, student, crops, tmp_path):
    parts = ModelParts(student)
    first = Stage(parts.graphs[0], parts.info, "float32")
    quick, careful = (
        np.array([first(crop)[0] for crop in crops]),
        iadg.load(teacher, "float32").score_crops(crops),
    )
    # So short a run may score everything on one side of its own bound.
    middle, halved = float(np.mean(np.sort(quick)[10:12])), tmp_path / "halved.onnx"
    write_model(joined(*parts.graphs, (middle, 1)), replace(parts.info, unsure=(middle, 1)), halved)
    assert 0 < (quick > middle).mean() < 1

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    for file, bound in ((student / "model.onnx", 0.5), (halved, middle)):
        expected = np.where(quick > bound, careful, quick)
        np.testing.assert_allclose(iadg.load(file, "float32").score_crops(crops), expected, atol=1e-4)
        plain = onnxruntime.InferenceSession(file).run(None, {"crops": crops})[0]
        np.testing.assert_allclose(plain, expected, atol=1e-3)


def test_the_student_learns_the_teachers_features_and_takes_its_terms(student):
    assert all(line["imitation"] > 0 for line in read_log(student))
    info = iadg.load(student).info
    assert (info.terms, info.provenance["trained_on"]["datasets"]) == ("Credit us.", ["desk", "phone"])


def test_a_run_with_two_stages_exports_without_its_teacher(teacher, student, crops, tmp_path):
    moved = teacher.rename(tmp_path / "moved")
    try:
        export(student, tmp_path / "again.onnx")
    finally:
        moved.rename(teacher)
    scores = (iadg.load(model, "float32").score_crops(crops) for model in (student, tmp_path / "again.onnx"))
    np.testing.assert_allclose(*scores, atol=1e-4)
    # Without the spread of both stages, it could not be given to --from.
    trained, again = (ModelParts(model).info for model in (student, tmp_path / "again.onnx"))
    assert (len(again.spread), again.spread, again.floor) == (2, trained.spread, 0.4)


def test_a_run_that_starts_from_two_stages_keeps_the_second(student, domains, tmp_path):
    train(domains[2], tmp_path, overrides={"epochs": 1}, start_from=student, export=False)
    assert Checkpoint.load(tmp_path).second_stage == Checkpoint.load(student).second_stage is not None


def test_a_second_stage_needs_the_teachers_crops(teacher, domains, tmp_path):
    with pytest.raises(UsageError, match="unsure=null"):
        train(domains[1], tmp_path, "fast", TINY | {"teacher": str(teacher), "crops": [2]})


def test_fine_tuning_a_file_on_live_frames(student, live_only, crops, run_cli, tmp_path):
    done = run_cli("train", live_only, "--from", student / "model.onnx", "--out", tmp_path / "run", *BRIEF)
    assert done.exit_code == 0, done.stderr
    assert all(words in done.stdout for words in ("held-out", "old model", "Simulated attacks accepted"))
    figures = json.loads((tmp_path / "run/comparison.json").read_text())
    assert [row["name"] for row in figures["rows"]] == ["Live rejected", "Simulated attacks accepted"]

    old, new = iadg.load(student), iadg.load(tmp_path / "run")
    assert (new.info.terms, new.info.provenance["tuned_from"]["model"]) == ("Credit us.", old.digest)
    assert new.info.floor == 0.4
    assert np.abs(new.score_crops(crops) - old.score_crops(crops)).max() > 0.01

    again = run_cli("train", live_only, "--from", student / "model.onnx", "--out", tmp_path / "run")
    assert (again.exit_code, iadg.load(tmp_path / "run").digest) == (2, new.digest)
    resumed = ["train", live_only, "--out", tmp_path / "run", "--resume"]
    assert [run_cli(*resumed, *more).exit_code for more in ([], ["--set", "seed=1"])] == [0, 2]
    export(tmp_path / "run", tmp_path / "copy.onnx")
    assert iadg.load(tmp_path / "copy.onnx").info == new.info
    assert (
        run_cli("train", live_only, "--from", tmp_path / "run", "--out", tmp_path / "on", *BRIEF).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "width=0.5"], "`width` cannot change"),
        (["--recipe", "narrow", "--from", "open"], "cannot change"),
        (["--set", "simulate=0"], "needs simulated attacks"),
        (["--from", "opne"], "default and open"),
        (["--recipe", "narrow"], "no spoof face"),
    ],
)
def test_what_cannot_be_fine_tuned_gets_one_line(live_only, run_cli, tmp_path, arguments, message):
    done = run_cli("train", live_only, "--out", tmp_path / "run", *arguments)
    assert (done.exit_code > 0, message in done.stderr) == (True, True), done.stderr


def test_a_probe_moves_where_only_the_new_camera_lies(rng):
    """Both features would accept the new live faces, but the first also carries the old attacks."""
    live = np.arange(200) < 100
    features = np.where(live[:, None], 1.0, -1.0) + rng.normal(0, 0.1, (200, 2))
    margins, weights = np.full(200, -1.0), np.full(200, 1 / 200)
    move = probe_move(features, margins, live, weights, np.array([[30.0, 0]]), 0.03)
    assert expit(margins + features @ move)[live].min() > 0.5
    assert abs(move[0]) < move[1] / 100


def test_resuming_does_not_lose_a_calibration(run, domains, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    calibrate(domains[2], tmp_path / "run/model.onnx", tmp_path / "run")
    with pytest.raises(UsageError, match="calibration that would be lost"):
        train(domains[:2], tmp_path / "run", resume=True)
