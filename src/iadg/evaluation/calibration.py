"""Set a model's threshold from labelled recordings, judged as `predict` judges them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from iadg.datasets import DataOptions, Dataset, Prepared, index, open_data
from iadg.datasets.guards import fingerprint, seen_in_training
from iadg.datasets.prepared.patches import is_prepared
from iadg.errors import IadgError, UsageError
from iadg.evaluation.judging import has_originals, judge_originals
from iadg.evaluation.live_only import DEFAULT_BPCER, floor_note, floor_of, sample_notes, threshold_for_bpcer
from iadg.evaluation.overwriting import check_destination
from iadg.evaluation.scoring import distinct_paths, labelled, pairs_of, score_patches, sentence, unreadable
from iadg.files import StrPath
from iadg.inference import Model
from iadg.inference.modelfile import ModelInfo, write_model
from iadg.metrics import Summary, measure
from iadg.metrics.summary import caveats, percent
from iadg.metrics.thresholds import clips_needed, threshold_for, unseen_rate

_HIGH_COST = 0.5


@dataclass(frozen=True)
class Calibration:
    info: ModelInfo
    """The model's own, with the new threshold and how it was set."""
    before: Summary
    after: Summary
    """The figures at the old threshold and at the new one, with a row for each file."""
    notes: list[str]
    unreadable: list[dict[str, str]]


def calibrate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    model: StrPath | None = None,
    apcer: float | None = None,
    face: str = "all",
    options: DataOptions | None = None,
    *,
    bpcer: float | None = None,
    precision: str = "auto",
    overwrite: bool = False,
) -> Calibration:
    """Writes a copy of the model with the threshold of `choose_threshold`.

    With neither rate and no attacks in the data, it aims at a BPCER of 5%.
    `out` may be a calibrated model only if it is `model` itself, or with `overwrite`.
    """
    loaded = Model(model, precision)
    check_destination(out, overwrite or Path(out).resolve() == loaded.path.resolve())
    graph = loaded.path.read_bytes()
    calibration = choose_threshold(loaded, data, apcer, face, options, bpcer=bpcer, live_only_ok=True)
    write_model(graph, calibration.info, out)
    return calibration


def choose_threshold(
    model: Model,
    data: StrPath | Sequence[StrPath],
    apcer: float | None = None,
    face: str = "all",
    options: DataOptions | None = None,
    *,
    bpcer: float | None = None,
    live_only_ok: bool = False,
) -> Calibration:
    """The threshold that holds the worst attack type to `apcer`, or live files to `bpcer`, or else the EER's.

    Writes nothing. With `live_only_ok`, data without attacks needs no rate to be given.
    """
    _check_rates(apcer, bpcer)
    notes: list[str] = []
    chosen = {path: _without_test(index(path, options), notes) for path in distinct_paths(data)}
    judged = [_judge(model, path, dataset, face, options, notes) for path, dataset in chosen.items()]
    sources = [source for source, _ in judged]
    pairs = pairs_of(sources)
    scores = labelled(np.concatenate([values for _, values in judged]), pairs)
    names, failures = ", ".join(source.name for source in sources), unreadable(pairs)

    before = measure(scores, model.info.threshold)
    has_attacks = before["counts"]["spoof"]["rows"] > 0
    if live_only_ok and not has_attacks and apcer is None and bpcer is None:
        bpcer = DEFAULT_BPCER
        notes.append(f"With live files alone, the aim is a BPCER of {bpcer:.0%}. --bpcer sets another.")
    for label in ("live", "spoof") if bpcer is None else ("live",):
        if not before["counts"][label]["clips"]:
            needed = ", and both classes are needed" if bpcer is None else ""
            advice = "; `iadg calibrate --bpcer` takes live files alone" if label == "spoof" else ""
            cause = f"; {failures[0]['path']}: {failures[0]['reason']}" if failures else ""
            raise IadgError(f"{names}: there is no {label} file with a face{needed}{advice}{cause}")

    floor, binds = model.info.floor, False
    if bpcer is not None:
        # Stored from now on, or a raised threshold would be the next calibration's floor.
        floor = min(floor_of(model.info), 1.0)
        threshold, binds = threshold_for_bpcer(scores, bpcer, floor)
        rule = f"BPCER {bpcer * 100:g}%"
    elif apcer is not None:
        threshold, rule = threshold_for(scores, apcer), f"APCER {apcer * 100:g}%"
    else:
        threshold, rule = before["eer_threshold"], "the EER"
    after = measure(scores, threshold)

    provenance = model.info.provenance
    for source in sources:
        notes += map(sentence, seen_in_training(provenance.get("trained_on"), source))
    notes += caveats(after, "file") + _doubts(after, apcer)
    if bpcer is not None:
        notes += sample_notes(pairs, scores, bpcer) + ([floor_note(after, bpcer)] if binds else [])
    if after["bpcer"] >= _HIGH_COST and not binds:
        notes.append(
            f"This threshold rejects {percent(after['bpcer'])} of live files. "
            "Fine-tune on such recordings with `iadg train --from open`, or from the model that you use."
        )
    how = {
        "wanted_apcer": apcer,
        "wanted_bpcer": bpcer,
        "face": face,
        "precision": model.precision,
        "previous_threshold": model.info.threshold,
        **{name: after[name] for name in ("apcer", "bpcer", "counts")},
    }
    limits = ", held at the floor" * binds + ", with attacks unmeasured" * (after["apcer"] is None)
    info = replace(
        model.info,
        threshold=threshold,
        threshold_source=f"calibrated at {rule} on {names}{limits}",
        provenance=provenance | {"calibration": how, "calibrated_on": fingerprint(pairs)},
        floor=floor,
    )
    return Calibration(info, before, after, notes, failures)


def _check_rates(apcer: float | None, bpcer: float | None) -> None:
    if apcer is not None and bpcer is not None:
        raise UsageError("one threshold can hold only one rate: give --apcer or --bpcer, not both")
    for option, rate in (("--apcer", apcer), ("--bpcer", bpcer)):
        if rate is not None and not 0 <= rate < 1:
            raise UsageError(f"{option} is a fraction from 0 to below 1, such as 0.05 for 5%, not {rate:g}")


def _without_test(dataset: Dataset, notes: list[str]) -> Dataset:
    """The validation split if it has both classes; else all but the test split; else what there is."""
    records = [record for record in dataset.records if record.split == "val"]
    if len({record.label for record in records}) < 2:
        records = [record for record in dataset.records if record.split != "test"]
    if not records:
        notes.append(f"{dataset.name} has only a test split. Once calibrated on, it is no fair test.")
        return dataset
    if left_out := len(dataset.records) - len(records):
        splits = {record.split for record in dataset.records} - {record.split for record in records}
        names = " and ".join(sorted(split or "unassigned" for split in splits))
        notes.append(f"Left out the {left_out:,} {names} files of {dataset.name}.")
    return replace(dataset, records=records)


def _judge(
    model: Model, path: Path, dataset: Dataset, face: str, options: DataOptions | None, notes: list[str]
) -> tuple[Prepared, list[float]]:
    """A sample and a score for each file."""
    if is_prepared(path) and not has_originals(dataset):
        notes.append(
            f"The originals of {dataset.name} are gone, so its stored faces were scored: the largest in each "
            "frame, averaged over a video. `predict` is stricter with videos and with several faces."
        )
        return _judge_stored(model, open_data(path, options, {record.split for record in dataset.records}))

    source = judge_originals(model, path, dataset, face)
    samples, values = list(source.samples), source.scores
    # What is missing from a damaged video might have scored lower.
    for place, sample in enumerate(samples):
        if damage := source.damaged.get(sample.record.path):
            samples[place], values[place] = (
                replace(sample, reason=f"left out as damaged ({damage.partition(';')[0]})", failed=True),
                math.nan,
            )
    return replace(source, samples=samples), values


def _judge_stored(model: Model, source: Prepared) -> tuple[Prepared, list[float]]:
    samples, values = [], []
    frames = zip(source.samples, score_patches(model, pairs_of([source])), strict=True)
    for _, group in groupby(frames, lambda frame: frame[0].record):
        of_file, scores = zip(*group, strict=True)
        samples.append(of_file[0])
        values.append(math.nan if np.isnan(scores).all() else float(np.nanmean(scores)))
    return replace(source, samples=samples), values


def _doubts(figures: Summary, apcer: float | None) -> list[str]:
    notes = []
    which, rate = ("the measured", figures["apcer"]) if apcer is None else ("an", apcer)
    for name, attack in figures["attack_types"].items():
        if not (clips := attack["clips"]):
            notes.append(f"No `{name}` attack has a score, so the threshold says nothing about that type.")
        elif unseen_rate(clips) > rate:
            needed = f"That takes {clips_needed(rate):,} clips." if rate else "No sample can show 0%."
            notes.append(
                f"The sample is too small to support {which} APCER of {percent(rate)} for `{name}`: "
                f"with none of {clips:,} clips accepted, it could still be {percent(unseen_rate(clips))} "
                f"(95% binomial bound). {needed}"
            )
    return notes
