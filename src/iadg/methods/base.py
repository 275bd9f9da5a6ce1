"""What a method is, and what the trainer does for it."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from iadg.errors import UsageError
from iadg.methods import settings as groups
from iadg.methods.batch import Batch
from iadg.nn.backbones import Backbone
from iadg.nn.network import LivenessNetwork
from iadg.plugins import register

Losses = dict[str, Tensor]
LossFunction = Callable[[Batch, float], Losses]

METHODS: dict[str, type[Method]] = {}


class Step(Protocol):
    """The trainer's passes through the network. They look after precision, parts of a batch, and ranks."""

    progress: float
    """How much of the run is done, from 0 to 1."""
    weights: dict[str, nn.Parameter]
    """The parameters that are trained, by name."""

    def __call__(self, batch: Batch, losses: LossFunction | None = None) -> Losses:
        """Adds the gradient of the method's losses, or of these, to each weight's `grad`."""

    def gradients(self, batch: Batch, losses: LossFunction) -> dict[str, list[Tensor]]:
        """Each loss's gradient, in the order of `weights`. It leaves their `grad` as it is."""

    def autocast(self) -> AbstractContextManager[Any]:
        """The run's precision, for work outside those passes."""

    def buffers_kept(self) -> AbstractContextManager[None]:
        """Restores the buffers afterwards, so that extra passes do not change running statistics."""


class Method(nn.Module):
    """A way to train a network. A subclass with a `name` is registered, for recipes to say `method: name`.

    A subclass needs only `losses`. Its parameters and buffers are trained, stored and resumed with the
    network's.

    Args:
        network: The network to train.
        settings: The recipe's values for the keys of `Settings`.
        sources: The number of datasets that are trained on.
    """

    name: ClassVar[str]
    Settings: ClassVar[type[groups.Settings]] = groups.Settings
    """Its own keys in a recipe."""
    needs_domains: ClassVar[bool] = False
    """If so, batches are balanced over the sources and name each sample's."""
    trains_probe: ClassVar[bool] = False
    """Whether a recipe may give it a `probe_share`."""

    # A subclass inherits none of the rest, since what was true of its parent's losses may not be of its own.
    published_as: ClassVar[str] = ""
    """Its row in the literature's tables."""
    across_ranks: ClassVar[bool] = False
    """Whether the losses of several processes add up to those of one process with the whole batch."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for claim in ("published_as", "across_ranks", "splittable", "uses_every_weight"):
            if claim not in vars(cls):
                setattr(cls, claim, vars(Method)[claim])
        if not (isinstance(cls.Settings, type) and issubclass(cls.Settings, groups.Settings)):
            raise UsageError(f"{cls.__name__}.Settings must be a subclass of iadg.methods.Settings")
        if "name" in vars(cls):
            if not (isinstance(cls.name, str) and re.fullmatch(r"[a-z][a-z0-9_-]*", cls.name)):
                raise UsageError(
                    f"a method's name is in lower-case letters, digits, _ and -, not {cls.name!r}"
                )
            _register(cls)

    def __init__(self, network: LivenessNetwork, settings: Any, sources: int) -> None:
        super().__init__()
        self.network = network
        """The part that is exported."""
        self.settings, self.sources = settings, sources

    @classmethod
    def check(cls, design: groups.NetworkSettings, settings: Any) -> None:
        """Raises ValueError if it cannot train such a network."""
        if design.probe_share and not cls.trains_probe:
            raise ValueError(f"method={cls.name} trains no probe, so set probe_share=0")

    @classmethod
    def build_network(
        cls, backbone: Backbone, design: groups.NetworkSettings, settings: Any
    ) -> LivenessNetwork:
        """Puts the heads on a backbone. Override it to train a subclass of `LivenessNetwork`."""
        return LivenessNetwork(backbone, design.width, design.probe_share)

    @classmethod
    def create(cls, network: LivenessNetwork, settings: Any, sources: int) -> Method:
        """The object that trains `network`, which by default is an instance of this class."""
        return cls(network, settings, sources)

    @classmethod
    def needs_depth(cls, design: groups.NetworkSettings, settings: Any) -> bool:
        """Whether the losses use `batch.depth`. If not, the depth maps are not read from disk."""
        return True

    @property
    def splittable(self) -> bool:
        """Whether no sample's loss depends on another's, so that a batch may be run in parts."""
        return False

    @property
    def uses_every_weight(self) -> bool:
        """If each gets a gradient in every step, several processes need not search for idle ones."""
        return False

    def losses(self, batch: Batch, progress: float) -> Losses:
        """The terms of the loss, whose sum is minimised.

        Args:
            batch: The examples, and the backbone's features for them.
            progress: How much of the run is done, from 0 to 1.

        Returns:
            Weighted scalars, by their names in the log.
        """
        raise UsageError(f"{type(self).__name__} defines no `losses`")

    def gradients(self, batch: Batch, step: Step) -> Losses:
        """Fills each weight's `grad` for the optimiser, and returns the losses to log."""
        return step(batch)

    def after_step(self, progress: float) -> None:
        """Called without autograd, once the optimiser has moved the weights."""

    def end_epoch(self) -> dict[str, float]:
        """Figures for the log."""
        return {}

    def describe(self) -> str:
        """A line to print before training."""
        return ""

    def stored_name(self, name: str) -> str:
        """What a checkpoint calls a parameter or buffer."""
        return name

    def unwrapped(self) -> Method:
        """This method, without any `Wrapper` around it."""
        return self


def _register(method: type[Method]) -> None:
    if method.__module__.startswith("iadg."):  # also when a plugin is the first to import it
        METHODS[method.name] = method
    elif method.name in METHODS and METHODS[method.name].__module__.startswith("iadg."):
        raise UsageError(f"iadg already has a method named `{method.name}`")
    else:
        register(METHODS, "method", method.name, method)
