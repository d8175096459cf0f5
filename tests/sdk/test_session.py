import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

import linx
from linx.domain.errors import FailureClass, NotFound
from linx.domain.events import EndReason
from linx.services.session.turn import Watchdog
from tests.support.cli import KEY
from tests.support.sdk import client_with_agent, types
from tests.support.waiting import until

HANGS = {"match": "wait", "steps": [{"text": "half"}, {"hang": True}]}


def said(messages):
    return [(message.text, message.status.value) for message in messages]


async def test_a_turn_tells_its_events_in_order_and_is_stored(cli):
    steps = [{"thought": "hm"}, {"text": "First."}, {"run": "true"}, {"text": "Second."}]
    async with client_with_agent(cli, fallback=steps) as (client, _):
        async with client.session("fake", cwd=cli.cwd, allow="*") as session:
            events = [event async for event in session.stream("go")]
        stored = await client.sessions.messages(session.id)

    assert types(events)[:2] == ["session.started", "turn.started"]
    assert types(events)[-1] == "turn.ended"
    assert [e.text for e in events if e.type == "assistant.done"] == ["First.", "Second."]
    assert [message.text for message in stored] == ["go", "First.", "Second."]
    assert [message.parent_id for message in stored] == [None, stored[0].id, stored[1].id]
    assert (stored[1].thought, len(stored[1].tools)) == ("hm", 1)


async def test_a_session_in_which_nothing_was_said_leaves_no_trace(cli):
    async with client_with_agent(cli) as (client, _):
        async with client.session("fake", cwd=cli.cwd) as session:
            await session.start()
        assert await client.sessions.recent() == []
    assert not list(cli.home.rglob("events.jsonl"))


@pytest.mark.parametrize("how", ["session.cancel", "task.cancel"])
async def test_stopping_a_turn_keeps_its_text_and_the_next_turn_works(cli, how):
    async with client_with_agent(cli, HANGS) as (client, _):
        async with client.session("fake", cwd=cli.cwd) as session:
            session.subscribe((events := []).append)
            turn = asyncio.create_task(session.prompt("wait"))
            await until(lambda: "assistant.delta" in types(events))
            if how == "session.cancel":
                await session.cancel()
                assert (await turn).reason is EndReason.CANCELLED
            else:
                turn.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await turn
            assert (await session.prompt("again")).text == "ok"
        assert said(await client.sessions.messages(session.id))[:2] == [
            ("wait", "completed"),
            ("half", "incomplete"),
        ]


async def test_a_second_prompt_during_a_turn_is_refused(cli):
    async with (
        client_with_agent(cli, HANGS) as (client, _),
        client.session("fake", cwd=cli.cwd) as session,
    ):
        turn = asyncio.create_task(session.prompt("wait"))
        await until(lambda: session.busy)
        with pytest.raises(linx.BadInput, match="still running"):
            await session.prompt("more")
        await session.cancel()
        await turn
        assert [message.text for message in session.messages][:1] == ["wait"]


async def test_the_message_is_kept_when_the_agent_cannot_start(cli):
    cli.configure('[backends.gone]\ncommand = ["no-such-agent"]')
    async with linx.open() as client, client.session("gone", cwd=cli.cwd) as session:
        session.subscribe((events := []).append)
        with pytest.raises(linx.LinxError, match="no-such-agent"):
            await session.prompt("keep me")
        assert said(await client.sessions.messages(session.id)) == [("keep me", "completed")]
    assert types(events) == ["session.started", "turn.started", "error", "turn.ended"]


async def test_keep_alive_traffic_still_counts_as_a_stall(cli):
    steps = [{"stderr": "stuck in a loop"}, {"keepalive": 0.01}]
    async with (
        client_with_agent(cli, fallback=steps) as (client, _),
        client.session("fake", cwd=cli.cwd, stall_timeout=0.5) as session,
    ):
        with pytest.raises(linx.AgentFailure, match="did no work") as caught:
            await session.prompt("go")
    assert caught.value.failure_class is FailureClass.STALL


async def test_waiting_for_a_person_is_no_stall(cli):
    looks, stalls = [], []

    def is_waiting():
        looks.append(session._host.is_waiting)
        return looks[-1]

    async def slowly(approval):
        Watchdog(0.01, is_waiting, lambda: stalls.append(len(looks)))
        return bool(await until(lambda: len(looks) > 3))

    async with (
        client_with_agent(cli, fallback=[{"run": "true"}, {"text": "ran"}]) as (client, _),
        client.session("fake", cwd=cli.cwd, on_approval=slowly) as session,
    ):
        assert (await session.prompt("go")).text == "ran"
        await until(lambda: stalls)
    assert (looks[:4], looks[-1]) == ([True] * 4, False)


async def test_a_subscriber_that_raises_fails_the_turn(cli):
    def broken(event):
        if event.type == "assistant.delta":
            raise ZeroDivisionError

    async with (
        client_with_agent(cli, HANGS) as (client, _),
        client.session("fake", cwd=cli.cwd) as session,
    ):
        session.subscribe(broken)
        with pytest.raises(ZeroDivisionError):
            await session.prompt("wait")
        assert said(session.messages)[1] == ("half", "incomplete")


async def test_a_key_split_across_chunks_reaches_no_event_and_no_file(cli):
    steps = [{"text": KEY[:9]}, {"sleep": 0.05}, {"text": KEY[9:] + "!"}, {"stderr": KEY}]
    async with client_with_agent(cli, fallback=steps) as (client, _):
        await client.providers.connect("openai", api_key=KEY)
    async with linx.open() as client:
        async with client.session("fake", cwd=cli.cwd) as session:
            events = [event async for event in session.stream(f"use {KEY}")]
        stored = await client.sessions.messages(session.id)

    assert [message.text for message in stored] == ["use [secret]", "[secret]!"]
    assert "".join(e.text for e in events if e.type == "assistant.delta") == "[secret]!"
    assert cli.files_holding(KEY) == ["pod.sqlite"]


async def test_rewind_drops_turns_from_the_context_and_keeps_them_in_the_journal(cli):
    async with client_with_agent(cli) as (client, agent):
        async with client.session("fake", cwd=cli.cwd) as session:
            for text in ("apple", "banana", "cherry"):
                await session.prompt(text)
            dropped = await session.rewind(2)
            await session.prompt("date")
        stored = await client.sessions.messages(session.id)

    assert [message.text for message in dropped] == ["banana", "ok", "cherry", "ok"]
    assert [message.text for message in stored] == ["apple", "ok", "date", "ok"]
    assert "apple" in agent.prompts()[-1]
    assert "banana" not in agent.prompts()[-1]
    assert "events.jsonl" in cli.files_holding("banana")


async def test_a_clock_that_jumps_back_does_not_reorder_the_thread(cli):
    class Backwards:
        moment = datetime(2030, 1, 1, tzinfo=UTC)
        sleep = staticmethod(asyncio.sleep)

        def now(self):
            self.moment -= timedelta(hours=1)
            return self.moment

    async with client_with_agent(cli, given={"clock": Backwards()}) as (client, _):
        async with client.session("fake", cwd=cli.cwd) as session:
            for text in ("one", "two", "three"):
                await session.prompt(text)
        stored = await client.sessions.messages(session.id)
    assert [message.text for message in stored[::2]] == ["one", "two", "three"]


async def test_a_session_is_found_by_any_of_its_ids(cli):
    async with client_with_agent(cli) as (client, _):
        async with client.session("fake", cwd=cli.cwd) as session:
            await session.prompt("hello")
        record = session.record
        for name in (record.id, record.id[:-3], record.short_id, record.agent_session_id):
            assert (await client.sessions.get(name)).id == record.id
        with pytest.raises(NotFound, match="no Thread nope"):
            await client.sessions.get("nope")


async def test_a_resumed_session_keeps_its_backend_and_folder(cli, tmp_path):
    async with client_with_agent(cli) as (client, _):
        async with client.session("fake", cwd=cli.cwd) as first:
            await first.prompt("hello")
        async with client.session(resume=first.id) as again:
            assert (again.record.backend, again.record.workspace) == ("fake", str(cli.cwd))
            with pytest.raises(linx.LinxError, match="open in another"):
                await client.session(resume=first.id).__aenter__()
        with pytest.raises(linx.BadInput, match="is with fake"):
            await client.symphony(resume=first.id).__aenter__()


async def test_a_session_resumes_at_the_path_that_its_folder_moved_to(cli, tmp_path):
    old, new = tmp_path / "old", tmp_path / "新 place"
    old.mkdir()
    steps = [{"run": "touch made"}, {"text": "ok"}]
    async with client_with_agent(cli, {"match": "make it", "steps": steps}) as (client, _):
        async with client.session("fake", cwd=old) as first:
            await first.prompt("hello")
        old.rename(new)
        with pytest.raises(linx.BadInput, match="give the new one with --cwd"):
            await client.session(resume=first.id).__aenter__()

        async with client.session(resume=first.id, cwd=new, allow="*") as moved:
            await moved.prompt("make it")

        assert (new / "made").exists()
        assert moved.messages[0].text == "hello"
        assert (await client.sessions.latest(cwd=new)).id == first.id
        async with client.session(resume=first.id) as again:
            assert again.record.workspace == str(new)


async def test_the_cwd_flag_moves_a_session_whose_folder_is_still_there(cli, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    async with client_with_agent(cli) as (client, _):
        async with client.session("fake", cwd=cli.cwd) as first:
            await first.prompt("hello")

        result = cli("--resume", first.id, "--cwd", str(other), "--json", "again")

    assert json.loads(result.stdout.splitlines()[0])["cwd"] == str(other)


async def test_leaving_the_client_closes_a_session_that_was_left_open(cli):
    async with client_with_agent(cli) as (client, _):
        left_open = client.session("fake", cwd=cli.cwd)
        session = await left_open.__aenter__()
        await session.prompt("hello")
    assert session.closed
    summary = json.loads(next(cli.home.rglob("session.json")).read_text())
    assert summary["status"] == "completed"
