"""The one scheduler: ready Tasks go down the delivery path, side by side where they can."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.delivery.backlog import Selection
from linx.domain.delivery.events import NoticeKind, TaskEnded, TaskParked
from linx.domain.delivery.issue import Delivery, DeliveryState, Task
from linx.domain.delivery.result import Ending
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.steering import holds_folder
from linx.domain.events import Event
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.gate import GateKeeper
from linx.services.delivery.path import DeliveryPath
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace
from linx.services.delivery.worktrees import Worktrees

# Each keeps a worktree and an agent's process. With more jobs than this, as many as the jobs.
MAX_PARKED = 8


@attrs.define(kw_only=True)
class Scheduler:
    """Decides which Task starts when, and has the final files checked."""

    _path: DeliveryPath
    _backlog: RunBacklog
    _selection: Selection
    _jobs: int
    _workspace: Workspace
    _worktrees: Worktrees
    _agents: AgentRunner
    _gate: GateKeeper
    _run_context: RunContext
    # By the number of the worker. Each is named after its Task.
    _running: dict[int, asyncio.Task[None]] = attrs.field(factory=dict, init=False)
    _parked: set[str] = attrs.field(factory=set, init=False)
    _changed: asyncio.Event = attrs.field(factory=asyncio.Event, init=False)
    # Held for each short step that picks or settles a Task, and for the whole of a pause.
    _pause: asyncio.Lock = attrs.field(factory=asyncio.Lock, init=False)
    _goal_task: asyncio.Task[Ending] | None = attrs.field(default=None, init=False)
    _interrupted: bool = attrs.field(default=False, init=False)
    # No Task is left to start, and the run is at its final checks or its closing analysis.
    _drained: bool = attrs.field(default=False, init=False)
    _over: bool = attrs.field(default=False, init=False)

    def __attrs_post_init__(self) -> None:
        self._run_context.subscribe(self._on_event)

    @property
    def taken(self) -> Mapping[str, Delivery]:
        """The Delivery of each Task that this run has taken."""
        return self._path.taken

    @property
    def worktrees(self) -> Worktrees:
        """The run's worktrees, for a goal that runs a command of its own."""
        return self._worktrees

    async def run(self, goal: Callable[[], Awaitable[Ending]]) -> Ending:
        """Take up what was left open and pursue the goal, afresh each time that it is interrupted.

        A pause interrupts it just as a stop does, so it goes on just as the next run would.
        """

        async def resume_and_run_goal() -> Ending:
            await self._resume_open_deliveries()
            return await goal()

        try:
            while True:
                async with self._pause:
                    if (last := self._goal_task) and not self._interrupted:
                        return last.result()
                    if last and not last.cancelled():
                        # It ended just before the pause. Its ending is outdated, an error is not.
                        last.result()
                    self._interrupted = self._drained = False
                    self._goal_task = asyncio.create_task(resume_and_run_goal())
                await asyncio.wait([self._goal_task])
        finally:
            self._over = True
            if self._goal_task and not self._goal_task.done():
                async with self._pause:
                    await cancel_and_wait([self._goal_task])

    async def drain(self) -> None:
        """Run Tasks until none is at work and none can start."""
        self._drained = False
        try:
            while True:
                async with self._pause:
                    self._changed.clear()
                    self._collect_ended()
                    await self._backlog.refresh()
                await self._start_ready()
                async with self._pause:
                    if not (self._running or self._changed.is_set()):
                        self._drained = True
                        return
                await self._changed.wait()
        finally:
            await self._end_workers()

    async def prove(self) -> Ending:
        """Run Tasks until all are done and hold on the final files, or until none can go on."""
        backlog = self._backlog
        while True:
            await self.drain()
            if not backlog.tasks.finished:
                # What was accepted stays in the folder, so it is checked however the rest ended.
                accepted = backlog.accepted()
                if accepted and await self._gate.check_final_files(accepted):
                    continue
                return Ending.BLOCKED
            await self._gate.check_final_files(backlog.accepted())
            await backlog.refresh()
            if backlog.tasks.finished and not any(task.claimed for task in backlog.tasks):
                return Ending.GATE_RED if self._gate.red else Ending.FINISHED

    async def prove_taken(self) -> Ending:
        """Run the selected Tasks, and check the final files against those alone."""
        await self.drain()
        accepted = [delivery for delivery in self.taken.values() if delivery.accepted]
        reopened = bool(accepted) and await self._gate.check_final_files(accepted)
        if reopened or len(accepted) < len(self.taken):
            return Ending.BLOCKED
        return Ending.GATE_RED if self._gate.red else Ending.FINISHED

    # What a person's Instructions need.

    @contextlib.asynccontextmanager
    async def paused(self, *, interrupt: bool = False) -> AsyncIterator[None]:
        """Start no Task and end no run during the block, so that Tasks can be changed in it.

        Workers go on, unless `interrupt` is set. Final checks and a closing analysis are always
        interrupted, as they are about the Tasks as they were.
        """
        async with self._pause:
            if self._goal_task and not self._over and (interrupt or self._drained):
                self._interrupted = True
                await cancel_and_wait([self._goal_task])
                for task_id in [id for id, delivery in self.taken.items() if delivery.open]:
                    self.release(task_id)
            try:
                await self._backlog.refresh()
                yield
            finally:
                self._changed.set()

    @contextlib.asynccontextmanager
    async def paused_without(self, task_id: str) -> AsyncIterator[None]:
        """Pause, with the Task's worker stopped. Work that had begun to land is landed."""
        # Work that was left in the user's folder cannot be shelved while the gate runs there.
        left = self._backlog.deliveries.get(task_id)
        interrupt = bool(left and holds_folder(left)) and not self._work_on(task_id)
        async with self.paused(interrupt=interrupt):
            if work := self._work_on(task_id):
                await cancel_and_wait([work])
            delivery = self._backlog.deliveries.get(task_id)
            if delivery and delivery.state is DeliveryState.LANDING:
                await self._path.finish_landing(delivery)
            yield

    async def refresh(self) -> None:
        """Take in the Tasks that were added since one last started or ended."""
        async with self._pause:
            await self._backlog.refresh()
            self._changed.set()

    async def abandon(self, delivery: Delivery) -> None:
        """Cancel an open Delivery that no worker has."""
        await self._path.abandon(delivery)

    def release(self, task_id: str) -> None:
        """Forget that this run took the Task, so that a limit on Tasks lets it start again."""
        self._path.taken.pop(task_id, None)

    def would_take(self, task: Task) -> bool:
        """Return whether this run can still start the Task, once that is ready."""
        selection = self._selection
        if self._over or (
            selection.max_tasks is not None and len(self.taken) >= selection.max_tasks
        ):
            return False
        if selection.task_id is not None:
            return task.id == selection.task_id
        return selection.risky or task.risk == "low"

    async def _resume_open_deliveries(self) -> None:
        """Deal with what an earlier run left open, before anything builds on the folder."""
        backlog = self._backlog
        left = [delivery for delivery in backlog.deliveries.values() if delivery.open]
        try:
            for each in sorted(left, key=lambda each: each.state is not DeliveryState.LANDING):
                if task := await self._to_resume_in_place(each.task_id):
                    await self._gate.start()
                    async with self._pause:
                        work = await self._start(task, in_place=True)
                    await asyncio.wait([work])
                    async with self._pause:
                        self._collect_ended()
        finally:
            await self._end_workers()

    async def _to_resume_in_place(self, task_id: str) -> Task | None:
        """Return the Task if its open Delivery can resume in the user's folder.

        Otherwise the Delivery's landing is finished, or it is cancelled or left open.
        """
        async with self._pause:
            backlog, delivery = self._backlog, self._backlog.deliveries[task_id]
            ready = {task.id: task for task in self._selection.ready(backlog.tasks)}
            if not delivery.open:
                return None
            if not await self._workspace.has_snapshots_of(delivery):
                await backlog.save(advance(delivery, Trigger.CANCEL))
            elif delivery.state is DeliveryState.LANDING:
                await self._path.finish_landing(delivery)
            elif holds_folder(delivery) and task_id in ready:
                return ready[task_id]
            elif holds_folder(delivery) or delivery.skipped or task_id not in backlog.tasks:
                await self.abandon(delivery)
            return None

    async def _start_ready(self) -> None:
        while self._next_task():
            self._agents.check_budget()
            await self._gate.start()
            if self._worktrees.usable is None:
                await self._worktrees.try_out(self._backlog.tasks)
            async with self._pause:
                if task := self._next_task():
                    await self._start(task, in_place=not self._worktrees.usable)

    def _next_task(self) -> Task | None:
        candidates = self._selection.candidates(self._backlog.tasks) if self._has_room() else []
        return next(iter(candidates), None)

    async def _start(self, task: Task, *, in_place: bool) -> asyncio.Task[None]:
        worker = next(n for n in itertools.count(1) if n not in self._running)
        if in_place:
            self._worktrees.warn_no_worktree()
        delivery = await self._path.begin(task, worker)
        work = asyncio.create_task(self._deliver(delivery, in_place), name=task.id)
        work.add_done_callback(lambda _: self._changed.set())
        self._running[worker] = work
        # Once it has begun, cancelling it records the interruption.
        await asyncio.sleep(0)
        return work

    async def _deliver(self, delivery: Delivery, in_place: bool) -> None:
        await self._path.deliver(delivery, in_place=in_place)
        id = delivery.task_id
        if self._run_context.waiting_steers[id] and self._backlog.deliveries[id].accepted:
            await self._backlog.reopen(id, "The user added something as the work was accepted.")
            self.release(id)

    def _work_on(self, task_id: str) -> asyncio.Task[None] | None:
        at_work = (work for work in self._running.values() if not work.done())
        return next((work for work in at_work if work.get_name() == task_id), None)

    def _collect_ended(self) -> None:
        """Free the workers that have ended, and raise the error of one. A skip cancels its own."""
        for worker in [w for w, work in self._running.items() if work.done()]:
            if not (work := self._running.pop(worker)).cancelled():
                work.result()

    async def _end_workers(self) -> None:
        await cancel_and_wait(self._running.values())
        self._running.clear()

    def _has_room(self) -> bool:
        most, busy = self._selection.max_tasks, len(self._running)
        if most is not None and len(self.taken) >= most:
            return False
        if not self._worktrees.usable:
            return not busy
        # A parked Task gives up its turn, but keeps its worktree and its agent.
        return busy < self._jobs + min(len(self._parked), max(self._jobs, MAX_PARKED))

    def _on_event(self, event: Event) -> None:
        if isinstance(event, TaskParked) and event.task_id:
            (self._parked.add if event.parked else self._parked.discard)(event.task_id)
            self._changed.set()
            if event.parked and self._holds_others_up() and self._agents.can_be_answered_remotely:
                self._run_context.notice(NoticeKind.OTHERS_WAIT, task_id=event.task_id)
        elif isinstance(event, TaskEnded) and event.task_id:
            self._parked.discard(event.task_id)

    def _holds_others_up(self) -> bool:
        """Return whether a Task could start, if the one at work were not in the user's folder."""
        ready = () if self._worktrees.usable else self._selection.candidates(self._backlog.tasks)
        return any(map(self.would_take, ready))
