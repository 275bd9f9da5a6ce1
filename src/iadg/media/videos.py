"""Chosen frames of a video as upright uint8 RGB, decoding no more than they need."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from iadg.media.orientation import UNTURNED, Matrix, upright
from iadg.media.sources import LIMITS, Encoded, Limits, MediaError, check_pixels, named, opened
from iadg.media.timeline import read_packets, scan

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

_MAX_FRAME_PIXELS = 36_000_000  # 8K
_NEAR_FRAMES = 3
_BROKEN = "some frames are broken"
# A playlist or concat script would make FFmpeg open the files and URLs that it names.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "none"}


class Frame(NamedTuple):
    index: int  # type: ignore[assignment]
    seconds: float
    pixels: np.ndarray


class Video:
    """A video's length and frames. `damage` says what is wrong with it, in full once frames were read."""

    def __init__(self, source: Encoded, limits: Limits = LIMITS) -> None:
        self._source = source
        self._max_pixels = min(limits.pixels, _MAX_FRAME_PIXELS)
        with self._open() as (container, stream):
            self._timeline = scan(container, stream, limits.seconds)
        self.damage = self._timeline.damage
        self.duration = self._timeline.duration

    def __len__(self) -> int:
        return len(self._timeline.seconds)

    def evenly(self, count: int) -> np.ndarray:
        """The numbers of the frames in the middle of `count` equal parts, or of all if there are fewer."""
        count = min(count, len(self))
        return (2 * np.arange(count) + 1) * len(self) // (2 * count)

    def shown_every(self, seconds: float) -> np.ndarray:
        """The number of the frame on show at each tick of a clock. A frame that stays long repeats."""
        # Half a millisecond late, since Matroska rounds its times to milliseconds.
        ticks = np.arange(0, max(self.duration - 1e-3, 1e-3), seconds) + 5e-4
        return np.searchsorted(self._timeline.seconds, ticks, side="right") - 1

    def frames(self, numbers: Iterable[int]) -> Iterator[Frame]:
        """Those frames, once each and in order. The next that decodes stands in for one that does not."""
        wanted = np.unique(np.fromiter(numbers, int))
        served = yield from self._read(wanted, decode_all=False)
        if served < len(wanted):
            # Not every stream can be entered at its keyframes: some refresh the picture gradually.
            served += yield from self._read(wanted[served:], decode_all=True)
        if len(wanted) and not served:
            raise MediaError(named(self._source, "no frame of the video can be decoded"))
        if served < len(wanted) and wanted[served] < len(self) - _NEAR_FRAMES:
            self.damage = self.damage or _BROKEN

    def _read(self, wanted: np.ndarray, decode_all: bool) -> Generator[Frame, None, int]:
        """Returns how many of `wanted` were served. Unless `decode_all`, stops at the first it misses."""
        from av.video.reformatter import VideoReformatter

        converter, matrix = VideoReformatter(), None
        served, index = 0, -1
        with self._open() as (container, stream):
            # Beyond these bounds the tag is more likely wrong than the pixels that oblong.
            aspect = float(stream.sample_aspect_ratio or 1)
            aspect = aspect if 0.5 <= aspect <= 2 else 1
            for frame in self._decode(container, stream, np.arange(len(self)) if decode_all else wanted):
                # AVI has no times of showing, so its reordered frames are counted instead.
                index = min(max(frame.pts or 0, index + 1), len(self) - 1)
                if served == len(wanted) or index < wanted[served]:
                    continue
                if index > wanted[served] + _NEAR_FRAMES:
                    if not decode_all:
                        break
                    self.damage = self.damage or _BROKEN
                check_pixels(frame.width, frame.height, self._max_pixels)
                matrix = matrix or _display_matrix(frame)
                rgb = converter.reformat(frame, width=round(frame.width * aspect), format="rgb24")
                served = int(np.searchsorted(wanted, index, side="right"))
                yield Frame(index, float(self._timeline.seconds[index]), upright(rgb.to_ndarray(), matrix))
        return served

    def _decode(
        self, container: InputContainer, stream: VideoStream, wanted: np.ndarray
    ) -> Iterator[VideoFrame]:
        """Decodes from the keyframe before each wanted frame, and gives up at a false keyframe.

        Each frame's `pts` is its number.
        """
        from av import FFmpegError
        from av.video.frame import PictureType

        decoder = stream.codec_context
        decoder.thread_type = "AUTO"
        # Stops a stream that grows midway. FFmpeg counts its own padding, hence the slack.
        decoder.options = {"max_pixels": str(2 * self._max_pixels)}
        can_skip = decoder.name in ("h264", "hevc")

        def decode(packet: Packet | None) -> list[VideoFrame]:
            try:
                frames = decoder.decode(packet)
                if not any(frame.is_corrupt for frame in frames):
                    return frames
            except FFmpegError:
                frames = []
            self.damage = self.damage or _BROKEN
            return frames

        holding, needed = self._timeline.packets_for(wanted)
        ends_run = needed & ~np.append(needed[1:], False)
        numbers, entering = self._timeline.packet_frames(), False
        # Packets are passed over rather than sought past: that costs little and needs no index.
        packets = (p for p in read_packets(container) if p is not None and p.stream.index == stream.index)
        for position, packet in zip(range(len(np.trim_zeros(needed, "b"))), packets, strict=False):
            if not needed[position]:
                continue
            packet.pts = int(numbers[position])
            if can_skip:
                decoder.skip_frame = "DEFAULT" if holding[position] else "NONREF"
            entering = entering or (position > 0 and not needed[position - 1])
            frames = decode(packet)
            if ends_run[position]:
                frames += decode(None)
                decoder.flush_buffers()
            # Xvid marks placeholders as keyframes, and what follows one decodes to grey.
            if entering and frames and frames[0].pict_type != PictureType.I:
                return
            entering = entering and not frames
            yield from frames

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        import av
        from av.stream import Disposition

        with opened(self._source) as file:
            try:
                with av.open(
                    file,
                    "r",
                    options={"max_pixels": str(2 * _MAX_FRAME_PIXELS)},
                    container_options=_CONTAINER_OPTIONS,
                ) as container:
                    for stream in container.streams.video:
                        if stream.codec_context and not stream.disposition & Disposition.attached_pic:
                            check_pixels(stream.width, stream.height, self._max_pixels)
                            yield container, stream
                            return
                    raise MediaError("the file has no video track that can be decoded")
            except (av.FFmpegError, OSError):
                raise MediaError("not a readable MP4, MOV, AVI, MKV or WebM video") from None


def sample_frames(
    source: Encoded, count: int, limits: Limits = LIMITS, on_damage: Callable[[str], object] | None = None
) -> Iterator[Frame]:
    """Up to `count` frames, evenly over the video.

    A damaged video gives what decodes. After the last frame, one line about the damage goes to
    `on_damage`, or else to the log.
    """
    video = Video(source, limits)
    yield from video.frames(video.evenly(count))
    if video.damage:
        (on_damage or logging.getLogger(__name__).warning)(
            named(source, f"{video.damage}; kept what decodes")
        )


def _display_matrix(frame: VideoFrame) -> Matrix:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return UNTURNED
    return tuple(np.frombuffer(bytes(side_data), np.int32)[[0, 1, 3, 4]].tolist())
