"""A real Solid server behind a proxy that lies or refuses, one that loses data, a wrong clock."""

import asyncio
from datetime import timedelta

import attrs
import pytest

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.clock import SystemClock
from linx.domain.errors import NotSignedIn, PodUnreachable, StorageError
from linx.domain.kinds import SYNCED
from linx.domain.thread import Message, ThreadRecord
from linx.testing.pod import NOW, message
from tests.support.cli import KEY
from tests.support.gateway import DROP
from tests.support.records import LATER, every_kind
from tests.support.sdk import app_of
from tests.support.waiting import until

pytestmark = pytest.mark.real

CONTENT = "http://rdfs.org/sioc/ns#content"
INDEX = ".data/chat/__secretary__/index.ttl"
DAY = ".data/chat/__secretary__/2026/03/01/messages.ttl"
PAGE = 200, {"Content-Type": "text/html"}, b"<html><body>Please sign in</body></html>"
TURTLE = {"Content-Type": "text/turtle"}


@pytest.fixture
async def alice(solid):
    user = solid.user()
    async with linx.open() as client:
        await user.login_with(client)
    return user


@pytest.fixture
def store():
    return SqliteStore()


def texts(user):
    return sorted(str(value) for _, name, value in user.graph(".data/") if str(name) == CONTENT)


def on_writes(fault, when=lambda body: True):
    return lambda seen: fault if seen.method == "PATCH" and when(seen.body) else None


@pytest.mark.parametrize("answer", [PAGE, (200, {}, b""), (202, {}, b"{}")])
async def test_a_write_that_only_the_proxy_answered_still_waits(alice, solid, store, answer):
    solid.gateway.fault = on_writes(answer)
    async with linx.open(store=store) as client:
        await store.put(message("m1"))
        with pytest.raises(StorageError, match="was not stored"):
            await client.account.sync()
        assert (await client.account.status()).waiting == 1
        with pytest.raises(StorageError, match="was not stored"):
            await client.providers.connect("openai", api_key=KEY)

        solid.gateway.mend()
        await client.account.sync()

    assert texts(alice) == ["hello"]


async def test_a_server_that_stores_a_write_may_answer_with_a_page(alice, solid, store):
    def store_then_answer(seen):
        if seen.method != "PATCH" or seen.headers["user-agent"] == "app":
            return None
        url, headers = solid.url + seen.path[1:], {"Content-Type": "text/n3"}
        alice.http.patch(url, content=seen.body, headers=headers).raise_for_status()
        return PAGE

    solid.gateway.fault = store_then_answer
    async with linx.open(store=store) as client:
        await store.put(*every_kind()[:-1])
        await client.account.sync()

        assert (await client.account.status()).waiting == 0


@pytest.mark.parametrize(
    "answer",
    [PAGE, (200, {}, b""), (302, {"Location": "/sign-in"}, b""), (404, {}, b"page not found")],
)
async def test_a_proxys_answer_to_a_read_is_not_a_pod_without_keys(alice, solid, answer):
    async with linx.open() as client:
        await client.providers.connect("anthropic", api_key=KEY)
    solid.gateway.fault = lambda seen: answer

    async with linx.open() as client:
        with pytest.raises(PodUnreachable, match="Something other than your Pod"):
            await app_of(client).providers.for_backend("claude", "anthropic")


@pytest.mark.parametrize("fault", [(413, {}, b""), (403, {}, b""), DROP], ids=str)
async def test_refused_messages_are_named_and_all_others_arrive(alice, solid, store, fault):
    solid.gateway.fault = on_writes(fault, lambda body: len(body) > 150_000)
    sizes = {"m2": 200_000, "m3": 80_000, "m4": 80_000, "m7": 200_000}
    messages = [message(f"m{n}", str(n) * sizes.get(f"m{n}", 1), second=n) for n in range(9)]
    async with linx.open(store=store) as client:
        await store.put(ThreadRecord(id="t1", created=NOW), *messages)
        with pytest.raises(StorageError) as caught:
            await client.account.sync()

        assert "message m2 of Thread t1" in str(caught.value)
        assert "message m7 of Thread t1" in str(caught.value)
        assert (await client.account.status()).waiting == 2
        assert [text[0] for text in texts(alice)] == list("0134568")

        solid.gateway.mend()
        await client.account.sync()
    assert texts(alice) == [each.text for each in messages]


async def test_the_background_names_what_is_too_large_and_sends_it_once(alice, solid, store):
    solid.gateway.fault = on_writes((413, {}, b""), lambda body: b"huge" in body)
    notices = []
    async with linx.open(store=store, on_notice=notices.append) as client:
        await store.put(*(message(f"big{n}", "huge") for n in range(25)), message("m1", "first"))
        await until(lambda: notices)
        solid.gateway.seen.clear()
        await store.put(message("m2", "second"))
        await until(lambda: any(b"second" in seen.body for seen in solid.gateway.seen))
        await until(lambda: app_of(client).account.sync_state == "25 waiting")

    assert "message big0 of Thread t1" in notices[0]
    assert "And 15 more" in notices[0]
    assert not any(b"huge" in seen.body for seen in solid.gateway.seen)
    assert texts(alice) == ["first", "second"]


async def test_a_refused_message_does_not_stop_the_fetch(alice, solid, store):
    async with linx.open(store=(other := SqliteStore())) as client:
        await other.put(message("m1", "from elsewhere"))
        await client.account.sync()
    solid.gateway.fault = on_writes((413, {}, b""))

    async with linx.open(store=store) as client:
        await store.put(message("m2"))
        with pytest.raises(StorageError, match="413"):
            await client.account.sync()

    assert await store.ids(Message) == {"m1", "m2"}


@pytest.mark.long
async def test_every_kind_of_record_returns_to_a_pod_that_lost_it(alice, store):
    records = every_kind("text")[:-1]
    async with linx.open(store=store) as client:
        await store.put(*records)
        await client.account.sync()
        everything = alice.graph(".data/") + alice.graph("settings/autonomy/")
        for url in {str(subject).partition("#")[0] for subject in everything.subjects()}:
            if url.endswith(".ttl"):
                alice.http.delete(url).raise_for_status()

        assert (await client.account.sync()).sent == len(records)
        assert (await client.account.sync()).sent == 0
    async with linx.open(store=(there := SqliteStore())) as client:
        await client.account.sync()

    assert [await there.list(cls) for cls in SYNCED] == [await store.list(cls) for cls in SYNCED]


@pytest.mark.long
async def test_a_restored_backup_is_brought_up_to_date(alice, store):
    thread = ThreadRecord(id="t1", created=NOW, title="old title")
    async with linx.open(store=store) as client:
        await store.put(thread, message("m1", "one"))
        await client.account.sync()
        backup = {path: alice.http.get(path).content for path in (INDEX, DAY)}
        await store.put(attrs.evolve(thread, title="new title", modified=LATER))
        await store.put(message("m2", "two"))
        await client.account.sync()
        for path, content in backup.items():
            alice.http.put(path, content=content, headers=TURTLE).raise_for_status()
        await store.put(message("m3", "three"))

        await client.account.sync()

    assert texts(alice) == ["one", "three", "two"]
    assert "new title" in alice.http.get(INDEX).text


@pytest.mark.long
async def test_a_checked_document_is_read_again_only_for_a_new_record(alice, solid, store):
    def documents_read():
        own = (seen for seen in solid.gateway.seen if seen.method == "GET")
        return [seen.path for seen in own if seen.path.endswith("messages.ttl")]

    async with linx.open(store=store) as client:
        await store.put(message("m1", "one"))
        # A document's time is trusted only once it is a few seconds old.
        while True:
            solid.gateway.seen.clear()
            await client.account.sync()
            if not documents_read():
                break
            await asyncio.sleep(0.5)
        solid.gateway.fault = on_writes((204, {}, b""))
        await store.put(message("m2", "two"))
        await until(lambda: any(seen.method == "PATCH" for seen in solid.gateway.seen))
        await until(lambda: app_of(client).account.sync_state == "synced")
        solid.gateway.mend()

        await client.account.sync()

    assert texts(alice) == ["one", "two"]


async def test_another_programs_records_are_not_taken_for_lost(alice, store):
    created = '<http://purl.org/dc/terms/created> "2026-02-01T00:00:00Z"'
    alice.patch(INDEX, f"<#t1> a <http://rdfs.org/sioc/ns#Thread>; {created}.")
    # By its date, linx would keep this message in another day's document.
    alice.patch(
        DAY,
        f"""<#m> a <http://www.w3.org/ns/pim/meeting#Message>; <{CONTENT}> "from the App";
        {created}. <{alice.pod}{INDEX}#t1> <http://rdfs.org/sioc/ns#has_member> <#m>.""",
    )

    async with linx.open(store=store) as client:
        assert (await client.account.sync()).fetched == 2
        assert (await client.account.sync()).sent == 0

    assert texts(alice) == ["from the App"]
    assert not alice.graph(".data/sessions/")


class WrongClock(SystemClock):
    def __init__(self, minutes):
        self.error = timedelta(minutes=minutes)

    def now(self):
        return super().now() + self.error


def demand_dpop(seen):
    from_linx = "linx" in seen.headers.get("user-agent", "")
    if from_linx and seen.headers.get("authorization", "").startswith("Bearer"):
        return 401, {"WWW-Authenticate": 'DPoP algs="ES256"'}, b""
    return None


@pytest.mark.parametrize("minutes", [3, -3, 480, -480])
async def test_a_wrong_clock_does_not_keep_dpop_from_working(solid, store, minutes):
    alice, clock = solid.user(), WrongClock(minutes)
    solid.gateway.fault = demand_dpop
    async with linx.open(clock=clock) as client:
        await alice.login_with(client)
    solid.gateway.seen.clear()

    async with linx.open(store=store, clock=clock) as client:
        await store.put(message("m1"))
        await client.account.sync()

    assert texts(alice) == ["hello"]
    assert not [seen for seen in solid.gateway.seen if seen.path.endswith("/token")]


async def test_the_clock_is_named_if_the_server_does_not_tell_its_time(solid):
    alice = solid.user()
    solid.gateway.fault, solid.gateway.hidden_headers = demand_dpop, {"date"}

    for minutes in (3, 480):
        async with linx.open(clock=WrongClock(minutes)) as client:
            with pytest.raises(NotSignedIn, match="this machine's clock"):
                await alice.login_with(client)
