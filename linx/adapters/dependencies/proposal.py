"""The set-up command for a project that names none, from its lockfiles and manifests."""

import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from linx.adapters.dependencies import python
from linx.adapters.dependencies.dependencies import extras_in_use, is_in_use, npm_dependencies
from linx.adapters.dependencies.node import subfolders
from linx.adapters.dependencies.paths import PathMap, real, text_of

# Says whether a program is on the user's PATH.
HasProgram = Callable[[str], bool]

# A lockfile, its installer, and that one's option for another folder.
_NODE_INSTALLERS = (
    ("package-lock.json", "npm ci", "--prefix"),
    ("npm-shrinkwrap.json", "npm ci", "--prefix"),
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "--dir"),
    ("yarn.lock", "yarn install --frozen-lockfile", "--cwd"),
    ("bun.lock", "bun install --frozen-lockfile", "--cwd"),
    ("bun.lockb", "bun install --frozen-lockfile", "--cwd"),
)


def node_commands(workspace: Path, has: HasProgram) -> Iterator[str]:
    """Yield the install of the project, and of each folder in it that the user has installed."""
    inner = (each for each in subfolders(workspace) if os.path.isdir(each / "node_modules"))
    for folder in (workspace, *inner):
        locked = (entry[1:] for entry in _NODE_INSTALLERS if os.path.isfile(folder / entry[0]))
        command, option = next(locked, ("", ""))
        if not command and folder == workspace and npm_dependencies(folder / "package.json"):
            command = "npm install --no-package-lock"
        if command.startswith("yarn") and "__metadata:" in _head(folder / "yarn.lock"):
            command = "yarn install --immutable"
        program, _, rest = command.partition(" ")
        if program and has(program):
            elsewhere = f"{program} {option} {shlex.quote(folder.name)} {rest}"
            yield command if folder == workspace else elsewhere


def _head(file: Path) -> str:
    with file.open(errors="replace") as text:
        return text.read(1000)


def update_command(workspace: Path, venv: Path, name: str, has: HasProgram) -> str:
    """Return the command that brings a copy of `venv`, at the path `name`, up to the manifests.

    It removes nothing, so that the tools which the user added by hand stay.
    """
    if "/" not in name and (locked := _locked_install(workspace, has)):
        return locked
    found = [each for site in python.sites_of(venv) for each in python.distributions(site)]
    versions = {package: version for package, version, _ in found}
    beside = workspace / Path(name).parent
    arguments = [
        word
        for file in _requirement_files(beside if beside.is_dir() else workspace)
        if file.name == "requirements.txt" or is_in_use(text_of(file).splitlines(), versions)
        for word in ("-r", str(file.relative_to(workspace)))
    ]
    relative = PathMap({workspace: Path(".")})
    sources = (python.source_of(info) for _, _, info in found)
    projects = [inside for source in sources if source and (inside := relative.moved(source))]
    if not projects and any(python.pointers(site, relative) for site in python.sites_of(venv)):
        projects = [Path(".")]
    for project in dict.fromkeys(filter(None, (_project_of(workspace, p) for p in projects))):
        extras = ",".join(extras_in_use(workspace / project, versions))
        path = "." if project == Path(".") else f"./{project}"
        arguments += ["-e", f"{path}[{extras}]" if extras else path]
    interpreter = f"{name}/bin/python"
    if arguments and "pip" not in versions and has("uv"):
        return shlex.join(["uv", "pip", "install", "--python", interpreter, *arguments])
    return shlex.join([interpreter, "-m", "pip", "install", *arguments]) if arguments else ""


def create_command(workspace: Path, interpreter: Path | None, has: HasProgram) -> str:
    """Return the command that makes a virtual environment, where the user has none to copy."""
    if locked := _locked_install(workspace, has):
        return locked
    # In a virtual environment, the new one would not see the packages that the user works with.
    if interpreter is None or python.is_venv(real(interpreter.parent.parent)):
        return ""
    names = [str(file.relative_to(workspace)) for file in _requirement_files(workspace)]
    wanted = [name for name in names if "doc" not in name]
    arguments = shlex.join(word for name in wanted for word in ("-r", name))
    create = f"{interpreter.name} -m venv --system-site-packages .venv"
    return arguments and f"{create} && .venv/bin/python -m pip install {arguments}"


def _locked_install(workspace: Path, has: HasProgram) -> str:
    if os.path.isfile(workspace / "uv.lock") and has("uv"):
        return "uv sync --locked --inexact"
    return "poetry install" if os.path.isfile(workspace / "poetry.lock") and has("poetry") else ""


def _requirement_files(folder: Path) -> list[Path]:
    return sorted((*folder.glob("*requirements*.txt"), *folder.glob("requirements/*.txt")))


def _project_of(workspace: Path, path: Path) -> Path | None:
    """Return the folder at or above this one that pip can install. An egg-link names `src`."""
    folders = (path, *path.parents) if os.path.isdir(workspace / path) else ()
    names = ("pyproject.toml", "setup.py")
    return next((f for f in folders if any(os.path.isfile(workspace / f / n) for n in names)), None)
