from unittest.mock import Mock

import numpy as np
import pytest
import torch

from iadg.datasets import open_data
from iadg.training import train
from iadg.training.assembly import build_network
from iadg.training.data.examples import Examples
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe
from iadg.training.runs.checkpoint import Checkpoint

SMALL = {"width": 0.125, "image_size": 64, "batch_size": 12, "steps_per_epoch": 2, "device": "cpu"}


def batches_of(name, domains):
    """The third source has a third as many frames."""
    recipe, pairs = load_recipe(name, SMALL), []
    for source, stride in zip(map(open_data, domains), (1, 1, 3), strict=False):
        pairs += [(source, sample) for sample in source.samples[::stride] if not sample.reason]
    return Trainer(build_network(recipe), recipe, sources=3).batches(Examples(pairs, recipe.data, 8))


def test_ssdgs_batches_are_balanced_over_sources_and_name_them(domains):
    batches, names = batches_of("ssdg", domains), [path.name for path in domains]
    for batch, draws in zip(batches.epoch(1), batches.draws(1), strict=True):
        sources = [batches.examples.pairs[draw.place][0].name for draw in draws]
        assert batch.domains.tolist() == [names.index(name) for name in sources]
        assert np.bincount(2 * batch.domains + batch.labels).tolist() == 6 * [2]


def test_iadg_is_not_told_the_source(domains):
    assert next(batches_of("paper", domains).epoch(1)).domains is None


@pytest.mark.parametrize(
    ("name", "extra"), [("ssdg", "ssdg.discriminator.0.weight"), ("released", "mixer.scale")]
)
def test_weights_outside_the_network_learn_and_resume(domains, tmp_path, name, extra):
    settings = SMALL | {"epochs": 3, "steps_per_epoch": 1, "batch_size": 4}
    train(domains[:2], tmp_path / "whole", name, settings, export=False)
    with pytest.raises(KeyboardInterrupt):
        train(
            domains[:2],
            tmp_path / "halves",
            name,
            settings,
            watch=Mock(side_effect=[{}, {}, KeyboardInterrupt]),
        )
    before = Checkpoint.load(tmp_path / "halves").last
    train(domains[:2], tmp_path / "halves", resume=True, export=False)
    whole, halves = (Checkpoint.load(tmp_path / run).last for run in ("whole", "halves"))
    assert not torch.equal(before[extra], halves[extra])
    torch.testing.assert_close(whole, halves, atol=0, rtol=0)
