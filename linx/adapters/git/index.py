"""Snapshots of one folder, through an index that is linx's own."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from linx.adapters.git.git import Git, GitFailed, locked
from linx.adapters.git.objects import Objects
from linx.domain.delivery.tree import CACHES, Snapshot

DRAFT = ".linx-landing.tmp"
_Stamp = tuple[int, int, int] | None


class Index:
    """Takes snapshots of one folder.

    A file stays in the snapshots once it is in one: ignoring it later is no deletion.
    """

    def __init__(self, objects: Objects, root: Path, folder: Path, hidden: Sequence[str]) -> None:
        """Keep the index in `folder`. The `hidden` folders, from the root, are in no snapshot."""
        self._objects, self.root = objects, root
        self.file = folder / "index"
        prefix = objects.repo.prefix
        self._hidden = tuple(hidden)
        never = ("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in self._hidden)
        self._exclude_options = [
            "--exclude-standard",
            *(f"--exclude={pattern}" for pattern in (*never, *CACHES, DRAFT)),
        ]
        # The ignore files above a workspace go along, to hold in its worktrees too.
        above = (str(parent / ".gitignore") for parent in PurePosixPath(prefix).parents)
        self._pathspec = ["--", *(f":(literal){path}" for path in (prefix, *above) if path)]
        self._last: tuple[_Stamp, Snapshot] | None = None
        self._users_stamp: _Stamp = None

    @property
    def git(self) -> Git:
        return self._objects.git.at(self.root, GIT_WORK_TREE=self.root, GIT_INDEX_FILE=self.file)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.file.parent):
            # Only a git that died with its machine can have left this.
            self.file.with_suffix(".lock").unlink(missing_ok=True)
            yield

    def snapshot(self, *, look: bool = True) -> Snapshot:
        """Return the folder's snapshot. Without `look`, trust the index and read no file."""
        with self.locked():
            if self._last is None:
                self._drop_if_damaged()
            if look:
                self._refresh()
            if self._last is None or self._last[0] != _stamp(self.file):
                tree = self.git.line("write-tree")
                self._last = _stamp(self.file), tree
            return self._last[1]

    def overwrite(self, snapshot: Snapshot) -> None:
        """Make the files equal to a snapshot. It discards edits, so it is for worktrees only."""
        with self.locked():
            self.git.run("read-tree", "--reset", "-u", snapshot)
            self._last = _stamp(self.file), snapshot

    def add(self, paths: Sequence[str]) -> None:
        self.git.update_index("--add", "--remove", "--replace", "--stdin", entries=paths)

    def remove(self, paths: Sequence[str]) -> None:
        self.git.update_index("--force-remove", "--stdin", entries=paths)

    def paths(self) -> list[str]:
        """Return every file in the last snapshot."""
        return self.git.fields("ls-files", "--cached", *self._pathspec)

    def ignored_by_now(self) -> set[str]:
        """Return the files in the snapshots that the user's git neither tracks nor would add."""
        return set(self._ignored(self.git)) - set(self._ignored(self._objects.repo.git))

    def ignored_since(self, seconds: float) -> list[str]:
        listing = ("--others", "--ignored", "--directory", *self._exclude_options, *self._pathspec)
        found = []
        for path in self.git.fields("ls-files", *listing):
            # The change time, as a program can set the modification time back.
            with contextlib.suppress(FileNotFoundError):
                if not path.endswith("/") and (self.root / path).lstat().st_ctime >= seconds:
                    found.append(path)
        return found

    def _refresh(self) -> None:
        changed = self.git.fields("diff-files", "--name-status")
        states = dict(zip(changed[1::2], changed[::2], strict=True))
        self.remove([path for path, state in states.items() if state == "D"])
        edited = [path for path, state in states.items() if state != "D"]
        self.add([*edited, *self._new_files(), *self._tracked_though_ignored()])

    def _new_files(self) -> list[str]:
        """Return the files that the index lacks, also those in submodules and inner repos."""
        entered: list[str] = []
        while True:
            paths = self.git.fields("ls-files", "--others", *self._exclude_options, *self._pathspec)
            inner = [path + DRAFT for path in paths if path.endswith("/")]
            if not inner:
                self.remove(entered)
                return paths
            # git looks into such a folder once the index has any entry there.
            empty = self.git.line("hash-object", "-w", "--stdin")
            self.git.update_index("--index-info", entries=(f"100644 {empty}\t{p}" for p in inner))
            entered += inner

    def _tracked_though_ignored(self) -> list[str]:
        repo = self._objects.repo
        stamp = _stamp(repo.own_dir / "index")
        if self.root != repo.root or stamp == self._users_stamp:
            return []
        self._users_stamp = stamp
        paths = (path for path in self._ignored(repo.git) if not path.startswith(self._hidden))
        return [path for path in paths if _is_plain(self.root / path)]

    def _ignored(self, git: Git) -> list[str]:
        return git.fields(
            "ls-files", "--cached", "--ignored", *self._exclude_options, *self._pathspec
        )

    def _drop_if_damaged(self) -> None:
        """Delete the index if it names objects that are gone.

        Since an earlier process wrote it, `git gc` may have removed objects that it names.
        """
        try:
            if self.file.exists():
                self.git.run("rev-list", "--objects", "--quiet", self.git.line("write-tree"))
        except GitFailed:
            self.file.unlink()


def _stamp(path: Path) -> _Stamp:
    try:
        info = path.stat()
    except FileNotFoundError:
        return None
    return info.st_ino, info.st_mtime_ns, info.st_size


def _is_plain(path: Path) -> bool:
    """Return whether the path is a file or a link, with no link on the way to it."""
    return (path.is_symlink() or path.is_file()) and Path(
        os.path.realpath(path.parent)
    ) == path.parent
