"""What a prediction returns."""

from dataclasses import dataclass
from typing import Any, Literal

from iadg.faces import Box

Verdict = Literal["live", "spoof", "no_face", "error"]


def verdict_for(score: float, threshold: float) -> Verdict:
    return "live" if score >= threshold else "spoof"


class _Judged:
    verdict: Verdict

    def __bool__(self) -> bool:
        """So that `if model.predict(...)` lets in only a live face."""
        return self.verdict == "live"


@dataclass(frozen=True)
class Face(_Judged):
    box: Box
    """Inside the upright picture, in its pixels. In a video, where the face was when it scored lowest."""
    score: float
    verdict: Verdict
    seconds: tuple[float, float] | None = None
    """In a video, when the face was first and last seen."""

    def to_dict(self) -> dict[str, Any]:
        fields = {"box": [round(edge, 1) for edge in self.box], "score": self.score, "verdict": self.verdict}
        return fields | ({"seconds": [round(time, 3) for time in self.seconds]} if self.seconds else {})


@dataclass(frozen=True)
class Result(_Judged):
    verdict: Verdict
    score: float | None
    """From 0 to 1, higher is live. None for `no_face` and `error`."""
    threshold: float
    faces: tuple[Face, ...]
    reason: str | None
    """Why there is no score, or why a frozen video is a `spoof`."""
    model: str
    """The model file's hash."""
    warning: str | None = None
    """What is wrong with a video that could be read only in part, and was a `spoof` in that part."""

    def to_dict(self) -> dict[str, Any]:
        notes = {"reason": self.reason, "warning": self.warning}
        return {
            "verdict": self.verdict,
            "score": self.score,
            "threshold": self.threshold,
            "faces": [face.to_dict() for face in self.faces],
            "model": self.model,
            **{name: note for name, note in notes.items() if note},
        }
