"""Steers, reasons, modes, compaction and a change of agent, on real Claude and real Codex."""

import asyncio
import json
import os
import re

import pytest

import linx
from linx.adapters.sqlite.store import SqliteStore
from linx.types import Decline, Request, ToolKind
from tests.support.cli import KEY
from tests.support.fake_sessions import configured_agent, notes
from tests.support.real_agents import REAL_AGENTS, shell
from tests.support.waiting import until

pytestmark = pytest.mark.real


def hold(name):
    return shell(f"touch {name}.began; while [ ! -e {name}.go ]; do sleep 0.05; done")


def told(model):
    """All that the last request for a reply held."""
    return json.dumps([each for each in model.requests() if each.get("tools")][-1]["body"])


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_a_real_agent_is_steered_refused_compacted_and_replaced(name, cli, scripted):
    agent, file = REAL_AGENTS[name], cli.cwd / "big.py"
    file.write_text("".join(f"line {number};\n" for number in range(1, 400)))
    edit = [agent.reads(file, 320), agent.edits(file, "line 320;", "mended"), {"text": "Edited."}]
    model = scripted(
        {"match": "EDIT", "steps": edit},
        {"match": "SLOW", "steps": [hold("slow"), {"text": "Unsteered."}]},
        {"match": "TABS", "steps": [{"text": "Steered."}]},
        {"match": "STUCK", "steps": [hold("stuck"), {"text": "Unstuck."}]},
        {"match": "OVERREACH", "steps": [shell("touch refused"), {"text": "No.", "stall": 60}]},
        {"match": "MAKEFILE", "steps": [{"text": "With make, then."}]},
        {"match": "RAMBLE", "steps": [{"text": "On and on.", "until": str(cli.cwd / "ponder.go")}]},
        {"match": "PONDER", "steps": [{"text": "", "until": str(cli.cwd / "ponder.go")}]},
        {"match": "NEXT", "steps": [{"text": "Next."}]},
    )
    await agent.prepare(cli, model)
    asked, events = [], []

    def decide(approval):
        asked.append(approval.request.kind)
        return Decline("see the MAKEFILE") if "refused" in approval.request.subject else True

    async def steered(prompt, text):
        turn = asyncio.create_task(session.prompt(prompt))
        await until((cli.cwd / f"{prompt.lower()}.began").exists)
        steer = asyncio.create_task(session.steer(text))
        count = sum("injected" in line for line in notes(events).splitlines())
        await until(lambda: sum("injected" in line for line in notes(events).splitlines()) > count)
        return turn, steer

    async with (
        linx.open(env=cli.env) as client,
        client.session(name, cwd=cli.cwd, on_approval=decide, mode="edits") as session,
    ):
        session.subscribe(events.append)
        session.trace(True)
        diff = (await session.prompt("EDIT")).messages[0].tools[-1].diffs[0]
        assert "edit" not in asked
        assert diff.line + diff.old.split("\n").index("line 320;") == 320
        assert session.context.size >= 200_000

        turn, steer = await steered("SLOW", "use TABS")
        (cli.cwd / "slow.go").touch()
        assert (await turn).text == "Steered."
        assert await steer
        assert [each.text for each in session.messages[-4:]] == ["SLOW", "", "use TABS", "Steered."]

        turn, steer = await steered("STUCK", "DROPPED")
        await session.cancel()
        assert not await steer
        assert (await session.prompt("OVERREACH")).text.endswith("With make, then.")
        assert "DROPPED" not in told(model)
        assert told(model).count("see the MAKEFILE") == 1
        assert told(model).count("use TABS") == 1

        # Stopped after the model was given the steer, and before it has answered.
        turn = asyncio.create_task(session.prompt("RAMBLE"))
        await until(lambda: "RAMBLE" in told(model))
        steer, known = asyncio.create_task(session.steer("PONDER")), len(events)
        sign = "usage_update" if name == "claude" else "injected"
        await until(lambda: "PONDER" in told(model))
        await until(lambda: sign in notes(events[known:]).partition('"outcome"')[2])
        await session.cancel()
        assert await steer

        # The request for a summary ends with these prompts, and so gets their answers.
        (cli.cwd / "ponder.go").touch()
        await session.compact()
        assert "The context was compacted" in notes(events)

        await session.switch_agent("linx")
        await session.prompt("NEXT")
        assert "+mended" in told(model)
        await session.switch_agent(name)
        await session.prompt("NEXT")
        assert "+mended" in told(model)
    assert not model.refusals


async def test_claude_plans_and_leaves_plan_mode_only_when_allowed(cli, scripted):
    agent, leave = REAL_AGENTS["claude"], {"tool": "ExitPlanMode", "args": {}}
    write, write_plan = agent.writes(cli.cwd / "made", "x"), {}
    model = scripted(
        {"match": "THINK", "steps": [write, write_plan, leave, {"text": "?"}]},
        {"match": "SHORTER", "steps": [leave, {"text": "Ready."}]},
    )
    await agent.prepare(cli, model)
    plans = []

    def decide(approval):
        plans.append(approval.request.plan)
        return len(plans) > 1 or Decline("make it SHORTER")

    async with (
        linx.open(env=cli.env) as client,
        client.session(
            "claude",
            cwd=cli.cwd,
            model="claude-opus-5-5",
            mode="plan",
            on_approval=decide,
            options={"effort": "low"},
        ) as session,
    ):
        # Claude names the file for the plan, and shows the plan from there.
        await session.prompt("Hello")
        [draft] = set(re.findall(r"/[\w/.-]+/plans/[\w-]+\.md", told(model)))
        write_plan |= agent.writes(draft, "# Steps\n\n1. Mend it")

        assert (await session.prompt("THINK")).text == "Ready."
        assert session.mode == "ask"
        assert '"effort": "low"' in told(model)
        assert "Total cost" in (await session.prompt("/cost")).text

    assert plans == ["# Steps\n\n1. Mend it"] * 2
    assert os.path.exists(draft)
    assert not (cli.cwd / "made").exists()


async def test_codex_takes_an_effort_and_changes_nothing_in_plan_mode(cli, scripted):
    agent = REAL_AGENTS["codex"]
    model = scripted({"match": "THINK", "steps": [shell("touch made"), {"text": "?"}]})
    await agent.prepare(cli, model)
    async with (
        linx.open(env=cli.env) as client,
        client.session("codex", cwd=cli.cwd, model="gpt-5.5", mode="plan", allow="*") as session,
    ):
        await session.set_options({"effort": "xhigh"})
        turn = await session.prompt("THINK")

    # Codex asks another model for a title.
    request = next(each for each in model.requests() if each["model"] == "gpt-5.5")
    assert request["body"]["reasoning"]["effort"] == "xhigh"
    assert "Plan mode only reads" in turn.refusals[0].reason
    assert not (cli.cwd / "made").exists()


async def test_in_the_sandbox_edits_allows_commands_that_do_no_harm_there(cli):
    configured_agent(cli)
    async with (
        linx.open(env=cli.env) as client,
        client.session("fake", cwd=cli.cwd, mode="edits", sandbox=True) as session,
    ):

        async def allows(**fields):
            return (await session.approve(Request(title="t", **fields))).allows

        assert await allows(kind=ToolKind.COMMAND, command="make && python build.py")
        assert not await allows(kind=ToolKind.COMMAND, command="npm publish")
        assert not await allows(kind=ToolKind.COMMAND, command="cat .env")
        assert not await allows(kind=ToolKind.FETCH, url="https://example.invalid/")


@pytest.mark.long
async def test_a_change_of_agent_and_a_steer_reach_another_machine(cli, scripted, solid, tmp_path):
    url = f"{scripted().url}/v1"
    rule = {"match": "work", "steps": [{"run": "touch refused"}]}
    agent = configured_agent(cli, rule)
    async with linx.open(env=cli.env) as client:
        await solid.user().login_with(client)
        await client.providers.connect("gw", api_key=KEY, base_url=url, model="m")
        async with client.session(
            cwd=cli.cwd, model="gw/m", on_approval=lambda _: Decline("no")
        ) as session:
            await session.prompt("remember 42")
            await client.account.sync()
            await session.switch_agent("fake")
            await session.prompt("work")
        await client.account.sync()

    async with (
        linx.open(env=cli.env, store=SqliteStore(tmp_path / "there.sqlite")) as client,
        client.session(resume=session.id) as there,
    ):
        assert there.record.backend == "fake"
        assert [each.text for each in there.messages if each.steer] == [
            "I refused `touch refused`: no"
        ]
        await there.prompt("next")
        assert "remember 42" in agent.prompts()[-1]
        await there.switch_agent("linx")
        assert there.record.model == "gw/m"
