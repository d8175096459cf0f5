"""Swapping a folder's files for a moment, so that nothing is lost even if linx is killed.

The files that make way are moved whole into a folder of the swap's own, beside its journal, and
are moved back afterwards. So they keep their owner, mode and links, and no git object is needed to
restore them. The journal is locked for as long as its process lives, which is how `recover` tells
a swap that was cut short from one that is going on.
"""

import contextlib
import errno
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO

import attrs

from linx.adapters.git import commits
from linx.adapters.git.git import locked
from linx.adapters.git.index import TEMP_FILE_NAME, Index
from linx.adapters.git.landing import (
    blocked_parent,
    bump_mtime,
    content_at,
    content_of,
    folders_above,
    in_the_way,
    write_files,
)
from linx.adapters.git.objects import Objects, Version
from linx.adapters.system.files import private_folder, remove_folder, try_lock, write_atomically
from linx.domain.delivery.tree import Snapshot


@attrs.frozen(kw_only=True)
class _SwapJournal:
    """What one swap does. Paths start at the repository's root."""

    # The files that are moved out of the folder.
    moved: list[str]
    # The mode and the blob of each file that is written instead.
    shown: dict[str, list[str]]
    # The mode of each folder that was there above those files.
    folders: dict[str, int]
    # The snapshot to come back to. None if only ignored files are moved, and may be made again.
    present: Snapshot | None
    branch: str


# Keeps the versions of these files that a snapshot has, before they give way.
_Rescuer = Callable[[Sequence[str], Snapshot], None]


class Swaps:
    """The swaps of one folder, which may nest. Their files wait in `folder`."""

    def __init__(self, objects: Objects, index: Index, folder: Path) -> None:
        self._objects, self._index, self._folder = objects, index, folder
        self._root = index.root
        self._open: dict[Path, IO[bytes]] = {}
        # The time that each file last had, for one that is absent between two swaps.
        self._times: dict[str, int] = {}

    @property
    def under_way(self) -> bool:
        return bool(self._open)

    def new_swap_dir(self) -> Path:
        """Return the name for a swap. A later one sorts after an earlier one."""
        return self._folder / f"{len(self._open):03}-{time.time_ns()}"

    def show(self, swap_dir: Path, present: Snapshot, shown: Snapshot) -> None:
        """Make the files, which are `present`, equal to `shown`."""
        differences = self._objects.differences(present, shown)
        written = [difference for difference in differences if difference.new.exists]
        paths = {difference.path for difference in differences}
        paths.update(path for d in written for path in in_the_way(self._root, d.path, set()))
        self._begin(swap_dir, paths, {d.path: d.new for d in written}, present)
        write_files(self._objects, self._root, written)
        for difference in written:
            self._touch(difference.path)

    def hide(self, swap_dir: Path, paths: Collection[str]) -> None:
        """Move ignored files, or whole ignored folders, out of the folder."""
        self._begin(swap_dir, paths, {}, None)

    def discard(self, paths: Collection[str]) -> None:
        """Delete ignored files or whole ignored folders, and the folders that this empties."""
        for path in paths:
            if _is_folder(self._root / path):
                remove_folder(self._root / path)
            else:
                (self._root / path).unlink(missing_ok=True)
        self._prune(folders_above(paths))

    def end(self, swap_dir: Path, rescue: _Rescuer) -> None:
        """Put the files back, however far the swap came."""
        try:
            self._restore(swap_dir, rescue)
        finally:
            if held := self._open.pop(swap_dir, None):
                held.close()

    def recover(self, rescue: _Rescuer) -> None:
        """End the swaps whose process has died, the innermost first."""
        if not any(self._folder.glob("*-*")):
            return
        with locked(self._folder):
            for swap_dir in sorted(self._folder.glob("*-*"), reverse=True):
                try:
                    held = (swap_dir / "lock").open("ab")
                except FileNotFoundError:
                    continue  # Its process has just ended it.
                with held:
                    if try_lock(held.fileno()):
                        self._restore(swap_dir, rescue)

    def _begin(
        self,
        swap_dir: Path,
        paths: Collection[str],
        shown: Mapping[str, Version],
        present: Snapshot | None,
    ) -> None:
        root = self._root
        with locked(self._folder):
            self._open[swap_dir] = (private_folder(swap_dir) / "lock").open("ab")
            try_lock(self._open[swap_dir].fileno())
        folders = folders_above(paths)
        journal = _SwapJournal(
            # A folder in the place of a shown file is emptied file by file.
            moved=sorted(
                p for p in paths if self._has(p) and not (present and _is_folder(root / p))
            ),
            shown={path: [version.mode, version.blob] for path, version in shown.items()},
            folders={
                path: stat.S_IMODE((root / path).stat().st_mode)
                for path in (*folders, *paths)
                if self._has(path) and _is_folder(root / path)
            },
            present=present,
            branch=self._branch(),
        )
        write_atomically(swap_dir / "journal", json.dumps(attrs.asdict(journal)))
        for number, path in enumerate(journal.moved):
            self._note_time(path)
            _move(root / path, swap_dir / str(number))
        # A folder that is left empty could still be imported.
        self._prune(folders - folders_above(shown))

    def _restore(self, swap_dir: Path, rescue: _Rescuer) -> None:
        if (swap_dir / "journal").exists():
            journal = _SwapJournal(**json.loads((swap_dir / "journal").read_bytes()))
            # A file with no copy here was never moved, or is back already.
            saved = {path: swap_dir / str(number) for number, path in enumerate(journal.moved)}
            saved = {path: copy for path, copy in saved.items() if os.path.lexists(copy)}
            if journal.present:
                saved = self._take_out_shown(journal, journal.present, saved, rescue)
            self._move_back(journal, saved)
            (swap_dir / "journal").unlink()
            if journal.present:
                self._index.go_back_to(journal.present)
        self._index.forget_walk()
        with contextlib.nullcontext() if swap_dir not in self._open else locked(self._folder):
            remove_folder(swap_dir)

    def _take_out_shown(
        self, journal: _SwapJournal, present: Snapshot, saved: Mapping[str, Path], rescue: _Rescuer
    ) -> dict[str, Path]:
        """Clear the way for the saved files, and return those that are to come back.

        Any edit that is in their way is stored first.
        """
        root, hash_name = self._root, self._objects.repo.hash_name
        swapped = {*saved, *(journal.shown.keys() - journal.moved)}
        expected = {path: content_of(Version(*version)) for path, version in journal.shown.items()}
        found = {path: content_at(root, path, hash_name) for path in swapped}
        edited = {path for path in swapped if found[path] not in (None, expected.get(path))}
        edited.update(other for path in saved for other in in_the_way(root, path, swapped))
        bytecode = {path for path in edited if "__pycache__" in Path(path).parts}
        edited, swapped = edited - bytecode, swapped | bytecode
        if edited and self._branch() != journal.branch:
            # These are another branch's files now. They stay, and it is ours that give way.
            rescue(sorted(edited), present)
            swapped -= edited
            saved = {
                path: copy
                for path, copy in saved.items()
                if path in swapped and not in_the_way(root, path, swapped)
            }
        elif edited:
            rescue(sorted(edited), self._index.with_files(present, edited))
            swapped |= edited
        for path in swapped:
            if not blocked_parent(root, path):
                (root / path).with_name(TEMP_FILE_NAME).unlink(missing_ok=True)
            if self._has(path) and not _is_folder(root / path):
                self._note_time(path)
                (root / path).unlink()
        self._prune(folders_above(swapped) - journal.folders.keys())
        for path in saved:
            if self._has(path) and _is_folder(root / path) and not in_the_way(root, path, set()):
                remove_folder(root / path)
        return dict(saved)

    def _move_back(self, journal: _SwapJournal, saved: Mapping[str, Path]) -> None:
        for path, mode in sorted(journal.folders.items()):
            if not (path in saved or self._has(path) or blocked_parent(self._root, path)):
                (self._root / path).mkdir()
                (self._root / path).chmod(mode)
        for path, copy in saved.items():
            if journal.present:
                _move(copy, self._root / path)
                self._note_time(path)
                self._touch(path)
            elif blocked_parent(self._root, path):
                continue
            elif not self._has(path) or self._may_be_the_users(path, copy):
                _move(copy, self._root / path)

    def _may_be_the_users(self, path: str, copy: Path) -> bool:
        """Return whether a hidden file must replace the one that a check made in its place.

        The check can make its own again, but the hidden one could be the user's new database.
        """
        both_files = not (_is_folder(copy) or _is_folder(self._root / path))
        return self._root == self._objects.repo.root and both_files

    def _prune(self, folders: Collection[str]) -> None:
        """Remove those of the folders that hold nothing but bytecode, the deepest first."""
        workspace = self._root / self._objects.repo.prefix
        for path in sorted(folders, reverse=True):
            folder = self._root / path
            is_inside = self._has(path) and not workspace.is_relative_to(folder)
            if is_inside and _is_folder(folder) and set(os.listdir(folder)) <= {"__pycache__"}:
                shutil.rmtree(folder, ignore_errors=True)

    def _has(self, path: str) -> bool:
        return os.path.lexists(self._root / path) and not blocked_parent(self._root, path)

    def _note_time(self, path: str) -> None:
        self._times[path] = max(self._times.get(path, 0), (self._root / path).lstat().st_mtime_ns)

    def _touch(self, path: str) -> None:
        bump_mtime(self._root / path, self._times.get(path, 0))

    def _branch(self) -> str:
        """Return the user's branch, or nothing in a worktree, whose files do not follow it."""
        repo = self._objects.repo
        return commits.head(repo.git).branch if self._root == repo.root else ""


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _move(source: Path, target: Path) -> None:
    """Move a file or a folder. Even across disks the target appears whole or not at all."""
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        temp_file = target.with_name(TEMP_FILE_NAME)
        if _is_folder(source):
            remove_folder(temp_file)
            shutil.copytree(source, temp_file, symlinks=True)
            temp_file.rename(target)
            remove_folder(source)
        else:
            temp_file.unlink(missing_ok=True)
            shutil.copy2(source, temp_file, follow_symlinks=False)
            temp_file.rename(target)
            source.unlink()
