"""The Agent that is a program speaking ACP."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from linx._util.text import shortened
from linx.adapters.acp.client_handler import ClientHandler, LateOutput
from linx.adapters.acp.connection import AgentConnection
from linx.adapters.acp.programs import Programs, read_settings
from linx.adapters.acp.session import AgentSession
from linx.adapters.acp.steering import takes_steers
from linx.domain.approval import Mode
from linx.domain.errors import AgentFailure, BadInput, FailureClass
from linx.domain.events import EndReason
from linx.domain.failures import reset_time
from linx.domain.providers import Connection
from linx.domain.sandbox import briefing
from linx.domain.session import SessionRecord
from linx.ports.acp import Disconnected, payer_of
from linx.ports.agent import (
    PLAN_NOTE,
    AgentCommand,
    AgentHost,
    AgentOptions,
    Outcome,
    Prompt,
    Steer,
    compacted_note,
)
from linx.ports.clock import Clock
from linx.ports.peer import RpcError
from linx.protocols.acp.session import (
    attachment_block,
    initial_context,
    summary_request,
    text_block,
)
from linx.protocols.acp.turn import ErrorReport, read_error
from linx.protocols.backends import BUILT_IN_BACKENDS, recognise
from linx.protocols.backends.backend import Backend, LaunchOptions, takes_at_launch
from linx.protocols.jsonrpc import Json

if TYPE_CHECKING:
    from linx.adapters.acp.sandbox_access import SandboxAccessBuilder
    from linx.ports.environment import Environment

_MAX_CAUSE = 600
# In the record's notes: the agent's own session that has been told of the sandbox.
_BRIEFED = "toldOfSandbox"
_MAY_RESET = (
    FailureClass.RATE_LIMIT,
    FailureClass.BILLING,
    FailureClass.SERVER,
    FailureClass.UNKNOWN,
)
_MAY_BE_THE_SANDBOX = (
    FailureClass.AUTH,
    FailureClass.ENVIRONMENT,
    FailureClass.NETWORK,
    FailureClass.UNKNOWN,
)
_NEXT_STEPS = {
    FailureClass.BILLING: "Add credit, or connect another key with `{connect}`.",
    FailureClass.AUTH: "Store a working key with `{connect}`, or sign in with the agent's own CLI.",
    FailureClass.RATE_LIMIT: "Wait for the limit to end, then try again.",
    FailureClass.NETWORK: "Check the connection and the base URL, then try again.",
    FailureClass.INVALID_REQUEST: "Check the model's name, or start a new Session.",
}


@attrs.define(kw_only=True)
class AcpAgent:
    """Runs a backend's process for one Session, and starts it again when it has gone."""

    backend: Backend
    options: AgentOptions
    programs: Programs
    find_connection: Callable[[], Awaitable[Connection | None]]
    late_output: LateOutput
    clock: Clock
    _host: AgentHost | None = None
    _connection: AgentConnection | None = None
    _session: AgentSession | None = None
    # The provider in the Pod that pays, or None for the agent's own sign-in.
    _provider: Connection | None = None
    # Only in a sandbox, which is a new one if another agent has been tried meanwhile.
    _sandbox: "Environment | None" = None
    _sandbox_access: "SandboxAccessBuilder | None" = None
    # The MCP servers that it was given at launch, about each of whose calls it asks.
    _asks_about: Sequence[str] = ()
    _starting: asyncio.Lock = attrs.field(factory=asyncio.Lock)

    @property
    def credential(self) -> str:
        return payer_of(self._provider)

    @property
    def commands(self) -> Sequence[AgentCommand]:
        return self._session.handler.commands if self._session else ()

    @property
    def stderr_tail(self) -> str:
        return self._connection.stderr_tail if self._connection else ""

    def unenforceable(self, deny_rules: Sequence[str]) -> Sequence[str]:
        session, name = self._session, self.backend.name
        unasked = (session.backend if session else self.backend).unasked
        warnings = []
        for rule in deny_rules:
            doing = next((each.description for each in unasked if each.escapes(rule)), None)
            kind, _, glob = (piece.strip() for piece in rule.partition(":"))
            if kind.lower() == "tool" and glob.partition("/")[0] in self._asks_about:
                doing = None
            if session and not session.asks:
                doing = "is in the mode that your arguments chose, and may act"
            if doing:
                warnings.append(
                    f"The deny rule {rule} may not hold: {name} {doing} without asking."
                )
        return warnings

    async def start(self, host: AgentHost) -> None:
        self._host = host
        if host.environment.policy.sandbox and host.environment is not self._sandbox:
            from linx.adapters.acp.sandbox_access import SandboxAccessBuilder

            self._sandbox = host.environment
            self._sandbox_access = SandboxAccessBuilder(
                self.backend, self.options, self.programs, self._sandbox
            )
        await self._running_session()
        if self.options.effort_was_named:
            await self.check_settings(host.record)
            self.options = attrs.evolve(self.options, effort_was_named=False)

    async def prompt(self, prompt: Prompt) -> Outcome:
        session = await self._running_session()
        await self._apply_settings(session)
        if prompt.compaction is not None:
            return await self._compact(session, prompt)
        return await self._run_turn(session, prompt)

    def steers_mid_turn(self) -> bool:
        return self._session is not None and takes_steers(self._session.connection)

    async def efforts(self) -> Sequence[str]:
        return (await self._running_session()).handler.thought_level.choices

    async def check_settings(self, record: SessionRecord) -> None:
        session = await self._running_session()
        if problem := self._mode_problem(session, record) or self._effort_problem(session, record):
            raise BadInput(problem)

    def _mode_problem(self, session: AgentSession, record: SessionRecord) -> str | None:
        if record.mode is not Mode.PLAN or session.asks:
            return None
        return (
            f"The arguments of {self.backend.name} put it in a mode that does not ask, so linx "
            "cannot keep it to reading. Leave them out, or use the mode ask."
        )

    def _effort_problem(self, session: AgentSession, record: SessionRecord) -> str | None:
        effort, levels = record.options.get("effort"), session.handler.thought_level.choices
        if not effort or effort in levels:
            return None
        name = self.backend.name
        if levels:
            return f"{name} has no effort `{effort}`. Pick one of: {', '.join(levels)}."
        return (
            f"{name} offers no choice of effort with {record.model or 'its model'}. Leave it out, "
            "or set it in the agent's own settings."
        )

    async def _apply_settings(self, session: AgentSession) -> None:
        """Give the agent the record's mode and effort, which may change between any two turns."""
        record = self._started_host.record
        if problem := self._mode_problem(session, record):
            raise BadInput(problem)
        if problem := self._effort_problem(session, record):
            session.handler.warn(problem)
        async with self._as_agent_failure():
            await session.set_planning(record.mode is Mode.PLAN)
            await session.set_effort(record.options.get("effort"))

    async def _compact(self, session: AgentSession, prompt: Prompt) -> Outcome:
        """Use the agent's own `/compact`, or else begin a new session from a summary by it."""
        host = self._started_host
        before = host.record.context
        is_own = any(each.name == "compact" for each in self.commands)
        if is_own and not (session.is_blank and host.history):
            own = attrs.evolve(prompt, text=f"/compact {prompt.compaction}".strip())
            outcome = await self._run_turn(session, own)
            # If it says anything, that is the result, and may be that it could not.
            if outcome.reason is EndReason.END_TURN and not session.handler.has_answered:
                host.emit(compacted_note(before, host.record.context))
            return outcome
        asking = attrs.evolve(prompt, text=summary_request(prompt.compaction or ""))
        outcome = await self._run_turn(session, asking, steered=False)
        if outcome.reason is EndReason.END_TURN and session.handler.has_answered:
            host.remember(notes={**host.record.notes, "primerFrom": host.turn_id}, context=None)
            await self.forget()
            host.emit(compacted_note(None, None))
        else:
            session.handler.warn(f"{self.backend.name} gave no summary, so nothing was compacted.")
        return outcome

    async def _run_turn(
        self, session: AgentSession, prompt: Prompt, *, steered: bool = True
    ) -> Outcome:
        host, blocks = self._started_host, self._blocks(session, prompt)
        # A slash command is one only at the very start, so the record waits for the next message.
        is_command = any(f"{prompt.text} ".startswith(f"/{each.name} ") for each in self.commands)
        if host.record.mode is Mode.PLAN and not is_command:
            blocks.insert(0, text_block(PLAN_NOTE))
        context = initial_context(host.record, host.history) if session.is_blank else ""
        if not context:
            self._mark_resumable(session)
        elif not is_command:
            blocks.insert(0, text_block(context))
        is_briefed = not self._sandbox_access or host.record.notes.get(_BRIEFED) == session.id
        if not (is_briefed or is_command):
            blocks.insert(0, text_block(briefing(host.environment.policy)))
        async with self._as_agent_failure():
            steers = host.steers if steered else None
            ending = await session.run_turn(
                blocks, prompt.meta, steers, partial(self._blocks, session)
            )
        if isinstance(ending, ErrorReport):
            raise self._failure(f"failed: {self._cause(ending)}", ending)
        # Only now: after a failure or a cancel, some agents drop the message that told them.
        # So does Claude if the prompt is a command that it takes without listing it, such as /cost.
        if not prompt.is_command:
            self._mark_resumable(session)
            if not is_briefed:
                host.remember(notes={**host.record.notes, _BRIEFED: session.id})
        return ending

    async def models(self) -> Sequence[str]:
        return (await self._running_session()).handler.model.choices

    async def set_model(self, model: str) -> None:
        session, model = await self._running_session(), self._model_id(model)
        offer = session.handler.model
        # A gateway's models are in no agent's list, and some agents take those only at launch.
        by_launch = self.backend.model_at_launch and (self._provider or not offer.offered)
        if by_launch and self._agent_model_name(model) not in offer.choices:
            await self.close()
        else:
            async with self._as_agent_failure():
                await self._switch(session, model)
        self._started_host.remember(model=model)

    async def forget(self) -> None:
        if self._host is not None:
            self._host.remember(agent_session_id=None)
        await self.close()

    async def close(self) -> None:
        if self._connection is not None:
            await self._connection.close()
        if self._session is not None:
            self._session.handler.report_late_text()

    @property
    def _started_host(self) -> AgentHost:
        assert self._host is not None, "start comes first"
        return self._host

    def _mark_resumable(self, session: AgentSession) -> None:
        """Record the agent's session as the one to resume, once it holds the conversation."""
        if session.is_blank:
            session.is_blank = False
            self._started_host.remember(agent_session_id=session.id)

    def _blocks(self, session: AgentSession, prompt: Prompt | Steer) -> list[Json]:
        takes, name = session.connection.capabilities, self.backend.name
        files = [attachment_block(each, takes, name) for each in prompt.attachments]
        return [*files, text_block(prompt.text)] if prompt.text else files

    async def _running_session(self) -> AgentSession:
        """Return the agent's session, first starting the process if none is running."""
        async with self._starting:
            if self._session is None or not self._session.connection.connected:
                await self.close()
                try:
                    async with self._as_agent_failure():
                        self._session = await self._open()
                except BaseException:
                    await self.close()
                    raise
            return self._session

    async def _open(self) -> AgentSession:
        """Find out who pays, and start the agent with their key."""
        provider = self._provider = await self.find_connection()
        if self._sandbox_access is None:
            return await self._launch(provider)
        async with self._sandbox_access.startup_lock(signs_in=provider is None):
            return await self._launch(provider)

    async def _launch(self, provider: Connection | None) -> AgentSession:
        """Start the process, open its session and set the model."""
        host = self._started_host
        record, environment = host.record, host.environment
        model = self._model_id(record.model or (provider and provider.model) or "") or None
        proxied = provider and await environment.proxied_connection(provider)
        mcp = self.options.mcp
        servers = await mcp.for_backend(host) if mcp else self.options.mcp_servers
        # These hold whatever kind of agent it turns out to be.
        basics = LaunchOptions(
            cwd=environment.workspace,
            read_file=read_settings,
            mcp_servers=servers,
            mcp_files=_mcp_files(environment.workspace, environment.policy.folder),
        )
        launch_options = attrs.evolve(
            basics,
            connection=proxied,
            provider_url=provider.base_url if provider else None,
            model=model,
        )
        grant_access = self._sandbox_access.grant_access if self._sandbox_access else None
        program = self.programs.program(
            self.backend, self.options, launch_options, record.agent_args, grant_access
        )
        host.remember(command=program.argv, model=model)
        handler = ClientHandler(host, self.late_output)
        if mcp is not None:
            handler.is_approved_on_call = mcp.approves_itself
        if self._sandbox_access:
            self._sandbox_access.ignore_startup_hosts(
                lambda: handler.turn.calls_that_may_connect if handler.turn else []
            )
        connection = self._connection = self.programs.new_connection(host.trace)
        await connection.open(environment, program, handler.requests, handler.notifications)
        backend = self._effective_backend(connection.agent_name)
        launched_as_such = backend.name == self.backend.name
        if advice := backend.outdated(connection.agent_name, connection.agent_version):
            handler.warn(advice)
        if program.asking_mode and not backend.asking_modes:
            backend = attrs.evolve(backend, asking_modes=(program.asking_mode,))
        if servers and (why := backend.ignores_mcp(attrs.evolve(basics, env=program.env))):
            handler.warn(why)
        backend = attrs.evolve(backend, mcp_servers=tuple(servers))
        has_them = connection.agent_name in self.backend.mcp_at_launch
        self._asks_about = [
            n for n, each in servers.items() if has_them and takes_at_launch(n, each)
        ]
        own_arguments = [*self.backend.commands[0][1:], *record.agent_args]
        session = AgentSession(
            backend=backend,
            launch_options=launch_options if launched_as_such else basics,
            connection=connection,
            handler=handler,
            chosen_mode=backend.chosen_mode(own_arguments),
            must_ask=self.options.must_ask,
        )
        others = {name: each for name, each in servers.items() if name not in self._asks_about}
        await session.open(environment.workspace, others, record.agent_session_id)
        if model and self._agent_model_name(model) != handler.model.current:
            await self._choose_model(session, model)
        return session

    def _effective_backend(self, agent_name: str) -> Backend:
        """Return the backend whose quirks apply: a configured agent may be a built-in one."""
        known = None if self.backend.name in BUILT_IN_BACKENDS else recognise(agent_name)
        if known is None or not known.asking_modes:
            return self.backend
        return attrs.evolve(known, auth_method=self.backend.auth_method)

    async def _choose_model(self, session: AgentSession, model: str) -> None:
        """Switch a session that has just opened to the model, unless the launch did that."""
        offer = session.handler.model
        ignored = session.connection.agent_name in self.backend.ignore_launch_model
        if self.backend.model_at_launch and not ignored:
            # A resumed session may have brought its earlier model along.
            if not session.is_blank and self._agent_model_name(model) in offer.choices:
                await self._switch(session, model)
        elif offer.offered:
            await self._switch(session, model)
        else:
            session.handler.warn(
                f"{self.backend.name} offers no choice of model, so it uses its own, not {model}."
            )
            self._started_host.remember(model=None)

    async def _switch(self, session: AgentSession, model: str) -> None:
        offer, name = session.handler.model, self.backend.name
        if not offer.offered:
            raise BadInput(
                f"{name} offers no choice of model. Set one in the agent's own settings."
            )
        try:
            await session.set(offer, self._agent_model_name(model))
        except RpcError as error:
            listed = ", ".join(offer.choices[:20])
            raise BadInput(f"{name} refused {model} ({error}). Pick one of: {listed}.") from error

    def _model_id(self, model: str) -> str:
        """Return the model without a `PROVIDER/` prefix, which people type as for a chat."""
        return model.removeprefix(f"{self._provider.provider}/") if self._provider else model

    def _agent_model_name(self, model: str) -> str:
        """Return the agent's own name for a model."""
        if self._provider and self.backend.models_have_provider:
            return f"{self._provider.provider}/{model}"
        return model

    @contextlib.asynccontextmanager
    async def _as_agent_failure(self) -> AsyncIterator[None]:
        """Raise an error reply or a lost connection as an AgentFailure."""
        try:
            yield
        except RpcError as error:
            report = read_error(self.backend, error.code, str(error), error.data)
            raise self._failure(
                f"failed: {self._cause(report)}", report, self.stderr_tail
            ) from error
        except Disconnected as error:
            assert self._connection is not None
            await self._connection.close()
            raise self._failure(
                str(error), self._connection.error_report(error), self.stderr_tail
            ) from error

    def _cause(self, report: ErrorReport) -> str:
        text = " ".join(self.programs.secrets.mask(report.message).split())
        return shortened(text, _MAX_CAUSE)

    def _failure(self, what: str, report: ErrorReport, stderr: str = "") -> AgentFailure:
        """Build the error for the user, with its class, next step and any reset time."""
        name, kind = self.backend.name, report.failure_class
        provider = self._provider.provider if self._provider else self.backend.provider
        connect = f"linx ai connect {provider or f'PROVIDER --backend {name}'}"
        step = _NEXT_STEPS.get(kind, "Try again: what was done is kept.").format(connect=connect)
        if kind is FailureClass.ENVIRONMENT:
            step = cannot_run_advice(self.backend)
        methods = self._connection.auth_methods if self._connection else []
        if kind is FailureClass.AUTH and methods and name not in BUILT_IN_BACKENDS:
            step += (
                f" If it is signed in, set auth_method under [backends.{name}] in config.toml "
                f"to one of: {', '.join(methods)}."
            )
        if self._sandbox_access and kind in _MAY_BE_THE_SANDBOX:
            step = " ".join([step, *self._sandbox_access.advice(f"{report.message}\n{stderr}")])
        message = f"{name} {what.rstrip('.')}. {step}"
        if stderr:
            message += f"\nIts last output: {stderr}"
        resets_at = None
        if kind in _MAY_RESET:
            resets_at = reset_time(report.details or report.message, self.clock.now())
        return AgentFailure(message, kind, resets_at=resets_at)


def _mcp_files(*folders: str) -> tuple[str, ...]:
    places = {each for folder in folders for each in (Path(folder), *Path(folder).parents)}
    return tuple(filter(None, (read_settings(f"{each}/.mcp.json") for each in sorted(places))))


def cannot_run_advice(backend: Backend) -> str:
    """Return the next step for an agent that cannot run."""
    node = f", with Node.js {backend.needs_node} or later" if backend.needs_node else ""
    return f"Check that its command runs by itself{node}."
