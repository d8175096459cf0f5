"""The environment of a workspace on this machine, and what a worktree gets in its place."""

import os
import re
import shlex
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from linx.adapters.dependencies import manifests, node, python
from linx.adapters.dependencies.guard import EnvironmentGuard
from linx.adapters.dependencies.paths import PathMap, entries, links_in, real, relink
from linx.adapters.dependencies.python import copy_venv
from linx.adapters.git.git import in_thread
from linx.adapters.system.files import key_of, private_folder, remove_folder
from linx.domain.config import Homes
from linx.domain.delivery.policy import WorktreeSetup
from linx.domain.delivery.tree import is_requirements
from linx.ports.dependencies import WorktreeSurvey

# Variables that say where code is found.
_SEARCH_PATH = re.compile(r"\w*PATH|PERL5LIB|RUBYLIB|VIRTUAL_ENV|UV_PROJECT(_ENVIRONMENT)?")
_MAKES_VENV = re.compile(r"-m\s*venv\b|\bvirtualenv\b|\buv\s+venv\b")
# A make file or a script may run these, whatever the commands themselves name.
_USUAL_PROGRAMS = ("python", "python3", "pytest")
_PYTHON_PROJECT = ("pyproject.toml", "setup.py")
_OWN_VENV = (
    "To run Tasks side by side, work in a virtual environment, which linx copies into each "
    "worktree: `python3 -m venv .venv`, then install the project and its test tools there"
)


class LocalDependencies:
    """`InstalledDependencies` has the promises. `env` is what linx started with."""

    def __init__(
        self, homes: Homes, env: Mapping[str, str], workspace: str, branch_folder: str = ""
    ) -> None:
        """Use the user's `workspace`. A run in a `branch_folder` keeps its notes apart."""
        self._workspace, self._env, self._home = Path(workspace), env, Path(homes.user)
        self._folder = Path(homes.linx, "environments", key_of(branch_folder or workspace))
        self._guard = EnvironmentGuard(self._workspace, self._folder / "notes.json")
        self._guarding = threading.Lock()

    async def survey(self, setup: WorktreeSetup, commands: Sequence[str]) -> WorktreeSurvey:
        return await in_thread(self._survey, setup, commands)

    async def setup_elsewhere(self, commands: Sequence[str]) -> str:
        return await in_thread(self._setup_elsewhere, commands)

    async def variables(self, folder: str) -> Mapping[str, str]:
        return await in_thread(self._variables, Path(folder))

    async def protect(self, worktree: str) -> None:
        await in_thread(self._protect, Path(worktree))

    async def copy_into(self, worktree: str, setup: WorktreeSetup) -> None:
        await in_thread(self._copy_into, Path(worktree), setup)

    async def problem_in(self, worktree: str, commands: Sequence[str]) -> str:
        return await in_thread(lambda: next(self._problems(Path(worktree), commands), ""))

    async def repair(self, *, last: bool = False) -> Sequence[str]:
        return await in_thread(self._repair, last)

    async def not_installed(self, paths: Sequence[str]) -> Sequence[str]:
        return await in_thread(self._not_installed, paths)

    # The user's virtual environments.

    def _venvs(self) -> dict[str, Path]:
        """Return the venvs of which a worktree needs its own copy, by their path in a worktree."""
        workspace, active = self._workspace, self._active_venv()
        folders = (workspace, *node.subfolders(workspace))
        found = [venv for folder in folders for venv in python.venvs_in(folder)]
        venvs = {str(venv.relative_to(workspace)): real(venv) for venv in found}
        if active and active not in venvs.values():
            if active.is_relative_to(workspace):
                venvs[str(active.relative_to(workspace))] = active
            elif self._holds_project(active) or (
                not venvs and self._env.get("VIRTUAL_ENV") and self._is_python_project()
            ):
                # No snapshot holds a folder that is named `.venv`.
                venvs[".activated/.venv" if ".venv" in venvs else ".venv"] = active
        return venvs

    def _active_venv(self) -> Path | None:
        """Return the venv that is activated, or else the one whose Python is first on PATH."""
        named, first = self._env.get("VIRTUAL_ENV"), self._first_python(self._env)
        venv = Path(named) if named else first and first.parent.parent
        return real(venv) if venv and python.is_venv(venv) else None

    def _venv_for(self, folder: Path, venvs: Mapping[str, Path]) -> Path | None:
        """Return the venv to activate in a folder, or None to leave the user's choice alone."""
        active = self._active_venv()
        name = next((name for name, venv in venvs.items() if venv == active), None)
        if name and folder == self._workspace:
            return None
        if name and python.is_venv(folder / name):
            return folder / name
        own = python.venvs_in(folder)
        conda = self._env.get("CONDA_DEFAULT_ENV", "base") != "base"
        if not name and (conda or self._env.get("VIRTUAL_ENV")):
            # What the set-up has made there is meant to be used.
            own = [venv for venv in own if venv.name not in venvs and folder != self._workspace]
        return next(iter(own), None)

    def _holds_project(self, venv: Path) -> bool:
        project = PathMap.for_lookup([self._workspace, *self._guard.worktrees])
        return any(python.editable_links(site, project) for site in python.sites_of(venv))

    def _is_python_project(self) -> bool:
        names = [file.name for file in entries(self._workspace)]
        return any(name in _PYTHON_PROJECT or is_requirements(name) for name in names)

    def _first_python(self, env: Mapping[str, str]) -> Path | None:
        programs = (Path(f, name) for f in _path_of(env) for name in ("python3", "python"))
        return next(filter(os.path.isfile, programs), None)

    # Before the sheet.

    def _install_commands(self) -> tuple[list[str], str, list[str]]:
        """Return the commands that update each venv, that make one, and that install for Node."""
        workspace, venvs, has = self._workspace, self._venvs(), self._has_program()
        updates = [manifests.update_command(workspace, v, name, has) for name, v in venvs.items()]
        first = self._first_python(self._env)
        create = "" if venvs else manifests.create_command(workspace, first, has)
        return updates, create, list(manifests.node_commands(workspace, has))

    def _setup_elsewhere(self, commands: Sequence[str]) -> str:
        workspace, venvs, has = self._workspace, self._venvs(), self._has_program()
        words = [word for command in commands for word in _words(command)]
        made = [manifests.rebuild_command(workspace, v, n, has, words) for n, v in venvs.items()]
        return joined(*made, *manifests.node_commands(workspace, has)) if made else ""

    def _has_program(self) -> manifests.HasProgram:
        path = {**self._env, **self._variables(self._workspace)}.get("PATH", "")
        return lambda program: shutil.which(program, path=path) is not None

    def _survey(self, setup: WorktreeSetup, commands: Sequence[str]) -> WorktreeSurvey:
        workspace, venvs = self._workspace, self._venvs()
        updates, create, installs = self._install_commands()
        # A copied node_modules is the user's own answer, and an install would replace it.
        copied = " ".join(setup.copy)
        proposed = joined(*updates, create, *installs)
        command = setup.command or proposed
        after_copy = joined(create, *(() if "node_modules" in copied else installs))
        own_venv = command != proposed and bool(_MAKES_VENV.search(command))
        # One that is outside the workspace is shown by its own path.
        names = [n if real(workspace / n) == venv else str(venv) for n, venv in venvs.items()]
        # A resumed run may name one that is no longer activated.
        globs = (
            each for each in setup.copy if not (each[:1] == "/" and python.is_venv(Path(each)))
        )
        copy = tuple(dict.fromkeys((*globs, *(() if own_venv else names))))
        # What an environment of the set-up's own will hold is known only once that has run.
        made = own_venv or command.startswith(("uv sync", "poetry install"))
        problems = self._problems(workspace, commands, python_too=not made)
        return WorktreeSurvey(
            setup=attrs.evolve(setup, command=command, copy=copy),
            copied_here=tuple(name for name in copy if name in names),
            after_copy=after_copy if command == proposed else command,
            problem=next(problems, ""),
        )

    def _problems(
        self, folder: Path, commands: Sequence[str], *, python_too: bool = True
    ) -> Iterator[str]:
        """Yield what leads commands to the user's files, from a worktree.

        Given the user's folder, it leaves out all that a worktree would get its own of.
        """
        workspace, venvs = self._workspace, self._venvs()
        env = {**self._env, **self._variables(folder)}
        in_worktree = folder != workspace
        project = PathMap.for_lookup([workspace], but=[folder] if in_worktree else [])
        words = {word: command for command in commands for word in _words(command)}
        for word, command in words.items():
            if PathMap.for_lookup([workspace]).moved(word):
                yield (
                    f"`{command}` names your folder by its full path, and so would test the code "
                    "there. To run Tasks side by side, write the path relative to the repo"
                )
        for word in dict.fromkeys((*words, *_USUAL_PROGRAMS)) if python_too else ():
            found = shutil.which(folder / word if "/" in word else word, path=env.get("PATH", ""))
            if found is None or (program := python.interpreter_of(Path(found))) is None:
                continue
            is_copied = real(program.parent.parent) in venvs.values() and word[0] != "/"
            if (in_worktree or not is_copied) and (
                editable_link := self._editable_link(program, folder)
            ):
                remedy = _python_remedy(word, editable_link, folder if in_worktree else None)
                yield (
                    f"`{word}` would import the code in your folder and not a worktree's, through "
                    f"{editable_link}. {remedy}"
                )
        searched = map(Path, filter(None, env.get("NODE_PATH", "").split(os.pathsep)))
        outside = [f for f in searched if f.is_absolute() and not f.is_relative_to(folder)]
        for modules in (*outside, *(node.module_folders(folder) if in_worktree else ())):
            for link in node.package_links(modules):
                target = real(link)
                if project.moved(target) and "node_modules" not in target.parts:
                    yield (
                        f"{link} is a link to the code in your folder, which checks would run in "
                        "place of a worktree's. To run Tasks side by side, take the folder that "
                        "holds it out of NODE_PATH, or let `worktree.setup` install the packages"
                    )
        for link in self._linked_programs() if in_worktree else ():
            if link.name in words and not (folder / real(link).relative_to(workspace)).exists():
                yield (
                    f"{link} is a link to {real(link)}, which a worktree lacks. To run Tasks side "
                    "by side, let `worktree.setup` build it, or name it in `worktree.copy`"
                )

    def _editable_link(self, program: Path, folder: Path) -> Path | None:
        """Return the editable install by which a program imports the user's files, if any."""
        workspace, own = self._workspace, PathMap.for_lookup([folder])
        others = [each for each in self._guard.worktrees if each != folder]
        project = PathMap.for_lookup(
            [workspace, *others], but=[] if folder == workspace else [folder]
        )
        for site in python.importable_site_dirs(program, self._home):
            if found := python.editable_links(site, project):
                return found[0]
            if python.editable_links(site, own):
                break
        return None

    # A worktree's own environment.

    def _moving_to(self, worktree: Path, venvs: Mapping[str, Path]) -> PathMap:
        folders = dict.fromkeys((self._workspace, *self._guard.worktrees, worktree), worktree)
        return PathMap(folders | {venv: worktree / name for name, venv in venvs.items()})

    def _variables(self, folder: Path) -> dict[str, str]:
        venvs, env, path = self._venvs(), dict(self._env), _path_of(self._env)
        if folder != self._workspace:
            paths = self._moving_to(folder, venvs)
            for name in filter(_SEARCH_PATH.fullmatch, self._env):
                parts = env[name].split(os.pathsep)
                env[name] = os.pathsep.join(str(paths.moved(part) or part) for part in parts)
            # Ignored tools in the user's folder are still found, but never their Python or pip.
            users = [each for each in path if real(Path(each).parent) not in venvs.values()]
            moved = [str(paths.moved(each) or each) for each in path]
            bases = filter(None, (python.setting(venv, "home") for venv in venvs.values()))
            path = [*self._program_links(folder), *moved, *users, *bases]
            if os.path.isfile(folder / "poetry.lock"):
                # Or each worktree would leave an environment in Poetry's cache.
                env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
        if venv := self._venv_for(folder, venvs):
            env["VIRTUAL_ENV"], path = str(venv), [str(venv / "bin"), *path]
        if path != _path_of(self._env):
            env["PATH"] = os.pathsep.join(dict.fromkeys(path))
        return {name: value for name, value in env.items() if self._env.get(name) != value}

    def _linked_programs(self) -> list[Path]:
        """Return the programs on PATH that are links into the user's folder, as by `npm link`."""
        workspace, path = self._workspace, self._env.get("PATH", "")
        outside = (f for f in map(Path, _path_of(self._env)) if not f.is_relative_to(workspace))
        links = (link for folder in outside if folder.is_absolute() for link in links_in(folder))
        inward = (link for link in links if real(link).is_relative_to(workspace))
        return [link for link in inward if shutil.which(link.name, path=path) == str(link)]

    def _program_links(self, worktree: Path) -> list[str]:
        """Return the folder for PATH in which those programs lead to the worktree, if any do."""
        folder = self._folder / "bin" / key_of(worktree)
        return [str(folder)] if folder.is_dir() else []

    def _copy_into(self, worktree: Path, setup: WorktreeSetup) -> None:
        workspace, venvs = self._workspace, self._venvs()
        paths = self._moving_to(worktree, venvs)
        for name, venv in venvs.items():
            if {name, str(venv)}.intersection(setup.copy) and not (worktree / name).is_symlink():
                copy_venv(venv, worktree / name, paths)
        for modules in node.module_folders(worktree):
            # Through a link, this would be the user's own.
            if real(modules).is_relative_to(real(worktree)):
                node.relink_copy(workspace / modules.relative_to(worktree), modules, paths)
        for link in self._linked_programs():
            folder = private_folder(self._folder / "bin" / key_of(worktree))
            relink(folder / link.name, paths.moved(real(link)) or link)

    # The user's own environment.

    def _protect(self, worktree: Path) -> None:
        programs = (Path(f, name) for f in _path_of(self._env) for name in ("python3", "python"))
        behind = (python.importable_site_dirs(p, self._home) for p in programs if os.path.isfile(p))
        venvs = filter(None, (*self._venvs().values(), self._active_venv()))
        sites = {real(site) for each in (*behind, *map(python.sites_of, venvs)) for site in each}
        modules = node.global_modules(self._env, self._home)
        with self._guarding:
            self._guard.protect(
                worktree, sorted(sites), [*modules, *node.module_folders(self._workspace)]
            )

    def _repair(self, last: bool) -> list[str]:
        with self._guarding:
            repaired = self._guard.repair()
            if last:
                remove_folder(self._folder)
            return repaired

    def _not_installed(self, paths: Sequence[str]) -> list[str]:
        workspace = self._workspace
        first = self._first_python({**self._env, **self._variables(workspace)})
        sites = python.importable_site_dirs(first, self._home) if first else []
        sites += [site for venv in self._venvs().values() for site in python.sites_of(venv)]
        found = (each for site in reversed(sites) for each in python.distributions(site))
        versions = {name: version for name, version, _ in found}
        present = (path for path in paths if os.path.isfile(workspace / path))
        return [path for path in present if not manifests.is_installed(workspace / path, versions)]


def _python_remedy(word: str, editable_link: Path, worktree: Path | None) -> str:
    if word.startswith("/"):
        return f"To run Tasks side by side, write it as `{Path(word).name}`"
    if worktree and editable_link.is_relative_to(worktree):
        return (
            "To run Tasks side by side, let git ignore the virtual environment, and do not link "
            "to it in `worktree.setup`: linx copies it"
        )
    return _OWN_VENV


def _path_of(env: Mapping[str, str]) -> list[str]:
    return list(filter(None, env.get("PATH", "").split(os.pathsep)))


def joined(*commands: str) -> str:
    return " && ".join(dict.fromkeys(filter(None, commands)))


def _words(command: str) -> list[str]:
    """Return a command's words, and the values of those that are like `NAME=one:two`."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    return [part for word in words for part in re.split("[=:]", word) if part and "\0" not in part]
