"""Validation data from the sources: given, or held out by subject, by clip or in time, and never by frame."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from iadg.datasets.duplicates import outline, same_recording
from iadg.datasets.prepared.patches import Prepared, Sample
from iadg.errors import IadgError
from iadg.media import is_video
from iadg.parallel import ordered_map

Pair = tuple[Prepared, Sample]
Clip = tuple[Prepared, str]
_LABELS = frozenset({"live", "spoof"})
_FEWEST_FRAMES_TO_CUT = 5
_GAP = 0.1
_OVERSHOOT = 1.5


@dataclass(frozen=True)
class Split:
    """Samples with faces. `val` holds both classes, or nothing; with `live_only_ok`, live alone may do."""

    train: list[Pair]
    val: list[Pair]
    method: str


@dataclass(eq=False)
class _Group:
    """Samples that go to one side together, and how many of them each source has of each class."""

    pairs: list[Pair]
    sizes: Counter[tuple[Prepared, str]]


class _UnionFind:
    """Disjoint sets that can be merged."""

    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def root(self, node: Hashable) -> Hashable:
        parent = self._parent
        while parent.setdefault(node, node) != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    def join(self, one: Hashable, other: Hashable) -> None:
        self._parent[self.root(one)] = self.root(other)


def split_sources(
    sources: Sequence[Prepared],
    fraction: float,
    seed: int,
    *,
    near_duplicates: bool = True,
    live_only_ok: bool = False,
    by_time: bool = False,
) -> Split:
    """Respects given splits, and holds out about `fraction` of the subjects or clips of other sources.

    `near_duplicates` takes loose pictures from one recording for one clip.
    `live_only_ok` is for training that simulates its attacks, and so needs none.
    With `by_time`, a source with too few recordings holds out the end of each, after an unused gap.
    """
    faces = [(source, sample) for source in sources for sample in source.samples if not sample.reason]
    given = [pair for pair in faces if pair[1].record.split == "val"]
    pool = [pair for pair in faces if pair[1].record.split in ("train", "")]
    needed = {"live"} if live_only_ok else _LABELS
    if missing := needed - _labels(pool):
        raise IadgError(
            f"training needs {' and '.join(sorted(needed))} faces, and there is no "
            f"{' or '.join(sorted(missing))} face to train on in {', '.join(s.name for s in sources)}"
        )
    with_val = {source for source, _ in given}
    units = {source: _unit(source) for source in sources if source not in with_val and fraction > 0}
    recording_of = _recordings(_loose_pictures(pool, units)) if near_duplicates else {}
    guessed = {clip[0] for clip, recording in recording_of.items() if clip != recording}
    groups = _groups(pool, units, recording_of)
    # Live-only sources are shuffled separately, so that adding one doesn't change the others' split.
    apart = set(sources) - {s for s, sample in pool if sample.record.label == "spoof" or not live_only_ok}
    parts = [[g for g in groups if (g.pairs[0][0] in apart) == side] for side in (False, True)]
    for part in parts:
        random.Random(seed).shuffle(part)

    # Holding out one of a class's two clips halves its training data, so that is tried last.
    for fewest in (3, 2):
        chosen = _hold_out(parts[0] + parts[1], list(units), fraction, fewest, guessed)
        held = [pair for group in chosen for pair in group.pairs]
        if _labels(given + held) == _labels(pool) | needed:
            break
    ways = {source: f"by {units[source]}" for source, _ in held} | dict.fromkeys(
        with_val, "its own val split"
    )
    for source in guessed:
        if ways.get(source) == "by clip":
            ways[source] += " (loose pictures from one recording count as one)"
    gaps: list[Pair] = []
    for source in units if by_time else ():
        own = [pair for pair in pool if pair[0] is source]
        if _too_little([pair for pair in held if pair[0] is source], own, fraction):
            ends, before = _ends(own, recording_of, fraction)
            if ends and _labels(ends) == _labels(own):
                held = [pair for pair in held if pair[0] is not source] + ends
                gaps += before
                ways[source] = "the end of each recording, after a gap"

    val = given + held
    if not needed <= _labels(val):
        kinds = "a live one" if live_only_ok else "both live and spoof ones"
        why = f"too few clips to hold out {kinds}" if fraction > 0 else "none was asked for"
        return Split(pool, [], f"no validation: {why}")
    unused = "too few clips, all trained on" if fraction > 0 else "all trained on"
    method = "; ".join(f"{source.name}: {ways.get(source, unused)}" for source in sources)
    taken = {(sample.digest, sample.frame) for _, sample in held + gaps}
    return Split([pair for pair in pool if (pair[1].digest, pair[1].frame) not in taken], val, method)


def _labels(pairs: Sequence[Pair]) -> set[str]:
    return {sample.record.label for _, sample in pairs}


def _unit(source: Prepared) -> str:
    """Subjects, where each class has at least two."""
    subjects = defaultdict(set)
    for sample in source.samples:
        if not sample.reason and sample.record.split != "test":
            subjects[sample.record.label].add(sample.record.subject)
    named = [people for people in subjects.values() if any(people)]
    return "subject" if named and all(len(people) > 1 for people in named) else "clip"


def _in_time_order(pairs: Iterable[Pair]) -> list[Pair]:
    """By name and frame, with 9.jpg before 10.jpg."""
    return sorted(
        pairs, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(24), p[1].record.path), p[1].frame)
    )


def _loose_pictures(
    pool: Sequence[Pair], units: dict[Prepared, str]
) -> dict[tuple[Prepared, str, str], list[Pair]]:
    """Pictures that no clip or subject holds together, by source, class and subject."""
    sizes = Counter((source, sample.record.video) for source in units for sample in source.samples)
    loose: dict[tuple[Prepared, str, str], list[Pair]] = defaultdict(list)
    for source, sample in pool:
        record = sample.record
        by_subject = record.subject and units.get(source) == "subject"
        if sizes[source, record.video] == 1 and not by_subject and not is_video(record.path):
            loose[source, record.label, record.subject].append((source, sample))
    return loose


def _recordings(loose: dict[tuple[Prepared, str, str], list[Pair]]) -> dict[Clip, Hashable]:
    """The recording that each loose picture seems to come from."""
    joined = _UnionFind()
    for pairs in map(_in_time_order, loose.values()):
        outlines = list(ordered_map(lambda pair: outline(pair[0].patch(pair[1])), pairs))
        for one, other in same_recording(outlines):
            joined.join(_clip(pairs[one]), _clip(pairs[other]))
    return {clip: joined.root(clip) for pairs in loose.values() for clip in map(_clip, pairs)}


def _clip(pair: Pair) -> Clip:
    return pair[0], pair[1].record.video


def _groups(
    pool: Sequence[Pair], units: dict[Prepared, str], recording_of: dict[Clip, Hashable]
) -> list[_Group]:
    """Joins the samples that share a recording, a subject or the content of their file."""
    links = _UnionFind()
    for source, sample in pool:
        clip, subject = _clip((source, sample)), sample.record.subject
        links.join(recording_of.get(clip, clip), sample.digest)
        if subject and units.get(source) == "subject":
            links.join(sample.digest, (source, "subject", subject))
    joined = defaultdict(list)
    for pair in pool:
        joined[links.root(pair[1].digest)].append(pair)
    return [
        _Group(pairs, Counter((source, sample.record.label) for source, sample in pairs))
        for pairs in joined.values()
    ]


def _hold_out(
    groups: list[_Group], sources: list[Prepared], fraction: float, fewest: int, guessed: set[Prepared]
) -> list[_Group]:
    """Chooses the groups for validation, from the sources that have `fewest` groups in each class.

    If a camera had only one class in validation, the threshold would tell cameras apart and not attacks.
    The `guessed` sources' recordings vary greatly in size, so `fraction` counts their pictures, not groups.
    """
    members = defaultdict(list)
    for group in groups:
        for kind in group.sizes:
            members[kind].append(group)
    able = set(sources) - {source for (source, _), found in members.items() if len(found) < fewest}
    training = Counter({kind: len(found) for kind, found in members.items()})
    held: dict[_Group, None] = {}
    # The rarer class goes first, since holding out a subject takes their other class too.
    for kind, found in sorted(members.items(), key=lambda item: len(item[1])):
        total = sum(group.sizes[kind] for group in found)
        stay = len(found) - max(1, round(fraction * len(found)))
        wanted = fraction * total
        taken = sum(group.sizes[kind] for group in found if group in held)
        by_size = kind[0] in guessed
        large_last = sorted(found, key=lambda group: group.sizes[kind] > total / 2)
        for group in _strays_last(found, kind, wanted) if by_size else large_last:
            if taken >= wanted if by_size else training[kind] <= stay:
                break
            if by_size and taken and taken + group.sizes[kind] > _OVERSHOOT * wanted:
                continue
            if group not in held and all(part[0] in able and training[part] > 1 for part in group.sizes):
                held[group] = None
                training.subtract(group.sizes.keys())
                taken += group.sizes[kind]
    return list(held)


def _strays_last(groups: list[_Group], kind: tuple[Prepared, str], wanted: float) -> list[_Group]:
    """Recordings that fit, then single pictures, which may be strays of another, and then the larger ones."""
    return sorted(groups, key=lambda g: (max(g.sizes[kind], _OVERSHOOT * wanted), g.sizes[kind] == 1))


def _too_little(held: Sequence[Pair], own: Sequence[Pair], fraction: float) -> bool:
    """Whether a class has under a quarter of the frames that it should have in validation."""
    have, sizes = (Counter(sample.record.label for _, sample in pairs) for pairs in (held, own))
    return any(have[label] < size * fraction / 4 for label, size in sizes.items())


def _ends(
    pairs: Sequence[Pair], recording_of: dict[Clip, Hashable], fraction: float
) -> tuple[list[Pair], list[Pair]]:
    """The last `fraction` of each recording, and the gaps before those."""
    recordings = defaultdict(list)
    for pair in _in_time_order(pairs):
        recordings[recording_of.get(_clip(pair), _clip(pair)), pair[1].record.label].append(pair)
    ends, gaps = [], []
    for frames in recordings.values():
        if len(frames) >= _FEWEST_FRAMES_TO_CUT:
            gap = max(1, round(_GAP * len(frames)))
            start = max(gap + 1, len(frames) - max(1, round(fraction * len(frames))))
            ends += frames[start:]
            gaps += frames[start - gap : start]
    return ends, gaps
