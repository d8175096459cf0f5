"""Joining the text chunks that an agent sends in a burst, before each is parsed.

A long reply is tens of thousands of lines that differ only in their text. Where such lines arrive
together, only the first is parsed in full. The texts of the others go on as one chunk.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence

from linx.protocols.acp.turn import is_notice_or_error
from linx.protocols.jsonrpc import at, parse

CHUNK_KINDS = ("agent_message_chunk", "agent_thought_chunk")

_TEXT_KEY = re.compile(r'"text": ?(?=")')
_decode = json.JSONDecoder().raw_decode


def with_chunks_joined(lines: Sequence[str]) -> Iterator[str]:
    """Yield the lines, with consecutive text chunks merged into one line.

    A chunk that begins a line of text stays by itself, as it may be a notice or an error.
    """
    position = 0
    while position < len(lines):
        first = lines[position]
        position += 1
        yield first
        if position < len(lines) and (frame := _frame(first, lines[position])):
            head, tail = frame
            if texts := _texts_to_end_of_line(lines, position, head, tail):
                position += len(texts)
                yield head + json.dumps("".join(texts)) + tail


def _frame(line: str, following: str) -> tuple[str, str] | None:
    """Return what is before and after a chunk's text, if the following line may be joined on."""
    key = _TEXT_KEY.search(line)
    if key is None or not following.startswith(head := line[: key.end()]):
        return None
    text = _chunk_text(line)
    if not text or text.endswith("\n") or is_notice_or_error(text):
        return None
    with contextlib.suppress(ValueError):
        tail = line[_decode(line, len(head))[1] :]
        # The key may be another "text". It is the chunk's own if changing it changes the chunk.
        if _chunk_text(head + json.dumps(f"{text}?") + tail) == f"{text}?":
            return head, tail
    return None


def _chunk_text(line: str) -> str:
    """Return the text of a line that is a chunk of text, and otherwise nothing."""
    message = parse(line) or {}
    update = at(message, "params", "update")
    is_update = message.get("method") == "session/update" and "id" not in message
    is_text = at(update, "sessionUpdate") in CHUNK_KINDS and at(update, "content", "type") == "text"
    text = at(update, "content", "text")
    return text if is_update and is_text and isinstance(text, str) else ""


def _texts_to_end_of_line(lines: Sequence[str], start: int, head: str, tail: str) -> list[str]:
    """Return the texts of the lines from `start` on that have this frame, up to a line break."""
    texts, opening, place = [], head + '"', len(head)
    # A broken line ends the run, and is reported when it is parsed.
    with contextlib.suppress(ValueError):
        for position in range(start, len(lines)):
            if not (line := lines[position]).startswith(opening):
                break
            text, end = _decode(line, place)
            if line[end:] != tail:
                break
            texts.append(text)
            if text[-1:] == "\n":
                break
    return texts
