"""Taking a Task back and bringing it back, after real runs."""

import json
import shutil

import pytest

import linx
from linx.domain.errors import BadInput
from linx.domain.tree import TreeError
from linx.ports.loop_files import RunInProgress
from tests.support.loop_command import Shop, task
from tests.support.repos import files_in, git, git_state, leave_work_in_progress, write
from tests.support.results import run_backlog, statuses, writes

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
    shop.script(writes("a", {"a.txt": "a", "old.py": TEXT.replace("top", "task")}))

    assert (await run_backlog(client, shop, task("a"), task("b"), jobs=jobs)).ok
    done = {"a.txt": b"a", "b.txt": b"b", "old.py": TEXT.replace("top", "task").encode()}
    assert (files_in(repo), git_state(repo)) == (mine | done, state)

    write(repo, {"old.py": TEXT.replace("top", "task").replace("bottom", "later")})
    edited = files_in(repo)
    undone = await results.undo(repo, "a")
    kept = {"b.txt": b"b", "old.py": TEXT.replace("bottom", "later").encode()}
    assert (files_in(repo), git_state(repo)) == (mine | kept, state)
    assert undone.paths == ("a.txt", "old.py")
    assert git(repo, "show", f"{undone.checkpoint}:a.txt") == "a"
    assert statuses(shop) == {"a": "pending", "b": "done"}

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
    shop.script(writes("b", {"b.txt": "b", "a.txt": "b builds on a"}))
    await run_backlog(client, shop, task("a"), task("b"))
    write(shop.repo, {"b.txt": "my edit"})
    files = files_in(shop.repo)

    with pytest.raises(BadInput, match=r"changed the same lines of a\.txt\. First undo b"):
        await client.loop.results.undo(shop.repo, "a")
    with pytest.raises(BadInput, match=r"the same lines of b\.txt were edited since"):
        await client.loop.results.undo(shop.repo, "b")

    assert (files_in(shop.repo), statuses(shop)) == (files, {"a": "done", "b": "done"})


async def test_an_undone_task_runs_again_and_only_the_new_work_returns(shop, client):
    results = client.loop.results
    shop.script(writes("a", {"a.txt": "first", "litter": "x"}, {"a.txt": "second"}))
    await run_backlog(client, shop, task("a"))
    await results.undo(shop.repo)

    assert (await run_backlog(client, shop)).accepted == ("a",)
    with pytest.raises(BadInput, match="nothing to redo"):
        await results.redo(shop.repo)
    await results.undo(shop.repo)
    await results.redo(shop.repo)

    assert (shop.repo / "a.txt").read_text() == "second" and not (shop.repo / "litter").exists()


async def test_a_task_that_was_reopened_and_mended_goes_back_whole(shop, client):
    shop.script(writes("a", {"a.txt": "first", "helper": "x"}, {"a.txt": "mended"}))
    start = files_in(shop.repo)
    await run_backlog(client, shop, task("a"))
    await run_backlog(client, shop, task("a", verify=["grep -q mended a.txt"]))
    mended = files_in(shop.repo)
    assert mended["a.txt"] == b"mended"

    await client.loop.results.undo(shop.repo)
    assert files_in(shop.repo) == start
    await client.loop.results.redo(shop.repo)
    assert files_in(shop.repo) == mended


async def test_an_undo_that_was_cut_short_is_finished_by_the_next(shop, client):
    shop.script(writes("a", {"a.txt": "a", "old.py": "2\n"}))
    start = files_in(shop.repo)
    await run_backlog(client, shop, task("a"))
    write(shop.repo, {"a.txt": None})

    await client.loop.results.undo(shop.repo)

    assert files_in(shop.repo) == start


async def test_undo_says_why_it_cannot_start(shop, client):
    results = client.loop.results
    with pytest.raises(BadInput, match="No Task has been run"):
        await results.undo(shop.repo)
    assert not (shop.repo / ".helloloop").exists()

    shutil.rmtree(shop.repo / ".git")
    await run_backlog(client, shop, task("a"))
    with pytest.raises(BadInput, match="not under git"):
        await results.undo(shop.repo)

    git(shop.repo, "init", "-q")
    with pytest.raises(BadInput, match="No Task has the id nope"):
        await results.undo(shop.repo, "nope")
    with pytest.raises(TreeError, match="no such checkpoint"):
        await results.undo(shop.repo)
    with client.loop.files(shop.repo).hold(), pytest.raises(RunInProgress):
        await results.undo(shop.repo)


async def test_the_commands_leave_a_tasks_commit_on_the_branch(shop, client):
    leave_work_in_progress(shop.repo)
    await run_backlog(client, shop, task("a"), task("b"), commit=True, jobs=2)
    log = git(shop.repo, "log", "-2", "--format=", "--name-only")
    assert sorted(log.split()) == ["a.txt", "b.txt"]

    undone = shop("undo", "a").stdout
    assert "Took back [a] Make a" in undone and "stays on the branch" in undone
    assert " D a.txt" in git(shop.repo, "status", "--short")
    redone = json.loads(shop("redo", "--json").stdout)
    assert list(redone) == ["taskId", "title", "undone", "paths", "checkpoint", "commit"]
    assert "已撤销" in shop("undo", shop.repo, "--lang", "zh", cwd=shop.repo.parent).stdout
    assert "No Task has the id" in shop("undo", "c", code=2).stderr
