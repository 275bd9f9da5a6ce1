"""The baseline of the other benchmarks: the paper's network and loss, written plainly.

Eager float32, channels-first, the whole batch at once, and before each epoch the released code's two passes
over the data for the style bank and for V.
"""

import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

import torch
from torch.nn import functional

from iadg.datasets import open_data
from iadg.training.assembly import build_method, build_network
from iadg.training.data.batches import Batches
from iadg.training.data.examples import Examples
from iadg.training.loop.hardware import choose_device


def plain_dynamic_convolution(self, x):
    kernels = self.a * x.mean((2, 3))[..., None, None, None] + self.b
    pairs = zip(x, kernels, strict=True)
    return torch.stack([functional.conv2d(one, kernel, padding=1, groups=len(one)) for one, kernel in pairs])


def plain_encode(self, views):
    return self.backbone.encode(views.permute(0, 3, 1, 2).contiguous().float())


@contextmanager
def plain_layers():
    with ExitStack() as patches:
        for name, plain in {
            "layers.instance_norm": functional.instance_norm,
            "network.instance_norm": functional.instance_norm,
            "dkg.DynamicConvolution.forward": plain_dynamic_convolution,
            "network.LivenessNetwork.encode": plain_encode,
        }.items():
            patches.enter_context(mock.patch(f"iadg.nn.{name}", plain))
        patches.enter_context(mock.patch("torch.channels_last", torch.contiguous_format))
        yield


def pairs_in(folder):
    source = open_data(folder)
    return [(source, sample) for sample in source.samples if not sample.reason]


@plain_layers()
def plain_epoch(data, recipe):
    """Seconds a picture. Its batches are made beforehand, so it never waits for a loader."""
    device = choose_device(recipe.device)
    network = build_network(recipe)
    method = build_method(network, recipe).to(device)
    optimizer = torch.optim.Adam(network.parameters(), recipe.lr, weight_decay=recipe.weight_decay)
    batches = list(
        Batches(Examples(pairs_in(data), recipe.data, network.backbone.size), recipe.schedule).epoch(1)
    )

    def on_device(some):
        return (batch.to(device) for batch in some)

    def steps(some):
        for batch in on_device(some):
            loss = sum(method.losses(replace(batch, encode=network.encode), 0).values())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loss.item()

    # Warms the allocator and the kernels.
    steps([next(batches[0].parts(2))] if device.type == "cpu" else batches[:2])
    started = time.perf_counter()
    with torch.no_grad():
        for batch in on_device(batches):
            method.csa(network.encode(*batch.inputs).map, batch.labels)
        method.csa.renew()
        for batch in on_device(batches):
            method.observe(network.encode(*batch.inputs).map, batch.labels)
        method.aiaw.renew()
    steps(batches)
    return (time.perf_counter() - started) / (len(batches) * recipe.batch_size)
