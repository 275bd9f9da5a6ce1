"""Carrying out one run. What a process has decoded or encoded for one run serves its next."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from torch.optim.optimizer import register_optimizer_step_post_hook

from iadg.datasets import Prepared
from iadg.datasets.prepared.memory import Memory
from iadg.datasets.splits import Pair, split_sources
from iadg.errors import IadgError, UsageError
from iadg.evaluation.scoring import labelled, pairs_of
from iadg.experiments.runs.figures import Log, convergence, target_figures, watched_figures
from iadg.experiments.runs.finished_model import FinishedModel
from iadg.experiments.runs.identity import Outcome, Result, Run
from iadg.experiments.runs.linear_baselines import CUES, LinearBaseline
from iadg.methods.settings import Mark
from iadg.metrics import Scores, auc, write_scores
from iadg.training import train
from iadg.training.data.batches import FeatureCache
from iadg.training.data.examples import is_live, plain_crops
from iadg.training.loop.trainer import Trainer
from iadg.training.recipes.recipe import Recipe
from iadg.training.runs.checkpoint import Checkpoint
from iadg.training.runs.folder import CHECKPOINT
from iadg.training.runs.selection import chosen_epoch, chosen_threshold, validation_figures

LOCK = ".iadg-run.lock"


class RunCache:
    """Decoded faces, and a frozen backbone's features for the latest settings."""

    def __init__(self) -> None:
        self.memory = Memory()
        self._features: dict[str, FeatureCache] = {}

    def features(self, settings: dict[str, Any], ignored: set[str]) -> FeatureCache:
        key = json.dumps({name: value for name, value in settings.items() if name not in ignored})
        self._features = {key: self._features.get(key, {})}
        return self._features[key]


class _Target:
    def __init__(self, data: Prepared) -> None:
        self.pairs = pairs_of([data])
        self.faces = [pair for pair in self.pairs if not pair[1].reason]

    def scores(self, of_faces: np.ndarray) -> Scores:
        values = np.full(len(self.pairs), np.nan)
        values[[not sample.reason for _, sample in self.pairs]] = of_faces
        return labelled(values, self.pairs)


def finish_run(run: Run, cache: RunCache, stop_if_cancelled: Callable[[], None] = lambda: None) -> Outcome:
    """Starts or resumes the run, unless it has finished. `stop_if_cancelled` is called often, and may raise.

    A failure such as a diverging loss is returned as text, so that the other runs go on. A UsageError is
    raised, since it would make them all fail.
    """
    with _held(run, stop_if_cancelled), _after_each_step(stop_if_cancelled):
        try:
            return run.load() or execute(run, cache, stop_if_cancelled)
        except UsageError:
            raise
        except IadgError as error:
            return str(error)


@contextmanager
def _held(run: Run, while_waiting: Callable[[], None]) -> Iterator[None]:
    """Waits for the run's lock, since a worker that the scheduler has lost may still be writing."""
    run.folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(run.folder / LOCK)
    while not lock.is_locked:
        while_waiting()
        with suppress(Timeout):
            lock.acquire(timeout=0.5)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _after_each_step(call: Callable[[], None]) -> Iterator[None]:
    """The hook is on every optimizer of the process, and a worker may have other people's tasks."""
    thread = threading.current_thread()
    with register_optimizer_step_post_hook(
        lambda *_: call() if threading.current_thread() is thread else None
    ):
        yield


def execute(run: Run, cache: RunCache, stop_if_cancelled: Callable[[], None]) -> Result:
    """Trains and scores the run. result.json is written last, and so marks it as finished."""
    cache.memory.make_room()
    cache.memory.before_read = stop_if_cancelled
    sources = list(map(cache.memory.holding, run.trial.sources))
    targets, method = [_Target(cache.memory.holding(data)) for data in run.trial.targets], run.method
    if isinstance(method, FinishedModel):
        log, scores, facts = _score_finished(method, run.trial.targets[0], stop_if_cancelled)
    elif isinstance(method, LinearBaseline):
        log, scores, facts = _fit_baseline(method, sources, targets)
    else:
        features = cache.features(run.settings, method.marked(Mark.AFTER_BACKBONE))
        log, scores, facts = _train(run, method, sources, targets, features)

    figures = []
    for number, (target, frames) in enumerate(zip(targets, scores, strict=True), 1):
        records = [sample.record for _, sample in target.pairs]
        path = run.folder / f"target{number}-scores.csv"
        write_scores(path, frames, (r.path for r in records), (r.video for r in records))
        figures.append(target_figures(log, number, frames, facts["threshold"], run.as_predict))
        if isinstance(method, LinearBaseline) and method.has_single_cues:
            figures[-1]["cues"] = _single_cues(method, target.faces)
    return run.save(facts | {"targets": figures})


def _chosen(log: Log, fixed_threshold: float | None = None) -> dict[str, Any]:
    line = chosen_epoch(log)
    threshold, origin = chosen_threshold(line, fixed_threshold)
    chosen = {"epoch": line["epoch"], "val_auc": line.get("val_auc")}
    return chosen | {"threshold": threshold, "threshold_source": origin}


def _train(
    run: Run, recipe: Recipe, sources: Sequence[Prepared], targets: Sequence[_Target], cache: FeatureCache
) -> tuple[Log, list[Scores], dict[str, Any]]:
    def score(trainer: Trainer) -> list[Scores]:
        return [
            target.scores(trainer.score(plain_crops(target.faces, recipe.crop_rule))) for target in targets
        ]

    def watch(trainer: Trainer) -> dict[str, float]:
        return watched_figures(score(trainer)) if run.watched else {}

    resume = (run.folder / CHECKPOINT).exists()
    train(sources, run.folder, recipe, resume=resume, feature_cache=cache, watch=watch, export=False)
    checkpoint = Checkpoint.load(run.folder)
    facts = _chosen(checkpoint.log, recipe.threshold) | {
        "validation": checkpoint.provenance["validation"],
        "convergence": convergence([line["loss"] for line in checkpoint.log]),
    }
    return checkpoint.log, score(Trainer(checkpoint.network(), recipe, len(sources))), facts


def _fit_baseline(
    baseline: LinearBaseline, sources: Sequence[Prepared], targets: Sequence[_Target]
) -> tuple[Log, list[Scores], dict[str, Any]]:
    """The one fit stands for a run of one epoch, so the same rules apply to it."""
    split = split_sources(sources, baseline.val_fraction, baseline.seed, by_time=True)
    score = baseline.fit(split.train)
    scores = [target.scores(score(target.faces)) for target in targets]
    line = {"epoch": 1} | watched_figures(scores)
    if split.val:
        line |= validation_figures(score(split.val), np.array(list(map(is_live, split.val))))
    return [line], scores, _chosen([line]) | {"validation": split.method, "convergence": {"settled": True}}


def _score_finished(
    model: FinishedModel, target: Prepared, stop_if_cancelled: Callable[[], None]
) -> tuple[Log, list[Scores], dict[str, Any]]:
    scores, facts = model.score(target, stop_if_cancelled)
    counted = scores.rejecting_unscored(facts["threshold"]) if model.face else scores
    return [{"epoch": 1} | watched_figures([counted])], [scores], facts | {"convergence": {"settled": True}}


def _single_cues(baseline: LinearBaseline, faces: Sequence[Pair]) -> dict[str, float]:
    """The AUC over frames of each cue by itself, within one dataset."""
    live = np.array(list(map(is_live, faces)))
    return {cue: auc(v[live], v[~live]) for cue, v in zip(CUES, baseline.features(faces).T, strict=True)}
