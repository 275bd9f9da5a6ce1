"""Sessions and streams over real sockets."""

import base64
import gc
import io
import re
import socket
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import made_heads
import numpy as np
import pytest
from PIL import Image
from scripted_checks import (
    BriefCheck,
    answer,
    end_of,
    ending_on,
    exchange,
    failure_of,
    logged,
    metric,
    with_brief_checks,
)
from starlette.datastructures import Headers
from websockets import ConnectionClosed

import iadg
from iadg.errors import UsageError
from iadg.parallel import usable_cores
from iadg.server.app import create_app
from iadg.server.origins import Origins
from iadg.server.sessions import lifecycle

KEY = {"Authorization": "Bearer s3cret"}


@pytest.fixture(scope="module")
def brief(tiny_model):
    model = with_brief_checks(iadg.Model(tiny_model))
    model.gate = model.frame_gate
    return model


@pytest.fixture(scope="module")
def backend(serve, brief):
    with serve(
        brief, "s3cret", ["HTTPS://Shop.example:443/"], frame_megabytes=1, frame_megapixels=1
    ) as client:
        client.headers = KEY
        yield client


def test_the_browser_gets_steps_and_the_backend_the_result(backend, dial, frame):
    opened = backend.post("/v1/sessions")
    session, path = opened.json(), f"/v1/sessions/{opened.json()['id']}"
    assert (opened.status_code, session["expires_in"]) == (201, 180)
    assert [backend.get(path).json()["status"] for _ in range(2)] == ["waiting"] * 2
    link = dial(backend, origin="https://shop.example", token=session["token"])
    assert answer(link) == {"type": "ready", "frame_rate": 30, "frame_pixels": 1_000_000, "light": True}
    for number in (1, 2):
        step = exchange(link, frame)
        assert 35 < step.pop("seconds_left") <= 45
        told = {"prompt": "turn_left", "hints": ["too_far"], "light": None, "progress": 0.25}
        assert step == {"type": "step", "frame": number, **told}
    assert (backend.get(path).json()["status"], backend.get(path).json()["verdict"]) == ("running", None)
    assert exchange(link, frame) == {"type": "done"}
    assert list(link) == []

    assert ending_on(dial(backend, token=session["token"])) == "token_used"
    result = backend.get(path).json()
    assert (result["status"], result["verdict"], result["score"]) == ("done", "live", 0.9)
    assert result["prompts"] == ["turn_left", "turn_right"]
    assert Image.open(io.BytesIO(base64.b64decode(result["best_frame"]))).size == (64, 48)
    assert backend.get(path).json() == result
    assert [backend.delete(path).status_code for _ in range(2)] == [204, 404]
    assert (backend.get(path).status_code, backend.get(path).json()["verdict"]) == (404, "error")
    assert metric(backend, 'iadg_checks_total{verdict="live"}') >= 1


def test_a_real_passive_check_and_its_time_limit(start, begin, encode):
    client = start()
    session, link = begin(client, passive=True, light=False)
    began, prompts = time.monotonic(), set()
    while (step := exchange(link, encode(made_heads.head(0, time.monotonic() - began), "JPEG")))[
        "type"
    ] == "step":
        prompts.add(step["prompt"])
        time.sleep(0.1)
    result = end_of(client, session)
    assert (result["verdict"], result["passive"], result["prompts"], prompts) == ("live", True, [], {None})
    best = np.asarray(Image.open(io.BytesIO(base64.b64decode(result["best_frame"]))), int)
    assert np.abs(best - made_heads.head()).mean() < 20

    client = start(check_seconds=0.05)
    session, link = begin(client)
    assert answer(link) == {"type": "done"}
    result = end_of(client, session)
    assert (result["verdict"], result["reason"][:12]) == ("no_face", "time ran out")
    assert set(result["prompts"]) == {"turn_left", "turn_right"}


def test_a_stream_follows_people_until_the_model_fails(start, model, dial, photo):
    link = dial(start(api_key="s3cret"), "/v1/stream", key="s3cret")
    assert answer(link)["type"] == "ready"
    seen = exchange(link, photo)
    assert (seen["frame"], seen["width"], [person["verdict"] for person in seen["people"]]) == (
        1,
        512,
        ["undecided"],
    )
    model.score_crops = lambda crops: np.full(len(crops), np.nan)
    time.sleep(0.5)
    assert exchange(link, photo)["code"] == "server_fault"


def test_the_command_refuses_unsafe_settings(run_cli, tiny_model, monkeypatch):
    monkeypatch.delenv("IADG_API_KEY", raising=False)
    monkeypatch.setenv("IADG_REDIS_URL", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = ["serve", "--model", tiny_model, "--port", taken.getsockname()[1]]
        for options, cause in [([], "Redis URL"), (["--allow-origin", "https://shop.example"], "API key")]:
            result = run_cli(*command, *options)
            assert (result.exit_code, cause in result.stderr) == (2, True)


def test_a_token_opens_nothing_else(backend, dial):
    session = backend.post("/v1/sessions").json()
    token = {"Authorization": f"Bearer {session['token']}"}
    for path in (f"/v1/sessions/{session['id']}", "/v1/info", "/metrics"):
        assert backend.get(path, headers=token).status_code == 401
    for path in ("/v1/sessions", "/v1/predict"):
        assert backend.post(path, headers=token).status_code == 401
    assert backend.get(f"/v1/sessions/{session['token']}").status_code == 404
    assert ending_on(dial(backend, "/v1/stream", key=session["token"])) == "key_invalid"
    assert ending_on(dial(backend, token="s3cret")) == "token_invalid"


def test_a_refused_greeting_or_origin_does_not_spend_the_token(backend, dial, frame):
    token = backend.post("/v1/sessions").json()["token"]
    for extra in ({"passive": True}, {"prompts": []}):
        assert ending_on(dial(backend, token=token, **extra)) == "bad_greeting"
    for first in (frame, token, "[" * 9999, '{"token": 1}', '{"token": "\\ud800"}'):
        assert exchange(dial(backend), first)["code"] == "bad_greeting"
    assert ending_on(dial(backend, origin="https://other.example", token=token)) == "origin_not_allowed"
    assert answer(dial(backend, token=token))["type"] == "ready"


def test_wrong_options_are_refused(backend):
    for body in ('{"prompts": []}', '{"passive": "no"}', "passive=true", "[]", " " * 5000 + "{}"):
        assert backend.post("/v1/sessions", content=body).status_code == 422
    for name, values in {"turns": (-1, 17, 2.5, True, "3", None), "reference": (7, "x" * 257)}.items():
        for value in values:
            refusal = backend.post("/v1/sessions", json={name: value})
            assert (refusal.status_code, f"`{name}`:" in refusal.json()["reason"]) == (422, True)
    assert backend.post("/v1/sessions?passive=true").status_code == 422


def test_without_a_key_no_other_site_gets_in(client, model, dial):
    assert client.post("/v1/sessions", headers={"Origin": "https://other.example"}).status_code == 403
    assert ending_on(dial(client, "/v1/stream", "https://other.example", face="all")) == "origin_not_allowed"
    assert answer(dial(client, "/v1/stream", str(client.base_url), face="all"))["type"] == "ready"
    with pytest.raises(UsageError, match="needs an API key"):
        create_app(model, origins=["https://shop.example"])


@pytest.mark.parametrize(
    ("origin", "headers", "allowed"),
    [
        ("https://shop.example", {}, True),
        ("http://[::1]:3000", {}, True),
        ("http://shop.example", {}, False),
        ("https://shop.example:8443", {}, False),
        ("https://shop.example.other.example", {}, False),
        ("null", {"host": "null"}, False),
        ("https://ours.example", {"host": "OURS.example:443"}, True),
        (
            "https://ours.example:8443",
            {"host": "127.0.0.1", "x-forwarded-host": "ours.example:8443, b"},
            True,
        ),
        ("https://ours.example", {"host": "127.0.0.1", "sec-fetch-site": "same-origin"}, True),
        ("https://ours.example:8443", {"host": "ours.example", "sec-fetch-site": "same-site"}, False),
    ],
)
def test_origins(origin, headers, allowed):
    origins = Origins(["HTTPS://Shop.example:443/", "http://[::1]:3000"])
    assert origins.allow(Headers({"origin": origin, **headers})) == allowed


@pytest.mark.parametrize(
    "origin", ["*", "https://*.example", "shop.example", "https://shop.example/signup", ""]
)
def test_what_is_no_origin_stops_the_start(origin):
    with pytest.raises(UsageError, match="not an origin"):
        Origins([origin])


def test_a_bad_frame_fails_the_session(backend, begin, frame, encode):
    for bad, code in [
        (b"no picture", "bad_frame"),
        (b"", "bad_frame"),
        ('{"verdict": "live"}', "bad_frame"),
        (frame[:-40], "bad_frame"),
        (encode(np.zeros((9, 9))), "bad_frame"),
        (encode(np.zeros((1000, 1001)), "JPEG"), "frame_too_large"),
    ]:
        session, link = begin(backend)
        assert [exchange(link, each)["type"] for each in (frame, frame, bad)] == ["step", "step", "error"]
        assert failure_of(backend, session) == code


def test_too_many_bytes_are_refused_from_the_messages_header(backend, begin):
    session, link = begin(backend)
    link.socket.sendall(b"\x82\xff" + (1_000_001).to_bytes(8) + b"mask")
    with pytest.raises(ConnectionClosed, match="1009"):
        answer(link)
    assert failure_of(backend, session) == "frame_too_large"


def test_a_slow_server_drops_frames_and_refuses_a_flood(backend, brief, begin, frame, until):
    dropped = 'iadg_frames_total{fate="dropped"}'
    (session, link), before = begin(backend), metric(backend, dropped)
    brief.frame_gate.clear()
    for _ in range(10):
        link.send(frame)
    until(lambda: metric(backend, dropped) >= before + 8)
    brief.frame_gate.set()
    assert 10 in (answer(link)["frame"] for _ in range(2))

    brief.frame_gate.clear()
    with suppress(ConnectionClosed):
        for _ in range(200):
            link.send(frame)
    assert ending_on(link) == failure_of(backend, session) == "too_fast"
    brief.frame_gate.set()


@pytest.mark.parametrize("politely", [True, False])
def test_a_connection_that_drops_during_its_last_frame_fails(backend, brief, begin, frame, politely):
    session, link = begin(backend)
    assert [exchange(link, frame)["type"] for _ in range(2)] == ["step"] * 2
    brief.frame_gate.clear()
    link.send(frame)
    link.close() if politely else link.socket.shutdown(socket.SHUT_RDWR)
    assert failure_of(backend, session) == "disconnected"
    brief.frame_gate.set()


@pytest.mark.parametrize("last", ["frame", "damaged", "text", "close"])
def test_frames_go_with_their_session_and_not_at_a_later_collection(
    backend, brief, begin, frame, until, monkeypatch, last
):
    alive = weakref.WeakSet()
    monkeypatch.setattr(
        brief, "check", lambda prompts, *_: alive.add(made := BriefCheck(brief, prompts)) or made
    )
    gc.disable()
    try:
        session, link = begin(backend)
        assert [exchange(link, frame)["type"] for _ in range(2)] == ["step"] * 2
        assert len(alive) == 1
        link.close() if last == "close" else link.send(
            {"frame": frame, "damaged": frame[:-40]}.get(last, last)
        )
        end_of(backend, session)
        until(lambda: not alive)
    finally:
        gc.enable()


def test_two_browsers_fail_the_session(backend, begin, dial, frame):
    session, first = begin(backend)
    assert [exchange(first, frame)["type"] for _ in range(2)] == ["step"] * 2
    assert ending_on(dial(backend, token=session["token"])) == "token_used"
    first.send(frame)
    assert ending_on(first) == failure_of(backend, session) == "two_browsers"


def test_a_fault_fails_the_session_and_its_log_quotes_nothing(
    backend, brief, begin, frame, caplog, monkeypatch
):
    monkeypatch.setattr(brief, "fault", RuntimeError("Jane" + " Doe"))
    session, link = begin(backend)
    assert exchange(link, frame)["code"] == failure_of(backend, session) == "server_fault"
    assert "RuntimeError" in caplog.text
    assert not any(secret in caplog.text for secret in ("Jane Doe", session["token"], session["id"]))


def test_limits_on_sessions_and_sockets(start, begin, dial):
    client = start(sessions=2, checks=1, streams=1, silent_sockets=2)
    (running, link), waiting = begin(client), client.post("/v1/sessions").json()
    refusal = client.post("/v1/sessions")
    assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
    assert client.get("/readyz").status_code == 503
    assert ending_on(dial(client, token=waiting["token"])) == "busy"
    streams = [answer(dial(client, "/v1/stream", face="all")) for _ in range(2)]
    assert [message.get("code") for message in streams] == [None, "busy"]

    link.close()
    assert failure_of(client, running) == "disconnected"
    silent = [dial(client) for _ in range(3)]
    assert ending_on(silent[0]) == "busy"
    assert answer(dial(client, token=waiting["token"]))["type"] == "ready"


def test_limits_on_time(start, begin, dial):
    client = start(greeting_seconds=0.5, stall_seconds=0.2, token_seconds=0.5)
    late, (stalled, link) = client.post("/v1/sessions").json(), begin(client)
    assert ending_on(dial(client)) == "no_greeting"
    assert ending_on(link) == failure_of(client, stalled) == "stalled"
    assert ending_on(dial(client, token=late["token"])) == failure_of(client, late) == "token_expired"


def test_uploads_do_not_hold_up_a_check(start, model, begin, frame, photo, until):
    client = start()
    with_brief_checks(model).gate.clear()
    with ThreadPoolExecutor(usable_cores()) as pool:
        for _ in range(usable_cores()):
            pool.submit(client.post, "/v1/predict", files={"file": photo})
        until(lambda: len(model.calls) == usable_cores())
        _, link = begin(client)
        answers = [exchange(link, frame)["type"] for _ in range(3)]
        model.gate.set()
    assert answers == ["step", "step", "done"]


def test_a_restart_is_never_live(serve, brief, redis_server, begin, dial, start):
    other = start(redis_url=redis_server.url)
    with serve(brief, redis_url=redis_server.url) as stopping:
        session, link = begin(stopping)
    with pytest.raises(ConnectionClosed, match="1012"):
        answer(link)
    assert failure_of(other, session) == "server_stopped"

    with serve(brief) as forgetful:
        session = forgetful.post("/v1/sessions").json()
    restarted = start()
    assert restarted.get(f"/v1/sessions/{session['id']}").status_code == 404
    assert ending_on(dial(restarted, token=session["token"])) == "token_invalid"


def test_without_its_redis_a_server_says_so(
    start, model, redis_server, begin, dial, frame, caplog, monkeypatch
):
    monkeypatch.setattr(lifecycle, "_STORE_PATIENCE_SECONDS", 0.1)
    caplog.set_level("INFO")
    with_brief_checks(model)
    client = start(redis_url=redis_server.url)
    session, link = begin(client)
    redis_server.kill()
    for _ in range(3):
        if (message := exchange(link, frame))["type"] != "step":
            break
    refusals = [client.post("/v1/sessions"), client.get(f"/v1/sessions/{session['id']}")]
    assert message["code"] == ending_on(dial(client, token=session["token"])) == "store_unavailable"
    assert [(each.status_code, each.json()["verdict"]) for each in refusals] == [(503, "error")] * 2
    assert [client.get(path).status_code for path in ("/readyz", "/healthz")] == [503, 200]
    redis_server.start()
    assert client.post("/v1/sessions").status_code == 201
    assert client.get("/readyz").status_code == 200
    assert [line["code"] for line in logged(caplog, "fault")] == ["store_unavailable"]
    assert [line["reason"] for line in logged(caplog, "session_ended")] == ["store_unavailable"]
    assert len(logged(caplog, "store_recovered")) == 1
    assert redis_server.password not in caplog.text + refusals[0].text


@pytest.mark.manual
def test_a_killed_server_leaves_a_failed_session(tiny_model, redis_server, start, begin, monkeypatch):
    monkeypatch.setenv("IADG_REDIS_URL", redis_server.url)
    short_lease = (
        "import iadg.cli, iadg.server.sessions.lifecycle as s; s._LEASE_SECONDS = 2; iadg.cli.main()"
    )
    command = [sys.executable, "-c", short_lease, "serve", "--model", tiny_model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, ExitStack() as stack:
        stack.callback(server.kill)
        banner = "".join(server.stderr.readline() for _ in range(3))
        session, _ = begin(
            stack.enter_context(httpx.Client(base_url=re.search(r"http\S+", banner)[0], trust_env=False))
        )
    assert redis_server.password not in banner
    assert failure_of(start(redis_url=redis_server.url), session) == "server_stopped"
