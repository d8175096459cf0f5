"""Comparing a command's single tests before and after a change, and saying whether it holds.

A test's id is `FILE::NAME`, with any class or suite in between and parameters in brackets at the
end. A file or folder that could not be loaded is reported as one failed test, with its path as id.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import StrEnum
from typing import Self

import attrs

from linx.domain.delivery.check_inputs import words_of
from linx.domain.delivery.evidence import Breakage, CheckOutcome, CheckRun, ReportedTests
from linx.domain.delivery.tree import short_list

MAX_STORED_FAILURES = 2000
_MAX_NAMED = 20


class Result(StrEnum):
    """How one test ended. An expected failure counts as skipped."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


# By the test's id. It is empty for a command that reports no single tests.
ResultsByTest = Mapping[str, Result]


def summarize(tests: ResultsByTest) -> ReportedTests | None:
    """Return what a record keeps of a command's tests, or None if it reported none."""
    if not tests:
        return None
    counts = Counter(tests.values())
    failing = [id for id, result in tests.items() if result is Result.FAILED]
    return ReportedTests(
        passed=counts[Result.PASSED],
        failed=counts[Result.FAILED],
        skipped=counts[Result.SKIPPED],
        failing=tuple(failing[:MAX_STORED_FAILURES]),
    )


def file_of(test: str) -> str:
    return test.partition("::")[0]


@attrs.frozen
class CheckResult:
    """A run of a command with every test that it reported. Only `run` is stored."""

    run: CheckRun
    tests: ResultsByTest = attrs.field(factory=dict)

    @classmethod
    def from_record(cls, run: CheckRun) -> Self:
        """Rebuild what a stored run still tells: which tests failed."""
        return cls(run, dict.fromkeys(run.tests.failing if run.tests else (), Result.FAILED))

    def as_before(self, broke: Breakage) -> "CheckResult":
        """Return this result as it was before a Task broke the command, or some of its tests."""
        tests = {**self.tests, **dict.fromkeys(broke.tests, Result.PASSED)}
        if broke.tests and Result.FAILED in tests.values():
            return CheckResult(attrs.evolve(self.run, tests=summarize(tests)), tests)
        tests = {id: result for id, result in tests.items() if result is not Result.FAILED}
        run = CheckRun(command=self.run.command, outcome=CheckOutcome.PASSED, exit_code=0)
        return CheckResult(attrs.evolve(run, tests=summarize(tests)), tests)


@attrs.frozen(kw_only=True)
class Comparison:
    """How the tests of one command differ between two runs."""

    # Passed before, and fail now.
    regressed: tuple[str, ...] = ()
    # Did not run before, and fail.
    new_failures: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    # Ran before, and are now skipped or gone.
    missing: tuple[str, ...] = ()
    # Pass now, and failed before or are new.
    gained: tuple[str, ...] = ()


def compare(before: ResultsByTest, after: ResultsByTest) -> Comparison:
    """Set each test's result against its earlier one, in time that grows with their number."""
    earlier = _with_present_ids(before, after)
    found: dict[str, list[str]] = {field.name: [] for field in attrs.fields(Comparison)}
    unloaded_before, unloaded_now = _unloaded(before), _unloaded(after)
    for id, now in after.items():
        was = earlier.get(id) or (Result.FAILED if _is_under(id, unloaded_before) else None)
        if now is Result.FAILED:
            kind = {Result.PASSED: "regressed", Result.FAILED: "still_failing"}
            found[kind.get(was or Result.SKIPPED, "new_failures")].append(id)
        elif now is Result.PASSED and was is not Result.PASSED:
            found["gained"].append(id)
        elif now is Result.SKIPPED and earlier.get(id, Result.SKIPPED) is not Result.SKIPPED:
            found["missing"].append(id)
    files = {file_of(id) for id, result in after.items() if result is not Result.SKIPPED}
    running = {place for file in files for place in _with_folders(file)}
    for id, was in earlier.items():
        if id in after or was is Result.SKIPPED:
            continue
        if _is_under(id, unloaded_now):
            found["regressed"] += [id] if was is Result.PASSED else []
        elif "::" in id or id not in running:
            found["missing"].append(id)
    return Comparison(**{kind: tuple(ids) for kind, ids in found.items()})


def _unloaded(tests: ResultsByTest) -> set[str]:
    """Return the files and folders that could not be loaded. All of their tests were failing."""
    return {id for id, result in tests.items() if result is Result.FAILED and "::" not in id}


def _is_under(test: str, places: Set[str]) -> bool:
    return bool(places) and not places.isdisjoint(_with_folders(file_of(test)))


def _with_folders(path: str) -> Iterator[str]:
    """Yield a path, and each folder that it is in."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _with_present_ids(before: ResultsByTest, after: ResultsByTest) -> ResultsByTest:
    """Return `before`, with each parametrised id that is gone under a new id of its function.

    A parameter such as the time or an address gives a test another id in every run.
    """
    gone = [id for id in before if id not in after and id.endswith("]")]
    if not gone:
        return before
    new: dict[str, list[str]] = {}
    for id in reversed([id for id in after if id not in before and id.endswith("]")]):
        new.setdefault(_function_of(id), []).append(id)
    renamed = dict(before)
    for id in gone:
        if candidates := new.get(_function_of(id)):
            renamed[candidates.pop()] = renamed.pop(id)
    return renamed


def _function_of(test: str) -> str:
    file, _, name = test.partition("::")
    return f"{file}::{name.partition('[')[0]}"


@attrs.frozen(kw_only=True)
class Assessment:
    """Whether a command holds after a change. It does unless there is a `failure`."""

    failure: str = ""
    # The tests that the change broke, where the command reports them.
    broken: tuple[str, ...] = ()
    # These stand only if the review gives a reason.
    missing: tuple[str, ...] = ()
    # These were red before too, and are not held against the change.
    still_failing: tuple[str, ...] = ()


def assess_against_baseline(before: CheckResult, after: CheckResult) -> Assessment:
    """Assess a command's result against its baseline. Only new failures count.

    One that was red and names no failing test binds only once it has passed.
    """
    run, changes = after.run, compare(before.tests, after.tests)
    if before.run.tests and not after.tests:
        return _failed(run, "It reported single tests before, and now it reports none.")
    was_unexplained = before.run.unexplained
    if broken := changes.regressed + (() if was_unexplained else changes.new_failures):
        return _failed(run, f"These tests now fail: {short_list(broken, _MAX_NAMED)}.", broken)
    cut_off = run.outcome not in (CheckOutcome.PASSED, CheckOutcome.FAILED)
    if run.red and (not before.run.red or (cut_off and not was_unexplained)):
        return _failed(run)
    return Assessment(missing=changes.missing, still_failing=changes.still_failing)


def assess_task_check(before: CheckResult, after: CheckResult, checks: Sequence[str]) -> Assessment:
    """Assess one of a Task's own checks, which must pass.

    A check that stays red is excused if the Task turned one of its tests green or added one that
    passes, and if the failing ones failed before and no check selects them.
    """
    held = assess_against_baseline(before, after)
    if held.failure or not after.run.red:
        return held
    changes = compare(before.tests, after.tests)
    if selected := changes.new_failures + _selected(changes.still_failing, checks):
        names = short_list(selected, _MAX_NAMED)
        return _failed(after.run, f"These tests fail: {names}.", selected)
    return held if changes.still_failing and changes.gained else _failed(after.run)


def _selected(tests: Iterable[str], checks: Sequence[str]) -> tuple[str, ...]:
    """Return the tests that a word of the checks names, by file, by id or by name."""
    words = {word for check in checks for word in words_of(check)}
    ids = tuple(word.removeprefix("./") for word in words if "::" in word)
    files = {posixpath.basename(word) for word in words if "::" not in word}

    def is_named(test: str) -> bool:
        name = _function_of(test).rpartition("::")[2]
        by_id = any(re.search(rf"(^|/){re.escape(id)}($|::|\[)", test) for id in ids)
        return by_id or name in words or posixpath.basename(file_of(test)) in files

    return tuple(filter(is_named, tests))


def _failed(run: CheckRun, why: str = "", broken: tuple[str, ...] = ()) -> Assessment:
    first, _, output = str(run).partition("\n")
    if run.passed:
        first = f"`{run.command}` exited with 0, but does not count as passed"
    # The first line is all that the closing lines and `status` show, so it has the reason too.
    first = f"{first}. {why}" if why else first
    return Assessment(failure=f"{first}\n{output}".rstrip(), broken=broken)
