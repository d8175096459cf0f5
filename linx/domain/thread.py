"""A conversation: a tree of Messages with one active branch."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import ClassVar

import attrs

from linx.domain.record import Record
from linx.domain.tools import ToolUse

SECRETARY_CHAT = "__secretary__"


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    SYSTEM = "system"


class Author(StrEnum):
    """Who wrote a Message. The Secretary's input has the user's role, but is never the user's."""

    USER = "user"
    SECRETARY = "secretary"
    AGENT = "agent"


class MessageStatus(StrEnum):
    COMPLETED = "completed"
    INCOMPLETE = "incomplete"
    ABANDONED = "abandoned"


@attrs.frozen(kw_only=True)
class Attachment:
    """A file sent with a Message. `data` is the text itself, or base64 for an image."""

    name: str
    media_type: str
    data: str

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


@attrs.frozen(kw_only=True)
class Message(Record):
    """An agent's Message is what it thought and said, then the tools it called, with results."""

    kind: ClassVar[str] = "message"

    thread_id: str
    chat: str = SECRETARY_CHAT
    parent_id: str | None = None
    role: Role
    author: Author
    text: str
    status: MessageStatus = MessageStatus.COMPLETED
    thought: str = ""
    tools: tuple[ToolUse, ...] = ()
    attachments: tuple[Attachment, ...] = ()


@attrs.frozen(kw_only=True)
class ThreadRecord(Record):
    """A Thread has the id of its Session. `chat` is the folder that holds it in a Solid Pod."""

    kind: ClassVar[str] = "thread"

    chat: str = SECRETARY_CHAT
    title: str = ""
    workspace: str = ""


def active_branch(messages: Iterable[Message]) -> list[Message]:
    """What no rewind abandoned, oldest first. Two machines that both add to it lose nothing."""
    kept = (message for message in messages if message.status is not MessageStatus.ABANDONED)
    return sorted(kept, key=lambda message: (message.created, message.id))


def rewind_point(branch: Sequence[Message], turns: int) -> int:
    """How many Messages stay when the last `turns` user Messages are taken back."""
    starts = [index for index, message in enumerate(branch) if message.role is Role.USER]
    return starts[max(len(starts) - turns, 0)] if starts else len(branch)
