"""Tasks side by side in worktrees, and what reaches the user's folder."""

import shlex
import socket
import sys

import pytest

from linx.domain.delivery.policy import WorktreeSetup
from tests.support.loop import LoopProject, answers, do, task, verdict, work
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, write
from tests.support.waiting import until

pytestmark = pytest.mark.slow


A, B = task("a"), task("b")
ONCE = {"max_attempts": 1, "max_strategies": 1}
# Once its Task is done, it holds a port until another has failed to get it.
SERVER = """
import os, pathlib, socket, sys, time
name, port, clashed = sys.argv[1:]
assert os.path.exists(name)
try:
    server = socket.create_server(("127.0.0.1", int(port)))
except OSError:
    pathlib.Path(clashed).touch()
    raise
while not os.path.exists(clashed):
    time.sleep(0.01)
"""


@pytest.fixture
def project(cli):
    return LoopProject(cli, {"shared.txt": "one\n", ".gitignore": "*.local\nlib/\n"})


def together(project, id, ids):
    """Steps that end only once all of these Tasks are at work."""
    marks = project.repo.parent
    return [{"touch": str(marks / id)}, *({"wait_for": str(marks / other)} for other in ids)]


def after(project, name):
    return {"wait_for": str(project.repo / name)}


def shared(text):
    return {"write": "shared.txt", "content": text}


def no_worktrees(project):
    listed = git(project.repo, "worktree", "list").splitlines()
    return len(listed) == 1 and not list(project.cli.home.glob("**/worktrees/*"))


async def test_tasks_run_at_once_from_the_users_present_files(project):
    mine = leave_work_in_progress(project.repo)
    before = git_state(project.repo)
    tasks = [task(id, verify=[f"test -f {id}.txt -a -f staged.txt"]) for id in "abc"]
    last = task("d", dependsOn=["a", "b", "c"], verify=["cat a.txt b.txt c.txt d.txt"])
    rules = [work(id, [*together(project, id, "abc"), *do(id)]) for id in "abc"]
    project.script(*tasks, last, rules=rules)

    result = await project.run(jobs=3)

    assert result.ok and project.calls("task")[-1] == "d"
    assert {event.worker for event in project.seen("task.started")} == {1, 2, 3}
    assert mine.items() <= files_in(project.repo).items()
    assert git_state(project.repo) == before and no_worktrees(project)
    for delivery in await project.ask("deliveries"):
        changed = git(project.repo, "diff", "--name-only", delivery.base, delivery.result)
        assert changed == f"{delivery.task_id}.txt"


@pytest.mark.parametrize("resolves", [True, False])
async def test_a_conflict_goes_back_to_the_worker_and_no_marker_lands(project, resolves):
    second = [shared("a and b\n")] if resolves else [{"text": "Looks fine."}]
    rules = [
        work("a", [*together(project, "a", "ab"), shared("a\n"), *do("a")]),
        work(
            "b",
            [*together(project, "b", "ab"), after(project, "a.txt"), shared("b\n"), *do("b")],
            second,
        ),
    ]
    project.script(A, B, rules=rules)

    result = await project.run(jobs=2, max_attempts=1, max_strategies=1)

    assert result.ok is resolves
    assert "conflicts with other changes in shared.txt" in project.briefs("task")[2]
    assert "Task a has landed: Write a" in project.briefs("task")[2]
    assert (project.repo / "shared.txt").read_text() == ("a and b\n" if resolves else "a\n")


@pytest.mark.parametrize("mends", [True, False])
async def test_tasks_that_pass_alone_but_fail_together_never_land_together(project, mends):
    a = task("a", verify=["test -f a.txt -a ! -f clash.txt"])
    clash = {"write": "clash.txt", "content": "x"}
    second = [clash | {"content": None}] if mends else [{"text": "Mine pass."}]
    first = [*together(project, "b", "ab"), after(project, "a.txt"), clash, *do("b")]
    rules = [work("a", [*together(project, "a", "ab"), *do("a")]), work("b", first, second)]
    project.script(a, B, rules=rules)

    result = await project.run(jobs=2, max_attempts=1, max_strategies=1)

    assert (result.ok, (project.repo / "clash.txt").exists()) == (mends, False)
    assert "Merged with the latest files, `test -f a.txt" in project.briefs("task")[2]


async def test_landing_stops_rather_than_overwrite_the_users_edit(project):
    project.script(A, rules=[work("a", [after(project, "go"), shared("agent\n"), *do("a")])])
    async with project.open() as client:
        run = await project.start(client, jobs=2)
        await until(lambda: project.calls("task"))
        write(project.repo, {"shared.txt": "mine\n", "go": ""})
        result = await run

    (delivery,) = await project.ask("deliveries")
    assert (result.ending, delivery.fault) == ("blocked", "user_edited")
    assert (project.repo / "shared.txt").read_text() == "mine\n"
    assert git(project.repo, "show", f"{delivery.shelf}:shared.txt") == "agent"


async def test_what_checks_leave_behind_is_not_merged(project):
    tasks = [task(id, verify=[f"echo {id} > last.log; test -f {id}.txt"]) for id in "ab"]
    project.script(*tasks)

    assert (await project.run(jobs=2)).ok

    assert sorted(project.calls("task")) == ["a", "b"]


@pytest.mark.parametrize(
    ("setup", "notice"),
    [
        (WorktreeSetup(copy=("key.local",), command="touch built.local"), None),
        (WorktreeSetup(copy=("key.local",)), "baseline_differs"),
        (WorktreeSetup(command="exit 9"), "setup_failed"),
    ],
)
async def test_worktrees_are_used_only_if_checks_behave_the_same_there(project, setup, notice):
    write(project.repo, {"key.local": "", "built.local": ""})
    project.script(*(task(id, verify=["ls key.local built.local"]) for id in "ab"))

    assert (await project.run(jobs=2, worktree=setup)).ok

    assert [kind for kind, _ in project.notices()] == ([notice] if notice else [])
    in_place = {each.folder == each.workspace for each in await project.ask("deliveries")}
    assert in_place == {notice is not None}


async def test_a_gate_that_differs_in_a_worktree_means_one_task_at_a_time(project):
    write(project.repo, {"key.local": ""})
    project.script(A)

    assert (await project.run(jobs=2, gate=("ls key.local",))).ok

    assert project.notices() == [("baseline_differs", "ls key.local")]


async def test_a_check_that_needs_an_ignored_file_is_not_passed_until_that_is_delivered(project):
    api = {"write": "web/lib/api.js", "content": "api\n"}
    mends = {"write": ".gitignore", "content": "*.local\n/lib/\n"}
    project.script(task("a", verify=["cat web/lib/api.js"]), rules=[work("a", [api], [mends])])

    assert (await project.run(jobs=2)).ok

    assert "not delivered: web/lib/api.js" in project.briefs("task")[1]
    assert (project.repo / "web/lib/api.js").read_text() == "api\n"


async def test_an_ignored_file_is_named_when_it_is_dropped_and_the_next_task_lacks_it(project):
    notes = {"write": "web/lib/notes.js", "content": ""}
    later = task("b", dependsOn=["a"], verify=["test -f b.txt -a ! -e web/lib/notes.js"])
    project.script(A, later, rules=[work("a", [notes, *do("a")])])

    assert (await project.run(jobs=2, **ONCE)).ok

    assert project.notices() == [("ignored_dropped", "web/lib/notes.js")]


@pytest.mark.parametrize(
    "command", ['ln -s "$PWD/shared.txt" current', 'echo "root = $PWD" > current']
)
async def test_a_path_into_the_worktree_does_not_land(project, command):
    turns = [{"run": command, "ask": False}], [{"run": "ln -sf shared.txt current"}]
    project.script(task("a", verify=["cat current"]), rules=[work("a", *turns)])

    assert (await project.run(jobs=2)).ok

    assert "Use a relative path" in project.briefs("task")[1]
    assert (project.repo / "current").read_text() == "one\n"


async def test_checks_that_hold_one_port_cost_no_attempt(project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    write(project.repo, {"serve.py": SERVER})
    clashed = str(project.repo.parent / "clashed")
    serve = (sys.executable, "serve.py")
    tasks = [
        task(id, verify=[shlex.join((*serve, f"{id}.txt", str(port), clashed))]) for id in "abc"
    ]
    project.script(*tasks)

    assert (await project.run(jobs=3, **ONCE)).ok

    assert sorted(project.calls("task")) == ["a", "b", "c"]


async def test_the_gate_runs_once_after_the_work_of_a_task_that_changes_no_test(project):
    gate = "cat shared.txt"
    project.script(A, B, rules=[work(id, [*together(project, id, "ab"), *do(id)]) for id in "ab"])

    assert (await project.run(jobs=2, gate=(gate,))).ok

    runs = [
        (e.task_id or "", e.phase) for e in project.seen("check.ended") if e.check.command == gate
    ]
    around = [("", "baseline"), ("", "gate"), ("", "recheck")]
    assert sorted(runs) == [*around, ("a", "merge"), ("b", "merge")]


async def test_trying_a_worktree_out_serves_as_the_baseline(project):
    project.script(A)

    assert (await project.run(jobs=2)).ok

    assert [e.task_id for e in project.seen("check.ended") if e.phase == "baseline"] == [None, None]


async def test_a_task_that_waits_for_approval_is_parked_while_others_go_on(project):
    asking = [{"run": "git push"}, *do("a")]
    rules = [work("a", asking), work("b", [after(project, "c.txt"), *do("b")])]
    project.script(A, B, task("c"), rules=rules)
    async with project.open() as client:
        run = await project.start(client, jobs=2, attended=True)
        await until(lambda: len(project.seen("task.ended")) == 2)
        assert (await client.loop.status(project.repo)).state == "waiting_for_approval"
        story = []
        run.subscribe(story.append)
        (asked,) = [
            e.event for e in story if e.type == "worker.event" and hasattr(e.event, "request")
        ]
        await run.decide(asked.approval_id, True)
        result = await run

    assert result.ok and not result.refusals
    assert [event.task_id for event in project.seen("task.ended")] == ["c", "b", "a"]


async def test_a_limit_pauses_every_worker_with_one_probe(project):
    project.policy(recovery={"softRetryDelaysSeconds": [3600]})
    limited = {"error": "429 rate limit"}
    rules = [work(id, [*together(project, id, "abc"), limited], do(id)) for id in "ab"]
    rules.append(work("c", [*together(project, "c", ["waiting"]), *do("c")]))
    project.script(A, B, task("c"), rules=rules)

    def turns_ended():
        events = (e for e in project.seen("worker.event") if e.phase == "task")
        return sum(e.event.type == "turn.ended" for e in events)

    async with project.open() as client:
        run = await project.start(client, jobs=3)
        await until(lambda: project.seen("wait.started") and turns_ended() == 2)
        await until(lambda: len(project.calls("task")) == 3)
        (project.repo.parent / "waiting").touch()
        await until(lambda: any(e.phase == "review" for e in project.seen("phase.started")))
        assert project.calls("review") == []
        run.retry_now()
        assert (await run).ok

    assert project.calls().count("probe") == 1


@pytest.mark.parametrize("jobs", [1, 2])
async def test_each_accepted_task_is_one_commit_of_its_own_changes(project, jobs):
    leave_work_in_progress(project.repo)
    c = task("c")
    project.script(A, B, c, rules=[answers("review", verdict(c, "not_met"), task="c")])

    await project.run(jobs=jobs, commit=True, max_attempts=1, max_strategies=1)

    commits = [git(project.repo, "show", "--name-only", "--format=%s", f"HEAD~{n}") for n in (0, 1)]
    assert sorted(commits) == ["Write a\n\na.txt", "Write b\n\nb.txt"]
    assert git(project.repo, "diff", "--cached", "--name-only") == "staged.txt"
