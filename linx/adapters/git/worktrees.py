"""The folders that workers get: git worktrees, kept for one Task after another."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from linx.adapters.git.git import locked, remove_folder
from linx.adapters.git.index import Index
from linx.adapters.git.landing import land
from linx.adapters.git.objects import Objects
from linx.adapters.system.files import private_folder
from linx.domain.delivery.tree import EditedMeanwhile, Snapshot, TreeError


def new_index(objects: Objects, pool: Path, hidden: Sequence[str]) -> Index:
    """Reserve a worktree. It is named like the user's folder, as some tools go by that name."""
    with locked(pool):
        place = private_folder(pool / str(len(os.listdir(pool))))
    return Index(objects, place / "files" / objects.repo.root.name, place, hidden)


def fill(
    objects: Objects, index: Index, snapshot: Snapshot, copy: Sequence[str], untouched: bool
) -> None:
    """Make a worktree's files equal to a snapshot, creating the worktree on first use."""
    repo = objects.repo
    if not (index.root / ".git").is_file():
        _add(objects, index, snapshot)
    if copy:
        # Before the reset, which takes back whatever of it is not ignored after all.
        _copy(repo.root / repo.prefix, index.root / repo.prefix, copy)
    if (present := index.snapshot(look=not untouched)) != snapshot:
        try:
            land(objects, index, present, snapshot)  # Unlike git, it visits only what differs.
        except EditedMeanwhile:
            index.overwrite(snapshot)
    index.forget_walk()
    (index.root / repo.prefix).mkdir(parents=True, exist_ok=True)
    # The worker's own `git status` and `git diff` then show its work and nothing else.
    own_dir = index.root / os.fsdecode((index.root / ".git").read_bytes()[len("gitdir: ") : -1])
    (own_dir / "HEAD").write_text(_start_commit(objects, snapshot) + "\n")
    shutil.copy2(index.file, own_dir / "index")


def _add(objects: Objects, index: Index, snapshot: Snapshot) -> None:
    options = ("--quiet", "--force", "--detach", "--no-checkout")
    start = _start_commit(objects, snapshot)
    with locked(index.file.parents[1]):
        remove_folder(index.root)
        objects.repo.git.run("worktree", "add", *options, str(index.root), start)
    index.overwrite(snapshot)


def _start_commit(objects: Objects, snapshot: Snapshot) -> str:
    head = objects.repo.git.resolve("HEAD")
    commit = objects.commit(snapshot, "Files at the start of the Task", head)
    objects.publish()
    return commit


def remove_all(objects: Objects, pool: Path) -> None:
    """Remove the pool's worktrees, and git's records of them.

    Not `git worktree prune`, which would forget the user's own on an unplugged disk.
    """
    for record in (objects.repo.common_dir / "worktrees").glob("*/gitdir"):
        place = record.parent / os.fsdecode(record.read_bytes()).removesuffix("\n")
        if place.resolve().is_relative_to(pool):
            remove_folder(record.parent)
    remove_folder(pool)


def _copy(workspace: Path, worktree: Path, patterns: Sequence[str]) -> None:
    """Copy the ignored files that the patterns name into a worktree.

    Files are copied for each Task, and folders, which may be large, only once.
    """
    for pattern in patterns:
        parts = Path(pattern).parts
        if not parts or Path(pattern).is_absolute() or ".." in parts:
            raise TreeError(f"Cannot copy {pattern!r} into a worktree. Name files inside the repo.")
        for source in workspace.glob(str(Path(pattern))):
            relative = source.relative_to(workspace)
            if ".git" in relative.parts:
                continue
            (target := worktree / relative).parent.mkdir(parents=True, exist_ok=True)
            if source.is_file():
                target.unlink(missing_ok=True)
                shutil.copy2(source, target)
            elif source.is_dir() and not os.path.lexists(target):
                shutil.copytree(source, target, symlinks=True)
