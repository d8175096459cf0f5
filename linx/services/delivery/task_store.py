"""Issues, Tasks, Deliveries and the user's notes for Tasks, in the store."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Self, TypeVar

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import UNDONE, ConfirmedBacklog
from linx.domain.delivery.issue import (
    CurrentScope,
    Delivery,
    DeliveryState,
    Issue,
    IssueStatus,
    Task,
    TaskStatus,
    is_loop_scope,
)
from linx.domain.delivery.states import Trigger, advance, can_advance
from linx.domain.delivery.steering import TaskNotes
from linx.ports.pod import LocalStore

Scoped = TypeVar("Scoped", Issue, Task, Delivery)


@attrs.frozen
class TaskStore:
    """Reads and writes the Issues, Tasks and Deliveries of one scope in one workspace.

    Each night of a repo's loop has its own scope, and so has each Symphony Issue. Callers see
    short Task ids: only the stored copy has the scope in front.
    """

    _store: LocalStore
    workspace: str
    scope: str
    # Given by `for_loop`, so that the loop's other scopes can be found.
    repo_id: str = ""

    @classmethod
    async def for_loop(cls, store: LocalStore, workspace: str, repo_id: str) -> Self:
        """Return the store of the scope that the repo's `backlog.json` shows."""
        first = cls(store, workspace, repo_id, repo_id)
        if current := await store.get(CurrentScope, repo_id):
            return first.in_scope(current.scope)
        # Another machine may have run the loop: Issues are synced, and the current scope is not.
        issues = await first.across_scopes(Issue)
        return first.in_scope(issues[-1].scope) if issues else first

    @classmethod
    def for_issue(cls, store: LocalStore, issue: Issue) -> Self:
        return cls(store, issue.workspace, issue.scope)

    def in_scope(self, scope: str) -> Self:
        """Return the store of another scope in the same workspace."""
        return attrs.evolve(self, scope=scope)

    async def make_current(self, now: datetime) -> None:
        """Record that the repo's `backlog.json` shows this scope from now on."""
        await self._store.put(CurrentScope(id=self.repo_id, created=now, scope=self.scope))

    async def across_scopes(self, cls: type[Scoped]) -> list[Scoped]:
        """Return the records of every scope of the repo's loop, oldest first, as stored."""
        found = await self._store.recent(cls, workspace=self.workspace)
        own = (each for each in found if is_loop_scope(each.scope, self.repo_id or self.scope))
        return sorted(own, key=lambda each: (each.created, each.modified))

    async def open_deliveries(self) -> list[Delivery]:
        """Return the Deliveries that are still open, in every scope of the repo's loop."""
        return [
            delivery
            for status in ("dispatched", "consumed")
            for delivery in await self._store.recent(Delivery, status=status)
            if delivery.workspace == self.workspace and is_loop_scope(delivery.scope, self.repo_id)
        ]

    async def issues(self) -> list[Issue]:
        """Return the Issues, oldest first."""
        found = await self._store.recent(Issue, workspace=self.workspace, scope=self.scope)
        return sorted(found, key=lambda issue: (issue.created, issue.modified))

    async def latest_issue(self) -> Issue | None:
        """Return the latest Issue, which has taken over from any before it."""
        return next(reversed(await self.issues()), None)

    async def unfinished_issue(self) -> Issue | None:
        """Return the latest Issue that is neither resolved nor closed."""
        return next((issue for issue in reversed(await self.issues()) if issue.unfinished), None)

    async def tasks(self) -> dict[str, Task]:
        """Return the Tasks by their short ids."""
        found = await self._store.recent(Task, workspace=self.workspace, scope=self.scope)
        return {task.id: task for task in map(_with_short_id, found)}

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

    async def confirmed_backlog(self) -> ConfirmedBacklog:
        """Return what was confirmed for the unfinished Issue, and what is proven so far."""
        latest, deliveries = await self.latest_issue(), await self.latest_deliveries()
        issue = latest if latest and latest.unfinished else None
        tasks = [_with_short_id(task) for task in await self.across_scopes(Task)]
        stored = {task.id: task for task in tasks if task.scope == self.scope}
        confirmed = Backlog(stored[id] for id in (issue.task_ids if issue else ()) if id in stored)
        unfinished = (each for each in await self.across_scopes(Issue) if each.unfinished)
        waiting = {(each.scope, id) for each in unfinished for id in each.task_ids}
        return ConfirmedBacklog(
            issue=issue,
            confirmed=confirmed,
            deliveries=deliveries,
            recorded=confirmed if issue else _recorded_tasks(latest, stored, deliveries),
            elsewhere=tuple(
                task
                for task in tasks
                if task.scope != self.scope
                if task.status is TaskStatus.DONE or (task.scope, task.id) in waiting
            ),
        )

    async def past_delivery_ids(self) -> set[str]:
        """Return the ids of the Deliveries that ended before a run of this scope finished.

        Their checks bind no later run.
        """
        ends = [i.closed for i in await self.issues() if i.status is IssueStatus.RESOLVED]
        if (end := max(filter(None, ends), default=None)) is None:
            return set()
        return {each.id for each in await self.deliveries() if each.modified <= end}

    async def with_other_scopes(self, own: Backlog) -> tuple[Backlog, list[Delivery]]:
        """Return these Tasks and all others that the workspace has on record, with Deliveries.

        Each Task's Deliveries are oldest first. Where scopes use the same id, this scope's Task
        keeps it, or else the newest. The others are `ID@N`, for the workspace's Nth other scope.
        """
        stored = await self._store.recent(Task, workspace=self.workspace)
        found = await self._store.recent(Delivery, workspace=self.workspace)
        issues = await self._store.recent(Issue, workspace=self.workspace)
        listed = {issue.scope + id for issue in issues if issue.unfinished for id in issue.task_ids}
        listed |= {delivery.scope + delivery.task_id for delivery in found}
        by_scope: dict[str, list[Task]] = {}
        # Tasks that were confirmed together keep the order of their Issue.
        place = {i.scope + id: number for i in issues for number, id in enumerate(i.task_ids)}
        for task in sorted(stored, key=lambda task: (task.created, place.get(task.id, 0))):
            if task.id in listed:
                by_scope.setdefault(task.scope, []).append(_with_short_id(task))
        worked_on = {delivery.task_id for delivery in found if delivery.scope == self.scope}
        tasks = {task.id: task for task in own}
        tasks |= {t.id: t for t in by_scope.get(self.scope, ()) if t.id in worked_on - tasks.keys()}
        names = {self.scope: {id: id for id in tasks}}
        others = (scope for scope in by_scope if scope != self.scope)
        for number, scope in reversed(list(enumerate(others, 1))):
            ids = (task.id for task in by_scope[scope])
            names[scope] = {id: f"{id}@{number}" if id in tasks else id for id in ids}
            tasks |= {names[scope][t.id]: _renamed(t, names[scope]) for t in by_scope[scope]}
        deliveries = [
            attrs.evolve(delivery, task_id=name)
            for delivery in sorted(found, key=lambda each: (each.created, each.modified))
            if (name := names.get(delivery.scope, {}).get(delivery.task_id))
        ]
        return Backlog(tasks.values()), deliveries

    async def put(self, *records: Issue | Task | Delivery) -> None:
        """Store all of the records or none."""
        await self._store.put(
            *(attrs.evolve(r, id=self.scope + r.id) if isinstance(r, Task) else r for r in records)
        )

    async def all_notes(self) -> Sequence[TaskNotes]:
        """Return what the user has said for the workers of this scope's Tasks."""
        return await self._store.recent(TaskNotes, scope=self.scope)

    async def notes(self, task: Task, issue_id: str | None, now: datetime) -> TaskNotes:
        """Return what the user has said for one Task's workers, which may be nothing."""
        id = self.scope + task.id
        stored = await self._store.get(TaskNotes, id)
        if stored and stored.matches_task(task, issue_id):
            return stored
        return TaskNotes(
            id=id,
            created=now,
            scope=self.scope,
            task_id=task.id,
            title=task.title,
            issue_id=issue_id,
        )

    async def put_notes(self, notes: TaskNotes, now: datetime) -> None:
        """Store the notes, or remove them if they are empty."""
        if notes.heard or notes.waiting:
            await self._store.put(attrs.evolve(notes, modified=now))
        else:
            await self._store.delete(notes)

    async def close_issues(self, issues: Iterable[Issue], now: datetime) -> None:
        """Close these Issues, so that no run resumes them."""
        status = IssueStatus.CLOSED
        await self.put(*(attrs.evolve(i, status=status, closed=now, modified=now) for i in issues))

    async def release_gate(self, *, keep: tuple[str, ...]) -> None:
        """Stop earlier Issues holding gate commands, which a new plan has taken over or dropped."""
        for issue in await self.across_scopes(Issue):
            if (held := tuple(c for c in issue.held_gate if c in keep)) != issue.held_gate:
                await self.put(attrs.evolve(issue, held_gate=held))

    async def cancel(self, deliveries: Iterable[Delivery], now: datetime) -> None:
        """Cancel Deliveries about files that are gone, so that none proves anything or goes on."""
        await self.put(
            *(
                attrs.evolve(ended, skipped=False, modified=now)
                for delivery in deliveries
                if (ended := _cancelled(delivery)) is not delivery or delivery.skipped
            )
        )

    async def set_undone(self, delivery_id: str, undone: bool, now: datetime) -> Task:
        """Record an undo or a redo for a Delivery, its Task and its Issue. Return the Task.

        The Delivery may be of any scope in the workspace. Recording it again changes nothing.
        """
        delivery = await self._store.get(Delivery, delivery_id)
        assert delivery is not None
        owner, trigger = self.in_scope(delivery.scope), Trigger.UNDO if undone else Trigger.REDO
        stored = (await owner.tasks())[delivery.task_id]
        if not can_advance(delivery, trigger):
            return stored
        delivery = advance(delivery, trigger)
        task = attrs.evolve(stored, status=delivery.task_status, modified=now)
        await owner.put_decided(task, delivery, now)
        return task

    async def put_decided(self, task: Task, delivery: Delivery | None, now: datetime) -> None:
        """Store what a person decided about a Task of this scope between runs.

        Its Issue is reopened or resolved to match. The Task need not have been stored before.
        """
        tasks = await self.tasks()
        old = tasks.get(task.id)
        tasks[task.id] = task = attrs.evolve(
            task,
            created=old.created if old else now,
            modified=now,
            issue_id=old.issue_id if old else None,
            scope=self.scope,
            workspace=self.workspace,
        )
        latest = (await self.issues())[-1:]
        issues = (_after_reversal(i, tasks, now) for i in latest if task.id in i.task_ids)
        await self.put(*issues, task, *([attrs.evolve(delivery, modified=now)] if delivery else []))


def _with_short_id(task: Task) -> Task:
    return attrs.evolve(task, id=task.id.removeprefix(task.scope))


def _cancelled(delivery: Delivery) -> Delivery:
    return advance(delivery, Trigger.CANCEL) if can_advance(delivery, Trigger.CANCEL) else delivery


def _recorded_tasks(
    ended: Issue | None, stored: Mapping[str, Task], deliveries: Mapping[str, Delivery]
) -> Backlog:
    """Return the Tasks of a finished Issue and of manual runs, but for those that were voided."""
    if ended and ended.status is IssueStatus.CLOSED:
        return Backlog()
    by_hand = (id for id, delivery in deliveries.items() if delivery.issue_id is None)
    ids = dict.fromkeys((*(ended.task_ids if ended else ()), *by_hand))
    cancelled = {id for id, each in deliveries.items() if each.state is DeliveryState.CANCELLED}
    return Backlog(stored[id] for id in ids if id in stored and id not in cancelled)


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
