"""The built-in agent's commands while they run: live, stopped, and in the background."""

import asyncio
import sys

import psutil

from linx.domain.events import ToolUpdate
from linx.services.agent.shell_tools import LIVE_LIMIT, MAX_IN_BACKGROUND
from tests.support.cli import KEY
from tests.support.raw_server import calls, says
from tests.support.waiting import until

SLEEPER = "echo $$ >pid.tmp; mv pid.tmp pid; exec sleep 600"


def background(command):
    return "bash", {"command": command, "background": True}


def results(server):
    *_, last = filter(None, server.bodies)
    return [message["content"] for message in last["messages"] if message["role"] == "tool"]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_output_shows_live_and_is_kept_after_a_stop(connected, server, cli):
    (cli.cwd / "key").write_text(KEY)
    flood = "echo first; seq 300000; cat key; echo; echo last; sleep 600"
    server.answer(calls(("bash", {"command": flood})), says("Fine"))
    shown = []

    async with connected.session(cwd=cli.cwd, allow="*") as session:
        session.subscribe(lambda e: shown.append(e.output) if isinstance(e, ToolUpdate) else None)
        turn = asyncio.create_task(session.prompt("Go"))
        await until(lambda: shown and shown[-1].endswith("last\n"))
        live = list(shown)
        await session.cancel()
        [use] = (await turn).messages[0].tools
        await session.prompt("Next")

    assert max(map(len, live)) < LIVE_LIMIT + 50
    assert use.output.startswith("first\n1\n2\n")
    assert use.output.endswith("\n[secret]\nlast\nThis call was interrupted.")
    assert results(server) == [use.output]


async def test_output_that_only_repeats_still_counts_as_life(connected, server, cli):
    chatter = f"until [ -e done ]; do printf '%0{LIVE_LIMIT}d' 0; sleep 0.02; done"
    server.answer(calls(("bash", {"command": chatter})), says("Done"))
    shown = []

    async with connected.session(cwd=cli.cwd, allow="*") as session:
        session.subscribe(lambda e: shown.append(e) if getattr(e, "output", "") else None)
        turn = asyncio.create_task(session.prompt("Go"))
        await until(lambda: len(shown) >= 3)
        (cli.cwd / "done").touch()
        await turn

    # The watchdog takes an update that equals the one before it for a keep-alive.
    assert shown[1] != shown[2]


async def test_a_server_in_the_background_serves_the_next_turn_and_is_stopped(
    connected, server, cli
):
    (cli.cwd / "page").write_text("hello")
    serve = f"{sys.executable} -u -m http.server 0 --bind 127.0.0.1 2>&1 | tee log"
    fetch = (
        "until grep -q port log; do sleep 0.02; done; "
        "exec 3<>/dev/tcp/127.0.0.1/$(awk 'NR==1 {print $6}' log); "
        r"printf 'GET /page HTTP/1.0\r\n\r\n' >&3; tail -1 <&3"
    )
    follow = [{"id": 1, "until": "GET /page"}, {"id": 1, "stop": True}, {}, {"id": 2}]
    fetching = calls(("bash", {"command": fetch}), *(("process", each) for each in follow))
    server.answer(calls(background(serve)), says("Up"), fetching, says("Done"))
    asked = []

    def allow(approval):
        asked.append(approval.request.command)
        return True

    async with connected.session(cwd=cli.cwd, on_approval=allow) as session:
        await session.prompt("Start")
        await session.prompt("Fetch")

    started, fetched, followed, stopped, listed, unknown = results(server)
    assert asked == [serve, fetch]
    assert "[Process 1 is running" in started
    assert fetched == "hello"
    assert "GET /page" in followed
    assert stopped == "[Process 1 was stopped]"
    assert listed.startswith("Process 1 was stopped: ")
    assert unknown.startswith("Give the id of a process.")


async def test_background_commands_are_limited_and_end_with_the_session(
    connected, server, cli, monkeypatch
):
    monkeypatch.setattr("linx.services.agent.shell_tools._STARTUP_WAIT_SECONDS", 0)
    failing = [background("until [ -e go ]; do sleep 0.01; done; echo no; exit 3")]
    failing += [("bash", {"command": "touch go"}), ("process", {"id": 1, "wait": 60})]
    others = [background(f"sleep 60{number}") for number in range(MAX_IN_BACKGROUND)]
    server.answer(calls(*failing, background(SLEEPER), *others), says("Done"))

    async with connected.session(cwd=cli.cwd, allow="*") as session:
        await session.prompt("Go")
        await until((cli.cwd / "pid").exists)
        pid = int((cli.cwd / "pid").read_text())
        assert not is_gone(pid)

    assert is_gone(pid)
    assert results(server)[2] == "no\n[Process 1 ended with exit code 3]"
    assert "which is the most" in results(server)[-1]
    assert "is running" in results(server)[-2]


async def test_a_background_command_ends_when_linx_is_killed(cli, server):
    cli.connect(server)
    server.answer(calls(background(SLEEPER)), says("Done"))

    with cli.start("--plain", "--allow", "*", "Go") as process:
        await until((cli.cwd / "pid").exists)
        process.kill()

    await until(lambda: is_gone(int((cli.cwd / "pid").read_text())))
