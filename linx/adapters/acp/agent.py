"""The Agent that is a program speaking ACP."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import attrs

from linx._util.text import shortened
from linx.adapters.acp.client_handler import ClientHandler, LateOutput
from linx.adapters.acp.connection import AgentConnection
from linx.adapters.acp.programs import Programs
from linx.adapters.acp.session import AgentSession
from linx.domain.errors import AgentFailure, BadInput, FailureClass
from linx.domain.failures import reset_time
from linx.domain.providers import Connection
from linx.ports.acp import Disconnected, payer_of
from linx.ports.agent import AgentCommand, AgentHost, AgentOptions, Outcome, Prompt
from linx.ports.clock import Clock
from linx.ports.peer import RpcError
from linx.protocols.acp.outgoing import attachment_block, primer, text_block
from linx.protocols.acp.turn import ErrorReport, read_error
from linx.protocols.backends import BUILT_IN_BACKENDS, recognise
from linx.protocols.backends.backend import Backend, LaunchOptions
from linx.protocols.jsonrpc import Json

_LONGEST_CAUSE = 600
_MAY_RESET = (
    FailureClass.RATE_LIMIT,
    FailureClass.BILLING,
    FailureClass.SERVER,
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
    backend: Backend
    options: AgentOptions
    programs: Programs
    find_connection: Callable[[], Awaitable[Connection | None]]
    late_output: LateOutput
    clock: Clock
    _host: AgentHost | None = None
    _link: AgentConnection | None = None
    _session: AgentSession | None = None
    _connection: Connection | None = None
    _starting: asyncio.Lock = attrs.field(factory=asyncio.Lock)

    @property
    def credential(self) -> str:
        return payer_of(self._connection)

    @property
    def commands(self) -> Sequence[AgentCommand]:
        return self._session.listener.commands if self._session else ()

    @property
    def last_words(self) -> str:
        return self._link.last_words if self._link else ""

    def unenforceable(self, deny_rules: Sequence[str]) -> Sequence[str]:
        session, name = self._session, self.backend.name
        unasked = (session.backend if session else self.backend).unasked
        warnings = []
        for rule in deny_rules:
            doing = next((each.words for each in unasked if each.escapes(rule)), None)
            if session and not session.asks:
                doing = "is in the mode that your arguments chose, and may act"
            if doing:
                warnings.append(
                    f"The deny rule {rule} may not hold: {name} {doing} without asking."
                )
        return warnings

    async def start(self, host: AgentHost) -> None:
        self._host = host
        await self._running()

    async def prompt(self, prompt: Prompt) -> Outcome:
        session = await self._running()
        host, blocks = self._started_host, self._blocks(session, prompt)
        # A slash command is one only at the very start, so the record waits for the next message.
        is_command = any(f"{prompt.text} ".startswith(f"/{each.name} ") for each in self.commands)
        context = primer(host.record.system, host.history) if session.is_blank else ""
        if not context:
            self._settle(session)
        elif not is_command:
            blocks.insert(0, text_block(context))
        async with self._typed_failures():
            ending = await session.take_turn(blocks, prompt.meta)
        if isinstance(ending, ErrorReport):
            raise self._failure(f"failed: {self._cause(ending)}", ending)
        # Only now: after a failure or a cancel, some agents drop the message that told them.
        if not is_command:
            self._settle(session)
        return ending

    async def models(self) -> Sequence[str]:
        return (await self._running()).listener.model.choices

    async def set_model(self, model: str) -> None:
        session, model = await self._running(), self._model_id(model)
        offer = session.listener.model
        # A gateway's models are in no agent's list, and some agents take those only at launch.
        by_launch = self.backend.model_at_launch and (self._connection or not offer.offered)
        if by_launch and self._listed_as(model) not in offer.choices:
            await self.close()
        else:
            async with self._typed_failures():
                await self._switch(session, model)
        self._started_host.remember(model=model)

    async def forget(self) -> None:
        if self._host is not None:
            self._host.remember(agent_session_id=None)
        await self.close()

    async def close(self) -> None:
        if self._link is not None:
            await self._link.close()
        if self._session is not None:
            self._session.listener.report_late_text()

    @property
    def _started_host(self) -> AgentHost:
        assert self._host is not None, "start comes first"
        return self._host

    def _settle(self, session: AgentSession) -> None:
        """The agent's session holds the whole conversation, so it is the one to resume."""
        if session.is_blank:
            session.is_blank = False
            self._started_host.remember(agent_session_id=session.id)

    def _blocks(self, session: AgentSession, prompt: Prompt) -> list[Json]:
        takes, name = session.link.capabilities, self.backend.name
        files = [attachment_block(each, takes, name) for each in prompt.attachments]
        return [*files, text_block(prompt.text)] if prompt.text else files

    async def _running(self) -> AgentSession:
        async with self._starting:
            if self._session is None or not self._session.link.connected:
                await self.close()
                try:
                    async with self._typed_failures():
                        self._session = await self._open()
                except BaseException:
                    await self.close()
                    raise
            return self._session

    async def _open(self) -> AgentSession:
        host = self._started_host
        record = host.record
        connection = self._connection = await self.find_connection()
        model = self._model_id(record.model or (connection and connection.model) or "") or None
        program = self.programs.program(
            self.backend, self.options, record.workspace, record.agent_args, connection, model
        )
        host.remember(command=program.argv, model=model)
        listener = ClientHandler(host, self.late_output)
        link = self._link = self.programs.link(host.trace)
        await link.open(self.programs.launcher, program, listener.requests, listener.notifications)
        kind = self._kind(link.agent_name)
        launched_as_such = kind.name == self.backend.name
        if advice := kind.outdated(link.agent_name, link.agent_version):
            listener.warn(advice)
        if program.asking_mode and not kind.asking_modes:
            kind = attrs.evolve(kind, asking_modes=(program.asking_mode,))
        own_arguments = [*self.backend.commands[0][1:], *record.agent_args]
        session = AgentSession(
            backend=kind,
            wishes=LaunchOptions(connection=connection, model=model)
            if launched_as_such
            else LaunchOptions(),
            link=link,
            listener=listener,
            chosen_mode=kind.chosen_mode(own_arguments),
            must_ask=self.options.must_ask,
        )
        await session.open(record.workspace, self.options.mcp_servers, record.agent_session_id)
        if model and self._listed_as(model) != listener.model.current:
            await self._choose_model(session, model)
        return session

    def _kind(self, agent_name: str) -> Backend:
        """Return the backend whose quirks apply: a configured agent may be a built-in one."""
        known = None if self.backend.name in BUILT_IN_BACKENDS else recognise(agent_name)
        if known is None or not known.asking_modes:
            return self.backend
        return attrs.evolve(known, auth_method=self.backend.auth_method)

    async def _choose_model(self, session: AgentSession, model: str) -> None:
        offer = session.listener.model
        ignored = session.link.agent_name in self.backend.ignore_launch_model
        if self.backend.model_at_launch and not ignored:
            # A resumed session may have brought its earlier model along.
            if not session.is_blank and self._listed_as(model) in offer.choices:
                await self._switch(session, model)
        elif offer.offered:
            await self._switch(session, model)
        else:
            session.listener.warn(
                f"{self.backend.name} offers no choice of model, so it uses its own, not {model}."
            )
            self._started_host.remember(model=None)

    async def _switch(self, session: AgentSession, model: str) -> None:
        offer, name = session.listener.model, self.backend.name
        if not offer.offered:
            raise BadInput(
                f"{name} offers no choice of model. Set one in the agent's own settings."
            )
        try:
            await session.set(offer, self._listed_as(model))
        except RpcError as error:
            listed = ", ".join(offer.choices[:20])
            raise BadInput(f"{name} refused {model} ({error}). Pick one of: {listed}.") from error

    def _model_id(self, model: str) -> str:
        """`PROVIDER/ID` names a model for a chat, and is what people type here too."""
        return model.removeprefix(f"{self._connection.provider}/") if self._connection else model

    def _listed_as(self, model: str) -> str:
        """Return the agent's own name for a model."""
        if self._connection and self.backend.models_have_provider:
            return f"{self._connection.provider}/{model}"
        return model

    @contextlib.asynccontextmanager
    async def _typed_failures(self) -> AsyncIterator[None]:
        try:
            yield
        except RpcError as error:
            report = read_error(self.backend, error.code, str(error), error.data)
            raise self._failure(
                f"failed: {self._cause(report)}", report, self.last_words
            ) from error
        except Disconnected as error:
            assert self._link is not None
            await self._link.close()
            raise self._failure(str(error), self._link.report(error), self.last_words) from error

    def _cause(self, report: ErrorReport) -> str:
        words = " ".join(self.programs.secrets.mask(report.words).split())
        return shortened(words, _LONGEST_CAUSE)

    def _failure(self, what: str, report: ErrorReport, stderr: str = "") -> AgentFailure:
        name, kind = self.backend.name, report.failure_class
        provider = self._connection.provider if self._connection else self.backend.provider
        connect = f"linx ai connect {provider or f'PROVIDER --backend {name}'}"
        step = _NEXT_STEPS.get(kind, "Try again: what was done is kept.").format(connect=connect)
        if kind is FailureClass.ENVIRONMENT:
            step = check_its_command(self.backend)
        methods = self._link.auth_methods if self._link else []
        if kind is FailureClass.AUTH and methods and name not in BUILT_IN_BACKENDS:
            step += (
                f" If it is signed in, set auth_method under [backends.{name}] in config.toml "
                f"to one of: {', '.join(methods)}."
            )
        message = f"{name} {what.rstrip('.')}. {step}"
        if stderr:
            message += f"\nIts last output: {stderr}"
        resets_at = None
        if kind in _MAY_RESET:
            resets_at = reset_time(report.details or report.words, self.clock.now())
        return AgentFailure(message, kind, resets_at=resets_at)


def check_its_command(backend: Backend) -> str:
    """Return the next step for an agent that cannot run."""
    node = f", with Node.js {backend.needs_node} or later" if backend.needs_node else ""
    return f"Check that its command runs by itself{node}."
