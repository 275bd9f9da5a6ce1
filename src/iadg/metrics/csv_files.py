"""Score files, in the form that `bob pad metrics` reads."""

import math
from array import array
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from iadg.errors import IadgError
from iadg.files import StrPath
from iadg.metrics.scores import LIVE, Scores
from iadg.spreadsheets import parse_label, read_table, write_table

_HEADER = ("path", "video", "is_bonafide", "attack_type", "score")
_COLUMNS = {
    "score": ("score", "scores", "live_score", "liveness_score", "liveness"),
    "is_bonafide or label": ("is_bonafide", "is_live", "label", "class"),
    "is_bonafide": ("is_bonafide", "is_live"),
    "attack_type": ("attack_type", "attack", "species"),
    "video": ("video", "clip", "video_id", "clip_id"),
}
_ANSWERS = {"true": "live", "yes": "live", "false": "spoof", "no": "spoof"}
_NO_SCORE = {"", "na", "n/a", "#n/a", "none", "null"}


def write_scores(path: Path, scores: Scores, paths: Iterable[str], videos: Iterable[str]) -> None:
    rows = (
        (file, video, kind == LIVE, "" if kind == LIVE else scores.attack_types[kind], value)
        for file, video, kind, value in zip(
            paths, videos, scores.kinds.tolist(), scores.values.tolist(), strict=True
        )
    )
    write_table(path, _HEADER, rows)


def read_scores(path: StrPath, live_label: str | None = None) -> Scores:
    """`live_label` says which of the labels 0 and 1 is live."""
    values = array("d")
    attacks: list[str | None] = []
    clips: list[str | int] = []

    @cache
    def is_live(label: str, answers_is_bonafide: bool) -> bool:
        word = _ANSWERS.get(label.lower(), label) if answers_is_bonafide else label
        return parse_label(word, live_label) == "live"

    for line, cells in read_table(path, _COLUMNS, required=("score", "is_bonafide or label")):
        try:
            live = is_live(cells["is_bonafide or label"], "is_bonafide" in cells)
            values.append(_parse_score(cells["score"]))
        except IadgError as error:
            raise type(error)(f"{path}, line {line}: {error}") from None
        attacks.append(None if live else cells.get("attack_type", ""))
        clips.append(cells.get("video") or line)
    if not values:
        raise IadgError(f"{path}: no rows below the header")
    try:
        return Scores.of(values, attacks, clips if "video" in cells else None)
    except IadgError as error:
        raise IadgError(f"{path}: {error}") from None


def _parse_score(text: str) -> float:
    try:
        score = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        if text.lower() in _NO_SCORE:
            return math.nan
    else:
        if not math.isinf(score):
            return score
    raise IadgError(f"the score {text[:40]!r} is not a finite number; write nan where there is none")
