"""Running a program to its end, and talking with one that goes on."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import attrs


@attrs.frozen(kw_only=True)
class CommandResult:
    """How a program ended, and what it printed.

    `exit_code` is None after a time-out. Cut output keeps both ends and says what is missing.
    """

    exit_code: int | None
    stdout: str
    stderr: str
    seconds: float


class CommandRunner(Protocol):
    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        timeout: float,
        output_limit: int,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """Run with no stdin, and with `env` added to an environment that holds no known secret.

        Each stream is cut to `output_limit` bytes within bounded memory, and masked. No descendant
        outlives the call, whether it ends, times out or is cancelled. A program that cannot
        start gives exit code 127 and the cause in `stderr`.
        """


class Transport(Protocol):
    """A two-way stream of lines."""

    async def receive(self) -> Sequence[str]:
        """Wait for a whole line, and return all that have arrived, in order and without their ends.

        Raise `acp.Disconnected` after the last one, or at one over `acp.MESSAGE_LIMIT` bytes.
        """

    def send(self, line: str) -> None:
        """Queue a line. If the other side is gone it is dropped, and `receive` says why."""

    async def close(self) -> None:
        """Hang up, and end any process behind it. Closing again does nothing."""
