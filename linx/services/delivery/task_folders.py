"""Where a Task is worked on: in the user's folder, or in a worktree of its own."""

from typing import Protocol

import attrs

from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.tree import EditedMeanwhile, Snapshot, name_some
from linx.ports.tree import WorkingTree, Worktree
from linx.services.delivery.checks import Checks
from linx.services.delivery.spec import Step
from linx.services.delivery.workspace import Workspace, checkpoint_name


@attrs.frozen
class LandingFailure:
    """Why proven work did not land. The worker goes on from `base`."""

    fault: Fault
    detail: str
    base: Snapshot
    counts: bool = True


class TaskFolder(Protocol):
    @property
    def tree(self) -> WorkingTree: ...

    async def enter(self, delivery: Delivery) -> Delivery:
        """Give it its `base`, and as `result` the files here, with any interrupted work in them."""

    async def tidied(self, snapshot: Snapshot) -> Snapshot:
        """The files after a check or a review, less what those left behind if that is safe."""

    async def land(self, delivery: Delivery, step: Step) -> Delivery | LandingFailure: ...

    async def shelve(self, delivery: Delivery) -> Delivery:
        """Put the work out of the way of other Tasks, in the Delivery's `shelf`."""


class InPlace:
    """Whatever could be the user's own edit is left in the folder."""

    def __init__(self, workspace: Workspace) -> None:
        self.tree = workspace.tree
        self._workspace = workspace
        self._back_to: Snapshot = ""

    async def enter(self, delivery: Delivery) -> Delivery:
        now = self._back_to = await self.tree.snapshot()
        base, left = delivery.base, delivery.result
        if base is None or delivery.folder != self.tree.path:
            return await self._from_scratch(delivery, now)
        # Edits made since the work was last seen are not the Task's. If that is unknown, as after
        # a crash, they are reviewed as the Task's and never shelved as such.
        repository = self._workspace.repository
        if left and repository and (edited := await self._workspace.carried(left, now, base)):
            base = self._back_to = edited
        return attrs.evolve(delivery, base=base, result=now)

    async def _from_scratch(self, delivery: Delivery, now: Snapshot) -> Delivery:
        """Work that was interrupted in a worktree is brought along."""
        work = await self._workspace.resumed(delivery, now)
        delivery = attrs.evolve(delivery, folder=self.tree.path, base=now, result=None)
        if work is not None:
            await self._workspace.move_in(delivery, now, work)
        return _holding(delivery, work)

    async def tidied(self, snapshot: Snapshot) -> Snapshot:
        return await self.tree.snapshot()

    async def land(self, delivery: Delivery, step: Step) -> Delivery | LandingFailure:
        return await self._workspace.accept(delivery)

    async def shelve(self, delivery: Delivery) -> Delivery:
        repository, shelf = self._workspace.repository, None
        if repository:
            shelf = await repository.shelve(checkpoint_name(delivery, "shelf"), self._back_to)
        left = self._back_to if repository else await self.tree.snapshot()
        grave = await self._workspace.grave_changes(delivery, left)
        unshelved = {suspect.path: suspect for suspect in (*delivery.unshelved, *grave)}
        return attrs.evolve(delivery, shelf=shelf, unshelved=tuple(unshelved.values()))


class InWorktree:
    """`start` is the user's files that the worktree holds, and `seen` the arrivals in them."""

    def __init__(
        self, workspace: Workspace, checks: Checks, tree: Worktree, start: Snapshot, seen: int
    ) -> None:
        self.tree = tree
        self._workspace, self._checks = workspace, checks
        self._start, self._seen = start, seen
        # The checks of the Tasks that landed while this one was at work.
        self._neighbours: dict[str, None] = {}

    async def enter(self, delivery: Delivery) -> Delivery:
        if work := await self._workspace.resumed(delivery, self._start):
            await self.tree.reset(work)
        return _holding(attrs.evolve(delivery, folder=self.tree.path, base=self._start), work)

    async def tidied(self, snapshot: Snapshot) -> Snapshot:
        # Caches that git does not ignore would conflict with those of every other worker.
        await self.tree.reset(snapshot)
        return snapshot

    async def land(self, delivery: Delivery, step: Step) -> Delivery | LandingFailure:
        workspace, repository = self._workspace, self._workspace.repository
        assert repository and delivery.base and delivery.result
        async with workspace.merging:
            now = await workspace.look()
            arrivals, self._seen = workspace.arrivals[self._seen :], len(workspace.arrivals)
            self._neighbours |= dict.fromkeys(c for arrival in arrivals for c in arrival.checks)
            overtaken = any(arrival.task_id for arrival in arrivals)
            merge = await repository.merge(base=delivery.base, result=delivery.result, onto=now)
            edited = {path for arrival in arrivals for path in arrival.edited}
            if theirs := tuple(path for path in merge.conflicts if path in edited):
                return LandingFailure(
                    Fault.USER_EDITED, str(EditedMeanwhile(theirs)), delivery.base
                )
            if merge.snapshot != delivery.result:
                await self.tree.reset(merge.snapshot, untouched=True)
            if merge.conflicts:
                return LandingFailure(
                    Fault.CONFLICT, _conflict(merge.conflicts), now, not overtaken
                )
            if merge.snapshot != delivery.result or self._neighbours:
                commands = dict.fromkeys(delivery.checks) | self._neighbours
                runs = await self._checks.until_failure(step, commands)
                if runs and not runs[-1].passed:
                    await self.tree.reset(merge.snapshot)
                    detail = f"Merged with the latest files, {runs[-1]}"
                    return LandingFailure(Fault.FAILS_MERGED, detail, now, not overtaken)
            await workspace.keep(delivery, "base", now)
            try:
                return await workspace.accept(
                    attrs.evolve(delivery, base=now, result=merge.snapshot)
                )
            except EditedMeanwhile as error:
                return LandingFailure(Fault.USER_EDITED, str(error), now)

    async def shelve(self, delivery: Delivery) -> Delivery:
        if (work := await self.tree.snapshot()) == delivery.base:
            return delivery
        return attrs.evolve(delivery, shelf=await self._workspace.keep(delivery, "shelf", work))


def _holding(delivery: Delivery, work: Snapshot | None) -> Delivery:
    """An attempt whose files are lost has to be made again."""
    unjudged = delivery.unjudged if work else None
    return attrs.evolve(delivery, result=work or delivery.base, unjudged=unjudged)


def _conflict(paths: tuple[str, ...]) -> str:
    return (
        f"The work conflicts with other changes in {name_some(paths, 50)}.\n"
        "These files now hold both sides. Keep what each means to do, and leave no conflict marker."
    )
