"""Run the benchmarks of some areas, or of all. `--write` also puts the figures into the docs."""

import argparse
import importlib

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
CHARTED = {"chat", "acp"}
PAGE = ROOT / "docs" / "performance.md"


def row(figure):
    target = ""
    if figure.limit is not None:
        sign, result = "≥" if figure.at_least else "≤", "" if figure.held else ", **missed**"
        target = f"{sign} {figure.limit:.10g}{result}"
    digits = 0 if figure.unit in ("MiB", "") or figure.value >= 20 else 2
    value = f"{figure.value:.{digits}f}{'' if figure.unit == '×' else ' '}{figure.unit}".strip()
    return f"| {figure.work} | {value} | {target} | {figure.note} |"


def write(figures):
    """Replace each figure's row in the page. A new row goes after the one measured before it."""
    lines = PAGE.read_text(encoding="utf-8").split("\n")
    place = lines.index("| Work | Measured | Target | Detail |") + 1
    for figure in figures:
        found = [n for n, line in enumerate(lines) if line.startswith(f"| {figure.work} |")]
        place = found[0] if found else place + 1
        lines[place : place + bool(found)] = [row(figure)]
    PAGE.write_text("\n".join(lines), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", default=AREAS, help=", ".join(AREAS))
    parser.add_argument("--write", action="store_true")
    args, figures = parser.parse_args(), []
    if unknown := set(args.areas) - set(AREAS):
        parser.error(f"no area is called {', '.join(unknown)}")
    for area in args.areas:
        for figure in importlib.import_module(f"benchmarks.{area}").run():
            print(figure, flush=True)
            figures.append(figure)
    if args.write:
        write(figures)
        if set(args.areas) >= CHARTED:
            PAGE.with_suffix(".svg").write_text(chart(figures), encoding="utf-8")
    return int(any(figure.held is False for figure in figures))


if __name__ == "__main__":
    raise SystemExit(main())
