"""Taking an accepted Task's changes back, and bringing them back again."""

from collections.abc import Awaitable, Callable, Sequence

import attrs

from linx._util.text import title_of
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, DeliveryState, Task, TaskStatus
from linx.domain.delivery.result import Reversal
from linx.domain.delivery.tree import ConcurrentEdit, PendingReversal, TreeError, short_list
from linx.domain.errors import BadInput
from linx.domain.forge import sanitize_text
from linx.domain.report import LANDED
from linx.ports.pod import LocalStore
from linx.ports.tree import Repository

# Records that the Delivery with an id is undone, or is redone.
_SetUndone = Callable[[str, bool], Awaitable[None]]


class UndoHistory:
    """Undoes and redoes a repo's Deliveries. The caller holds the repo's lock.

    A Task that was reopened and repaired has several, which go and come back together.
    """

    def __init__(
        self,
        repository: Repository,
        backlog: Backlog,
        deliveries: Sequence[Delivery],
        set_undone: _SetUndone,
    ) -> None:
        self._repository, self._set_undone = repository, set_undone
        self._backlog, self._deliveries = backlog, deliveries
        self._latest = {delivery.task_id: delivery for delivery in self._deliveries}
        landed = (delivery for delivery in self._latest.values() if delivery.state in LANDED)
        self._newest_first = sorted(landed, key=lambda delivery: delivery.ended)[::-1]

    async def undo(self, task_id: str | None) -> Reversal:
        done = await self._just_finished(task_id, undo=True)
        return done or await self._reverse(self.to_undo(task_id), undo=True)

    def to_undo(self, task_id: str | None) -> list[Delivery]:
        """Return the Deliveries that an undo would take back, or raise BadInput."""
        ids = [delivery.task_id for delivery in self._newest_first]
        wanted = self._backlog[task_id].id if task_id else next(iter(ids), None)
        if wanted not in ids:
            which = f"{task_id} is not" if task_id else "No Task is"
            raise BadInput(
                f"{which} accepted, so there is nothing to undo. See `linx loop report`."
            )
        if later := tuple(id for id in ids if wanted in _prerequisites(self._backlog[id])):
            raise BadInput(
                f"Cannot undo {wanted}: later work depends on it. First undo {short_list(later)}."
            )
        return [d for d in self._deliveries if d.task_id == wanted and d.state in LANDED]

    async def redo(self, task_id: str | None = None) -> Reversal:
        if done := await self._just_finished(task_id, undo=False):
            return done
        undone = (d for d in self._latest.values() if d.state is DeliveryState.UNDONE)
        if not (waiting := [d for d in undone if task_id in (None, d.task_id)]):
            if task_id is not None:
                raise BadInput(f"Cannot redo {task_id}: it is not undone, or was run since.")
            raise BadInput("There is nothing to redo: no Task is undone and not run since.")
        last = max(waiting, key=lambda delivery: delivery.modified)
        needs = (id for id in _prerequisites(self._backlog[last.task_id]) if id in self._backlog)
        if ids := tuple(id for id in needs if self._backlog[id].status is not TaskStatus.DONE):
            raise BadInput(
                f"Cannot redo {last.task_id}: it depends on {short_list(ids)}, not done now. "
                "Run the loop instead."
            )
        # What was undone before the Task was done anew stays undone.
        own = (d for d in self._deliveries if d.task_id == last.task_id)
        together = [d for d in own if d.state is last.state and d.modified >= last.created]
        return await self._reverse(together, undo=False)

    async def _just_finished(self, task_id: str | None, *, undo: bool) -> Reversal | None:
        """Return the reversal that was cut short, if this command has finished it and asks for it.

        Whoever repeats a killed `undo` does not mean to take back a second Task.
        """
        resumed = self._repository.take_resumed_reversal()
        if resumed is None or resumed.undone != undo:
            return None
        last = next((d for d in self._latest.values() if d.id in resumed.delivery_ids), None)
        if last and task_id in (None, last.task_id) and (last.state in LANDED) != undo:
            return await _as_reversal(self._repository, resumed, last)
        return None

    async def _reverse(self, deliveries: Sequence[Delivery], *, undo: bool) -> Reversal:
        verb, repository, last = "undo" if undo else "redo", self._repository, deliveries[-1]
        refusal = f"Cannot {verb} {last.task_id}"
        if cut_short := tuple(d.task_id for d in self._latest.values() if _is_half_written(d)):
            raise BadInput(
                f"{refusal}: a crash left the work of {short_list(cut_short)} half done. "
                "Run the loop to finish it first."
            )
        if pending := await repository.pending_reversal():
            raise BadInput(
                f"{refusal}: an earlier undo or redo was cut short on "
                f"{pending.branch or 'a detached HEAD'}. Run `linx loop status` there first."
            )
        branch = repository.as_branch
        present = wanted = await (branch.sync_to_tip() if branch else repository.snapshot())
        for delivery in reversed(deliveries) if undo else deliveries:
            if not (delivery.base and delivery.result):
                raise BadInput(f"{refusal}: it has no checkpoints. Edit the files by hand.")
            start, end = (delivery.base, delivery.result)[:: -1 if undo else 1]
            merge = await repository.merge(base=start, result=end, onto=wanted)
            if merge.conflicts:
                raise BadInput(
                    f"{refusal}: {await self._explain_conflict(delivery, merge.conflicts)}"
                )
            wanted = merge.snapshot
        pending = PendingReversal(
            before=present,
            after=wanted,
            checkpoint=await repository.keep(f"{last.task_id}/before-{verb}", present),
            branch=(await repository.head()).branch,
            delivery_ids=tuple(delivery.id for delivery in deliveries),
            undone=undo,
        )
        await repository.keep(f"{last.task_id}/after-{verb}", wanted)
        # From here on, the next command finishes whatever a kill leaves undone.
        await repository.note_reversal(pending)
        commit = None
        try:
            if branch:
                # The Task's commit may have been pushed, so it stays and another takes it back.
                commit = await branch.commit(present, wanted, _reversal_message(deliveries, undo))
            else:
                await repository.land(present, wanted)
        except TreeError as error:
            if isinstance(error, ConcurrentEdit) or not await _has_begun(repository, pending):
                await repository.note_reversal(None)
            raise
        reversal = await _record(repository, pending, deliveries, self._set_undone)
        return attrs.evolve(reversal, new_commit=commit)

    async def _explain_conflict(self, delivery: Delivery, conflicts: tuple[str, ...]) -> str:
        """Return the reason for a conflict: a later Task's work, or the user's edits."""
        ids = [
            other.task_id
            for other in self._newest_first
            if other.task_id != delivery.task_id and other.ended > delivery.ended
            if other.base and other.result
            if set(conflicts) & set(await self._repository.changed_paths(other.base, other.result))
        ]
        where = f"the same lines of {short_list(conflicts)}"
        if ids:
            return f"later work changed {where}. First undo {short_list(tuple(ids))}."
        return f"{where} were edited since. Take those edits back first."


async def finish_reversal(
    repository: Repository, store: LocalStore, set_undone: _SetUndone
) -> None:
    """Finish the undo or redo that a kill cut short on this branch. Hold the repo's lock.

    Raise TreeError, with the rest of it finished, if some of its files were edited since.
    """
    pending = await repository.pending_reversal()
    if pending is None or pending.branch != (await repository.head()).branch:
        return
    found = [await store.get(Delivery, id) for id in pending.delivery_ids]
    if not (deliveries := [delivery for delivery in found if delivery]):
        return  # It was begun from another linx home, which has the records.
    if not await _has_begun(repository, pending):
        await repository.note_reversal(None)
        return
    edited: tuple[str, ...] = ()
    if repository.as_branch is None:
        edited = tuple(await repository.land_around_edits(pending.before, pending.after))
    reversal = await _record(repository, pending, deliveries, set_undone)
    if edited:
        raise TreeError(
            f"The {'undo' if pending.undone else 'redo'} of {reversal.task_id} was cut short. "
            f"It is finished now, but for {short_list(edited)}, which you have edited since. "
            "Look at those files, then go on."
        )


async def _has_begun(repository: Repository, pending: PendingReversal) -> bool:
    """Return whether a reversal may have changed anything. On a branch it is whole or not there."""
    if (branch := repository.as_branch) is None:
        return True
    now = await branch.sync_to_tip()
    merge = await branch.merge(base=pending.before, result=pending.after, onto=now)
    return merge.snapshot == now


def _reversal_message(deliveries: Sequence[Delivery], undo: bool) -> str:
    """Return a message in git's own words, which tools for commit messages let through."""
    verb, does = ("Revert", "reverts") if undo else ("Reapply", "reapplies")
    lines = [f"This {does} commit {each.commit}." for each in deliveries if each.commit]
    return sanitize_text("\n".join([f'{verb} "{title_of(deliveries[-1].title, 60)}"', "", *lines]))


async def _record(
    repository: Repository,
    pending: PendingReversal,
    deliveries: Sequence[Delivery],
    set_undone: _SetUndone,
) -> Reversal:
    """End a reversal whose files are written. It can be done twice, as after a crash."""
    for delivery in deliveries:
        # Also if the store has it already, as `backlog.json` is written after that.
        await set_undone(delivery.id, pending.undone)
    reversal = await _as_reversal(repository, pending, deliveries[-1])
    # Last, since from here on the same command again would take back a second Task.
    await repository.note_reversal(None)
    return reversal


async def _as_reversal(
    repository: Repository, pending: PendingReversal, last: Delivery
) -> Reversal:
    return Reversal(
        task_id=last.task_id,
        title=last.title,
        undone=pending.undone,
        paths=tuple(await repository.changed_paths(pending.before, pending.after)),
        checkpoint=pending.checkpoint,
        commit=last.commit,
    )


def _prerequisites(task: Task) -> list[str]:
    """Return the ids of the Tasks that a Task depends on or is blocked by."""
    return [*task.depends_on, *(b.id for b in task.blocked_by if b.type == "task" and b.open)]


def _is_half_written(delivery: Delivery) -> bool:
    """Return whether a crash left part of a Delivery's work in the user's folder.

    The next run could not tell a change made now from that Delivery's own.
    """
    in_place = delivery.open and delivery.base and delivery.folder == delivery.workspace
    return bool(in_place and not delivery.result) or delivery.state is DeliveryState.LANDING
