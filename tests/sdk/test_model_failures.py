"""What the built-in agent does when a provider fails, refuses or misbehaves."""

import json
from datetime import UTC, datetime, timedelta

import attrs
import pytest

import linx
from linx.domain.events import NoteLevel, TurnEnded
from linx.domain.thread import Attachment
from tests.support.providers import (
    ANTHROPIC,
    DEEPSEEK,
    GEMINI,
    GROQ,
    LLAMA,
    MISTRAL,
    OLLAMA,
    ONE_FOR_EACH_API,
    OPENAI,
    OPENROUTER,
    Target,
    for_each,
    posts,
    read,
    rule,
)

IMAGE = Attachment(name="shot.png", media_type="image/png", data="iVBORw0KGgo=")
DONE = {"text": "Done."}


async def failure_of(session, text, **options):
    with pytest.raises(linx.AgentFailure) as caught:
        await session.prompt(text, **options)
    return caught.value


PASSING = {
    "a dropped connection": [{"drop": True}, {"drop": True}],
    "408": [{"status": 408}],
    "409": [{"status": 409}],
    "529": [{"status": 529}],
    "x-should-retry": [{"status": 400, "headers": {"x-should-retry": "true"}}],
    "a 502 after a thought": [{"thought": "Hm.", "text": "", "fail_midway": {"status": 502}}],
    "a cut after some text": [{"text": "Half of this is lost.", "cut": True}],
    "a cut after a whole call": [{"shell": "touch ran", "cut": True}],
    "an empty reply": [{"empty": True}],
    "only a thought": [{"thought": "Hm.", "text": ""}],
}


@for_each(ONE_FOR_EACH_API)
@pytest.mark.parametrize("faults", PASSING.values(), ids=PASSING)
async def test_a_passing_fault_at_step_two_is_retried_with_a_visible_wait(stage, target, faults):
    server = await stage.serve(target, rule("go", read("a", thought="First."), *faults, DONE))

    async with stage.session() as session:
        turn = await session.prompt("go")
        await session.prompt("go on")

    assert turn.text == "Done."
    assert stage.notes()[-1].endswith("Trying again in 0.5 s.")
    assert not (stage.folder / "ran").exists()
    assert server.refusals == []


async def test_the_wait_is_the_one_that_the_server_names(stage):
    headers = {"retry-after-ms": "2500", "retry-after": "9"}
    await stage.serve(OPENAI, rule("go", {"status": 429, "headers": headers}, DONE))

    async with stage.session() as session:
        await session.prompt("go")

    assert float(stage.notes()[0].split()[-2]) == pytest.approx(2.5, abs=0.4)


@pytest.mark.parametrize(
    ("target", "fault"),
    [
        (OPENAI, {"status": 429, "code": "insufficient_quota"}),
        (OPENAI, {"text": "", "fail_midway": {"status": 429, "code": "insufficient_quota"}}),
        (ANTHROPIC, {"status": 400, "message": "Your credit balance is too low"}),
        (ANTHROPIC, {"status": 500, "headers": {"x-should-retry": "false"}}),
        (Target("zhipu", "glm-5"), {"status": 429, "code": "1308"}),
    ],
)
async def test_a_lasting_fault_is_not_retried(stage, target, fault):
    server = await stage.serve(target, rule("go", fault, DONE))

    async with stage.session() as session:
        await failure_of(session, "go")

    assert len(posts(server)) == 1


@pytest.mark.parametrize(
    ("target", "step", "words"),
    [
        (DEEPSEEK, {"empty": True}, "empty reply"),
        (GEMINI, {"empty": True, "finish": "MALFORMED_FUNCTION_CALL"}, "MALFORMED_FUNCTION_CALL"),
        (MISTRAL, {"empty": True, "finish": "error"}, "ended with `error`"),
        (GROQ, {"status": 400, "code": "tool_use_failed", "message": "Bad call"}, "Bad call"),
    ],
)
async def test_a_failed_sample_is_retried_and_then_an_error(stage, target, step, words):
    server = await stage.serve(target, rule("go", step))

    async with stage.session() as session:
        assert words in str(await failure_of(session, "go"))

    assert len(posts(server)) == 4


@for_each(ONE_FOR_EACH_API)
async def test_a_failed_turn_counts_every_request_that_it_made(stage, target):
    server = await stage.serve(target, rule("go", read("a"), read("b"), {"empty": True}))

    async with stage.session() as session:
        await failure_of(session, "go")

    [ended] = [event for event in stage.events if isinstance(event, TurnEnded)]
    assert ended.usage.input_tokens == sum(each["usage"]["input"] for each in posts(server))
    assert session.record.usage == ended.usage


@for_each([*ONE_FOR_EACH_API, OPENROUTER, GROQ, OLLAMA, LLAMA])
async def test_a_text_only_model_is_told_of_an_image_and_the_thread_goes_on(stage, target):
    server = await stage.serve(target, images=False, context=200_000)

    async with stage.session() as session:
        assert (await session.prompt("look", files=[IMAGE])).text == "ok"
        assert (await session.prompt("next")).text == "ok"

    assert len([note for note in stage.notes() if "refused the image shot.png" in note]) == 1
    assert "The image shot.png cannot be shown" in json.dumps(posts(server)[-1]["body"])
    assert len(server.refusals) == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 503, "message": "llama-3.2-vision is overloaded"},
        {"status": 400, "message": "Bad request for llama-3.2-vision"},
        {"status": 400, "message": "The maximum context length is 9 (8 of text, 4 of image input)"},
    ],
)
async def test_an_error_that_is_not_about_the_image_does_not_drop_it(stage, fault):
    server = await stage.serve(attrs.evolve(GROQ, model="llama-3.2-vision"), rule("go", fault))

    async with stage.session() as session:
        await failure_of(session, "go", files=[IMAGE])

    assert all(IMAGE.data in json.dumps(request["body"]) for request in posts(server))


async def test_one_bad_image_costs_no_other(stage):
    refused = {"status": 400, "message": "Could not process image"}
    server = await stage.serve(ANTHROPIC, rule("bad", refused, DONE))
    good = attrs.evolve(IMAGE, name="good.png", data="R09PRA==")
    earlier = attrs.evolve(IMAGE, name="earlier.png", data="RUFSTFk=")

    async with stage.session() as session:
        await session.prompt("first", files=[earlier])
        await session.prompt("bad", files=[IMAGE])
        await session.prompt("now", files=[good])

    assert good.data in json.dumps(posts(server)[-1]["body"])
    assert earlier.data in json.dumps(posts(server)[-1]["body"])


@for_each([LLAMA, attrs.evolve(LLAMA, api="messages"), attrs.evolve(LLAMA, api="responses")])
async def test_a_failed_request_leaves_roles_that_alternate(stage, target):
    script = rule("go", {"status": 400}, read("a"), {"status": 400}, DONE)
    await stage.serve(target, script, alternating=True)

    async with stage.session() as session:
        await failure_of(session, "go")
        await failure_of(session, "go again")
        assert (await session.prompt("go on")).text == "Done."


@for_each([OPENAI, GROQ])
async def test_a_request_over_the_tokens_of_a_minute_does_not_end_the_thread(stage, target):
    await stage.serve(target, tokens_a_minute=3000)

    async with stage.session() as session:
        assert "too long" in str(await failure_of(session, "word " * 10_000))
        assert (await session.prompt("Shorter")).text == "ok"


@for_each([OPENROUTER, OLLAMA])
async def test_a_model_without_tools_is_named_as_the_cause(stage, target):
    await stage.serve(target, tools=False)

    async with stage.session() as session:
        assert "cannot call tools" in str(await failure_of(session, "go"))


async def test_a_spend_limit_names_the_remedy_and_its_end(stage):
    day = (datetime.now(UTC) + timedelta(days=5)).date()
    said = (
        "You have reached your specified API usage limits. "
        f"You will regain access on {day} at 00:00 UTC."
    )
    await stage.serve(ANTHROPIC, rule("go", {"status": 400, "message": said}))

    async with stage.session() as session:
        failure = await failure_of(session, "go")

    assert "Your spend limit at anthropic is reached" in str(failure)
    assert failure.failure_class == "billing"
    assert failure.resets_at == datetime(day.year, day.month, day.day, tzinfo=UTC)


@pytest.mark.parametrize(
    ("target", "traits"),
    [
        (attrs.evolve(OPENAI, api=None), {}),
        (attrs.evolve(OPENAI, model="gpt-4.1"), {}),
        (attrs.evolve(ANTHROPIC, model="claude-opus-4-1"), {"max_output": 32_000}),
        (OPENROUTER, {"affordable": 3000}),
    ],
    ids=["needs Responses", "has no reasoning", "writes less", "little credit"],
)
async def test_what_a_refusal_teaches_is_kept(stage, target, traits):
    script = rule("go", read("a", thought="Hm."), read("b"), DONE)
    server = await stage.serve(target, script, name="gw", **traits)

    async with stage.session() as session:
        assert (await session.prompt("go")).text == "Done."

    assert [request["status"] for request in posts(server)][-3:] == [200] * 3
    assert 1 <= len(server.refusals) <= 2


@for_each([DEEPSEEK, GEMINI, MISTRAL, GROQ, OPENROUTER, Target("minimax", "MiniMax-M3")])
async def test_a_provider_behind_an_unknown_gateway_takes_a_moved_thread(stage, target):
    steps = [read("a", thought="Hm."), read("b", thought="And."), DONE]
    await stage.serve(ANTHROPIC, rule("first", read("a", thought="Hm."), {"status": 400}))
    async with stage.session() as session:
        await failure_of(session, "first")
        await stage.serve(target, rule("second", *steps), name="gw")
        await session.set_model(f"gw/{target.model}")

        assert (await session.prompt("second")).text == "Done."


async def test_an_api_that_the_user_named_is_not_left(stage):
    await stage.serve(attrs.evolve(OPENAI, api="chat"), name="gw")

    async with stage.session() as session:
        assert "linx ai connect gw --api responses" in str(await failure_of(session, "go"))


@for_each([ANTHROPIC, OPENAI])
async def test_an_option_that_the_model_refuses_is_named_and_can_be_switched_off(stage, target):
    await stage.serve(target)

    async with stage.session(options={"temperature": 0.2}) as session:
        assert "-o temperature=" in str(await failure_of(session, "go"))
    async with stage.session(resume=session.id, options={"temperature": ""}) as session:
        assert (await session.prompt("go")).text == "ok"


@pytest.mark.parametrize("calls", [[read("a")], [read("a"), read("b")], [read("missing")]])
async def test_a_model_that_repeats_itself_is_told_and_then_stopped(stage, calls):
    server = await stage.serve(DEEPSEEK, rule("go", *calls * 50))

    async with stage.session() as session:
        turn = await session.prompt("go")

    assert turn.reason == "max_turn_requests"
    assert len(posts(server)) == 2 * len(calls) + 3
    assert "You made this call before" in posts(server)[-1]["body"]["messages"][-1]["content"]
    assert "kept making the same calls" in stage.notes()[-1]


async def test_the_same_checks_after_each_edit_are_no_repetition(stage):
    edits = [{"tool": "write", "args": {"path": "a", "content": str(n)}} for n in range(3)]
    checks = [{"shell": f"test {number}"} for number in range(5)]
    steps = [step for edit in edits for step in (edit, *checks)]
    server = await stage.serve(DEEPSEEK, rule("go", *steps, DONE))

    async with stage.session() as session:
        assert (await session.prompt("go")).text == "Done."

    assert "You made this call before" not in json.dumps(posts(server)[-1])


@for_each(ONE_FOR_EACH_API)
async def test_a_long_argument_that_arrives_slowly_counts_as_work(stage, target):
    slow = {"tool": "write", "args": {"path": "d", "content": "x" * 200}, "drip": 0.6}
    await stage.serve(target, rule("go", slow, DONE))

    async with stage.session() as session:
        await session.prompt("go")

    progress = stage.notes(NoteLevel.PROGRESS)
    assert progress[0].startswith("Writing a tool call")
    # The watchdog takes a note for work only if it differs from the one before.
    assert len(set(progress)) == len(progress)


async def test_ollamas_small_context_is_reported_once_with_the_remedy(stage):
    (stage.folder / "big").write_text("word " * 5000)
    await stage.serve(OLLAMA, rule("go", read("a"), read("big"), read("b"), DONE), context=4096)

    async with stage.session() as session:
        await session.prompt("go")

    early, late = stage.notes()
    assert "a context of 4,096 tokens" in early
    assert "did not see all of this Thread" in late
    assert "OLLAMA_CONTEXT_LENGTH" in late


@pytest.mark.parametrize("text", ["今天天气很好。" * 90, " ".join(map(str, range(1000, 1150)))])
async def test_ollamas_cut_is_reported_for_text_that_has_many_tokens_for_its_length(stage, text):
    await stage.serve(OLLAMA, context=512)

    async with stage.session() as session:
        await session.prompt(text)

    assert "did not see all of this Thread" in stage.notes()[0]


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_a_gateway_that_caches_nothing_for_claude_is_reported(stage, api):
    (stage.folder / "big").write_text("some words\n" * 1900 + "x" * 20_000)
    script = rule("go", read("big"), read("a"), read("b"), DONE)
    await stage.serve(attrs.evolve(ANTHROPIC, api=api), script, name="gw")

    async with stage.session() as session:
        await session.prompt("go")

    assert ["--api messages" in note for note in stage.notes()] == [True] * (api == "chat")


async def test_a_full_context_does_not_shorten_later_replies(stage):
    said = "input length and `max_tokens` exceed context limit: 178959 + 64000 > 200000"
    server = await stage.serve(ANTHROPIC, rule("go", {"status": 400, "message": said}, DONE))

    async with stage.session() as session:
        assert "too long" in str(await failure_of(session, "go"))
        await session.prompt("go on")

    assert {request["body"]["max_tokens"] for request in posts(server)} == {64_000}


SMALL_SERVER = {
    "status": 400,
    "message": "'max_tokens' is too large: 64000. This model's maximum context length is 32768",
}


async def test_a_context_under_linxs_own_reply_limit_lowers_that(stage):
    server = await stage.serve(ANTHROPIC, rule("go", SMALL_SERVER, DONE), name="gw")

    async with stage.session() as session:
        await session.prompt("go")

    assert posts(server)[-1]["body"]["max_tokens"] == 8192


async def test_a_context_under_the_users_reply_limit_names_the_option(stage):
    await stage.serve(ANTHROPIC, rule("go", SMALL_SERVER), name="gw")

    async with stage.session(options={"max_tokens": 64_000}) as session:
        assert "-o max_tokens=" in str(await failure_of(session, "go"))


async def test_a_content_filter_points_to_a_rewind(stage):
    await stage.serve(DEEPSEEK, rule("go", {"status": 400, "message": "Content Exists Risk"}))

    async with stage.session() as session:
        assert "/rewind" in str(await failure_of(session, "go"))
        await session.rewind()
        assert (await session.prompt("Hello")).text == "ok"


async def test_a_move_between_chat_and_responses_goes_both_ways_and_ends(stage):
    to_responses = {"status": 400, "message": "Use /v1/responses"}
    to_chat = {"status": 400, "message": "The model is not supported with the Responses API."}
    script = [rule("one", to_responses, DONE), rule("two", to_chat, DONE)]
    script.append(rule("three", *[to_responses, to_chat] * 9))
    server = await stage.serve(Target("generic", "m"), *script)

    async with stage.session() as session:
        await session.prompt("one")
        await session.prompt("two")
        await failure_of(session, "three")

    apis = [request["path"].split("/")[2] for request in posts(server)]
    assert apis == ["chat", "responses", "responses", "chat", "chat", "responses"]


async def test_a_connection_that_keeps_dropping_gets_one_silent_resend(stage):
    server = await stage.serve(DEEPSEEK, rule("go", read("a"), {"drop": True}))

    async with stage.session() as session:
        await failure_of(session, "go")

    assert len(stage.notes()) == 3
    assert len(posts(server)) <= 1 + 2 + 3


@pytest.mark.parametrize("has_tools", [True, False])
async def test_a_template_that_drops_tools_is_reported(stage, has_tools):
    await stage.serve(LLAMA, tools=has_tools)

    async with stage.session() as session:
        await session.prompt("go")

    assert any("drops tools" in note for note in stage.notes()) is not has_tools
