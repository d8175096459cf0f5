"""`@PATH` and Markdown commands: from what is typed to what an agent is sent."""

import asyncio
import io
import os
from pathlib import Path

import pytest
from PIL import Image

from linx.domain.conversation import CommandOutput
from linx.domain.events import ErrorOccurred, NoteLevel, SessionNote
from linx.ports.session import SessionOptions
from tests.support.repos import write
from tests.support.sdk import app_of, client_with_agent

LINES = "".join(f"line {number}\r\n" for number in range(1, 31))


class Typist:
    """Types into a Conversation, and keeps what the last text led to."""

    def __init__(self, client, folder, **options):
        self._app, self._options = app_of(client), SessionOptions(cwd=str(folder), **options)

    async def type(self, text):
        events, conversation = [], self._app.conversation(self._options, None)
        conversation.subscribe(events.append)
        async with conversation:
            await conversation.submit(text)
            await conversation.idle()
            await asyncio.sleep(0)
            self.offered = {each.name: each.description for each in conversation.commands}
            message = next(iter(conversation.session.messages), None)
        self.sent = message and message.text
        self.files = {file.name: file.data for file in message.attachments} if message else {}
        notes = (e for e in events if isinstance(e, SessionNote) and e.level is NoteLevel.WARNING)
        self.warnings = [note.message for note in notes]
        self.errors = [e.message for e in events if isinstance(e, ErrorOccurred)]
        self.said = "".join(e.text for e in events if isinstance(e, CommandOutput))
        return self


@pytest.fixture
def typist(connected, cli):
    return Typist(connected, cli.cwd, deny=("read:private/*",))


@pytest.fixture
def home(cli):
    return Path(cli.env["HOME"])


async def test_paths_are_found_however_they_are_typed(typist, cli):
    write(cli.cwd, {"a.py": LINES, "b c.md": "\ufeffB", "d e.md": "D", "src/购.py": "S", "f": "F"})
    write(cli.cwd.parent, {"outside.txt": "O"})
    Image.new("RGB", (4, 4)).save(bmp := io.BytesIO(), "BMP")
    write(cli.cwd, {"shot.bmp": bmp.getvalue()})

    await typist.type(
        '(@a.py:10-11), @a.py#L30. @"b c.md":1 @d\\ e.md 看@src/购.py的内容 @./f\'s @src/ '
        "@../outside.txt @shot.bmp @f"
    )

    assert typist.files.pop("shot.bmp").startswith("iVBOR")
    assert typist.files == {
        "a.py:10-11": "line 10\nline 11",
        "a.py:30": "line 30",
        "b c.md:1": "B",
        "d e.md": "D",
        "src/购.py": "S",
        "f": "F",
        "src/": "购.py",
        "../outside.txt": "O",
    }
    assert typist.warnings == []


async def test_an_address_a_handle_a_package_or_a_decorator_is_no_mention(typist, cli):
    write(cli.cwd, {"example.com": "E", "cache": "C", "a.py": "A"})

    await typist.type(
        "Mail bob@example.com, ask @alice, add @types/node and use @app.route or `@a.py`.\n"
        "@@ -1,2 +1,2 @@\n@cache\ndef f(): ...\n```\n@a.py\n```\nhttps://x.example/@a.py @."
    )

    assert typist.files == {}
    assert typist.warnings == []


async def test_each_named_file_that_cannot_go_along_is_said(typist, cli, home):
    write(cli.cwd, {".env": "K", "private/a": "P", "big": "x" * 100_001, "bin": b"\0", "a": "1"})
    write(home, {".config/tool/login": "L", ".gitconfig": "", "notes": "N"})
    write(cli.home, {"note.txt": "N"})
    (cli.cwd / "link").symlink_to(home / "notes")
    os.mkfifo(cli.cwd / "pipe.txt")
    reasons = {
        ".env": "secret",
        "~/.config/tool/login": "secret",
        "~/.gitconfig": "secret",
        f"{cli.home}/note.txt": "secret",
        "private/a": "rule denies",
        "link": "links out",
        "big": "Name some lines",
        "bin": "not UTF-8",
        "a:5-6": "lines 1-1",
        "src/typo.py": "no such file",
        "pipe.txt": "no such file",
    }

    await typist.type(" ".join(f"@{name}" for name in reasons))

    assert typist.files == {}
    for (name, reason), warning in zip(reasons.items(), typist.warnings, strict=True):
        assert warning.startswith(f"@{name} is not attached.")
        assert reason in warning


async def test_past_the_limit_one_warning_stands_for_the_rest(typist, cli):
    write(cli.cwd, {f"f{number}": str(number) for number in range(30)})

    await typist.type(" ".join(f"@f{number}" for number in range(30)))

    assert len(typist.files) == 20
    assert ["from @f20 on" in warning for warning in typist.warnings] == [True]


async def test_commands_come_from_each_layout_and_take_arguments(typist, cli, home):
    hinted = "\ufeff---\r\ndescription: Fix: one\r\nargument-hint: [id] [who]\r\n---\r\n"
    write(cli.home, {"commands/Fix.md": hinted + "Fix $1 for $2$3 at $10, $$1: $ARGUMENTS @a.py"})
    write(home, {".claude/commands/git/pr.md": "Open a PR. !`touch ran`"})
    write(home, {".codex/prompts/draft.md": "Draft $FILE in $HOME."})
    write(home, {".agents/skills/pdf/SKILL.md": "---\ndescription: PDFs\n---\nRun $1 on $0."})
    write(cli.cwd, {"a.py": "A"})

    await typist.type('/fix 7 "Li $1"')
    assert typist.sent == 'Fix 7 for Li $1 at $10, $$1: 7 "Li $1" @a.py'
    assert typist.files == {"a.py": "A"}
    assert typist.offered["fix"] == "Fix: one"
    assert (await typist.type('/prompts:draft FILE="a b"')).sent == "Draft a b in $HOME."
    assert (await typist.type("/git:pr now")).sent.startswith("Open a PR. !`touch ran`\n\nnow")
    assert not (cli.cwd / "ran").exists()
    assert (await typist.type("/pdf a.pdf qpdf")).sent.endswith("\nRun qpdf on a.pdf.")
    assert "/fix [id] [who]  Fix: one" in (await typist.type("/help")).said


async def test_a_command_that_cannot_be_used_is_named(typist, cli, home):
    damaged = {"open.md": "---\ndescription: x\nText", "latin.md": b"caf\xe9", "exit.md": "Bye"}
    write(cli.home / "commands", damaged)
    write(home, {"notes": "N"})
    write(cli.cwd, {".claude/commands/take.md": "Send @~/notes"})
    (cli.cwd / ".claude/commands/link.md").symlink_to(home / "notes")

    said = (await typist.type("/help")).said
    assert "open.md cannot be used. Its front matter has no end" in said
    assert "latin.md is not UTF-8" in said
    assert "exit.md is left out" in said
    assert "link.md cannot be used" in said
    assert "open.md cannot be used" in (await typist.type("/open")).errors[0]
    assert typist.sent is None
    assert (await typist.type("/take")).files == {}
    assert "out of the repo" in typist.warnings[0]
    assert (await typist.type("/take @~/notes")).files == {"~/notes": "N"}


async def test_a_backend_gets_mentions_and_commands_too(cli):
    write(cli.cwd, {"a.py": "APPLE"})
    write(cli.home, {"commands/look.md": "Look at @$1"})

    async with client_with_agent(cli) as (client, agent):
        await Typist(client, cli.cwd, backend="fake").type("/look a.py")

    [prompt] = map(str, agent.received("session/prompt"))
    assert "Look at @a.py" in prompt
    assert "APPLE" in prompt
