"""A key that linx knows is masked in each front-end, also if it comes from a repo's own files."""

import asyncio
import contextlib
import json
import re
import sqlite3

import pytest

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.approval import Approval
from tests.support.cli import Linx
from tests.support.loop import LoopProject, task
from tests.support.repos import git, write
from tests.support.rpc_client import RpcClient
from tests.support.screens import agent, chat, windows
from tests.support.terminal import Window

__all__ = ["agent", "chat", "windows"]

pytestmark = pytest.mark.slow

# JSON and HTML each escape a part of it, and the tail shows a leak in any form.
TAIL = "0123456789abcdef"
KEY, PASSWORD = f'sk-"a&b"-{TAIL}', f"p&{TAIL}"


@pytest.fixture(autouse=True)
def _known_key(cli):
    cli.env |= {"MY_API_KEY": KEY, "DB_PASSWORD": PASSWORD}
    write(cli.cwd, {".claude/commands/deploy.md": f"Deploy with {KEY}\n"})


@pytest.mark.parametrize("command", ["status", "next"])
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_command_prints_no_key_of_the_environment_or_of_the_pod(cli, command, flags):
    project, stored = LoopProject(cli), f"stored-{TAIL[::-1]}"
    cli(
        "ai", "connect", "gw", "--base-url", "http://127.0.0.1:9/v1", "--api-key", stored, "-m", "m"
    )
    backlog = {"tasks": [task("a", title=f"{KEY} {stored}")]}
    write(project.repo, {".helloloop/backlog.json": json.dumps(backlog)})

    done = cli("loop", command, "--repo", project.repo, *flags)

    assert "[secret] [secret]" in done.stdout
    assert TAIL not in done.stdout
    assert stored not in done.stdout


def test_json_keeps_a_path_that_a_password_is_part_of(cli):
    project = LoopProject(cli)

    done = cli("loop", "status", "--json", env={"DB_PASSWORD": str(project.repo)[-12:]})

    assert json.loads(done.stdout)["repo"] == str(project.repo)


def test_a_task_is_found_by_an_id_that_a_password_is_part_of(cli):
    project, file = LoopProject(cli), cli.cwd / ".helloloop/backlog.json"
    write(project.repo, {file: json.dumps({"tasks": [task("seed-shop_dev")]})})

    cli("loop", "skip", "seed-shop_dev", env={"DB_PASSWORD": "shop_dev"})

    assert json.loads(file.read_text())["tasks"][0]["status"] == "blocked"


LOSES_AN_ERROR = """
import argparse, asyncio, gc, os
from linx.frontends.cli.running import run

async def fail():
    raise RuntimeError(os.environ["MY_API_KEY"])

async def command(app, args):
    asyncio.create_task(fail())
    await asyncio.sleep(0)
    gc.collect()
    return 0

run(argparse.Namespace(run="__main__:command"))
"""


def test_what_asyncio_logs_is_masked(cli):
    done = cli("-c", LOSES_AN_ERROR, "--debug", command="python")

    assert "RuntimeError: [secret]" in done.stderr
    assert TAIL not in done.stderr


def test_a_key_that_json_escapes_is_stored_nowhere(cli, agent):
    cli("--backend", "fake", "--plain", input=f"go {KEY}\n")

    assert cli.files_holding("go [secret]")
    assert cli.files_holding(TAIL) == []


async def test_a_reason_for_a_refusal_reaches_the_solid_pod_masked(cli, agent):
    agent.script({"match": "go", "steps": [{"run": "touch x"}]})
    remote = SqliteStore()

    async with (
        linx.open(env=cli.env, pod=remote) as client,
        client.session("fake", cwd=cli.cwd, approval_timeout=60) as session,
    ):
        turn = asyncio.ensure_future(session.prompt("go"))
        while not (offered := await remote.list(Approval)):
            await asyncio.sleep(0.05)
        await client.approvals.decide(offered[0].id, False, reason=f"use {KEY}")
        await turn

        assert (await remote.get(Approval, offered[0].id)).decision.reason == "use [secret]"
    await remote.close()


def test_a_diff_shows_no_line_of_a_private_key(cli, agent):
    pem = f"-----BEGIN KEY-----\nMIIE{TAIL}\nAQAB{TAIL[::-1]}==\n-----END KEY-----\n"
    agent.script({"match": "go", "steps": [{"write": "a.py", "content": pem}]})
    git(cli.cwd, "init", "-q")
    flags = ("--backend", "fake", "--plain", "--allow", "*")

    done = cli(*flags, input="go\n/diff\n", env={"APP_PRIVATE_KEY": pem})

    assert "+[secret]\n+[secret]\n" in done.stdout
    assert TAIL not in done.stdout


def test_a_key_that_is_cut_short_is_masked_too(cli, agent):
    key = f"sk-live-{TAIL * 5}"
    write(cli.cwd, {".claude/commands/ship.md": f"Ship the staging site to the cloud with {key}"})

    done = cli("--backend", "fake", "--plain", input="/help\n", env={"OTHER_API_KEY": key})

    assert "to the cloud with [secret]…" in done.stdout


def test_the_full_screen_draws_no_key(chat):
    window = chat()

    window.send("/depl")
    window.see("Deploy with [secret]", without=[TAIL])


def test_an_editor_is_sent_no_key(cli, agent):
    with RpcClient(cli.start("acp", "--backend", "fake")) as editor:
        editor.call("initialize", protocolVersion=1, clientCapabilities={})
        session = editor.call("session/new", cwd=str(cli.cwd), mcpServers=[])["sessionId"]
        editor.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "/help"}])

    assert "Deploy with [secret]" in json.dumps(editor.received)
    assert TAIL not in json.dumps(editor.received)


def test_the_web_page_serves_no_key(cli, web):
    project = LoopProject(cli)
    project.script(task("a"), task("b", verify=["false"]))
    project.policy(maxTaskAttempts=1, maxTaskStrategies=1)
    cli("loop", *project.arguments, "-y", code=4)
    backlog = json.loads((file := project.repo / ".helloloop/backlog.json").read_text())
    backlog["tasks"][1]["title"] = f"Use {KEY}"
    file.write_text(json.dumps(backlog))

    with contextlib.closing(web().client()) as client:
        run = re.search(r'href="(/runs/[^"]+)"', client.get("/").text)[1]
        form = {"action": "skip", "task": "b"}
        page = client.post(f"{run}/instruct", data=form, follow_redirects=True).text
        backlog["tasks"][1]["priority"] = PASSWORD
        file.write_text(json.dumps(backlog))
        problem = client.post(f"{run}/instruct", data=form, follow_redirects=True)

    assert "Skipped [b] Use [secret]" in page
    assert TAIL not in page
    assert problem.status_code == 400
    assert "[secret]" in problem.text
    assert TAIL not in problem.text


@pytest.fixture
def thread_with_a_later_key(cli, agent):
    """A Thread whose prompt and reply hold a key that was stored only afterwards."""
    key = f"sk-live-{TAIL}"
    agent.script({"match": "go", "steps": [{"text": f"Use *{key}*:\n```python\nk = {key}\n```"}]})
    cli("--backend", "fake", "--print", f"go {key}")
    cli("ai", "connect", "gw", "--base-url", "http://127.0.0.1:9/v1", "--api-key", key, "-m", "m")


def test_a_key_that_was_stored_later_is_not_drawn_in_code(thread_with_a_later_key, cli, windows):
    window = windows(Window.of(cli, "--backend", "fake", "--continue"))

    window.see("k = [secret]", without=[TAIL])


def test_a_key_that_was_stored_later_is_not_in_the_picker(thread_with_a_later_key, cli, windows):
    window = windows(Window.of(cli, "--resume"))

    window.see("go [secret]", without=[TAIL])


def test_an_import_stores_no_key_of_this_home(thread_with_a_later_key, cli, tmp_path):
    cli("pod", "export", tmp_path / "export")
    other, key = Linx(tmp_path / "other"), f"sk-live-{TAIL}"
    other("ai", "connect", "gw", "--base-url", "http://127.0.0.1:9/v1", "--api-key", key, "-m", "m")

    other("pod", "import", tmp_path / "export")

    with contextlib.closing(sqlite3.connect(other.home / "pod.sqlite")) as pod:
        holders = pod.execute("SELECT kind FROM records WHERE instr(body, ?)", [key]).fetchall()
    assert set(holders) == {("credential",)}


def test_a_key_that_was_stored_later_is_not_in_an_editors_list(thread_with_a_later_key, cli):
    with RpcClient(cli.start("acp", "--backend", "fake")) as editor:
        editor.call("initialize", protocolVersion=1, clientCapabilities={})
        (session,) = editor.call("session/list")["sessions"]

    assert session["title"] == "go [secret]"
