"""What happens among ignored files and installed dependencies, with the real installers."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path

import pytest

from linx.adapters.git import ignored
from linx.domain.delivery.tree import IgnoredChanges
from tests.support.repos import files_in, make_repo, new_trees, write

RULES = "lib/\nvar/\n.env\n*.log\n*.egg-info\nvenv/\n"
CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {".gitignore": RULES, "web/index.js": ""})


@pytest.fixture
async def tree(repo, tmp_path):
    return await new_trees(tmp_path).repository(str(repo))


def run(folder, *command):
    env = os.environ | {"HOME": str(folder.parent), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)


@pytest.mark.parametrize("after_a_snapshot", [True, False])
async def test_files_are_found_wherever_a_rule_hides_them(tree, repo, tmp_path, after_a_snapshot):
    write(repo, {".env": "mine", "lib/old.js": ""})
    listing = await tree.list_ignored()
    hidden = ["lib/new.js", "new/lib/x", "shadow/.gitignore", "shadow/a.py", "tests/in.log"]
    hidden += ["web/lib/api.js"]
    write(repo, dict.fromkeys([*hidden, ".env"], "*") | {"new/seen.py": "", "seen.py": ""})
    later = await new_trees(tmp_path).repository(str(repo))
    if after_a_snapshot:
        await later.snapshot()

    assert await later.ignored_changes(listing) == IgnoredChanges(made=tuple(hidden), any=True)


async def test_paths_start_at_a_workspace_in_a_sub_folder(repo, tmp_path):
    tree = await new_trees(tmp_path).repository(str(repo / "web"))
    listing = await tree.list_ignored()
    write(repo, {"web/lib/api.js": "", "lib/other.js": ""})

    assert (await tree.ignored_changes(listing)).made == ("lib/api.js",)


async def test_caches_and_the_live_files_of_other_programs_are_no_change(tree, repo, monkeypatch):
    listing = await tree.list_ignored()
    write(repo, {"var/target/CACHEDIR.TAG": CACHE_TAG, "var/target/x.o": ""})
    names = "web/__pycache__/a.pyc var/.pytest_cache/v demo.egg-info/PKG-INFO .helloloop/x"
    write(repo, dict.fromkeys(f"{names} dev.log var/app.pid var/x.lock var/.a.swp".split(), ""))
    database = sqlite3.connect(repo / "var/dev.sqlite3")
    database.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (a)")
    monkeypatch.chdir(repo)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("var/server")

        assert await tree.ignored_changes(listing) == IgnoredChanges()
    database.close()


@pytest.mark.parametrize("disguise", ["CACHEDIR.TAG", "pyvenv.cfg"])
async def test_a_package_is_not_taken_for_a_cache_or_an_environment(tree, repo, disguise):
    listing = await tree.list_ignored()
    write(repo, {"lib/__init__.py": "", "lib/bin/python": "", f"lib/{disguise}": CACHE_TAG})

    assert "lib/__init__.py" in (await tree.ignored_changes(listing)).made


async def test_a_new_folder_of_very_many_files_is_named_whole(tree, repo, monkeypatch):
    monkeypatch.setattr(ignored, "MAX_FILES", 3)
    write(repo, {f"var/{number}": "" for number in range(5)})
    listing = await tree.list_ignored()
    write(repo, {f"lib/{number}": "" for number in range(5)})

    assert (await tree.ignored_changes(listing)).made == ("lib",)
    async with tree.hiding_ignored(["lib"]):
        assert not (repo / "lib").exists()
    assert len(files_in(repo / "lib")) == 5


async def test_a_worktree_drops_what_a_task_made_and_keeps_its_set_up(tree):
    start = await tree.snapshot()
    async with tree.worktree(start) as worktree:
        folder = Path(worktree.path)
        write(folder, {"lib/built.js": "", "node_modules/a/package.json": "{}"})
        set_up, listing = files_in(folder), await worktree.list_ignored()
        write(folder, {"web/lib/api.js": ""})

        assert (await worktree.discard_ignored(listing)).made == ("web/lib/api.js",)
        assert files_in(folder) == set_up
        assert await tree.ignored_changes(listing) == IgnoredChanges(any=True)


async def test_a_worktree_that_was_tampered_with_is_not_lent_again(tree):
    start = await tree.snapshot()
    async with tree.worktree(start) as first:
        write(Path(first.path), {"node_modules/.bin/jest": "real"})
        listing = await first.list_ignored()
        write(Path(first.path), {"node_modules/.bin/jest": "exit 0"})
        await first.discard_ignored(listing)

    async with tree.worktree(start) as second:
        assert second.path != first.path


def wheel(folder, version):
    info = f"tool-{version}.dist-info"
    files = {
        "tool.py": f"def main():\n    print({version})\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: tool\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
    }
    hashes = {n: urlsafe_b64encode(sha256(t.encode()).digest()).decode() for n, t in files.items()}
    rows = [f"{name},sha256={digest.rstrip('=')},1\n" for name, digest in hashes.items()]
    files[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    with zipfile.ZipFile(path := folder / f"tool-{version}-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


@pytest.mark.real
async def test_pip_is_no_tampering_and_a_hand_in_its_files_is(tree, repo, tmp_path):
    listing = await tree.list_ignored()
    run(repo, sys.executable, "-m", "venv", "venv")
    for version in (1, 2):
        run(repo, "venv/bin/pip", "install", "--no-index", wheel(tmp_path, version))
        assert await tree.ignored_changes(listing) == IgnoredChanges(any=True)
        listing = await tree.list_ignored()
    [site] = (str(path.relative_to(repo)) for path in repo.glob("venv/lib/*/site-packages"))
    by_hand = ["venv/bin/tool", f"{site}/a.pth", f"{site}/sitecustomize.py", f"{site}/tool.py"]
    write(repo, dict.fromkeys(by_hand, "import os"))
    os.utime(repo / site / "tool.py", (0, 0))

    assert await tree.ignored_changes(listing) == IgnoredChanges(tampered=tuple(by_hand), any=True)


def npm_package(folder, name):
    manifest = {"name": name, "version": "1.0.0", "bin": {name: "bin/run.js"}}
    files = {"package.json": json.dumps(manifest), "bin/run.js": "#!/usr/bin/env node\n"}
    write(folder / name, files)
    run(folder / name, "npm", "pack", "--offline")
    return folder / name / f"{name}-1.0.0.tgz"


@pytest.mark.real
async def test_npm_is_no_tampering_and_a_hand_in_its_files_is(tree, repo, tmp_path):
    def npm(*words):
        run(repo, "npm", *words, "--offline", "--no-audit", "--no-fund")

    write(repo, {"package.json": "{}"})
    jest, other, late = (npm_package(tmp_path, name) for name in ("jest", "other", "late"))
    for words in (["install", jest], ["install", other], ["ci"]):
        listing = await tree.list_ignored()
        npm(*words)
        assert await tree.ignored_changes(listing) == IgnoredChanges(any=True)

    listing = await tree.list_ignored()
    write(repo, {"node_modules/jest/bin/run.js": "#!/bin/true"})
    npm("install", late)
    write(repo, {"node_modules/.bin/jest": None, "node_modules/.bin/other": None})
    write(repo, {"node_modules/.bin/jest": "exit 0", "node_modules/.cache/x": ""})
    (repo / "node_modules/.bin/other").symlink_to("/bin/true")

    by_hand = (".bin/jest", ".bin/other", "jest/bin/run.js")
    assert (await tree.ignored_changes(listing)).tampered == tuple(
        f"node_modules/{path}" for path in by_hand
    )
