"""Finished models as rows of a table. Nothing is trained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from iadg.datasets import Prepared
from iadg.datasets.guards import seen_in_training
from iadg.evaluation.judging import judge_originals
from iadg.evaluation.scoring import labelled, pairs_of, score_frames
from iadg.files import StrPath
from iadg.inference.modelfile import model_path
from iadg.loading import load
from iadg.metrics import Scores

_PART = 256


@dataclass(frozen=True)
class FinishedModel:
    name: str
    path: Path
    face: str | None
    """With a rule for faces, each file goes through `predict`. Without, the prepared faces are scored."""
    room: float
    """The least view in which it accepts a face, in face widths. 0 is no limit."""
    provenance: Mapping[str, Any] = field(repr=False)

    @classmethod
    def of(cls, model: StrPath, face: str | None, room: float | None = None) -> FinishedModel:
        """`room` replaces the model's own, unless it is None."""
        path = model_path(model)
        info = load(path, room=room).info
        return cls(str(model), path.absolute(), face, info.room, info.provenance)

    def seen(self, target: Prepared) -> list[str]:
        """Notes on what it knows of the target. A name counts too, since a cropped copy has other files."""
        notes = []
        for use in ("trained", "calibrated"):
            known = self.provenance.get(f"{use}_on") or {}
            found = seen_in_training(known, target, use)
            if not found and target.name in known.get("datasets", ()):
                found = [f"the model was {use} on a dataset named {target.name}"]
            notes += found
        return [note.replace("the model", f"the model {self.name}", 1) for note in notes]

    def score(self, target: Prepared, between_parts: Callable[[], None]) -> tuple[Scores, dict[str, Any]]:
        """A score for each of the target's samples, and the threshold."""
        model, pairs, values = load(self.path, room=self.room), pairs_of([target]), []
        for start in range(0, len(pairs), _PART):
            between_parts()
            part = pairs[start : start + _PART]
            if self.face is None:
                faces = replace(target, samples=[sample for _, sample in part])
                values.append(np.array(score_frames(model, faces).scores))
            else:
                files = replace(target.dataset, records=[sample.record for _, sample in part])
                values.append(np.array(judge_originals(model, target.folder, files, self.face).scores))
        facts = {"threshold": model.info.threshold, "threshold_source": model.info.threshold_source}
        return labelled(np.concatenate(values), pairs), facts
