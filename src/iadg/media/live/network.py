"""One connection to an RTSP or HTTP address, through FFmpeg."""

from __future__ import annotations

import errno
import ssl
from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from iadg.media.live.addresses import Address
from iadg.media.live.backlog import Piece, Pixels
from iadg.media.sources import MediaError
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


class RefusedError(MediaError):
    """The server wants another name or password. Trying again could lock the account."""


def address_pieces(address: Address) -> Generator[Piece]:
    """Ends only with a recording, which states its length. Otherwise it raises MediaError in the end."""
    import av

    failure: MediaError
    try:
        with _open(address) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or not stream.codec_context:
                raise MediaError(f"{address}: there is no video that can be decoded")
            if address.scheme.startswith("http") and _has_an_end(container):
                yield from _recorded(container, stream)
                return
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


def _has_an_end(container: InputContainer) -> bool:
    """Some cameras state a made-up size for their endless MJPEG."""
    return "jpeg" not in container.format.name and (bool(container.duration) or (container.size or 0) > 0)


def _open(address: Address) -> InputContainer:
    import av

    is_rtsp = address.scheme.startswith("rtsp")
    options = _RTSP_OPTIONS if is_rtsp else _HTTP_OPTIONS
    # In microseconds. By default, FFmpeg studies up to five seconds before it gives a frame.
    options = options | {"analyzeduration": "300000"}
    if address.is_encrypted:
        authorities = ssl.get_default_verify_paths().cafile
        options |= {"tls_verify": "1"} | ({"ca_file": authorities} if authorities else {})
    return av.open(
        address.url,
        "r",
        format="rtsp" if is_rtsp else None,
        options=_DECODER_OPTIONS,
        container_options=options,
        timeout=_TIMEOUT_SECONDS,
    )


def _live(container: InputContainer, stream: VideoStream) -> Iterator[Piece]:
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
            yield Piece(partial(decode, packet), packet.is_keyframe)


def _recorded(container: InputContainer, stream: VideoStream) -> Iterator[Piece]:
    from av.video.reformatter import VideoReformatter

    converter, aspect, matrix = VideoReformatter(), pixel_aspect(stream), None
    stream.codec_context.options = dict(_DECODER_OPTIONS)
    for number, frame in enumerate(container.decode(stream)):
        matrix = matrix or display_matrix(frame)
        seconds = number * USUAL_FRAME_SECONDS if frame.time is None else frame.time
        yield Piece.of(shown_pixels(frame, converter, aspect, matrix), seconds)
