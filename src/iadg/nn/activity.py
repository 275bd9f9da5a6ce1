"""How much DKG, CSA and AIAW do. A part whose figure is near 0 might as well be switched off."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from iadg.nn.dkg import generators
from iadg.nn.layers import at_least_float32

Kernels = dict[nn.Module, list[Tensor]]


@contextmanager
def recorded_kernels(network: nn.Module) -> Iterator[Kernels]:
    """The kernels (N, C, 3, 3) that each DKG makes in each call, within the `with` block."""
    made: Kernels = defaultdict(list)
    with ExitStack() as hooks:
        for generator in generators(network):
            hooks.enter_context(
                generator.register_forward_pre_hook(lambda dkg, x: made[dkg].append(dkg.kernels(*x)))
            )
        yield made


def kernel_variation(made: Kernels) -> float:
    """The kernels' spread between pictures over their size, both as RMS, averaged over the DKGs."""
    layers = [torch.cat(parts) for parts in made.values()]
    return sum(_distance(kernels, kernels.mean(0)) for kernels in layers) / len(layers)


def style_shift(original: Tensor, augmented: Tensor) -> float:
    """How far restyling moves features, relative to their size."""
    return _distance(at_least_float32(original), at_least_float32(augmented))


def mask_kept(earlier: Tensor, masks: Tensor) -> float:
    """The share of the entries in `masks` that were in the `earlier` ones."""
    return float((earlier * masks).sum() / masks.sum().clamp(min=1))


def _distance(x: Tensor, other: Tensor) -> float:
    """The distance from `x` to `other`, relative to the size of `x`."""
    return float((x - other).norm() / x.norm().clamp(min=torch.finfo(x.dtype).tiny))
