"""Frames from a camera, an address or a file, for as long as they come."""

import logging
import os
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from itertools import count
from time import monotonic
from typing import NamedTuple

from iadg.media.live.addresses import Address, may_be_address
from iadg.media.live.backlog import Backlog, PendingFrame
from iadg.media.live.camera import camera_frames, is_camera
from iadg.media.live.network import RefusedError, receive_frames
from iadg.media.sources import MediaError, named
from iadg.media.videos import Frame, Video

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 4.0
# How long a source that has never answered is tried, and how long one may take over its first frame.
_CONNECT_SECONDS, _FIRST_FRAME_SECONDS = 3.0, 20.0
# A download may pause for this long without moving its recording's clock.
_RECORDING_STALL_SECONDS = 1.0


class Silence(NamedTuple):
    """A camera or an address has no new frame just now."""

    seconds: float
    """On the clock of its frames."""


def feed(source: str) -> Generator[Frame | Silence]:
    """Frames timed from the first, from a camera's number, an RTSP(S) or HTTP(S) address, or a video file.

    A live source gives its newest frame each time, and is opened again whenever it breaks off. It raises
    MediaError only if it never gives a frame. A file, or a recording at an address, gives all its frames
    with their own times, and raises MediaError if it is damaged or breaks off.
    """
    if is_camera(source):
        return _Receiver(f"camera {source}", lambda: _receive_from_camera(int(source))).frames()
    if may_be_address(source) and not os.path.exists(source):  # noqa: PTH110 (Path raises on a long name)
        address = Address.parse(source)
        return _Receiver(str(address), lambda: receive_frames(address)).frames()
    return _file_frames(source)


def _file_frames(path: str) -> Generator[Frame]:
    """Every frame, and then a MediaError if the video is damaged."""
    video = Video(path)
    yield from video.frames(range(len(video)))
    if video.damage:
        raise MediaError(named(path, f"damaged video: {video.damage}"))


def _receive_from_camera(camera: int) -> Generator[PendingFrame]:
    with closing(camera_frames(camera)) as frames:
        yield from (PendingFrame.of(frame.pixels) for frame in frames)


class _Receiver:
    """Receives on a thread of its own, where a stalled source holds up neither Ctrl-C nor the reader."""

    def __init__(self, name: str, connect: Callable[[], Generator[PendingFrame]]) -> None:
        self._name, self._connect = name, connect
        self._backlog, self._stop = Backlog(), threading.Event()
        self._ending: Future[None] = Future()
        self._has_answered = self._is_recording = self._is_receiving = False

    def frames(self) -> Generator[Frame | Silence]:
        thread = threading.Thread(target=self._run, daemon=True)
        thread.start()
        try:
            yield from self._taken()
        finally:
            self._stop.set()
            self._backlog.close()
            thread.join(1)

    def _taken(self) -> Generator[Frame | Silence]:
        waiting_since, numbers = monotonic(), count()
        start: float | None = None  # the first frame's time, on the source's clock
        latest = stalled_until = 0.0
        while True:
            has_ended = self._ending.done()
            newest = self._backlog.take(_POLL_SECONDS)
            waited = monotonic() - waiting_since
            if newest:
                arrived, pixels = newest
                start = arrived if start is None else start
                # A recording's clock stood still during a stall, and must not step back after it.
                start = min(start, arrived - stalled_until) if stalled_until else start
                latest, stalled_until = arrived - start, 0.0
                yield Frame(next(numbers), latest, pixels)
                waiting_since = monotonic()
            elif has_ended:
                self._ending.result()
                if start is None:
                    raise MediaError(f"{self._name}: no frame can be decoded")
                return
            elif start is None:
                if waited > _FIRST_FRAME_SECONDS:
                    raise MediaError(f"{self._name}: no frame came in {_FIRST_FRAME_SECONDS:g} s")
            elif not self._is_recording:
                yield Silence(monotonic() - start)
            elif waited > _RECORDING_STALL_SECONDS:
                stalled_until = latest + waited
                yield Silence(stalled_until)

    def _run(self) -> None:
        try:
            self._keep_receiving()
            self._ending.set_result(None)
        except Exception as error:
            self._ending.set_exception(error)

    def _keep_receiving(self) -> None:
        opened, wait = monotonic(), _FIRST_RETRY_SECONDS
        while not self._stop.is_set():
            tried = monotonic()
            try:
                self._receive()
                return
            except MediaError as error:
                is_hopeless = isinstance(error, RefusedError) or monotonic() - opened > _CONNECT_SECONDS
                if self._is_recording or (is_hopeless and not self._has_answered):
                    raise
                if self._is_receiving and not self._stop.is_set():
                    log.warning("%s; reconnecting", error)
            # Only a connection that lasted resets the wait, so retries slow down if it keeps dropping.
            if self._is_receiving and monotonic() - tried > _LONGEST_RETRY_SECONDS:
                wait = _FIRST_RETRY_SECONDS
            self._is_receiving = False
            self._stop.wait(wait)
            wait = min(2 * wait, _LONGEST_RETRY_SECONDS)

    def _receive(self) -> None:
        with closing(self._connect()) as received:
            for frame in received:
                if self._stop.is_set():
                    return
                if not self._is_receiving:
                    log.info("watching %s", self._name)
                self._has_answered = self._is_receiving = True
                self._is_recording = frame.recorded_at is not None
                self._backlog.put(frame)
