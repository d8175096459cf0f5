"""One Task, from its start until it is done, failed or blocked.

    begin -> baseline -> work -> hooks -> checks, gate, counter-checks -> review -> land -> conclude
                          ^                                                              |
                          +-------------------- retry, with the history -----------------+

`DeliveryPath` keeps the record and decides what comes next. It saves the Delivery between steps,
so that a later run goes on where this one was cut off. The `Executor` (`executor.py`) does the
baseline, the work, the checks and the review.
"""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import attrs

from linx._util.ids import new_id
from linx._util.timestamps import file_stamp
from linx.domain.delivery import briefs
from linx.domain.delivery.events import AttemptEnded, NoticeKind, Phase, TaskEnded, TaskStarted
from linx.domain.delivery.evidence import (
    Attempt,
    Fault,
    Strength,
)
from linx.domain.delivery.issue import Delivery, DeliveryState, Task
from linx.domain.delivery.result import RecoveryExhausted
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.steering import work_to_shelve
from linx.domain.delivery.tree import Snapshot, TaskFiles, short_list
from linx.domain.delivery.work import RunSpec, StepContext, WorkOrder, WorkResult
from linx.domain.masking import Secrets
from linx.domain.turn import TICK
from linx.ports.clock import Clock
from linx.services.delivery.agent_runner import AgentRunner, TaskTookTooLong
from linx.services.delivery.checks import Checks
from linx.services.delivery.executor import Executor, RemoteExecutor
from linx.services.delivery.folders import InPlaceFolder, TaskFolder
from linx.services.delivery.gate import GateKeeper
from linx.services.delivery.hooks import CommitHooks, HookOutcome
from linx.services.delivery.landing import Landing, LandingFailure
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import LandedChange, Workspace
from linx.services.delivery.worktrees import SetupFailed, WorktreeFolder, Worktrees

# More work would not help with these.
_FINAL_FAULTS = {
    Fault.CHECK_UNUSABLE: Trigger.FAIL,
    Fault.ENGINE_FAILED: Trigger.FAIL,
    Fault.TOO_LONG: Trigger.FAIL,
    Fault.BLOCKED: Trigger.BLOCK,
    Fault.DISPUTE_UPHELD: Trigger.BLOCK,
    Fault.USER_EDITED: Trigger.BLOCK,
}


@attrs.define
class _TaskProgress:
    """One Task on the path: the latest that is known of its Delivery, and where it is worked on."""

    task: Task
    delivery: Delivery
    folder: TaskFolder
    # The ignored files that the last attempt made.
    ignored: tuple[str, ...] = ()

    @property
    def base(self) -> Snapshot:
        assert self.delivery.base is not None
        return self.delivery.base

    @property
    def files(self) -> Snapshot:
        assert self.delivery.result is not None
        return self.delivery.result

    @property
    def log(self) -> str:
        name = re.sub(r"[^\w.-]", "-", self.task.id)[:60]
        return f"{file_stamp(self.delivery.created)}-{name}"


@attrs.define(kw_only=True)
class DeliveryPath:
    """Takes each Task of one run through its Delivery. Several may be on the path at once."""

    _spec: RunSpec
    _backlog: RunBacklog
    _workspace: Workspace
    _worktrees: Worktrees
    _agents: AgentRunner
    _checks: Checks
    _gate: GateKeeper
    _landing: Landing
    # On a cluster, only claims and merged files are judged on this machine.
    _remote_executor: RemoteExecutor | None = None
    _run_context: RunContext
    _secrets: Secrets
    _clock: Clock
    # The Delivery of each Task that this run took, as it began or was concluded.
    taken: dict[str, Delivery] = attrs.field(factory=dict, init=False)

    async def begin(self, task: Task, worker: int) -> Delivery:
        """Give the Task a new Delivery, or the one that was left open, and mark it in progress."""
        spec, earlier, now = self._spec, self._backlog.deliveries.get(task.id), self._clock.now()
        new = Delivery(
            id=new_id(),
            # The latest Delivery says where a Task stands, even if the clock was set back.
            created=max(now, earlier.created + TICK) if earlier else now,
            task_id=task.id,
            scope=spec.scope,
            title=task.title,
            workspace=spec.workspace,
            folder=spec.workspace,
            backend="",
            criteria=(),
            chat=spec.chat,
            thread_id=spec.thread_id,
        )
        if earlier and not (earlier.open or earlier.accepted):
            new = _inherit_from(earlier, new)
        new = attrs.evolve(
            new, ignored_before=new.ignored_before or self._ignored_before_failures()
        )
        self.taken[task.id] = delivery = attrs.evolve(
            earlier if earlier and earlier.open else new,
            issue_id=spec.issue_id,
            backend=(await self._agents.worker_for(task)).name,
            worker=worker,
            sandbox=bool(spec.options.sandbox),
            criteria=task.review_criteria,
            checks=task.checks,
        )
        await self._backlog.begin(delivery)
        self._run_context.emit(
            TaskStarted(
                task_id=task.id,
                title=task.title,
                worker=worker,
                backend=delivery.backend,
                claim=task.claimed,
                summary=self._backlog.tasks.summary,
            )
        )
        return delivery

    def _ignored_before_failures(self) -> str | None:
        """Return the listing of ignored files from before failed work of this run left its own.

        A later Task that starts from it cannot pass with what that work left in the user's folder.
        """
        leaving = (d for d in self.taken.values() if d.unshelved and d.folder == d.workspace)
        return next((d.ignored_before for d in leaving if not d.open), None)

    async def deliver(self, delivery: Delivery, *, in_place: bool) -> None:
        """Take a Delivery that has begun to its end, in the user's folder or in a worktree.

        Whatever interrupts it leaves the Delivery open, with its work kept.
        """
        known = self._backlog.tasks[delivery.task_id]
        task = attrs.evolve(known, criteria=delivery.criteria, checks=delivery.checks)
        progress = _TaskProgress(task, delivery, self._users_folder())
        try:
            async with contextlib.AsyncExitStack() as stack:
                if not in_place:
                    acquire = (
                        self._worktrees.acquire_bare
                        if self._attempts_run_remotely(task)
                        else self._worktrees.acquire
                    )
                    progress.folder = await stack.enter_async_context(acquire(task))
                await self._run_attempts(progress)
        except SetupFailed:
            # The Task is ready again, to run in the user's folder once the others have ended.
            await self._conclude(progress.delivery)
            del self.taken[task.id]
        except BaseException:
            await self._conclude(progress.delivery)
            raise
        else:
            await self._conclude(progress.delivery)

    def _attempts_run_remotely(self, task: Task) -> bool:
        """Return whether all that this machine runs for a Task is the checks on its merged files.

        Merges come one at a time, so one worktree with a set-up does for all such Tasks.
        """
        return self._remote_executor is not None and not (task.claimed or self._spec.options.hooks)

    async def _run_attempts(self, progress: _TaskProgress) -> None:
        """Take the baseline, and then make attempts until the Delivery is no longer open."""
        interrupted = progress.delivery.base is not None
        progress.delivery = await progress.folder.enter(progress.delivery)
        await self._workspace.checkpoint(progress.delivery, "base", progress.base)
        hooks = CommitHooks(
            agents=self._agents,
            workspace=self._workspace,
            worktrees=self._worktrees,
            folder=progress.folder,
        )
        executor = Executor(self._agents, self._checks, self._workspace, progress.folder, hooks)
        if progress.task.claimed:
            await self._verify_claim(progress, executor)
            return
        await self._save(progress)
        try:
            await self._baseline(progress, executor)
            while progress.delivery.open:
                attempt = await self._attempt(progress, executor, interrupted)
                if attempt.fault is None and self._run_context.waiting_steers[progress.task.id]:
                    # Steering came too late for this round. It gets one of its own, at no cost.
                    attempt = attrs.evolve(attempt, counts=False)
                elif attempt.fault is None:
                    attempt = await self._land(progress, executor, attempt)
                await self._end_attempt(progress, attempt)
                interrupted = False
        except TaskTookTooLong as error:
            attempt = progress.delivery.unjudged or self._new_attempt(progress.delivery)
            await self._end_attempt(progress, attempt.with_fault(Fault.TOO_LONG, str(error)))
        except RecoveryExhausted as error:
            attempt = progress.delivery.unjudged or self._new_attempt(progress.delivery)
            attempt = attempt.with_fault(Fault.ENGINE_FAILED, str(error), counts=False)
            await self._end_attempt(progress, attempt)
            raise
        except BaseException:
            await self._keep_interrupted_work(progress)
            raise

    async def _verify_claim(self, progress: _TaskProgress, executor: Executor) -> None:
        """Judge a Task that someone else marked done, with no work, and accept or reopen it."""
        attempt = attrs.evolve(self._new_attempt(progress.delivery), number=0)
        attempt = await self._judge(progress, executor, attempt)
        self._record_attempt(progress, attempt)
        trigger = Trigger.REOPEN if attempt.fault else Trigger.ACCEPT
        strength = Strength.UNKNOWN if attempt.fault else attempt.strength
        progress.delivery = advance(
            self._update(progress, result=progress.base, strength=strength), trigger
        )

    async def _baseline(self, progress: _TaskProgress, executor: Executor) -> None:
        """Run the checks and the gate before any work. A check that is refused blocks the Task."""
        delivery = progress.delivery
        if delivery.attempts or delivery.unjudged or delivery.before or self._remote_executor:
            return
        result = await executor.baseline(
            self._order(progress, self._new_attempt(progress.delivery))
        )
        await self._apply_result(progress, result)
        self._update(progress, before=result.baseline, ignored_before=result.ignored_before)
        if result.attempt.fault:
            await self._end_attempt(progress, result.attempt)

    async def _attempt(
        self, progress: _TaskProgress, executor: Executor, interrupted: bool
    ) -> Attempt:
        """Have the next attempt made and judged, here or on another machine."""
        unjudged, folder = progress.delivery.unjudged, progress.folder
        if self._remote_executor is None:
            attempt = unjudged or await self._work(progress, executor, interrupted)
            return await self._judge(progress, executor, attempt)

        async def keep(result: WorkResult) -> None:
            assert isinstance(folder, WorktreeFolder)
            if result.base != progress.base:
                # The attempt began under an earlier run, which landed these meanwhile.
                landed = (d for d in self._backlog.accepted() if d.ended > result.attempt.started)
                folder.missed = [LandedChange.of(delivery, ()) for delivery in landed]
            await folder.tree.reset(result.files, untouched=True)
            await self._apply_result(progress, result)
            worked = result.attempt if result.attempt.session_id else None
            self._update(progress, before=result.baseline, unjudged=worked)
            progress.ignored = result.ignored

        order = self._order(progress, unjudged or await self._next_attempt(progress), interrupted)
        return (await self._remote_executor.attempt(order, keep)).attempt

    async def _next_attempt(self, progress: _TaskProgress) -> Attempt:
        """Return a new attempt, with a checkpoint of the files that it starts from."""
        attempt = self._new_attempt(progress.delivery)
        name = f"attempt-{attempt.number}"
        checkpoint = await self._workspace.checkpoint(progress.delivery, name, progress.files)
        return attrs.evolve(attempt, checkpoint=checkpoint)

    async def _work(
        self, progress: _TaskProgress, executor: Executor, interrupted: bool
    ) -> Attempt:
        """Have a worker make the next attempt, and save it as unjudged."""
        order = self._order(progress, await self._next_attempt(progress), interrupted)
        # From here on nobody knows what the files hold, until the worker is done.
        await self._save(progress, result=None)
        result = await executor.work(order)
        await self._apply_result(progress, result)
        await self._save(progress, unjudged=result.attempt)
        return result.attempt

    async def _judge(
        self, progress: _TaskProgress, executor: Executor, attempt: Attempt
    ) -> Attempt:
        """Have the attempt checked and reviewed. It is proven if it comes back with no fault."""
        result = await executor.judge(self._order(progress, attempt))
        await self._apply_result(progress, result)
        progress.ignored = result.ignored
        return result.attempt

    async def _land(self, progress: _TaskProgress, executor: Executor, attempt: Attempt) -> Attempt:
        """Land proven work, which accepts the Delivery, or return the attempt with a fault."""
        delivery, folder = self._update(progress), progress.folder
        step = StepContext(
            phase=Phase.MERGE, folder=delivery.folder, task=progress.task, log=progress.log
        )
        if elsewhere := delivery.folder != delivery.workspace:
            self._agents.announce(step, attempt)
        # With its last attempt, so that the proof is whole if a later run finishes the landing.
        last = attrs.evolve(attempt, finished=self._clock.now())
        proven = attrs.evolve(delivery, attempts=(*delivery.attempts, last), unjudged=None)

        async def judge_merged(files: TaskFiles, neighbours: Iterable[str]) -> Attempt:
            order = attrs.evolve(self._order(progress, last), base=files.base, files=files.now)
            if not self._attempts_run_remotely(progress.task):
                return (await executor.judge_merged(order, neighbours)).attempt
            # Set up for the files before it, as a set-up that the work breaks is the Task's fault.
            async with self._worktrees.acquire(progress.task, files=files.base) as ready:
                await ready.tree.reset(files.now, untouched=True)
                there = Executor(self._agents, self._checks, self._workspace, ready)
                order = attrs.evolve(order, ignored_before=None)
                return (await there.judge_merged(order, neighbours)).attempt

        async def prepare_commit(work: Delivery) -> HookOutcome:
            assert work.base and work.result
            order = attrs.evolve(self._order(progress, last), base=work.base, files=work.result)
            return await executor.prepare_commit(order, self._secrets.mask_all(work))

        outcome = await self._landing.land(proven, folder, judge_merged, prepare_commit)
        if isinstance(outcome, LandingFailure):
            self._update(progress, base=outcome.base, result=await folder.tree.snapshot())
            await self._workspace.checkpoint(progress.delivery, "base", outcome.base)
            attempt = outcome.judged or attempt
            return attempt.with_fault(outcome.fault, outcome.detail, counts=outcome.counts)
        if elsewhere and progress.ignored:
            names = short_list(progress.ignored, 20)
            self._run_context.notice(NoticeKind.IGNORED_DROPPED, names, progress.task.id)
        progress.delivery = attrs.evolve(outcome, attempts=delivery.attempts)
        return outcome.attempts[-1]

    async def _end_attempt(self, progress: _TaskProgress, attempt: Attempt) -> None:
        """Record the attempt. If no retry can follow its fault, fail or block, and shelve."""
        attempt = attrs.evolve(attempt, repeated=await self._repeats(progress, attempt))
        self._record_attempt(progress, attempt)
        policy = self._spec.policy
        spent = progress.delivery.spent >= policy.max_attempts * policy.max_strategies
        usual = Trigger.FAIL if spent or attempt.repeated else None
        if attempt.fault and (trigger := _FINAL_FAULTS.get(attempt.fault, usual)):
            progress.delivery = await progress.folder.shelve(advance(progress.delivery, trigger))
            self._notice_shelf(progress.delivery)
        elif progress.delivery.open:
            await self._save(progress)

    async def _repeats(self, progress: _TaskProgress, attempt: Attempt) -> bool:
        """Return whether the attempt failed as the last did, on the same files, with no news."""
        last = next(iter(progress.delivery.attempts[-1:]), None)
        if not (last and last.files and attempt.files and last.counts and attempt.counts):
            return False
        if self._run_context.waiting_steers[progress.task.id] or not attempt.fails_like(last):
            return False
        return await self._workspace.same(last.files, attempt.files)

    async def _conclude(self, delivery: Delivery) -> None:
        """Store how the Delivery ended. This is where an accepted one makes its Task done."""
        if not delivery.open:
            delivery = attrs.evolve(delivery, finished=self._clock.now())
        if delivery.accepted and delivery.strength is Strength.PROVEN and self._gate.waits_for_end:
            # Nothing is proven until the gate has held, and the run may end before it does.
            delivery = attrs.evolve(delivery, strength=Strength.CHECKED)
        self.taken[delivery.task_id] = delivery
        await self._backlog.conclude(delivery)
        summary = self._backlog.tasks.summary
        self._run_context.emit(
            TaskEnded(task_id=delivery.task_id, delivery=delivery, summary=summary)
        )
        if self._remote_executor and not delivery.open:
            # Or a pull request might get a commit that the run's next machine does not know.
            await self._remote_executor.save()

    # Interruptions, and what the next run does with the Deliveries that they leave open.

    async def _keep_interrupted_work(self, progress: _TaskProgress) -> None:
        saved = self._backlog.deliveries[progress.task.id]
        if saved.state is DeliveryState.LANDING:
            progress.delivery = saved
        elif progress.delivery.open:
            progress.delivery = await progress.folder.interrupted(self._update(progress))

    async def finish_landing(self, delivery: Delivery) -> None:
        await self._conclude(await self._landing.finish(delivery))

    async def abandon(self, delivery: Delivery) -> None:
        """Cancel an open Delivery that no worker has, with its work kept in its `shelf`."""
        if delivery.base is not None:
            if work := work_to_shelve(delivery):
                shelf = await self._workspace.checkpoint(delivery, "shelf", work)
                delivery = attrs.evolve(delivery, shelf=shelf)
            if delivery.folder == delivery.workspace:
                folder = self._users_folder()
                delivery = await folder.shelve(await folder.enter(delivery))
            self._notice_shelf(delivery)
        await self._backlog.save(advance(delivery, Trigger.CANCEL))

    # Keeping the record.

    def _new_attempt(self, delivery: Delivery) -> Attempt:
        now, number = self._clock.now(), len(delivery.attempts) + 1
        strategy = delivery.spent // self._spec.policy.max_attempts + 1
        return Attempt(number=number, strategy=strategy, started=now, finished=now)

    def _order(
        self, progress: _TaskProgress, attempt: Attempt, interrupted: bool = False
    ) -> WorkOrder:
        delivery, tasks = self._update(progress), self._backlog.tasks
        # A claim is only looked at, which takes no work that could run on.
        minutes = None if progress.task.claimed else self._spec.options.max_task_minutes
        return WorkOrder(
            spec=self._spec,
            task=progress.task,
            base=progress.base,
            files=progress.files,
            attempt=attempt,
            earlier_attempts=delivery.attempts,
            baseline=delivery.before,
            first_failures=delivery.first_failures,
            gate=self._gate.per_task_baseline,
            broke=delivery.broke,
            earlier_strength=delivery.strength,
            handover=delivery.handover,
            ignored_before=delivery.ignored_before,
            guarded_checks=tuple(dict.fromkeys(check for task in tasks for check in task.checks)),
            suspects=delivery.unshelved,
            since=(self._backlog.issue or delivery).created,
            interrupted=interrupted,
            log=progress.log,
            delivery_id=delivery.id,
            authors=tuple(engine.name for engine in delivery.workers),
            seconds_left=minutes * 60 - delivery.seconds_worked if minutes else None,
        )

    async def _apply_result(self, progress: _TaskProgress, result: WorkResult) -> None:
        """Take over the files of a result, whose base has moved if others changed files too."""
        self._update(progress, base=result.base, result=result.files)
        await self._workspace.checkpoint(progress.delivery, "base", result.base)

    def _record_attempt(self, progress: _TaskProgress, attempt: Attempt) -> None:
        attempt = self._secrets.mask_all(attrs.evolve(attempt, finished=self._clock.now()))
        self._update(progress, attempts=(*progress.delivery.attempts, attempt), unjudged=None)
        self._run_context.emit(AttemptEnded(task_id=progress.task.id, attempt=attempt))

    def _update(self, progress: _TaskProgress, **fields: Any) -> Delivery:
        """Change fields of the Delivery, and add what its Task has used since the last change."""
        delivery = attrs.evolve(progress.delivery, **fields)
        delivery = delivery.with_calls(self._agents.calls_of(delivery.id))
        if tally := self._agents.pop_tally(progress.task.id):
            usage, refusals = delivery.usage + tally.usage, delivery.refusals + tally.refusals
            seconds = delivery.seconds_worked + tally.seconds
            delivery = attrs.evolve(
                delivery, usage=usage, refusals=refusals, seconds_worked=seconds
            )
        progress.delivery = delivery
        return delivery

    async def _save(self, progress: _TaskProgress, **fields: Any) -> None:
        await self._backlog.save(self._update(progress, **fields))

    def _notice_shelf(self, delivery: Delivery) -> None:
        if delivery.shelf:
            self._run_context.notice(NoticeKind.SHELVED, delivery.shelf, delivery.task_id)

    def _users_folder(self) -> InPlaceFolder:
        return InPlaceFolder(self._workspace, self._backlog, self._secrets)


def _inherit_from(earlier: Delivery, new: Delivery) -> Delivery:
    """Return a Task's new Delivery with what it inherits from the one that ended before it."""
    undone = earlier.state is DeliveryState.UNDONE
    left_ignored_files = earlier.fault is Fault.WOULD_NOT_LAND and earlier.folder == new.workspace
    was_accepted = earlier.attempts and not earlier.fault
    strength = earlier.attempts[-1].strength if was_accepted else earlier.strength
    return attrs.evolve(
        new,
        unshelved=earlier.unshelved,
        # In the user's folder, the ignored files that failed work made are still there.
        ignored_before=earlier.ignored_before if left_ignored_files else None,
        broke=() if undone else earlier.broke,
        strength=strength if earlier.broke and not undone else Strength.UNKNOWN,
        # A Task that was skipped before it started has no earlier work to tell of.
        handover=briefs.previous_delivery_note(earlier) if earlier.base else earlier.handover,
    )
