"""A linx process that outlives its terminal."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path

from linx.adapters.system.files import key_of, private_folder, writing
from linx.ports.detached import Launch

_POLL_SECONDS = 0.05
# Each holds for as long as `cat` runs, which is until this process closes its pipe or dies.
_KEEP_AWAKE_COMMANDS = (
    ("caffeinate", "-i", "cat"),
    ("systemd-inhibit", "--what=idle", "--who=linx", "--why=A run of the loop", "cat"),
)


class BackgroundProcesses:
    def __init__(self, folder: Path, env: Mapping[str, str], notice: Callable[[str], None]) -> None:
        self._folder, self._env, self._notice = folder, env, notice

    async def launch(self, repo: str, argv: Sequence[str], ready: Callable[[int], bool]) -> Launch:
        log = private_folder(self._folder) / f"{key_of(repo)}.log"
        with writing(log):
            log.unlink(missing_ok=True)
            with open(os.open(log, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                # Not through asyncio, which ends its children when it closes. Without -P, a
                # folder named linx in the repo would be run in place of this package.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "linx", *argv],
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
        # A caller that lives on must not be left with a zombie.
        threading.Thread(target=process.wait, daemon=True).start()
        while process.returncode is None:
            if ready(process.pid):
                return Launch(pid=process.pid, log=str(log))
            await asyncio.sleep(_POLL_SECONDS)
        output = log.read_text(encoding="utf-8", errors="replace")
        return Launch(pid=process.pid, log=str(log), exit_code=process.returncode, output=output)

    @contextlib.asynccontextmanager
    async def awake(self) -> AsyncIterator[None]:
        keeping = asyncio.create_task(self._keep_awake())
        try:
            yield
        finally:
            keeping.cancel()
            await asyncio.wait([keeping])

    async def _keep_awake(self) -> None:
        """Hold off idle sleep until cancelled, or tell the person why that cannot be done."""
        cause = "neither caffeinate nor systemd-inhibit is installed"
        if argv := next(
            (a for a in _KEEP_AWAKE_COMMANDS if shutil.which(a[0], path=self._env.get("PATH"))),
            None,
        ):
            pipe = subprocess.PIPE
            keeper = await asyncio.create_subprocess_exec(
                *argv, env=self._env, stdin=pipe, stderr=pipe
            )
            assert keeper.stdin and keeper.stderr
            try:
                cause = (await keeper.stderr.read()).decode(errors="replace").strip()
            finally:
                keeper.stdin.close()
                with contextlib.suppress(ProcessLookupError):
                    keeper.terminate()
                await keeper.wait()
        self._notice(f"This machine may go to sleep during the run: {cause}")
