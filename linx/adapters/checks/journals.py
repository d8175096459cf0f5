"""Reads the journals that the hooks write, one for each run of pytest or `node --test`.

A journal's name begins with its start time. Each line is a JSON list `[KIND, FILE, NAME]`:

- `passed`, `failed` or `skipped`: a test, or with no name a whole file.
- `junit`: the runner writes these same tests to FILE too.
- `cut`: the process of FILE exited before its tests were done.
- `start` and `end`: the runner began, and it finished.
"""

import json
import re
from pathlib import Path

import attrs

from linx.adapters.checks.ids import ResultCollector
from linx.domain.delivery.test_results import Result

_RESULTS = {result.value: result for result in Result}
# Half of a surrogate pair is valid in JSON, and cannot be stored or printed.
_SURROGATE = re.compile("[\ud800-\udfff]")


@attrs.define
class JournalSummary:
    """What journals tell besides their tests. `junit_files` repeat those tests."""

    cut_short: bool = False
    junit_files: set[str] = attrs.field(factory=set)
    notes: list[str] = attrs.field(factory=list)


def read_journals(folder: Path, results: ResultCollector) -> JournalSummary:
    """Add the tests of every journal to `results`, in the order in which the runners started."""
    summary = JournalSummary()
    for path in sorted(folder.glob("*")):
        try:
            _read(path, results, summary)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            summary.cut_short = True
            summary.notes.append(f"The test runner's results cannot be read: {error}.")
    return summary


def _read(path: Path, results: ResultCollector, summary: JournalSummary) -> None:
    # A runner that was killed may leave half a line. One call to the parser is the fastest.
    lines = path.read_text("utf-8").rpartition("\n")[0]
    entries = json.loads("[" + lines.replace("\n", ",") + "]")
    exited_early = {file for kind, file, _ in entries if kind == "cut"}
    ended = False
    for kind, file, name in entries:
        if result := _RESULTS.get(kind):
            if name or file not in exited_early:
                results.add(_printable(file), _printable(name), result)
        elif kind == "junit":
            summary.junit_files.add(results.relative(file))
        ended |= kind == "end"
    for file in sorted(exited_early):
        results.add(_printable(file), "", Result.FAILED)
        summary.notes.append(f"{results.relative(file)} exited before its tests were done.")
    summary.cut_short |= bool(exited_early) or not ended


def _printable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
