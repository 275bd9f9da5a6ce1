"""Files to upright RGB frames."""

from iadg.media.pictures import Picture, read_picture, read_pictures
from iadg.media.sources import (
    LIMITS,
    Encoded,
    Limits,
    MediaError,
    TooLargeError,
    holds_video,
    is_media,
    is_video,
)
from iadg.media.videos import Frame, Video, sample_frames

__all__ = [
    "LIMITS",
    "Encoded",
    "Frame",
    "Limits",
    "MediaError",
    "Picture",
    "TooLargeError",
    "Video",
    "holds_video",
    "is_media",
    "is_video",
    "read_picture",
    "read_pictures",
    "sample_frames",
]
