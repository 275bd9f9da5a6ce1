"""Tables as spreadsheets save them, and the labels in them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Literal

from iadg.errors import IadgError, UsageError
from iadg.files import StrPath, replacing

Label = Literal["live", "spoof"]

MAX_BYTES = 1 << 30
MAX_LINES = 5_000_000
HEADER_WITHIN = 50
_MAX_LINE_LENGTH = 1 << 20
_SEPARATORS = ",;\t|"

LABEL_WORDS: dict[str, Label] = {
    **dict.fromkeys(("live", "real", "genuine", "bonafide"), "live"),
    **dict.fromkeys(("spoof", "spoofs", "fake", "fakes", "attack", "attacks"), "spoof"),
    **dict.fromkeys(("print", "prints", "replay", "replays"), "spoof"),
}
_BINARY = {
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), 0),
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), 1),
}
# Apostrophes that are already there count too, so that reading undoes exactly what writing did.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


Row = tuple[int, dict[str, str]]
"""The line's number, and the stripped text under the canonical name of each column that the file has."""


@lru_cache(maxsize=1024)
def bare_word(text: str) -> str:
    """`Bona-Fide`, `bona_fide` and `bonafide` are one word."""
    return re.sub(r"[\W_]+", "", text.casefold())


@lru_cache(maxsize=256)
def parse_label(text: str, live_label: str | None = None) -> Label:
    """The error names the value; callers add the file and line."""
    if live_label is not None and live_label.strip().casefold() not in _BINARY:
        raise UsageError(f"--live-label takes 0 or 1, not {live_label!r}")
    if label := LABEL_WORDS.get(bare_word(text)):
        return label
    value = _BINARY.get(text.strip().casefold())
    if value is None:
        raise IadgError(f"the label {text!r} is neither live nor spoof")
    if live_label is None:
        raise UsageError(
            f"the label {text!r} is ambiguous: say which is live with --live-label 0 or --live-label 1"
        )
    return "live" if value == _BINARY[live_label.strip().casefold()] else "spoof"


@contextmanager
def open_lines(path: StrPath) -> Iterator[Iterator[str]]:
    """The lines of a UTF-8 file, with their endings, once it is known to be within the limits."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise IadgError(f"{path}: larger than the limit of {MAX_BYTES >> 20:,} MB")
        with path.open("rb") as raw:
            endings = (max(map(block.count, b"\n\r")) for block in iter(lambda: raw.read(1 << 20), b""))
            if any(count > MAX_LINES for count in accumulate(endings)):
                raise IadgError(f"{path}: longer than the limit of {MAX_LINES:,} lines")
        with path.open(encoding="utf-8-sig", newline="") as text:
            yield iter(lambda: text.readline(_MAX_LINE_LENGTH), "")
    except UnicodeDecodeError:
        raise IadgError(f"{path}: not UTF-8 text; in a spreadsheet, save it as CSV UTF-8") from None
    except OSError as error:
        raise IadgError(f"{path}: {error.strerror}") from None


def read_table(
    path: StrPath, columns: Mapping[str, Sequence[str]], required: Collection[str], others: bool = False
) -> Iterator[Row]:
    """Streams the rows below the first line that names every `required` column.

    `columns` maps each canonical name to its accepted headers, the preferred one first. Letter case,
    spaces and punctuation in a header do not matter. With `others`, the remaining columns come
    too, under their own titles.
    """
    with open_lines(path) as lines:
        top = list(islice(lines, HEADER_WITHIN))
        above, separator, places = _find_header(path, top, columns, required)
        reader = csv.reader(chain(top[above:], lines), delimiter=separator, skipinitialspace=True)
        try:
            header = next(reader)
            width = max(place for place, title in enumerate(header) if title.strip()) + 1
            places += _other_columns(header, {place for _, place in places}) if others else []
            ended = above + reader.line_num
            for cells in reader:
                line, ended = ended + 1, above + reader.line_num
                if not (text := "".join(cells).strip()) or cells == header:
                    continue
                if len(cells) < width:
                    cells += [""] * (width - len(cells))
                elif len(cells) > len(header) and "".join(cells[len(header) :]).strip():
                    raise IadgError(
                        f"{path}, line {line}: more cells than the header has; "
                        f"put quotes around a value that contains {separator!r}"
                    )
                # A stray quote swallows the rows below it into one cell.
                if ended > line and any(_spans_rows(cell, separator, width) for cell in cells):
                    raise IadgError(f"{path}, line {line}: a quote is opened and not closed")
                named = {}
                for name, place in places:  # twice as fast as a comprehension
                    named[name] = _unguard(cells[place].strip()) if "'" in text else cells[place].strip()
                yield line, named
        except csv.Error as error:
            raise IadgError(f"{path}, line {above + reader.line_num}: {error}") from None


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a CSV file whole. Strings never become formulas, so pass numbers as numbers."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_guard(cell) for cell in row] for row in rows)


def _guard(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unguard(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _other_columns(header: Sequence[str], known: Collection[int]) -> list[tuple[str, int]]:
    """Columns that share a title get their positions added, so that neither is taken for the other."""
    titles = [" ".join(title.split()) for title in header]
    uses = Counter(map(bare_word, titles))
    return [
        (title if uses[bare_word(title)] == 1 else f"{title} (column {place + 1})", place)
        for place, title in enumerate(titles)
        if bare_word(title) and place not in known
    ]


def _spans_rows(cell: str, separator: str, width: int) -> bool:
    return any(later.count(separator) >= width - 1 for later in cell.splitlines()[1:])


def _find_header(
    path: StrPath, top: Sequence[str], columns: Mapping[str, Sequence[str]], required: Collection[str]
) -> tuple[int, str, list[tuple[str, int]]]:
    """The number of lines above the header, the separator, and each known column's place."""
    spellings = {name: [bare_word(title) for title in (*titles, name)] for name, titles in columns.items()}
    fewest_missing = list(required)
    for above, line in enumerate(top):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator), [])
            titles = [bare_word(cell) for cell in cells]
            chosen = {
                name: found[0]
                for name, accepted in spellings.items()
                if (found := [title for title in accepted if title in titles])
            }
            missing = [name for name in required if name not in chosen]
            if chosen and not missing:
                for title in chosen.values():
                    if titles.count(title) > 1:
                        raise IadgError(f"{path}, line {above + 1}: two columns are named {title!r}")
                return above, separator, [(name, titles.index(title)) for name, title in chosen.items()]
            fewest_missing = min(fewest_missing, missing, key=len)
    if not "".join(top).strip():
        raise IadgError(f"{path}: the file is empty")
    raise IadgError(
        f"{path}: found no header row with a column named {' and one named '.join(fewest_missing)}"
    )
