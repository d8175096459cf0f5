"""Handles what an agent sends its client: updates, permission requests and questions."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import PurePath

import attrs

from linx._util.text import shortened
from linx.domain.approval import Decider, Decision, Request, Verdict
from linx.domain.errors import LinxError
from linx.domain.events import Event, NoteLevel, SessionNote
from linx.domain.session import ANSWERING_MODEL, PARTIAL_TOKENS
from linx.domain.turn import UsageCounted
from linx.domain.usage import Usage
from linx.ports.agent import AgentCommand, AgentHost
from linx.protocols.acp.session import (
    Setting,
    config_setting,
    form_fields,
    form_reply,
    read_context,
    read_effort,
    read_total_cost,
    read_usage,
)
from linx.protocols.acp.turn import TurnReader, notice
from linx.protocols.backends.backend import Backend
from linx.protocols.jsonrpc import Json, as_object, as_text, objects, text_of

_CANCELLED = {"outcome": {"outcome": "cancelled"}}
QUIET_SECONDS = 0.15
# An agent that never falls quiet must not hold its turn open.
_MAX_WAITS = 20
# In bytes. In a larger file, an edit's line is not looked for.
LOCATE_LIMIT = 8 * 2**20


@attrs.define
class LateOutput:
    """Waits for the output that a backend sends after it has answered the prompt.

    ACP puts a turn's updates before its response, but some agents send the last ones just after. A
    wait in every turn would slow all the others. So linx waits in a backend's first turn, and from
    then on only if it has `seen` late output.
    """

    seen: bool = False
    _tried: bool = False

    async def wait(self, count_updates: Callable[[], int]) -> None:
        """Return once no update has come for a moment, or at once if the agent is punctual."""
        if self._tried and not self.seen:
            return
        for _ in range(_MAX_WAITS):
            before = count_updates()
            await asyncio.sleep(QUIET_SECONDS)
            if count_updates() == before:
                break
            self.seen = True
        self._tried = True


class ClientHandler:
    """Passes an agent's updates and requests to the Session, and tracks its mode and model.

    Outside a turn nothing is approved, and what the agent replays is not shown again.
    """

    def __init__(self, host: AgentHost, late_output: LateOutput) -> None:
        self._host, self._late_output = host, late_output
        self.turn: TurnReader | None = None
        self.stopping = False
        # Tells a tool that linx serves itself, and asks about when the call arrives.
        self.is_approved_on_call: Callable[[str], bool] = lambda tool: False
        self.session_id: str | None = None
        self.commands: tuple[AgentCommand, ...] = ()
        self.mode, self.model = Setting(category="mode"), Setting(category="model")
        self.thought_level = read_effort({})
        # Told the kind of each update in a turn, before it is read; and None after an answer.
        self.before_update: Callable[[object], None] | None = None
        # From a request until its answer has had time to arrive, or an update shows that it has.
        self.is_asking = False
        self._open_requests = 0
        self._shown_warnings: set[SessionNote] = set()
        self._last_turn: TurnReader | None = None
        self._turn_updates = 0
        self._total_cost: float | None = None
        # Of the latest turn, and whether a cost has been counted for that turn.
        self._backend: Backend | None = None
        self._cost_is_counted = False
        self._late_text: list[str] = []

    @property
    def requests(self) -> Mapping[str, Callable[[Json], Awaitable[object]]]:
        return {
            "session/request_permission": lambda p: self._asking(self._on_permission_request(p)),
            "elicitation/create": lambda p: self._asking(self._on_elicitation(p)),
        }

    @property
    def notifications(self) -> Mapping[str, Callable[[Json], None]]:
        return {"session/update": self._on_update}

    def emit(self, event: Event) -> None:
        """Pass an event to the Session. A warning goes only once, as agents repeat theirs."""
        if type(event) is SessionNote and event.level is NoteLevel.WARNING:
            if event in self._shown_warnings:
                return
            self._shown_warnings.add(event)
        self._host.emit(event)

    def count_usage(self, usage: Usage) -> None:
        self._host.emit(UsageCounted(usage))

    def warn(self, message: str) -> None:
        self.emit(SessionNote(message, NoteLevel.WARNING))

    def begin_turn(self, backend: Backend, *, asks: bool) -> TurnReader:
        """Start reading a turn's updates.

        `asks` is false where the user chose a mode in which the agent does not.
        """
        self.report_late_text()
        self._backend, self._cost_is_counted = backend, False
        if backend.counts_last_request_only:
            self._note(PARTIAL_TOKENS, True)
        self.turn = TurnReader(
            backend, self.emit, forbids=self._host.forbids, asks=asks, read_file=self._read_file
        )
        return self.turn

    @property
    def has_answered(self) -> bool:
        """Whether the last turn ended with some text."""
        return self._last_turn is not None and self._last_turn.has_answered

    def _read_file(self, path: str) -> str:
        """Return a file's text as the agent sees it, or "" if it cannot be had."""
        environment = self._host.environment
        folders = environment.folders
        try:
            file = folders.resolve(path, PurePath(environment.workspace))
            fits = folders.is_file(file) and folders.size(file) <= LOCATE_LIMIT
            return folders.read(file) if fits else ""
        except (LinxError, OSError, ValueError):
            return ""

    async def wait_for_late_output(self) -> None:
        await self._late_output.wait(lambda: self._turn_updates)

    def end_turn(self) -> None:
        self._last_turn, self.turn, self.stopping = self.turn, None, False

    def report_late_text(self) -> None:
        """Warn of any text that came after its turn had ended."""
        if text := "".join(self._late_text).strip():
            message = f"The agent sent more text after its turn had ended: {text}"
            self._host.emit(SessionNote(message, NoteLevel.WARNING))
        self._late_text.clear()

    def turn_usage(self, result: Json, backend: Backend) -> Usage:
        """Return the tokens in a prompt's result, with the cost that has not been counted yet."""
        self._note_model(result)
        cost = self._pop_cost(backend)
        if cost is None and self._cost_is_counted:
            cost = 0
        return attrs.evolve(read_usage(result, backend), cost=cost)

    def _on_usage_update(self, update: Json) -> None:
        self._note_model(update)
        self._total_cost = read_total_cost(update) or self._total_cost
        # At once, so that a budget holds within a long turn.
        if self.turn and self._backend and (cost := self._pop_cost(self._backend)) is not None:
            self._cost_is_counted = True
            self.count_usage(Usage(cost=cost))
        if context := read_context(update):
            self._host.report_context(context)

    def _note_model(self, message: Json) -> None:
        meta = as_object(message.get("_meta"))
        if self._backend and (model := self._backend.answering_model(meta)):
            self._note(ANSWERING_MODEL, model)

    def _note(self, key: str, value: object) -> None:
        if (notes := self._host.record.notes).get(key) != value:
            self._host.remember(notes={**notes, key: value})

    def _pop_cost(self, backend: Backend) -> float | None:
        """Return the US dollars that the agent has reported since the last call, if it has.

        It reports a running total, which goes on in a resumed session. So the record keeps the
        part that is already counted.
        """
        total, self._total_cost = self._total_cost, None
        if total is None:
            return None
        notes = self._host.record.notes
        counted = notes.get("agentCost", 0) if notes.get("agentCostOf") == self.session_id else 0
        self._host.remember(notes={**notes, "agentCost": total, "agentCostOf": self.session_id})
        if not re.search(backend.priced_models, self._host.record.model or "default"):
            return None
        return total - counted if total >= counted else total

    def update_settings(self, message: Json) -> None:
        self.model = config_setting(message, "model") or self.model
        if message.get("configOptions"):
            # It comes and goes with the model.
            self.thought_level = read_effort(message)
        if mode := config_setting(message, "mode"):
            self.mode = attrs.evolve(self.mode, current=mode.current)

    def _on_update(self, params: Json) -> None:
        if self.session_id and params.get("sessionId", self.session_id) != self.session_id:
            return
        update = as_object(params.get("update"))
        self._on_progress(update.get("sessionUpdate"))
        match update.get("sessionUpdate"):
            # First, since a long reply is tens of thousands of these.
            case "agent_message_chunk" | "tool_call" | "tool_call_update" if self.turn is not None:
                self._turn_updates += 1
                self.turn.on_update(update)
            case "available_commands_update":
                self.commands = tuple(
                    AgentCommand(name=name, description=as_text(each.get("description")))
                    for each in objects(update.get("availableCommands"))
                    if (name := as_text(each.get("name")).removeprefix("/"))
                )
            case "current_mode_update":
                self.mode = attrs.evolve(self.mode, current=as_text(update.get("currentModeId")))
            case "config_option_update":
                self.update_settings(update)
            case "usage_update":
                self._on_usage_update(update)
            case "notice":
                self.emit(notice(update))
            case _ if self.turn is not None:
                self.turn.on_update(update)
            case "agent_message_chunk" if self._last_turn is not None:
                self._on_late_text(text_of(update.get("content")))
            case "tool_call" | "tool_call_update" if self._last_turn is not None:
                self._last_turn.on_late_call(update)

    def _on_late_text(self, text: str) -> None:
        if text and not self._late_text:
            self._late_output.seen = True
            # Gathered, so that each chunk is not a warning of its own.
            asyncio.get_running_loop().call_later(QUIET_SECONDS, self.report_late_text)
        if text:
            self._late_text.append(text)

    def _on_progress(self, kind: object) -> None:
        self.is_asking = self._open_requests > 0
        if self.before_update is not None:
            self.before_update(kind)

    def _asking(self, answer: Awaitable[Json]) -> Awaitable[Json]:
        """Count a request as open until its answer is ready."""

        def close(_: object) -> None:
            self._open_requests -= 1
            asyncio.get_running_loop().call_later(QUIET_SECONDS, self._on_progress, None)

        self._open_requests, self.is_asking = self._open_requests + 1, True
        answering = asyncio.ensure_future(answer)
        answering.add_done_callback(close)
        return answering

    def _on_permission_request(self, params: Json) -> Awaitable[Json]:
        # Merged at once: by the time that a task runs, later updates may have changed the call.
        turn = None if self.stopping else self.turn
        request = turn.request(as_object(params.get("toolCall"))) if turn else None
        return self._decide(turn, request, objects(params.get("options")))

    async def _decide(
        self, turn: TurnReader | None, request: Request | None, options: list[Json]
    ) -> Json:
        """Take a request down the approval path, and return the reply with the fitting option."""
        if turn is None or request is None:
            return _CANCELLED
        try:
            if request.tool and self.is_approved_on_call(request.tool):
                verdict = Verdict.ACCEPT
            else:
                decision = await self._host.approve(request)
                verdict = decision.verdict
                self._pass_on_reason(request, decision)
        except asyncio.CancelledError:
            return _CANCELLED
        except LinxError as error:
            self._warn_of_refusal(f"`{shortened(request.subject, 200)}`", error)
            verdict = Verdict.DECLINE
        # Never an "always" option: linx keeps the grant, so that it stays scoped and revocable.
        kind = "allow_once" if verdict.allows else "reject_once"
        fitting = (each.get("optionId") for each in options if each.get("kind") == kind)
        chosen = None if verdict is Verdict.CANCEL else as_text(next(fitting, None))
        if verdict.allows and not chosen:
            self.warn(f"The agent offers no way to allow this just once: {request.title}")
        if not (verdict.allows and chosen):
            turn.refused(request)
        else:
            turn.allowed(request)
        return {"outcome": {"outcome": "selected", "optionId": chosen}} if chosen else _CANCELLED

    def _warn_of_refusal(self, what: str, error: LinxError) -> None:
        """Warn that a request was refused because deciding it failed.

        It warns each time, as a person may have said yes and would not know.
        """
        message = f"linx refused {what}, as it could not be decided: {error}"
        self._host.emit(SessionNote(message, NoteLevel.WARNING))

    def _pass_on_reason(self, request: Request, decision: Decision) -> None:
        """Send why a person refused as a steer, since the reply has no field for it."""
        if decision.by is Decider.PERSON and decision.reason.strip() and not decision.allows:
            what = "the plan" if request.plan else f"`{shortened(request.subject, 200)}`"
            self._host.steers.add_reason(
                f"I refused {what}: {decision.reason}",
                stops_turn=decision.verdict is Verdict.CANCEL,
            )

    async def _on_elicitation(self, params: Json) -> Json:
        if self.turn is None or self.stopping:
            return {"action": "cancel"}
        if params.get("mode", "form") != "form":
            return {"action": "decline"}
        fields = form_fields(as_object(params.get("requestedSchema")))
        try:
            answer = await self._host.ask(as_text(params.get("message")), fields)
        except asyncio.CancelledError:
            return {"action": "cancel"}
        except LinxError as error:
            self._warn_of_refusal("a question", error)
            answer = None
        return form_reply(fields, answer)
