"""`evaluate --by`: the rates of each group of a column."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from iadg.datasets.grouping import Grouping
from iadg.datasets.splits import Pair
from iadg.metrics import Scores, Summary
from iadg.metrics.groups import measure_group


def break_down(
    grouping: Grouping,
    frames: Scores,
    pairs: Sequence[Pair],
    threshold: float,
    averaged: bool,
    as_predict: bool,
    with_intervals: bool,
) -> Summary:
    """With `averaged`, a row is the mean of those frames of a clip that lie in the group."""
    numbers: dict[Hashable, int] = {}
    subjects, members = np.empty(len(pairs), np.intp), defaultdict(list)
    for place, ((source, sample), clip) in enumerate(zip(pairs, frames.clips.tolist(), strict=True)):
        subjects[place] = numbers.setdefault((source, sample.record.subject or clip), len(numbers))
        members[grouping(sample.record)].append(place)
    groups = {}
    for name in dict.fromkeys(grouping.groups.values()):
        places = np.array(members[name], np.intp)
        rows = frames[places]
        if averaged:
            rows, first = rows.by_video()
            places = places[first]
        groups[name] = measure_group(rows, subjects[places], threshold, as_predict)
        if not with_intervals:
            groups[name]["intervals"] = {}
    named = any(sample.record.subject for _, sample in pairs)
    return {"unit": "subject" if named else "clip", "groups": groups}
