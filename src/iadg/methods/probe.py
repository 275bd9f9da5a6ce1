"""Training a linear probe on a pretrained backbone's summary. None of this is in the paper."""

from torch import Tensor

from iadg.methods.base import Losses, Method
from iadg.methods.batch import Batch
from iadg.methods.wrapper import Wrapper
from iadg.nn.network import LivenessNetwork


def probe_loss(network: LivenessNetwork, batch: Batch) -> Tensor:
    """The probe's mean cross-entropy."""
    assert network.probe is not None
    return batch.mean(batch.cross_entropy(network.probe(batch.features.summary)))


class ProbeOnly(Method):
    """Trains the probe, and any tuned layers of the backbone. `fast` and `accurate` use it."""

    @property
    def splittable(self) -> bool:
        return True

    def losses(self, batch: Batch, progress: float) -> Losses:
        return {"classification": probe_loss(self.network, batch)}


class WithProbe(Wrapper):
    """Trains a probe beside another method's classifier. The recipe `frozen` uses it."""

    def losses(self, batch: Batch, progress: float) -> Losses:
        own = probe_loss(self.network, batch)
        losses = self.inner.losses(batch, progress)
        return losses | {"classification": own + losses.get("classification", 0)}
