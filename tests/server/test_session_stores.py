"""One set of tests over both stores, and what only Redis can suffer."""

import asyncio
import base64

import pytest

from iadg.errors import IadgError
from iadg.server.endings import Ending
from iadg.server.limits import ServerLimits
from iadg.server.schema import SessionState
from iadg.server.sessions import lifecycle
from iadg.server.sessions.lifecycle import Sessions
from iadg.server.sessions.redis_store import RedisStore
from iadg.server.sessions.store import MemoryStore

pytestmark = pytest.mark.anyio
LIVE = SessionState(status="done", passive=False, verdict="live", best_frame="a-face-" * 30)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def redis_store(redis_server):
    redis_server.client.flushall()
    return RedisStore(redis_server.url)


@pytest.fixture(params=["memory", "redis"])
def store(request):
    return MemoryStore() if request.param == "memory" else request.getfixturevalue("redis_store")


def server_on(store, api_key="key", **limits):
    return Sessions(store, ServerLimits(**limits), api_key)


async def ending_of(call):
    with pytest.raises(Ending) as raised:
        await call
    return raised.value.code


async def failure_of(sessions, opened):
    state = await sessions.read(opened.id)
    assert (state.status, state.verdict, state.best_frame) == ("failed", "error", None)
    return state.code


async def finished(sessions):
    opened = await sessions.open(passive=False)
    await sessions.finish(await sessions.claim(opened.token), LIVE)
    return opened


async def test_each_step_may_be_on_another_server_and_the_end_is_read_once(store):
    one, two, three = (server_on(store) for _ in range(3))
    opened = await one.open(passive=True)
    assert await three.read(opened.id) == SessionState(status="waiting", passive=True)
    attempt = await two.claim(opened.token)
    assert attempt.passive
    assert await three.read(opened.id) == SessionState(status="running", passive=True)
    await two.finish(attempt, LIVE)
    assert await ending_of(one.claim(opened.token)) == "token_used"
    answers = await asyncio.gather(*(server.read(opened.id) for server in (one, two, three) * 3))
    assert [answer for answer in answers if answer] == [LIVE]
    assert await ending_of(one.claim(opened.token)) == "token_invalid"


async def test_of_racing_claims_one_wins_and_cannot_finish(store):
    sessions = server_on(store)
    opened = await sessions.open(passive=False)
    claims = await asyncio.gather(*(sessions.claim(opened.token) for _ in range(8)), return_exceptions=True)
    (attempt,) = (claim for claim in claims if not isinstance(claim, Ending))
    assert await ending_of(sessions.finish(attempt, LIVE)) == "two_browsers"
    assert await failure_of(sessions, opened) == "two_browsers"


async def test_an_id_and_a_token_do_not_stand_for_each_other_or_pass_with_another_key(store):
    sessions, stranger = server_on(store), server_on(store, "other key")
    opened = await sessions.open(passive=False)
    assert await sessions.read(opened.token) is None
    assert await stranger.read(opened.id) is None
    assert await ending_of(sessions.claim(opened.id)) == "token_invalid"
    assert await ending_of(stranger.claim(opened.token)) == "token_invalid"


async def test_a_token_expires(store):
    sessions = server_on(store, token_seconds=0.01)
    opened = await sessions.open(passive=False)
    await asyncio.sleep(0.02)
    assert await ending_of(sessions.claim(opened.token)) == "token_expired"
    assert await failure_of(sessions, opened) == "token_expired"


async def test_a_place_is_freed_by_reading_and_by_expiry(store):
    sessions = server_on(store, sessions=2)
    read = await finished(sessions)
    attempt = await sessions.claim((await sessions.open(passive=False)).token)
    assert await ending_of(sessions.open(passive=False)) == "busy"
    await sessions.fail(attempt, "disconnected")
    await sessions.read(read.id)
    expired = await finished(server_on(store, sessions=2, result_seconds=0.01))
    await asyncio.sleep(0.02)
    await sessions.open(passive=False)
    assert await sessions.read(expired.id) is None


async def test_a_session_runs_only_while_its_server_renews_it(store, monkeypatch):
    monkeypatch.setattr(lifecycle, "_LEASE_SECONDS", 0.4)
    monkeypatch.setattr(lifecycle, "_RENEWAL_SECONDS", 0.02)
    sessions = server_on(store)
    kept, dropped = await sessions.open(passive=False), await sessions.open(passive=False)
    renewing = asyncio.create_task(sessions.keep_running(await sessions.claim(kept.token)))
    attempt = await sessions.claim(dropped.token)
    await asyncio.sleep(0.45)
    assert (await sessions.read(kept.id)).status == "running"
    renewing.cancel()
    assert await ending_of(sessions.finish(attempt, LIVE)) == "server_stopped"
    assert await failure_of(sessions, dropped) == "server_stopped"


async def test_what_redis_saves_holds_no_secret_and_expires(redis_store, redis_server):
    sessions = server_on(redis_store)
    waiting, done = await sessions.open(passive=False), await finished(sessions)
    redis_server.client.save()
    saved = (redis_server.folder / "dump.rdb").read_text("latin-1")
    sealed = base64.b64decode(max((part.split('"')[0] for part in saved.split('"sealed":"')[1:]), key=len))
    assert len(sealed) > len(LIVE.best_frame)
    for secret in (waiting.id, waiting.token, done.id, done.token, "a-face-", '"live"'):
        assert secret not in saved + sealed.decode("latin-1")
    assert all(0 < redis_server.client.ttl(key) <= 480 for key in redis_server.client.scan_iter())


async def test_a_redis_that_comes_back_from_a_snapshot_revives_nothing(redis_store, redis_server):
    sessions = server_on(redis_store)
    used, read = await sessions.open(passive=False), await finished(sessions)
    redis_server.client.save()
    attempt = await sessions.claim(used.token)
    assert await sessions.read(read.id) == LIVE
    redis_server.kill()
    assert await ending_of(sessions.finish(attempt, LIVE)) == "store_unavailable"
    redis_server.start()
    assert redis_server.client.dbsize() == 3
    assert await sessions.read(read.id) is None
    assert await ending_of(sessions.claim(used.token)) == "token_invalid"
    assert await ending_of(sessions.finish(attempt, LIVE)) == "session_lost"
    assert await sessions.read((await finished(sessions)).id) == LIVE


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("unix://:s3cret@{folder}/socket", "refused the user name or password"),
        ("unix://:s3cret@{folder}/absent", "cannot reach Redis"),
        ("unix://:s3cret@{folder}/socket?s3cret=1", "is not like"),
        ("redis://127.0.0.1:s3cret/with-a-slash@127.0.0.1", "is not like"),
        ("s3cret", "is not like"),
        ("", "is not like"),
    ],
)
def test_a_bad_redis_url_is_named_without_its_password(redis_server, url, cause):
    with pytest.raises(IadgError, match=cause) as raised:
        RedisStore(url.format(folder=redis_server.folder))
    assert "s3cret" not in str(raised.value)
    assert raised.value.__suppress_context__
