"""A run's Tasks and Deliveries. The store is written first, and any view of them after it."""

from collections.abc import Mapping
from typing import Protocol

import attrs

from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import headline
from linx.domain.delivery.claims import standing
from linx.domain.delivery.events import BacklogChanged
from linx.domain.delivery.issue import Delivery, DeliveryState, Issue, IssueStatus, Task, TaskStatus
from linx.ports.pod import LocalStore
from linx.services.delivery.run import Controls
from linx.services.delivery.spec import RunServices, RunSpec


class BacklogView(Protocol):
    """A place where people see the Tasks, and may edit them during a run."""

    def edited(self, known: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog | None:
        """The Tasks with the edits that count, or None if there are none since the last call."""

    def mark(self, task: Task, delivery: Delivery) -> None:
        """Show where one Task stands."""


async def deliveries_of(store: LocalStore, workspace: str, scope: str) -> list[Delivery]:
    """Oldest first."""
    found = await store.recent(Delivery, workspace=workspace, scope=scope)
    return sorted(found, key=lambda delivery: (delivery.created, delivery.modified))


async def latest_deliveries(store: LocalStore, workspace: str, scope: str) -> dict[str, Delivery]:
    return {each.task_id: each for each in await deliveries_of(store, workspace, scope)}


async def stored_tasks(store: LocalStore, workspace: str, scope: str) -> dict[str, Task]:
    """By their short ids, which they have again."""
    found = await store.recent(Task, workspace=workspace, scope=scope)
    tasks = (attrs.evolve(task, id=task.id.removeprefix(scope)) for task in found)
    return {task.id: task for task in tasks}


class Ledger:
    """Call `open` first. A run that is given no Issue keeps only the Tasks that it takes."""

    def __init__(
        self,
        parts: RunServices,
        job: RunSpec,
        controls: Controls,
        issue: Issue | None = None,
        board: BacklogView | None = None,
    ) -> None:
        self.backlog = Backlog()
        self.deliveries: dict[str, Delivery] = {}
        self.issue = issue
        self._parts, self._job, self._controls, self._board = parts, job, controls, board
        self._stored: dict[str, Task] = {}
        # At work, or given up in this run. No edit changes their status, so every run ends.
        self._pinned: set[str] = set()

    async def open(self, backlog: Backlog) -> None:
        store, job = self._parts.store, self._job
        self.deliveries = await latest_deliveries(store, job.workspace, job.scope)
        self._stored = await stored_tasks(store, job.workspace, job.scope)
        await self._take(Backlog(standing(t, self.deliveries.get(t.id)) for t in backlog))

    async def refresh(self) -> None:
        edited = self._board.edited(self.backlog, self.deliveries) if self._board else None
        if edited is not None:
            await self.change(edited.put(*(self._as_pinned(edited[id]) for id in self._pinned)))

    async def change(self, backlog: Backlog) -> None:
        """Take Tasks that were added or changed."""
        if list(backlog) != list(self.backlog):
            await self._take(backlog)
            self._announce()

    async def begin(self, delivery: Delivery) -> None:
        """A claim stays as it is written until it is judged, so that a crash cannot lose it."""
        task = attrs.evolve(self.backlog[delivery.task_id], status=TaskStatus.IN_PROGRESS)
        self._pinned.add(task.id)
        self.backlog = self.backlog.put(task)
        if not task.claimed:
            await self._keep(task, delivery)

    async def save(self, delivery: Delivery) -> None:
        self.deliveries[delivery.task_id] = delivery
        await self._parts.store.put(self._dated(delivery))

    async def conclude(self, delivery: Delivery, failure: str = "") -> None:
        """Give the Task the status that follows from its Delivery."""
        if delivery.task_id not in self.backlog:
            await self.save(delivery)
            return
        task = self.backlog[delivery.task_id]
        status = delivery.task_status
        if status in (TaskStatus.FAILED, TaskStatus.BLOCKED):
            self._pinned.add(task.id)
        else:
            self._pinned.discard(task.id)
        if task.claimed and delivery.open:
            self.backlog = self.backlog.put(attrs.evolve(task, status=TaskStatus.DONE))
            return
        cause = self._parts.secrets.mask(failure or delivery.error)
        task = attrs.evolve(task, status=status, last_failure=headline(cause) or task.last_failure)
        task = standing(task, delivery)
        self.backlog = self.backlog.put(task)
        await self._keep(task, delivery)

    async def reopen(self, task_id: str, cause: str, *, for_good: bool = False) -> None:
        """Take back an acceptance that no longer holds. The work stays in the folder."""
        state = DeliveryState.FAILED if for_good else DeliveryState.REOPENED
        await self.conclude(attrs.evolve(self.deliveries[task_id], state=state), cause)
        self._announce()

    async def close_issue(self, status: IssueStatus) -> None:
        if self.issue is not None:
            now = self._parts.clock.now()
            closed = now if status is IssueStatus.RESOLVED else None
            self.issue = attrs.evolve(self.issue, status=status, closed=closed, modified=now)
            await self._parts.store.put(self.issue)

    async def _take(self, backlog: Backlog) -> None:
        changed = [t for t in backlog if t.id not in self.backlog or t != self.backlog[t.id]]
        self.backlog = backlog
        if self.issue is not None:
            ids, now = tuple(task.id for task in backlog), self._parts.clock.now()
            status = IssueStatus.IN_PROGRESS
            self.issue = attrs.evolve(self.issue, task_ids=ids, status=status, modified=now)
            await self._parts.store.put(self.issue, *map(self._for_store, changed))

    async def _keep(self, task: Task, delivery: Delivery) -> None:
        self.deliveries[task.id] = delivery
        await self._parts.store.put(self._for_store(task), self._dated(delivery))
        if self._board is not None:
            self._board.mark(task, delivery)

    def _for_store(self, task: Task) -> Task:
        job, now, old = self._job, self._parts.clock.now(), self._stored.get(task.id)
        self._stored[task.id] = dated = attrs.evolve(
            task,
            created=old.created if old else now,
            modified=now,
            issue_id=job.issue_id or (old.issue_id if old else None),
            scope=job.scope,
            workspace=job.workspace,
            chat=job.chat,
            thread_id=job.thread_id,
        )
        return attrs.evolve(dated, id=job.scope + task.id)

    def _dated(self, delivery: Delivery) -> Delivery:
        return attrs.evolve(delivery, modified=self._parts.clock.now())

    def _as_pinned(self, edited: Task) -> Task:
        own = self.backlog[edited.id]
        return attrs.evolve(
            edited, status=own.status, claimed=own.claimed, last_failure=own.last_failure
        )

    def _announce(self) -> None:
        backlog = self.backlog
        self._controls.emit(BacklogChanged(tasks=tuple(backlog), summary=backlog.summary))
