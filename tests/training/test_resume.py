"""A run that is stopped before its first checkpoint resumes as it was asked for, or says why it cannot."""

import json
import shutil
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from run_files import same_weights

import iadg
from iadg.datasets import DataOptions, open_for_training
from iadg.errors import UsageError
from iadg.inference.modelfile import write_model
from iadg.training import finetune, train
from iadg.training.export.stages import ModelParts
from iadg.training.recipes.recipe import load_recipe
from iadg.training.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("no_export")

PREPARING = "iadg.training.run.open_for_training"
BRIEF = {"steps_per_epoch": 1, "batch_size": 2}


@contextmanager
def stopped_in(function):
    with mock.patch(function, side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        yield


@pytest.fixture
def stopped(domains, quick, tmp_path):
    with stopped_in(PREPARING):
        train(domains[:2], tmp_path / "run", "narrow", quick | {"floor": 0.9})
    return tmp_path / "run"


def test_a_recipe_resumes_with_its_settings_and_its_order_of_data(stopped, run, domains):
    train(domains[1::-1], stopped, resume=True)
    assert same_weights(run, stopped)
    assert Checkpoint.load(stopped).recipe.floor == 0.9


def test_naming_the_recipe_again_loses_no_setting(domains, tmp_path):
    with stopped_in(PREPARING):
        train(domains[0], tmp_path, "narrow", {"floor": 0.9, "epochs": 2})
    with stopped_in(PREPARING):
        train(domains[0], tmp_path, "narrow", resume=True)
    assert load_recipe(tmp_path / "recipe.yaml") == load_recipe("narrow", {"floor": 0.9, "epochs": 2})


def test_a_run_resumes_from_its_parent_in_another_working_folder(run, domains, tmp_path, monkeypatch):
    recipe = Checkpoint.load(run).recipe.changed(epochs=1)
    train(domains[2], tmp_path / "whole", recipe, start_from=run)
    monkeypatch.chdir(run.parent)
    with stopped_in(PREPARING):
        train(domains[2], tmp_path / "broken", overrides={"epochs": 1}, start_from=run.name)
    monkeypatch.chdir(tmp_path)
    train(domains[2], "broken", resume=True)
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_the_options_for_reading_data_are_kept(domains, quick, tmp_path):
    with stopped_in(PREPARING):
        train(domains[0], tmp_path, "narrow", quick, options=DataOptions(frames=3))
    with mock.patch(PREPARING, wraps=open_for_training) as opened:
        train(domains[0], tmp_path, overrides={"epochs": 1}, resume=True)
    assert opened.call_args.args[1] == DataOptions(frames=3)


@pytest.mark.parametrize(
    ("count", "arguments", "message"),
    [
        (3, [], "was started on"),
        (2, ["--from", "open"], "was started from no other model"),
        (2, ["--recipe", "narrow"], "was started with width=0.125"),
        (2, ["--recipe", "tune"], "was started with"),
    ],
)
def test_another_request_is_refused(stopped, domains, run_cli, count, arguments, message):
    before = (stopped / "recipe.yaml").read_text()
    done = run_cli("train", *domains[:count], "--out", stopped, "--resume", *arguments)
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert (stopped / "recipe.yaml").read_text() == before


@pytest.mark.parametrize("folder", [".", "absent"])
def test_a_run_that_wrote_nothing_is_not_guessed_at(domains, quick, tmp_path, folder):
    with pytest.raises(UsageError, match="holds no run to resume"):
        train(domains[0], tmp_path / folder, overrides={"floor": 0.9}, resume=True)
    # A job that always passes --resume names all that it wants.
    train(domains[0], tmp_path / folder, "narrow", quick | {"epochs": 1}, resume=True)
    assert len(Checkpoint.load(tmp_path / folder).log) == 1


def test_fine_tuning_resumes_from_its_own_model_with_its_settings(domains, tmp_path):
    model, run, parts = tmp_path / "mine.onnx", tmp_path / "run", ModelParts("default")
    first_stage = replace(parts.info, name="mine", room=2.25, unsure=None, spread=parts.info.spread[:1])
    write_model(parts.graphs[0], first_stage, model)
    with stopped_in("iadg.training.finetuning.run.open_for_training"):
        finetune(domains[0], run, model, BRIEF | {"floor": 0.9})
    (left_by_a_kill := run / f".{'0' * 32}.part.onnx").touch()

    info = iadg.load(train(domains[0], run, resume=True)).info
    assert (info.name, info.floor, info.room) == ("mine, fine-tuned", 0.9, 2.25)
    assert not left_by_a_kill.exists()
    with pytest.raises(UsageError, match=r"started from .*mine.onnx"):
        train(domains[0], run, start_from="open", resume=True)


def test_a_fine_tuning_that_did_not_record_its_model_asks_for_it(domains, tmp_path):
    (tmp_path / "recipe.yaml").write_text("base: tune")
    with pytest.raises(UsageError, match="name that with --from"):
        train(domains[0], tmp_path, resume=True)


def test_a_recorded_request_has_a_format(stopped, domains):
    (stopped / "request.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(iadg.IadgError, match="upgrade iadg"):
        train(domains[:2], stopped, resume=True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory maps from /proc")
def test_a_loaded_checkpoint_is_not_mapped_since_windows_could_not_replace_it(run, tmp_path):
    checkpoint = Checkpoint.load(copy := shutil.copytree(run, tmp_path / "run"))
    assert checkpoint.best
    assert str(copy) not in Path("/proc/self/maps").read_text()
