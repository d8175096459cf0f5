"""A Thread that is longer than the model's context."""

import json

import pytest

from linx.domain.errors import AgentFailure
from linx.domain.events import SessionNote
from tests.support.raw_server import calls, error, says

TOO_LONG = error(400, "This model's maximum context length is exceeded")


def is_summary(body):
    return body["messages"][0]["content"].startswith("You summarise")


def with_context(size, reply=lambda body: says("ok")):
    """A model whose summary is the facts (words that start with #) in what it was given."""

    def answer(body):
        if len(json.dumps(body["messages"])) > size:
            return TOO_LONG
        if not is_summary(body):
            return reply(body)
        words = body["messages"][1]["content"].split()
        return says(" ".join(["SUMMARY", *dict.fromkeys(w for w in words if w[0] == "#")]))

    return answer


def turn(number):
    return f"#{number} " + "filler " * 100


async def thread_of(client, turns):
    thread = await client.threads.new()
    for number in range(turns):
        await thread.ask(turn(number))
    return thread


async def test_the_early_turns_are_summarised_once_and_the_record_stays_whole(connected, server):
    thread = await thread_of(connected, 12)
    server.answer(with_context(8000))

    assert await thread.ask("Next") == "ok"

    (_, summary), *rest = server.sent()
    assert "SUMMARY #0 #1" in summary and rest[0][0] == "assistant"
    assert rest[-3:] == [("user", turn(11)), ("assistant", "ok"), ("user", "Next")]
    assert len(await thread.messages()) == 26

    before = len(server.bodies)
    await (await connected.threads.get(thread.id)).ask("Again")
    assert len(server.bodies) == before + 1 and server.sent()[0] == ("user", summary)


async def test_a_thread_many_times_the_context_loses_no_turn(connected, server, cli):
    events = []
    async with connected.session(cwd=cli.cwd) as session:
        for number in range(30):
            await session.prompt(turn(number))
        server.answer(with_context(2500))
        session.subscribe(events.append)
        await session.prompt("Next")

    words = " ".join(text for _, text in server.sent()).split()
    assert [word for word in words if word[0] == "#"] == [f"#{n}" for n in range(30)]
    notices = [each for each in events if isinstance(each, SessionNote) and each.level == "info"]
    assert len(notices) == 1 and "summarised" in notices[0].message


async def test_a_rewind_voids_a_summary_of_what_it_took_back(connected, server, cli):
    server.answer(with_context(4000))
    async with connected.session(cwd=cli.cwd) as session:
        for number in range(8):
            await session.prompt(turn(number))
        assert "SUMMARY" in server.sent()[1][1]
        await session.rewind(7)
        await session.prompt("Next")

    assert "SUMMARY" not in str(server.sent())
    assert server.sent()[1:] == [("user", turn(0)), ("assistant", "ok"), ("user", "Next")]


async def test_a_prompt_too_long_by_itself_fails_and_the_thread_goes_on(connected, server):
    thread = await thread_of(connected, 2)
    server.answer(with_context(4000))

    with pytest.raises(AgentFailure, match="too long"):
        await thread.ask("word " * 100_000)

    assert await thread.ask("Next") == "ok"
    assert "#0 #1" in server.sent()[0][1] and len(server.bodies) < 40


async def test_a_long_turn_has_its_own_steps_summarised(connected, server, cli):
    for number in range(8):
        (cli.cwd / str(number)).write_text(turn(number))
    steps = iter([*(calls(("read", {"path": str(n)})) for n in range(8)), says("Done")])
    server.answer(with_context(4000, lambda body: next(steps)))

    async with connected.session(cwd=cli.cwd) as session:
        assert (await session.prompt("Read them all")).text == "Done"

    _, (_, ask), *rest = server.sent()
    assert ask.startswith("Read them all") and "SUMMARY #0 #1" in ask
    assert rest[0][0] == "assistant" and rest[-1] == ("tool", turn(7))


async def test_a_server_that_finds_everything_too_long_is_not_asked_for_ever(connected, server):
    thread = await thread_of(connected, 3)
    server.answer(TOO_LONG)

    with pytest.raises(AgentFailure, match="too long"):
        await thread.ask("Next")

    assert len(server.bodies) < 15
