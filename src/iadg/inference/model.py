"""`Model`: the way in to judging a picture, a video, a stream and a check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from iadg.errors import UsageError
from iadg.faces import Box
from iadg.files import StrPath
from iadg.inference.arguments import check_face_rule, checked_boxes, is_bgr, red_first
from iadg.inference.check.check import Check
from iadg.inference.findings import Finding
from iadg.inference.frame import decide, failure, find_in_frame
from iadg.inference.modelfile import ModelInfo
from iadg.inference.picture import BOXES_ON_VIDEO, find_in_picture
from iadg.inference.results import Result
from iadg.inference.scorer import Network
from iadg.inference.stream.stream import Stream
from iadg.inference.temporal.sampler import own_copy
from iadg.inference.video import find_in_frames, find_in_video, on_cores
from iadg.media import LIMITS, Frame, Limits, MediaError, Picture, holds_video
from iadg.media.sources import named


class Model:
    """A loaded model, which threads may share. `iadg.load` makes one.

    Its methods take a `face` rule: "all" judges every face, and "largest" only the largest in each frame.

    Args:
        model: What `iadg.load` takes, or a network that is loaded already.
        precision: As for `iadg.load`.
    """

    def __init__(self, model: Network | StrPath | None = None, precision: str = "auto") -> None:
        self.network = model if isinstance(model, Network) else Network(model, precision)
        self.path: Path = self.network.path
        """The model file."""
        self.digest: str = self.network.digest
        """The SHA-256 of the model file."""
        self.precision: str = self.network.precision
        """"bfloat16" or "float32"."""
        self.workers: int | None = self.network.workers
        """How many threads keep the model busy, if not one for each core."""

    @property
    def info(self) -> ModelInfo:
        """The threshold, the crop rule and all else that the model file states."""
        return self.network.info

    @info.setter
    def info(self, info: ModelInfo) -> None:
        self.network.info = info

    def predict(
        self,
        source: Picture,
        face: str = "all",
        limits: Limits = LIMITS,
        *,
        boxes: ArrayLike | None = None,
        channels: str = "rgb",
    ) -> Result:
        """Judges a picture or a video.

        Args:
            source: A path, bytes or a binary file that holds either, a PIL image, or a uint8 array.
            face: "all" or "largest".
            limits: The most pixels and seconds that are read.
            boxes: Another detector's faces in a picture, as (x, y, width, height). The result has a face
                for each, in their order.
            channels: An array's order of colours, "rgb" or "bgr".

        Returns:
            The result. Content that cannot be read gives the verdict `error`.

        Raises:
            UsageError: An argument is wrong, such as an array of floats.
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
        """As `predict`, but content that cannot be read raises.

        Raises:
            MediaError: The content cannot be read. Past a limit, it is the subclass `TooLargeError`.
            UsageError: An argument is wrong.
        """
        check_face_rule(face)
        given = checked_boxes(boxes)
        if is_bgr(channels):
            if not isinstance(source, np.ndarray):
                raise UsageError("channels='bgr' is for arrays; a file or PIL image states its own colours")
            source = red_first(source)
        if isinstance(source, np.ndarray | Image.Image) or not holds_video(source):
            return decide(self, lambda: find_in_picture(self, source, face, limits, given))
        if given is not None:
            raise UsageError(BOXES_ON_VIDEO)
        result = decide(self, lambda: find_in_video(self, source, face, limits))
        if result.warning and result.verdict != "spoof":
            raise MediaError(named(source, f"damaged video: {result.warning}"))
        return replace(result, warning=result.warning and f"{result.warning}; judged on what decodes")

    def predict_frames(self, frames: Iterable[Frame], face: str = "all") -> Result:
        """Judges frames as one video.

        Args:
            frames: `iadg.media.Frame`s in order of time, at any rate. They may refill one array.
            face: "all" or "largest".

        Raises:
            UsageError: A frame is no uint8 RGB picture, or its time runs backwards.
        """
        check_face_rule(face)
        return decide(self, lambda: find_in_frames(self, frames, face))

    def predict_each(self, frames: Iterable[Frame], face: str = "all") -> Iterator[tuple[Frame, Result]]:
        """Judges each frame as a picture, on several cores.

        Returns:
            A copy of each frame with its result, in order.
        """
        check_face_rule(face)

        def judge(frame: Frame) -> tuple[Frame, Result]:
            return frame, decide(self, lambda: self.find(frame.pixels, face))

        return on_cores(self, judge, map(own_copy, frames))

    def stream(self, face: str = "all") -> Stream:
        """Starts to follow the people before one camera, for as long as it runs."""
        return Stream(self, face)

    def check(
        self, prompts: Sequence[str] | None = None, seconds: float | None = None, light: bool = False
    ) -> Check:
        """Starts a guided check, which takes one person to one decision.

        Args:
            prompts: The turns to ask for, each "turn_left" or "turn_right". None draws three at random, and
                `()` asks for none.
            seconds: The time allowed, from the first frame. By default 30, or 45 with `light`.
            light: Adds the light challenge, which a recording cannot answer. You must then warn the person,
                and fill a screen that faces them with each `Step.light`.

        Raises:
            UsageError: An argument is wrong.
        """
        return Check(self, prompts, seconds, light)

    def score_crops(self, crops: np.ndarray) -> np.ndarray:
        """Scores uint8 RGB crops of shape (N, H, W, 3), which were cut by `info.crop`.

        Returns:
            N scores from 0 to 1, where higher is live. NaN stands for any other output of the network.
        """
        return self.network.score_crops(crops)

    def find(self, pixels: np.ndarray, face: str, boxes: Sequence[Box] | None = None) -> Finding:
        """The scored faces in one frame, whose arguments were checked already. Raises NotAScoreError."""
        return find_in_frame(self, pixels, face, boxes)

    def failure(self, reason: str) -> Result:
        """A result with the verdict `error`."""
        return failure(self, reason)
