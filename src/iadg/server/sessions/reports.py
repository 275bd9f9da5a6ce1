"""The end of a session, in the log and in the metrics."""

from iadg.inference import Result
from iadg.inference.check.phases import FLAT_LIGHT, WRONG_WAY
from iadg.server.logs import log_event
from iadg.server.metrics import Metrics
from iadg.server.sessions.schema import SessionState


def reason_label(result: Result) -> str:
    """One of a few fixed names for why a check ended. The result's own reason is free text."""
    reason = result.reason or ""
    match result.verdict:
        case "live":
            return "passed"
        case "spoof" if "frozen" in result.hints:
            return "frozen"
        case "spoof" if reason == FLAT_LIGHT:
            return "flat_light"
        case "spoof":
            return "wrong_turn" if reason == WRONG_WAY else "low_score"
        case "no_face" if "light_not_seen" in result.hints:
            return "light_not_seen"
        case "no_face":
            return "timed_out" if reason.startswith("time ran out") else "face_lost"
    return "server_fault"


def report_end(metrics: Metrics, state: SessionState, label: str) -> None:
    metrics.sessions_ended.labels(state.verdict, label).inc()
    if state.score is not None:
        metrics.scores.labels("check").observe(state.score)
    duration = state.ended_at - state.started_at if state.started_at and state.ended_at else None
    log_event(
        "session_ended",
        reference=state.reference,
        status=state.status,
        verdict=state.verdict,
        reason=label,
        detail=state.reason,
        score=state.score,
        hints=state.hints,
        steps_passed=[step.name for step in state.steps if step.passed],
        seconds=None if duration is None else round(duration.total_seconds(), 2),
        model=state.model,
    )
