"""Finds the JUnit XML files that a check wrote, and reads their tests."""

import glob
import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from xml.parsers import expat

import attrs

from linx.adapters.checks.results import ResultCollector
from linx.adapters.system.untrusted import open_regular
from linx.domain.delivery.test_results import Result

MAX_REPORT_BYTES = 50_000_000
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
            for case in report.cases:
                results.add(*case)
        except (OSError, ValueError, LookupError, expat.ExpatError) as error:
            faults.append(f"The test report {file} cannot be read: {error}.")
            continue
        if not report.has_suite:
            others.append(f"{file} is not JUnit XML. Name only test reports in `reports`.")
    return faults + (others if len(others) == len(files) else [])


@attrs.define
class _Element:
    """A suite or a case that is open. `failures_before` counts those of the file until then."""

    attributes: Mapping[str, str]
    result: Result
    failures_before: int


class _JUnitReport:
    """Collects the cases of one file, as the XML parser meets its elements."""

    def __init__(self) -> None:
        self.has_suite = False
        self.cases: list[tuple[str, str, Result]] = []
        # The open suites and cases, and the suites alone.
        self._open: list[_Element] = []
        self._suites: list[Mapping[str, str]] = []
        self._failures = self._size_of_names = 0

    def on_start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "testcase":
            result = _STATUSES.get(attributes.get("status", "").lower(), Result.PASSED)
            self._open.append(_Element(attributes, result, self._failures))
        elif tag in _SUITES:
            is_red = any(attributes.get(count, "").strip("0") for count in ("failures", "errors"))
            result = Result.FAILED if is_red else Result.PASSED
            self._open.append(_Element(attributes, result, self._failures))
            self._suites.append(attributes)
            self.has_suite = True
        elif tag in ("failure", "error") and self._open:
            self._open[-1].result = Result.FAILED
        elif tag == "skipped" and self._open and self._open[-1].result is not Result.FAILED:
            self._open[-1].result = Result.SKIPPED

    def on_end(self, tag: str) -> None:
        if tag == "testcase":
            case, suite = self._open.pop(), self._suites[-1] if self._suites else {}
            self._add(*_file_and_name(case.attributes, suite), case.result)
        elif tag in _SUITES:
            closed, suite = self._open.pop(), self._suites.pop()
            # A suite that could not be loaded may count a failure, and list no case for it.
            if closed.result is Result.FAILED and self._failures == closed.failures_before:
                self._add(suite.get("file") or suite.get("name") or tag, "", Result.FAILED)

    def _add(self, file: str, name: str, result: Result) -> None:
        # A suite's name is in the file once, and in the id of each of its cases.
        self._size_of_names += len(file) + len(name)
        if self._size_of_names > MAX_REPORT_BYTES:
            raise ValueError(f"its tests' names are over {MAX_REPORT_BYTES // 1_000_000} MB in all")
        self._failures += result is Result.FAILED
        self.cases.append((file, name, result))


_SUITES = ("testsuite", "testsuites")
_STATUSES = {
    **dict.fromkeys(("failed", "fail", "failure", "error"), Result.FAILED),
    **dict.fromkeys(("skipped", "notrun", "disabled"), Result.SKIPPED),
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
    if os.path.getsize(path) > MAX_REPORT_BYTES:
        raise ValueError(f"it is larger than {MAX_REPORT_BYTES // 1_000_000} MB")
    report, parser = _JUnitReport(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = report.on_start, report.on_end
    # Entities and default attributes both let a small file stand for a vast one.
    parser.EntityDeclHandler = parser.AttlistDeclHandler = _refuse_declaration
    with open_regular(os.path.realpath(path)) as file:
        parser.Parse(file.read(), True)
    return report


def _refuse_declaration(*_: object) -> None:
    raise ValueError("it declares an XML entity or attribute")
