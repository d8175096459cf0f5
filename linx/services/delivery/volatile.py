"""Files that change with nobody at work on them: a check's report, a server's log or database."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterable

from linx.domain.delivery.tree import (
    SQLITE_ENDINGS,
    ChangeKind,
    FileChange,
    Snapshot,
    is_log_or_database,
)
from linx.ports.clock import Clock
from linx.ports.tree import Repository, WorkingTree

# How long a file that changed under a review is watched, to see if it goes on changing by itself.
_WATCH_SECONDS = (0.1, 0.4, 1.5)


class VolatileFiles:
    """Learns by watching which files are volatile. Those are no part of any Task's work.

    One change proves nothing, as a formatter changes a source file once too. So a file that git
    tracks is volatile only if it is seen to change by itself.
    """

    def __init__(self, repository: Repository | None, clock: Clock) -> None:
        self.paths: set[str] = set()
        self._repository, self._clock = repository, clock
        self._created_by_checks: set[str] = set()
        self._written_by_checks: set[str] = set()
        self._added_by_tasks: set[str] = set()
        # How often each path changed while no worker was at work on it.
        self._idle_changes: Counter[str] = Counter()

    @property
    def any_seen(self) -> bool:
        """Whether any file has changed with no worker at work on it."""
        return bool(self.paths or self._idle_changes)

    @property
    def made_by_checks(self) -> set[str]:
        """The volatile files, and those that a check has created."""
        return self.paths | self._created_by_checks

    async def same(self, tree: WorkingTree, one: Snapshot, other: Snapshot) -> bool:
        """Return whether two snapshots differ only in volatile files and in what checks created."""
        if one == other or not (self.paths or self._created_by_checks):
            return one == other
        changed = set(await tree.changed_paths(one, other)) - self.paths
        if not changed or not changed <= self._created_by_checks:
            return not changed
        changes = await tree.changes(one, other)
        return all(c.kind is not ChangeKind.MODIFIED for c in changes if c.path in changed)

    async def note_checks(
        self, tree: WorkingTree, before: Snapshot, after: Snapshot, work: Collection[str] = ()
    ) -> set[str]:
        """Record what checks changed, and return the new files with all volatile ones.

        `work` is the paths that the Task had changed before the checks ran.
        """
        changes = await tree.changes(before, after) if before != after else ()
        changed = {change.path for change in changes if change.kind is not ChangeKind.DELETED}
        created = {change.path for change in changes if change.kind is ChangeKind.ADDED}
        created -= self._added_by_tasks
        self.paths |= changed & self._created_by_checks
        self._created_by_checks |= created
        self._written_by_checks |= changed.difference(work)
        await self._count(changed.difference(work))
        return created | self.paths

    async def note_logs_and_databases(self, base: Snapshot, now: Snapshot, checks: str) -> None:
        """Learn the user's untracked logs and databases among what changed while a worker worked.

        Watching would come too late for them: a counter-check would move them from under their
        server first. One that the text of the Task's `checks` names may be its work.
        """
        if not (repository := self._repository):
            return
        changed = set(filter(is_log_or_database, await repository.changed_paths(base, now)))
        changed -= self.paths | self._added_by_tasks
        if changed := {path for path in changed if posixpath.basename(path) not in checks}:
            kinds = {change.path: change.kind for change in await repository.changes(base, now)}
            # A database's journal comes and goes with its writes.
            self.paths |= await repository.untracked(
                [
                    p
                    for p in changed
                    if kinds.get(p) is ChangeKind.MODIFIED or p.endswith(SQLITE_ENDINGS)
                ]
            )

    def note_work(self, changes: Iterable[FileChange]) -> None:
        """Learn which files a Task delivers. What a check does to one of those always counts."""
        added = {change.path for change in changes if change.kind is ChangeKind.ADDED}
        self._added_by_tasks |= added
        self._created_by_checks -= added

    async def unexplained(self, tree: WorkingTree, before: Snapshot, calls: str) -> list[str]:
        """Return the paths that changed under an analysis or a review, and are not volatile.

        `calls` is the text of that agent's commands and edits. What they name is its own doing.
        """
        now = await tree.snapshot()
        changed = set(await tree.changed_paths(before, now)) if now != before else set()
        changed -= self._written_by_checks
        await self._count({path for path in changed if posixpath.basename(path) not in calls})
        for seconds in _WATCH_SECONDS:
            if changed <= self.paths:
                break
            await self._clock.sleep(seconds)
            self.paths |= changed.intersection(await tree.changed_paths(now, await tree.snapshot()))
        return sorted(changed - self.paths)

    async def _count(self, paths: set[str]) -> None:
        self._idle_changes.update(paths)
        again = {path for path in paths if self._idle_changes[path] > 1}
        again -= self.paths | self._added_by_tasks
        if again and self._repository:
            again = await self._repository.untracked(again)
        self.paths |= again
