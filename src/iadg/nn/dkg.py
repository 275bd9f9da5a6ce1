"""The Dynamic Kernel Generator (section 3.1)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from iadg.nn.layers import convolution, exporting, fold, unfold

# Far below the variance of the channels' means, which is about 1e-4 behind an InstanceNorm.
_EPSILON = 1e-8


class DynamicConvolution(nn.Module):
    """Eq. 1, right: channel c of sample n is filtered with the 3×3 kernel a·mean(x[n, c]) + b."""

    def __init__(self) -> None:
        super().__init__()
        self.a = nn.Parameter(torch.randn(3, 3) / 3)
        self.b = nn.Parameter(torch.randn(3, 3) / 3)
        self.normalised = False

    def forward(self, x: Tensor) -> Tensor:
        if exporting():
            # The kernel is affine in the mean, so a graph needs no groups that depend on the batch.
            a, b = (kernel.expand(x.shape[1], 1, 3, 3) for kernel in (self.a, self.b))
            return self._pooled(x) * _depthwise(x, a) + _depthwise(x, b)
        return unfold(_depthwise(fold(x), self.kernels(x).reshape(-1, 1, 3, 3)), len(x))

    def kernels(self, x: Tensor) -> Tensor:
        """W (N, C, 3, 3)."""
        return self.a * self._pooled(x) + self.b

    def _pooled(self, x: Tensor) -> Tensor:
        means = x.mean((2, 3), keepdim=True, dtype=self.a.dtype)
        if not self.normalised:
            return means
        centred = means - means.mean(1, keepdim=True)
        return centred * torch.rsqrt(centred.square().mean(1, keepdim=True) + _EPSILON)


def generators(network: nn.Module) -> list[DynamicConvolution]:
    return [module for module in network.modules() if isinstance(module, DynamicConvolution)]


def normalise_kernels(network: nn.Module) -> None:
    """Has each DKG standardise a picture's means over its channels before it makes kernels of them.

    Behind InstanceNorm and ReLU every mean is close to 0.4, which gives all pictures the same kernels.
    """
    for generator in generators(network):
        generator.normalised = True


def _depthwise(x: Tensor, kernels: Tensor) -> Tensor:
    return functional.conv2d(x, kernels, padding=1, groups=x.shape[1])


class DKG(nn.Module):
    """The Dynamic Kernel Generator (eq. 1 and 2), which takes the place of a 3×3 convolution.

    Args:
        inputs: The channels of the input (N, inputs, H, W). Half are filtered with dynamic kernels.
        outputs: The channels of the output (N, outputs, H, W).
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.halves = (inputs // 2, inputs - inputs // 2)
        self.dynamic = DynamicConvolution()
        self.static = convolution(self.halves[1], self.halves[1])
        self.fuse = convolution(inputs, outputs, size=1)

    def forward(self, x: Tensor) -> Tensor:
        first, second = x.split(self.halves, dim=1)
        return self.fuse(torch.cat([self.dynamic(first), self.static(second)], dim=1))


def static_only(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(convolution(inputs, inputs), convolution(inputs, outputs, size=1))


def dynamic_only(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(DynamicConvolution(), convolution(inputs, outputs, size=1))


KERNELS: dict[str, Callable[[int, int], nn.Module]] = {
    "dkg": DKG,
    "static": static_only,
    "dynamic": dynamic_only,
    "none": convolution,
}
"""DKG, Table 7's variants with every channel in one branch, and the baseline's plain convolution."""
