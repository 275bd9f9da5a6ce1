"""InstanceNorm, the paper's convolution block, and what every module needs of a tensor."""

import torch
from torch import Tensor, nn
from torch.nn import functional

EPSILON = 1e-5


def at_least_float32(x: Tensor) -> Tensor:
    """Means and variances lose too much in half precision."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def moved(x: Tensor, device: torch.device) -> Tensor:
    """`x` on `device`. Only CUDA copies asynchronously: MPS could read `x` after it has been freed."""
    to_cuda = device.type == "cuda" and x.is_cpu
    return (x.pin_memory() if to_cuda else x).to(device, non_blocking=to_cuda)


def exporting() -> bool:
    """Whether an ONNX graph is being traced. torch's own flag can also be set by `torch.compile`."""
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()


def instance_norm(x: Tensor) -> Tensor:
    """(N, C, H, W), without affine terms. The statistics are float32 whatever `x` is."""
    if exporting():
        return functional.instance_norm(x, eps=EPSILON)
    if torch.compiler.is_compiling() or x.device.type != "cpu":
        wide = at_least_float32(x)
        variance, mean = torch.var_mean(wide, (2, 3), correction=0, keepdim=True)
        return ((wide - mean) * torch.rsqrt(variance + EPSILON)).to(x.dtype)
    # The only fast channels-last kernel on a CPU is BatchNorm's, and over one picture it is InstanceNorm.
    folded = fold(x)
    ones = at_least_float32(folded.new_ones(folded.shape[1]))
    return unfold(functional.batch_norm(folded, None, None, ones, training=True, eps=EPSILON), len(x))


def fold(x: Tensor) -> Tensor:
    """(N, C, H, W) as one channels-last picture (1, N·C, H, W)."""
    count, channels, height, width = x.shape
    if count == 1:
        return x
    if x.requires_grad and not torch.compiler.is_compiling():
        # The gradient would come back folded, and kernels are many times slower on mixed layouts.
        x = x.view_as(x)
        x.register_hook(_channels_last)
    return x.permute(2, 3, 0, 1).reshape(1, height, width, count * channels).permute(0, 3, 1, 2)


def _channels_last(gradient: Tensor | None) -> Tensor | None:
    return None if gradient is None else gradient.contiguous(memory_format=torch.channels_last)


def unfold(x: Tensor, count: int) -> Tensor:
    if count == 1:
        return x
    samples = x.permute(0, 2, 3, 1).reshape(*x.shape[2:], count, -1).permute(2, 3, 0, 1)
    return samples.contiguous(memory_format=torch.channels_last)


def convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    """Kaiming-initialised, and without the bias that an InstanceNorm would remove."""
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


class Block(nn.Module):
    """A filter, InstanceNorm, ReLU and, if asked, a 2×2 max-pool."""

    def __init__(self, conv: nn.Module, pool: bool = False) -> None:
        super().__init__()
        self.conv = conv
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(instance_norm(self.conv(x)))

    def activate(self, normalised: Tensor) -> Tensor:
        # Pooling commutes with ReLU, and leaves it a quarter of the work.
        return functional.relu(functional.max_pool2d(normalised, 2) if self.pool else normalised)


def scaled(channels: int, width: float) -> int:
    """A layer's channels in a narrower network: a multiple of 4, like all of the paper's."""
    return max(8, 4 * round(channels * width / 4))
