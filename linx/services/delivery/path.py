"""One Task, from its start until it is done, failed or blocked.

    begin -> baseline -> work -> checks -> review -> land -> conclude
                          ^                                |
                          +---- retry, with the history ---+

`DeliveryPath` keeps the record and decides what comes next. It saves the Delivery between steps,
so that a later run goes on where this one was cut off. The `Executor` below it does the baseline,
the work, the checks and the review. It takes a `WorkOrder`, gives a `WorkResult`, and stores no
Task or Delivery.
"""

import contextlib
import re
from typing import Any

import attrs

from linx._util.ids import new_id
from linx._util.timestamps import file_stamp
from linx.domain.delivery import briefs
from linx.domain.delivery.answers import read_review, shortfall
from linx.domain.delivery.events import AttemptEnded, NoticeKind, Phase, TaskEnded, TaskStarted
from linx.domain.delivery.evidence import (
    Attempt,
    CheckOutcome,
    Fault,
    Review,
    ReviewVerdict,
    Standing,
)
from linx.domain.delivery.issue import Delivery, DeliveryState, Task
from linx.domain.delivery.result import RecoveryExhausted
from linx.domain.delivery.states import Trigger, advance
from linx.domain.delivery.tree import Snapshot
from linx.domain.delivery.weakening import suspect_changes
from linx.domain.delivery.work import RunSpec, Step, WorkOrder, WorkResult
from linx.domain.masking import Secrets
from linx.domain.turn import TICK
from linx.ports.clock import Clock
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.checks import Checks
from linx.services.delivery.folders import InPlace, SetupFailed, TaskFolder, Worktrees
from linx.services.delivery.landing import Landing, LandingFailure
from linx.services.delivery.run import Controls
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.workspace import Workspace

# More work would not help with these.
_FINAL_FAULTS = {
    Fault.CHECK_UNUSABLE: Trigger.FAIL,
    Fault.ENGINE_FAILED: Trigger.FAIL,
    Fault.BLOCKED: Trigger.BLOCK,
    Fault.USER_EDITED: Trigger.BLOCK,
}


@attrs.define
class _TaskProgress:
    """One Task on the path: the latest that is known of its Delivery, and where it is worked on."""

    task: Task
    delivery: Delivery
    folder: TaskFolder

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
    _landing: Landing
    _controls: Controls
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
            unshelved=earlier.unshelved if earlier else (),
            chat=spec.chat,
            thread_id=spec.thread_id,
        )
        self.taken[task.id] = delivery = attrs.evolve(
            earlier if earlier and earlier.open else new,
            issue_id=spec.issue_id,
            backend=spec.agent_for(task)[0],
            worker=worker,
            criteria=task.review_criteria,
            checks=task.checks,
        )
        await self._backlog.begin(delivery)
        self._controls.emit(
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
                    progress.folder = await stack.enter_async_context(self._worktrees.lend(task))
                await self._follow(progress)
        except SetupFailed:
            # The Task is ready again, to run in the user's folder once the others have ended.
            await self._conclude(progress.delivery)
            del self.taken[task.id]
        except BaseException:
            await self._conclude(progress.delivery)
            raise
        else:
            await self._conclude(progress.delivery)

    async def _follow(self, progress: _TaskProgress) -> None:
        """Take the baseline, and then make attempts until the Delivery is no longer open."""
        interrupted = progress.delivery.base is not None
        progress.delivery = await progress.folder.enter(progress.delivery)
        await self._workspace.checkpoint(progress.delivery, "base", progress.base)
        executor = Executor(agents=self._agents, checks=self._checks, folder=progress.folder)
        if progress.task.claimed:
            await self._verify_claim(progress, executor)
            return
        await self._save(progress)
        try:
            await self._baseline(progress, executor)
            while progress.delivery.open:
                attempt = progress.delivery.unjudged
                attempt = attempt or await self._work(progress, executor, interrupted)
                attempt = await self._judge(progress, executor, attempt)
                if attempt.fault is None and self._controls.steering[progress.task.id]:
                    # Steering came too late for this round. It gets one of its own, at no cost.
                    attempt = attrs.evolve(attempt, counts=False)
                elif attempt.fault is None:
                    attempt = await self._land(progress, attempt)
                await self._end_attempt(progress, attempt)
                interrupted = False
        except RecoveryExhausted as error:
            attempt = progress.delivery.unjudged or self._new_attempt(progress.delivery)
            attempt = _with_fault(attempt, Fault.ENGINE_FAILED, str(error), counts=False)
            await self._end_attempt(progress, attempt)
            raise
        except BaseException:
            await self._keep_interrupted_work(progress)
            raise

    async def _verify_claim(self, progress: _TaskProgress, executor: "Executor") -> None:
        """Judge a Task that someone else marked done, with no work, and accept or reopen it."""
        attempt = attrs.evolve(self._new_attempt(progress.delivery), number=0)
        attempt = await self._judge(progress, executor, attempt)
        self._record_attempt(progress, attempt)
        trigger = Trigger.REOPEN if attempt.fault else Trigger.ACCEPT
        progress.delivery = advance(self._update(progress, result=progress.base), trigger)

    async def _baseline(self, progress: _TaskProgress, executor: "Executor") -> None:
        """Run the checks before any work. One that is refused blocks the Task."""
        if progress.delivery.before or not progress.task.checks:
            return
        untouched = progress.files == progress.base
        order = self._order(progress, self._new_attempt(progress.delivery))
        result = await executor.baseline(order)
        self._update(progress, before=result.baseline, result=result.files)
        if untouched and result.files != progress.base:
            # What the checks leave behind is not the Task's work.
            self._update(progress, base=result.files)
            await self._workspace.checkpoint(progress.delivery, "base", result.files)
        if result.attempt.fault:
            await self._end_attempt(progress, result.attempt)

    async def _work(
        self, progress: _TaskProgress, executor: "Executor", interrupted: bool
    ) -> Attempt:
        """Have a worker make the next attempt, and save it as unjudged."""
        attempt = self._new_attempt(progress.delivery)
        name = f"attempt-{attempt.number}"
        checkpoint = await self._workspace.checkpoint(progress.delivery, name, progress.files)
        order = self._order(progress, attrs.evolve(attempt, checkpoint=checkpoint), interrupted)
        # From here on nobody knows what the files hold, until the worker is done.
        await self._save(progress, result=None)
        result = await executor.work(order)
        await self._save(progress, unjudged=result.attempt, result=result.files)
        return result.attempt

    async def _judge(
        self, progress: _TaskProgress, executor: "Executor", attempt: Attempt
    ) -> Attempt:
        """Have the attempt checked and reviewed. It is proven if it comes back with no fault."""
        result = await executor.judge(self._order(progress, attempt))
        self._update(progress, result=result.files)
        return result.attempt

    async def _land(self, progress: _TaskProgress, attempt: Attempt) -> Attempt:
        """Land proven work, which accepts the Delivery, or return the attempt with a fault."""
        delivery, folder = self._update(progress), progress.folder
        step = Step(phase=Phase.MERGE, folder=delivery.folder, task=progress.task, log=progress.log)
        if delivery.folder != delivery.workspace:
            self._agents.announce(step, attempt.strategy, attempt.number)
        # With its last attempt, so that the proof is whole if a later run finishes the landing.
        last = attrs.evolve(attempt, finished=self._clock.now())
        proven = attrs.evolve(delivery, attempts=(*delivery.attempts, last), unjudged=None)
        outcome = await self._landing.land(proven, folder, step)
        if isinstance(outcome, LandingFailure):
            self._update(progress, base=outcome.base, result=await folder.tree.snapshot())
            await self._workspace.checkpoint(progress.delivery, "base", outcome.base)
            return _with_fault(attempt, outcome.fault, outcome.detail, counts=outcome.counts)
        progress.delivery = attrs.evolve(outcome, attempts=delivery.attempts)
        return attempt

    async def _end_attempt(self, progress: _TaskProgress, attempt: Attempt) -> None:
        """Record the attempt. If no retry can follow its fault, fail or block, and shelve."""
        self._record_attempt(progress, attempt)
        policy = self._spec.policy
        spent = progress.delivery.spent >= policy.max_attempts * policy.max_strategies
        usual = Trigger.FAIL if spent else None
        if attempt.fault and (trigger := _FINAL_FAULTS.get(attempt.fault, usual)):
            progress.delivery = await progress.folder.shelve(advance(progress.delivery, trigger))
            self._notice_shelf(progress.delivery)
        elif progress.delivery.open:
            await self._save(progress)

    async def _conclude(self, delivery: Delivery) -> None:
        """Store how the Delivery ended. This is where an accepted one makes its Task done."""
        if not delivery.open:
            delivery = attrs.evolve(delivery, finished=self._clock.now())
        self.taken[delivery.task_id] = delivery
        await self._backlog.conclude(delivery)
        summary = self._backlog.tasks.summary
        self._controls.emit(TaskEnded(task_id=delivery.task_id, delivery=delivery, summary=summary))

    # Interruptions, and what the next run does with the Deliveries that they leave open.

    async def _keep_interrupted_work(self, progress: _TaskProgress) -> None:
        saved = self._backlog.deliveries[progress.task.id]
        if saved.state is DeliveryState.LANDING:
            progress.delivery = saved
        elif progress.delivery.open:
            files = await progress.folder.tree.snapshot()
            await self._workspace.checkpoint(progress.delivery, "interrupted", files)
            self._update(progress, result=files)

    async def finish_landing(self, delivery: Delivery) -> None:
        await self._conclude(await self._landing.finish(delivery))

    async def abandon(self, delivery: Delivery) -> None:
        """Cancel a Delivery that will not go on, and shelve its half-done work."""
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
        delivery, tasks = progress.delivery, self._backlog.tasks
        return WorkOrder(
            spec=self._spec,
            task=progress.task,
            base=progress.base,
            files=progress.files,
            attempt=attempt,
            earlier_attempts=delivery.attempts,
            baseline=delivery.before,
            first_failures=delivery.first_failures,
            guarded_checks=tuple(dict.fromkeys(check for task in tasks for check in task.checks)),
            suspects=delivery.unshelved,
            since=(self._backlog.issue or delivery).created,
            interrupted=interrupted,
            log=progress.log,
        )

    def _record_attempt(self, progress: _TaskProgress, attempt: Attempt) -> None:
        attempt = self._secrets.mask_all(attrs.evolve(attempt, finished=self._clock.now()))
        self._update(progress, attempts=(*progress.delivery.attempts, attempt), unjudged=None)
        self._controls.emit(AttemptEnded(task_id=progress.task.id, attempt=attempt))

    def _update(self, progress: _TaskProgress, **fields: Any) -> Delivery:
        """Change fields of the Delivery, and add what its Task has used since the last change."""
        delivery = attrs.evolve(progress.delivery, **fields)
        if tally := self._agents.pop_tally(progress.task.id):
            usage, refusals = delivery.usage + tally.usage, delivery.refusals + tally.refusals
            delivery = attrs.evolve(delivery, usage=usage, refusals=refusals)
        progress.delivery = delivery
        return delivery

    async def _save(self, progress: _TaskProgress, **fields: Any) -> None:
        await self._backlog.save(self._update(progress, **fields))

    def _notice_shelf(self, delivery: Delivery) -> None:
        if delivery.shelf:
            self._controls.notice(NoticeKind.SHELVED, delivery.shelf, delivery.task_id)

    def _users_folder(self) -> InPlace:
        return InPlace(self._workspace, self._backlog, self._secrets)


@attrs.frozen(kw_only=True)
class Executor:
    """Carries out WorkOrders on this machine, in a folder that holds the order's `files`."""

    _agents: AgentRunner
    _checks: Checks
    _folder: TaskFolder

    async def baseline(self, order: WorkOrder) -> WorkResult:
        """Run every check of the Task. If one is refused, the attempt comes back blocked."""
        step = Step(
            phase=Phase.BASELINE, folder=self._folder.tree.path, task=order.task, log=order.log
        )
        runs = await self._checks.each(self._agents.announce(step), order.task.checks)
        attempt = order.attempt
        if refused := next((run for run in runs if run.outcome is CheckOutcome.REFUSED), None):
            attempt = attrs.evolve(attempt, checks=(refused,))
            attempt = _with_fault(attempt, Fault.BLOCKED, str(refused), counts=False)
        files = await self._folder.clean_up(order.files)
        return WorkResult(files=files, attempt=attempt, baseline=runs)

    async def work(self, order: WorkOrder) -> WorkResult:
        """Brief a fresh agent, with the history of failures, and let it change the files."""
        history = order.earlier_attempts
        brief = briefs.work_brief(
            order.task,
            order.spec.background,
            before=order.baseline,
            history=history,
            new_strategy=any(last.strategy < order.attempt.strategy for last in history[-1:]),
        )
        session_id, report = await self._agents.work(
            self._start_step(order, Phase.TASK),
            f"{brief}\n\n{briefs.INTERRUPTED}" if order.interrupted else brief,
        )
        attempt = attrs.evolve(order.attempt, session_id=session_id, report=report)
        return WorkResult(files=await self._folder.tree.snapshot(), attempt=attempt)

    async def judge(self, order: WorkOrder) -> WorkResult:
        """Run the checks and then the review, and give the attempt the first fault that is found.

        Files that change under a review are checked and reviewed once more.
        """
        attempt, files = order.attempt, order.files

        def rejected(fault: Fault, detail: str) -> WorkResult:
            return WorkResult(files=files, attempt=_with_fault(attempt, fault, detail))

        for _ in range(2):
            if order.task.checks:
                step = self._start_step(order, Phase.CHECKS)
                runs = await self._checks.until_failure(step, order.task.checks)
                attempt = attrs.evolve(attempt, checks=runs)
                files = await self._folder.clean_up(files)
                if not runs[-1].passed:
                    unusable = runs[-1].outcome in (CheckOutcome.CANNOT_RUN, CheckOutcome.REFUSED)
                    fault = Fault.CHECK_UNUSABLE if unusable else Fault.CHECK_FAILED
                    return rejected(fault, str(runs[-1]))
            step = self._start_step(order, Phase.REVIEW)
            try:
                review = await self._review(step, attrs.evolve(order, attempt=attempt, files=files))
            except NoAnswer as error:
                return rejected(Fault.NO_REVIEW, f"The review was unusable: {error}.")
            if not (changed := await self._agents.changed_files(step, self._folder.tree, files)):
                attempt = attrs.evolve(attempt, review=review)
                if found := _fault_of(review):
                    return rejected(found, shortfall(review))
                return WorkResult(files=files, attempt=attempt)
            files = await self._folder.clean_up(files)
        return rejected(Fault.NO_REVIEW, f"Files changed during the review: {changed}.")

    async def _review(self, step: Step, order: WorkOrder) -> Review:
        """Have a fresh agent judge each criterion, and each doubtful change to a test."""
        task, background = order.task, order.spec.background
        changes = await self._folder.tree.changes(order.base, order.files)
        suspects = (
            *order.suspects,
            *suspect_changes(changes, order.guarded_checks, order.first_failures),
            *await self._folder.ignored_check_settings(order.since),
        )
        brief = briefs.review_brief(task, background, changes, order.attempt.checks, suspects)
        return await self._agents.ask(
            step, brief, lambda text: read_review(text, task.review_criteria, suspects)
        )

    def _start_step(self, order: WorkOrder, phase: Phase) -> Step:
        strategy, number = order.attempt.strategy, order.attempt.number
        log = f"{order.log}/strategy-{strategy:02}-attempt-{number:02}"
        step = Step(phase=phase, folder=self._folder.tree.path, task=order.task, log=log)
        return self._agents.announce(step, strategy, number)


def _with_fault(attempt: Attempt, fault: Fault, detail: str, *, counts: bool = True) -> Attempt:
    return attrs.evolve(attempt, fault=fault, detail=detail, counts=counts)


def _fault_of(review: Review) -> Fault | None:
    if review.verdict is ReviewVerdict.BLOCKED:
        return Fault.BLOCKED
    if any(finding.status is not Standing.MET for finding in review.test_changes):
        return Fault.TESTS_WEAKENED
    return None if review.verdict is ReviewVerdict.COMPLETE else Fault.INCOMPLETE
