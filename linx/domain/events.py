"""The one event stream: what any agent's Session tells the journal, the screen and a caller."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Literal

import attrs

from linx.domain.approval import Decider, FormField, Mode, Request, Verdict
from linx.domain.errors import AgentFailure, FailureClass, LinxError
from linx.domain.masking import ALWAYS_MASKED
from linx.domain.thread import Attachment, Author
from linx.domain.tools import ToolUse
from linx.domain.usage import Usage

# Every event class by its `type`. A class enters the table when its module is imported.
EVENT_CLASSES: dict[str, "type[Event]"] = {}


class Event:
    """Something that happened. `type` is its name in `--json`."""

    __slots__ = ()
    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        # attrs builds each class a second time to give it slots, and that one replaces the first.
        if "type" in vars(cls):
            EVENT_CLASSES[cls.type] = cls


@attrs.frozen(kw_only=True)
class SessionStarted(Event):
    type: ClassVar[Literal["session.started"]] = "session.started"

    session_id: str
    thread_id: str
    backend: str
    model: str | None
    cwd: str
    credential: str
    resumed: bool


@attrs.frozen(kw_only=True)
class TurnStarted(Event):
    type: ClassVar[Literal["turn.started"]] = "turn.started"

    message_id: str
    text: str
    author: Author


@attrs.frozen
class AssistantDelta(Event):
    type: ClassVar[Literal["assistant.delta"]] = "assistant.delta"

    text: str


@attrs.frozen
class AssistantRestarted(Event):
    """The agent's connection broke, and it says its unfinished Message again from the start."""

    type: ClassVar[Literal["assistant.restarted"]] = "assistant.restarted"


@attrs.frozen
class AssistantDone(Event):
    """The whole text of one Message. A turn with tool calls may have several."""

    type: ClassVar[Literal["assistant.done"]] = "assistant.done"

    text: str


@attrs.frozen
class ThoughtDelta(Event):
    type: ClassVar[Literal["thought.delta"]] = "thought.delta"

    text: str


@attrs.frozen(kw_only=True)
class PlanEntry:
    """One step of an agent's plan. `status` is pending, in_progress or completed."""

    content: str
    status: str


@attrs.frozen
class PlanUpdated(Event):
    type: ClassVar[Literal["plan.updated"]] = "plan.updated"

    entries: tuple[PlanEntry, ...]


@attrs.frozen(kw_only=True)
class ToolCall(ToolUse, Event):
    type: ClassVar[Literal["tool.call"]] = "tool.call"


@attrs.frozen(kw_only=True)
class ToolUpdate(ToolUse, Event):
    """A tool call changed. This is its whole state, not only what changed."""

    type: ClassVar[Literal["tool.update"]] = "tool.update"


@attrs.frozen(kw_only=True)
class ApprovalRequired(Event):
    """No rule or grant decided, so the request waits for the Secretary or a person."""

    type: ClassVar[Literal["approval.required"]] = "approval.required"

    approval_id: str
    message: str
    request: Request
    rules: tuple[str, ...]
    wider: tuple[str, ...] = ()
    expires: datetime | None


@attrs.frozen(kw_only=True)
class SecretaryProposed(Event):
    """What the Secretary will do with a request or question in `seconds`, unless a person does.

    With no `seconds`, it leaves the matter to the person.
    """

    type: ClassVar[Literal["secretary.proposed"]] = "secretary.proposed"

    request_id: str
    proposal: str
    reason: str
    seconds: float | None


@attrs.frozen(kw_only=True)
class ApprovalDecided(Event):
    type: ClassVar[Literal["approval.decided"]] = "approval.decided"

    approval_id: str
    message: str
    verdict: Verdict
    by: Decider
    reason: str
    remote: bool
    # The signed-in browser that decided, if one did.
    device: str = ""


@attrs.frozen(kw_only=True)
class InputRequired(Event):
    type: ClassVar[Literal["input.required"]] = "input.required"

    question_id: str
    message: str
    fields: tuple[FormField, ...]
    expires: datetime | None


@attrs.frozen(kw_only=True)
class InputAnswered(Event):
    type: ClassVar[Literal["input.answered"]] = "input.answered"

    question_id: str
    content: Mapping[str, Any] | None
    by: Decider
    device: str = ""


class NoteLevel(StrEnum):
    """How a note is shown. `progress` replaces the one before it; `debug` is protocol traffic."""

    INFO = "info"
    WARNING = "warning"
    PROGRESS = "progress"
    DEBUG = "debug"


@attrs.frozen
class SessionNote(Event):
    type: ClassVar[Literal["session.note"]] = "session.note"

    message: str
    level: NoteLevel = NoteLevel.INFO


@attrs.frozen(kw_only=True)
class MessagePosted(Event):
    """The Secretary added a whole Message between turns, such as a report on its workers."""

    type: ClassVar[Literal["message.posted"]] = "message.posted"

    message_id: str
    text: str


@attrs.frozen(kw_only=True)
class SessionRewound(Event):
    """The Session went back to an earlier turn. `abandoned` is the ids of the later Messages."""

    type: ClassVar[Literal["session.rewound"]] = "session.rewound"

    abandoned: tuple[str, ...]


@attrs.frozen(kw_only=True)
class SteerQueued(Event):
    """A message waits for the agent: for its next step if `mid_turn`, else until it is done."""

    type: ClassVar[Literal["steer.queued"]] = "steer.queued"

    steer_id: str
    text: str
    attachments: tuple[Attachment, ...] = ()
    mid_turn: bool


@attrs.frozen(kw_only=True)
class SteerDelivered(Event):
    """The agent has the message, which is in the Thread at this place."""

    type: ClassVar[Literal["steer.delivered"]] = "steer.delivered"

    steer_id: str
    text: str
    mid_turn: bool


@attrs.frozen(kw_only=True)
class UsageUpdated(Event):
    """The tokens in the context, how many fit, and the Session's dollars so far, where known."""

    type: ClassVar[Literal["usage.updated"]] = "usage.updated"

    used: int
    size: int | None
    cost: float | None


@attrs.frozen
class ModeChanged(Event):
    type: ClassVar[Literal["mode.changed"]] = "mode.changed"

    mode: Mode


@attrs.frozen(kw_only=True)
class AgentChanged(Event):
    """The Thread goes on under `backend`."""

    type: ClassVar[Literal["agent.changed"]] = "agent.changed"

    backend: str
    previous: str
    model: str | None
    credential: str


@attrs.frozen(kw_only=True)
class ErrorOccurred(Event):
    type: ClassVar[Literal["error"]] = "error"

    message: str
    failure_class: FailureClass | None = None
    resets_at: datetime | None = None

    @classmethod
    def of(cls, error: LinxError) -> "ErrorOccurred":
        if not isinstance(error, AgentFailure):
            return cls(message=str(error))
        return cls(message=str(error), failure_class=error.failure_class, resets_at=error.resets_at)


class EndReason(StrEnum):
    """Why a turn ended: one of ACP's stop reasons, `declined` or `error`.

    Some agents end the turn when a request is `declined`.
    """

    END_TURN = "end_turn"
    MAX_TOKENS = "max_tokens"
    MAX_TURN_REQUESTS = "max_turn_requests"
    REFUSAL = "refusal"
    CANCELLED = "cancelled"
    DECLINED = "declined"
    ERROR = "error"

    @property
    def cut_short(self) -> bool:
        return self not in (EndReason.END_TURN, EndReason.DECLINED)


@attrs.frozen(kw_only=True)
class Refusal:
    """A request or question that was turned down. `rules` would have allowed it."""

    message: str
    by: Decider
    reason: str
    # Only advice, unlike the rules of a Grant.
    rules: tuple[str, ...] = attrs.field(default=(), metadata={ALWAYS_MASKED: True})


@attrs.frozen(kw_only=True)
class TurnEnded(Event):
    type: ClassVar[Literal["turn.ended"]] = "turn.ended"

    reason: EndReason
    usage: Usage
    refusals: tuple[Refusal, ...]


# What a Session tells its subscribers. A type checker narrows it by `type`.
SessionEvent = (
    SessionStarted
    | TurnStarted
    | AssistantDelta
    | AssistantRestarted
    | AssistantDone
    | ThoughtDelta
    | PlanUpdated
    | ToolCall
    | ToolUpdate
    | ApprovalRequired
    | SecretaryProposed
    | ApprovalDecided
    | InputRequired
    | InputAnswered
    | SessionNote
    | MessagePosted
    | SessionRewound
    | SteerQueued
    | SteerDelivered
    | UsageUpdated
    | ModeChanged
    | AgentChanged
    | ErrorOccurred
    | TurnEnded
)
