"""Which way `evaluate` turns files into rows: by verdict, through a stream, or by sampled frames."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from iadg.datasets import DataOptions, Dataset
from iadg.errors import UsageError
from iadg.media import is_video
from iadg.metrics import Level
from iadg.metrics.scores import check_level

# Every other layout is a published dataset or its list of frames, whose protocol averages each clip.
_OWN_LAYOUTS = ("folders", "manifest")


@dataclass(frozen=True)
class Method:
    """How files become rows."""

    level: Level
    as_predict: bool
    """A row is a file with a verdict of its own."""
    stream: bool
    face: str
    needs_originals: str
    """The option that rules out stored faces, if one was given."""

    @classmethod
    def chosen(
        cls,
        datasets: Iterable[Dataset],
        level: Level | None,
        as_predict: bool,
        stream: bool,
        face: str | None,
    ) -> Method:
        check_level(level or "video")
        if stream and as_predict:
            raise UsageError("--stream and --as-predict are two ways to judge a file; give one")
        if face not in (None, "all", "largest"):
            raise UsageError(f"face must be 'all' or 'largest', not {face!r}")
        option = "--stream" if stream else "--as-predict" if as_predict else "--face all" * (face == "all")
        has_protocol = all(dataset.layout not in _OWN_LAYOUTS for dataset in datasets)
        as_predict = as_predict or stream or not (level or has_protocol)
        return cls(level or "video", as_predict, stream, face or ("all" if as_predict else "largest"), option)

    @property
    def averages(self) -> bool:
        return self.level == "video" and not self.as_predict


def only_videos(listed: dict[Path, Dataset]) -> dict[Path, Dataset]:
    videos = {}
    for path, dataset in listed.items():
        videos[path] = replace(dataset, records=[each for each in dataset.records if is_video(each.path)])
        if not videos[path].records:
            raise UsageError(f"--stream needs videos, and {dataset.name} has only pictures")
    return videos


def method_notes(method: Method, listed: dict[Path, Dataset], options: DataOptions | None) -> list[str]:
    notes = []
    pictures = sum(not is_video(record.path) for dataset in listed.values() for record in dataset.records)
    if method.stream and pictures:
        notes.append(f"Pictures have no times to be played by, so {pictures:,} were left out.")
    if method.as_predict and options and options.frames != DataOptions.frames:
        notes.append("Each video was judged whole. --frames applies only with --level.")
    return notes
