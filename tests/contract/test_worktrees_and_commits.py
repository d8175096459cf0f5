"""Workers' folders, and commits of one change, in real repositories."""

import asyncio
import contextlib
import shutil
from pathlib import Path

import pytest

from linx.domain.delivery.tree import TreeError
from tests.support.repos import (
    change,
    files_in,
    git,
    git_state,
    leave_work_in_progress,
    make_repo,
    new_trees,
    write,
)

TEXT = "top\n" + "middle\n" * 10 + "bottom\n"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "我的 repo", {"a.txt": TEXT, ".gitignore": ".env\ndata/\n"})


@pytest.fixture
async def tree(repo, tmp_path):
    return await new_trees(tmp_path).repository(str(repo))


async def test_a_worktree_starts_from_the_present_files_and_is_reused(tree, repo, tmp_path):
    leave_work_in_progress(repo)
    write(repo, {".env": "KEY=1", "data/x": "1"})
    start, state = await tree.snapshot(), git_state(repo)

    async with tree.worktree(start, copy=[".env", "data/"]) as first:
        folder = Path(first.path)
        assert folder.is_relative_to(tmp_path / "home" / "linx")
        assert files_in(folder) == files_in(repo)
        write(folder, {"a.txt": None, "litter": "x", "data/built": "stays"})
        assert git(folder, "status", "--short") == " D a.txt\n?? litter"
        git(folder, "checkout", "-qb", "workers-own")
        git(folder, "commit", "-qam", "A worker's commit")
    async with tree.worktree(start) as second:
        assert second.path == first.path
        assert files_in(folder) == files_in(repo) | {"data/built": b"stays"}
        assert git(folder, "status", "--short") == ""

    assert git_state(repo) == state


async def test_workers_get_a_folder_each_and_a_later_run_removes_them(tree, repo, tmp_path):
    git(repo, "worktree", "add", "-q", "--detach", str(tmp_path / "unplugged"))
    shutil.rmtree(tmp_path / "unplugged")
    start, all_in = await tree.snapshot(), asyncio.Barrier(4)

    async def work(number):
        async with tree.worktree(start) as worktree:
            await all_in.wait()
            _, result = await change(worktree, {f"new/{number}": "x"})
            await tree.keep("shared name", result)
            Path(worktree.path, "new").chmod(0o500)
            return Path(worktree.path), await tree.changed_paths(start, result)

    folders, changed = zip(*await asyncio.gather(*map(work, range(4))), strict=True)
    await (await new_trees(tmp_path).repository(str(repo))).remove_worktrees()

    assert list(changed) == [[f"new/{number}"] for number in range(4)]
    assert not any(folder.exists() for folder in folders)
    listed = [line.split()[0] for line in git(repo, "worktree", "list").split("\n")[1:]]
    assert listed == [str(tmp_path / "unplugged")]


async def test_a_reset_overwrites_an_ignored_file_that_is_in_its_way(tree, repo):
    start, wanted = await change(tree, {".gitignore": "", "data": "a file"})
    async with tree.worktree(start) as worktree:
        write(Path(worktree.path), {"data/built": "ignored"})

        await worktree.reset(wanted)

        assert files_in(Path(worktree.path)) == files_in(repo)
        await worktree.reset(start, untouched=True)
        assert await worktree.snapshot() == start


async def test_an_empty_repo_has_worktrees_and_gets_its_first_commit(tmp_path):
    repo = tmp_path / "repo"
    repo.mkdir()
    git(repo, "init", "-q")
    git(repo, "config", "user.useConfigOnly", "true")
    tree = await new_trees(tmp_path).repository(str(repo))
    async with tree.worktree(await tree.snapshot()) as worktree:
        before, after = await change(worktree, {"first": "1"})

    await tree.land(before, after)
    await tree.commit(before, after, "First")

    assert git(repo, "log", "--format=%an %s", "--name-only") == "linx First\n\nfirst"
    assert git(repo, "status", "--short") == ""


async def test_a_sub_folder_keeps_the_rules_above_it_and_leaves_its_siblings(repo, tmp_path):
    write(repo, {"app/main.py": "1"})
    tree = await new_trees(tmp_path).repository(str(repo / "app"))
    async with tree.worktree(await tree.snapshot()) as worktree:
        before, after = await change(worktree, {"new.py": "2", ".env": "x", "../a.txt": "stray"})
    write(repo, {"a.txt": "mine"})

    await tree.land(before, after)
    await tree.commit(before, after, "Add")

    assert git(repo, "show", "--format=", "--name-only") == "app/new.py"
    assert git(repo, "status", "--short", "--ignored") == " M a.txt\n?? app/main.py"


@pytest.mark.parametrize("pattern", ["../secret", "/etc/hosts", "", "."])
async def test_only_files_inside_can_be_copied(tree, pattern):
    with pytest.raises(TreeError, match="Name files inside the repo"):
        async with tree.worktree(await tree.snapshot(), copy=[pattern]):
            pass


async def test_a_commit_holds_one_change_and_runs_no_hook(tree, repo):
    leave_work_in_progress(repo)
    write(repo, {"a.txt": TEXT.replace("top", "staged")})
    git(repo, "add", "a.txt")
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        write(repo, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch '{repo}/hooked'; exit 1"})
        (repo / ".git/hooks" / hook).chmod(0o755)
    mine = TEXT.replace("top", "unstaged")
    write(repo, {"a.txt": mine})
    before, after = await change(tree, {"a.txt": mine.replace("bottom", "task"), "新 file": "1"})
    files = files_in(repo)

    commit = await tree.commit(before, after, "t1: 标题\n\nBody")

    assert files_in(repo) == files
    assert git(repo, "log", "-1", "--format=%H %an %s", "main") == f"{commit} Owner t1: 标题"
    assert git(repo, "show", "--format=", "--name-only") == "a.txt\n新 file"
    assert git(repo, "show", "HEAD:a.txt") + "\n" == TEXT.replace("bottom", "task")
    assert git(repo, "show", ":a.txt").split()[::11] == ["staged", "task"]
    assert git(repo, "diff", "--cached", "--name-only") == "a.txt\nstaged.txt"
    assert await tree.commit(before, after, "Again, as after a crash") is None


async def test_a_commit_follows_the_repos_line_end_rules(tmp_path):
    files = {".gitattributes": "* text eol=crlf\n", "a.txt": "1\r\n2\r\n"}
    repo = make_repo(tmp_path / "repo", files)
    tree = await new_trees(tmp_path).repository(str(repo))

    await tree.commit(*await change(tree, {"a.txt": "1\r\n3\r\n", "b.txt": "4\r\n"}), "Edit")

    assert git(repo, "ls-files", "--eol", "*.txt").count("i/lf    w/crlf") == 2
    assert git(repo, "status", "--short") == ""


@pytest.mark.parametrize(
    ("mine", "cause"),
    [
        ({"a.txt": TEXT.replace("top", "mine")}, "a.txt builds on uncommitted work"),
        ({"b.txt": "untracked"}, "b.txt builds on uncommitted work"),
        ({".git/MERGE_HEAD": ""}, "merge is under way"),
        ({".git/index.lock": ""}, "index.lock"),
        ({".git/refs/heads/main.lock": ""}, "main.lock"),
    ],
)
async def test_a_commit_that_cannot_be_made_changes_nothing(tree, repo, mine, cause):
    write(repo, mine)
    before, after = await change(tree, {"a.txt": TEXT.replace("top", "task"), "b.txt": "task"})
    state = git(repo, "rev-parse", "HEAD"), git(repo, "ls-files", "--stage")

    with pytest.raises(TreeError, match=cause):
        await tree.commit(before, after, "Edit")

    assert (git(repo, "rev-parse", "HEAD"), git(repo, "ls-files", "--stage")) == state


async def test_a_file_that_a_rewritten_gitignore_lets_in_is_never_committed(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": ".env\ndata/\n"})
    write(repo, {".env": "KEY=1", "data/:db": "rows"})
    tree, untouched = await new_trees(tmp_path).repository(str(repo)), git_state(repo)
    before, after = await change(tree, {".gitignore": "dist\n", "new.txt": "new"})

    with pytest.raises(TreeError, match=r"stops ignoring \.env, data/:db, which"):
        await tree.commit(before, after, "Scaffold")

    assert git_state(repo) == untouched
    await tree.land(after, before)
    assert set(files_in(repo)) == {".gitignore", ".env", "data/:db"}
    assert await tree.commit(*await change(tree, {".gitignore": ".env\ndata\n", "b": ""}), "Add b")


async def test_what_failed_work_hid_behind_an_ignore_rule_is_shelved_with_it(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": ".env\n", "a.txt": "one"})
    write(repo, {".env": "KEY=1"})
    tree, found = await new_trees(tmp_path).repository(str(repo)), files_in(repo)
    work = {".gitignore": ".env\nconftest.py\n", "conftest.py": "hidden", "a.txt": "two"}
    before, _ = await change(tree, work)

    ref = await tree.shelve("failed", before)

    assert files_in(repo) == found
    assert [git(repo, "show", f"{ref}:{p}") for p in ("conftest.py", "a.txt")] == ["hidden", "two"]


@pytest.mark.parametrize(
    ("head", "mine", "both", "committed"),
    [
        ("1\n2\n", "1\nmine\n2\n", "task\nmine\n2\n", "task\n2\n"),
        ("1\n2\n", "mine\n2\n", "mine\ntask\n", "1\ntask\n"),
        ("1\n2\n3\n", "1\n3\n", "1\n", "1\n2\n"),
        ("1\n2\n3\n", "1\n3\n", "1\ntask\n3\n", None),
        ("1\n", "1\nmine\nmine too\n", "1\nmine\ntask\nmine too\n", None),
        ("1", "1\nmine\n", "1\nmine\ntask\n", None),
    ],
)
async def test_a_line_beside_the_users_is_committed_alone(tmp_path, head, mine, both, committed):
    repo = make_repo(tmp_path / "repo", {"f": head})
    tree = await new_trees(tmp_path).repository(str(repo))
    write(repo, {"f": mine})

    with contextlib.nullcontext() if committed else pytest.raises(TreeError, match="builds on"):
        await tree.commit(*await change(tree, {"f": both}), "Edit")

    assert git(repo, "show", "HEAD:f") == (committed or head).rstrip()


def with_a_filter(repo):
    """Like git-crypt's, it fails without a key in the git directory."""
    cipher = 'test -f "$(git rev-parse --git-dir)/key" && tr a-z n-za-m'
    for name, value in (("clean", cipher), ("smudge", cipher), ("required", "true")):
        git(repo, "config", f"filter.crypt.{name}", value)
    write(repo, {".git/key": "", ".gitattributes": "*.txt filter=crypt\n"})


def with_lfs(repo):
    if not shutil.which("git-lfs"):
        pytest.skip("git-lfs is not installed")
    git(repo, "lfs", "install", "--local")
    git(repo, "lfs", "track", "*.txt")


def with_reftable(repo):
    shutil.rmtree(repo / ".git")
    try:
        make_repo(repo, None, "--ref-format=reftable")
    except AssertionError:
        pytest.skip("this git has no reftable")


def with_autocrlf(repo):
    git(repo, "config", "core.autocrlf", "true")


@pytest.mark.parametrize("set_up", [with_a_filter, with_lfs, with_reftable, with_autocrlf])
async def test_git_in_a_worktree_shows_the_workers_own_changes(tmp_path, set_up):
    set_up(repo := make_repo(tmp_path / 'a "repo"'))
    write(repo, {"a.txt": "one\r\ntwo\r\n", "b.txt": "same\r\n"})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Start")
    git(repo, "tag", "-a", "v1", "-m", "One")
    tree = await new_trees(tmp_path).repository(str(repo))
    head, start = await tree.head(), await tree.snapshot()

    async with tree.worktree(start) as worktree:
        folder = Path(worktree.path)
        _, result = await change(worktree, {"a.txt": "one\r\nthree\r\n", "b.txt": "same\r\n"})

        assert git(folder, "status", "--short") == " M a.txt"
        assert git(folder, "diff").split()[-3:] == ["one", "-two", "+three"]
        assert git(folder, "describe").startswith("v1-1-")
        git(folder, "stash", "-q")

    await tree.land(start, result)
    await tree.commit(start, result, "Edit")
    assert git(repo, "status", "--short", "--show-stash") == ""
    assert git(repo, "stash", "list") == ""
    assert await tree.as_committed(result, head.commit, ["a.txt"]) == start
    assert [move.action for move in await tree.head_moves()] == ["linx", "commit"]
