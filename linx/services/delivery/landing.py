"""Landing: the step that brings proven work into the user's folder or onto the run's branch."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

import attrs

from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.evidence import Attempt, Fault
from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.tree import (
    BranchMoved,
    ConcurrentEdit,
    Snapshot,
    TaskFiles,
    TreeError,
    UnfitToCommit,
    WriteFailed,
    short_list,
)
from linx.domain.forge import sanitize_text
from linx.domain.masking import Secrets
from linx.presentation.commit_message import task_trailer
from linx.services.delivery.folders import TaskFolder
from linx.services.delivery.hooks import HookOutcome
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import LandedChange, Workspace
from linx.services.delivery.worktrees import WorktreeFolder

# Judges merged files, given the checks of the Tasks that landed meanwhile.
JudgeMerged = Callable[[TaskFiles, Iterable[str]], Awaitable[Attempt]]
# Writes the message for a Delivery's commit, and has the hooks look at that and at its files.
PrepareCommit = Callable[[Delivery], Awaitable[HookOutcome]]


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
    _run_context: RunContext
    _secrets: Secrets
    # Whether each accepted Task gets a commit on the user's branch.
    _commit: bool
    _merging: asyncio.Lock = attrs.field(factory=asyncio.Lock, init=False)

    async def land(
        self, delivery: Delivery, folder: TaskFolder, judge: JudgeMerged, prepare: PrepareCommit
    ) -> Delivery | LandingFailure:
        """Return the Delivery accepted, or why its work could not land."""
        if not isinstance(folder, WorktreeFolder):
            return await self._prepare_and_accept(delivery, prepare)
        async with self._merging:
            while True:
                merged = await self._merge(delivery, folder, judge)
                if isinstance(merged, LandingFailure):
                    return merged
                try:
                    return await self._prepare_and_accept(merged, prepare)
                except BranchMoved:
                    # Someone's commit came first. The work is merged with it, and checked again.
                    delivery = merged

    async def finish(self, delivery: Delivery) -> Delivery:
        """Finish a landing that an earlier run began. Return the Delivery accepted or blocked."""
        repository = self._workspace.repository
        if repository and (commit := await repository.find_commit_with(task_trailer(delivery))):
            return _accepted(delivery, commit)
        try:
            return await self._accept(await self._rebase_onto_tip(delivery))
        except (ConcurrentEdit, UnfitToCommit) as error:
            *earlier, last = delivery.attempts
            last = attrs.evolve(last, fault=Fault.USER_EDITED, detail=str(error))
            shelf = await self._workspace.checkpoint(delivery, "shelf", delivery.result or "")
            blocked = advance(delivery, Trigger.BLOCK)
            return attrs.evolve(blocked, attempts=(*earlier, last), shelf=shelf)

    async def _rebase_onto_tip(self, delivery: Delivery) -> Delivery:
        """Return the Delivery with its work carried over to where its branch is by now."""
        if (branch := self._workspace.on_branch) is None:
            return delivery
        assert delivery.base and delivery.result
        now = await self._workspace.snapshot_and_track_edits()
        merge = await branch.merge(base=delivery.base, result=delivery.result, onto=now)
        if merge.conflicts:
            cause = f"The branch has other changes to {short_list(merge.conflicts)} by now."
            raise UnfitToCommit(cause, "Run the command again to have the Task done on those.")
        await self._workspace.checkpoint(delivery, "base", now)
        return attrs.evolve(delivery, base=now, result=merge.snapshot)

    async def _merge(
        self, delivery: Delivery, folder: WorktreeFolder, judge: JudgeMerged
    ) -> Delivery | LandingFailure:
        """Merge a worktree's work with the present files, and check it there."""
        workspace, repository = self._workspace, self._workspace.repository
        assert repository and delivery.base and delivery.result
        now = await workspace.snapshot_and_track_edits()
        arrived = [*folder.missed, *workspace.changes[folder.included_changes :]]
        folder.missed, folder.included_changes = [], len(workspace.changes)
        folder.neighbour_checks |= dict.fromkeys(c for change in arrived for c in change.checks)
        # On a branch all other changes are commits, so a worker can lose none by merging them.
        edits = [change for change in arrived if not (change.task_id or workspace.on_branch)]
        overtaken = len(edits) < len(arrived)
        merge = await repository.merge(base=delivery.base, result=delivery.result, onto=now)
        edited = {path for change in edits for path in change.paths}
        if theirs := tuple(path for path in merge.conflicts if path in edited):
            return LandingFailure(Fault.USER_EDITED, str(ConcurrentEdit(theirs)), delivery.base)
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
        return attrs.evolve(delivery, base=now, result=merge.snapshot)

    async def _prepare_and_accept(
        self, delivery: Delivery, prepare: PrepareCommit
    ) -> Delivery | LandingFailure:
        base, judged = delivery.base, delivery.attempts[-1]
        assert base is not None
        if self._commit and self._workspace.repository:
            outcome = await prepare(delivery)
            if outcome.refusal:
                # A rewrite of merged files is no fault of the worker's, but it needs a review.
                counts = outcome.files == delivery.result
                return LandingFailure(Fault.HOOK_REFUSED, outcome.refusal, base, counts, judged)
            delivery = attrs.evolve(delivery, message=outcome.message)
        try:
            return await self._accept(delivery)
        except ConcurrentEdit as error:
            return LandingFailure(Fault.USER_EDITED, str(error), base)
        except UnfitToCommit as error:
            return LandingFailure(Fault.WOULD_NOT_LAND, error.cause, base)

    async def _accept(self, delivery: Delivery) -> Delivery:
        """Write and commit the work, and return the Delivery accepted. Raise ConcurrentEdit.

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
        mask = self._secrets.mask
        message = mask(delivery.message) or sanitize_text(mask(delivery.title))
        if self._workspace.on_branch:
            commit = await self._workspace.commit_to_branch(delivery, base, result, message)
            return _accepted(delivery, commit)
        if repository and elsewhere:
            await self._workspace.write(delivery, base, result)
        if repository and self._commit:
            await self._workspace.branch.require()
            try:
                commit = await repository.commit(base, result, message)
            except WriteFailed:
                # The Delivery is still landing, so the next run makes the commit.
                raise
            except TreeError as error:
                self._run_context.notice(NoticeKind.COMMIT_FAILED, str(error), delivery.task_id)
        elif repository and not elsewhere:
            self._workspace.delivered.update(await repository.changed_paths(base, result))
        return _accepted(delivery, commit)


def _accepted(delivery: Delivery, commit: str | None) -> Delivery:
    accepted, strength = advance(delivery, Trigger.ACCEPT), delivery.attempts[-1].strength
    return attrs.evolve(
        accepted, commit=commit, message="", strength=strength, unshelved=(), broke=()
    )


def _conflict(paths: tuple[str, ...]) -> str:
    return (
        f"The work conflicts with other changes in {short_list(paths, 50)}.\n"
        "These files now hold both sides. Keep what each means to do, and leave no conflict marker."
    )


def _landed_meanwhile(changes: Iterable[LandedChange]) -> str:
    """Return a line for each of these changes that is another Task's."""
    tasks = (change for change in changes if change.task_id)
    return "".join(f"\nMeanwhile Task {each.task_id} has landed: {each.title}" for each in tasks)
