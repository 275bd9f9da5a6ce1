"""A session's way from `waiting` through `running` to `done` or `failed`, and out of the store.

It only moves forward, and each step replaces exactly the record that it read. Of two servers that race, one
wins. Every step can be repeated, so a pause of the store loses nothing.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, NoReturn

from iadg.server.errors import SessionError
from iadg.server.limits import ServerLimits
from iadg.server.metrics import Metrics
from iadg.server.sessions.keys import Keys, new_id, seal
from iadg.server.sessions.record import Record
from iadg.server.sessions.reports import report_end
from iadg.server.sessions.schema import OpenedSession, Outcome, SessionOptions, SessionState
from iadg.server.sessions.store import Store

# A running session fails unless its server keeps renewing it.
_LEASE_SECONDS = 10.0
_RENEWAL_SECONDS = 1.0
# A check that is under way waits this long for a store that does not answer.
_STORE_PATIENCE_SECONDS = 8.0
# A token that a busy server turns away stays valid for at least this long.
_BUSY_GRACE_SECONDS = 30.0
_OVERDUE_CODES = {"waiting": "token_expired", "running": "server_stopped"}


class _Found(NamedTuple):
    token: str
    text: str
    record: Record
    seconds_left: float
    """Until the deadline of a `waiting` or `running` status."""


class Claim(NamedTuple):
    """The one use of a token."""

    token: str
    record: Record


class Sessions:
    def __init__(self, store: Store, limits: ServerLimits, api_key: str | None, metrics: Metrics) -> None:
        self._store, self._limits, self._keys, self._metrics = store, limits, Keys(api_key), metrics
        self._watchers: dict[str, asyncio.Task[None]] = {}

    async def has_room(self) -> bool:
        return await self._store.has_room(self._limits.sessions)

    async def open(self, options: SessionOptions) -> OpenedSession:
        limits, session_id = self._limits, new_id()
        token = self._keys.token(session_id)
        record = Record(
            status="waiting",
            options=options.for_check(),
            public_key=self._keys.public_key(session_id),
            result_seconds=limits.result_seconds,
            reference=None if options.reference is None else self._keys.encrypt(options.reference, token),
            opened_at=datetime.now(UTC),
        )
        name, seconds = self._keys.record_name(token), limits.token_seconds + limits.result_seconds
        if not await self._store.add(name, record.model_dump_json(), seconds, limits.sessions):
            raise SessionError("busy")
        self._metrics.sessions_opened.inc()
        self._watchers[token] = asyncio.create_task(self._watch(token))
        return OpenedSession(id=session_id, token=token, expires_in=limits.token_seconds)

    async def read(self, session_id: str) -> SessionState | None:
        if (found := await self._find(self._keys.token(session_id))) is None:
            return None
        record = found.record
        if record.sealed:
            outcome = Outcome.model_validate_json(self._keys.unseal(record.sealed, session_id))
        else:
            outcome = Outcome.failure(record.code) if record.code else Outcome()
        return self._state(found.token, record, outcome)

    async def delete(self, session_id: str) -> bool:
        """False if there is no such session. A check that is running fails at its next renewal."""
        token = self._keys.token(session_id)
        while found := await self._find(token):
            if await self._store.swap(self._keys.record_name(token), found.text, None, 0):
                self._stop_watching(token)
                if found.record.status == "waiting":
                    self._report(token, _failed(found.record, "session_deleted"))
                return True
        return False

    async def postpone(self, token: str) -> NoReturn:
        """Turns a token away as `busy`, and keeps it from expiring while its browser waits."""
        found = await self._unused(token, await self._find(token))
        grace = min(_BUSY_GRACE_SECONDS, self._limits.token_seconds)
        if found.seconds_left < grace:
            await self._swap(found, found.record, grace)
        raise SessionError("busy")

    async def claim(self, token: str) -> Claim:
        claim_id, first = secrets.token_hex(8), [await self._find(token)]

        async def attempt() -> Claim:
            while True:
                found = first.pop() if first else await self._find(token)
                if found and found.record.claim_id == claim_id:
                    return Claim(token, found.record)
                found = await self._unused(token, found)
                record = found.record.changed(
                    status="running", claim_id=claim_id, started_at=datetime.now(UTC)
                )
                if await self._swap(found, record, _LEASE_SECONDS):
                    return Claim(token, record)

        claim = await _with_retries(attempt)
        self._stop_watching(token)
        return claim

    async def keep_running(self, claim: Claim) -> NoReturn:
        """Renews the lease, and raises SessionError when the session is no longer this claim's."""

        async def renew() -> None:
            found = _running(await self._find(claim.token))
            await self._swap(found, found.record, _LEASE_SECONDS)

        while True:
            await asyncio.sleep(_RENEWAL_SECONDS)
            await _with_retries(renew)

    async def finish(self, claim: Claim, outcome: Outcome, label: str) -> None:
        """Stores and reports the end of a check. `label` is its reason in the log and the metrics.

        Raises SessionError if the session failed in the meantime, or the store did.
        """
        record = claim.record.changed(
            status="failed" if outcome.code else "done",
            code=outcome.code or "",
            sealed=seal(outcome.model_dump_json().encode(), claim.record.public_key),
            ended_at=datetime.now(UTC),
        )

        async def store() -> None:
            while not ((found := await self._find(claim.token)) and found.record.sealed == record.sealed):
                if await self._swap(_running(found), record):
                    return

        try:
            await (store() if outcome.code == "store_unavailable" else _with_retries(store))
        except SessionError as error:
            if error.code != "server_stopped":  # whoever found the lease run out has reported that
                self._report(claim.token, _failed(claim.record, error.code))
                self._metrics.checks.labels("error").inc()
            raise
        report_end(self._metrics, self._state(claim.token, record, outcome), label)
        self._metrics.checks.labels(outcome.verdict).inc()

    async def _unused(self, token: str, found: _Found | None) -> _Found:
        """Returns a session that is still waiting, or raises why its token cannot be used."""
        while found and found.record.status == "running":
            # The token has leaked, and nothing tells which of the two browsers is the right one.
            if await self._swap(found, _failed(found.record, "two_browsers")):
                raise SessionError("token_used")
            found = await self._find(token)
        if found is None:
            raise SessionError("token_invalid")
        if found.record.has_ended:
            raise SessionError("token_expired" if found.record.code == "token_expired" else "token_used")
        return found

    async def _find(self, token: str) -> _Found | None:
        """Also fails a session that is past its deadline, so that exactly one server reports it."""
        name = self._keys.record_name(token)
        while stored := await self._store.get(name):
            record = Record.parse(stored.text)
            seconds_left = stored.seconds_left - record.result_seconds
            if record.has_ended or seconds_left > 0:
                return _Found(token, stored.text, record, seconds_left)
            record = _failed(record, _OVERDUE_CODES[record.status], seconds_ago=-seconds_left)
            if await self._store.swap(name, stored.text, record.model_dump_json(), stored.seconds_left):
                self._report(token, record)
        return None

    async def _swap(self, found: _Found, record: Record, deadline: float = 0) -> bool:
        name, seconds = self._keys.record_name(found.token), deadline + record.result_seconds
        return await self._store.swap(name, found.text, record.model_dump_json(), seconds)

    async def _watch(self, token: str) -> None:
        """Looks at a session at its deadline, so that a token that nobody used or asked about is reported."""
        with suppress(SessionError):
            await asyncio.sleep(self._limits.token_seconds)
            while (found := await self._find(token)) and not found.record.has_ended:
                await asyncio.sleep(found.seconds_left)
        del self._watchers[token]

    def _stop_watching(self, token: str) -> None:
        if watcher := self._watchers.pop(token, None):
            watcher.cancel()

    def _report(self, token: str, failed: Record) -> None:
        report_end(self._metrics, self._state(token, failed, Outcome.failure(failed.code)), failed.code)

    def _state(self, token: str, record: Record, outcome: Outcome) -> SessionState:
        return SessionState(
            status=record.status,
            passive=record.options.turns == 0,
            light=record.options.light,
            reference=record.reference and self._keys.decrypt(record.reference, token),
            opened_at=record.opened_at,
            started_at=record.started_at,
            ended_at=record.ended_at,
            expires_at=record.ended_at and record.ended_at + timedelta(seconds=record.result_seconds),
            **dict(outcome),
        )


def _failed(record: Record, code: str, seconds_ago: float = 0) -> Record:
    ended_at = datetime.now(UTC) - timedelta(seconds=seconds_ago)
    return record.changed(status="failed", code=code, ended_at=ended_at)


def _running(found: _Found | None) -> _Found:
    if found is None or found.record.status != "running":
        raise SessionError((found and found.record.code) or "session_lost")
    return found


async def _with_retries[T](step: Callable[[], Awaitable[T]]) -> T:
    deadline = time.monotonic() + _STORE_PATIENCE_SECONDS
    while True:
        try:
            return await step()
        except SessionError as error:
            if error.code != "store_unavailable" or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.2)
