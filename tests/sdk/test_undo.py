"""Undo, redo and diff of a Session's turns, on real git and real files."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest

import linx
from linx.domain.delivery.tree import MAX_FILE_BYTES
from linx.domain.errors import BadInput
from linx.ports.session import SessionOptions
from tests.support.cli import BIN, KEY
from tests.support.fake_agent import FakeAgent
from tests.support.raw_server import calls, says
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, make_repo, write
from tests.support.sdk import app_of, client_with_agent
from tests.support.waiting import until

LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def repo(cli):
    make_repo(cli.cwd, {"a.txt": LINES, "b.txt": "b\n", ".gitignore": "*.log\n"})
    return cli.cwd


def on(word, *steps):
    return {"match": word, "steps": list(steps)}


def writes(path, content):
    return {"write": path, "content": content}


def replace(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def pause(cli):
    """Steps that stop until `go` exists, once they have made `paused`."""
    return {"touch": str(cli.cwd.parent / "paused")}, {"wait_for": str(cli.cwd.parent / "go")}


async def paused(cli, session, text):
    turn = asyncio.create_task(session.prompt(text))
    await until((cli.cwd.parent / "paused").exists)
    return turn


def stored(cli):
    """The content of every object in linx's own git directory."""
    (folder,) = cli.home.glob("checkpoints/*/git")
    (folder / "objects/info/alternates").rename(folder / "aside")
    listing = git(folder, "cat-file", "--batch-all-objects", "--batch-check").splitlines()
    blobs = [git(folder, "cat-file", "blob", row.split()[0]) for row in listing if " blob " in row]
    (folder / "aside").rename(folder / "objects/info/alternates")
    return blobs


async def test_turns_go_and_come_back_around_the_users_edits_and_a_restart(cli, repo):
    first = on("first", {"run": "sed -i.x 's/line 10/ten/' a.txt; rm a.txt.x b.txt"})
    second = on("second", writes("新 file.txt", "\ufeffnew\r\n"))
    leave_work_in_progress(repo)
    replace(repo / "a.txt", "line 1\n", "mine before\n")
    start, status = files_in(repo), git(repo, "status", "--short")
    state = git_state(repo)
    async with client_with_agent(cli, first, second) as (client, agent):
        async with client.session("fake", cwd=repo, allow="*") as session:
            for text in ("first", "second", "only talk"):
                await session.prompt(text)
            replace(repo / "a.txt", "line 20", "mine after")
            end, last, whole = files_in(repo), await session.diff(), await session.diff(whole=True)
            assert (await session.undo()).paths == ("新 file.txt",)
        async with client.session(resume=session.id) as session:
            assert (await session.undo()).paths == ("a.txt", "b.txt")
            assert git_state(repo) == state
            assert files_in(repo) == start | {
                "a.txt": start["a.txt"].replace(b"line 20", b"mine after")
            }
            assert git(repo, "status", "--short") == status
            with pytest.raises(BadInput, match="nothing to undo"):
                await session.undo()
        async with client.session(resume=session.id) as session:
            await session.prompt("go on")
            await session.prompt("and on")
            assert [(await session.redo()).title for _ in "12"] == ["first", "second"]
            with pytest.raises(BadInput, match="nothing to redo"):
                await session.redo()

    assert files_in(repo) == end
    assert "--- /dev/null\n+++ b/新 file.txt\n" in last
    assert "a.txt" not in last
    assert "-line 10\n+ten\n" in whole
    assert "mine" not in whole
    told, later = map(json.dumps, agent.received("session/prompt")[-2:])
    assert "took back the file changes of the turn 'first', in: a.txt, b.txt" in told
    assert "took back" not in later
    assert "refs/linx" not in git(repo, "for-each-ref")


async def test_a_clash_or_another_branch_changes_nothing_and_a_commit_stays(cli, repo):
    rule = on("go", writes("b.txt", "agent\n"), writes("c.txt", "c\n"))
    async with (
        client_with_agent(cli, rule) as (client, _),
        client.session("fake", cwd=repo, allow="*") as session,
    ):
        await session.prompt("go")
        write(repo, {"c.txt": "c\nmine\n"})
        before = files_in(repo)
        with pytest.raises(BadInput, match=r"later edits to the same lines of c\.txt"):
            await session.undo()
        assert files_in(repo) == before

        write(repo, {"c.txt": "c\n"})
        git(repo, "add", "-A")
        git(repo, "commit", "-qm", "The agent's work")
        git(repo, "checkout", "-qb", "other", "HEAD~")
        with pytest.raises(BadInput, match="it ran on the branch main"):
            await session.undo()

        git(repo, "checkout", "-q", "main")
        assert "Commits stay" in (await session.undo()).notes[-1]
        assert git(repo, "status", "--short").split() == ["M", "b.txt", "D", "c.txt"]


async def test_a_stopped_turn_is_undone_without_what_the_user_edited_meanwhile(cli, repo):
    async with (
        client_with_agent(cli, on("go", writes("b.txt", "agent\n"), *pause(cli))) as (client, _),
        client.session("fake", cwd=repo, allow="*") as session,
    ):
        turn = await paused(cli, session, "go")
        write(repo, {"a.txt": "mine\n"})
        with pytest.raises(BadInput, match="still running"):
            await session.undo()
        await session.cancel()
        await turn
        undone = await session.undo()

    assert (repo / "b.txt").read_text() == "b\n"
    assert (repo / "a.txt").read_text() == "mine\n"
    assert undone.notes == ("Left alone, as someone else may have changed them meanwhile: a.txt.",)


async def test_the_work_of_a_second_session_in_the_folder_stays(cli, repo):
    rules = on("slow", {"run": "echo 1 > b.txt"}, *pause(cli)), on("quick", writes("c.txt", "2\n"))
    async with (
        client_with_agent(cli, *rules) as (client, _),
        client.session("fake", cwd=repo, allow="*") as one,
        client.session("fake", cwd=repo, allow="*") as two,
    ):
        turn = await paused(cli, one, "slow")
        await two.prompt("quick")
        with pytest.raises(BadInput, match="another Session"):
            await two.undo()
        (repo.parent / "go").touch()
        await turn

        assert (await one.undo()).paths == ("b.txt",)
        assert (await two.undo()).paths == ("c.txt",)


async def test_secret_huge_and_ignored_files_enter_no_checkpoint_and_are_named(
    cli, repo, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    write(repo, {".env": "TOKEN=hush\n", "server.key": "hush\n", "x.log": "hush\n", "huge": ""})
    git(repo, "add", "server.key")
    os.truncate(repo / "huge", MAX_FILE_BYTES + 1)
    steps = {"run": "echo hush 2 | tee .env server.key huge", "ask": False}, writes("x.log", "hush")
    async with (
        client_with_agent(cli, on("go", *steps, writes("b.txt", KEY))) as (client, _),
        client.session("fake", cwd=repo, allow="*") as session,
    ):
        await session.prompt("go")
        assert KEY not in await session.diff()
        undone = await session.undo()

    assert undone.paths == ("b.txt",)
    assert undone.notes[0].endswith(": .env, huge, server.key, x.log.")
    assert (repo / "huge").exists()
    assert "TOKEN=hush" not in "".join(stored(cli))
    assert "hush" not in [blob.strip() for blob in stored(cli)]


async def test_an_ignored_file_that_a_turn_adds_to_git_is_not_deleted(cli, repo):
    write(repo, {"mine.log": "mine\n", "logs/old.log": "mine\n"})
    rule = on("go", {"run": "touch logs/new.log; git add -f mine.log logs"})
    async with (
        client_with_agent(cli, rule) as (client, _),
        client.session("fake", cwd=repo, allow="*") as session,
    ):
        await session.prompt("go")
        assert (await session.undo()).paths == ("logs/new.log",)


async def test_new_files_are_seen_in_folders_that_an_earlier_turn_walked(cli, repo, monkeypatch):
    # As in a real project, whose folders are older than a moment.
    monkeypatch.setattr("linx.adapters.git.turns.SETTLED_NS", 0)
    write(repo, {"pkg/src/deep/a": "a", "pkg/docs/b": "b", "other/c": "c"})
    rules = (
        on("one", {"run": "mkdir -p src/new/er; touch src/new/er/1"}),
        on("two", {"run": "touch src/new/er/2 src/deep/2 ../other/2; mv docs/b docs/2"}),
    )
    async with (
        client_with_agent(cli, *rules) as (client, _),
        client.session("fake", cwd=repo / "pkg", allow="*") as session,
    ):
        await session.prompt("one")
        write(repo, {"pkg/src/deep/mine": "", "pkg/src/new/er/mine": ""})
        await session.prompt("two")
        assert (await session.undo()).paths == ("docs/2", "docs/b", "src/deep/2", "src/new/er/2")


def test_a_printed_turn_is_undone_later_and_a_killed_one_is_not_passed_over(cli, repo):
    rules = on("one", writes("b.txt", "one\n")), on("two", writes("a.txt", "two\n"), *pause(cli))
    cli.configure(FakeAgent(repo.parent / "agent", *rules).toml())
    cli("--backend", "fake", "--print", "--allow", "*", "one")
    command = [BIN / "linx", "--continue", "--print", "--allow", "*", "two"]
    with subprocess.Popen(command, cwd=repo, env=cli.env, stdin=subprocess.DEVNULL) as process:
        asyncio.run(until((repo.parent / "paused").exists))
        process.kill()

    done = cli("--continue", input="/undo\n/undo\n", code=2)

    assert "linx was killed during that turn" in done.stderr
    assert "Took back the changes of 'one'" in done.stdout
    assert git(repo, "diff", "--name-only").split() == ["a.txt"]


async def test_a_failed_checkpoint_costs_only_the_undo(cli, repo):
    (repo / ".git/config").write_text("[broken")
    async with (
        client_with_agent(cli, on("go", writes("b.txt", "agent\n"))) as (client, _),
        client.session("fake", cwd=repo, allow="*") as session,
    ):
        notes = [e.message async for e in session.stream("go") if e.type == "session.note"]
        with pytest.raises(BadInput, match=r"It has no checkpoint\. git rev-parse failed"):
            await session.undo()

    assert (repo / "b.txt").read_text() == "agent\n"
    assert "no checkpoint, so /undo cannot" in notes[-1]


KILLED_UNDO = """
import asyncio, os, sys, linx

def die(event, args):
    if event == "os.rename" and str(args[1]).endswith("b.txt"):
        os.kill(os.getpid(), 9)

async def main():
    async with linx.open() as client, client.session(resume=sys.argv[1]) as session:
        sys.addaudithook(die)
        await session.undo()

asyncio.run(main())
"""


async def test_an_undo_that_was_killed_is_finished_and_takes_no_second_turn(cli, repo):
    rules = on("one", writes("c.txt", "c\n")), on("two", {"run": "echo x | tee a.txt b.txt"})
    async with client_with_agent(cli, *rules) as (client, _):
        async with client.session("fake", cwd=repo, allow="*") as session:
            await session.prompt("one")
            await session.prompt("two")
        killed = subprocess.run([sys.executable, "-c", KILLED_UNDO, session.id], env=cli.env)
        assert killed.returncode == -signal.SIGKILL
        assert git(repo, "diff", "--name-only").split() == ["b.txt"]
        async with client.session(resume=session.id) as session:
            assert "was cut short. It is finished now" in (await session.undo()).notes[0]

    assert git(repo, "status", "--short").split() == ["??", "c.txt"]


async def test_old_checkpoints_are_pruned_and_the_others_still_undo(cli, repo):
    rules = on("old", writes("b.txt", "old work\n")), on("new", writes("b.txt", "new work\n"))
    async with client_with_agent(cli, *rules) as (client, _):
        async with client.session("fake", cwd=repo, allow="*") as session:
            await session.prompt("old")
        (old_log,) = cli.home.glob("checkpoints/*/sessions/*.json")
        write(repo, {"b.txt": "mine\n"})
        async with client.session("fake", cwd=repo, allow="*") as session:
            await session.prompt("new")
            write(cli.home / "checkpoints", {"forgotten/index": ""})
            for file in (cli.home / "checkpoints").rglob("*"):
                days = 31 if file == old_log or "forgotten" in file.parts else 2
                os.utime(file, (time.time() - days * 86_400,) * 2, follow_symlinks=False)
        assert not any("old work" in blob for blob in stored(cli))
        async with client.session(resume=session.id) as session:
            await session.undo()

    assert (repo / "b.txt").read_text() == "mine\n"
    assert not (cli.home / "checkpoints/forgotten").exists()


@pytest.mark.parametrize("with_git", [True, False])
async def test_the_built_in_agents_edits_are_undone_byte_for_byte(cli, connected, server, with_git):
    files = {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\n", "image": b"\xff\x00"}
    make_repo(cli.cwd, files) if with_git else write(cli.cwd, files)
    edits = (
        ("edit", {"path": "a.txt", "old": "two", "new": "2"}),
        ("write", {"path": "image", "content": "text"}),
        ("write", {"path": "new/b.txt", "content": "b"}),
    )
    server.answer(calls(*edits), says("Done"), says("I see"))
    async with connected.session(cwd=cli.cwd, allow="*") as session:
        await session.prompt("Go")
        after = files_in(cli.cwd)
        assert "\n+2" in await session.diff()
        write(cli.cwd, {"new/b.txt": "mine"})
        with pytest.raises(BadInput, match=r"new/b\.txt would be lost"):
            await session.undo()
        write(cli.cwd, {"new/b.txt": "b"})
        await session.undo()
        assert files_in(cli.cwd) == files
        await session.prompt("And now?")
        await session.redo()

    assert files_in(cli.cwd) == after
    assert "took back the file changes" in server.sent()[-1][1]


async def test_the_news_of_an_undo_outlasts_a_command_and_goes_with_a_path(cli, repo):
    async with client_with_agent(cli, on("go", writes("b.txt", "new"))) as (client, agent):
        async with client.session("fake", cwd=repo, allow="*") as session:
            await session.prompt("go")
            await session.undo()
            await session.prompt("/cost")
        async with client.session("fake", resume=session.id) as resumed:
            await resumed.prompt("/etc/hosts is next")

    assert "took back the file changes" in json.dumps(agent.received("session/prompt")[-1])


async def test_a_backend_without_git_is_told_why_and_a_worker_keeps_nothing(cli):
    async with client_with_agent(cli, on("go", writes("a", "a"))) as (client, _):
        async with client.session("fake", cwd=cli.cwd, allow="*") as session:
            await session.prompt("go")
            with pytest.raises(linx.LinxError, match="not under git"):
                await session.undo()
        make_repo(cli.cwd, {"a": "before"})
        worker = SessionOptions(backend="fake", cwd=cli.cwd, allow="*", issue_id="")
        async with app_of(client).sessions.open(worker) as session:
            await session.prompt("go")

    assert not (cli.home / "checkpoints").exists()


def test_a_backends_turn_outside_git_loads_nothing_for_undo(cli):
    cli.configure(FakeAgent(cli.cwd.parent / "agent").toml())

    done = cli("--backend", "fake", "--print", "go", env={"PYTHONPROFILEIMPORTTIME": "1"})

    loaded = [line.rpartition(" ")[2] for line in done.stderr.splitlines() if " linx." in line]
    assert "linx.services.session.turn" in loaded
    assert [name for name in loaded if re.search(r"changes|checkpoints|undo|\.git", name)] == []


async def test_the_folder_is_read_before_the_first_message_and_a_later_edit_stays(cli, repo):
    async with client_with_agent(cli, on("go", writes("b.txt", "new\n"))) as (client, _):
        options = SessionOptions(backend="fake", cwd=repo, allow="*")
        async with app_of(client).conversation(options, None) as conversation:
            conversation.warm_up()
            await until(lambda: list(cli.home.glob("checkpoints/*/**/index")))
            (repo / "b.txt").write_text("mine\n")
            await conversation.submit("go")
            await conversation.idle()
            await conversation.session.undo()

    assert (repo / "b.txt").read_text() == "mine\n"
