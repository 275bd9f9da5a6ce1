"""Score labelled data, and write scores.csv, metrics.json, mistakes.csv and report.html."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from iadg.datasets import DataOptions, Dataset, Prepared, index, open_data
from iadg.datasets.grouping import Grouping
from iadg.datasets.prepared.prepare_and_open import report_problems
from iadg.datasets.readers.layouts import in_split
from iadg.errors import IadgError
from iadg.evaluation.judging import judge_originals, judge_stored, lacks_originals
from iadg.evaluation.method import Method, method_notes, only_videos
from iadg.evaluation.mistakes import check_ours, find_mistakes, write_mistakes
from iadg.evaluation.report import write_report
from iadg.evaluation.scoring import (
    ScoredData,
    distinct_paths,
    labelled,
    pairs_of,
    score_frames,
)
from iadg.evaluation.summary import Rows, build_summary, distinct_names
from iadg.files import StrPath, as_list, output_folder, write_whole
from iadg.inference import Model
from iadg.metrics import Level, Summary, write_scores

SCORES, METRICS, MISTAKES, REPORT = "scores.csv", "metrics.json", "mistakes.csv", "report.html"


def evaluate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    model: Model | StrPath | None = None,
    level: Level | None = None,
    split: str | None = None,
    options: DataOptions | None = None,
    *,
    as_predict: bool = False,
    stream: bool = False,
    face: str | None = None,
    by: str | Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Summary:
    """Measures a model's error rates on labelled data, and writes a report.

    By default each file gets the verdict that `predict` gives it, and any but `live` is a rejection.
    A published dataset or a list file is scored as its protocol asks, at the level "video".

    Args:
        data: Folders, manifests, list files or prepared folders.
        out: The folder for scores.csv, metrics.json, mistakes.csv and report.html.
        model: A name or path, or what `iadg.load` returns, which is how to set `threshold` or `room`.
        level: "frame" scores sampled frames one by one, and "video" averages them over each clip.
        split: "train", "val", "test" or "all". By default the test split, if there is one.
        options: How to read the data.
        as_predict: Takes `predict`'s verdicts whatever the data and the level, and needs the original files.
        stream: Plays each video through a stream, and accepts one that is `live` at any moment.
        face: "all" or "largest". By default "largest" at a level, and otherwise "all".
        by: Columns of a manifest. The rates are also given for each of their values.
        notes: Sentences to put first among the report's notes.

    Returns:
        The contents of metrics.json. Files that cannot be read are listed under "unreadable".

    Raises:
        UsageError: An argument is wrong, or `out` holds files that this function did not write.
        IadgError: The data or the model cannot be read.
    """
    paths, loaded = distinct_paths(data), model if isinstance(model, Model) else Model(model)
    listed = {path: in_split(index(path, options), split) for path in paths}
    method = Method.chosen(listed.values(), level, as_predict, stream, face)
    notes = [*notes, *method_notes(method, listed, options)]
    if stream:
        listed = only_videos(listed)
    records = [record for dataset in listed.values() for record in dataset.records]
    groupings = [Grouping.of(records, column) for column in as_list(by)]

    with output_folder(out, "evaluate", (SCORES, METRICS, MISTAKES, REPORT)) as folder:
        check_ours(folder / MISTAKES)
        sources = [_score(loaded, path, dataset, method, options) for path, dataset in listed.items()]
        frames = Rows(
            labelled(np.concatenate([s.scores for s in sources]), pairs := pairs_of(sources)), pairs
        )
        rows = frames.by_clip() if method.averages else frames
        summary = build_summary(loaded, method, sources, frames, rows, groupings)
        summary["notes"] = [*notes, *summary["notes"]]
        _write(folder, summary, distinct_names(sources), frames, rows, method)
    return summary


def _score(
    model: Model, path: Path, dataset: Dataset, method: Method, options: DataOptions | None
) -> ScoredData:
    if not method.as_predict and method.face == "largest":
        return score_frames(model, open_data(path, options, {record.split for record in dataset.records}))
    if lacks_originals(path, dataset):
        if option := method.needs_originals:
            raise IadgError(
                f"{option} needs the original files, and some that {path} was prepared from are gone"
            )
        return judge_stored(model, path, dataset, options)
    frames = None if method.as_predict else (options or DataOptions()).frames
    source = judge_originals(model, path, dataset, method.face, frames, method.stream)
    report_problems(source)
    return source


def _write(
    folder: Path, summary: Summary, names: dict[Prepared, str], frames: Rows, rows: Rows, method: Method
) -> None:
    prefixes = {source: f"{name}/" if len(names) > 1 else "" for source, name in names.items()}
    mistakes = find_mistakes(*frames, prefixes, summary["threshold"], method.averages, method.as_predict)
    videos = (prefixes[source] + sample.record.video for source, sample in rows.pairs)
    write_scores(folder / SCORES, rows.scores, (sample.record.path for _, sample in rows.pairs), videos)
    write_whole(folder / METRICS, json.dumps(summary, indent=2, allow_nan=False) + "\n")
    write_mistakes(folder / MISTAKES, mistakes)
    write_report(folder / REPORT, summary, rows.scores, mistakes)
