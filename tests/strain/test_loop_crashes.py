"""`kill -9` in each phase of a run, and then the same run again."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.cli import ROOT
from tests.support.loop import LoopProject, answers, do, task, verdict, work
from tests.support.processes import alive
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b", dependsOn=["a"])


@pytest.fixture
def project(cli):
    return LoopProject(cli)


def run_until(project, fatal, **options):
    """The moments of one process. The last is `ended` unless it was killed."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.support.dying_loop", json.dumps(options), str(fatal)],
        cwd=project.repo,
        env=project.cli.env | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode in (0, -signal.SIGKILL) and not done.stderr, done.stderr
    return [tuple(json.loads(line)) for line in done.stdout.splitlines()]


def assert_nothing_left_over(project):
    assert not [start["pid"] for start in project.agent.starts() if alive(start["pid"])]
    assert len(git(project.repo, "worktree", "list").splitlines()) == 1
    assert not list(project.cli.home.glob("**/worktrees/*"))


@pytest.mark.parametrize(
    ("fatal", "jobs", "worked"),
    [
        ("in analysis", 1, "ab"),
        ("check.ended baseline b", 1, "ab"),
        ("in task b", 1, "abb"),
        ("in review b", 1, "ab"),
        ("storing accepted a", 1, "ab"),
        ("stored accepted a", 1, "ab"),
        ("in final", 1, "ab"),
        ("phase.started merge a", 2, "ab"),
        ("stored landing a", 2, "ab"),
        ("storing accepted a", 2, "ab"),
    ],
)
async def test_the_next_run_goes_on_from_any_phase(project, fatal, jobs, worked):
    project.script(A, B)
    assert " ".join(run_until(project, fatal, jobs=jobs, commit=True)[-1]).startswith(fatal)
    assert (await project.ask("status")).state == "interrupted"

    assert (await project.run(jobs=jobs, commit=True)).ok

    assert "".join(project.calls("task")) == worked
    assert git(project.repo, "log", "--format=%s").splitlines() == ["Write b", "Write a", "Start"]
    assert project.statuses() == {"a": "done", "b": "done"}
    assert_nothing_left_over(project)


async def test_a_landing_is_not_finished_over_an_edit_made_since_the_crash(project):
    project.script(A)
    run_until(project, "stored landing a", jobs=2)
    write(project.repo, {"a.txt": "mine\n"})

    result = await project.run(jobs=2)

    assert (result.ending, (project.repo / "a.txt").read_text()) == ("blocked", "mine\n")
    assert "your edits to a.txt" in result.obstacles[0].names[0]


async def test_a_task_that_fails_after_a_crash_does_not_shelve_the_users_edits(project):
    project.script(A, rules=[answers("review", verdict(A, "not_met"))])
    run_until(project, "in task a")
    write(project.repo, {"mine.txt": "written since\n"})

    assert not (await project.run(max_attempts=1, max_strategies=1)).ok

    assert (project.repo / "mine.txt").exists()


async def test_a_weakened_test_is_still_seen_after_a_crash(project):
    write(project.repo, {"check.sh": "test -f a.txt\n"})
    cheat = [{"write": "check.sh", "content": "true\n"}, {"text": "Done."}]
    project.script(task("a", verify=["sh check.sh"]), rules=[work("a", cheat, [{"text": "Done."}])])
    run_until(project, "in task a")

    assert not (await project.run(max_attempts=1, max_strategies=1)).ok
    assert not (await project.run(max_attempts=1, max_strategies=1)).ok


def test_the_command_recovers_from_a_kill_with_four_workers(project, cli):
    mine = leave_work_in_progress(project.repo)
    before = git_state(project.repo)
    tasks = [task(id) for id in "abcde"]
    stuck = [work(id, [do(id)[0], {"hang": "deaf"}], do(id)) for id in "bcde"]
    project.script(*tasks, rules=stuck, linger=True)
    command = ("loop", *project.arguments, "--jobs", 4, "-y")
    with cli.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: len(project.calls("task")) == 5)
        first.kill()
    assert sum(alive(start["pid"]) for start in project.agent.starts()) == 4
    project.script(*tasks)

    cli(*command)

    assert project.calls("task").count("a") == project.calls().count("analysis") == 1
    assert files_in(project.repo).keys() == {
        "docs/plan.md",
        *mine,
        *(f"{id}.txt" for id in "abcde"),
    }
    assert git_state(project.repo) == before
    assert_nothing_left_over(project)
