"""A server that cannot keep up, and one that is asked to stop."""

import asyncio
import socket
import time
from contextlib import suppress

import pytest
from scripted_checks import answer, end_of, ending_on, exchange, failure_of, metric, with_brief_checks

from iadg.server import running
from iadg.server.limits import ServerLimits
from iadg.server.metrics import Metrics
from iadg.server.sockets import workers
from iadg.server.sockets.admission import Admission
from iadg.server.sockets.clock import ClientClock


class Time:
    now = 0.0

    def __call__(self):
        return self.now


def test_the_clock_leaves_out_slow_answers_and_pauses_of_the_process():
    clock = ClientClock(now := Time())

    def wait(seconds):
        for _ in range(round(10 * seconds)):
            now.now += 0.1
            clock.read()

    wait(2)
    with clock.answering():
        wait(0.2)
    assert clock.read() == pytest.approx(2.2)
    with clock.answering():
        wait(20)
    assert clock.read() == pytest.approx(2.5)
    now.now += 60
    assert (clock.read(), clock.held_up_seconds) == pytest.approx((3, 59.5))


@pytest.mark.parametrize(("frame_seconds", "admitted"), [(0.008, 22), (0.025, 7), (0.2, 2), (0.001, 64)])
def test_as_many_are_admitted_as_two_cores_can_serve(monkeypatch, frame_seconds, admitted):
    now = Time()
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    for module in ("workers", "admission"):
        fake = type("time", (), {"perf_counter": now, "monotonic": now})
        monkeypatch.setattr(f"iadg.server.sockets.{module}.time", fake)
    threads = workers.FrameWorkers()
    admission = Admission(ServerLimits(), threads, Metrics(lambda: 0))

    async def judge_frames():
        for _ in range(200):
            await threads.run(lambda: setattr(now, "now", now.now + frame_seconds))

    asyncio.run(judge_frames())
    places, counts = [], []
    for _ in range(6):
        while admission.has_room("check"):
            places.append(admission.occupy("check"))
            places[-1].__enter__()
        counts.append(len(places))
        now.now += 1.5
    assert (counts[0], counts[-1]) == (min(8, admitted), admitted)


def test_lag_turns_newcomers_away_and_counts_against_nobody(start, model, begin, dial, frame, until):
    with_brief_checks(model, last_frame=2)
    client = start(stall_seconds=2, check_seconds=2)
    model.frame_gate.clear()
    checks, late = [], client.post("/v1/sessions").json()
    for _ in range(2):
        checks.append(begin(client))
        checks[-1][1].send(frame)
    time.sleep(2.2)  # longer than the silence and the check may last
    refusal = answer(dial(client, token=late["token"]))
    assert (refusal["code"], refusal["retry_after"]) == ("busy", 1)
    assert ending_on(dial(client, token="made-up")) == "token_invalid"
    model.frame_gate.set()
    for _, link in checks:
        assert answer(link)["type"] == "step"
        link.send(frame)
    assert [end_of(client, session)["verdict"] for session, _ in checks] == ["live", "live"]
    until(lambda: metric(client, 'iadg_sockets{kind="check"}') == 0)
    assert answer(dial(client, token=late["token"]))["type"] == "ready"


def test_frames_that_pile_up_while_the_process_is_held_up_are_no_flood(start, model, begin, frame, until):
    with_brief_checks(model, last_frame=999)
    client = start(frame_rate=10, stall_seconds=1.5)
    session, link = begin(client)
    client.server.servers[0].get_loop().call_soon_threadsafe(time.sleep, 2)
    time.sleep(0.1)
    for _ in range(30):  # ten more than a burst may hold
        link.send(frame)
    while answer(link)["frame"] < 30:
        pass
    assert failure_of(client, session) == "stalled"


def test_a_stopping_server_finishes_its_checks_and_takes_no_new_one(start, model, begin, dial, frame, until):
    with_brief_checks(model)
    client = start()
    (session, link), waiting = begin(client), client.post("/v1/sessions").json()
    client.stop()
    until(lambda: client.get("/readyz").status_code == 503)
    assert [client.get("/healthz").status_code, client.post("/v1/sessions").status_code] == [200, 503]
    assert ending_on(dial(client, token=waiting["token"])) == "busy"
    assert [exchange(link, frame)["type"] for _ in range(3)] == ["step", "step", "done"]
    assert end_of(client, session)["verdict"] == "live"
    until(lambda: not client.server.servers[0].is_serving())


def test_a_restart_beside_another_server_drops_nothing(start, model, redis_server, begin, dial, frame, until):
    with_brief_checks(model)
    stopping, other = (start(redis_url=redis_server.url) for _ in range(2))
    first, link = begin(stopping)
    stopping.stop()
    until(lambda: stopping.get("/readyz").status_code == 503)
    second = stopping.post("/v1/sessions").json()
    assert answer(dial(stopping, token=second["token"]))["retry_after"] == 1
    retried = dial(other, token=second["token"])
    assert answer(retried)["type"] == "ready"
    for each in (link, retried) * 3:
        exchange(each, frame)
    assert [end_of(other, session)["verdict"] for session in (first, second)] == ["live", "live"]


@pytest.mark.parametrize("kind", ["http", "websocket"])
def test_a_client_that_never_reads_does_not_keep_the_server_alive(start, until, monkeypatch, kind):
    monkeypatch.setattr(running, "_UNREAD_SECONDS", 0.1)
    client = start(greeting_seconds=60)
    connections = client.server.server_state.connections
    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", client.base_url.port))
        deaf.settimeout(5)
        if kind == "http":
            deaf.sendall(b"GET /static/iadg-check.js HTTP/1.1\r\nHost: a\r\n\r\n" * 400)
        else:
            deaf.sendall(
                b"GET /v1/check HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
            )
            assert b" 101 " in deaf.recv(1000)
            for each in list(connections):
                each.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
            with suppress(TimeoutError):
                deaf.sendall((b"\x89\xfd" + bytes(4 + 125)) * 1000)  # pings, which the server must answer
        until(lambda: any(each.transport.get_write_buffer_size() for each in list(connections)))
        client.stop()
        until(lambda: not connections)
