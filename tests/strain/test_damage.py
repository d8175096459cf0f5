"""A damaged database or journal, a clock that jumps, and text that is no text."""

import asyncio
import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import linx
from linx.domain.errors import StorageError
from tests.support.cli import KEY
from tests.support.fake_agent import FakeAgent
from tests.support.loop import LoopProject, do, task, work
from tests.support.raw_server import DONE, chunk, stream


@pytest.fixture
async def history(cli, server, tmp_path):
    """A chat with a turn taken back and a backend Session with a tool call: Messages by id."""
    steps = [{"text": "Looking."}, {"run": "echo 你好"}, {"text": "Seen."}]
    cli.configure(FakeAgent(tmp_path / "agent", fallback=steps).toml())
    async with linx.open() as client:
        await client.providers.connect("gw", api_key=KEY, base_url=server.url, model="m")
        for backend in ("linx", "fake"):
            async with client.session(backend, cwd=cli.cwd, allow="*") as session:
                await session.prompt("first 项目")
                await session.prompt("a mistake")
                await session.rewind()
                await session.prompt("second")
        return await everything(client)


async def everything(client):
    records = await client.sessions.recent()
    return {record.id: await client.sessions.messages(record.id) for record in records}


def lose_the_pod(cli):
    (cli.home / "pod.sqlite").unlink()
    shutil.rmtree(cli.home / "pod.backups")


DAMAGE = {
    "overwritten": lambda data: b"not a database" * 1000,
    "cut short": lambda data: data[:6000],
    "zeroed inside": lambda data: data[:4096] + bytes(len(data) - 4096),
}


@pytest.mark.parametrize("how", DAMAGE)
async def test_a_damaged_database_is_left_alone_and_its_advice_works(cli, history, how):
    database = cli.home / "pod.sqlite"
    database.write_bytes(damaged := DAMAGE[how](database.read_bytes()))

    done = cli("chat", "Keep me", code=1)

    assert done.stderr.count("\n") == 1 and "`linx doctor --restore`" in done.stderr
    assert [file.read_text() for file in cli.home.glob("unsent/*")] == ["Keep me"]
    assert database.read_bytes() == damaged
    async with linx.open() as client:
        await client.doctor(restore=True)
        assert {match.session.id for match in await client.sessions.search("项目")} == {*history}
        assert await everything(client) == history


async def test_damaged_journal_lines_are_reported_and_cost_only_themselves(cli, history):
    for journal in cli.home.rglob("*.jsonl"):
        first, *rest = journal.read_bytes().splitlines(keepends=True)
        rubbish = [b"\xff\x00\n", b"[]\n", b"[" * 100_000 + b"\n"]
        journal.write_bytes(b"".join([first, *rubbish, *rest, rest[-1][:30]]))
    lose_the_pod(cli)
    notices = []

    async with linx.open(on_notice=notices.append) as client:
        assert await everything(client) == history

    assert len(notices) == 2 and all("line 2 and 3 more" in notice for notice in notices)


async def test_a_session_goes_on_from_the_store_if_its_journal_is_ruined(cli, history):
    for file in (*cli.home.rglob("*.jsonl"), *cli.home.rglob("session.json")):
        file.write_bytes(b"\xff" * 100)

    async with linx.open() as client:
        for id, before in history.items():
            async with client.session(resume=id, allow="*") as session:
                await session.prompt("third")
            after = await client.sessions.messages(id)
            assert after[: len(before)] == before and after[len(before)].text == "third"


async def test_an_unreadable_journal_is_named_and_holds_up_no_other(cli, history):
    [journal] = cli.home.rglob("events.jsonl")
    journal.unlink()
    journal.mkdir()
    lose_the_pod(cli)
    notices = []

    async with linx.open(on_notice=notices.append) as client:
        assert [record.backend for record in await client.sessions.recent()] == ["linx"]

    assert notices == [f"Cannot read {journal}: Is a directory. Check that file."]


async def test_a_message_that_its_journal_refused_is_in_the_thread_once(cli, history):
    id = next(id for id in history if id.startswith("auto"))
    summary = cli.home / "auto-mode" / "sessions" / id / "session.json"
    async with linx.open() as client, client.session(resume=id, allow="*") as session:
        summary.unlink()
        summary.mkdir()
        with pytest.raises(StorageError, match=r"session\.json"):
            await session.prompt("third")
        summary.rmdir()

        assert list(session.messages) == await client.sessions.messages(id)


class Jumping:
    sleep = staticmethod(asyncio.sleep)

    def __init__(self, step):
        self._moment, self._step = datetime(2030, 1, 1, tzinfo=UTC), step

    def now(self):
        self._moment += self._step
        return self._moment


async def test_continue_takes_the_last_thread_after_the_clock_was_set_back(server):
    async with linx.open(clock=Jumping(timedelta(hours=-1))) as client:
        await client.providers.connect("gw", base_url=server.url, model="m")
        threads = [await client.threads.new() for _ in range(3)]
        for thread in (*threads, threads[1]):
            await thread.ask("hello")

            assert (await client.threads.latest()).id == thread.id


@pytest.mark.parametrize("hours", [-1, 24 * 30])
async def test_the_loop_knows_its_latest_delivery_whatever_the_clock_does(cli, hours):
    project, clock = LoopProject(cli), Jumping(timedelta(hours=hours))
    project.script(task("a"), rules=[work("a", [{"text": "Done!"}], do("a"))])
    endings = []
    for _ in range(3):
        async with project.open(clock=clock) as client:
            run = await project.start(client, max_attempts=1, max_strategies=1)
            endings.append((await run).ending)

    assert endings == ["blocked", "finished", "finished"]
    assert project.calls("task") == project.calls("review") * 2 == ["a", "a"]


@pytest.mark.parametrize("args", [["chat"], ["chat", "--thread"], ["loop"], ["ai", "connect"]])
def test_an_argument_that_is_not_utf8_is_refused(cli, args):
    done = cli(*args, os.fsdecode("你好".encode("gbk")), code=2)

    assert done.stderr.startswith(f"linx: argument {len(args) + 1} is not UTF-8")


def test_piped_input_and_a_folder_that_are_not_utf8_are_refused(cli, server):
    cli.connect(server)
    (cli.cwd / "input").write_bytes("你好".encode("gbk"))
    with (cli.cwd / "input").open() as piped, cli.start("chat", stdin=piped) as process:
        assert "not UTF-8" in process.stderr.read() and process.wait() == 2
    (folder := cli.cwd / os.fsdecode(b"caf\xe9")).mkdir()

    for args in (["chat", "Keep me"], ["loop", "status"]):
        assert "caf? is not UTF-8" in cli(*args, cwd=folder, code=2).stderr

    assert [file.read_text() for file in cli.home.glob("unsent/*")] == ["Keep me"]
    assert server.bodies == []


@pytest.mark.parametrize("backend", ["linx", "fake"])
async def test_nul_and_half_characters_in_a_reply_harm_nothing(cli, server, tmp_path, backend):
    pieces = ["a\0b \ud83d", "\ude00 c \udc00 d"]
    events = [json.dumps({"choices": [{"delta": {"content": piece}}]}) for piece in pieces]
    server.answer(stream(*(f"data: {e}\n\n".encode() for e in events), chunk("stop"), DONE))
    cli.configure(FakeAgent(tmp_path / "agent", fallback=[{"text": p} for p in pieces]).toml())
    async with linx.open() as client:
        await client.providers.connect("gw", base_url=server.url, model="m")
        async with client.session(backend, cwd=cli.cwd) as session:
            await session.prompt("one")
        async with client.session(resume=session.id) as session:
            turn = await session.prompt("two")
        kept = await everything(client)
        await client.account.export(tmp_path / "export")
    async with linx.open(home=tmp_path / "other") as client:
        await client.account.import_(tmp_path / "export")

        assert await everything(client) == kept
    assert turn.text.startswith("a\0b ") and turn.text.endswith(" c \ufffd d")
