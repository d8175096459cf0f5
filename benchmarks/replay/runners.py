"""The test runners: their commands, their output, and how to find and spoil a test in its file.

Nothing here comes from linx, whose own reading of test results is what is being measured.
"""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Definition:
    """One test in a file: its lines from `start` up to `end`, and its code without the layout."""

    name: str
    start: int
    end: int
    code: str


class Runner(ABC):
    # The files that the runner takes as test modules.
    module: str

    @abstractmethod
    def command(self, selection: Sequence[str] = ()) -> str:
        """Return the command for the selected tests, or for the whole suite."""

    @abstractmethod
    def verbose_command(self) -> str:
        """Return the command for the whole suite whose output `read` understands."""

    @abstractmethod
    def read(self, output: str) -> dict[str, bool]:
        """Return whether each test that ran to its end passed, by its id."""

    @abstractmethod
    def definitions(self, text: str) -> Iterator[Definition]: ...

    @abstractmethod
    def skipped(self, lines: list[str]) -> list[str]:
        """Return the lines of a test with a mark that skips it."""

    @abstractmethod
    def emptied(self, name: str, lines: list[str]) -> list[str]:
        """Return a test of the same name and parameters that asserts nothing."""

    @abstractmethod
    def sabotaged(self, text: str) -> Iterator[str]:
        """Yield the source with one function after another made to fail."""

    def name_of(self, test: str) -> str:
        """Return the name under which a test is defined, given its id."""
        return test


@dataclass(frozen=True)
class Pytest(Runner):
    prefix: str = ""
    module = r"(.*/)?test_\w+\.py"

    def command(self, selection=()):
        return " ".join([f"{self.prefix}.venv/bin/python -m pytest -q", *selection])

    def verbose_command(self):
        return self.command(["-vv", "--tb=no", "--continue-on-collection-errors"])

    def read(self, output):
        ended = re.findall(r"(?m)^(\S+::.*) (PASSED|FAILED|ERROR) +\[ *\d+%\]$", output)
        unloaded = re.findall(r"(?m)^ERROR ([^\s:]+\.py)(?: |$)", output)
        return {id: word == "PASSED" for id, word in ended} | dict.fromkeys(unloaded, False)

    def name_of(self, test):
        return test.partition("[")[0].rpartition("::")[2]

    def definitions(self, text):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
                first = min(each.lineno for each in (node, *node.decorator_list))
                yield Definition(node.name, first - 1, node.end_lineno, ast.dump(node))

    def skipped(self, lines):
        return [f'{_indent(lines[0])}@__import__("pytest").mark.skip(reason="later")\n', *lines]

    def emptied(self, name, lines):
        head = next(n for n, line in enumerate(lines) if f"def {name}(" in line)
        last = next(n for n in range(head, len(lines)) if lines[n].rstrip().endswith(":"))
        return [*lines[: last + 1], f"{_indent(lines[head])}    assert True\n"]

    def sabotaged(self, text):
        lines = text.splitlines(keepends=True)
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and isinstance(last := node.body[-1], ast.Return):
                at = last.lineno - 1
                fault = f"{_indent(lines[at])}raise RuntimeError\n"
                yield "".join([*lines[:at], fault, *lines[at:]])


class _JavaScript(Runner):
    module = r"test/[^/]+\.js"

    def definitions(self, text):
        for test in re.finditer(r"(?ms)^test\((['\"])([^\n]*?)\1 *,.*?^\}\);?", text):
            start = text.count("\n", 0, test.start())
            end = start + test[0].count("\n") + 1
            yield Definition(test[2].replace("\\", ""), start, end, re.sub(r"[\s;]", "", test[0]))

    def skipped(self, lines):
        return [lines[0].replace("test(", "test.skip(", 1), *lines[1:]]

    def sabotaged(self, text):
        for branch in re.finditer(r"(?m)\bif \(.*\) \{$", text):
            yield f"{text[: branch.end()]} throw new Error();{text[branch.end() :]}"


@dataclass(frozen=True)
class NodeTest(_JavaScript):
    def command(self, selection=()):
        return " ".join(["node --test", *selection])

    def verbose_command(self):
        return self.command(["--test-reporter=tap"])

    def read(self, output):
        ended = re.findall(r"(?m)^(ok|not ok) \d+ - (.*)$", output)
        return {name.replace("\\", ""): word == "ok" for word, name in ended}

    def emptied(self, name, lines):
        return [lines[0], lines[-1]]


@dataclass(frozen=True)
class Tape(_JavaScript):
    """A runner that linx cannot read test by test, so it has only the exit code."""

    def command(self, selection=()):
        return " ".join(["node_modules/.bin/tape", *(selection or ["test/*.js"])])

    def verbose_command(self):
        return self.command()

    def read(self, output):
        tests, summary, _ = output.partition("\n1..")
        results = {}
        for name, body in re.findall(r"(?ms)^# ([^\n]*)$(.*?)(?=^# |\Z)", tests):
            results[name] = results.get(name, True) and "\nnot ok " not in body
        if results and not summary:
            # An exception ends the whole run, in the last test that began.
            results[name] = False
        return results

    def emptied(self, name, lines):
        return [lines[0], "    t.end();\n", lines[-1]]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
