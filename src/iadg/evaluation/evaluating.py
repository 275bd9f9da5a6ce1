"""Score labelled data, and write scores.csv, metrics.json, mistakes.csv and report.html."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from iadg.datasets import DataOptions, Dataset, Prepared, index, open_for_evaluation
from iadg.datasets.grouping import Grouping
from iadg.datasets.guards import leaks, seen_in_training
from iadg.datasets.prepared.patches import is_prepared
from iadg.datasets.readers.layouts import in_split
from iadg.datasets.splits import Pair
from iadg.errors import IadgError, UsageError
from iadg.evaluation.breakdown import break_down
from iadg.evaluation.judging import Originals, has_originals, judge_originals
from iadg.evaluation.mistakes import check_ours, find_mistakes, write_mistakes
from iadg.evaluation.playing import stream_figures
from iadg.evaluation.report import write_report
from iadg.evaluation.scoring import distinct_paths, labelled, pairs_of, score_patches, sentence, unreadable
from iadg.files import StrPath, as_list, output_folder, write_whole
from iadg.inference import Model
from iadg.inference.scorer import Network
from iadg.media import is_video
from iadg.metrics import Level, Summary, measure, summarise, write_scores
from iadg.metrics.groups import small_groups
from iadg.metrics.scores import check_level
from iadg.metrics.summary import swapped_labels

log = logging.getLogger(__name__)

SCORES, METRICS, MISTAKES, REPORT = "scores.csv", "metrics.json", "mistakes.csv", "report.html"
_FAILURES_SHOWN = 20


def evaluate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    model: Model | StrPath | None = None,
    level: Level = "video",
    split: str | None = None,
    options: DataOptions | None = None,
    *,
    as_predict: bool = False,
    stream: bool = False,
    face: str | None = None,
    by: str | Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Summary:
    """Returns the contents of metrics.json. `notes` go first among the report's own.

    `as_predict` takes `predict`'s verdict on each file, and any but `live` for a rejection. `stream`
    plays each video through a stream instead, and accepts one that is `live` at any moment.
    `face` is "largest" by default, and "all" with either. `by` names columns to give the rates by.
    Unreadable files do not stop it: they have no score, and are listed under "unreadable".
    """
    check_level(level)
    if stream and as_predict:
        raise UsageError("--stream and --as-predict are two ways to judge a file; give one")
    as_predict = as_predict or stream
    face = face or ("all" if as_predict else "largest")
    if face not in ("all", "largest"):
        raise UsageError(f"face must be 'all' or 'largest', not {face!r}")
    paths, network = distinct_paths(data), model if isinstance(model, Model) else Model(model)
    threshold, averaged = network.info.threshold, level == "video" and not as_predict
    from_originals = as_predict or face == "all"
    listed = {path: in_split(index(path, options), split) for path in paths} if by or from_originals else {}
    if stream:
        listed, notes = _videos_of(listed), [*notes, *_picture_notes(listed)]
    records = [record for dataset in listed.values() for record in dataset.records]
    groupings = [Grouping.of(records, column) for column in as_list(by)]

    with output_folder(out, "evaluate", (SCORES, METRICS, MISTAKES, REPORT)) as folder:
        check_ours(folder / MISTAKES)
        sources: Sequence[Prepared]
        if from_originals:
            count = None if as_predict else (options or DataOptions()).frames
            sources = judged = [_judge(network, path, listed[path], face, count, stream) for path in paths]
            values = np.concatenate([source.scores for source in judged])
        else:
            sources = [open_for_evaluation(path, options, split) for path in paths]
            values = score_patches(network, pairs_of(sources))
        names, pairs = _distinct_names(sources), pairs_of(sources)
        frames = labelled(values, pairs)
        rows, row_pairs = frames, pairs
        if averaged:
            rows, first_frames = frames.by_video()
            row_pairs = [pairs[frame] for frame in first_frames]

        origin, units = network.info.threshold_source, _units(pairs)
        summary = summarise(frames, threshold, level, origin, as_predict=as_predict, units=units)
        summary["stream"] = _played(judged) if stream else None
        summary |= _context(network, sources, pairs) | {"face": face}
        summary["datasets"] = {
            name: summary["levels"][level]
            if len(sources) == 1
            else measure(rows[np.array([owner is source for owner, _ in row_pairs])], threshold, as_predict)
            for source, name in names.items()
        }
        summary["by"] = {
            g.title: break_down(g, frames, pairs, threshold, averaged, as_predict) for g in groupings
        }
        summary["notes"] = [*notes, *_context_notes(summary, sources), *summary["notes"]]
        for column, found in summary["by"].items():
            summary["notes"] += small_groups(column, found["groups"], found["unit"])

        prefixes = {source: f"{name}/" if len(sources) > 1 else "" for source, name in names.items()}
        mistakes = find_mistakes(frames, pairs, prefixes, threshold, averaged, as_predict)
        videos = (prefixes[source] + sample.record.video for source, sample in row_pairs)
        write_scores(folder / SCORES, rows, (sample.record.path for _, sample in row_pairs), videos)
        write_whole(folder / METRICS, json.dumps(summary, indent=2, allow_nan=False) + "\n")
        write_mistakes(folder / MISTAKES, mistakes)
        write_report(folder / REPORT, summary, rows, mistakes)
    return summary


def _videos_of(listed: dict[Path, Dataset]) -> dict[Path, Dataset]:
    videos = {}
    for path, dataset in listed.items():
        videos[path] = replace(dataset, records=[each for each in dataset.records if is_video(each.path)])
        if not videos[path].records:
            raise UsageError(f"--stream needs videos, and {dataset.name} has only pictures")
    return videos


def _picture_notes(listed: dict[Path, Dataset]) -> list[str]:
    count = sum(not is_video(record.path) for dataset in listed.values() for record in dataset.records)
    return [f"Pictures have no times to be played by, so {count:,} were left out."] if count else []


def _played(sources: Sequence[Originals]) -> Summary:
    return stream_figures(
        (record.label, source.played[record.path])
        for source in sources
        for record in source.dataset.records
        if record.path in source.played
    )


def _units(pairs: Sequence[Pair]) -> dict[str, str]:
    """What a row is called at each level."""
    are_videos = {is_video(sample.record.path) for _, sample in pairs}
    if True in are_videos:
        return {"video": "clip" if False in are_videos else "video", "frame": "frame"}
    clips = {(source, sample.record.video) for source, sample in pairs}
    return {"video": "picture" if len(clips) == len(pairs) else "clip", "frame": "picture"}


def _judge(
    model: Model, path: Path, dataset: Dataset, face: str, frames: int | None, stream: bool
) -> Originals:
    if is_prepared(path) and not has_originals(dataset):
        option = "--face all" if frames else "--stream" if stream else "--as-predict"
        raise IadgError(f"{option} needs the original files, and some that {path} was prepared from are gone")
    source = judge_originals(model, path, dataset, face, frames, stream)
    failures = unreadable(pairs_of([source]))
    if len(failures) == len(source.samples):
        raise IadgError(
            "no file of {} can be read; the first: {path}: {reason}".format(dataset.name, **failures[0])
        )
    for note in [
        *(f"{file['path']}: {file['reason']}" for file in failures[:_FAILURES_SHOWN]),
        *leaks(source),
    ]:
        log.warning("%s", note)
    return source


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


def _context_notes(summary: Summary, sources: Sequence[Prepared]) -> list[str]:
    notes = [*summary["seen_in_training"], *summary["seen_in_calibration"]]
    if failures := summary["unreadable"]:
        notes.append(f"unreadable files have no score: {len(failures):,}, such as {failures[0]['path']}")
    if damaged := [path for source in sources if isinstance(source, Originals) for path in source.damaged]:
        notes.append(f"damaged files were judged on what decodes: {len(damaged):,}, such as {damaged[0]}")
    notes = [sentence(note) for note in notes]
    if len(summary["datasets"]) > 1:
        for name, figures in summary["datasets"].items():
            notes += swapped_labels(figures, f"The AUC on {name}")
    return notes
