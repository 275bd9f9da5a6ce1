"""The training loss (section 3.4), over the original and the style-augmented branch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from iadg.nn.alternatives import IW
from iadg.nn.arrangement import Mixer, restyle_twice
from iadg.nn.backbones import Features
from iadg.nn.imitation import Imitation
from iadg.nn.layers import widen
from iadg.nn.network import IADG
from iadg.nn.ssdg import SSDG
from iadg.nn.styles import Restyler
from iadg.nn.whitening import SelectiveWhitening, covariance

LOSSES = ("classification", "depth", "whitening")


class Objective(nn.Module):
    """`csa` and `aiaw` hold those modules, or what an ablation puts in their place."""

    def __init__(
        self,
        network: IADG,
        csa: Restyler | None,
        aiaw: SelectiveWhitening | IW | None,
        depth_weight: float,
        mixer: Mixer | None = None,
        ssdg: SSDG | None = None,
        imitation: Imitation | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.csa = csa
        self.aiaw = aiaw
        self.depth_weight = depth_weight
        self.mixer = mixer
        self.ssdg = ssdg
        self.imitation = imitation
        self.losses = LOSSES + sum((part.LOSSES for part in (ssdg, imitation) if part is not None), ())

    @property
    def warming_up(self) -> bool:
        """In the first epoch there is no bank and no mask, and `observe` collects what they are made of."""
        return self.csa is not None and not self.csa.ready

    def forward(
        self,
        features: Features,
        labels: Tensor,
        targets: Tensor,
        depth: Tensor,
        domains: Tensor | None,
        counts: Tensor,
        lessons: Tensor | None = None,
    ) -> Tensor:
        """The three terms of eq. 12 and any of SSDG's or a teacher's, in the order of `losses`.

        `targets` (N,) is the P(live) to learn. `depth` (N, H, W) runs from 0 to 1, and is NaN for a sample
        without a map. Only SSDG has `domains` (N,). `counts` (2,) gives the spoof and live samples of the
        whole batch, so that the losses of its parts add up to its own.
        """
        network, maps, branches = self.network, features.map, 1
        classification = depth_error = whitening = targets.new_zeros(())
        alignment = []
        if network.probe is not None:
            classification = _cross_entropy(network.probe(features.summary), targets)
        if network.probe_share < 1:
            if self.csa is not None and self.csa.ready:
                maps, branches = torch.cat([maps, self._augmented(maps, labels)]), 2
            normalised = network.classifier.normalised(maps)
            embeddings = network.classifier.embed(normalised)
            log_odds = network.classifier.decide(embeddings)
            classification = classification + _cross_entropy(log_odds, targets.repeat(branches))  # eq. 10
            if self.depth_weight:
                depth = depth.repeat(branches, 1, 1)
                error = (widen(network.depth(maps))[:, 0] - depth.nan_to_num()) * depth.isfinite()
                depth_error = error.square().mean((1, 2)).sum()  # eq. 11
            if self.aiaw is not None and (branches == 2 or isinstance(self.aiaw, IW)):
                whitened = normalised if self.mixer is None else self._mixed(*maps.chunk(branches))
                sigmas = covariance(whitened).chunk(branches)
                whitening = self.aiaw(sigmas[0], sigmas[-1], labels, counts)  # eq. 9
            if self.ssdg is not None:
                alignment = self.ssdg(embeddings[: len(labels)], labels, domains)
        size, imitation = counts.sum(), []
        if self.imitation is not None and network.probe is not None:
            imitation = [self.imitation(network.probe.standardised(features.summary), lessons) / size]
        return torch.stack(
            [classification / size, self.depth_weight * depth_error / size, whitening, *alignment, *imitation]
        )

    @torch.no_grad()
    def observe(self, features: Tensor, labels: Tensor) -> None:
        """Restyles a whole batch from its own same-class samples, only to collect styles and V."""
        branches = features, self._augmented(features, labels)
        if isinstance(self.aiaw, SelectiveWhitening):
            if self.mixer is None:
                original, augmented = map(self.network.classifier.normalised, branches)
            else:
                original, augmented = self._mixed(*branches).chunk(2)
            self.aiaw.collect(covariance(original), covariance(augmented), labels)

    def renew(self) -> None:
        for module in (self.csa, self.aiaw):
            if module is not None:
                module.renew()

    def _augmented(self, features: Tensor, labels: Tensor) -> Tensor:
        assert self.csa is not None
        if self.mixer is None:
            return self.csa(features, labels)  # eq. 3 to 5
        return self.mixer(restyle_twice(self.csa, features, labels))

    def _mixed(self, original: Tensor, *augmented: Tensor) -> Tensor:
        """Where the released code takes Σ. The augmented branch has already been through the mixer."""
        assert self.mixer is not None
        return torch.cat([self.mixer(original), *augmented])


def _cross_entropy(log_odds: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(log_odds, targets.to(log_odds.dtype), reduction="sum")
