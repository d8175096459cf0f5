"""A backend Session's archive: `session.json` and `events.jsonl`, as the LinX CLI lays them out."""

import json
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from linx._util.timestamps import timestamp
from linx.adapters.journal.lines import Entry, LineWriter, read_lines, replayed_events
from linx.adapters.system.files import read_text, write_atomically, writing
from linx.domain.events import (
    AssistantDelta,
    AssistantDone,
    AssistantRestarted,
    EndReason,
    Event,
    SessionRewound,
    TurnEnded,
)
from linx.domain.session import SessionRecord, SessionStatus, chat_of
from linx.domain.thread import Author, Message, Role
from linx.domain.usage import Usage
from linx.ports.clock import Clock
from linx.ports.journal import JournalTurn, Replay
from linx.protocols.codec import from_json, to_json

_STATUS = {SessionStatus.ACTIVE: "running", SessionStatus.COMPLETED: "completed"}
_ENDED = TurnEnded(reason=EndReason.END_TURN, usage=Usage(), refusals=())


class ArchiveLayout:
    """Finds the archives in `auto-mode/sessions/`."""

    def __init__(self, home: Path, clock: Clock) -> None:
        self._folder, self._clock = home / "auto-mode" / "sessions", clock

    def path(self, record: SessionRecord) -> Path:
        return self._folder / record.id / "events.jsonl"

    def journal(self, lines: LineWriter, record: SessionRecord) -> "ArchiveJournal":
        return ArchiveJournal(lines, self._clock)

    def names(self) -> dict[str, str]:
        return {name: name for name in os.listdir(self._folder)} if self._folder.is_dir() else {}

    def has_begun(self, name: str) -> bool:
        return (self._folder / name / "session.json").exists()

    def record(self, name: str) -> SessionRecord:
        facts = json.loads(read_text(self._folder / name / "session.json"))
        return SessionRecord(
            id=name,
            thread_id=name,
            created=datetime.fromisoformat(facts["startedAt"]).astimezone(),
            backend=facts["backend"],
            chat=chat_of(facts["backend"]),
            workspace=facts["cwd"],
            title=facts.get("prompt") or "",
            model=facts.get("model"),
            agent_session_id=facts.get("backendSessionId"),
            agent_args=tuple(facts.get("passthroughArgs") or ()),
            issue_id=facts.get("issueId"),
        )

    def replay(self, record: SessionRecord) -> Replay:
        reader = ArchiveReader(record)
        damage = read_lines(self.path(record), reader.read_entry)
        return Replay(turns=list(reader.turns.values()), abandoned=reader.abandoned, damage=damage)


class ArchiveJournal:
    """Appends to `events.jsonl`, and rewrites `session.json` when its facts change."""

    def __init__(self, lines: LineWriter, clock: Clock) -> None:
        self._lines, self._clock = lines, clock
        self._summary = lines.path.with_name("session.json")
        self._described: Entry = {}

    def set_leaf(self, leaf: Message | None) -> None:
        """Do nothing: the archive is a flat list, and each prompt names its own parent."""

    def begin(self, prompt: Message) -> None:
        line = json.dumps({"type": "user.turn", "text": prompt.text})
        self._write("system", line, (), prompt=to_json(prompt))

    def add(self, turn_id: str | None, events: Sequence[Event]) -> None:
        self._write("system", "", events, turn=turn_id)

    def end(self, replies: Sequence[Message]) -> None:
        """Do nothing: the events already say all that the replies hold."""

    def trace(self, stream: str, line: str) -> None:
        # The LinX CLI knows no `stdin` stream, and files what it sent under `system`.
        self._write(stream if stream in ("stdout", "stderr") else "system", line, ())

    def update_record(self, record: SessionRecord) -> None:
        running = record.status is SessionStatus.ACTIVE
        facts = {
            "id": record.id,
            "backend": record.backend,
            "runtime": "local",
            "transport": "acp",
            "mode": "auto" if record.auto else "off",
            "autoEnabled": record.auto,
            "goalMode": False,
            "cwd": record.workspace,
            "model": record.model,
            "prompt": record.title,
            "passthroughArgs": record.agent_args,
            "command": record.command[0] if record.command else None,
            "args": record.command[1:],
            "credentialSource": "cloud",
            "approvalSource": "hybrid",
            "status": _STATUS.get(record.status, "failed"),
            "startedAt": timestamp(record.created),
            "endedAt": None if running else timestamp(record.modified),
            "exitCode": None if running else int(record.status is not SessionStatus.COMPLETED),
            "signal": None,
            "error": record.error,
            "backendSessionId": record.agent_session_id,
            "issueId": record.issue_id,
            "archiveDir": str(self._summary.parent),
            "eventsFile": str(self._lines.path),
        }
        if facts != self._described:
            write_atomically(self._summary, json.dumps(facts, indent=2) + "\n", durable=False)
            self._described = facts

    def close(self, *, discard: bool = False) -> None:
        self._lines.close()
        if discard and self._lines.was_empty:
            with writing(self._summary.parent):
                self._summary.unlink(missing_ok=True)
                self._lines.path.unlink()
                self._summary.parent.rmdir()

    def _write(self, stream: str, line: str, events: Sequence[Event], **more: object) -> None:
        head = {"timestamp": timestamp(self._clock.now()), "stream": stream, "line": line}
        self._lines.append({**head, "events": [to_json(event) for event in events], **more})


class ArchiveReader:
    """Reads our lines, which name their turn, and the LinX CLI's, which do not."""

    def __init__(self, record: SessionRecord) -> None:
        self._record = record
        self.turns: dict[str, JournalTurn] = {}
        self.abandoned: set[str] = set()
        self._legacy_turn: JournalTurn | None = None

    def read_entry(self, entry: Entry) -> None:
        if "prompt" in entry:
            prompt = from_json(entry["prompt"], Message)
            self.turns[prompt.id] = JournalTurn(prompt=prompt)
        elif "turn" not in entry:
            self._read_legacy(entry)
        else:
            for event in replayed_events(entry["events"]):
                if isinstance(event, SessionRewound):
                    self.abandoned.update(event.abandoned)
                elif entry["turn"] in self.turns:
                    self.turns[entry["turn"]].events.append(event)

    def _read_legacy(self, entry: Entry) -> None:
        if entry["stream"] == "system" and '"user.turn"' in entry["line"][:40]:
            self._begin_legacy_turn(entry, json.loads(entry["line"])["text"])
        texts = [item for item in entry.get("events", ()) if item["type"].startswith("assistant.")]
        for event in replayed_events([{"text": ""} | item for item in texts]):
            turn = self._legacy_turn or self._begin_legacy_turn(entry, self._record.title)
            if not isinstance(event, AssistantDone):
                turn.events.append(event)
            elif event.text:
                turn.events.extend([AssistantRestarted(), AssistantDelta(event.text)])

    def _begin_legacy_turn(self, entry: Entry, text: str) -> JournalTurn:
        prompt = Message(
            id=f"{self._record.id}-m{len(self.turns) + 1:04d}",
            created=datetime.fromisoformat(entry["timestamp"]).astimezone(),
            thread_id=self._record.thread_id,
            chat=self._record.chat,
            role=Role.USER,
            author=Author.USER,
            text=text,
        )
        self._legacy_turn = self.turns[prompt.id] = JournalTurn(prompt=prompt, events=[_ENDED])
        return self._legacy_turn
