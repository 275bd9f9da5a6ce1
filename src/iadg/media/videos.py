"""Chosen frames of a video as upright uint8 RGB, decoding no more than they need."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from iadg.media.integrity.containers import CUT, framing_fault
from iadg.media.orientation import UNTURNED, Matrix, upright
from iadg.media.safe_file import Readable, guarded
from iadg.media.sources import LIMITS, Encoded, Limits, MediaError, TooLargeError, check_pixels, named, opened
from iadg.media.timeline import RAW_FORMATS, format_name, read_packets, scan
from iadg.media.tracks import shown_tracks

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer
    from av.video.reformatter import VideoReformatter

MAX_FRAME_PIXELS = 36_000_000  # 8K
_NEAR_FRAMES = 3
_BROKEN = "some frames are broken"
# A playlist or concat script would make FFmpeg open the files and URLs that it names.
FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,h264,hevc"
_CONTAINER_OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "none"}


class Frame(NamedTuple):
    index: int  # type: ignore[assignment]
    seconds: float
    pixels: np.ndarray


# A frame's number, and the call that converts it. Most frames that are decoded are not needed in RGB.
_Decoded = tuple[int, Callable[[], Frame]]


class Video:
    """One track's length and frames. `damage` says what is wrong with it, in full once frames were read.

    `track` counts up to `tracks`, the number that a viewer could show, from the default one.
    """

    def __init__(self, source: Encoded, limits: Limits = LIMITS, track: int = 0) -> None:
        self._source, self._track = source, track
        self._max_pixels = min(limits.pixels, MAX_FRAME_PIXELS)
        self.damage: str | None = None
        self._has_frames = False
        with self._open() as (container, stream):
            self._timeline = scan(container, stream, limits.seconds)
            self.tracks, kind = len(shown_tracks(container)), format_name(container)
            codec = stream.codec_context.name
        try:
            with self._file() as file:
                self._note(framing_fault(file, kind, self._timeline.packets))
        except MediaError as error:
            self._note_failure(error)
        self._note(self._timeline.damage)
        self.duration = self._timeline.duration
        if self._timeline.missing and not self.damage:
            self.damage = f"the header states {self._timeline.missing:.1f} s more than the file holds"
            # The file is otherwise whole, so a player may hold its last frame for that long.
            self.duration += self._timeline.missing
        self._is_raw = kind in ("h264", "hevc")
        # In these, only decoding every frame shows that a stretch is missing.
        self._decode_all = self._is_raw or kind == "mpeg"
        # These containers give no frame's size in bytes, and HEVC's decoder accepts half a frame silently.
        self._hides_cut = codec == "hevc" and kind in ("hevc", "mpegts", "mpeg")
        self.seconds = self._timeline.seconds

    def __len__(self) -> int:
        return len(self._timeline.seconds)

    def evenly(self, count: int) -> np.ndarray:
        """The numbers of the frames in the middle of `count` equal parts, or of all if there are fewer."""
        count = min(count, len(self))
        return (2 * np.arange(count) + 1) * len(self) // (2 * count)

    def frames(self, numbers: Iterable[int]) -> Iterator[Frame]:
        """Those frames, once each and in order. The next that decodes stands in for one that does not."""
        return (convert() for _, convert in self._decoded(np.unique(np.fromiter(numbers, int))))

    @contextmanager
    def reader(self, expected: Iterable[int]) -> Iterator[Callable[[int], Frame | None]]:
        """Gives a frame for each number, in rising order, and afterwards checks that the video ends whole.

        After the first number that was not `expected`, every frame is decoded.
        """
        planned = np.zeros(len(self), bool)
        last_stored = int(self._timeline.frame_packet.argmax())
        planned[list(expected)] = planned[last_stored] = True
        decoded = self._decoded(np.flatnonzero(planned))
        latest: _Decoded | None = None

        def read(number: int) -> Frame | None:
            nonlocal decoded, latest
            if not planned[number]:
                planned[number:] = True
                decoded.close()
                decoded = self._decoded(np.arange(number, len(self)))
            if latest is None or latest[0] < number:
                latest = next((frame for frame in decoded if frame[0] >= number), None)
            return latest[1]() if latest else None

        try:
            yield read
            for _ in decoded:
                pass
        finally:
            decoded.close()
        if self._hides_cut and not self.damage and not self._is_complete(last_stored):
            self._note(CUT)

    def _is_complete(self, number: int) -> bool:
        """A whole frame decodes the same whatever bytes follow it."""
        # From a little earlier, since a frame stored after a keyframe may depend on those before it.
        wanted = np.arange(max(0, number - 16), number + 1)

        def decoded(filler: bytes) -> list[bytes]:
            with self._open() as (container, stream):
                frames = self._decode(container, stream, wanted, filler)
                return [frame.to_ndarray(format="gray").tobytes() for frame in frames if frame.pts == number]

        plain, damage = decoded(b""), self.damage
        filled = decoded(b"\xaa" * 64)
        self.damage = damage  # what the decoder says of the filler is not about the file
        return bool(plain) and plain == filled

    def _decoded(self, wanted: np.ndarray) -> Generator[_Decoded]:
        served = 0
        if not self._decode_all:
            served = yield from self._read(wanted, decode_all=False)
        if served < len(wanted):
            # Not every stream can be entered at its keyframes: some refresh the picture gradually.
            served += yield from self._read(wanted[served:], decode_all=True)
        if len(wanted) and not self._has_frames:
            raise MediaError(named(self._source, self.damage or "no frame of the video can be decoded"))
        if served < len(wanted) and wanted[served] < len(self) - _NEAR_FRAMES:
            self._note(_BROKEN)

    def _read(self, wanted: np.ndarray, decode_all: bool) -> Generator[_Decoded, None, int]:
        """Returns how many of `wanted` were served. Unless `decode_all`, stops at the first it misses."""
        from av import FFmpegError
        from av.video.reformatter import VideoReformatter

        converter, matrix = VideoReformatter(), None
        served, index = 0, -1

        def convert(frame: VideoFrame, index: int, aspect: float, matrix: Matrix) -> Frame:
            try:
                return Frame(
                    index, float(self.seconds[index]), shown_pixels(frame, converter, aspect, matrix)
                )
            except FFmpegError:
                raise MediaError(named(self._source, "the video's colours cannot be converted")) from None

        with self._open() as (container, stream):
            aspect = pixel_aspect(stream)
            for frame in self._decode(container, stream, np.arange(len(self)) if decode_all else wanted):
                # AVI and raw video have no times of showing, so their reordered frames are counted instead.
                index = min(max(0 if self._is_raw else frame.pts or 0, index + 1), len(self) - 1)
                if served == len(wanted) or index < wanted[served]:
                    continue
                if index > wanted[served] + _NEAR_FRAMES:
                    if not decode_all:
                        break
                    self._note(_BROKEN)
                check_pixels(frame.width, frame.height, self._max_pixels)
                matrix = matrix or display_matrix(frame)
                served, self._has_frames = int(np.searchsorted(wanted, index, side="right")), True
                yield index, partial(convert, frame, index, aspect, matrix)
        return served

    def _decode(
        self, container: InputContainer, stream: VideoStream, wanted: np.ndarray, filler: bytes = b""
    ) -> Iterator[VideoFrame]:
        """Decodes from the keyframe before each wanted frame, and gives up at a false keyframe.

        Each frame's `pts` is its number. `filler` replaces any padding at the end of the last packet.
        """
        from av import FFmpegError, Packet
        from av.video.frame import PictureType

        decoder = stream.codec_context
        decoder.thread_type = "AUTO"
        if format_name(container) in RAW_FORMATS:
            # Only the decoder can tell that such a stream is cut, and on several threads it may not.
            decoder.thread_count = 1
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
            self._note(_BROKEN)
            return frames

        holding, needed = self._timeline.packets_for(wanted)
        ends_run = needed & ~np.append(needed[1:], False)
        numbers, entering = self._timeline.packet_frames(), False
        # Packets are passed over rather than sought past: that costs little and needs no index.
        packets = (p for p in read_packets(container) if p is not None and p.stream_index == stream.index)
        for position in range(len(np.trim_zeros(needed, "b"))):
            packet = next(packets, None)
            if packet is None:
                self._note(CUT)
                return
            if not needed[position]:
                continue
            if filler and position == len(needed) - 1:
                packet = Packet(bytes(packet).rstrip(b"\0") + filler)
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

    def _note(self, damage: str | None) -> None:
        self.damage = self.damage or damage

    def _note_failure(self, error: Exception) -> None:
        self._note(f"reading failed ({' '.join(str(error).split()) or type(error).__name__})")

    @contextmanager
    def _file(self) -> Iterator[Readable]:
        with opened(self._source) as file, guarded(file, self._note_failure) as safe:
            yield safe

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        import av

        with self._file() as file:
            try:
                with av.open(
                    file,
                    "r",
                    options={"max_pixels": str(2 * MAX_FRAME_PIXELS)},
                    container_options=_CONTAINER_OPTIONS,
                ) as container:
                    tracks = shown_tracks(container)[self._track :]
                    if not tracks:
                        raise MediaError("the file has no video track")
                    decoder = tracks[0].codec_context
                    if not decoder:
                        raise MediaError("the file has a video track that cannot be decoded")
                    check_pixels(decoder.width, decoder.height, self._max_pixels)
                    yield container, tracks[0]
            except TooLargeError:
                raise
            except MediaError as error:
                raise MediaError(self.damage or str(error)) from None
            except av.FFmpegError, OSError:
                formats = "MP4, MOV, AVI, MKV, WebM, FLV, MPEG, H.264 or HEVC"
                raise MediaError(self.damage or f"not a readable {formats} video") from None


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


def shown_pixels(frame: VideoFrame, converter: VideoReformatter, aspect: float, matrix: Matrix) -> np.ndarray:
    rgb = converter.reformat(frame, width=round(frame.width * aspect), format="rgb24")
    return upright(rgb.to_ndarray(), matrix)


def pixel_aspect(stream: VideoStream) -> float:
    aspect = float(stream.sample_aspect_ratio or 1)
    # A value outside these bounds is more likely a wrong tag than such oblong pixels.
    return aspect if 0.5 <= aspect <= 2 else 1


def display_matrix(frame: VideoFrame) -> Matrix:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return UNTURNED
    return tuple(np.frombuffer(bytes(side_data), np.int32)[[0, 1, 3, 4]].tolist())
