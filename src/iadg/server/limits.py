"""What one server accepts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServerLimits:
    megabytes: int = 50
    """Of a request's body."""
    megapixels: int = 210
    """Of a picture or a video frame."""
    video_seconds: int = 60
    queue: int = 32
    """Requests held at once: uploading, waiting or being judged."""
    upload_seconds: float = 120
    stall_seconds: float = 10
    """The longest silence within an upload."""
    images: int = 300
    """Pages or frames in one picture file."""
