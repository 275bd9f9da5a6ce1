"""A check whose result is scripted, and a client's side of the server's sockets."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import replace

import pytest
from websockets.exceptions import ConnectionClosed

from iadg.faces import Box
from iadg.inference import Face, Step


class BriefCheck:
    """Ends at its model's `last_frame`, so that whatever else comes of a session is the server's doing."""

    light_response, steps = None, ()

    def __init__(self, model, prompts):
        self.model, self.times = model, []
        self.prompts = ("turn_left", "turn_right") if prompts is None else prompts

    def update(self, frame, seconds):
        self.times.append(seconds)
        self.model.frame_gate.wait(30)
        if self.model.fault:
            raise self.model.fault
        if len(self.times) < self.model.last_frame:
            return Step("turn_left", self.model.hints, self.model.progress, light=self.model.light)
        result = replace(self.model.failure(""), verdict=self.model.verdict, score=0.9)
        if result.verdict == "live":
            result = replace(result, faces=(Face(Box(10, 5, 30, 30), 0.9, "live"),), best_frame=frame)
        return Step(None, (), 1, result)

    def report_delay(self, seconds):
        self.model.delays.append(seconds)

    def expire(self):
        return Step(None, (), 1, replace(self.model.failure("time ran out"), verdict="no_face"))


def with_brief_checks(model, last_frame=3, verdict="live", hints=("too_far",)):
    model.frame_gate, model.fault = threading.Event(), None
    model.last_frame, model.verdict, model.hints = last_frame, verdict, hints
    model.progress, model.light, model.delays = 0.25, None, []
    model.frame_gate.set()
    model.check = lambda prompts, seconds, light: BriefCheck(model, prompts)
    return model


def answer(link):
    return json.loads(link.recv(20))


def exchange(link, frame):
    with suppress(ConnectionClosed):  # the server may have sent its last word already
        link.send(frame)
    return answer(link)


def ending_on(link):
    while (message := answer(link))["type"] != "error":
        assert message["type"] != "done"
    return message["code"]


def end_of(client, session):
    for _ in range(2000):
        if (state := client.get(f"/v1/sessions/{session['id']}").json())["verdict"]:
            return state
        time.sleep(0.01)
    pytest.fail("the session never ended")


def failure_of(client, session):
    state = end_of(client, session)
    assert (state["status"], state["verdict"], state["best_frame"]) == ("failed", "error", None)
    assert state["reason"]
    return state["code"]


def metric(client, name):
    return float(re.search(f"^{re.escape(name)} (.+)", client.get("/metrics").text, re.MULTILINE)[1])


def logged(caplog, event):
    lines = [json.loads(record.getMessage()) for record in caplog.records if record.name == "iadg.events"]
    return [line for line in lines if line["event"] == event]
