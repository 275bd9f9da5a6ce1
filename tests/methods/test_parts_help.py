"""The parts of `acting`, each with and without, on cameras that differ only in style.

As in a pretrained backbone, no InstanceNorm comes before the part. It would remove these styles.
"""

from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional

from iadg.methods.batch import Batch
from iadg.nn.aiaw import covariance
from iadg.nn.backbones import Backbone, Features
from iadg.nn.dkg import KERNELS
from iadg.nn.layers import Block, convolution
from iadg.training.assembly import build_network
from iadg.training.backbone_registry import BACKBONES
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe

SEED = 0
TINY = {"backbone": "tiny", "width": 0.125, "depth_weight": 0, "batch_size": 16, "lr": 0.01, "bank_size": 8}
PLAIN = {"kernel": "none", "style": "none", "whitening": "none"}
RED_TO_BLUE = torch.tensor([1.0, 0, -1]).view(3, 1, 1)


class Colours(Backbone):
    """F is the picture itself."""

    channels, size = 3, 8

    def __init__(self, recipe):
        super().__init__()
        self.layers = nn.Identity()

    def encode(self, pixels):
        return Features.of(self.layers((pixels - 128) / 16))


class OneBlock(Colours):
    channels = 16

    def __init__(self, recipe):
        super().__init__(recipe)
        self.layers = nn.Sequential(convolution(3, 16, 1), Block(KERNELS[recipe.kernel](16, 16), pool=True))


def views(pictures):
    return (128 + 16 * pictures).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()


def labels(count):
    return torch.arange(count) % 2


def signs(count):
    """1 for live and -1 for spoof."""
    return (2 * labels(count) - 1).view(-1, 1, 1, 1)


def glints(count, negative):
    """A live face has a dark spot where a screen has a glint. A `negative` camera inverts the scene."""
    places, (row, column) = torch.arange(16), torch.randint(3, 13, (2, count, 1, 1, 1))
    spot = (((places[:, None] - row).abs() < 2) & ((places - column).abs() < 2)).float()
    scene = (
        0.1 * RED_TO_BLUE + 0.2 * torch.randn(count, 3, 16, 16) - 1.5 * signs(count) * (spot - spot.mean())
    )
    return views(scene * (1 - 2 * negative.view(-1, 1, 1, 1)))


def bezels(count, warmth, bezel=1.3):
    """An attack has a line down each side. The camera's `warmth` is the log of its gain in red."""
    scene = torch.randn(count, 3, 8, 8)
    scene[:, :1] = functional.interpolate(torch.randn(count, 1, 4, 4), 8, mode="bicubic")
    scene[::2, 1, :, [1, 6]] += bezel
    return views(scene * (warmth * RED_TO_BLUE + 0.3 * torch.randn(count, 3, 1, 1)).exp())


@pytest.fixture
def trained(monkeypatch):
    def train(backbone, camera, epochs, steps, **parts):
        monkeypatch.setitem(BACKBONES, "tiny", backbone)
        fixed = {"epochs": epochs, "seed": SEED, "device": "cpu", "precision": "float32"}
        recipe, truth = load_recipe("acting", TINY | PLAIN | fixed | parts), labels(16)

        def epoch(number):
            return (Batch((camera(16),), truth, truth.float(), torch.zeros(16, 8, 8)) for _ in range(steps))

        torch.manual_seed(SEED)
        trainer = Trainer(build_network(recipe), recipe)
        for number in range(1, epochs + 1):
            trainer.train_epoch(SimpleNamespace(epoch=epoch, steps=steps), number)
        return trainer.method.eval().requires_grad_(False)

    return train


def auc(method, pictures):
    scores = method.network(pictures)
    return (scores[1::2, None] > scores[::2]).float().mean().item()


def test_dkg_reads_one_sign_through_cameras_that_need_opposite_filters(trained):
    def either(count):
        return glints(count, torch.randint(2, (count,)))

    on, off = (
        auc(trained(OneBlock, either, 1, 100, kernel=kernel), either(256)) for kernel in ("dkg", "none")
    )
    assert on > 0.9
    assert off < 0.7


def test_csa_is_not_misled_when_each_class_came_mostly_from_its_own_camera(trained):
    def sources(count):
        return bezels(count, torch.where(torch.rand(count, 1, 1, 1) < 0.02, -0.8, 0.8) * signs(count))

    on, off = (trained(Colours, sources, 3, 90, style=style) for style in ("csa", "none"))
    swapped = bezels(512, -0.8 * signs(512))
    assert min(auc(on, sources(512)), auc(off, sources(512))) > 0.95
    assert auc(on, swapped) > 0.87
    assert auc(off, swapped) < 0.83


def test_aiaw_removes_the_covariances_that_style_changes_also_on_an_unseen_camera(trained):
    """No data was found on which it lowers the error beyond CSA, so this tests what eq. 9 promises."""

    def run(epochs, whitening):
        def sources(count):
            return bezels(count, 0, bezel=3)

        return trained(Colours, sources, epochs, 40, style="csa", whitening=whitening, lr_step=10)

    # Both runs have this first epoch, so its masks favour neither.
    masks = run(1, "aiaw").aiaw.masks[labels(256)].bool()
    unseen = bezels(256, 0.5, bezel=3)

    def left(method):
        assert auc(method, unseen) > 0.9
        normalised = method.network.classifier.normalised(method.network.encode(unseen).map)
        return covariance(normalised)[masks].abs().mean()

    on, off = (left(run(2, whitening)) for whitening in ("aiaw", "none"))
    assert on < 0.6 * off
