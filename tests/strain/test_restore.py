"""The embedded Pod's backups, and the way back from a damaged file."""

import contextlib
import importlib
import os
import pkgutil
import random
import shlex
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import attrs
import pytest

import linx
from linx.adapters.sqlite.backups import RECORD_CLASSES, PodBackups, record_class
from linx.adapters.sqlite.restore import check_backups, check_database, restore
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.files import lock
from linx.domain.approval import Approval, Grant, Mode, Request, Verdict
from linx.domain.delivery.steering import TaskNotes
from linx.domain.errors import StorageError
from linx.domain.providers import Credential
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.domain.sync import supersedes
from linx.domain.thread import Author, Message, Role
from linx.domain.tools import ToolKind
from tests.support.cli import KEY
from tests.support.disks import can_mount, small_disk
from tests.support.loop import LoopProject, task
from tests.support.waiting import wait_until

NOW = datetime(2030, 1, 1, tzinfo=UTC)
OLD_KEY = "sk-erased-9d41c07be2a85f36"
LONG = bool(os.environ.get("LINX_LONG"))


def key(text=KEY, id="cred_1"):
    return Credential(id=id, created=NOW, provider="gw", api_key=text)


def grant(id, **fields):
    return Grant(id=id, created=NOW, rules=("command:make",), workspace="/w", **fields)


def revoked(id):
    return grant(id, revoked=NOW, modified=NOW + timedelta(seconds=1))


def message(number, size=300):
    said = {"role": Role.USER, "author": Author.USER, "text": f"word{number} {'x' * size}"}
    return Message(id=f"m{number}", created=NOW, thread_id="t", **said)


MESSAGES = [message(number) for number in range(40)]


class Pod:
    """A Pod's file. Each call is like one command: it opens the file and closes it."""

    def __init__(self, folder):
        self.folder, self.path, self.notices = folder, folder / "pod.sqlite", []
        self.backups = PodBackups(self.path)

    @contextlib.asynccontextmanager
    async def open(self):
        store = SqliteStore(self.path, self.notices.append)
        try:
            yield store
        finally:
            await store.close()

    async def put(self, *records, an_hour_later=False):
        if an_hour_later:
            os.utime(self.backups.last_attempt_file, (0, 0))
        async with self.open() as store:
            await store.put(*records)

    async def delete(self, *records):
        async with self.open() as store:
            await store.delete(*records)

    async def list(self, cls):
        async with self.open() as store:
            return list(await store.list(cls))

    async def in_force(self):
        return [each.id for each in await self.list(Grant) if each.holds("s", "/w")]

    async def restore(self):
        async def no_journals(store):
            return 0

        async with self.open() as store:
            return "\n".join(await restore(self.path, store, no_journals))

    def files(self):
        found = (file for file in self.folder.rglob("*") if file.is_file())
        return {str(file.relative_to(self.folder)): file.read_bytes() for file in found}

    def holding(self, text):
        return sorted(name for name, data in self.files().items() if text.encode() in data)


@pytest.fixture
async def pod(tmp_path):
    """A Pod with a snapshot, after which a key was replaced and grants were made and revoked."""
    pod = Pod(tmp_path / "pod")
    await pod.put(key(OLD_KEY), grant("taken back"), *MESSAGES)
    await pod.put(key(), revoked("taken back"), grant("new"))
    return pod


def change(file, how):
    file.write_bytes(how(file.read_bytes()))


def overwrite(file, old, new):
    assert old in file.read_bytes()
    change(file, lambda data: data.replace(old, new))


def without_search_index(file):
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE words_data SET block = x'ffffffffffff' WHERE id > 10")


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut in half": lambda file: change(file, lambda data: data[: len(data) // 2 + 77]),
    "zeroed header": lambda file: change(file, lambda data: bytes(4096) + data[4096:]),
    "garbled version": lambda file: change(file, lambda data: data[:60] + b"\x7f" + data[61:]),
    "garbled schema": lambda file: overwrite(file, b"body TEXT NOT", b"bxdy TEXT NOT"),
    "no longer UTF-8": lambda file: overwrite(file, b"word7 x", b"word7 \xff"),
    "garbled field": lambda file: overwrite(file, b'"apiKey"', b'"apiKex"'),
    "garbled key": lambda file: overwrite(file, KEY.encode(), KEY.encode()[:-1] + b"X"),
    "garbled rule": lambda file: overwrite(file, b"command:make", b"command:mak*"),
    "garbled search index": without_search_index,
}


async def assert_restored(pod):
    check_database(pod.path)
    assert await pod.list(Credential) == [key()]
    assert await pod.list(Grant) == [revoked("taken back"), grant("new")]
    assert await pod.list(Message) == MESSAGES


@pytest.mark.parametrize("how", DAMAGE)
async def test_everything_comes_back_but_what_was_erased_or_revoked(pod, how):
    DAMAGE[how](pod.path)
    with pytest.raises(StorageError, match="linx doctor --restore") as found:
        check_database(pod.path)

    report = await pod.restore()

    await assert_restored(pod)
    assert KEY[:20] not in str(found.value)
    assert "Restored 1 key, 1 grant, 0 Threads, 40 Messages" in report
    assert len(list(pod.backups.folder.glob("damaged_*"))) == (how not in ("deleted", "emptied"))
    assert pod.holding(OLD_KEY) == []
    assert pod.holding(KEY[:20]) == ["pod.backups/keys.sqlite", "pod.sqlite"]
    assert {stat.S_IMODE(each.stat().st_mode) for each in pod.folder.rglob("*")} == {0o600, 0o700}
    async with pod.open() as store:
        assert await store.search("word7", limit=5) == [MESSAGES[7]]


@pytest.mark.parametrize("seed", range(300 if LONG else 2))
async def test_a_stretch_of_random_bytes_anywhere(pod, seed):
    chance = random.Random(seed)
    size = chance.choice([40, 600, 9000])
    at = chance.randrange(pod.path.stat().st_size - size)
    change(pod.path, lambda data: data[:at] + chance.randbytes(size) + data[at + size :])

    await pod.restore()

    await assert_restored(pod)


async def test_what_is_newer_than_the_backup_is_read_from_the_damaged_file(pod):
    later = [message(number) for number in range(40, 80)]
    await pod.put(*later)
    page = pod.path.read_bytes().index(b"word20 x") // 4096 * 4096
    change(pod.path, lambda data: bytes(100) + data[100:page] + bytes(4096) + data[page + 4096 :])
    damaged = pod.path.read_bytes()

    await pod.restore()

    assert await pod.list(Message) == MESSAGES + later
    [aside] = pod.backups.folder.glob("damaged_*")
    assert aside.read_bytes() == damaged.replace(KEY.encode(), b"*" * len(KEY))


async def test_a_changed_letter_gives_way_to_the_backup(pod):
    overwrite(pod.path, b"word7 x", b"word7 y")
    DAMAGE["zeroed header"](pod.path)

    await pod.restore()

    assert await pod.list(Message) == MESSAGES


async def test_a_key_that_spans_pages_is_not_in_the_damaged_copy(pod):
    long = "".join(random.Random(1).choices("abcdef0123456789", k=8000))
    await pod.put(key(long))
    DAMAGE["zeroed header"](pod.path)
    await pod.restore()

    await pod.delete(key(long))

    assert [at for at in range(0, 7968, 32) if pod.holding(long[at : at + 32])] == []


async def test_nothing_that_waited_or_was_switched_on_is_allowed_by_a_restore(pod):
    request = Request(kind=ToolKind.COMMAND, title="deploy")
    notes = TaskNotes(id="n", created=NOW, scope="s", task_id="a", title="A", waiting=("Yes",))
    session = SessionRecord(id="s", created=NOW, thread_id="s", workspace="/w")
    waiting = Approval(id="a", created=NOW, thread_id="s", request=request)
    trusting = attrs.evolve(session, mode=Mode.EDITS, auto=True)
    await pod.put(waiting, notes, trusting, an_hour_later=True)
    await pod.delete(notes)
    pod.path.unlink()

    report = await pod.restore()

    assert await pod.list(Approval) == []
    assert await pod.list(TaskNotes) == []
    assert await pod.list(SessionRecord) == [session]
    assert "Left out 1 request that had no answer yet." in report


async def test_without_the_copy_of_grants_the_file_gives_keys_but_no_grant(pod):
    DAMAGE["zeroed header"](pod.path)
    DAMAGE["zeroed header"](pod.backups.keys)

    report = await pod.restore()

    assert await pod.list(Credential) == [key()]
    assert await pod.in_force() == []
    assert "linx will ask again" in report


async def test_a_file_that_went_back_in_time_does_not_bring_a_grant_back(pod):
    earlier = pod.path.read_bytes()
    await pod.put(revoked("new"))
    pod.path.write_bytes(earlier)

    await pod.restore()

    assert await pod.in_force() == []


async def test_a_damaged_log_takes_no_key_or_revocation_with_it(pod, tmp_path):
    async with pod.open() as store:
        await store.put(key("sk-second", "cred_2"))
        await store.put(revoked("new"))
        await store.put(message(99))
        killed = Pod(shutil.copytree(pod.folder, tmp_path / "killed"))
    change(killed.folder / "pod.sqlite-wal", lambda data: bytes(len(data)))

    assert await killed.list(Message) == MESSAGES
    assert len(await killed.list(Credential)) == 2
    assert await killed.in_force() == []


async def test_a_login_keeps_its_records_and_is_sent_them_again(pod):
    async with pod.open() as store:
        await store.outbox.adopt("https://me.test/#me")
    pod.path.unlink()

    await pod.restore()

    async with pod.open() as store:
        assert await store.outbox.owner(grant("new")) == "https://me.test/#me"
        waiting = await store.outbox.waiting("https://me.test/#me", after=0, limit=99)
    assert [each.copy for each in waiting if each.record == revoked("taken back")] == [True]


async def test_snapshots_are_hourly_and_rotate(pod):
    [first] = pod.backups.snapshots()
    for day in (4, 3, 2):
        shutil.copy(first, first.with_name(f"0000000{day}_2020-01-0{day}T00-00-00Z.sqlite"))
    first.unlink()

    for number in range(3):
        await pod.put(message(50 + number), an_hour_later=True)

    assert [int(each.name[:8]) for each in pod.backups.snapshots()] == [7, 6, 4, 3]


async def test_a_damaged_pod_rotates_no_backup_away_and_says_so(pod):
    DAMAGE["no longer UTF-8"](pod.path)
    before = pod.backups.snapshots()

    await pod.put(message(50), an_hour_later=True)

    assert pod.backups.snapshots() == before
    assert ["linx doctor --restore" in notice for notice in pod.notices] == [True]


async def test_a_lost_pod_is_not_replaced_by_an_empty_one(pod):
    pod.path.unlink()

    with pytest.raises(StorageError, match=r"doctor --restore.*remove .*pod\.backups"):
        await pod.put(message(50))

    assert not pod.path.exists()


@pytest.mark.parametrize("how", ["zeroed header", "cut in half", "no longer UTF-8", "emptied"])
async def test_a_damaged_backup_falls_to_the_next(pod, how):
    await pod.put(attrs.evolve(MESSAGES[0], text="gone"), an_hour_later=True)
    newest, older = pod.backups.snapshots()
    older.rename(older.with_name("00000001_2020-02-03T04-05-06Z.sqlite"))
    DAMAGE[how](newest)
    with pytest.raises(StorageError, match=f"{newest.name} is damaged"):
        check_backups(pod.path)
    pod.path.unlink()

    report = await pod.restore()

    assert (await pod.list(Message))[1:] == MESSAGES[1:]
    assert f"{newest.name} is damaged too" in report
    assert "stored after 2020-02-03 04:05:06 UTC" in report


@pytest.mark.parametrize("how", ["zeroed header", "garbled key"])
async def test_a_key_is_erased_from_a_damaged_copy_too(pod, how):
    DAMAGE[how](pod.backups.keys)

    await pod.delete(key())

    assert pod.holding(KEY[:20]) == []
    pod.path.unlink()
    await pod.restore()
    assert await pod.in_force() == ["new"]


async def test_a_key_that_a_release_without_backups_erased_leaves_with_the_next_one(pod):
    older = SqliteStore(pod.path, backed_up=False)
    await older.delete(key())
    await older.close()

    await pod.put(message(50), an_hour_later=True)

    assert pod.holding(KEY) == []


async def killed_everywhere(pod, action, tmp_path):
    """Return a copy of the folder for each state that a kill during `action` could leave."""
    states, steps = {}, {"execute", "executemany", "commit", "close", "unlink", "replace", "flush"}

    def on_call(frame, event, function):
        if event == "c_return" and function.__name__ in steps:
            files = {name: data for name, data in pod.files().items() if "-shm" not in name}
            # A restore's own files only ever get thrown away, so their names say enough.
            seen = tuple((name, "restoring" in name or data) for name, data in files.items())
            states[seen] = files

    sys.setprofile(on_call)
    try:
        await action
    finally:
        sys.setprofile(None)
    copies = [Pod(tmp_path / f"killed {number}") for number in range(len(states))]
    for copy, files in zip(copies, states.values(), strict=True):
        for name, data in files.items():
            (file := copy.folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)
            file.write_bytes(data)
    assert len(copies) >= 4
    return copies


async def test_a_kill_while_a_key_is_erased_leaves_it_in_no_backup_once_it_is_gone(pod, tmp_path):
    copies = await killed_everywhere(pod, pod.delete(key()), tmp_path)

    gone = [copy for copy in copies if await copy.list(Credential) == []]

    assert 0 < len(gone) < len(copies)
    assert [copy.holding(KEY) for copy in gone] == [[]] * len(gone)


async def test_a_kill_while_a_grant_is_revoked_lets_no_restore_bring_it_back(pod, tmp_path):
    copies = await killed_everywhere(pod, pod.put(revoked("new")), tmp_path)

    gone = [copy for copy in copies if await copy.in_force() == []]

    assert 0 < len(gone) < len(copies)
    for copy in gone:
        copy.path.unlink()
        await copy.restore()
        assert await copy.in_force() == []


async def test_a_kill_during_a_backup_leaves_a_whole_one_and_no_stray_key(pod, tmp_path):
    for copy in await killed_everywhere(
        pod, pod.put(grant("new"), key(), message(50), an_hour_later=True), tmp_path
    ):
        assert copy.holding(KEY) == ["pod.backups/keys.sqlite", "pod.sqlite"]
        copy.path.unlink()
        await copy.restore()
        assert (await copy.list(Message))[:40] == MESSAGES


@pytest.mark.long
async def test_a_restore_that_is_killed_can_run_again(tmp_path):
    pod = Pod(tmp_path / "pod")
    await pod.put(message(1))
    await pod.put(key(), grant("new"), message(2))
    DAMAGE["zeroed header"](pod.path)

    for copy in await killed_everywhere(pod, pod.restore(), tmp_path):
        await copy.restore()

        assert await copy.list(Message) == [message(1), message(2)]
        assert await copy.in_force() == ["new"]
        assert await copy.list(Credential) == [key()]
        assert copy.holding(KEY) == ["pod.backups/keys.sqlite", "pod.sqlite"]


async def test_a_restore_changes_nothing_while_another_has_the_file_open(pod, monkeypatch):
    monkeypatch.setattr("linx.adapters.sqlite.restore.LOCK_WAIT_SECONDS", 0)
    async with pod.open() as other:
        await other.ids(Message)
        pod.path.unlink()
        with pytest.raises(StorageError, match="End every linx"):
            await pod.restore()
        await other.put(grant("later"))

    await pod.restore()

    assert await pod.in_force() == ["new", "later"]


async def test_nor_while_a_program_that_is_not_this_linx_has(pod, monkeypatch):
    monkeypatch.setattr("linx.adapters.sqlite.restore.LOCK_WAIT_SECONDS", 0)
    DAMAGE["garbled rule"](pod.path)
    reader = "db = __import__('sqlite3').connect('pod.sqlite'); db.execute('PRAGMA user_version')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": pod.folder}
    with subprocess.Popen([sys.executable, "-Suc", f"{reader}; input('!')"], **pipes) as other:
        other.stdout.read(1)
        with pytest.raises(StorageError, match="Another program has"):
            await pod.restore()
        other.communicate(b"\n")


async def test_a_large_pod_is_backed_up_by_another_process(pod, monkeypatch):
    monkeypatch.setattr("linx.adapters.sqlite.backups.INLINE_BYTES", 0)
    # Only this process is kept from doing it.
    monkeypatch.setattr(PodBackups, "try_snapshot", None)

    await pod.put(message(50), an_hour_later=True)

    wait_until(lambda: len(pod.backups.snapshots()) == 2)
    pod.path.unlink()
    await pod.restore()
    assert await pod.list(Message) == [*MESSAGES, message(50)]


def python_that(pod, monkeypatch, first):
    """Have the Pod backed up in the background, by a Python that starts with a shell command."""
    python = pod.folder.parent / "python"
    python.write_text(f'#!/bin/sh\n{first}\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr("linx.adapters.sqlite.backups.INLINE_BYTES", 0)


async def test_a_backup_whose_process_crashes_is_reported(pod, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/python/lib")
    monkeypatch.setenv("SOME_KEY", KEY)
    python_that(pod, monkeypatch, 'echo "No libpython in $LD_LIBRARY_PATH$SOME_KEY." >&2; exit 1')

    await pod.put(message(50), an_hour_later=True)

    wait_until(pod.backups.last_failure)
    with pytest.raises(StorageError, match=r"failed\. No libpython in /opt/python/lib\. "):
        check_backups(pod.path)


async def test_a_backup_in_the_background_waits_for_one_that_is_under_way(pod, monkeypatch):
    await pod.put(message(50))
    waits = threading.Event()

    def lock_in_turn(descriptor):
        waits.set()
        lock(descriptor)

    monkeypatch.setattr("linx.adapters.sqlite.backups.lock", lock_in_turn)
    with pod.backups.last_attempt_file.open() as under_way:
        lock(under_way.fileno())
        second = threading.Thread(target=pod.backups.try_snapshot, kwargs={"wait": True})
        second.start()
        wait_until(waits.is_set)
        assert len(pod.backups.snapshots()) == 1
    second.join()

    pod.path.unlink()
    await pod.restore()
    assert await pod.list(Message) == [*MESSAGES, message(50)]


@pytest.mark.parametrize("revoked_here", [True, False])
async def test_a_restore_undoes_no_revocation_that_a_slow_clock_has_dated(tmp_path, revoked_here):
    earlier = NOW - timedelta(minutes=5)
    live, taken_back = grant("g"), grant("g", revoked=earlier, modified=earlier)
    ours, theirs = (taken_back, live) if revoked_here else (live, taken_back)
    pod, me = Pod(tmp_path), "https://pod.test/me"
    async with pod.open() as store:
        store.outbox.write_as(me, lambda: None)
        await store.put(ours)
    pod.path.unlink()

    await pod.restore()

    async with pod.open() as store:
        [change] = await store.outbox.waiting(me, after=0, limit=9)
    assert supersedes(change, theirs) is revoked_here


def test_every_kind_of_record_is_known_to_the_backups():
    for module in pkgutil.walk_packages(linx.domain.__path__, "linx.domain."):
        importlib.import_module(module.name)
    classes = {cls.kind: cls.__name__ for cls in Record.__subclasses__()}

    assert {kind: record_class(kind).__name__ for kind in RECORD_CLASSES} == classes


async def test_a_home_in_use_comes_back_with_its_evidence_and_latest_turns(cli, server):
    project = LoopProject(cli)
    project.script(task("a"), rules=[{"match": "Build", "steps": [{"run": "echo built"}]}])
    await project.run()
    async with project.open() as client:
        await client.providers.connect("gw", api_key=KEY, base_url=server.url, model="m")
        thread = await client.threads.new()
        await thread.ask("a mistake")
        os.utime(cli.home / "pod.backups" / "last-attempt", (0, 0))
    async with project.open() as client:
        async with client.session(resume=thread.id) as session:
            await session.rewind()
            await session.prompt("after the backup")
        always = {"on_approval": lambda approval: Verdict.ACCEPT_ALWAYS}
        async with client.session("fake", cwd=cli.cwd, **always) as session:
            await session.prompt("Build")
        before = await all_of(client, project)
    (cli.home / "pod.sqlite").unlink()

    async with project.open() as client:
        findings = await client.doctor(restore=True)

        assert await all_of(client, project) == before
    assert [each for each in findings if not each.ok] == []
    assert all(before.values())


async def all_of(client, project):
    sessions = await client.sessions.recent()
    return {
        "messages": {each.id: await client.sessions.messages(each.id) for each in sessions},
        "keys": await client.providers.status(),
        "grants": await client.approvals.grants(str(project.repo)),
        "deliveries": await client.loop.deliveries(project.repo),
    }


@pytest.mark.skipif(not can_mount(), reason="needs Linux user namespaces")
@pytest.mark.long
@pytest.mark.parametrize("spare_kib", range(0, 300, 25))
async def test_a_restore_without_room_says_so_and_works_once_there_is(cli, spare_kib):
    pod = Pod(cli.home)
    await pod.put(key(), *MESSAGES)
    DAMAGE["zeroed header"](pod.path)
    with small_disk(cli, cli.user_home) as disk:
        disk.fill(spare=spare_kib * 1024)
        full = disk.run("doctor", "--restore", code=None).stdout
        disk.free()
        roomy = disk.run("doctor", "--restore", code=None).stdout

    assert "FAIL restore" in full
    assert "Free some disk space" in full or "disk is healthy and not full" in full
    assert "Restored 1 key, 0 grants, 0 Threads, 40 Messages" in roomy
