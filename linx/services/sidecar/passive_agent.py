"""One Codex thread as a Session, whose turns another client drives."""

import asyncio
from collections.abc import Sequence

from linx.domain.errors import BadInput
from linx.domain.events import EndReason
from linx.domain.turn import Turn
from linx.domain.usage import Usage
from linx.ports.agent import AgentCommand, AgentHost, Outcome, Prompt
from linx.protocols import codex as app_server
from linx.protocols.jsonrpc import Json, as_object, as_text, at
from linx.services.session.session import Session


class PassiveAgent:
    """An Agent that does nothing itself. It reports what the traffic shows."""

    credential = "its own sign-in"
    commands: Sequence[AgentCommand] = ()
    last_words = ""

    def __init__(self, thread_id: str) -> None:
        self._thread_id = thread_id
        self.session: Session
        self.host: AgentHost
        self.changes: dict[str, Json] = {}
        self._turn: asyncio.Task[Turn] | None = None
        self._began = asyncio.Event()
        self._ending: asyncio.Future[EndReason]
        self._usage = Usage()

    async def see(self, method: str, params: Json) -> None:
        item = as_object(params.get("item"))
        if item.get("changes"):
            self.changes[as_text(item.get("id"))] = app_server.changes_of(item)
        elif params.get("changes"):
            self.changes[as_text(params.get("itemId"))] = app_server.changes_of(params)
        if method == "item/started" and item.get("type") == "userMessage":
            await self._end_turn(EndReason.END_TURN)
            await self._begin_turn(app_server.prompt_of(item))
        elif method == "thread/tokenUsage/updated":
            self._usage += app_server.usage_of(params)
        elif method == "turn/completed":
            status = as_text(at(params, "turn", "status"))
            self.changes.clear()
            await self._end_turn(app_server.ENDINGS.get(status, EndReason.ERROR))
        elif self._turn and (event := app_server.event_of(method, params)):
            self.host.emit(event)

    async def leave(self) -> None:
        try:
            await self._end_turn(EndReason.CANCELLED)
        finally:
            await self.session.close()

    async def _begin_turn(self, text: str) -> None:
        self._began.clear()
        self._ending, self._usage = asyncio.get_running_loop().create_future(), Usage()
        self._turn = asyncio.create_task(self.session.prompt(text.strip() or "[empty]"))
        self._turn.add_done_callback(lambda _: self._began.set())
        await self._began.wait()

    async def _end_turn(self, reason: EndReason) -> None:
        turn, self._turn = self._turn, None
        if turn is not None:
            if not self._ending.done():
                self._ending.set_result(reason)
            await turn

    def unenforceable(self, deny_rules: Sequence[str]) -> Sequence[str]:
        return ()

    async def start(self, host: AgentHost) -> None:
        self.host = host
        host.remember(agent_session_id=self._thread_id or None)

    async def prompt(self, prompt: Prompt) -> Outcome:
        self._began.set()
        reason = await self._ending
        return Outcome(reason=reason, usage=self._usage)

    async def models(self) -> Sequence[str]:
        return ()

    async def set_model(self, model: str) -> None:
        raise BadInput("The Codex client chooses the model. Change it there.")

    async def forget(self) -> None:
        """The context is the Codex client's."""

    async def close(self) -> None:
        """The process is the relay's."""
