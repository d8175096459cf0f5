"""The ACP transport: lines of text to and from another program."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from linx.domain.errors import LinxError

MESSAGE_LIMIT = 64 * 2**20


class Disconnected(LinxError):
    """The other side is gone, or broke the protocol. The message says what it did: `exited`."""


class Transport(Protocol):
    async def receive(self) -> Sequence[str]:
        """Wait for a whole line, and return all that have arrived, in order and without their ends.

        Raise Disconnected after the last one, or at one of more than MESSAGE_LIMIT bytes.
        """

    def send(self, line: str) -> None:
        """Queue a line. If the other side is gone it is dropped, and `receive` says why."""

    async def close(self) -> None:
        """Hang up, and end any process behind it. Closing again does nothing."""


class Launcher(Protocol):
    def find(self, program: str, env: Mapping[str, str]) -> str | None:
        """The program's full path, if it can be run with that environment's PATH."""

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
