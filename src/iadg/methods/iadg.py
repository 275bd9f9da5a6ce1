"""IADG (Zhou et al., CVPR 2023): the loss of section 3.4, over the original and the style-augmented branch.

With its parts switched off it is the paper's baseline, and without the depth loss too, the binary CNN.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import functional

from iadg.methods.base import Losses, Method, Step
from iadg.methods.batch import Batch
from iadg.methods.settings import Mark, NetworkSettings, Settings, Share, Weight
from iadg.nn import ranks
from iadg.nn.activity import kernel_variation, mask_kept, recorded_kernels, style_shift
from iadg.nn.aiaw import AIAW, SelectiveWhitening, covariance
from iadg.nn.alternatives import GIW, ISW, IW, SHM, SSA, MixStyle
from iadg.nn.arrangement import Mixer, restyle_twice
from iadg.nn.backbones import Backbone, Features
from iadg.nn.csa import CSA, Restyler
from iadg.nn.dkg import normalise_kernels
from iadg.nn.layers import at_least_float32
from iadg.nn.network import WHITENED_CHANNELS, Classifier, LivenessNetwork

# The backbone's maps of a whole batch at 256 px would take gigabytes.
_MEASURED_AT_ONCE = 4


class IADGSettings(Settings):
    style: Annotated[Literal["csa", "mixstyle", "ssa", "shm", "none"], Mark.AFTER_BACKBONE] = "csa"
    whitening: Annotated[Literal["aiaw", "iw", "giw", "isw", "none"], Mark.AFTER_BACKBONE] = "aiaw"
    arrangement: Literal["paper", "released"] = "paper"
    bank_size: Annotated[int, Field(ge=1, le=4096), Mark.AFTER_BACKBONE] = 64
    k_live: Annotated[Share, Mark.AFTER_BACKBONE] = 0.003
    k_spoof: Annotated[Share, Mark.AFTER_BACKBONE] = 0.0006
    depth_weight: Weight = 0.1
    kernel_norm: Annotated[bool, Mark.ADDED, Mark.AFTER_BACKBONE] = False
    style_spread: Annotated[float, Field(ge=1, le=100), Mark.ADDED, Mark.AFTER_BACKBONE] = 1.0
    mask_memory: Annotated[float, Field(ge=0, lt=1), Mark.ADDED, Mark.AFTER_BACKBONE] = 0.0
    whitening_weight: Annotated[Weight, Mark.ADDED, Mark.AFTER_BACKBONE] = 1.0
    auxiliary_heads: Annotated[bool, Mark.ADDED] = False

    def trains_heads(self, probe_share: float) -> bool:
        return probe_share < 1 or self.auxiliary_heads

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.whitening in ("aiaw", "isw") and self.style == "none":
            raise ValueError(
                f"{self.whitening} compares two styles, so with style=none set whitening=none too"
            )
        return self


class IADG(Method):
    """`csa` and `aiaw` hold those modules, or what an ablation puts in their place."""

    name = "iadg"
    Settings = IADGSettings
    formerly: ClassVar[Mapping[str, str]] = {"alignment": "none"}
    trains_probe = across_ranks = True
    classifier_type: ClassVar[type[Classifier]] = Classifier

    def __init__(self, network: LivenessNetwork, settings: IADGSettings, sources: int) -> None:
        super().__init__(network, settings, sources)
        channels, released = network.backbone.channels, settings.arrangement == "released"
        self.csa = _restyler(settings, channels)
        self.aiaw = _whitening(settings, channels if released else WHITENED_CHANNELS)
        self.mixer = Mixer(channels) if released else None
        self.trains_heads = settings.trains_heads(network.probe_share)
        self._unobserved: list[Tensor] = []
        self._latest: Batch | None = None

    @classmethod
    def check(cls, design: NetworkSettings, settings: IADGSettings) -> None:
        if design.probe_share == 1 and settings.arrangement == "released":
            raise ValueError("probe_share=1 leaves out the heads that `released` works on")

    @classmethod
    def build_network(
        cls, backbone: Backbone, design: NetworkSettings, settings: IADGSettings
    ) -> LivenessNetwork:
        released = settings.arrangement == "released"
        if settings.kernel_norm:
            normalise_kernels(backbone)
        return LivenessNetwork(backbone, design.width, design.probe_share, released, cls.classifier_type)

    @classmethod
    def needs_depth(cls, design: NetworkSettings, settings: IADGSettings) -> bool:
        return settings.depth_weight > 0 and settings.trains_heads(design.probe_share)

    @property
    def splittable(self) -> bool:
        """Only a bank gives styles that do not come from the rest of the batch."""
        return self.mixer is None and (self.csa is None or isinstance(self.csa, CSA))

    @property
    def uses_every_weight(self) -> bool:
        """A head may be left out, and a mixer waits for the second epoch."""
        return self.settings.depth_weight > 0 and self.trains_heads and self.mixer is None

    @property
    def warming_up(self) -> bool:
        """In the first epoch there is no bank and no mask, and `observe` collects what they are made of."""
        return self.csa is not None and not self.csa.ready

    def losses(self, batch: Batch, progress: float) -> Losses:
        """The three terms of eq. 12."""
        network, maps, branches = self.network, batch.features.map, 1
        labels, targets = batch.labels, batch.targets
        classification = depth_error = whitening = targets.new_zeros(())
        further: Losses = {}
        if self.warming_up:
            self._unobserved.append(maps.detach())
        if network.probe is not None:
            classification = _cross_entropy(network.probe(batch.features.summary), targets)
        if self.trains_heads:
            if self.csa is not None and self.csa.ready:
                maps, branches = torch.cat([maps, self._augmented(maps, labels)]), 2
            normalised = network.classifier.normalised(maps)
            embeddings = network.classifier.embed(normalised)
            log_odds = network.classifier.decide(embeddings)
            classification = classification + _cross_entropy(log_odds, targets.repeat(branches))  # eq. 10
            if self.settings.depth_weight:
                depth = batch.depth.repeat(branches, 1, 1)
                error = (at_least_float32(network.depth(maps))[:, 0] - depth.nan_to_num()) * depth.isfinite()
                depth_error = error.square().mean((1, 2)).sum()  # eq. 11
            if self.aiaw is not None and (branches == 2 or isinstance(self.aiaw, IW)):
                whitened = normalised if self.mixer is None else self._mixed(*maps.chunk(branches))
                sigmas = covariance(whitened).chunk(branches)
                whitening = self.aiaw(sigmas[0], sigmas[-1], labels, batch.counts)  # eq. 9
            further = self.embedding_losses(embeddings[: len(labels)], batch, progress)
        return {
            "classification": batch.mean(classification),
            "depth": batch.mean(self.settings.depth_weight * depth_error),
            "whitening": self.settings.whitening_weight * whitening,
        } | further

    def embedding_losses(self, embeddings: Tensor, batch: Batch, progress: float) -> Losses:
        """What a subclass adds, from the classifier's embeddings (N, D) of the original branch."""
        return {}

    def gradients(self, batch: Batch, step: Step) -> Losses:
        self._unobserved.clear()
        self._latest = batch
        losses = step(batch)
        if self.warming_up:
            with step.autocast():
                self.observe(torch.cat(self._unobserved), batch.labels)
        return losses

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

    def end_epoch(self) -> dict[str, float]:
        """Renews the bank and the masks, and tells how much each part that is switched on does."""
        earlier = self.aiaw.masks.clone() if isinstance(self.aiaw, SelectiveWhitening) else None
        for module in (self.csa, self.aiaw):
            if module is not None:
                module.renew()
        if not self.trains_heads or self._latest is None:
            return {}
        inputs, labels = map(ranks.joined, self._latest.inputs), ranks.joined(self._latest.labels)
        figures = self.activity(list(inputs), labels)
        if self.aiaw is not None and earlier is not None:
            figures["mask_kept"] = mask_kept(earlier, self.aiaw.masks)
        return figures

    @torch.no_grad()
    def activity(self, inputs: Sequence[Tensor], labels: Tensor) -> dict[str, float]:
        """Of DKG and CSA, on a batch's `inputs`. It leaves no trace in any buffer or random stream."""
        network, training, figures = self.network, self.training, {}
        self.eval()
        with recorded_kernels(network) as kernels:
            parts = zip(*(column.split(_MEASURED_AT_ONCE) for column in inputs), strict=True)
            maps = torch.cat([self._feature_map(*part) for part in parts])
        if kernels:
            figures["kernel_variation"] = kernel_variation(kernels)
        if self.csa is not None:
            with torch.random.fork_rng(devices=[]):  # styles are drawn on the CPU
                branches = maps, self._augmented(maps, labels)
            figures["style_shift"] = style_shift(*map(network.classifier.normalised, branches))
        self.train(training)
        return figures

    def describe(self) -> str:
        if not isinstance(self.aiaw, AIAW):
            return ""
        return "whitening masks: {} entries for spoof, {} for live".format(*self.aiaw.sizes)

    def _feature_map(self, *inputs: Tensor) -> Tensor:
        encoded = (
            Features(*map(at_least_float32, inputs)) if len(inputs) > 1 else self.network.encode(*inputs)
        )
        return self.network.backbone.adapt(encoded).map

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


def _restyler(settings: IADGSettings, channels: int) -> Restyler | None:
    match settings.style:
        case "csa":
            return CSA(channels, settings.bank_size, settings.style_spread)
        case "shm":
            return SHM(channels, settings.bank_size, settings.style_spread)
        case "mixstyle":
            return MixStyle()
        case "ssa":
            return SSA()
        case "none":
            return None


def _whitening(settings: IADGSettings, channels: int) -> SelectiveWhitening | IW | None:
    match settings.whitening:
        case "aiaw":
            return AIAW(channels, settings.k_live, settings.k_spoof, settings.mask_memory)
        case "isw":
            return ISW(channels)
        case "iw":
            return IW(channels)
        case "giw":
            return GIW(channels)
        case "none":
            return None
