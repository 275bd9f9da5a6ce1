"""Where a video's frames are, learnt from its packets without decoding them or trusting its header."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from iadg.media.integrity.containers import BROKEN
from iadg.media.sources import MediaError, TooLargeError

if TYPE_CHECKING:
    from av import Packet, VideoStream
    from av.container import InputContainer

# With the limit on seconds, this bounds the frames of a video whose clock stands still.
_MAX_FRAME_RATE = 250
USUAL_FRAME_SECONDS = 1 / 25
# Recorders time a file by the wall clock, which runs on after the last frame.
_SLACK_SECONDS = 1.0
# H.264 and HEVC never hold three zero bytes in a row within a frame, so this many mean lost data.
_HOLE = bytes(64)
_RAW_PADDING = 1024
RAW_FORMATS = ("h264", "hevc")


@dataclass(frozen=True)
class Timeline:
    """Frames are numbered in the order shown, packets in the order stored."""

    seconds: np.ndarray
    """Of each frame, from the first."""
    duration: float
    frame_packet: np.ndarray
    packet_is_key: np.ndarray
    damage: str | None
    packets: int
    """Of all streams, sound included."""
    missing: float
    """Seconds that the header states beyond the file's content."""

    def packet_frames(self) -> np.ndarray:
        """Each packet's frame, or -1 where an edit list hides it."""
        frames = np.full(len(self.packet_is_key), -1)
        frames[self.frame_packet] = np.arange(len(self.frame_packet))
        return frames

    def packets_for(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two masks over the packets: those that hold `frames`, and those on the way from a keyframe."""
        is_key = self.packet_is_key
        holding = np.zeros(len(is_key), bool)
        holding[self.frame_packet[frames]] = True
        # Some packets give no frame by themselves: a first field, or a hidden reference.
        holding[1:] |= holding[:-1] & ~is_key[1:]

        # By the order shown, since a frame stored after a keyframe may depend on an earlier one.
        shown_keys = np.where(is_key[self.frame_packet], self.frame_packet, 0)
        starts = np.maximum.accumulate(shown_keys)[frames]
        ends = self.frame_packet[frames]
        depth = np.bincount(starts, minlength=len(is_key)) - np.bincount(ends, minlength=len(is_key))
        return holding, holding | (depth.cumsum() > 0)


def read_packets(container: InputContainer) -> Iterator[Packet | None]:
    """Every stream's packets, and then None if the rest of the file cannot be read."""
    from av import FFmpegError

    try:
        yield from (packet for packet in container.demux() if packet.size)
    except FFmpegError, IndexError, OSError:  # IndexError: a stream that the header did not announce
        yield None


def format_name(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def scan(container: InputContainer, stream: VideoStream, max_seconds: float) -> Timeline:
    times, lengths, keys, hidden = array("d"), array("d"), array("b"), array("b")
    damage, file_end, packets = None, 0.0, 0
    escapes_zeros = stream.codec_context.name in ("h264", "hevc")
    is_raw = format_name(container) in RAW_FORMATS
    for packet in read_packets(container):
        if packet is None or packet.is_corrupt:
            damage = BROKEN
        if packet is None:
            break
        packets += 1
        stamp = packet.dts if packet.pts is None else packet.pts
        unit = float(packet.time_base or 0)
        length = (packet.duration or 0) * unit
        file_end = max(file_end, (stamp or 0) * unit + length)
        if packet.stream_index != stream.index:
            continue
        if escapes_zeros and _has_hole(bytes(packet), is_raw):
            damage = BROKEN
        following = times[-1] + (lengths[-1] or USUAL_FRAME_SECONDS) if times else 0.0
        times.append(following if stamp is None else stamp * unit)
        lengths.append(length)
        keys.append(packet.is_keyframe)
        hidden.append(packet.is_discard)
        # Stops early, with room for what an edit list hides; the exact length is checked below.
        if len(times) > max_seconds * _MAX_FRAME_RATE or times[-1] - times[0] > 2 * max_seconds:
            raise _too_long(max_seconds)

    # Sorted within each keyframe's group, so that joined recordings whose clock restarts stay in order.
    order = np.lexsort((np.array(times), np.cumsum(keys)))
    order = order[~np.array(hidden, bool)[order]]
    if not len(order):
        raise MediaError("the video has no frames")
    steps = np.diff(np.array(times)[order]).clip(0)
    seconds = np.concatenate(([0.0], steps.cumsum()))
    if seconds[-1] > max_seconds:
        raise _too_long(max_seconds)
    usual_length = float(np.median(steps)) if len(steps) else USUAL_FRAME_SECONDS
    # Where frames are reordered, the length of the last one shown may be stored with one of the others.
    last_group = order[np.cumsum(keys)[order] == np.cumsum(keys)[order[-1]]]
    end = float((np.array(times) + np.array(lengths))[last_group].max())
    if format_name(container) == "mov" and stream.duration:
        end = min(end, float(((stream.start_time or 0) + stream.duration) * (stream.time_base or 0)))
    duration = float(seconds[-1]) + max(end - times[order[-1]], usual_length)
    missing = _missing_seconds(container, stream, duration, file_end + usual_length)
    return Timeline(seconds, duration, order, np.array(keys, bool), damage, packets, missing)


def _has_hole(packet: bytes, is_raw: bool) -> bool:
    """Zeros at a frame's start cover a length or a start code. Zeros after its data are padding.

    A raw stream has no lengths, so there the frames that zeros replaced look like a long padding.
    """
    data = packet.rstrip(b"\0")
    return packet.startswith(_HOLE) or _HOLE in data or (is_raw and len(packet) - len(data) > _RAW_PADDING)


def _too_long(max_seconds: float) -> TooLargeError:
    return TooLargeError(f"the video is longer than the limit of {max_seconds:g} s")


def _missing_seconds(
    container: InputContainer, stream: VideoStream, duration: float, file_end: float
) -> float:
    if format_name(container) == "avi":
        # FFmpeg scales a cut AVI's duration to the size of the file, but leaves its frame count.
        stated, found = float(stream.frames * (stream.time_base or 0)), duration
    elif format_name(container) in ("mov", "matroska", "flv"):
        stated, found = (container.duration or 0) / 1e6, file_end
    else:
        return 0  # the others state no length, and FFmpeg only guesses one
    return stated - found if stated - found > _SLACK_SECONDS else 0
