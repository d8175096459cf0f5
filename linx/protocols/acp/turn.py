"""Reads one turn: its updates as events, what was done unasked, and how it really ended."""

import json
import re
from collections.abc import Callable

import attrs

from linx._util.text import shortened
from linx.domain.approval import Request
from linx.domain.errors import FailureClass
from linx.domain.events import (
    AssistantDelta,
    AssistantRestarted,
    EndReason,
    Event,
    NoteLevel,
    PlanEntry,
    PlanUpdated,
    SessionNote,
    ThoughtDelta,
)
from linx.domain.failures import classify
from linx.domain.tools import ToolKind, ToolStatus
from linx.protocols.acp.tool_calls import ToolCallState
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.backends.backend import Backend
from linx.protocols.jsonrpc import (
    AUTH_REQUIRED,
    Json,
    as_count,
    as_object,
    as_text,
    objects,
    text_of,
)

# Those of all backends, as an agent that linx does not know often has one of them inside.
_NOTICES = "|".join(text for each in BUILT_IN_BACKENDS.values() for text in each.notices)
_ERRORS = "|".join(text for each in BUILT_IN_BACKENDS.values() for text in each.errors)
_NOTICE_OR_ERROR = re.compile(rf"\s*(?:(?P<notice>{_NOTICES})|{_ERRORS})")
_MAX_ERROR = 4000


def is_notice_or_error(text: str) -> bool:
    """Return whether the text starts like an agent's notice or error message."""
    return bool(_NOTICE_OR_ERROR.match(text))


class AgentTextFilter:
    """Emits an agent's text as deltas, and holds back a chunk that reads like an error.

    An error comes as one last chunk, whereas a model that only talks about one goes on.
    """

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._message_id: object = None
        self._chunks: list[str] = []
        self._is_first_message = True
        self._retried = False
        # The message before this one, and how much of it this one has repeated so far.
        self._earlier, self._repeated = "", 0
        self._possible_error: tuple[str, object] | None = None

    @property
    def error(self) -> str:
        """The last thing said, if it reads like a failure."""
        return self._possible_error[0].strip() if self._possible_error else ""

    @property
    def is_silent(self) -> bool:
        """Whether nothing was said since the last tool call."""
        return not (self._chunks or self._earlier)

    def add(self, text: str, message_id: object) -> None:
        if self._possible_error:
            self._release_possible_error()
        opens_line = (
            message_id != self._message_id or not self._chunks or self._chunks[-1][-1] == "\n"
        )
        found = opens_line and len(text) < _MAX_ERROR and _NOTICE_OR_ERROR.match(text)
        if not found:
            self._forward(text, message_id)
        elif found["notice"]:
            self._emit(SessionNote(text.strip().removeprefix("Warning: "), NoteLevel.WARNING))
        else:
            self._possible_error = text, message_id

    def retried(self) -> None:
        """Note that the agent is trying its model again, and so may start its message over."""
        self._retried = bool(self._chunks or self._earlier)

    def finish(self) -> None:
        """Let out what was held back. What follows is a new Message."""
        if self._possible_error:
            self._release_possible_error()
        self._chunks, self._earlier, self._retried, self._is_first_message = [], "", False, True

    def _release_possible_error(self) -> None:
        assert self._possible_error is not None
        held, self._possible_error = self._possible_error, None
        self._forward(*held)

    def _forward(self, text: str, message_id: object) -> None:
        if message_id != self._message_id:
            self._message_id = message_id
            self._earlier, self._repeated = self._earlier or "".join(self._chunks), 0
        if self._earlier and not (text := self._without_repeat(text)):
            return
        self._chunks.append(text)
        self._emit(AssistantDelta(text))

    def _without_repeat(self, text: str) -> str:
        """Return the part of a chunk that does not repeat the message before.

        After a broken stream an agent starts its message again, under a new id.
        """
        start, earlier = self._repeated, self._earlier
        overlap = min(len(text), len(earlier) - start)
        if earlier.startswith(text[:overlap], start):
            self._repeated += overlap
            if self._repeated == len(earlier):
                self._earlier, self._retried = "", False
            return text[overlap:]
        if self._retried and self._is_first_message:
            self._emit(AssistantRestarted())
        else:
            self._is_first_message = False
            self._emit(AssistantDelta("\n\n"[len(earlier) - len(earlier.rstrip("\n")) :]))
        self._chunks, self._earlier, self._retried = [], "", False
        return earlier[:start] + text


_STOP_REASONS = {reason.value: reason for reason in EndReason}
_VERBS = {ToolKind.COMMAND: "ran", ToolKind.EDIT: "edited"}
_MAX_SUBJECT = 200


@attrs.frozen
class ErrorReport:
    """A failure as the agent worded it. `details` may hold more, such as a reset time."""

    message: str
    failure_class: FailureClass
    details: str = ""


def read_error(
    backend: Backend, code: object, message: str, data: object, said: str = ""
) -> ErrorReport:
    """Read and classify an error reply.

    Its cause may be in the code, the message, the data or the agent's last text.
    """
    facts = as_object(data)
    detail = as_text(data) or as_text(facts.get("message")) or as_text(facts.get("details"))
    message = message.removeprefix("Internal error").lstrip(": ")
    pieces = [piece for piece in (message, detail) if piece not in said]
    text = ": ".join(dict.fromkeys(filter(None, [*pieces, said]))) or "internal error"
    details = text if data is None else f"{text} {json.dumps(data)}"
    found = classify(as_count(code), as_text(backend.error_code(facts)), text)
    if found is FailureClass.UNKNOWN:
        # Other programs use ACP's code for a missing sign-in as a catch-all, so it counts last.
        found = classify(text=details)
    if found is FailureClass.UNKNOWN and code == AUTH_REQUIRED:
        found = FailureClass.AUTH
    return ErrorReport(text, found, details)


def notice(update: Json) -> SessionNote:
    text = ": ".join(filter(None, (as_text(update.get(key)) for key in ("title", "description"))))
    level = NoteLevel.INFO if update.get("severity") == "info" else NoteLevel.WARNING
    return SessionNote(text, level)


class TurnReader:
    """Turns one turn's updates into events, and keeps what is needed to judge its end.

    An update that changes nothing gives no event, so a keep-alive is not taken for work.
    """

    def __init__(
        self,
        backend: Backend,
        emit: Callable[[Event], None],
        *,
        forbids: Callable[[Request], bool] = lambda request: False,
        asks: bool = True,
        read_file: Callable[[str], str] = lambda path: "",
    ) -> None:
        self._read_file = read_file
        self._backend, self._emit = backend, emit
        self._unapproved_calls = UnapprovedCallDetector(backend, forbids, asks)
        self._text = AgentTextFilter(emit)
        self._calls: dict[str, ToolCallState] = {}
        self._undecided: set[str | None] = set()
        self._plan: PlanUpdated | None = None
        self._failed, self._failure_text, self._retry_message = False, "", ""
        self._refused = self._refused_last = False

    def on_update(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                text = text_of(update.get("content"))
                if self._failed:
                    self._failure_text += text
                elif text:
                    self._text.add(text, update.get("messageId"))
            case "agent_thought_chunk":
                if text := text_of(update.get("content")):
                    self._emit(ThoughtDelta(text))
            case "tool_call" | "tool_call_update":
                self._merge(update)
            case "plan":
                self._on_plan(update)
            case "session_info_update":
                self._on_session_info(update)

    @property
    def has_answered(self) -> bool:
        """Whether the agent said anything after its last tool call."""
        return not self._text.is_silent

    def end_message(self) -> None:
        """Take the text that follows as a new Message, as after a steer."""
        self._text.finish()
        self._refused_last = False

    def on_late_call(self, update: Json) -> None:
        """Take a call's update after the turn has ended, only to report what was done unasked."""
        call_id = as_text(update.get("toolCallId"))
        call = self._calls.setdefault(call_id, ToolCallState(call_id, self._backend))
        call.merge(update)
        self._report_unasked(call)

    def request(self, call: Json) -> Request:
        """Return what a permission request asks for, with all said about its call before."""
        if not as_text(call.get("toolCallId")):
            call = {**call, "toolCallId": f"unnamed-{len(self._calls)}"}
        self._undecided.add(as_text(call["toolCallId"]))
        return self._merge({**self._backend.correct_request(call), "status": "pending"}).request()

    @property
    def calls_that_may_connect(self) -> list[str]:
        """The title and arguments of each call that is under way and could use the network."""
        return [
            f"{call.use.title} {call.use.arguments}"
            for call_id, call in self._calls.items()
            if not (call.use.finished or call_id in self._undecided)
            and call.use.kind not in (ToolKind.READ, ToolKind.EDIT)
        ]

    def allowed(self, request: Request) -> None:
        self._undecided.discard(request.tool_call_id)
        self._unapproved_calls.allowed(request)

    def refused(self, request: Request) -> None:
        self._merge({"toolCallId": request.tool_call_id, "status": "failed"})
        self._refused = self._refused_last = True

    def ending(self, result: Json) -> EndReason | ErrorReport:
        """Return how the turn ended, from the prompt's result and the updates before it."""
        given = as_text(result.get("stopReason"))
        reason, said = _STOP_REASONS.get(given), self._text.error
        if self._failed or reason is EndReason.ERROR:
            text = self._error_text() or json.dumps(result)
            return ErrorReport(text, classify(text=text))
        if said and (found := classify(text=said)) is not FailureClass.UNKNOWN:
            return ErrorReport(said, found)
        if said:
            self._text.finish()
        if reason is None:
            return ErrorReport(
                f"it ended the turn for the unknown reason {given!r}", FailureClass.UNKNOWN
            )
        stopped = reason is EndReason.CANCELLED and self._refused
        fell_silent = reason is EndReason.END_TURN and self._refused_last and self._text.is_silent
        return EndReason.DECLINED if stopped or fell_silent else reason

    def error(self, code: object, message: str, data: object) -> ErrorReport:
        """Read an error reply to the prompt, along with what the agent said last."""
        return read_error(self._backend, code, message, data, self._error_text())

    @property
    def has_open_call(self) -> bool:
        return any(not call.use.finished for call in self._calls.values())

    def abandon(self) -> None:
        """Mark every open tool call as failed, for a turn that was cut short."""
        for call_id, call in self._calls.items():
            if not call.use.finished:
                self._merge({"toolCallId": call_id, "status": "failed"})

    def _error_text(self) -> str:
        retried = self._retry_message if self._failed else ""
        return self._failure_text.strip() or self._text.error or retried

    def _merge(self, update: Json) -> ToolCallState:
        call_id = as_text(update.get("toolCallId"))
        call = self._calls.get(call_id)
        before = call and call.use
        if call is None:
            call = ToolCallState(call_id, self._backend, self._read_file)
            self._calls[call_id] = call
            self._text.finish()
            self._refused_last = False
        call.merge(update)
        if call.use != before:
            self._emit(call.use)
            self._report_unasked(call)
        return call

    def _report_unasked(self, call: ToolCallState) -> None:
        if call.use.status is ToolStatus.COMPLETED and (
            warning := self._unapproved_calls.warning(call.request())
        ):
            self._emit(SessionNote(warning, NoteLevel.WARNING))

    def _on_plan(self, update: Json) -> None:
        plan = PlanUpdated(
            tuple(
                PlanEntry(
                    content=as_text(entry.get("content")),
                    status=as_text(entry.get("status")) or "pending",
                )
                for entry in objects(update.get("entries"))
            )
        )
        if plan != self._plan:
            self._plan = plan
            self._emit(plan)

    def _on_session_info(self, update: Json) -> None:
        if (signal := self._backend.model_error(update)) is None:
            return
        self._failed = self._failed or signal.fatal
        self._retry_message = signal.message or self._retry_message
        if not signal.fatal:
            self._text.retried()
            self._emit(SessionNote(f"Trying again: {signal.message}", NoteLevel.PROGRESS))


class UnapprovedCallDetector:
    """Notices an edit, a command or an MCP call that an agent completed without permission.

    `forbids` says whether a deny rule covers a request.
    """

    def __init__(self, backend: Backend, forbids: Callable[[Request], bool], asks: bool) -> None:
        self._backend, self._forbids, self._asks = backend, forbids, asks
        self._allowed: list[Request] = []

    def allowed(self, request: Request) -> None:
        self._allowed.append(request)

    def warning(self, done: Request) -> str | None:
        """Return what to tell the user about a completed call, or None if all is well.

        What the user knows the agent to do unasked always gets the same text, which is shown
        once in a Session.
        """
        verb = "called" if done.tool else _VERBS.get(done.kind)
        if verb is None or any(_covers(each, done) for each in self._allowed):
            return None
        name, subject = self._backend.name, shortened(done.subject, _MAX_SUBJECT)
        what = f"{name} {verb} `{subject}` without approval"
        if self._forbids(done):
            return f"{what}, against a deny rule. Check what it changed."
        if not self._asks:
            return f"{name} acts without approval, in the mode that your arguments chose."
        for action in self._backend.unasked:
            if action.escapes(f"{'tool' if done.tool else done.kind}:{done.subject}"):
                return f"{name} {action.description} without approval."
        return f"{what}. Rules see only what it asks about, so check what it changed."


def _covers(allowed: Request, done: Request) -> bool:
    # Some agents ask under another id than that of the call.
    same_act = (allowed.kind, allowed.subject) == (done.kind, done.subject)
    return same_act or allowed.tool_call_id == done.tool_call_id
