"""The folders that workers get, kept for one Task after another.

Each has a git directory of its own, which reads the user's objects and settings. `git worktree add`
would share theirs, and so their filters: those would make a snapshot's bytes look changed, or fail
for want of a key. It would also let a worker's stash or branch into the user's repository.
"""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from linx.adapters.git.git import locked
from linx.adapters.git.index import Index
from linx.adapters.git.landing import land
from linx.adapters.git.objects import RAW_ATTRIBUTES, Objects
from linx.adapters.system.files import private_folder, remove_folder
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
    own_dir = index.file.with_name("git")
    if not (index.root / ".git").is_file():
        _create(objects, index, own_dir, snapshot)
    if copy:
        # Before the reset, which takes back whatever of it is not ignored after all.
        _copy(repo.root / repo.prefix, index.root / repo.prefix, copy)
    if (present := index.snapshot(look=not untouched)) != snapshot:
        try:
            land(objects, index, present, snapshot)  # Unlike git, it visits only what differs.
        except EditedMeanwhile:
            index.overwrite(snapshot)
    if not untouched:
        index.forget_walk()
    (index.root / repo.prefix).mkdir(parents=True, exist_ok=True)
    # The worker's own `git status` and `git diff` then show its work and nothing else.
    start = objects.commit(snapshot, "Files at the start of the Task", repo.git.resolve("HEAD"))
    (own_dir / "HEAD").write_text(start + "\n")
    shutil.copy2(index.file, own_dir / "index")


def _create(objects: Objects, index: Index, own_dir: Path, snapshot: Snapshot) -> None:
    repo = objects.repo
    settings = re.sub(r'["\\]', r"\\\g<0>", str(repo.common_dir / "config"))
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    files: dict[str, str | bytes] = {
        "config": (
            f"[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {repo.hash_name}\n"
            f'[include]\npath = "{settings}"\n'
            "[core]\nbare = false\nsparseCheckout = false\nfsmonitor = false\n[gc]\nauto = 0\n"
        ),
        "info/attributes": RAW_ATTRIBUTES,
        "objects/info/alternates": f"{objects.folder / 'objects'}\n",
        "packed-refs": repo.git.run("for-each-ref", "--format=%(objectname) %(refname)", *kinds),
    }
    for folder in (own_dir, index.root):
        remove_folder(folder)
    private_folder(own_dir / "refs")
    for name, content in files.items():
        private_folder((own_dir / name).parent)
        (own_dir / name).write_bytes(os.fsencode(content))
    (own_dir / "info/exclude").symlink_to(repo.common_dir / "info/exclude")
    if (repo.common_dir / "shallow").exists():
        shutil.copy(repo.common_dir / "shallow", own_dir)
    index.root.mkdir(parents=True)
    index.overwrite(snapshot)
    (index.root / ".git").write_bytes(os.fsencode(f"gitdir: {own_dir}\n"))


def remove_all(objects: Objects, pool: Path) -> None:
    """Remove the pool's worktrees, and the records that git has of an older linx's.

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
