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
    """A journal read back. `damage` says which lines could not be read, if any."""

    turns: Sequence[JournalTurn]
    abandoned: Collection[str] = ()
    damage: str | None = None


class Journal(Protocol):
    """One Session's open journal. What a call wrote survives the death of the process."""

    def set_leaf(self, leaf: Message | None) -> None:
        """Make this Message the parent of what is written next."""

    def begin(self, prompt: Message) -> None:
        """Append the Message that opens a turn."""

    def add(self, turn_id: str | None, events: Sequence[Event]) -> None:
        """Append events of the turn that the Message with this id began, or of no turn."""

    def end(self, replies: Sequence[Message]) -> None:
        """Append the Messages that answered the turn."""

    def trace(self, stream: str, line: str) -> None:
        """Append a raw line of a backend's `stdin`, `stdout` or `stderr`."""

    def update_record(self, record: SessionRecord) -> None:
        """Bring the journal's facts about the Session, such as its model, up to date."""

    def close(self, *, discard: bool = False) -> None:
        """Release the journal. With `discard`, delete it if it was new."""


class Journals(Protocol):
    """The journals of all Sessions on this machine."""

    def open(self, record: SessionRecord, *, shared: bool) -> Journal:
        """Open a Session's journal, and own the Session until it is closed or the process dies.

        Raise LinxError if another process owns it, unless both asked to share.
        """

    def replay(self, record: SessionRecord) -> Replay | None:
        """Read a journal back. Return None if there is none here or its owner still runs."""

    def unknown(self, known: Collection[str]) -> Sequence[SessionRecord]:
        """List Sessions that have a journal but none of these ids, such as the LinX CLI's."""
