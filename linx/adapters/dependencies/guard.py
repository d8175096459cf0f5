"""Puts back the parts of the user's environment that a worker pointed at its worktree.

A worktree's own environment comes first on PATH, so that takes a command such as
`/the/users/.venv/bin/pip install -e .` or `npm link`. The notes are on disk, to outlast a kill.
"""

import base64
import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from linx.adapters.dependencies import node, python
from linx.adapters.dependencies.paths import PathMap, links_in, real, relink, text_of
from linx.adapters.system.files import private_folder, write_atomically
from linx.domain.delivery.tree import TreeError


@attrs.define
class _GuardState:
    """The worktrees of a run, and what led to the user's folder before it."""

    worktrees: list[str] = attrs.field(factory=list)
    # By folder of Python packages: the mode and the content, in base 64, of each file.
    files: dict[str, dict[str, tuple[int, str]]] = attrs.field(factory=dict)
    # By folder of Python or Node packages: where each link led.
    links: dict[str, dict[str, str]] = attrs.field(factory=dict)


class EnvironmentGuard:
    """Guards the environment of one workspace, with its notes in `file`."""

    def __init__(self, workspace: Path, file: Path) -> None:
        self._workspace, self._file = workspace, file

    @property
    def worktrees(self) -> list[Path]:
        """The worktrees of this run, or of one that was killed."""
        return [Path(path) for path in self._read().worktrees]

    def protect(self, worktree: Path, sites: Sequence[Path], modules: Sequence[Path]) -> None:
        """Add a worktree to the notes. With the first, note how these folders of packages are."""
        notes, project = self._read(), PathMap.for_lookup([self._workspace])
        if str(worktree) in notes.worktrees:
            return
        if not notes.worktrees:
            for site in sites:
                installed = (f for info in _installs(site, project) for f in python.files_of(info))
                files = (*python.editable_links(site, project), *installed)
                notes.files[str(site)] = {
                    str(file): (file.stat().st_mode, base64.b64encode(file.read_bytes()).decode())
                    for file in files
                    if file.is_file() and not file.is_symlink() and file.suffix != ".pyc"
                }
            for folder in (*sites, *modules):
                links = node.package_links(folder)
                notes.links[str(folder)] = {str(link): os.readlink(link) for link in links}
        notes.worktrees.append(str(worktree))
        private_folder(self._file.parent)
        write_atomically(self._file, json.dumps(attrs.asdict(notes)))

    def repair(self) -> list[str]:
        """Put back what leads to a worktree, and return the path of each such install or link."""
        notes, repaired = self._read(), list[Path]()
        worktrees = PathMap.for_lookup(map(Path, notes.worktrees))
        project = PathMap.for_lookup([self._workspace])
        for site, saved in notes.files.items():
            repaired += _repair_site(Path(site), saved, worktrees, project)
        for folder, links in notes.links.items():
            repaired += _repair_links(Path(folder), links, worktrees)
        return [str(path) for path in repaired]

    def _read(self) -> _GuardState:
        try:
            return _GuardState(**json.loads(self._file.read_bytes()))
        except FileNotFoundError:
            return _GuardState()
        except (ValueError, TypeError) as error:
            raise TreeError(
                f"{self._file} is damaged, so linx cannot tell whether an earlier run left your "
                "environment pointing at a worktree. Install your project again, and delete it."
            ) from error


def _installs(site: Path, source: PathMap) -> Iterator[Path]:
    """Yield the metadata of the distributions that were installed from those folders."""
    for _, _, info in python.distributions(site):
        if source.moved(python.source_of(info) or ""):
            yield info


def _repair_site(
    site: Path, saved: dict[str, tuple[int, str]], worktrees: PathMap, project: PathMap
) -> list[Path]:
    """Remove what was installed from a worktree, and write back what was there for the project.

    It is also written back if it is gone, as an installer first removes what it will replace.
    """
    installs = list(_installs(site, worktrees))
    link_files = [each for each in python.editable_links(site, worktrees) if not each.is_symlink()]
    lost = [Path(name) for name in saved if not os.path.lexists(name)] if site.is_dir() else []
    if lost and (python.editable_links(site, project) or any(_installs(site, project))):
        lost = []  # The user has installed the project anew.
    if not (installs or link_files or lost):
        return []
    for info in installs:
        _uninstall(info)
    for link_file in filter(Path.exists, link_files):
        # easy-install.pth has a line for each project.
        lines = text_of(link_file).splitlines(keepends=True) if link_file.suffix == ".pth" else []
        if others := "".join(line for line in lines if not worktrees.is_named_in(line)):
            link_file.write_bytes(os.fsencode(others))
        else:
            link_file.unlink()
    for name, (mode, content) in saved.items():
        (file := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_bytes(base64.b64decode(content))
        file.chmod(mode)
    return installs or link_files or lost[:1]


def _uninstall(info: Path) -> None:
    # Its list of files is the worker's word, so it counts only inside the environment.
    prefix = info.parents[3]
    files = [file for file in python.files_of(info) if file.is_relative_to(prefix)]
    for file in files:
        file.unlink(missing_ok=True)
    # An empty folder would still be imported, as a namespace package.
    folders = {folder for file in files for folder in file.parents if info.parent in folder.parents}
    for folder in sorted(folders, reverse=True):
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with contextlib.suppress(OSError):
            folder.rmdir()
    if info.is_dir():
        shutil.rmtree(info)


def _repair_links(folder: Path, saved: dict[str, str], worktrees: PathMap) -> list[Path]:
    strays = [link for link in node.package_links(folder) if worktrees.moved(real(link))]
    # A global package's programs are links through its own link, from the prefix's `bin`.
    is_global = strays and folder.match("lib/node_modules")
    programs = links_in(folder.parents[1] / "bin") if is_global else []
    programs = [program for program in programs if worktrees.moved(real(program))]
    for link in strays:
        if target := saved.get(str(link)):
            relink(link, target)
        else:
            link.unlink()
    for program in programs:
        if not program.exists():
            program.unlink()
    return strays
