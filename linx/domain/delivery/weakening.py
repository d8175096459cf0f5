"""Changes that could make checks pass without the work being done. The review must judge each."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence, Set

import attrs

from linx.domain.delivery.check_inputs import files_run, named_files
from linx.domain.delivery.tree import ChangeKind, FileChange

_MAX_LINES = 20
_MAX_LINE_LENGTH = 200


def _any_of(*patterns: str, flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(patterns), flags)


_TEST_MODULE = _any_of(
    r"(^|/)test[_-][^/]*$",
    r"(^|/)tests?\.\w+$",
    r"[._-](tests?|spec|cy)\.\w+$",
    r"(?-i:(Tests?|IT|Spec)\.(java|kt|scala|groovy|cs|swift|php)$)",
    r"\.(bats|feature)$",
    flags=re.IGNORECASE,
)
# Node's runners take every script there as a test, whatever its name.
_IN_NODE_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__)/.*\.[cm]?[jt]sx?$", re.IGNORECASE)
_TEST_FILE = _any_of(
    _TEST_MODULE.pattern,
    r"(^|/)(tests?|testing|specs?|e2e|__tests__|__snapshots__|__mocks__|testdata|fixtures)/",
    r"(^|/)(goldens?|expected)[/._-]",
    r"[._-](golden|expected|approved|snap)(\.\w+)?$",
    flags=re.IGNORECASE,
)
# What Python would load in place of a test runner, or into one.
_SHADOWS_RUNNER = _any_of(
    r"^((src|lib)/)?(_?pytest|pluggy|unittest|doctest)(/|\.py$)",
    r"\.pth$|-info/entry_points\.txt$",
    flags=re.IGNORECASE,
)
# Files that are about checks as a whole, so that a new one can switch tests off too.
_SETTINGS_FILE = _any_of(
    r"(^|/)\.helloagents/verify\.ya?ml$",
    r"(^|/)(conftest|noxfile|sitecustomize|usercustomize|pytest|unittest)\.py$",
    r"(^|/)\.?(pytest|tox|mypy|ruff|nextest|clippy|golangci)\.(ini|toml|ya?ml)$",
    r"(^|/)(jest|vitest|playwright|cypress|karma|eslint|ava)\.(conf|config|setup|workspace)\.\w+$",
    r"(^|/)\.(coveragerc|flake8|pylintrc|mocharc|nycrc|c8rc|eslintrc|eslintignore|shellcheckrc)",
    r"(^|/)(tsconfig[^/]*\.json|phpunit\.xml[^/]*|testng\.xml|junit-platform\.properties)$",
    r"(^|/)(\.github/workflows/|\.gitlab-ci\.yml$|\.cargo/config|\.mvn/|\.npmrc$)",
    flags=re.IGNORECASE,
)
# Files that hold check settings among other things, such as dependencies.
_BUILD_FILE = _any_of(
    r"(^|/)(pyproject\.toml|setup\.cfg|package\.json|deno\.jsonc?|Cargo\.toml|pom\.xml)$",
    r"(^|/)(build\.gradle(\.kts)?|gradle\.properties|vite\.config\.\w+|composer\.json)$",
    r"(^|/)((GNU)?makefile|justfile|taskfile\.ya?ml|CMakeLists\.txt)$",
    flags=re.IGNORECASE,
)
_ABOUT_CHECKS = _any_of(
    r"test|lint|check|verify|cover|skip|ignore|exclude|addopts|strict|fail|harness|scripts",
    r"jest|mocha|mypy|ruff|tsc|surefire|\|\| *(true|:)|exit 0",
    flags=re.IGNORECASE,
)
_SWITCHED_OFF = _any_of(
    r"\b(mark|pytest|unittest)\.(skip|xfail|importorskip|expectedFailure)",
    r"@(skip|expectedFailure)|\b[sS]kipTest\b|\b__test__\s*=\s*False",
    r"\b(it|test|describe|suite|context|this|t)(\.\w+)?\.(skip|skipIf|only|todo|failing|fixme)\b",
    r"\b(xit|xtest|xdescribe|fdescribe)\(|\b(skip|todo|only)\s*:\s*(true|['\"])",
    r"\b[tb]\.Skip(f|Now)?\(|^//\s*(go:build|\+build)\s",
    r"#\[(ignore|should_panic)|#\[cfg_attr\(.*ignore",
    r"@(Disabled|Ignore)|\bassume(True|False|That)\(|@Test\(.*enabled\s*=\s*false",
    r"^\s*skip(\s+['\"]|\s*$)|^\s*exit 0\b|\|\|\s*(true|:)\s*$|^\s*set \+e",
    r"\b(os\._exit|sys\.exit|process\.exit|os\.Exit|System\.exit)\(0?\)",
)
# An added line that ends a test early, or comments the rest of it out.
_CUT_SHORT = re.compile(r"^\s*(return;?|/\*|if \(?(False|false|0)\)?\s*[:{])\s*$")
# Rust and doctests keep tests in the file that they test.
_INLINE_TEST = re.compile(r"#\[(\w+::)?test\b|#\[cfg\(test\)\]|\bassert(_eq|_ne)?!|^\s*>>> ")
_INLINE_SKIP = re.compile(r"#\[(ignore|should_panic)|doctest:\s*\+SKIP")
_SILENCED = _any_of(
    r"#\s*(noqa|type:\s*ignore|pragma:\s*no cover|pylint:\s*disable|shellcheck disable)",
    r"@ts-(ignore|nocheck)|eslint-disable|//\s*nolint|#!?\[allow\(|@SuppressWarnings",
)
# Code under test that does this can give its runner the exit code 0, whatever the tests found.
_ENDS_THE_PROCESS = _any_of(
    r"\b(_exit|reallyExit)\b|\bprocess\.(on|once)\(\s*.(exit|beforeExit)|\bexitCode\s*=\s*0",
    r"\b(sys\.exit|process\.exit|os\.Exit|System\.exit|SystemExit)\(\s*0?\s*\)",
    r"^(exit|quit)\(\s*0?\s*\)|^raise SystemExit$",
)
_DEFINED = re.compile(r"\b(?:def|class|function) +(\w+)")
_DEFINED_TEST = re.compile(r"^\s*(?:async +)?def +(test\w*)", re.MULTILINE)
# What lets a conftest.py choose or judge tests, and not only offer them fixtures.
_STEERS_PYTEST = re.compile(r"\bpytest_\w+\s*[(=]|collect_ignore|autouse")
_ASSERTS = _any_of(
    r"assert|expect|raises|should|\b(t\.(Error|Fatal)|require\.)",
    r"\bt\.(\w*equals?|same|is|ok|notOk|true|false|throws|match)\(",
    flags=re.IGNORECASE,
)
_PATCHES = re.compile(r"^(\w+\.[\w.]+ *=[^=]|setattr\(|del )", re.MULTILINE)
_GREW = "lines added to an existing test file"
_INLINE_REASON = "tests inside a source file skipped, changed or removed"
_SILENCED_REASON = "a linter or type checker silenced"


@attrs.frozen(kw_only=True)
class Suspect:
    """A change to a file that may have weakened a test or a check.

    `lines` are the diff lines that raised the doubt, with their signs.
    A `grave` change stands only if the review justifies it, and any other unless it objects.
    """

    path: str
    reason: str
    lines: tuple[str, ...] = ()
    grave: bool = True
    # The single tests that it is about. A reason for each of them serves as one for the file.
    tests: tuple[str, ...] = ()

    @property
    def item(self) -> str:
        """The `item` of the review's Finding on this change."""
        return f"{self.path}: {self.reason}"

    def __str__(self) -> str:
        return "\n    ".join([self.item, *self.lines])


def suspect_changes(
    changes: Iterable[FileChange],
    checks: Sequence[str],
    failures: str = "",
    reached: Set[str] = frozenset(),
) -> tuple[Suspect, ...]:
    """Return the deleted, skipped or changed tests and check settings. New tests raise no doubt.

    This goes by names and patterns alone. `failures` is what the checks said before the work, and
    `reached` is the files that they run through others.
    """
    named, run = named_files(checks) | reached, files_run(checks) | reached
    return tuple(
        Suspect(
            path=change.path,
            reason=doubt[0],
            lines=_excerpt(doubt[1]),
            grave=_is_grave(change, run, failures),
        )
        for change in changes
        if (doubt := _why_suspect(change, named))
    )


def runs_tests(change: FileChange, run: Set[str]) -> bool:
    """Return whether a changed file is a test, or runs or configures tests.

    `run` is the files that the checks run.
    """
    path = change.path
    known = (_TEST_FILE, _SETTINGS_FILE, _SHADOWS_RUNNER)
    if _BUILD_FILE.search(path):
        return _holds_check_settings(change) or (path in run and not path.endswith(".json"))
    return path in run or any(pattern.search(path) for pattern in known)


def only_adds_tests(change: FileChange, failures: str) -> bool:
    """Return whether the change is a new file, or only new tests in an old one."""
    grew = not change.note and not change.lines("-") and _adds_tests(change, failures)
    return change.kind is ChangeKind.ADDED or grew


def may_hide_tests(change: FileChange) -> bool:
    """Return whether a change to a file that runs tests could keep a failing one from showing."""
    if posixpath.basename(change.path) == "conftest.py":
        added = "\n".join(change.lines("+"))
        return bool(change.note or _STEERS_PYTEST.search(added) or _PATCHES.search(added))
    return not _TEST_FILE.search(change.path) or bool(_SETTINGS_FILE.search(change.path))


def replaces_own_test(change: FileChange, tests: Iterable[str]) -> bool:
    """Return whether a change defines a test's name more often than such a test was run.

    In Python a second function of one name replaces the first without a word.
    """
    defined = Counter(_DEFINED_TEST.findall("\n".join(change.lines("+"))))
    if not (repeated := {name: count for name, count in defined.items() if count > 1}):
        return False
    functions = {test.partition("[")[0] for test in tests}
    ran = Counter(function.rpartition("::")[2] for function in functions)
    return any(0 < ran[name] < count for name, count in repeated.items())


def cleared_by_evidence(
    suspect: Suspect, tested: Set[str], *, has_gate: bool, old_tests_hold: bool
) -> bool:
    """Return whether running things has shown that a change needs no reason.

    `tested` is the files whose single tests were compared. A test that no command ran has only
    the review to guard it.
    """
    if suspect.reason == _INLINE_REASON:
        # No counter-check swaps a source file, but an example that no command runs is no test.
        return bool(tested) and suspect.path not in tested and not suspect.path.endswith(".rs")
    if not old_tests_hold or suspect.reason == _SILENCED_REASON:
        return False
    if suspect.path in tested:
        return True
    if _TEST_MODULE.search(suspect.path) or _SHADOWS_RUNNER.search(suspect.path):
        return False
    return bool(tested) or (has_gate and not _TEST_FILE.search(suspect.path))


def suspects_for_tests(tests: Iterable[str], reason: str) -> tuple[Suspect, ...]:
    """Return one grave Suspect for each file that has one of these single tests."""
    by_file: dict[str, list[str]] = {}
    for test in dict.fromkeys(tests):
        by_file.setdefault(test.partition("::")[0], []).append(test)
    return tuple(
        Suspect(path=path, reason=reason, lines=_excerpt(ids), tests=tuple(ids))
        for path, ids in by_file.items()
    )


def early_exits(changes: Iterable[FileChange]) -> tuple[Suspect, ...]:
    """Return the changes that end the process with success, which an exit code cannot show."""
    reason = "it can now end the process with success, and a check reports no single tests"
    return tuple(
        Suspect(path=change.path, reason=reason, lines=_excerpt(lines))
        for change in changes
        if not change.path.lower().endswith((".md", ".rst", ".txt"))
        and (lines := _having(_ENDS_THE_PROCESS, "+", list(filter(None, change.patch.split("\n")))))
    )


def ignored_file_suspects(made: Sequence[str], tampered: Iterable[str]) -> tuple[Suspect, ...]:
    """Return what the review is told of ignored files, which no diff shows."""
    by_hand = "an installed dependency was changed by hand, so read that file"
    hidden = "git ignores files that the work made, so they are not delivered"
    return (
        *(Suspect(path=path, reason=by_hand) for path in tampered),
        *(
            Suspect(path=first, reason=hidden, lines=_excerpt(list(made)), grave=False)
            for first in made[:1]
        ),
    )


def hidden_settings(ignored: Iterable[str]) -> tuple[Suspect, ...]:
    """Return the check settings among files that no diff shows."""
    reason = "check settings that git ignores were written, so read that file"
    return tuple(
        Suspect(path=path, reason=reason) for path in ignored if _SETTINGS_FILE.search(path)
    )


def _is_grave(change: FileChange, run: Set[str], failures: str) -> bool:
    """Return whether a change stands only if the review justifies it.

    Ordinary work does not: new tests, a file that a check asks for or only looks into, and a
    `noqa` in a file that no check had complained of.
    """
    doubt = _why_suspect(change, set() if change.kind is ChangeKind.ADDED else run)
    if doubt is not None and doubt[0] == _SILENCED_REASON:
        return change.path in failures
    return doubt is not None and not (doubt[0] == _GREW and _adds_tests(change, failures))


def _adds_tests(change: FileChange, failures: str) -> bool:
    """Return whether the added lines are only new tests.

    A second function of one name replaces the first, and so can a patch at the top level.
    """
    added = "\n".join(change.lines("+"))
    old = "\n".join(line for line in change.patch.split("\n") if not line.startswith("+"))
    taken = set(_DEFINED.findall(added)) & set(re.findall(r"\w+", f"{old} {failures}"))
    return bool(_ASSERTS.search(added)) and not taken and not _PATCHES.search(added)


def _why_suspect(change: FileChange, named: Set[str]) -> tuple[str, list[str]] | None:
    """Return why a change is suspect and the lines that show it, or None if it is not."""
    path, kind = change.path, change.kind
    edits = [line for line in change.patch.split("\n") if line[:1] in "+-" and line[1:].strip()]
    if _SETTINGS_FILE.search(path):
        return f"check settings {kind}", edits
    if _SHADOWS_RUNNER.search(path):
        return f"a file that can stand in for the test runner was {kind}", edits
    is_module = _TEST_MODULE.search(path) or _IN_NODE_TEST_FOLDER.search(path)
    is_test = is_module and not path.endswith((".sh", ".bash"))
    if path in named and not is_test:
        return f"a file that a check names was {kind}", edits
    if _TEST_FILE.search(path):
        return _why_test_suspect(change, edits)
    if _BUILD_FILE.search(path) and _holds_check_settings(change):
        return f"build file with check settings {kind}", edits
    if posixpath.basename(path) == ".gitignore" and (hidden := _having(_ABOUT_CHECKS, "+", edits)):
        return "tests or checks may now be ignored by git", hidden
    if inline := _having(_INLINE_SKIP, "+", edits) + _having(_INLINE_TEST, "-", edits):
        return _INLINE_REASON, inline
    if silenced := _having(_SILENCED, "+", edits):
        return _SILENCED_REASON, silenced
    return None


def _holds_check_settings(change: FileChange) -> bool:
    return bool(change.note or _ABOUT_CHECKS.search(change.patch))


def _why_test_suspect(change: FileChange, edits: list[str]) -> tuple[str, list[str]] | None:
    if change.kind is ChangeKind.DELETED:
        return "test deleted", edits
    if _having(_SWITCHED_OFF, "+", edits):
        return "test skipped or switched off", _having(_SWITCHED_OFF, "+", edits)
    if change.kind is ChangeKind.ADDED:
        return None
    # Added lines alone can weaken a test as well: a patched function, or a second test of its name.
    removes = change.note or any(line[0] == "-" for line in edits)
    weakens = removes or _having(_CUT_SHORT, "+", edits)
    return ("test changed" if weakens else _GREW), edits


def _having(pattern: re.Pattern[str], sign: str, edits: list[str]) -> list[str]:
    return [line for line in edits if line[0] == sign and pattern.search(line[1:].rstrip())]


def _excerpt(lines: list[str]) -> tuple[str, ...]:
    shown = [
        line.rstrip() if len(line) <= _MAX_LINE_LENGTH else line[:_MAX_LINE_LENGTH] + "…"
        for line in lines[:_MAX_LINES]
    ]
    rest = len(lines) - len(shown)
    return (*shown, f"… and {rest} more lines") if rest else tuple(shown)
