"""One set of tests over both stores, and what only Redis can suffer."""

import asyncio
import base64
import json
import re
import signal
from itertools import cycle, takewhile

import pytest
from pages import ROOT
from scripted_checks import logged

from iadg.errors import IadgError
from iadg.server.errors import SessionError
from iadg.server.limits import ServerLimits
from iadg.server.metrics import Metrics
from iadg.server.sessions import lifecycle
from iadg.server.sessions.keys import Keys, seal
from iadg.server.sessions.lifecycle import Sessions
from iadg.server.sessions.redis_store import RedisStore
from iadg.server.sessions.schema import Outcome, SessionOptions
from iadg.server.sessions.store import MemoryStore

pytestmark = pytest.mark.anyio
LIVE = Outcome(verdict="live", best_frame="a-face-" * 30)
USUAL = SessionOptions(reference="order-1042")
METRICS = Metrics(lambda: 0)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def redis_store(redis_server):
    redis_server.client.flushall()
    return RedisStore(redis_server.url, METRICS)


@pytest.fixture(params=["memory", "redis"])
def store(request):
    return MemoryStore() if request.param == "memory" else request.getfixturevalue("redis_store")


def server_on(store, api_key="key", **limits):
    return Sessions(store, ServerLimits(**limits), api_key, METRICS)


async def ending_of(call):
    with pytest.raises(SessionError) as raised:
        await call
    return raised.value.code


async def failure_of(sessions, opened):
    state = await sessions.read(opened.id)
    assert (state.status, state.verdict, state.best_frame) == ("failed", "error", None)
    return state.code


async def finished(sessions):
    opened = await sessions.open(USUAL)
    await sessions.finish(await sessions.claim(opened.token), LIVE, "passed")
    return opened


async def test_each_step_may_be_on_another_server_and_one_deletion_wins(store):
    one, two, three = (server_on(store) for _ in range(3))
    opened = await one.open(SessionOptions(passive=True, turns=5))
    assert (await three.read(opened.id)).status == "waiting"
    attempt = await two.claim(opened.token)
    assert attempt.record.options.turns == 0
    assert (await three.read(opened.id)).status == "running"
    await two.finish(attempt, LIVE, "passed")
    assert await ending_of(one.claim(opened.token)) == "token_used"
    answers = await asyncio.gather(*(server.read(opened.id) for server in (one, two, three) * 3))
    assert answers == [answers[0]] * 9
    assert (answers[0].status, answers[0].passive, answers[0].best_frame) == ("done", True, LIVE.best_frame)
    assert sum(await asyncio.gather(*(server.delete(opened.id) for server in (one, two, three) * 3))) == 1
    assert await three.read(opened.id) is None
    assert await ending_of(one.claim(opened.token)) == "token_invalid"


async def test_of_racing_claims_one_wins_and_cannot_finish(store):
    sessions = server_on(store)
    opened = await sessions.open(USUAL)
    claims = await asyncio.gather(*(sessions.claim(opened.token) for _ in range(8)), return_exceptions=True)
    (attempt,) = (claim for claim in claims if not isinstance(claim, SessionError))
    assert await ending_of(sessions.finish(attempt, LIVE, "passed")) == "two_browsers"
    assert await failure_of(sessions, opened) == "two_browsers"


async def test_an_id_and_a_token_do_not_stand_for_each_other_or_pass_with_another_key(store):
    sessions, stranger = server_on(store), server_on(store, "other key")
    opened = await sessions.open(USUAL)
    assert await sessions.read(opened.token) is None
    assert await stranger.read(opened.id) is None
    assert await ending_of(sessions.claim(opened.id)) == "token_invalid"
    assert await ending_of(stranger.claim(opened.token)) == "token_invalid"


async def test_a_token_expires(store):
    sessions = server_on(store, token_seconds=0.01)
    opened = await sessions.open(USUAL)
    await asyncio.sleep(0.02)
    assert await ending_of(sessions.claim(opened.token)) == "token_expired"
    assert await failure_of(sessions, opened) == "token_expired"


async def test_a_place_is_freed_by_deletion_and_by_expiry(store):
    sessions = server_on(store, sessions=2)
    read = await finished(sessions)
    attempt = await sessions.claim((await sessions.open(USUAL)).token)
    assert await ending_of(sessions.open(USUAL)) == "busy"
    await sessions.finish(attempt, Outcome.failure("disconnected"), "disconnected")
    assert not await sessions.has_room()
    await sessions.delete(read.id)
    expired = await finished(server_on(store, sessions=2, result_seconds=0.01))
    await asyncio.sleep(0.02)
    await sessions.open(USUAL)
    assert await sessions.read(expired.id) is None


async def test_a_session_runs_only_while_its_server_renews_it(store, monkeypatch):
    monkeypatch.setattr(lifecycle, "_LEASE_SECONDS", 0.4)
    monkeypatch.setattr(lifecycle, "_RENEWAL_SECONDS", 0.02)
    sessions = server_on(store)
    kept, dropped = await sessions.open(USUAL), await sessions.open(USUAL)
    renewing = asyncio.create_task(sessions.keep_running(await sessions.claim(kept.token)))
    attempt = await sessions.claim(dropped.token)
    await asyncio.sleep(0.45)
    assert (await sessions.read(kept.id)).status == "running"
    renewing.cancel()
    assert await ending_of(sessions.finish(attempt, LIVE, "passed")) == "server_stopped"
    assert await failure_of(sessions, dropped) == "server_stopped"


async def test_what_redis_saves_holds_no_secret_and_expires(redis_store, redis_server):
    sessions = server_on(redis_store)
    waiting, done = await sessions.open(USUAL), await finished(sessions)
    redis_server.client.save()
    saved = (redis_server.folder / "dump.rdb").read_text("latin-1")
    sealed = base64.b64decode(max((part.split('"')[0] for part in saved.split('"sealed":"')[1:]), key=len))
    assert len(sealed) > len(LIVE.best_frame)
    for secret in (waiting.id, waiting.token, done.id, done.token, "a-face-", '"live"', "order-1042"):
        assert secret not in saved + sealed.decode("latin-1")
    assert all(0 < redis_server.client.ttl(key) <= 480 for key in redis_server.client.scan_iter())


async def test_a_redis_that_comes_back_from_a_snapshot_revives_nothing(
    redis_store, redis_server, monkeypatch
):
    monkeypatch.setattr(lifecycle, "_STORE_PATIENCE_SECONDS", 0)
    sessions = server_on(redis_store, sessions=2)
    used, read = await sessions.open(USUAL), await finished(sessions)
    redis_server.client.save()
    attempt = await sessions.claim(used.token)
    assert await sessions.delete(read.id)
    redis_server.kill()
    assert await ending_of(sessions.finish(attempt, LIVE, "passed")) == "store_unavailable"
    redis_server.start()
    assert redis_server.client.dbsize() == 3
    assert await sessions.read(read.id) is None
    assert await ending_of(sessions.claim(used.token)) == "token_invalid"
    assert await ending_of(sessions.finish(attempt, LIVE, "passed")) == "session_lost"
    for _ in range(2):  # the void ones take no place
        assert (await sessions.read((await finished(sessions)).id)).verdict == "live"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("unix://:s3cret@{folder}/socket", "refused the user name or password"),
        ("unix://:s3cret@{folder}/absent", "cannot reach Redis"),
        ("unix://:s3cret@{folder}/socket?s3cret=1", "is not like"),
        ("redis://127.0.0.1:s3cret/with-a-slash@127.0.0.1", "is not like"),
        ("redis://:s3cret@127.0.0.1:1/two", "is not like"),
        ("s3cret", "is not like"),
        ("", "is not like"),
    ],
)
def test_a_bad_redis_url_is_named_without_its_password(redis_server, url, cause):
    with pytest.raises(IadgError, match=cause) as raised:
        RedisStore(url.format(folder=redis_server.folder), METRICS)
    assert "s3cret" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize(
    ("settings", "query", "advice"),
    [
        ("+@all ~* -time", "", "refused TIME"),
        ("+@all ~* -info", "", "refused INFO"),
        ("+@all ~* -eval", "", "refused EVAL"),
        ("+@all ~* -zrem", "", "its user needs .*ZREM"),
        ("+@all ~other:*", "", "on the keys iadg:"),
        ("+@all ~*", "?db=99", "no database of the number"),
    ],
)
def test_a_missing_right_or_database_is_named_at_the_start(redis_server, settings, query, advice):
    redis_server.client.execute_command("ACL SETUSER limited reset on >s3cret", *settings.split())
    with pytest.raises(IadgError, match=advice):
        RedisStore(f"unix://limited:s3cret@{redis_server.folder}/socket{query}", METRICS)


async def test_a_replica_or_a_full_redis_is_refused_and_not_ready(redis_store, redis_server):
    for command, undo, advice in [
        ("REPLICAOF 127.0.0.1 0", "REPLICAOF NO ONE", "read-only replica"),  # port 0 leads nowhere
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "out of memory"),
    ]:
        redis_server.client.execute_command(*command.split())
        try:
            with pytest.raises(IadgError, match=advice):
                RedisStore(redis_server.url, METRICS)
            assert await ending_of(redis_store.has_room(9)) == "store_unavailable"
        finally:
            redis_server.client.execute_command(*undo.split())
        assert await redis_store.has_room(9)


async def test_the_documented_rights_suffice_and_no_script_calls_info(redis_server):
    """Redis Cloud and Redis Enterprise allow no INFO in a script."""
    (rights,) = re.findall(
        r"ACL SETUSER iadg on >PASSWORD (.+)", (ROOT / "docs/sessions.md").read_text("utf-8")
    )
    redis_server.client.execute_command("ACL SETUSER iadg reset on >s3cret", *rights.split())
    with redis_server.client.monitor() as monitor:
        sessions = server_on(RedisStore(f"unix://iadg:s3cret@{redis_server.folder}/socket", METRICS))
        assert await sessions.delete((await finished(sessions)).id)
        redis_server.client.echo("end")
        commands = takewhile(lambda seen: seen["command"] != "ECHO end", monitor.listen())
        scripted = {seen["command"].split()[0] for seen in commands if seen["client_type"] == "lua"}
    assert "SET" in scripted
    assert "INFO" not in scripted


async def test_a_pause_of_redis_loses_no_result(redis_server, monkeypatch):
    sessions = server_on(store := RedisStore(redis_server.url, METRICS))
    opened = await finished(sessions)
    with monkeypatch.context() as patch:
        patch.setattr("iadg.server.sessions.redis_store._TIMEOUT_SECONDS", 0.05)
        redis_server.process.send_signal(signal.SIGSTOP)
        try:
            assert await ending_of(sessions.read(opened.id)) == "store_unavailable"
        finally:
            redis_server.process.send_signal(signal.SIGCONT)
    assert (await server_on(store).read(opened.id)).verdict == "live"


@pytest.mark.parametrize("arrives", [True, False])
async def test_a_write_whose_answer_is_lost_fails_no_check(store, monkeypatch, arrives):
    sessions, swap, losses = server_on(store), store.swap, cycle([True, False])
    opened = await sessions.open(USUAL)

    async def lossy_swap(*arguments):
        if not arrives and not next(losses):
            return await swap(*arguments)
        if arrives:
            await swap(*arguments)
        raise SessionError("store_unavailable")

    monkeypatch.setattr(store, "swap", lossy_swap)
    await sessions.finish(await sessions.claim(opened.token), LIVE, "passed")
    assert (await sessions.read(opened.id)).verdict == "live"


async def test_a_token_that_is_turned_away_gets_more_time(store):
    opened = await server_on(store, token_seconds=20).open(USUAL)
    assert await ending_of(server_on(store).postpone(opened.token)) == "busy"
    assert (await store.get(Keys("key").record_name(opened.token))).seconds_left > 300 + 20
    await server_on(store).claim(opened.token)


async def test_an_unused_token_is_reported_once_though_nobody_asks(store, caplog):
    caplog.set_level("INFO")
    opened = await server_on(store, token_seconds=0.01).open(USUAL)
    async with asyncio.timeout(20):
        while not logged(caplog, "session_ended"):
            await asyncio.sleep(0.01)
    assert await failure_of(server_on(store), opened) == "token_expired"
    (line,) = logged(caplog, "session_ended")
    assert (line["reason"], line["reference"]) == ("token_expired", "order-1042")


async def test_sessions_of_the_first_release_go_on_and_those_of_a_later_one_are_left_alone(store):
    sessions, keys = server_on(store), Keys("key")

    async def add(session_id, **fields):
        record = {"public_key": keys.public_key(session_id), "result_seconds": 300, "code": "", "sealed": ""}
        await store.add(keys.record_name(keys.token(session_id)), json.dumps(record | fields), 400, 9)
        return keys.token(session_id)

    result = b'{"status":"done","passive":true,"verdict":"live","score":0.9,"best_frame":"a-face"}'
    await add("done", status="done", passive=True, sealed=seal(result, keys.public_key("done")))
    state = await sessions.read("done")
    assert (state.verdict, state.passive, state.best_frame, state.ended_at) == ("live", True, "a-face", None)
    claim = await sessions.claim(await add("waiting", status="waiting", passive=False))
    assert (claim.record.options.turns, claim.record.options.light, state.light) == (3, False, False)
    # The first release's servers need this field, so they cannot run a session whose options they would drop.
    assert "passive" not in json.loads((await store.get(keys.record_name(claim.token))).text)

    for name, newer in {
        "a": {"version": 3, "options": {}},
        "b": {"version": 2, "options": {"new": 1}},
    }.items():
        assert (
            await ending_of(sessions.claim(await add(name, status="waiting", **newer))) == "server_outdated"
        )
