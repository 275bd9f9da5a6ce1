"""GAC-FAS (Le and Woo, CVPR 2024): sharpness-aware training, with one ascent for each source domain.

The gradient is ∇L(θ) + the mean over domains i of ∇L(θ + ε_i − gamma ∇L(θ)), and that of the contrastive
loss. L is the classification loss of all domains, and ε_i the ascent on domain i's own loss.
This is the paper's formula. The released code differs from it, as docs/plugins.md describes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.utils import get_total_norm

from iadg.methods.base import Losses, Method, Step
from iadg.methods.batch import Batch
from iadg.methods.domain_losses import contrastive_loss, domain_risks
from iadg.methods.settings import Count, NetworkSettings, Settings, Share, Weight


class GACFASSettings(Settings):
    contrast_weight: Weight = 0.2
    rho: Weight = 0.1
    """The length of an ascent."""
    gamma: Weight = 0.0002
    """The step down all domains' gradient, which rewards a domain's for agreeing with it."""
    ascent_start: Share = 1 / 15
    """The share of the run that takes plain steps first."""
    ascent_sources: Count | None = None
    """How many domains a step draws for its ascents, if not all. Each costs nearly two plain steps."""


def ascent(weights: dict[str, nn.Parameter], gradient: list[Tensor], rho: float) -> list[Tensor]:
    """ε = rho T²g / ‖Tg‖, where T is the size of each of a layer's weights, and 1 for anything else."""
    sizes = [weight.detach().abs() if name.endswith("weight") else 1 for name, weight in weights.items()]
    scaled = [size * part for size, part in zip(sizes, gradient, strict=True)]
    step = rho / (get_total_norm(scaled) + 1e-16)
    return [step * size * part for size, part in zip(sizes, scaled, strict=True)]


class GACFAS(Method):
    name = "gacfas"
    published_as = "GAC-FAS"
    Settings = GACFASSettings
    needs_domains = across_ranks = True

    @classmethod
    def needs_depth(cls, design: NetworkSettings, settings: GACFASSettings) -> bool:
        return False

    def losses(self, batch: Batch, progress: float) -> Losses:
        embeddings = self.network.embed(batch.features)
        risks = domain_risks(self.network.classifier.decide(embeddings), batch, self.sources)
        contrast = self.settings.contrast_weight * contrastive_loss(embeddings, batch)
        return {"classification": risks.sum(), "contrast": contrast}

    def gradients(self, batch: Batch, step: Step) -> Losses:
        losses = step(batch)
        if step.progress <= self.settings.ascent_start:
            return losses
        drawn = torch.randperm(self.sources)[: self.settings.ascent_sources].tolist()

        def by_domain(batch: Batch, _: float) -> Losses:
            risks = self._risks(batch)
            return {"all": risks.sum()} | {str(domain): risks[domain] for domain in drawn}

        def after_ascent(batch: Batch, _: float) -> Losses:
            return {"classification": self._risks(batch).sum() / len(drawn)}

        with step.buffers_kept():
            gradients = step.gradients(batch, by_domain)
            common = gradients.pop("all")
            for gradient in gradients.values():
                up = ascent(step.weights, gradient, self.settings.rho)
                with _moved(
                    step.weights, [e - self.settings.gamma * g for e, g in zip(up, common, strict=True)]
                ):
                    step(batch, after_ascent)
        return losses

    def _risks(self, batch: Batch) -> Tensor:
        return domain_risks(self.network.log_odds(batch.features), batch, self.sources)


@contextmanager
def _moved(weights: dict[str, nn.Parameter], changes: list[Tensor]) -> Iterator[None]:
    """Copied back afterwards, since subtracting the change again would leave rounding errors."""
    values = [weight.detach() for weight in weights.values()]
    before = [value.clone() for value in values]
    torch._foreach_add_(values, changes)
    try:
        yield
    finally:
        torch._foreach_copy_(values, before)
