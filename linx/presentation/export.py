"""A Thread as Markdown."""

import json
import re
from collections.abc import Iterator, Sequence

from linx.domain.session import SessionRecord
from linx.domain.thread import Author, Message, MessageStatus, Role
from linx.domain.tools import ToolUse


def thread_markdown(record: SessionRecord, messages: Sequence[Message]) -> str:
    """Return the document. No text in the Thread can reach past its own block."""
    facts = {
        "Thread": record.thread_id,
        "Agent": record.backend,
        "Model": record.model,
        "Folder": record.workspace,
        "Started": f"{record.created:%Y-%m-%d %H:%M} UTC",
    }
    blocks = [
        f"# {_plain(record.title) or 'Thread'}",
        "\n".join(f"- {name}: {_code(value)}" for name, value in facts.items() if value),
    ]
    speaker = ""
    for message in messages:
        before, speaker = speaker, _speaker(message)
        if speaker != before or message.role is Role.USER:
            blocks.append(f"## {speaker}")
        blocks += _blocks(message)
    return "\n\n".join(blocks) + "\n"


def _speaker(message: Message) -> str:
    if message.role is Role.SYSTEM:
        return "System"
    return {Author.USER: "You", Author.SECRETARY: "Secretary"}.get(message.author, "Agent")


def _blocks(message: Message) -> Iterator[str]:
    if message.thought.strip():
        yield from ("Thought:", _fenced(message.thought))
    if message.text.strip():
        # A quote still renders as Markdown, and ends any fence or HTML block left open in it.
        yield "\n".join(f"> {line}".rstrip() for line in _lines(message.text))
    for file in message.attachments:
        if file.is_image:
            yield f"Image: {_code(file.name)} ({_plain(file.media_type)})"
        else:
            yield from (f"Attached: {_code(file.name)}", _fenced(file.data))
    for use in message.tools:
        yield from _tool_blocks(use)
    if message.status is MessageStatus.INCOMPLETE:
        yield "*Cut short.*"


def _tool_blocks(use: ToolUse) -> Iterator[str]:
    yield f"**Tool** {_code(use.title or use.name or use.kind)} ({use.status})"
    if patches := [patch for diff in use.diffs if (patch := diff.unified())]:
        yield _fenced("\n".join(patches), "diff")
    elif use.arguments:
        yield _fenced(json.dumps(dict(use.arguments), ensure_ascii=False, indent=2), "json")
    if use.output.strip():
        yield _fenced(use.output)


def _lines(text: str) -> list[str]:
    """Split text as Markdown does, with control characters made visible."""
    shown = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", lambda m: f"\\x{ord(m[0]):02x}", text)
    return re.split(r"\r\n|\r|\n", shown.rstrip("\r\n"))


def _backticks(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", text))])


def _fenced(text: str, language: str = "text") -> str:
    fence = _backticks(text, 3)
    return "\n".join([fence + language, *_lines(text), fence])


def _code(text: str) -> str:
    marks, space = _backticks(text, 1), " " if "`" in text else ""
    return f"{marks}{space}{' '.join(_lines(text))}{space}{marks}"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#&]", r"\\\g<0>", " ".join(_lines(text)))
