"""The network that is trained and exported: a backbone under the classifier and the depth head."""

import torch
from torch import Tensor, nn

from iadg.nn.backbones import Backbone, Features
from iadg.nn.layers import Block, at_least_float32, convolution, instance_norm, scaled

# Narrow networks keep this many too. With fewer, the paper's ratios would give masks of a few entries.
WHITENED_CHANNELS = 128


class Classifier(nn.Module):
    def __init__(self, channels: int, width: float = 1.0) -> None:
        super().__init__()
        middle, last = scaled(256, width), scaled(512, width)
        self.first = Block(convolution(channels, WHITENED_CHANNELS), pool=True)
        self.rest = nn.Sequential(
            Block(convolution(WHITENED_CHANNELS, middle), pool=True), Block(convolution(middle, last))
        )
        self.linear = nn.Linear(last, 2)

    def normalised(self, features: Tensor) -> Tensor:
        """Where Σ is taken: after the first convolution, which mixes channels, and its InstanceNorm."""
        return instance_norm(self.first.conv(features))

    def embed(self, normalised: Tensor) -> Tensor:
        """(N, D), in float32."""
        return at_least_float32(self.rest(self.first.activate(normalised))).mean((2, 3))

    def decide(self, embeddings: Tensor) -> Tensor:
        """The log-odds of live (N,), so that their sigmoid is the softmax of the two logits."""
        with torch.autocast(embeddings.device.type, enabled=False):
            spoof, live = self._logits(embeddings).unbind(1)
        return live - spoof

    def forward(self, normalised: Tensor) -> Tensor:
        return self.decide(self.embed(normalised))

    def _logits(self, embeddings: Tensor) -> Tensor:
        return self.linear(embeddings)


def depth_head(channels: int, width: float = 1.0, released: bool = False) -> nn.Module:
    """Only the `released` one normalises its output, which does not suit a spoof's label of zeros."""
    first, second = scaled(128, width), scaled(64, width)
    output = Block(convolution(second, 1)) if released else nn.Conv2d(second, 1, 3, padding=1)
    return nn.Sequential(Block(convolution(channels, first)), Block(convolution(first, second)), output)


class Probe(nn.Module):
    """A linear classifier on a backbone's summary. It sees the channel means that InstanceNorm removes."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.weight = nn.Parameter(torch.zeros(channels))

    def standardise(self, summaries: Tensor, alike: bool = False) -> None:
        """Centred on a balanced sample, the probe needs no bias.

        `alike` scales all features by one number, for a trunk that is about to change them.
        """
        self.mean.copy_(summaries.mean(0))
        self.deviation.copy_((summaries.square().mean().sqrt() if alike else summaries.std(0)) + 1e-3)

    def standardised(self, summary: Tensor) -> Tensor:
        return (summary - self.mean) / self.deviation

    def forward(self, summary: Tensor) -> Tensor:
        """The log-odds of live (N,). Elementwise, so that autocast leaves it in float32."""
        return (self.standardised(summary) * self.weight).sum(1)


class LivenessNetwork(nn.Module):
    """`probe_share` is the probe's part of the log-odds; the classifier has the rest.

    `released` takes the released code's depth output and score.
    """

    def __init__(
        self,
        backbone: Backbone,
        width: float = 1.0,
        probe_share: float = 0.0,
        released: bool = False,
        classifier: type[Classifier] = Classifier,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.classifier = classifier(backbone.channels, width)
        self.depth = depth_head(backbone.channels, width, released)
        self.released = released
        self.probe_share = probe_share
        self.probe = Probe(backbone.summary_channels) if probe_share else None

    def encode(self, views: Tensor) -> Features:
        """From uint8 RGB (N, S, S, 3), which makes the pixels channels-last."""
        return self.backbone.encode(views.permute(0, 3, 1, 2).to(self.classifier.linear.weight.dtype))

    def embed(self, features: Features) -> Tensor:
        """What the classifier decides on: (N, D), in float32."""
        return self.classifier.embed(self.classifier.normalised(features.map))

    def log_odds(self, features: Features) -> Tensor:
        """Of live (N,), from the original branch alone."""
        shares = []
        if self.probe is not None:
            shares.append(self.probe_share * self.probe(features.summary))
        if self.probe_share < 1:
            shares.append((1 - self.probe_share) * self.classifier(self.classifier.normalised(features.map)))
        log_odds = sum(shares[1:], shares[0])
        if self.released:
            mean_depth = at_least_float32(self.depth(features.map)).mean((1, 2, 3))
            return ((log_odds.sigmoid() + mean_depth) / 2).logit(1e-7)
        return log_odds

    def forward(self, crops: Tensor) -> Tensor:
        """uint8 RGB (N, S, V·S, 3), V views side by side, to P(live) (N,)."""
        size, count = crops.shape[1], crops.shape[2] // crops.shape[1]
        views = crops.reshape(-1, size, count, size, 3).transpose(1, 2).reshape(-1, size, size, 3)
        return self.log_odds(self.backbone.adapt(self.encode(views))).reshape(-1, count).mean(1).sigmoid()
