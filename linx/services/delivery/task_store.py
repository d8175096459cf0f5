"""Issues, Tasks and Deliveries in the store."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Self

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import UNDONE, Confirmation
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task, TaskStatus
from linx.domain.delivery.states import Trigger, advance, can_advance
from linx.ports.pod import LocalStore


@attrs.frozen
class TaskStore:
    """Reads and writes the Issues, Tasks and Deliveries of one scope in one workspace.

    The scope of a repo's loop is the repo's id, and each Symphony Issue has its own. Callers see
    short Task ids: only the stored copy has the scope in front.
    """

    _store: LocalStore
    workspace: str
    scope: str

    @classmethod
    def for_issue(cls, store: LocalStore, issue: Issue) -> Self:
        return cls(store, issue.workspace, issue.scope)

    async def issues(self) -> list[Issue]:
        """Return the Issues, oldest first."""
        found = await self._store.recent(Issue, workspace=self.workspace, scope=self.scope)
        return sorted(found, key=lambda issue: (issue.created, issue.modified))

    async def unfinished_issue(self) -> Issue | None:
        """Return the latest Issue that is neither resolved nor closed."""
        return next((issue for issue in reversed(await self.issues()) if issue.unfinished), None)

    async def tasks(self) -> dict[str, Task]:
        """Return the Tasks by their short ids."""
        found = await self._store.recent(Task, workspace=self.workspace, scope=self.scope)
        tasks = (attrs.evolve(task, id=task.id.removeprefix(self.scope)) for task in found)
        return {task.id: task for task in tasks}

    async def backlog(self) -> Backlog:
        """Return the Tasks, oldest first."""
        return Backlog(sorted((await self.tasks()).values(), key=lambda task: task.created))

    async def deliveries(self) -> list[Delivery]:
        """Return the Deliveries, oldest first."""
        found = await self._store.recent(Delivery, workspace=self.workspace, scope=self.scope)
        return sorted(found, key=lambda delivery: (delivery.created, delivery.modified))

    async def latest_deliveries(self) -> dict[str, Delivery]:
        """Return each Task's latest Delivery, by the Task's id."""
        return {delivery.task_id: delivery for delivery in await self.deliveries()}

    async def confirmation(self) -> Confirmation:
        """Return what was confirmed for the unfinished Issue, and what is proven so far."""
        issue = await self.unfinished_issue()
        ids, stored = (issue.task_ids, await self.tasks()) if issue else ((), {})
        return Confirmation(
            issue=issue,
            confirmed=Backlog(stored[id] for id in ids if id in stored),
            deliveries=await self.latest_deliveries(),
        )

    async def with_other_scopes(self, own: Backlog) -> tuple[Backlog, list[Delivery]]:
        """Return these Tasks and those of the workspace's other Issues, with their Deliveries.

        Each Task's Deliveries are oldest first. Where Issues use the same id, this scope's Task
        keeps it, or else the newest. The others are `ID@N`, for the workspace's Nth other Issue.
        """
        tasks = {task.id: task for task in own}
        deliveries = [each for each in await self.deliveries() if each.task_id in tasks]
        found = await self._store.recent(Issue, workspace=self.workspace)
        issues = sorted((i for i in found if i.scope != self.scope), key=lambda i: i.created)
        for number, issue in reversed(list(enumerate(issues, 1))):
            other = attrs.evolve(self, scope=issue.scope)
            stored = await other.tasks()
            names = {id: f"{id}@{number}" if id in tasks else id for id in stored}
            tasks |= {
                names[id]: _renamed(stored[id], names) for id in issue.task_ids if id in stored
            }
            deliveries += [
                attrs.evolve(delivery, task_id=names[delivery.task_id])
                for delivery in await other.deliveries()
                if names.get(delivery.task_id) in tasks
            ]
        return Backlog(tasks.values()), deliveries

    async def put(self, *records: Issue | Task | Delivery) -> None:
        """Store all of the records or none."""
        await self._store.put(
            *(attrs.evolve(r, id=self.scope + r.id) if isinstance(r, Task) else r for r in records)
        )

    async def close_issues(self, issues: Iterable[Issue], now: datetime) -> None:
        """Close these Issues, so that no run resumes them."""
        status = IssueStatus.CLOSED
        await self.put(*(attrs.evolve(i, status=status, closed=now, modified=now) for i in issues))

    async def cancel(self, deliveries: Iterable[Delivery], now: datetime) -> None:
        """Cancel Deliveries about files that are gone, so that none proves anything or goes on."""
        await self.put(
            *(
                attrs.evolve(advance(delivery, Trigger.CANCEL), modified=now)
                for delivery in deliveries
                if can_advance(delivery, Trigger.CANCEL)
            )
        )

    async def set_undone(self, delivery_id: str, undone: bool, now: datetime) -> Task:
        """Record an undo or a redo for a Delivery, its Task and its Issue. Return the Task.

        The Delivery may be of any scope in the workspace.
        """
        delivery = await self._store.get(Delivery, delivery_id)
        assert delivery is not None
        delivery = advance(delivery, Trigger.UNDO if undone else Trigger.REDO)
        owner = attrs.evolve(self, scope=delivery.scope)
        tasks = await owner.tasks()
        task = attrs.evolve(tasks[delivery.task_id], status=delivery.task_status, modified=now)
        tasks[task.id] = task
        latest = (await owner.issues())[-1:]
        issues = (_after_reversal(i, tasks, now) for i in latest if task.id in i.task_ids)
        await owner.put(*issues, task, attrs.evolve(delivery, modified=now))
        return task


def _after_reversal(issue: Issue, tasks: Mapping[str, Task], now: datetime) -> Issue:
    """Return the Issue reopened by an undo, or resolved again by a redo.

    A redo resolves only what an undo reopened: no other Issue has passed its final checks.
    """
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
