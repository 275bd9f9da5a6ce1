"""Records sorted into groups by one column: a group for each value, or for each band of a number."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self
from unicodedata import normalize

from iadg.datasets.readers.manifest import BLANKS, COLUMNS
from iadg.datasets.records import Record
from iadg.errors import UsageError
from iadg.spreadsheets import bare_word

BLANK = "(blank)"
MAX_GROUPS = 1000
_BANDS = 5
# A leading zero marks an id.
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,17})([.,]\d{0,20})?|[.,]\d{1,20})(e[+-]?\d\d?)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_BLANKS = frozenset(map(str.casefold, BLANKS))
_FIELDS = {bare_word(title): name for name, titles in COLUMNS.items() for title in titles}


@dataclass(frozen=True)
class Grouping:
    title: str
    """The column's, as the data spells it."""
    word: str
    groups: Mapping[str, str]
    """The group of each text in the column, in the order for a table."""

    @classmethod
    def of(cls, records: Sequence[Record], column: str) -> Self:
        word = bare_word(column)
        others = {
            bare_word(title): title for titles in {tuple(r.columns): 0 for r in records} for title in titles
        }
        fields = [name for name in COLUMNS if any(getattr(record, name) for record in records)]
        if word not in others and _FIELDS.get(word) not in fields:
            advice = "" if others else "; more come from a manifest, or a folder newly prepared from one"
            names = ", ".join([*others.values(), *fields])
            raise UsageError(f"--by: the data has no column {column!r}; it has {names}{advice}")
        title = others.get(word) or _FIELDS[word]
        groups = _groups(Counter(_cell(record, word) for record in records), title, banded=word in others)
        if (count := len(set(groups.values()))) > MAX_GROUPS:
            raise UsageError(f"--by: {title} has {count:,} different values; the limit is {MAX_GROUPS:,}")
        return cls(title, word, groups)

    def __call__(self, record: Record) -> str:
        return self.groups[_cell(record, self.word)]


def _cell(record: Record, word: str) -> str:
    for title, text in record.columns.items():
        if bare_word(title) == word:
            return text
    return getattr(record, _FIELDS[word]) if word in _FIELDS else ""


def _groups(texts: Counter[str], title: str, banded: bool) -> dict[str, str]:
    """Numbers in ascending order, then words, each as it is most often spelt, and then blanks."""
    plain = {text: _plain(text) for text in texts}
    words = {text: word for text, word in plain.items() if word not in _BLANKS}
    numbers = _numbers(words, title) if banded else {}
    groups = _bands(numbers, texts)
    spelling = {
        words[text]: " ".join(text.split()) for text, _ in reversed(texts.most_common()) if text in words
    }
    groups |= {text: spelling[words[text]] for text in sorted(words.keys() - groups, key=words.__getitem__)}
    return groups | dict.fromkeys(texts.keys() - groups, BLANK)


def _plain(text: str) -> str:
    """`East Asian`, `east_asian` and `east-asian` are one value, but `A+` and `A-` are two."""
    text = normalize("NFKC", text).casefold().replace("−", "-")
    return " ".join(re.sub(r"_|(?<=[^\W\d])-(?=[^\W\d])", " ", text).split())


def _numbers(words: Mapping[str, str], title: str) -> dict[str, Decimal]:
    with_comma = [w for w in words.values() if "," in w and (_NUMBER.fullmatch(w) or _THOUSANDS.fullmatch(w))]
    if with_comma and all(map(_THOUSANDS.fullmatch, with_comma)):
        raise UsageError(
            f"--by: in {title}, the comma of {with_comma[0]} may mark decimals or thousands; "
            "write these numbers with a decimal point and nothing between thousands"
        )
    return {text: Decimal(w.replace(",", ".")) for text, w in words.items() if _NUMBER.fullmatch(w)}


def _bands(numbers: Mapping[str, Decimal], counts: Counter[str]) -> dict[str, str]:
    """A few bands of one round width. A few distinct numbers stay as they are."""
    texts = sorted(numbers, key=numbers.__getitem__)
    if len(set(numbers.values())) <= _BANDS + 1:
        return {text: _shown(numbers[text]) for text in texts}
    # The width leaves out the extremes, or one age of 999 would put everybody else in one band.
    values = [numbers[text] for text in texts for _ in range(counts[text])]
    extreme = max(1, len(values) // 20)
    least = (values[-1 - extreme] - values[extreme] or values[-1] - values[0]) / _BANDS
    whole = all(value == int(value) for value in numbers.values())
    width = next(w for step in (1, 2, 5, 10) if (w := Decimal(step).scaleb(least.adjusted())) >= least)

    def band(value: Decimal) -> str:
        low = math.floor(value / width) * width
        if not whole:
            return f"{_shown(low)} to under {_shown(low + width)}"
        return f"{_shown(low)} to {_shown(low + width - 1)}" if width > 1 else _shown(value)

    return {text: band(numbers[text]) for text in texts}


def _shown(number: Decimal) -> str:
    return f"{number.normalize() + 0:f}"
