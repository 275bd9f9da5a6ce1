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
    """The longest silence within an upload, or between frames."""
    images: int = 300
    """Pages or frames in one picture file."""
    sessions: int = 10_000
    """Held at once, from opening until deleted or expired. Servers that share a Redis share the count."""
    checks: int = 64
    """Sessions whose browser is connected to this server. Fewer are admitted if it cannot keep up."""
    streams: int = 8
    frame_megabytes: int = 2
    frame_megapixels: int = 3
    frame_rate: int = 30
    """Frames a second that one socket may send."""
    token_seconds: float = 180
    """From opening a session to the start of its check."""
    check_seconds: float = 30
    """For a check of up to three turns. Each further turn adds a sixth of it, and the colours a half."""
    result_seconds: float = 300
    """How long a result can be read."""
    greeting_seconds: float = 5
    """For a socket's first message."""
    silent_sockets: int = 64
    """Sockets that have yet to send their first message."""
