"""A disk that is full or read-only gives one clear message, and loses nothing."""

import json
import re
import shutil
from pathlib import Path

import pytest

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.adapters.system.files import writing
from linx.domain.approval import Approval
from linx.domain.delivery.issue import Delivery
from linx.domain.errors import StorageError
from tests.support.disks import can_mount, small_disk
from tests.support.fake_agent import FakeAgent
from tests.support.fake_sessions import notes, opened
from tests.support.loop import LoopProject, do, task, work
from tests.support.repos import write
from tests.support.waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_mount(), reason="needs Linux user namespaces"),
]

TYPED = "The one copy of my thought"


@pytest.fixture
def agent(cli, tmp_path):
    agent = FakeAgent(tmp_path / "agent")
    cli.configure(agent.toml())
    return agent


@pytest.fixture
def disk(cli, server, agent):
    cli.connect(server)
    cli("chat", "earlier")
    with small_disk(cli, cli.user_home) as disk:
        yield disk


def errors(stderr):
    return [line for line in stderr.splitlines() if line.startswith("linx: ")]


def history(disk, server):
    """What a model is told of the latest Thread."""
    disk.run("chat", "--continue", "now")
    return [text for _, text in server.sent()[:-1]]


@pytest.mark.parametrize("spare_kib", [0, 36, 44, 60, 76, 92])
def test_wherever_the_space_runs_out_the_message_is_kept_or_given_back(disk, server, spare_kib):
    disk.fill(spare=spare_kib * 1024)

    done = disk.run("chat", "--continue", input=TYPED, code=None)

    disk.free()
    kept = history(disk, server)
    assert kept[:2] == ["earlier", "ok"]
    assert len(errors(done.stderr)) == done.returncode
    assert done.returncode == 0 or "space" in done.stderr or "not full" in done.stderr
    if "is saved in" in done.stderr:
        assert [file.read_text() for file in disk.files.rglob("unsent/*")] == [TYPED]
    if "is saved in" in done.stderr or f"Not sent: {TYPED}" in done.stderr:
        assert kept[2:] == []
    else:
        assert kept[2:] == [TYPED, *done.stdout.split()]


@pytest.mark.parametrize("command", [["chat"], ["--backend", "fake", "--print"]])
def test_a_read_only_home_is_named_and_the_message_is_given_back(disk, server, command):
    disk.remount("ro")

    done = disk.run(*command, input=TYPED, code=1)

    [error] = errors(done.stderr)
    assert ".solid/apps/linx" in error and "write" in error
    assert f"Not sent: {TYPED}" in done.stderr
    disk.remount("rw")
    assert history(disk, server) == ["earlier", "ok"]


def test_a_reply_that_met_a_full_disk_is_stored_once_there_is_room(disk, agent, cli, tmp_path):
    gate = tmp_path / "gate"
    agent.script({"match": "one", "steps": [{"text": "First\n"}, {"wait_for": str(gate)}]})
    with disk.start("--backend", "fake") as process:
        print("one", file=process.stdin, flush=True)
        assert process.stdout.readline() == "First\n"
        disk.fill()
        gate.touch()
        [error] = next(filter(None, map(errors, process.stderr)))
        disk.free()
        process.communicate("two\n")

    disk.run("--continue", "--backend", "fake", "--print", "three")

    assert "Free some disk space" in error
    told = agent.prompts()[-1]
    assert [told.count(text) for text in ("one\n", "First", "two\n")] == [1, 1, 1], told


async def test_a_turn_stays_in_the_thread_if_its_journal_fails_as_it_ends(cli, agent):
    agent.script({"match": "one", "steps": [{"text": "Half"}, {"error": "Out of luck"}]})
    async with opened(cli) as (session, _):

        def block_the_journal(event):
            if event.type == "assistant.done" and not session.messages:
                [record] = cli.home.rglob("session.json")
                record.unlink()
                record.mkdir()

        session.subscribe(block_the_journal)
        with pytest.raises(StorageError, match=r"session\.json"):
            await session.prompt("one")
        next(cli.home.rglob("session.json")).rmdir()
        await session.prompt("two")

    async with linx.open(env=cli.env) as client:
        kept = await client.sessions.messages(session.id)
    assert [message.text for message in kept] == ["one", "Half", "two", "ok"]


async def test_each_request_that_is_refused_for_lack_of_space_is_named(cli, agent):
    class FullStore(SqliteStore):
        async def put(self, *records):
            if any(isinstance(record, Approval) for record in records):
                raise StorageError("The disk is full.")
            await super().put(*records)

    agent.script(fallback=[{"run": "touch a"}, {"run": "touch b"}, {"run": "touch b"}])
    async with (
        linx.open(env=cli.env, store=FullStore()) as client,
        client.session("fake", cwd=cli.cwd, allow="*") as session,
    ):
        events = [event async for event in session.stream("Go")]

    assert re.findall("refused `(.*)`.*is full", notes(events)) == ["touch a", "touch b", "touch b"]
    assert not list(cli.cwd.iterdir())


async def test_an_undo_that_failed_just_after_it_was_stored_still_reaches_the_backlog(cli):
    class FullAfterPut(SqliteStore):
        async def put(self, *records):
            await super().put(*records)
            if any(isinstance(each, Delivery) and each.state == "undone" for each in records):
                raise StorageError("The disk is full.")

    project, store = LoopProject(cli), FullAfterPut(cli.home / "pod.sqlite")
    project.script(task("a"))
    await project.run()
    async with project.open(store=store) as client:
        with pytest.raises(StorageError):
            await client.loop.undo(project.repo)
    await store.close()

    await project.ask("undo")

    assert project.statuses() == {"a": "pending"}


@pytest.mark.parametrize("full", ["home", "repo"])
def test_a_loop_stops_at_a_full_disk_and_goes_on_later(cli, tmp_path, full):
    project, gate = LoopProject(cli), tmp_path / "gate"
    waits = work("b", [{"wait_for": str(gate)}, {"text": "Written."}], do("b"))
    project.script(task("a"), task("b", dependsOn=["a"]), rules=[waits])
    command = ("loop", *project.arguments, "-y")
    with small_disk(cli, cli.user_home if full == "home" else cli.cwd) as disk:
        with disk.start(*command) as process:
            wait_until(lambda: "b" in project.calls("task"))
            disk.fill()
            gate.touch()
            said = "".join(process.communicate())
        disk.free()

        disk.run(*command)

        status = json.loads(disk.run("loop", "status", "--json").stdout)
    assert process.returncode in (1, 4) and "space" in said and "Unexpected" not in said, said
    assert (status["state"], project.calls("task").count("a")) == ("finished", 1)


def test_a_folder_that_cannot_be_copied_for_lack_of_space_says_so(tmp_path):
    write(tmp_path / "folder", {"a": "text"})

    def copy(source, target):
        Path("/dev/full").write_bytes(Path(source).read_bytes())

    with pytest.raises(StorageError, match=r"device\. Free some disk space"), writing(tmp_path):
        shutil.copytree(tmp_path / "folder", tmp_path / "copy", copy_function=copy)


def test_output_to_a_full_disk_is_one_error_and_the_reply_is_kept(cli, server):
    cli.connect(server)
    with open("/dev/full", "w") as full:
        process = cli.start("chat", "-", stdout=full)
        _, stderr = process.communicate(TYPED)

    assert process.returncode == 1
    assert stderr.startswith("linx: Cannot write the output") and stderr.count("\n") == 1
    cli("chat", "--continue", "now")
    assert [text for _, text in server.sent()] == [TYPED, "ok", "now"]
