"""Manifests and lockfiles: whether what they ask for is installed, and how to install it.

Only files are read. The commands are proposed as the set-up of a project that names none.
"""

import ast
import configparser
import json
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from linx.adapters.dependencies.node import subfolders
from linx.adapters.dependencies.paths import PathMap, real, text_of
from linx.adapters.dependencies.python import (
    distributions,
    editable_links,
    is_venv,
    normalized,
    sites_of,
    source_of,
)
from linx.domain.delivery.tree import is_lockfile, is_requirements

# The version of each installed Python distribution, by its normalized name.
Versions = Mapping[str, str]

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*($|[<>=!~(@].*)")
# What each installer writes last.
_INSTALL_MARKS = {
    "pnpm-lock.yaml": ("node_modules/.modules.yaml",),
    "yarn.lock": ("node_modules/.yarn-integrity", ".yarn/install-state.gz"),
}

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


def is_installed(file: Path, python: Versions) -> bool:
    """Return whether a file's dependencies are there.

    If that cannot be told, a lockfile's are taken to be missing, and a manifest's to be there.
    """
    try:
        return _is_installed(file, python)
    except (ValueError, TypeError, AttributeError, KeyError, SyntaxError, configparser.Error):
        return not is_lockfile(file.name)  # The file is not as its installer would have it.


def _is_installed(file: Path, python: Versions) -> bool:
    match file.name:
        case "package.json":
            return all(_module_version(file.parent, name) for name in _npm_dependencies(file))
        case "package-lock.json" | "npm-shrinkwrap.json":
            return _npm_lock_is_installed(file)
        case "pnpm-lock.yaml" | "yarn.lock":
            marks = (file.parent / mark for mark in _INSTALL_MARKS[file.name])
            return any(m.exists() and m.stat().st_mtime >= file.stat().st_mtime for m in marks)
        case "pyproject.toml":
            return _pyproject_is_installed(file, python)
        case "setup.cfg":
            settings = configparser.ConfigParser(interpolation=None)
            settings.read_string(text_of(file))
            listed = settings.get("options", "install_requires", fallback="")
            return _has_all(listed.splitlines(), python)
        case "setup.py":
            keywords = (n for n in ast.walk(ast.parse(text_of(file))) if isinstance(n, ast.keyword))
            lists = (ast.literal_eval(k.value) for k in keywords if k.arg == "install_requires")
            return all(_has_all(each, python) for each in lists)
        case "uv.lock" | "poetry.lock" | "pdm.lock":
            return _python_lock_is_installed(file, python)
        case _ if is_requirements(f"{file.parent.name}/{file.name}"):
            return _has_all(text_of(file).splitlines(), python)
    return not is_lockfile(file.name)


def _npm_dependencies(package: Path) -> list[str]:
    try:
        data = json.loads(text_of(package))
        return [*data.get("dependencies", ()), *data.get("devDependencies", ())]
    except (ValueError, TypeError, AttributeError):
        return []  # npm says what is wrong with it.


def _module_version(folder: Path, name: str) -> str:
    """Return the version of the package that Node would find, `*` if it has none, or nothing."""
    for parent in (folder, *folder.parents):
        if text := text_of(parent / "node_modules" / name / "package.json"):
            return str(json.loads(text).get("version", "*"))
    return ""


def _npm_lock_is_installed(file: Path) -> bool:
    for path, entry in json.loads(file.read_bytes())["packages"].items():
        inside, found, name = path.rpartition("node_modules/")
        if found and not (entry.get("optional") or entry.get("devOptional")):
            version = _module_version(file.parent / inside, name)
            if not version or entry.get("version", version) != version:
                return False
    return os.path.isdir(file.parent / "node_modules")


def _pyproject_is_installed(file: Path, python: Versions) -> bool:
    data = tomllib.loads(text_of(file))
    poetry = data.get("tool", {}).get("poetry", {}).get("dependencies", {})
    needed = [name for name, terms in poetry.items() if name != "python" and type(terms) is str]
    needed += data.get("project", {}).get("dependencies", ())
    groups = (*_extras(data).values(), *data.get("dependency-groups", {}).values())
    needed += [each for group in groups if _is_in_use(group, python) for each in group]
    return _has_all(needed, python)


def _python_lock_is_installed(file: Path, python: Versions) -> bool:
    locked: dict[str, set[str]] = {}
    for package in tomllib.loads(file.read_text(encoding="utf-8"))["package"]:
        if "editable" not in package.get("source", ()) and "version" in package:
            locked.setdefault(normalized(package["name"]), set()).add(package["version"])
    # A lockfile has the packages of every platform and extra, so some are rightly missing.
    same = all(python[name] in versions for name, versions in locked.items() if name in python)
    return same and _pyproject_is_installed(file.with_name("pyproject.toml"), python)


def _extras_in_use(project: Path, python: Versions) -> list[str]:
    """Return the extras of a Python project that the user has installed, such as `test`."""
    try:
        extras = _extras(tomllib.loads(text_of(project / "pyproject.toml")))
        return [name for name, group in extras.items() if _is_in_use(group, python)]
    except (ValueError, TypeError, AttributeError):
        return []  # pip says what is wrong with it.


def _extras(pyproject: Mapping[str, Any]) -> Mapping[str, Any]:
    return dict(pyproject.get("project", {}).get("optional-dependencies", {}))


def _is_in_use(group: Iterable[object], python: Versions) -> bool:
    """Return whether the user works with a group of requirements: they have at least half."""
    names = [name for name, _ in _requirements(group)]
    return bool(names) and 2 * sum(name in python for name in names) >= len(names)


def _has_all(lines: Iterable[object], python: Versions) -> bool:
    return all(name in python and _fits(python[name], v) for name, v in _requirements(lines))


def _requirements(lines: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Yield each name with its version bounds, but for those that only some platforms need."""
    for line in lines:
        text = line.partition("#")[0] if isinstance(line, str) else ""
        if ";" not in text and (found := _REQUIREMENT.fullmatch(text.rstrip(" \\"))):
            yield normalized(found[1]), found[2]


def _fits(version: str, bounds: str) -> bool:
    """Return whether a version is within the bounds, by release numbers. Unknown fits any."""
    have = _release(version)
    for sign, text in re.findall(r"(==|~=|>=|<)\s*(\d[\d.]*)", bounds) if have else ():
        bound = _release(text)
        padded = (*have, 0, 0, 0)[: len(bound)]
        if not {"==": padded == bound, "<": padded < bound}.get(sign, padded >= bound):
            return False
    return True


def _release(version: str) -> tuple[int, ...]:
    found = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def node_commands(workspace: Path, has: HasProgram) -> Iterator[str]:
    """Yield the install of the project, and of each folder in it that the user has installed."""
    inner = (each for each in subfolders(workspace) if os.path.isdir(each / "node_modules"))
    for folder in (workspace, *inner):
        locked = (entry[1:] for entry in _NODE_INSTALLERS if os.path.isfile(folder / entry[0]))
        command, option = next(locked, ("", ""))
        if not command and folder == workspace and _npm_dependencies(folder / "package.json"):
            command = "npm install --no-package-lock"
        if command.startswith("yarn") and "__metadata:" in _head(folder / "yarn.lock"):
            command = "yarn install --immutable"
        program, _, rest = command.partition(" ")
        if program and has(program):
            elsewhere = f"{program} {option} {shlex.quote(folder.name)} {rest}"
            yield command if folder == workspace else elsewhere


def is_never_installed(workspace: Path) -> bool:
    """Return whether a Node project has a lockfile and no sign of an install."""
    locked = any(os.path.isfile(workspace / lockfile) for lockfile, _, _ in _NODE_INSTALLERS)
    return locked and not any((workspace / name).exists() for name in ("node_modules", ".pnp.cjs"))


def _head(file: Path) -> str:
    with file.open(errors="replace") as text:
        return text.read(1000)


def update_command(workspace: Path, venv: Path, name: str, has: HasProgram) -> str:
    """Return the command that brings a copy of `venv`, at the path `name`, up to the manifests.

    It removes nothing, so that the tools which the user added by hand stay.
    """
    if "/" not in name and (locked := _locked_install(workspace, has)):
        return locked
    arguments, interpreter = _pip_arguments(workspace, venv, name), f"{name}/bin/python"
    has_pip = any(package == "pip" for package, _, _ in _installed_in(venv))
    if arguments and not has_pip and has("uv"):
        return shlex.join(["uv", "pip", "install", "--python", interpreter, *arguments])
    return shlex.join([interpreter, "-m", "pip", "install", *arguments]) if arguments else ""


def rebuild_command(
    workspace: Path, venv: Path, name: str, has: HasProgram, words: Iterable[str]
) -> str:
    """Return the command that makes the like of `venv` on a machine that has no copy of it.

    Test tools are often in no manifest. So it also installs those that are among the checks'
    `words`, with their plugins.
    """
    if "/" not in name and (locked := _locked_install(workspace, has)):
        return locked
    # One that came from a folder or a URL is not what an index has under that name.
    indexed = {
        package
        for package, _, info in _installed_in(venv)
        if info.suffix == ".dist-info" and not os.path.exists(info / "direct_url.json")
    }
    named = indexed.intersection(normalized(Path(word).name) for word in words) - {"pip"}
    tools = sorted(p for p in indexed if any(f"{p}-".startswith(f"{tool}-") for tool in named))
    arguments = [*_pip_arguments(workspace, venv, name), *tools]
    create = shlex.join(["python3", "-m", "venv", name])
    install = shlex.join([f"{name}/bin/python", "-m", "pip", "install", *arguments])
    return f"{create} && {install}" if arguments else create


def _installed_in(venv: Path) -> list[tuple[str, str, Path]]:
    return [each for site in sites_of(venv) for each in distributions(site)]


def _pip_arguments(workspace: Path, venv: Path, name: str) -> list[str]:
    """Return the requirements files and the projects that the user has installed in `venv`."""
    found = _installed_in(venv)
    versions = {package: version for package, version, _ in found}
    beside = workspace / Path(name).parent
    arguments = [
        word
        for file in _requirement_files(beside if beside.is_dir() else workspace)
        if file.name == "requirements.txt" or _is_in_use(text_of(file).splitlines(), versions)
        for word in ("-r", str(file.relative_to(workspace)))
    ]
    relative = PathMap({workspace: Path(".")})
    sources = (source_of(info) for _, _, info in found)
    projects = [inside for source in sources if source and (inside := relative.moved(source))]
    if not projects and any(editable_links(site, relative) for site in sites_of(venv)):
        projects = [Path(".")]
    for project in dict.fromkeys(filter(None, (_project_of(workspace, p) for p in projects))):
        extras = ",".join(_extras_in_use(workspace / project, versions))
        path = "." if project == Path(".") else f"./{project}"
        arguments += ["-e", f"{path}[{extras}]" if extras else path]
    return arguments


def create_command(workspace: Path, interpreter: Path | None, has: HasProgram) -> str:
    """Return the command that makes a virtual environment, where the user has none to copy."""
    if locked := _locked_install(workspace, has):
        return locked
    # In a virtual environment, the new one would not see the packages that the user works with.
    if interpreter is None or is_venv(real(interpreter.parent.parent)):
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
