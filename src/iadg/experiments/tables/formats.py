"""A table as Markdown, LaTeX, CSV, HTML and JSON. In each, users' names stay text."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict, astuple
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from iadg.errors import printable
from iadg.experiments.tables.tabulating import Cell, Row, Section, Table
from iadg.files import write_whole
from iadg.spreadsheets import write_table

FORMAT_VERSION = 1
SUFFIXES = (".md", ".tex", ".csv", ".html", ".json")
_CSV_HEADER = (
    "method",
    "column",
    "kind",
    "figure",
    "mean",
    "spread",
    "runs",
    "settled",
    "quoted",
    "level",
    "splits",
    "seen",
    "against",
    "difference",
    "low",
    "high",
)
# Markup, and what would start a link by itself.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~#$@]|&(?=#?\w+;)|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "†": r"\dag{}", "‡": r"\ddag{}", "−": "$-$"}
)


class _Block(NamedTuple):
    """A section's figures, or their differences, as text."""

    kind: str
    title: str
    meaning: str
    figures: tuple[str, ...]
    texts: list[list[str]]
    quoted: list[bool]


def write_formats(table: Table, folder: Path) -> None:
    stem = folder / table.name
    write_whole(stem.with_suffix(".md"), markdown(table))
    write_whole(stem.with_suffix(".tex"), latex(table))
    write_whole(stem.with_suffix(".html"), html(table))
    write_table(stem.with_suffix(".csv"), _CSV_HEADER, _csv_rows(table))
    content = {"format_version": FORMAT_VERSION} | asdict(table)
    write_whole(stem.with_suffix(".json"), json.dumps(content, indent=2) + "\n")


def markdown(table: Table) -> str:
    """Padded, so that it also reads as it stands."""

    def text(raw: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(raw))

    lines = [f"# {text(table.title)}"]
    for section in _blocks(table):
        header = [f"{column} {figure.upper()}" for column in table.columns for figure in section.figures]
        grid = [list(map(text, row)) for row in (["Method", *header], *section.texts)]
        first, *others = (max(map(len, column)) for column in zip(*grid, strict=True))
        grid.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
        lines += ["", f"## {section.title}", "", section.meaning, ""]
        lines += [
            f"| {' | '.join([label.ljust(first), *map(str.rjust, cells, others, strict=True)])} |"
            for label, *cells in grid
        ]
    return "\n".join([*lines, "", *(f"- {text(note)}" for note in table.notes), ""])


def latex(table: Table) -> str:
    """A float for each kind of figure, for the booktabs package."""

    def text(raw: str) -> str:
        return printable(raw).translate(_LATEX)

    def row(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [r"% Needs \usepackage{booktabs,adjustbox}"]
    for section in _blocks(table):
        span, figures = len(section.figures), [figure.upper() for figure in section.figures]
        caption = " ".join([f"{table.title}: {section.title.lower()}.", section.meaning, *table.notes])
        lines += [
            r"\begin{table*}",
            r"\centering",
            rf"\caption{{{text(caption)}}}",
            rf"\label{{tab:{table.name}-{section.kind}}}",
            r"\begin{adjustbox}{max width=\textwidth}",
            rf"\begin{{tabular}}{{l{'r' * span * len(table.columns)}}}",
            r"\toprule",
            row(["", *(rf"\multicolumn{{{span}}}{{c}}{{{text(column)}}}" for column in table.columns)]),
            row(["Method", *figures * len(table.columns)]),
            r"\midrule",
            *(row(list(map(text, cells))) for cells in section.texts),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def html(table: Table) -> str:
    return _template().render(table=table, blocks=_blocks(table))


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: printable(str(value)),
    )
    return templates.get_template("table.html.jinja")


def _blocks(table: Table) -> Iterator[_Block]:
    for section in table.sections:
        texts = [[_label(row), *map(_number, _cells(row, section))] for row in section.rows]
        quoted = [row.quoted for row in section.rows]
        yield _Block(section.kind, section.title, section.meaning, section.figures, texts, quoted)
        if paired := [row for row in section.rows if row.against]:
            yield _Block(
                f"{section.kind}-differences",
                f"{section.title}, differences",
                "Below zero is better for an error rate, and above zero for AUC.",
                section.figures,
                [[f"{row.label} − {row.against}", *map(_difference, _cells(row, section))] for row in paired],
                [False] * len(paired),
            )


def _cells(row: Row, section: Section) -> list[Cell | None]:
    return [cells.get(figure) for cells in row.cells for figure in section.figures]


def _label(row: Row) -> str:
    return f"{row.label} (quoted)" if row.quoted else row.label


def _number(cell: Cell | None) -> str:
    if cell is None:
        return "n/a"
    spread = "" if cell.spread is None else f" ± {100 * cell.spread:.2f}"
    return f"{100 * cell.mean:.2f}{spread}{'' if cell.settled else '†'}{'‡' * cell.seen}"


def _difference(cell: Cell | None) -> str:
    if cell is None or (found := cell.difference) is None:
        return "n/a"
    if found.low is None or found.high is None:
        return f"{100 * found.mean:+z.2f}"
    return f"{100 * found.mean:+z.2f} ({100 * found.low:+.2f}, {100 * found.high:+.2f})"


def _csv_rows(table: Table) -> Iterator[tuple[object, ...]]:
    for section in table.sections:
        for row in section.rows:
            for column, cells in zip(table.columns, row.cells, strict=True):
                for figure, cell in cells.items():
                    numbers = (cell.mean, cell.spread, len(cell.values))
                    ours = (
                        ("", True, "", "") if row.quoted else (cell.settled, False, table.level, table.splits)
                    )
                    paired = (row.against, *astuple(cell.difference)) if cell.difference else ("",) * 4
                    yield row.label, column, section.kind, figure, *numbers, *ours, cell.seen, *paired
