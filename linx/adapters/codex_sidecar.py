"""The Codex sidecar: a relay between a Codex client and `codex app-server`.

`Relay` passes every line on at once, except a request for approval. That takes linx's approval
path, in which the client is the person who is asked. Each Codex thread is recorded as a Session,
whose agent is a `PassiveAgent`. The messages are read in `linx.protocols.codex`.
"""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Decider, Decision, Request, Verdict
from linx.domain.errors import BadInput, LinxError
from linx.domain.events import EndReason
from linx.domain.masking import Secrets
from linx.domain.turn import Turn
from linx.domain.usage import Usage
from linx.ports.acp import Disconnected, Transport
from linx.ports.agent import Agent, AgentCommand, AgentHost, Outcome, Prompt
from linx.ports.environment import Environment
from linx.ports.session import SessionOptions
from linx.presentation.payer import Payer
from linx.protocols import codex as app_server
from linx.protocols import jsonrpc as wire
from linx.protocols.jsonrpc import Json, as_object, as_text, at

DEFAULT_COMMAND = ("codex", "app-server")
# Traffic waits for the first thread, whose archive it then opens, but only this many lines.
_MAX_UNARCHIVED_LINES = 1000


class ObservedSession(Protocol):
    """What the sidecar needs of a Session."""

    async def start(self) -> None: ...

    async def prompt(self, text: str, /) -> Turn: ...

    async def approve(self, request: Request, /) -> Decision: ...

    async def close(self) -> None: ...


class SessionFactory(Protocol):
    """What the sidecar needs of the Sessions service."""

    async def check(self, options: SessionOptions, /) -> None: ...

    async def observe(self, options: SessionOptions, agent: Agent, /) -> ObservedSession: ...


class PassiveAgent:
    """The Agent of a Codex thread whose turns another client drives.

    It does nothing itself, and reports to its Session what the traffic shows.
    """

    credential: str = Payer.of("own")
    commands: Sequence[AgentCommand] = ()
    stderr_tail = ""

    def __init__(self, thread_id: str) -> None:
        self._thread_id = thread_id
        self.session: ObservedSession
        self.host: AgentHost
        self.changes: dict[str, Json] = {}
        self._turn: asyncio.Task[Turn] | None = None
        self._began = asyncio.Event()
        self._ending: asyncio.Future[EndReason]
        self._usage = Usage()

    async def on_message(self, method: str, params: Json) -> None:
        """Record a message from the server as an event, or as the start or end of a turn."""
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

    async def end_session(self) -> None:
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
        """Do nothing: the context is the Codex client's."""

    async def close(self) -> None:
        """Do nothing: the process is the relay's."""


@attrs.define
class _HeldRequest:
    """An approval request, with the client's answer once it comes."""

    line: str
    message: Json
    answer: "asyncio.Future[tuple[str, Verdict]]"
    shown: bool = False
    task: "asyncio.Task[None] | None" = None


@attrs.define(kw_only=True)
class Relay:
    """Passes lines between a Codex client and its server, records them, and decides approvals."""

    _client: Transport
    _env: Mapping[str, str]
    _sessions: SessionFactory
    _options: SessionOptions
    _secrets: Secrets
    _warn: Callable[[str], None]
    _server: Transport = attrs.field(init=False)
    _folders: dict[str, str] = attrs.field(factory=dict, init=False)
    _threads: dict[str, PassiveAgent] = attrs.field(factory=dict, init=False)
    _latest: PassiveAgent | None = attrs.field(default=None, init=False)
    _unarchived: list[tuple[str, str]] = attrs.field(factory=list, init=False)
    _held: dict[str, _HeldRequest] = attrs.field(factory=dict, init=False)
    # The ids of requests that the server has its answer to.
    _answered: set[str] = attrs.field(factory=set, init=False)

    async def run(
        self, command: Sequence[str], environment: Environment, on_stderr: Callable[[str], None]
    ) -> None:
        """Start the server in the Environment, and relay until either side goes away."""
        await self._sessions.check(self._options)
        argv, env = command or DEFAULT_COMMAND, environment.inherited_env(self._env)
        try:
            self._server = await environment.launch(
                argv, cwd=environment.workspace, env=env, on_stderr=on_stderr
            )
        except Disconnected as error:
            raise LinxError(
                f"{argv[0]} {error}. Install it with `npm install -g @openai/codex`, "
                "or give its command after --."
            ) from error
        up, down = (
            asyncio.create_task(self._relay_from_client()),
            asyncio.create_task(self._relay_from_server()),
        )
        try:
            await asyncio.wait([up, down], return_when=asyncio.FIRST_COMPLETED)
            if not up.done():
                raise LinxError(f"{argv[0]} {down.result()}. Its own output above may say why.")
            up.result()
        finally:
            up.cancel()
            await self._close(down)

    async def _close(self, down: "asyncio.Task[Disconnected]") -> None:
        # What the server still says as it leaves is passed on too.
        await self._server.close()
        await asyncio.wait([down])
        await cancel_and_wait(held.task for held in self._held.values() if held.task)
        if self._unarchived:
            await self._thread("")
        async with contextlib.AsyncExitStack() as stack:
            for thread in self._threads.values():
                stack.push_async_callback(thread.end_session)

    async def _relay_from_client(self) -> None:
        with contextlib.suppress(Disconnected):
            while True:
                for line in await self._client.receive():
                    self._from_client(line, wire.parse(line) or {})

    def _from_client(self, line: str, message: Json) -> None:
        self._archive("stdin", line)
        id = "" if "method" in message else repr(message.get("id"))
        if held := self._held.get(id):
            if held.shown and not held.answer.done():
                verdict = app_server.verdict_of(held.message["method"], message)
                held.answer.set_result((line, verdict))
        elif id not in self._answered:
            self._server.send(line)

    async def _relay_from_server(self) -> Disconnected:
        try:
            while True:
                for line in await self._server.receive():
                    await self._from_server(line)
        except Disconnected as ending:
            return ending

    async def _from_server(self, line: str) -> None:
        try:
            message = wire.parse(line) or {}
        except wire.BrokenMessage:
            message = {}
        method, params = as_text(message.get("method")), as_object(message.get("params"))
        if method in app_server.APPROVALS and "id" in message:
            return await self._hold(line, message)
        self._client.send(line)
        if method == "serverRequest/resolved":
            held = self._held.get(repr(params.get("requestId")))
            if held and held.task:
                held.task.cancel()
        try:
            await self._record(line, message, method, params)
        except LinxError as error:
            self._warn(f"The traffic goes on, but was not recorded. {error}")
        return None

    async def _record(self, line: str, message: Json, method: str, params: Json) -> None:
        thread = as_object(params.get("thread") or at(message, "result", "thread"))
        if folder := as_text(at(message, "result", "cwd") or thread.get("cwd")):
            self._folders[as_text(thread.get("id"))] = folder
        id = app_server.thread_of(params)
        if method == "turn/started" or len(self._unarchived) >= _MAX_UNARCHIVED_LINES:
            await self._thread(id)
        self._latest = self._threads.get(id, self._latest)
        # A secret can be split over deltas. Their text is archived masked, or in its whole item.
        if not method.lower().endswith("delta"):
            self._archive("stdout", line)
        if id in self._threads:
            await self._threads[id].on_message(method, params)

    async def _hold(self, line: str, message: Json) -> None:
        """Keep a request for approval from the client, and start deciding it."""
        held = _HeldRequest(line, message, asyncio.get_running_loop().create_future())
        self._held[repr(message["id"])] = held
        try:
            thread = await self._thread(app_server.thread_of(as_object(message.get("params"))))
        except LinxError as error:
            return self._refuse(held, error)
        self._archive("stdout", line)
        held.task = asyncio.create_task(self._decide(held, thread))
        return None

    async def _decide(self, held: _HeldRequest, thread: PassiveAgent) -> None:
        """Take a request down the approval path, and answer the server.

        If the client's own answer decided it, that line is passed on unchanged.
        """
        method, params = held.message["method"], as_object(held.message.get("params"))
        request = app_server.request_of(method, params, thread.changes, repr(held.message["id"]))
        try:
            decision = await thread.session.approve(request)
        except LinxError as error:
            return self._refuse(held, error)
        self._release(held)
        if held.answer.done() and not held.answer.cancelled():
            line, verdict = held.answer.result()
            if (decision.by, decision.verdict, decision.remote) == (Decider.PERSON, verdict, False):
                return self._server.send(line)
        return self._reply(held, decision)

    async def _ask_client(self, approval: Approval) -> Verdict:
        held = self._held[approval.request.tool_call_id]
        held.shown = True
        self._client.send(held.line)
        return (await held.answer)[1]

    def _refuse(self, held: _HeldRequest, error: LinxError) -> None:
        self._warn(f"A request was refused, as it could not be recorded. {error}")
        self._release(held)
        self._reply(held, None)

    def _release(self, held: _HeldRequest) -> None:
        """Mark a request as answered, so that a late answer from the client is dropped."""
        self._held.pop(id := repr(held.message["id"]), None)
        self._answered.add(id)

    def _reply(self, held: _HeldRequest, decision: Decision | None) -> None:
        params = as_object(held.message.get("params"))
        result = app_server.answer(held.message["method"], params, decision)
        self._server.send(line := wire.line_of(id=held.message["id"], result=result))
        self._archive("stdin", line)

    async def _thread(self, id: str) -> PassiveAgent:
        """Return the agent of a Codex thread, opening its Session on first use."""
        if id not in self._threads:
            options = attrs.evolve(
                self._options,
                backend="codex",
                cwd=self._folders.get(id, self._options.cwd),
                on_approval=self._ask_client,
                stall_timeout=0,
            )
            agent = PassiveAgent(id)
            agent.session = await self._sessions.observe(options, agent)
            await agent.session.start()
            self._threads[id] = agent
        self._latest = self._threads[id]
        while self._unarchived:
            self._latest.host.trace(*self._unarchived.pop(0))
        return self._latest

    def _archive(self, stream: str, line: str) -> None:
        for secret in app_server.secrets_in(line):
            self._secrets.add(secret)
        if self._latest is None:
            self._unarchived.append((stream, line))
        else:
            self._latest.host.trace(stream, line)
