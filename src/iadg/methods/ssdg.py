"""Single-Side Domain Generalization (Jia et al., CVPR 2020)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from iadg.methods.base import Losses
from iadg.methods.batch import Batch
from iadg.methods.iadg import IADG, IADGSettings
from iadg.nn import ranks
from iadg.nn.network import Classifier, LivenessNetwork

_MARGIN = 0.1
_TRIPLET_WEIGHT, _ADVERSARY_WEIGHT = 2.0, 0.1
# Bare cosines would keep P(live) between 0.12 and 0.88.
_SPHERE_SCALE = 16


def triplet_loss(embeddings: Tensor, groups: Tensor) -> Tensor:
    """For (N, D) and (N,): the mean violation of the margin, over the triplets that violate it."""
    distance = (embeddings[:, None] - embeddings).norm(dim=2)  # on MPS, cdist may have no gradient
    same = groups[:, None] == groups
    positive = same & ~torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    triplets = positive[:, :, None] & ~same[:, None, :]
    violations = (distance[:, :, None] - distance[:, None, :] + _MARGIN).relu() * triplets
    return violations.sum() / violations.count_nonzero().clamp(min=1)


def reverse_gradient(x: Tensor, strength: float) -> Tensor:
    return x.detach() + strength * (x.detach() - x)


class SphericalClassifier(Classifier):
    """Embeddings and class weights have unit length, so that only the angle decides."""

    def __init__(self, channels: int, width: float = 1.0) -> None:
        super().__init__(channels, width)
        size = self.linear.in_features
        self.bottleneck = nn.Sequential(nn.Linear(size, size), nn.ReLU())
        self.linear = nn.Linear(size, 2, bias=False)

    def embed(self, normalised: Tensor) -> Tensor:
        pooled = super().embed(normalised)
        with torch.autocast(pooled.device.type, enabled=False):
            return functional.normalize(self.bottleneck(pooled))

    def _logits(self, embeddings: Tensor) -> Tensor:
        return _SPHERE_SCALE * functional.linear(embeddings, functional.normalize(self.linear.weight))


class Alignment(nn.Module):
    """Live faces of all domains form one group, and each domain's spoofs a group of their own."""

    def __init__(self, channels: int, domains: int) -> None:
        super().__init__()
        self.discriminator = nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(), nn.Dropout(0.5), nn.Linear(channels, domains)
        )

    def forward(self, embeddings: Tensor, labels: Tensor, domains: Tensor, progress: float) -> Losses:
        """This rank's share of the two weighted terms, for unit embeddings (N, D) and domains from 0.

        The reversed gradient grows with `progress`, while the discriminator learns.
        """
        embeddings, live, domains = map(ranks.joined, (embeddings, labels, domains))
        triplet = triplet_loss(embeddings, (1 - live) * (1 + domains))
        guesses = self.discriminator(reverse_gradient(embeddings, math.tanh(5 * progress)))
        errors = functional.cross_entropy(guesses, domains, reduction="none")
        adversary = (errors * live).sum() / live.sum().clamp(min=1)
        return {
            "triplet": _TRIPLET_WEIGHT * triplet / ranks.count(),
            "adversary": _ADVERSARY_WEIGHT * adversary / ranks.count(),
        }


class SSDG(IADG):
    """It can be combined with any of IADG's parts. The recipe `ssdg` switches them all off."""

    name = "ssdg"
    needs_domains = across_ranks = True
    classifier_type = SphericalClassifier

    def __init__(self, network: LivenessNetwork, settings: IADGSettings, sources: int) -> None:
        super().__init__(network, settings, sources)
        self.ssdg = Alignment(network.classifier.linear.in_features, sources)

    def classification_losses(self, embeddings: Tensor, batch: Batch, progress: float) -> Losses:
        """Adds the triplet and adversarial losses, on the original branch."""
        losses = super().classification_losses(embeddings, batch, progress)
        return losses | self.ssdg(embeddings[: len(batch.labels)], batch.labels, batch.domains, progress)
