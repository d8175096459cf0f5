"""Running a program to its end."""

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
