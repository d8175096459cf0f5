"""Turns, requests, questions and resuming, with the fake agent as a real process."""

import asyncio
import json

import pytest

from linx.domain.approval import Verdict
from linx.domain.config import McpServer
from linx.domain.errors import AgentFailure, BadInput
from linx.domain.events import ApprovalRequired, EndReason, PlanUpdated
from linx.domain.thread import Attachment
from linx.domain.usage import Usage
from linx.ports.agent import AgentOptions
from tests.support.acp_schema import check_archives
from tests.support.fake_sessions import configured_agent, notes, of_type, opened
from tests.support.waiting import until

IMAGE = Attachment(name="a.png", media_type="image/png", data="aGk=")
TEXT = Attachment(name="说 明.txt", media_type="text/plain", data="a file's words")


def outcomes(agent):
    results = (message.get("result") or {} for message in agent.received())
    return [result["outcome"] for result in results if "outcome" in result]


async def test_a_turn_carries_text_plans_usage_commands_and_meta(cli):
    big = "长\u2028" * 500_000
    steps = [{"plan": [["Look", "pending"]]}, {"thought": "Hm."}, {"text": big}, {"usage": [7, 3]}]
    agent = configured_agent(cli, fallback=steps, commands=["memory show"], banner="Welcome!")
    async with opened(cli) as (session, events):
        turn = await session.prompt("go", meta={"linx": {"phase": "task"}}, files=[IMAGE, TEXT])
        assert [command.name for command in session.commands] == ["memory show"]

    assert (turn.text == big, turn.messages[0].thought) == (True, "Hm.")
    assert turn.usage == Usage(input_tokens=7, output_tokens=3)
    assert [entry.content for entry in of_type(events, PlanUpdated)[0].entries] == ["Look"]
    (sent,) = agent.received("session/prompt")
    assert sent["_meta"] == {"linx": {"phase": "task"}}
    assert [block["type"] for block in sent["prompt"]] == ["image", "resource", "text"]
    assert "events.jsonl" in cli.files_holding("Welcome!")


async def test_an_agent_gets_only_the_attachments_that_it_takes(cli):
    agent = configured_agent(cli, capabilities={"promptCapabilities": {}})
    async with opened(cli) as (session, _):
        await session.prompt("read", files=[TEXT])
        with pytest.raises(BadInput, match="takes no images"):
            await session.prompt("look", files=[IMAGE])

    assert "a file's words" in agent.prompts()[0]


async def test_a_lasting_grant_is_kept_by_linx_and_never_by_the_agent(cli):
    agent = configured_agent(cli, fallback=[{"run": "echo x >> log"}])
    async with opened(cli, on_approval=lambda _: Verdict.ACCEPT_ALWAYS) as (session, events):
        await session.prompt("once")
        await session.prompt("twice")

    assert len(of_type(events, ApprovalRequired)) == 1
    assert [each["optionId"] for each in outcomes(agent)] == ["id-allow_once"] * 2
    assert (cli.cwd / "log").read_text() == "x\nx\n"


@pytest.mark.parametrize("allowed", [True, False])
async def test_with_only_lasting_options_the_answer_is_cancelled(cli, allowed):
    step = {"run": "touch x", "options": ["allow_always", "reject_always"]}
    agent = configured_agent(cli, fallback=[step])
    async with opened(cli, on_approval=lambda _: allowed) as (session, events):
        await session.prompt("go")

    assert outcomes(agent) == [{"outcome": "cancelled"}]
    assert ("just once" in notes(events)) == allowed


async def test_an_allowed_command_does_not_cover_what_is_joined_to_it(cli):
    configured_agent(cli, fallback=[{"run": "touch a"}, {"run": "touch a && touch b"}])
    async with opened(cli, allow="command:touch a") as (session, _):
        turn = await session.prompt("go")

    assert [path.name for path in cli.cwd.iterdir()] == ["a"]
    assert [refusal.message for refusal in turn.refusals] == ["touch a && touch b"]


async def test_two_open_requests_are_both_shown_and_answered(cli):
    configured_agent(cli, fallback=[{"together": [{"run": "touch a"}, {"run": "touch b"}]}])
    async with opened(cli, interactive=True) as (session, events):
        turn = asyncio.create_task(session.prompt("go"))
        await until(lambda: len(of_type(events, ApprovalRequired)) == 2)
        for asked in reversed(of_type(events, ApprovalRequired)):
            await session.decide(asked.approval_id, asked.message == "touch b")
        await turn

    assert [path.name for path in cli.cwd.iterdir()] == ["b"]


async def test_a_cancel_answers_the_open_request_and_the_next_prompt_works(cli):
    agent = configured_agent(cli, {"match": "go", "steps": [{"run": "touch x"}]})
    async with opened(cli, interactive=True) as (session, events):
        turn = asyncio.create_task(session.prompt("go"))
        await until(lambda: of_type(events, ApprovalRequired))
        await session.cancel()

        assert (await turn).reason is EndReason.CANCELLED
        assert (await session.prompt("next")).text == "ok"

    assert len(agent.received("session/cancel")) == len(agent.starts()) == 1
    assert outcomes(agent) == [{"outcome": "cancelled"}]


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ({"answer": "是"}, {"action": "accept", "content": {"answer": "是"}}),
        (None, {"action": "decline"}),
    ],
)
async def test_a_question_reaches_the_person(cli, answer, reply):
    configured_agent(cli, fallback=[{"question": "Sure?"}])
    async with opened(cli, on_question=lambda asked: asked.message == "Sure?" and answer) as (
        session,
        _,
    ):
        assert json.loads((await session.prompt("go")).text) == reply


@pytest.mark.parametrize(
    ("offers", "methods", "primed"),
    [
        ({"resume": True, "load": True}, ["resume"], False),
        ({"load": True}, ["load"], False),
        ({"resume": "fail", "load": True}, ["resume", "load"], False),
        ({"load": "fail"}, ["load", "new"], True),
        ({}, ["new"], True),
    ],
)
async def test_a_session_resumes_by_the_agents_own_means_or_from_the_record(
    cli, offers, methods, primed
):
    agent = configured_agent(cli, modes=["auto", "default"], **offers)
    async with opened(cli) as (first, _):
        await first.prompt("Remember the kestrel.")
    before = len(agent.received())
    async with opened(cli, resume=first.record.agent_session_id) as (second, _):
        assert (await second.prompt("And?")).text == "ok"
        await second.prompt("Again?")

    sent = [each["method"].removeprefix("session/") for each in agent.received()[before:]]
    assert sent == ["initialize", *methods, "set_mode", "prompt", "prompt"]
    assert ["kestrel" in text for text in agent.prompts()[1:]] == [primed, False]
    assert second.id == first.id
    assert cli.files_holding("replayed") == []


async def test_the_record_waits_behind_a_command_and_outlasts_a_failure(cli):
    agent = configured_agent(cli, {"match": "fail", "steps": [{"error": "no"}]}, commands=["cost"])
    async with opened(cli) as (session, _):
        for text in ("Remember the kestrel.", "Remember the walrus."):
            await session.prompt(text)
        await session.rewind()
        await session.prompt("/cost")
        with pytest.raises(AgentFailure):
            await session.prompt("fail")
        await session.prompt("And?")

    assert agent.prompts()[2] == "/cost"
    assert ("kestrel" in agent.prompts()[-1], "walrus" in agent.prompts()[-1]) == (True, False)


async def test_an_agent_that_leaves_its_asking_mode_is_put_back(cli):
    drift = {"update": {"sessionUpdate": "current_mode_update", "currentModeId": "auto"}}
    agent = configured_agent(cli, fallback=[drift], modes=["default", "auto"])
    async with opened(cli) as (session, _):
        await session.prompt("one")
        assert agent.received("session/set_mode") == []
        await session.prompt("two")

    assert [each["modeId"] for each in agent.received("session/set_mode")] == ["default"]


async def test_an_agent_that_refuses_to_ask_gets_no_prompt(cli):
    refuse = {"session/set_mode": {"code": -32602, "message": "No such mode"}}
    agent = configured_agent(cli, modes=["auto", "default"], refuse=refuse)
    async with opened(cli) as (session, _):
        with pytest.raises(AgentFailure, match="No such mode"):
            await session.prompt("go")

    assert agent.prompts() == []


@pytest.mark.parametrize(
    ("as_config", "method", "key"),
    [(True, "session/set_config_option", "value"), (False, "session/set_model", "modelId")],
)
async def test_the_model_is_switched_in_the_way_that_the_agent_offers(cli, as_config, method, key):
    agent = configured_agent(cli, models=["a", "b", "c"], model_config=as_config)
    async with opened(cli, model="b") as (session, _):
        assert await session.models() == ("a", "b", "c")
        await session.set_model("c")

    assert [each[key] for each in agent.received(method)] == ["b", "c"]
    assert session.record.model == "c"


async def test_a_refused_model_lists_the_choices_and_changes_nothing(cli):
    refuse = {"session/set_model": {"code": -32602, "message": "Invalid params"}}
    configured_agent(cli, models=["a", "b"], refuse=refuse)
    async with opened(cli) as (session, _):
        with pytest.raises(BadInput, match="Pick one of: a, b"):
            await session.set_model("z")
        assert session.record.model is None


async def test_mcp_servers_come_from_the_config_and_the_options_and_keep_their_secrets(cli):
    agent = configured_agent(cli)
    cli.configure(
        agent.toml() + '[mcp_servers.files]\ncommand = ["serve", "--all"]\n'
        '[mcp_servers.old]\nurl = "http://127.0.0.1:1/sse"\ntransport = "sse"\n'
    )
    web = McpServer(
        url="http://127.0.0.1:1/mcp", headers={"Authorization": "Bearer mcp-0123456789"}
    )
    async with opened(cli, agent=AgentOptions(mcp_servers={"web": web})) as (session, events):
        await session.prompt("go")

    files, sent = agent.received("session/new")[0]["mcpServers"]
    assert files == {"name": "files", "command": "serve", "args": ["--all"], "env": []}
    assert sent["headers"] == [{"name": "Authorization", "value": "Bearer mcp-0123456789"}]
    assert "old is left out" in notes(events)
    assert cli.files_holding("mcp-0123456789") == []


@pytest.mark.real
async def test_every_kind_of_message_that_linx_sends_is_valid(cli):
    steps = [{"run": "true"}, {"question": "Sure?"}, {"request": "fs/read_text_file", "params": {}}]
    rules = ({"match": "all", "steps": steps}, {"match": "wait", "steps": [{"run": "false"}]})
    offers = {"modes": ["auto", "default"], "models": ["a", "b"], "model_config": True}
    configured_agent(cli, *rules, resume="fail", load=True, **offers)
    servers = {
        "a": McpServer(command=("a",), env={"A": "b"}),
        "b": McpServer(url="http://127.0.0.1:1"),
    }
    options = {"agent": AgentOptions(mcp_servers=servers), "interactive": True, "model": "b"}
    async with opened(
        cli, allow="command:true", on_question=lambda _: {"answer": "y"}, **options
    ) as (
        session,
        events,
    ):
        await session.prompt("all", files=[IMAGE, TEXT], meta={"linx": {"taskId": None}})
        await session.restart()
        turn = asyncio.create_task(session.prompt("wait"))
        await until(lambda: of_type(events, ApprovalRequired))
        await session.cancel()
        await turn

    requests = "Initialize NewSession ResumeSession LoadSession SetSessionMode Prompt"
    assert check_archives(cli.home) == {
        *(f"{name}Request" for name in [*requests.split(), "SetSessionConfigOption"]),
        *("RequestPermissionResponse", "CreateElicitationResponse", "CancelNotification", "Error"),
    }


async def test_a_stopped_turn_counts_the_tokens_that_the_agent_reports(cli):
    configured_agent(cli, fallback=[{"usage": [7, 3]}, {"run": "touch x"}, {"text": "Never."}])
    async with opened(cli, interactive=True) as (session, events):
        turn = asyncio.create_task(session.prompt("go"))
        await until(lambda: of_type(events, ApprovalRequired))
        await session.cancel()

        assert (await turn).usage == Usage(input_tokens=7, output_tokens=3)
