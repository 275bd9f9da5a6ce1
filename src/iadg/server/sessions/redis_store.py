"""The store that several servers share."""

import asyncio
import math
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from iadg.errors import IadgError, UsageError
from iadg.server.endings import Ending
from iadg.server.sessions.store import Stored

_PATIENCE_SECONDS = 2
_EXPIRIES = "iadg:expiries"

# A Redis that restarts from an old snapshot brings back used tokens and results that were read. So each
# text begins with the id of the Redis process that took it, and counts only in that process.
_SHARED = """
local record, expiries, milliseconds = KEYS[1], KEYS[2], ARGV[1]
local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function put(text)
  redis.call('SET', record, run .. text, 'PX', milliseconds)
  redis.call('ZADD', expiries, now + milliseconds, record)
  redis.call('PEXPIRE', expiries, math.max(milliseconds, redis.call('PTTL', expiries)))
end
"""
_ADD = """
redis.call('ZREMRANGEBYSCORE', expiries, '-inf', now)
if redis.call('ZCARD', expiries) >= tonumber(ARGV[3]) then return 0 end
put(ARGV[2])
return 1
"""
_GET = """
local held = redis.call('GET', record)
if not held or string.sub(held, 1, #run) ~= run then return {} end
return {string.sub(held, #run + 1), redis.call('PTTL', record)}
"""
_SWAP = """
if redis.call('GET', record) ~= run .. ARGV[2] then return 0 end
if ARGV[3] == '' then
  redis.call('DEL', record)
  redis.call('ZREM', expiries, record)
else
  put(ARGV[3])
end
return 1
"""


class RedisStore:
    """No message quotes the URL or the client's own errors: a mistyped URL can put its password anywhere."""

    def __init__(self, url: str) -> None:
        try:
            client = redis.Redis.from_url(
                url,
                decode_responses=True,
                socket_timeout=_PATIENCE_SECONDS,
                socket_connect_timeout=_PATIENCE_SECONDS,
                retry=Retry(NoBackoff(), 0),  # a swap whose answer was lost must not be made twice
            )
            self._add, self._get, self._swap = (
                client.register_script(_SHARED + script) for script in (_ADD, _GET, _SWAP)
            )
            self._get([_key("none"), _EXPIRIES])
        except ValueError, TypeError:
            raise UsageError(
                "the Redis URL is not like redis://:PASSWORD@HOST:6379/0, rediss://… or unix:///PATH; "
                "percent-encode the password"
            ) from None
        except redis.AuthenticationError:
            raise IadgError("Redis refused the user name or password in its URL") from None
        except redis.ResponseError:
            raise IadgError("Redis refused a command; its user must be allowed scripts and INFO") from None
        except redis.RedisError:
            raise IadgError("cannot reach Redis; check its URL, and that it is running") from None

    async def add(self, name: str, text: str, seconds: float, capacity: int) -> bool:
        return bool(await _run(self._add, name, seconds, text, capacity))

    async def get(self, name: str) -> Stored | None:
        found = await _run(self._get, name, 0)
        return Stored(found[0], found[1] / 1000) if found else None

    async def swap(self, name: str, old: str, new: str | None, seconds: float) -> bool:
        return bool(await _run(self._swap, name, seconds, old, new or ""))


def _key(name: str) -> str:
    return f"iadg:session:{name}"


async def _run(script: Script, name: str, seconds: float, *arguments: str | int) -> Any:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):  # counts the wait for a thread too
            keys, milliseconds = [_key(name), _EXPIRIES], math.ceil(seconds * 1000)
            return await asyncio.to_thread(script, keys, [milliseconds, *arguments])
    except redis.RedisError, TimeoutError:
        raise Ending("store_unavailable") from None
