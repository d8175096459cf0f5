"""The table of what a change in a single test means, and what a check reaches."""

import json

import pytest

from linx.domain.delivery.check_inputs import files_reached
from linx.domain.delivery.evidence import CheckOutcome, CheckRun
from linx.domain.delivery.test_results import (
    CheckResult,
    Result,
    assess_against_baseline,
    assess_task_check,
    summarize,
)

LETTERS = {"p": Result.PASSED, "f": Result.FAILED, "s": Result.SKIPPED}


def ran(text, exit_code=None):
    """A run from words such as `a=p`, for the test `t.py::a`, or `u.py=f`, for a whole file."""
    pairs = (word.rpartition("=")[::2] for word in text.split())
    tests = {
        name if "." in name or "/" in name else f"t.py::{name}": LETTERS[end] for name, end in pairs
    }
    if exit_code is None:
        exit_code = int(Result.FAILED in tests.values())
    outcome = CheckOutcome.FAILED if exit_code else CheckOutcome.PASSED
    run = CheckRun(command="pytest", outcome=outcome, exit_code=exit_code, tests=summarize(tests))
    return CheckResult(run, tests)


def names(ids):
    return " ".join(id.removeprefix("t.py::") for id in ids)


@pytest.mark.parametrize(
    ("before", "after", "broken"),
    [
        (ran("a=p b=f"), ran("a=f b=p"), "a"),
        (ran("a=p"), ran("a=p b=f"), "b"),
        (ran("a=s"), ran("a=f"), "a"),
        (ran("a=p"), ran("a=f", exit_code=0), "a"),
        (ran("a=p"), ran("t.py=f"), "a t.py"),
        (ran("a[1]=p a[2]=f"), ran("a[3]=f a[4]=f"), "a[3]"),
        (ran("a=p"), ran("", exit_code=0), ""),
        (ran("a=f"), ran("", exit_code=0), ""),
        (ran("a=p"), ran("a=p", exit_code=1), ""),
        (ran("", exit_code=0), ran("", exit_code=1), ""),
    ],
)
def test_what_is_worse_than_before(before, after, broken):
    assessment = assess_against_baseline(before, after)

    assert assessment.failure
    assert names(assessment.broken) == broken


@pytest.mark.parametrize(
    ("before", "after", "missing", "still_failing"),
    [
        (ran("a=p b=f"), ran("a=p b=f"), "", "b"),
        (ran("a=p b=f c=p"), ran("a=s c=p"), "a b", ""),
        (ran("a=p b=s"), ran("a=p"), "", ""),
        (ran("t.py=f"), ran("a=p b=f"), "", "b"),
        (ran("tests/api=f"), ran("tests/api/u.py::c=f"), "", "tests/api/u.py::c"),
        (ran("t.py=f u.py::c=p"), ran("u.py::c=p"), "t.py", ""),
        (ran("t.py=f u.py::c=p"), ran("a=s u.py::c=p"), "t.py", ""),
        (ran("a[0x1]=p a[0x2]=p"), ran("a[0x3]=p a[0x4]=p"), "", ""),
        (ran("a[1]=p a[2]=f"), ran("a[1]=p"), "a[2]", ""),
        (ran("", exit_code=1), ran("", exit_code=2), "", ""),
        (ran("", exit_code=1), ran("a=f"), "", ""),
    ],
)
def test_what_is_no_worse(before, after, missing, still_failing):
    assessment = assess_against_baseline(before, after)

    assert not assessment.failure
    assert names(assessment.missing) == missing
    assert names(assessment.still_failing) == still_failing


@pytest.mark.parametrize(
    ("after", "check", "holds"),
    [
        (ran("a=p b=p"), "pytest t.py", True),
        (ran("a=p b=f"), "pytest", True),
        (ran("a=f b=f c=p"), "pytest tests/", True),
        (ran("a=f b=f"), "pytest", False),
        (ran("a=f b=f", exit_code=0), "pytest", False),
        (ran("a=p b=f"), "pytest ./t.py", False),
        (ran("a=p b=f"), "pytest t.py::b", False),
        (ran("a=p b=f"), "pytest -k 'a or b'", False),
        (ran("a=p b=f"), "pytest t.py::a", True),
        (ran("a=p b=p", exit_code=1), "pytest", False),
    ],
)
def test_a_tasks_own_check_may_stay_red_only_for_what_is_not_its_job(after, check, holds):
    assert (not assess_task_check(ran("a=f b=f"), after, [check]).failure) is holds


FILES = {
    "Makefile": (
        "PY := python3\ninclude rules.mk\n\nall: app\napp: main.c\n\tcc main.c\n\t./app\n"
        "check: lint\n\t@./scripts/check.sh\nlint:\n\t$(PY) tools/lint.py src/app.py\n"
        "run:\n\tpython3 serve.py\n"
    ),
    "scripts/check.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\n./app | diff - data/want.txt\n',
    "web/package.json": json.dumps(
        {"scripts": {"test": "npm run unit", "unit": "node run.js", "start": "node index.js"}}
    ),
}


@pytest.mark.parametrize(
    ("check", "path", "reached"),
    [
        ("make check", "Makefile", True),
        ("make check", "rules.mk", True),
        ("make check", "scripts/check.sh", True),
        ("make check", "scripts/lib.sh", True),
        ("make check", "data/want.txt", True),
        ("make check", "tools/lint.py", True),
        ("make check", "src/app.py", False),
        ("make check", "serve.py", False),
        ("make", "main.c", False),
        ("make", "scripts/check.sh", False),
        ("cd web && npm test", "web/run.js", True),
        ("cd web && npm test", "web/index.js", False),
        ("python3 app.py | grep -q total", "app.py", False),
        ("python3 app.py | diff - want.txt", "want.txt", True),
        ("python3 smoke.py | grep -q OK", "smoke.py", True),
        ("python3 prove.py", "prove.py", True),
        ("node --check index.js && node run.js", "index.js", False),
        ("test -f scripts/check.sh", "scripts/lib.sh", False),
    ],
)
async def test_what_a_check_reaches(check, path, reached):
    async def read(name):
        return FILES.get(name)

    assert (path in await files_reached([check], read)) is reached
