"""The light challenge in a session."""

import time

import pytest
from lit_checks import RATE, Visitor
from scripted_checks import end_of, exchange, with_brief_checks

from iadg.server.sessions.check import SessionCheck
from iadg.server.sessions.reports import reason_label
from iadg.server.sessions.schema import CheckOptions
from iadg.server.sockets.connection import ReceivedFrame


def test_light_is_on_unless_the_backend_turns_it_off(client):
    for options, expected in [({}, True), ({"passive": True}, True), ({"light": False}, False)]:
        session = client.post("/v1/sessions", json=options).json()
        assert client.get(f"/v1/sessions/{session['id']}").json()["light"] is expected
    assert [client.post("/v1/sessions", json={"light": bad}).status_code for bad in (0, None)] == [422, 422]


class SlowServer:
    """Stands in for a socket whose answers leave 0.3 s after their frames came, by a simulated clock."""

    def __init__(self, visitor):
        self.visitor, self.seconds, self.sent = visitor, 0, []

    async def next_frame(self):
        return ReceivedFrame(b"", len(self.sent) / RATE, len(self.sent) + 1, 0)

    async def judge(self, frame, update):
        self.seconds = frame.seconds + 0.3
        return update(self.visitor.frame(frame.seconds), frame.seconds)

    async def send(self, kind, **step):
        self.sent.append(step)
        self.visitor.see(step["prompt"], step["light"], self.seconds)


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    ("lighting", "seconds", "label"),
    [
        ({"lag": 0.7}, 30, "passed"),
        ({"surface": "glass"}, 30, "flat_light"),
        ({"swing": 0}, 2.5, "light_not_seen"),
    ],
)
async def test_the_servers_own_lag_does_not_count_and_the_result_names_the_step(
    model, lighting, seconds, label
):
    check = SessionCheck(model, CheckOptions(turns=0), seconds)
    result = await check.run(server := SlowServer(Visitor(**lighting)))
    outcome, is_live = check.outcome(result), label == "passed"
    assert reason_label(result) == label
    assert {step.name: step.passed for step in outcome.steps} == {
        "face": True,
        "light": is_live,
        "liveness": is_live,
    }
    if is_live:
        assert outcome.light_response.lag == pytest.approx(0.7, abs=0.11)
    if label == "light_not_seen":
        assert (server.sent[-1]["hints"], server.sent[-1]["light"]) == (("light_not_seen",), None)


def test_a_step_has_the_colour_and_the_check_learns_how_late_it_left(start, model, begin, frame):
    with_brief_checks(model).light = (0, 255, 255)
    _, link = begin(start())
    model.frame_gate.wait = lambda _: time.sleep(0.2)
    assert exchange(link, frame)["light"] == [0, 255, 255]
    assert model.delays[0] >= 0.2


@pytest.mark.manual
@pytest.mark.parametrize(("swing", "verdict"), [(0.05, "live"), (0, "no_face")])
def test_pieces_of_a_recording_make_the_turns_but_not_the_light(start, begin, encode, swing, verdict):
    session, link = begin(client := start())
    visitor, began = Visitor(swing=swing), time.monotonic()
    while (step := exchange(link, encode(visitor.frame(time.monotonic() - began), "JPEG")))["type"] == "step":
        visitor.see(step["prompt"], step["light"], time.monotonic() - began)
        time.sleep(0.07)
    result, is_lit = end_of(client, session), swing > 0
    assert (result["verdict"], result["hints"]) == (verdict, [] if is_lit else ["light_not_seen"])
    assert [step["passed"] for step in result["steps"]] == [True] * 4 + [is_lit] * 2
