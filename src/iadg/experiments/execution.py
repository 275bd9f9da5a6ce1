"""Carrying out one run. What a process has decoded or encoded for one run serves its next."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from iadg.datasets import Prepared, Sample
from iadg.datasets.splits import Pair, split_sources
from iadg.evaluation.scoring import labelled, pairs_of
from iadg.experiments.identity import Run
from iadg.experiments.outcomes import Log, convergence, target_figures, watched_figures
from iadg.experiments.probes import CUES, Probe
from iadg.faces import CropRule, Patch
from iadg.metrics import Scores, auc, write_scores
from iadg.training import train
from iadg.training.batches import KeptFeatures
from iadg.training.checkpoint import Checkpoint
from iadg.training.examples import is_live, plain_crops
from iadg.training.recipe import Recipe
from iadg.training.selection import chosen_epoch, chosen_threshold, validation_figures
from iadg.training.trainer import Trainer

_PATCH_BYTES, _CROP_BYTES = 3 * 2**29, 2**30
# These act after a frozen backbone, so they change neither its examples nor its features.
_AFTER_BACKBONE = {"kernel", "style", "whitening", "bank_size", "k_live", "k_spoof"}


class Memory:
    """Decoded patches, until it is full, and the frozen features of the latest way to make examples."""

    def __init__(self) -> None:
        self._patches: dict[tuple[str, int], Patch] = {}
        self._bytes = 0
        self._features: dict[str, KeptFeatures] = {}

    def patch(self, sample: Sample, read: Callable[[Sample], Patch]) -> Patch:
        if (patch := self._patches.get((sample.key, sample.frame))) is None:
            patch = read(sample)
            if self._bytes < _PATCH_BYTES:
                self._patches[sample.key, sample.frame] = patch
                self._bytes += patch.pixels.nbytes
        return patch

    def features(self, settings: dict[str, Any]) -> KeptFeatures:
        way = json.dumps({key: settings[key] for key in settings if key not in _AFTER_BACKBONE})
        self._features = {way: self._features.get(way, {})}
        return self._features[way]


@dataclass(frozen=True, eq=False)
class _Remembered(Prepared):
    memory: Memory

    def patch(self, sample: Sample) -> Patch:
        return self.memory.patch(sample, super().patch)


class _Target:
    def __init__(self, data: Prepared) -> None:
        self.pairs = pairs_of([data])
        self.faces = [pair for pair in self.pairs if not pair[1].reason]
        self._crops: list[np.ndarray] = []

    def crops(self, rule: CropRule) -> Iterable[np.ndarray]:
        """Made once, unless they are too many to keep."""
        if not self._crops and len(self.faces) * np.prod(rule.shape) <= _CROP_BYTES:
            self._crops = list(plain_crops(self.faces, rule))
        return self._crops or plain_crops(self.faces, rule)

    def scores(self, of_faces: np.ndarray) -> Scores:
        values = np.full(len(self.pairs), np.nan)
        values[[not sample.reason for _, sample in self.pairs]] = of_faces
        return labelled(values, self.pairs)


def execute(run: Run, memory: Memory) -> None:
    """Starts or resumes the run. Its result is written last."""
    sources, tested = (
        [_Remembered(data.folder, data.dataset, data.samples, memory, reach=data.reach) for data in side]
        for side in (run.trial.sources, run.trial.targets)
    )
    targets, method = list(map(_Target, tested)), run.method
    if isinstance(method, Probe):
        log, scores, facts = _fit_probe(method, sources, targets)
    else:
        log, scores, facts = _train(run, method, sources, targets, memory.features(run.identity["settings"]))

    run.folder.mkdir(parents=True, exist_ok=True)
    figures = []
    for number, (target, frames) in enumerate(zip(targets, scores, strict=True), 1):
        records = [sample.record for _, sample in target.pairs]
        path = run.folder / f"target{number}-scores.csv"
        write_scores(path, frames, (r.path for r in records), (r.video for r in records))
        figures.append(target_figures(log, number, frames))
        if isinstance(method, Probe) and method.name == "shortcuts":
            figures[-1]["cues"] = _single_cues(method, target.faces)
    line = chosen_epoch(log)
    threshold, origin = chosen_threshold(line, None if isinstance(method, Probe) else method.threshold)
    chosen = {"epoch": line["epoch"], "val_auc": line.get("val_auc")}
    run.save(facts | chosen | {"threshold": threshold, "threshold_source": origin, "targets": figures})


def _train(
    run: Run, recipe: Recipe, sources: Sequence[Prepared], targets: Sequence[_Target], kept: KeptFeatures
) -> tuple[Log, list[Scores], dict[str, Any]]:
    def score(trainer: Trainer) -> list[Scores]:
        return [target.scores(trainer.score(target.crops(recipe.crop_rule))) for target in targets]

    def watch(trainer: Trainer) -> dict[str, float]:
        return watched_figures(score(trainer))

    train(sources, run.folder, "paper", dict(recipe), resume=True, kept=kept, watch=watch, export=False)
    checkpoint = Checkpoint.load(run.folder)
    facts = {
        "validation": checkpoint.provenance["validation"],
        "convergence": convergence([line["loss"] for line in checkpoint.log]),
    }
    return checkpoint.log, score(Trainer(checkpoint.network(), recipe, len(sources))), facts


def _fit_probe(
    probe: Probe, sources: Sequence[Prepared], targets: Sequence[_Target]
) -> tuple[Log, list[Scores], dict[str, Any]]:
    """The one fit stands for a run of one epoch, so the same rules apply to it."""
    split = split_sources(sources, probe.val_fraction, probe.seed, by_time=True)
    score = probe.fit(split.train)
    scores = [target.scores(score(target.faces)) for target in targets]
    line = {"epoch": 1} | watched_figures(scores)
    if split.val:
        line |= validation_figures(score(split.val), np.array(list(map(is_live, split.val))))
    return [line], scores, {"validation": split.method, "convergence": {"settled": True}}


def _single_cues(probe: Probe, faces: Sequence[Pair]) -> dict[str, float]:
    """The AUC over frames of each cue by itself, within one dataset."""
    live = np.array(list(map(is_live, faces)))
    return {cue: auc(v[live], v[~live]) for cue, v in zip(CUES, probe.features(faces).T, strict=True)}
