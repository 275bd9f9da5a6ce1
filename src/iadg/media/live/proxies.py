"""Cameras are always reached directly. A proxy would see their pictures and, over HTTP, their passwords.

FFmpeg sends HTTP and TLS through the proxy in `http_proxy` unless `no_proxy` names the host. It reads no
other variable, and on Windows it reads these two in any letter case.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from iadg.media.live.addresses import Address

DIRECT_OPTIONS = {"http_proxy": ""}
"""Overrules the environment for HTTP and HTTPS, also after a redirect."""

_ENVIRONMENT = threading.Lock()


@contextmanager
def without_proxy(address: Address) -> Iterator[None]:
    """FFmpeg's RTSP client passes no proxy option on to TLS, so `no_proxy` names the host while it opens."""
    if address.scheme != "rtsps" or not os.environ.get("http_proxy"):
        yield
        return
    # putenv reaches FFmpeg and leaves os.environ, which Python's own clients read, as it is.
    with _ENVIRONMENT:
        usual = os.environ.get("no_proxy")
        os.putenv("no_proxy", ",".join(filter(None, (usual, address.hostname))))
        try:
            yield
        finally:
            if usual is None:
                os.unsetenv("no_proxy")
            else:
                os.putenv("no_proxy", usual)
