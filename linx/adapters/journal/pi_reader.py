"""Turns from a Pi session file: ours from their events, the LinX CLI's from their messages."""

from datetime import datetime

import attrs

from linx.adapters.journal.lines import Entry, replayed_events
from linx.domain.events import (
    AssistantDelta,
    EndReason,
    Event,
    SessionRewound,
    ThoughtDelta,
    ToolCall,
    TurnEnded,
)
from linx.domain.session import SessionRecord
from linx.domain.thread import Attachment, Author, Message, Role
from linx.domain.tools import ToolStatus
from linx.domain.usage import Usage
from linx.ports.journal import JournalTurn
from linx.protocols.codec import from_json

EVENTS = "linx.events"


class PiReader:
    def __init__(self, record: SessionRecord) -> None:
        self._record = record
        self.abandoned: set[str] = set()
        self._ours: dict[str, JournalTurn] = {}
        # Each entry that we did not write: its parent, and the prompt or events that it holds.
        self._theirs: dict[str, tuple[str | None, Message | list[Event]]] = {}
        self._calls: dict[str, ToolCall] = {}

    def take(self, entry: Entry) -> None:
        if entry.get("customType") == EVENTS:
            for event in replayed_events(entry["data"]["events"]):
                if isinstance(event, SessionRewound):
                    self.abandoned.update(event.abandoned)
                elif entry["data"]["turn"] in self._ours:
                    self._ours[entry["data"]["turn"]].events.append(event)
        elif "prompt" in entry.get("linx", ()):
            prompt = from_json(entry["linx"]["prompt"], Message)
            self._ours[prompt.id] = JournalTurn(prompt=prompt)
        elif entry["type"] != "session" and "linx" not in entry and not self._ours:
            content = self._content(entry) if entry["type"] == "message" else []
            self._theirs[entry["id"]] = (entry.get("parentId"), content)

    def turns(self) -> list[JournalTurn]:
        # In Pi the last entry is the leaf, and only its ancestors are the conversation.
        branch, unseen = [], dict(self._theirs)
        entry_id = next(reversed(unseen), None)
        while entry_id in unseen:
            entry_id, content = unseen.pop(entry_id)
            branch.append(content)
        turns: list[JournalTurn] = []
        for content in reversed(branch):
            if isinstance(content, Message):
                turns.append(JournalTurn(prompt=content))
            elif turns:
                turns[-1].events.extend(content)
        return [*turns, *self._ours.values()]

    def _content(self, entry: Entry) -> Message | list[Event]:
        message = entry["message"]
        parts = message.get("content") or []
        parts = [{"type": "text", "text": parts}] if isinstance(parts, str) else parts
        text = "\n".join(part["text"] for part in parts if part["type"] == "text")
        if message["role"] == "user":
            return self._prompt(entry, text, [part for part in parts if part["type"] == "image"])
        if message["role"] == "toolResult" and message["toolCallId"] in self._calls:
            status = ToolStatus.FAILED if message.get("isError") else ToolStatus.COMPLETED
            return [attrs.evolve(self._calls[message["toolCallId"]], status=status, output=text)]
        if message["role"] != "assistant":
            return []
        events: list[Event] = [ThoughtDelta(p["thinking"]) for p in parts if p.get("thinking")]
        events += [AssistantDelta(text)] if text else []
        for part in parts:
            if part["type"] == "toolCall":
                call = ToolCall(id=part["id"], name=part["name"], arguments=part["arguments"])
                self._calls[call.id] = call
                events.append(call)
        cut = message.get("stopReason") in ("aborted", "error", "length")
        reason = EndReason.ERROR if cut else EndReason.END_TURN
        return [*events, TurnEnded(reason=reason, usage=Usage(), refusals=())]

    def _prompt(self, entry: Entry, text: str, images: list[Entry]) -> Message:
        return Message(
            id=f"{self._record.id}-{entry['id']}",
            created=datetime.fromisoformat(entry["timestamp"]).astimezone(),
            thread_id=self._record.thread_id,
            role=Role.USER,
            author=Author.USER,
            text=text,
            attachments=tuple(
                Attachment(name="image", media_type=image["mimeType"], data=image["data"])
                for image in images
            ),
        )
