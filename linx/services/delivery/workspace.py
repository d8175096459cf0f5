"""The user's folder during a run: its checkpoints, and the changes that arrive in it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable

import attrs

from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.tree import Head, Snapshot, TreeError, short_list
from linx.ports.clock import Clock
from linx.ports.tree import Checkout, Repository, WorkingTree
from linx.services.delivery.branch import BranchWatch
from linx.services.delivery.run import RunContext
from linx.services.delivery.volatile import VolatileFiles


@attrs.frozen(kw_only=True)
class LandedChange:
    """A change to the user's folder: a Task with its checks, or files that someone else edited."""

    task_id: str | None = None
    checks: tuple[str, ...] = ()
    title: str = ""
    paths: frozenset[str]

    @classmethod
    def of(cls, delivery: Delivery, paths: Iterable[str]) -> "LandedChange":
        return cls(
            task_id=delivery.task_id,
            title=delivery.title,
            checks=delivery.checks,
            paths=frozenset(paths),
        )


class Workspace:
    """The user's folder, or with `on_branch`, the branch's folder that stands in for it.

    Without git there is no `repository`, and no checkpoint is kept.
    """

    def __init__(self, tree: WorkingTree, repository: Repository | None, clock: Clock) -> None:
        self.tree, self.repository = tree, repository
        self.on_branch = repository.as_branch if repository else None
        self.volatile = VolatileFiles(repository, clock)
        self.branch = BranchWatch(repository)
        # The paths in which this run's Tasks, at work in this folder, left uncommitted changes.
        self.delivered: set[str] = set()
        self.changes: list[LandedChange] = []
        # Nobody starts from a change that is half landed.
        self._writing = asyncio.Lock()
        self._expected: Snapshot | None = None
        self._checkpoints: dict[Snapshot, str] = {}
        self._run_context: RunContext | None = None
        # The files that no snapshot holds, of which the run has had notice.
        self._unprotected: set[str] = set()

    @contextlib.asynccontextmanager
    async def watching(self, run_context: RunContext, issue: Issue | None) -> AsyncIterator[None]:
        """Keep the run on its branch for the block, and tell it what snapshots could not keep."""
        self._run_context = run_context
        known = issue and (issue.branch or issue.start_commit)
        start = Head(branch=issue.branch, commit=issue.start_commit) if issue and known else None
        try:
            async with self.branch.watching(run_context, start):
                yield
        finally:
            self._notice_unprotected_files()

    def notice(self, kind: NoticeKind, detail: str, task_id: str | None = None) -> None:
        """Give the run a notice, unless it has had the same one."""
        if self._run_context:
            self._run_context.notice_once(kind, detail, task_id)

    async def snapshot_and_track_edits(self) -> Snapshot:
        """Return the present files, and add any edit since the last call to `changes`."""
        async with self._writing:
            now = await self._present()
            await self.branch.require()
            if self._expected not in (None, now):
                edited = await self.tree.changed_paths(self._expected or now, now)
                self.changes.append(LandedChange(paths=frozenset(edited)))
            self._expected = now
            return now

    async def same(self, one: Snapshot, other: Snapshot) -> bool:
        """Return whether two snapshots hold the same work, whatever volatile files they have."""
        return await self.volatile.same(self.tree, one, other)

    def swapped_to(
        self, checkout: Checkout | None, snapshot: Snapshot, *, keep: Iterable[str] = ()
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Swap a checkout's files for a snapshot's during a block, or with None, swap nothing.

        Volatile files and those in `keep` stay as they are.
        """
        if checkout is None:
            return contextlib.nullcontext()
        return checkout.swapped_to(snapshot, keep=self.volatile.paths.union(keep))

    async def write(self, delivery: Delivery, base: Snapshot, result: Snapshot) -> None:
        """Write a Delivery's change to the user's files, or raise ConcurrentEdit."""
        assert self.repository is not None
        async with self._writing:
            await self.repository.land(base, result)
            await self._note_landed(delivery, base, result)

    async def commit_to_branch(
        self, delivery: Delivery, base: Snapshot, result: Snapshot, message: str
    ) -> str | None:
        """Commit a Delivery's change to the run's own branch, or raise BranchMoved."""
        assert self.on_branch is not None
        async with self._writing:
            commit = await self.on_branch.commit(base, result, message)
            await self._note_landed(delivery, base, result)
            return commit

    async def checkpoint(self, delivery: Delivery, name: str, snapshot: Snapshot) -> str | None:
        """Keep these files under a ref, and return it. One that this run has made is reused."""
        self._notice_unprotected_files()
        if self.repository and snapshot not in self._checkpoints:
            # No name is used for two states, so a ref that is on record keeps its meaning.
            name = checkpoint_name(delivery, f"{name}-{snapshot[:6]}")
            self._checkpoints[snapshot] = await self.repository.keep(name, snapshot)
        return self._checkpoints.get(snapshot)

    async def checkpoint_before_checks(self) -> Snapshot:
        """Checkpoint the present files, before commands run there outside of any Task."""
        now = await self._present()
        await self.branch.require()
        self._notice_unprotected_files()
        if self.repository and now not in self._checkpoints:
            await self.repository.keep("before-checks", now)
        return now

    async def rebased(self, base: Snapshot, result: Snapshot, onto: Snapshot) -> Snapshot | None:
        """Return `onto` with the change from `base` to `result`, or None if the two conflict."""
        assert self.repository is not None
        merge = await self.repository.merge(base=base, result=result, onto=onto)
        return None if merge.conflicts else merge.snapshot

    async def interrupted_work(self, delivery: Delivery, onto: Snapshot) -> Snapshot | None:
        """Return `onto` with the work that was interrupted in a worktree, if any, and it fits."""
        if not (self.repository and delivery.base and delivery.result):
            return None
        return await self.rebased(delivery.base, delivery.result, onto)

    async def has_snapshots_of(self, delivery: Delivery) -> bool:
        """Return whether an earlier run's snapshots can be read here, unlike another clone's."""
        try:
            if delivery.base is not None:
                await self.tree.changed_paths(delivery.base, await self.tree.snapshot())
        except TreeError:
            return False
        return True

    async def _present(self) -> Snapshot:
        return await (self.on_branch.sync_to_tip() if self.on_branch else self.tree.snapshot())

    async def _note_landed(self, delivery: Delivery, base: Snapshot, result: Snapshot) -> None:
        self._expected = self._expected and await self.rebased(base, result, self._expected)
        self.changes.append(LandedChange.of(delivery, await self.tree.changed_paths(base, result)))

    def _notice_unprotected_files(self) -> None:
        left_out = self.tree.left_out
        kinds = {NoticeKind.LARGE_FILE: left_out.large, NoticeKind.UNREADABLE: left_out.unreadable}
        for kind, paths in kinds.items():
            if new := tuple(p for p in dict.fromkeys(paths) if p not in self._unprotected):
                self.notice(kind, short_list(new, 20))
                self._unprotected.update(new)
        for rescue in self.repository.pop_rescued_edits() if self.repository else ():
            self.notice(NoticeKind.EDITS_REMOVED, str(rescue))


def checkpoint_name(delivery: Delivery, name: str) -> str:
    return f"{delivery.task_id.replace('/', '-')}/{delivery.id[:8]}/{name}"
