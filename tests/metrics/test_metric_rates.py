import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from iadg.errors import IadgError
from iadg.metrics import Scores, auc, eer, hter, measure
from iadg.metrics.figures import Figures
from iadg.metrics.rates import WeightedScores

tied = st.lists(st.integers(0, 12).map(lambda n: n / 12) | st.floats(0, 1), min_size=1, max_size=25)


def labelled(live, **attacks):
    types = [name for name, values in attacks.items() for _ in values]
    return Scores.of(np.concatenate([live, *attacks.values()]), [None] * len(live) + types)


def accepted(scores, threshold):
    return Fraction(sum(score >= threshold for score in scores), len(scores))


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference" / "metric_cases.json").read_text())


def test_reference_cases(reference):
    assert reference["cases"]
    for case in reference["cases"]:
        live, attack, bob, exact = case["live"], case["attack"], case["bob_measure"], case["exact"]
        assert auc(live, attack) == approx(exact["auc"])
        assert eer(live, attack) == approx((bob["eer"], bob["eer_threshold"]["threshold"]))
        for point in bob["farfrr"]:
            found = Figures(labelled(live, print=attack), point["threshold"]).observed()
            assert (found["far"], found["bpcer"]) == approx((point["far"], point["frr"]))
            assert found["hter"] == hter(live, attack, point["threshold"]) == approx(point["hter"])
        assert found["tpr_at_fpr_1"] == approx(exact["tpr_at_fpr"]["0.01"])
        for rate, tpr in exact["tpr_at_fpr"].items():
            assert WeightedScores.of(live).accepted(
                WeightedScores.of(attack).lowest_threshold(float(rate))
            ) == approx(tpr)


def test_reference_attack_types(reference):
    case = reference["species_case"]
    for threshold, expected in ((0.5, case["at_threshold"]), (None, case["criteria"]["eer"])):
        found = measure(labelled(case["live"], **case["attack"]), threshold)
        assert {name: of["apcer"] for name, of in found["attack_types"].items()} == expected[
            "apcer_per_species"
        ]
        for name in ("threshold", "apcer", "bpcer", "acer"):
            assert found[name] == approx(expected[name])
        assert found["hter"] == approx(expected["pooled"]["hter"])
    for percent in (10, 5, 1):
        assert found[f"bpcer_at_apcer_{percent}"] == approx(
            case["criteria"][f"bpcer{100 // percent}"]["bpcer"]
        )


@given(tied, tied)
def test_auc_counts_pairs(live, attack):
    assert auc(live, attack) == approx(np.mean([(a > b) + (a == b) / 2 for a in live for b in attack]))


@given(tied, tied)
def test_eer_is_at_a_closest_point(live, attack):
    def errors(threshold):
        return accepted(attack, threshold), 1 - accepted(live, threshold)

    rate, threshold = eer(live, attack)
    far, frr = errors(threshold)
    assert abs(far - frr) == min(abs(a - b) for a, b in map(errors, [*live, *attack, 2]))
    assert rate == approx(float(far + frr) / 2)


@given(tied, tied, tied, st.integers(0, 12).map(lambda n: n / 12))
def test_figures_match_brute_force(live, prints, replays, threshold):
    found = Figures(labelled(live, print=prints, replay=replays), threshold).observed()

    def worst(at):
        return max(accepted(prints, at), accepted(replays, at))

    bpcer = 1 - accepted(live, threshold)
    assert found["acer"] == approx(float(worst(threshold) + bpcer) / 2)
    assert found["hter"] == approx(float(accepted(prints + replays, threshold) + bpcer) / 2)
    for percent in (10, 5, 1):
        best = max(accepted(live, at) for at in [*live, 2] if worst(at) <= Fraction(percent, 100))
        assert found[f"bpcer_at_apcer_{percent}"] == approx(float(1 - best))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3)), min_size=1, max_size=9), st.integers(0, 99))
def test_a_weight_is_a_repeated_row(rows, percent):
    scores, weights = np.array(sorted(rows)).T
    weighted, repeated = (
        WeightedScores.weighted(scores * 1.0, weights * 1.0),
        WeightedScores.of(np.repeat(scores, weights)),
    )
    assert weighted.lowest_threshold(percent / 100) == repeated.lowest_threshold(percent / 100)
    assert weighted.accepted(5) == repeated.accepted(5)


def test_a_rate_that_is_a_whole_count_is_allowed():
    tally = WeightedScores.of(range(100))
    assert [tally.accepted(tally.lowest_threshold(n / 100)) for n in range(100)] == [
        n / 100 for n in range(100)
    ]


def test_adjacent_floats_are_told_apart():
    assert eer([math.nextafter(0.5, 1)], [0.5]) == (0, math.nextafter(0.5, 1))


@pytest.mark.parametrize("live", [[], [0.5, math.nan]])
def test_missing_scores_are_refused(live):
    with pytest.raises(IadgError):
        auc(live, [0.1])
