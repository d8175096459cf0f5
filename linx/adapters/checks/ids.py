"""Gives reported tests ids that are the same in any copy of the folder."""

import os
from collections import Counter

from linx.domain.delivery.test_results import Result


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
        id = f"{file}::{name.replace(self._root, '.')}"
        if id in self.tests:
            self._repeats[id] += 1
            id = f"{id}[#{self._repeats[id] + 1}]"
        self.tests[id] = result

    def relative(self, file: str) -> str:
        """Return an absolute path as seen from the check's folder, and any other as it is."""
        if file not in self._relative:
            path = file
            if os.path.isabs(file):
                is_inside = file.startswith(self._root + os.sep)
                path = os.path.relpath(file if is_inside else os.path.realpath(file), self._root)
            self._relative[file] = path
        return self._relative[file]
