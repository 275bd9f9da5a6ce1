"""Every way in which a socket or a session ends without a verdict."""

REASONS = {
    "origin_not_allowed": "the page's origin is not allowed; add it with --allow-origin",
    "no_greeting": "the first message did not come in time",
    "bad_greeting": "the first message is not JSON with the expected fields and no others",
    "key_invalid": "the API key is missing or wrong",
    "busy": "the server is busy; try again shortly",
    "token_invalid": "the token is unknown, or its session is gone",
    "token_expired": "the token expired before it was used",
    "token_used": "the token has been used",
    "two_browsers": "the token was used again while its check was running",
    "bad_frame": "a frame is not a readable JPEG in a binary message",
    "frame_too_large": "a frame is over the limit on bytes or pixels",
    "too_fast": "frames came faster than the limit",
    "stalled": "the frames stopped coming",
    "disconnected": "the connection closed before the end",
    "server_stopped": "the server stopped before the end",
    "session_lost": "the store no longer holds the session",
    "session_deleted": "the backend deleted the session",
    "server_outdated": "a newer server opened the session; try again shortly",
    "store_unavailable": "the session store does not answer; try again shortly",
    "server_fault": "the server failed",
}


# These leave a token unused, so the client may send it again.
RETRYABLE = ("busy", "server_outdated", "store_unavailable")


class SessionError(Exception):
    """Ends a socket or a session with one of the codes in `REASONS`."""

    def __init__(self, code: str) -> None:
        super().__init__(REASONS[code])
        self.code = code
