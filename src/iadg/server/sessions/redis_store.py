"""The store that several servers share."""

import asyncio
import logging
import math
import re
import secrets
from typing import Any
from urllib.parse import urlsplit

import redis
from redis import exceptions
from redis.backoff import NoBackoff
from redis.retry import Retry

from iadg.errors import IadgError, UsageError
from iadg.server.errors import SessionError
from iadg.server.logs import log_event, log_fault
from iadg.server.metrics import Metrics
from iadg.server.sessions.store import Stored

_TIMEOUT_SECONDS = 2
_NO_RUN_ID = "0" * 40
_COMMANDS = "EVAL, INFO, TIME, GET, SET, DEL, PTTL, PEXPIRE, ZADD, ZCARD, ZREM and ZREMRANGEBYSCORE"

# A Redis that restarts from an old snapshot brings back used tokens and deleted results. So each text begins
# with the run id of the Redis process that took it, and each process counts only its own sessions.
_SHARED = """
local record, expiries, run, milliseconds = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function put(text)
  redis.call('SET', record, run .. text, 'PX', milliseconds)
  redis.call('ZADD', expiries, now + milliseconds, record)
  redis.call('PEXPIRE', expiries, math.max(milliseconds, redis.call('PTTL', expiries)))
end
local function has_room(capacity)
  -- This fails on a replica, or when memory is full. Redis tests its memory only at a script's first write.
  redis.call('SET', record, '', 'PX', 1)
  redis.call('ZREMRANGEBYSCORE', expiries, '-inf', now)
  return redis.call('ZCARD', expiries) < tonumber(capacity)
end
"""
_ADD = """
if not has_room(ARGV[4]) then return 0 end
put(ARGV[3])
return 1
"""
_HAS_ROOM = "return has_room(ARGV[3]) and 1 or 0"
_GET = """
local held = redis.call('GET', record)
if not held or string.sub(held, 1, #run) ~= run then return {} end
return {string.sub(held, #run + 1), redis.call('PTTL', record)}
"""
_SWAP = """
if redis.call('GET', record) ~= run .. ARGV[3] then return 0 end
if ARGV[4] == '' then
  redis.call('DEL', record)
  redis.call('ZREM', expiries, record)
else
  put(ARGV[4])
end
return 1
"""


class RedisStore:
    """No message quotes the URL or the client's own errors: a mistyped URL can put its password anywhere."""

    def __init__(self, url: str, metrics: Metrics) -> None:
        self._metrics, self._run_id = metrics, _NO_RUN_ID
        self._last_fault: str | None = None
        try:
            self._client = _client(url)
            self._probe()
        except ValueError, TypeError:
            raise UsageError(
                "the Redis URL is not like redis://:PASSWORD@HOST:6379/0, rediss://… or unix:///PATH; "
                "percent-encode the password"
            ) from None
        except redis.RedisError as error:
            raise IadgError(_advice(error)) from None
        if self._run_id == _NO_RUN_ID:
            logging.getLogger(__name__).warning(
                "this Redis gives no run_id, so a restore would revive used tokens; turn its persistence off"
            )

    async def add(self, name: str, text: str, seconds: float, capacity: int) -> bool:
        return bool(await self._call(_ADD, name, seconds, text, capacity))

    async def has_room(self, capacity: int) -> bool:
        return bool(await self._call(_HAS_ROOM, "probe", 0, capacity))

    async def get(self, name: str) -> Stored | None:
        found = await self._call(_GET, name, 0)
        return Stored(found[0], found[1] / 1000) if found else None

    async def swap(self, name: str, old: str, new: str | None, seconds: float) -> bool:
        return bool(await self._call(_SWAP, name, seconds, old, new or ""))

    def _probe(self) -> None:
        """Takes a record through its whole life, so that a missing right shows at the start."""
        name = f"probe-{secrets.token_hex(8)}"
        self._client.time()  # Redis 7.0 does not name a command that it refuses inside a script
        self._evaluate(_GET, name, 0)  # learns the run id
        self._evaluate(_ADD, name, 10, "probe", 2**31)
        self._evaluate(_SWAP, name, 0, "probe", "")

    async def _call(self, script: str, name: str, seconds: float, *arguments: str | int) -> Any:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):  # counts the wait for a thread too
                answer = await asyncio.to_thread(self._evaluate, script, name, seconds, *arguments)
        except (redis.RedisError, TimeoutError) as error:
            self._note_fault(error)
            raise SessionError("store_unavailable") from None
        if self._last_fault and script != _GET:  # a replica can still be read
            self._last_fault = None
            log_event("store_recovered")
        return answer

    def _evaluate(self, script: str, name: str, seconds: float, *arguments: str | int) -> Any:
        """Redis Cloud allows no INFO inside a script, so it follows the script on the same connection.

        If it shows another process than was expected, whatever the script did is void, and it runs again.
        """
        milliseconds = max(math.ceil(seconds * 1000), 1)
        for _ in range(2):
            expected, pipeline = self._run_id, self._client.pipeline(transaction=False)
            keys = f"iadg:session:{name}", f"iadg:expiries:{expected}"
            pipeline.eval(_SHARED + script, 2, *keys, expected, milliseconds, *arguments).info("server")
            answer, info = pipeline.execute(raise_on_error=False)
            for reply in (answer, info):
                if isinstance(reply, Exception):
                    raise reply
            actual = found[1] if (found := re.search(r"^run_id:(\w+)", info, re.MULTILINE)) else _NO_RUN_ID
            if actual == expected:
                return answer
            self._run_id = actual
        raise redis.ResponseError("cluster")  # only several processes behind one address answer like this

    def _note_fault(self, error: Exception) -> None:
        """An outage is logged once, however many requests meet it."""
        if isinstance(error, exceptions.ReadOnlyError):
            # After a failover, a new connection may reach the new primary.
            self._client.connection_pool.disconnect(inuse_connections=False)
        if (advice := _advice(error)) != self._last_fault:
            log_fault(self._metrics, "store_unavailable", advice)
        self._last_fault = advice


def _client(url: str) -> redis.Redis:
    # redis-py would take any other path for database 0.
    if (parts := urlsplit(url)).scheme != "unix" and not re.fullmatch(r"/?\d*/?", parts.path):
        raise ValueError
    client = redis.Redis.from_url(
        url,
        decode_responses=True,
        socket_timeout=_TIMEOUT_SECONDS,
        socket_connect_timeout=_TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 0),  # the caller knows whether a write can be repeated
    )
    client.set_response_callback("INFO", lambda text, **_: str(text))  # a run id can look like a number
    return client


def _advice(error: Exception) -> str:
    words = str(error).lower()
    if isinstance(error, redis.AuthenticationError):
        return "Redis refused the user name or password in its URL"
    if not isinstance(error, redis.ResponseError):
        return "cannot reach Redis; check its URL, and that it is running"
    if isinstance(error, exceptions.ReadOnlyError) or "read only replica" in words:
        return "this Redis is a read-only replica; give the primary's URL"
    if "db index" in words or "'select'" in words or "select is not allowed" in words:
        return "Redis has no database of the number in its URL, or may not select it; try database 0"
    if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in words:
        return "Redis is out of memory"
    if "misconf" in words:
        return "Redis refuses writes because it cannot save to its disk"
    if isinstance(error, exceptions.ClusterError | exceptions.AskError) or re.search("cluster|slot", words):
        return "this Redis is clustered, which is not supported; use a database of one shard"
    named = re.search(r"(?:run the|unknown command) ['`](\w+)", words)
    refused = (
        named[1].upper() if named and named[1].upper() in re.findall("[A-Z]+", _COMMANDS) else "a command"
    )
    return f"Redis refused {refused}; its user needs {_COMMANDS}, on the keys iadg:*"
