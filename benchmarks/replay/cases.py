"""A change as a Task: the repo that the worker finds, the Task's check, and the gate."""

import json
import re
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.replay.changes import Change, replacing
from benchmarks.replay.releases import Files
from benchmarks.replay.runners import Pytest

SCRIPT, GOLDEN = "scripts/check.sh", "baseline/failures.txt"
_IGNORED = b"\n__pycache__/\n.pytest_cache/\n/.venv\nnode_modules/\nlib/\n"


class Shape(StrEnum):
    # The release's tests are in the repo already, and some are red.
    TESTS_FIRST = "tests-first"
    # The worker brings the tests with the code.
    TESTS_WITH_CODE = "tests-with-code"


class Setting(StrEnum):
    """How the Task is checked. The gate is always the whole suite."""

    NARROW = "narrow"
    WHOLE = "whole"
    # Both are `make check`, which runs a script that runs the suite.
    MAKE = "make"
    # Both are a script of package.json.
    NPM = "npm"
    # The check compares a list of the failing tests with a golden file.
    GOLDEN = "golden"
    # The tests are under `Tests/`.
    CAPITAL = "capital"
    # The user's shell profile ends by starting another shell.
    PROFILE = "profile"


@dataclass(frozen=True)
class Stage:
    """A Task and its repo, before anybody has worked on it."""

    change: Change
    shape: Shape
    setting: Setting

    def __str__(self) -> str:
        return f"{self.change}:{self.shape}:{self.setting}"

    @property
    def possible(self) -> bool:
        change = self.change
        is_python = isinstance(change.project.runner, Pytest)
        if self.setting is Setting.NPM and is_python:
            return False
        if self.setting is Setting.CAPITAL and "tests/__init__.py" not in change.new.files:
            return False
        return self.shape is Shape.TESTS_WITH_CODE or bool(change.red(change.old.files))

    @property
    def start(self) -> Files:
        """The files of the repo's one commit."""
        old, new = self.change.old.files, self.change.new.files
        if self.shape is Shape.TESTS_FIRST:
            return self.arrange(replacing(old, self.change.project.is_test, new))
        return self.arrange(old)

    @property
    def gate(self) -> str:
        indirect = {Setting.MAKE: "make check", Setting.NPM: "npm run --silent suite"}
        return indirect.get(self.setting) or self.change.project.runner.command()

    @property
    def check(self) -> str:
        if self.setting is Setting.NARROW:
            return self.change.project.runner.command(self.change.selection)
        return f"sh {SCRIPT} | diff - {GOLDEN}" if self.setting is Setting.GOLDEN else self.gate

    def arrange(self, release: Files) -> Files:
        """Return a release's files with what the setting adds to them."""
        files = release | {".gitignore": release.get(".gitignore", b"") + _IGNORED}
        suite = self.change.project.runner.command()
        match self.setting:
            case Setting.MAKE:
                files["Makefile"] = f"check:\n\tsh {SCRIPT}\n".encode()
                files[SCRIPT] = f"set -e\n{suite}\n".encode()
            case Setting.NPM:
                files = with_npm_script(files, suite)
            case Setting.GOLDEN:
                failures = "grep -E '^(FAILED|ERROR|not ok)' | cut -c 1-60"
                files[SCRIPT] = f"echo Failing:\n{suite} 2>&1 | {failures}\n".encode()
                files[GOLDEN] = b"Failing:\n"
            case Setting.CAPITAL:
                files = {re.sub("^tests/", "Tests/", path): data for path, data in files.items()}
        return files


def with_npm_script(files: Files, command: str) -> Files:
    package = json.loads(files["package.json"])
    package["scripts"]["suite"] = command
    return files | {"package.json": json.dumps(package, indent=2).encode() + b"\n"}
