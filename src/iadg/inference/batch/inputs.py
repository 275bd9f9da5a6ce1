"""Many inputs to many results: files, folders and cameras, in the order given."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from iadg.errors import IadgError
from iadg.inference.batch.annotation import OutputNames, write_picture, write_video
from iadg.inference.model import Model
from iadg.inference.results import Face, Result
from iadg.inference.temporal.sampler import SAMPLE_SECONDS
from iadg.media import Frame, MediaError, Video, holds_video, is_media, is_video, read_pictures
from iadg.media.live.camera import is_camera, record
from iadg.parallel import ordered_map
from iadg.walking import files_under


@dataclass(frozen=True)
class Prediction:
    input: str
    result: Result
    annotated: Path | None = None
    failure: str | None = None
    """One line, if the input could not be judged or its annotated copy could not be written."""

    def to_dict(self) -> dict[str, Any]:
        annotated = {"annotated": str(self.annotated)} if self.annotated else {}
        return {"input": self.input, **self.result.to_dict(), **annotated}


def list_inputs(names: Iterable[str], skip: Path | None = None) -> list[str]:
    """Replaces each folder by the pictures and videos under it, apart from those in the subfolder `skip`.

    Subfolders that `prepare` wrote are left out too. A folder without any stays, and is reported as an
    error in its turn.
    """
    return [found for name in names for found in list(_media_under(name, skip)) or [name]]


def _media_under(top: str, skip: Path | None) -> Iterator[str]:
    if not os.path.isdir(top):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return
    unlisted: list[OSError] = []
    seen = {skip.resolve()} - {Path(top).resolve()} if skip else set()

    def first_visit(folder: str) -> bool:
        known = (real := Path(folder).resolve()) in seen
        seen.add(real)
        return not known

    yield from (
        str(Path(top, name)) for name in files_under(top, unlisted.append, first_visit) if is_media(name, top)
    )
    yield from (error.filename for error in unlisted)


def predict_inputs(
    model: Model, inputs: Iterable[str], face: str, camera_seconds: float, annotate: Path | None = None
) -> Iterator[Prediction]:
    """`inputs` are files and camera numbers. One that fails does not stop the others."""
    names = OutputNames(annotate) if annotate else None

    def run(job: tuple[str, Path | None]) -> Prediction:
        name, target = job
        try:
            if is_camera(name):
                return _watch_camera(model, name, face, camera_seconds, target)
            return _judge_file(model, name, face, target)
        except MediaError as error:
            return Prediction(name, model.failure(str(error)), failure=str(error))

    # A video uses every core by itself, and on this thread Ctrl-C reaches it.
    for moving, group in groupby(inputs, lambda name: is_video(name) or is_camera(name)):
        jobs = ((name, names.reserve(name) if names else None) for name in group)
        yield from map(run, jobs) if moving else ordered_map(run, jobs, model.workers)


def _judge_file(model: Model, name: str, face: str, target: Path | None) -> Prediction:
    if os.path.isdir(name):  # noqa: PTH112
        raise MediaError(f"{name}: found no pictures or videos in this folder")
    result = model.predict_or_raise(name, face)

    def annotate(target: Path) -> Path:
        if not holds_video(name):
            return write_picture(target, *_deciding_page(model, name, face, result), result)
        video = Video(name)
        return write_video(target, model.predict_each(video.frames(range(len(video))), face), result)

    return _finish(name, result, annotate, target)


def _deciding_page(model: Model, name: str, face: str, result: Result) -> tuple[np.ndarray, tuple[Face, ...]]:
    """The page or frame that shows why the file got its verdict, and the faces in it."""
    pages = read_pictures(name)
    start = list(islice(pages, 2))
    if len(start) == 1:
        return start[0].pixels, result.faces

    def rank(pair: tuple[Frame, Result]) -> tuple[bool, float]:
        own = pair[1]
        return own.verdict != result.verdict, math.inf if own.score is None else own.score

    page, own = min(model.predict_each(chain(start, pages), face), key=rank)
    return page.pixels, own.faces


def _watch_camera(model: Model, name: str, face: str, seconds: float, target: Path | None) -> Prediction:
    logging.getLogger(__name__).info("watching camera %s for %g s", name, seconds)
    frames: list[Frame] = []

    def keeping_a_few() -> Iterator[Frame]:
        for frame in record(int(name), seconds):
            if target and frame.seconds >= len(frames) * SAMPLE_SECONDS:
                frames.append(frame)
            yield frame

    result = model.predict_frames(keeping_a_few(), face)
    return _finish(name, result, lambda to: write_video(to, model.predict_each(frames, face), result), target)


def _finish(name: str, result: Result, annotate: Callable[[Path], Path], target: Path | None) -> Prediction:
    if result.verdict == "error":
        return Prediction(name, result, failure=f"{name}: {result.reason}")
    try:
        return Prediction(name, result, annotate(target) if target else None)
    except (IadgError, OSError) as error:
        return Prediction(name, result, failure=f"{name}: cannot write the annotated copy ({error})")
