"""Checkpoints, shelves, merging and landing, in real repositories."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from linx.domain.delivery.tree import ConcurrentEdit, Head, TreeError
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

LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def repo(tmp_path):
    files = {"a.txt": LINES, "d/b.txt": "b\n", ".gitignore": ".env\n*.log\n"}
    return make_repo(tmp_path / "我的 repo", files)


@pytest.fixture
async def tree(repo, tmp_path):
    return await new_trees(tmp_path).repository(str(repo))


async def elsewhere(tree, files):
    """A change that a worker made, and that has not landed."""
    async with tree.worktree(await tree.snapshot()) as worktree:
        return await change(worktree, files)


async def test_a_pipe_in_place_of_a_gitignore_is_named_and_not_waited_on(tree, repo):
    before = await tree.snapshot()
    os.mkfifo(repo / "d/.gitignore")
    write(repo, {"d/new.txt": "new"})

    with pytest.raises(TreeError, match=r"d/\.gitignore is a named pipe"):
        await tree.snapshot()

    (repo / "d/.gitignore").unlink()
    (repo / "d/new.txt").unlink()
    assert await tree.snapshot() == before


async def test_diffs_have_hunks_or_say_why_not(tree, repo):
    before = await tree.snapshot()
    write(repo, {"bin": b"\0\1", "empty": "", "big": "x\n" * 2**20, "z": "diff --git a b\n@@\n"})
    write(repo, {".gitattributes": "z -diff\n", "d/b.txt": None})
    (repo / "d/b.txt").symlink_to("../a.txt")
    (repo / "a.txt").chmod(0o755)

    changes = {c.path: c for c in await tree.changes(before, await tree.snapshot())}

    assert {path: c.note for path, c in changes.items() if not c.patch} == {
        "a.txt": "now executable",
        "big": "binary, or over 1 MiB",
        "bin": "binary, or over 1 MiB",
        "empty": "empty",
    }
    assert changes["z"].patch == "@@ -0,0 +1,2 @@\n+diff --git a b\n+@@\n"
    assert (changes["d/b.txt"].lines("-"), changes["d/b.txt"].lines("+")) == (["b"], ["../a.txt"])


@pytest.mark.parametrize("name", ["t1/attempt 1", "任务/../x.lock", "", "@{", "长" * 300])
async def test_a_checkpoint_of_any_name_survives_reuse_and_gc(tree, repo, tmp_path, name):
    first, second = await change(tree, {"new.txt": "new\n", "a.txt": "edited\n"})
    await tree.keep(name, second)
    await tree.keep(f"{name}/below", first)
    ref = await tree.keep(name, first)
    shutil.rmtree(tmp_path / "home" / "linx")
    git(repo, "gc", "-q", "--prune=now")

    assert ref.startswith("refs/linx/")
    assert git(repo, "show", f"{ref}^:new.txt") == "new"
    git(repo, "fsck", "--strict")


@pytest.mark.parametrize("damage", ["gc", "rubbish", "lock"])
async def test_the_next_process_mends_its_own_index(tree, repo, tmp_path, damage):
    write(repo, {"staged.txt": "only in the index\n"})
    git(repo, "add", "staged.txt")
    before = await tree.snapshot()
    git(repo, "reset", "-q")
    [index] = tmp_path.glob("home/linx/trees/*/index")
    if damage == "gc":
        git(repo, "gc", "-q", "--prune=now")
    else:
        write(index.parent, {"index" if damage == "rubbish" else "index.lock": "rubbish"})

    later = await new_trees(tmp_path).repository(str(repo))
    ref = await later.keep("later", await later.snapshot())

    assert git(repo, "rev-parse", f"{ref}^{{tree}}") == before
    assert git(repo, "show", f"{ref}:staged.txt") == "only in the index"


@pytest.mark.parametrize("attributes", ["", "* text=auto", "* text eol=crlf", "* filter=up ident"])
async def test_shelving_brings_back_every_byte(tree, repo, attributes):
    leave_work_in_progress(repo)
    for setting in ("core.autocrlf true", "core.safecrlf true", "filter.up.clean rev"):
        git(repo, "config", *setting.split())
    odd = {"crlf": "a\r\nb\r\n", "lf": "$Id: 1 $\n", "mixed": "a\r\nb\n", "bin": b"\0\xff\r\n"}
    write(repo, {".gitattributes": attributes, "run.sh": "x", ".env": "mine", **odd})
    (repo / "run.sh").chmod(0o755)
    (repo / "link").symlink_to("nowhere")
    mine, state, start = files_in(repo), git_state(repo), await tree.snapshot()

    write(repo, dict.fromkeys(odd, "task\n") | {"run.sh": None, "link": None, "d/b.txt": None})
    (repo / "d").rmdir()
    write(repo, {"d": "now a file", "link/x": "now a folder", "new/deep/file": "task's"})
    ref = await tree.shelve("t1/failed", start)

    assert (files_in(repo), git_state(repo)) == (mine, state)
    assert (repo / "run.sh").stat().st_mode & 0o100
    assert not (repo / "new").exists()
    assert git(repo, "show", f"{ref}:new/deep/file") == "task's"
    assert await tree.snapshot() == start
    assert await tree.shelve("again", start) is None


async def test_a_file_that_a_task_stopped_ignoring_is_not_deleted(tree, repo):
    write(repo, {".env": "mine"})
    start, _ = await change(tree, {".gitignore": None})

    await tree.shelve("t1", start)

    assert (repo / ".env").read_text() == "mine"
    assert await tree.snapshot() == start


async def test_a_file_that_a_task_starts_ignoring_is_not_deleted(tree, repo):
    write(repo, {"notes.txt": "mine"})

    await tree.land(*await elsewhere(tree, {".gitignore": "notes.txt\n"}))

    assert (repo / "notes.txt").read_text() == "mine"


async def test_tracked_files_are_protected_even_where_a_rule_ignores_them(tree, repo):
    write(repo, {"kept.log": "1", "node_modules/x.js": "1", ".helloloop/backlog.json": "1"})
    git(repo, "add", "-f", ".")
    before, after = await change(tree, dict.fromkeys(files_in(repo, skip=[".git"]), "2"))

    assert await tree.changed_paths(before, after) == sorted(files_in(repo))


async def test_files_in_submodules_and_inner_repos_are_protected(tree, repo, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.py": "1\n"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "vendor")
    write(make_repo(repo / "vendor" / "unborn"), {"x": "1"})
    make_repo(repo / "hollow")
    mine = files_in(repo)

    await tree.land(*await elsewhere(tree, {"vendor/lib.py": "2\n"}))
    assert (repo / "vendor/lib.py").read_text() == "2\n"
    start, end = await change(tree, {"vendor/lib.py": "1\n"})
    with pytest.raises(TreeError, match="reaches into the repository vendor"):
        await tree.commit(start, end, "Edit")
    write(repo, {"vendor/unborn/x": None})
    await tree.shelve("t1", end)

    assert files_in(repo) == mine


@pytest.mark.parametrize("folder", ["..", ".git", ".GIT", ".g\u200cit", "link"])
async def test_a_snapshot_from_elsewhere_writes_nothing_outside_or_in_git(tree, repo, folder):
    def store(kind, data):
        command = ["git", "hash-object", "-w", "--stdin", "--literally", "-t", kind]
        done = subprocess.run(command, cwd=repo, input=data, capture_output=True, check=True)
        return bytes.fromhex(done.stdout.decode())

    up = store("blob", b"..")
    link = b"120000 link\0" + up
    inner = store("tree", b"100644 planted\0" + up)
    after = store("tree", link + b"40000 %s\0" % folder.encode() + inner)

    with pytest.raises(TreeError, match="planted"):
        await tree.land(store("tree", b"").hex(), after.hex())

    assert not list(repo.parent.rglob("planted"))


async def test_changes_to_other_lines_and_renamed_files_merge(tree, repo):
    base, result = await elsewhere(tree, {"a.txt": LINES.replace("line 2\n", "task\n")})
    _, onto = await change(tree, {"a.txt": None, "moved": LINES.replace("line 19", "user")})

    merge = await tree.merge(base=base, result=result, onto=onto)
    await tree.land(onto, merge.snapshot)

    assert merge.conflicts == ()
    both = LINES.replace("line 2\n", "task\n").replace("line 19", "user")
    assert (repo / "moved").read_text() == both


async def test_a_conflict_stays_one_until_its_markers_are_gone(tree, repo):
    base, result = await elsewhere(tree, {"a.txt": "task\n", "d/b.txt": None})
    _, onto = await change(tree, {"a.txt": "user\n", "d/b.txt": "user\n"})

    merge = await tree.merge(base=base, result=result, onto=onto)
    assert merge.conflicts == ("a.txt", "d/b.txt")
    assert (repo / "a.txt").read_text() == "user\n"

    async with tree.worktree(merge.snapshot) as worktree:
        _, lazy = await change(worktree, {"d/b.txt": None})
        _, mended = await change(worktree, {"a.txt": "both\n", "doc": "<<<<<<< HEAD\nexample\n"})
    assert (await tree.merge(base=onto, result=lazy, onto=onto)).conflicts == ("a.txt",)
    assert (await tree.merge(base=onto, result=mended, onto=onto)).conflicts == ()


@pytest.mark.parametrize(
    "mine",
    [{"a.txt": "mine"}, {"a.txt": None}, {"new": "mine"}, {"new/x.log": "ignored"}, {"e": "file"}],
)
async def test_landing_stops_before_any_edit_of_the_users(tree, repo, mine):
    before, after = await elsewhere(tree, dict.fromkeys(["0", "a.txt", "new", "e/f"], "task"))
    write(repo, mine)
    untouched = files_in(repo)

    with pytest.raises(ConcurrentEdit) as stopped:
        await tree.land(before, after)

    assert stopped.value.paths == tuple(mine)
    assert files_in(repo) == untouched


async def test_landing_never_writes_through_a_link(tree, repo, tmp_path):
    before, after = await elsewhere(tree, {"out/file": "task"})
    (tmp_path / "outside").mkdir()
    (repo / "out").symlink_to(tmp_path / "outside")

    with pytest.raises(ConcurrentEdit, match="out"):
        await tree.land(before, after)


async def test_a_landing_that_was_cut_short_is_finished(tree, repo, tmp_path):
    task = {"a.txt": b"task", "d/b.txt": None, "e/f": b"task", "g": b"task"}
    before, after = await elsewhere(tree, task)
    (repo / "a.txt").chmod(0o600)
    write(repo, {"d/b.txt": None, "g": "task", "e/.linx-landing.tmp": "ta", "later": "mine"})

    await (await new_trees(tmp_path).repository(str(repo))).land(before, after)

    del task["d/b.txt"]
    assert files_in(repo) == task | {".gitignore": b".env\n*.log\n", "later": b"mine"}
    assert (repo / "a.txt").stat().st_mode & 0o777 == 0o600


def rearrange(folder, chance):
    """With so few names, files, folders and links keep taking each other's places."""
    for name in ("x", "y"):
        path, kind = folder / name, chance.choice(["stay", "gone", "file", "link", "folder"])
        is_folder = path.is_dir() and not path.is_symlink()
        if kind != "stay" and not (is_folder and kind == "folder"):
            shutil.rmtree(path) if is_folder else path.unlink(missing_ok=True)
        if kind == "file":
            path.write_text(chance.choice("12"))
        elif kind == "link":
            path.symlink_to(chance.choice(["y", "d", "nowhere"]))
        elif kind == "folder":
            path.mkdir(exist_ok=True)
            rearrange(path, chance)


async def test_any_change_lands_exactly_and_can_be_landed_twice(tree, repo):
    chance = random.Random(7)
    for _ in range(30):
        before = await tree.snapshot()
        async with tree.worktree(before) as worktree:
            rearrange(Path(worktree.path), chance)
            after, wanted = await worktree.snapshot(), files_in(Path(worktree.path))

        await tree.land(before, after)
        await tree.land(before, after)

        assert (files_in(repo), await tree.snapshot()) == (wanted, after)


async def test_the_head_is_a_branch_and_a_commit_and_either_may_be_missing(tree, repo):
    commit = git(repo, "rev-parse", "HEAD")
    write(repo, {"HEAD": "a file of that name"})
    assert await tree.head() == Head(branch="main", commit=commit)

    git(repo, "commit", "-q", "--allow-empty", "-m", "Next")
    commit = git(repo, "rev-parse", "HEAD")
    assert await tree.head() == Head(branch="main", commit=commit)

    git(repo, "switch", "-qc", "other")
    git(repo, "pack-refs", "--all")
    assert await tree.head() == Head(branch="other", commit=commit)

    git(repo, "switch", "-q", "--detach")
    assert await tree.head() == Head(commit=commit)

    git(repo, "switch", "-q", "--orphan", "新/branch")
    assert await tree.head() == Head(branch="新/branch")
