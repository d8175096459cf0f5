"""A worktree's dependencies in the sandbox, which shows the worktree at the project's own path.

Every path that an install wrote is still right there, so a plain copy will do. This code runs
unconfined on folders that a worker has had, so it follows no link in them.
"""

import glob
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from linx.adapters.dependencies import manifests, node, python
from linx.adapters.dependencies.local import LocalDependencies, joined
from linx.adapters.dependencies.paths import PathMap, entries, real
from linx.adapters.system.files import FIND_ENV, key_of, private_folder, remove
from linx.domain.delivery.policy import WorktreeSetup
from linx.domain.delivery.tree import TreeError
from linx.ports.dependencies import WorktreeSurvey

# How many folders down a package of the project may lie.
_DEPTH = 3
# What other installers leave in a project, by the file that shows that they are in use.
_INSTALLED_BESIDE = {
    "composer.json": ("vendor",),
    "Gemfile": ("vendor/bundle", ".bundle"),
    "mix.exs": ("deps",),
    "pyproject.toml": ("__pypackages__", ".pixi"),
    "yarn.lock": (".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz", ".pnp.cjs"),
}
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "requirements.txt", "uv.lock", "poetry.lock")
_NODE_MANIFESTS = ("package.json", "package-lock.json", "npm-shrinkwrap.json")
# Running the code writes these, and that changes no dependency.
_CACHES = ("__pycache__", ".cache", ".vite", ".vite-temp", ".vitest")


class CopiedDependencies(LocalDependencies):
    """`InstalledDependencies` for confined workers, who cannot reach the user's own."""

    def _survey(self, setup: WorktreeSetup, commands: Sequence[str]) -> WorktreeSurvey:
        workspace, survey = self._workspace, super()._survey(setup, ())
        found = (glob.escape(str(path.relative_to(workspace))) for path in _installed_in(workspace))
        setup = attrs.evolve(survey.setup, copy=tuple(dict.fromkeys((*survey.setup.copy, *found))))
        updates, create, installs = self._install_commands()
        after_copy = setup.command
        if setup.command == joined(*updates, create, *installs):
            # As after a night that added a dependency, the user's own folder may be behind.
            after_copy = joined(
                *(updates if self._lacks(_PYTHON_MANIFESTS) else ()),
                create,
                *(installs if self._lacks(_NODE_MANIFESTS) else ()),
            )
        return WorktreeSurvey(setup=setup, copied_here=setup.copy, after_copy=after_copy)

    def _lacks(self, names: Sequence[str]) -> bool:
        """Return whether the user's folder lacks something that a manifest of these names has."""
        workspace = self._workspace
        installed = (
            each
            for each in node.subfolders(workspace)
            if python.venvs_in(each) or (each / "node_modules").is_dir()
        )
        files = (folder / name for folder in (workspace, *installed) for name in names)
        if self._not_installed([str(file.relative_to(workspace)) for file in files]):
            return True
        return names == _NODE_MANIFESTS and manifests.is_never_installed(workspace)

    def _problems(
        self, folder: Path, commands: Sequence[str], *, python_too: bool = True
    ) -> Iterator[str]:
        """Yield nothing: whatever leads to the user's folder leads to the worktree."""
        return iter(())

    def _protect(self, worktree: Path) -> None:
        """Do nothing, as the user's environment is read-only or hidden."""

    def _variables(self, folder: Path) -> dict[str, str]:
        as_seen = PathMap({folder: self._workspace})

        def moved(value: str) -> str:
            parts = (str(as_seen.moved(part) or part) for part in value.split(os.pathsep))
            return os.pathsep.join(dict.fromkeys(parts))

        return {name: moved(value) for name, value in super()._variables(folder).items()}

    def _copy_into(self, worktree: Path, setup: WorktreeSetup) -> None:
        workspace = self._workspace
        sources = {path.relative_to(workspace): path for path in _matches(workspace, setup.copy)}
        venvs = {
            name: venv
            for name, venv in self._venvs().items()
            if {name, str(venv)}.intersection(setup.copy)
        }
        # A virtual environment from elsewhere gets a new path, so only that one is rewritten.
        moved = PathMap({venv: workspace / name for name, venv in venvs.items()})
        for name, source in (sources | {Path(name): venv for name, venv in venvs.items()}).items():
            target, is_moved = worktree / name, source != real(workspace) / name
            stamp = private_folder(self._folder / "copied") / key_of(target)
            if real(target.parent) != real(worktree) / name.parent:
                continue  # The Task has put a link on the way.
            if os.path.lexists(target) and not (stamp.exists() and _differs(source, target, stamp)):
                continue  # It is part of the snapshot, or is as it was copied.
            _replace(target, source, moved if is_moved and str(name) in venvs else None)
            stamp.touch()


def _installed_in(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    """Yield what installers have put in a project and its packages, but for the usual venvs."""
    inner = entries(folder, lambda entry: entry.is_dir())
    found = [each for each in inner if _holds_dependencies(each, is_deep=depth < _DEPTH - 1)]
    for manifest, names in _INSTALLED_BESIDE.items():
        if (folder / manifest).is_file():
            found += [folder / name for name in names if (folder / name).exists()]
    yield from found
    for each in node.subfolders(folder) if depth else ():
        if each not in found and not python.is_venv(each):
            yield from _installed_in(each, depth - 1)


def _holds_dependencies(folder: Path, *, is_deep: bool) -> bool:
    if folder.name == "node_modules" or folder.suffix == ".egg-info":
        return True
    return os.path.isdir(folder / "conda-meta") or (is_deep and python.is_venv(folder))


def _matches(workspace: Path, patterns: Sequence[str]) -> Iterator[Path]:
    """Yield what the globs name. A repo's file has them, so none may lead out through a link."""
    for pattern in patterns:
        parts = Path(pattern).parts
        if Path(pattern).is_absolute() and python.is_venv(Path(pattern)):
            continue
        if not parts or Path(pattern).is_absolute() or ".." in parts:
            raise TreeError(f"Cannot copy {pattern!r} into a worktree. Name files inside the repo.")
        for path in workspace.glob(str(Path(pattern))):
            name = path.relative_to(workspace)
            is_direct = real(path.parent) == real(workspace) / name.parent
            if is_direct and name.parts and ".git" not in name.parts:
                yield path


def _differs(source: Path, copy: Path, stamp: Path) -> bool:
    """Return whether a copy has changed since the stamp, by times that no program can set back."""
    caches = [word for name in _CACHES for word in ("-o", "-name", name)][1:]
    tests = ("(", *caches, ")", "-prune", "-o", "-cnewer", str(stamp), "-print0")
    done = subprocess.run(["find", copy, *tests], env=FIND_ENV, capture_output=True, check=False)
    if done.returncode:
        return True

    def names(folder: Path) -> set[str]:
        return {each.name for each in entries(folder)}.difference(_CACHES)

    # A folder's time also moves when a cache is made in it.
    return any(
        path.is_symlink() or not path.is_dir() or names(path) != names(original)
        for path in map(Path, os.fsdecode(done.stdout).split("\0")[:-1])
        for original in [source / path.relative_to(copy)]
    )


def _replace(target: Path, source: Path, moved: PathMap | None) -> None:
    remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if moved:
        python.copy_venv(source, target, moved)
        return
    command = ["cp", "--archive", "--no-preserve=ownership", "--reflink=auto"]
    done = subprocess.run([*command, source, target], capture_output=True, check=False)
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise TreeError(f"Cannot copy {source} for a worker: {cause}. Fix that, and run again.")
