"""Landing: the step that brings proven work into the user's folder, and accepts its Delivery."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

import attrs

from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.evidence import Attempt, Fault
from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.tree import EditedMeanwhile, Snapshot, TaskFiles, TreeError, name_some
from linx.services.delivery.folders import TaskFolder
from linx.services.delivery.run import Controls
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import LandedChange, Workspace
from linx.services.delivery.worktrees import InWorktree

# Judges merged files, given the checks of the Tasks that landed meanwhile.
JudgeMerged = Callable[[TaskFiles, Iterable[str]], Awaitable[Attempt]]


@attrs.frozen
class LandingFailure:
    """Why proven work did not land. The worker goes on from `base`."""

    fault: Fault
    detail: str
    base: Snapshot
    # Whether it costs the worker an attempt.
    counts: bool = True
    # The attempt with what ran on the merged files, if it came to that.
    judged: Attempt | None = None


@attrs.define(kw_only=True)
class Landing:
    """Lands the proven work of a run's Tasks, one at a time."""

    _workspace: Workspace
    _backlog: RunBacklog
    _controls: Controls
    # Whether each accepted Task gets a commit on the user's branch.
    _commit: bool
    _merging: asyncio.Lock = attrs.field(factory=asyncio.Lock, init=False)

    async def land(
        self, delivery: Delivery, folder: TaskFolder, judge: JudgeMerged
    ) -> Delivery | LandingFailure:
        """Return the Delivery accepted, or why its work could not land."""
        if not isinstance(folder, InWorktree):
            return await self._accept(delivery)
        async with self._merging:
            return await self._merge(delivery, folder, judge)

    async def finish(self, delivery: Delivery) -> Delivery:
        """Finish a landing that an earlier run began. Return the Delivery accepted or blocked."""
        try:
            return await self._accept(delivery)
        except EditedMeanwhile as error:
            *earlier, last = delivery.attempts
            last = attrs.evolve(last, fault=Fault.USER_EDITED, detail=str(error))
            shelf = await self._workspace.checkpoint(delivery, "shelf", delivery.result or "")
            blocked = advance(delivery, Trigger.BLOCK)
            return attrs.evolve(blocked, attempts=(*earlier, last), shelf=shelf)

    async def _merge(
        self, delivery: Delivery, folder: InWorktree, judge: JudgeMerged
    ) -> Delivery | LandingFailure:
        """Merge a worktree's work with the user's present files, check it there, and accept it."""
        workspace, repository = self._workspace, self._workspace.repository
        assert repository and delivery.base and delivery.result
        now = await workspace.observe()
        arrived, folder.seen = workspace.changes[folder.seen :], len(workspace.changes)
        folder.neighbour_checks |= dict.fromkeys(c for change in arrived for c in change.checks)
        overtaken = any(change.task_id for change in arrived)
        merge = await repository.merge(base=delivery.base, result=delivery.result, onto=now)
        edited = {path for change in arrived if not change.task_id for path in change.paths}
        if theirs := tuple(path for path in merge.conflicts if path in edited):
            return LandingFailure(Fault.USER_EDITED, str(EditedMeanwhile(theirs)), delivery.base)
        if merge.snapshot != delivery.result:
            await folder.tree.reset(merge.snapshot, untouched=True)
        if merge.conflicts:
            others = [change for change in arrived if change.paths & set(merge.conflicts)]
            detail = _conflict(merge.conflicts) + _landed_meanwhile(others)
            return LandingFailure(Fault.CONFLICT, detail, now, not overtaken)
        judged = await judge(TaskFiles(now, merge.snapshot), folder.neighbour_checks)
        if judged.fault:
            await folder.tree.reset(merge.snapshot)
            if merge.snapshot == delivery.result or judged.fault is Fault.TESTS_WEAKENED:
                return LandingFailure(judged.fault, judged.detail, now, not overtaken, judged)
            detail = f"Merged with the latest files, {judged.detail}{_landed_meanwhile(arrived)}"
            return LandingFailure(Fault.FAILS_MERGED, detail, now, not overtaken, judged)
        delivery = attrs.evolve(delivery, attempts=(*delivery.attempts[:-1], judged))
        await workspace.checkpoint(delivery, "base", now)
        try:
            return await self._accept(attrs.evolve(delivery, base=now, result=merge.snapshot))
        except EditedMeanwhile as error:
            return LandingFailure(Fault.USER_EDITED, str(error), now)

    async def _accept(self, delivery: Delivery) -> Delivery:
        """Write and commit the work, and return the Delivery accepted. Raise EditedMeanwhile.

        It can be done twice, as after a crash.
        """
        repository, base, result = self._workspace.repository, delivery.base, delivery.result
        assert base is not None and result is not None
        elsewhere, commit = delivery.folder != delivery.workspace, None
        await self._workspace.checkpoint(delivery, "result", result)
        if elsewhere or self._commit:
            await self._workspace.branch.require()
        if repository and (elsewhere or self._commit) and delivery.state is DeliveryState.WORKING:
            # Saved first: after a crash the next run then finishes this, and not the Task.
            delivery = advance(delivery, Trigger.LAND)
            await self._backlog.save(delivery)
        if repository and elsewhere:
            await self._workspace.write(delivery, base, result)
        if repository and self._commit:
            await self._workspace.branch.require()
            try:
                commit = await repository.commit(base, result, delivery.title)
            except TreeError as error:
                self._controls.notice(NoticeKind.COMMIT_FAILED, str(error), delivery.task_id)
        elif repository and not elsewhere:
            self._workspace.delivered.update(await repository.changed_paths(base, result))
        accepted = advance(delivery, Trigger.ACCEPT)
        strength = delivery.attempts[-1].strength
        return attrs.evolve(accepted, commit=commit, strength=strength, unshelved=(), broke=())


def _conflict(paths: tuple[str, ...]) -> str:
    return (
        f"The work conflicts with other changes in {name_some(paths, 50)}.\n"
        "These files now hold both sides. Keep what each means to do, and leave no conflict marker."
    )


def _landed_meanwhile(changes: Iterable[LandedChange]) -> str:
    """Return a line for each of these changes that is another Task's."""
    tasks = (change for change in changes if change.task_id)
    return "".join(f"\nMeanwhile Task {each.task_id} has landed: {each.title}" for each in tasks)
