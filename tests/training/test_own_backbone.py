import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import iadg
from iadg.errors import UsageError
from iadg.training import assembly, register_backbone
from iadg.training.backbone_registry import BACKBONES
from iadg.training.recipes.recipe import load_recipe
from iadg.training.runs.checkpoint import Checkpoint

EXAMPLE = str(Path(__file__).parents[2] / "examples/own_backbone.py")


@pytest.fixture(autouse=True)
def _private_registry():
    with mock.patch.dict(BACKBONES):
        yield


def test_the_example_trains_and_exports_its_backbone(domains, tmp_path, monkeypatch, portrait):
    monkeypatch.setattr(sys, "argv", [EXAMPLE, str(domains[0]), str(tmp_path)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    checkpoint, crops = Checkpoint.load(tmp_path), np.stack([portrait[::8, ::8], portrait[:64, :64]])
    network = checkpoint.network()
    assert type(network.backbone).__name__ == "Strided"
    assert checkpoint.log[-1]["whitening"] > 0
    expected = network(torch.from_numpy(crops)).detach()
    np.testing.assert_allclose(iadg.load(tmp_path, "float32").score_crops(crops), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "probe_share", "message"), [(4, 0, "at least 8 wide"), (8, 0.5, "no summary")]
)
def test_a_backbone_that_the_heads_cannot_use_gets_one_line(size, probe_share, message):
    backbone = iadg.nn.Backbone()
    backbone.channels, backbone.size = 16, size
    register_backbone("mine", lambda _: backbone)
    with pytest.raises(UsageError, match=message):
        assembly.build_network(load_recipe("narrow", {"backbone": "mine", "probe_share": probe_share}))
