"""Finds the JUnit XML files that a check wrote, and reads their tests."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from xml.parsers import expat

from linx.adapters.checks.results import ResultCollector
from linx.adapters.system.untrusted import open_regular
from linx.domain.delivery.test_results import Result

LARGEST_REPORT = 50_000_000
# They are large and hold no report, so `**` passes over them, as it does over hidden folders.
_DEPENDENCIES = ("node_modules", "site-packages", "__pycache__")
_SCRIPT_FILE = re.compile(r"\S+\.[cm]?[jt]sx?")


def report_versions(cwd: str, patterns: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Return each matching file's path from `cwd`, with a value that changes when it is written."""
    versions: dict[str, tuple[int, ...]] = {}
    for pattern in patterns:
        for path in _matches(cwd, pattern):
            try:
                found = os.stat(path)
            except OSError:
                continue  # A dangling link, or a file that has just gone.
            if stat.S_ISREG(found.st_mode):
                version = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
                versions[os.path.relpath(path, cwd)] = version
    return versions


def _matches(folder: str, pattern: str) -> Iterator[str]:
    start, any_depth, rest = f"/{pattern}/".partition("/**/")
    for match in glob.glob(start[1:].rstrip("/") or ".", root_dir=folder):
        path = os.path.join(folder, match)
        if not any_depth:
            yield path
            continue
        for inner, folders, _ in os.walk(path):
            folders[:] = [name for name in folders if name[0] != "." and name not in _DEPENDENCIES]
            yield from _matches(inner, rest.rstrip("/") or "*")


def read_reports(cwd: str, files: Sequence[str], results: ResultCollector) -> list[str]:
    """Add the files' tests to `results`. Return a sentence for each file that cannot be read.

    XML of another kind, such as a coverage report, is a fault only if there is no JUnit beside it.
    """
    faults, others = [], []
    for file in files:
        try:
            report = _parse(os.path.join(cwd, file))
        except (OSError, ValueError, LookupError, expat.ExpatError) as error:
            faults.append(f"The test report {file} cannot be read: {error}.")
            continue
        if not report.has_suite:
            others.append(f"{file} is not JUnit XML. Name only test reports in `reports`.")
        for case in report.cases:
            results.add(*case)
    return faults + (others if len(others) == len(files) else [])


class _JUnitReport:
    """Collects the cases of one file, as the XML parser meets its elements."""

    def __init__(self) -> None:
        self.has_suite = False
        self.cases: list[tuple[str, str, Result]] = []
        # Each open suite, with the number of cases before it.
        self._suites: list[tuple[Mapping[str, str], int]] = []
        self._case: Mapping[str, str] | None = None
        self._result = Result.PASSED

    def on_start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "testcase":
            self._case = attributes
            self._result = _STATUSES.get(attributes.get("status", ""), Result.PASSED)
        elif tag in ("testsuite", "testsuites"):
            self.has_suite = True
            self._suites.append((attributes, len(self.cases)))
        elif tag in ("failure", "error"):
            self._result = Result.FAILED
        elif tag == "skipped" and self._result is not Result.FAILED:
            self._result = Result.SKIPPED

    def on_end(self, tag: str) -> None:
        if tag == "testcase" and self._case is not None:
            suite = self._suites[-1][0] if self._suites else {}
            self.cases.append((*_file_and_name(self._case, suite), self._result))
        elif tag in ("testsuite", "testsuites"):
            suite, first = self._suites.pop()
            is_red = any(suite.get(count, "").strip("0") for count in ("failures", "errors"))
            # A suite that could not be loaded may count a failure, and list no case for it.
            if is_red and all(case[2] is Result.PASSED for case in self.cases[first:]):
                self.cases.append((suite.get("file") or suite.get("name", tag), "", Result.FAILED))


_STATUSES = {
    "failed": Result.FAILED,
    "fail": Result.FAILED,
    "skipped": Result.SKIPPED,
    "notrun": Result.SKIPPED,
    "disabled": Result.SKIPPED,
}


def _file_and_name(case: Mapping[str, str], suite: Mapping[str, str]) -> tuple[str, str]:
    """Return the two parts of an id. Where a report names no file, a class or suite stands in."""
    name, group = case.get("name", "").strip(), case.get("classname", "").strip()
    # jest-junit and mocha repeat the test's title as its class.
    if name.endswith(group) and not _SCRIPT_FILE.fullmatch(group):
        group = ""
    file = case.get("file") or suite.get("file") or group or suite.get("name") or "tests"
    if name == file:
        return file, ""
    return file, f"{group}::{name}" if group and group != file else name or "unnamed"


def _parse(path: str) -> _JUnitReport:
    if os.path.getsize(path) > LARGEST_REPORT:
        raise ValueError(f"it is larger than {LARGEST_REPORT // 1_000_000} MB")
    report, parser = _JUnitReport(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = report.on_start, report.on_end
    parser.EntityDeclHandler = _refuse_entity
    with open_regular(os.path.realpath(path)) as file:
        parser.Parse(file.read(), True)
    return report


def _refuse_entity(*_: object) -> None:
    raise ValueError("it declares an XML entity")
