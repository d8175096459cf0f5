"""The one scheduler: ready Tasks go down the delivery path, side by side where they can."""

import asyncio
import itertools
from collections.abc import Mapping

import attrs

from linx._util.tasks import end
from linx.domain.delivery.backlog import Selection
from linx.domain.delivery.events import TaskEnded, TaskParked
from linx.domain.delivery.issue import Delivery, DeliveryState
from linx.domain.delivery.result import Ending
from linx.domain.delivery.states import Trigger, advance
from linx.domain.events import Event
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.gate import GateKeeper
from linx.services.delivery.path import DeliveryPath
from linx.services.delivery.run import Controls
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace
from linx.services.delivery.worktrees import Worktrees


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
    _controls: Controls
    # By the number of the worker.
    _running: dict[int, asyncio.Task[None]] = attrs.field(factory=dict, init=False)
    _parked: set[str | None] = attrs.field(factory=set, init=False)
    _changed: asyncio.Event = attrs.field(factory=asyncio.Event, init=False)

    def __attrs_post_init__(self) -> None:
        self._controls.subscribe(self._on_event)

    @property
    def taken(self) -> Mapping[str, Delivery]:
        """The Delivery of each Task that this run has taken."""
        return self._path.taken

    async def resume_open_deliveries(self) -> None:
        """Deal with what an earlier run left open, before anything builds on the folder."""
        path, backlog = self._path, self._backlog
        left = [delivery for delivery in backlog.deliveries.values() if delivery.open]
        for delivery in sorted(left, key=lambda each: each.state is not DeliveryState.LANDING):
            ready = {task.id: task for task in self._selection.ready(backlog.tasks)}
            in_place = delivery.folder == delivery.workspace and delivery.base is not None
            if not await self._workspace.has_snapshots_of(delivery):
                await backlog.save(advance(delivery, Trigger.CANCEL))
            elif delivery.state is DeliveryState.LANDING:
                await path.finish_landing(delivery)
            elif in_place and delivery.task_id in ready:
                await self._gate.start()
                await path.deliver(await path.begin(ready[delivery.task_id], 1), in_place=True)
            elif in_place or delivery.task_id not in backlog.tasks:
                await path.abandon(delivery)

    async def drain(self) -> None:
        """Run Tasks until none is at work and none can start."""
        try:
            while True:
                self._changed.clear()
                for worker in [w for w, work in self._running.items() if work.done()]:
                    self._running.pop(worker).result()
                await self._backlog.refresh()
                await self._start_ready()
                if not self._running:
                    return
                await self._changed.wait()
        finally:
            await end(self._running.values())

    async def prove(self) -> Ending:
        """Run Tasks until all are done and hold on the final files, or until none can go on."""
        backlog = self._backlog
        while True:
            await self.drain()
            if not backlog.tasks.finished:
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

    async def _start_ready(self) -> None:
        while self._has_room() and (candidates := self._selection.candidates(self._backlog.tasks)):
            self._agents.check_budget()
            await self._gate.start()
            if self._worktrees.usable is None:
                await self._worktrees.try_out(self._backlog.tasks)
            worker = next(n for n in itertools.count(1) if n not in self._running)
            delivery = await self._path.begin(candidates[0], worker)
            in_place = not self._worktrees.usable
            work = asyncio.create_task(self._path.deliver(delivery, in_place=in_place))
            work.add_done_callback(lambda _: self._changed.set())
            self._running[worker] = work
            # Once it has begun, cancelling it records the interruption.
            await asyncio.sleep(0)

    def _has_room(self) -> bool:
        most, busy = self._selection.most, len(self._running)
        if most is not None and len(self.taken) >= most:
            return False
        if not self._worktrees.usable:
            return not busy
        # A parked Task gives up its turn, but keeps its worktree and its agent.
        return busy < self._jobs + min(len(self._parked), self._jobs)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, TaskParked):
            (self._parked.add if event.parked else self._parked.discard)(event.task_id)
            self._changed.set()
        elif isinstance(event, TaskEnded):
            self._parked.discard(event.task_id)
