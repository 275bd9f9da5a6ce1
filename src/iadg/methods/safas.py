"""SA-FAS (Sun et al., CVPR 2023): domains stay separable, and their live-spoof hyperplanes are aligned."""

from torch import Tensor, nn
from torch.nn import functional

from iadg.methods.base import Losses, Method
from iadg.methods.batch import Batch
from iadg.methods.domain_losses import contrastive_loss, domain_risks, domains_of
from iadg.methods.settings import NetworkSettings, Settings, Share, Weight
from iadg.nn.network import LivenessNetwork


class SAFASSettings(Settings):
    contrast_weight: Weight = 0.1
    head_alignment: Share = 0.005
    """1 − α: how far a head turns towards the least similar one, after each step."""
    head_alignment_start: Share = 0.2
    """The share of the run before that begins."""


def pulled(heads: Tensor, pull: float) -> Tensor:
    """PG-IRM's projection: each row of (E, D) turns towards the farthest other, and keeps its length."""
    directions = functional.normalize(heads)
    farthest = directions[(directions @ directions.T).argmin(1)]
    return functional.normalize(directions.lerp(farthest, pull)) * heads.norm(dim=1, keepdim=True)


class SAFAS(Method):
    """A head for each source learns. The network's own last layer only holds their mean, for export."""

    name = "safas"
    published_as = "SA-FAS"
    Settings = SAFASSettings
    needs_domains = across_ranks = True

    def __init__(self, network: LivenessNetwork, settings: SAFASSettings, sources: int) -> None:
        super().__init__(network, settings, sources)
        # All start as the network's own, so that `--from` goes on with the hyperplane that a run had.
        last = network.classifier.linear
        self.heads = nn.Parameter(last.weight.detach().diff(dim=0).repeat(sources, 1))
        self.biases = nn.Parameter(last.bias.detach().diff().repeat(sources))

    @classmethod
    def needs_depth(cls, design: NetworkSettings, settings: SAFASSettings) -> bool:
        return False

    def losses(self, batch: Batch, progress: float) -> Losses:
        embeddings = self.network.embed(batch.features)
        own = functional.one_hot(domains_of(batch), self.sources)
        # Elementwise, so that autocast leaves it in float32.
        log_odds = (((embeddings[:, None] * self.heads).sum(2) + self.biases) * own).sum(1)
        return {
            "classification": domain_risks(log_odds, batch, self.sources).sum(),
            "contrast": self.settings.contrast_weight * contrastive_loss(embeddings, batch),
        }

    def after_step(self, progress: float) -> None:
        if progress > self.settings.head_alignment_start:
            self.heads.copy_(pulled(self.heads, self.settings.head_alignment))
        last = self.network.classifier.linear
        for spoof_and_live, by_source in ((last.weight, self.heads), (last.bias, self.biases)):
            spoof_and_live[0], spoof_and_live[1] = 0, by_source.mean(0)

    def end_epoch(self) -> dict[str, float]:
        directions = functional.normalize(self.heads.detach())
        return {"head_cosine": (directions @ directions.T).min().item()}
