"""The transport on a child process's stdin and stdout."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence

from linx.adapters.acp.lines import LineReader
from linx.adapters.process.children import Child, Children
from linx.adapters.process.runner import read_masked
from linx.domain.masking import Secrets
from linx.ports.acp import Disconnected

# Time to save its own history after the end of its input. Some agents never leave by themselves.
_LEAVING_SECONDS = 0.5
# Each batch costs a write to the journal and one to the screen, so a flood is read in fewer.
_FLOOD_LINES, _GATHERING_SECONDS = 4, 0.004


class ProcessTransport:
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
        await asyncio.wait([self._child.finished], timeout=_LEAVING_SECONDS)
        ending = _ending(self._child.exit_code)
        await self.close()
        raise Disconnected(ending)

    def send(self, line: str) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(line.encode() + b"\n")

    async def close(self) -> None:
        self._stdin.close()
        try:
            await asyncio.wait([self._child.finished], timeout=_LEAVING_SECONDS)
        finally:
            await self._child.close()
        await asyncio.shield(self._stderr)


def _ending(exit_code: int | None) -> str:
    if exit_code is None:
        return "closed its output"
    if exit_code < 0:
        return f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with code {exit_code}"


class ProcessLauncher:
    def __init__(self, children: Children, secrets: Secrets) -> None:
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
            child = await self._children.spawn(argv, cwd=cwd, env=env, stdin=True)
        except (OSError, ValueError) as error:
            raise Disconnected(f"could not be started ({error})") from error
        stderr = asyncio.create_task(read_masked(child.stderr, self._secrets, on_stderr))
        return ProcessTransport(child, stderr)
