"""An agent's own session: opening or resuming it, its mode and model, and one turn in it."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import attrs

from linx.adapters.acp.client_handler import ClientHandler
from linx.adapters.acp.connection import AgentConnection
from linx.adapters.acp.steering import SteerSender, takes_steers
from linx.domain.config import McpServer
from linx.domain.errors import BadInput
from linx.domain.events import EndReason
from linx.ports.acp import Disconnected
from linx.ports.agent import Outcome, Steer, Steers
from linx.ports.peer import RpcError
from linx.protocols.acp.session import (
    Setting,
    mcp_server,
    read_effort,
    read_mode,
    read_model,
)
from linx.protocols.acp.turn import ErrorReport
from linx.protocols.backends import BUILT_IN_BACKENDS
from linx.protocols.backends.backend import Backend, LaunchOptions
from linx.protocols.jsonrpc import AUTH_REQUIRED, Json, as_object, as_text, at

# Agents answer a cancel within a second. One that does not is ended.
STOPPING_SECONDS = 5


@attrs.define(kw_only=True)
class AgentSession:
    """One session inside a running agent."""

    backend: Backend
    # The provider and the model that the agent was started with.
    launch_options: LaunchOptions
    connection: AgentConnection
    handler: ClientHandler
    # What the user's arguments say about the mode, as `Backend.chosen_mode` gives it.
    chosen_mode: str | None
    must_ask: bool
    # It knows nothing yet of the conversation so far.
    is_blank: bool = True
    _authenticated: bool = False
    _was_put_in_plan_mode: bool = False
    # The effort that it had before linx chose one.
    _own_effort: str | None = None

    @property
    def id(self) -> str:
        return self.handler.session_id or ""

    @property
    def asks(self) -> bool:
        """Whether the agent asks before it acts, as far as linx can tell."""
        mode = self.handler.mode
        return self.chosen_mode is None or mode.current in self.backend.asking_modes

    async def open(self, cwd: str, servers: Mapping[str, McpServer], known: str | None) -> None:
        """Take up the agent's session with the `known` id if it can, and else begin one."""
        if self.backend.auth_method:
            await self._authenticate(self.backend.auth_method)
        params: Json = {"cwd": cwd, "mcpServers": self._servers(servers)}
        is_to_ask = self.chosen_mode in (None, *self.backend.asking_modes)
        if meta := self.backend.session_meta(self.launch_options, is_to_ask):
            params["_meta"] = meta
        opened = await self._resume({"sessionId": known, **params}) if known else None
        self.is_blank = opened is None
        if opened is None:
            opened = await self._call_signed_in("session/new", params)
            if not (known := as_text(opened.get("sessionId"))):
                raise Disconnected("gave its session no id")
        self.handler.session_id = known
        self.handler.mode, self.handler.model = read_mode(opened), read_model(opened)
        self.handler.thought_level = read_effort(opened)
        await self._choose_mode()
        if self.must_ask and not self.asks:
            raise BadInput(
                f"The arguments of {self.backend.name} put it in a mode that does not ask, and "
                "a worker must. Take them out of its command in config.toml."
            )

    async def set(self, setting: Setting, value: str) -> None:
        """Change the session's mode, model or effort."""
        method, params = setting.change(value)
        result = await self.connection.call(method, {"sessionId": self.id, **params})
        setattr(self.handler, setting.category, attrs.evolve(setting, current=value))
        self.handler.update_settings(result)

    async def set_planning(self, planning: bool) -> None:
        """Enter the agent's own plan mode, if it has one, or leave it if linx had entered it."""
        mode, own = self.handler.mode, self.backend.plan_mode
        if own is None or own not in mode.choices:
            return
        if planning and mode.current != own:
            await self.set(mode, own)
        elif not planning and mode.current == own and self._was_put_in_plan_mode:
            await self.set(mode, self.backend.asking_modes[0])
        self._was_put_in_plan_mode = planning

    async def set_effort(self, effort: str | None) -> None:
        """Set an effort that the agent offers, or with None go back to its own."""
        offer, wanted = self.handler.thought_level, effort or self._own_effort
        if wanted and wanted in offer.choices and wanted != offer.current:
            self._own_effort = self._own_effort or offer.current
            await self.set(offer, wanted)

    async def run_turn(
        self,
        blocks: list[Json],
        meta: Mapping[str, Any] | None,
        steers: Steers | None,
        blocks_of: Callable[[Steer], list[Json]],
    ) -> Outcome | ErrorReport:
        """Send a prompt, and return how the turn ended. Cancelling this stops the turn.

        `steers` are sent on as they come, if the agent takes any.
        """
        if self.chosen_mode is None:
            await self._ensure_asking_mode()
        handler, params = self.handler, {"sessionId": self.id, "prompt": blocks}
        self.connection.begin_turn()
        reply = self.connection.request(
            "session/prompt", params | ({"_meta": dict(meta)} if meta else {})
        )
        turn = handler.begin_turn(self.backend, asks=self.asks)
        ending: EndReason | ErrorReport = EndReason.CANCELLED
        result: Json = {}
        sender = None
        if steers is not None and takes_steers(self.connection):
            sender = SteerSender(
                connection=self.connection,
                session_id=self.id,
                steers=steers,
                blocks=blocks_of,
                warn=handler.warn,
                end_message=turn.end_message,
                must_wait=lambda: self.backend.defers_steers_while_asking and handler.is_asking,
            )
            handler.before_update = sender.before_update
        try:
            await self._wait_while_steering(reply, sender)
            result = as_object(reply.result())
            await handler.wait_for_late_output()
            ending = turn.ending(result)
            was_cut = isinstance(ending, ErrorReport) or result.get("stopReason") == "cancelled"
            if sender and not was_cut:
                await sender.finish()
        except RpcError as error:
            ending = turn.error(error.code, str(error), error.data)
        except asyncio.CancelledError:
            if sender and not turn.has_open_call:
                sender.before_stop(taken_at_once=self.backend.takes_steers_silently)
            await self._stop(reply)
            raise
        finally:
            handler.before_update = None
            handler.end_turn()
            if ending is not EndReason.END_TURN:
                turn.abandon()
            assert self.connection.peer is not None
            await self.connection.peer.cancel_answers()
        usage = handler.turn_usage(result, self.backend)
        if not isinstance(ending, ErrorReport):
            return Outcome(reason=ending, usage=usage)
        if usage.total or usage.cost:
            # The requests before the one that failed are paid for.
            handler.count_usage(usage)
        return ending

    async def _wait_while_steering(
        self, reply: asyncio.Future[Any], sender: SteerSender | None
    ) -> None:
        sending = sender and asyncio.create_task(sender.run())
        try:
            await asyncio.wait([reply])
        finally:
            if sending:
                sending.cancel()

    async def _stop(self, reply: asyncio.Future[Any]) -> None:
        """Cancel the turn, and end the process if it does not answer in time."""
        assert self.connection.peer is not None
        self.handler.stopping = True
        try:
            self.connection.peer.notify("session/cancel", {"sessionId": self.id})
            await self.connection.peer.cancel_answers()
            await asyncio.wait([reply], timeout=STOPPING_SECONDS)
        finally:
            if reply.cancel():
                self.handler.warn("The agent would not stop, so its process was ended.")
                await self.connection.close()
            elif reply.exception() is None:
                # Nobody waits for a stopped turn's result, but its tokens were used.
                usage = self.handler.turn_usage(as_object(reply.result()), self.backend)
                self.handler.count_usage(usage)

    async def _call_signed_in(self, method: str, params: Json) -> Json:
        """Call a method of the agent.

        If one that is not built in demands a sign-in and has one way to do that, authenticate once
        and call again.
        """
        try:
            return await self.connection.call(method, params)
        except RpcError as error:
            methods = self.connection.auth_methods
            # The built-in ones need no such call, and Codex would write the key to a file.
            may_try = len(methods) == 1 and self.backend.name not in BUILT_IN_BACKENDS
            if error.code != AUTH_REQUIRED or self._authenticated or not may_try:
                raise
        await self._authenticate(methods[0])
        return await self.connection.call(method, params)

    async def _authenticate(self, method: str) -> None:
        if method not in (offered := self.connection.auth_methods):
            step = f"to one of: {', '.join(offered)}" if offered else "only for one that has any"
            raise BadInput(
                f"This agent has no sign-in method {method!r}. In config.toml, set auth_method "
                f"{step}."
            )
        self._authenticated = True
        await self.connection.call("authenticate", {"methodId": method})

    async def _resume(self, params: Json) -> Json | None:
        """Resume or load the agent's session, and return the result, or None if neither works."""
        offers = self.connection.capabilities
        ways = {
            "session/resume": at(offers, "sessionCapabilities", "resume") is not None,
            "session/load": offers.get("loadSession") is True,
        }
        refusal = None
        for method in (way for way, offered in ways.items() if offered):
            self.connection.replaying = True
            try:
                return await self._call_signed_in(method, params)
            except RpcError as error:
                refusal = error
            finally:
                self.connection.replaying = False
        if refusal is not None:
            self.handler.warn(
                f"The agent could not resume its own session ({refusal}), "
                "so it is told the conversation from linx's record."
            )
        return None

    def _servers(self, servers: Mapping[str, McpServer]) -> list[Json]:
        usable = []
        for name, server in servers.items():
            if (entry := mcp_server(name, server, self.connection.capabilities)) is not None:
                usable.append(entry)
            else:
                self.handler.warn(
                    f"The MCP server {name} is left out: this agent cannot use {server.transport}."
                )
        return usable

    async def _choose_mode(self) -> None:
        """Set the mode that the user's arguments name, and else one in which the agent asks."""
        mode = self.handler.mode
        if self.chosen_mode in mode.choices:
            await self.set(mode, self.chosen_mode)
        elif self.chosen_mode is None or mode.current == self.backend.fallback_mode:
            self.chosen_mode = None
            await self._ensure_asking_mode()

    async def _ensure_asking_mode(self) -> None:
        """Put the agent in a mode where it asks. If that fails, warn, or raise for a worker.

        This runs before every turn too, since an agent may change its own mode.
        """
        mode, asking = self.handler.mode, self.backend.asking_modes
        if not mode.offered or mode.current in asking:
            return
        if wanted := next((each for each in asking if each in mode.choices), None):
            await self.set(mode, wanted)
        if (current := self.handler.mode.current) in asking:
            return
        cause = (
            f"This agent did not take the mode {wanted}."
            if wanted
            else f"linx knows none of this agent's modes ({', '.join(mode.choices)})."
        )
        if self.must_ask:
            raise BadInput(
                f"{cause} A worker must ask, so name a mode in which it does: "
                f'asking_modes = ["MODE"] under [backends.{self.backend.name}] in config.toml.'
            )
        self.handler.warn(f"{cause} It stays in {current}, where it may act without asking.")
