"""Taking an accepted Task's changes back, and bringing them back again."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

import attrs

from linx.domain.backlog import Backlog
from linx.domain.errors import BadInput
from linx.domain.issue import Delivery, DeliveryState, Task, TaskStatus
from linx.domain.tree import name_some
from linx.ports.tree import Repository, Trees

if TYPE_CHECKING:
    from linx.services.loop.loop import Loop


@attrs.frozen(kw_only=True)
class Reversal:
    """`paths` were changed, and the ref `checkpoint` holds the files as they were just before."""

    task_id: str
    title: str
    undone: bool
    paths: tuple[str, ...]
    checkpoint: str
    # The Task's own commit, which stays on the branch.
    commit: str | None


@attrs.frozen
class History:
    """A repo's Deliveries, oldest first, while no run can add to them."""

    _loop: "Loop"
    _repository: Repository
    _backlog: Backlog
    _deliveries: Sequence[Delivery]

    @classmethod
    @contextlib.asynccontextmanager
    async def held(cls, loop: "Loop", trees: Trees, repo: str) -> AsyncIterator["History"]:
        if not await loop.deliveries(repo):
            raise BadInput(f"No Task has been run in {repo}, so there is nothing to undo or redo.")
        if (repository := await trees.repository(repo)) is None:
            raise BadInput(f"{repo} is not under git, so it has no checkpoints. Edit it by hand.")
        with loop.files(repo).hold():
            backlog = await loop.backlog(repo)
            deliveries = [d for d in await loop.deliveries(repo) if d.task_id in backlog]
            yield cls(loop, repository, backlog, deliveries)

    async def undo(self, task_id: str | None) -> Reversal:
        wanted = task_id and self._backlog[task_id].id
        candidates = [d for d in self._accepted() if wanted in (None, d.task_id)]
        if not candidates:
            which = f"{task_id} is not" if task_id else "No Task is"
            raise BadInput(
                f"{which} accepted, so there is nothing to undo. See `linx loop report`."
            )
        delivery = candidates[-1]
        later = (self._backlog[d.task_id] for d in reversed(self._accepted()))
        if ids := tuple(dict.fromkeys(t.id for t in later if delivery.task_id in _needs(t))):
            raise BadInput(
                f"Cannot undo {delivery.task_id}: later work depends on it. "
                f"First undo {name_some(ids)}."
            )
        return await self._reverse(delivery, undo=True)

    async def redo(self) -> Reversal:
        candidates = [d for d in self._deliveries if self._can_return(d)]
        if not candidates:
            raise BadInput("There is nothing to redo: no Task is undone and waiting.")
        delivery = max(candidates, key=lambda d: d.modified)
        needs = (id for id in _needs(self._backlog[delivery.task_id]) if id in self._backlog)
        if ids := tuple(id for id in needs if self._backlog[id].status is not TaskStatus.DONE):
            raise BadInput(
                f"Cannot redo {delivery.task_id}: it depends on {name_some(ids)}, not done now. "
                "Run the loop instead."
            )
        return await self._reverse(delivery, undo=False)

    def _accepted(self) -> list[Delivery]:
        """In the order in which they landed."""
        accepted = (delivery for delivery in self._deliveries if delivery.accepted)
        return sorted(accepted, key=lambda delivery: delivery.finished or delivery.modified)

    def _can_return(self, delivery: Delivery) -> bool:
        """Not once the Task has been done anew."""
        return delivery.state is DeliveryState.UNDONE and not any(
            other.task_id == delivery.task_id and other.created > delivery.created
            for other in self._deliveries
            if other.accepted
        )

    async def _reverse(self, delivery: Delivery, *, undo: bool) -> Reversal:
        verb, repository = "undo" if undo else "redo", self._repository
        # Its checkpoint holds the files as they are now, and would bring them back if it failed.
        if unfinished := tuple(d.task_id for d in self._deliveries if self._is_half_landed(d)):
            raise BadInput(
                f"Cannot {verb}: the unfinished work of {name_some(unfinished)} is in the folder. "
                "Let `linx loop run-once` finish it first."
            )
        if not (delivery.base and delivery.result):
            raise BadInput(f"Cannot {verb} {delivery.task_id}: it ran with no checkpoints.")
        start, end = (delivery.result, delivery.base) if undo else (delivery.base, delivery.result)
        present = await repository.snapshot()
        merge = await repository.merge(base=start, result=end, onto=present)
        if merge.conflicts:
            cause = await self._explain(delivery, merge.conflicts)
            raise BadInput(f"Cannot {verb} {delivery.task_id}: {cause}")
        checkpoint = await repository.keep(f"before-{verb}/{delivery.task_id}", present)
        # The files first. After a crash the record is as it was, so the same command finishes.
        await repository.land(present, merge.snapshot)
        await self._loop.set_undone(delivery, undo)
        return Reversal(
            task_id=delivery.task_id,
            title=delivery.title,
            undone=undo,
            paths=tuple(await repository.changed_paths(present, merge.snapshot)),
            checkpoint=checkpoint,
            commit=delivery.commit,
        )

    def _is_half_landed(self, delivery: Delivery) -> bool:
        in_place = delivery.open and delivery.folder == delivery.workspace
        return in_place or delivery.state is DeliveryState.LANDING

    async def _explain(self, delivery: Delivery, conflicts: tuple[str, ...]) -> str:
        landed = delivery.finished or delivery.modified
        ids = [
            other.task_id
            for other in reversed(self._accepted())
            if (other.finished or other.modified) > landed and other.base and other.result
            if set(conflicts) & set(await self._repository.changed_paths(other.base, other.result))
        ]
        where = name_some(conflicts)
        if ids:
            return (
                f"later work changed the same lines of {where}. First undo {name_some(tuple(ids))}."
            )
        return f"the same lines of {where} were edited since. Take those edits back first."


def _needs(task: Task) -> list[str]:
    return [*task.depends_on, *(b.id for b in task.blocked_by if b.type == "task" and b.open)]
