"""timm backbones, with made-up weights so that nothing is downloaded."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import iadg
from iadg.datasets import open_data
from iadg.errors import UsageError
from iadg.methods.batch import Batch
from iadg.training import train
from iadg.training.assembly import build_network
from iadg.training.data.batches import Batches
from iadg.training.data.examples import Examples
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import load_recipe
from iadg.training.runs.checkpoint import Checkpoint

SMALL = {"backbone": "test_vit", "weights": "none", "image_size": 64, "batch_size": 8, "device": "cpu"}
SHORT = SMALL | {"epochs": 2, "steps_per_epoch": 2}


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet"])
@pytest.mark.parametrize("tuning", ["frozen", "lora", "full"])
def test_tuning_decides_which_trunk_weights_learn(backbone, tuning):
    torch.manual_seed(0)
    recipe = load_recipe("frozen", SMALL | {"backbone": backbone, "tuning": tuning, "precision": "float32"})
    trainer = Trainer(network := build_network(recipe), recipe)
    before = {name: value.clone() for name, value in network.state_dict().items()}
    views, labels = torch.randint(256, (4, 64, 64, 3), dtype=torch.uint8), torch.tensor([1, 1, 0, 0])
    for _ in range(2):
        trainer.method.train()
        losses = trainer.step(Batch((views,), labels, labels.float(), torch.rand(4, 8, 8)))
        trainer.method.end_epoch()
    assert all(loss > 0 for loss in losses.values())

    changed = {name for name, value in network.state_dict().items() if not torch.equal(value, before[name])}
    in_trunk = {name for name in changed if ".trunk." in name}
    assert {"lora_" in name for name in in_trunk} == {"frozen": set(), "lora": {True}, "full": {False}}[
        tuning
    ]
    assert not any("running_" in name for name in changed)
    assert {"probe.weight", "backbone.adapter.1.conv.dynamic.a"} <= changed

    scores = trainer.score(views.numpy())
    network.backbone.prepare_for_export()
    np.testing.assert_allclose([trainer.score([view])[0] for view in views.numpy()], scores, atol=1e-5)


def test_only_the_last_tuned_blocks_learn():
    network = build_network(load_recipe("frozen", SMALL | {"tuning": "full", "tuned_blocks": 2}))
    learning = {
        name.split(".")[1] for name, w in network.backbone.trunk.named_parameters() if w.requires_grad
    }
    assert (learning, len(network.backbone.trunk.blocks)) == ({"4", "5"}, 6)


def test_clip_needs_only_its_name():
    recipe = load_recipe("frozen", {"backbone": "vit_base_patch32_clip_224.openai", "blocks": 1})
    network = build_network(recipe, pretrained=False)
    # The normalisation that OpenAI published.
    assert (network.backbone.mean.flatten() / 255).tolist() == pytest.approx(
        [0.4815, 0.4578, 0.4082], abs=1e-4
    )
    assert network(torch.zeros(3, *recipe.crop_rule.shape, dtype=torch.uint8)).shape == (3,)


def test_weights_come_from_a_folder(tmp_path):
    stored = timm.create_model("test_vit").state_dict()
    save_file(stored, tmp_path / "model.safetensors")
    trunk = build_network(load_recipe("frozen", SMALL | {"weights": str(tmp_path)})).backbone.trunk
    assert torch.equal(trunk.blocks[0].attn.qkv.weight, stored["blocks.0.attn.qkv.weight"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "dino"}, "timm knows"),
        ({"weights": "/nowhere"}, "model.safetensors"),
        ({"blocks": 99}, "blocks"),
        ({"backbone": "test_resnet", "tuning": "full", "tuned_blocks": 1}, "vision transformer"),
    ],
)
def test_a_wrong_backbone_gets_one_line(settings, message):
    with pytest.raises(UsageError, match=message):
        build_network(load_recipe("frozen", SMALL | settings))


def test_kept_features_are_those_of_the_views_and_are_encoded_once(domains):
    recipe, source = load_recipe("frozen", SHORT | {"precision": "float32"}), open_data(domains[0])
    trainer = Trainer(build_network(recipe), recipe)
    examples = Examples([(source, sample) for sample in source.samples if not sample.reason], recipe.data, 8)
    batches = trainer.batches(examples)
    list(batches.epoch(1))
    batches._encode = None
    for kept, plain in zip(batches.epoch(1), Batches(examples, recipe.schedule).epoch(1), strict=True):
        torch.testing.assert_close(
            kept.columns, (*trainer.passes.encode(*plain.inputs), *plain.columns[1:]), equal_nan=True
        )


def test_a_frozen_run_resumes_to_the_same_weights(domains, tmp_path, no_export):
    settings = SHORT | {"lr_step": 10}
    train(domains[:1], tmp_path / "whole", "frozen", settings)
    train(domains[:1], tmp_path / "halves", "frozen", settings | {"epochs": 1})
    train(domains[:1], tmp_path / "halves", overrides={"epochs": 2}, resume=True)
    torch.testing.assert_close(
        *(Checkpoint.load(tmp_path / name).best for name in ("whole", "halves")), atol=0, rtol=0
    )


def test_a_lora_transformer_with_two_views_exports_in_int8(domains, tmp_path, portrait):
    settings = SHORT | {"tuning": "lora", "blocks": 2, "int8": True, "lr": 0.01}
    model = iadg.load(train(domains[:1], tmp_path, "frozen", settings))
    assert (model.info.precision, model.info.crop.shape) == ("int8", (64, 128, 3))
    crops = np.stack([portrait[row : row + 64, 160:288] for row in range(0, 400, 50)])
    expected = Checkpoint.load(tmp_path).network().eval()(torch.from_numpy(crops)).detach()
    np.testing.assert_allclose(model.score_crops(crops), expected, atol=0.05)


def test_a_dimmer_picture_has_the_same_features(portrait):
    network, view = build_network(load_recipe("frozen", SMALL)), portrait[64:192:2, 160:288:2] // 4
    bright, dim, other = network.encode(
        torch.tensor(np.stack([4 * view, 2 * view, 4 * view[..., ::-1]]))
    ).summary
    assert (bright - dim).norm() < 0.05 * (bright - other).norm()
