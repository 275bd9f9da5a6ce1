"""Learning a teacher's features, which say much more of a picture than its one score.

The teacher's score needs no method: it is mixed into each example's target.
"""

from torch import Tensor, nn

from iadg.methods.base import Losses, Method, Step
from iadg.methods.batch import Batch


class Imitation(nn.Module):
    def __init__(self, own: int, taught: int) -> None:
        super().__init__()
        self.translation = nn.Linear(own, taught)
        # At zero, it does not disturb a trunk that has been trained before.
        nn.init.zeros_(self.translation.weight)

    def forward(self, summary: Tensor, lessons: Tensor) -> Tensor:
        """Each sample's mean squared error. `lessons` is NaN where the teacher was not asked."""
        error = (self.translation(summary) - lessons.nan_to_num()) * lessons.isfinite()
        return error.square().mean(1)


class Distillation(Method):
    """Any `student` with a probe, whose input also learns the teacher's `lesson_size` features."""

    def __init__(self, student: Method, lesson_size: int, weight: float) -> None:
        super().__init__(student.network, student.settings, student.sources)
        self.student, self.weight = student, weight
        self.imitation = Imitation(self.network.backbone.summary_channels, lesson_size)

    @property
    def splittable(self) -> bool:
        return self.student.splittable

    @property
    def uses_every_weight(self) -> bool:
        return self.student.uses_every_weight

    def losses(self, batch: Batch, progress: float) -> Losses:
        losses, probe = self.student.losses(batch, progress), self.network.probe
        assert probe is not None
        errors = self.imitation(probe.standardised(batch.features.summary), batch.lessons)
        return losses | {"imitation": batch.mean(self.weight * errors.sum())}

    def gradients(self, batch: Batch, step: Step) -> Losses:
        return self.student.gradients(batch, step)

    def after_step(self, progress: float) -> None:
        self.student.after_step(progress)

    def end_epoch(self) -> dict[str, float]:
        return self.student.end_epoch()

    def describe(self) -> str:
        return self.student.describe()

    def stored_name(self, name: str) -> str:
        """The student's state is stored as it is without a teacher."""
        return self.student.stored_name(name.removeprefix("student."))
