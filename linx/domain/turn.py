"""A turn's events folded into Messages, live or from a journal, and what came of the turn."""

import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, ClassVar

import attrs

from linx.domain.errors import AgentFailure, BadInput, FailureClass
from linx.domain.events import (
    AssistantDelta,
    AssistantRestarted,
    EndReason,
    Event,
    Refusal,
    SteerDelivered,
    SteerQueued,
    ThoughtDelta,
    TurnEnded,
)
from linx.domain.thread import Author, Message, MessageStatus, NativeReply, Role
from linx.domain.tools import ToolUse
from linx.domain.usage import Usage

TICK = timedelta(milliseconds=1)


@attrs.frozen
class ReplyRecorded(Event):
    """The model's own form of the reply that just ended. It is journaled and never shown."""

    type: ClassVar[str] = "reply.recorded"

    native: NativeReply


@attrs.frozen
class UsageCounted(Event):
    """Tokens that count for the turn however it ends. It is journaled and never shown."""

    type: ClassVar[str] = "usage.counted"

    usage: Usage


@attrs.frozen
class SteerWithdrawn(Event):
    """A waiting steer was taken back. It is journaled and never shown."""

    type: ClassVar[str] = "steer.withdrawn"

    steer_id: str


@attrs.define
class _MessageDraft:
    text: list[str] = attrs.field(factory=list)
    thought: list[str] = attrs.field(factory=list)
    tools: dict[str, ToolUse] = attrs.field(factory=dict)
    native: NativeReply | None = None
    # Set if this is the user's Message, and then the only field that is.
    steer: SteerQueued | None = None


class Reply:
    """The Messages that follow one prompt: the agent's, and steers in their places.

    The same events always give the same ids.
    """

    def __init__(self, prompt: Message, events: Iterable[Event] = ()) -> None:
        self.prompt = prompt
        self.usage = Usage()
        self._drafts = [_MessageDraft()]
        self._draft_of_tool: dict[str, _MessageDraft] = {}
        self._waiting_steers: dict[str, SteerQueued] = {}
        self._whole = False
        for event in events:
            self.add(event)

    @property
    def open_text(self) -> str:
        """Text that no tool call has followed yet."""
        return "" if self._drafts[-1].tools else "".join(self._drafts[-1].text)

    def is_new(self, tool: ToolUse) -> bool:
        return tool.id not in self._draft_of_tool

    def add(self, event: Event) -> None:
        match event:
            case AssistantDelta(text):
                self._open_draft().text.append(text)
            case ThoughtDelta(text):
                self._open_draft().thought.append(text)
            case AssistantRestarted():
                self._open_draft().text.clear()
            case ToolUse():
                draft = self._draft_of_tool.setdefault(event.id, self._drafts[-1])
                draft.tools[event.id] = ToolUse(**attrs.asdict(event, recurse=False))
            case ReplyRecorded(native):
                self._open_draft().native = native
            case UsageCounted(usage):
                self.usage += usage
            case SteerQueued():
                self._waiting_steers[event.steer_id] = event
            case SteerDelivered() if event.steer_id in self._waiting_steers:
                steer = self._waiting_steers.pop(event.steer_id)
                self._drafts += [_MessageDraft(steer=steer), _MessageDraft()]
            case SteerWithdrawn(steer_id):
                self._waiting_steers.pop(steer_id, None)
            case TurnEnded():
                self._waiting_steers.clear()
                self._whole = not event.reason.cut_short

    def messages(self, *, with_waiting_steers: bool = False) -> list[Message]:
        """Return the Messages so far. After a crash, steers that still waited go at their end."""
        drafts = [d for d in self._drafts if d.text or d.thought or d.tools or d.steer]
        last = len(drafts)
        if with_waiting_steers:
            drafts += [_MessageDraft(steer=steer) for steer in self._waiting_steers.values()]
        chain = [self.prompt]
        for number, draft in enumerate(drafts, start=1):
            whole = self._whole or number < last
            chain.append(
                Message(
                    id=f"{self.prompt.id}-{number}",
                    created=self.prompt.created + number * TICK,
                    thread_id=self.prompt.thread_id,
                    chat=self.prompt.chat,
                    parent_id=chain[-1].id,
                    role=Role.ASSISTANT,
                    author=Author.AGENT,
                    text="".join(draft.text),
                    status=MessageStatus.COMPLETED if whole else MessageStatus.INCOMPLETE,
                    thought="".join(draft.thought),
                    tools=tuple(draft.tools.values()),
                    native=draft.native,
                )
            )
            if draft.steer:
                chain[-1] = _as_steer(chain[-1], draft.steer)
        return chain[1:]

    def _open_draft(self) -> _MessageDraft:
        """Return the draft that takes more text. After a tool call, that is a new one."""
        if self._drafts[-1].tools:
            self._drafts.append(_MessageDraft())
        return self._drafts[-1]


def _as_steer(message: Message, steer: SteerQueued) -> Message:
    return attrs.evolve(
        message,
        role=Role.USER,
        author=Author.USER,
        text=steer.text,
        attachments=steer.attachments,
        status=MessageStatus.COMPLETED,
        steer=True,
    )


_WHY_CUT_SHORT = {
    EndReason.MAX_TOKENS: "it reached the model's limit on length",
    EndReason.MAX_TURN_REQUESTS: "the agent used up its steps for one turn",
    EndReason.REFUSAL: "the model refused to go on",
    EndReason.CANCELLED: "the turn was stopped",
}


@attrs.frozen(kw_only=True)
class Turn:
    """The result of one turn.

    `messages` are the agent's, in order. `refusals` are its requests that were turned down.
    """

    reason: EndReason
    usage: Usage
    refusals: tuple[Refusal, ...]
    messages: tuple[Message, ...]

    @property
    def text(self) -> str:
        """The last thing that the agent said."""
        return next((message.text for message in reversed(self.messages) if message.text), "")

    @property
    def data(self) -> Any:
        """The parsed JSON of `text`. After a prompt with a `schema`, it fits that schema."""
        if self.reason.cut_short:
            raise IncompleteReply(self.reason, self.text)
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise BadInput("The reply is not JSON. Give the prompt a `schema`.") from error


class IncompleteReply(AgentFailure):
    """A reply ended early. `text` is what had arrived, and it is kept in the Thread."""

    def __init__(self, reason: EndReason, text: str = "") -> None:
        self.reason, self.text = reason, text
        why = _WHY_CUT_SHORT.get(reason, "it failed")
        super().__init__(
            f"The reply is incomplete: {why}. What arrived is kept; send a message to go on.",
            FailureClass.UNKNOWN,
        )
