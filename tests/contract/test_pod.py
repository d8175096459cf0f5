import asyncio
import contextlib
import sqlite3
import stat
from datetime import timedelta

import attrs
import pytest

import linx
from linx.adapters.replica import Replica
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.approval import Approval, Question, Verdict
from linx.domain.errors import StorageError
from linx.domain.providers import Credential
from linx.domain.session import SessionRecord
from linx.domain.thread import Message, MessageStatus
from linx.testing.pod import NOW, PodContract, decided, message, pending
from tests.support.records import every_kind
from tests.support.sdk import app_of


@pytest.fixture
async def on_disk(tmp_path):
    store = SqliteStore(tmp_path / "linx" / "pod.sqlite")
    yield store
    await store.close()


class TestSqlite(PodContract):
    @pytest.fixture(params=["memory", "file"])
    def pod(self, request, on_disk):
        return on_disk if request.param == "file" else SqliteStore()

    async def test_a_failed_transaction_keeps_nothing(self, pod):
        with pytest.raises(ZeroDivisionError):
            async with pod.transaction():
                await pod.put(message("m1"))
                raise ZeroDivisionError

        assert await pod.list(Message) == []

    async def test_other_tasks_stay_out_of_a_transaction(self, pod):
        begun = asyncio.Event()

        async def failing():
            async with pod.transaction():
                await pod.put(message("undone"))
                begun.set()
                await asyncio.sleep(0.01)
                raise ZeroDivisionError

        failure = asyncio.create_task(failing())
        await begun.wait()
        seen, _ = await asyncio.gather(pod.get(Message, "undone"), pod.put(message("kept")))

        with pytest.raises(ZeroDivisionError):
            await failure
        assert seen is None
        assert await pod.ids(Message) == {"kept"}

    async def test_a_task_started_in_a_transaction_joins_it(self, pod):
        with pytest.raises(ZeroDivisionError):
            async with pod.transaction():
                await asyncio.gather(pod.put(message("m1")), pod.put(message("m2")))
                raise ZeroDivisionError

        assert await pod.list(Message) == []

    async def test_recent_filters_and_pages(self, pod):
        for n in range(6):
            await pod.put(
                SessionRecord(
                    id=f"s{n}",
                    thread_id=f"s{n}",
                    created=NOW + timedelta(seconds=n),
                    workspace="/a" if n else "/b",
                    issue_id="issue" if n == 4 else None,
                )
            )

        page = await pod.recent(SessionRecord, workspace="/a", issue_id=None, limit=2, offset=1)

        assert [session.id for session in page] == ["s3", "s2"]

    @pytest.mark.parametrize(
        ("query", "threads"),
        [
            ("数据", ["zh"]),
            ("库", ["zh"]),
            ("数据库 sqlite", ["zh"]),
            ("DEPLOY", ["en"]),
            ("kuber", ["en"]),
            ("cafe", ["en"]),
            ("sqlite", ["en", "zh"]),
            ('"sqlite* (', ["en", "zh"]),
            ("据数", []),
            ("sqlite OR nothing", []),
            ("*", []),
        ],
    )
    async def test_search_finds_words_in_any_script(self, pod, query, threads):
        await pod.put(message("m1", "请把数据库换成SQLite吧", thread_id="zh"))
        await pod.put(message("m2", "Deploying SQLite to Kubernetes, café", thread_id="en"))
        await pod.put(message("m3", "sqlite again", thread_id="en"))

        assert [hit.thread_id for hit in await pod.search(query, limit=5)] == threads

    async def test_search_forgets_replaced_and_abandoned_text(self, pod):
        await pod.put(message("m1", "apples"), message("m2", "plums"))
        await pod.put(message("m1", "pears"))
        await pod.put(attrs.evolve(message("m2", "plums"), status=MessageStatus.ABANDONED))

        found = [len(await pod.search(word, limit=5)) for word in ("apples", "pears", "plums")]

        assert found == [0, 1, 0]


class TestReplica(PodContract):
    @pytest.fixture
    def pod(self):
        return Replica(SqliteStore())


@pytest.mark.real
class TestSolid(PodContract):
    @pytest.fixture
    async def pod(self, solid):
        async with linx.open() as client:
            await solid.user().login_with(client)
            yield app_of(client).account.key_store()

    async def test_every_kind_is_put_changed_and_deleted(self, pod):
        for records in (every_kind("first"), every_kind()):
            await pod.delete(*(each for each in records if isinstance(each, Approval | Question)))
            await pod.put(*records)

            assert [await pod.list(type(each)) for each in records] == [[r] for r in records]

        await pod.delete(*records)
        assert not any([await pod.list(type(each)) for each in records])


async def test_a_decision_in_another_process_ends_the_watch(on_disk, tmp_path):
    other = SqliteStore(tmp_path / "linx" / "pod.sqlite")
    await on_disk.put(pending())

    standing = await other.settle(decided(pending(), Verdict.ACCEPT))

    assert await on_disk.watch(pending()) == standing


@pytest.fixture
async def other_program(on_disk, tmp_path):
    await on_disk.put(message("before"))
    path = tmp_path / "linx" / "pod.sqlite"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


async def test_writes_wait_in_order_for_a_lock_while_reads_go_on(on_disk, other_program):
    other_program.execute("BEGIN IMMEDIATE")
    older = asyncio.create_task(on_disk.put(message("m1", "older")))
    cancelled = asyncio.create_task(on_disk.put(message("cancelled")))
    await asyncio.sleep(0.1)
    cancelled.cancel()

    assert await on_disk.ids(Message) == {"before"}
    other_program.execute("ROLLBACK")
    await on_disk.put(message("m1", "newer"))
    await older
    assert [each.text for each in await on_disk.list(Message)] == ["hello", "newer"]


async def test_opening_waits_for_an_exclusive_lock(on_disk, other_program):
    await on_disk.close()
    other_program.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    reading = asyncio.create_task(on_disk.ids(Message))
    await asyncio.sleep(0.05)

    assert not reading.done()
    other_program.close()
    assert await reading == {"before"}


async def test_a_lock_that_stays_fails_the_write(on_disk, other_program, monkeypatch):
    monkeypatch.setattr("linx.adapters.sqlite.database.BUSY_SECONDS", 0.05)
    other_program.execute("BEGIN IMMEDIATE")

    with pytest.raises(StorageError, match="Another program is holding it"):
        await on_disk.put(message("m1"))


async def test_a_deleted_key_leaves_the_log_once_a_reader_ends(on_disk, other_program, tmp_path):
    key = Credential(id="cred_1", created=NOW, provider="gw", api_key="sk-very-secret")
    await on_disk.put(key)
    other_program.executescript("BEGIN; SELECT * FROM records")
    asyncio.get_running_loop().call_later(0.05, other_program.execute, "ROLLBACK")

    await on_disk.delete(key)

    files = (file for file in (tmp_path / "linx").rglob("*") if file.is_file())
    assert not [f for f in files if b"sk-very-secret" in f.read_bytes()]


async def test_the_files_are_private_and_keep_no_deleted_key(on_disk, tmp_path):
    key = Credential(id="cred_1", created=NOW, provider="gw", api_key="sk-very-secret")
    await on_disk.put(key)
    await on_disk.delete(key)

    files = [file for file in (tmp_path / "linx").rglob("*") if file.is_file()]
    assert stat.S_IMODE((tmp_path / "linx").stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert not [file for file in files if b"sk-very-secret" in file.read_bytes()]


async def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    path = tmp_path / "pod.sqlite"
    path.write_bytes(b"not a database" * 100)

    with pytest.raises(StorageError, match="damaged"):
        await SqliteStore(path).list(Message)

    assert path.read_bytes() == b"not a database" * 100


async def test_a_file_from_a_newer_version_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "pod.sqlite").execute("PRAGMA user_version = 999")

    with pytest.raises(StorageError, match="Upgrade linx"):
        await SqliteStore(tmp_path / "pod.sqlite").list(Message)
