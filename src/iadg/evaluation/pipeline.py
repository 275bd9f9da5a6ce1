"""Score labelled data, and write scores.csv, metrics.json, mistakes.csv and report.html."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iadg.datasets import DataOptions, Dataset, Prepared, index, open_data
from iadg.datasets.grouping import Grouping
from iadg.datasets.guards import seen_in_training
from iadg.datasets.prepared.prepare_and_open import report_problems
from iadg.datasets.readers.layouts import in_split
from iadg.datasets.splits import Pair
from iadg.errors import IadgError, UsageError
from iadg.evaluation.group_rates import break_down
from iadg.evaluation.judging import Originals, judge_originals, judge_stored, lacks_originals, stored_note
from iadg.evaluation.mistakes import check_ours, find_mistakes, write_mistakes
from iadg.evaluation.report import write_report
from iadg.evaluation.scoring import (
    ScoredData,
    count_too_close,
    distinct_paths,
    labelled,
    pairs_of,
    score_frames,
    sentence,
    too_close_notes,
    unreadable,
)
from iadg.evaluation.stream_playback import stream_figures
from iadg.files import StrPath, as_list, output_folder, write_whole
from iadg.inference import Model
from iadg.inference.scorer import Network
from iadg.media import is_video
from iadg.metrics import Level, Scores, Summary, measure, summarise, write_scores
from iadg.metrics.groups import small_groups
from iadg.metrics.scores import check_level
from iadg.metrics.summary import swapped_labels

SCORES, METRICS, MISTAKES, REPORT = "scores.csv", "metrics.json", "mistakes.csv", "report.html"
# Every other layout is a published dataset or its list of frames, whose protocol averages each clip.
_OWN_LAYOUTS = ("folders", "manifest")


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
    method = _Method.chosen(listed.values(), level, as_predict, stream, face)
    notes = [*notes, *_method_notes(method, listed, options)]
    if stream:
        listed = _videos_of(listed)
    records = [record for dataset in listed.values() for record in dataset.records]
    groupings = [Grouping.of(records, column) for column in as_list(by)]

    with output_folder(out, "evaluate", (SCORES, METRICS, MISTAKES, REPORT)) as folder:
        check_ours(folder / MISTAKES)
        sources = [_score(loaded, path, dataset, method, options) for path, dataset in listed.items()]
        frames = _Rows(
            labelled(np.concatenate([s.scores for s in sources]), pairs := pairs_of(sources)), pairs
        )
        rows = frames.by_clip() if method.averages else frames
        summary = _summary(loaded, method, sources, frames, rows, groupings)
        summary["notes"] = [*notes, *summary["notes"]]
        _write(folder, summary, _distinct_names(sources), frames, rows, method)
    return summary


@dataclass(frozen=True)
class _Method:
    """How files become rows."""

    level: Level
    as_predict: bool
    """A row is a file with a verdict of its own."""
    stream: bool
    face: str
    needs_originals: str
    """The option that rules out stored faces, if one was given."""

    @classmethod
    def chosen(
        cls,
        datasets: Iterable[Dataset],
        level: Level | None,
        as_predict: bool,
        stream: bool,
        face: str | None,
    ) -> _Method:
        check_level(level or "video")
        if stream and as_predict:
            raise UsageError("--stream and --as-predict are two ways to judge a file; give one")
        if face not in (None, "all", "largest"):
            raise UsageError(f"face must be 'all' or 'largest', not {face!r}")
        option = "--stream" if stream else "--as-predict" if as_predict else "--face all" * (face == "all")
        has_protocol = all(dataset.layout not in _OWN_LAYOUTS for dataset in datasets)
        as_predict = as_predict or stream or not (level or has_protocol)
        return cls(level or "video", as_predict, stream, face or ("all" if as_predict else "largest"), option)

    @property
    def averages(self) -> bool:
        return self.level == "video" and not self.as_predict


class _Rows(NamedTuple):
    scores: Scores
    pairs: Sequence[Pair]

    def by_clip(self) -> _Rows:
        means, first_frames = self.scores.by_video()
        return _Rows(means, [self.pairs[frame] for frame in first_frames])


def _score(
    model: Model, path: Path, dataset: Dataset, method: _Method, options: DataOptions | None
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


def _summary(
    model: Model,
    method: _Method,
    sources: Sequence[ScoredData],
    frames: _Rows,
    rows: _Rows,
    groupings: Sequence[Grouping],
) -> Summary:
    info, as_predict = model.info, method.as_predict
    units = _units(frames.pairs, as_predict)
    summary = summarise(
        frames.scores, info.threshold, method.level, info.threshold_source, as_predict=as_predict, units=units
    )
    originals = [source for source in sources if isinstance(source, Originals)]
    summary |= _context(model, sources, frames.pairs) | {
        "stream": _played(originals) if method.stream else None,
        "face": method.face if originals else "largest",
        "room": info.room,
        "too_close": count_too_close(frames.pairs),
    }
    summary["datasets"] = {
        name: summary["levels"][method.level]
        if len(sources) == 1
        else measure(
            rows.scores[np.array([owner is source for owner, _ in rows.pairs])], info.threshold, as_predict
        )
        for source, name in _distinct_names(sources).items()
    }
    with_intervals = bool(summary["intervals"])
    summary["by"] = {
        grouping.title: break_down(
            grouping, *frames, info.threshold, method.averages, as_predict, with_intervals
        )
        for grouping in groupings
    }
    summary["notes"] = [
        *too_close_notes(summary["too_close"], len(frames.pairs), units["frame"], info.room),
        *(stored_note(source.dataset) for source in sources if as_predict and source not in originals),
        *_context_notes(summary, sources),
        *summary["notes"],
        *(
            note
            for title, by in summary["by"].items()
            for note in small_groups(title, by["groups"], by["unit"])
        ),
    ]
    return summary


def _write(
    folder: Path, summary: Summary, names: dict[Prepared, str], frames: _Rows, rows: _Rows, method: _Method
) -> None:
    prefixes = {source: f"{name}/" if len(names) > 1 else "" for source, name in names.items()}
    mistakes = find_mistakes(*frames, prefixes, summary["threshold"], method.averages, method.as_predict)
    videos = (prefixes[source] + sample.record.video for source, sample in rows.pairs)
    write_scores(folder / SCORES, rows.scores, (sample.record.path for _, sample in rows.pairs), videos)
    write_whole(folder / METRICS, json.dumps(summary, indent=2, allow_nan=False) + "\n")
    write_mistakes(folder / MISTAKES, mistakes)
    write_report(folder / REPORT, summary, rows.scores, mistakes)


def _videos_of(listed: dict[Path, Dataset]) -> dict[Path, Dataset]:
    videos = {}
    for path, dataset in listed.items():
        videos[path] = replace(dataset, records=[each for each in dataset.records if is_video(each.path)])
        if not videos[path].records:
            raise UsageError(f"--stream needs videos, and {dataset.name} has only pictures")
    return videos


def _method_notes(method: _Method, listed: dict[Path, Dataset], options: DataOptions | None) -> list[str]:
    notes = []
    pictures = sum(not is_video(record.path) for dataset in listed.values() for record in dataset.records)
    if method.stream and pictures:
        notes.append(f"Pictures have no times to be played by, so {pictures:,} were left out.")
    if method.as_predict and options and options.frames != DataOptions.frames:
        notes.append("Each video was judged whole. --frames applies only with --level.")
    return notes


def _played(sources: Sequence[Originals]) -> Summary:
    return stream_figures(
        (record.label, source.played[record.path])
        for source in sources
        for record in source.dataset.records
        if record.path in source.played
    )


def _units(pairs: Sequence[Pair], as_predict: bool) -> dict[str, str]:
    """What a row is called at each level."""
    are_videos = {is_video(sample.record.path) for _, sample in pairs}
    if as_predict:
        unit = "file" if len(are_videos) > 1 else "video" if True in are_videos else "picture"
        return {"video": unit, "frame": unit}
    if True in are_videos:
        return {"video": "clip" if False in are_videos else "video", "frame": "frame"}
    clips = {(source, sample.record.video) for source, sample in pairs}
    return {"video": "picture" if len(clips) == len(pairs) else "clip", "frame": "picture"}


def _distinct_names(sources: Sequence[Prepared]) -> dict[Prepared, str]:
    names: dict[Prepared, str] = {}
    for number, source in enumerate(sources, 1):
        name = source.name
        while name in names.values():
            name += f" ({number})"
        names[source] = name
    return names


def _context(network: Network, sources: Sequence[Prepared], pairs: Sequence[Pair]) -> Summary:
    info = network.info

    def seen(use: str) -> list[str]:
        known = info.provenance.get(f"{use}_on")
        return [note for source in sources for note in seen_in_training(known, source, use)]

    return {
        "model": {
            "name": info.name or network.path.stem,
            "digest": network.digest,
            "precision": "int8" if info.precision == "int8" else network.precision,
            "terms": info.terms,
        },
        "splits": sorted({sample.record.split for _, sample in pairs} - {""}),
        "seen_in_training": seen("trained"),
        "seen_in_calibration": seen("calibrated"),
        "unreadable": unreadable(pairs),
    }


def _context_notes(summary: Summary, sources: Sequence[ScoredData]) -> list[str]:
    notes = [*summary["seen_in_training"], *summary["seen_in_calibration"]]
    if failures := summary["unreadable"]:
        notes.append(f"unreadable files have no score: {len(failures):,}, such as {failures[0]['path']}")
    if damaged := [path for source in sources for path in source.damaged]:
        notes.append(f"damaged files were judged on what decodes: {len(damaged):,}, such as {damaged[0]}")
    notes = [sentence(note) for note in notes]
    if len(summary["datasets"]) > 1:
        for name, figures in summary["datasets"].items():
            notes += swapped_labels(figures, f"The AUC on {name}")
    return notes
