"""A table as Markdown, LaTeX, CSV, HTML and JSON. In each, users' names stay text."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import jinja2

from iadg.errors import printable
from iadg.experiments.tabulating import Cell, Row, Section, Table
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
)
# Markup, and what would start a link by itself.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~#$@]|&(?=#?\w+;)|:(?=//)|(?<=www)\.", re.IGNORECASE)
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "†": r"\dag{}"}
)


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
    for section in table.sections:
        header = [f"{column} {figure.upper()}" for column in table.columns for figure in section.figures]
        grid = [list(map(text, row)) for row in (["Method", *header], *_texts(section))]
        first, *others = (max(map(len, column)) for column in zip(*grid, strict=True))
        grid.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in others)])
        lines += ["", f"## {section.title}", "", section.meaning, ""]
        lines += [
            f"| {' | '.join([label.ljust(first), *map(str.rjust, cells, others)])} |"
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
    for section in table.sections:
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
            *(row(list(map(text, cells))) for cells in _texts(section)),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def html(table: Table) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: printable(str(value)),
    )
    return templates.get_template("table.html.jinja").render(table=table, texts=_texts)


def _texts(section: Section) -> list[list[str]]:
    return [
        [_label(row), *(_number(cells.get(figure)) for cells in row.cells for figure in section.figures)]
        for row in section.rows
    ]


def _label(row: Row) -> str:
    return f"{row.label} (quoted)" if row.quoted else row.label


def _number(cell: Cell | None) -> str:
    if cell is None:
        return "n/a"
    spread = "" if cell.spread is None else f" ± {100 * cell.spread:.2f}"
    return f"{100 * cell.mean:.2f}{spread}{'' if cell.settled else '†'}"


def _csv_rows(table: Table) -> Iterator[tuple[object, ...]]:
    for section in table.sections:
        for row in section.rows:
            for column, cells in zip(table.columns, row.cells, strict=True):
                for figure, cell in cells.items():
                    numbers = (cell.mean, cell.spread, len(cell.values))
                    ours = (
                        ("", True, "", "") if row.quoted else (cell.settled, False, table.level, table.splits)
                    )
                    yield row.label, column, section.kind, figure, *numbers, *ours
