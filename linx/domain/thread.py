"""A conversation: a tree of Messages with one active branch."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, ClassVar

import attrs

from linx.domain.record import Record
from linx.domain.tools import Attachment as Attachment
from linx.domain.tools import ToolUse
from linx.domain.usage import Usage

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


class PartKind(StrEnum):
    THOUGHT = "thought"
    TEXT = "text"
    CALL = "call"


@attrs.frozen
class Part:
    """One piece of a model's reply: its reasoning, some text, or a call of a tool.

    The `text` of a call is its arguments, as the model wrote them. `opaque` is the provider's own
    data, such as a signature or encrypted reasoning. It goes back unchanged, to that model alone.
    """

    kind: PartKind
    text: str = ""
    call_id: str = ""
    name: str = ""
    opaque: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class NativeReply:
    """A reply as its model gave it, so that a later request can repeat the history exactly."""

    # The model's full name, and the API that `parts` came through.
    model: str
    api: str = ""
    # Empty where the Message's text and tools say it all.
    parts: tuple[Part, ...] = ()
    usage: Usage = Usage()
    # The provider's id in the price list, if it has one.
    price_id: str = ""
    # What the model was told of its surroundings before this reply, if any of it was news.
    guide: str | None = None
    # The request for this reply left out all earlier reasoning, so later ones must too.
    reasoning_reset: bool = False
    # From this reply on, a summary stands for the turn's steps, but for the last `steps_kept`.
    turn_summary: str = ""
    steps_kept: int = 0


@attrs.frozen(kw_only=True)
class Message(Record):
    """One entry in a Thread.

    An agent's Message is what it thought and said, then the tools it called, with results.
    """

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
    native: NativeReply | None = None
    # The user said it during a turn, so it opens none.
    steer: bool = False

    @property
    def opens_turn(self) -> bool:
        return self.role is Role.USER and not self.steer


@attrs.frozen(kw_only=True)
class ThreadRecord(Record):
    """What is stored about a Thread, which has the id of its Session.

    `chat` is the folder that holds it in a Solid Pod.
    """

    kind: ClassVar[str] = "thread"

    chat: str = SECRETARY_CHAT
    title: str = ""
    workspace: str = ""


def active_branch(messages: Iterable[Message]) -> list[Message]:
    """Return the Messages that no rewind abandoned, oldest first.

    They are ordered by time, so two machines that both add to a Thread lose nothing.
    """
    kept = (message for message in messages if message.status is not MessageStatus.ABANDONED)
    return sorted(kept, key=lambda message: (message.created, message.id))


def rewind_point(branch: Sequence[Message], turns: int) -> int:
    """Return how many Messages stay when the last `turns` turns are taken back."""
    starts = [index for index, message in enumerate(branch) if message.opens_turn]
    return starts[max(len(starts) - turns, 0)] if starts else len(branch)
