"""Writing a change into a folder, one whole file at a time."""

import contextlib
import hashlib
import os
import stat
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from linx.adapters.git.index import TEMP_FILE_NAME, Index
from linx.adapters.git.objects import EXECUTABLE, LINK, Difference, Objects, Version
from linx.adapters.system.files import replace_content
from linx.domain.delivery.tree import ConcurrentEdit, Snapshot, TreeError

# Whether it is a link, and its blob. The mode is left out: a `chmod` is kept, not refused.
_Content = tuple[bool, str] | None


def land(objects: Objects, index: Index, before: Snapshot, after: Snapshot) -> None:
    """Change the files that differ between two snapshots, or raise ConcurrentEdit first."""
    root, repo = index.root, objects.repo
    differences = objects.differences(before, after)
    deleted = {d.path for d in differences if not d.new.exists}
    written = [d for d in differences if d.new.exists]
    with index.locked():
        present = {d.path: content_at(root, d.path, repo.hash_name) for d in differences}
        edited = {
            d.path for d in differences if present[d.path] not in map(content_of, (d.old, d.new))
        }
        edited.update(path for d in written for path in in_the_way(root, d.path, deleted))
        if edited:
            raise ConcurrentEdit(tuple(sorted(p.removeprefix(repo.prefix) for p in edited)))

        unlinked = _links_to_break(index, differences)

        def apply(some: list[Difference], spared: set[str]) -> None:
            for d in some:
                if not d.new.exists and present[d.path] and d.path not in spared:
                    _delete(root / d.path, root / repo.prefix)
            write_files(objects, root, [d for d in some if d.new.exists], unlinked)

        # A file such as `.env` enters a snapshot when a Task stops ignoring it. Taking that Task
        # back must hide the file again, not delete it.
        rules = {d.path: d for d in differences if _is_writable_gitignore(root, d.path)}
        apply(list(rules.values()), set())
        rest = [d for d in differences if d.path not in rules]
        apply(rest, index.ignored_by_now() if rules and deleted else set())
        index.remove(sorted(deleted))
        index.add([d.path for d in written])


def write_files(
    objects: Objects, root: Path, differences: Sequence[Difference], unlinked: Collection[str] = ()
) -> None:
    """Write each new version. A file keeps its hard links unless its path is in `unlinked`."""
    contents = objects.contents([difference.new for difference in differences])
    for difference, blocks in zip(differences, contents, strict=True):
        # A snapshot from another machine may have a link and a folder of the same name.
        if parent := blocked_parent(root, difference.path):
            raise TreeError(f"{difference.path} cannot be written, as {parent} is no folder.")
        _replace(root / difference.path, difference, blocks, difference.path not in unlinked)


def bump_mtime(file: Path, last: int) -> None:
    """Make a file's modification time the present, or a whole second past `last` if that is later.

    Python runs old bytecode for a source file of the same size and the same second.
    """
    # Only its owner may set a file's time.
    with contextlib.suppress(PermissionError):
        moment = max(time.time_ns(), last + 10**9)
        os.utime(file, ns=(moment, moment), follow_symlinks=False)


def _links_to_break(index: Index, differences: Sequence[Difference]) -> set[str]:
    """Return the paths that are hard links of a file that is to hold something else."""
    new = {d.path: d.new for d in differences}
    if not any(_shared_inode(index.root / path) for path in new):
        return set()
    names = defaultdict(list)
    for path in index.paths():
        if inode := _shared_inode(index.root / path):
            names[inode].append(path)
    groups = (group for group in names.values() if len({new.get(path) for path in group}) > 1)
    return {path for group in groups for path in group}


def _shared_inode(file: Path) -> tuple[int, int] | None:
    """Return the device and inode of a file that has several names, or else None."""
    try:
        found = file.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_shared = stat.S_ISREG(found.st_mode) and found.st_nlink > 1
    return (found.st_dev, found.st_ino) if is_shared else None


def _is_writable_gitignore(root: Path, path: str) -> bool:
    """Return whether the path is an ignore file that can be written before anything else."""
    return os.path.basename(path) == ".gitignore" and not blocked_parent(root, path)


def content_of(version: Version) -> _Content:
    return (version.mode == LINK, version.blob) if version.exists else None


def content_at(root: Path, path: str, hash_name: str) -> _Content:
    file = root / path
    if blocked_parent(root, path) or not (file.is_symlink() or file.is_file()):
        return None
    if not (file.is_symlink() or os.access(file, os.R_OK)):
        return False, "unreadable"
    digest = hashlib.new(hash_name, b"blob %d\0" % file.lstat().st_size)
    if file.is_symlink():
        digest.update(os.fsencode(os.readlink(file)))
    else:
        with file.open("rb") as opened:
            hashlib.file_digest(opened, lambda: digest)
    return file.is_symlink(), digest.hexdigest()


def folders_above(paths: Collection[str]) -> set[str]:
    return {str(parent) for path in paths for parent in Path(path).parents[:-1]}


def blocked_parent(root: Path, path: str) -> str | None:
    """Return the file or link that stands where the path needs a folder, if any.

    Nothing is written through a link.
    """
    for parent in reversed(Path(path).parents[:-1]):
        if (root / parent).is_symlink() or (root / parent).is_file():
            return str(parent)
    return None


def in_the_way(root: Path, path: str, deleted: set[str]) -> set[str]:
    """Return the files that writing this path would destroy, apart from those to be deleted."""
    target = root / path
    if parent := blocked_parent(root, path):
        return {parent} - deleted
    if target.is_symlink() or not target.is_dir():
        return set()
    inside = (entry for entry in target.rglob("*") if entry.is_symlink() or not entry.is_dir())
    return {str(entry.relative_to(root)) for entry in inside} - deleted


def _delete(file: Path, workspace: Path) -> None:
    file.unlink()
    with contextlib.suppress(OSError):  # The first folder that is not empty ends it.
        for folder in file.relative_to(workspace).parents[:-1]:
            (workspace / folder).rmdir()


def _replace(
    target: Path, difference: Difference, blocks: Iterable[bytes], keep_links: bool
) -> None:
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Always the same name, so that the call which follows a crash clears it away.
    temp_file = target.with_name(TEMP_FILE_NAME)
    temp_file.unlink(missing_ok=True)
    try:
        if difference.new.mode == LINK:
            temp_file.symlink_to(os.fsdecode(b"".join(blocks)))
            temp_file.replace(target)
            return
        is_new = target.is_symlink() or not target.is_file()
        with temp_file.open("xb") as file:
            mode = _permissions(temp_file if is_new else target, difference, is_new=is_new)
            temp_file.chmod(mode)
            file.writelines(blocks)
        if is_new or not _may_set_mode(target, mode):
            temp_file.replace(target)
            return
        last = target.stat().st_mtime_ns
        replace_content(target, temp_file, keep_links=keep_links)
        if last + 10**9 > time.time_ns():
            bump_mtime(target, last)
        if stat.S_IMODE(target.stat().st_mode) != mode:
            target.chmod(mode)
    finally:
        temp_file.unlink(missing_ok=True)


def _may_set_mode(file: Path, mode: int) -> bool:
    found = file.stat()
    return stat.S_IMODE(found.st_mode) == mode or os.geteuid() in (0, found.st_uid)


def _permissions(like: Path, difference: Difference, *, is_new: bool) -> int:
    bits = stat.S_IMODE(like.stat().st_mode)
    if difference.old.mode == difference.new.mode and not is_new:
        return bits
    return bits | (bits & 0o444) >> 2 if difference.new.mode == EXECUTABLE else bits & ~0o111
