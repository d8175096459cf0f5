"""Finding and ending everything that one child process started."""

import asyncio
import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

GRACE_SECONDS = 2
# The system derives a start time from the boot time, which it rounds anew at each reading.
_START_TIME_SLACK = 1.5
# For this long, no system goes once round its pids and hands out an old one again.
_PIDS_HOLD_SECONDS = 5


def running_pids() -> set[int]:
    return set(psutil.pids())


def start_time(pid: int) -> float | None:
    try:
        return psutil.Process(pid).create_time()
    except psutil.NoSuchProcess:
        return None


def still_is(pid: int, started: float) -> bool:
    """Whether the pid still names the process that started then, and not a later one."""
    now_started = start_time(pid)
    return now_started is not None and abs(now_started - started) <= _START_TIME_SLACK


class ProcessTree:
    """The processes of a session, those that inherited a mark, and all their descendants.

    The mark is an environment variable, so it also finds a daemon that left the session and
    lost its parent.
    """

    def __init__(self, mark: str, session: int | None, older: Collection[int] = ()) -> None:
        """`older` are pids from just before the child, which spare a short life most searching."""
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
        for member in filter(_alive, self._members):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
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


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
