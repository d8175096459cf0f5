import asyncio
import contextlib
import json

import pytest

from linx.adapters.sqlite.store import SqliteStore
from linx.domain.providers import Provider
from linx.domain.thread import Attachment
from linx.ports.session import SessionOptions
from linx.presentation.commands import COMMANDS
from linx.services.conversation.slash import HANDLERS
from tests.support.cli import KEY
from tests.support.fake_agent import FakeAgent
from tests.support.sdk import app_of, client_with_agent, types
from tests.support.waiting import until


class Person:
    """Picks the option whose label is `picks`, and types `types`."""

    def __init__(self, picks=None, types=None):
        self.picks, self.types, self.asked = picks, types, []

    async def choose(self, title, options):
        return next((option.value for option in options if option.label == self.picks), None)

    async def ask(self, prompt, *, hidden=False):
        self.asked.append((prompt, hidden))
        return self.types


@contextlib.asynccontextmanager
async def talking(cli, *rules, person=None, settings=None, **options):
    async with client_with_agent(cli, *rules, **options) as (client, agent):
        chosen = SessionOptions(**{"backend": "fake", "cwd": cli.cwd} | (settings or {}))
        async with app_of(client).conversation(chosen, person) as conversation:
            conversation.seen, conversation.client = [], client
            conversation.subscribe(conversation.seen.append)
            yield conversation, agent


async def say(conversation, text):
    """What the commands and errors then said."""
    known = len(conversation.seen)
    await conversation.submit(text)
    await conversation.idle()
    told = [e for e in conversation.seen[known:] if e.type in ("command.output", "error")]
    return "\n".join(getattr(e, "text", None) or e.message for e in told)


def gate(cli, *then):
    return {"match": "first", "steps": [{"wait_for": str(cli.cwd / "gate")}, *then]}


def test_every_command_in_the_table_has_a_handler():
    assert {command.name for command in COMMANDS} == set(HANDLERS)


async def test_steers_run_before_follow_ups_each_as_its_own_turn(cli):
    async with talking(cli, gate(cli)) as (conversation, agent):
        await conversation.submit("first")
        await conversation.submit("later", follow_up=True)
        for text in ("steer 1", "steer 2", "oops"):
            await conversation.submit(text)
        assert conversation.pop_queued() == "oops"
        await conversation.submit("/queue")
        await conversation.submit("/exit")
        assert not conversation.ended.is_set()
        (cli.cwd / "gate").touch()
        await conversation.ended.wait()

    assert agent.prompts() == ["first", "steer 1", "steer 2", "later"]
    listed = next(e.text for e in conversation.seen if e.type == "command.output")
    assert "Steers: 2. Follow-ups: 1." in listed
    assert "steer 2" in listed


async def test_tokens_that_an_agent_does_not_report_are_not_called_zero(cli):
    async with talking(cli) as (conversation, _):
        await say(conversation, "hello")
        assert "none reported" in await say(conversation, "/session")


async def test_a_queued_message_keeps_its_files(cli):
    (cli.cwd / "notes.txt").write_text("attached words")
    async with talking(cli, gate(cli)) as (conversation, agent):
        await conversation.submit("first")
        await conversation.submit(
            "read", files=[app_of(conversation.client).attachment(cli.cwd / "notes.txt")]
        )
        (cli.cwd / "gate").touch()
        await conversation.idle()

    assert "attached words" in json.dumps(agent.received("session/prompt")[1])


async def test_two_queued_messages_with_the_same_words_each_keep_their_own_file(cli):
    async with talking(cli, gate(cli)) as (conversation, _):
        await conversation.submit("first")
        for name in ("a.txt", "b.txt"):
            file = Attachment(name=name, media_type="text/plain", data="text")
            await conversation.submit("read this", files=[file])
        (cli.cwd / "gate").touch()
        await conversation.idle()
        sent = [file.name for each in conversation.session.messages for file in each.attachments]
    assert sent == ["a.txt", "b.txt"]


async def test_a_failed_turn_keeps_the_queue_paused_and_is_reported_once(cli):
    async with talking(cli, gate(cli, {"error": "overloaded"})) as (conversation, agent):
        await conversation.submit("first")
        await conversation.submit("waiting")
        (cli.cwd / "gate").touch()
        await conversation.idle()
        assert (conversation.queues.steers, conversation.queues.paused) == (("waiting",), True)
        assert types(conversation.seen).count("error") == 1
        await say(conversation, "/queue resume")
    assert agent.prompts() == ["first", "waiting"]


async def test_linx_takes_its_own_commands_and_hands_on_the_rest(cli):
    async with talking(cli, commands=["new", "model", "goal"]) as (conversation, agent):
        await say(conversation, "hello")
        assert "/rewind" in await say(conversation, "/HELP")
        assert "/goal" in await say(conversation, "/commands")
        for text in ("/goal ship  it", "/new", "/etc/hosts is wrong", "/model", "/auto status"):
            await say(conversation, text)
    assert agent.prompts() == ["hello", "/goal ship  it", "/new", "/etc/hosts is wrong"]


async def test_threads_can_be_searched_in_chinese_and_switched_between(cli):
    async with talking(cli) as (conversation, _):
        await say(conversation, "帮我总结一下今天的工作")
        first = conversation.session.record
        await say(conversation, "/new")
        await say(conversation, "something else")
        found = await say(conversation, "/threads 总结")
        assert first.short_id in found
        assert "something else" not in found
        assert "no Thread nope" in await say(conversation, "/use nope")
        await say(conversation, f"/use {first.short_id}")
        assert conversation.session.messages[0].text == "帮我总结一下今天的工作"


@pytest.mark.parametrize("argument", ["0", "-1", "two", "1.5", "²"])
async def test_rewind_takes_only_a_positive_number(cli, argument):
    async with talking(cli) as (conversation, _):
        assert await say(conversation, f"/rewind {argument}") == "Usage: /rewind [TURNS]"


async def test_a_bare_rewind_offers_the_turns(cli):
    settings = {"pickers": True}
    async with talking(cli, person=Person(picks="two"), settings=settings) as (conversation, _):
        assert "nothing to rewind" in await say(conversation, "/rewind")
        for text in ("one", "two", "three", "/rewind"):
            await say(conversation, text)
        assert [message.text for message in conversation.session.messages] == ["one", "ok"]


async def test_rewind_stops_the_running_turn(cli):
    async with talking(cli, gate(cli)) as (conversation, agent):
        await say(conversation, "kept")
        await conversation.submit("first")
        await until(lambda: len(agent.prompts()) == 2)
        await say(conversation, "/rewind 1")
        assert [message.text for message in conversation.session.messages] == ["kept", "ok"]


async def test_a_revoked_grant_asks_again(cli):
    asked = []

    def always(approval):
        asked.append(approval.request.command)
        return "accept_always"

    options = {"fallback": [{"run": "touch a"}], "settings": {"on_approval": always}}
    async with talking(cli, **options) as (conversation, _):
        await say(conversation, "go")
        await say(conversation, "go")
        listed = await say(conversation, "/grants")
        assert (len(asked), "command:touch a" in listed) == (1, True)
        await say(conversation, f"/grants revoke {listed.split()[0]}")
        await say(conversation, "go")
        assert len(asked) == 2


async def test_model_session_and_debug(cli):
    options = {"models": ["small", "large"], "fallback": [{"text": "ok"}, {"usage": [30, 12]}]}
    async with talking(cli, **options) as (conversation, _):
        assert "small\n  large" in await say(conversation, "/model")
        await say(conversation, "/model large")
        await say(conversation, "/debug on")
        await say(conversation, "hello")
        shown = await say(conversation, "/session")
    assert all(fact in shown for fact in ("fake", "large", str(cli.cwd), "42 (30 in, 12 out)"))
    assert any("session/prompt" in e.message for e in conversation.seen if e.type == "session.note")


async def test_a_refused_key_is_repaired_and_the_message_goes_on(cli, tmp_path):
    person, settings = Person(types=KEY), {"backend": "claude", "interactive": True}
    agent = FakeAgent(tmp_path / "claude", require_env={"ANTHROPIC_API_KEY": KEY})
    options = {"config": agent.toml("claude"), "given": {"env": cli.env}}
    async with talking(cli, person=person, settings=settings, **options) as (conversation, _):
        await say(conversation, "hello")
        assert [message.text for message in conversation.session.messages] == ["hello", "ok"]
        assert [each.provider for each in await conversation.client.providers.status()] == [
            "anthropic"
        ]
    assert [hidden for _, hidden in person.asked] == [True]


@pytest.mark.parametrize(("backend", "rotates"), [("codex", True), ("claude", False)])
async def test_a_key_entered_for_codex_makes_its_providers_keys_take_turns(
    cli, tmp_path, backend, rotates
):
    person, settings = Person(types=KEY), {"backend": backend, "interactive": True}
    variable = "CODEX_API_KEY" if rotates else "ANTHROPIC_API_KEY"
    agent = FakeAgent(tmp_path / backend, require_env={variable: KEY})
    store = SqliteStore(None)
    options = {"config": agent.toml(backend), "given": {"env": cli.env, "store": store}}
    async with talking(cli, person=person, settings=settings, **options) as (conversation, _):
        await say(conversation, "hello")
        (provider,) = await store.list(Provider)
    assert (provider.backends, provider.round_robin) == ((backend,), rotates)


GO_ON = {"status": "continue", "input": "now test it"}
DONE = {"status": "done", "reason": "It works."}


def secretary(scripted, *replies):
    steps = [reply if "stall" in reply else {"text": json.dumps(reply)} for reply in replies]
    return scripted({"match": "build", "side_requests": True, "steps": steps})


async def connect(conversation, server):
    url = f"{server.url}/v1"
    await conversation.client.providers.connect("gw", api_key=KEY, base_url=url, model="m")


async def test_auto_writes_the_next_input_as_its_own_until_the_goal_is_met(cli, scripted):
    async with talking(cli) as (conversation, agent):
        await connect(conversation, secretary(scripted, GO_ON, DONE))
        await say(conversation, "/auto build it")
        authors = [message.author.value for message in conversation.session.messages]
    assert agent.prompts() == ["build it", "now test it"]
    assert authors == ["user", "agent", "secretary", "agent"]


async def test_auto_stops_after_25_inputs_in_a_row(cli, scripted):
    inputs = [GO_ON | {"input": f"build part {number}"} for number in range(30)]
    async with talking(cli, settings={"auto": True}) as (conversation, agent):
        await connect(conversation, secretary(scripted, *inputs))
        await say(conversation, "build it")
    assert len(agent.prompts()) == 26


async def test_auto_off_drops_the_input_in_preparation(cli, scripted):
    async with talking(cli, settings={"auto": True}) as (conversation, agent):
        server = secretary(scripted, {"text": "slow", "stall": 60})
        await connect(conversation, server)
        await conversation.submit("build it")
        await until(server.requests)
        await asyncio.wait_for(say(conversation, "/auto off"), 30)
    assert agent.prompts() == ["build it"]
