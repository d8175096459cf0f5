"""Running a linx command, and striking it at one of its steps.

A command is a fork of this process, which has imported linx, so it costs no start-up. It counts its
steps: each change to a file, SQL write, program started, connection made and write to stdout. At
the chosen step it waits for the runner. So a fault meets a live process, on a machine of any speed.
"""

import contextlib
import ctypes
import functools
import gc
import io
import itertools
import json
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter

import attrs
import psutil

from linx.frontends.cli.main import main
from tests.support.cli import Linx
from tests.support.disks import fill
from tests.support.fake_agent import PROGRAM
from tests.support.processes import alive

KILL, FULL, DROP = KINDS = "kill -9", "full disk", "dropped connection"
# A command that has neither ended nor come to its fault by then is taken to hang.
PATIENCE = 180

_END_WITH_PARENT = 1  # PR_SET_PDEATHSIG
_FILES = ("in", "out", "err", "steps")
_AUDITED = {"os.rename", "os.remove", "os.rmdir", "os.link", "subprocess.Popen", "socket.connect"}
# git does not always give the cause.
_FAILED_WRITE = ("No space left", "disk is full", "disk space", "not full")
_FAILED_WRITE += ("diskspace", "couldn't write", "unable to write", "failed to write")


@attrs.frozen
class Result:
    """How a command ended. `fault` is the kind that struck it, if one did.

    `steps` is how many it took, or 0 if it was killed.
    """

    code: int
    stdout: str
    stderr: str
    fault: str | None
    steps: int

    def events(self, type=None):
        """Return the whole lines that `--json` printed."""
        events = map(json.loads, self.stdout.split("\n")[:-1])
        return [event for event in events if type in (None, event["type"])]


class Round:
    """A new home and work folder, each on a small disk, and the faults that have struck there."""

    def __init__(self, folder, seed, wanted, kinds):
        self.folder, self.chance, self.cli = folder, random.Random(seed), Linx(folder)
        self.hits, self.log = Counter(), []
        self.wanted, self._kinds, self._commands = wanted, kinds, []
        self.disks = [self.cli.user_home, self.cli.cwd]
        # What a killed command leaves there goes with the round.
        (folder / "tmp").mkdir()
        self.cli.env["TMPDIR"] = str(folder / "tmp")
        for disk in self.disks:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", disk], check=True)

    @property
    def wants_more(self):
        return self.hits.total() < self.wanted

    def run(self, *args, input="", codes=(0,)):
        """Run a command with no fault."""
        return self.start(*args, input=input).wait(codes)

    def start(self, *args, input="", fault=None):
        self.log.append(f"linx {' '.join(map(str, args))} {input!r}")
        self._commands.append(Command(self, args, input, fault))
        return self._commands[-1]

    def fault(self, area, steps, drop=None, *, goes_on=False):
        """Choose a fault, or none once there are enough. It comes at any of the first `steps`.

        `drop(pid)` cuts a connection of the command's, and returns whether there was one. A command
        that `goes_on` after that gets another fault.
        """
        kinds = [kind for kind in self._kinds if drop or kind != DROP]
        if not (kinds and self.wants_more):
            return None
        kind = self.chance.choice(kinds)
        follows = goes_on and kind == DROP and len(kinds) > 1 and self.wanted > 1
        return Fault(
            area=area,
            kind=kind,
            step=self.chance.randint(1, steps),
            delay=self.chance.choice([0, self.chance.uniform(0, 0.005)]),
            disks=self.chance.choice([self.disks, self.disks, self.disks[:1], self.disks[1:]]),
            spare=self.chance.choice([0, 0, self.chance.randrange(16) * 4096]),
            lasts=self.chance.choice([0, self.chance.randint(1, 20)]),
            drop=drop,
            then=self.fault(area, steps, drop, goes_on=True) if follows else None,
        )

    def close(self):
        for command in self._commands:
            command.signal(signal.SIGKILL)
        subprocess.run(["umount", "--lazy", *self.disks], check=True)


@attrs.frozen(kw_only=True)
class Fault:
    area: str
    kind: str
    step: int
    # Seconds from the step to a kill, so that it also lands inside of steps.
    delay: float
    # The disks that fill up, the bytes left on each, and for how many steps. 0 is until the end.
    disks: list = attrs.field(repr=lambda disks: str([disk.name for disk in disks]))
    spare: int
    lasts: int
    drop: object = attrs.field(repr=False)
    then: "Fault | None" = attrs.field(repr=False)


class Command:
    """A running command. A thread waits for it to reach its fault."""

    def __init__(self, round, args, input, fault):
        self._round, self._fault, self._code = round, fault, None
        self._struck = self._dropped = self._hung = False
        self._fillers = []
        self._files = [round.folder / f"{len(round.log)}.{name}" for name in _FILES]
        for path, text in zip(self._files, (input, "", "", "0"), strict=True):
            path.write_text(text, encoding="utf-8")
        self._line, theirs = socket.socketpair()
        sys.stdout.flush()
        self.pid = os.fork()
        if self.pid == 0:
            _become_linx(round.cli, args, self._files, theirs, fault.step if fault else 0)
        theirs.close()
        self._line.settimeout(PATIENCE)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def stdout(self):
        return self._files[1].read_text(encoding="utf-8", errors="replace")

    @property
    def running(self):
        return self._watcher.is_alive()

    @property
    def reached_fault(self):
        return self._struck or self._dropped

    def signal(self, number):
        if self._code is None:
            os.kill(self.pid, number)

    def wait(self, codes=(0,), *, also_said=""):
        """Wait for the end, and count the fault if it struck. Without one, `codes` are right.

        A full disk has struck only if linx met it and said so, in its output or in `also_said`.
        """
        self._watcher.join()
        self._line.close()
        code = self._code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self._free_disks()
        stdout, stderr = self.stdout, self._files[2].read_text(encoding="utf-8", errors="replace")
        said, kind = stdout + stderr + also_said, self._fault.kind if self._struck else None
        met_full_disk = any(words in said for words in _FAILED_WRITE)
        if (kind == KILL and code != -signal.SIGKILL) or (kind == FULL and not met_full_disk):
            kind = None
        reached = f" after {self._fault}" if self._struck else ""
        self._round.log.append(f"  exit {code}{reached}\n    {stderr[-300:].strip()}".rstrip())
        assert not self._hung, "the command hung"
        assert "Traceback" not in said and "Unexpected" not in said, f"no clear error: {stderr}"
        if kind:
            self._round.hits[self._fault.area, kind] += 1
        kind = kind or (DROP if self._dropped else None)
        assert kind or code in codes, f"exit {code}, and no fault was named: {stdout[-1500:]}"
        return Result(code, stdout, stderr, kind, int(self._files[3].read_text()))

    def _watch(self):
        """Answer each pause with the steps until the next one. The line closes with the process."""
        try:
            with contextlib.suppress(ConnectionError):
                while self._line.recv(1):
                    self._line.sendall(self._strike().to_bytes(4))
                    if self._struck and self._fault.kind == KILL:
                        time.sleep(self._fault.delay)
                        self.signal(signal.SIGKILL)
        except TimeoutError:
            self._hung = True
            self.signal(signal.SIGKILL)

    def _strike(self):
        fault = self._fault
        if fault.kind == DROP:
            if not fault.drop(self.pid):
                return 1
            self._round.log.append(f"  {fault}")
            self._round.hits[fault.area, DROP] += 1
            self._dropped, self._fault = True, fault.then
            return fault.then.step if fault.then else 0
        if fault.kind == KILL:
            self._struck = True
            if not fault.delay:
                self.signal(signal.SIGKILL)
            return 0
        if self._struck:
            self._free_disks()
            return 0
        self._struck = True
        for disk in fault.disks:
            # It has no name, so that no checkpoint takes it for a file of the project.
            self._fillers.append(tempfile.TemporaryFile(dir=disk, buffering=0))  # noqa: SIM115
            fill(self._fillers[-1], fault.spare)
        return fault.lasts

    def _free_disks(self):
        while self._fillers:
            self._fillers.pop().close()


def cut_off_agent(pid):
    """Kill an agent that this command started, which drops their connection."""
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            if child.cmdline()[3:4] == [str(PROGRAM)] and alive(child.pid):
                child.kill()
                return True
    return False


def _become_linx(cli, args, files, line, first_pause):
    """Be the command `linx ARGS` in this forked process, and never return."""
    code = 70
    try:
        # The runner's objects must not be collected here, as they would close reused descriptors.
        gc.freeze()
        os.setsid()
        ctypes.CDLL(None).prctl(_END_WITH_PARENT, int(signal.SIGKILL))
        for number, path in enumerate(files[:3]):
            os.dup2(os.open(path, os.O_WRONLY if number else os.O_RDONLY), number)
        os.dup2(line.fileno(), 3, inheritable=False)
        os.closerange(4, 4096)
        tally = os.open(files[3], os.O_WRONLY)
        os.chdir(cli.cwd)
        os.environ.clear()
        os.environ.update(cli.env)
        tempfile.tempdir = None
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.argv = ["linx", *map(str, args)]
        steps = _count_steps(first_pause)
        code = main()
        os.write(tally, b"%d" % next(steps))
    except SystemExit as exit:
        code = exit.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def _count_steps(left):
    """Have this process pause for the runner after so many steps, and then as it is told.

    Return the counter of all its steps.
    """
    lock, connect, steps = threading.RLock(), sqlite3.connect, itertools.count()

    def step():
        nonlocal left
        with lock:
            next(steps)
            left -= 1
            if left == 0:
                os.write(3, b"?")
                left = int.from_bytes(os.read(3, 4))

    def on_audit(event, args):
        if event in _AUDITED or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)):
            step()

    def on_statement(sql):
        if sql.startswith(("BEGIN", "COMMIT", "INSERT", "UPDATE", "DELETE", "PRAGMA")):
            step()

    @functools.wraps(connect)
    def traced_connect(*args, **options):
        connection = connect(*args, **options)
        connection.set_trace_callback(on_statement)
        return connection

    class Output(io.FileIO):
        def write(self, data):
            step()
            written = super().write(data)
            # What was just shown is acknowledged, so the instant after it matters most.
            step()
            return written

    sys.addaudithook(on_audit)
    sqlite3.connect = traced_connect
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(Output(1, "w", closefd=False)))
    return steps
