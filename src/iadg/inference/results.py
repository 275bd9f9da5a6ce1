"""What a prediction returns."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from iadg.faces import Box
from iadg.faces.blazeface import Candidate
from iadg.faces.hints import Hint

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
    """One face in a result. It is true only if its verdict is `live`."""

    box: Box
    """Inside the upright picture, in its pixels. In a video, where the face was when it scored lowest."""
    score: float
    """0 for a face that could not be judged, whose verdict is `no_face`."""
    verdict: Verdict
    seconds: tuple[float, float] | None = None
    """In a video, when the face was first and last seen."""
    hints: tuple[Hint, ...] = ()
    detection: Candidate | None = field(default=None, compare=False, repr=False)
    """In a picture: the detector's whole box, which may reach past the border, with its angles."""

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON."""
        fields = {"box": [round(edge, 1) for edge in self.box], "score": self.score, "verdict": self.verdict}
        seen = {"seconds": [round(time, 3) for time in self.seconds]} if self.seconds else {}
        return fields | {"hints": list(self.hints)} | seen


@dataclass(frozen=True)
class Result(_Judged):
    """The outcome for a picture, a video or a check. It is true only if the verdict is `live`."""

    verdict: Verdict
    """`live`, `spoof`, `no_face` or `error`."""
    score: float | None
    """From 0 to 1, higher is live. None for `no_face` and `error`."""
    threshold: float
    """The lowest score that is live."""
    faces: tuple[Face, ...]
    """The faces that were judged, or one for each of the caller's boxes."""
    reason: str | None
    """Why there is no score, or why and when a video or a check is a `spoof`."""
    model: str
    """The model file's hash."""
    warning: str | None = None
    """What is wrong with a video that could be read only in part, and was a `spoof` in that part."""
    hints: tuple[Hint, ...] = ()
    """What the person could change. Empty for a good picture."""
    best_frame: np.ndarray | None = field(default=None, compare=False, repr=False)
    """From a check: the best frontal frame, in RGB, for face matching."""

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON."""
        notes = {"reason": self.reason, "warning": self.warning}
        return {
            "verdict": self.verdict,
            "score": self.score,
            "threshold": self.threshold,
            "faces": [face.to_dict() for face in self.faces],
            "hints": list(self.hints),
            "model": self.model,
            **{name: note for name, note in notes.items() if note},
        }
