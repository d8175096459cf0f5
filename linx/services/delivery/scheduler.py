"""The one scheduler: ready Tasks go down the delivery path, side by side where they can."""

import asyncio
import contextlib
import itertools
from collections import Counter

import attrs

from linx._util.ids import new_id
from linx._util.tasks import end
from linx.domain.delivery.backlog import Selection
from linx.domain.delivery.events import NoticeKind, Phase, TaskEnded, TaskParked, TaskStarted
from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.issue import Delivery, DeliveryState, Task
from linx.domain.delivery.tree import EditedMeanwhile, Snapshot
from linx.domain.events import Event
from linx.domain.turn import TICK
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.checks import Checks
from linx.services.delivery.ledger import Ledger
from linx.services.delivery.path import DeliveryPath
from linx.services.delivery.spec import Step
from linx.services.delivery.task_folders import InPlace, TaskFolder
from linx.services.delivery.workspace import Workspace
from linx.services.delivery.worktrees import SetupFailed, Worktrees

# Two Tasks that keep breaking each other's checks end as a failure.
_MOST_REOPENINGS = 2


class Scheduler:
    def __init__(
        self, crew: AgentRunner, ledger: Ledger, workspace: Workspace, selection: Selection
    ) -> None:
        self.crew, self.ledger, self.workspace = crew, ledger, workspace
        # How each Task that this run took has ended so far.
        self.taken: dict[str, Delivery] = {}
        self._selection = selection
        self._checks = Checks(crew)
        self._worktrees = Worktrees(crew, self._checks, workspace)
        self._running: dict[int, asyncio.Task[None]] = {}
        self._parked: set[str | None] = set()
        self._changed = asyncio.Event()
        self._reopenings: Counter[str] = Counter()
        self._rechecked: tuple[Snapshot, set[str]] | None = None
        crew.controls.subscribe(self._hear)

    async def take_up(self) -> None:
        """Deal with what an earlier run left open, before anything builds on the folder."""
        left = [delivery for delivery in self.ledger.deliveries.values() if delivery.open]
        for delivery in sorted(left, key=lambda each: each.state is not DeliveryState.LANDING):
            ready = {task.id: task for task in self._selection.ready(self.ledger.backlog)}
            in_place = delivery.folder == delivery.workspace and delivery.base is not None
            if not await self.workspace.knows(delivery):
                await self.ledger.save(attrs.evolve(delivery, state=DeliveryState.CANCELLED))
            elif delivery.state is DeliveryState.LANDING:
                await self._finish_landing(delivery)
            elif in_place and delivery.task_id in ready:
                await self._deliver(await self._begin(ready[delivery.task_id], 1), in_place=True)
            elif in_place or delivery.task_id not in self.ledger.backlog:
                await self._abandon(delivery)

    async def drain(self) -> None:
        """Until no Task is at work and none can start."""
        try:
            while True:
                self._changed.clear()
                for worker in [w for w, work in self._running.items() if work.done()]:
                    self._running.pop(worker).result()
                await self.ledger.refresh()
                await self._start_ready()
                if not self._running:
                    return
                await self._changed.wait()
        finally:
            await end(self._running.values())

    async def prove(self) -> bool:
        """Drain, and say whether every Task is done with its checks passing on the final files."""
        while True:
            await self.drain()
            if not self.ledger.backlog.finished:
                return False
            if not await self._recheck():
                return True

    async def _recheck(self) -> bool:
        """Run every check, unless they passed on these very files. Say whether work is left."""
        owners = {check: task.id for task in self._by_acceptance() for check in task.checks}
        tree = self.workspace.tree
        if not owners:
            return False
        if self._rechecked == (before := await self.workspace.protect(), set(owners)):
            return False
        step = self.crew.announce(Step(phase=Phase.RECHECK, folder=tree.path))
        runs = await self._checks.each(step, owners)
        # The earlier checks have not seen what a later one, or the user, changed meanwhile.
        # Once more is enough: a check may rewrite its report every time.
        if all(run.passed for run in runs) and await self.workspace.protect() != before:
            runs = await self._checks.each(step, owners)
        failed = {id: run for id, run in zip(owners.values(), runs, strict=True) if not run.passed}
        for task_id, run in failed.items():
            self._reopenings[task_id] += 1
            self.crew.controls.notice(NoticeKind.REOPENED, run.command, task_id)
            for_good = self._reopenings[task_id] > _MOST_REOPENINGS
            await self.ledger.reopen(task_id, f"On the final files, {run}", for_good=for_good)
        if failed:
            return True
        self._rechecked = (await tree.snapshot(), set(owners))
        await self.ledger.refresh()
        return any(task.claimed for task in self.ledger.backlog) or not self.ledger.backlog.finished

    def _by_acceptance(self) -> list[Task]:
        """Of Tasks that share a check, the last to be accepted answers for it."""
        return sorted(self.ledger.backlog, key=lambda t: self.ledger.deliveries[t.id].created)

    async def _start_ready(self) -> None:
        while self._has_room() and (candidates := self._selection.candidates(self.ledger.backlog)):
            self.crew.mind_budget()
            if self._worktrees.usable is None:
                await self._worktrees.try_out(self.ledger)
            worker = next(n for n in itertools.count(1) if n not in self._running)
            delivery = await self._begin(candidates[0], worker)
            work = asyncio.create_task(self._deliver(delivery, in_place=not self._worktrees.usable))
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
        jobs = self.crew.job.options.jobs
        return busy < jobs + min(len(self._parked), jobs)

    def _hear(self, event: Event) -> None:
        if isinstance(event, TaskParked):
            (self._parked.add if event.parked else self._parked.discard)(event.task_id)
            self._changed.set()

    async def _begin(self, task: Task, worker: int) -> Delivery:
        job, earlier = self.crew.job, self.ledger.deliveries.get(task.id)
        now = self.crew.parts.clock.now()
        delivery = Delivery(
            id=new_id(),
            # The latest Delivery says where a Task stands, even if the clock was set back.
            created=max(now, earlier.created + TICK) if earlier else now,
            task_id=task.id,
            scope=job.scope,
            title=task.title,
            workspace=job.workspace,
            folder=job.workspace,
            backend="",
            criteria=(),
            unshelved=earlier.unshelved if earlier else (),
            chat=job.chat,
            thread_id=job.thread_id,
        )
        self.taken[task.id] = delivery = attrs.evolve(
            earlier if earlier and earlier.open else delivery,
            issue_id=job.issue_id,
            backend=job.agent_for(task)[0],
            worker=worker,
            criteria=task.review_criteria,
            checks=task.checks,
        )
        await self.ledger.begin(delivery)
        self.crew.controls.emit(
            TaskStarted(
                task_id=task.id,
                title=task.title,
                worker=worker,
                backend=delivery.backend,
                claim=task.claimed,
                summary=self.ledger.backlog.summary,
            )
        )
        return delivery

    async def _deliver(self, delivery: Delivery, *, in_place: bool) -> None:
        known = self.ledger.backlog[delivery.task_id]
        task = attrs.evolve(known, criteria=delivery.criteria, checks=delivery.checks)
        try:
            async with contextlib.AsyncExitStack() as stack:
                place: TaskFolder = InPlace(self.workspace)
                if not in_place:
                    place = await stack.enter_async_context(self._worktrees.lend(task))
                path = DeliveryPath(
                    crew=self.crew,
                    checks=self._checks,
                    ledger=self.ledger,
                    workspace=self.workspace,
                    place=place,
                    task=task,
                    delivery=delivery,
                )
                try:
                    await path.follow()
                finally:
                    delivery = path.delivery
        except SetupFailed:
            # The Task is ready again, to run in the user's folder once the others have ended.
            await self._conclude(delivery)
            del self.taken[task.id]
        except BaseException:
            await self._conclude(delivery)
            raise
        else:
            await self._conclude(delivery)

    async def _conclude(self, delivery: Delivery) -> None:
        if not delivery.open:
            delivery = attrs.evolve(delivery, finished=self.crew.parts.clock.now())
        self.taken[delivery.task_id] = delivery
        self._parked.discard(delivery.task_id)
        await self.ledger.conclude(delivery)
        summary = self.ledger.backlog.summary
        self.crew.controls.emit(
            TaskEnded(task_id=delivery.task_id, delivery=delivery, summary=summary)
        )

    async def _finish_landing(self, delivery: Delivery) -> None:
        try:
            delivery = await self.workspace.accept(delivery)
        except EditedMeanwhile as error:
            *earlier, last = delivery.attempts
            last = attrs.evolve(last, fault=Fault.USER_EDITED, detail=str(error))
            shelf = await self.workspace.keep(delivery, "shelf", delivery.result or "")
            delivery = attrs.evolve(
                delivery, state=DeliveryState.BLOCKED, attempts=(*earlier, last), shelf=shelf
            )
        await self._conclude(delivery)

    async def _abandon(self, delivery: Delivery) -> None:
        """Half-done work on a Task that will not go on now is not left for the next."""
        if delivery.folder == delivery.workspace:
            place = InPlace(self.workspace)
            delivery = await place.shelve(await place.enter(delivery))
        if delivery.shelf:
            self.crew.controls.notice(NoticeKind.SHELVED, delivery.shelf, delivery.task_id)
        await self.ledger.save(attrs.evolve(delivery, state=DeliveryState.CANCELLED))
