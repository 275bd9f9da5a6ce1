"""report.html: a page that needs no network and runs no script."""

import base64
import io
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import jinja2
from PIL import Image

from iadg.errors import IadgError
from iadg.evaluation.charts import curves, histograms
from iadg.evaluation.mistakes import Mistake
from iadg.faces import CropRule, crop
from iadg.files import write_whole
from iadg.metrics import Scores, Summary
from iadg.metrics.display import (
    describe_mistakes,
    describe_rows,
    describe_threshold,
    group_tables,
    percent_range,
    row_unit,
    tables,
)
from iadg.metrics.summary import percent

_PICTURED_A_CLASS, _NAMED_A_CLASS = 14, 1000
_THUMBNAIL = CropRule((2.0,), 192)


@dataclass(frozen=True)
class _Section:
    """The mistakes of one class."""

    label: str
    wrong_rows: int
    unscored_rows: int
    files: int
    pictured: list[tuple[Mistake, str]]  # each with a JPEG in base64
    named: list[list[Mistake]]  # those of each file


def _section(label: str, mistakes: Sequence[Mistake], rows: Scores, threshold: float) -> _Section:
    files: dict[str, list[Mistake]] = {}
    worst_of_clip: dict[str, Mistake] = {}
    for mistake in (mistake for mistake in mistakes if mistake.sample.record.label == label):
        files.setdefault(mistake.sample.record.path, []).append(mistake)
        if not math.isnan(mistake.score):
            worst_of_clip.setdefault(mistake.video, mistake)
    others = (of_file[0] for of_file in files.values() if not math.isnan(of_file[0].score))
    spread_over_clips = chain(worst_of_clip.values(), (m for m in others if m is not worst_of_clip[m.video]))
    worst = islice(spread_over_clips, _PICTURED_A_CLASS)
    wrong = (rows.live == (label == "live")) & (rows.live != (rows.values >= threshold))
    return _Section(
        label,
        int(wrong.sum()),
        int((wrong & ~rows.scored).sum()),
        len(files),
        [(mistake, jpeg) for mistake in worst if (jpeg := _thumbnail(mistake))],
        list(islice(files.values(), _NAMED_A_CLASS)),
    )


def _thumbnail(mistake: Mistake) -> str:
    try:
        patch = mistake.source.patch(mistake.sample)
    except IadgError:  # the file is still named
        return ""
    jpeg = io.BytesIO()
    Image.fromarray(crop(patch, _THUMBNAIL)).save(jpeg, "JPEG", quality=85)
    return base64.b64encode(jpeg.getvalue()).decode()


def _split_path(path: str) -> tuple[str, str]:
    """Before and from the last two folders, which mostly tell the class and the clip."""
    start = path.rsplit(os.sep, 3)[0] + os.sep if path.count(os.sep) >= 3 else ""
    return start, path.removeprefix(start)


def write_report(path: Path, summary: Summary, rows: Scores, mistakes: Sequence[Mistake]) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        percent=percent, percent_range=percent_range, thousands="{:,}".format, split_path=_split_path
    )
    judged = rows.rejecting_unscored(summary["threshold"]) if summary["as_predict"] else rows
    sections = (_section(label, mistakes, rows, summary["threshold"]) for label in ("spoof", "live"))
    page = templates.get_template("report.html.jinja").render(
        summary=summary,
        rows=describe_rows(summary),
        mistake_counts=describe_mistakes(summary),
        threshold=describe_threshold(summary),
        tables=tables(summary),
        curves=curves(judged, summary["threshold"]),
        histograms=histograms(rows),
        most_pictured=_PICTURED_A_CLASS,
        unit=row_unit(summary),
        group_tables=group_tables(summary),
        sections=[section for section in sections if section.files],
    )
    write_whole(path, page.encode(errors="backslashreplace"))
