"""One run's working copy of its Tasks. This is where a Task becomes done."""

from collections.abc import Mapping
from typing import Any, Protocol

import attrs

from linx._util.text import headline
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.claims import with_proven_status
from linx.domain.delivery.events import BacklogChanged
from linx.domain.delivery.evidence import Breakage
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task, TaskStatus
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.work import RunSpec
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.services.delivery.run import RunContext
from linx.services.delivery.task_store import TaskStore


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
    _run_context: RunContext
    _secrets: Secrets
    _clock: Clock
    tasks: Backlog = attrs.field(factory=Backlog, init=False)
    deliveries: dict[str, Delivery] = attrs.field(factory=dict, init=False)
    _stored: dict[str, Task] = attrs.field(factory=dict, init=False)
    # The ids of the Deliveries that a finished run made.
    _history: set[str] = attrs.field(factory=set, init=False)
    # At work, or given up in this run. No edit changes their status, so every run ends.
    _pinned: set[str] = attrs.field(factory=set, init=False)

    async def open(self, tasks: Backlog) -> None:
        """Start from these Tasks, each with the status that its stored Delivery bears out."""
        self.deliveries = await self._store.latest_deliveries()
        self._history = await self._store.past_delivery_ids()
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
            # The look at a claim was interrupted. It stays as it was written: done, and unproven.
            self.tasks = self.tasks.put(attrs.evolve(task, status=TaskStatus.DONE))
            return
        cause = self._secrets.mask(failure or delivery.error)
        task = attrs.evolve(task, status=status, last_failure=headline(cause) or task.last_failure)
        # Done stands only if the Delivery is accepted and covers all that the Task asks now.
        task = with_proven_status(task, delivery)
        self.tasks = self.tasks.put(task)
        await self._save_both(task, delivery)

    async def reopen(
        self, task_id: str, cause: str, *, broke: tuple[Breakage, ...] = (), for_good: bool = False
    ) -> None:
        """Take back an acceptance that no longer holds. The work stays in the folder."""
        delivery = advance(self.deliveries[task_id], Trigger.FAIL if for_good else Trigger.REOPEN)
        said = self._secrets.mask(cause)
        await self.conclude(attrs.evolve(delivery, broke=broke, reopened_for=said), cause)
        self._emit_change()

    async def put_decided(self, task: Task, delivery: Delivery | None) -> None:
        """Store and show what a person decided about a Task that no worker has."""
        self._pinned.discard(task.id)
        self.tasks = self.tasks.put(task)
        if delivery:
            self.deliveries[task.id] = delivery
        await self._store.put(self.as_stored(task), *([self._dated(delivery)] if delivery else []))
        self._view.show(self.tasks)
        self._emit_change()

    def accepted(self) -> list[Delivery]:
        """Return the accepted Deliveries whose checks bind this run. A finished run's do not."""
        found = (self.deliveries.get(task.id) for task in self.tasks)
        return [each for each in found if each and each.accepted and each.id not in self._history]

    async def update_issue(self, **fields: Any) -> None:
        """Change and store fields of the run's Issue, if it has one."""
        if self.issue is not None:
            self.issue = attrs.evolve(self.issue, modified=self._clock.now(), **fields)
            await self._store.put(self.issue)

    async def close_issue(self, status: IssueStatus) -> None:
        """Store the status in which the run leaves its Issue, if it has one."""
        closed = self._clock.now() if status is IssueStatus.RESOLVED else None
        await self.update_issue(status=status, closed=closed)

    async def _replace(self, tasks: Backlog) -> None:
        changed = [t for t in tasks if t.id not in self.tasks or t != self.tasks[t.id]]
        self.tasks = tasks
        if self.issue is not None:
            ids, now = tuple(task.id for task in tasks), self._clock.now()
            status = IssueStatus.IN_PROGRESS
            self.issue = attrs.evolve(self.issue, task_ids=ids, status=status, modified=now)
            await self._store.put(self.issue, *map(self.as_stored, changed))

    async def _save_both(self, task: Task, delivery: Delivery) -> None:
        self.deliveries[task.id] = delivery
        await self._store.put(self.as_stored(task), self._dated(delivery))
        self._view.mark(task, delivery)

    def as_stored(self, task: Task) -> Task:
        """Return the Task with its dates, and with the run's scope, Issue and Thread."""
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
        self._run_context.emit(BacklogChanged(tasks=tuple(self.tasks), summary=self.tasks.summary))
