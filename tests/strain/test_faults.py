"""The fault run of tests/faults: a few faults so that it keeps working, and the long run."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.cli import ROOT
from tests.support.disks import can_mount

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_mount(), reason="needs Linux user namespaces"),
]


def run_faults(*args):
    """Return how many faults struck in each area."""
    command = [sys.executable, "-m", "tests.faults", *map(str, args)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"^(\S.*?) +(\d+) +(\d+) +(\d+)$", done.stdout, re.MULTILINE)
    return {area: sum(map(int, counts)) for area, *counts in rows}


def test_a_fault_in_each_area_that_needs_only_git():
    scenarios = [f"--scenario={name}" for name in ("chat", "backend", "loop", "undo_turn", "web")]

    hits = run_faults("--seed=ci", "--count=5", "--each=1", *scenarios)

    assert hits.keys() == {"chat", "Session", "loop", "undo", "web page"}


@pytest.mark.real
def test_a_kill_in_the_sandbox():
    hits = run_faults("--seed=ci", "--count=1", "--each=1", "--scenario=sandbox", "--kind=kill")

    assert hits == {"sandbox": 1}


@pytest.mark.real
@pytest.mark.long
@pytest.mark.timeout(7200)
def test_two_thousand_faults():
    hits = run_faults("--count=2000", f"--jobs={os.cpu_count() + 1}")

    assert sum(hits.values()) >= 2000
