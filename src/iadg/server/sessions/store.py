"""Where sessions are kept: texts that expire, and that change only from a known value."""

import asyncio
from typing import NamedTuple, Protocol


class Stored(NamedTuple):
    text: str
    seconds_left: float


class Store(Protocol):
    """Each call is atomic, and raises SessionError("store_unavailable") if the store fails."""

    async def add(self, name: str, text: str, seconds: float, capacity: int) -> bool:
        """False if the store already holds `capacity` texts."""

    async def has_room(self, capacity: int) -> bool:
        """Whether `add` would succeed now."""

    async def get(self, name: str) -> Stored | None: ...

    async def swap(self, name: str, old: str, new: str | None, seconds: float) -> bool:
        """Replaces `old`, or with None removes it. False if the store holds anything else by now."""


class MemoryStore:
    """Used from the event loop alone, so it needs no lock."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[str, asyncio.TimerHandle]] = {}

    async def add(self, name: str, text: str, seconds: float, capacity: int) -> bool:
        if has_room := await self.has_room(capacity):
            self._put(name, text, seconds)
        return has_room

    async def has_room(self, capacity: int) -> bool:
        return len(self._held) < capacity

    async def get(self, name: str) -> Stored | None:
        if name not in self._held:
            return None
        text, expiry = self._held[name]
        return Stored(text, expiry.when() - asyncio.get_running_loop().time())

    async def swap(self, name: str, old: str, new: str | None, seconds: float) -> bool:
        if name not in self._held or self._held[name][0] != old:
            return False
        self._held.pop(name)[1].cancel()
        if new is not None:
            self._put(name, new, seconds)
        return True

    def _put(self, name: str, text: str, seconds: float) -> None:
        self._held[name] = text, asyncio.get_running_loop().call_later(seconds, self._held.pop, name)
