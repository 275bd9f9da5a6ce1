"""Which web pages may open a socket."""

import functools
import logging
import re
from collections.abc import Iterable

from starlette.datastructures import Headers

from iadg.errors import UsageError, printable

_ORIGIN = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?/?", re.ASCII)
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Origins:
    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = set()
        self._warn_once = functools.cache(_warn)
        for origin in allowed:
            if (parts := _parts(origin)) is None:
                raise UsageError(
                    f"'{printable(origin)}' is not an origin such as https://example.com:8443: "
                    "give a scheme and an ASCII host name, with no path or wildcard"
                )
            self._allowed.add(parts)

    def allow(self, headers: Headers) -> bool:
        if not from_another_site(headers) or _parts(headers["origin"]) in self._allowed:
            return True
        self._warn_once()
        return False


def _warn() -> None:
    """Without the origin, since the log holds nothing that a client sent."""
    logging.getLogger(__name__).warning(
        "refused a page on another origin; if it is yours, give --allow-origin its scheme, host and port"
    )


def from_another_site(headers: Headers) -> bool:
    """Only browsers name an origin, and a page cannot set any of these headers on a socket."""
    if "origin" not in headers or headers.get("sec-fetch-site") == "same-origin":
        return False
    if (origin := _parts(headers["origin"])) is None:
        return True
    hosts = (headers.get("host", ""), headers.get("x-forwarded-host", "").split(",")[0].strip())
    # A proxy may have ended TLS, so the page's own scheme is the one to compare with.
    return all(_parts(f"{origin[0]}://{host}") != origin for host in hosts)


def _parts(origin: str) -> tuple[str, str, int] | None:
    found = _ORIGIN.fullmatch(origin.strip().lower())
    return (found[1], found[2], int(found[3] or _DEFAULT_PORTS[found[1]])) if found else None
