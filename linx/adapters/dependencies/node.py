"""The links in a `node_modules`: the packages of a workspace, and what `npm link` made."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from linx._util.paths import SKIPPED_FOLDERS
from linx.adapters.dependencies.paths import PathMap, entries, links_in, real, relink, text_of


def module_folders(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Yield a project's `node_modules`, and those of its packages."""
    if os.path.isdir(folder / "node_modules"):
        yield folder / "node_modules"
    for inner in subfolders(folder) if depth else ():
        yield from module_folders(inner, depth - 1)


def subfolders(folder: Path) -> list[Path]:
    """Return the folders in this one that may hold a part of the project."""
    inner = entries(folder, lambda entry: entry.is_dir(follow_symlinks=False))
    return [each for each in inner if each.name[0] != "." and each.name not in SKIPPED_FOLDERS]


def package_links(modules: Path) -> list[Path]:
    """Return the packages and programs in a `node_modules` that are links."""
    inner = (each for each in entries(modules) if each.name[0] == "@" or each.name == ".bin")
    return [link for folder in (modules, *inner) for link in links_in(folder)]


def global_modules(env: Mapping[str, str], home: Path) -> list[Path]:
    """Return the folders in which `npm link` and `npm install -g` may put a package."""
    configured = re.findall(r"^prefix\s*=\s*(.*\S)", text_of(home / ".npmrc"), re.MULTILINE)
    named = [value for name, value in env.items() if name.lower() == "npm_config_prefix"]
    spelled = (re.sub(r"^(~|\$\{HOME\})", lambda _: str(home), p) for p in (*named, *configured))
    prefixes = [Path(prefix) for prefix in spelled]
    if node := shutil.which("node", path=env.get("PATH", "")):
        prefixes += [Path(node).parent.parent, real(Path(node)).parent.parent]
    return list(dict.fromkeys(prefix / "lib" / "node_modules" for prefix in prefixes))


def relink_copy(original: Path, copy: Path, paths: PathMap) -> None:
    """Make the links in a copied `node_modules` lead where the original's do, once moved."""
    for link in package_links(copy):
        source = original / link.relative_to(copy)
        if source.is_symlink() and os.readlink(source) == os.readlink(link):
            target = paths.moved(real(source)) or real(source)
            if real(link) != real(target):
                relink(link, target)
