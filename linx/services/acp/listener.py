"""What an agent tells and asks its client: updates, permission requests and questions."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import attrs

from linx.domain.acp.forms import form_content, form_fields
from linx.domain.acp.offer import Setting, config_setting
from linx.domain.acp.turn import TurnReader, notice
from linx.domain.acp.wire import Json, as_object, as_text, objects
from linx.domain.approval import Request, Verdict
from linx.domain.errors import LinxError
from linx.domain.events import Event, NoteLevel, SessionNote
from linx.ports.agent import AgentCommand, AgentHost

_CANCELLED = {"outcome": {"outcome": "cancelled"}}


class Listener:
    """Outside a turn nothing is approved, and what the agent replays is not shown again."""

    def __init__(self, host: AgentHost) -> None:
        self._host = host
        self.turn: TurnReader | None = None
        self.stopping = False
        self.session_id: str | None = None
        self.commands: tuple[AgentCommand, ...] = ()
        self.mode, self.model = Setting(category="mode"), Setting(category="model")
        self._noted: set[SessionNote] = set()

    @property
    def requests(self) -> Mapping[str, Callable[[Json], Awaitable[object]]]:
        return {"session/request_permission": self._permission, "elicitation/create": self._ask}

    @property
    def notifications(self) -> Mapping[str, Callable[[Json], None]]:
        return {"session/update": self._update}

    def emit(self, event: Event) -> None:
        """Agents repeat their warnings in every turn."""
        if type(event) is SessionNote and event.level is NoteLevel.WARNING:
            if event in self._noted:
                return
            self._noted.add(event)
        self._host.emit(event)

    def warn(self, message: str) -> None:
        self.emit(SessionNote(message, NoteLevel.WARNING))

    def take_settings(self, message: Json) -> None:
        self.model = config_setting(message, "model") or self.model
        if mode := config_setting(message, "mode"):
            self.mode = attrs.evolve(self.mode, current=mode.current)

    def _update(self, params: Json) -> None:
        if self.session_id and params.get("sessionId", self.session_id) != self.session_id:
            return
        update = as_object(params.get("update"))
        match update.get("sessionUpdate"):
            case "available_commands_update":
                self.commands = tuple(
                    AgentCommand(name=name, description=as_text(each.get("description")))
                    for each in objects(update.get("availableCommands"))
                    if (name := as_text(each.get("name")).removeprefix("/"))
                )
            case "current_mode_update":
                self.mode = attrs.evolve(self.mode, current=as_text(update.get("currentModeId")))
            case "config_option_update":
                self.take_settings(update)
            case "notice":
                self.emit(notice(update))
            case _ if self.turn is not None:
                self.turn.take(update)

    def _permission(self, params: Json) -> Awaitable[Json]:
        # Merged at once: by the time that a task runs, later updates may have changed the call.
        turn = None if self.stopping else self.turn
        request = turn.request(as_object(params.get("toolCall"))) if turn else None
        return self._decide(turn, request, objects(params.get("options")))

    async def _decide(
        self, turn: TurnReader | None, request: Request | None, options: list[Json]
    ) -> Json:
        if turn is None or request is None:
            return _CANCELLED
        try:
            verdict = (await self._host.approve(request)).verdict
        except asyncio.CancelledError:
            return _CANCELLED
        except LinxError as error:
            self.warn(f"A request could not be decided, so it was refused: {error}")
            verdict = Verdict.DECLINE
        # Never an "always" option: linx keeps the grant, so that it stays scoped and revocable.
        kind = "allow_once" if verdict.allows else "reject_once"
        fitting = (each.get("optionId") for each in options if each.get("kind") == kind)
        chosen = None if verdict is Verdict.CANCEL else as_text(next(fitting, None))
        if verdict.allows and not chosen:
            self.warn(f"The agent offers no way to allow this just once: {request.title}")
        if not (verdict.allows and chosen):
            turn.refused(request)
        return {"outcome": {"outcome": "selected", "optionId": chosen}} if chosen else _CANCELLED

    async def _ask(self, params: Json) -> Json:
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
            self.warn(f"A question could not be put, so it was declined: {error}")
            answer = None
        if answer is None:
            return {"action": "decline"}
        return {"action": "accept", "content": form_content(fields, answer)}
