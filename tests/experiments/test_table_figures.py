import csv
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from iadg.datasets import open_data, prepare
from iadg.errors import printable
from iadg.evaluation.scoring import pairs_of
from iadg.experiments.runs.figures import convergence, target_figures
from iadg.experiments.runs.linear_baselines import LinearBaseline, colour_texture
from iadg.experiments.tables.formats import html, latex, markdown, write_formats
from iadg.experiments.tables.tabulating import Cell, Row, Section, Table
from iadg.metrics import Scores


def table_named(name):
    row = Row(name, [{"hter": Cell.of([0.1, 0.3], settled=False)}])
    section = Section("deployable", "Deployable", "Meaning.", ("hter",), [row])
    return Table("table3", "Title", "video", "ssdg", 2, [name], [section], ["One.", f"On {name}."], [])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


@settings(max_examples=30)
@given(st.lists(st.sampled_from([*"a\\`*_[]()<>|~#$&;!\n\"'", "<b>", "&amp;", "<http://a.b>"]), max_size=8))
def test_names_stay_text_in_pages(pieces):
    name, renderer = f"x{''.join(pieces)}x", MarkdownIt().enable(["table", "strikethrough"])
    for render in (html, lambda table: renderer.render(markdown(table))):
        page = Page(render(table_named(name)))
        assert page.tags == Page(render(table_named("plain"))).tags
        assert printable(name) in page.texts


def test_names_stay_text_in_latex():
    source = latex(table_named(r"[a]\input{b} & 5%_#$^~"))
    escaped = r"{[}a{]}\textbackslash{}input\{b\} \& 5\%\_\#\$\textasciicircum{}\textasciitilde{}"
    assert escaped + r" & 20.00 $\pm$ 14.14\dag{} \\" in source.splitlines()
    assert not re.search(r"\\input", source)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_formats(table_named("=1+1,2"), tmp_path)
    with (tmp_path / "table3.csv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["method"], row["column"], row["mean"], row["splits"]) == ("'=1+1,2", "'=1+1,2", "0.2", "ssdg")


@pytest.mark.parametrize(("epochs", "averaged"), [(3, 1), (20, 4), (50, 10), (100, 10)])
def test_the_three_kinds_of_figure(epochs, averaged):
    log = [
        {"epoch": n, "val_auc": float(n == 1), "val_loss": 1, "val_threshold": 0.7 if n == 1 else 0.1}
        | {f"target1_{level}_auc": 0.9 if n == 2 else 0.6 for level in ("video", "frame")}
        | {f"target1_{level}_eer": n / 1000 for level in ("video", "frame")}
        for n in range(1, epochs + 1)
    ]
    attacks = [None, None, None, "print", "print", "replay"]
    found = target_figures(log, 1, Scores.of([0.9, 0.6, np.nan, 0.8, 0.4, 0.2], attacks, "aabccd"), 0.7)
    assert found["frame"]["deployable"]["hter"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    assert found["frame"]["deployable"]["apcer"] == 0.5
    assert found["video"]["deployable"]["hter"] == 0
    assert found["video"]["deployable"]["end_to_end_hter"] == 0.25
    assert found["video"]["last_epochs"]["eer"] == pytest.approx((epochs - (averaged - 1) / 2) / 1000)
    assert found["video"]["oracle"] == {"epoch": 2, "auc": 0.9, "eer": 0.002}


@pytest.mark.parametrize(
    ("losses", "settled"),
    [
        (0.5 ** np.arange(20), True),
        (np.linspace(1, 0.3, 20), False),
        ([1, 0.5, 0.2, 0.2, 0.6], False),
        ([1, 1, 1, 1], False),
    ],
)
def test_a_run_has_settled_when_its_loss_stops_moving(losses, settled):
    assert convergence(list(map(float, losses)))["settled"] is settled


def test_colour_texture_has_a_histogram_a_channel_and_sees_chroma(rng):
    grey = rng.integers(60, 120, (64, 64, 1), np.uint8).repeat(3, axis=2)
    plain, brighter = (colour_texture(face).reshape(6, 59) for face in (grey, grey + 50))
    assert plain.sum(1) == pytest.approx(1)
    # A grey face has texture in V and Y alone, and more light leaves that as it is.
    assert [np.count_nonzero(histogram) > 1 for histogram in plain] == [
        False,
        False,
        True,
        True,
        False,
        False,
    ]
    assert brighter == pytest.approx(plain, abs=0.005)
    tinted = colour_texture(grey + rng.integers(0, 20, grey.shape, np.uint8)).reshape(6, 59)
    assert all(np.count_nonzero(histogram) > 1 for histogram in tinted)


def test_the_shortcut_probe_measures_light_and_the_size_in_the_frame(portrait, tmp_path):
    head = Image.fromarray(portrait[:256, 96:352])
    for label, picture in (("live", head), ("spoof", head.resize((1280, 1280)).point(lambda v: v // 2))):
        (tmp_path / "data" / label).mkdir(parents=True)
        picture.save(tmp_path / "data" / label / "face.jpg")
    for _ in range(2):  # the second time from the journal
        prepare(tmp_path / "data", tmp_path / "prepared")
        pairs, baseline = pairs_of([open_data(tmp_path / "prepared")]), LinearBaseline("shortcuts", 0, 0)
        small, large = baseline.features(pairs)
        assert large[0] / small[0] == pytest.approx(0.5, rel=0.1)
        assert np.exp(large[1] - small[1]) == pytest.approx(5, rel=0.1)
    live, spoof = baseline.fit(pairs)(pairs)
    assert live > 0.5 > spoof
