"""Snapshots of one folder, through an index that is linx's own."""

import contextlib
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from linx.adapters.git.git import Git, GitFailed, Stamp, locked, stamp_of
from linx.adapters.git.objects import EXECUTABLE, Objects
from linx.adapters.git.pipes import refusing_pipes
from linx.adapters.system.files import write_atomically
from linx.domain.delivery.tree import CACHES, MAX_FILE_BYTES, LeftOut, Snapshot
from linx.domain.rules.risk import is_secrets_file

TEMP_FILE_NAME = ".linx-landing.tmp"
_DEPENDENCIES = (".venv/", "node_modules/")
_DEPENDENCY_ENDINGS = tuple(f"/{name}" for name in _DEPENDENCIES)
# With more paths than this, it is faster for git to walk the whole folder than to match each.
PATHSPECS_AT_ONCE = 100
# File times are coarse: a change this soon after the last might leave them as they were.
SETTLED_NS = 2 * 10**9
_PERMISSION_DENIED = re.compile(
    r"(?:warning: could not open directory '(.*)'|(.*)): Permission denied"
)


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
        # One list for the user's folder and its worktrees, which outlasts a run that is killed.
        self._private_list = objects.folder.with_name("private-files")
        never = ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in self._hidden]
        uninteresting = (
            *never,
            *(each for each in CACHES if each not in _DEPENDENCIES),
            TEMP_FILE_NAME,
        )
        self._walk_options = [f"--exclude={pattern}" for pattern in uninteresting]
        self._exclude_options = [
            "--exclude-standard",
            *(f"--exclude={pattern}" for pattern in (*never, *CACHES, TEMP_FILE_NAME)),
        ]
        # The ignore files above a workspace go along, to hold in its worktrees too.
        above = (str(parent / ".gitignore") for parent in PurePosixPath(prefix).parents)
        self._pathspec = ["--", *(f":(literal){path}" for path in (prefix, *above) if path)]
        self._last: tuple[Stamp, Snapshot] | None = None
        self._users_stamp: Stamp = None
        # What the last snapshot found outside the index, and the files that it then took in.
        self._walk: tuple[list[str], list[str]] | None = None
        self._large: set[str] = set()
        self._unreadable: set[str] = set()

    @property
    def left_out(self) -> LeftOut:
        prefix = self._objects.repo.prefix
        large, unreadable = (
            tuple(sorted(path.removeprefix(prefix) for path in paths))
            for paths in (self._large, self._unreadable)
        )
        return LeftOut(large=large, unreadable=unreadable)

    @property
    def git(self) -> Git:
        return self._objects.git.at(self.root, GIT_WORK_TREE=self.root, GIT_INDEX_FILE=self.file)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with locked(self.file.parent):
            # Only a git that died with its machine can have left this.
            self.file.with_suffix(".lock").unlink(missing_ok=True)
            yield

    def snapshot(self, *, rescan: bool = True) -> Snapshot:
        """Return the folder's snapshot. Without `rescan`, trust the index and read no file."""
        with self.locked():
            if self._last is None:
                self._drop_if_damaged()
            if rescan:
                with refusing_pipes(self.root):
                    self._refresh()
            if self._last is None or self._last[0] != stamp_of(self.file):
                tree = self.git.line("write-tree")
                self._last = stamp_of(self.file), tree
            return self._last[1]

    def overwrite(self, snapshot: Snapshot) -> None:
        """Make the files equal to a snapshot. It discards edits, so it is for worktrees only."""
        with self.locked():
            self.git.run("read-tree", "--reset", "-u", snapshot)
            self._last = stamp_of(self.file), snapshot

    def go_back_to(self, snapshot: Snapshot) -> None:
        """Forget any snapshot that was taken since this one, and touch no file.

        One that was taken under other ignore rules would else keep `.env` in all later ones.
        """
        with self.locked():
            if self._last != (stamp_of(self.file), snapshot):
                try:
                    self.git.run("read-tree", "--reset", snapshot)
                except GitFailed:
                    # `git gc` has taken the snapshot, so the next one starts from nothing.
                    self.file.unlink(missing_ok=True)
                self._last = None

    def with_files(self, snapshot: Snapshot, paths: Collection[str]) -> Snapshot:
        """Return a snapshot with these files as they are now. The index stays as it is."""
        with tempfile.TemporaryDirectory(dir=self.file.parent) as scratch:
            other = Index(self._objects, self.root, Path(scratch), self._hidden)
            # If `git gc` has taken the snapshot, these files alone will do.
            other.git.run("read-tree", snapshot, ok=(128,))
            other.add(sorted(paths))
            return other.git.line("write-tree")

    def add(self, paths: Sequence[str]) -> None:
        """Take files in as they are now. One that cannot be read stays as the index has it."""
        try:
            self.git.update_index("--add", "--remove", "--replace", "--stdin", entries=paths)
        except GitFailed:
            # git gives up on all of them for one, and dies if a file shrinks as it reads.
            self.file.with_suffix(".lock").unlink(missing_ok=True)
            if len(paths) == 1:
                self._add_copy(paths[0])
            else:
                self.add(paths[: len(paths) // 2])
                self.add(paths[len(paths) // 2 :])

    def remove(self, paths: Sequence[str]) -> None:
        self.git.update_index("--force-remove", "--stdin", entries=paths)

    def paths(self) -> list[str]:
        """Return every file in the last snapshot."""
        return self.git.fields("ls-files", "--cached", *self._pathspec)

    def ignored_by_now(self) -> set[str]:
        """Return the files in the snapshots that the user's git neither tracks nor would add."""
        return set(self._ignored(self.git)) - set(self._ignored(self._objects.repo.git))

    def unindexed_paths(self) -> tuple[list[str], set[str]]:
        """Return the topmost paths that may hold ignored files, and what in them is not ignored.

        The first call after a snapshot has them from its walk. Others take a snapshot's time.
        """
        if self._walk is None:
            with self.locked():
                entries = self._list_unindexed([])
                self._walk = entries, self._new_files(entries, [])
        (entries, new), self._walk = self._walk, None
        return entries, {*new, *(path.removesuffix("/") for path in self._hidden)}

    def keep_private(self, paths: Collection[str]) -> bool:
        """Keep these files, and secrets files in these folders, out of snapshots, ignored or not.

        They replace those of the last call. Return whether any of those is no longer kept out.
        """
        before, now = self._private(), set(paths)
        if now:
            pathspec = (
                (f":(literal){path}" for path in now) if len(now) <= PATHSPECS_AT_ONCE else ()
            )
            now -= set(self._objects.repo.git.fields("ls-files", "--", *pathspec))
        if now != before:
            write_atomically(self._private_list, json.dumps(sorted(now)))
        return bool(before - now)

    def unignored_secrets(self) -> list[str]:
        """Return the files that are kept private here, and that the user's `git add` would take."""
        if not self._private():
            return []
        listing = ("ls-files", "--others", "--exclude-standard", *self._pathspec)
        paths = self._objects.repo.git.fields(*listing)
        return sorted(set(paths) - set(self._without_private(paths)))

    def _private(self) -> set[str]:
        try:
            return set(json.loads(self._private_list.read_bytes()))
        except FileNotFoundError:
            return set()

    def _without_private(self, paths: list[str]) -> list[str]:
        if not (private := self._private()):
            return paths
        folders = tuple(f"{path}/" for path in private)
        return [
            path
            for path in paths
            if path not in private and not (path.startswith(folders) and is_secrets_file(path))
        ]

    def forget_walk(self) -> None:
        self._walk = None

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
        warnings: list[str] = []
        changed = self.git.fields("diff-files", "--name-status", warnings=warnings)
        states = dict(zip(changed[1::2], changed[::2], strict=True))
        self.remove([path for path, state in states.items() if state == "D"])
        entries = self._list_unindexed(warnings)
        new = self._new_files(entries, warnings)
        self._walk = entries, new
        closed = filter(None, map(_PERMISSION_DENIED.fullmatch, warnings))
        self._unreadable = {match[1] or match[2] for match in closed}
        edited = [path for path, state in states.items() if state != "D"]
        self.add(self._fit_to_add([*edited, *new, *self._tracked_though_ignored()]))

    def _fit_to_add(self, paths: list[str]) -> list[str]:
        """Return the paths less those that are unreadable or too large, and note those."""
        large = {path for path in paths if self._size_of(path) > MAX_FILE_BYTES}
        repo = self._objects.repo
        if large:
            large -= set(repo.git.fields("ls-files", "--", *(f":(literal){p}" for p in large)))
        if self.root == repo.root:
            self._large = large
            return [path for path in paths if path not in large and path not in self._unreadable]
        self._large |= large
        return [path for path in paths if path not in self._unreadable]

    def _size_of(self, path: str) -> int:
        """Return a file's size, or 0 for one that is gone or unreadable. The latter is noted."""
        with contextlib.suppress(OSError):
            info = os.lstat(file := f"{self.root}/{path}")
            if not stat.S_ISREG(info.st_mode) or os.access(file, os.R_OK):
                return info.st_size
            self._unreadable.add(path)
        return 0

    def _add_copy(self, path: str) -> None:
        """Take in a file that git could not, by way of a copy that holds still."""
        file = self.root / path
        try:
            source = file.open("rb") if stat.S_ISREG(mode := file.lstat().st_mode) else None
        except (FileNotFoundError, NotADirectoryError):
            source = None
        except OSError:
            self._unreadable.add(path)
            return
        if source is None:
            self.remove([path])
            return
        with source, tempfile.NamedTemporaryFile(dir=self.file.parent) as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            blob = self.git.line("hash-object", "-w", "--no-filters", copy.name)
        entry = f"{EXECUTABLE if mode & 0o100 else '100644'} {blob}\t{path}"
        self.git.update_index("--index-info", entries=[entry])

    def _list_unindexed(self, warnings: list[str]) -> list[str]:
        """Return the topmost files and folders that the index lacks, ignored or not."""
        options = ("--others", "--directory", *self._walk_options, *self._pathspec)
        return self.git.fields("ls-files", *options, warnings=warnings)

    def _new_files(self, entries: list[str], warnings: list[str]) -> list[str]:
        """Return the files among these that are not ignored, also in submodules and inner repos."""
        entries = [each for each in entries if not f"/{each}".endswith(_DEPENDENCY_ENDINGS)]
        if not entries:
            return []
        pathspec, prefix = self._pathspec, self._objects.repo.prefix
        if len(entries) <= PATHSPECS_AT_ONCE and all(each.startswith(prefix) for each in entries):
            pathspec = ["--", *(f":(literal){each}" for each in entries)]
        entered: list[str] = []
        while True:
            options = ("--others", *self._exclude_options, *pathspec)
            paths = self.git.fields("ls-files", *options, warnings=warnings)
            inner = [path + TEMP_FILE_NAME for path in paths if path.endswith("/")]
            if not inner:
                self.remove(entered)
                return self._without_private(paths)
            # git looks into such a folder once the index has any entry there.
            empty = self.git.line("hash-object", "-w", "--stdin")
            self.git.update_index("--index-info", entries=(f"100644 {empty}\t{p}" for p in inner))
            entered += inner

    def _tracked_though_ignored(self) -> list[str]:
        repo = self._objects.repo
        stamp = stamp_of(repo.own_dir / "index")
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


def _is_plain(path: Path) -> bool:
    """Return whether the path is a file or a link, with no link on the way to it."""
    return (path.is_symlink() or path.is_file()) and Path(
        os.path.realpath(path.parent)
    ) == path.parent
