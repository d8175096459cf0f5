"""What every workspace promises, with git and without."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from linx.adapters.git import trees as plain
from linx.domain.delivery.tree import TreeError
from tests.support.repos import ENV, files_in, git, make_repo, new_trees, write

FILES = {"a.txt": "one\n", "src/模块 b.py": "two\n"}
KINDS = {
    "committed": lambda root: make_repo(root, FILES),
    "no commit yet": make_repo,
    "sha256": lambda root: make_repo(root, FILES, "--object-format=sha256"),
    "sub-folder": lambda root: make_repo(root, {"other.txt": "x"}) / "in [here]",
    "no git": lambda root: root,
}


@pytest.fixture(params=KINDS)
def folder(request, tmp_path):
    workspace = KINDS[request.param](tmp_path / "我的 repo")
    write(workspace, FILES)
    return workspace


async def test_changes_are_named_from_the_workspace(folder, tmp_path):
    tree = await new_trees(tmp_path).open(str(folder))
    before = await tree.snapshot()
    write(folder, {"a.txt": None, "src/模块 b.py": "TWO\n", 'new\n"line".txt': "3"})
    after = await tree.snapshot()

    assert Path(tree.path) == folder
    assert [(change.path, change.kind) for change in await tree.changes(before, after)] == [
        ("a.txt", "deleted"),
        ('new\n"line".txt', "added"),
        ("src/模块 b.py", "modified"),
    ]
    assert await tree.changed_paths(after, after) == []


async def test_equal_files_have_one_name_in_any_process(folder, tmp_path):
    first = await new_trees(tmp_path).open(str(folder))
    before = await first.snapshot()
    write(folder, {"a.txt": "two\n"})
    edited = await first.snapshot()
    write(folder, FILES)

    second = await new_trees(tmp_path).open(str(folder))
    assert await second.snapshot() == before
    assert await second.changed_paths(before, edited) == ["a.txt"]


async def test_the_loops_files_and_caches_are_no_change(folder, tmp_path):
    tree = await new_trees(tmp_path).open(str(folder))
    before = await tree.snapshot()
    write(folder, {".helloloop/status.json": "{}", "src/__pycache__/b.pyc": b"\0"})
    os.mkfifo(folder / "pipe")

    assert await tree.snapshot() == before


async def test_a_home_inside_the_workspace_is_left_out(folder):
    tree = await new_trees(folder).open(str(folder))
    before = await tree.snapshot()
    write(folder, {"home/linx/pod.db": "keys", "home/auth/login.json": "token"})

    assert await tree.snapshot() == before


async def test_modes_and_links_are_changes(folder, tmp_path):
    tree = await new_trees(tmp_path).open(str(folder))
    before = await tree.snapshot()
    (folder / "a.txt").chmod(0o755)
    shutil.move(folder / "src", tmp_path / "elsewhere")
    (folder / "src").symlink_to(tmp_path / "elsewhere")

    assert await tree.changed_paths(before, await tree.snapshot()) == [
        "a.txt",
        "src",
        "src/模块 b.py",
    ]


async def test_looking_writes_nothing_there_not_even_in_git(folder, tmp_path):
    untouched = files_in(tmp_path / "我的 repo", skip=())
    tree = await new_trees(tmp_path).open(str(folder))
    assert not (tmp_path / "home" / "linx").exists()

    await tree.snapshot()

    assert files_in(tmp_path / "我的 repo", skip=()) == untouched


async def test_folders_that_git_does_not_cover_are_unprotected(tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "scratch/\n"})
    write(tmp_path, {"repo/scratch/a": "", "plain/a": ""})
    trees = new_trees(tmp_path)

    assert await trees.repository(str(repo)) is await trees.open(str(repo))
    assert await trees.repository(str(repo / "scratch")) is None
    assert await trees.repository(str(tmp_path / "plain")) is None
    assert await new_trees(tmp_path, {"PATH": str(tmp_path)}).repository(str(repo)) is None
    git(tmp_path / "plain", "init", "-q")
    assert await trees.repository(str(tmp_path / "plain")) is not None


async def test_a_hooks_environment_does_not_lead_elsewhere(tmp_path):
    repo, other = make_repo(tmp_path / "repo", FILES), make_repo(tmp_path / "other", {"x": "x"})
    env = ENV | {"GIT_DIR": str(other / ".git"), "GIT_INDEX_FILE": str(other / ".git/index")}
    tree = await new_trees(tmp_path, env).repository(str(repo))

    ref = await tree.keep("here", await tree.snapshot())

    assert git(repo, "show", f"{ref}:a.txt") == "one"


async def test_what_cannot_be_opened_is_named(tmp_path, monkeypatch):
    trees = new_trees(tmp_path)
    write(tmp_path, {"broken/.git": "gitdir: /nowhere", "big/a": "", "big/b": ""})
    monkeypatch.setattr(plain, "MAX_FILES", 1)

    with pytest.raises(TreeError, match="missing is not a folder"):
        await trees.open(str(tmp_path / "missing"))
    with pytest.raises(TreeError, match="not a git repository: /nowhere"):
        await trees.open(str(tmp_path / "broken"))
    with pytest.raises(TreeError, match="over 1 files and no git"):
        await (await trees.open(str(tmp_path / "big"))).snapshot()


async def test_files_that_change_or_vanish_as_they_are_read_are_no_error(folder, tmp_path):
    tree = await new_trees(tmp_path).open(str(folder))
    churn = "while :; do head -c 900000 /dev/urandom > busy; mkdir d; : > d/$$; rm -r d; done"
    with subprocess.Popen(["sh", "-c", churn], cwd=folder, start_new_session=True) as server:
        try:
            for _ in range(6):
                await tree.snapshot()
        finally:
            os.killpg(server.pid, signal.SIGKILL)

    assert tree.left_out.unreadable == ()
