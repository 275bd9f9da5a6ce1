"""IADG (Zhou et al., CVPR 2023): the loss of section 3.4, over the original and the style-augmented branch.

With its parts switched off it is the paper's baseline, and without the depth loss too, the binary CNN.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from iadg.methods.ablations import style_module, whitening_module
from iadg.methods.base import Losses, Method, Step
from iadg.methods.batch import Batch
from iadg.methods.probe import ProbeOnly, WithProbe
from iadg.methods.settings import Mark, NetworkSettings, Settings, Share, Weight
from iadg.nn import ranks
from iadg.nn.activity import kernel_variation, mask_kept, recorded_kernels, style_shift
from iadg.nn.aiaw import AIAW, SelectiveWhitening, covariance
from iadg.nn.arrangement import PaperArrangement, ReleasedArrangement
from iadg.nn.backbones import Backbone, Features
from iadg.nn.csa import CSA
from iadg.nn.dkg import normalise_kernels
from iadg.nn.layers import at_least_float32
from iadg.nn.network import Classifier, LivenessNetwork

# `activity` encodes this many pictures at a time, since a whole batch at 256 px would take gigabytes.
_MEASURED_AT_ONCE = 4


class IADGSettings(Settings):
    """The recipe keys of the methods `iadg` and `ssdg`. The defaults are the paper's."""

    style: Annotated[Literal["csa", "mixstyle", "ssa", "shm", "none"], Mark.AFTER_BACKBONE] = "csa"
    whitening: Annotated[Literal["aiaw", "iw", "giw", "isw", "none"], Mark.AFTER_BACKBONE] = "aiaw"
    arrangement: Literal["paper", "released"] = "paper"
    bank_size: Annotated[int, Field(ge=1, le=4096), Mark.AFTER_BACKBONE] = 64
    k_live: Annotated[Share, Mark.AFTER_BACKBONE] = 0.003
    k_spoof: Annotated[Share, Mark.AFTER_BACKBONE] = 0.0006
    depth_weight: Weight = 0.1
    kernel_norm: Annotated[bool, Mark.AFTER_BACKBONE] = False
    style_spread: Annotated[float, Field(ge=1, le=100), Mark.AFTER_BACKBONE] = 1.0
    mask_momentum: Annotated[float, Field(ge=0, lt=1), Mark.AFTER_BACKBONE] = 0.0
    whitening_weight: Annotated[Weight, Mark.AFTER_BACKBONE] = 1.0

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.whitening in ("aiaw", "isw") and self.style == "none":
            raise ValueError(
                f"{self.whitening} compares two styles, so with style=none set whitening=none too"
            )
        return self


class IADG(Method):
    """The paper's method. `csa` and `aiaw` hold those modules, or what an ablation puts in their place."""

    name = "iadg"
    Settings = IADGSettings
    trains_probe = across_ranks = True
    classifier_type: ClassVar[type[Classifier]] = Classifier

    def __init__(self, network: LivenessNetwork, settings: IADGSettings, sources: int) -> None:
        super().__init__(network, settings, sources)
        channels, released = network.backbone.channels, settings.arrangement == "released"
        self.arrangement = ReleasedArrangement(channels) if released else PaperArrangement()
        self.csa = style_module(settings.style, channels, settings.bank_size, settings.style_spread)
        self.aiaw = whitening_module(
            settings.whitening,
            self.arrangement.whitened_channels,
            settings.k_live,
            settings.k_spoof,
            settings.mask_momentum,
        )
        self._warm_up_features: list[Tensor] = []
        self._latest_batch: Batch | None = None

    # The paper's losses.

    def losses(self, batch: Batch, progress: float) -> Losses:
        """Eq. 12: L_cls + λ·L_dep + L_AIAW, where each term covers both branches."""
        features = self.branches(batch)  # F and then F_aug, by eq. 3 to 5
        normalised = self.network.classifier.normalised(features)
        return {
            **self.classification_losses(self.network.classifier.embed(normalised), batch, progress),
            "depth": batch.mean(self.settings.depth_weight * self.depth_error(features, batch)),
            "whitening": self.settings.whitening_weight * self.whitening_loss(features, normalised, batch),
        }

    def branches(self, batch: Batch) -> Tensor:
        """The feature maps F, followed by their restyled copies once there are styles to give them."""
        features = batch.features.map
        if self.warming_up:
            self._warm_up_features.append(features.detach())
        if self.csa is None or self.warming_up:
            return features
        return torch.cat([features, self.arrangement.augment(self.csa, features, batch.labels)])

    def classification_losses(self, embeddings: Tensor, batch: Batch, progress: float) -> Losses:
        """Eq. 10: the cross-entropy."""
        log_odds = self.network.classifier.decide(embeddings).view(-1, len(batch.labels))
        return {"classification": batch.mean(batch.cross_entropy(log_odds))}

    def depth_error(self, features: Tensor, batch: Batch) -> Tensor:
        """Eq. 11: the depth maps' mean squared errors, summed. A live face without a label adds nothing."""
        if not self.settings.depth_weight:
            return batch.targets.new_zeros(())
        label = batch.depth.repeat(len(features) // len(batch.labels), 1, 1)
        error = (at_least_float32(self.network.depth(features))[:, 0] - label.nan_to_num()) * label.isfinite()
        return error.square().mean((1, 2)).sum()

    def whitening_loss(self, features: Tensor, normalised: Tensor, batch: Batch) -> Tensor:
        """Eq. 9, on Σ_org and Σ_aug. It is zero until there are masks."""
        if self.aiaw is None or (self.warming_up and isinstance(self.aiaw, SelectiveWhitening)):
            return batch.targets.new_zeros(())
        size = len(batch.labels)
        sigmas = covariance(self.arrangement.whitened(features, normalised, size)).split(size)
        return self.aiaw(sigmas[0], sigmas[-1], batch.labels, batch.counts)

    # The style bank and the masks, which each epoch collects for the next.

    @property
    def warming_up(self) -> bool:
        """True in the first epoch, which has no style bank and no masks yet."""
        return self.csa is not None and not self.csa.ready

    def gradients(self, batch: Batch, step: Step) -> Losses:
        self._warm_up_features.clear()
        self._latest_batch = batch
        losses = step(batch)
        if self.warming_up:
            with step.autocast():
                self.observe(torch.cat(self._warm_up_features), batch.labels)
        return losses

    @torch.no_grad()
    def observe(self, features: Tensor, labels: Tensor) -> None:
        """Restyles a whole batch from its own same-class samples, only to collect styles and V."""
        assert self.csa is not None
        branches = features, self.arrangement.augment(self.csa, features, labels)
        if isinstance(self.aiaw, SelectiveWhitening):
            both, normalised = torch.cat(branches), map(self.network.classifier.normalised, branches)
            whitened = self.arrangement.whitened(both, torch.cat(list(normalised)), len(labels))
            original, augmented = map(covariance, whitened.chunk(2))
            self.aiaw.collect(original, augmented, labels)

    def end_epoch(self) -> dict[str, float]:
        """Renews the bank and the masks, and returns how much each part that is switched on does."""
        earlier = self.aiaw.masks.clone() if isinstance(self.aiaw, SelectiveWhitening) else None
        for module in (self.csa, self.aiaw):
            if module is not None:
                module.renew()
        if (batch := self._latest_batch) is None:
            return {}
        figures = self.activity(list(map(ranks.joined, batch.inputs)), ranks.joined(batch.labels))
        if self.aiaw is not None and earlier is not None:
            figures["mask_kept"] = mask_kept(earlier, self.aiaw.masks)
        return figures

    @torch.no_grad()
    def activity(self, inputs: Sequence[Tensor], labels: Tensor) -> dict[str, float]:
        """How much DKG and CSA change on a batch's `inputs`. It alters no buffer or random stream."""
        network, training, figures = self.network, self.training, {}
        self.eval()
        with recorded_kernels(network) as kernels:
            parts = zip(*(column.split(_MEASURED_AT_ONCE) for column in inputs), strict=True)
            maps = torch.cat([self._feature_map(*part) for part in parts])
        if kernels:
            figures["kernel_variation"] = kernel_variation(kernels)
        if self.csa is not None:
            with torch.random.fork_rng(devices=[]):  # styles are drawn on the CPU
                branches = maps, self.arrangement.augment(self.csa, maps, labels)
            figures["style_shift"] = style_shift(*map(network.classifier.normalised, branches))
        self.train(training)
        return figures

    def _feature_map(self, *inputs: Tensor) -> Tensor:
        encoded = (
            Features(*map(at_least_float32, inputs)) if len(inputs) > 1 else self.network.encode(*inputs)
        )
        return self.network.backbone.adapt(encoded).map

    # What the trainer asks of a method.

    @classmethod
    def check(cls, design: NetworkSettings, settings: IADGSettings) -> None:
        if design.probe_share == 1 and (cls is not IADG or settings.arrangement == "released"):
            user = "released" if cls is IADG else cls.name
            raise ValueError(f"probe_share=1 leaves out the heads that `{user}` works on")

    @classmethod
    def build_network(
        cls, backbone: Backbone, design: NetworkSettings, settings: IADGSettings
    ) -> LivenessNetwork:
        released = settings.arrangement == "released"
        if settings.kernel_norm:
            normalise_kernels(backbone)
        return LivenessNetwork(backbone, design.width, design.probe_share, released, cls.classifier_type)

    @classmethod
    def create(cls, network: LivenessNetwork, settings: IADGSettings, sources: int) -> Method:
        """At probe_share=1 the paper's heads have no part in the score, so only the probe is trained."""
        if network.probe_share == 1:
            return ProbeOnly(network, settings, sources)
        method = cls(network, settings, sources)
        return method if network.probe is None else WithProbe(method)

    @classmethod
    def needs_depth(cls, design: NetworkSettings, settings: IADGSettings) -> bool:
        return settings.depth_weight > 0 and design.probe_share < 1

    @property
    def splittable(self) -> bool:
        """Styles from a bank do not depend on the rest of the batch. Other styles and BatchNorm do."""
        return self.settings.arrangement == "paper" and (self.csa is None or isinstance(self.csa, CSA))

    @property
    def uses_every_weight(self) -> bool:
        """The depth head may be switched off, and the released mixer is idle in the first epoch."""
        return self.settings.depth_weight > 0 and self.settings.arrangement == "paper"

    def describe(self) -> str:
        if not isinstance(self.aiaw, AIAW):
            return ""
        return "whitening masks: {} entries for spoof, {} for live".format(*self.aiaw.sizes)

    def stored_name(self, name: str) -> str:
        return name.removeprefix("arrangement.")
