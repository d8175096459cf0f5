"""The plain copies that a confined worker gets."""

import os
import shutil

import pytest

from linx.adapters.dependencies.copies import CopiedDependencies
from linx.adapters.system.config import find_homes
from linx.domain.delivery.policy import WorktreeSetup
from tests.support.repos import write
from tests.support.waiting import wait_until

MODULE, INNER = "node_modules/ms/index.js", "packages/a/node_modules/b/index.js"


class Copies:
    def __init__(self, root):
        self.root, self.repo, self.tree = root, root / "my repo", root / "tree"
        write(self.repo, {MODULE: "1", INNER: "2", ".venv/pyvenv.cfg": "", "build/out": ""})
        write(self.repo, {".venv/bin/tool": f"#!{self.repo}/.venv/bin/python\n"})
        write(self.tree, {"packages/a/index.js": ""})
        self.env = {"HOME": str(root / "home"), "PATH": os.defpath}

    async def copy(self, *globs):
        installed = CopiedDependencies(find_homes(self.env, None), self.env, str(self.repo))
        survey = await installed.survey(WorktreeSetup(copy=globs), ())
        await installed.copy_into(str(self.tree), survey.setup)
        # File times are coarser than the clock.
        (clock := self.root / "clock").touch()
        first = clock.stat().st_ctime_ns
        wait_until(lambda: clock.touch() or clock.stat().st_ctime_ns > first)
        return installed


@pytest.fixture
def copies(tmp_path):
    return Copies(tmp_path)


async def test_dependency_folders_are_copied_as_they_are(copies):
    installed = await copies.copy()

    assert (copies.tree / INNER).read_text() == "2"
    assert (copies.tree / ".venv/bin/tool").read_text() == f"#!{copies.repo}/.venv/bin/python\n"
    assert not (copies.tree / "build").exists()
    assert (await installed.variables(str(copies.tree)))["VIRTUAL_ENV"] == f"{copies.repo}/.venv"


async def test_only_a_folder_that_a_task_changed_is_copied_again(copies):
    await copies.copy()
    write(copies.tree, {".venv/bin/__pycache__/kept.pyc": "", MODULE: "9"})
    # With its size and its time put back, it is still a change.
    shutil.copystat(copies.repo / MODULE, copies.tree / MODULE)

    await copies.copy()

    assert (copies.tree / MODULE).read_text() == "1"
    assert (copies.tree / ".venv/bin/__pycache__/kept.pyc").exists()


async def test_no_link_leads_a_copy_out_of_the_repo_or_the_worktree(copies):
    write(outside := copies.root / "outside", {"key": "secret"})
    (copies.repo / "link").symlink_to(outside)
    shutil.rmtree(copies.tree / "packages/a")
    (copies.tree / "packages/a").symlink_to(outside)

    await copies.copy("link/*")

    assert not (copies.tree / "link").exists()
    assert os.listdir(outside) == ["key"]


async def test_an_activated_environment_from_elsewhere_moves_into_the_project(copies):
    shutil.rmtree(copies.repo / ".venv")
    venv = copies.root / "venv"
    write(venv, {"pyvenv.cfg": "", "bin/tool": f"#!{venv}/bin/python\n"})
    write(copies.repo, {"pyproject.toml": ""})
    copies.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{os.defpath}"}

    installed = await copies.copy()

    assert f"{copies.repo}/.venv/bin/python" in (copies.tree / ".venv/bin/tool").read_text()
    path = (await installed.variables(str(copies.tree)))["PATH"]
    assert path == f"{copies.repo}/.venv/bin:{os.defpath}"
