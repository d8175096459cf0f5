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
    """A file stays in the snapshots once it is in one: ignoring it later is no deletion."""

    def __init__(self, objects: Objects, root: Path, folder: Path, hidden: Sequence[str]) -> None:
        """`hidden` has folders, from the root, that are never part of a snapshot."""
        self._objects, self.root = objects, root
        self.file = folder / "index"
        prefix = objects.layout.prefix
        self._hidden = tuple(hidden)
        never = ("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in self._hidden)
        self._ignoring = [
            "--exclude-standard",
            *(f"--exclude={pattern}" for pattern in (*never, *CACHES, DRAFT)),
        ]
        # The ignore files above a workspace go along, to hold in its worktrees too.
        above = (str(parent / ".gitignore") for parent in PurePosixPath(prefix).parents)
        self._scope = ["--", *(f":(literal){path}" for path in (prefix, *above) if path)]
        self._last: tuple[_Stamp, Snapshot] | None = None
        self._users_stamp: _Stamp = None

    @property
    def git(self) -> Git:
        return self._objects.git.at(self.root, GIT_WORK_TREE=self.root, GIT_INDEX_FILE=self.file)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with locked(self.file.parent):
            # Only a git that died with its machine can have left this.
            self.file.with_suffix(".lock").unlink(missing_ok=True)
            yield

    def snapshot(self, *, look: bool = True) -> Snapshot:
        with self.held():
            if self._last is None:
                self._drop_if_damaged()
            if look:
                self._take_in_changes()
            if self._last is None or self._last[0] != _stamp(self.file):
                tree = self.git.line("write-tree")
                self._last = _stamp(self.file), tree
            return self._last[1]

    def overwrite(self, snapshot: Snapshot) -> None:
        """Asks nothing, so it is for worktrees only."""
        with self.held():
            self.git.run("read-tree", "--reset", "-u", snapshot)
            self._last = _stamp(self.file), snapshot

    def note(self, paths: Sequence[str]) -> None:
        self.git.update_index("--add", "--remove", "--replace", "--stdin", entries=paths)

    def forget(self, paths: Sequence[str]) -> None:
        self.git.update_index("--force-remove", "--stdin", entries=paths)

    def paths(self) -> list[str]:
        """Every file in the last snapshot."""
        return self.git.fields("ls-files", "--cached", *self._scope)

    def ignored_by_now(self) -> set[str]:
        """Files in the snapshots that the user's git neither tracks nor would add."""
        return set(self._ignored(self.git)) - set(self._ignored(self._objects.layout.git))

    def ignored_since(self, seconds: float) -> list[str]:
        listing = ("--others", "--ignored", "--directory", *self._ignoring, *self._scope)
        found = []
        for path in self.git.fields("ls-files", *listing):
            # The change time, as a program can set the modification time back.
            with contextlib.suppress(FileNotFoundError):
                if not path.endswith("/") and (self.root / path).lstat().st_ctime >= seconds:
                    found.append(path)
        return found

    def _take_in_changes(self) -> None:
        changed = self.git.fields("diff-files", "--name-status")
        states = dict(zip(changed[1::2], changed[::2], strict=True))
        self.forget([path for path, state in states.items() if state == "D"])
        edited = [path for path, state in states.items() if state != "D"]
        self.note([*edited, *self._new_files(), *self._tracked_though_ignored()])

    def _new_files(self) -> list[str]:
        """Those in submodules and other inner repositories too, as if they were plain files."""
        entered: list[str] = []
        while True:
            paths = self.git.fields("ls-files", "--others", *self._ignoring, *self._scope)
            inner = [path + DRAFT for path in paths if path.endswith("/")]
            if not inner:
                self.forget(entered)
                return paths
            # git looks into such a folder once the index has any entry there.
            empty = self.git.line("hash-object", "-w", "--stdin")
            self.git.update_index("--index-info", entries=(f"100644 {empty}\t{p}" for p in inner))
            entered += inner

    def _tracked_though_ignored(self) -> list[str]:
        layout = self._objects.layout
        stamp = _stamp(layout.own_dir / "index")
        if self.root != layout.root or stamp == self._users_stamp:
            return []
        self._users_stamp = stamp
        paths = (path for path in self._ignored(layout.git) if not path.startswith(self._hidden))
        return [path for path in paths if _is_plain(self.root / path)]

    def _ignored(self, git: Git) -> list[str]:
        return git.fields("ls-files", "--cached", "--ignored", *self._ignoring, *self._scope)

    def _drop_if_damaged(self) -> None:
        """Since an earlier process wrote it, `git gc` may have removed objects that it names."""
        try:
            if self.file.exists():
                self.git.run("rev-list", "--objects", "--quiet", self.git.line("write-tree"))
        except GitFailed:
            self.file.unlink()


def _stamp(path: Path) -> _Stamp:
    try:
        facts = path.stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


def _is_plain(path: Path) -> bool:
    """Whether it is a file or a link, with no link on the way to it."""
    return (path.is_symlink() or path.is_file()) and Path(
        os.path.realpath(path.parent)
    ) == path.parent
