"""From a picture or video to a verdict."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import TypeVar

import numpy as np
from PIL import Image

from iadg.errors import UsageError
from iadg.faces import Box, Patch, crop, select_faces
from iadg.inference.findings import Finding, worst_of
from iadg.inference.looks import Look, frame_looks, own_copy, video_looks, with_lengths
from iadg.inference.recording import Recording
from iadg.inference.results import Face, Result, verdict_for
from iadg.inference.scorer import Network
from iadg.inference.tracking import LASTING_SECONDS
from iadg.media import LIMITS, Encoded, Frame, Limits, MediaError, Picture, Video, holds_video, read_pictures
from iadg.media.sources import named
from iadg.parallel import ordered_map, usable_cores

T = TypeVar("T")
R = TypeVar("R")

# More would only wait for the decoder, each holding frames.
_MAX_VIDEO_WORKERS = 8
# Any other reason from `select_faces` means a face that is there, but cannot be judged.
_ABSENCES = ("no face found", "face too small")
_NOT_A_SCORE = "the model gave a score that is not a number from 0 to 1"


class _NotAScoreError(Exception):
    pass


class Model(Network):
    """A loaded model, which threads may share. `face` is "all" or "largest" throughout."""

    def predict(self, source: Picture, face: str = "all", limits: Limits = LIMITS) -> Result:
        """Judges a picture or video (path, bytes or binary file), a PIL image or a uint8 RGB array.

        Content that cannot be read gives the verdict `error`. A wrong argument, such as a float
        array, raises UsageError.
        """
        try:
            return self.predict_or_raise(source, face, limits)
        except MediaError as error:
            return self.failure(str(error))

    def predict_or_raise(self, source: Picture, face: str = "all", limits: Limits = LIMITS) -> Result:
        """As `predict`, but unreadable content raises MediaError, or its subclass TooLargeError."""
        _check_choice(face)
        if isinstance(source, np.ndarray | Image.Image) or not holds_video(source):
            return self._decide(lambda: self._find_in_images(source, face, limits))
        result = self._decide(lambda: self._find_in_video(source, face, limits))
        if result.warning and result.verdict != "spoof":
            raise MediaError(named(source, f"damaged video: {result.warning}"))
        return replace(result, warning=result.warning and f"{result.warning}; judged on what decodes")

    def predict_frames(self, frames: Iterable[Frame], face: str = "all") -> Result:
        """Applies the video rule to frames in order of time, at any rate. They may refill one array."""
        _check_choice(face)
        return self._decide(lambda: self._follow(frame_looks(frames), face).finding())

    def predict_each(self, frames: Iterable[Frame], face: str = "all") -> Iterator[tuple[Frame, Result]]:
        """Judges each frame by itself, in order and on several cores. Each result comes with a copy of it."""
        _check_choice(face)

        def judge(frame: Frame) -> tuple[Frame, Result]:
            return frame, self._decide(lambda: self._find_in_pixels(frame.pixels, face))

        return self._on_cores(judge, map(own_copy, frames))

    def failure(self, reason: str) -> Result:
        return Result("error", None, self.info.threshold, (), reason, self.digest)

    def _decide(self, find: Callable[[], Finding]) -> Result:
        try:
            found = find()
        except _NotAScoreError:
            return self.failure(_NOT_A_SCORE)
        threshold = self.info.threshold
        # A frozen picture scores 0, and no threshold lets it in.
        verdict = (
            None if found.score is None else "spoof" if found.frozen else verdict_for(found.score, threshold)
        )
        if verdict is None or (verdict == "live" and found.obstacle):
            reason = found.obstacle or found.absence
            return Result("no_face", None, threshold, (), reason, self.digest, found.damage)
        return Result(verdict, found.score, threshold, found.faces, found.frozen, self.digest, found.damage)

    def _find_in_pixels(self, pixels: np.ndarray, face: str) -> Finding:
        boxes, reason = select_faces(pixels, face)
        if not boxes:
            is_absent = reason is not None and reason.startswith(_ABSENCES)
            return Finding(absence=reason, obstacle=None if is_absent else reason)
        scores = self.score_crops(np.stack([crop(Patch.cut(pixels, box), self.info.crop) for box in boxes]))
        if not np.isfinite(scores).all():
            raise _NotAScoreError
        faces = tuple(
            Face(_inside(box, pixels), score, verdict_for(score, self.info.threshold))
            for box, score in zip(boxes, scores.tolist(), strict=True)
        )
        return Finding(faces, min(found.score for found in faces), obstacle=reason)

    def _find_in_images(self, source: Picture, face: str, limits: Limits) -> Finding:
        """The worst image decides. An animation, whose images have times, must pass as a video too."""
        findings: list[Finding] = []

        def judged() -> Iterator[tuple[Frame, Finding]]:
            for image in read_pictures(source, limits):
                findings.append(self._find_in_pixels(image.pixels, face))
                yield image, findings[-1]

        # Of the images that share a time, the others are pages or the same image on another background.
        timed = (next(group) for _, group in groupby(judged(), lambda pair: pair[0].seconds))
        start = list(islice(timed, 2))
        if not start:
            raise MediaError(named(source, "the file holds no picture"))
        if len(start) < 2:
            return worst_of(findings)
        recording = Recording(self.info.threshold)
        for (image, found), length in with_lengths(chain(start, timed), lambda pair: pair[0].seconds):
            recording.add(Look(image, length), found)
        as_video = recording.finding()
        return worst_of([replace(as_video, obstacle=as_video.obstacle or as_video.absence), *findings])

    def _find_in_video(self, source: Encoded, face: str, limits: Limits) -> Finding:
        def find(video: Video) -> Finding:
            recording = self._follow(video_looks(video), face)
            return recording.finding(video.damage)

        first = Video(source, limits)
        tracks = [first, *(Video(source, limits, track) for track in range(1, first.tracks))]
        # Cover art is often stored as a track of one brief frame, with nothing else to mark it.
        played = [
            video for video in tracks if len(video) > 1 or video.duration >= LASTING_SECONDS or video.damage
        ]
        return worst_of(map(find, played or tracks))

    def _follow(self, looks: Iterable[Look], face: str) -> Recording:
        def find(look: Look) -> tuple[Look, Finding]:
            return look, self._find_in_pixels(look.frame.pixels, face)

        recording = Recording(self.info.threshold)
        for look, found in self._on_cores(find, looks):
            recording.add(look, found)
        return recording

    def _on_cores(self, work: Callable[[T], R], frames: Iterable[T]) -> Iterator[R]:
        return ordered_map(work, frames, min(self.workers or usable_cores(), _MAX_VIDEO_WORKERS))


def _inside(box: Box, pixels: np.ndarray) -> Box:
    left, top = max(box.x, 0.0), max(box.y, 0.0)
    right, bottom = min(box.x + box.width, pixels.shape[1]), min(box.y + box.height, pixels.shape[0])
    is_inside = (left, top, right, bottom) == (box.x, box.y, box.x + box.width, box.y + box.height)
    return box if is_inside else Box(left, top, right - left, bottom - top)


def _check_choice(face: str) -> None:
    if face not in ("all", "largest"):
        raise UsageError(f"face must be 'all' or 'largest', not {face!r}")
