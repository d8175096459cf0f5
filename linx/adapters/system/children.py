"""Starting a child process, with a record that outlives a killed linx."""

import asyncio
import fcntl
import os
from asyncio.subprocess import DEVNULL, PIPE, SubprocessStreamProtocol
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from linx.adapters.system.files import private_folder, writing
from linx.adapters.system.process_tree import ProcessTree, running_pids, start_time, still_is

BLOCK = 256 * 1024
_MARK_PREFIX = "LINX_CHILD_"


class _Pipes(SubprocessStreamProtocol):
    """Tells of the exit itself. asyncio's `wait` also waits for whoever inherited a pipe."""

    def __init__(self) -> None:
        super().__init__(limit=BLOCK, loop=asyncio.get_running_loop())
        self.ending = asyncio.Event()
        self.exited = asyncio.Event()

    def process_exited(self) -> None:
        super().process_exited()
        self.ending.set()
        self.exited.set()


class Child:
    """A running program. When it exits or is closed, all that it started ends too."""

    def __init__(
        self,
        transport: asyncio.SubprocessTransport,
        pipes: _Pipes,
        family: ProcessTree,
        record: Path,
    ) -> None:
        assert pipes.stdout and pipes.stderr
        self.stdin, self.stdout, self.stderr = pipes.stdin, pipes.stdout, pipes.stderr
        self._transport, self._pipes = transport, pipes
        self.finished = asyncio.create_task(self._supervise(family, record))

    @property
    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if one ended it."""
        return self._transport.get_returncode()

    async def let_output_gather(self, seconds: float) -> None:
        """Leave stdout in its pipe for a while, where more of it costs us nothing."""
        pipe = self._transport.get_pipe_transport(1)
        assert isinstance(pipe, asyncio.ReadTransport)
        pipe.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            pipe.resume_reading()

    async def wait(self) -> None:
        """Until it and its descendants have ended. Both streams then come to their end."""
        await asyncio.shield(self.finished)

    async def close(self) -> None:
        self._pipes.ending.set()
        await self.wait()

    async def _supervise(self, family: ProcessTree, record: Path) -> None:
        try:
            await self._pipes.ending.wait()
        finally:
            await family.end()
            record.unlink(missing_ok=True)
            # Only a process that we may not signal, or cannot find, makes this take long.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._pipes.exited.wait()
                    while not self._transport.is_closing():
                        await asyncio.sleep(0.002)
            self._transport.close()


class Children:
    """Each child has a file in `folder`, locked for as long as the linx that started it lives."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: set[Child] = set()
        self._swept: asyncio.Task[None] | None = None

    async def spawn(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stdin: bool = False
    ) -> Child:
        """Start a program in a session of its own. Raise OSError or ValueError if it cannot."""
        self._swept = self._swept or asyncio.create_task(self.end_orphans())
        await asyncio.shield(self._swept)
        mark = _MARK_PREFIX + os.urandom(12).hex().upper()
        record, older = self._locked_record(mark), running_pids()
        try:
            transport, pipes = await asyncio.get_running_loop().subprocess_exec(
                _Pipes,
                *argv,
                stdin=PIPE if stdin else DEVNULL,
                cwd=cwd,
                env={**env, mark: "1"},
                start_new_session=True,
            )
        except BaseException:
            with record:
                await ProcessTree(mark, None).end()
                (self._folder / mark).unlink(missing_ok=True)
            raise
        pid = transport.get_pid()
        child = Child(transport, pipes, ProcessTree(mark, pid, older), self._folder / mark)
        self._running.add(child)
        child.finished.add_done_callback(lambda _: self._running.discard(child))
        child.finished.add_done_callback(lambda _: record.close())
        with writing(self._folder):
            record.write(f"{pid} {start_time(pid) or 0}".encode())
        return child

    async def end_orphans(self) -> None:
        """End what a linx that is gone had recorded, and nothing else."""
        await asyncio.gather(*map(_end_if_orphaned, self._folder.glob(_MARK_PREFIX + "*")))

    async def close(self) -> None:
        await asyncio.gather(*(child.close() for child in self._running))

    def _locked_record(self, mark: str) -> IO[bytes]:
        # Locked under another name first, or another linx could take it for an orphan's.
        private_folder(self._folder)
        draft = self._folder / f".{mark}"
        with writing(self._folder):
            record = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0)
            fcntl.flock(record, fcntl.LOCK_EX)
            draft.rename(self._folder / mark)
        return record


async def _end_if_orphaned(path: Path) -> None:
    # The file is gone if its child just ended, and locked if its linx lives.
    with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as record:
        fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await ProcessTree(path.name, _recorded_session(record.read())).end()
        path.unlink()


def _recorded_session(record: bytes) -> int | None:
    try:
        pid, started = record.split()
        return int(pid) if still_is(int(pid), float(started)) else None
    except ValueError:
        return None  # linx died before it wrote the pid. The mark alone finds the child.
