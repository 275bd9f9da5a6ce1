"""The contents of metrics.json: the figures, with what is known about the model and the data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iadg.datasets import Prepared
from iadg.datasets.grouping import Grouping
from iadg.datasets.guards import seen_in_training
from iadg.datasets.splits import Pair
from iadg.evaluation.group_rates import break_down
from iadg.evaluation.judging import Originals, stored_note
from iadg.evaluation.method import Method
from iadg.evaluation.scoring import ScoredData, sentence, unreadable
from iadg.evaluation.stream_playback import stream_figures
from iadg.evaluation.too_close import count_too_close, too_close_notes
from iadg.inference import Model
from iadg.media import is_video
from iadg.metrics import Scores, Summary, measure, summarise
from iadg.metrics.groups import small_groups
from iadg.metrics.summary import swapped_labels


class Rows(NamedTuple):
    scores: Scores
    pairs: Sequence[Pair]

    def by_clip(self) -> Rows:
        means, first_frames = self.scores.by_video()
        return Rows(means, [self.pairs[frame] for frame in first_frames])


def build_summary(
    model: Model,
    method: Method,
    sources: Sequence[ScoredData],
    frames: Rows,
    rows: Rows,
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
        for source, name in distinct_names(sources).items()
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


def distinct_names(sources: Sequence[Prepared]) -> dict[Prepared, str]:
    names: dict[Prepared, str] = {}
    for number, source in enumerate(sources, 1):
        name = source.name
        while name in names.values():
            name += f" ({number})"
        names[source] = name
    return names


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


def _context(model: Model, sources: Sequence[Prepared], pairs: Sequence[Pair]) -> Summary:
    info = model.info

    def seen(use: str) -> list[str]:
        known = info.provenance.get(f"{use}_on")
        return [note for source in sources for note in seen_in_training(known, source, use)]

    return {
        "model": {
            "name": info.name or model.path.stem,
            "digest": model.digest,
            "precision": "int8" if info.precision == "int8" else model.precision,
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
