"""Run every benchmark. `--write` also puts the figures and their chart into the docs."""

import argparse
import importlib
import re

from benchmarks.chart import chart
from benchmarks.harness import ROOT

AREAS = (
    "chat",
    "acp",
    "scale",
    "embedding",
    "tui",
    "loop",
    "large_repo",
    "checkpoints",
    "sandbox",
    "solid",
    "web",
    "cluster",
)
PAGE = ROOT / "docs" / "performance.md"


def row(figure):
    target = ""
    if figure.limit is not None:
        sign, result = "≥" if figure.at_least else "≤", "" if figure.held else ", **missed**"
        target = f"{sign} {figure.limit:g}{result}"
    digits = 0 if figure.unit in ("MiB", "") or figure.value >= 20 else 2
    value = f"{figure.value:.{digits}f}{'' if figure.unit == '×' else ' '}{figure.unit}".strip()
    return f"| {figure.work} | {value} | {target} | {figure.note} |"


def write(figures):
    table = "\n".join(
        ["| Work | Measured | Target | Detail |", "|---|---|---|---|", *map(row, figures)]
    )
    text = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(r"(?m)^\| Work \|.*(\n\|.*)*", lambda _: table, text), encoding="utf-8")
    PAGE.with_suffix(".svg").write_text(chart(figures), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--write", action="store_true")
    args, figures = parser.parse_args(), []
    for area in AREAS:
        for figure in importlib.import_module(f"benchmarks.{area}").run():
            print(figure, flush=True)
            figures.append(figure)
    if args.write:
        write(figures)
    return int(any(figure.held is False for figure in figures))


raise SystemExit(main())
