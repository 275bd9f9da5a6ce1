"""Which loose pictures are frames of one recording: those that look the same, and those shot in a row."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from iadg.faces import CropRule, Patch, crop

Outlines = NDArray[np.float32]
Link = tuple[int, int]

_VIEWS = CropRule((1.2, 3.0), 16)
# Likeness runs from -1 to 1. Different people, posed alike before one backdrop, stay below 0.8.
_SAME_LOOK = 0.8
_SAME_SCENE = 0.3
# A step that is this much less alike than the steps around it is a cut to another recording.
_CUT = 0.55
_NEXT_FRAMES = 3
# Names count as being in time order where, over 9 steps, the next picture is more alike than 80% of all
# pictures. For unrelated pictures that share is about 50%.
_RUN_STEPS, _RUN_RANK = 9, 0.8
_COMPARED_AT_ONCE, _PARTITIONS, _REFERENCES = 1024, 6, 256


def outline(patch: Patch) -> Outlines:
    """The edges of the face and of its surroundings, as a unit vector that exposure hardly changes."""
    grey = crop(patch, _VIEWS).mean(axis=2, dtype=np.float32)
    edges = np.concatenate([np.diff(grey, axis=0), np.diff(grey, axis=1)], axis=None)
    edges = np.sign(edges) * np.sqrt(np.abs(edges))
    # On this grid, sums of products are exact, so every machine arrives at the same split.
    return np.round(edges * (2048 / max(float(np.linalg.norm(edges)), 1e-6))) / 2048


def same_recording(in_name_order: Sequence[Outlines]) -> Iterator[Link]:
    """Pairs of places in the list that belong together. Time grows as n log n."""
    outlines = np.stack(in_name_order)
    yield from _shot_in_a_row(outlines)
    random = np.random.default_rng(0)
    for _ in range(1 if len(outlines) <= _COMPARED_AT_ONCE else _PARTITIONS):
        for places in _alike_parts(outlines, np.arange(len(outlines)), random):
            part = outlines[places]
            yield from ((places[a], places[b]) for a, b in _spanning(part @ part.T >= _SAME_LOOK))


def _shot_in_a_row(outlines: Outlines) -> Iterator[Link]:
    """Links neighbours whose names are in time order. They need be less alike, since people move."""
    steps = len(outlines) - 1
    if steps < _RUN_STEPS:
        return
    # bridged[i] is the best likeness of a picture up to i with one shortly after i.
    bridged = np.full(steps, -1, np.float32)
    for ahead in range(1, _NEXT_FRAMES + 1):
        likeness = _likeness(outlines, ahead)
        for offset in range(ahead):
            span = bridged[offset : offset + len(likeness)]
            np.maximum(span, likeness, out=span)
    references = outlines[:: max(1, steps // _REFERENCES)]
    ranks = np.mean(outlines[:-1] @ references.T <= _likeness(outlines, 1)[:, None], axis=1)
    window = np.ones(_RUN_STEPS)
    runs = np.convolve(ranks, window / _RUN_STEPS, "valid") >= _RUN_RANK
    usual = np.median(sliding_window_view(np.pad(bridged, _RUN_STEPS // 2, "reflect"), _RUN_STEPS), axis=1)
    joined = (np.convolve(runs, window) > 0) & (bridged >= np.maximum(_SAME_SCENE, _CUT * usual))
    yield from ((place, place + 1) for place in np.flatnonzero(joined).tolist())


def _likeness(outlines: Outlines, ahead: int) -> NDArray[np.float32]:
    return np.einsum("ij,ij->i", outlines[:-ahead], outlines[ahead:])


def _alike_parts(
    outlines: Outlines, places: NDArray[np.intp], random: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Halves the pictures along random directions, which seldom parts two that look the same."""
    if len(places) <= _COMPARED_AT_ONCE:
        yield places
        return
    one, other = outlines[random.choice(places, 2, replace=False)]
    for half in np.array_split(places[np.argsort(outlines[places] @ (one - other), kind="stable")], 2):
        yield from _alike_parts(outlines, half, random)


def _spanning(linked: NDArray[np.bool_]) -> Iterator[Link]:
    """One link for each picture is enough to connect what `linked` connects."""
    unseen = np.ones(len(linked), bool)
    for first in range(len(linked)):
        waiting, unseen[first] = [first] if unseen[first] else [], False
        while waiting:
            found = np.flatnonzero(linked[waiting.pop()] & unseen).tolist()
            unseen[found] = False
            waiting += found
            yield from ((first, place) for place in found)
