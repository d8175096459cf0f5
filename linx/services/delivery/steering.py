"""Steer, retry, skip and undo, while a run is under way.

An Instruction comes from the `Run`, in this process or through its socket, and is carried out here
while the scheduler is paused. `linx.services.loop.steering` does the same between runs.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import attrs

from linx._util.ids import new_id
from linx._util.tasks import wait_shielded
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.issue import Task
from linx.domain.delivery.result import Reversal
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.steering import (
    Instruction,
    Outlook,
    Receipt,
    TaskAction,
    UnknownTask,
    never_started,
    receipt_for,
    require_possible,
    retried,
    skipped,
)
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput, LinxError
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.pod import LocalStore
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.undo import UndoHistory
from linx.services.delivery.workspace import Workspace


@attrs.define(kw_only=True)
class RunSteering:
    """Carries out a run's Instructions, one at a time, and keeps the user's text past its end."""

    _spec: RunSpec
    _scheduler: Scheduler
    _backlog: RunBacklog
    _workspace: Workspace
    _run_context: RunContext
    _store: LocalStore
    _secrets: Secrets
    _clock: Clock

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Take Instructions during the block. One that has begun is finished before it ends."""
        await self._load_notes()
        for task in self._backlog.tasks:
            if task.skipped:
                self._run_context.notice(NoticeKind.SKIPPED, task_id=task.id)
        server = asyncio.create_task(self._serve())
        try:
            yield
        finally:
            self._run_context.instructions.close()
            await wait_shielded(server, lambda: None)
            server.result()

    @property
    def _task_store(self) -> TaskStore:
        return TaskStore(self._store, self._spec.workspace, self._spec.scope)

    async def _serve(self) -> None:
        while request := await self._run_context.instructions.get():
            instruction, reply = request
            try:
                receipt = await self._carry_out(instruction.masked(self._secrets))
            except Exception as error:
                if not reply.done():
                    reply.set_exception(error)
                if not isinstance(error, LinxError):
                    self._run_context.halt(error)
            else:
                if not reply.done():
                    reply.set_result(receipt)
        for task in self._backlog.tasks:
            if self._run_context.delivered_steers.get(
                task.id
            ) or self._run_context.waiting_steers.get(task.id):
                await self._save_notes(task, ended=True)

    async def _carry_out(self, instruction: Instruction) -> Receipt:
        if instruction.task_id is not None and instruction.task_id not in self._backlog.tasks:
            await self._scheduler.refresh()
            if instruction.task_id not in self._backlog.tasks:
                raise UnknownTask(instruction.task_id, self._backlog.tasks, during_run=True)
        if instruction.action is TaskAction.UNDO:
            return await self._undo(instruction)
        # Before any pause, so that a refusal interrupts nothing.
        task = self._checked(instruction)
        if instruction.action is TaskAction.RETRY:
            return await self._retry(instruction)
        if instruction.action is TaskAction.SKIP:
            return await self._skip(instruction, task.id)
        await self._pass_to_workers(task, instruction.text)
        return self._receipt(instruction, task.id)

    async def _retry(self, instruction: Instruction) -> Receipt:
        async with self._scheduler.paused():
            task = self._checked(instruction)
            await self._pass_to_workers(task, instruction.text)
            await self._backlog.put_decided(*retried(task, self._backlog.deliveries.get(task.id)))
            self._scheduler.release(task.id)
            return self._receipt(instruction, task.id)

    async def _skip(self, instruction: Instruction, task_id: str) -> Receipt:
        backlog = self._backlog
        async with self._scheduler.paused_without(task_id):
            task = self._checked(instruction)
            delivery = backlog.deliveries.get(task.id) or never_started(
                backlog.as_stored(task), new_id(), self._clock.now()
            )
            # On record first: after a crash, the next run shelves the work.
            await backlog.put_decided(*skipped(task, delivery))
            if delivery.open:
                await self._scheduler.abandon(backlog.deliveries[task.id])
            if not task.skipped:
                self._run_context.notice(NoticeKind.SKIPPED, task_id=task.id)
            shelf = backlog.deliveries[task.id].shelf
            return attrs.evolve(self._receipt(instruction, task.id), shelf=shelf)

    async def _undo(self, instruction: Instruction) -> Receipt:
        task_id = (await self._history()).to_undo(instruction.task_id)[-1].task_id
        # Every worker has built on the files that are about to change.
        async with self._scheduler.paused(interrupt=True):
            reversal: Reversal = await (await self._history()).undo(task_id)
            await self._pass_to_workers(self._backlog.tasks[task_id], instruction.text)
            self._scheduler.release(task_id)
            return attrs.evolve(self._receipt(instruction, task_id), reversal=reversal)

    async def _history(self) -> UndoHistory:
        spec, backlog = self._spec, self._backlog
        if (repository := self._workspace.repository) is None:
            raise BadInput(
                f"{spec.workspace} is not under git, so it has no checkpoints. Edit it by hand."
            )
        store = self._task_store
        own = {each.id: each for each in await store.deliveries() if each.task_id in backlog.tasks}

        async def set_undone(delivery_id: str, undone: bool) -> None:
            assert undone, "A run has no redo."
            delivery = advance(own[delivery_id], Trigger.UNDO)
            if backlog.deliveries[delivery.task_id].id == delivery_id:
                await backlog.put_decided(*retried(backlog.tasks[delivery.task_id], delivery))
            else:
                await store.put(attrs.evolve(delivery, modified=self._clock.now()))

        return UndoHistory(repository, backlog.tasks, list(own.values()), set_undone)

    def _checked(self, instruction: Instruction) -> Task:
        """Return the Instruction's Task as it stands now, or raise BadInput."""
        task = self._backlog.tasks[instruction.task_id or ""]
        require_possible(instruction, task, self._backlog.deliveries.get(task.id))
        return task

    def _receipt(self, instruction: Instruction, task_id: str) -> Receipt:
        tasks = self._backlog.tasks
        start = Outlook.THIS_RUN if self._scheduler.would_take(tasks[task_id]) else Outlook.NEXT_RUN
        return receipt_for(instruction, tasks[task_id], tasks, during_run=True, start=start)

    # The user's text. Workers read it from the RunContext, and the store has it for a later run.

    async def _pass_to_workers(self, task: Task, text: str) -> None:
        if text:
            self._run_context.waiting_steers[task.id].append(text)
            self._run_context.steer_added.send(task.id)
            await self._save_notes(task)

    async def _load_notes(self) -> None:
        for notes in await self._task_store.all_notes():
            id, tasks = notes.task_id, self._backlog.tasks
            if id not in tasks or not notes.matches_task(tasks[id], self._spec.issue_id):
                continue
            self._run_context.delivered_steers[id] += notes.heard
            # A run that was killed had no chance to record the steers of its accepted Task.
            into = (
                self._run_context.delivered_steers
                if self._is_accepted(id)
                else self._run_context.waiting_steers
            )
            into[id] += notes.waiting

    async def _save_notes(self, task: Task, *, ended: bool = False) -> None:
        delivered, waiting = (
            self._run_context.delivered_steers[task.id],
            self._run_context.waiting_steers[task.id],
        )
        if ended and self._is_accepted(task.id):
            delivered, waiting = [], []
        store, now = self._task_store, self._clock.now()
        notes = await store.notes(task, self._spec.issue_id, now)
        await store.put_notes(
            attrs.evolve(notes, heard=tuple(delivered), waiting=tuple(waiting)), now
        )

    def _is_accepted(self, task_id: str) -> bool:
        delivery = self._backlog.deliveries.get(task_id)
        return delivery is not None and delivery.proves(self._backlog.tasks[task_id])
