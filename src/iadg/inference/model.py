"""From a picture or video to a verdict."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.faces.hints import scene_hints
from iadg.inference.arguments import check_face_rule, checked_boxes, is_bgr, red_first
from iadg.inference.check.check import Check
from iadg.inference.findings import Finding, worst_of
from iadg.inference.frame import Finder
from iadg.inference.results import Result
from iadg.inference.stream.stream import Stream
from iadg.inference.temporal.evidence import LASTING_SECONDS
from iadg.inference.temporal.sampler import SampledFrame, frame_looks, own_copy, video_looks, with_lengths
from iadg.inference.video import Recording
from iadg.media import LIMITS, Encoded, Frame, Limits, MediaError, Picture, Video, holds_video, read_pictures
from iadg.media.sources import named
from iadg.parallel import ordered_map, usable_cores

T = TypeVar("T")
R = TypeVar("R")

# More would only wait for the decoder, each holding frames.
_MAX_VIDEO_WORKERS = 8
_BOXES_ON_VIDEO = "boxes are for one picture, not a video or an animation; give each frame's to a stream"


class Model(Finder):
    """A loaded model, which threads may share. `face` is "all" or "largest" throughout."""

    def predict(
        self,
        source: Picture,
        face: str = "all",
        limits: Limits = LIMITS,
        *,
        boxes: ArrayLike | None = None,
        channels: str = "rgb",
    ) -> Result:
        """Judges a picture or video (path, bytes or binary file), a PIL image or a uint8 array.

        `boxes` are another detector's faces in a picture, as (x, y, width, height); the result has a face
        for each, in their order. `channels` is an array's order of colours, "rgb" or "bgr".

        Content that cannot be read gives the verdict `error`. A wrong argument, such as a float
        array, raises UsageError.
        """
        try:
            return self.predict_or_raise(source, face, limits, boxes=boxes, channels=channels)
        except MediaError as error:
            return self.failure(str(error))

    def predict_or_raise(
        self,
        source: Picture,
        face: str = "all",
        limits: Limits = LIMITS,
        *,
        boxes: ArrayLike | None = None,
        channels: str = "rgb",
    ) -> Result:
        """As `predict`, but unreadable content raises MediaError, or its subclass TooLargeError."""
        check_face_rule(face)
        given = checked_boxes(boxes)
        if is_bgr(channels):
            if not isinstance(source, np.ndarray):
                raise UsageError("channels='bgr' is for arrays; a file or PIL image states its own colours")
            source = red_first(source)
        if isinstance(source, np.ndarray | Image.Image) or not holds_video(source):
            return self.decide(lambda: self._find_in_images(source, face, limits, given))
        if given is not None:
            raise UsageError(_BOXES_ON_VIDEO)
        result = self.decide(lambda: self._find_in_video(source, face, limits))
        if result.warning and result.verdict != "spoof":
            raise MediaError(named(source, f"damaged video: {result.warning}"))
        return replace(result, warning=result.warning and f"{result.warning}; judged on what decodes")

    def predict_frames(self, frames: Iterable[Frame], face: str = "all") -> Result:
        """Applies the video rule to frames in order of time, at any rate. They may refill one array."""
        check_face_rule(face)
        last = deque[Frame](maxlen=1)

        def noting_the_last() -> Iterator[Frame]:
            for frame in frames:
                last.append(frame)
                yield frame

        def find() -> Finding:
            recording = self._follow(frame_looks(noting_the_last()), face)
            return _hinted_if_blank(recording, recording.finding(), lambda: map(own_copy, last))

        return self.decide(find)

    def predict_each(self, frames: Iterable[Frame], face: str = "all") -> Iterator[tuple[Frame, Result]]:
        """Judges each frame by itself, in order and on several cores. Each result comes with a copy of it."""
        check_face_rule(face)

        def judge(frame: Frame) -> tuple[Frame, Result]:
            return frame, self.decide(lambda: self.find(frame.pixels, face))

        return self._on_cores(judge, map(own_copy, frames))

    def stream(self, face: str = "all") -> Stream:
        """Follows people through a camera's frames, for as long as it runs."""
        return Stream(self, face)

    def check(self, prompts: Sequence[str] | None = None, seconds: float = 30.0) -> Check:
        """Takes one person to one decision within `seconds`. It draws the prompts, unless they are given."""
        return Check(self, prompts, seconds)

    def _find_in_images(self, source: Picture, face: str, limits: Limits, boxes: list[Box] | None) -> Finding:
        """The worst image decides. An animation, whose images have times, must pass as a video too."""
        findings: list[Finding] = []

        def judged() -> Iterator[tuple[Frame, Finding]]:
            for image in read_pictures(source, limits):
                findings.append(self.find(image.pixels, face, boxes))
                yield image, findings[-1]

        # Of the images that share a time, the others are pages or the same image on another background.
        timed = (next(group) for _, group in groupby(judged(), lambda pair: pair[0].seconds))
        start = list(islice(timed, 2))
        if not start:
            raise MediaError(named(source, "the file holds no picture"))
        if len(start) < 2:
            return worst_of(findings)
        if boxes is not None:
            raise UsageError(_BOXES_ON_VIDEO)
        recording = Recording(self.info.threshold)
        for (image, found), length in with_lengths(chain(start, timed), lambda pair: pair[0].seconds):
            recording.add(SampledFrame(image, length), found)
        as_video = recording.finding()
        worst = worst_of([replace(as_video, obstacle=as_video.obstacle or as_video.absence), *findings])
        return replace(worst, hints=as_video.hints)

    def _find_in_video(self, source: Encoded, face: str, limits: Limits) -> Finding:
        def find(video: Video) -> Finding:
            recording = self._follow(video_looks(video), face)
            return _hinted_if_blank(recording, recording.finding(video.damage), lambda: video.frames([0]))

        first = Video(source, limits)
        tracks = [first, *(Video(source, limits, track) for track in range(1, first.tracks))]
        # Cover art is often stored as a track of one brief frame, with nothing else to mark it.
        played = [
            video for video in tracks if len(video) > 1 or video.duration >= LASTING_SECONDS or video.damage
        ]
        return worst_of(map(find, played or tracks))

    def _follow(self, looks: Iterable[SampledFrame], face: str) -> Recording:
        def find(look: SampledFrame) -> tuple[SampledFrame, Finding]:
            return look, self.find(look.frame.pixels, face)

        recording = Recording(self.info.threshold)
        for look, found in self._on_cores(find, looks):
            recording.add(look, found)
        return recording

    def _on_cores(self, work: Callable[[T], R], frames: Iterable[T]) -> Iterator[R]:
        return ordered_map(work, frames, min(self.workers or usable_cores(), _MAX_VIDEO_WORKERS))


def _hinted_if_blank(
    recording: Recording, found: Finding, any_frame: Callable[[], Iterable[Frame]]
) -> Finding:
    """No look falls on a blank frame, so a covered lens would get no hint."""
    if recording.looks or found.damage:
        return found
    return replace(found, hints=next((scene_hints(frame.pixels) for frame in any_frame()), ()))
