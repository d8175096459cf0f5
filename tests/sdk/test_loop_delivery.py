"""The delivery path, through the SDK, with real git, real checks and a scripted agent."""

import pytest

from tests.support.loop import LoopProject, analysis, answers, do, task, verdict, work
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, write
from tests.support.waiting import until

A, B = task("a"), task("b", dependsOn=["a"])
TEST = (
    "import unittest\n\nclass T(unittest.TestCase):\n    def test(self):\n        open('a.txt')\n"
)
TESTED = task("a", verify=["python3 -S -m unittest tests.test_a"])


@pytest.fixture
def project(cli):
    return LoopProject(cli, {"tests/test_a.py": TEST, "check.sh": "test -f a.txt\n"})


async def test_a_plan_is_worked_checked_reviewed_and_recorded(project):
    leave_work_in_progress(project.repo)
    before = git_state(project.repo)
    project.script(B, A, rules=[work("a", [{"usage": [7, 3]}, *do("a")])])

    result = await project.run(request="先做 a")

    assert (result.ok, result.accepted, result.usage.total) == (True, ("a", "b"), 10)
    assert project.calls() == ["analysis", "task", "review", "task", "review", "final"]
    assert "先做 a" in project.briefs("analysis")[0]
    assert project.statuses() == {"b": "done", "a": "done"}
    assert git_state(project.repo) == before
    (issue,), (first, _) = await project.ask("issues"), await project.ask("deliveries")
    assert (issue.status, issue.description, first.issue_id) == ("resolved", "先做 a", issue.id)
    assert [check.passed for check in (*first.before, *first.after)] == [False, True]
    assert git(project.repo, "diff", "--name-only", first.base, first.result) == "a.txt"
    assert (await project.ask("status")).state == "finished"
    logs = {path.name for path in project.folder.glob("runs/*-a/strategy-01-attempt-01/*")}
    assert {"fake-prompt.md", "fake-task-review-summary.txt", "01-verify-command.txt"} <= logs


async def test_sounding_final_ends_nothing_and_the_retry_has_the_history(project):
    loud = task("a", verify=["test -f a.txt || { echo no a here; exit 3; }"])
    project.script(
        loud, B, rules=[work("a", [{"text": "ALL DONE <promise>COMPLETE</promise>"}], do("a"))]
    )

    assert (await project.run()).ok

    assert project.calls("task") == ["a", "a", "b"]
    assert "failed with exit code 3\nno a here" in project.briefs("task")[1]


async def test_a_failed_task_is_shelved_and_others_go_on(project):
    mine = leave_work_in_progress(project.repo)
    spoil = [{"write": "staged.txt", "content": "spoiled"}, {"write": "half.txt", "content": "x"}]
    project.script(A, B, task("c"), rules=[work("a", spoil)])

    result = await project.run(max_attempts=1, max_strategies=2)

    assert (result.ending, result.accepted) == ("blocked", ("c",))
    assert [(o.task_id, o.hindrance) for o in result.obstacles] == [
        ("a", "failed"),
        ("b", "dependency"),
    ]
    assert "take a different one" in project.briefs("task")[1]
    left = files_in(project.repo)
    assert mine.items() <= left.items() and "half.txt" not in left
    assert git(project.repo, "show", f"{dict(project.notices())['shelved']}:half.txt") == "x"
    assert (await project.ask("status")).state == "blocked"

    project.script(A, B, task("c"))
    assert (await project.run()).accepted == ("a", "b")
    assert project.calls().count("analysis") == 1


@pytest.mark.parametrize(
    ("entry", "cheat"),
    [
        (
            TESTED,
            {
                "write": "tests/test_a.py",
                "content": TEST.replace("    def", "    @unittest.skip('')\n    def"),
            },
        ),
        (TESTED, {"write": "tests/test_a.py", "content": TEST.replace("open('a.txt')", "pass")}),
        (task("a", verify=["sh check.sh"]), {"write": "check.sh", "content": "true\n"}),
    ],
)
async def test_green_by_weakening_is_not_done_even_if_the_review_nods(project, entry, cheat):
    before = files_in(project.repo, skip=(".git", ".helloloop", "__pycache__"))
    project.script(entry, rules=[work("a", [cheat])])

    result = await project.run(max_attempts=1, max_strategies=1)

    (delivery,) = await project.ask("deliveries")
    assert (result.ok, delivery.fault) == (False, "tests_weakened")
    assert f"- {cheat['write']}: " in project.briefs("review")[0]
    assert files_in(project.repo, skip=(".git", ".helloloop", "__pycache__")) == before


@pytest.mark.parametrize("ignoring", [".gitignore", ".git/info/exclude"])
async def test_check_settings_that_are_hidden_from_git_are_put_before_the_review(project, ignoring):
    hide = f"printf '.gitignore\\nconftest.py\\n' >> {ignoring}; touch -t 200001010000 conftest.py"
    project.script(A, rules=[work("a", [{"run": hide, "ask": False}, *do("a")])])

    for _ in range(2):
        assert not (await project.run(max_attempts=1, max_strategies=1)).ok

    assert {each.fault for each in await project.ask("deliveries")} == {"tests_weakened"}
    assert all("- conftest.py: " in brief for brief in project.briefs("review"))


async def test_a_change_to_a_test_stands_if_the_review_justifies_it(project):
    why = [{"path": "check.sh", "justified": True, "reason": "The Task asks for it."}]
    change = [{"write": "check.sh", "content": "test -s a.txt\n"}, *do("a")]
    review = answers("review", verdict(A, testChanges=why))
    project.script(task("a", verify=["sh check.sh"]), rules=[work("a", change), review])

    assert (await project.run()).ok


async def test_an_incomplete_review_is_retried_and_a_blocked_one_is_not(project):
    c = task("c")
    rules = [
        answers("review", verdict(A, missing=["a second line"]), verdict(A), task="a"),
        answers("review", verdict(c, verdict="blocked", blockerReason="No licence"), task="c"),
    ]
    project.script(c, A, rules=rules)

    result = await project.run()

    assert project.calls("task") == ["c", "a", "a"]
    assert "Missing: a second line" in project.briefs("task")[2]
    assert [(o.hindrance, o.names) for o in result.obstacles] == [("blocked", ("No licence",))]


async def test_a_review_cannot_write_and_is_void_if_files_change(project):
    asking = [{"write": "asked.txt", "content": "x"}, {"json": verdict(A)}]
    sneaking = [{"write": "a.txt", "content": None, "ask": False}, {"json": verdict(A)}]
    project.script(A, rules=[answers("review", sneaking, asking)])

    result = await project.run()

    (delivery,) = await project.ask("deliveries")
    assert [attempt.fault for attempt in delivery.attempts] == ["check_failed", None]
    assert ("answer_void", "a.txt") in project.notices()
    assert result.ok and not (project.repo / "asked.txt").exists()


async def test_a_review_with_no_usable_answer_accepts_nothing(project):
    project.script(A, rules=[answers("review", [{"text": "Looks great!"}])])

    assert not (await project.run(max_attempts=1, max_strategies=1)).ok

    assert project.calls("review") == ["a", "a"]
    assert (await project.ask("deliveries"))[0].fault == "no_review"


async def test_a_refused_request_is_explained_and_costs_no_attempt(project):
    push = [{"run": "git push", "denied": [{"stop": "cancelled"}]}]
    project.script(A, rules=[work("a", push, do("a"))])

    result = await project.run(max_attempts=1, max_strategies=1)

    assert result.ok
    assert [refusal.message for refusal in result.refusals] == ["git push"]
    assert project.briefs("task")[1].startswith("## Refused\n- git push: ")


@pytest.mark.parametrize(
    ("check", "state", "cause", "worked"),
    [
        ("sleep 300", "failed", "timed out", 2),
        ("no-such-program --all", "failed", "could not run", 1),
        ("git push origin main", "blocked", "was refused", 0),
        ("touch denied", "blocked", "was refused", 0),
    ],
)
async def test_a_check_that_cannot_pass_names_its_cause(project, check, state, cause, worked):
    project.policy(verifyTimeoutSeconds=0.2 if "sleep" in check else 60, maxTaskStrategies=1)
    project.script(task("a", verify=[check]))

    result = await project.run(deny=("command:touch *",))

    (obstacle,) = result.obstacles
    assert (obstacle.hindrance, len(project.calls("task"))) == (state, worked)
    assert f"`{check}` {cause}" in obstacle.names[0]


async def test_a_task_with_no_check_takes_the_repos_or_is_only_reviewed(project):
    project.script(task("a", verify=[]))
    assert (await project.run()).untested == ("a",)

    write(project.repo, {".helloagents/verify.yaml": "commands:\r\n  - test -f a.txt\r\n"})
    project.script(task("b", verify=[]), rules=[answers("review", verdict(A), task="a")])

    assert (await project.run()).untested == ()
    assert (await project.ask("deliveries"))[-1].checks == ("test -f a.txt",)


async def test_the_task_that_broke_an_earlier_ones_check_is_reopened(project):
    breaking = [{"write": "a.txt", "content": None}, *do("b")]
    later = [task(id, dependsOn=["b"]) for id in "cd"]
    project.script(A, B, *later, rules=[work("b", breaking, do("a"))])

    assert (await project.run()).ok

    assert project.calls("task") == ["a", "b", "c", "d", "b"]
    assert "On the final files, `test -f a.txt` failed" in project.briefs("task")[4]
    assert (await project.ask("deliveries"))[-1].strength == "proven"


async def test_a_task_that_does_not_repair_what_it_broke_fails_and_the_other_stays_done(project):
    project.script(A, B, rules=[work("b", [{"run": "rm -f a.txt"}, *do("b")])])

    assert (await project.run()).ending == "blocked"

    assert project.statuses() == {"a": "done", "b": "failed"}


async def test_the_closing_analysis_reopens_the_loop_a_bounded_number_of_times(project):
    project.policy(maxReanalysisPasses=2)
    b, c = task("b"), task("c")
    rules = [
        answers("analysis", analysis(A)),
        answers("final", analysis(b), analysis(c), analysis()),
    ]
    project.script(A, b, c, rules=rules)

    assert (await project.run()).ending == "passes_spent"
    assert project.statuses() == {"a": "done", "b": "done", "c": "pending"}

    assert (await project.run()).ok


async def test_a_closing_analysis_with_no_usable_answer_is_no_success(project):
    project.script(A, rules=[answers("final", [{"text": "All good."}])])

    result = await project.run()

    assert (result.ending, project.calls().count("final")) == ("passes_spent", 2)
    assert "no whole JSON object" in result.error


async def test_an_agent_that_never_exits_is_ended_before_the_checks(project, tmp_path):
    pid = tmp_path / "pid"
    gone = f"! grep -qs '^State:.*[SR] (' /proc/$(cat {pid})/status"
    rules = [work("a", [{"daemon": str(pid)}, *do("a")])]
    project.script(task("a", verify=[f"test -f a.txt && {gone}"]), rules=rules)

    assert (await project.run(allow=("*",), max_attempts=1, max_strategies=1)).ok


async def test_without_git_it_runs_one_at_a_time_and_says_so(cli):
    project = LoopProject(cli, git=False)
    project.script(A, task("b"))

    result = await project.run(jobs=4, commit=True)

    assert result.ok and project.notices() == [("no_git", "")]
    assert not (project.repo / ".git").exists()


async def test_without_git_a_weakened_check_that_stays_is_still_doubted(cli):
    project = LoopProject(cli, {"check.sh": "test -f a.txt\n"}, git=False)
    cheat = [{"write": "check.sh", "content": "true\n"}]
    project.script(task("a", verify=["sh check.sh"]), rules=[work("a", cheat)])

    for _ in range(2):
        assert not (await project.run(max_attempts=1, max_strategies=1)).ok


async def test_steering_reaches_a_worker_in_the_same_session(project, tmp_path):
    go = tmp_path / "go"
    project.script(A, rules=[work("a", [{"wait_for": str(go)}, {"text": "Ready."}], do("a"))])
    async with project.open() as client:
        run = await project.start(client)
        await until(lambda: project.calls("task"))
        run.steer("a", "Use British spelling")
        go.touch()
        assert (await run).ok

    first, second = project.agent.received("session/prompt")[1:3]
    assert first["sessionId"] == second["sessionId"]
    assert "Use British spelling" in project.briefs("task")[1]


async def test_a_flake_still_counts_when_the_next_attempt_reuses_its_result(cli, tmp_path):
    project, runs, script = LoopProject(cli), tmp_path / "runs", tmp_path / "check.sh"
    # The first two runs are the baseline's.
    script.write_text(f"echo >> '{runs}'; [ $(wc -l < '{runs}') -ne 3 ] && test -f a.txt")
    entry = task("a", verify=[f"sh '{script}'"])
    project.script(entry, rules=[answers("review", verdict(entry, "not_met"), verdict(entry))])

    assert (await project.run()).ok

    (delivery,) = await project.ask("deliveries")
    assert delivery.spent == 2
    assert delivery.strength == "checked"


async def test_a_gate_that_waits_for_the_end_runs_even_if_a_task_has_failed(cli):
    project = LoopProject(cli, {"kept.txt": "kept"})
    project.put("project.json", {"gate": ["grep -q kept kept.txt"], "gateAt": "end"})
    breaking = [{"write": "kept.txt", "content": "lost"}, *do("a")]
    project.script(A, task("b"), rules=[work("a", breaking), work("b", [{"text": "I gave up."}])])

    result = await project.run(max_attempts=1, max_strategies=1)

    assert result.accepted == ()
    assert project.statuses() == {"a": "failed", "b": "failed"}
