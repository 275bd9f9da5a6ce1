import json
import shutil

import numpy as np
import pytest
from pytest import approx

from iadg.datasets import Record, prepare
from iadg.datasets.grouping import Grouping
from iadg.errors import UsageError
from iadg.evaluation import evaluate
from iadg.metrics import Scores
from iadg.metrics.groups import measure_group

PEOPLE = """path;label;Person;Skin Tone;age
a.bmp;live;ann;Dark Brown;31
b.bmp;live;ann;dark_brown;31
c.bmp;live;bob; Dark  Brown ;24
d.bmp;live;cy;<b>;24
e.bmp;live;di;N/A;
"""


@pytest.fixture
def people(recordings):
    data = recordings({"a.bmp": 1, "b.bmp": 0.5, "c.bmp": 0, "d.bmp": 0.99, "e.bmp": 0.98})
    (data / "manifest.csv").write_text(PEOPLE)
    return data


def groups_of(*cells):
    records = [Record(f"/{n}", "live", "", columns={"x": cell}) for n, cell in enumerate(cells)]
    return list(map(Grouping.of(records, "X"), records))


def test_spellings_of_one_value_are_one_group():
    assert groups_of("East Asian", "east-asian", "East Asian", "EAST_ASIAN") == ["East Asian"] * 4
    assert groups_of("A+", "A-", "none", "", "n/a", "NAN") == ["A+", "A-", "none", *["(blank)"] * 3]
    assert groups_of("2", "2.0", "2,0", "10", "007") == ["2", "2", "2", "10", "007"]


def test_numbers_fall_in_round_bands():
    ages = groups_of(*map(str, range(18, 60)), "999", "unknown")
    assert list(dict.fromkeys(ages)) == [*(f"{n}0 to {n}9" for n in (1, 2, 3, 4, 5, 99)), "unknown"]
    bands = groups_of("-0,3", "-0,1", "0", "0,1", "0,2", "0,3", "0,6", "0,7")
    assert (bands[1], bands[2], bands[6]) == ("-0.2 to under 0", "0 to under 0.2", "0.6 to under 0.8")
    with pytest.raises(UsageError, match="decimals or thousands"):
        groups_of("900", "1,200")


def test_intervals_count_subjects_and_not_their_pictures():
    def group(values, subjects):
        return measure_group(Scores.of(values, [None] * len(values)), np.array(subjects), 0.5, False)

    # The exact binomial intervals of 0 of 20 and of 5 of 20.
    assert group([1] * 20, range(20))["intervals"]["bpcer"] == approx([0, 0.168], abs=0.012)
    repeated = group(np.repeat([0] * 5 + [1] * 15, 30), np.repeat(range(20), 30))
    assert repeated["intervals"]["bpcer"] == approx([0.087, 0.491], abs=0.012)
    assert not repeated["counts"]["live"]["too_small"]
    assert group([1] * 600, [0, 1] * 300)["counts"]["live"]["too_small"]


def test_rates_by_column_are_shown_everywhere(people, tiny_model, tmp_path, run_cli):
    out = tmp_path / "out"
    result = run_cli(
        "evaluate",
        people,
        "--out",
        out,
        "--model",
        tiny_model,
        "--level",
        "video",
        "--by",
        "skin_tone",
        "--by",
        "AGE",
    )
    by = json.loads((out / "metrics.json").read_text())["by"]
    assert list(by["age"]["groups"]) == ["24", "31", "(blank)"]
    groups = by["Skin Tone"]["groups"]
    rates = {name: (of["bpcer"], of["bpnrr"], of["far"]) for name, of in groups.items()}
    assert rates == {"<b>": (0, 0, None), "Dark Brown": (1 / 2, 1 / 3, None), "(blank)": (0, 0, None)}
    assert (by["age"]["unit"], groups["Dark Brown"]["counts"]["live"]["subjects"]) == ("subject", 1)
    (line,) = (line for line in result.stdout.splitlines() if line.startswith("Dark Brown"))
    assert "50.00%" in line and "33.33%" in line and "too small" in line
    assert "spoof" not in result.stdout.lower() and "too small to tell" in result.stderr
    assert "No intervals" in result.stderr and "interval" not in result.stdout
    page = (out / "report.html").read_text("utf-8")
    assert "Live, by Skin Tone" in page and '<th scope="row">&lt;b&gt;' in page


def test_as_predict_counts_no_face_as_rejected_in_groups_too(people, tiny_model, tmp_path):
    groups = evaluate(people, tmp_path / "out", tiny_model, as_predict=True, by="person")["by"]["subject"][
        "groups"
    ]
    assert {name: of["bpcer"] for name, of in groups.items()} == {"ann": 0.5, "bob": 1, "cy": 0, "di": 0}


def test_a_prepared_folder_keeps_the_columns(people, tiny_model, tmp_path):
    expected = evaluate(people, tmp_path / "out", tiny_model, by=["age"])["by"]
    prepare(people, tmp_path / "prepared")
    shutil.rmtree(people)
    assert evaluate(tmp_path / "prepared", tmp_path / "out", tiny_model, by=["age"])["by"] == expected


def test_an_unknown_column_is_refused_before_any_work(people, recordings, tiny_model, tmp_path):
    with pytest.raises(UsageError, match="no column 'gender'; it has Skin Tone, age, path, label"):
        evaluate(people, tmp_path / "out", tiny_model, by="gender")
    with pytest.raises(UsageError, match="come from a manifest"):
        evaluate(recordings({"live/a.bmp": 1}, "plain"), tmp_path / "out", tiny_model, by="age")
    assert not (tmp_path / "out").exists()
