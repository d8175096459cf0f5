"""Running a backend: its driver, and the lines of text to and from another program."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from linx.domain.errors import LinxError
from linx.ports.commands import Transport as Transport
from linx.presentation.payer import Payer

if TYPE_CHECKING:
    from linx.domain.providers import Connection
    from linx.ports.agent import Agent, AgentOptions
    from linx.protocols.backends.backend import Backend

MESSAGE_LIMIT = 64 * 2**20


class Disconnected(LinxError):
    """The other side is gone, or broke the protocol. The message says what it did: `exited`."""


class Launcher(Protocol):
    """Starts programs that talk on their stdio."""

    def find(self, program: str, env: Mapping[str, str]) -> str | None:
        """Return the program's full path, if it can be run with that environment's PATH."""

    async def launch(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        on_stderr: Callable[[str], None],
    ) -> Transport:
        """Start a program and talk on its stdio. Raise Disconnected if it cannot start.

        `on_stderr` gets masked text, and has had all of it before `receive` reports an exit.
        """


class BackendDriver(Protocol):
    """Finds and runs the programs of backends."""

    def find(self, backend: "Backend") -> tuple[str, ...] | None:
        """Return the first of its commands that is installed, with the program's full path."""

    async def version(self, backend: "Backend") -> str:
        """Start it, and return the name and version that it gives, or raise AgentFailure."""

    def agent(
        self,
        backend: "Backend",
        options: "AgentOptions",
        find_connection: Callable[[], Awaitable["Connection | None"]],
    ) -> "Agent":
        """Return an Agent that is not started yet. Each start asks `find_connection` who pays."""


def payer_of(connection: "Connection | None") -> str:
    """Say who pays for a backend that is started with this connection, or with none."""
    if connection is None:
        return Payer.of("own")
    return Payer.of("key" if connection.api_key else "keyless", connection.provider)
