"""A Session's raw history, written as it happens."""

from collections.abc import Collection, Sequence
from typing import Protocol

import attrs

from linx.domain.events import Event
from linx.domain.session import SessionRecord
from linx.domain.thread import Message


@attrs.frozen(kw_only=True)
class JournalTurn:
    """A Message that began a turn, and the events that answered it."""

    prompt: Message
    events: list[Event] = attrs.field(factory=list)


@attrs.frozen(kw_only=True)
class Replay:
    """`damage` says which lines could not be read, if any."""

    turns: Sequence[JournalTurn]
    abandoned: Collection[str] = ()
    damage: str | None = None


class Journal(Protocol):
    """What a call wrote survives the death of the process. Callers mask secrets first."""

    def follow(self, leaf: Message | None) -> None:
        """What is written next comes after this Message."""

    def begin(self, prompt: Message) -> None: ...

    def add(self, turn_id: str | None, events: Sequence[Event]) -> None:
        """Append events of the turn that the Message with this id began, or of no turn."""

    def end(self, replies: Sequence[Message]) -> None: ...

    def trace(self, stream: str, line: str) -> None: ...

    def describe(self, record: SessionRecord) -> None: ...

    def close(self, *, discard: bool = False) -> None: ...


class Journals(Protocol):
    def open(self, record: SessionRecord, *, shared: bool) -> Journal:
        """Own the Session until the journal is closed or the process dies.

        Raise LinxError if another process owns it, unless both asked to share.
        """

    def replay(self, record: SessionRecord) -> Replay | None:
        """What the journal holds, or None if there is none here or its owner still runs."""

    def unknown(self, known: Collection[str]) -> Sequence[SessionRecord]:
        """Sessions that have a journal but none of these ids, such as the LinX CLI's."""
