"""Landing: the step that brings proven work into the user's folder, and accepts its Delivery."""

import asyncio

import attrs

from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.tree import EditedMeanwhile, Snapshot, TreeError, name_some
from linx.domain.delivery.work import Step
from linx.services.delivery.checks import Checks
from linx.services.delivery.folders import InWorktree, TaskFolder
from linx.services.delivery.run import Controls
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace


@attrs.frozen
class LandingFailure:
    """Why proven work did not land. The worker goes on from `base`."""

    fault: Fault
    detail: str
    base: Snapshot
    # Whether it costs the worker an attempt.
    counts: bool = True


@attrs.define(kw_only=True)
class Landing:
    """Lands the proven work of a run's Tasks, one at a time."""

    _workspace: Workspace
    _backlog: RunBacklog
    _checks: Checks
    _controls: Controls
    # Whether each accepted Task gets a commit on the user's branch.
    _commit: bool
    _merging: asyncio.Lock = attrs.field(factory=asyncio.Lock, init=False)

    async def land(
        self, delivery: Delivery, folder: TaskFolder, step: Step
    ) -> Delivery | LandingFailure:
        """Return the Delivery accepted, or why its work could not land."""
        if not isinstance(folder, InWorktree):
            return await self._accept(delivery)
        async with self._merging:
            return await self._merge(delivery, folder, step)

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
        self, delivery: Delivery, folder: InWorktree, step: Step
    ) -> Delivery | LandingFailure:
        """Merge a worktree's work with the user's present files, check it there, and accept it."""
        workspace, repository = self._workspace, self._workspace.repository
        assert repository and delivery.base and delivery.result
        now = await workspace.observe()
        arrived, folder.seen = workspace.changes[folder.seen :], len(workspace.changes)
        folder.neighbour_checks |= dict.fromkeys(c for change in arrived for c in change.checks)
        overtaken = any(change.task_id for change in arrived)
        merge = await repository.merge(base=delivery.base, result=delivery.result, onto=now)
        edited = {path for change in arrived for path in change.edited}
        if theirs := tuple(path for path in merge.conflicts if path in edited):
            return LandingFailure(Fault.USER_EDITED, str(EditedMeanwhile(theirs)), delivery.base)
        if merge.snapshot != delivery.result:
            await folder.tree.reset(merge.snapshot, untouched=True)
        if merge.conflicts:
            return LandingFailure(Fault.CONFLICT, _conflict(merge.conflicts), now, not overtaken)
        if merge.snapshot != delivery.result or folder.neighbour_checks:
            commands = dict.fromkeys(delivery.checks) | folder.neighbour_checks
            runs = await self._checks.until_failure(step, commands)
            if runs and not runs[-1].passed:
                await folder.tree.reset(merge.snapshot)
                detail = f"Merged with the latest files, {runs[-1]}"
                return LandingFailure(Fault.FAILS_MERGED, detail, now, not overtaken)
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
        if repository and (elsewhere or self._commit) and delivery.state is DeliveryState.WORKING:
            # Saved first: after a crash the next run then finishes this, and not the Task.
            delivery = advance(delivery, Trigger.LAND)
            await self._backlog.save(delivery)
        if repository and elsewhere:
            await self._workspace.write(delivery, base, result)
        if repository and self._commit:
            try:
                commit = await repository.commit(base, result, delivery.title)
            except TreeError as error:
                self._controls.notice(NoticeKind.COMMIT_FAILED, str(error), delivery.task_id)
        return attrs.evolve(advance(delivery, Trigger.ACCEPT), commit=commit, unshelved=())


def _conflict(paths: tuple[str, ...]) -> str:
    return (
        f"The work conflicts with other changes in {name_some(paths, 50)}.\n"
        "These files now hold both sides. Keep what each means to do, and leave no conflict marker."
    )
