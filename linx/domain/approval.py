"""Requests to act, questions, and what was decided about them."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, ClassVar, Self

import attrs

from linx.domain.errors import BadInput
from linx.domain.record import Record
from linx.domain.thread import SECRETARY_CHAT
from linx.domain.tools import Diff, ToolKind


@attrs.frozen(kw_only=True)
class Request:
    """What an agent wants to do. Paths may be relative to `cwd`, by default the workspace."""

    kind: ToolKind
    title: str
    tool_call_id: str = ""
    command: str | None = None
    cwd: str | None = None
    paths: tuple[str, ...] = ()
    url: str | None = None
    diffs: tuple[Diff, ...] = ()
    # An edit that removes whole files.
    deletes: bool = False
    # The tool's input, for a request that none of the fields above describes.
    arguments: Mapping[str, Any] = attrs.field(factory=dict)
    # For a request to leave plan mode: the plan, as Markdown.
    plan: str = ""
    # An MCP tool or a Python function as `SERVER/TOOL`. Where an agent joins the two names so that
    # they cannot be told apart, it is `/SERVER_TOOL`.
    tool: str | None = None

    @property
    def subject(self) -> str:
        """The whole command, the paths or the URL: never cut."""
        return self.command or ", ".join(self.paths) or self.url or self.title

    @property
    def caption(self) -> str:
        """What a person must be told besides the subject, the diffs and the arguments."""
        said = self.command or self.diffs or self.title == self.subject
        warning = "This deletes files." if self.deletes else ""
        return warning if said else f"{warning} {self.title}".strip()


class Verdict(StrEnum):
    """An answer to a request. One that `lasts` also makes a Grant."""

    ACCEPT = "accept"
    ACCEPT_FOR_SESSION = "accept_for_session"
    ACCEPT_ALWAYS = "accept_always"
    DECLINE = "decline"
    CANCEL = "cancel"

    @property
    def allows(self) -> bool:
        return self not in (Verdict.DECLINE, Verdict.CANCEL)

    @property
    def lasts(self) -> bool:
        return self in (Verdict.ACCEPT_FOR_SESSION, Verdict.ACCEPT_ALWAYS)

    @classmethod
    def of(cls, reply: object) -> "Verdict":
        """Return the Verdict that a reply names, or raise BadInput.

        Only True or a Verdict's name can allow: a truthy "no" must not.
        """
        if isinstance(reply, bool):
            return cls.ACCEPT if reply else cls.DECLINE
        if isinstance(reply, str) and reply in set(cls):
            return cls(reply)
        raise BadInput(f"{reply!r} is not a verdict. Give True, False or one of: {', '.join(cls)}.")


@attrs.frozen
class Decline:
    """What `on_approval` returns to refuse a request and tell the agent why."""

    reason: str


class Mode(StrEnum):
    """What an agent may do unasked: `edits` allows edits in the workspace, `plan` only reads."""

    ASK = "ask"
    EDITS = "edits"
    PLAN = "plan"

    @classmethod
    def of(cls, name: str) -> "Mode":
        """Return the Mode with this name, or raise BadInput."""
        if (word := str(name).strip().lower()) not in set(cls):
            raise BadInput(f"There is no mode {name!r}. Use one of: {', '.join(cls)}.")
        return cls(word)


class Decider(StrEnum):
    """Who decided. It is `nobody` if the request expired, and `session` if its turn ended."""

    RULE = "rule"
    GRANT = "grant"
    SECRETARY = "secretary"
    PERSON = "person"
    NOBODY = "nobody"
    SESSION = "session"


@attrs.frozen(kw_only=True)
class Decision:
    """The verdict on a request, with who gave it, when and why."""

    verdict: Verdict
    by: Decider
    at: datetime
    reason: str = ""
    # Rules that a person chose to grant in place of the exact ones.
    widened: tuple[str, ...] = ()
    # Made in the Solid Pod, not on this machine.
    remote: bool = False
    # The signed-in browser that it was made in, if it was made on the web page.
    device: str = ""

    @property
    def allows(self) -> bool:
        return self.verdict.allows


class AlreadyDecided(BadInput):
    def __init__(self, request_id: str) -> None:
        self.request_id = request_id
        super().__init__(f"Request {request_id} is already decided, and the first decision stands.")


@attrs.frozen(kw_only=True)
class RequestOrigin:
    """Where a request comes from, for someone who answers away from the terminal that asked.

    `pid` is the process that waits for the answer. The run and the Task are empty for a Session.
    """

    repo: str = ""
    run_id: str = ""
    task_id: str = ""
    task_title: str = ""
    pid: int = 0


@attrs.frozen(kw_only=True)
class Approval(Record):
    """A Session's request to act. The first decision stands."""

    kind: ClassVar[str] = "approval"

    thread_id: str
    chat: str = SECRETARY_CHAT
    request: Request
    # The exact `--allow` rules that would cover the request; empty if only `*` would.
    rules: tuple[str, ...] = ()
    # Rules that would cover its like too, to offer a person.
    wider: tuple[str, ...] = ()
    expires: datetime | None = None
    decision: Decision | None = None
    origin: RequestOrigin | None = None

    @property
    def status(self) -> str:
        if self.decision is None:
            return "pending"
        return "approved" if self.decision.allows else "rejected"

    def decide(self, decision: Decision) -> Self:
        if self.decision is not None:
            raise AlreadyDecided(self.id)
        return attrs.evolve(self, decision=decision, modified=decision.at)

    def closed(self, by: Decider, at: datetime, reason: str = "Its turn ended.") -> Self:
        """Return the request refused for lack of a decision."""
        verdict = Verdict.DECLINE if by is Decider.NOBODY else Verdict.CANCEL
        return self.decide(Decision(verdict=verdict, by=by, at=at, reason=reason))


@attrs.frozen(kw_only=True)
class Choice:
    value: str
    label: str


@attrs.frozen(kw_only=True)
class FormField:
    """One field of a Question.

    `type` is a JSON Schema type: string, number, integer, boolean, or array (of choices).
    """

    name: str
    label: str
    type: str = "string"
    choices: tuple[Choice, ...] = ()
    required: bool = False


@attrs.frozen(kw_only=True)
class Answer:
    """The outcome of a Question. `content` is None if it was declined, expired or cancelled."""

    content: Mapping[str, Any] | None
    by: Decider
    at: datetime
    remote: bool = False
    device: str = ""


@attrs.frozen(kw_only=True)
class Question(Record):
    """A Session's structured question. The first answer stands."""

    kind: ClassVar[str] = "question"

    thread_id: str
    chat: str = SECRETARY_CHAT
    message: str
    fields: tuple[FormField, ...] = ()
    expires: datetime | None = None
    answer: Answer | None = None
    origin: RequestOrigin | None = None

    @property
    def status(self) -> str:
        if self.answer is None:
            return "pending"
        if self.answer.content is not None:
            return "resolved"
        return "expired" if self.answer.by is Decider.NOBODY else "cancelled"

    def resolve(self, answer: Answer) -> Self:
        if self.answer is not None:
            raise AlreadyDecided(self.id)
        return attrs.evolve(self, answer=answer, modified=answer.at)

    def closed(self, by: Decider, at: datetime, reason: str = "") -> Self:
        """Return the question closed without an answer. A question keeps no reason."""
        return self.resolve(Answer(content=None, by=by, at=at))


@attrs.frozen(kw_only=True)
class Grant(Record):
    """Rules that a person allowed: in one Session, or else anywhere in one workspace.

    One with no rules, made by the LinX App, is only `advice` to the Secretary.
    """

    kind: ClassVar[str] = "grant"

    rules: tuple[str, ...] = ()
    advice: str = ""
    workspace: str = ""
    session_id: str | None = None
    thread_id: str | None = None
    chat: str = SECRETARY_CHAT
    approval_id: str | None = None
    revoked: datetime | None = None

    def holds(self, session_id: str, workspace: str) -> bool:
        """Return whether the grant is in force for this Session in this workspace."""
        in_scope = self.session_id == session_id if self.session_id else self.workspace == workspace
        return in_scope and self.revoked is None


@attrs.frozen(kw_only=True)
class Audit(Record):
    """One thing that happened to an Approval or a Grant. Never changed once written."""

    kind: ClassVar[str] = "audit"

    action: str
    by: Decider
    thread_id: str | None = None
    chat: str = SECRETARY_CHAT
    approval_id: str | None = None
    approval_created: datetime | None = None
    tool_call_id: str = ""
    # The signed-in browser that decided, if one did.
    device: str = ""
