"""A method of your own: iadg train DATA... --out RUN --plugin own_method.py --recipe own_method.yaml

Live faces are drawn to one learnt centre, and attacks, which have nothing in common, are only kept from it.
"""

import torch
from pydantic import Field
from torch import nn
from torch.nn import functional

from iadg.methods import Method, Settings


class LiveCentre(Method):
    name = "live_centre"

    class Settings(Settings):  # keys for the recipe and for --set
        centre_weight: float = Field(0.5, ge=0)
        margin: float = Field(0.5, ge=0, le=2)

    def __init__(self, network, settings, sources):
        super().__init__(network, settings, sources)
        self.centre = nn.Parameter(torch.randn(network.classifier.linear.in_features))

    def losses(self, batch, progress):
        embeddings = self.network.embed(batch.features)
        log_odds = self.network.classifier.decide(embeddings)
        distance = 1 - functional.cosine_similarity(embeddings, self.centre[None])
        misplaced = torch.where(batch.labels == 1, distance, (self.settings.margin - distance).relu())
        return {
            "classification": batch.mean(batch.cross_entropy(log_odds)),
            "centre": self.settings.centre_weight * batch.mean(misplaced),
        }

    def end_epoch(self):  # more figures for the log
        return {"centre_length": self.centre.norm().item()}
