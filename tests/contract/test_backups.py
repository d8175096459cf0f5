import json
import shutil
from pathlib import Path

import pytest

from linx.adapters.helloloop.backups import FolderBackups
from linx.adapters.system.clock import SystemClock
from linx.domain.errors import NotFound, StorageError
from tests.support.folders import contents, lay_out

KEPT = (
    ".git/HEAD",
    ".gitignore",
    ".helloagents/verify.yaml",
    ".helloloop/policy.json",
    "docs/a.md",
)
OLD = (".env", "src/旧 代码.py", "docs/conf.py", ".helloloop/backlog.json", ".helloloop/runs/1/log")
MANIFEST = ".helloloop/rebuild-manifest.json"


@pytest.fixture
def repo(tmp_path):
    return lay_out(tmp_path / "repo", *KEPT, *OLD)


@pytest.fixture
def backups(tmp_path):
    return FolderBackups(tmp_path / "backups", [], SystemClock())


def files(root):
    return {name: data for name, data in contents(root).items() if data and name != MANIFEST}


def test_a_rebuild_moves_the_project_and_deletes_nothing(backups, repo):
    backup = backups.set_aside(str(repo), [str(repo / "docs/a.md")], str(repo / ".helloloop"))

    assert set(files(repo)) == set(KEPT)
    assert files(Path(backup.folder)) == {name: name.encode() for name in OLD[:3]}
    manifest = json.loads((repo / MANIFEST).read_text())
    assert manifest["preservedDocs"] == ["docs/a.md"]
    assert {".env", "src"} <= set(manifest["removedEntries"])


def test_restoring_brings_it_back_and_restoring_again_goes_back(backups, repo):
    old = files(repo)
    backups.set_aside(str(repo), [str(repo / "docs/a.md")], str(repo / ".helloloop"))
    new = files(lay_out(repo, "src/new.py", **{".env": "another"}))

    backups.restore(str(repo))
    assert files(repo) == old
    backups.restore(str(repo))
    assert files(repo) == new


def test_a_link_is_moved_and_its_target_left_alone(backups, repo, tmp_path):
    outside = lay_out(tmp_path / "outside", "data")
    (repo / "link").symlink_to(outside)

    backups.set_aside(str(repo), [], str(repo / ".helloloop"))
    backups.restore(str(repo))

    assert (repo / "link").is_symlink() and files(outside) == {"data": b"data"}


def test_a_rebuild_that_was_cut_short_is_taken_back_whole(backups, repo, monkeypatch):
    old, move = files(repo), shutil.move

    def until_src(source, target):
        if source.name == "src":
            raise OSError(28, "No space left on device")
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space"):
        patch.setattr(shutil, "move", until_src)
        backups.set_aside(str(repo), [], str(repo / ".helloloop"))
    assert files(repo) != old

    backups.restore(str(repo))

    assert files(repo) == old


def test_a_linx_home_inside_the_repo_stays(repo):
    home = lay_out(repo / "var/linx", "pod.sqlite")

    FolderBackups(home / "backups", [home], SystemClock()).set_aside(
        str(repo), [], str(repo / ".helloloop")
    )

    assert (home / "pod.sqlite").exists() and not (repo / "src").exists()


def test_without_a_rebuild_there_is_nothing_to_restore(backups, repo):
    with pytest.raises(NotFound, match="no backup"):
        backups.restore(str(repo))
