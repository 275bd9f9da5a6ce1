"""One line of JSON for each session's end and each fault. No line holds a picture, id, token or key."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from iadg.server.metrics import Metrics

_events = logging.getLogger("iadg.events")


def log_event(event: str, level: int = logging.INFO, **fields: object) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = {"time": time, "level": logging.getLevelName(level).lower(), "event": event, **fields}
    _events.log(level, "%s", json.dumps(line))


def log_fault(metrics: Metrics, code: str, cause: Exception | str) -> None:
    """Gives an exception's type and place, but not its message, which could quote what a client sent."""
    metrics.faults.labels(code).inc()
    if isinstance(cause, str):
        log_event("fault", logging.ERROR, code=code, cause=cause)
        return
    frames = traceback.extract_tb(cause.__traceback__)
    places = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log_event("fault", logging.ERROR, code=code, cause=type(cause).__name__, traceback=places)


@contextmanager
def events_to_stderr() -> Iterator[None]:
    """Writes the lines bare, since the command's own handler would put a prefix before the JSON."""
    handler = logging.StreamHandler()
    _events.addHandler(handler)
    _events.setLevel(logging.INFO)
    _events.propagate = False
    try:
        yield
    finally:
        _events.removeHandler(handler)
        _events.setLevel(logging.NOTSET)
        _events.propagate = True
