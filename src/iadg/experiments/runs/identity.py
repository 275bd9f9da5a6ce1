"""A run is its settings, data and seed. Its folder is named after them, so equal runs are one run."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from os.path import isfile
from pathlib import Path
from typing import Any

from iadg.datasets.prepared.store import file_digest
from iadg.errors import IadgError
from iadg.experiments.protocols import Trial
from iadg.experiments.runs.finished_model import FinishedModel
from iadg.experiments.runs.linear_baselines import LinearBaseline
from iadg.files import check_format, write_whole
from iadg.migrations.recipe import as_first_written
from iadg.training.export.stages import ModelParts
from iadg.training.recipes.recipe import Recipe

RowMethod = Recipe | LinearBaseline | FinishedModel
"""What fills a row of a table."""
Result = dict[str, Any]
Outcome = Result | str
"""A run's result, or why it failed."""

FORMAT_VERSION = 1
RUNS, RESULT = "runs", "result.json"


def with_seed(method: Recipe | LinearBaseline, seed: int) -> Recipe | LinearBaseline:
    return replace(method, seed=seed) if isinstance(method, LinearBaseline) else method.changed(seed=seed)


def settings_of(method: RowMethod) -> dict[str, Any]:
    """Everything that bears on the outcome. A file that a recipe names counts by its content."""
    if isinstance(method, LinearBaseline):
        return asdict(method)
    if isinstance(method, FinishedModel):
        # Results from before models had a room are those of room 0, so that keeps their folders.
        room = {"room": method.room} if method.room else {}
        return {"model": file_digest(str(method.path)), "face": method.face} | room
    settings = method.deciding_keys()
    for key, value in (own := method.method_settings):
        # Unlike Path.is_file, this takes text of any length.
        if key in settings and own.is_free_text(key) and isfile(str(value)):  # noqa: PTH113
            settings[key] = file_digest(str(value))
    if method.teacher:
        settings["teacher"] = ModelParts(method.teacher).digest
    if (weights := Path(method.weights, "model.safetensors")).is_file():
        settings["weights"] = file_digest(str(weights))
    return settings


@dataclass(frozen=True, eq=False)
class Run:
    """One row's method, trained and tested on one trial's data with one seed."""

    method: RowMethod
    trial: Trial
    out: Path
    watched: bool = True
    """Whether the targets are scored after every epoch, and not only at the end."""

    @property
    def seed(self) -> int | None:
        return None if isinstance(self.method, FinishedModel) else self.method.seed

    @property
    def as_predict(self) -> bool:
        return isinstance(self.method, FinishedModel) and self.method.face is not None

    @cached_property
    def seen(self) -> list[str]:
        """Notes on what a finished model knows of its one target."""
        return self.method.seen(*self.trial.targets) if isinstance(self.method, FinishedModel) else []

    @cached_property
    def settings(self) -> dict[str, Any]:
        return settings_of(self.method)

    @cached_property
    def identity(self) -> dict[str, Any]:
        settings = as_first_written(self.settings) if isinstance(self.method, Recipe) else self.settings
        identity = {"iadg": version("iadg"), "settings": settings, "data": self.trial.digests}
        return identity if self.watched else identity | {"watched": False}

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def folder(self) -> Path:
        return self.out / RUNS / self.key

    def __str__(self) -> str:
        targets = ", ".join(target.name for target in self.trial.targets)
        return f"{self.method.name} for {targets}" + ("" if self.seed is None else f", seed {self.seed}")

    def save(self, outcome: Result) -> Result:
        result = {"format_version": FORMAT_VERSION} | self.identity | outcome
        write_whole(self.folder / RESULT, json.dumps(result, indent=2, allow_nan=False) + "\n")
        return result

    def load(self) -> Result | None:
        """None until the run has finished."""
        path = self.folder / RESULT
        if not path.is_file():
            return None
        try:
            result = json.loads(path.read_bytes())
            check_format(path, result["format_version"], FORMAT_VERSION)
            if len(result["targets"]) != len(self.trial.targets):
                raise ValueError("another run's result")
        except ValueError, KeyError, TypeError:
            raise IadgError(f"{path} is damaged; delete it, and it is made again") from None
        return result
