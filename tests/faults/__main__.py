"""Strike linx with seeded faults, check after each one, and print how many struck where."""

import argparse
import contextlib
import gc
import importlib
import itertools
import multiprocessing
import os
import resource
import shlex
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent import futures
from pathlib import Path

from tests.support import offline
from tests.support.cli import ROOT

KINDS = {"kill": "kill -9", "full": "full disk", "drop": "dropped connection"}
MAX_FAILURES = 5
# No scenario needs these. A module that is left out only costs each command its import.
_NOT_PRELOADED = ("tui", "temporal", "solid", "cluster", "testing", "inside", "/hooks/", "_program")


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    add = parser.add_argument
    add("--count", type=int, default=200, help="how many faults must strike")
    add("--seed", default=os.environ.get("LINX_SEED", "0"), help="by default LINX_SEED, or 0")
    add("--jobs", type=int, default=1, help="how many rounds are played at a time")
    add("--round", type=int, help="play only this round, to see its failure again")
    add("--scenario", action="append", help="play only this one; repeatable")
    add("--kind", action="append", choices=KINDS, help="inject only this; repeatable")
    add("--each", type=int, default=40, help="at most this many faults in a round")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def main():
    args, began = parse(), time.monotonic()
    if not args.inside:
        # No network but loopback, and mounts of its own for the small disks.
        again = [sys.executable, "-m", "tests.faults", "--inside", *sys.argv[1:]]
        offline.main(["unshare", "--mount", *again])
    preload()
    hits, failures = play_rounds(args)
    print_table(hits)
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    cpu = sum(each.ru_utime + each.ru_stime for each in used)
    print(
        f"{hits.total()} faults with seed {args.seed}, {failures} failed rounds, "
        f"{time.monotonic() - began:.0f} s, {cpu / max(hits.total(), 1):.2f} CPU-s a fault"
    )
    return 1 if failures else 0


def preload():
    """Import linx once, for all the commands that are forked from here."""
    gc.disable()
    for path in sorted((ROOT / "linx").rglob("[!_]*.py")):
        name = path.relative_to(ROOT).with_suffix("").as_posix()
        if not any(word in name for word in _NOT_PRELOADED):
            importlib.import_module(name.replace("/", "."))
    importlib.import_module("tests.faults.scenarios")
    gc.freeze()
    gc.enable()


def play_rounds(args):
    """Return the faults that struck by area and kind, and how many rounds failed."""
    numbers = itertools.count() if args.round is None else iter([args.round])
    hits, failures, playing = Counter(), 0, set()
    with futures.ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        while True:
            if hits.total() < args.count and failures < MAX_FAILURES:
                more = itertools.islice(numbers, args.jobs - len(playing))
                playing |= {pool.submit(play, args, number) for number in more}
            if not playing:
                return hits, failures
            done, playing = futures.wait(playing, return_when=futures.FIRST_COMPLETED)
            for each in done:
                struck, failure = each.result()
                hits += struck
                if failure:
                    failures += 1
                    print(failure, flush=True)


def play(args, number):
    """Play one round. Return its faults, and the account of its failure if it failed."""
    from tests.faults.injection import Round
    from tests.faults.scenarios import SCENARIOS

    names = args.scenario or list(SCENARIOS)
    name, kinds = names[number % len(names)], [KINDS[kind] for kind in args.kind or KINDS]
    with tempfile.TemporaryDirectory(prefix="faults-", ignore_cleanup_errors=True) as folder:
        round = Round(Path(folder), f"{args.seed} {number}", args.each, kinds)
        try:
            SCENARIOS[name](round)
        except Exception:
            kept = shutil.copytree(folder, f"{folder}-failed", symlinks=True, copy_function=_copy)
            again = f"--seed {shlex.quote(args.seed)} --round {number} --scenario {name}"
            again += f" --each {args.each}" + "".join(f" --kind {k}" for k in args.kind or ())
            account = [
                f"Round {number} failed. Its last commands were:",
                *round.log[-8:],
                traceback.format_exc(),
                f"Its files, and each command's output, are in {kept}",
                f"Play it again with: python -m tests.faults {again}\n",
            ]
            return round.hits, "\n".join(account)
        finally:
            round.close()
    return round.hits, None


def _copy(source, target):
    """Copy a file, unless it is a socket or has just gone."""
    with contextlib.suppress(OSError):
        shutil.copy2(source, target)


def print_table(hits):
    print(f"{'':10}", *(f"{kind:>18}" for kind in KINDS.values()))
    for area in sorted({area for area, _ in hits}, key=str.lower):
        print(f"{area:10}", *(f"{hits[area, kind]:18}" for kind in KINDS.values()))


if __name__ == "__main__":
    sys.exit(main())
