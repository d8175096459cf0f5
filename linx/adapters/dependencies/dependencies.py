"""Whether what a manifest or a lockfile asks for is installed, as far as files can tell."""

import ast
import configparser
import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from linx.adapters.dependencies.paths import text_of
from linx.adapters.dependencies.python import normalized
from linx.domain.delivery.manifests import is_lockfile, is_requirements

# The version of each installed Python distribution, by its normalized name.
Versions = Mapping[str, str]

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*($|[<>=!~(@].*)")
# What each installer writes last.
_INSTALL_MARKS = {
    "pnpm-lock.yaml": ("node_modules/.modules.yaml",),
    "yarn.lock": ("node_modules/.yarn-integrity", ".yarn/install-state.gz"),
}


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
            return all(_module_version(file.parent, name) for name in npm_dependencies(file))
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
            return has_all(listed.splitlines(), python)
        case "setup.py":
            keywords = (n for n in ast.walk(ast.parse(text_of(file))) if isinstance(n, ast.keyword))
            lists = (ast.literal_eval(k.value) for k in keywords if k.arg == "install_requires")
            return all(has_all(each, python) for each in lists)
        case "uv.lock" | "poetry.lock" | "pdm.lock":
            return _python_lock_is_installed(file, python)
        case _ if is_requirements(f"{file.parent.name}/{file.name}"):
            return has_all(text_of(file).splitlines(), python)
    return not is_lockfile(file.name)


def npm_dependencies(package: Path) -> list[str]:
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
    needed += [each for group in groups if is_in_use(group, python) for each in group]
    return has_all(needed, python)


def _python_lock_is_installed(file: Path, python: Versions) -> bool:
    locked: dict[str, set[str]] = {}
    for package in tomllib.loads(file.read_text(encoding="utf-8"))["package"]:
        if "editable" not in package.get("source", ()) and "version" in package:
            locked.setdefault(normalized(package["name"]), set()).add(package["version"])
    # A lockfile has the packages of every platform and extra, so some are rightly missing.
    same = all(python[name] in versions for name, versions in locked.items() if name in python)
    return same and _pyproject_is_installed(file.with_name("pyproject.toml"), python)


def extras_in_use(project: Path, python: Versions) -> list[str]:
    """Return the extras of a Python project that the user has installed, such as `test`."""
    try:
        extras = _extras(tomllib.loads(text_of(project / "pyproject.toml")))
        return [name for name, group in extras.items() if is_in_use(group, python)]
    except (ValueError, TypeError, AttributeError):
        return []  # pip says what is wrong with it.


def _extras(pyproject: Mapping[str, Any]) -> Mapping[str, Any]:
    return dict(pyproject.get("project", {}).get("optional-dependencies", {}))


def is_in_use(group: Iterable[object], python: Versions) -> bool:
    """Return whether the user works with a group of requirements: they have at least half."""
    names = [name for name, _ in _requirements(group)]
    return bool(names) and 2 * sum(name in python for name in names) >= len(names)


def has_all(lines: Iterable[object], python: Versions) -> bool:
    return all(name in python and _fits(python[name], v) for name, v in _requirements(lines))


def _requirements(lines: Iterable[object]) -> Iterator[tuple[str, str]]:
    """Yield each name with its version bounds, but for those that only some platforms need."""
    for line in lines:
        text = line.partition("#")[0] if isinstance(line, str) else ""
        if ";" not in text and (found := _REQUIREMENT.fullmatch(text.rstrip(" \\"))):
            yield normalized(found[1]), found[2]


def _fits(version: str, bounds: str) -> bool:
    """Compare by release numbers alone. An install with no version on record fits any."""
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
