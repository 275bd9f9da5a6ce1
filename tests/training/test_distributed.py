"""Two CPU processes over the loopback interface. Run as a script, this file is one of them."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import iadg
from iadg.cli import app
from iadg.errors import UsageError
from iadg.methods.base import METHODS
from iadg.methods.batch import Batch
from iadg.nn import ranks
from iadg.training import train
from iadg.training.assembly import build_network
from iadg.training.loop.distributed import process_group
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe
from iadg.training.runs.checkpoint import Checkpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

SMALL = {"width": 0.125, "image_size": 64, "batch_size": 8, "device": "cpu", "precision": "float32"}
CASES = {
    "mixstyle": {"style": "mixstyle", "whitening": "isw"},
    "released": {"arrangement": "released"},
} | {name: {"method": name} for name in METHODS}
CASES["ssdg"]["depth_weight"] = 0
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def two_steps(settings):
    """In float64, with the bank and masks renewed after each. The ranks' classes are out of balance."""
    torch.manual_seed(0)
    recipe, labels = load_recipe("paper", SMALL | settings), torch.tensor([1, 1, 1, 0, 1, 0, 0, 0])
    views, depth = torch.randint(256, (8, 64, 64, 3), dtype=torch.uint8), torch.rand(8, 8, 8)
    rows = ranks.own_rows()
    batch = Batch(
        (views[rows],), labels[rows], labels[rows].double(), depth[rows], (torch.arange(8) % 3)[rows]
    )
    torch.set_default_dtype(torch.float64)
    try:
        trainer = Trainer(build_network(recipe), recipe, sources=3)
    finally:
        torch.set_default_dtype(torch.float32)
    trainer.passes.hardware = replace(trainer.hardware, part_size=3)
    losses = []
    for _ in range(2):
        losses.append(torch.stack(list(trainer.step(batch, 0.5).values())))
        trainer.method.end_epoch()
    # Adam's moments show a wrongly scaled gradient, which its step would hide.
    method, moments = trainer.state()
    return {"losses": torch.stack(losses)} | method | moments


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def train_arguments(data, out, settings):
    pairs = (f"--set={key}={value}" for key, value in settings.items())
    return ["train", *map(str, data), "--out", str(out), "--recipe", "narrow", *pairs]


def one_rank(folder, *domains):
    """Takes steps, then trains on other data than its peer, then into a folder that is not ours."""
    rank = int(os.environ["RANK"])
    with process_group("cpu", 8):
        results = {case: two_steps(settings) for case, settings in CASES.items()}
        with pytest.raises(UsageError) as refusal:
            train([domains[rank]], Path(folder, "run"), "narrow", SMALL)
        torch.save(results | {"refusal": str(refusal.value)}, Path(folder, str(rank)))
        app(train_arguments(domains[:1], folder, SMALL))


@pytest.fixture(scope="module")
def both_ranks(domains, tmp_path_factory):
    """Started as on two machines, where no launcher ends one when the other fails."""
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "model.onnx").write_text("mine")
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    command, environment = [sys.executable, __file__, folder, *domains], os.environ | LOOPBACK | place
    processes = {
        rank: subprocess.Popen(command, env=environment | {"RANK": rank}, stderr=subprocess.PIPE, text=True)
        for rank in "01"
    }
    try:
        return [
            {"stderr": process.communicate(timeout=240)[1], "status": process.returncode}
            | torch.load(folder / rank)
            for rank, process in processes.items()
        ]
    finally:
        for process in processes.values():
            process.kill()


@pytest.mark.parametrize("case", CASES)
def test_ranks_agree_with_each_other_and_with_one_process(both_ranks, case):
    first, second = (results[case] for results in both_ranks)
    assert first["losses"][-1].count_nonzero() >= 2
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, two_steps(CASES[case]), atol=1e-9, rtol=1e-6)


def test_torchrun_trains_as_one_process_does_and_writes_once(domains, quick, tmp_path):
    settings = quick | {"epochs": 2, "steps_per_epoch": 1, "precision": "float32", "lr": 1e-5}
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        *launcher,
        f"--master-port={free_port()}",
        "-m",
        "iadg",
        *train_arguments(domains[:2], tmp_path / "two", settings),
    ]
    done = subprocess.run(
        [sys.executable, *command], env=os.environ | LOOPBACK, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("epoch 2/2") == done.stderr.count("2 processes share") == 1
    assert len(list((tmp_path / "two/tensorboard").iterdir())) == 1

    train(domains[:2], tmp_path / "one", "narrow", settings, export=False)
    lines = [json.loads(line) for line in (tmp_path / "two/log.jsonl").read_text().splitlines()]
    for ours, alone in zip(lines, Checkpoint.load(tmp_path / "one").log, strict=True):
        assert ours | {"seconds": 0} == pytest.approx(alone | {"seconds": 0}, abs=1e-3)
    assert iadg.load(tmp_path / "two").info.threshold in [line["val_threshold"] for line in lines]


def test_a_rank_that_fails_ends_the_other(both_ranks):
    assert [rank["status"] for rank in both_ranks] == [2, 1]
    first, second = (rank["stderr"].splitlines()[-1] for rank in both_ranks)
    assert "was not written by" in first
    assert second.startswith("error: lost contact")


def test_ranks_with_different_data_are_refused(both_ranks):
    assert all("every process needs the same data" in rank["refusal"] for rank in both_ranks)


def test_a_batch_that_cannot_be_shared_out_is_refused(monkeypatch):
    monkeypatch.setattr(ranks, "count", lambda: 4)
    with pytest.raises(UsageError, match="multiple of 4"), process_group("cpu", 30):
        pass


if __name__ == "__main__":
    one_rank(*sys.argv[1:])
