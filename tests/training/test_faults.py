"""Whatever stops a run, and whoever else wants its folder, no finished epoch is lost."""

import errno
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from run_files import read_log, same_weights

from iadg.errors import IadgError
from iadg.training import train
from iadg.training.loop.distributed import process_group
from iadg.training.loop.trainer import Trainer
from iadg.training.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("no_export")


@pytest.mark.parametrize("step", [2, 5, 9])
def test_an_interrupted_run_resumes_to_the_same_weights(run, domains, quick, tmp_path, monkeypatch, step):
    steps, real = iter(range(1, 99)), Trainer.step

    def interrupted(trainer, *arguments):
        if next(steps) == step:
            raise KeyboardInterrupt
        return real(trainer, *arguments)

    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(domains[:2], tmp_path, "narrow", quick)
    train(domains[:2], tmp_path, resume=True)
    assert same_weights(run, tmp_path)
    assert [line["loss"] for line in read_log(tmp_path)] == [line["loss"] for line in read_log(run)]


def test_a_full_disk_keeps_the_last_checkpoint(run, domains, tmp_path, monkeypatch, run_cli):
    copy, real = shutil.copytree(run, tmp_path / "run"), Path.write_bytes

    def filling(path, content):
        real(path, content[:10_000])
        if len(content) > 10_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", filling)
    result = run_cli("train", *domains[:2], "--out", copy, "--resume", "--set", "epochs=4")
    assert (result.exit_code, "No space left" in result.stderr) == (1, True)
    assert same_weights(run, copy)


def test_a_nan_loss_stops_and_keeps_the_last_checkpoint(run, domains, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    monkeypatch.setattr("iadg.training.loop.trainer.learning_rate", lambda *_: float("inf"))
    with pytest.raises(IadgError, match="stopped being a number in epoch 4"):
        train(domains[:2], copy, overrides={"epochs": 4}, resume=True)
    assert same_weights(run, copy)


def test_weights_that_an_epochs_last_step_spoils_are_not_saved(run, domains, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run")
    monkeypatch.setattr(
        "iadg.training.loop.trainer.learning_rate",
        lambda _, __, progress: float("inf") if progress == 1 else 0,
    )
    with pytest.raises(IadgError, match="stopped being a number in epoch 4"):
        train(domains[:2], copy, overrides={"epochs": 4}, resume=True)
    assert same_weights(run, copy)


def test_a_fine_tuning_stopped_in_its_first_epoch_resumes_from_its_parent(run, domains, tmp_path, run_cli):
    def stop(_):
        raise KeyboardInterrupt

    whole, broken, settings = tmp_path / "whole", tmp_path / "broken", {"epochs": 1}
    train(domains[2:3], whole, overrides=settings, start_from=run)
    with pytest.raises(KeyboardInterrupt):
        train(domains[2:3], broken, overrides=settings, start_from=run, watch=stop)
    assert "has not finished an epoch" in run_cli("export", broken, "--out", tmp_path / "no.onnx").stderr
    train(domains[2:3], broken, resume=True)
    assert same_weights(whole, broken)
    assert Checkpoint.load(broken).provenance == Checkpoint.load(whole).provenance


def test_a_run_that_appears_before_the_folder_is_held_is_kept(run, domains, quick, tmp_path, monkeypatch):
    def slowly(*arguments):
        shutil.copytree(run, tmp_path, dirs_exist_ok=True)
        return process_group(*arguments)

    monkeypatch.setattr("iadg.training.run.process_group", slowly)
    with pytest.raises(IadgError, match="another `iadg train` has written"):
        train(domains[:2], tmp_path, "narrow", quick | {"seed": 1})
    assert same_weights(run, tmp_path)


WAITS_IN_THE_SECOND_EPOCH = """
import time
from iadg.cli import main
from iadg.training.loop.trainer import Trainer

step, steps = Trainer.step, iter(range(99))

def waiting(trainer, *arguments):
    if next(steps) == 4:
        print("waiting", flush=True)
        for _ in range(6000):
            time.sleep(0.01)
    return step(trainer, *arguments)

Trainer.step = waiting
main()
"""


def test_a_second_command_is_kept_out_and_ctrl_c_stops_the_first_cleanly(
    run, domains, quick, tmp_path, run_cli
):
    arguments = ["train", *domains[:2], "--out", tmp_path, "--recipe", "narrow"]
    arguments += [f"--set={key}={value}" for key, value in quick.items()]
    command = [sys.executable, "-c", WAITS_IN_THE_SECOND_EPOCH, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
        assert first.stdout.readline() == "waiting\n"
        second = run_cli(*arguments, "--resume")
        first.send_signal(signal.SIGINT)
        notes = first.stderr.read()
    assert (second.exit_code, "in use by another" in second.stderr) == (1, True)
    assert (first.returncode, "Traceback" in notes, "add --resume" in notes) == (130, False, True)
    assert run_cli(*arguments, "--resume").exit_code == 0
    assert same_weights(run, tmp_path)


KILLED_WHILE_SAVING = """
import json, os, pathlib, sys
from iadg.training import train

write, saves = pathlib.Path.write_bytes, iter(range(99))

def torn(path, content):
    if path.suffix == ".safetensors" and next(saves) == 1:
        write(path, content[: len(content) // 2])
        os._exit(9)
    return write(path, content)

pathlib.Path.write_bytes = torn
train(sys.argv[3:], sys.argv[1], "narrow", json.loads(sys.argv[2]))
"""


def test_a_run_killed_while_it_saves_resumes_to_the_same_weights(run, domains, quick, tmp_path):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, tmp_path, json.dumps(quick), *domains[:2]]
    )
    assert (killed.returncode, len(read_log(tmp_path))) == (9, 1)
    train(domains[1::-1], tmp_path, resume=True)  # in another order, too
    assert same_weights(run, tmp_path)
    assert not list(tmp_path.glob(".*.part.*"))


def test_a_gpu_out_of_memory_is_one_line(domains, quick, tmp_path, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Trainer, "step", full)
    with pytest.raises(IadgError, match="out of memory"):
        train(domains[:2], tmp_path, "narrow", quick)


def test_a_teacher_may_move_but_not_change(run, domains, quick, tiny_model, tmp_path):
    train(domains[2:3], tmp_path, "narrow", quick | {"teacher": str(run), "epochs": 1})
    with pytest.raises(IadgError, match="another teacher"):
        train(domains[2:3], tmp_path, overrides={"teacher": str(tiny_model)}, resume=True)
    train(domains[2:3], tmp_path, overrides={"teacher": str(run / "model.onnx"), "epochs": 2}, resume=True)
    assert len(read_log(tmp_path)) == 2
