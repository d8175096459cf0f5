"""The transport for lines of JSON-RPC on a child process's stdio."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence

from linx.adapters.system.children import Child, Spawner, read_masked
from linx.domain.masking import Secrets
from linx.ports.acp import MESSAGE_LIMIT, Disconnected

# Less than the limit, so that only a line that spans blocks can be over it.
_BLOCK = 2**20


class LineReader:
    """Splits a stream into lines of at most MESSAGE_LIMIT bytes."""

    def __init__(self, stream: asyncio.StreamReader) -> None:
        self._stream = stream
        self._unfinished = bytearray()

    async def read(self) -> list[str]:
        """Return the lines that have arrived, or none at the end of the stream."""
        while block := await self._stream.read(_BLOCK):
            first_end = block.find(b"\n")
            if len(self._unfinished) + (len(block) if first_end < 0 else first_end) > MESSAGE_LIMIT:
                self._unfinished.clear()
                raise Disconnected(f"sent a message over the limit of {MESSAGE_LIMIT >> 20} MiB")
            if first_end >= 0:
                whole, _, rest = block.rpartition(b"\n")
                self._unfinished += whole
                return self._pop_lines(rest)
            self._unfinished += block
        return self._pop_lines(b"") if self._unfinished else []

    def _pop_lines(self, rest: bytes) -> list[str]:
        text, self._unfinished = self._unfinished.decode(errors="replace"), bytearray(rest)
        return text.split("\n")


# Time to save its own history after the end of its input. Some agents never leave by themselves.
_EXIT_SECONDS = 0.5
# Each batch costs a write to the journal and one to the screen, so a flood is read in fewer.
_FLOOD_LINES, _GATHERING_SECONDS = 4, 0.004


class ProcessTransport:
    """The Transport on a child process's stdin and stdout."""

    def __init__(self, child: Child, stderr: asyncio.Task[None]) -> None:
        assert child.stdin is not None
        self._child, self._stdin, self._stderr = child, child.stdin, stderr
        self._lines = LineReader(child.stdout)
        self._flooding = False

    async def receive(self) -> Sequence[str]:
        if self._flooding:
            await self._child.let_output_gather(_GATHERING_SECONDS)
        if lines := await self._lines.read():
            self._flooding = len(lines) >= _FLOOD_LINES
            return lines
        await asyncio.wait([self._child.finished], timeout=_EXIT_SECONDS)
        ending = _describe_exit(self._child.exit_code)
        await self.close()
        raise Disconnected(ending)

    def send(self, line: str) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(line.encode() + b"\n")

    async def close(self) -> None:
        self._stdin.close()
        try:
            await asyncio.wait([self._child.finished], timeout=_EXIT_SECONDS)
        finally:
            await self._child.close()
        await asyncio.shield(self._stderr)


def _describe_exit(exit_code: int | None) -> str:
    if exit_code is None:
        return "closed its output"
    if exit_code < 0:
        return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with code {exit_code}"


class ProcessLauncher:
    """The Launcher that starts child processes."""

    def __init__(self, children: Spawner, secrets: Secrets) -> None:
        self._children, self._secrets = children, secrets

    def find(self, program: str, env: Mapping[str, str]) -> str | None:
        found = shutil.which(os.path.expanduser(program), path=env.get("PATH", os.defpath))
        return found and os.path.abspath(found)

    async def launch(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        on_stderr: Callable[[str], None],
    ) -> ProcessTransport:
        try:
            child = await self._children.spawn(
                argv, cwd=cwd, env=env, stdin=asyncio.subprocess.PIPE
            )
        except (OSError, ValueError) as error:
            raise Disconnected(f"could not be started ({error})") from error
        stderr = asyncio.create_task(read_masked(child.stderr, self._secrets, on_stderr))
        return ProcessTransport(child, stderr)
