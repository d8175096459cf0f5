"""The single tests of one check, under ids that are the same in any copy of the folder.

The hooks write a journal for each run of pytest or `node --test`, whose name begins with its start
time. Each line is a JSON list `[KIND, FILE, NAME]`:

- `passed`, `failed` or `skipped`: a test, or with no name a whole file.
- `junit`: the runner writes these same tests to FILE too.
- `cut`: the process of FILE exited before its tests were done.
- `start` and `end`: the runner began, and it finished.
"""

import json
import os
from collections import Counter
from pathlib import Path

import attrs

from linx._util.text import whole_characters
from linx.adapters.system.untrusted import read_regular
from linx.domain.delivery.test_results import Result

MAX_JOURNAL_BYTES = 200_000_000
TEST_PATH_LIMIT = 4096
_RESULTS = {result.value: result for result in Result}


class ResultCollector:
    """Gathers the tests of one check, from all of its runners and reports."""

    def __init__(self, cwd: str) -> None:
        self.tests: dict[str, Result] = {}
        self._root = os.path.realpath(cwd)
        self._relative: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()

    def add(self, file: str, name: str, result: Result) -> None:
        """Add a test, or with no `name` a whole file. A repeated id gets a number, as `[#2]`."""
        file = self.relative(file)
        if not name:
            if self.tests.get(file) is not Result.FAILED:
                self.tests[file] = result
            return
        id = plain = f"{file}::{name.replace(self._root, '.')}"
        while id in self.tests:
            self._repeats[plain] += 1
            id = f"{plain}[#{self._repeats[plain] + 1}]"
        self.tests[id] = result

    def relative(self, file: str) -> str:
        """Return an absolute path as seen from the check's folder, and any other as it is."""
        if file not in self._relative:
            if len(path := file) > TEST_PATH_LIMIT:
                raise ValueError(f"it has a path of over {TEST_PATH_LIMIT:,} characters")
            if os.path.isabs(file):
                is_inside = file.startswith(self._root + os.sep)
                path = os.path.relpath(file if is_inside else os.path.realpath(file), self._root)
            self._relative[file] = path
        return self._relative[file]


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
        except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
            summary.cut_short = True
            summary.notes.append(f"The test runner's results cannot be read: {error}.")
    return summary


def _read(path: Path, results: ResultCollector, summary: JournalSummary) -> None:
    # A runner that was killed may leave half a line. One call to the parser is the fastest.
    lines = read_regular(path, MAX_JOURNAL_BYTES).decode().rpartition("\n")[0]
    entries = json.loads("[" + lines.replace("\n", ",") + "]")
    exited_early = {file for kind, file, _ in entries if kind == "cut"}
    ended = False
    for kind, file, name in entries:
        if result := _RESULTS.get(kind):
            if name or file not in exited_early:
                results.add(whole_characters(file), whole_characters(name), result)
        elif kind == "junit":
            summary.junit_files.add(results.relative(file))
        elif kind not in ("start", "cut", "end"):
            # It may have been a failure.
            raise ValueError("a line is damaged")
        ended |= kind == "end"
    for file in sorted(map(whole_characters, exited_early)):
        results.add(file, "", Result.FAILED)
        summary.notes.append(f"{results.relative(file)} exited before its tests were done.")
    summary.cut_short |= bool(exited_early) or not ended
