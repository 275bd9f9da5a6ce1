"""Any timm network as the backbone: frozen, with LoRA, or fully tuned."""

from pathlib import Path
from typing import Any, Self

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from iadg.errors import IadgError, UsageError
from iadg.nn.backbones import SMALLEST_MAP, Backbone, Features
from iadg.nn.dkg import KERNELS
from iadg.nn.layers import Block, at_least_float32, convolution

_ADAPTER_CHANNELS = 64
_LORA_RANK = 8


class TimmBackbone(Backbone):
    """F is the trunk's last map through a residual DKG adapter; the summary, that map's mean.

    `with_head` puts the trunk's own pooled feature before the mean.

    `weights` is `hub`, `none`, or a folder that holds `model.safetensors`. `blocks` keeps only a
    transformer's first blocks, and `tuned_blocks` lets only its last ones learn.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        name: str,
        image_size: int,
        tuning: str = "frozen",
        weights: str = "hub",
        kernel: str = "dkg",
        blocks: int | None = None,
        *,
        with_head: bool = True,
        tuned_blocks: int | None = None,
        learn_statistics: bool = False,
    ) -> None:
        super().__init__()
        trunk = _create(name, image_size, weights).eval().requires_grad_(tuning == "full")
        self.trunk, statistics = trunk, trunk.pretrained_cfg
        if blocks is not None:
            if not isinstance(self.trunk, VisionTransformer) or blocks > len(self.trunk.blocks):
                raise UsageError(f"blocks={blocks} needs a vision transformer with at least that many blocks")
            self.trunk.blocks = self.trunk.blocks[:blocks]
        if tuned_blocks is not None:
            if not isinstance(self.trunk, VisionTransformer):
                raise UsageError(f"tuned_blocks={tuned_blocks} needs a vision transformer")
            self.trunk.requires_grad_(False).blocks[-tuned_blocks:].requires_grad_()
        self._with_head, self._learn_statistics = with_head, learn_statistics
        self.frozen = tuning == "frozen"
        if tuning == "lora":
            _add_lora(self.trunk)
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(buffer, 255 * torch.tensor(statistics[key]).view(3, 1, 1))
        with torch.no_grad():
            feature_map, summary = self.encode(torch.zeros(1, 3, image_size, image_size))
        self.channels, self.size = feature_map.shape[1:3]
        self.summary_channels = summary.shape[1]
        self.adapter = None if kernel == "none" else _adapter(self.channels, kernel)

    def train(self, mode: bool = True) -> Self:
        """Unless learnt, BatchNorms keep their statistics, so that no sample depends on its batch."""
        super().train(mode)
        self.trunk.train(mode and self._learn_statistics)
        return self

    def encode(self, pixels: Tensor) -> Features:
        # At one level of exposure, so that brightness cannot stand in for liveness.
        pixels = pixels * (128 / (pixels.square().mean((1, 2, 3), keepdim=True).sqrt() + 1))
        final, (feature_map,) = self.trunk.forward_intermediates(
            (pixels - self.mean) / self.deviation, indices=1, norm=True, output_fmt="NCHW"
        )
        summary = at_least_float32(feature_map).mean((2, 3))
        if self._with_head:
            summary = torch.cat(
                [at_least_float32(self.trunk.forward_head(final, pre_logits=True)), summary], dim=1
            )
        if feature_map.shape[2] < SMALLEST_MAP:
            feature_map = functional.interpolate(feature_map, SMALLEST_MAP, mode="bilinear")
        if torch.is_autocast_enabled(device := pixels.device.type):
            # Halves the memory of kept features, and the heads' convolutions would round them so anyway.
            feature_map = feature_map.to(torch.get_autocast_dtype(device))
        return Features(feature_map, summary)

    def adapt(self, encoded: Features) -> Features:
        if self.adapter is None:
            return encoded
        feature_map = encoded.map.contiguous(memory_format=torch.channels_last)
        return Features(feature_map + self.adapter(feature_map), encoded.summary)

    def prepare_for_export(self) -> None:
        """Folds LoRA's updates into the weights, so that an exported model pays nothing for them."""
        for module in self.trunk.modules():
            if hasattr(module, "lora_A"):
                module.merge()


def _create(name: str, image_size: int, weights: str) -> Any:
    if not timm.is_model(name := name.removeprefix("timm/")):
        raise UsageError(f"backbone={name} is not `paper`, a registered backbone or a model that timm knows")
    source = {}
    if weights not in ("hub", "none"):
        if not (file := Path(weights, "model.safetensors")).is_file():
            raise UsageError(f"weights={weights} is not `hub`, `none` or a folder with model.safetensors")
        source = {"file": str(file), "custom_load": False}
    try:
        sized: dict[str, Any] = (
            {"img_size": image_size} if timm.get_pretrained_cfg_value(name, "fixed_input_size") else {}
        )
        trunk = timm.create_model(
            name, weights != "none", pretrained_cfg_overlay=source, num_classes=0, **sized
        )
    except Exception as error:  # the hub's client, timm and safetensors share no base class
        cause = str(error).strip().partition("\n")[0]
        raise IadgError(f"cannot load {name} with weights={weights}: {cause}") from None
    if not hasattr(trunk, "forward_intermediates"):
        raise UsageError(f"backbone={name} has no feature map in timm, and the heads need one")
    return trunk


def _add_lora(trunk: nn.Module) -> None:
    from peft import LoraConfig, inject_adapter_in_model

    mixing = [
        name
        for name, layer in trunk.named_modules()
        if isinstance(layer, nn.Linear) or (type(layer) is nn.Conv2d and layer.groups == 1)
    ]
    inject_adapter_in_model(LoraConfig(r=_LORA_RANK, lora_alpha=_LORA_RANK, target_modules=mixing), trunk)


def _adapter(channels: int, kernel: str) -> nn.Module:
    """Starts at zero, so that training begins from the trunk's own features."""
    widening = convolution(_ADAPTER_CHANNELS, channels, size=1)
    nn.init.zeros_(widening.weight)
    narrowing = convolution(channels, _ADAPTER_CHANNELS, size=1)
    return nn.Sequential(narrowing, Block(KERNELS[kernel](_ADAPTER_CHANNELS, _ADAPTER_CHANNELS)), widening)
