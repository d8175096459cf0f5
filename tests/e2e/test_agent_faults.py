"""Agents that crash, hang, write rubbish or will not leave, and a linx that is killed."""

import asyncio
import json
import os
import signal
from datetime import UTC, datetime
from subprocess import DEVNULL

import pytest

import linx
from linx.adapters.acp import session as agent_session
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.events import AssistantDelta, EndReason
from linx.ports.acp import MESSAGE_LIMIT
from tests.support.fake_agent import FakeAgent
from tests.support.fake_sessions import configured_agent, notes, of_type, opened
from tests.support.processes import alive, pid_in
from tests.support.waiting import until, wait_until

DEEP = '{"jsonrpc":"2.0","method":"m","params":' + "[" * 5000 + "]" * 5000 + "}"


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ({"crash": 3}, "exited with code 3"),
        ({"rubbish": "\x1b[31m???", "times": 2000}, "not JSON-RPC"),
        ({"rubbish": '{"jsonrpc":"2.0","id":'}, "not valid JSON"),
        ({"rubbish": "x" * 2**20, "times": (MESSAGE_LIMIT >> 20) + 9, "end": ""}, "64 MiB"),
        ({"rubbish": DEEP}, "100 levels"),
    ],
    ids=["crash", "rubbish", "torn", "huge", "deep"],
)
async def test_a_broken_agent_gives_a_clear_error_and_the_session_goes_on(cli, fault, report):
    steps = [{"text": "So far."}, {"stderr": "out of luck\n    at main (a.js:1:2)"}, fault]
    agent = configured_agent(cli, {"match": "break", "steps": [*steps, {"hang": True}]})
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure, match=report) as caught:
            await session.prompt("break")
        assert not alive(agent.starts()[0]["pid"])
        assert (await session.prompt("next")).text == "ok"

    assert "out of luck" in str(caught.value).splitlines()[1]
    assert "a.js" not in str(caught.value)
    assert "So far." in agent.prompts()[-1]


async def test_keep_alive_traffic_is_a_stall(cli):
    steps = [{"stderr": "still waiting"}, {"keepalive": 0.02}]
    configured_agent(cli, fallback=steps)
    async with opened(cli, stall_timeout=1.5) as (session, _):
        with pytest.raises(AgentFailure) as caught:
            await session.prompt("go")
        await until(lambda: session.last_words == "still waiting")

    assert caught.value.failure_class is FailureClass.STALL


async def test_an_agent_that_will_not_stop_is_ended_and_started_again(cli, monkeypatch):
    monkeypatch.setattr(agent_session, "STOPPING_SECONDS", 0.05)
    agent = configured_agent(cli, {"match": "hang", "steps": [{"text": "Hm"}, {"hang": "deaf"}]})
    async with opened(cli) as (session, events):
        turn = asyncio.create_task(session.prompt("hang"))
        await until(lambda: of_type(events, AssistantDelta))
        await session.cancel()

        assert (await turn).reason is EndReason.CANCELLED
        assert not alive(agent.starts()[0]["pid"])
        assert (await session.prompt("next")).text == "ok"
    assert "would not stop" in notes(events)


async def test_an_agent_that_never_says_hello_is_given_up(cli, monkeypatch):
    monkeypatch.setattr("linx.adapters.acp.connection.ANSWER_SECONDS", 0.2)
    configured_agent(cli, ignore=["initialize"])
    async with linx.open(env=cli.env) as client, client.session("fake", cwd=cli.cwd) as session:
        with pytest.raises(AgentFailure, match="did not answer `initialize`"):
            await session.prompt("go")


@pytest.mark.parametrize(
    ("options", "report", "kind"),
    [
        ({"version": 9}, "speaks version 9", FailureClass.UNKNOWN),
        (
            {"refuse": {"session/new": {"code": -32000, "message": "Authentication required"}}},
            "linx ai connect PROVIDER --backend fake",
            FailureClass.AUTH,
        ),
    ],
)
async def test_a_failed_start_leaves_no_process_and_keeps_the_message(cli, options, report, kind):
    agent = configured_agent(cli, **options)
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure, match=report) as caught:
            await session.prompt("my words")

        assert caught.value.failure_class is kind
        assert not alive(agent.starts()[0]["pid"])
        assert [message.text for message in session.messages] == ["my words"]


NOTICE = "You've hit your limit · resets 1pm (Asia/Seoul)"


@pytest.mark.parametrize(
    "steps", [[{"text": NOTICE}], [{"error": NOTICE}], [{"stderr": NOTICE}, {"crash": 1}]]
)
async def test_a_limit_has_its_reset_time_however_it_is_reported(cli, steps):
    configured_agent(cli, fallback=steps)
    began = datetime.now(UTC)
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure) as caught:
            await session.prompt("go")

    assert caught.value.failure_class is FailureClass.RATE_LIMIT
    assert caught.value.resets_at.hour == 4
    assert caught.value.resets_at >= began.replace(microsecond=0)


async def test_a_time_to_come_back_is_kept_though_the_cause_is_unknown(cli):
    configured_agent(cli, fallback=[{"error": "Not now. Try again in 10 hours"}])
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure) as caught:
            await session.prompt("go")

    assert caught.value.failure_class is FailureClass.UNKNOWN
    assert caught.value.resets_at > datetime.now(UTC)


def wrapped_agent(cli, last_step, **options):
    """Behind a shell that forwards no signal, and with a daemon of its own."""
    steps = [{"daemon": "daemon.pid"}, {"text": "Shown so far.\n"}, last_step]
    agent = FakeAgent(cli.user_home.parent / "agent", {"match": "work", "steps": steps}, **options)
    command = ["sh", "-c", '"$@"; sleep 300', "sh", *agent.command]
    cli.configure(f"[backends.fake]\ncommand = {json.dumps(command)}\n")
    return agent


def family(cli, agent):
    return [pid_in(cli.cwd / "daemon.pid"), agent.starts()[0]["pid"]]


def test_no_descendant_outlives_a_finished_turn(cli):
    agent = wrapped_agent(cli, {"text": "Done."}, linger=True)

    assert cli("--backend", "fake", "--print", "work").stdout == "Shown so far.\nDone.\n"
    assert not any(map(alive, family(cli, agent)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_no_descendant_outlives_a_signal(cli, number):
    agent = wrapped_agent(cli, {"hang": True})
    with cli.start("--backend", "fake", "--print", "work", stdin=DEVNULL) as process:
        assert process.stdout.readline() == "Shown so far.\n"
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()

    assert process.returncode != 0
    assert not any(map(alive, family(cli, agent)))


def test_after_a_kill_the_next_start_ends_the_orphans_and_has_what_was_shown(cli):
    agent = wrapped_agent(cli, {"hang": True})
    with cli.start("--backend", "fake", "--print", "work", stdin=DEVNULL) as process:
        assert process.stdout.readline() == "Shown so far.\n"
        process.kill()
    orphans = family(cli, agent)
    assert alive(orphans[0])

    assert cli("--backend", "fake", "--continue", "--print", "go on").stdout == "ok\n"

    wait_until(lambda: not any(map(alive, orphans)))
    assert "Shown so far." in agent.prompts()[-1]
    assert os.listdir(cli.home / "run") == []
