"""The forms that reasoning takes in a Chat Completions stream."""

from collections.abc import Sequence
from typing import Any

from linx.adapters.model.reader import joined

_TEXT_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_DETAILS = "reasoning_details"
# The types of OpenRouter's details that come in pieces, and the key of each one's text.
_JOINED_DETAILS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_OPEN, _CLOSE = "<think>", "</think>"


class Reasoning:
    """Gathers the reasoning fields of a reply's deltas. `wanted` are those to send back."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._wanted = wanted
        self._texts: dict[str, list[str]] = {}
        # Each entry with the pieces of its text. None until the server sends the field at all.
        self._details: list[tuple[dict[str, Any], list[str]]] | None = None

    def add(self, delta: dict[str, Any]) -> Any:
        """Take in a delta, and return the thought in it that a person can read."""
        readable = None
        for field in _TEXT_FIELDS:
            readable = readable or delta.get(field)
            if field in self._wanted and isinstance(delta.get(field), str):
                self._texts.setdefault(field, []).append(delta[field])
        if isinstance(details := delta.get(_DETAILS), list):
            self._details = self._details or []
            in_details = "".join([self._add_detail(self._details, entry) for entry in details])
            return readable or in_details
        return readable

    def fields(self) -> dict[str, Any]:
        """Return the fields to put on the assistant message in later requests."""
        fields: dict[str, Any] = {name: joined(texts) for name, texts in self._texts.items()}
        if self._details is not None and _DETAILS in self._wanted:
            whole = (
                entry | {_JOINED_DETAILS[entry["type"]]: joined(texts)} if texts else entry
                for entry, texts in self._details
            )
            fields[_DETAILS] = [entry for entry in whole if not _is_unsigned_claude_text(entry)]
        return fields

    @staticmethod
    def _add_detail(details: list[tuple[dict[str, Any], list[str]]], entry: dict[str, Any]) -> str:
        key = _JOINED_DETAILS.get(entry.get("type", ""))
        if key is None:
            details.append((entry, []))
            return ""
        last = details[-1][0] if details else {}
        goes_on = all(last.get(name) == entry.get(name) for name in ("type", "index"))
        # A signature closes its block.
        if not goes_on or (last.get("signature") and entry.get(key)):
            details.append((dict(entry), []))
        details[-1][0].update({name: value for name, value in entry.items() if value})
        details[-1][1].append(text := str(entry.get(key) or ""))
        return text


def _is_unsigned_claude_text(entry: dict[str, Any]) -> bool:
    from_claude = str(entry.get("format")).startswith("anthropic")
    return from_claude and entry.get("type") == "reasoning.text" and not entry.get("signature")


class ThinkTags:
    """Splits a `<think>…</think>` block off the start of streamed content.

    A tag may be cut anywhere, so text that could be the start of one is held back.
    """

    def __init__(self) -> None:
        self._state = self._before
        self._held = ""
        self._block: list[str] = []

    def feed(self, text: str) -> tuple[str, str]:
        """Return the thought and the answer that this text completes."""
        text, self._held = self._held + text, ""
        return self._state(text)

    def finish(self) -> tuple[str, str]:
        """Return the thought and the answer that were still held back."""
        held, self._held = self._held, ""
        return (held, "") if self._block else ("", held)

    def block(self) -> str:
        """Return the block as it came, with its tags and the space around it."""
        return joined(self._block)

    def _before(self, text: str) -> tuple[str, str]:
        space, tag, rest = text.partition(_OPEN)
        if tag and not space.strip():
            self._block.append(space + tag)
            self._state = self._inside
            return self._inside(rest)
        if _OPEN.startswith(text.lstrip()):
            self._held = text
            return "", ""
        self._state = self._answer
        return "", text

    def _inside(self, text: str) -> tuple[str, str]:
        thought, tag, rest = text.partition(_CLOSE)
        if tag:
            self._block.append(thought + tag)
            self._state = self._after
            return thought, self._after(rest)[1]
        start = text.rfind("<")
        if start >= 0 and _CLOSE.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        self._block.append(thought)
        return thought, ""

    def _after(self, text: str) -> tuple[str, str]:
        answer = text.lstrip()
        self._block.append(text.removesuffix(answer))
        if answer:
            self._state = self._answer
        return "", answer

    def _answer(self, text: str) -> tuple[str, str]:
        return "", text
