"""Chooses the device and the precision, and how much of a batch goes through the network at once."""

import ctypes
import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch._functorch.config

from iadg.errors import IadgError, UsageError
from iadg.nn import ranks
from iadg.runtime import has_bfloat16
from iadg.training.recipes.settings import DEVICES, HardwareSettings

# Pixels × width of one part of a batch. On a CPU, a part that stays in the cache is fastest.
_PART_BUDGET = {"cpu": 256**2, "mps": 6 * 256**2, "cuda": 36 * 256**2}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    compile: bool
    part_size: int
    """Every normalisation is by sample, so a batch taken in parts gives the whole batch's gradient."""

    @classmethod
    def choose(cls, settings: HardwareSettings, load: float, batch_size: int) -> Hardware:
        """`load` is a sample's pixels times the network's width."""
        device = choose_device(settings.device)
        if device.type == "cuda":
            with torch.cuda.device(device):
                native = torch.cuda.is_bf16_supported(including_emulation=False)
            if settings.precision == "float32":
                torch.backends.cudnn.allow_tf32 = False  # or convolutions keep only ten bits
        else:
            native = device.type == "cpu" and has_bfloat16()
        fitting = max(1, int(_PART_BUDGET[device.type] / load))
        share = batch_size // ranks.count()
        parts = -(-share // fitting)
        return cls(
            device,
            bfloat16=native and settings.precision == "auto",
            # On a CPU the convolutions take five sixths of a step, and compiling does not speed them up.
            compile=device.type == "cuda" if settings.compile == "auto" else settings.compile,
            part_size=-(-share // parts),
        )

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def compiled[T](self, function: Callable[..., T]) -> Callable[..., T]:
        """Where there is no compiler, the same code runs uncompiled."""
        if not self.compile:
            return function
        torch._functorch.config.donated_buffer = False  # or a graph could not be gone through twice
        return torch._dynamo.config.patch(suppress_errors=True)(torch.compile(function))

    def __str__(self) -> str:
        return f"{self.device}, {'bfloat16' if self.bfloat16 else 'float32'}{', compiled' * self.compile}"


def usable_gpus() -> int:
    """The number of CUDA devices that torch can start.

    `device_count` alone asks NVML, which also counts cards whose driver is too old for this build of torch.
    """
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str) -> torch.device:
    """The device that `name` asks for. Under torchrun, `auto` and `cuda` give each process its own GPU."""
    if not re.fullmatch(DEVICES, name):
        raise UsageError(f"the device is cpu, cuda, cuda:N or mps, not {name!r}")
    if name == "cpu":  # without starting a GPU's driver
        return torch.device(name)
    present = {"cuda": usable_gpus(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    device = torch.device(next(kind for kind in present if present[kind]) if name == "auto" else name)
    if device == torch.device("cuda") and "LOCAL_RANK" in os.environ:
        device = torch.device(name := f"cuda:{os.environ['LOCAL_RANK']}")
    if device.type == "cuda" and not present["cuda"] and torch.cuda.device_count():
        raise UsageError(f"device={name}: torch cannot start this machine's GPU; its driver may be too old")
    if (device.index or 0) >= present[device.type]:
        raise UsageError(f"device={name}: this machine has no such device")
    return device


@contextmanager
def within_device_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise IadgError("the GPU is out of memory; free it, or lower batch_size or --jobs") from None


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which then has to zero it again for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
