"""The package's entry point, through which the Backends service finds and runs agents."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from linx.adapters.acp.agent import AcpAgent, cannot_run_advice
from linx.adapters.acp.client_handler import LateOutput
from linx.adapters.acp.programs import Programs
from linx.domain.errors import AgentFailure, FailureClass
from linx.domain.providers import Connection
from linx.ports.acp import Disconnected
from linx.ports.agent import Agent, AgentOptions
from linx.ports.clock import Clock
from linx.ports.peer import RpcError
from linx.protocols.backends.backend import Backend, LaunchOptions


class AcpDriver:
    """The BackendDriver for programs that speak ACP on their stdio."""

    def __init__(self, programs: Programs, clock: Clock) -> None:
        self._programs, self._clock = programs, clock
        self._late_output: defaultdict[str, LateOutput] = defaultdict(LateOutput)

    def find(self, backend: Backend) -> tuple[str, ...] | None:
        return self._programs.find(backend, AgentOptions())

    async def version(self, backend: Backend) -> str:
        name = backend.name
        program = self._programs.program(backend, AgentOptions(), LaunchOptions(cwd="/"))
        connection = self._programs.new_connection(lambda stream, line: None)
        try:
            await connection.open(self._programs.launcher, program, {}, {})
        except (Disconnected, RpcError) as error:
            await connection.close()
            output = (
                f"\nIts last output: {connection.stderr_tail}" if connection.stderr_tail else ""
            )
            message = f"{name} did not start: {error}. {cannot_run_advice(backend)}{output}"
            raise AgentFailure(message, FailureClass.ENVIRONMENT) from error
        finally:
            await connection.close()
        version = f"{connection.agent_name or name} {connection.agent_version}".strip()
        advice = backend.outdated(connection.agent_name, connection.agent_version)
        return f"{version} ({advice})" if advice else version

    def agent(
        self,
        backend: Backend,
        options: AgentOptions,
        find_connection: Callable[[], Awaitable[Connection | None]],
    ) -> Agent:
        return AcpAgent(
            backend=backend,
            options=options,
            programs=self._programs,
            find_connection=find_connection,
            late_output=self._late_output[backend.name],
            clock=self._clock,
        )
