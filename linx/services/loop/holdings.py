"""All the work that was done in one folder, by the loop and by Symphony, as one backlog."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from linx.domain.backlog import Backlog
from linx.domain.issue import Delivery, DeliveryState, Issue, IssueStatus, Task, TaskStatus
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.ledger import deliveries_of, stored_tasks
from linx.services.loop.records import scope_of

if TYPE_CHECKING:
    from linx.services.loop.loop import Loop


@attrs.frozen(kw_only=True)
class Holdings:
    """Each Task's Deliveries are oldest first.

    Where Issues use the same id, the loop's Task keeps it, or else the newest. The others are
    `ID@N`, for the folder's Nth Symphony Issue.
    """

    backlog: Backlog
    deliveries: Sequence[Delivery]

    @classmethod
    async def of(cls, loop: "Loop", store: LocalStore, root: str) -> "Holdings":
        tasks = {task.id: task for task in await loop.backlog(root)}
        deliveries = [d for d in await loop.deliveries(root) if d.task_id in tasks]
        issues = [i for i in await store.recent(Issue, workspace=root) if i.scope != scope_of(root)]
        issues.sort(key=lambda issue: issue.created)
        for number, issue in reversed(list(enumerate(issues, 1))):
            stored = await stored_tasks(store, root, issue.scope)
            names = {id: f"{id}@{number}" if id in tasks else id for id in stored}
            tasks |= {
                names[id]: _renamed(stored[id], names) for id in issue.task_ids if id in stored
            }
            deliveries += [
                attrs.evolve(delivery, task_id=names[delivery.task_id])
                for delivery in await deliveries_of(store, root, issue.scope)
                if names.get(delivery.task_id) in tasks
            ]
        return cls(backlog=Backlog(tasks.values()), deliveries=deliveries)


async def set_undone(loop: "Loop", store: LocalStore, clock: Clock, id: str, undone: bool) -> None:
    """Record it for the Delivery of that id, its Task and, under Symphony, its Issue."""
    delivery = await store.get(Delivery, id)
    assert delivery is not None
    if delivery.scope == scope_of(delivery.workspace):
        await loop.set_undone(delivery, undone)
        return
    now, issue = clock.now(), await store.get(Issue, delivery.issue_id or "")
    assert issue is not None
    others = await stored_tasks(store, issue.workspace, issue.scope)
    task, status = others.pop(delivery.task_id), TaskStatus.PENDING if undone else TaskStatus.DONE
    if not undone and all(other.status is TaskStatus.DONE for other in others.values()):
        issue = attrs.evolve(issue, status=IssueStatus.RESOLVED, closed=now, modified=now)
    elif not issue.unfinished:
        issue = attrs.evolve(issue, status=IssueStatus.OPEN, closed=None, modified=now)
    state = DeliveryState.UNDONE if undone else DeliveryState.ACCEPTED
    await store.put(
        issue,
        attrs.evolve(task, id=issue.scope + task.id, status=status, modified=now),
        attrs.evolve(delivery, state=state, modified=now),
    )


def _renamed(task: Task, names: Mapping[str, str]) -> Task:
    needs = tuple(names.get(id, id) for id in task.depends_on)
    return attrs.evolve(task, id=names[task.id], depends_on=needs)
