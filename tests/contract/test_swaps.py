"""Swapping a folder's files for a moment, in real repositories."""

import asyncio
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.contract.test_repository import rearrange
from tests.support.repos import change, files_in, git, make_repo, new_trees, write

DIES_IN_A_SWAP = """
import asyncio, os, pathlib, sys
from tests.support.repos import new_trees

async def main():
    tree = await new_trees(pathlib.Path(sys.argv[1])).repository(sys.argv[2])
    async with tree.hiding_ignored([".env"]), tree.swapped_to(sys.argv[3]):
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


@pytest.fixture
def repo(tmp_path):
    files = {"a.py": "value = 1\n", "gone.txt": "old\n", ".gitignore": ".env\n"}
    return make_repo(tmp_path / "我的 repo", files)


@pytest.fixture
async def tree(repo, tmp_path):
    return await new_trees(tmp_path).repository(str(repo))


@pytest.fixture
async def old(tree, repo):
    """The files before a Task's work, which the folder now holds."""
    work = {"a.py": "value = 2\n", "gone.txt": None, "pkg/new.py": "", ".env": "KEY=1"}
    return (await change(tree, work))[0]


def die_in_a_swap(repo, snapshot):
    command = [sys.executable, "-c", DIES_IN_A_SWAP, repo.parent, repo, snapshot]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL


async def test_a_swap_shows_a_snapshot_and_then_brings_the_very_files_back(tree, repo, old):
    (repo / "pkg/new.py").chmod(0o600)
    (repo / "pkg").chmod(0o700)
    write(repo, {"pkg/__pycache__/new.pyc": "", "kept.txt": "volatile"})
    inode = (repo / "a.py").stat().st_ino

    async with tree.swapped_to(old, keep=["kept.txt"]):
        assert set(files_in(repo)) == {"a.py", "gone.txt", ".gitignore", ".env", "kept.txt"}
        assert not (repo / "pkg").exists()

    assert set(files_in(repo)) == {"a.py", "pkg/new.py", ".gitignore", ".env", "kept.txt"}
    assert (repo / "a.py").stat().st_ino == inode
    assert (repo / "pkg/new.py").stat().st_mode & 0o777 == 0o600
    assert (repo / "pkg").stat().st_mode & 0o777 == 0o700
    assert tree.pop_rescued_edits() == []


async def test_no_stale_bytecode_runs_either_way(tree, repo, old):
    def value():
        command = [sys.executable, "-E", "-S", "-c", "import a; print(a.value)"]
        return int(subprocess.check_output(command, cwd=repo))

    seen = [value()]
    for _ in range(2):
        async with tree.swapped_to(old):
            seen.append(value())
        seen.append(value())

    assert seen == [2, 1, 2, 1, 2]


async def test_what_is_done_to_swapped_files_meanwhile_is_kept_in_a_checkpoint(tree, repo, old):
    work = files_in(repo)

    async with tree.swapped_to(old):
        write(repo, {"a.py": "rewritten", "gone.txt": None, "pkg": "in the way", "report": "new"})

    [rescue] = tree.pop_rescued_edits()
    assert files_in(repo) == work | {"report": b"new"}
    assert rescue.paths == ("a.py", "pkg")
    assert git(repo, "show", f"{rescue.ref}:a.py") == "rewritten"


async def test_other_ignore_rules_let_nothing_into_later_snapshots(tree, repo):
    write(repo, {".gitignore": ""})
    old, now = await change(tree, {".gitignore": ".env\n", ".env": "KEY=1"})

    async with tree.swapped_to(old):
        await tree.snapshot()

    assert await tree.snapshot() == now
    assert (repo / ".env").read_text() == "KEY=1"


async def test_an_ignored_file_makes_way_and_comes_back(tree, repo):
    old, _ = await change(tree, {"gone.txt": None, ".gitignore": "gone.txt\n"})
    write(repo, {"gone.txt": "ignored now"})

    async with tree.swapped_to(old):
        assert (repo / "gone.txt").read_text() == "old\n"

    assert (repo / "gone.txt").read_text() == "ignored now"


async def test_cancelling_at_any_moment_restores_the_files(tree, repo, old):
    work = files_in(repo)

    async def swap():
        async with tree.swapped_to(old):
            await asyncio.Event().wait()

    for milliseconds in range(0, 60, 5):
        swapping = asyncio.create_task(swap())
        await asyncio.sleep(milliseconds / 1000)
        swapping.cancel()
        await asyncio.gather(swapping, return_exceptions=True)

        assert files_in(repo) == work


async def test_any_snapshot_is_shown_exactly(tree, repo):
    chance, earlier = random.Random(3), [(await tree.snapshot(), files_in(repo))]
    for _ in range(15):
        rearrange(repo, chance)
        snapshot, files = chance.choice(earlier)
        earlier.append((await tree.snapshot(), files_in(repo)))

        async with tree.swapped_to(snapshot):
            assert files_in(repo) == files

        assert (await tree.snapshot(), files_in(repo)) == earlier[-1]


async def test_the_next_process_ends_the_swaps_of_one_that_was_killed(tree, repo, old):
    work = files_in(repo)
    die_in_a_swap(repo, old)
    assert ".env" not in files_in(repo)
    write(repo, {"a.py": "edited after the kill"})

    await tree.recover()

    [rescue] = tree.pop_rescued_edits()
    assert files_in(repo) == work
    assert git(repo, "show", f"{rescue.ref}:a.py") == "edited after the kill"


async def test_a_swap_that_is_going_on_is_left_alone(tree, repo, old, tmp_path):
    async with tree.swapped_to(old):
        await (await new_trees(tmp_path).repository(str(repo))).recover()

        assert (repo / "a.py").read_text() == "value = 1\n"


async def test_the_files_of_a_branch_that_was_checked_out_meanwhile_stay(tree, repo):
    git(repo, "switch", "-qc", "other")
    write(repo, {"a.py": "the other branch's"})
    git(repo, "commit", "-qam", "Other")
    git(repo, "switch", "-q", "main")
    old, _ = await change(tree, {"a.py": "the Task's"})

    async with tree.swapped_to(old):
        git(repo, "switch", "-q", "other")

    [rescue] = tree.pop_rescued_edits()
    assert git(repo, "status", "--short") == ""
    assert git(repo, "show", f"{rescue.ref}:a.py") == "the Task's"


async def test_a_file_in_the_users_folder_comes_back_even_if_a_check_makes_another(tree, repo):
    write(repo, {"out/a": "first", "out/deep/b": "first"})

    async with tree.hiding_ignored(["out/a", "out/deep/b"]):
        assert not (repo / "out").exists()
        write(repo, {"out/a": "again"})

    assert files_in(repo / "out") == {"a": b"first", "deep/b": b"first"}


async def test_only_a_small_file_is_read(tree, repo):
    (repo / "link").symlink_to("a.py")
    _, now = await change(tree, {"empty": "", "big": "x" * 2**21, "d/e": "e"})
    wanted = {"a.py": "value = 1\n", "link": "value = 1\n", "./d/../d/e": "e", "empty": ""}
    wanted |= dict.fromkeys(["big", "d", "missing", "../outside", "two\nlines"])

    assert {path: await tree.read(now, path) for path in wanted} == wanted


async def test_untracked_is_what_the_users_git_does_not_track(tree, old):
    assert await tree.untracked(["a.py", "pkg/new.py", ".env"]) == {"pkg/new.py", ".env"}
