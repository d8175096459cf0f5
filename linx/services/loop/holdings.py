"""All the work that was done in one folder, by the loop and by Symphony, as one backlog."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.issue import Delivery, DeliveryState, Issue, IssueStatus, Task, TaskStatus
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.ledger import deliveries_of, stored_tasks
from linx.services.loop.records import UNDONE, scope_of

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
    """Record it for the Delivery of that id, its Task and the Issue that has the Task now."""
    delivery, now = await store.get(Delivery, id), clock.now()
    assert delivery is not None
    root, scope = delivery.workspace, delivery.scope
    state = DeliveryState.UNDONE if undone else DeliveryState.ACCEPTED
    delivery = attrs.evolve(delivery, state=state, modified=now)
    tasks = await stored_tasks(store, root, scope)
    task = attrs.evolve(tasks[delivery.task_id], status=delivery.task_status, modified=now)
    tasks[task.id] = task
    issues = await store.recent(Issue, workspace=root, scope=scope)
    latest = sorted(issues, key=lambda issue: (issue.created, issue.modified))[-1:]
    followed = (_following(issue, tasks, now) for issue in latest if task.id in issue.task_ids)
    await store.put(*followed, attrs.evolve(task, id=scope + task.id), delivery)
    if scope == scope_of(root):
        loop.files(root).mark(task)


def _following(issue: Issue, tasks: Mapping[str, Task], now: datetime) -> Issue:
    """A redo resolves only what an undo reopened: no other Issue has passed its final checks."""
    done = all(tasks[id].status is TaskStatus.DONE for id in issue.task_ids if id in tasks)
    others = tuple(label for label in issue.labels if label != UNDONE)
    if done and UNDONE in issue.labels:
        return attrs.evolve(
            issue, status=IssueStatus.RESOLVED, closed=now, labels=others, modified=now
        )
    if not done and issue.status is IssueStatus.RESOLVED:
        issue = attrs.evolve(issue, labels=(*others, UNDONE), disputed=())
        return attrs.evolve(issue, status=IssueStatus.OPEN, closed=None, modified=now)
    return issue


def _renamed(task: Task, names: Mapping[str, str]) -> Task:
    needs = tuple(names.get(id, id) for id in task.depends_on)
    return attrs.evolve(task, id=names[task.id], depends_on=needs)
