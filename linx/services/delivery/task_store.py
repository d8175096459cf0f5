"""Issues, Tasks and Deliveries in the store, and one run's working copy of them."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Protocol, Self

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import headline
from linx.domain.delivery.claims import UNDONE, Confirmation, with_proven_status
from linx.domain.delivery.events import BacklogChanged
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task, TaskStatus
from linx.domain.delivery.states import Trigger, advance, can_advance
from linx.domain.delivery.work import RunSpec
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.run import Controls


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


class BacklogView(Protocol):
    """A place where people see the Tasks, and may edit them during a run."""

    def show(self, backlog: Backlog) -> None:
        """Show where all Tasks stand."""

    def mark(self, task: Task, delivery: Delivery) -> None:
        """Show where one Task stands."""

    def edited(self, known: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog | None:
        """Return the Tasks with the edits that count, or None if none came since the last call."""


@attrs.define(kw_only=True)
class RunBacklog:
    """One run's working copy of its Tasks, and of the latest Delivery of each. Call `open` first.

    Each change goes to the store first, and to the view after it. A run that has no Issue stores
    only the Tasks that it takes.
    """

    issue: Issue | None
    _spec: RunSpec
    _store: TaskStore
    _view: BacklogView
    _controls: Controls
    _secrets: Secrets
    _clock: Clock
    tasks: Backlog = attrs.field(factory=Backlog, init=False)
    deliveries: dict[str, Delivery] = attrs.field(factory=dict, init=False)
    _stored: dict[str, Task] = attrs.field(factory=dict, init=False)
    # At work, or given up in this run. No edit changes their status, so every run ends.
    _pinned: set[str] = attrs.field(factory=set, init=False)

    async def open(self, tasks: Backlog) -> None:
        """Start from these Tasks, each with the status that its stored Delivery bears out."""
        self.deliveries = await self._store.latest_deliveries()
        self._stored = await self._store.tasks()
        await self._replace(
            Backlog(with_proven_status(task, self.deliveries.get(task.id)) for task in tasks)
        )
        self._view.show(self.tasks)

    async def refresh(self) -> None:
        """Take in the edits that were made in the view."""
        if (edited := self._view.edited(self.tasks, self.deliveries)) is not None:
            await self.update(edited.put(*(self._as_pinned(edited[id]) for id in self._pinned)))

    async def update(self, tasks: Backlog) -> None:
        """Take in Tasks that were added or changed."""
        if list(tasks) != list(self.tasks):
            await self._replace(tasks)
            self._emit_change()

    async def begin(self, delivery: Delivery) -> None:
        """Mark the Delivery's Task as in progress.

        A claim stays as it is written until it is judged, so that a crash cannot lose it.
        """
        task = attrs.evolve(self.tasks[delivery.task_id], status=TaskStatus.IN_PROGRESS)
        self._pinned.add(task.id)
        self.tasks = self.tasks.put(task)
        if not task.claimed:
            await self._save_both(task, delivery)

    async def save(self, delivery: Delivery) -> None:
        """Store the Delivery, and leave its Task as it is."""
        self.deliveries[delivery.task_id] = delivery
        await self._store.put(self._dated(delivery))

    async def conclude(self, delivery: Delivery, failure: str = "") -> None:
        """Store the Delivery, and give its Task the status that follows: done, if accepted."""
        if delivery.task_id not in self.tasks:
            await self.save(delivery)
            return
        task = self.tasks[delivery.task_id]
        status = delivery.task_status
        if status in (TaskStatus.FAILED, TaskStatus.BLOCKED):
            self._pinned.add(task.id)
        else:
            self._pinned.discard(task.id)
        if task.claimed and delivery.open:
            self.tasks = self.tasks.put(attrs.evolve(task, status=TaskStatus.DONE))
            return
        cause = self._secrets.mask(failure or delivery.error)
        task = attrs.evolve(task, status=status, last_failure=headline(cause) or task.last_failure)
        task = with_proven_status(task, delivery)
        self.tasks = self.tasks.put(task)
        await self._save_both(task, delivery)

    async def reopen(self, task_id: str, cause: str, *, for_good: bool = False) -> None:
        """Take back an acceptance that no longer holds. The work stays in the folder."""
        trigger = Trigger.FAIL if for_good else Trigger.REOPEN
        await self.conclude(advance(self.deliveries[task_id], trigger), cause)
        self._emit_change()

    async def close_issue(self, status: IssueStatus) -> None:
        """Store the status in which the run leaves its Issue, if it has one."""
        if self.issue is not None:
            now = self._clock.now()
            closed = now if status is IssueStatus.RESOLVED else None
            self.issue = attrs.evolve(self.issue, status=status, closed=closed, modified=now)
            await self._store.put(self.issue)

    async def _replace(self, tasks: Backlog) -> None:
        changed = [t for t in tasks if t.id not in self.tasks or t != self.tasks[t.id]]
        self.tasks = tasks
        if self.issue is not None:
            ids, now = tuple(task.id for task in tasks), self._clock.now()
            status = IssueStatus.IN_PROGRESS
            self.issue = attrs.evolve(self.issue, task_ids=ids, status=status, modified=now)
            await self._store.put(self.issue, *map(self._for_store, changed))

    async def _save_both(self, task: Task, delivery: Delivery) -> None:
        self.deliveries[task.id] = delivery
        await self._store.put(self._for_store(task), self._dated(delivery))
        self._view.mark(task, delivery)

    def _for_store(self, task: Task) -> Task:
        spec, now, old = self._spec, self._clock.now(), self._stored.get(task.id)
        self._stored[task.id] = dated = attrs.evolve(
            task,
            created=old.created if old else now,
            modified=now,
            issue_id=spec.issue_id or (old.issue_id if old else None),
            scope=spec.scope,
            workspace=spec.workspace,
            chat=spec.chat,
            thread_id=spec.thread_id,
        )
        return dated

    def _dated(self, delivery: Delivery) -> Delivery:
        return attrs.evolve(delivery, modified=self._clock.now())

    def _as_pinned(self, edited: Task) -> Task:
        own = self.tasks[edited.id]
        return attrs.evolve(
            edited, status=own.status, claimed=own.claimed, last_failure=own.last_failure
        )

    def _emit_change(self) -> None:
        self._controls.emit(BacklogChanged(tasks=tuple(self.tasks), summary=self.tasks.summary))
