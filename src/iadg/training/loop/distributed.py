"""The processes that torchrun starts for one run."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from iadg.errors import IadgError, UsageError
from iadg.nn import ranks
from iadg.training.loop.hardware import choose_device

# Preparing data can take hours. A process that ends closes its sockets, which ends the others' wait at once.
_TIMEOUT = timedelta(days=1)


def is_main_process() -> bool:
    """Only the process of rank 0 writes, exports and reports."""
    return not ranks.own_rows().start


class ProcessGroup:
    """What the processes tell each other between epochs."""

    def __init__(self) -> None:
        self._group: Any = None
        if ranks.count() > 1:
            self._group = distributed.new_group(backend="gloo", timeout=_TIMEOUT)

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        values = [value] * ranks.count()
        if self._group is not None:
            distributed.all_gather_object(values, value, self._group)
        return values

    def wait(self) -> None:
        self.gather(None)

    def check_same(self, facts: dict[str, Any]) -> None:
        for rank, theirs in enumerate(self.gather(facts)):
            for name in (name for name in facts if theirs[name] != facts[name]):
                raise UsageError(f"every process needs the same {name}, but that of rank {rank} differs")


@contextmanager
def process_group(device: str, batch_size: int) -> Iterator[ProcessGroup]:
    """Joins the processes that torchrun started, unless the caller already has. Alone, does nothing."""
    with ExitStack() as stack:
        try:
            if "LOCAL_RANK" in os.environ and not distributed.is_initialized():
                _join(choose_device(device))
                stack.callback(distributed.destroy_process_group)
            if batch_size % ranks.count():
                raise UsageError(
                    f"batch_size={batch_size} is shared out among {ranks.count()} processes, "
                    f"so it must be a multiple of {ranks.count()}"
                )
            if not is_main_process():
                notes = logging.getLogger("iadg")
                stack.callback(notes.setLevel, notes.level)
                notes.setLevel(logging.ERROR)
            yield ProcessGroup()
        except RuntimeError as error:
            # Gloo reports a lost connection as a plain RuntimeError.
            if isinstance(error, distributed.DistError) or "gloo/transport" in str(error):
                cause = str(error).partition("\n")[0]
                raise IadgError(f"lost contact with another process of this run: {cause}") from None
            raise


def _join(device: torch.device) -> None:
    if device.type == "mps":
        raise UsageError("several processes cannot share device=mps; train without torchrun")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")


class Replicas:
    """Calls `forward`, and has the backward pass average the gradients of `module` over the processes.

    `idle_weights` says that some weights may get no gradient.
    """

    def __init__(self, module: nn.Module, forward: Callable[..., Any], idle_weights: bool) -> None:
        self.forward = forward
        if ranks.count() > 1:
            self.forward = DistributedDataParallel(
                _Forward(module, forward), find_unused_parameters=idle_weights
            )

    def exchanging(self, now: bool) -> AbstractContextManager[Any]:
        """Unless `now`, gradients add up locally, for a later pass to exchange."""
        if not now and isinstance(self.forward, DistributedDataParallel):
            return self.forward.no_sync()
        return nullcontext()


class _Forward(nn.Module):
    def __init__(self, module: nn.Module, forward: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.forward = module, forward
