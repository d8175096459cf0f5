"""The built-in agent's journal, in Pi's session format: a tree of entries with parent ids.

Pi reads the `message` entries. The `custom` ones, which it skips, hold the events between them.
"""

import json
import mmap
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import attrs

from linx._util.timestamps import file_stamp, timestamp
from linx.adapters.journal.lines import Entry, LineWriter, read_lines, replayed_events
from linx.adapters.system.files import writing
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
from linx.domain.thread import Attachment, Author, Message, MessageStatus, Role
from linx.domain.tools import ToolStatus, ToolUse
from linx.domain.usage import Usage
from linx.ports.clock import Clock
from linx.ports.journal import JournalTurn, Replay
from linx.protocols.codec import from_json, to_json

FORMAT_VERSION = 3
# The custom entry that holds linx's events.
EVENTS = "linx.events"
_MESSAGE_START = b'\n{"type":"message","id":"'
_API_NAMES = {"responses": "openai-responses", "messages": "anthropic-messages"}
_NO_COUNT = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}


class PiLayout:
    """Finds the Pi files in `agent/sessions/`."""

    def __init__(self, home: Path, clock: Clock) -> None:
        self._folder, self._clock = home / "agent" / "sessions", clock
        self._found: dict[str, str] = {}

    def path(self, record: SessionRecord) -> Path:
        usual = f"{file_stamp(record.created)}_{record.id}.jsonl"
        return self._folder / self._found.get(record.id, usual)

    def journal(self, lines: LineWriter, record: SessionRecord) -> "PiJournal":
        return PiJournal(lines, record, self._clock)

    def names(self) -> dict[str, str]:
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        return {name[name.find("_") + 1 : -6]: name for name in names if name.endswith(".jsonl")}

    def has_begun(self, name: str) -> bool:
        return (path := self._folder / name).exists() and path.stat().st_size > 0

    def record(self, name: str) -> SessionRecord:
        with (self._folder / name).open("rb") as file:
            header = json.loads(file.readline(2**16))
        session_id = name[name.find("_") + 1 : -6]
        self._found[session_id] = name
        return SessionRecord(
            id=session_id,
            thread_id=session_id,
            created=datetime.fromisoformat(header["timestamp"]).astimezone(),
            workspace=header["cwd"],
            issue_id=header.get("issueId"),
        )

    def replay(self, record: SessionRecord) -> Replay:
        reader = PiReader(record)
        damage = read_lines(self.path(record), reader.read_entry)
        return Replay(turns=reader.turns(), abandoned=reader.abandoned, damage=damage)


class PiJournal:
    """Writes a Pi file: a tree of message entries, with linx's events as custom entries."""

    def __init__(self, lines: LineWriter, record: SessionRecord, clock: Clock) -> None:
        self._lines, self._record, self._clock = lines, record, clock
        self._leaf: str | None = None
        if lines.was_empty:
            header = {"type": "session", "version": FORMAT_VERSION, "id": record.id}
            header |= {"timestamp": timestamp(record.created), "cwd": record.workspace}
            lines.append(header | ({"issueId": record.issue_id} if record.issue_id else {}))

    def set_leaf(self, leaf: Message | None) -> None:
        wanted = None if leaf is None else _entry_ids(leaf)[-1]
        self._leaf = wanted if wanted in (None, self._leaf) else self._written_or_last(str(wanted))

    def begin(self, prompt: Message) -> None:
        self._messages(prompt, [self._as_pi(prompt)], prompt=to_json(prompt))

    def add(self, turn_id: str | None, events: Sequence[Event]) -> None:
        data = {"turn": turn_id, "events": [to_json(event) for event in events]}
        self._write("custom", os.urandom(6).hex(), customType=EVENTS, data=data)

    def end(self, replies: Sequence[Message]) -> None:
        for reply in replies:
            results = [_tool_result(tool, reply) for tool in reply.tools]
            self._messages(reply, [self._as_pi(reply), *results], derived=True)

    def trace(self, stream: str, line: str) -> None:
        """Do nothing: the built-in agent has no protocol traffic to archive."""

    def update_record(self, record: SessionRecord) -> None:
        if record.model and record.model != self._record.model:
            provider, _, model = record.model.partition("/")
            self._write("model_change", os.urandom(6).hex(), provider=provider, modelId=model)
        self._record = record

    def close(self, *, discard: bool = False) -> None:
        self._lines.close()
        if discard and self._lines.was_empty:
            with writing(self._lines.path):
                self._lines.path.unlink()

    def _written_or_last(self, entry_id: str) -> str | None:
        """Return this entry's id if it is in the file, and otherwise the last message's.

        A Message from a crash, a Pod or the LinX CLI has no such entry to be a parent.
        """
        with writing(self._lines.path), self._lines.path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with data:
            if data.rfind(b'%b%b"' % (_MESSAGE_START, entry_id.encode())) >= 0:
                return entry_id
            if (last := data.rfind(_MESSAGE_START)) < 0:
                return None
            start = last + len(_MESSAGE_START)
            return data[start : data.find(b'"', start)].decode(errors="replace")

    def _messages(self, source: Message, messages: list[Entry], **ours: object) -> None:
        for entry_id, message in zip(_entry_ids(source), messages, strict=True):
            self._write("message", entry_id, message=message, linx=ours)
            self._leaf = entry_id

    def _write(self, kind: str, entry_id: str, **fields: object) -> None:
        head = {"type": kind, "id": entry_id, "parentId": self._leaf}
        self._lines.append({**head, "timestamp": timestamp(self._clock.now()), **fields})

    def _as_pi(self, message: Message) -> Entry:
        content: list[Entry] = []
        if message.thought:
            content.append({"type": "thinking", "thinking": message.thought})
        if message.text:
            content.append({"type": "text", "text": message.text})
        content += map(_file_part, message.attachments)
        for tool in message.tools:
            call = {"id": tool.id, "name": tool.name, "arguments": dict(tool.arguments)}
            content.append({"type": "toolCall", **call})
        entry = {"role": message.role, "content": content, "timestamp": _milliseconds(message)}
        if message.author is not Author.AGENT:
            return entry
        provider, _, model = (self._record.model or "").partition("/")
        cut = message.status is MessageStatus.INCOMPLETE
        return entry | {
            "api": _API_NAMES.get(
                message.native.api if message.native else "", "openai-completions"
            ),
            "provider": provider,
            "model": model,
            # Pi requires counts on each message; ours are per turn, in `turn.ended`.
            "usage": {**_NO_COUNT, "totalTokens": 0, "cost": {**_NO_COUNT, "total": 0}},
            "stopReason": "aborted" if cut else "toolUse" if message.tools else "stop",
        }


def _entry_ids(message: Message) -> list[str]:
    """Return the id of the Message's own entry, then one for each tool result."""
    own = message.id.removeprefix(f"{message.thread_id}-")
    return [own, *(f"{own}-r{number}" for number in range(len(message.tools)))]


def _milliseconds(message: Message) -> int:
    return round(message.created.timestamp() * 1000)


def _file_part(file: Attachment) -> Entry:
    if file.is_image:
        return {"type": "image", "data": file.data, "mimeType": file.media_type}
    return {"type": "text", "text": file.data}


def _tool_result(tool: ToolUse, call: Message) -> Entry:
    return {
        "role": "toolResult",
        "toolCallId": tool.id,
        "toolName": tool.name,
        "content": [{"type": "text", "text": tool.output}, *map(_file_part, tool.images)],
        "isError": tool.status is not ToolStatus.COMPLETED,
        "timestamp": _milliseconds(call),
    }


class PiReader:
    """Reads turns from a Pi file: ours from their events, the LinX CLI's from their messages."""

    def __init__(self, record: SessionRecord) -> None:
        self._record = record
        self.abandoned: set[str] = set()
        self._ours: dict[str, JournalTurn] = {}
        # Each entry that we did not write: its parent, and the prompt or events that it holds.
        self._theirs: dict[str, tuple[str | None, Message | list[Event]]] = {}
        self._calls: dict[str, ToolCall] = {}

    def read_entry(self, entry: Entry) -> None:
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
