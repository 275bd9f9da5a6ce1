"""Set a model's threshold from labelled recordings, judged as `predict` judges them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from iadg.datasets import DataOptions, Dataset, index
from iadg.datasets.guards import fingerprint, seen_in_training
from iadg.datasets.splits import Pair
from iadg.errors import IadgError, UsageError
from iadg.evaluation.bpcer_threshold import (
    DEFAULT_BPCER,
    floor_of,
    held_note,
    live_trials,
    threshold_for_bpcer,
)
from iadg.evaluation.judging import judge_originals, judge_stored, lacks_originals, stored_note
from iadg.evaluation.model_destination import check_destination
from iadg.evaluation.scoring import ScoredData, distinct_paths, labelled, pairs_of, sentence, unreadable
from iadg.evaluation.too_close import TooClose, count_too_close, refusal_score, too_close_notes
from iadg.files import StrPath
from iadg.inference import Model
from iadg.inference.modelfile import ModelInfo, write_model
from iadg.metrics import Scores, Summary, eer, measure
from iadg.metrics.summary import caveats, percent
from iadg.metrics.thresholds import clips_needed, threshold_for, unseen_rate

_HIGH_COST = 0.5
_HELD = {None: "", "floor": ", held by the floor", "sample": ", not lowered on so small a sample"}


@dataclass(frozen=True)
class Calibration:
    """A new threshold, and what it does on the files that chose it."""

    info: ModelInfo
    """The model's information, with the new threshold and how it was set."""
    before: Summary
    """The figures at the old threshold, with a row for each file."""
    after: Summary
    """The figures at the new threshold."""
    notes: list[str]
    """What a reader should know about the result, as sentences."""
    unreadable: list[dict[str, str]]
    """The `path` and `reason` of each file that was left out."""


def calibrate(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    model: Model | StrPath | None = None,
    apcer: float | None = None,
    face: str = "all",
    options: DataOptions | None = None,
    *,
    bpcer: float | None = None,
    precision: str = "auto",
    overwrite: bool = False,
) -> Calibration:
    """Sets a threshold from labelled recordings, and writes a copy of the model that has it.

    With neither rate it takes the EER's threshold, or aims at a BPCER of 5% if the data has no attacks.

    Args:
        data: Folders, manifests or prepared folders.
        out: The .onnx file to write.
        model: A name or path, or what `iadg.load` returns. The copy keeps its `room`.
        apcer: The share of the worst attack type that may be accepted, such as 0.01.
        face: "all" or "largest", as you will give it to `predict`.
        options: How to read the data.
        bpcer: The share of live files that may be rejected. It needs no attacks.
        precision: "auto" or "float32", for a model that is not yet loaded.
        overwrite: Lets `out` replace a calibrated model other than `model` itself.

    Raises:
        UsageError: An argument is wrong, or `out` holds a file that would be lost.
        IadgError: The data cannot be read, or has no usable file of a class that is needed.
    """
    loaded = model if isinstance(model, Model) else Model(model, precision)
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
    """Chooses a threshold as `calibrate` does, for a loaded model, and writes nothing.

    Data without attacks needs `bpcer`, or `live_only_ok` for the default rate. The other arguments and the
    errors are those of `calibrate`.
    """
    _check_rates(apcer, bpcer)
    notes: list[str] = []
    chosen = {path: _without_test(index(path, options), notes) for path in distinct_paths(data)}
    sources = [_judge(model, path, dataset, face, options, notes) for path, dataset in chosen.items()]
    names, pairs = ", ".join(source.name for source in sources), pairs_of(sources)
    scores = labelled(np.concatenate([source.scores for source in sources]), pairs)
    # No threshold accepts a face that is too close, so those count in the figures and not in the choice.
    is_close = [isinstance(sample, TooClose) for _, sample in pairs]
    usable = replace(scores, values=np.where(is_close, np.nan, scores.values))

    if live_only_ok and scores.live.all() and apcer is None and bpcer is None:
        bpcer = DEFAULT_BPCER
        notes.append(f"With live files alone, the aim is a BPCER of {bpcer:.0%}. --bpcer sets another.")
    _check_classes(names, pairs, usable, needs_attacks=bpcer is None)

    floor, choice = model.info.floor, None
    if bpcer is not None:
        # Stored from now on, or a raised threshold would be the next calibration's floor.
        floor, (trials, unit) = min(floor_of(model.info), 1.0), live_trials(pairs, usable)
        choice = threshold_for_bpcer(usable, bpcer, model.info.threshold, floor, trials)
        threshold, rule = choice.threshold, f"BPCER {bpcer * 100:g}%"
        notes += _small_sample(
            f"a BPCER of {percent(bpcer)}", bpcer, trials, f"{unit} rejected", "different people"
        )
    elif apcer is not None:
        threshold, rule = threshold_for(usable, apcer), f"APCER {apcer * 100:g}%"
    else:
        _, threshold = eer(*(usable.values[usable.scored & rows] for rows in (usable.live, ~usable.live)))
        rule = "the EER"
    before, after = (_figures(scores, is_close, at) for at in (model.info.threshold, threshold))

    provenance = model.info.provenance
    for source in sources:
        notes += map(sentence, seen_in_training(provenance.get("trained_on"), source))
    notes += too_close_notes(count_too_close(pairs), len(pairs), "file", model.info.room)
    notes += caveats(after, "file") + _attack_sample_notes(after, apcer)
    held_by = choice and choice.held_by
    if choice and held_by and bpcer is not None and floor is not None:
        notes.append(held_note(choice, bpcer, floor, after["bpcer"]))
    elif after["bpcer"] >= _HIGH_COST:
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
    limits = _HELD[held_by] + ", with attacks unmeasured" * (after["apcer"] is None)
    info = replace(
        model.info,
        threshold=threshold,
        threshold_source=f"calibrated at {rule} on {names}{limits}",
        provenance=provenance | {"calibration": how, "calibrated_on": fingerprint(pairs)},
        floor=floor,
    )
    return Calibration(info, before, after, notes, unreadable(pairs))


def _figures(scores: Scores, is_close: Sequence[bool], threshold: float) -> Summary:
    return measure(
        replace(scores, values=np.where(is_close, refusal_score(threshold), scores.values)), threshold
    )


def _check_classes(names: str, pairs: Sequence[Pair], usable: Scores, needs_attacks: bool) -> None:
    for label, rows in [("live", usable.live), ("spoof", ~usable.live)][: 1 + needs_attacks]:
        if (rows & usable.scored).any():
            continue
        if count_too_close(pairs)[label]:
            raise IadgError(
                f"{names}: every {label} face is too close to be accepted at any threshold; "
                "record from further away, or give --room 0 for a set of face crops"
            )
        needed = ", and both classes are needed" * needs_attacks
        advice = "; `iadg calibrate --bpcer` takes live files alone" * (label == "spoof")
        cause = "".join(f"; {file['path']}: {file['reason']}" for file in unreadable(pairs)[:1])
        raise IadgError(f"{names}: there is no {label} file with a face{needed}{advice}{cause}")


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
) -> ScoredData:
    """A sample and a score for each file."""
    if lacks_originals(path, dataset):
        notes.append(stored_note(dataset))
        return judge_stored(model, path, dataset, options)
    source = judge_originals(model, path, dataset, face)
    samples, scores = list(source.samples), list(source.scores)
    # What is missing from a damaged video might have scored lower.
    for place, sample in enumerate(samples):
        if damage := source.damaged.get(sample.record.path):
            samples[place] = replace(
                sample, reason=f"left out as damaged ({damage.partition(';')[0]})", failed=True
            )
            scores[place] = math.nan
    return replace(source, samples=samples, scores=scores)


def _attack_sample_notes(figures: Summary, apcer: float | None) -> list[str]:
    notes = []
    which, rate = ("the measured", figures["apcer"]) if apcer is None else ("an", apcer)
    for name, attack in figures["attack_types"].items():
        if attack["clips"]:
            claim = f"{which} APCER of {percent(rate)} for `{name}`"
            notes += _small_sample(claim, rate, attack["clips"], "clips accepted", "clips")
        else:
            notes.append(f"No `{name}` attack has a score, so the threshold says nothing about that type.")
    return notes


def _small_sample(claim: str, rate: float, trials: int, errors: str, unit: str) -> list[str]:
    """A note if that many trials could not support the rate even without one error."""
    if unseen_rate(trials) <= rate:
        return []
    needed = f"That takes {clips_needed(rate):,} {unit}." if rate else "No sample can show 0%."
    return [
        f"The sample is too small to support {claim}: with none of {trials:,} {errors}, "
        f"it could still be {percent(unseen_rate(trials))} (one-sided 95% bound). {needed}"
    ]
