"""Learning a teacher's features, which say much more of a picture than its one score."""

from torch import Tensor, nn


class Imitation(nn.Module):
    LOSSES = ("imitation",)

    def __init__(self, own: int, taught: int, weight: float) -> None:
        super().__init__()
        self.translation = nn.Linear(own, taught)
        # At zero, it does not disturb a trunk that has been trained before.
        nn.init.zeros_(self.translation.weight)
        self.weight = weight

    def forward(self, summary: Tensor, lessons: Tensor) -> Tensor:
        """The samples' mean squared errors, summed. `lessons` is NaN where the teacher was not asked."""
        error = (self.translation(summary) - lessons.nan_to_num()) * lessons.isfinite()
        return self.weight * error.square().mean(1).sum()
