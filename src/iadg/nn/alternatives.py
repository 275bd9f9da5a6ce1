"""What Tables 4 and 6 put in the place of AIAW and of CSA."""

import torch
from torch import Tensor, nn

from iadg.nn.aiaw import SelectiveWhitening
from iadg.nn.csa import CSA, Restyler, classmates
from iadg.nn.layers import moved

_MIXSTYLE_ALPHA = 0.1
_GIW_GROUPS = 4
_ISW_CLUSTERS = 3


class SSA(Restyler):
    """Shuffled Style Assembly (Wang et al., CVPR 2022): the style of another sample, of either class."""

    def draw(self, styles: Tensor, labels: Tensor) -> Tensor:
        return styles[classmates(torch.zeros_like(labels))]


class MixStyle(SSA):
    """Zhou et al., ICLR 2021: a mix of a sample's own style and another's."""

    def draw(self, styles: Tensor, labels: Tensor) -> Tensor:
        alpha = torch.full((len(styles), 1), _MIXSTYLE_ALPHA, dtype=torch.float64)
        own_share = moved(torch.distributions.Beta(alpha, alpha).sample().to(styles.dtype), styles.device)
        return super().draw(styles, labels).lerp(styles, own_share)


class SHM(CSA):
    """The Style Hallucination Module (Zhao et al., ECCV 2022): CSA, with one bank for both classes."""

    def _basis(self, styles: Tensor, labels: Tensor, label: Tensor) -> Tensor:
        return super()._basis(styles, label.expand_as(labels), label)


class IW(nn.Module):
    """Instance whitening: pushes every covariance of the original branch to zero. It needs no V."""

    masks: Tensor

    def __init__(self, channels: int, groups: int = 1) -> None:
        super().__init__()
        group = torch.arange(channels) * groups // channels
        mask = (group[:, None] == group).triu(1).float()
        self.register_buffer("masks", mask.repeat(2, 1, 1), persistent=False)

    def forward(self, original: Tensor, augmented: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
        return _masked_mean(original, self.masks[0], counts)

    def renew(self) -> None:
        """The mask is fixed."""


class GIW(IW):
    """Group-wise whitening (Cho et al., CVPR 2019): only within groups of neighbouring channels."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, _GIW_GROUPS)


class ISW(SelectiveWhitening):
    """Instance selective whitening (Choi et al., CVPR 2021): one mask, on the original branch alone."""

    def forward(self, original: Tensor, augmented: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
        self.collect(original, augmented, labels)
        return _masked_mean(original, self.masks[0], counts)

    def _choose_masks(self, totals: Tensor, counts: Tensor) -> None:
        if counts.any():
            self.variance[:] = totals.sum(0) / counts.sum()
            self.masks[:] = clustered_mask(self.variance[0])


def clustered_mask(variance: Tensor) -> Tensor:
    """Ones in V's (C, C) strict upper triangle, except in the lowest of its k-means clusters."""
    from sklearn.cluster import KMeans  # takes a second to import

    upper = torch.ones_like(variance, dtype=torch.bool).triu(1)
    clusters = KMeans(_ISW_CLUSTERS, n_init=10, random_state=0).fit(variance[upper][:, None].cpu().double())
    sensitive = torch.from_numpy(clusters.labels_ != clusters.cluster_centers_.argmin())
    return torch.zeros_like(variance).masked_scatter(upper, sensitive.to(variance))


def _masked_mean(covariances: Tensor, mask: Tensor, counts: Tensor) -> Tensor:
    return (covariances.abs() * mask).sum() / (mask.sum().clamp(min=1) * counts.sum())
