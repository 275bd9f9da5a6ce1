"""The changes of verdict in a feed, as they happen."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from iadg.errors import IadgError
from iadg.inference.stream.stream import Person, Stream
from iadg.inference.temporal.clock import STALL_SECONDS
from iadg.media import Frame
from iadg.media.live.feeds import Silence

# A face that the detector misses for a moment has not left.
_LEFT_SECONDS = 0.5


@dataclass(frozen=True)
class Change:
    seconds: float
    event: Literal["entered", "changed", "stalled", "left"]
    person: Person

    def to_dict(self) -> dict[str, Any]:
        return {"seconds": round(self.seconds, 3), "event": self.event, **self.person.to_dict()}


def changes(stream: Stream, feed: Iterable[Frame | Silence], seconds: float = math.inf) -> Iterator[Change]:
    """The changes in a feed's first `seconds`. After each, the last verdict given for every id is still true.

    If the feed raises, whoever was live is first told as `stalled`. If it is silent when the time is up,
    `live` is not left standing until another frame has shown that the camera still runs.
    """
    told: dict[int, tuple[Person, float]] = {}
    now = latest = 0.0

    def stalled() -> Iterator[Change]:
        stream.stall()
        for person, seen in [pair for pair in told.values() if pair[0]]:
            told[person.id] = replace(person, verdict="undecided"), seen
            yield Change(now, "stalled", told[person.id][0])

    def seen_in(frame: Frame) -> Iterator[Change]:
        people = {person.id: person for person in stream.update(frame.pixels, now)}
        # A newcomer may stand where someone was, who must not seem to be there still.
        patience = 0 if people.keys() - told.keys() else _LEFT_SECONDS
        for person, seen in list(told.values()):
            if person.id not in people and now - seen >= patience:
                del told[person.id]
                yield Change(now, "left", replace(person, verdict="undecided"))
        for person in people.values():
            before, _ = told.get(person.id, (None, None))
            told[person.id] = person, now
            if before is None or before.verdict != person.verdict:
                yield Change(now, "entered" if before is None else "changed", person)
        if stream.error:
            raise IadgError(stream.error)

    try:
        for item in feed:
            now = item.seconds
            if isinstance(item, Silence):
                if now - latest >= STALL_SECONDS:
                    yield from stalled()
                if now >= seconds and not any(person for person, _ in told.values()):
                    return
            elif now >= seconds:
                yield from stalled() if now - latest >= STALL_SECONDS else ()
                return
            else:
                latest = now
                yield from seen_in(item)
    except Exception:
        yield from stalled()
        raise
