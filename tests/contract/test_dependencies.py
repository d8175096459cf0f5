"""What ties a project's environment to the user's folder, and a worktree's own environment."""

import json
import os
import shutil

import pytest

from linx.adapters.dependencies.local import LocalDependencies
from linx.domain.config import Homes
from linx.domain.delivery.policy import WorktreeSetup
from tests.support.environments import (
    SHOP,
    activated,
    install_editable,
    installed,
    make_venv,
    output_of,
    pyproject,
    site_of,
)
from tests.support.repos import files_in, write

KINDS = ["pth", "finder", "egg-link"]
NO_SETTINGS = WorktreeSetup()


class Machine:
    """The user's folder, a worktree of it, and a PATH with no Python but for an empty prefix's."""

    def __init__(self, folder):
        self.folder, self.repo, self.worktree = folder, folder / "shop", folder / "a tree" / "shop"
        self.prefix = folder / "prefix"
        for each in (self.repo, self.worktree):
            write(each, SHOP)
        self.programs("python3", "node")
        self.env = {"PATH": f"{self.prefix}/bin:{os.defpath}"}

    def programs(self, *names):
        for name in names:
            write(self.prefix, {f"bin/{name}": ""})
            (self.prefix / "bin" / name).chmod(0o755)

    @property
    def environment(self):
        """As a new process would have it."""
        home = self.folder / "home"
        return LocalDependencies(Homes(user=home, solid=home, linx=home), self.env, str(self.repo))

    async def survey(self, *commands, setup=NO_SETTINGS):
        return await self.environment.survey(setup, commands)

    async def acquire(self, setup=NO_SETTINGS):
        await self.environment.protect(str(self.worktree))
        await self.environment.copy_into(str(self.worktree), (await self.survey(setup=setup)).setup)

    async def in_worktree(self, command):
        variables = await self.environment.variables(str(self.worktree))
        return output_of(command, self.worktree, self.env | variables)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path.resolve())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", ["shop/.venv", "shop/venv", "elsewhere"])
async def test_an_editable_install_imports_the_worktrees_code_there(machine, kind, place):
    venv = make_venv(machine.folder / place)
    install_editable(venv, machine.repo, kind)
    machine.env = activated(venv, machine.env)
    before = files_in(venv)

    await machine.acquire()

    assert await machine.in_worktree("shop") == f"{machine.worktree}/src/shop/__init__.py"
    assert not (await machine.survey("shop")).problem
    assert not await machine.environment.problem_in(str(machine.worktree), ["shop"])
    assert files_in(venv) == before


@pytest.mark.parametrize("first_on_path", [True, False])
@pytest.mark.parametrize("command", ["shop", "python -c 'import shop; shop.main()'"])
async def test_an_environment_need_not_be_activated(machine, first_on_path, command):
    venv = make_venv(machine.folder / ("elsewhere" if first_on_path else "shop/.venv"))
    install_editable(venv, machine.repo)
    machine.env["PATH"] = f"{venv}/bin:{os.defpath}" if first_on_path else os.defpath

    await machine.acquire()

    assert await machine.in_worktree(command) == f"{machine.worktree}/src/shop/__init__.py"


async def test_an_install_that_reaches_the_folder_through_a_link_is_moved_too(machine):
    link(alias := machine.folder / "alias", machine.repo)
    install_editable(make_venv(alias / ".venv"), alias)

    await machine.acquire()

    assert await machine.in_worktree(".venv/bin/shop") == f"{machine.worktree}/src/shop/__init__.py"


async def test_a_check_can_activate_the_copy(machine):
    install_editable(make_venv(machine.repo / ".venv"), machine.repo)

    await machine.acquire()

    shown = output_of(". .venv/bin/activate && shop", machine.worktree, machine.env)
    assert shown == f"{machine.worktree}/src/shop/__init__.py"


async def test_the_users_environment_is_not_on_a_worktrees_path(machine):
    machine.env = activated(make_venv(machine.repo / ".venv"), machine.env)

    await machine.acquire()

    assert str(machine.repo) not in await machine.in_worktree("echo $PATH $VIRTUAL_ENV")


@pytest.mark.parametrize("name", ["PYTHONPATH", "NODE_PATH"])
async def test_a_search_path_leads_to_the_worktree(machine, name):
    machine.env[name] = f"/opt/lib:{machine.repo}/src"

    assert await machine.in_worktree(f"echo ${name}") == f"/opt/lib:{machine.worktree}/src"


async def test_copying_again_takes_back_what_a_worker_installed_or_edited(machine):
    install_editable(make_venv(machine.repo / ".venv"), machine.repo)
    await machine.acquire()
    copy = machine.worktree / ".venv"
    first = files_in(copy)
    installed(copy, "undeclared")
    write(copy, {"bin/shop": "exit 0", "pyvenv.cfg": None})

    await machine.acquire()

    assert files_in(copy) == first


@pytest.mark.parametrize("site", ["prefix", "home/.local"])
async def test_an_editable_install_outside_any_virtual_environment_is_a_problem(machine, site):
    pointer = machine.folder / site / "lib/python3.12/site-packages/shop.pth"
    write(pointer.parent, {pointer.name: f"{machine.repo}/src\n"})

    problem = (await machine.survey("make test")).problem

    assert str(pointer) in problem
    assert "python3 -m venv .venv" in problem


async def test_an_install_that_the_projects_own_environment_hides_is_no_problem(machine):
    write(machine.folder, {"home/.local/lib/python3.12/site-packages/s.pth": f"{machine.repo}\n"})
    install_editable(make_venv(machine.repo / ".venv"), machine.repo)

    assert not (await machine.survey("test -f a.txt && shop")).problem


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("cd {repo} && make", "relative to the repo"),
        ("PYTHONPATH=lib:{repo}/src make", "relative to the repo"),
        ("{venv}/bin/shop", "write it as `shop`"),
    ],
)
async def test_a_command_that_spells_out_the_users_paths_is_a_problem(machine, command, remedy):
    install_editable(venv := make_venv(machine.folder / "elsewhere"), machine.repo)
    machine.env = activated(venv, machine.env)

    assert remedy in (await machine.survey(command.format(repo=machine.repo, venv=venv))).problem


@pytest.mark.parametrize("bring", [os.symlink, lambda a, b: shutil.copytree(a, b, symlinks=True)])
async def test_a_set_up_that_brings_the_users_environment_along_is_found_out(machine, bring):
    install_editable(make_venv(machine.repo / ".venv"), machine.repo)

    bring(machine.repo / ".venv", machine.worktree / ".venv")

    assert "shop-1.pth" in await machine.environment.problem_in(str(machine.worktree), ["shop"])


@pytest.mark.parametrize("target", ["../../src", "{repo}/src", "../../../global/shop"])
async def test_links_in_a_copied_node_modules_lead_to_the_worktree(machine, target):
    link(machine.folder / "global/shop", machine.repo / "src")
    for folder in (machine.repo, machine.worktree):
        link(folder / "node_modules/@our/shop", target.format(repo=machine.repo))

    await machine.acquire(WorktreeSetup(copy=("node_modules",)))

    assert (machine.worktree / "node_modules/@our/shop").resolve() == machine.worktree / "src"


async def test_a_link_to_the_users_node_modules_is_a_problem_if_it_holds_their_code(machine):
    link(machine.repo / "node_modules/shop", "../src")
    link(machine.worktree / "node_modules", machine.repo / "node_modules")

    await machine.acquire()

    assert "node_modules/shop" in await machine.environment.problem_in(str(machine.worktree), [])
    assert os.readlink(machine.repo / "node_modules/shop") == "../src"


def npm_link(machine, folder):
    write(folder, {"cli.js": f"#!/bin/sh\necho {folder.parent.name}\n"})
    (folder / "cli.js").chmod(0o755)
    link(machine.prefix / "lib/node_modules/shop", folder)
    link(machine.prefix / "bin/shop", "../lib/node_modules/shop/cli.js")


async def test_a_program_of_npm_link_runs_the_worktrees_code(machine):
    npm_link(machine, machine.worktree)
    npm_link(machine, machine.repo)

    await machine.acquire()

    assert await machine.in_worktree("shop") == "a tree"


async def test_a_linked_program_that_a_worktree_lacks_is_a_problem(machine):
    npm_link(machine, machine.repo)

    await machine.acquire()

    assert "lacks" in await machine.environment.problem_in(str(machine.worktree), ["shop --help"])


async def test_a_linked_package_on_node_path_is_a_problem(machine):
    npm_link(machine, machine.repo)
    machine.env["NODE_PATH"] = str(machine.prefix / "lib/node_modules")

    assert "NODE_PATH" in (await machine.survey("npm test")).problem


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, ""),
        ({"package-lock.json": ""}, "npm ci"),
        ({"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile"),
        ({"yarn.lock": ""}, "yarn install --frozen-lockfile"),
        ({"yarn.lock": "__metadata:\n"}, "yarn install --immutable"),
        ({"package.json": '{"dependencies": {"a": "1"}}'}, "npm install --no-package-lock"),
        ({"package.json": "{"}, ""),
        ({"web/package-lock.json": "", "web/node_modules/a": ""}, "npm --prefix web ci"),
        ({"examples/package-lock.json": ""}, ""),
        ({"uv.lock": ""}, "uv sync --locked --inexact"),
        ({"poetry.lock": "", "package-lock.json": ""}, "poetry install && npm ci"),
        (
            {"requirements.txt": "", "requirements-docs.txt": ""},
            "python3 -m venv --system-site-packages .venv"
            " && .venv/bin/python -m pip install -r requirements.txt",
        ),
    ],
)
async def test_a_set_up_is_proposed_from_the_lockfile(machine, files, command):
    machine.programs("npm", "pnpm", "yarn", "uv", "poetry")
    write(machine.repo, files)

    assert (await machine.survey()).setup == WorktreeSetup(command=command)


async def test_a_proposed_install_has_the_extras_and_requirements_that_the_user_has(machine):
    install_editable(venv := make_venv(machine.repo / ".venv"), machine.repo)
    for name in ("pip", "pytest"):
        installed(venv, name)
    extras = '[project.optional-dependencies]\ntest = ["pytest>=1"]\ndocs = ["sphinx"]\n'
    lists = {"requirements-dev.txt": "pytest\n", "requirements-gpu.txt": "torch\n"}
    write(machine.repo, {"pyproject.toml": pyproject() + extras, **lists})

    survey = await machine.survey()

    command = ".venv/bin/python -m pip install -r requirements-dev.txt -e '.[test]'"
    assert survey.setup == WorktreeSetup(command=command, copy=(".venv",))
    assert survey.after_copy == ""
    assert await machine.survey(setup=survey.setup) == survey


async def test_another_machine_gets_the_project_and_the_tools_that_the_checks_name(machine):
    checks = ["python -m pytest -q", ".venv/bin/ruff check && shop && pip check && private"]
    machine.programs("npm")
    write(machine.repo, {"package-lock.json": ""})
    assert await machine.environment.setup_elsewhere(checks) == ""
    install_editable(venv := make_venv(machine.repo / ".venv"), machine.repo)
    for name in ("pip", "pytest", "pytest_cov", "ruff", "ruffle", "ipython", "private"):
        installed(venv, name)
    write(site_of(venv), {"private-1.dist-info/direct_url.json": '{"url": "ssh://host/private"}'})

    assert await machine.environment.setup_elsewhere(checks) == (
        "python3 -m venv .venv && .venv/bin/python -m pip install -e . pytest pytest-cov ruff"
        " && npm ci"
    )


async def test_an_environment_that_is_no_longer_activated_is_not_copied(machine):
    earlier = WorktreeSetup(copy=(".env", str(make_venv(machine.folder / "elsewhere"))))

    assert (await machine.survey(setup=earlier)).setup.copy == (".env",)


@pytest.mark.parametrize(("command", "copy"), [("make", (".venv",)), ("python3 -m venv .venv", ())])
async def test_the_users_own_set_up_stands_and_always_runs(machine, command, copy):
    install_editable(make_venv(machine.repo / ".venv"), machine.repo)

    survey = await machine.survey(setup=WorktreeSetup(command=command))

    assert survey.setup == WorktreeSetup(command=command, copy=copy)
    assert survey.after_copy == command


@pytest.mark.parametrize("theirs", [None, *KINDS])
@pytest.mark.parametrize("workers", KINDS)
async def test_an_install_from_a_worktree_is_taken_back(machine, theirs, workers):
    venv = make_venv(machine.repo / ".venv")
    if theirs:
        install_editable(venv, machine.repo, theirs)
    before = files_in(site_of(venv))
    await machine.acquire()
    shutil.rmtree(site := site_of(venv))
    site.mkdir()
    install_editable(venv, machine.worktree, workers)

    repaired = await machine.environment.repair()

    assert repaired
    assert files_in(site) == before


async def test_an_install_that_was_cut_short_after_its_uninstall_is_taken_back(machine):
    install_editable(venv := make_venv(machine.repo / ".venv"), machine.repo)
    before = files_in(venv)
    await machine.acquire()
    shutil.rmtree(site := site_of(venv))
    site.mkdir()

    assert await machine.environment.repair()
    assert files_in(venv) == before


async def test_an_uninstall_in_the_copy_is_not_led_to_the_users_files(machine):
    site = site_of(make_venv(machine.repo / ".venv"))
    write(site, {"shop-1.dist-info/RECORD": f"{site}/shop.pth,sha256=x,1\n"})

    await machine.acquire()

    copy = site_of(machine.worktree / ".venv")
    assert (copy / "shop-1.dist-info/RECORD").read_text() == f"{copy}/shop.pth,sha256=x,1\n"


async def test_what_the_user_installs_meanwhile_is_left_alone(machine):
    install_editable(venv := make_venv(machine.repo / ".venv"), machine.repo, "finder")
    await machine.acquire()
    install_editable(venv, machine.repo, "pth")
    after = files_in(venv)

    assert await machine.environment.repair() == []
    assert files_in(venv) == after


@pytest.mark.parametrize("was_linked", [True, False])
async def test_npm_link_in_a_worktree_is_taken_back(machine, was_linked):
    if was_linked:
        npm_link(machine, machine.repo)
    before = files_in(machine.prefix)
    await machine.acquire()
    npm_link(machine, machine.worktree)

    await machine.environment.repair()

    assert files_in(machine.prefix) == before


def npm_lock(version):
    return json.dumps({"packages": {"": {}, "node_modules/left": {"version": version}}})


@pytest.mark.parametrize(
    ("name", "there", "lacking"),
    [
        ("pyproject.toml", pyproject("Six>=1.2", "win ; os_name == 'nt'"), pyproject("seven")),
        ("requirements.txt", "# Pinned.\nsix==1.2 \\\n  --hash=x\n-e .\n", "six==1.3\n"),
        ("setup.cfg", "[metadata]\nname = shop\n", "[options]\ninstall_requires =\n  seven\n"),
        ("setup.py", "setup(install_requires=['six'])", "setup(install_requires=['six>=2'])"),
        ("uv.lock", *(f'[[package]]\nname = "six"\nversion = "{v}"\n' for v in ("1.2", "2"))),
        ("package.json", '{"dependencies": {"left": "1"}}', '{"devDependencies": {"pad": "1"}}'),
        ("package-lock.json", npm_lock("1.0.0"), npm_lock("2.0.0")),
        ("package-lock.json", npm_lock("1.0.0"), "{"),
        ("Gemfile.lock", None, ""),
    ],
)
async def test_it_is_told_whether_the_users_folder_has_the_dependencies(
    machine, name, there, lacking
):
    installed(make_venv(machine.repo / ".venv"), "six", "1.2")
    write(machine.repo, {"node_modules/left/package.json": '{"version": "1.0.0"}', name: ""})

    write(machine.repo, {name: there})
    assert await machine.environment.not_installed([name]) == []
    write(machine.repo, {name: lacking})
    assert await machine.environment.not_installed([name]) == [name]
