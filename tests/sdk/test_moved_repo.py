"""A repo keeps its proof when it moves, and no other folder gets it."""

import shutil
import subprocess
import sys

import pytest

from tests.support.cli import ROOT
from tests.support.loop import LoopProject, task
from tests.support.repos import git, make_repo
from tests.support.sdk import app_of

pytestmark = pytest.mark.slow


@pytest.fixture
async def project(cli):
    """A repo whose Tasks `a` and `b` are proven."""
    project = LoopProject(cli)
    project.script(task("a"), task("b", dependsOn=["a"]))
    assert (await project.run()).ok
    return project


@pytest.fixture
async def loop(project):
    async with project.open() as client:
        yield app_of(client).loop


def commit(repo, *paths):
    git(repo, "add", "--force", *paths)
    git(repo, "-c", "user.name=n", "-c", "user.email=n@example.com", "commit", "-m", "Work")


async def unverified(loop, repo):
    return (await loop.status(repo)).unverified


async def test_a_repo_keeps_its_id_and_its_proof_over_several_moves(project, loop, tmp_path):
    id, repo = loop.files(project.repo).repo_id, project.repo
    (repo / "b.txt").write_text("Edited since.\n")

    for place in (tmp_path / "商店", tmp_path / "shop", project.repo):
        repo = repo.rename(place)

        assert (await loop.status(repo)).state == "finished"
        assert loop.files(repo).repo_id == id


async def test_a_new_repo_at_the_old_path_takes_nothing_from_the_moved_one(project, loop, tmp_path):
    moved = project.repo.rename(tmp_path / "moved")
    make_repo(project.repo, {"docs/plan.md": "Another plan.\n"})
    shutil.copytree(moved / ".helloloop", project.folder)

    assert await unverified(loop, moved) == ()
    assert await unverified(loop, project.repo) == ("a", "b")
    assert loop.files(project.repo).repo_id != loop.files(moved).repo_id


async def test_a_copy_beside_its_original_is_another_repo(project, loop, tmp_path):
    copy = shutil.copytree(project.repo, tmp_path / "copy")

    assert await unverified(loop, copy) == ("a", "b")
    assert await unverified(loop, project.repo) == ()


async def test_no_file_in_a_clone_claims_proof_or_an_engine(project, loop, tmp_path):
    loop.setup.engines.remember("fake", str(project.repo))
    commit(project.repo, ".")
    git(tmp_path, "clone", str(project.repo), "clone")
    shutil.rmtree(project.repo)

    assert await unverified(loop, tmp_path / "clone") == ("a", "b")
    assert loop.setup.engines.confirmed(str(tmp_path / "clone")) is None


async def test_a_worktree_that_lacks_the_work_gets_no_proof(project, loop, tmp_path):
    commit(project.repo, ".helloloop")
    git(project.repo, "worktree", "add", str(other := tmp_path / "other"))
    moved = project.repo.rename(tmp_path / "moved")
    git(moved, "worktree", "repair")

    assert await unverified(loop, other) == ("a", "b")
    assert await unverified(loop, moved) == ()


async def test_an_older_copy_gets_no_proof_of_later_work(project, loop, tmp_path):
    older = shutil.copytree(project.repo, tmp_path / "older")
    project.script(task("c"))
    assert (await project.run(request="Now c")).ok
    shutil.copy(project.folder / "backlog.json", older / ".helloloop")
    shutil.rmtree(project.repo)

    assert "c" in await unverified(loop, older)


async def test_a_parallel_run_that_was_killed_goes_on_after_a_move(cli, tmp_path):
    project = LoopProject(cli)
    project.script(task("a"), task("b", dependsOn=["a"]), task("c", dependsOn=["a"]))
    dying = [sys.executable, "-m", "tests.support.dying_loop", '{"jobs": 2}', "in task b"]
    env = cli.env | {"PYTHONPATH": str(ROOT)}
    assert subprocess.run(dying, cwd=cli.cwd, env=env, capture_output=True).returncode == -9
    project.repo = project.repo.rename(tmp_path / "moved")

    assert (await project.run(jobs=2)).ok

    assert project.calls("task").count("a") == 1
    assert project.calls().count("analysis") == 1
    assert sorted(file.name for file in project.repo.glob("*.txt")) == ["a.txt", "b.txt", "c.txt"]
