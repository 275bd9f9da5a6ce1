"""Which of a video file's tracks a viewer would show."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from iadg.media.sources import TooLargeError

if TYPE_CHECKING:
    from av import VideoStream
    from av.container import InputContainer

_MAX_TRACKS = 8
_AUXILIARY_NAME = re.compile(r"\b(depth|disparity|thumbnail)", re.IGNORECASE)


def shown_tracks(container: InputContainer) -> list[VideoStream]:
    """The default track first. Cover art, thumbnails and depth maps are left out."""
    from av.stream import Disposition

    art = Disposition.attached_pic | Disposition.timed_thumbnails
    videos = [stream for stream in container.streams.video if not stream.disposition & art]
    # A player starts with the default track or with the first, whatever they claim to hold.
    shown = [
        stream
        for stream in videos
        if stream is videos[0] or stream.disposition & Disposition.default or not _is_auxiliary(stream)
    ]
    if len(shown) > _MAX_TRACKS:
        raise TooLargeError(f"{len(shown)} video tracks is over the limit of {_MAX_TRACKS}")
    return sorted(shown, key=lambda stream: not stream.disposition & Disposition.default)


def _is_auxiliary(stream: VideoStream) -> bool:
    names = (value for key, value in stream.metadata.items() if key.lower() in ("title", "handler_name"))
    pixel_format = (stream.codec_context and stream.codec_context.pix_fmt) or ""
    return any(map(_AUXILIARY_NAME.search, names)) or pixel_format.startswith(("gray16", "grayf"))
