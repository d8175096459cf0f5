"""Control of a running agent: steers, reasons, modes, effort, context, and a change of agent."""

import asyncio
import json
import re
import shutil

import pytest

import linx
from linx.domain.errors import BadInput, LinxError
from linx.domain.thread import Attachment
from linx.ports.session import SessionOptions
from linx.types import Decline
from tests.sdk.test_conversation import Person, say, talking
from tests.support.cli import KEY
from tests.support.fake_agent import FakeAgent
from tests.support.fake_sessions import configured_agent, installed_agent, notes, opened
from tests.support.sdk import app_of
from tests.support.waiting import until

# Keeps a tool call open until the test makes the file `go`.
HOLD = "touch began; while [ ! -e go ]; do sleep 0.01; done"
WORK = {"match": "work", "steps": [{"run": HOLD}, {"text": "Done."}]}
CODEX_REFUSAL = [{"stop": "cancelled"}]


async def connect(cli, server):
    async with linx.open(env=cli.env) as client:
        await client.providers.connect("gw", api_key=KEY, base_url=f"{server.url}/v1", model="m")


def thread(messages):
    return [(each.role.value, each.text or each.tools[0].status.value) for each in messages]


def steer_events(events):
    return [(each.type, each.mid_turn) for each in events if each.type.startswith("steer.")]


def last_request(model):
    return json.dumps([each for each in model.requests() if each.get("tools")][-1]["body"])


async def held(cli, session):
    """Start the turn `work`, and return its task once the agent is inside its command."""
    turn = asyncio.create_task(session.prompt("work"))
    await until((cli.cwd / "began").exists)
    return turn


async def sent_to(agent):
    await until(lambda: agent.received("_session/steering"))


# Steering


@pytest.mark.parametrize("provider", ["generic", "anthropic", "mistral"])
async def test_the_built_in_agent_gets_a_steer_at_its_next_step(cli, scripted, provider):
    model = scripted(
        {"match": "work", "steps": [{"shell": HOLD}, {"text": "Unsteered."}]},
        {"match": "use tabs", "steps": [{"text": "Tabs."}]},
        provider=provider,
    )
    await connect(cli, model)
    async with opened(cli, "linx", allow="*") as (session, events):
        turn = await held(cli, session)
        steer = asyncio.create_task(session.steer("use tabs"))
        await until(lambda: steer_events(events))
        (cli.cwd / "go").touch()

        assert await steer
        assert [each.text for each in (await turn).messages] == ["", "Tabs."]
        assert steer_events(events) == [("steer.queued", True), ("steer.delivered", True)]
        live = model.requests()[-1]["body"]["messages"]
        await session.restart()
        await session.prompt("next")
        assert model.requests()[-1]["body"]["messages"][: len(live)] == live
        assert not await session.steer("too late")
        assert len(await session.rewind(2)) == 6


@pytest.mark.parametrize("steering", [True, False])
async def test_a_backend_gets_a_steer_once_and_it_is_stored_in_its_place(cli, steering):
    agent = configured_agent(cli, WORK, steering=steering)
    async with opened(cli, allow="*") as (session, events):
        turn = await held(cli, session)
        steer = asyncio.create_task(session.steer("use tabs"))
        await (sent_to(agent) if steering else until(lambda: steer_events(events)))
        (cli.cwd / "go").touch()
        await turn
        assert await steer

    assert agent.heard() + agent.prompts()[1:] == ["use tabs"]
    assert steer_events(events) == [("steer.queued", steering), ("steer.delivered", steering)]
    async with linx.open(env=cli.env) as client:
        stored = thread(await client.sessions.messages(session.id))
    after = [("user", "use tabs"), ("assistant", "Done.")]
    late = [("assistant", "Done."), ("user", "use tabs"), ("assistant", "ok")]
    assert stored == [("user", "work"), ("assistant", "completed"), *(after if steering else late)]


async def test_a_steer_that_a_stopped_turn_dropped_is_sent_again(cli):
    rule = {"match": "work", "steps": [{"touch": "began"}, {"hang": True}]}
    async with talking(cli, rule, steering=True) as (conversation, agent):
        await conversation.submit("work")
        await until((cli.cwd / "began").exists)
        await conversation.submit("use tabs")
        await sent_to(agent)
        assert conversation.pop_queued() is None
        await conversation.cancel()
        await conversation.idle()
        said = [each.text for each in conversation.session.messages if each.role == "user"]

    assert agent.heard() == []
    assert agent.prompts() == said == ["work", "use tabs"]


async def test_a_taken_steer_leaves_the_queue_and_a_follow_up_or_command_stays(cli):
    async with talking(cli, WORK, steering=True, settings={"allow": "*"}) as (conversation, agent):
        await conversation.submit("work")
        await conversation.submit("later", follow_up=True)
        await conversation.submit("use tabs")
        await conversation.submit("/review")
        await sent_to(agent)
        (cli.cwd / "go").touch()
        await conversation.idle()

    assert agent.heard() == ["use tabs"]
    assert agent.prompts() == ["work", "/review", "later"]


async def test_steers_that_race_the_end_of_a_turn_arrive_exactly_once(cli):
    async with talking(cli, steering=True, fallback=[{"chunks": 3}]) as (conversation, agent):
        typed = [f"message {number}" for number in range(40)]
        for number, text in enumerate(typed):
            await conversation.submit(text)
            await asyncio.sleep(number % 5 / 1000)
        await conversation.idle()
        stored = [each.text for each in conversation.session.messages if each.role == "user"]

    assert sorted(agent.heard() + agent.prompts()) == sorted(typed)
    assert stored == typed


async def test_a_crash_keeps_the_steers_that_were_taken_or_still_waited(cli, tmp_path):
    rule = {"match": "work", "steps": [{"run": HOLD}, {"text": "On it."}, {"hang": True}]}
    agent = configured_agent(cli, rule, steering=True)
    async with opened(cli, allow="*") as (session, events):
        turn = await held(cli, session)
        taken = asyncio.create_task(session.steer("taken"))
        await sent_to(agent)
        (cli.cwd / "go").touch()
        await taken
        await until(lambda: events[-1].type == "assistant.delta")
        waiting = asyncio.create_task(session.steer("waiting"))
        await until(lambda: len(steer_events(events)) == 3)
        # All that a process killed at this moment leaves.
        shutil.copytree(cli.user_home, tmp_path / "crashed")
        await session.cancel()
        await turn
        assert not await waiting

    moved = {
        k: v.replace(str(cli.user_home), str(tmp_path / "crashed")) for k, v in cli.env.items()
    }
    async with linx.open(env=moved) as client:
        await client.sessions.recent()
        stored = thread(await client.sessions.messages(session.id))
    assert stored[2:] == [("user", "taken"), ("assistant", "On it."), ("user", "waiting")]


async def test_a_crash_keeps_the_follow_ups_for_the_next_resume(cli, tmp_path):
    note = Attachment(name="note.txt", media_type="text/plain", data="attached")
    async with talking(cli, WORK, settings={"allow": "*", "interactive": True}) as (first, _):
        await first.submit("work")
        await until((cli.cwd / "began").exists)
        await first.submit("use tabs")
        await first.submit("然后提交", follow_up=True, files=[note])
        shutil.copytree(cli.user_home, tmp_path / "crashed")
    assert not list(cli.home.glob("unsent/*"))

    moved = {
        k: v.replace(str(cli.user_home), str(tmp_path / "crashed")) for k, v in cli.env.items()
    }
    options = SessionOptions(resume=first.session.id, interactive=True)
    async with linx.open(env=moved) as client, app_of(client).conversation(options, None) as again:
        assert again.session.messages[-1].text == "use tabs"
        assert [(each.text, each.files) for each in again.queues.waiting] == [("然后提交", (note,))]
        assert again.queues.paused


# A refusal's reason


@pytest.mark.parametrize(("steering", "denied"), [(True, CODEX_REFUSAL), (False, None)])
async def test_a_backend_is_told_the_reason_for_a_refusal(cli, steering, denied):
    rule = {"match": "work", "steps": [{"run": "touch made", "denied": denied}]}
    agent = configured_agent(cli, rule, steering=steering)
    async with opened(cli, on_approval=lambda _: Decline("用 make")) as (session, _):
        turn = await session.prompt("work")

    assert agent.heard() + agent.prompts()[1:] == ["I refused `touch made`: 用 make"]
    assert turn.text == "ok"
    assert turn.refusals[0].reason == "用 make"


async def test_the_reason_of_a_cancel_from_elsewhere_goes_with_the_next_prompt(cli):
    rule = {"match": "work", "steps": [{"run": "touch made", "denied": CODEX_REFUSAL}]}
    agent = configured_agent(cli, rule, steering=True)
    async with opened(cli, interactive=True) as (session, events), linx.open(env=cli.env) as other:
        turn = asyncio.create_task(session.prompt("work"))
        await until(lambda: events and events[-1].type == "approval.required")
        await other.approvals.decide(events[-1].approval_id, "cancel", reason="wrong folder")
        assert (await turn).reason == "declined"
        await session.prompt("next")

    assert agent.prompts() == ["work", "I refused `touch made`: wrong folder\n\nnext"]


async def test_an_agent_that_asks_again_after_every_reason_is_stopped(cli):
    configured_agent(cli, fallback=[{"run": "touch made"}])
    async with opened(cli, on_approval=lambda _: Decline("no")) as (session, _):
        assert (await session.prompt("work")).reason == "max_turn_requests"


# Modes


async def decided(session, **fields):
    """Who decided the request, and whether it is allowed."""
    decision = await session.approve(linx.types.Request(title="t", **fields))
    return decision.by.value, decision.allows


def edit(path):
    return {"kind": linx.types.ToolKind.EDIT, "paths": (path,)}


def command(text):
    return {"kind": linx.types.ToolKind.COMMAND, "command": text}


async def test_edits_allows_only_ordinary_edits_in_the_workspace(cli):
    configured_agent(cli)
    (cli.cwd / "link").symlink_to(cli.user_home)
    guarded = ".env", ".git/hooks/x", "../x", "link/x", ".claude/settings.json", "a/.MCP.json"
    guarded += (".helloagents/verify.yaml", ".envrc")
    async with opened(cli, deny="edit:denied") as (session, _):
        assert await decided(session, **edit("src/a.py")) == ("nobody", False)
        await session.set_mode("edits")
        assert await decided(session, **edit("src/a.py")) == ("rule", True)
        assert await decided(session, **edit("denied")) == ("rule", False)
        assert await decided(session, **command("touch a")) == ("nobody", False)
        for path in guarded:
            assert await decided(session, **edit(path)) == ("nobody", False), path


async def test_plan_only_reads_whatever_the_rules_allow(cli):
    configured_agent(cli)
    async with opened(cli, allow="*", mode=linx.types.Mode.PLAN) as (session, _):
        assert await decided(session, **edit("a.py")) == ("rule", False)
        assert await decided(session, **edit(".claude/plans/a.md")) == ("rule", False)
        assert await decided(session, **command("cat a > b")) == ("rule", False)
        assert await decided(session, **command("python build.py")) == ("nobody", False)
        assert await decided(session, **command("git commit -m x")) == ("rule", False)
        assert await decided(session, **command("git log | head")) == ("rule", True)


@pytest.mark.parametrize("moved", [False, True])
async def test_plan_writes_only_to_the_folder_in_which_claude_drafts(cli, tmp_path, moved):
    configured_agent(cli)
    own = tmp_path / "state" if moved else cli.user_home / ".claude"
    if moved:
        cli.env["CLAUDE_CONFIG_DIR"] = str(own)
    others = tmp_path / "other/.claude/plans/a.md", own / "plans/a.sh", own / "plans/../CLAUDE.md"
    async with opened(cli, mode=linx.types.Mode.PLAN) as (session, _):
        assert await decided(session, **edit(f"{own}/plans/a.md")) == ("rule", True)
        for path in others:
            assert await decided(session, **edit(str(path))) == ("rule", False), path


async def test_an_approved_plan_ends_plan_mode_in_linx_and_in_claude(cli):
    call = {"kind": "switch_mode", "title": "Approve Plan", "rawInput": {"plan": "# Steps"}}
    options = [{"optionId": "yes", "name": "Yes", "kind": "allow_once"}]
    ask = {"toolCall": {"toolCallId": "plan", **call}, "options": options}
    rule = {"match": "think", "steps": [{"request": "session/request_permission", "params": ask}]}
    agent = installed_agent(cli, "claude-agent-acp", rule, modes=["default", "plan"])
    plans = []

    def approve(approval):
        plans.append(approval.request.plan)
        return True

    async with (
        linx.open(env=cli.env) as client,
        client.session(
            "claude", cwd=cli.cwd, mode="plan", allow="*", on_approval=approve
        ) as session,
    ):
        await session.prompt("think")
        assert session.mode == "ask"
        await session.prompt("go")

    assert plans == ["# Steps"]
    assert [each["modeId"] for each in agent.received("session/set_mode")] == ["plan", "default"]
    assert ["Plan mode" in each for each in agent.prompts()] == [True, False]


async def test_in_plan_mode_the_built_in_agent_has_no_tool_that_writes(cli, scripted):
    model = scripted()
    await connect(cli, model)
    async with opened(cli, "linx", mode=linx.types.Mode.PLAN) as (session, _):
        await session.prompt("think")
    offered = {each["function"]["name"] for each in model.requests()[-1]["body"]["tools"]}
    assert "read" in offered
    assert not offered & {"write", "edit", "bash"}
    async with opened(cli, None, resume=session.id) as (again, _):
        assert again.mode == "plan"


# Effort, models and commands


async def test_effort_goes_through_the_agents_option_and_back_to_its_own(cli):
    async with talking(cli, efforts=["medium", "high"]) as (conversation, agent):
        assert "Pick one of: medium, high" in await say(conversation, "/effort huge")
        assert await say(conversation, "/effort HIGH") == "Effort: high"
        await say(conversation, "hello")
        await say(conversation, "/effort default")
        await say(conversation, "hello")
    chosen = [
        (each["configId"], each["value"]) for each in agent.received("session/set_config_option")
    ]
    assert chosen == [("reasoning_effort", "high"), ("reasoning_effort", "medium")]


async def test_an_effort_that_the_agent_cannot_take_is_refused(cli):
    agent = configured_agent(cli)
    async with opened(cli, model_options={"effort": "high"}) as (session, _):
        with pytest.raises(BadInput, match="offers no choice of effort"):
            await session.prompt("hello")
    assert agent.prompts() == []


async def test_wrong_names_are_refused_with_the_way_on(cli, scripted):
    await connect(cli, scripted(models=["m", "dated-20250929"]))
    async with talking(cli, models=["small", "large"]) as (conversation, _):
        assert "No model nope" in await say(conversation, "/model nope")
        assert await say(conversation, "/model nope --force") == "Model: nope"
        assert "ask, edits, plan" in await say(conversation, "/mode yolo")
        assert "There is no backend 'nope'" in await say(conversation, "/agent nope")
        await say(conversation, "/agent linx")
        assert "No model nope" in await say(conversation, "/model nope")
        assert await say(conversation, "/model dated") == "Model: gw/dated"
        assert "Use /new" in await say(conversation, "/clear")
        assert "Use /session" in await say(conversation, "/status")


@pytest.mark.parametrize(("interactive", "sent"), [(False, ["/mode plan"]), (True, [])])
async def test_a_new_command_that_the_backend_offers_is_its_own_in_a_script(cli, interactive, sent):
    settings = {"interactive": interactive}
    async with talking(cli, commands=["mode"], settings=settings) as (conversation, agent):
        await say(conversation, "/mode plan")
    assert agent.prompts() == sent


async def test_an_edit_carries_its_line_in_the_file(cli):
    file = cli.cwd / "big.py"
    file.write_bytes(b"".join(b"line %d\r\n" % (n % 300) for n in range(1, 400)))

    def change(id, old, **more):
        diff = {"type": "diff", "path": str(file), "oldText": old, "newText": "new"}
        return {
            "update": {"sessionUpdate": "tool_call", "toolCallId": id, "content": [diff], **more}
        }

    steps = [
        change("unique", "line 250\nline 251\n"),
        change("repeated", "line 20\n", locations=[{"path": str(file), "line": 320}]),
    ]
    configured_agent(cli, fallback=steps)
    async with opened(cli) as (session, _):
        unique, repeated = (await session.prompt("edit")).messages[0].tools

    assert "@@ -250,2 +250 @@" in unique.diffs[0].unified()
    assert repeated.diffs[0].line == 320


# The context


async def test_a_backends_context_and_cost_are_an_event_and_stay_on_the_session(cli):
    cost = {"amount": 0.25, "currency": "USD"}
    update = {"sessionUpdate": "usage_update", "used": 500, "size": 2000, "cost": cost}
    configured_agent(cli, fallback=[{"update": update}, {"usage": [400, 100]}, {"text": "ok"}])
    async with opened(cli) as (session, events):
        await session.prompt("hello")

    assert linx.events.UsageUpdated(used=500, size=2000, cost=0.25) in events
    async with opened(cli, resume=session.id) as (again, _):
        assert (again.context.fraction, again.cost) == (0.25, 0.25)


async def test_the_built_in_agent_compacts_before_the_limit_and_on_request(cli, scripted):
    model = scripted(provider="openrouter", models=["m"], context=20_000)
    await connect(cli, model)
    async with opened(cli, "linx") as (session, events):
        for number in range(8):
            await session.prompt(f"#{number} " + "filler " * 1700)
        assert session.context.size == 20_000
        assert "nearly full" in notes(events)
        assert not model.refusals

        before = session.context.used
        await session.compact("the numbers")
        assert "The user adds: the numbers" in json.dumps(model.requests()[-1]["body"])
        assert session.context.used < before / 2
        assert "compacted from" in notes(events)
    async with opened(cli, "linx", resume=session.id) as (again, _):
        await again.prompt("next")
        assert len(again.messages) == 19
    assert "filler" not in last_request(model)
    assert "/compact" not in last_request(model)


async def test_an_agent_without_compact_starts_afresh_from_its_own_summary(cli):
    agent = configured_agent(cli, {"match": "Summarise", "steps": [{"text": "THE GIST"}]})
    async with opened(cli) as (session, _):
        await session.prompt("a long story")
        await session.compact()
        await session.prompt("next")

    assert len(agent.received("session/new")) == 2
    assert "THE GIST" in agent.prompts()[-1]
    assert "a long story" not in agent.prompts()[-1]


async def test_compact_may_be_typed_in_any_case(cli):
    agent = configured_agent(cli, {"match": "Summarise", "steps": [{"text": "THE GIST"}]})
    async with opened(cli) as (session, _):
        await session.prompt("a long story")
        await session.prompt("/Compact the end")

    assert "Summarise" in agent.prompts()[-1]
    assert "/Compact" not in agent.prompts()[-1]


# Another agent


async def test_a_thread_moves_to_the_built_in_agent_and_back_with_its_tool_work(cli, scripted):
    model = scripted(
        {"match": "go on", "steps": [{"shell": "echo $((6 * 7))"}, {"text": "Went on."}]},
        provider="anthropic",
    )
    await connect(cli, model)
    rule = {"match": "start", "steps": [{"write": "a.txt", "content": "from fake\n"}]}
    agent = configured_agent(cli, rule, resume=True, models=["small", "large"])
    async with opened(cli, allow="*", model="large") as (session, events):
        await session.prompt("start")
        await session.switch_agent("linx")
        assert (events[-1].type, events[-1].model) == ("agent.changed", "gw/m")
        with pytest.raises(LinxError, match=r"open in another|another process"):
            async with opened(cli, resume=session.id, may_change_agent=True):
                pass
        await session.prompt("go on")
    assert "+from fake" in last_request(model)

    async with linx.open(env=cli.env) as client:
        assert (await client.sessions.get(session.id)).backend == "linx"
        async with client.session("fake", resume=session.id) as back:
            await back.prompt("finish")
            assert back.record.model == "large"
        assert [each.id for each in await client.sessions.recent()] == [session.id]
    assert "echo $((6 * 7))" in agent.prompts()[-1]
    assert "\n42" in agent.prompts()[-1]


async def test_a_command_that_the_agent_does_not_list_cannot_swallow_the_thread(cli):
    agent = configured_agent(cli)
    async with opened(cli) as (session, _):
        await session.prompt("remember 42")
        await session.restart()
        await session.prompt("/cost")
        await session.prompt("next")

    assert "remember 42" in agent.prompts()[-1]


async def test_an_agent_that_cannot_start_leaves_the_thread_where_it_was(cli):
    agent = configured_agent(cli, resume=True)
    broken = FakeAgent(cli.cwd.parent / "broken", version=99)
    cli.configure(agent.toml() + broken.toml("broken"))
    async with opened(cli) as (session, _):
        await session.prompt("one")
        with pytest.raises(LinxError, match="version 99"):
            await session.switch_agent("broken")
        await session.prompt("two")

    assert session.record.backend == "fake"
    assert agent.prompts() == ["one", "two"]


@pytest.mark.parametrize(("picks", "backend"), [("linx", "linx"), (None, "fake")])
async def test_at_a_usage_limit_another_agent_is_offered_and_never_taken_unasked(
    cli, scripted, picks, backend
):
    await connect(cli, scripted(fallback={"text": "Taken over."}))
    limit = [{"error": "You've hit your usage limit"}]
    person, settings = Person(picks=picks), {"interactive": True}
    async with talking(cli, fallback=limit, person=person, settings=settings) as (conversation, _):
        await say(conversation, "work")
        assert conversation.session.record.backend == backend
        said = [each.text for each in conversation.session.messages]
    assert said == (["work", "Taken over."] if picks else ["work"])


async def test_the_agent_that_takes_over_is_told_of_the_persons_own_command(cli, scripted):
    await connect(cli, model := scripted())
    limit = [{"error": "You've hit your usage limit"}]
    person, settings = Person(picks="linx"), {"interactive": True}
    async with talking(cli, fallback=limit, person=person, settings=settings) as (conversation, _):
        await conversation.session.shell("echo $((6 * 7))th")
        await say(conversation, "work")

    assert last_request(model).count("42th") == 1


async def test_a_script_is_told_of_the_other_agents_at_a_usage_limit(cli, scripted):
    await connect(cli, scripted())
    async with talking(cli, fallback=[{"error": "429 rate limit"}]) as (conversation, _):
        assert "/agent linx" in await say(conversation, "work")


def test_one_turn_says_how_to_go_on_under_another_agent_at_a_usage_limit(cli, scripted):
    cli.connect(scripted(fallback={"text": "Taken over."}))
    configured_agent(cli, fallback=[{"error": "You've hit your usage limit"}])

    failed = cli("--backend", "fake", "--json", "work", code=1)

    command = failed.stderr.partition("Another agent can go on with it: linx ")[2].split()
    assert cli(*command, "--print", "go on").stdout == "Taken over.\n"


@pytest.mark.parametrize(("backend", "code"), [("linx", 2), ("fake", 0)])
def test_one_turn_sends_undo_only_to_an_agent_that_offers_it(cli, backend, code):
    agent = configured_agent(cli, commands=["undo"])

    done = cli("--backend", backend, "--print", "/undo", code=code)

    assert ("linx's own command" in done.stderr) == (code == 2)
    assert agent.prompts() == ([] if code else ["/undo"])


def test_the_command_line_resumes_under_another_agent_and_in_a_mode(cli, scripted):
    cli.connect(scripted())
    rule = {"match": "write", "steps": [{"write": "a.txt", "content": "x"}]}
    agent = configured_agent(cli, rule)
    thread_id = cli.events("--json", "remember 42")[0]["threadId"]

    cli("--resume", thread_id, "--backend", "fake", "--mode", "edits", "--print", "write")

    assert "remember 42" in agent.prompts()[0]
    assert (cli.cwd / "a.txt").exists()


def test_a_chat_loads_no_tool_and_no_rule(cli, scripted):
    cli.connect(scripted())

    done = cli("chat", "hi", env={"PYTHONPROFILEIMPORTTIME": "1"})

    assert " linx.services.agent.agent" in done.stderr
    assert re.findall(r"linx\.(?:services\.agent\.tool|domain\.rules)\S*", done.stderr) == []
