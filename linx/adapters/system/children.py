"""Starting child processes, and ending each with all that it started.

Every child has a record on disk, so that the next linx can end what a killed one left running.
"""

import asyncio
import codecs
import os
import signal
import time
from asyncio.subprocess import DEVNULL, PIPE, SubprocessStreamProtocol
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Protocol

import psutil

from linx._util.tasks import awake_timeout
from linx._util.text import HeadAndTail
from linx.adapters.system.files import lock, private_folder, try_lock, writing
from linx.domain.masking import Secrets, StreamMask
from linx.ports.commands import CommandResult

BLOCK = 256 * 1024
_MARK_PREFIX = "LINX_CHILD_"
GRACE_SECONDS = 2
# The system derives a start time from the boot time, which it rounds anew at each reading.
_START_TIME_SLACK = 1.5
# The system derives a process's start from the boot time, which moves when the clock is corrected.
_CLOCK_SLACK_SECONDS = 60
# For this long, no system goes once round its pids and hands out an old one again.
_PIDS_HOLD_SECONDS = 5


class _Pipes(SubprocessStreamProtocol):
    """A child's streams, with an event for its exit.

    asyncio's own `wait` also waits for whoever inherited a pipe.
    """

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
        tree: "ProcessTree",
        record: Path,
        after: Callable[[], None] | None,
    ) -> None:
        self.stdin, self._transport, self._pipes = pipes.stdin, transport, pipes
        self.finished = asyncio.create_task(self._supervise(tree, record, after))

    @property
    def stdout(self) -> asyncio.StreamReader:
        assert self._pipes.stdout is not None
        return self._pipes.stdout

    @property
    def stderr(self) -> asyncio.StreamReader:
        assert self._pipes.stderr is not None
        return self._pipes.stderr

    @property
    def exit_code(self) -> int | None:
        """The exit code: None while it runs, and minus the signal's number if one ended it."""
        return self._transport.get_returncode()

    async def let_output_gather(self, seconds: float, descriptor: int = 1) -> None:
        """Pause reading a stream for `seconds` or until the exit, to read it in larger batches."""
        pipe = self._transport.get_pipe_transport(descriptor)
        assert isinstance(pipe, asyncio.ReadTransport)
        pipe.pause_reading()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._pipes.ending.wait()
        finally:
            pipe.resume_reading()

    async def wait(self) -> None:
        """Wait until it and its descendants have ended. Both streams then come to their end."""
        await asyncio.shield(self.finished)

    async def close(self) -> None:
        self._pipes.ending.set()
        await self.wait()

    async def _supervise(
        self, tree: "ProcessTree", record: Path, after: Callable[[], None] | None
    ) -> None:
        try:
            await self._pipes.ending.wait()
        finally:
            await tree.end()
            record.unlink(missing_ok=True)
            # Only a process that we may not signal, or cannot find, makes this take long.
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._pipes.exited.wait()
                    while not self._transport.is_closing():
                        await asyncio.sleep(0.002)
            self._transport.close()
            if after is not None:
                after()


class Spawner(Protocol):
    """Starts programs: `Children` on the machine, or an Environment in its own way."""

    async def spawn(
        self, argv: Sequence[str], *, cwd: str, env: Mapping[str, str], stdin: int | None
    ) -> Child: ...


class Children:
    """The owner of a client's child processes: it starts them, and ends them as it closes.

    Each child has a file in `folder`, locked for as long as the linx that started it lives.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: set[Child] = set()
        self._swept: asyncio.Task[None] | None = None

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        stdin: int | None = DEVNULL,
        pass_fds: Sequence[int] = (),
        after: Callable[[], None] | None = None,
    ) -> Child:
        """Start a program in a session of its own. Raise OSError or ValueError if it cannot.

        `stdin` is PIPE or DEVNULL. With None, all three streams are linx's own. `after` is called
        once the program and its descendants have ended.
        """
        output = None if stdin is None else PIPE
        self._swept = self._swept or asyncio.create_task(self.end_orphans())
        await asyncio.shield(self._swept)
        mark = _MARK_PREFIX + os.urandom(12).hex().upper()
        record, older = self._locked_record(mark), running_pids()
        try:
            transport, pipes = await asyncio.get_running_loop().subprocess_exec(
                _Pipes,
                *argv,
                stdin=stdin,
                stdout=output,
                stderr=output,
                pass_fds=pass_fds,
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
        child = Child(transport, pipes, ProcessTree(mark, pid, older), self._folder / mark, after)
        self._running.add(child)
        child.finished.add_done_callback(lambda _: self._running.discard(child))
        child.finished.add_done_callback(lambda _: record.close())
        with writing(self._folder):
            record.write(f"{pid} {start_time(pid) or 0}".encode())
        return child

    async def end_orphans(self) -> None:
        """End the child processes that a dead linx recorded, and no others."""
        await asyncio.gather(*map(_end_if_orphaned, self._folder.glob(_MARK_PREFIX + "*")))

    async def close(self) -> None:
        await asyncio.gather(*(child.close() for child in self._running))

    def _locked_record(self, mark: str) -> IO[bytes]:
        # Locked under another name first, or another linx could take it for an orphan's.
        private_folder(self._folder)
        temp_file = self._folder / f".{mark}"
        with writing(self._folder):
            record = os.fdopen(
                os.open(temp_file, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0
            )
            lock(record.fileno())
            temp_file.rename(self._folder / mark)
        return record


async def _end_if_orphaned(path: Path) -> None:
    # The file is gone if its child just ended, and locked if its linx lives.
    with suppress(FileNotFoundError), path.open("rb") as record:
        if try_lock(record.fileno()):
            await ProcessTree(path.name, _recorded_session(record.read())).end()
            path.unlink()


def _recorded_session(record: bytes) -> int | None:
    try:
        pid, started = record.split()
        return int(pid) if is_same_process(int(pid), float(started)) else None
    except ValueError:
        return None  # linx died before it wrote the pid. The mark alone finds the child.


def running_pids() -> set[int]:
    return set(psutil.pids())


def start_time(pid: int) -> float | None:
    try:
        return psutil.Process(pid).create_time()
    except psutil.NoSuchProcess:
        return None


def is_same_process(pid: int, started: float) -> bool:
    """Return whether the pid still names the process that started then, and not a later one."""
    now_started = start_time(pid)
    return now_started is not None and abs(now_started - started) <= _START_TIME_SLACK


def runs_since(pid: int, moment: datetime) -> bool:
    """Return whether the pid names a living process that had started by then."""
    try:
        process = psutil.Process(pid)
        started, status = process.create_time(), process.status()
    except (psutil.Error, ValueError):
        return False
    return status != psutil.STATUS_ZOMBIE and started <= moment.timestamp() + _CLOCK_SLACK_SECONDS


class ProcessTree:
    """The processes of a session, those that inherited a mark, and all their descendants.

    The mark is an environment variable, so it also finds a daemon that left the session and
    lost its parent.
    """

    def __init__(self, mark: str, session: int | None, older: Collection[int] = ()) -> None:
        """Track a child's processes. `older` pids, from before it started, need no searching."""
        self._mark, self._session = mark, session
        self._older, self._born = older, time.monotonic()
        self._members: set[psutil.Process] = set()

    async def end(self) -> None:
        """Ask all to stop, and kill what is left after the grace, or at once if cancelled."""
        if not self._signal(signal.SIGTERM):
            return
        try:
            deadline, pause = time.monotonic() + GRACE_SECONDS, 0.002
            while any(map(_alive, self._members)) and time.monotonic() < deadline:
                await asyncio.sleep(pause)
                pause = min(pause * 2, 0.05)
        finally:
            # Again until none is found, as a member may fork between a search and its death.
            deadline = time.monotonic() + GRACE_SECONDS
            while self._signal(signal.SIGKILL) and time.monotonic() < deadline:
                time.sleep(0.005)

    def _signal(self, number: signal.Signals) -> bool:
        self._search()
        reached = False
        # Oldest first: a shell that outlived its child would say so, or start its next command.
        for member in sorted(filter(_alive, self._members), key=_age_order):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                # bubblewrap would kill all inside at once. It ends by itself when they have.
                if number is signal.SIGKILL or member.name() != "bwrap":
                    member.send_signal(number)
                reached = True
        return reached

    def _search(self) -> None:
        others = []
        is_young = time.monotonic() - self._born < _PIDS_HOLD_SECONDS
        for pid in running_pids() - {os.getpid(), *(self._older if is_young else ())}:
            # A process may end at any moment, and another user's cannot be read.
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                others.append(process)
                if os.getsid(pid) == self._session or self._mark in process.environ():
                    self._members.add(process)
        parents = [member.pid for member in self._members if _alive(member)]
        children: dict[int, list[psutil.Process]] = {}
        for process in others if parents else ():
            with suppress(psutil.Error):
                children.setdefault(process.ppid(), []).append(process)
        while parents:
            found = children.pop(parents.pop(), [])
            self._members.update(found)
            parents += [child.pid for child in found]


def _age_order(process: psutil.Process) -> tuple[float, int]:
    try:
        return process.create_time(), process.pid
    except psutil.Error:
        return 0, process.pid


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


CANNOT_START = 127
# Well below what a pipe holds, so that a pause seldom makes the program wait.
_TRICKLE = 4096
_MAX_PAUSE = 0.25


async def read_masked(
    stream: asyncio.StreamReader,
    secrets: Secrets,
    on_text: Callable[[str], None],
    pause: Callable[[float], Awaitable[None]] | None = None,
) -> None:
    """Pass on all of a stream as text. It is masked first, since a later cut may split a secret.

    With `pause`, a trickle is read at ever longer intervals. A test runner prints a dot at a time,
    and waking for each would cost more than all else that linx does with the tests.
    """
    seconds = 0.0
    decoder, mask = codecs.getincrementaldecoder("utf-8")("replace"), StreamMask(secrets)
    while block := await stream.read(BLOCK):
        on_text(mask.feed(decoder.decode(block)))
        seconds = min(seconds * 2 + 0.001, _MAX_PAUSE) if len(block) < _TRICKLE else 0
        if pause and seconds:
            await pause(seconds)
    on_text(mask.feed(decoder.decode(b"", final=True)) + mask.finish())


class ProcessRunner:
    """The CommandRunner. `on_output` gets both streams, masked, as they come."""

    def __init__(self, children: Spawner, env: Mapping[str, str], secrets: Secrets) -> None:
        self._children, self._env, self._secrets = children, env, secrets

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        timeout: float,
        output_limit: int,
        env: Mapping[str, str] | None = None,
        on_output: Callable[[str], None] | None = None,
    ) -> CommandResult:
        began = time.monotonic()
        environment = {**self._secrets.without_secrets(self._env), **(env or {})}
        try:
            child = await self._children.spawn(argv, cwd=cwd, env=environment, stdin=DEVNULL)
        except (OSError, ValueError) as error:
            cause = self._secrets.mask(f"Cannot start {argv[0]}: {error}")
            return CommandResult(exit_code=CANNOT_START, stdout="", stderr=cause, seconds=0)
        stdout, stderr = HeadAndTail(output_limit), HeadAndTail(output_limit)

        async def read(stream: asyncio.StreamReader, kept: HeadAndTail, descriptor: int) -> None:
            def on_text(text: str) -> None:
                kept.add(text)
                if on_output and text:
                    on_output(text)

            pause = partial(child.let_output_gather, descriptor=descriptor)
            await read_masked(stream, self._secrets, on_text, pause)

        reading = asyncio.gather(read(child.stdout, stdout, 1), read(child.stderr, stderr, 2))
        try:
            with suppress(TimeoutError):
                async with awake_timeout(timeout):
                    await child.wait()
            exit_code = child.exit_code
        finally:
            await child.close()
            await reading
        return CommandResult(
            exit_code=exit_code,
            stdout=stdout.text(),
            stderr=stderr.text(),
            seconds=time.monotonic() - began,
        )
