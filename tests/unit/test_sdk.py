import asyncio
import contextlib
import enum
import inspect
import logging
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import linx
from linx.domain.events import AssistantDelta, EndReason
from linx.ports.model import Finished
from tests.support.public_api import classes, listed_members
from tests.support.reference import PAGE, commands_page


class Counting:
    """A model that says one word after another, and ends as it is told to."""

    def __init__(self, words=3, reason=EndReason.END_TURN):
        self.words, self.reason, self.requests = words, reason, []

    async def stream(self, request):
        self.requests.append(request)
        for number in range(self.words):
            yield AssistantDelta(f"{number} ")
            await asyncio.sleep(0)
        yield Finished(reason=self.reason)


def test_the_reference_is_as_the_code_says():
    """After changing a command or an event, run scripts/reference."""
    assert commands_page() == PAGE.read_text(encoding="utf-8")


def test_all_that_is_public_has_a_docstring_and_every_error_is_a_linx_error():
    named = {name: getattr(linx, name) for name in linx.__all__}
    ours = {
        f"{name}.{member}": inspect.getattr_static(cls, member)
        for name, cls in classes().items()
        if name == "Sessions" or not (attrs.has(cls) or issubclass(cls, enum.Enum))
        if name not in ("Outbox", "Steered")
        for member in listed_members(name)
        if member[0] != "_" and member not in ("close", "outbox")
        if hasattr(cls, member)
    }
    assert [name for name, value in (named | ours).items() if not inspect.getdoc(value)] == []
    errors = [v for v in named.values() if inspect.isclass(v) and issubclass(v, BaseException)]
    assert len(errors) > 1
    assert all(issubclass(error, linx.LinxError) for error in errors)


def test_importing_linx_imports_nothing_else():
    script = "import sys; before = set(sys.modules); import linx; print(set(sys.modules) - before)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "{'linx'}\n"


async def test_ask_works_inside_a_running_loop_and_leaves_its_host_alone(cli, scripted, capfd):
    cli.connect(scripted(fallback={"text": "A store."}))

    def host():
        return [*map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)), *logging.root.handlers]

    before = host()
    assert linx.ask("What is a Pod?") == "A store."
    assert (host(), tuple(capfd.readouterr())) == (before, ("", ""))
    async with linx.open() as client:
        assert (await client.threads.latest()).title == "What is a Pod?"


def test_ask_with_no_model_raises_what_to_do():
    with pytest.raises(linx.NotSignedIn, match="linx ai connect"):
        linx.ask("Hello")


async def test_a_thread_sends_its_earlier_turns_and_its_system_text():
    async with linx.open(runtime=(model := Counting())) as client:
        thread = await client.threads.new(system="Be brief.", model="small")
        assert await client.threads.recent() == []
        await thread.ask("one")
        assert [text async for text in (await client.threads.get(thread.id[:8])).stream("two")]
    said = [message.text for message in model.requests[-1].messages]
    assert (said, model.requests[-1].model) == (["Be brief.", "one", "0 1 2 ", "two"], "small")


async def test_leaving_a_stream_early_stops_the_model_and_keeps_the_text():
    async with linx.open(runtime=Counting(words=10**9)) as client:
        thread = await client.threads.new()
        async with contextlib.aclosing(thread.stream("count")) as texts:
            await anext(texts)
        _, reply = await thread.messages()
    assert (reply.text[:2], reply.status) == ("0 ", "incomplete")
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_session_takes_a_prompt_right_after_a_break_from_its_stream():
    model = Counting(words=10**9)
    async with linx.open(runtime=model) as client, client.session() as session:
        async for event in session.stream("count"):
            if event.type == "assistant.delta":
                break
        model.words = 2
        assert (await session.prompt("again")).text == "0 1 "


@pytest.mark.parametrize("kind", [str, Path])
async def test_one_file_needs_no_list(tmp_path, kind):
    (tmp_path / "notes.txt").write_text("attached words")
    async with linx.open(runtime=(model := Counting())) as client:
        await (await client.threads.new()).ask("Read", files=kind(tmp_path / "notes.txt"))
    assert "attached words" in repr(model.requests)


async def test_a_reply_that_was_cut_short_is_never_returned_as_whole():
    async with linx.open(runtime=Counting(reason=EndReason.MAX_TOKENS)) as client:
        with pytest.raises(linx.AgentFailure, match="incomplete") as caught:
            await (await client.threads.new()).ask("count")
    assert caught.value.text == "0 1 2 "
