"""The user's folder under git, and its worktrees."""

import contextlib
import hashlib
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from linx.adapters.git import commits, history, landing, worktrees
from linx.adapters.git.git import RepoPaths, in_thread, locked
from linx.adapters.git.index import Index
from linx.adapters.git.objects import Objects
from linx.domain.delivery.tree import FileChange, Head, IgnoredChanges, Merge, Snapshot

_LONGEST_REF_NAME = 200


class _GitFiles:
    def __init__(self, objects: Objects, index: Index) -> None:
        self._objects, self._index = objects, index

    @property
    def path(self) -> str:
        return str(self._index.root / self._objects.repo.prefix)

    async def snapshot(self) -> Snapshot:
        return await in_thread(self._index.snapshot)

    async def changed_paths(self, before: Snapshot, after: Snapshot) -> Sequence[str]:
        differences = await in_thread(self._objects.differences, before, after)
        return sorted(d.path.removeprefix(self._objects.repo.prefix) for d in differences)

    async def changes(self, before: Snapshot, after: Snapshot) -> Sequence[FileChange]:
        changes = await in_thread(self._objects.changes, before, after)
        return sorted(changes, key=lambda change: change.path)

    async def read(self, snapshot: Snapshot, path: str) -> str | None:
        name = f"{snapshot}:{self._objects.repo.prefix}{path}"
        data = await in_thread(self._objects.git.run, "cat-file", "blob", name, ok=(128,))
        return data.decode(errors="replace") or None

    async def overlay(self, onto: Snapshot, source: Snapshot, paths: Collection[str]) -> Snapshot:
        return await in_thread(self._objects.overlay, onto, source, paths)

    @contextlib.asynccontextmanager
    async def showing(
        self, snapshot: Snapshot, *, keep: Collection[str] = ()
    ) -> AsyncIterator[None]:
        present = await self.snapshot()
        shown = await self.overlay(snapshot, present, keep)
        await in_thread(landing.land, self._objects, self._index, present, shown)
        try:
            yield
        finally:
            await in_thread(landing.land, self._objects, self._index, shown, present)

    async def list_ignored(self) -> str:
        return "none"

    async def ignored_changes(self, listing: str) -> IgnoredChanges:
        return IgnoredChanges()

    @contextlib.asynccontextmanager
    async def without(self, ignored: Collection[str]) -> AsyncIterator[None]:
        yield


class GitWorktree(_GitFiles):
    fresh = True

    async def reset(
        self, snapshot: Snapshot, *, untouched: bool = False, copy: Sequence[str] = ()
    ) -> None:
        await in_thread(worktrees.fill, self._objects, self._index, snapshot, copy, untouched)


class GitRepository(_GitFiles):
    """A workspace under git. `ports.tree.Repository` says what each method promises."""

    def __init__(self, repo: RepoPaths, folder: Path, hidden: Sequence[Path]) -> None:
        """Open it, with `folder` for linx's own data. `hidden` folders stay out of snapshots."""
        objects = Objects(repo, folder / "git")
        inside = (path for path in hidden if path.is_relative_to(repo.root))
        self._hidden = [f"{path.relative_to(repo.root)}/" for path in inside]
        super().__init__(objects, Index(objects, repo.root, folder, self._hidden))
        self._folder, self._pool = folder, folder / "worktrees"
        self._idle: list[GitWorktree] = []

    async def head(self) -> Head:
        return await in_thread(history.head, self._objects.repo.git)

    async def recover(self) -> None:
        return

    async def untracked(self, paths: Collection[str]) -> set[str]:
        repo = self._objects.repo
        names = (f":(literal){repo.prefix}{path}" for path in paths)
        tracked = await in_thread(repo.git.fields, "ls-files", "--", *names)
        return set(paths) - {path.removeprefix(repo.prefix) for path in tracked}

    async def keep(self, name: str, snapshot: Snapshot) -> str:
        return await in_thread(self._keep, name, snapshot)

    async def checkpoints(self) -> Mapping[str, Snapshot]:
        git, columns = self._objects.repo.git, "--format=%(refname) %(tree)"
        listing = await in_thread(git.line, "for-each-ref", columns, "refs/linx/")
        return dict(line.split(" ") for line in listing.split("\n") if line)

    async def ignored_since(self, moment: datetime) -> Sequence[str]:
        paths = await in_thread(self._index.ignored_since, moment.timestamp())
        return [path.removeprefix(self._objects.repo.prefix) for path in paths]

    async def shelve(self, name: str, back_to: Snapshot) -> str | None:
        present = await self.snapshot()
        if not await self.changed_paths(back_to, present):
            return None
        ref = await self.keep(name, present)
        await self.land(present, back_to)
        # What the work hid behind new ignore rules shows now that the old rules are back.
        if await self.changed_paths(back_to, left := await self.snapshot()):
            whole = await self.merge(base=back_to, result=left, onto=present)
            await self.keep(name, left if whole.conflicts else whole.snapshot)
            await self.land(left, back_to)
        return ref

    async def merge(self, *, base: Snapshot, result: Snapshot, onto: Snapshot) -> Merge:
        return await in_thread(self._objects.merge, base=base, result=result, onto=onto)

    async def land(self, before: Snapshot, after: Snapshot) -> None:
        await in_thread(landing.land, self._objects, self._index, before, after)

    async def commit(self, before: Snapshot, after: Snapshot, message: str) -> str | None:
        return await in_thread(commits.commit, self._objects, before, after, message)

    @contextlib.asynccontextmanager
    async def worktree(
        self, start: Snapshot, *, copy: Sequence[str] = ()
    ) -> AsyncIterator[GitWorktree]:
        worktree = self._idle.pop() if self._idle else await self._new_worktree()
        await worktree.reset(start, copy=copy)
        try:
            yield worktree
        finally:
            worktree.fresh = False
            self._idle.append(worktree)

    async def remove_worktrees(self) -> None:
        self._idle.clear()
        await in_thread(worktrees.remove_all, self._objects, self._pool)

    async def _new_worktree(self) -> GitWorktree:
        index = await in_thread(worktrees.new_index, self._objects, self._pool, self._hidden)
        return GitWorktree(self._objects, index)

    def _keep(self, name: str, snapshot: Snapshot) -> str:
        ref, git = _ref_for(name), self._objects.repo.git
        with locked(self._folder / "checkpoints"):
            earlier = git.resolve(ref)
            commit = self._objects.commit(snapshot, f"linx checkpoint: {name}", earlier)
            self._objects.publish()
            git.run("update-ref", ref, commit, earlier or "")
        return ref


def _ref_for(name: str) -> str:
    """Return the ref for a checkpoint's name.

    It is one level deep, since git cannot have both the refs `a` and `a/b`.
    """
    plain = re.sub(r"[^\w-]", "_", name.replace("/", "--"))
    short = plain.encode()[:_LONGEST_REF_NAME].decode(errors="ignore")
    if short and short == name.replace("/", "--"):
        return f"refs/linx/{short}"
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"refs/linx/{short}-{digest[:8]}"
