"""The snapshots of a Session's turns, which leave out more than the loop's do."""

import contextlib
import os
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from linx.adapters.git import commits
from linx.adapters.git.git import Git, RepoPaths, in_thread, locked, stamp_of
from linx.adapters.git.index import PATHSPECS_AT_ONCE, SETTLED_NS, Index
from linx.adapters.git.landing import folders_above
from linx.adapters.git.repository import GitRepository
from linx.domain.checkpoints import Checkpoint
from linx.domain.delivery.tree import MAX_FILE_BYTES, Merge, Snapshot, TreeError
from linx.domain.rules.risk import is_secrets_file

# The most that one checkpoint copies of files that git does not track.
MAX_UNTRACKED_BYTES = 2**30


class _TurnIndex(Index):
    """Takes in no secrets file and no huge file, even if git tracks it."""

    # Every secrets file that was met. One that git ignores is met only if it is tracked too.
    secrets: frozenset[str] = frozenset()

    # The change time of each folder with files in the index, when it was last walked, and what
    # those walks found outside the index.
    _walked: Mapping[str, int | None] = {}
    not_indexed: Sequence[str] = ()

    @property
    def git(self) -> Git:
        # A split index writes only the entries that changed, and not all 50,000 each time.
        return super().git.using("core.splitIndex=true", "splitIndex.sharedIndexExpire=1.day.ago")

    def _refresh(self) -> None:
        if self._last is None or self._last[0] != stamp_of(self.file):
            # Someone else has written the index, so it may have folders that are not known here.
            tree = self.git.line("write-tree")
            folders = self.git.fields("ls-tree", "-r", "-d", "--name-only", tree)
            self._walked = dict.fromkeys(["", self._objects.repo.prefix.rstrip("/"), *folders])
        super()._refresh()

    def add(self, paths: Sequence[str]) -> None:
        folders = set(map(os.path.dirname, paths))
        folders |= folders_above(folders)
        self._walked = {**dict.fromkeys(folders), **self._walked}
        super().add(paths)

    def _list_unindexed(self, warnings: list[str]) -> list[str]:
        """Return the topmost paths that the index lacks, walking only the folders that changed.

        The result may name more than is outside the index by now, which costs only a look.
        """
        now, prefix = time.time_ns(), self._objects.repo.prefix
        times = {folder: _change_time(f"{self.root}/{folder}", now) for folder in self._walked}
        changed = tuple(
            f"{folder}/" for folder, at in times.items() if at is None or at != self._walked[folder]
        )
        if len(changed) > PATHSPECS_AT_ONCE or any(
            prefix.startswith(each) or each == "/" for each in changed
        ):
            self.not_indexed = super()._list_unindexed(warnings)
        elif changed:
            options = ("--others", "--directory", *self._walk_options, "--")
            named = (f":(literal){folder}" for folder in changed)
            found = self.git.fields("ls-files", *options, *named, warnings=warnings)
            self.not_indexed = [*(p for p in self.not_indexed if not p.startswith(changed)), *found]
        self._walked = times
        return list(self.not_indexed)

    def _fit_to_add(self, paths: list[str]) -> list[str]:
        self.secrets |= set(filter(is_secrets_file, paths))
        sizes = {path: self._size_of(path) for path in paths if path not in self.secrets}
        self._large = {path for path, size in sizes.items() if size > MAX_FILE_BYTES}
        sizes = {path: size for path, size in sizes.items() if size <= MAX_FILE_BYTES}
        if sum(sizes.values()) > MAX_UNTRACKED_BYTES:
            untracked = sizes.keys() - self._objects.repo.git.fields("ls-files")
            if sum(sizes[path] for path in untracked) > MAX_UNTRACKED_BYTES:
                raise TreeError(
                    f"{self.root} has over {MAX_UNTRACKED_BYTES // 2**30} GiB of files that git "
                    "neither tracks nor ignores. Add them to .gitignore."
                )
        return [path for path in sizes if path not in self._unreadable]


def _change_time(folder: str, now: int) -> int | None:
    """Return when a folder last changed, 0 if it is gone, or None if that was only just now."""
    try:
        changed = os.lstat(folder).st_ctime_ns
    except OSError:
        return 0
    return changed if now - changed > SETTLED_NS else None


class GitTurnRepository(GitRepository):
    """`ports.checkpoints.TurnRepository`. It keeps no ref, so its objects stay in its folder."""

    _index_class = _TurnIndex
    _index: _TurnIndex

    def __init__(self, repo: RepoPaths, folder: Path, hidden: list[Path]) -> None:
        super().__init__(repo, folder, hidden)
        # No secrets file gets in, so the ignored ones need not be looked for.
        self._knows_secrets = True

    async def checkpoint(self) -> Checkpoint:
        return await in_thread(self._checkpoint)

    def _checkpoint(self) -> Checkpoint:
        began, repo = time.time_ns(), self._objects.repo
        snapshot, stamps = self._index.snapshot(), {}
        secrets = (path.removeprefix(repo.prefix) for path in self._index.secrets)
        for path in (*secrets, *self.left_out.large, *self.left_out.unreadable):
            with contextlib.suppress(OSError):
                info = os.lstat(os.path.join(self.path, path))
                stamps[path] = info.st_size, info.st_mtime_ns
        return Checkpoint(
            snapshot=snapshot,
            head=commits.head(repo.git),
            left_out=stamps,
            outside=frozenset(path.removeprefix(repo.prefix) for path in self._index.not_indexed),
            began_ns=began,
        )

    async def were_ignored(self, checkpoint: Checkpoint, paths: Collection[str]) -> set[str]:
        folders = tuple(path for path in checkpoint.outside if path.endswith("/"))

        def was_there(path: str) -> bool:
            with contextlib.suppress(OSError):
                if path.startswith(folders):
                    return os.lstat(f"{self.path}/{path}").st_ctime_ns < checkpoint.began_ns
            return path in checkpoint.outside

        return await self.lacks(checkpoint.snapshot, list(filter(was_there, paths)))

    async def lacks(self, snapshot: Snapshot, paths: Collection[str]) -> set[str]:
        if not paths:
            return set()
        prefix = self._objects.repo.prefix
        named = [f":(literal){prefix}{path}" for path in paths if len(paths) <= PATHSPECS_AT_ONCE]
        listing = ("ls-tree", "-r", "--name-only", snapshot, "--", *named)
        held = await in_thread(self._objects.git.fields, *listing)
        return set(paths) - {path.removeprefix(prefix) for path in held}

    async def carry_over(
        self, start: Snapshot, end: Snapshot, paths: Collection[str]
    ) -> tuple[Snapshot, Merge]:
        present, result = await self.snapshot(), await self.overlay(start, end, paths)
        return present, await self.merge(base=start, result=result, onto=present)

    async def prune(self, kept: Collection[Snapshot]) -> None:
        """Delete the objects that neither these snapshots nor the index need."""
        await in_thread(self._prune, kept)

    def _prune(self, kept: Collection[Snapshot]) -> None:
        git = self._index.git
        with self._index.locked(), locked(self._objects.folder):
            # They only label the sides of the last merge.
            for ref in (self._objects.folder / "refs" / "linx").iterdir():
                ref.unlink()
            stdin = "".join(f"{snapshot}\n" for snapshot in kept).encode()
            found = git.line("cat-file", "--batch-check=%(objectname)", stdin=stdin).splitlines()
            # A new object may be of a turn that another Session has not logged yet.
            git.run("prune", "--expire=1.day.ago", "--", *set(found).intersection(kept))
