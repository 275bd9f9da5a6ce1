import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iadg import spreadsheets
from iadg.errors import IadgError, UsageError
from iadg.spreadsheets import parse_label, read_table, write_table

COLUMNS = {"path": ("path", "file name"), "label": ("label",), "subject": ("subject",)}


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_table(path, COLUMNS, required=("path", "label")))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("path,label\na b.jpg,live\nß.jpg,spoof", [2, 3]),
        ("\ufeffpath;label\r\na b.jpg;live\r\nß.jpg;spoof\r\n", [2, 3]),
        ("path\tlabel\ra b.jpg\tlive\rß.jpg\tspoof\r", [2, 3]),
        ("sep=;\nMy data, by path;;\n\n File_Name ; LABEL ;\n;;\na b.jpg ; live;\n\nß.jpg;spoof;\n", [6, 8]),
        ('note,label,path\n"two\nlines", live, "a b.jpg"\nnote,label,path\n,spoof,ß.jpg\n', [2, 5]),
    ],
)
def test_spreadsheet_forms_give_the_same_rows(tmp_path, text, lines):
    rows = read(tmp_path / "t.csv", text)
    assert [cells for _, cells in rows] == [
        {"path": "a b.jpg", "label": "live"},
        {"path": "ß.jpg", "label": "spoof"},
    ]
    assert [line for line, _ in rows] == lines


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("path,kind\na,live", "column named label"),
        ("path,label,Label\na,live,spoof", "two columns"),
        ("path,label\na,b.jpg,live", "line 2: more cells"),
        ('label,path\nlive,"a\nspoof,b\n', "line 2: a quote"),
        ("path,label\né,live".encode("utf-16"), "CSV UTF-8"),
        pytest.param("path,label\n" + "a" * 200_000, "line 2", id="endless cell"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(IadgError, match=rf"t\.csv.*{cause}"):
        read(tmp_path / "t.csv", content)


@pytest.mark.parametrize(("limit", "value"), [("MAX_LINES", 10), ("MAX_BYTES", 50)])
def test_a_huge_table_is_refused(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(spreadsheets, limit, value)
    with pytest.raises(IadgError, match="limit"):
        read(tmp_path / "t.csv", "path,label\n" + "a,live\n" * 20)


@given(st.lists(st.text("=+-@'\",; aé", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, ("path", "label"), [(name, -1.5) for name in names])
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))
    rows = read_table(path, COLUMNS, required=("path", "label"))
    assert [cells for _, cells in rows] == [{"path": name, "label": "-1.5"} for name in names]


def test_words_are_labels_and_numbers_need_telling():
    assert [parse_label(word) for word in ("Bona-Fide", "REAL", "Replay")] == ["live", "live", "spoof"]
    assert [parse_label(text, "0") for text in ("0", "1.0", "real")] == ["live", "spoof", "live"]
    assert [parse_label(text, "1") for text in ("0", "1,0")] == ["spoof", "live"]
    with pytest.raises(UsageError, match="--live-label"):
        parse_label("1")
    with pytest.raises(UsageError, match="takes 0 or 1"):
        parse_label("1", "2")
    with pytest.raises(IadgError, match="neither"):
        parse_label("-1", "1")
