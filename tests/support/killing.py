"""`kill -9` at seeded moments. LINX_LONG=1 asks for many more, and LINX_SEED for other ones."""

import contextlib
import json
import os
import random
import signal
import sqlite3
import subprocess
import time

KILLS = 50 if os.environ.get("LINX_LONG") else 5


class Killer:
    def __init__(self, name):
        self.chance = random.Random(f"{name} {os.environ.get('LINX_SEED', '')}")
        self.kills = self.runs = 0
        self._name = name
        self._start_up, self._events = 0.0, 0

    def __str__(self):
        return f"{self._name}: {self.kills} kills in {self.runs} runs"

    def spare(self, cli, *args):
        """Run a `--json` command to its end, and learn how long it takes. Returns its events."""
        began = time.monotonic()
        with cli.start(*args, stdin=subprocess.DEVNULL) as process:
            lines = [process.stdout.readline()]
            self._start_up = time.monotonic() - began
            lines += process.stdout
            assert process.wait() == 0, process.stderr.read()
        self._events = len(lines)
        return [json.loads(line) for line in lines]

    def strike(self, cli, *args):
        """Kill it late in its start-up, or just after some event. Returns the events it showed."""
        count = 0 if self.chance.random() < 0.2 else self.chance.randint(1, self._events)
        pause = (
            self.chance.random() * 0.01 if count else self.chance.uniform(0.5, 1) * self._start_up
        )
        with cli.start(*args, stdin=subprocess.DEVNULL) as process:
            lines = [process.stdout.readline() for _ in range(count)]
            time.sleep(pause)
            self.kill(process)
            lines += process.stdout
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def kill(self, process):
        """A process that ended first is not counted, and must have succeeded."""
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL), process.stderr.read()
        self.runs += 1
        self.kills += process.returncode != 0


def assert_sound(home):
    with contextlib.closing(sqlite3.connect(home / "pod.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        database.execute("INSERT INTO words (words) VALUES ('integrity-check')")
