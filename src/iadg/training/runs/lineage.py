"""What a run was started with, and whether a resumed one still matches it."""

import hashlib
from collections.abc import Sequence
from typing import Any

from iadg.datasets import Prepared
from iadg.datasets.guards import fingerprint
from iadg.datasets.splits import Split
from iadg.errors import UsageError
from iadg.files import StrPath
from iadg.inference.modelfile import ModelInfo
from iadg.methods.settings import Mark
from iadg.training.export.stages import Teacher
from iadg.training.recipes.recipe import Recipe
from iadg.training.runs.checkpoint import Checkpoint


def first_checkpoint(
    recipe: Recipe,
    sources: Sequence[Prepared],
    split: Split,
    parent: Checkpoint | None,
    teacher: Teacher | None,
) -> Checkpoint:
    """A new run's checkpoint before its first epoch. It has weights only if there is a `parent`."""
    provenance, terms = inherited(
        recipe.output.terms, split, [model for model in (parent, teacher and teacher.info) if model]
    )
    provenance |= {
        "split_version": 2,
        "data": data_identity(split),
        "sources": source_digests(sources),
        "teacher": teacher and teacher.digest,
    }
    if recipe.plugins:
        provenance["plugins"] = [{"name": plugin.name, "digest": plugin.digest} for plugin in recipe.plugins]
    return Checkpoint(recipe, provenance, terms, best=parent.best if parent else {})


def inherited(
    own_terms: str, split: Split, ancestors: Sequence[Checkpoint | ModelInfo]
) -> tuple[dict[str, Any], str]:
    """Provenance and terms. What a parent or a teacher has seen counts as seen, and its terms carry over."""
    earlier = [model.provenance["trained_on"] for model in ancestors if "trained_on" in model.provenance]
    provenance = {"trained_on": fingerprint(split.train + split.val, *earlier), "validation": split.method}
    terms = dict.fromkeys([own_terms, *(model.terms for model in ancestors)])
    distinct = (
        text for text in terms if text and not any(text in other and text != other for other in terms)
    )
    return provenance, " ".join(distinct)


def source_digests(sources: Sequence[Prepared]) -> list[str]:
    return [
        hashlib.sha256("".join(sample.digest for sample in source.samples).encode()).hexdigest()[:12]
        for source in sources
    ]


def in_first_order(sources: Sequence[Prepared], stored: Checkpoint) -> list[Prepared]:
    """The sources in the order that the run began with, since the order decides the split and the batches."""
    places = {digest: place for place, digest in enumerate(stored.provenance.get("sources", ()))}
    digests = dict(zip(sources, source_digests(sources), strict=True))
    return sorted(sources, key=lambda source: places.get(digests[source], 0))


def data_identity(split: Split) -> str:
    """Changes with any file, label or side of the split."""
    digest = hashlib.sha256(str(len(split.val)).encode())
    for _, sample in split.train + split.val:
        digest.update(f"{sample.digest} {sample.frame} {sample.record.label}".encode())
    return digest.hexdigest()


def check_same_recipe(stored: Checkpoint, recipe: Recipe, teacher: Teacher | None, run: StrPath) -> None:
    """Raises UsageError unless the run can be resumed with this recipe and teacher."""
    if stored.cannot_resume:
        raise UsageError(f"{run} cannot be resumed: {stored.cannot_resume}")
    if stored.provenance.get("teacher") != (teacher and teacher.digest):
        raise UsageError(f"{run} was started with another teacher; to change it, use --from and a new folder")
    free = recipe.marked(Mark.FREE_ON_RESUME)
    for key, value in stored.recipe:
        if key not in free and value != getattr(recipe, key):
            raise UsageError(
                f"{run} was started with {key}={value}; to change that, use --from and a new folder"
            )
    if recipe.schedule.epochs < len(stored.log):
        raise UsageError(f"{run} has already trained for {len(stored.log)} epochs")
