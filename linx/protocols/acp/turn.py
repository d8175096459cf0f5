"""One turn's updates as events, and how the turn really ended."""

import json
from collections.abc import Callable

import attrs

from linx.domain.approval import Request
from linx.domain.errors import FailureClass
from linx.domain.events import (
    EndReason,
    Event,
    NoteLevel,
    PlanEntry,
    PlanUpdated,
    SessionNote,
    ThoughtDelta,
)
from linx.domain.failures import classify
from linx.domain.tools import ToolStatus
from linx.protocols.acp.text_filter import AgentTextFilter
from linx.protocols.acp.tool_calls import ToolCallState
from linx.protocols.acp.unasked import UnaskedWatch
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

_STOP_REASONS = {reason.value: reason for reason in EndReason}


@attrs.frozen
class ErrorReport:
    """A failure in the agent's `words`. `details` may hold more, such as a reset time."""

    words: str
    failure_class: FailureClass
    details: str = ""


def read_error(
    backend: Backend, code: object, message: str, data: object, said: str = ""
) -> ErrorReport:
    """An error reply. Its cause may be in the code, the message, the data or the last text."""
    facts = as_object(data)
    detail = as_text(data) or as_text(facts.get("message")) or as_text(facts.get("details"))
    message = message.removeprefix("Internal error").lstrip(": ")
    pieces = [piece for piece in (message, detail) if piece not in said]
    words = ": ".join(dict.fromkeys(filter(None, [*pieces, said]))) or "internal error"
    details = words if data is None else f"{words} {json.dumps(data)}"
    found = classify(as_count(code), as_text(backend.error_code(facts)), words)
    if found is FailureClass.UNKNOWN:
        # Other programs use ACP's code for a missing sign-in as a catch-all, so it counts last.
        found = classify(text=details)
    if found is FailureClass.UNKNOWN and code == AUTH_REQUIRED:
        found = FailureClass.AUTH
    return ErrorReport(words, found, details)


def notice(update: Json) -> SessionNote:
    words = ": ".join(filter(None, (as_text(update.get(key)) for key in ("title", "description"))))
    level = NoteLevel.INFO if update.get("severity") == "info" else NoteLevel.WARNING
    return SessionNote(words, level)


class TurnReader:
    """An update that changes nothing gives no event, so a keep-alive is not taken for work."""

    def __init__(
        self,
        backend: Backend,
        emit: Callable[[Event], None],
        *,
        forbids: Callable[[Request], bool] = lambda request: False,
        asks: bool = True,
    ) -> None:
        self._backend, self._emit = backend, emit
        self._unasked = UnaskedWatch(backend, forbids, asks)
        self._speech = AgentTextFilter(emit)
        self._calls: dict[str, ToolCallState] = {}
        self._plan: PlanUpdated | None = None
        self._failed, self._failure_words, self._retry_words = False, "", ""
        self._refused = self._refused_last = False

    def take(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                text = text_of(update.get("content"))
                if self._failed:
                    self._failure_words += text
                elif text:
                    self._speech.add(text, update.get("messageId"))
            case "agent_thought_chunk":
                if text := text_of(update.get("content")):
                    self._emit(ThoughtDelta(text))
            case "tool_call" | "tool_call_update":
                self._merge(update)
            case "plan":
                self._take_plan(update)
            case "session_info_update":
                self._take_trouble(update)

    def take_late_call(self, update: Json) -> None:
        """Take a call's update after the turn has ended, only to report what was done unasked."""
        call_id = as_text(update.get("toolCallId"))
        call = self._calls.setdefault(call_id, ToolCallState(call_id, self._backend.true_input))
        call.merge(update)
        self._report_unasked(call)

    def request(self, call: Json) -> Request:
        """What a permission request asks for, with all that was said about its call before."""
        if not as_text(call.get("toolCallId")):
            call = {**call, "toolCallId": f"unnamed-{len(self._calls)}"}
        return self._merge({**self._backend.true_request(call), "status": "pending"}).request()

    def allowed(self, request: Request) -> None:
        self._unasked.allowed(request)

    def refused(self, request: Request) -> None:
        self._merge({"toolCallId": request.tool_call_id, "status": "failed"})
        self._refused = self._refused_last = True

    def ending(self, result: Json) -> EndReason | ErrorReport:
        """The one place that decides what a prompt's result means."""
        given = as_text(result.get("stopReason"))
        reason, said = _STOP_REASONS.get(given), self._speech.error
        if self._failed or reason is EndReason.ERROR:
            words = self._last_words() or json.dumps(result)
            return ErrorReport(words, classify(text=words))
        if said and (found := classify(text=said)) is not FailureClass.UNKNOWN:
            return ErrorReport(said, found)
        if said:
            self._speech.finish()
        if reason is None:
            return ErrorReport(
                f"it ended the turn for the unknown reason {given!r}", FailureClass.UNKNOWN
            )
        stopped = reason is EndReason.CANCELLED and self._refused
        fell_silent = reason is EndReason.END_TURN and self._refused_last and self._speech.is_silent
        return EndReason.DECLINED if stopped or fell_silent else reason

    def error(self, code: object, message: str, data: object) -> ErrorReport:
        return read_error(self._backend, code, message, data, self._last_words())

    def abandon(self) -> None:
        """For a turn that was cut short: no call that is still open will finish."""
        for call_id, call in self._calls.items():
            if not call.use.finished:
                self._merge({"toolCallId": call_id, "status": "failed"})

    def _last_words(self) -> str:
        retried = self._retry_words if self._failed else ""
        return self._failure_words.strip() or self._speech.error or retried

    def _merge(self, update: Json) -> ToolCallState:
        call_id = as_text(update.get("toolCallId"))
        call = self._calls.get(call_id)
        before = call and call.use
        if call is None:
            call = self._calls[call_id] = ToolCallState(call_id, self._backend.true_input)
            self._speech.finish()
            self._refused_last = False
        call.merge(update)
        if call.use != before:
            self._emit(call.use)
            self._report_unasked(call)
        return call

    def _report_unasked(self, call: ToolCallState) -> None:
        if call.use.status is ToolStatus.COMPLETED and (
            warning := self._unasked.warning(call.request())
        ):
            self._emit(SessionNote(warning, NoteLevel.WARNING))

    def _take_plan(self, update: Json) -> None:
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

    def _take_trouble(self, update: Json) -> None:
        if (trouble := self._backend.trouble(update)) is None:
            return
        self._failed = self._failed or trouble.fatal
        self._retry_words = trouble.words or self._retry_words
        if not trouble.fatal:
            self._speech.retried()
            self._emit(SessionNote(f"Trying again: {trouble.words}", NoteLevel.PROGRESS))
