"""Frames from a camera, through FFmpeg's device input for each system."""

from __future__ import annotations

import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import count, takewhile
from pathlib import Path
from queue import Empty, Queue
from time import monotonic, sleep
from typing import TYPE_CHECKING

import numpy as np

from iadg.media.sources import MediaError
from iadg.media.videos import Frame

if TYPE_CHECKING:
    from av.container import InputContainer

# Linux picks the nearest mode that the camera has. macOS and Windows refuse all but an exact one.
_MODES: list[dict[str, str]] = [
    {"video_size": "640x480", "framerate": "30"},
    {"video_size": "1280x720", "framerate": "30"},
    {},
]
# On macOS the rate must be within 0.01 of a mode's highest, and asking for none means 29.97.
_MACOS_MODES = [
    size | {"framerate": rate}
    for rate in ("30", "29.97", "25", "24", "60", "59.94", "50", "20", "15", "14.985", "12", "10", "7.5", "5")
    for size in ({"video_size": "640x480"}, {"video_size": "1280x720"}, {})
]
_PATIENCE_SECONDS = 10

_Deliveries = Queue[tuple[float, np.ndarray] | Exception]


def is_camera(name: str) -> bool:
    return name.isdecimal() and len(name) <= 2 and not Path(name).exists()


def record(camera: int, seconds: float) -> Iterator[Frame]:
    """Every frame of that many seconds."""
    latest = 0.0
    with closing(camera_frames(camera)) as delivered:
        for frame in takewhile(lambda frame: frame.seconds < seconds, delivered):
            latest = frame.seconds
            yield frame
    if 2 * latest < seconds:
        raise MediaError(f"camera {camera} gave no frames for most of the {seconds:g} s")


def camera_frames(camera: int) -> Generator[Frame]:
    """Every frame, timed from the first, since a camera takes a while to start. Closing it frees the camera.

    It never ends by itself: a camera that stops raises MediaError.
    """
    deliveries: _Deliveries = Queue(1)
    stop = threading.Event()
    # Neither a time limit nor Ctrl-C ends FFmpeg's wait for a stalled camera, so another thread does that.
    reader = threading.Thread(target=_read, args=(camera, deliveries, stop), daemon=True)
    reader.start()
    try:
        start = None
        for index in count():
            delivery = deliveries.get(timeout=_PATIENCE_SECONDS)
            if isinstance(delivery, Exception):
                raise delivery
            now, pixels = delivery
            start = now if start is None else start
            yield Frame(index, now - start, pixels)
    except Empty:
        raise MediaError(f"camera {camera} gave no frame for {_PATIENCE_SECONDS} s") from None
    finally:
        stop.set()
        with suppress(Empty):
            deliveries.get_nowait()  # makes room for the reader's last frame
        reader.join(1)


def _read(camera: int, deliveries: _Deliveries, stop: threading.Event) -> None:
    try:
        with _open(camera) as container:
            _deliver(container, deliveries, stop)
        raise MediaError(f"camera {camera} stopped delivering frames")
    except Exception as error:
        if not stop.is_set():
            deliveries.put(error)


def _deliver(container: InputContainer, deliveries: _Deliveries, stop: threading.Event) -> None:
    """A decoded frame may lie in the driver's memory, so none outlives this call."""
    import av

    while not stop.is_set():
        try:
            frame = next(container.decode(video=0))
            deliveries.put((monotonic(), frame.to_ndarray(format="rgb24").copy()))
        except av.error.BlockingIOError, av.error.InvalidDataError:
            sleep(0.005)  # no frame is ready yet, or one was garbled on the cable
        except av.FFmpegError, StopIteration:
            return


def _open(camera: int) -> InputContainer:
    import av

    with suppress(av.FFmpegError, IndexError):
        driver, name = _device(camera)
        for mode in _MACOS_MODES if driver == "avfoundation" else _MODES:
            with suppress(av.FFmpegError):
                return av.open(name, "r", format=driver, container_options=mode)
    raise MediaError(f"camera {camera} cannot be opened: it is missing, in use or not permitted")


def _device(camera: int) -> tuple[str, str]:
    """FFmpeg's names for this system's driver and for the camera. Raises IndexError if it is not listed."""
    import av

    driver = {"darwin": "avfoundation", "win32": "dshow"}.get(sys.platform)
    if driver is None:
        return "v4l2", f"/dev/video{camera}"
    # macOS numbers its screens after its cameras.
    name = [
        device.name
        for device in av.enumerate_input_devices(driver)
        if "video" in device.media_types and not device.description.startswith("Capture screen")
    ][camera]
    return driver, f"video={name}" if driver == "dshow" else str(camera)
