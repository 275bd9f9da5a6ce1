"""Protocols: which data each run trains on and is tested on, and which column of a table it fills."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

from iadg.datasets import DataOptions, Prepared, open_data
from iadg.datasets.guards import fingerprint, seen_in_training
from iadg.datasets.prepared.census import differs_from_official
from iadg.datasets.readers.official import OuluNpu
from iadg.errors import UsageError
from iadg.evaluation.scoring import pairs_of
from iadg.experiments.runs.domains import (
    Domain,
    Splits,
    as_source,
    as_target,
    content_digest,
    named,
    unprepared,
)
from iadg.experiments.tables import paper
from iadg.files import StrPath

_OULU = {
    f"oulu{suffix}": [fold for fold in OuluNpu.protocols if f"-{fold}".startswith(suffix)]
    for suffix in ("", "-1", "-2", "-3", "-4")
}
PROTOCOLS = ("leave-one-out", "limited", *_OULU)
NAMED_SOURCES, FINISHED = "named-sources", "models"


@dataclass(frozen=True, eq=False)
class Trial:
    """One training, and the targets that it is tested on. `columns` has a title for each target."""

    sources: tuple[Prepared, ...]
    targets: tuple[Prepared, ...]
    columns: tuple[str, ...]

    @classmethod
    def of(cls, sources: Sequence[Prepared], targets: dict[str, Prepared]) -> Trial:
        """Ordered by content, so that the order in which the data is named makes no other run."""
        columns = sorted(targets, key=lambda column: content_digest(targets[column].samples))
        ordered = sorted(sources, key=lambda source: content_digest(source.samples))
        return cls(tuple(ordered), tuple(map(targets.__getitem__, columns)), tuple(columns))

    @cached_property
    def digests(self) -> dict[str, list[str]]:
        sides = {"sources": self.sources, "targets": self.targets}
        return {side: [content_digest(data.samples) for data in sides[side]] for side in sides}


@dataclass(frozen=True)
class Plan:
    name: str
    title: str
    splits: Splits
    trials: list[Trial]
    columns: list[str]
    notes: list[str]
    standard: frozenset[str] = frozenset()
    """The columns that are settings of the paper."""
    overlaps: Sequence[str] = ()
    """Notes on targets that their sources hold in part."""

    @property
    def within_dataset(self) -> bool:
        return self.name in _OULU


def plan_protocol(
    domains: Sequence[Domain],
    protocol: str,
    sources: Sequence[StrPath],
    targets: Sequence[StrPath],
    splits: Splits,
    options: DataOptions,
    folds: int | None = None,
    extras: Sequence[Domain] = (),
) -> Plan:
    """Prepares as much of the data as the protocol needs. `extras` join the sources of every trial."""
    # Other commands know OULU-NPU's protocols by their numbers alone.
    name = f"oulu-{protocol}" if protocol.isdigit() else protocol.lower()
    if name not in PROTOCOLS:
        raise UsageError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    if name != "leave-one-out" and (sources or targets or folds or extras):
        raise UsageError(
            f"the protocol {name} has its own sources and targets; "
            "drop --source, --target, --folds and --extra"
        )
    if sources and folds:
        raise UsageError("--folds takes each target out of the sources in turn, so drop it or --source")
    if name in _OULU:
        if splits != "train-test":
            raise UsageError(f"the protocol {name} has its own splits; drop --splits")
        return _oulu(name, *_standard(domains, "O", name), options=options)
    if name == "limited":
        pairings = [(_standard(domains, "MI", name), _standard(domains, "CO", name))]
        return _across(name, "Limited source domains", pairings, splits, options)
    if len(domains) < 2 and not extras:
        raise UsageError("name at least two datasets: one to train on, and one to test on")
    tested = named(domains, targets)
    if not sources:
        groups = _dealt_into_folds(tested or domains, folds)
        pairings = [([d for d in (*domains, *extras) if d not in group], group) for group in groups]
        if not all(trained for trained, _ in pairings):
            raise UsageError("one fold leaves out every dataset, so none is left to train on")
        title = "Leave one dataset out" if max(map(len, groups)) == 1 else "Leave datasets out"
        return _across(name, title, pairings, splits, options, order=tested or domains)
    trained = named(domains, sources)
    for domain in set(trained) & set(tested):
        raise UsageError(f"{domain.name} is named as both a source and a target")
    if not (tested := tested or [domain for domain in domains if domain not in trained]):
        raise UsageError("every dataset is named as a source, so none is left to test on")
    return _across(NAMED_SOURCES, "Named sources", [([*trained, *extras], tested)], splits, options)


def plan_finished(domains: Sequence[Domain], splits: Splits, options: DataOptions, as_predict: bool) -> Plan:
    """For finished models alone, which need no sources. With `as_predict`, nothing is prepared."""
    trials = []
    for domain in domains:
        wanted = domain.target_splits(splits)
        whole = unprepared(domain, wanted) if as_predict else _open(domain, options, wanted)
        trials.append(Trial.of([], {domain.name: as_target(whole, wanted)}))
    columns = [domain.name for domain in domains]
    return Plan(FINISHED, "Finished models", splits, trials, columns, _incomplete(domains))


def _dealt_into_folds(targets: Sequence[Domain], folds: int | None) -> list[list[Domain]]:
    """Deals the largest first, in snake order, so that the folds are of like size."""
    if folds is None:
        return [[target] for target in targets]
    if not 1 <= folds <= len(targets):
        raise UsageError(f"--folds is from 1 to the number of targets, which is {len(targets)}")
    groups: list[list[Domain]] = [[] for _ in range(folds)]
    largest_first = sorted(targets, key=lambda domain: (-len(domain.dataset.records), domain.name))
    for target, group in zip(largest_first, cycle(groups + groups[::-1])):
        group.append(target)
    return groups


def _standard(domains: Sequence[Domain], letters: str, protocol: str) -> list[Domain]:
    found = [[domain for domain in domains if domain.letter == letter] for letter in letters]
    if any(len(copies) != 1 for copies in found):
        needed = " and ".join(layout for layout, letter in paper.LETTERS.items() if letter in letters)
        raise UsageError(
            f"the protocol {protocol} needs one copy of {needed}; for other data, use --source and --target"
        )
    return [domain for (domain,) in found]


def _across(
    name: str,
    title: str,
    pairings: Sequence[tuple[list[Domain], list[Domain]]],
    splits: Splits,
    options: DataOptions,
    order: Sequence[Domain] = (),
) -> Plan:
    """The columns are in the `order` of their targets, or else in that of the pairings."""
    needed: dict[Domain, set[str]] = defaultdict(set)
    for sources, targets in pairings:
        for domain in sources:
            needed[domain] |= domain.source_splits(splits)
        for domain in targets:
            needed[domain] |= domain.target_splits(splits)
    opened = {domain: _open(domain, options, wanted) for domain, wanted in needed.items()}

    columns: dict[Domain, str] = {}
    trials, standard, notes, overlaps = [], set(), [], []
    for sources, targets in pairings:
        trained = [as_source(opened[domain], domain.source_splits(splits)) for domain in sources]
        seen = fingerprint(pairs_of(trained))
        tested: dict[str, Prepared] = {}
        for target in targets:
            setting = _setting_in_paper(sources, target)
            standard.add(setting)
            column = columns[target] = setting if setting and setting not in columns.values() else target.name
            tested[column] = as_target(opened[target], target.target_splits(splits))
            overlaps += seen_in_training(seen, tested[column])
        trials.append(Trial.of(trained, tested))
    if name == NAMED_SOURCES:
        notes.append(f"the sources are {_names(pairings[0][0])}")
    elif name == "leave-one-out" and len(pairings) < len(columns):
        groups = "; ".join(_names(targets) for _, targets in pairings)
        notes.append(
            f"each column is a target, and its sources are the rest of {_names(needed)}, less its fold"
        )
        notes.append(f"the folds, each left out of one run for each seed: {groups}")
    elif name == "leave-one-out":
        notes.append(f"each column is a target, and its sources are the rest of {_names(needed)}")
    if whole := [domain for domain in needed if not any(record.split for record in domain.dataset.records)]:
        notes.append(f"used whole, for lack of splits, with validation held out of a source: {_names(whole)}")
    notes += _incomplete(needed)
    titles = [columns[target] for target in order or columns]
    return Plan(name, title, splits, trials, titles, notes, frozenset(standard - {""}), overlaps)


def _names(domains: Iterable[Domain]) -> str:
    return ", ".join(sorted(domain.name for domain in domains))


def _open(domain: Domain, options: DataOptions, splits: set[str] | None = None) -> Prepared:
    prepared = open_data(domain.path, options, splits)
    return replace(prepared, dataset=replace(prepared.dataset, name=domain.name))


def _setting_in_paper(sources: Sequence[Domain], target: Domain) -> str:
    for setting in paper.LEAVE_ONE_OUT + paper.LIMITED:
        trained, tested = setting.split(" → ")
        if tested == target.letter and sorted(trained.split("&")) == sorted(d.letter for d in sources):
            return setting
    return ""


def _oulu(name: str, domain: Domain, *, options: DataOptions) -> Plan:
    if domain.dataset.official != OuluNpu.official:
        raise UsageError(f"{domain.path} holds one protocol alone; prepare OULU-NPU without --protocol")
    whole, trials = _open(domain, options), []
    for fold in _OULU[name]:
        kept = [s for s in whole.samples if OuluNpu.includes(fold, s.record.path, s.record.split)]
        part = replace(whole, samples=kept, dataset=replace(whole.dataset, name=f"{whole.name} {fold}"))
        target = {f"Protocol {fold.partition('.')[0]}": as_target(part, {"test"})}
        trials.append(Trial.of([as_source(part, {"train", "val"})], target))
    columns = list(dict.fromkeys(trial.columns[0] for trial in trials))
    return Plan(name, "OULU-NPU's protocols", "train-test", trials, columns, _incomplete([domain]))


def _incomplete(domains: Iterable[Domain]) -> list[str]:
    return [
        f"the files of {domain.name} differ in number from the official release"
        for domain in domains
        if differs_from_official(domain.dataset)
    ]
