"""Adding a loss to a method without changing that method."""

from iadg.methods.base import Losses, Method, Step
from iadg.methods.batch import Batch


class Wrapper(Method):
    """Passes everything on to `inner`. A subclass overrides `losses` to add its own."""

    def __init_subclass__(cls) -> None:
        """Skips `Method`'s version, which would reset `splittable` and `uses_every_weight` in a subclass."""

    def __init__(self, inner: Method) -> None:
        super().__init__(inner.network, inner.settings, inner.sources)
        self.inner = inner

    @property
    def splittable(self) -> bool:
        return self.inner.splittable

    @property
    def uses_every_weight(self) -> bool:
        return self.inner.uses_every_weight

    def gradients(self, batch: Batch, step: Step) -> Losses:
        return self.inner.gradients(batch, step)

    def after_step(self, progress: float) -> None:
        self.inner.after_step(progress)

    def end_epoch(self) -> dict[str, float]:
        return self.inner.end_epoch()

    def describe(self) -> str:
        return self.inner.describe()

    def stored_name(self, name: str) -> str:
        """A checkpoint names the inner method's state as it would without the wrapper."""
        return self.inner.stored_name(name.removeprefix("inner."))

    def unwrapped(self) -> Method:
        return self.inner.unwrapped()
