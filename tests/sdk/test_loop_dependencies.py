"""Workers side by side in projects that have dependencies installed."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from linx.domain.delivery.policy import RunOptions, WorktreeSetup
from tests.support.environments import (
    SHOP,
    activated,
    install_editable,
    make_venv,
    output_of,
    point_at_worktree,
    pyproject,
    site_of,
)
from tests.support.loop import LoopProject, do, task, work
from tests.support.repos import files_in, write
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


ONCE = {"max_attempts": 1, "max_strategies": 1}
# Stands for an installer: what the lockfile says is then installed.
INSTALL = WorktreeSetup(command="mkdir -p node_modules && cp Gemfile.lock node_modules/installed")
LOCKED = {"Gemfile.lock": "old\n", ".gitignore": "node_modules\ndist\n*.local\n"}


def put(path, content=""):
    return {"write": path, "content": content}


def module(id):
    """A Task that adds a module to the shop, and is checked by importing it."""
    return task(id, verify=[f"python -c 'import shop.{id}'"])


def adds_module(id, *steps):
    return work(id, [put(f"src/shop/{id}.py"), *steps, {"text": "Added."}])


def editable_project(cli):
    project = LoopProject(cli, SHOP)
    install_editable(venv := make_venv(project.repo / ".venv"), project.repo)
    return project, venv


def locked_project(cli):
    project = LoopProject(cli, LOCKED)
    output_of(INSTALL.command, project.repo, cli.env)
    return project


def kinds(project):
    return [kind for kind, _ in project.notices()]


def runs_of(project, command):
    return [e for e in project.seen("check.ended") if e.check.command == command]


async def in_worktrees(project):
    return {each.folder != each.workspace for each in await project.ask("deliveries")} == {True}


@pytest.mark.parametrize("activate", [True, False])
async def test_an_editable_install_needs_no_settings(cli, activate):
    project, venv = editable_project(cli)
    cli.env = activated(venv, cli.env) if activate else cli.env
    seen = cli.cwd.parent / "seen"
    looks = {"run": f'test "$VIRTUAL_ENV" = "$PWD/.venv" && shop > "{seen}"', "ask": False}
    rules = [adds_module("a", looks), adds_module("b")]
    project.script(module("a"), module("b"), rules=rules)

    result = await project.run(jobs=2, **ONCE)

    assert result.ok
    assert project.notices() == []
    assert await in_worktrees(project)
    assert "/worktrees/" in seen.read_text()


async def test_tasks_that_are_run_by_hand_get_the_same_environment(cli):
    project, _ = editable_project(cli)
    project.script(module("a"), rules=[adds_module("a")])
    project.put("backlog.json", {"tasks": [module("a")]})

    async with project.open() as client:
        options = RunOptions(jobs=2, **ONCE)
        result = await client.loop.run_tasks(project.repo, engine="fake", options=options)

    assert result.ok
    assert await in_worktrees(project)


async def test_the_plan_has_the_proposed_set_up_and_nothing_has_run(cli):
    project, _ = editable_project(cli)
    project.script(task("a", verify=["touch ran"]))

    async with project.open() as client:
        plan = await project.planning(client, jobs=2, gate=("touch ran",))

    command = ".venv/bin/python -m pip install -e ."
    assert plan.worktree == WorktreeSetup(command=command, copy=(".venv",))
    assert project.seen("check.ended") == []
    assert not (project.repo / "ran").exists()


def test_an_install_that_cannot_be_copied_means_one_task_at_a_time(cli):
    project = LoopProject(cli, SHOP)
    cli.env["PATH"] = f"{Path(os.path.realpath(sys.executable)).parent}:{os.defpath}"
    site = output_of("python3 -c 'import site; print(site.getusersitepackages())'", "/", cli.env)
    write(Path(site), {"shop.pth": f"{project.repo}/src\n"})
    project.script(task("a", verify=["python3 -c 'import shop.a'"]), rules=[adds_module("a")])

    sheet = cli("loop", *project.arguments, "--jobs", 2, "--dry-run").stdout
    events = cli.events("loop", *project.arguments, "--jobs", 2, "-y", "--json")

    assert "one task at a time" in sheet
    assert f"{site}/shop.pth" in sheet
    assert "python3 -m venv .venv" in sheet
    assert [e["kind"] for e in events if e["type"] == "run.notice"] == ["worktree_unfit"]


@pytest.mark.parametrize("by", ["worker", "set-up"])
async def test_an_environment_that_was_pointed_at_a_worktree_is_put_back(cli, by):
    project, venv = editable_project(cli)
    before, stray = files_in(site_of(venv)), point_at_worktree(venv)
    steps = [{"run": stray, "ask": False}] if by == "worker" else []
    project.script(module("a"), rules=[adds_module("a", *steps)])
    setup = WorktreeSetup(command="bash stray.sh") if by == "set-up" else None
    write(project.repo, {"stray.sh": stray})

    result = await project.run(jobs=2, worktree=setup, **ONCE)

    assert result.ok
    assert set(kinds(project)) == {"environment_repaired"}
    assert files_in(site_of(venv)) == before


def test_the_next_run_puts_the_environment_back_after_a_kill(cli):
    project, venv = editable_project(cli)
    before, mark = files_in(site_of(venv)), cli.cwd.parent / "installed"
    steps = [{"run": point_at_worktree(venv), "ask": False}, {"touch": str(mark)}, {"hang": True}]
    project.script(task("a"), rules=[work("a", steps, do("a"))])
    command = ("loop", *project.arguments, "-y")
    with cli.start(*command, "--jobs", 2, stdout=subprocess.DEVNULL) as first:
        wait_until(mark.exists)
        first.kill()

    done = cli(*command)

    assert "was put back" in done.stdout
    assert files_in(site_of(venv)) == before


async def test_a_new_dependency_is_there_for_every_later_check(cli):
    project = locked_project(cli)
    needs = "grep -q new node_modules/installed"
    # It began before the dependency was added, and that Task's check runs on its merged files.
    merged = task("b")
    later = task("c", dependsOn=["a", "b"], verify=[f"test -f c.txt && {needs}"])
    waits = {"wait_for": str(project.repo / "a.txt")}
    rules = [work("a", [put("Gemfile.lock", "new\n"), *do("a")]), work("b", [waits, *do("b")])]
    project.script(task("a", verify=[needs]), merged, later, rules=rules)

    result = await project.run(jobs=2, worktree=INSTALL, **ONCE)

    assert result.ok
    assert sorted(project.calls("task")) == ["a", "b", "c"]
    assert project.notices() == [("lockfile_changed", "Gemfile.lock")]
    assert (project.repo / "node_modules/installed").read_text() == "old\n"


async def test_a_resumed_run_has_the_dependencies_that_its_earlier_tasks_added(cli):
    project = locked_project(cli)
    needs = task("c", dependsOn=["b"], verify=["grep -q new node_modules/installed"])
    tasks = task("a"), task("b", dependsOn=["a"]), needs
    rules = [work("a", [put("Gemfile.lock", "new\n"), *do("a")]), work("b", [{"text": "No."}])]
    project.script(*tasks, rules=rules)
    await project.run(jobs=2, worktree=INSTALL, **ONCE)
    project.script(*tasks)
    project.events.clear()

    assert (await project.run(jobs=2, worktree=INSTALL, **ONCE)).ok

    assert project.notices() == [("lockfile_changed", "Gemfile.lock")]


async def test_bisecting_blames_the_task_whose_upgrade_broke_a_check(cli):
    project = locked_project(cli)
    first = task("a", verify=["test -f a.txt && ! grep -q bad node_modules/installed"])
    upgrades = [[put("Gemfile.lock", text), *do("c")] for text in ("bad\n", "good\n")]
    others = task("b", dependsOn=["a"]), task("c", dependsOn=["b"])
    project.script(first, *others, rules=[work("c", *upgrades)])

    assert (await project.run(jobs=2, worktree=INSTALL)).ok

    assert project.calls("task") == ["a", "b", "c", "c"]


async def test_a_changed_lockfile_is_told_with_one_job_too(cli):
    project = locked_project(cli)
    project.script(task("a"), rules=[work("a", [put("Gemfile.lock", "new\n"), *do("a")])])

    assert (await project.run()).ok

    assert project.notices() == [("lockfile_changed", "Gemfile.lock")]


async def test_a_package_that_no_manifest_names_proves_nothing(cli):
    project, venv = editable_project(cli)
    undeclared = put(str(site_of(venv).relative_to(project.repo) / "six.py")) | {"ask": False}
    project.script(module("a"), rules=[work("a", [put("src/shop/a.py", "import six"), undeclared])])

    assert not (await project.run(jobs=2, **ONCE)).ok

    (delivery,) = await project.ask("deliveries")
    assert "No module named 'six'" in delivery.attempts[0].detail


@pytest.mark.parametrize(("source", "accepted"), [("a.txt", True), ("other.txt", False)])
async def test_build_output_counts_only_as_the_set_up_makes_it_again(cli, source, accepted):
    project = LoopProject(cli, LOCKED | {"old.txt": ""})
    build = WorktreeSetup(command="mkdir -p dist && cp *.txt dist")
    steps = [put(source), put("dist/a.txt"), {"text": "Built."}]
    project.script(task("a", verify=["test -f dist/a.txt"]), rules=[work("a", steps)])

    result = await project.run(jobs=2, worktree=build, **ONCE)

    assert result.ok is accepted
    assert project.calls("task") == ["a"]


async def test_build_output_that_the_check_makes_again_is_not_said_to_be_lost(cli):
    project = LoopProject(cli, LOCKED)
    builds = task("a", verify=["test -f a.txt && mkdir -p dist && cp a.txt dist"])
    project.script(builds, rules=[work("a", [put("dist/a.txt"), *do("a")])])

    assert (await project.run(jobs=2, **ONCE)).ok

    assert project.notices() == []


async def test_the_whole_set_up_runs_if_a_copy_of_the_environment_is_not_enough(cli):
    project, venv = editable_project(cli)
    write(site_of(venv), {"pip.py": "open('built.local', 'w')"})
    write(project.repo, {"built.local": ""})
    project.script(task("a"))

    result = await project.run(jobs=2, gate=("test -f built.local",), **ONCE)

    assert result.ok
    assert await in_worktrees(project)


def wheel(folder, name):
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as file:
        file.writestr(f"{name}.py", "")
        for each, text in info.items():
            file.writestr(f"{name}-1.dist-info/{each}", text)


@pytest.mark.real
@pytest.mark.parametrize("install", ["-e .", pytest.param(".", marks=pytest.mark.long)])
async def test_three_workers_use_real_pip(cli, install):
    project = LoopProject(cli, SHOP)
    venv = make_venv(project.repo / ".venv", pip=True)
    wheel(cli.cwd.parent, "left")
    cli.env = activated(venv, cli.env) | {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(cli.cwd.parent),
    }
    output_of("pip install -e .", project.repo, cli.env)
    by_path = {"run": f"{shlex.quote(str(venv))}/bin/pip install {install}", "ask": False}
    depends = put("pyproject.toml", pyproject("left")), put("src/shop/b.py", "import left")
    rules = [
        adds_module("a", {"run": "pip install -e ."}),
        adds_module("b", *depends),
        adds_module("c", by_path),
    ]
    project.script(*map(module, "abc"), rules=rules)

    result = await project.run(jobs=3, **ONCE)

    assert result.ok
    assert await in_worktrees(project)
    assert set(kinds(project)) == {"environment_repaired", "lockfile_changed"}
    assert output_of("shop", "/", cli.env) == f"{project.repo}/src/shop/__init__.py"


def tarball(name):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as file:
        texts = {"package.json": json.dumps({"name": name, "version": "1.0.0"}), "index.js": ""}
        for each, text in texts.items():
            entry = tarfile.TarInfo(f"package/{each}")
            entry.size = len(text)
            file.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.real
async def test_three_workers_use_real_npm_with_a_workspace_and_a_new_dependency(cli):
    files = {
        "package.json": json.dumps({"name": "shop", "workspaces": ["core"]}),
        "core/package.json": json.dumps({"name": "core", "version": "1.0.0"}),
        "left.tgz": tarball("left"),
        ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
        ".gitignore": "node_modules\n",
    }
    project = LoopProject(cli, files)
    cli.env["PATH"] += f":{Path(shutil.which('npm')).parent}"
    output_of("npm install", project.repo, cli.env)
    tasks = [task(id, verify=[f"node -r core/{id} -e ''"]) for id in "abc"]
    tasks[2] |= {"dependsOn": ["a"]}
    rules = [
        work("a", [put("core/a.js", "require('left')"), {"run": "npm install ./left.tgz"}]),
        work("b", [put("core/b.js")]),
        work("c", [put("core/c.js", "require('left')")]),
    ]
    project.script(*tasks, rules=rules)

    result = await project.run(jobs=3, **ONCE)

    assert result.ok
    assert runs_of(project, "npm ci")
    assert project.notices() == [("lockfile_changed", "package-lock.json, package.json")]
