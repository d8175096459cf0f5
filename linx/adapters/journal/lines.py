"""An append-only file of JSON lines, whose lock says that its writer is alive."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from linx.adapters.system.files import private_folder, try_lock, writing
from linx.domain.errors import LinxError, StorageError
from linx.domain.events import (
    AssistantDelta,
    AssistantDone,
    AssistantRestarted,
    Event,
    SessionRewound,
    SteerDelivered,
    SteerQueued,
    ThoughtDelta,
    ToolCall,
    ToolUpdate,
    TurnEnded,
)
from linx.domain.turn import ReplyRecorded, SteerWithdrawn, UsageCounted
from linx.protocols.codec import from_json

Entry = dict[str, Any]

MALFORMED = (AttributeError, KeyError, RecursionError, TypeError, ValueError)
_REPLAYED = {
    cls.type
    for cls in (
        AssistantDelta,
        AssistantDone,
        AssistantRestarted,
        ThoughtDelta,
        ToolCall,
        ToolUpdate,
        TurnEnded,
        SessionRewound,
        SteerDelivered,
        SteerQueued,
        SteerWithdrawn,
        ReplyRecorded,
        UsageCounted,
    )
}


class LineWriter:
    """Appends JSON lines to a file, and holds its lock until closed."""

    def __init__(self, path: Path, *, shared: bool) -> None:
        self.path = path
        private_folder(path.parent)
        with writing(path):
            self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        if not try_lock(self._fd, shared=shared):
            os.close(self._fd)
            raise LinxError(
                "That Session is open in another linx process. End it there, or start a new one."
            )
        size = os.fstat(self._fd).st_size
        self.was_empty = size == 0
        self._torn = size > 0 and os.pread(self._fd, 1, size - 1) != b"\n"

    def append(self, entry: Entry) -> None:
        # A line that a crash or a full disk tore must not take the next one with it.
        data = b"\n" * self._torn + json.dumps(entry, separators=(",", ":")).encode() + b"\n"
        self._torn = True
        with writing(self.path):
            while data:
                data = data[os.write(self._fd, data) :]
        self._torn = False

    def close(self) -> None:
        os.close(self._fd)


def is_abandoned(path: Path) -> bool:
    """Whether the file is there and no process is writing it."""
    try:
        with path.open("rb") as file:
            return try_lock(file.fileno())
    except FileNotFoundError:
        return False
    except OSError as error:
        raise unreadable(path, error) from error


def read_lines(path: Path, take: Callable[[Entry], None]) -> str | None:
    """Give each entry to `take`. Return a report of the lines that made no sense, if any."""
    damaged = []
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    if line.strip():
                        take(json.loads(line))
                except MALFORMED:
                    damaged.append(number)
    except OSError as error:
        raise unreadable(path, error) from error
    if not damaged:
        return None
    others = f" and {len(damaged) - 1} more" if len(damaged) > 1 else ""
    return f"Skipped the torn or damaged line {damaged[0]}{others} of {path}. The rest was read."


def unreadable(path: Path, error: OSError) -> StorageError:
    return StorageError(f"Cannot read {path}: {error.strerror}. Check that file.")


def replayed_events(items: list[Entry]) -> list[Event]:
    """Decode the events that shape Messages, and skip the others."""
    return [from_json(item, Event) for item in items if item["type"] in _REPLAYED]
