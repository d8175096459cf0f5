"""The built-in agent on each API and dialect, against a model that refuses as the real one does."""

import asyncio
import itertools
import json
import os

import attrs
import pytest

from linx.domain.events import NoteLevel
from linx.domain.thread import Attachment
from tests.support.cli import KEY
from tests.support.matrices import first_or_all
from tests.support.official_types import check_request
from tests.support.providers import (
    ANTHROPIC,
    DEEPSEEK,
    GEMINI,
    MISTRAL,
    ONE_FOR_EACH_API,
    OPENAI,
    OPENROUTER,
    TARGETS,
    Target,
    for_each,
    posts,
    read,
    rule,
)
from tests.support.waiting import until

IMAGE = Attachment(name="shot.png", media_type="image/png", data="iVBORw0KGgo=")


def work(match):
    """A turn with a thought at each step, parallel calls, text beside a call, and a failed call."""
    return rule(
        match,
        {"thought": "Look at both 文件.", "calls": [read("a"), read("b")]},
        read("missing", thought="One more.", text="Nearly there."),
        {"thought": "That is all.", "text": f"Done with {match}."},
    )


def assert_accepted(*servers):
    for server in servers:
        assert server.refusals == []
        assert server.losses == []


@for_each(TARGETS)
async def test_work_goes_on_over_turns_and_a_resume(stage, target):
    server = await stage.serve(target, work("first"), work("second"), work("third"))

    async with stage.session() as session:
        first = await session.prompt("first")
        await session.prompt("second")
    async with stage.session(resume=session.id) as session:
        third = await session.prompt("third")

    assert (first.text, third.text) == ("Done with first.", "Done with third.")
    assert_accepted(server)
    assert {request["model"] for request in posts(server)} == {target.model}
    assert json.dumps(posts(server)[-1]["body"]).count("the text of b") == 3
    for request in posts(server):
        if target.provider != "llama.cpp" or not target.api:
            check_request(request["path"], request["body"])


def history(request):
    def unmarked(value):
        if isinstance(value, dict):
            return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
        return [unmarked(item) for item in value] if isinstance(value, list) else value

    body = unmarked(request["body"])
    system = body.get("system") or body.get("instructions")
    return [body["tools"], system, *(body.get("messages") or body["input"])]


def assert_only_grows(server):
    for before, after in itertools.pairwise(map(history, posts(server))):
        assert after[: len(before)] == before


@for_each([*ONE_FOR_EACH_API, OPENROUTER, GEMINI])
async def test_each_request_extends_the_last_even_when_agents_md_changes(stage, target):
    server = await stage.serve(target, work("first"), work("second"), work("third"))
    guide = stage.folder / "AGENTS.md"

    guide.write_text("Use tabs.")
    async with stage.session() as session:
        await session.prompt("first")
        guide.write_text("Use spaces.")
        await session.prompt("second")
    async with stage.session(resume=session.id) as session:
        await session.prompt("third")

    assert_only_grows(server)
    assert_accepted(server)
    assert json.dumps(posts(server)[3]["body"]).count("Use spaces.") == 1
    assert json.dumps(posts(server)[-1]["body"]).count("Use spaces.") == 1


@for_each([*ONE_FOR_EACH_API, OPENROUTER])
async def test_thirty_steps_are_mostly_read_from_the_cache(stage, target):
    for number in range(30):
        (stage.folder / str(number)).write_text(f"line of file {number}\n" * 100)
    steps = [read(str(number), thought=f"Step {number}.") for number in range(30)]
    server = await stage.serve(target, rule("go", *steps, {"text": "Done."}))

    async with stage.session() as session:
        usage = (await session.prompt("go")).usage

    assert server.prefix_share() >= 0.9
    assert usage.cached_tokens / usage.input_tokens >= 0.9
    assert_only_grows(server)


@for_each(first_or_all(ONE_FOR_EACH_API))
async def test_a_turn_of_300_steps_uses_one_connection(stage, target):
    steps = [{"tool": "read", "args": {"path": "a", "limit": n}} for n in range(1, 301)]
    server = await stage.serve(target, rule("go", *steps, {"text": "Done."}))

    async with stage.session() as session:
        turn = await session.prompt("go")

    assert turn.text == "Done."
    assert len(posts(server)) == 301
    assert server.connections == 1


@pytest.mark.long
async def test_1000_questions_use_one_connection_for_each_provider(stage):
    servers = [await stage.serve(target) for target in ONE_FOR_EACH_API]
    open_files = []

    for _ in range(17):
        threads = [await stage.client.threads.new(model=each.name) for each in ONE_FOR_EACH_API]
        # In turn, so that no connection is closed for being idle on a slow machine.
        assert [await thread.ask("Hi") for thread in threads * 20] == ["ok"] * 60
        open_files.append(len(os.listdir("/dev/fd")))

    assert [server.connections for server in servers] == [1, 1, 1]
    assert open_files[-1] <= open_files[0]


async def test_a_thread_moves_between_all_apis_and_back(stage):
    targets = [*ONE_FOR_EACH_API, MISTRAL, GEMINI, OPENROUTER, Target("moonshot", "kimi-k3")]
    servers = [await stage.serve(each, work("there"), work("back")) for each in targets]

    async with stage.session() as session:
        for word, target in itertools.product(["there", "back"], targets):
            await session.set_model(target.name)
            assert (await session.prompt(word)).text == f"Done with {word}."

    assert_accepted(*servers)
    assert json.dumps(posts(servers[-1])[-1]["body"]).count("the text of a") == 2 * len(targets)


async def test_reasoning_goes_back_only_to_the_model_that_gave_it(stage):
    server = await stage.serve(DEEPSEEK, work("first"))

    async with stage.session() as session:
        await session.prompt("first")
        await session.set_model("deepseek/deepseek-v4-pro")
        await session.prompt("more")

    assert "One more." in json.dumps(posts(server)[2]["body"])
    assert "One more." not in json.dumps(posts(server)[3]["body"])


@for_each([*ONE_FOR_EACH_API, MISTRAL, GEMINI])
async def test_a_thread_goes_on_after_a_stop_during_the_first_of_two_calls(stage, target):
    slow = {"tool": "bash", "args": {"command": "touch began; sleep 600"}}
    server = await stage.serve(
        target,
        rule("go", {"thought": "Hm.", "calls": [slow, read("a")]}),
        rule("next", read("b", thought="Now b."), {"text": "Fine."}),
    )

    async with stage.session() as session:
        running = asyncio.create_task(session.prompt("go"))
        await until((stage.folder / "began").exists)
        await session.cancel()
        stopped = await running
        assert (await session.prompt("next")).text == "Fine."

    assert_accepted(server)
    assert json.dumps(posts(server)[-1]["body"]).count("was interrupted") == 2
    assert stopped.usage.output_tokens > 0


@for_each([*ONE_FOR_EACH_API, GEMINI, OPENROUTER])
async def test_work_goes_on_after_a_summary(stage, target):
    for number in range(12):
        (stage.folder / str(number)).write_text("word " * 800)
    steps = [read(str(number), thought=f"Step {number}.") for number in range(12)]
    turns = [{"match": w, "steps": [*steps, {"text": "Done."}]} for w in ("first", "second")]
    server = await stage.serve(target, *turns, context=7000)

    async with stage.session() as session:
        assert (await session.prompt("first")).text == "Done."
        assert (await session.prompt("second")).text == "Done."
    async with stage.session(resume=session.id) as session:
        assert (await session.prompt("second again")).text == "Done."

    assert any("summarised" in note for note in stage.notes(NoteLevel.INFO))
    systems = {json.dumps(history(r)[:2]) for r in posts(server) if r["body"].get("tools")}
    assert len(systems) == 1


@for_each(ONE_FOR_EACH_API)
async def test_a_summary_made_during_a_turn_also_serves_the_next(stage, target):
    for number in range(12):
        (stage.folder / str(number)).write_text("word " * 800)
    steps = [read(str(number), thought=f"Step {number}.") for number in range(12)]
    # A small last step, so that the turn does not end with a context that is nearly full.
    steps.append(read("missing"))
    script = {"match": "go", "steps": [*steps, {"text": "Done."}]}
    server = await stage.serve(target, script, context=7000)
    async with stage.session() as session:
        await session.prompt("go")
    before = posts(server)

    async with stage.session(resume=session.id) as session:
        await session.prompt("next")

    [request] = posts(server)[len(before) :]
    assert "A summary of your work" in json.dumps(request["body"])
    assert history(request)[: len(history(before[-1]))] == history(before[-1])


async def test_reasoning_that_a_changed_history_voids_is_dropped_once(stage):
    server = await stage.serve(ANTHROPIC, work("first"), work("second"), work("third"))

    async with stage.session() as session:
        await session.prompt("first")
    async with stage.session(resume=session.id, system="Be brief.") as session:
        await session.prompt("second")
    async with stage.session(resume=session.id) as session:
        assert (await session.prompt("third")).text == "Done with third."

    assert len(server.refusals) == 1
    assert json.dumps(posts(server)[-1]["body"]).count('"signature"') == 5


async def test_a_secret_in_reasoning_is_not_stored_and_the_thread_goes_on(stage, cli):
    target = attrs.evolve(ANTHROPIC, model="claude-haiku-4-5")
    server = await stage.serve(target, rule("go", read("a", thought=f"Key {KEY}"), {"text": "Ok"}))

    async with stage.session() as session:
        await session.prompt("go")
        await session.prompt("go on")

    assert_accepted(server)
    assert KEY not in repr(session.messages)
    assert all(name.startswith("pod.sqlite") for name in cli.files_holding(KEY))


@for_each(ONE_FOR_EACH_API)
@pytest.mark.parametrize("arguments", ['{"path": "a', '{"path": "a\nb"}', "[]", ""])
async def test_arguments_that_are_no_json_object_do_not_spoil_the_thread(stage, target, arguments):
    server = await stage.serve(target, rule("go", read("", raw_args=arguments), {"text": "Ok"}))

    async with stage.session() as session:
        turn = await session.prompt("go")

    assert [use.status for use in turn.messages[0].tools] == ["failed"]
    assert turn.text == "Ok"
    assert server.refusals == []


@for_each(ONE_FOR_EACH_API)
async def test_no_call_runs_from_a_reply_that_hit_the_length_limit(stage, target):
    cut = {"thought": "Hm.", "shell": "touch ran", "finish": "length"}
    server = await stage.serve(target, rule("go", cut, {"text": "Ok"}))

    async with stage.session() as session:
        assert (await session.prompt("go")).reason == "max_tokens"
        assert (await session.prompt("go on")).text == "Ok"

    assert not (stage.folder / "ran").exists()
    assert_accepted(server)


@for_each([ANTHROPIC, OPENAI, OPENROUTER])
async def test_images_options_and_a_schema_have_the_official_form(stage, target):
    server = await stage.serve(target, rule("go", {"thought": "Easy.", "text": '{"n": 1}'}))
    schema = {"type": "object", "properties": {"n": {}}, "additionalProperties": False}

    async with stage.session(options={"effort": "high", "max_tokens": 2000}) as session:
        turn = await session.prompt("go", files=[IMAGE], schema=schema)

    [request] = posts(server)
    check_request(request["path"], request["body"])
    sent = json.dumps(request["body"])
    assert IMAGE.data in sent
    assert '"effort": "high"' in sent
    assert '_tokens": 2000' in sent
    assert '"json_schema"' in sent
    assert turn.text == '{"n": 1}'
    assert turn.messages[0].thought.startswith("Easy.")


@for_each(TARGETS)
async def test_usage_is_what_the_provider_counted(stage, target):
    (stage.folder / "a").write_text("long enough to be cached\n" * 400)
    steps = [read("a", thought="Let me see."), read("b"), {"thought": "So.", "text": "Done."}]
    server = await stage.serve(target, rule("go", *steps))

    async with stage.session() as session:
        usage = (await session.prompt("go")).usage

    def counted(kind):
        return sum(request["usage"][kind] for request in posts(server))

    assert usage.input_tokens == counted("input")
    assert usage.output_tokens == counted("output")
    if target in (*ONE_FOR_EACH_API, OPENROUTER, GEMINI):
        assert usage.cached_tokens == counted("cached") > 0
        assert usage.reasoning_tokens == counted("reasoning") > 0
    if target in (ANTHROPIC, OPENROUTER):
        assert usage.cache_write_tokens == counted("written") > 0


async def test_the_providers_own_cost_comes_before_the_list_price(stage):
    target = attrs.evolve(OPENROUTER, model="anthropic/claude-haiku-4.5")
    await stage.serve(target, rule("go", read("a", cost=0.1), {"text": "Done.", "cost": 0.2}))

    async with stage.session() as session:
        assert (await session.prompt("go")).usage.cost == 0.3


async def test_the_list_price_tells_cached_tokens_from_others(stage):
    (stage.folder / "a").write_text("long enough to be cached\n" * 1000)
    target = attrs.evolve(ANTHROPIC, model="claude-haiku-4-5")
    await stage.serve(target, rule("go", read("a"), read("b"), {"text": "Done."}))

    async with stage.session() as session:
        usage = (await session.prompt("go")).usage

    # Anthropic's prices for this model, in dollars for a million tokens.
    plain = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
    millionths = plain + usage.cached_tokens * 0.1 + usage.cache_write_tokens * 1.25
    assert usage.cached_tokens > 0
    assert usage.cost == pytest.approx((millionths + usage.output_tokens * 5) / 1e6)


async def test_one_unpriced_turn_makes_the_sessions_cost_unknown(stage):
    target = attrs.evolve(ANTHROPIC, model="claude-haiku-4-5")
    await stage.serve(target, name="gw")
    await stage.serve(target)

    async with stage.session() as session:
        assert (await session.prompt("go")).usage.cost > 0
        await session.set_model(f"gw/{target.model}")
        assert (await session.prompt("go")).usage.cost is None

    assert session.record.usage.cost is None
