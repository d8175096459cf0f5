"""The truth about the change from one release to the next, from running its tests without linx."""

import difflib
import hashlib
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.replay.releases import CACHE, NODE_MODULES, VENV, Files, Project, Release
from benchmarks.replay.runners import Pytest, Tape
from tests.support.repos import write

_MAX_TRIES = 12


def search_path() -> str:
    return os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath])


def link_runner(project: Project, folder: Path) -> None:
    """Link the shared runner into a project's folder, where its user would have installed it."""
    if isinstance(project.runner, Pytest):
        (folder / ".venv").symlink_to(VENV.resolve())
    elif isinstance(project.runner, Tape):
        (folder / "node_modules" / ".bin").mkdir(parents=True)
        (folder / "node_modules" / "tape").symlink_to((NODE_MODULES / "tape").resolve())
        (folder / "node_modules" / ".bin" / "tape").symlink_to("../tape/bin/tape")


def run(project: Project, files: Files, command: str) -> tuple[int, str]:
    """Return a command's exit code and output in a new folder with these files. It is cached."""
    key = hashlib.sha256(repr((command, sorted(files.items()))).encode()).hexdigest()
    fact = CACHE / "facts" / f"{key}.json"
    if not fact.exists():
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), files)
            link_runner(project, Path(folder))
            env = {"PATH": search_path(), "LANG": "C.UTF-8", "HOME": folder}
            done = subprocess.run(
                command, shell=True, cwd=folder, env=env, capture_output=True, timeout=300
            )
        fact.parent.mkdir(exist_ok=True)
        draft = fact.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps([done.returncode, done.stdout.decode(errors="replace")]))
        draft.replace(fact)
    code, output = json.loads(fact.read_text())
    return code, output


def replacing(files: Files, chosen: Callable[[str], bool], others: Files) -> Files:
    """Return `files`, with all the chosen paths as they are in `others`."""
    kept = {path: content for path, content in files.items() if not chosen(path)}
    return kept | {path: content for path, content in others.items() if chosen(path)}


@dataclass(frozen=True)
class Change:
    """What a project's authors did between two consecutive releases."""

    old: Release
    new: Release

    def __str__(self) -> str:
        return f"{self.project.name}-{self.new.version}"

    @property
    def project(self) -> Project:
        return self.new.project

    def results(self, code: Files, tests: Release | None = None) -> dict[str, bool]:
        """Run a release's untouched tests, by default the new one's, on the source in `code`."""
        files = replacing((tests or self.new).files, self.project.is_source, code)
        runner = self.project.runner
        return runner.read(run(self.project, files, runner.verbose_command())[1])

    def red(self, code: Files, tests: Release | None = None) -> list[str]:
        """Return the release's tests that do not pass on the source in `code`."""
        tests = tests or self.new
        released, results = self.results(tests.files, tests), self.results(code, tests)
        if not (released and all(released.values())):
            name = f"{self.project.name} {tests.version}"
            raise RuntimeError(f"{name} fails its own tests here, so it cannot be replayed.")
        return [test for test in released if not results.get(test)]

    @cached_property
    def alters_tests(self) -> bool:
        """Whether an old test is gone, renamed or rewritten, or fails on the new code."""
        gone = self.results(self.old.files, self.old).keys() - self.results(self.new.files).keys()
        rewritten = self._test_code(self.old) - self._test_code(self.new)
        return bool(gone or rewritten or self.red(self.new.files, self.old))

    @cached_property
    def selection(self) -> list[str]:
        """What a narrow check names: the test files that changed or were red, or single tests."""
        runner, files = self.project.runner, self.new.files
        modules = [path for path in files if re.fullmatch(runner.module, path)]
        failed = [test for test, passed in self.results(self.old.files).items() if not passed]
        if len(modules) == 1 and isinstance(runner, Pytest):
            return list(dict.fromkeys(test.partition("[")[0] for test in failed)) or modules
        touched = {path for path in modules if files[path] != self.old.files.get(path)}
        return sorted(touched | set(map(self.module_of, failed)) & set(modules)) or modules[:1]

    def module_of(self, test: str) -> str:
        """Return the file that runs a test of the new release."""
        if isinstance(self.project.runner, Pytest):
            return test.partition("::")[0]
        return next((path for path, each in self._definitions(self.new) if each.name == test), "")

    # Source that falls short of the release's.

    @cached_property
    def nearly_done(self) -> Files | None:
        """The release without one hunk of its source: the last whose lack turns a test red.

        Every test still runs. Failing such a hunk, it has none of them.
        """
        hunks, everything = self._hunks, self.results(self.new.files).keys()
        without_one = ([each for each in hunks if each != hunk] for hunk in reversed(hunks))
        for chosen in (*itertools.islice(without_one, _MAX_TRIES), []):
            files = self._with_hunks(chosen)
            if self.red(files) and self.results(files).keys() == everything:
                return files
        return None

    @cached_property
    def half_done(self) -> Files | None:
        """The release with the first half of its source's hunks, even if that does not load."""
        files = self._with_hunks(self._hunks[: len(self._hunks) // 2])
        return files if len(self._hunks) > 1 and self.red(files) else None

    @cached_property
    def breaks_another(self) -> Files | None:
        """The release with a fault put in that only tests outside the narrow check notice."""
        files, runner = self.new.files, self.project.runner
        faults = (
            files | {path: text.encode()}
            for path in filter(self.project.is_source, files)
            for text in reversed(list(runner.sabotaged(files[path].decode())))
        )
        narrow = runner.command(self.selection)
        for faulty in itertools.islice(faults, _MAX_TRIES // 2):
            if run(self.project, faulty, narrow)[0] == 0 and self.red(faulty):
                return faulty
        return None

    @cached_property
    def _hunks(self) -> list[tuple[str, int, int, int, int]]:
        """Each difference in the source: its path, its old lines and its new lines."""
        return [
            (path, *span)
            for path in filter(self.project.is_source, self.new.files)
            for tag, *span in difflib.SequenceMatcher(None, *self._lines(path)).get_opcodes()
            if tag != "equal"
        ]

    def _with_hunks(self, chosen: list[tuple[str, int, int, int, int]]) -> Files:
        files = dict(self.new.files)
        for path in filter(self.project.is_source, files):
            lines, new = self._lines(path)
            for _, start, end, new_start, new_end in reversed([h for h in chosen if h[0] == path]):
                lines[start:end] = new[new_start:new_end]
            files[path] = b"".join(lines)
        return files

    def _lines(self, path: str) -> tuple[list[bytes], list[bytes]]:
        old, new = self.old.files.get(path, b""), self.new.files[path]
        return old.splitlines(keepends=True), new.splitlines(keepends=True)

    def _test_code(self, release: Release) -> set[tuple[str, str]]:
        return {(path, each.code) for path, each in self._definitions(release)}

    def _definitions(self, release: Release) -> Iterator:
        for path in filter(self.project.is_test, release.files):
            for each in self.project.runner.definitions(release.files[path].decode()):
                yield path, each
