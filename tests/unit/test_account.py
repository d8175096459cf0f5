"""Sync, the race, keys and exports, with a second SQLite store as the remote Pod."""

import asyncio
from datetime import UTC, datetime, timedelta

import attrs
import pytest

from linx._util.tasks import cancel_and_wait
from linx.adapters.replica import LocalIdentity
from linx.adapters.sqlite.outbox import KINDS
from linx.adapters.sqlite.store import SqliteStore
from linx.app import open_app
from linx.domain.approval import Approval, Audit, Grant, Verdict
from linx.domain.errors import BadInput, PodUnreachable, StorageError
from linx.domain.kinds import SYNCED
from linx.domain.login import Login
from linx.domain.providers import Credential, Provider
from linx.domain.thread import Message, ThreadRecord
from linx.testing.pod import NOW, decided, message, pending
from tests.support.cli import KEY
from tests.support.records import as_stored, every_kind
from tests.support.waiting import PATIENCE, until

THREAD = ThreadRecord(id="t1", created=NOW)


class FarPod(SqliteStore):
    """`down` makes it refuse writes, `silent` never settle, and `forgetful` lose them."""

    down = silent = forgetful = False

    async def put(self, *records):
        if self.down:
            raise PodUnreachable("down")
        await super().put(*(() if self.forgetful else records))

    async def settle(self, record):
        if self.silent:
            await asyncio.Event().wait()
        return await super().settle(record)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("linx.services.sync.sender.GATHER_SECONDS", 0.01)
    monkeypatch.setattr("linx.services.sync.arbiter.POD_SECONDS", PATIENCE)


@pytest.fixture
def store():
    return SqliteStore()


@pytest.fixture
def pod():
    return FarPod()


def opened(store, pod=None, name="alice", **options):
    login = Login(web_id=name, issuer="urn:issuer", has_runtime=False) if pod else None
    return open_app(store=store, pod=pod, identity=LocalIdentity(login), **options)


async def test_writes_wait_through_an_outage_and_are_sent_unasked(store, pod):
    pod.down = True
    async with opened(store, pod) as client:
        await store.put(THREAD, message("m1"))
        await until(lambda: client.account.sync_state == "offline, 2 waiting")

        pod.down = False
        await until(lambda: client.account.sync_state == "synced")

    assert await pod.list(Message) == [message("m1")]


async def test_what_is_unsent_at_exit_is_announced_and_sent_next_time(store, pod):
    pod.down, notices = True, []
    async with opened(store, pod, on_notice=notices.append):
        await store.put(message("m1"))
    pod.down = False

    async with opened(store, pod) as client:
        await client.account.sync()

    assert "not yet in your Pod: 1 record" in notices[0]
    assert await pod.ids(Message) == {"m1"}


async def test_what_the_pod_lost_is_sent_again_and_nothing_else(store, pod):
    await store.put(message("logged out", thread_id="t0"))
    notices = []
    async with opened(store, pod, on_notice=notices.append) as client:
        await store.put(THREAD, message("m1"), message("m2"), pending())
        await client.account.sync()
        await pod.delete(message("m1"))

        assert (await client.account.sync()).sent == 1

    assert await pod.ids(Message) == {"m1", "m2"}
    assert await pod.ids(Approval) == set()
    assert notices == ["Your Pod had lost 1 record. Sending again."]


async def test_nothing_of_one_login_or_of_no_login_reaches_another(store, pod):
    await store.put(message("logged out", thread_id="t0"))
    pod.down, bobs = True, FarPod()
    async with opened(store, pod):
        await store.put(THREAD, message("alice's"))

    async with opened(store, bobs, "bob") as client:
        await store.put(message("in alice's thread"), message("bob's", thread_id="t2"))
        await client.account.sync()
        assert await bobs.ids(Message) == {"bob's"}
        assert await store.recent(ThreadRecord) == []
        await client.account.upload()

    assert (await bobs.ids(Message), await bobs.ids(ThreadRecord)) == (
        {"bob's", "logged out"},
        set(),
    )


async def test_an_old_upload_gives_way_but_a_write_under_a_slow_clock_does_not(store, pod):
    newer = attrs.evolve(THREAD, title="newer", modified=NOW + timedelta(days=1))
    await pod.put(newer)
    await store.put(THREAD)
    async with opened(store, pod) as client:
        await client.account.upload()
        await client.account.sync()
        assert await store.list(ThreadRecord) == await pod.list(ThreadRecord) == [newer]

        await store.put(attrs.evolve(THREAD, title="renamed"))
        await client.account.sync()

    assert (await pod.get(ThreadRecord, "t1")).title == "renamed"


async def test_a_revocation_from_a_machine_with_a_slow_clock_holds(store, pod):
    grant, earlier = Grant(id="g", created=NOW, rules=("*",)), NOW - timedelta(hours=1)
    async with opened(store, pod) as client:
        await store.put(grant)
        await client.account.sync()
        await pod.put(attrs.evolve(grant, revoked=earlier, modified=earlier))

        assert await client.approvals.grants("") == []


async def offered(client, store, pod):
    await store.put(pending())
    watching = asyncio.ensure_future(client.approvals.arbiter.watch(pending()))
    while not await pod.list(Approval):
        await asyncio.sleep(0.01)
    return watching


async def test_a_local_answer_yields_to_one_that_reached_the_pod_first(store, pod):
    async with opened(store, pod) as client:
        watching = await offered(client, store, pod)
        theirs = await pod.settle(decided(pending(), Verdict.DECLINE))

        assert await client.approvals.decide("a1", True) == await watching == theirs


async def test_a_local_answer_stands_when_the_pod_is_silent(store, pod, monkeypatch):
    monkeypatch.setattr("linx.services.sync.arbiter.POD_SECONDS", 0.05)
    pod.silent = True
    async with opened(store, pod) as client:
        await cancel_and_wait([await offered(client, store, pod)])
        await pod.put(decided(pending(), Verdict.ACCEPT))

        ours = await client.approvals.decide("a1", False)
        await client.account.sync()

    assert (ours.status, await pod.list(Approval)) == ("rejected", [ours])
    assert [audit.action for audit in await pod.list(Audit)] == ["approval_too_late"]


async def test_another_machine_sees_a_request_and_decides_it_once(store, pod):
    other = SqliteStore()
    async with opened(store, pod) as client, opened(other, pod) as elsewhere:
        request = attrs.evolve(pending(), created=datetime.now(UTC).replace(microsecond=0))
        await pod.put(request, pending("long forgotten"))
        await store.put(request)
        assert await client.approvals.pending() == await elsewhere.approvals.pending() == [request]

        first = await elsewhere.approvals.decide("a1", False)

        assert await elsewhere.approvals.decide("a1", True) == first
        assert await client.approvals.arbiter.watch(request) == first
        assert (first.status, first.decision.remote) == ("rejected", True)
        assert await elsewhere.approvals.pending() == await other.list(Approval) == []


async def test_a_request_in_a_thread_that_was_not_uploaded_stays_here(store, pod):
    await store.put(THREAD)
    async with opened(store, pod) as client:
        await store.put(pending())
        watching = asyncio.ensure_future(client.approvals.arbiter.watch(pending()))
        # Offered after the first, so once this one is in the Pod the first has had its chance.
        shared = attrs.evolve(pending("a2"), thread_id="t2")
        await store.put(attrs.evolve(THREAD, id="t2"), shared)
        offering = asyncio.ensure_future(client.approvals.arbiter.watch(shared))
        while not await pod.get(Approval, "a2"):
            await asyncio.sleep(0.01)
        offering.cancel()
        assert await client.approvals.decide("a1", True) == await watching

    assert await pod.get(Approval, "a1") is None


async def connect(store, key, url):
    async with opened(store) as client:
        await client.providers.connect("gw", api_key=key, base_url=url)


async def test_a_key_is_erased_only_once_it_was_read_back(store, pod):
    await connect(store, KEY, "http://localhost:1/v1")
    pod.forgetful = True
    async with opened(store, pod) as client:
        with pytest.raises(StorageError, match="did not arrive"):
            await client.account.upload()
        assert len(await store.list(Credential)) == 1

        pod.forgetful = False
        await client.account.upload()

    assert await store.list(Credential) == []
    assert [key.api_key for key in await pod.list(Credential)] == [KEY]


async def test_two_keys_of_one_name_each_keep_their_own_address(store, pod):
    await connect(store, "local-key", "http://localhost:1/v1")
    await connect(pod, "the-pods-key", "http://localhost:2/v1")

    async with opened(store, pod) as client:
        await client.account.upload()
        [used] = await client.providers.status()

    assert (used.api_key, used.base_url) == ("the-pods-key", "http://localhost:2/v1")
    [spare] = [key for key in await pod.list(Credential) if key.api_key == "local-key"]
    assert spare.base_url == "http://localhost:1/v1"


@pytest.fixture
async def exported(store, tmp_path):
    await store.put(*every_kind(), message("long", "汉🙂" * 150_000))
    await store.put(Credential(id="cred_1", created=NOW, provider="gw", api_key=KEY))
    async with opened(store) as client:
        await client.account.export(tmp_path / "my export")
    return tmp_path / "my export"


async def test_an_export_gives_the_same_records_and_no_key(cli, store, exported):
    assert "12 new records" in cli("pod", "import", exported).stdout
    assert "0 new records" in cli("pod", "import", exported).stdout

    home = SqliteStore(cli.home / "pod.sqlite")
    for cls in (*SYNCED, Provider):
        assert sorted(await home.list(cls), key=repr) == sorted(await store.list(cls), key=repr)
        assert sorted(as_stored(await home.list(cls))) == sorted(as_stored(await store.list(cls)))
    texts = "".join(path.read_text() for path in exported.rglob("*.ttl"))
    assert KEY not in texts and "pod.invalid" not in texts


async def test_an_export_that_was_zipped_and_saved_on_windows_reads_the_same(store, exported):
    for path in list(exported.rglob("*.ttl")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.with_name(f"._{path.name}").write_bytes(b"\x00\x05\x16\x07")
    home = SqliteStore()

    async with opened(home) as client:
        await client.account.import_(exported.parent)

    for cls in SYNCED:
        assert sorted(await home.list(cls), key=repr) == sorted(await store.list(cls), key=repr)


async def test_an_import_cannot_send_a_stored_key_elsewhere(exported):
    home = SqliteStore()
    await connect(home, KEY, "http://localhost:2/v1")

    async with opened(home) as client:
        await client.account.import_(exported)

        assert (await client.providers.use("gw")).base_url == "http://localhost:2/v1"


async def test_a_damaged_export_is_named_and_nothing_is_taken(exported, tmp_path):
    (exported / "settings" / "z.ttl").write_text("<a> <b> <c> .\n<a> <b> .")
    home = SqliteStore()

    async with opened(home) as client:
        with pytest.raises(BadInput, match=r"z\.ttl is not valid Turtle .*line 2"):
            await client.account.import_(exported)
        with pytest.raises(BadInput, match=r"no \.ttl files"):
            await client.account.import_(tmp_path / "missing")

    assert await home.list(Message) == []


async def test_keys_are_still_there_for_the_client_that_uploaded_them(store, pod):
    await connect(store, KEY, "http://localhost:1/v1")
    async with opened(store, pod) as client:
        before = await client.providers.status()
        await client.account.upload()
        assert await client.providers.status() == before != []


async def test_using_a_key_never_puts_back_one_that_another_process_removed(store, pod):
    keys = [Credential(id=id, created=NOW, provider="openai", api_key=KEY + id) for id in "ab"]
    await pod.put(*keys)
    async with opened(store, pod) as first, opened(SqliteStore(), pod) as second:
        await first.providers.status()
        await second.providers.disconnect("openai")
        assert await first.providers.use("openai") is None
    assert await pod.list(Credential) == []


async def test_an_import_names_the_grants_that_it_brings(store, tmp_path):
    await store.put(THREAD, Grant(id="g1", created=NOW, rules=("command:make",), workspace="/shop"))
    async with opened(store) as client:
        await client.account.export(tmp_path / "export")
    async with opened(SqliteStore(), on_notice=(notices := []).append) as client:
        await client.account.import_(tmp_path / "export")
    assert ["command:make in /shop" in notice for notice in notices] == [True]


def test_the_outbox_queues_every_kind_that_is_synced():
    assert tuple(cls.kind for cls in SYNCED) == KINDS
