"""A session's way from `waiting` through `running` to `done` or `failed`, and out of the store.

It only moves forward, and each step swaps out the record that it saw. Of two servers that race, one wins.
"""

import asyncio
from typing import Literal, NamedTuple, NoReturn

from pydantic import BaseModel

from iadg.server.endings import REASONS, Ending
from iadg.server.limits import ServerLimits
from iadg.server.schema import OpenedSession, SessionState
from iadg.server.sessions.keys import Keys, new_id, seal
from iadg.server.sessions.store import Store

# A running session fails unless its server keeps renewing it.
_LEASE_SECONDS = 10.0
_RENEWAL_SECONDS = 1.0
_LAPSES = {"waiting": "token_expired", "running": "server_stopped"}


class _Record(BaseModel):
    status: Literal["waiting", "running", "done", "failed"]
    passive: bool
    public_key: str
    result_seconds: float
    """The store keeps a record this long after its status has lapsed, so only the store's clock counts."""
    code: str = ""
    sealed: str = ""

    def changed(self, status: str, **fields: str) -> _Record:
        return self.model_copy(update={"status": status, **fields})


class _Found(NamedTuple):
    name: str
    text: str
    record: _Record


class Attempt(NamedTuple):
    """The one use of a token."""

    name: str
    passive: bool


class Sessions:
    def __init__(self, store: Store, limits: ServerLimits, api_key: str | None) -> None:
        self._store, self._limits, self._keys = store, limits, Keys(api_key)

    async def open(self, passive: bool) -> OpenedSession:
        limits, session_id = self._limits, new_id()
        token = self._keys.token(session_id)
        record = _Record(
            status="waiting",
            passive=passive,
            public_key=self._keys.public_key(session_id),
            result_seconds=limits.result_seconds,
        )
        name, seconds = self._keys.record_name(token), limits.token_seconds + limits.result_seconds
        if not await self._store.add(name, record.model_dump_json(), seconds, limits.sessions):
            raise Ending("busy")
        return OpenedSession(id=session_id, token=token, expires_in=limits.token_seconds)

    async def read(self, session_id: str) -> SessionState | None:
        """Removes a session that has ended, so that its end is read once."""
        while found := await self._find(self._keys.record_name(self._keys.token(session_id))):
            record = found.record
            if record.status in _LAPSES:
                return SessionState(status=record.status, passive=record.passive)
            if not await self._store.swap(found.name, found.text, None, 0):
                continue
            if record.status == "done":
                return SessionState.model_validate_json(self._keys.unseal(record.sealed, session_id))
            return SessionState(
                status="failed",
                passive=record.passive,
                verdict="error",
                code=record.code,
                reason=REASONS[record.code],
            )
        return None

    async def claim(self, token: str) -> Attempt:
        while found := await self._find(self._keys.record_name(token)):
            record = found.record
            if record.status == "waiting":
                if await self._swap(found, record.changed("running")):
                    return Attempt(found.name, record.passive)
            elif record.status == "running":
                # The token has got out, and nothing tells which of the two browsers is the right one.
                if await self._swap(found, record.changed("failed", code="two_browsers")):
                    raise Ending("token_used")
            else:
                raise Ending("token_expired" if record.code == "token_expired" else "token_used")
        raise Ending("token_invalid")

    async def keep_running(self, attempt: Attempt) -> NoReturn:
        """Raises Ending when the session is no longer this attempt's."""
        while True:
            await asyncio.sleep(_RENEWAL_SECONDS)
            found = await self._running(attempt)
            await self._swap(found, found.record)

    async def finish(self, attempt: Attempt, result: SessionState) -> None:
        while True:
            found = await self._running(attempt)
            sealed = seal(result.model_dump_json().encode(), found.record.public_key)
            if await self._swap(found, found.record.changed("done", sealed=sealed)):
                return

    async def fail(self, attempt: Attempt, code: str) -> None:
        found = await self._running(attempt)
        await self._swap(found, found.record.changed("failed", code=code))

    async def _running(self, attempt: Attempt) -> _Found:
        found = await self._find(attempt.name)
        if found is None or found.record.status != "running":
            raise Ending((found and found.record.code) or "session_lost")
        return found

    async def _find(self, name: str) -> _Found | None:
        if (stored := await self._store.get(name)) is None:
            return None
        record = _Record.model_validate_json(stored.text)
        if record.status in _LAPSES and stored.seconds_left <= record.result_seconds:
            record = record.changed("failed", code=_LAPSES[record.status])
        return _Found(name, stored.text, record)

    async def _swap(self, found: _Found, record: _Record) -> bool:
        seconds = record.result_seconds + (_LEASE_SECONDS if record.status == "running" else 0)
        return await self._store.swap(found.name, found.text, record.model_dump_json(), seconds)
