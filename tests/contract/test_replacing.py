"""A user's file keeps its links, owner, mode and attributes, whichever part of linx rewrites it."""

import json
import os
import subprocess
import sys

import pytest

from linx.adapters.hosts.plugins import LocalHostPlugins
from linx.adapters.system.clock import SystemClock
from linx.adapters.system.config import update_object
from linx.adapters.system.folders import DiskTextFiles
from tests.support.disks import can_mount
from tests.support.repos import make_repo, new_trees

OLD = '{"old": "' + "long " * 50 + '"}'
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
with_mounts = pytest.mark.skipif(not can_mount(), reason="needs Linux user namespaces")


@pytest.fixture
def file(tmp_path):
    return make_repo(tmp_path / "repo", {".claude/settings.json": OLD}) / ".claude/settings.json"


@pytest.fixture(params=["tool", "json", "plugin", "landing"])
async def rewrite(request, file, tmp_path):
    """Give the file some other content."""
    root = file.parents[1]
    tree = await new_trees(tmp_path).open(str(root))
    file.write_text("{}")
    after = await tree.snapshot()
    file.write_text(OLD)

    async def change():
        match request.param:
            case "tool":
                DiskTextFiles().write(file, "{}")
            case "json":
                update_object(file, {"new": 1})
            case "plugin":
                LocalHostPlugins(root, {}, "1", SystemClock()).install({"claude": None})
            case "landing":
                await tree.land(await tree.snapshot(), after)
        assert file.read_text() != OLD
        assert [path.name for path in file.parent.iterdir() if path.is_file()] == [file.name]

    return change


async def test_a_hard_link_stays(file, rewrite, tmp_path):
    os.link(file, tmp_path / "link")

    await rewrite()

    assert file.samefile(tmp_path / "link")
    assert json.loads(file.read_text()) != json.loads(OLD)


@as_root
async def test_the_owner_group_and_mode_stay(file, rewrite):
    os.chown(file, 1234, 5678)
    file.chmod(0o664)

    await rewrite()

    assert (file.stat().st_uid, file.stat().st_gid) == (1234, 5678)
    assert file.stat().st_mode & 0o7777 == 0o664


async def test_extended_attributes_stay(file, rewrite):
    try:
        os.setxattr(file, "user.tag", b"blue")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")

    await rewrite()

    assert os.getxattr(file, "user.tag") == b"blue"


async def test_landing_one_of_two_linked_files_leaves_the_other_as_it_was_checked(tmp_path):
    root = make_repo(tmp_path / "repo", {"a": "new", "b": "old"})
    tree = await new_trees(tmp_path).open(str(root))
    after = await tree.snapshot()
    (root / "a").unlink()
    os.link(root / "b", root / "a")

    await tree.land(await tree.snapshot(), after)

    assert (root / "a").read_text() == "new"
    assert (root / "b").read_text() == "old"


def test_a_file_with_the_longest_name_can_be_written(tmp_path):
    DiskTextFiles().write(tmp_path / ("n" * 255), "text")

    assert (tmp_path / ("n" * 255)).read_text() == "text"


WRITE = """import pathlib, sys
from linx.adapters.system.folders import DiskTextFiles
try:
    DiskTextFiles().write(pathlib.Path("a"), "x" * int(sys.argv[1]))
except Exception as error:
    print(error)"""


def with_private_mounts(folder, script):
    """Run a shell script in which `write N` saves N letters to the file `a`."""
    script = f'write() {{ "$0" -c "$WRITE" "$1"; }}; {script}'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, sys.executable]
    env = os.environ | {"WRITE": WRITE}
    return subprocess.check_output(command, cwd=folder, env=env, text=True).splitlines()


@with_mounts
@pytest.mark.parametrize("size", [600_000, 2_000_000], ids=["room for one copy", "no room"])
def test_a_full_disk_leaves_a_linked_file_as_it_was(tmp_path, size):
    disk = 'mount -t tmpfs -o size=1m none "$PWD"; cd "$PWD"; echo old >a; ln a b'

    said, *left = with_private_mounts(tmp_path, f"{disk}; write {size}; cat a b; ls -A")

    assert "Free some disk space" in said
    assert left == ["old", "old", "a", "b"]


@with_mounts
def test_a_file_that_is_mounted_into_a_container_is_written(tmp_path):
    said = with_private_mounts(tmp_path, "echo old >b; touch a; mount --bind b a; write 2; cat b")

    assert said == ["xx"]
