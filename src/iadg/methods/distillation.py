"""Learning a teacher's features, which say much more of a picture than its one score.

The teacher's score needs no method: it is mixed into each example's target.
"""

from torch import Tensor, nn

from iadg.methods.base import Losses, Method
from iadg.methods.batch import Batch
from iadg.methods.wrapper import Wrapper


class Imitation(nn.Module):
    """A linear layer from the student's features to the teacher's, and its error."""

    def __init__(self, student_dim: int, teacher_dim: int) -> None:
        super().__init__()
        self.translation = nn.Linear(student_dim, teacher_dim)
        # Starting at zero, it sends no gradient into a pretrained backbone until it has learnt something.
        nn.init.zeros_(self.translation.weight)

    def forward(self, summary: Tensor, teacher_features: Tensor) -> Tensor:
        """Each sample's mean squared error. `teacher_features` is NaN where the teacher was not asked."""
        error = (self.translation(summary) - teacher_features.nan_to_num()) * teacher_features.isfinite()
        return error.square().mean(1)


class Distillation(Wrapper):
    """Has the input of `student`'s probe also predict the teacher's `teacher_feature_dim` features."""

    def __init__(self, student: Method, teacher_feature_dim: int, weight: float) -> None:
        super().__init__(student)
        self.weight = weight
        self.imitation = Imitation(self.network.backbone.summary_channels, teacher_feature_dim)

    def losses(self, batch: Batch, progress: float) -> Losses:
        losses, probe = self.inner.losses(batch, progress), self.network.probe
        assert probe is not None
        errors = self.imitation(probe.standardised(batch.features.summary), batch.teacher_features)
        return losses | {"imitation": batch.mean(self.weight * errors.sum())}
