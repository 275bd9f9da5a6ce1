"""Losses by source domain, which SA-FAS and GAC-FAS share. Each returns one rank's share of the whole."""

import torch
from torch import Tensor
from torch.nn import functional

from iadg.methods.batch import Batch
from iadg.nn import ranks

_TEMPERATURE = 0.1
# Both papers' code scales the loss by the temperature over 0.07, and their weights are set for that.
_SCALE = _TEMPERATURE / 0.07


def domains_of(batch: Batch) -> Tensor:
    assert batch.domains is not None
    return batch.domains


def domain_risks(log_odds: Tensor, batch: Batch, sources: int) -> Tensor:
    """(sources,): each domain's mean cross-entropy, over the number of domains that are in the batch."""
    members = functional.one_hot(domains_of(batch), sources)
    sizes = ranks.summed(members.sum(0))
    totals = (members * batch.cross_entropy(log_odds)[:, None]).sum(0)
    return totals / (sizes.clamp(min=1) * sizes.count_nonzero())


def contrastive_loss(embeddings: Tensor, batch: Batch) -> Tensor:
    """Supervised contrast (Khosla et al., 2020), in which samples belong together if domain and class agree.

    A sample that is alone in its group serves only as a negative.
    """
    points = ranks.joined(functional.normalize(embeddings))
    groups = ranks.joined(2 * domains_of(batch) + batch.labels)
    itself = torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    with torch.autocast(points.device.type, enabled=False):
        similarity = points @ points.T / _TEMPERATURE
    negative_log_p = similarity.masked_fill(itself, -torch.inf).logsumexp(1, keepdim=True) - similarity
    positive = (groups[:, None] == groups) & ~itself
    per_anchor = (negative_log_p * positive).sum(1) / positive.sum(1).clamp(min=1)
    return _SCALE * per_anchor.sum() / (positive.any(1).sum().clamp(min=1) * ranks.count())
