"""Taking a Task back and bringing it back, after real runs."""

import json
import shutil

import pytest

import linx
from linx.adapters.detached.run_store import hold_workspace
from linx.adapters.sqlite.store import SqliteStore
from linx.domain.delivery.issue import Issue
from linx.domain.delivery.tree import TreeError
from linx.domain.errors import BadInput
from linx.ports.loop_files import RunInProgress
from tests.support.loop import answers, task
from tests.support.loop_command import Shop
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, write
from tests.support.results import run_backlog, writes

pytestmark = pytest.mark.slow


TEXT = "top\n" + "middle\n" * 10 + "bottom\n"


@pytest.fixture
def shop(cli):
    return Shop(cli)


@pytest.fixture
async def client(shop):
    async with linx.open() as client:
        yield client


@pytest.mark.parametrize("jobs", [1, 4])
async def test_all_that_is_the_users_survives_a_run_an_undo_and_a_redo(shop, client, jobs):
    repo, results = shop.repo, client.loop.results
    leave_work_in_progress(repo)
    write(repo, {"old.py": TEXT, ".env": "ignored"})
    mine, state = files_in(repo), git_state(repo)
    rules = [writes("a", {"a.txt": "a", "old.py": TEXT.replace("top", "task")})]

    assert (await run_backlog(client, shop, task("a"), task("b"), rules=rules, jobs=jobs)).ok
    done = {"a.txt": b"a", "b.txt": b"b\n", "old.py": TEXT.replace("top", "task").encode()}
    assert (files_in(repo), git_state(repo)) == (mine | done, state)

    write(repo, {"old.py": TEXT.replace("top", "task").replace("bottom", "later")})
    edited = files_in(repo)
    undone = await results.undo(repo, "a")
    kept = {"b.txt": b"b\n", "old.py": TEXT.replace("bottom", "later").encode()}
    assert (files_in(repo), git_state(repo)) == (mine | kept, state)
    assert undone.paths == ("a.txt", "old.py")
    assert git(repo, "show", f"{undone.checkpoint}:a.txt") == "a"
    assert shop.statuses() == {"a": "pending", "b": "done"}

    await results.redo(repo)
    assert (files_in(repo), git_state(repo)) == (edited, state)
    assert (await client.loop.status(repo)).state == "finished"
    assert git(repo, "worktree", "list").count("\n") == 0


async def test_tasks_go_back_newest_first_and_return_oldest_first(shop, client):
    results = client.loop.results
    await run_backlog(client, shop, task("a"), task("b", dependsOn=["a"]))
    files = files_in(shop.repo)

    with pytest.raises(BadInput, match=r"Cannot undo a: later work depends on it\. First undo b"):
        await results.undo(shop.repo, "a")
    assert [(await results.undo(shop.repo)).task_id for _ in "ba"] == ["b", "a"]
    with pytest.raises(BadInput, match="nothing to undo"):
        await results.undo(shop.repo)
    assert [(await results.redo(shop.repo)).task_id for _ in "ab"] == ["a", "b"]
    with pytest.raises(BadInput, match="nothing to redo"):
        await results.redo(shop.repo)
    assert files_in(shop.repo) == files


async def test_later_changes_to_the_same_lines_are_named_and_left_alone(shop, client):
    rules = [writes("b", {"b.txt": "b", "a.txt": "b builds on a"})]
    await run_backlog(client, shop, task("a"), task("b"), rules=rules)
    write(shop.repo, {"b.txt": "my edit"})
    files = files_in(shop.repo)

    with pytest.raises(BadInput, match=r"changed the same lines of a\.txt\. First undo b"):
        await client.loop.results.undo(shop.repo, "a")
    with pytest.raises(BadInput, match=r"the same lines of b\.txt were edited since"):
        await client.loop.results.undo(shop.repo, "b")

    assert (files_in(shop.repo), shop.statuses()) == (files, {"a": "done", "b": "done"})


async def test_an_undone_task_runs_again_and_only_the_new_work_returns(shop, client):
    results = client.loop.results
    await run_backlog(client, shop, task("a"), rules=[writes("a", {"a.txt": "1", "litter": "x"})])
    await results.undo(shop.repo)

    assert (await run_backlog(client, shop, task("a"))).accepted == ("a",)
    with pytest.raises(BadInput, match="nothing to redo"):
        await results.redo(shop.repo)
    await results.undo(shop.repo)
    await results.redo(shop.repo)

    assert (shop.repo / "a.txt").read_text() == "a\n" and not (shop.repo / "litter").exists()


async def test_a_task_that_was_reopened_and_mended_goes_back_whole(shop, client):
    start = files_in(shop.repo)
    await run_backlog(client, shop, task("a"), rules=[writes("a", {"a.txt": "1", "helper": "x"})])
    await run_backlog(client, shop, task("a", verify=["grep -q a a.txt"]))
    mended = files_in(shop.repo)
    assert mended["a.txt"] == b"a\n"

    await client.loop.results.undo(shop.repo)
    assert files_in(shop.repo) == start
    await client.loop.results.redo(shop.repo)
    assert files_in(shop.repo) == mended


async def test_an_undo_that_was_cut_short_is_finished_by_the_next(shop, client):
    start = files_in(shop.repo)
    await run_backlog(client, shop, task("a"), rules=[writes("a", {"a.txt": "a", "old.py": "2"})])
    write(shop.repo, {"a.txt": None})

    await client.loop.results.undo(shop.repo)

    assert files_in(shop.repo) == start


async def test_undo_says_why_it_cannot_start(shop, client):
    results = client.loop.results
    with pytest.raises(BadInput, match="No Task has been run"):
        await results.undo(shop.repo)

    shutil.rmtree(shop.repo / ".git")
    await run_backlog(client, shop, task("a"))
    with pytest.raises(BadInput, match="not under git"):
        await results.undo(shop.repo)

    git(shop.repo, "init", "-q")
    with pytest.raises(BadInput, match="No Task has the id nope"):
        await results.undo(shop.repo, "nope")
    with pytest.raises(TreeError, match="no such checkpoint"):
        await results.undo(shop.repo)
    with hold_workspace(shop.cli.home / "locks", str(shop.repo)), pytest.raises(RunInProgress):
        await results.undo(shop.repo)


async def test_the_loops_files_are_no_part_of_a_task_wherever_they_are(shop, client):
    client.loop.keep_files_in("loop files")
    shop.folder = shop.repo / "loop files"
    await run_backlog(client, shop, task("a"), task("b"))

    assert (await client.loop.results.undo(shop.repo, "a")).paths == ("a.txt",)
    assert shop.statuses() == {"a": "pending", "b": "done"}


async def test_symphonys_tasks_are_undone_and_reported_too(shop, client, scripted):
    shutil.rmtree(shop.folder)
    plans = {"first": [task("a"), task("b", dependsOn=["a"])], "second": [task("b")]}
    calls = {name: {"title": name, "tasks": tasks} for name, tasks in plans.items()}
    rules = (
        {"match": n, "steps": [{"tool": "dispatch", "args": calls[n]}, {"text": "ok"}]}
        for n in calls
    )
    shop.cli.connect(scripted(*rules))
    shop.cli(input="/symphony on\nfirst\n")
    shop.play(writes("b", {"again.txt": "x"}))
    shop.cli(input="/symphony on\nsecond\n")
    results, files = client.loop.results, files_in(shop.repo)

    async def issues():
        store = SqliteStore(shop.cli.home / "pod.sqlite")
        found = await store.list(Issue)
        await store.close()
        return {issue.title: issue.status for issue in found}

    with pytest.raises(BadInput, match="First undo b@1"):
        await results.undo(shop.repo, "a")
    assert (await results.undo(shop.repo, "b@1")).paths == ("b.txt",)
    assert await issues() == {"first": "open", "second": "resolved"}
    report = await results.report(shop.repo)
    outcomes = {entry.task.id: entry.outcome for entry in report.tasks}
    assert outcomes == {"a": "accepted", "b@1": "undone", "b": "accepted"}

    await results.redo(shop.repo)
    assert await issues() == {"first": "resolved", "second": "resolved"}
    assert files_in(shop.repo) == files and not shop.folder.exists()


async def test_the_commands_leave_a_tasks_commit_on_the_branch(shop, client):
    leave_work_in_progress(shop.repo)
    await run_backlog(client, shop, task("a"), task("b"), commit=True, jobs=2)
    log = git(shop.repo, "log", "-2", "--format=", "--name-only")
    assert sorted(log.split()) == ["a.txt", "b.txt"]

    undone = shop("undo", "a").stdout
    assert "Took back [a] Write a" in undone and "stays on the branch" in undone
    assert " D a.txt" in git(shop.repo, "status", "--short")
    redone = json.loads(shop("redo", "--json").stdout)
    keys = ["taskId", "title", "undone", "paths", "checkpoint", "commit", "newCommit"]
    assert list(redone) == keys
    assert redone["newCommit"] is None
    assert "已撤销" in shop("undo", shop.repo, "--lang", "zh", cwd=shop.repo.parent).stdout
    assert "No Task has the id" in shop("undo", "c", code=2).stderr


async def test_an_undo_reopens_the_issue_and_a_redo_resolves_only_such_a_one(shop):
    async def statuses():
        return [issue.status for issue in await shop.ask("issues")]

    shop("fake", "-y")
    shop("undo")
    assert await statuses() == ["open"]
    shop("redo")
    assert await statuses() == ["resolved"]

    shop("undo")
    shop.play(answers("final", [{"text": "No plan."}]))
    shop("fake", "-y", code=4)
    assert shop.calls().count("analysis") == 1
    shop("undo")
    shop("redo")
    assert await statuses() == ["blocked"]


def test_docs_that_were_mended_after_an_undo_are_analysed_again(shop):
    shop("fake", "-y")
    shop("undo")
    write(shop.repo, {"docs/plan.md": "Do b another way."})

    assert "Plan from: a new analysis" in shop("fake", "--dry-run").stdout
