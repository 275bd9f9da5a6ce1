"""One connection to an RTSP or HTTP address, through FFmpeg."""

from __future__ import annotations

import errno
import re
import ssl
import warnings
from collections.abc import Generator, Iterator
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, cast

import numpy as np

from iadg.media.live.addresses import Address
from iadg.media.live.backlog import PendingFrame, Pixels
from iadg.media.live.proxies import DIRECT_OPTIONS, without_proxy
from iadg.media.sources import LIMITS, MediaError
from iadg.media.timeline import USUAL_FRAME_SECONDS
from iadg.media.videos import FORMATS, MAX_FRAME_PIXELS, display_matrix, pixel_aspect, shown_pixels

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

_TIMEOUT_SECONDS = 5.0
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
# Whatever a server answers, FFmpeg then opens no local file, playlist or other protocol.
_HTTP_OPTIONS = {"protocol_whitelist": "http,https,tcp,tls", "format_whitelist": f"{FORMATS},mpjpeg,mjpeg"}
_RTSP_OPTIONS = {"protocol_whitelist": "tcp,tls", "rtsp_transport": "tcp", "allowed_media_types": "video"}
# Some cameras state a huge size for an endless stream, so one is believed only if the duration fits it.
_HUGE_BYTES, _MAX_BYTES_A_SECOND = 10**9, 50e6
# The brands with which an MP4 announces that more fragments may follow its header.
_FRAGMENT_BRANDS = re.compile("iso[5-9]|dash|msdh|cmf")
# How far a whole recording may end from its stated length. An index or padding may follow the last frame.
_SLACK_SECONDS, _SLACK_BYTES, _SLACK_SHARE = 0.5, 4096, 0.02


class RefusedError(MediaError):
    """The server wants another name or password. Trying again could lock the account."""


def receive_frames(address: Address) -> Generator[PendingFrame]:
    """Ends quietly only after the whole of a recording. Any other end raises MediaError."""
    import av

    failure: MediaError
    try:
        with _open(address) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or not stream.codec_context:
                raise MediaError(f"{address}: there is no video that can be decoded")
            if address.scheme.startswith("http") and _is_recording(container, stream):
                if (yield from _recorded(container, stream)):
                    return
                failure = MediaError(f"{address}: the video broke off, or does not have its stated length")
            else:
                yield from _live(container, stream)
                failure = MediaError(f"{address}: the stream ended")
    except av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError:
        failure = RefusedError(f"{address}: the name or password was refused")
    except av.error.ExitError:
        failure = MediaError(f"{address}: no answer for {_TIMEOUT_SECONDS:g} s")
    except av.error.ArgumentError:
        failure = MediaError(f"{address}: not a video stream; playlists and single pictures are not opened")
    except (av.FFmpegError, OSError) as error:
        # FFmpeg gives no other sign of a certificate that it refused.
        may_be_untrusted = address.is_encrypted and error.errno == errno.EIO
        advice = "; if the camera has its own certificate, name it in SSL_CERT_FILE" * may_be_untrusted
        failure = MediaError(f"{address}: {error.strerror}{advice}")
    # Raised out here, so that it has no link to FFmpeg's error, which holds the whole address.
    raise failure


def _is_recording(container: InputContainer, stream: VideoStream) -> bool:
    """Whether the server or the video's header says where it ends."""
    if "jpeg" in container.format.name:
        return False
    if _stated_seconds(container, stream) is not None:
        return True
    size, seconds = container.size or 0, (container.duration or 0) / 1e6
    return size > 0 and (size < _HUGE_BYTES or size / _MAX_BYTES_A_SECOND < seconds < LIMITS.seconds)


def _stated_seconds(container: InputContainer, stream: VideoStream) -> float | None:
    """The length in the header. In other cases FFmpeg's duration is a guess from what it has read so far."""
    name, brands = container.format.name, container.metadata.get("compatible_brands", "")
    if "mp4" in name:
        is_stated = stream.frames > 0 and not _FRAGMENT_BRANDS.search(brands)
    else:
        is_stated = "matroska" in name or name in ("flv", "avi")
    return container.duration / 1e6 if is_stated and container.duration else None


def _open(address: Address) -> InputContainer:
    import av

    is_rtsp = address.scheme.startswith("rtsp")
    options = _RTSP_OPTIONS if is_rtsp else _HTTP_OPTIONS | DIRECT_OPTIONS
    # In microseconds. By default, FFmpeg studies up to five seconds before it gives a frame.
    options = options | {"analyzeduration": "300000"}
    if address.scheme != "rtsp":
        # Plain HTTP may redirect to HTTPS. If it doesn't, PyAV warns that these options went unused.
        authorities = ssl.get_default_verify_paths().cafile
        options |= {"tls_verify": "1"} | ({"ca_file": authorities} if authorities else {})
        warnings.filterwarnings("ignore", "The demuxer did not use", module=__name__)
    with without_proxy(address):
        return av.open(
            address.url,
            "r",
            format="rtsp" if is_rtsp else None,
            options=_DECODER_OPTIONS,
            container_options=options,
            timeout=_TIMEOUT_SECONDS,
        )


def _live(container: InputContainer, stream: VideoStream) -> Iterator[PendingFrame]:
    """Decoding is left to the reader, so that receiving always keeps up and a frame's arrival is its time."""
    import av
    from av.video.reformatter import VideoReformatter

    # The stream's own decoder would not outlive the connection.
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(stream.codec_context.name, "r"))
    decoder.extradata, decoder.options = stream.codec_context.extradata, dict(_DECODER_OPTIONS)
    converter, aspect = VideoReformatter(), pixel_aspect(stream)

    def convert(frame: VideoFrame) -> np.ndarray:
        try:
            return shown_pixels(frame, converter, aspect, display_matrix(frame))
        except av.FFmpegError:
            raise MediaError("the stream's colours cannot be converted") from None

    def decode(packet: Packet) -> Pixels | None:
        try:
            frames = [frame for frame in decoder.decode(packet) if not frame.is_corrupt]
        except av.FFmpegError:
            return None  # a later keyframe mends it
        return partial(convert, frames[-1]) if frames else None

    for packet in container.demux(stream):
        if packet.size:
            yield PendingFrame(partial(decode, packet), packet.is_keyframe)


def _recorded(container: InputContainer, stream: VideoStream) -> Generator[PendingFrame, None, bool]:
    """Returns whether it was whole. Most demuxers take a connection that drops for the end of the file."""
    from av.video.reformatter import VideoReformatter

    converter, aspect, matrix = VideoReformatter(), pixel_aspect(stream), None
    stream.codec_context.options = dict(_DECODER_OPTIONS)
    stated, size = _stated_seconds(container, stream), container.size or 0
    numbers, end_seconds, end_byte = count(), 0.0, 0
    for packet in _packets_until_closed(container, stream):
        if packet.pts is not None and packet.time_base:
            end_seconds = max(end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        end_byte = max(end_byte, (packet.pos or 0) + packet.size)
        if packet.stream_index != stream.index:
            continue
        for frame in stream.decode(packet):
            matrix, number = matrix or display_matrix(frame), next(numbers)
            seconds = number * USUAL_FRAME_SECONDS if frame.time is None else frame.time
            yield PendingFrame.of(shown_pixels(frame, converter, aspect, matrix), seconds)
    if size > 0 and size - end_byte <= max(_SLACK_BYTES, _SLACK_SHARE * size):
        return True
    return stated is not None and abs(end_seconds - stated) <= _SLACK_SECONDS


def _packets_until_closed(container: InputContainer, stream: VideoStream) -> Iterator[Packet]:
    """FFmpeg reports an I/O error at the end of a body of no stated size, even of a whole one."""
    import av

    try:
        yield from container.demux()
    except av.FFmpegError as error:
        if error.errno != errno.EIO:
            raise
        flush = av.Packet()
        flush.stream, flush.time_base = stream, stream.time_base
        yield flush
