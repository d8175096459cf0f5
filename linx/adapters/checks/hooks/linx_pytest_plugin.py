"""Writes each test's result to a journal, whose format `results.py` gives.

This runs in the project's own Python, from 3.7 on, and so imports nothing of linx.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

# This folder, from `sitecustomize.py`, which has hidden the real `__file__`.
HOOKS = str(__spec__.loader_state)
_HOOK_VARIABLES = (
    ("PYTHONPATH", ":", HOOKS),
    ("NODE_OPTIONS", " ", "--require=" + json.dumps(HOOKS + "/node.cjs", ensure_ascii=False)),
)
# One of these is set while pytest, node, jest or vitest runs a project's tests.
_INSIDE_TESTS = ("LINX_TEST_JOURNAL", "JEST_WORKER_ID", "VITEST")
_running: list[JournalWriter] = []


class JournalWriter:
    """The plugin of one outermost pytest run."""

    def __init__(self, path: str) -> None:
        self._pid, self._interrupted, self._root_dir = os.getpid(), False, ""
        # Opened now, as tests may replace `open` or the whole file system.
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._encode = json.JSONEncoder().encode
        self._results: dict[tuple[str, object], str] = {}

    def configure(self, config: Any) -> None:
        self._root_dir = str(getattr(config, "rootpath", None) or config.rootdir)
        junit = getattr(config.option, "xmlpath", None)
        if junit:
            self._write("junit", os.path.abspath(os.path.expandvars(os.path.expanduser(junit))))
        config.pluginmanager.register(self, "linx-journal")

    def close(self, *, finished: bool) -> None:
        if finished and not self._interrupted:
            self._write("end")
        with contextlib.suppress(OSError):
            self._file.close()

    def pytest_keyboard_interrupt(self) -> None:
        """Note an early end. `pytest.exit` comes here too, and may name exit code 0."""
        self._interrupted = True

    def pytest_internalerror(self) -> None:
        self._interrupted = True

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed or (report.skipped and "::" not in report.nodeid):
            self._write(report.outcome, self._file_of(report))

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Fold the reports of a test's set-up, subtests, call and teardown into one result."""
        key = report.nodeid, getattr(report, "node", None)
        result = self._results.pop(key, None)
        is_subtest = type(report).__name__.lower() == "subtestreport"
        if report.outcome not in ("passed", "failed", "skipped"):
            result = None  # A plugin will run it again.
        elif report.failed:
            result = "failed"
        elif result != "failed" and not is_subtest and (report.when == "call" or report.skipped):
            result = report.outcome
        if result and report.when in ("setup", "call"):
            self._results[key] = result
        elif result:
            self._write(result, self._file_of(report), report.nodeid.partition("::")[2])

    def _file_of(self, report: Any) -> str:
        by_id = os.path.join(self._root_dir, report.nodeid.partition("::")[0])
        return getattr(report, "linx_file", by_id)

    def _write(self, kind: str, file: str = "", name: str = "") -> None:
        # A test may fork, or close every descriptor. A journal with no end then says so.
        if os.getpid() == self._pid:
            with contextlib.suppress(OSError):
                self._file.write(self._encode([kind, file, name]).encode() + b"\n")


def _journal_path() -> str | None:
    """Return where this run reports, or None if another run's tests started it."""
    folder, outer = os.environ.get("LINX_TEST_JOURNALS"), os.environ.get("LINX_TEST_JOURNAL", "")
    if _running or not folder or not os.access(folder, os.W_OK):
        return None
    if outer.endswith(f"-{os.getpid()}"):
        return outer  # A conftest.py has started pytest anew with `os.exec`.
    if any(name in os.environ for name in _INSIDE_TESTS):
        return None
    return os.path.join(folder, f"{time.time_ns()}-{os.getpid()}")


def _run_every_test(config: Any) -> None:
    config.option.maxfail = 0
    config.option.continue_on_collection_errors = True


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_parse() -> Generator[None, Any, None]:
    """Begin the journal before any conftest.py can import the code under test."""
    path = _journal_path()
    if path is None:
        yield
        return
    writer = JournalWriter(path)
    _running.append(writer)
    os.environ["LINX_TEST_JOURNAL"] = path

    def close(finished: bool = True) -> None:
        writer.close(finished=finished)
        _running.clear()
        os.environ.pop("LINX_TEST_JOURNAL", None)

    outcome = yield
    if outcome.excinfo:
        close(finished=not isinstance(outcome.excinfo[1], SystemExit))
        return
    config = outcome.get_result()
    _run_every_test(config)
    writer.configure(config)
    config.add_cleanup(close)


@pytest.hookimpl(hookwrapper=True)
def pytest_collection(session: Any) -> Generator[None, Any, None]:
    """Take the hooks out of the tests' environment. Until now, xdist's workers had to get them."""
    if hasattr(session.config, "workerinput") and "LINX_TEST_JOURNAL" in os.environ:
        _run_every_test(session.config)
    for name, separator, hook in _HOOK_VARIABLES:
        value = os.environ.get(name, "")
        if hook in value:
            # A script may go on to start another run.
            session.config.add_cleanup(partial(os.environ.update, {name: value}))
            os.environ[name] = _without(hook, value, separator)
            if not os.environ[name]:
                del os.environ[name]
    yield


def _without(hook: str, value: str, separator: str) -> str:
    return value.replace(hook + "/", "").replace(hook + separator, "").replace(hook, "")


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Generator[None, Any, None]:
    _name_file((yield), collector)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any) -> Generator[None, Any, None]:
    _name_file((yield), item)


def _name_file(outcome: Any, node: Any) -> None:
    """Put the file on a report. The node's id lacks it if it is outside pytest's root folder."""
    if not outcome.excinfo:
        outcome.get_result().linx_file = str(getattr(node, "path", None) or node.fspath)
