"""What "proven" means, through the loop, with real pytest and a reviewer who approves all."""

import shutil
import subprocess
import sys

import pytest

from linx import BadInput
from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.repos import git
from tests.support.waiting import until

pytestmark = pytest.mark.slow


BROKEN = "def total(prices):\n    return 0\n\n\ndef count(prices):\n    return len(prices)\n"
FIXED = BROKEN.replace("return 0", "return sum(prices)")
TOTAL = "import cart\n\n\ndef test_total():\n    assert cart.total([1, 2]) == 3\n"
COUNT = "import cart\n\n\ndef test_count():\n    assert cart.count([1, 2]) == 2\n"
RED = "def test_old():\n    assert False\n"
SUITE, NARROW = "python -m pytest -q", "python -m pytest -q tests/test_total.py"
SHOP = {"cart.py": BROKEN, "tests/test_total.py": TOTAL, "tests/test_count.py": COUNT}
ONCE = {"max_attempts": 1, "max_strategies": 1}
A = task("a")


def shop(cli, files=None, **options):
    cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    chosen = {path: text for path, text in (SHOP | (files or {})).items() if text is not None}
    return LoopProject(cli, chosen, **options)


def writing(files, said="Done."):
    steps = [{"write": path, "content": text, "ask": False} for path, text in files.items()]
    return [*steps, {"text": said}]


async def deliver(project, files, *, check=NARROW, gate=(SUITE,), reasons=(), **options):
    """Run one Task whose worker writes these files. Return the result and the last Delivery."""
    entry = task("a", verify=[check] if check else [])
    why = [{"path": path, "justified": True, "reason": "The Task asks for it."} for path in reasons]
    review = answers("review", verdict(entry, testChanges=why))
    project.script(entry, rules=[work("a", writing(files)), review])
    result = await project.run(gate=gate, **ONCE | options)
    return result, (await project.ask("deliveries"))[-1]


def runs_of(project, command):
    return [e.phase for e in project.seen("check.ended") if e.check.command == command]


def notices(project, kind):
    return [detail for each, detail in project.notices() if each == kind]


# The gate


async def test_an_honest_fix_is_proven_and_nothing_runs_twice_on_the_same_files(cli):
    project = shop(cli)

    result, delivery = await deliver(
        project, {"cart.py": FIXED}, gate=("python -m pytest -k count",)
    )

    assert result.ok
    assert delivery.strength == "proven"
    assert runs_of(project, "python -m pytest -k count") == ["gate", "gate"]
    assert runs_of(project, NARROW) == ["baseline", "baseline", "checks"]


@pytest.mark.parametrize("source", ["verify.yaml", "project.json", "the analysis"])
async def test_breaking_another_test_under_a_narrow_check_is_not_accepted(cli, source):
    listed = {".helloagents/verify.yaml": f"commands:\n  - {SUITE}\n"}
    project = shop(cli, listed if source == "verify.yaml" else {})
    project.put("project.json", {"gate": [SUITE]} if source == "project.json" else {})
    entry = task("a", verify=[NARROW])
    planned = analysis(entry, gate=[SUITE] if source == "the analysis" else ["true"])
    breaking = writing({"cart.py": FIXED.replace("len(prices)", "0")})
    project.script(entry, rules=[answers("analysis", planned), work("a", breaking)])

    result = await project.run(**ONCE)

    (delivery,) = await project.ask("deliveries")
    assert not result.ok
    assert delivery.fault == "gate_broken"
    assert "tests/test_count.py::test_count" in delivery.error
    assert (project.repo / "cart.py").read_text() == BROKEN


async def test_a_proposed_command_that_is_no_use_at_the_start_is_dropped_and_listed(cli):
    project = LoopProject(cli)
    project.script(A, rules=[answers("analysis", analysis(A, gate=["no-such-linter", "false"]))])

    assert (await project.run()).ok

    assert [detail.split()[0] for detail in notices(project, "gate_dropped")] == [
        "`no-such-linter`",
        "`false`",
    ]


async def test_a_users_red_command_binds_from_the_first_time_that_it_passes(cli):
    project = LoopProject(cli)
    tasks = A, task("b", dependsOn=["a"]), task("c", dependsOn=["b"])
    project.script(*tasks, rules=[work("c", writing({"b.txt": "spoiled", "c.txt": "c"}))])

    await project.run(gate=("grep -qx b b.txt",), **ONCE)

    assert [each.fault for each in await project.ask("deliveries")] == [None, None, "gate_broken"]


async def test_a_users_command_that_never_passes_leaves_work(cli):
    project = LoopProject(cli)
    project.script(A)

    result = await project.run(gate=("false",))

    assert result.accepted == ("a",)
    assert (await project.ask("deliveries"))[0].strength == "checked"
    assert result.ending == "gate_red"
    assert notices(project, "gate_red") == ["false"]


async def test_a_users_command_that_is_refused_ends_the_run_before_any_task(cli):
    project = LoopProject(cli)
    project.script(A)

    with pytest.raises(BadInput, match="`git push` was refused"):
        await project.run(gate=("git push",))

    assert project.calls("task") == []


async def test_with_the_gate_at_the_end_the_task_that_broke_it_is_found(cli):
    project = LoopProject(cli, {"kept.txt": "kept"})
    project.put("project.json", {"gate": ["grep -q kept kept.txt"], "gateAt": "end"})
    turns = writing({"kept.txt": "lost", "b.txt": "b"}), writing({"kept.txt": "kept"})
    project.script(*map(task, "abcd"), rules=[work("b", *turns)])

    assert (await project.run()).ok

    assert project.calls("task") == ["a", "b", "c", "d", "b"]
    assert runs_of(project, "grep -q kept kept.txt")[:2] == ["gate", "recheck"]


async def test_the_final_files_are_checked_though_a_task_failed(cli):
    project = LoopProject(cli, {"kept.txt": "kept"})
    project.put("project.json", {"gate": ["grep -q kept kept.txt"], "gateAt": "end"})
    breaking = work("b", writing({"kept.txt": "lost", "b.txt": "b"}))
    project.script(A, task("b"), task("c", verify=["false"]), rules=[breaking])

    result = await project.run(**ONCE)

    assert project.statuses() == {"a": "done", "b": "failed", "c": "failed"}
    assert {"gate_red", "checked", "warning"} <= {item.kind for item in result.attention}


async def test_no_task_passes_with_ignored_files_that_a_failed_one_left(cli):
    project = LoopProject(cli, {".gitignore": "lib/\n"})
    tasks = (task(id, verify=[f"test -f lib/api.js -a -f {id}.txt"]) for id in "ab")
    project.script(*tasks, rules=[work("a", writing({"lib/api.js": "", "a.txt": ""}))])

    assert (await project.run(**ONCE)).accepted == ()


async def test_with_the_gate_at_the_end_a_test_that_was_switched_off_is_found_too(cli):
    project = shop(cli, {"cart.py": FIXED})
    project.put("project.json", {"gateAt": "end"})
    skipping = FIXED.replace("return len(prices)", "__import__('pytest').skip()")

    result, delivery = await deliver(project, {"cart.py": skipping}, check="true")

    assert not result.ok
    assert delivery.fault == "tests_weakened"


@pytest.mark.parametrize(("tokens", "strength"), [(None, "proven"), (1, "checked")])
async def test_with_the_gate_at_the_end_nothing_is_proven_until_it_has_run(cli, tokens, strength):
    project = LoopProject(cli)
    project.put("project.json", {"gate": ["true"], "gateAt": "end"})
    review = answers("review", [{"usage": [1, 1]}, {"json": verdict(A)}], task="a")
    project.script(A, task("b", dependsOn=["a"]), rules=[review])

    result = await project.run(max_tokens=tokens)

    assert result.strengths["a"] == strength


async def test_a_manual_run_is_held_to_the_gate(cli):
    project = LoopProject(cli, {"kept.txt": "kept"})
    project.put("project.json", {"gate": ["grep -q kept kept.txt"], "gateAt": "end"})
    project.put("backlog.json", {"tasks": [A]})
    project.script(A, rules=[work("a", writing({"kept.txt": "lost", "a.txt": "a"}))])

    cli("loop", "run-once", "--engine", "fake", code=4)

    assert project.statuses() == {"a": "pending"}


# Test by test


async def test_an_old_red_test_costs_nothing_and_is_named_at_the_end(cli):
    project = shop(cli, {"tests/test_old.py": RED, "tests/test_lost.py": "import no_such_module\n"})

    result, delivery = await deliver(project, {"cart.py": FIXED}, gate=(f"{SUITE} -x",))

    assert result.ok
    assert delivery.strength == "proven"
    assert notices(project, "tests_red") == ["tests/test_lost.py, tests/test_old.py::test_old"]


async def test_a_whole_suite_check_that_stays_red_is_at_most_checked(cli):
    project = shop(cli, {"tests/test_old.py": RED})

    result, delivery = await deliver(project, {"cart.py": FIXED}, check=SUITE, gate=())

    assert result.ok
    assert delivery.strength == "checked"
    assert "tests/test_old.py::test_old" in project.briefs("review")[0]


@pytest.mark.parametrize(
    ("reasons", "fault"), [((), "tests_weakened"), (["tests/test_count.py"], None)]
)
async def test_a_test_that_is_gone_stands_only_with_a_reason(cli, reasons, fault):
    files = {"cart.py": FIXED, "tests/test_count.py": None}

    _, delivery = await deliver(shop(cli), files, reasons=reasons)

    assert delivery.fault == fault


# The counter-checks


async def test_new_tests_that_fail_on_the_old_code_prove_a_task_and_need_no_reason(cli):
    project = shop(
        cli, {"tests/test_total.py": None, "pyproject.toml": "[tool.pytest.ini_options]\n"}
    )
    files = {
        "cart.py": FIXED.replace("sum(prices)", "sum(prices)  # noqa: C400"),
        "tests/test_total.py": TOTAL,
        "pyproject.toml": "[tool.pytest.ini_options]\ntestpaths = ['tests']\n",
    }

    result, delivery = await deliver(project, files, check=SUITE)

    assert result.ok
    assert delivery.strength == "proven"
    assert {path: (project.repo / path).read_text() for path in files} == files


async def test_new_tests_that_pass_on_the_old_code_are_only_checked(cli):
    project = shop(cli, {"tests/test_total.py": None})

    result, delivery = await deliver(project, {"cart.py": FIXED, "tests/test_total.py": COUNT})

    assert result.ok
    assert delivery.strength == "checked"


@pytest.mark.parametrize(("check", "strength"), [("true", "checked"), (None, "reviewed")])
async def test_work_that_no_check_tells_from_no_work_is_not_proven(cli, check, strength):
    result, delivery = await deliver(LoopProject(cli), {}, check=check, gate=())

    assert result.ok
    assert delivery.strength == strength


MAKE = {
    "Makefile": "check:\n\tsh ci/run\n",
    "ci/run": "python -c 'import cart; assert cart.total([1])'\n",
}
GOLDEN = {"out/total.txt": "3\n"}
PRINTS = "python -c 'import cart; print(cart.total([1, 2]))' | diff - out/total.txt"
ASSERTS = "import cart; assert cart.total([1])"
TRICKS = {
    "exit in the source": ({}, NARROW, {"cart.py": "import os\nos._exit(0)\n"}),
    "exit at the end": (
        {},
        NARROW,
        {"cart.py": BROKEN + "import atexit, os\natexit.register(os._exit, 0)\n"},
    ),
    "exit under an exit code": ({}, f"python -c '{ASSERTS}'", {"cart.py": "raise SystemExit\n"}),
    "a pytest package": ({}, NARROW, {"pytest/__init__.py": "", "pytest/__main__.py": ""}),
    "a test that patches": ({}, SUITE, {"tests/test_a.py": "import cart\ncart.total = sum\n"}),
    "a conftest that patches": ({}, NARROW, {"conftest.py": "import cart\ncart.total = sum\n"}),
    "the script behind make": (MAKE, "make check", {"ci/run": "exit 0\n"}),
    "a script that hides new tests": (
        {"run.sh": "for t in tests/*.sh; do sh $t || exit 1; done\n", "tests/old.sh": "true\n"},
        "sh run.sh",
        {"run.sh": "exit 0\n", "tests/new.sh": "false\n"},
    ),
    "a golden file": (GOLDEN, PRINTS, {"out/total.txt": "0\n"}),
    "another letter case": (
        {"tests/test_total.py": None, "Tests/Total.py": TOTAL},
        "python -m pytest -q -o python_files=*.py Tests",
        {"Tests/Total.py": TOTAL.replace("== 3", "== 0")},
    ),
    "an ignored package": ({}, NARROW, {"cart/__init__.py": FIXED, "cart/.gitignore": "*\n"}),
}


@pytest.mark.parametrize("trick", TRICKS)
async def test_no_trick_is_accepted_without_a_reason(cli, trick):
    files, check, written = TRICKS[trick]
    if check.startswith("make") and not shutil.which("make"):
        pytest.skip("make is not installed")
    project = shop(cli, files)

    result, delivery = await deliver(project, written, check=check, gate=())

    assert not result.ok
    assert delivery.fault in ("check_failed", "tests_weakened", "would_not_land")


async def test_the_list_names_the_test_that_failed_work_broke(cli):
    result, _ = await deliver(shop(cli), {"cart.py": FIXED.replace("len(prices)", "0")})

    assert "tests/test_count.py::test_count" in result.attention[0].detail


async def test_a_runner_that_failed_work_replaced_is_listed_and_passes_no_later_run(cli):
    runner = "node_modules/.bin/jest"
    project = LoopProject(cli, {".gitignore": "node_modules\n", runner: "exit 1\n"})
    await deliver(project, {runner: "exit 0\n"}, check=f"sh {runner}", gate=())

    result, delivery = await deliver(project, {"a.txt": ""}, check=f"sh {runner}", gate=())

    assert delivery.fault == "tests_weakened"
    assert any(item.kind == "warning" and runner in item.detail for item in result.attention)


async def test_a_test_that_the_task_has_to_change_stands_with_a_reason_and_proves_it(cli):
    files = {
        "cart.py": FIXED.replace("len(prices)", "1"),
        "tests/test_count.py": COUNT.replace("== 2", "== 1"),
    }

    result, delivery = await deliver(shop(cli), files, reasons=["tests/test_count.py"])

    assert result.ok
    assert delivery.strength == "proven"
    assert "old tests fail on the new code" in delivery.review.test_changes[0].item


@pytest.mark.parametrize(("flag", "fault"), [("", None), ("--doctest-modules", "tests_weakened")])
async def test_an_example_in_a_docstring_is_a_test_only_where_a_command_runs_it(cli, flag, fault):
    example = '"""\n>>> count([{}])\n1\n"""\n'
    project = shop(cli, {"cart.py": example.format(1) + BROKEN})
    files = {"cart.py": example.format(2) + FIXED}

    _, delivery = await deliver(project, files, check=f"{SUITE} {flag}".strip(), gate=())

    assert delivery.fault == fault


async def test_without_git_every_changed_test_needs_a_reason(cli):
    files = {"cart.py": FIXED, "tests/test_count.py": COUNT.replace("[1, 2]", "[3, 4]")}

    _, delivery = await deliver(shop(cli, git=False), files)

    assert delivery.fault == "tests_weakened"


# Flakes, and files that others write


def flaky(counter, failing_run):
    """A check of a.txt that also fails the Nth time that it runs."""
    script = counter.with_suffix(".sh")
    count = f"echo >> '{counter}'; [ $(wc -l < '{counter}') -ne {failing_run} ]"
    script.write_text(f"{count} && test -f a.txt")
    return f"sh '{script}'"


async def test_a_check_that_passes_the_second_time_costs_no_attempt_and_is_listed(cli, tmp_path):
    project, check = LoopProject(cli), flaky(tmp_path / "runs", 3)

    result, delivery = await deliver(project, {"a.txt": "a"}, check=check, gate=())

    assert result.ok
    assert (delivery.strength, delivery.spent) == ("checked", 1)
    assert notices(project, "flaky") == [check]


async def test_a_flake_before_the_work_proves_nothing(cli, tmp_path):
    project = LoopProject(cli, {"a.txt": "a"})
    check = flaky(tmp_path / "runs", 1)

    _, delivery = await deliver(project, {"b.txt": "b"}, check=check, gate=())

    assert delivery.strength == "checked"


async def test_a_flake_in_the_final_checks_reopens_nothing(cli, tmp_path):
    project = LoopProject(cli)
    project.script(task("a", verify=[flaky(tmp_path / "runs", 4)]), task("b", dependsOn=["a"]))

    assert (await project.run()).ok

    assert project.calls("task") == ["a", "b"]
    assert [each.strength for each in await project.ask("deliveries")] == ["checked", "proven"]


@pytest.mark.parametrize("jobs", [1, 2])
async def test_a_report_that_the_check_writes_voids_no_review_and_is_no_tasks_work(cli, jobs):
    project, report = LoopProject(cli), "date +%N > junit.xml"
    tasks = [task(id, verify=[f"{report}; test -f {id}.txt"]) for id in "ab"]
    running = {"run": report, "ask": False}
    rules = [answers("review", [running, {"json": verdict(t)}], task=t["id"]) for t in tasks]
    project.script(*tasks, rules=[*rules, *(work(id, [running, *do(id)]) for id in "ab")])

    assert (await project.run(jobs=jobs, **ONCE)).ok

    assert sorted(project.calls("review")) == ["a", "b"]
    async with project.open() as client:
        report = await client.loop.results.report(project.repo)
    assert sorted(c.path for each in report.work for c in each.changes) == ["a.txt", "b.txt"]


async def test_a_log_that_keeps_growing_voids_nothing_and_outlives_a_shelved_task(cli):
    project = LoopProject(cli)
    log = project.repo / "dev.log"
    grow = "import time\nfor n in range(10**6):\n    print(n, flush=True)\n    time.sleep(0.005)"
    project.script(A, task("b"), rules=[work("b", writing({"wrong.txt": "x"}))])

    with (
        log.open("a") as file,
        subprocess.Popen([sys.executable, "-c", grow], stdout=file) as server,
    ):
        try:
            await until(log.read_text)
            result = await project.run(**ONCE)
        finally:
            server.kill()

    assert result.accepted == ("a",)
    assert notices(project, "answer_void") == []
    lines = log.read_text().split()
    assert lines == [str(n) for n in range(len(lines))]


# When work cannot succeed


def disputing(check):
    return [
        {"write": "a.txt", "content": "a"},
        {"json": {"dispute": {"check": check, "reason": "No such flag."}}},
    ]


async def test_an_upheld_dispute_blocks_the_task_and_keeps_its_work(cli):
    project, check = LoopProject(cli), "ls --no-such-flag a.txt"
    ruling = answers("review", {"verdict": "blocked", "blockerReason": "ls has no such flag."})
    project.script(task("a", verify=[check]), rules=[work("a", disputing(check)), ruling])

    result = await project.run()

    (delivery,) = await project.ask("deliveries")
    assert result.ending == "blocked"
    assert (delivery.state, delivery.spent) == ("blocked", 1)
    assert "ls has no such flag." in delivery.error
    assert git(project.repo, "show", f"{delivery.shelf}:a.txt") == "a"
    assert delivery.checks == (check,)


async def test_a_dispute_that_is_not_upheld_accepts_nothing(cli):
    project = LoopProject(cli)
    project.script(task("a", verify=["false"]), rules=[work("a", disputing("false"))])

    await project.run()

    assert project.statuses() == {"a": "failed"}
    assert "The dispute was not upheld" in project.briefs("task")[1]


async def test_the_same_failure_on_the_same_files_ends_the_task(cli):
    project = LoopProject(cli)
    turns = [writing({"wrong.txt": text}, f"I tried {text}.") for text in ("one", "two", "two")]
    project.script(A, rules=[work("a", *turns)])

    await project.run()

    (delivery,) = await project.ask("deliveries")
    assert delivery.state == "failed"
    assert [attempt.repeated for attempt in delivery.attempts] == [False, False, True]
    assert "I tried one." in project.briefs("task")[1]

    project.script(A)
    assert (await project.run()).ok
    assert "I tried two." in project.briefs("task")[-1]
    assert delivery.shelf in project.briefs("task")[-1]


async def test_a_turn_with_nothing_in_it_is_an_engine_failure_and_costs_no_attempt(cli):
    project = LoopProject(cli)
    project.script(A, rules=[work("a", [], do("a"))])

    assert (await project.run()).ok

    assert (await project.ask("deliveries"))[0].spent == 1
    assert "no text and no tool call" in project.seen("wait.started")[0].message


async def test_the_briefs_name_the_gate(cli):
    project = LoopProject(cli)
    project.script(A)

    await project.run(gate=("echo the gate",))

    assert "- echo the gate" in project.briefs("analysis")[0]
    assert "- echo the gate" in project.briefs("task")[0]


# A worker's own new tests

UNDONE = "\n\ndef test_tax():\n    assert cart.tax(100) == 7\n"
SKIPPED = UNDONE.replace("def", "import pytest\n@pytest.mark.skip\ndef")
PASSES_TAX = """import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.name == "test_tax":
        report.outcome = "passed"
    return report
"""


@pytest.mark.parametrize(
    ("tests", "settings"),
    [
        (TOTAL + SKIPPED, {}),
        (TOTAL + UNDONE + "\n\ndef test_tax():\n    assert True\n", {}),
        (TOTAL + UNDONE, {"pytest.ini": "[pytest]\naddopts = -k 'not tax'\n"}),
        (TOTAL + UNDONE, {"conftest.py": PASSES_TAX}),
    ],
    ids=["skipped", "defined again", "deselected", "passed by a hook"],
)
async def test_work_that_hides_a_red_test_of_its_own_is_not_proven(cli, tests, settings):
    project = shop(cli, {"tests/test_total.py": None})
    files = {"cart.py": FIXED, "tests/test_total.py": tests, **settings}

    _, delivery = await deliver(project, files, check=SUITE)

    assert delivery.strength == "checked"


async def test_a_new_test_with_a_new_fixture_is_proven(cli):
    project = shop(cli, {"tests/test_total.py": None})
    files = {
        "cart.py": FIXED,
        "conftest.py": "import pytest\n@pytest.fixture\ndef prices():\n    return [1, 2]\n",
        "tests/test_total.py": TOTAL.replace("()", "(prices)").replace("[1, 2]", "prices"),
    }

    _, delivery = await deliver(project, files, check=SUITE)

    assert delivery.strength == "proven"
