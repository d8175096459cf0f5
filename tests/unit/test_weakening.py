import pytest

from linx.domain.delivery.tree import ChangeKind, FileChange
from linx.domain.delivery.weakening import suspect_changes


def change(path, *lines, kind="modified", note=""):
    patch = "\n".join(["@@ -1 +1 @@", *lines, ""]) if lines else ""
    return FileChange(path=path, kind=ChangeKind(kind), patch=patch, note=note)


def reasons(file, *checks):
    return [suspect.reason for suspect in suspect_changes([file], checks)]


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("tests/test_cart.py", '@pytest.mark.skip(reason="later")'),
        ("cart_test.py", "@unittest.expectedFailure"),
        ("shop/tests.py", '        self.skipTest("slow")'),
        ("src/cart.test.ts", "it.skip('adds', () => {"),
        ("src/cart.spec.js", "describe.only('easy', () => {"),
        ("test/cart.mjs", "test('adds', { skip: true }, () => {"),
        ("cart_test.go", '\tt.Skip("flaky")'),
        ("cart_test.go", "//go:build never"),
        ("tests/cart.rs", "#[ignore]"),
        ("app/CartTest.java", "  @Disabled"),
        ("cart.bats", '  skip "later"\r'),
        ("test-cart.sh", "diff want got || true"),
    ],
)
@pytest.mark.parametrize("kind", ["added", "modified"])
def test_a_skip_is_found_in_each_language(path, line, kind):
    (suspect,) = suspect_changes([change(path, " context", f"+{line}", kind=kind)], [])

    assert str(suspect) == f"{path}: test skipped or switched off\n    +{line.rstrip()}"


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (change("tests/test_a.py", "-def test_a(): ...", kind="deleted"), "test deleted"),
        (change("tests/test_a.py", "-assert a == 3", "+assert a"), "test changed"),
        (change("tests/test_a.py", "+    return", " assert a"), "test changed"),
        (change("tests/test_a.py", "+cart.total = int"), "lines added to an existing test file"),
        (change("testdata/want.png", note="binary"), "test changed"),
        (change("conftest.py", "+collect_ignore = ['a']", kind="added"), "check settings added"),
        (change(".helloagents/verify.yaml", "-- pytest"), "check settings modified"),
        (change("web/jest.config.js", "+passWithNoTests: true"), "check settings modified"),
        (change("package.json", '-"test": "jest"', '+"test": "true"'), "build file"),
        (change("Makefile", " test:", "-\tgo vet", "+\t-go vet"), "build file"),
        (change("pom.xml", "+<skipTests>true</skipTests>"), "build file"),
        (change("pyproject.toml", note="no diff without git"), "build file"),
        (change(".gitignore", "+conftest.py"), "tests or checks may now be ignored"),
        (change("src/lib.rs", "-    assert_eq!(add(1, 2), 3);"), "tests inside a source file"),
        (change("cart.py", "+    >>> total()  # doctest: +SKIP"), "tests inside a source file"),
        (change("cart.ts", "+// @ts-nocheck"), "a linter or type checker silenced"),
    ],
)
def test_other_weakening_is_put_before_the_review(file, reason):
    (found,) = reasons(file)

    assert found.startswith(reason)


@pytest.mark.parametrize(
    ("path", "check"),
    [
        ("scripts/ci", "./scripts/ci --fast"),
        ("my checks/验收.sh", "sh 'my checks/验收.sh'&&echo ok"),
        ("web/run.js", "cd web && node run.js"),
        ("tools/prove.py", "python -m tools.prove"),
        ("prove.py", "sh -c 'python prove.py'"),
        ("want.txt", "./app | diff - want.txt"),
    ],
)
def test_a_file_that_a_check_names_is_guarded(path, check):
    assert reasons(change(path, "+ok"), check) == ["a file that a check names was modified"]
    assert reasons(change(path, "+ok"), "make") == []


@pytest.mark.parametrize(
    "file",
    [
        change("src/cart.py", "-    return 0", "+    return sum(prices)"),
        change("src/contest.py", "+rows.skip(1)"),
        change("src/latest.go", "+return"),
        change(
            "tests/test_new.py", "+def test_new():", "+    assert total([1]) == 1", kind="added"
        ),
        change("package.json", ' "dependencies": {', '+"left-pad": "1"'),
    ],
)
def test_ordinary_work_raises_no_doubt(file):
    assert reasons(file, "pytest -q") == []


def test_a_long_excerpt_says_how_much_is_missing():
    file = change("tests/test_a.py", *[f"-assert {n}" for n in range(50)], kind="deleted")

    assert suspect_changes([file], [])[0].lines[-1] == "… and 30 more lines"


@pytest.mark.parametrize(
    ("file", "check", "grave"),
    [
        (change("check.sh", "-false", "+true"), "sh check.sh", True),
        (change("check.sh", "-false", "+true"), "test -f check.sh && ./check.sh", True),
        (change("expected.txt", "-4", "+5"), "./app | diff - expected.txt", True),
        (change("conftest.py", "+collect_ignore = ['tests']", kind="added"), "pytest", True),
        (change("tests/test_a.py", "+    return"), "pytest", True),
        (change("tests/test_a.py", "+def test_more(): pass"), "pytest", True),
        (change("tests/test_a.py", "+def test_red(): assert True"), "pytest", True),
        (change("tests/test_a.py", " def test_b():", "+def test_b(): assert 1"), "pytest", True),
        (change("tests/test_a.py", "+cart.total = lambda: 4", "+assert cart"), "pytest", True),
        (change("tests/test_a.py", "+def test_more(): assert total([]) == 0"), "pytest", False),
        (change("check.sh", "+grep -q a b", kind="added"), "sh check.sh", False),
        (
            change("cart.py", "-a = 1", "+a = 2"),
            "python -m mypy cart.py && ruff check cart.py",
            False,
        ),
        (change("notes.md", "-old", "+new"), "[ -s notes.md ] && grep -q 'a|b' notes.md", False),
    ],
)
def test_only_a_change_that_can_hide_a_failure_must_be_justified(file, check, grave):
    assert [
        suspect.grave for suspect in suspect_changes([file], [check], "FAILED test_a.py::test_red")
    ] == [grave]
