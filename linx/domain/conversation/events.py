"""What a Conversation adds to its Session's events."""

from typing import ClassVar

import attrs

from linx.domain.events import Event


@attrs.frozen
class CommandOutput(Event):
    """What a slash command has to say: plain text, whose columns are aligned with spaces."""

    type: ClassVar[str] = "command.output"

    text: str


@attrs.frozen(kw_only=True)
class SessionOpened(Event):
    """The Conversation is now on this Session: at its start, and after `/new` or `/use`."""

    type: ClassVar[str] = "session.opened"

    session_id: str
