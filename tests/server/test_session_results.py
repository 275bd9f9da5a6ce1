"""What the backend can ask of a session, what its result holds, and how its end is logged and counted."""

import base64
import io
from datetime import UTC, datetime, timedelta

import made_heads
import numpy as np
import pytest
from PIL import Image
from scripted_checks import end_of, ending_on, exchange, logged, metric, with_brief_checks

from iadg.server.sessions.check import SessionCheck
from iadg.server.sessions.reports import reason_label
from iadg.server.sessions.schema import CheckOptions
from iadg.server.sockets.connection import ReceivedFrame


def picture(text):
    return Image.open(io.BytesIO(base64.b64decode(text)))


def test_a_result_and_its_log_line(start, model, begin, frame, caplog, until):
    caplog.set_level("INFO", "iadg")
    with_brief_checks(model)
    client, reference, before = start(api_key="s3cret"), 'order "7"\n\x1b[2J é', datetime.now(UTC)
    client.headers = {"Authorization": "Bearer s3cret"}
    session, link = begin(client, turns=5, reference=reference, keep_frames=True)
    steps = [exchange(link, frame) for _ in range(3)]
    assert 45 < steps[0]["seconds_left"] <= 55

    result = end_of(client, session)
    assert (result["reference"], result["box"], result["frames"]) == (reference, [10, 5, 30, 30], [])
    assert len(result["prompts"]) == 5
    opened, started, ended, expires = (
        datetime.fromisoformat(result[f"{name}_at"]) for name in ("opened", "started", "ended", "expires")
    )
    assert before < opened < started < ended < datetime.now(UTC)
    assert expires - ended == timedelta(seconds=300)

    (line,) = logged(caplog, "session_ended")
    assert (line["verdict"], line["reason"], line["reference"]) == ("live", "passed", reference)
    text = "".join(record.getMessage() for record in caplog.records if record.name.startswith("iadg"))
    assert text.isprintable()
    assert not any(part in text for part in (session["id"], session["token"], "s3cret", "/9j/"))
    assert metric(client, 'iadg_sessions_ended_total{reason="passed",verdict="live"}') == 1
    assert [metric(client, f'iadg_score_bucket{{kind="check",le="{le}"}}') for le in (0.85, 0.9)] == [0, 1]


def test_the_number_of_turns(model):
    for turns in (0, 1, 2, 3, 16):
        prompts = SessionCheck(model, CheckOptions(turns=turns), 30).outcome("stalled").prompts
        assert (len(prompts), len(set(prompts))) == (turns, min(turns, 2))


@pytest.mark.parametrize(("keep", "last_frame"), [(True, 21), (True, 99), (False, 21)])
def test_frames_of_a_failed_check_are_kept_on_request(start, model, begin, encode, keep, last_frame):
    with_brief_checks(model, last_frame, "spoof")
    session, link = begin(client := start(), keep_frames=keep)
    for number in range(21):
        exchange(link, encode(np.full((24, 1280, 3), 10 * number), "JPEG", comment=b"a-note"))
    link.close()
    result = end_of(client, session)
    assert result["verdict"] == ("spoof" if last_frame == 21 else "error")
    kept = [picture(each["jpeg"]) for each in result["frames"]]
    assert [round(np.mean(each) / 10) for each in kept] == ([0, 8, 12, 20] if keep else [])
    assert all(each.size == (640, 12) and "comment" not in each.info for each in kept)


def test_deleting_ends_a_check_and_voids_a_token(start, begin, dial, caplog):
    caplog.set_level("INFO", "iadg")
    client = start()
    (running, link), waiting = begin(client), client.post("/v1/sessions").json()
    for session in (waiting, running):
        assert client.delete(f"/v1/sessions/{session['id']}").status_code == 204
    assert ending_on(link) == "session_lost"
    assert ending_on(dial(client, token=waiting["token"])) == "token_invalid"
    assert [line["reason"] for line in logged(caplog, "session_ended")] == ["session_deleted", "session_lost"]


class Playback:
    """Stands in for a socket, so that a real check runs by a recording's clock."""

    def __init__(self, frames):
        self.frames, self.seconds = iter(frames), 0

    async def next_frame(self):
        self.pixels, self.seconds = next(self.frames)
        return ReceivedFrame(b"", self.seconds, 0, 0)

    async def judge(self, frame, update):
        return update(self.pixels, frame.seconds)

    async def send(self, kind, **fields):
        pass


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    ("made", "then", "label", "passed"),
    [
        (["turn_left", "turn_right"], "rests", "passed", [True, True, True, True]),
        (["turn_left"], "rests", "timed_out", [True, True, False, False]),
        (["turn_left"], "leaves", "face_lost", [True, True, False, False]),
        (["turn_right"], "rests", "wrong_turn", [True, False, False, False]),
    ],
)
async def test_the_steps_and_the_reason_of_real_checks(model, monkeypatch, made, then, label, passed):
    monkeypatch.setattr("iadg.server.sessions.check.draw_prompts", lambda _: ("turn_left", "turn_right"))
    frames = list(made_heads.turning(made))
    for seconds in np.arange(frames[-1][1] + 0.25, 10, 0.25).tolist():
        pixels = made_heads.head(0, seconds)
        frames.append((pixels if then == "rests" else np.full_like(pixels, 128), seconds))
    check = SessionCheck(model, CheckOptions(turns=2, light=False), 8)
    result = await check.run(Playback(frames))
    outcome = check.outcome(result)
    assert (reason_label(result), [step.passed for step in outcome.steps]) == (label, passed)
    assert [step.name for step in outcome.steps] == ["face", "turn_left", "turn_right", "liveness"]
    if label == "passed":
        best = np.asarray(picture(outcome.best_frame))
        assert outcome.box == pytest.approx(model.predict(best).faces[0].box, abs=8)
