"""The GPU path. All but the device itself also runs on a CPU."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import iadg
from iadg.errors import IadgError, UsageError
from iadg.evaluation import evaluate
from iadg.inference.modelfile import write_model
from iadg.metrics import read_scores
from iadg.parallel import ordered_map
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.torch_model import BATCH, TorchNetwork

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
)
each_device = pytest.mark.parametrize("device", ["cpu", CUDA])


@each_device
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.002), ("auto", 0.02)])
def test_evaluate_gives_the_model_files_scores(run, domains, tmp_path, device, precision, tolerance):
    models = {"file": iadg.load(run, "float32"), "torch": iadg.Model(TorchNetwork(run, precision, device))}
    for name, model in models.items():
        evaluate(domains[3], tmp_path / name, model, "frame")
    expected, scores = (read_scores(tmp_path / name / "scores.csv").values for name in models)
    np.testing.assert_allclose(scores, expected, atol=tolerance)


@each_device
def test_threads_share_batches_and_each_gets_its_own_score(run, rng, device):
    model = TorchNetwork(run, "float32", device)
    crops = rng.integers(0, 256, (5 * BATCH + 3, 8, 8, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    alone = [model.score_crops(crop[None])[0] for crop in crops]
    assert len(set(alone)) == len(crops)
    network, passes = model._network, []
    model._network = lambda batch: passes.append(1) or network(batch)
    together = list(ordered_map(lambda crop: model.score_crops(crop[None])[0], crops, model.workers))
    np.testing.assert_allclose(together, alone, atol=1e-6)
    passes.clear()
    np.testing.assert_allclose(model.score_crops(crops), alone, atol=1e-6)
    assert len(passes) == 6


def test_a_failing_device_raises_in_every_caller(run):
    model = TorchNetwork(run, "auto", "cpu")
    model._network = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        model.score_crops(np.zeros((BATCH + 1, 64, 64, 3), np.uint8))


def test_weights_that_are_not_the_model_files_are_refused(run, tmp_path):
    copy, checkpoint = shutil.copytree(run, tmp_path / "run"), Checkpoint.load(run)
    checkpoint.best["classifier.linear.bias"] += torch.tensor([0, 2])
    checkpoint.save(copy)
    with pytest.raises(IadgError, match="does not score as"):
        TorchNetwork(copy, "auto", "cpu")


def test_an_int8_threshold_is_not_applied_to_float_weights(run, tmp_path):
    path = shutil.copytree(run, tmp_path / "run") / "model.onnx"
    write_model(path.read_bytes(), replace(iadg.load(run).info, precision="int8"), path)
    with pytest.raises(UsageError, match="int8"):
        TorchNetwork(path.parent, "auto", "cpu")


@pytest.mark.parametrize(
    ("model", "device", "message"),
    [
        ("model.onnx", "auto", "needs a run folder"),
        ("", "CUDA:99", "no such device"),
        ("", "gpu", "not 'gpu'"),
    ],
)
def test_a_device_that_cannot_be_used_gets_one_line(run, domains, run_cli, model, device, message):
    result = run_cli("predict", domains[0], "--model", run / model, "--device", device)
    assert (result.exit_code, result.stderr.count("\n"), message in result.stderr) == (2, 1, True)
