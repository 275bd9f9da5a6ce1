"""The released network: the authors' weights under our names."""

from collections.abc import Iterator

from torch import Tensor, nn

from iadg.experiments.released.torchfile import StateDict
from iadg.nn.backbones import PaperBackbone
from iadg.nn.network import LivenessNetwork

IMAGE_SIZE = 256
# The positive part of a map with mean 0 and variance 1 averages at most 1/2.
HIGHEST_SCORE = (1 + 1 / 2) / 2

_OUTSIDE_STAGES = {
    "backbone.stem.conv": "FeatExtractor.inc.conv",
    "classifier.first.conv": "Classifier.conv_block1.conv",
    "classifier.rest.0.conv": "Classifier.conv_block2.conv",
    "classifier.rest.1.conv": "Classifier.conv_block3.conv",
    "depth.0.conv": "DepthEstmator.conv_block1.conv",
    "depth.1.conv": "DepthEstmator.conv_block2.conv",
    "depth.2.conv": "DepthEstmator.conv_block3.conv",
}
_IN_A_STAGE = {
    "0.conv": "conv_block1_gate.conv",
    "1.conv.static": "conv_block2_gate.conv.conv_static",
    "1.conv.fuse": "conv_block2_gate.conv.fuse",
    "2.conv": "conv_block3_gate.conv",
}


class ReleasedNetwork(nn.Module):
    def __init__(self, released: StateDict) -> None:
        super().__init__()
        self.network = LivenessNetwork(PaperBackbone(IMAGE_SIZE), released=True)
        self.network.load_state_dict(dict(_translate(released, self.network.state_dict())))
        self.eval()

    def forward(self, crops: Tensor) -> Tensor:
        """uint8 RGB (N, 256, 256, 3) to (P(live) + mean depth) / 2, and 0 for a black crop."""
        return self.network(crops) * crops.float().amax((1, 2, 3)).clamp(max=1)


def _translate(released: StateDict, ours: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """Convolutions' biases are left behind: an InstanceNorm follows each, and removes it."""
    convolutions = dict(_OUTSIDE_STAGES)
    for number in range(3):
        stage, theirs = f"backbone.stages.{number}", f"FeatExtractor.down{number + 1}"
        convolutions |= {f"{stage}.{name}": f"{theirs}.{source}" for name, source in _IN_A_STAGE.items()}
        a, b = _dynamic_kernel(released, f"{theirs}.conv_block2_gate.conv")
        yield f"{stage}.1.conv.dynamic.a", a
        yield f"{stage}.1.conv.dynamic.b", b
    for name, source in convolutions.items():
        yield f"{name}.weight", released.tensor(f"{source}.weight", tuple(ours[f"{name}.weight"].shape))
    for part in ("weight", "bias"):
        name = f"classifier.linear.{part}"
        # Their first logit is live; ours is spoof.
        yield name, released.tensor(f"Classifier.fc.{part}", tuple(ours[name].shape)).flip(0)


def _dynamic_kernel(released: StateDict, dkg: str) -> tuple[Tensor, Tensor]:
    """Their two affine layers from a channel's mean to its kernel, as one."""
    weight = released.tensor(f"{dkg}.conv_kernel.weight", (9, 1, 1, 1)).reshape(3, 3)
    bias = released.tensor(f"{dkg}.conv_kernel.bias", (9,)).reshape(3, 3)
    scale = released.tensor(f"{dkg}.conv_k.weight", (1, 1, 1, 1)).squeeze()
    return scale * weight, scale * bias + released.tensor(f"{dkg}.conv_k.bias", (1,))
