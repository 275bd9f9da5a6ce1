"""The changes of verdict in a feed, as they happen."""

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


def changes(stream: Stream, feed: Iterable[Frame | Silence]) -> Iterator[Change]:
    """After each, the last verdict given for every id is still true."""
    told: dict[int, tuple[Person, float]] = {}
    latest = 0.0
    for item in feed:
        now = item.seconds
        if isinstance(item, Silence):
            if now - latest >= STALL_SECONDS:
                stream.stall()
                for person, seen in [pair for pair in told.values() if pair[0]]:
                    told[person.id] = replace(person, verdict="undecided"), seen
                    yield Change(now, "stalled", told[person.id][0])
            continue

        people, latest = {person.id: person for person in stream.update(item.pixels, now)}, now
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
