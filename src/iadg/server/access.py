"""The optional API key."""

import hashlib
import hmac
import re
from typing import Annotated, Any

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException

from iadg.errors import UsageError

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def key_checks(api_key: str | None) -> list[Any]:
    """The dependencies of a route that needs the key: none where there is no key."""
    if api_key is None:
        return []
    if not re.fullmatch(r"[!-~]+", api_key):
        raise UsageError("the API key must be visible ASCII characters, with no spaces, and not empty")

    async def check(bearer: _Bearer) -> None:
        if bearer is None or not admits(api_key, bearer.credentials):
            raise HTTPException(
                401,
                "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
                {"WWW-Authenticate": "Bearer"},
            )

    return [Depends(check)]


def admits(api_key: str | None, given: str) -> bool:
    # Digests have one length, so the time taken does not tell the key's.
    return api_key is None or hmac.compare_digest(_digest(given), _digest(api_key))


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
