"""`/undo`, `/diff`, `/export` and `!COMMAND` in a Conversation."""

import json

from markdown_it import MarkdownIt

from linx.domain.thread import Attachment
from tests.sdk.test_conversation import say, talking
from tests.support.cli import KEY
from tests.support.repos import make_repo
from tests.support.waiting import until

AT_TERMINAL = {"interactive": True, "allow": "*"}


def updates(conversation):
    return [event for event in conversation.seen if event.type == "tool.update"]


async def test_at_a_terminal_undo_is_linxs_and_spares_what_an_own_command_changed(cli):
    make_repo(cli.cwd, {"a.txt": "old\n"})
    rule = {"match": "go", "steps": [{"run": "echo new > a.txt"}]}
    async with talking(cli, rule, settings=AT_TERMINAL, commands=["undo"]) as (conversation, _):
        await say(conversation, "go")
        await conversation.submit("!echo mine > b.txt", typed=True)
        await conversation.idle()
        assert "-old\n+new\n" in await say(conversation, "/diff all")
        assert "/undo takes back" in await say(conversation, "/rewind")
        assert "Took back the changes of 'go' to 1 file." in await say(conversation, "/undo")
        assert (cli.cwd / "a.txt").read_text() == "old\n"
        assert (cli.cwd / "b.txt").exists()
        assert "No turn has changed a file" in await say(conversation, "/diff")
        assert "Brought back" in await say(conversation, "/redo")


async def test_from_a_script_a_backend_keeps_its_command_and_nothing_is_run(cli):
    async with talking(cli, commands=["undo"]) as (conversation, agent):
        await say(conversation, "/undo")
        await say(conversation, "!touch ran")
        assert "nothing to redo" in await say(conversation, "/redo")

    assert agent.prompts() == ["/undo", "!touch ran"]
    assert not (cli.cwd / "ran").exists()


async def test_an_own_command_is_live_bounded_masked_stoppable_and_seen_by_the_agent(
    cli, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    (cli.cwd / "key").write_text(KEY)
    async with talking(cli, settings={"interactive": True, "deny": "*"}) as (conversation, agent):
        await conversation.submit("!seq 100000; cat key; echo; echo DONE; sleep 600", typed=True)
        await until(lambda: any("DONE" in each.output for each in updates(conversation)))
        await conversation.submit("!touch second", typed=True)
        await conversation.submit("what happened?")
        await conversation.cancel()
        await conversation.idle()

    output = updates(conversation)[-1].output
    assert output.endswith("DONE\n[Stopped.]")
    assert len(output) < 31_000
    assert KEY not in output
    assert not (cli.cwd / "second").exists()
    (prompt,) = map(json.dumps, agent.received("session/prompt"))
    assert r"DONE\n[Stopped.]" in prompt


async def test_an_export_holds_all_of_the_thread_and_no_text_breaks_out(cli, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    steps = [{"run": r"printf '````\n# out\n'"}, {"text": f"```\nopen {KEY}\r<!-- 你好"}]
    image = Attachment(name="shot`1.png", media_type="image/png", data="AAAA")
    rule, able = {"match": "go", "steps": steps}, {"promptCapabilities": {"image": True}}
    async with talking(cli, rule, settings=AT_TERMINAL, capabilities=able) as (conversation, _):
        assert "nothing to export" in await say(conversation, "/export")
        await conversation.session.prompt("go", files=[image])
        await say(conversation, "again")
        assert "my chat.md" in await say(conversation, '/export "my chat.md"')
        text = (cli.cwd / "my chat.md").read_text()
        assert "is not overwritten" in await say(conversation, "/export my chat.md")
        assert "Cannot write" in await say(conversation, "/export no/such.md")
        await say(conversation, "/export")

    tokens = MarkdownIt().parse(text)
    headings = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    assert headings == ["go", "You", "Agent", "You", "Agent"]
    assert any(token.content == "````\n# out\n" for token in tokens)
    assert "Image: `` shot`1.png ``" in text
    assert "你好" in text
    assert KEY not in text
    assert [file.read_text() for file in cli.cwd.glob("linx-*.md")] == [text]
