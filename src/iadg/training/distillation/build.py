"""From folders of pictures to a two-stage model file. Run again, it goes on where it stopped."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
import yaml
from pydantic import ConfigDict, dataclasses

from iadg.datasets import open_for_training
from iadg.datasets.splits import Split
from iadg.errors import UsageError
from iadg.faces import MAX_CROP_SCALE, CropRule
from iadg.files import write_whole
from iadg.inference.modelfile import ModelInfo
from iadg.inference.scorer import Network
from iadg.training.distillation.export import FilterAwareScorer, Scorer, export_stage, write_stages
from iadg.training.distillation.heads import fit_head
from iadg.training.distillation.scenes import Scenes
from iadg.training.distillation.student import Student, StudentSettings, distil
from iadg.training.distillation.teacher import EncodedScenes, encode_scenes, load_teacher
from iadg.training.loop.hardware import reuse_freed_memory
from iadg.training.runs.lineage import data_identity, inherited

log = logging.getLogger(__name__)

_HEAD_SCENES = 4000
_TEACHER, _SCENES, _MODEL = "teacher.onnx", "scenes", "model.onnx"


@dataclasses.dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class DistillationRecipe:
    """docs/model-card.md explains the steps that these settings belong to."""

    name: str
    terms: str
    teacher: str
    teacher_size: int
    """Of the scenes, and of the model file's crops."""
    scenes: int
    first: StudentSettings
    second: StudentSettings
    offset: float
    """Added to the log-odds of live, so that `threshold` lies where the development data put it."""
    filter_penalty: float
    threshold: float
    floor: float
    room: float
    unsure: tuple[float, float]
    seed: int = 0

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls(**yaml.safe_load(file.read_text(encoding="utf-8")))


def build(recipe: DistillationRecipe, data: Sequence[Path], run: Path, parent: Path | None = None) -> Path:
    """Returns the model file's path. A `parent` run lends its teacher, its scenes and its students."""
    reuse_freed_memory()
    sources = [open_for_training(each) for each in data]
    split = Split(
        [(source, each) for source in sources for each in source.samples if not each.reason], [], "none"
    )
    run.mkdir(parents=True, exist_ok=True)
    _check_unchanged(
        run / "scenes.json", [data_identity(split), recipe.teacher, recipe.teacher_size, recipe.seed]
    )
    scenes = Scenes(split.train, CropRule((MAX_CROP_SCALE,), recipe.teacher_size, "scene"), recipe.seed)
    teacher = load_teacher(recipe.teacher, scenes, (parent or run) / _TEACHER)
    encoded = basis = encode_scenes(teacher, scenes, recipe.scenes, run / _SCENES)
    if parent:
        basis = EncodedScenes.read(parent / _SCENES)
        # As many of the parent's scenes as of its own, so that the people are not forgotten.
        encoded = EncodedScenes.joined(encoded, basis.first(recipe.scenes))
    targets = (encoded.features - basis.features.mean(0)) / basis.features.std(0)
    direction = fit_head(targets, encoded.live).weight

    def trained(name: str, settings: StudentSettings) -> Student:
        torch.manual_seed(recipe.seed)
        student = Student(settings.backbone, settings.phases[0].size, targets.shape[1])
        if parent:
            student.load_state_dict(torch.load(max(parent.glob(f"{name}-*.pt")))[0])
        elif not (run / f"{name}-0.pt").exists():
            student.start_output(encoded.crops, targets)
        for number, phase in enumerate(settings.phases):
            file = run / f"{name}-{number}.pt"
            _check_unchanged(file.with_suffix(".json"), [settings.backbone, asdict(phase), recipe.scenes])
            distil(student, encoded.crops, targets, direction, phase, file, number)
        return student

    second, first = trained("second", recipe.second), trained("first", recipe.first)
    info, sample = _info(recipe, split, parent), encoded.first(_HEAD_SCENES)
    crops = sample.crops
    quick = Scorer(first, torch.from_numpy(first.summaries(crops)), sample.live, recipe.offset)
    summaries = torch.from_numpy(second.summaries(crops))
    careful = FilterAwareScorer(
        second, summaries, sample.live, recipe.offset, sample.filtered, recipe.filter_penalty
    )
    write_stages(export_stage(quick, info, crops), export_stage(careful, info, crops), info, run / _MODEL)
    return run / _MODEL


def _info(recipe: DistillationRecipe, split: Split, parent: Path | None) -> ModelInfo:
    provenance, terms = inherited(recipe.terms, split, [Network(parent).info] if parent else [])
    settings = {key: value for key, value in asdict(recipe).items() if key != "terms"}
    return ModelInfo(
        CropRule((MAX_CROP_SCALE,), recipe.teacher_size, "scene"),
        recipe.threshold,
        "the recipe's",
        recipe.name,
        terms,
        provenance | {"distillation": settings, "data": data_identity(split)},
        unsure=recipe.unsure,
        floor=recipe.floor,
        room=recipe.room,
    )


def _check_unchanged(file: Path, settings: list[Any]) -> None:
    """Work that is kept on disk is only good for the settings that made it."""
    if not file.exists():
        write_whole(file, json.dumps(settings))
    elif json.loads(file.read_text(encoding="utf-8")) != settings:
        raise UsageError(f"{file.parent} was started with other data or settings; name a new folder")
