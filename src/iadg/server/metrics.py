"""Prometheus metrics. No label takes its value from a client."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SCORE_BUCKETS = [twentieths / 20 for twentieths in range(1, 21)]


class Metrics:
    def __init__(self, queue_depth: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("iadg_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("iadg_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.verdicts = Counter("iadg_verdicts", "Uploads judged.", ["verdict"], registry=registry)
        depth = Gauge("iadg_queue_depth", "Requests uploading, waiting or being judged.", registry=registry)
        depth.set_function(queue_depth)
        self.sessions_opened = Counter("iadg_sessions_opened", "Sessions opened.", registry=registry)
        self.checks = Counter("iadg_checks", "Guided checks ended.", ["verdict"], registry=registry)
        self.sessions_ended = Counter(
            "iadg_sessions_ended", "Sessions ended.", ["verdict", "reason"], registry=registry
        )
        self.scores = Histogram(
            "iadg_score", "Scores of checks and uploads.", ["kind"], buckets=_SCORE_BUCKETS, registry=registry
        )
        self.faults = Counter(
            "iadg_faults", "Faults in the server or its store.", ["code"], registry=registry
        )
        self.capacity = Gauge(
            "iadg_socket_capacity", "Checks and streams that the server can keep up with.", registry=registry
        )
        self.sockets = Gauge("iadg_sockets", "Checks and streams under way.", ["kind"], registry=registry)
        self.sockets_closed = Counter(
            "iadg_sockets_closed", "WebSockets closed.", ["route", "code"], registry=registry
        )
        self.frames = Counter("iadg_frames", "Frames from WebSockets.", ["fate"], registry=registry)
        for verdict in ("live", "spoof", "no_face"):
            self.verdicts.labels(verdict)
            self.checks.labels(verdict)
        for code in ("server_fault", "store_unavailable"):
            self.faults.labels(code)
        for fate in ("judged", "dropped"):
            self.frames.labels(fate)
