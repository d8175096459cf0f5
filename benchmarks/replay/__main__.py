"""Replay real releases through the loop, and count its wrong verdicts. See docs/replay.md."""

import argparse
import dataclasses
import fnmatch
import json
import os
import re
import textwrap
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.harness import ROOT
from benchmarks.replay import releases, report
from benchmarks.replay.corpus import KINDS, cases_of
from benchmarks.replay.play import Outcome, play

PAGE = ROOT / "docs" / "replay.md"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="*", help="only these cases, as in 'skip:*' or '*:parse-*'")
    add("--list", action="store_true", help="name the cases, and play none")
    add(
        "--resume", action="store_true", help="play only those with no kept outcome, or a wrong one"
    )
    add("--write", action="store_true", help="put the figures into the docs")
    add("--jobs", type=int, default=os.cpu_count(), help="how many cases to play at once")
    add("--results", type=Path, default=ROOT / "build" / "replay.jsonl", help="the kept outcomes")
    args = parser.parse_args()
    if args.write and args.pattern != "*":
        parser.error("--write needs the whole corpus, so leave out the pattern")
    return args


def kept_outcomes(path):
    """Return the latest outcome of each case that was ever played."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {each["name"]: Outcome(**each) for each in map(json.loads, lines)}


def show(case, outcome):
    wrong = report.is_wrong(case, outcome)
    mark = "WRONG" if wrong else ""
    print(f"{mark:<6}{outcome.verdict:<9}{outcome.seconds:>5} s  {case.name}", flush=True)
    if wrong and outcome.reason:
        print(textwrap.indent(outcome.reason[:1000], " " * 8), flush=True)


def write(tables):
    text = PAGE.read_text(encoding="utf-8")
    both = r"(?m)^\| Honest work \|.*(\n\|.*)*\n(\n\|.*)*"
    PAGE.write_text(re.sub(both, lambda _: tables, text), encoding="utf-8")


def main():
    args = parse_arguments()
    releases.install()
    # Finding a kind's cases runs tests, so spare that where the pattern names the kind.
    named = args.pattern.partition(":")[0]
    with ProcessPoolExecutor(args.jobs) as pool:
        found = pool.map(cases_of, [named] if named in KINDS else KINDS)
        cases = [c for each in found for c in each if fnmatch.fnmatchcase(c.name, args.pattern)]
        if not cases:
            raise SystemExit(f"No case matches {args.pattern}. --list names them all.")
        if args.list:
            print(*(case.name for case in cases), sep="\n")
            return 0
        outcomes = kept_outcomes(args.results) if args.resume else {}
        due = [c for c in cases if c.name not in outcomes or report.is_wrong(c, outcomes[c.name])]
        args.results.parent.mkdir(parents=True, exist_ok=True)
        with args.results.open("a", encoding="utf-8") as results:
            for case, outcome in zip(due, pool.map(play, due), strict=True):
                outcomes[case.name] = outcome
                print(json.dumps(dataclasses.asdict(outcome)), file=results, flush=True)
                show(case, outcome)
    played = [(case, outcomes[case.name]) for case in cases]
    tables, missed = report.tables(played), report.missed_targets(played, whole=args.pattern == "*")
    print("", tables, "", *(missed or ["Every target held."]), sep="\n")
    if args.write:
        write(tables)
    return int(bool(missed))


if __name__ == "__main__":
    raise SystemExit(main())
