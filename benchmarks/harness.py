"""What every benchmark shares: measuring a process, and reporting a ratio to a baseline.

A benchmark module has `def run() -> Iterable[Figure]` and ends with `main(run)`. Run one with
`python -m benchmarks.chat`, or all of them with `python -m benchmarks`.
"""

import contextlib
import functools
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import BIN, ROOT, Linx

__all__ = ["ROOT", "Cost", "Figure", "compare", "main", "measure", "peer", "sandbox"]


@dataclass(frozen=True)
class Cost:
    """CPU and wall seconds and peak MiB, of a process and the children that it waited for."""

    cpu: float
    wall: float
    memory: float


@dataclass(frozen=True)
class Figure:
    """One measured line. With no `limit` it is only for comparison, as a peer's is."""

    work: str
    value: float
    unit: str = "×"
    limit: float | None = None
    at_least: bool = False
    # What a ratio is to, and the raw numbers behind it.
    note: str = ""

    @property
    def held(self):
        if self.limit is None:
            return None
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    def __str__(self):
        target = ""
        if self.limit is not None:
            sign, result = "≥" if self.at_least else "≤", "held" if self.held else "MISSED"
            target = f"{sign} {self.limit:g} {result}"
        return f"{self.work:<58}{self.value:>8.2f} {self.unit:<4}{target:<16}{self.note}"


def measure(argv, *, env=None, cwd=None, input=b""):
    """Run a command to its end. It must succeed."""
    done = subprocess.run(
        [sys.executable, "-S", ROOT / "benchmarks" / "stopwatch.py", *map(str, argv)],
        env=env,
        cwd=cwd,
        input=input,
        capture_output=True,
    )
    if done.returncode:
        raise RuntimeError(f"{argv} gave {done.returncode}:\n{done.stderr.decode()}")
    return Cost(*map(float, done.stdout.split()))


def compare(*jobs, rounds=9):
    """The median Cost of each job, a function that returns one. They take turns, warmed up."""
    costs = [[job() for job in jobs] for _ in range(rounds + 1)][1:]
    return [
        Cost(*(statistics.median(getattr(c, f) for c in runs) for f in ("cpu", "wall", "memory")))
        for runs in zip(*costs, strict=True)
    ]


@contextlib.contextmanager
def sandbox(*, from_wheel=False):
    """A `Linx` with a throw-away home: its `env`, `cwd` and `home`, and calls of the command.

    Whatever includes start-up is measured `from_wheel`, with `cli.bin / "python"` for its baseline.
    The checkout's environment has start-up hooks and optional libraries that slow a baseline down.
    """
    # A large Pod's backup may still be writing there.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Linx(Path(folder), _wheel_bin() if from_wheel else BIN)


@functools.cache
def _wheel_bin():
    subprocess.run([ROOT / "benchmarks" / "install-wheel"], check=True)
    return ROOT / ".venv" / "wheel" / "bin"


def peer(name):
    """The path of a peer's command that `benchmarks/install-peers` installed, or None."""
    found = [*ROOT.glob(f".parts/{name}/bin/{name}")]
    found += ROOT.glob(f".parts/{name}/node_modules/.bin/{name}")
    return found[0] if found else None


def main(run):
    for figure in run():
        print(figure, flush=True)
