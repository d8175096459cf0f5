"""The user's branch, edits and ignored files under a run, through the loop with real git."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from linx.domain.delivery.tree import MAX_FILE_BYTES, TreeError
from tests.support.loop import LoopProject, answers, do, task, verdict, work
from tests.support.repos import files_in, git, write
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b", dependsOn=["a"])
ONCE = {"max_attempts": 1, "max_strategies": 1}
NOTES = "".join(f"line {number}\n" for number in range(12))
MANY = 3000 if os.environ.get("LINX_LONG") else 300
MINE = NOTES + "my line\n"

DIES_IN_A_REVERSAL = """
import asyncio, os, sys
import linx

def count(event, arguments, changed=[]):
    if event in ("os.remove", "os.rename") and str(arguments[event == "os.rename"]).endswith(".n"):
        changed.append(arguments)
        if len(changed) == 117:
            os.kill(os.getpid(), 9)

async def main():
    async with linx.open() as client:
        sys.addaudithook(count)
        await getattr(client.loop.results, sys.argv[1])(".")

asyncio.run(main())
"""


@pytest.fixture
def project(cli):
    return LoopProject(cli, {"notes.txt": NOTES, ".gitignore": "lib/\n"})


def unasked(command):
    return {"run": command, "ask": False}


def pause(project):
    """The steps at which an agent waits for what `meanwhile` does."""
    return [{"touch": f"{project.repo}/../paused"}, {"wait_for": f"{project.repo}/../resumed"}]


async def meanwhile(project, act, *, resume=True, **options):
    """Run the loop, and do something as the user while it is paused."""
    async with project.open() as client:
        run = await project.start(client, **options)
        await until((project.repo.parent / "paused").exists)
        act()
        if resume:
            (project.repo.parent / "resumed").touch()
        return await run


async def reverse(project, verb):
    async with project.open() as client:
        return await getattr(client.loop.results, verb)(project.repo)


async def task_changes(project):
    async with project.open() as client:
        report = await client.loop.results.report(project.repo)
    return [change.path for each in report.tasks for change in each.work[-1].changes]


def details(project, kind):
    return [detail for seen, detail in project.notices() if seen == kind]


def status(project):
    return git(project.repo, "status", "--short", "--", ".", ":!.helloloop")


def subjects(project, branch):
    return git(project.repo, "log", "--format=%s", branch).split("\n")


def on_a_feature_branch(project):
    git(project.repo, "switch", "-qc", "feature")
    write(project.repo, {"notes.txt": NOTES.replace("line 0", "feature"), "feature.txt": ""})
    git(project.repo, "add", "notes.txt", "feature.txt")
    git(project.repo, "commit", "-qm", "Feature")


def teammate_pushes(project):
    theirs = project.repo.parent / "theirs"
    git(project.repo, "clone", "-q", ".", str(theirs))
    write(theirs, {"team.txt": "theirs\n", "notes.txt": NOTES.replace("line 0", "theirs")})
    git(theirs, "add", "-A")
    git(theirs, "-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "-qm", "Team")
    return lambda: git(project.repo, "pull", "-q", "--ff-only", str(theirs), "main")


# The branch.


@pytest.mark.parametrize(
    ("phase", "options"),
    [
        ("task", {}),
        ("task", {"commit": True}),
        ("review", {"commit": True}),
        ("task", {"commit": True, "jobs": 2}),
    ],
)
async def test_a_run_whose_branch_is_left_writes_nothing_there_and_goes_on_later(
    project, phase, options
):
    on_a_feature_branch(project)
    early = {"write": "early.txt", "content": "before the switch"}
    worker = work("a", [early, *pause(project) * (phase == "task"), *do("a")], do("a"))
    review = answers("review", [*pause(project), {"json": verdict(A)}], task="a")
    project.script(A, B, rules=[worker, review])

    stopped = await meanwhile(project, lambda: git(project.repo, "switch", "-q", "main"), **options)

    assert stopped.ending == "branch_changed"
    assert details(project, "branch_changed") == ["feature"]
    assert subjects(project, "main") == ["Start"]
    assert status(project) == ""

    git(project.repo, "switch", "-q", "feature")
    assert (await project.run(**options)).ok
    assert await task_changes(project) == ["a.txt", "early.txt", "b.txt"]
    assert len(subjects(project, "feature")) == (4 if options else 2)


async def test_an_agent_is_stopped_when_the_branch_is_left(project):
    on_a_feature_branch(project)
    write(project.repo, {"mine.txt": "carried along"})
    project.script(A, rules=[work("a", [*do("a"), *pause(project)])])

    result = await meanwhile(
        project, lambda: git(project.repo, "switch", "-q", "main"), resume=False
    )

    assert result.ending == "branch_changed"
    assert status(project) == "?? mine.txt"


def test_the_command_says_how_to_go_on_after_a_switch(project, cli):
    on_a_feature_branch(project)
    project.script(A, rules=[work("a", [unasked("git switch -q main"), *do("a")])])

    ended = cli("loop", *project.arguments, "-y", "--commit", code=4)

    assert "Switch back" in ended.stdout + ended.stderr


@pytest.mark.parametrize("phase", ["task", "review"])
async def test_a_pull_is_not_the_tasks_work_and_undo_leaves_it(project, phase):
    pull = teammate_pushes(project)
    edit = {"write": "a.txt", "content": "a"}
    worker = work("a", [edit, *pause(project) * (phase == "task"), {"text": "Done."}])
    project.script(A, rules=[worker, answers("review", [*pause(project), {"json": verdict(A)}])])

    assert (await meanwhile(project, pull)).ok
    assert await task_changes(project) == ["a.txt"]
    assert details(project, "branch_moved") == []

    await reverse(project, "undo")
    assert status(project) == ""


async def test_what_the_user_commits_is_not_shelved_with_failed_work(project):
    def commit():
        write(project.repo, {"notes.txt": MINE})
        git(project.repo, "commit", "-qm", "Mine", "notes.txt")

    wrong = {"write": "wrong.txt", "content": ""}
    project.script(A, rules=[work("a", [wrong, *pause(project), {"text": "Done."}])])

    assert not (await meanwhile(project, commit, **ONCE)).ok
    assert status(project) == ""
    assert await task_changes(project) == ["wrong.txt"]


def die(project, moment):
    command = [sys.executable, "-m", "tests.support.dying_loop", json.dumps({}), moment]
    env = project.cli.env | {"PYTHONPATH": str(Path(__file__).parents[2])}
    died = subprocess.run(command, cwd=project.repo, env=env, capture_output=True)
    assert died.returncode == -signal.SIGKILL, died.stderr


async def test_a_pull_after_a_crash_is_not_the_tasks_work(project):
    pull = teammate_pushes(project)
    project.script(A)
    die(project, "in task")
    pull()

    assert (await project.run()).ok
    assert await task_changes(project) == ["a.txt"]


# An agent's own git commands.


async def test_an_agents_commit_is_named_and_reviewed_as_its_work(project):
    start = git(project.repo, "rev-parse", "HEAD")
    commit = unasked("git add a.txt && git commit -qm Sneaky")
    project.script(A, rules=[work("a", [*do("a"), commit])])

    assert (await project.run()).ok

    [moved] = details(project, "branch_moved")
    assert "Sneaky" in moved
    assert start[:8] in moved
    assert await task_changes(project) == ["a.txt"]


@pytest.mark.parametrize(
    "command",
    [
        "git stash -q",
        "git reset -q --hard",
        "git checkout -q . && git clean -qf mine.txt",
        "git stash -q && sed -i.bak 's/line 1$/task/' notes.txt && rm notes.txt.bak",
    ],
)
async def test_edits_that_an_agent_throws_away_come_back(project, command):
    write(project.repo, {"notes.txt": MINE, "mine.txt": "untracked"})
    project.script(A, rules=[work("a", [unasked(command), *do("a")])])

    assert (await project.run()).ok

    assert (project.repo / "notes.txt").read_text().endswith("my line\n")
    assert (project.repo / "mine.txt").read_text() == "untracked"
    assert len(details(project, "edits_removed")) == 1
    assert "Back in your folder already" in details(project, "edits_removed")[0]


async def test_an_edit_that_cannot_come_back_is_in_the_checkpoint_that_is_named(project):
    write(project.repo, {"notes.txt": MINE})
    clash = unasked("git reset -q --hard && echo task >> notes.txt")
    project.script(A, rules=[work("a", [clash, *do("a")])])

    await project.run()

    [removed] = details(project, "edits_removed")
    assert git(project.repo, *removed.rstrip(")").split()[-2:]) + "\n" == MINE


async def test_a_stash_that_is_popped_again_is_no_loss(project):
    write(project.repo, {"notes.txt": MINE})
    careful = unasked("git stash -q && git stash pop -q && echo task >> notes.txt")
    project.script(A, rules=[work("a", [careful, *do("a")])])

    await project.run()

    assert details(project, "edits_removed") == []
    assert (project.repo / "notes.txt").read_text() == MINE + "task\n"


async def test_a_commit_that_an_agent_removes_is_named(project):
    on_a_feature_branch(project)
    start = git(project.repo, "rev-parse", "HEAD")
    project.script(A, rules=[work("a", [unasked("git reset -q --hard HEAD~"), *do("a")])])

    await project.run()

    assert f"it was at {start[:8]}" in details(project, "branch_moved")[0]


@pytest.mark.parametrize(
    ("written", "committed"), [(MINE + "task\n", NOTES + "task\n"), (NOTES + "my task\n", NOTES)]
)
async def test_a_change_beside_the_users_line_is_committed_if_it_can_be_told_apart(
    project, written, committed
):
    write(project.repo, {"notes.txt": MINE})
    project.script(A, rules=[work("a", [{"write": "notes.txt", "content": written}, *do("a")])])

    await project.run(commit=True)

    assert git(project.repo, "show", "HEAD:notes.txt") + "\n" == committed
    assert (project.repo / "notes.txt").read_text() == written
    assert len(details(project, "commit_failed")) == (committed == NOTES)


# Ignored and large files.


@pytest.mark.parametrize("jobs", [1, 2])
async def test_work_that_an_ignore_rule_hides_is_not_accepted_even_in_a_later_run(project, jobs):
    entry = task("a", verify=["test -f web/lib/api.js"])
    project.script(entry, rules=[work("a", [{"write": "web/lib/api.js", "content": ""}, *do("a")])])

    for _ in range(2):
        await project.run(jobs=jobs, **ONCE)

    assert [each.fault for each in await project.ask("deliveries")] == ["would_not_land"] * 2


def make_large(file):
    with file.open("wb") as opened:
        opened.truncate(MAX_FILE_BYTES + 1)


async def test_a_large_untracked_file_is_named_and_neither_stored_nor_removed(project):
    make_large(project.repo / "dump.bin")
    grow = unasked("cp dump.bin copy.bin")
    project.script(A, B, rules=[work("b", [grow, {"write": "wrong.txt", "content": ""}])])

    await project.run(**ONCE)
    await reverse(project, "undo")

    assert details(project, "large_file") == ["dump.bin", "copy.bin"]
    assert status(project) == "?? copy.bin\n?? dump.bin"
    assert ".bin" not in git(project.repo, "rev-list", "--objects", "--all")


async def test_a_large_file_that_a_task_makes_in_a_worktree_lands_and_is_named(project):
    make_large(source := project.repo.parent / "source")
    project.script(A, rules=[work("a", [unasked(f"cp '{source}' made.bin"), *do("a")])])

    assert (await project.run(jobs=2)).ok

    assert (project.repo / "made.bin").stat().st_size == MAX_FILE_BYTES + 1
    assert details(project, "large_file") == ["made.bin"]


async def test_a_counter_check_leaves_a_database_and_what_checks_wrote_in_place(project):
    write(project.repo, {"dev.sqlite3": "old"})
    server = {"write": "dev.sqlite3", "content": "new"}
    test = {"write": "tests/test_a.py", "content": ""}
    entry = task("a", verify=["cat dev.* >> seen.out; test -f a.txt"])
    project.script(entry, rules=[work("a", [server, test, *do("a")])])

    result = await project.run(commit=True)

    assert "newold" not in (project.repo / "seen.out").read_text()
    assert not result.attention


async def test_a_counter_check_is_announced_before_its_first_failure(project):
    test = {"write": "tests/test_a.py", "content": ""}
    project.script(A, rules=[work("a", [test, *do("a")])])

    await project.run()

    seen = [e.type for e in project.events if getattr(e, "phase", None) == "counter_check"]
    assert seen[:2] == ["phase.started", "check.ended"]
    assert seen.count("phase.started") == 1


async def test_files_that_keep_changing_and_vanishing_end_no_run(project):
    async def churn():
        with (project.repo / "dev.log").open("a") as log:
            for number in range(10**9):
                print(number, file=log, flush=True)
                (project.repo / "dev.sqlite3").write_bytes(b"%d" % number * 40_000)
                await asyncio.sleep(0.001)

    project.script(A, B, rules=[work("b", [{"write": "wrong.txt", "content": ""}])])
    server = asyncio.create_task(churn())
    try:
        result = await project.run(**ONCE)
    finally:
        server.cancel()

    assert result.accepted == ("a",)
    assert (project.repo / "dev.log").read_text().startswith("0\n1\n")
    assert not (project.repo / "wrong.txt").exists()


@pytest.mark.parametrize(("jobs", "under_git"), [(1, True), (2, True), (1, False)])
def test_what_cannot_be_read_is_named_and_ends_no_run(cli, jobs, under_git):
    # Root reads everything, unless it gives up the right to.
    limited = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if limited and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, or a user other than root")
    project = LoopProject(cli, {"tracked.txt": "x"}, git=under_git)
    project.script(A)
    write(project.repo, {"closed/inside": "x", "private.key": "x"})
    for name in ("closed", "private.key", "tracked.txt"):
        (project.repo / name).chmod(0)

    command = [*limited, sys.executable, "-m", "linx", "loop", *project.arguments, "-y"]
    ended = subprocess.run(
        [*command, "--jobs", str(jobs)],
        cwd=project.repo,
        env=cli.env,
        capture_output=True,
        text=True,
    )
    (project.repo / "closed").chmod(0o700)

    assert ended.returncode == 0, ended.stderr
    assert re.search("in no checkpoint: closed/?, private.key, tracked.txt", ended.stdout)


# Kills.


async def test_the_next_command_ends_a_swap_that_was_killed(project):
    write(project.repo, {"tests/test_a.sh": "true\n"})
    entry = task("a", verify=["sh tests/test_a.sh"])
    stricter = {"write": "tests/test_a.sh", "content": "test -f a.txt\n"}
    project.script(entry, rules=[work("a", [stricter, *do("a")])])
    die(project, "check.ended counter_check")
    assert not (project.repo / "a.txt").exists()

    await project.ask("status")

    assert (project.repo / "a.txt").exists()


def die_in(project, verb):
    command = [sys.executable, "-c", DIES_IN_A_REVERSAL, verb]
    died = subprocess.run(command, cwd=project.repo, env=project.cli.env, capture_output=True)
    assert died.returncode == -signal.SIGKILL, died.stderr
    assert 0 < len(files_in(project.repo / "many")) < MANY


async def test_the_next_command_finishes_an_undo_or_a_redo_that_was_killed(project):
    many = unasked(f"mkdir many && cd many && for n in $(seq {MANY}); do echo > $n.n; done")
    project.script(A, B, rules=[work("b", [many, *do("b")])])
    await project.run()

    die_in(project, "undo")
    assert (await project.ask("status")).state != "finished"
    assert status(project) == "?? a.txt"
    assert project.statuses() == {"a": "done", "b": "pending"}

    die_in(project, "redo")
    assert (await project.ask("status")).state == "finished"
    assert len(files_in(project.repo / "many")) == MANY

    die_in(project, "undo")
    assert (await reverse(project, "undo")).task_id == "b"
    assert project.statuses() == {"a": "done", "b": "pending"}

    die_in(project, "redo")
    write(project.repo, {"many/99.n": "mine"})
    with pytest.raises(TreeError, match=r"many/99\.n, which you have edited"):
        await project.ask("status")
    assert (project.repo / "many/99.n").read_text() == "mine"
    assert len(files_in(project.repo / "many")) == MANY


@pytest.mark.parametrize("jobs", [1, 2])
async def test_a_commit_that_meets_a_full_disk_is_made_by_the_next_run(cli, tmp_path, jobs):
    project, wrapper = LoopProject(cli), tmp_path / "bin" / "git"
    project.script(A)
    # Only the user's repository is full. linx's own git directory is named by GIT_DIR.
    script = f"""#!/bin/sh
case "$GIT_DIR:$*" in :*commit-tree*)
  echo 'fatal: unable to write loose object file: No space left on device' >&2; exit 128
esac
exec {shutil.which("git")} "$@"
"""
    write(wrapper.parent, {"git": script})
    wrapper.chmod(0o755)
    cli.env["PATH"] = f"{wrapper.parent}:{cli.env['PATH']}"
    with pytest.raises(TreeError, match="No space left"):
        await project.run(commit=True, jobs=jobs)
    wrapper.unlink()

    result = await project.run(commit=True, jobs=jobs)

    assert result.ok
    assert git(project.repo, "log", "--format=%s").splitlines() == ["Write a", "Start"]
    assert git(project.repo, "status", "--porcelain") == "?? .helloloop/"
    assert project.calls("task") == ["a"]
