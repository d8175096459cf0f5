"""The one delivery path: brief, work, checks, review, and then accept or retry with the history."""

import re
from typing import Any

import attrs

from linx._util.timestamps import file_stamp
from linx.domain.delivery import briefs
from linx.domain.delivery.answers import read_review, shortfall
from linx.domain.delivery.events import AttemptEnded, NoticeKind, Phase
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
from linx.domain.delivery.tree import Snapshot
from linx.domain.delivery.weakening import Suspect, hidden_settings, suspect_changes
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.checks import Checks
from linx.services.delivery.ledger import Ledger
from linx.services.delivery.spec import Step
from linx.services.delivery.task_folders import LandingFailure, TaskFolder
from linx.services.delivery.workspace import Workspace

# More work would not help with these.
_FINAL_FAULTS = {
    Fault.CHECK_UNUSABLE: DeliveryState.FAILED,
    Fault.ENGINE_FAILED: DeliveryState.FAILED,
    Fault.BLOCKED: DeliveryState.BLOCKED,
    Fault.USER_EDITED: DeliveryState.BLOCKED,
}


@attrs.define(kw_only=True)
class DeliveryPath:
    """One Task's way along it. `delivery` is always the latest that is known."""

    crew: AgentRunner
    checks: Checks
    ledger: Ledger
    workspace: Workspace
    place: TaskFolder
    task: Task
    delivery: Delivery

    async def follow(self) -> None:
        """To the end. Whatever interrupts it leaves the Delivery open, with its work kept."""
        interrupted = self.delivery.base is not None
        self.delivery = await self.place.enter(self.delivery)
        await self.workspace.keep(self.delivery, "base", self._base)
        if self.task.claimed:
            await self._verify_claim()
            return
        await self._save()
        try:
            await self._baseline()
            while self.delivery.open:
                await self._attempt(interrupted)
                interrupted = False
        except RecoveryExhausted as error:
            attempt = self.delivery.unjudged or self._new_attempt()
            await self._end(_faulted(attempt, Fault.ENGINE_FAILED, str(error), counts=False))
            raise
        except BaseException:
            await self._leave()
            raise

    async def _verify_claim(self) -> None:
        attempt = await self._judged(attrs.evolve(self._new_attempt(), number=0))
        state = DeliveryState.REOPENED if attempt.fault else DeliveryState.ACCEPTED
        self._note(attempt)
        self._change(state=state, result=self._base)

    async def _baseline(self) -> None:
        if self.delivery.before or not self.task.checks:
            return
        before = await self.checks.each(self._step(Phase.BASELINE), self.task.checks)
        untouched = self._files == self._base
        files = await self.place.tidied(self._files)
        self._change(before=before, result=files)
        if untouched and files != self._base:
            # What the checks leave behind is not the Task's work.
            self._change(base=files)
            await self.workspace.keep(self.delivery, "base", files)
        for check in before:
            if check.outcome is CheckOutcome.REFUSED and self.delivery.open:
                attempt = attrs.evolve(self._new_attempt(), checks=(check,))
                await self._end(_faulted(attempt, Fault.BLOCKED, str(check), counts=False))

    async def _attempt(self, interrupted: bool) -> None:
        attempt = await self._judged(self.delivery.unjudged or await self._worked(interrupted))
        if attempt.fault is None and self.crew.controls.steering[self.task.id]:
            # Steering came too late for this round. It gets one of its own, at no cost.
            attempt = attrs.evolve(attempt, counts=False)
        elif attempt.fault is None:
            attempt = await self._landed(attempt)
        await self._end(attempt)

    async def _worked(self, interrupted: bool) -> Attempt:
        attempt, delivery = self._new_attempt(), self.delivery
        checkpoint = await self.workspace.keep(delivery, f"attempt-{attempt.number}", self._files)
        brief = briefs.work_brief(
            self.task,
            self.crew.job.background,
            before=delivery.before,
            history=delivery.attempts,
            new_strategy=any(a.strategy < attempt.strategy for a in delivery.attempts[-1:]),
        )
        # From here on nobody knows what the files hold, until the worker is done.
        await self._save(result=None)
        session_id, report = await self.crew.work(
            self._step(Phase.TASK, attempt),
            f"{brief}\n\n{briefs.INTERRUPTED}" if interrupted else brief,
        )
        attempt = attrs.evolve(attempt, checkpoint=checkpoint, session_id=session_id, report=report)
        await self._save(unjudged=attempt, result=await self.place.tree.snapshot())
        return attempt

    async def _judged(self, attempt: Attempt) -> Attempt:
        """Files that change under a review are checked and reviewed once more."""
        for _ in range(2):
            if self.task.checks:
                step = self._step(Phase.CHECKS, attempt)
                runs = await self.checks.until_failure(step, self.task.checks)
                attempt = attrs.evolve(attempt, checks=runs)
                self._change(result=await self.place.tidied(self._files))
                if not runs[-1].passed:
                    unusable = runs[-1].outcome in (CheckOutcome.CANNOT_RUN, CheckOutcome.REFUSED)
                    fault = Fault.CHECK_UNUSABLE if unusable else Fault.CHECK_FAILED
                    return _faulted(attempt, fault, str(runs[-1]))
            step = self._step(Phase.REVIEW, attempt)
            try:
                review = await self._review(step, attempt)
            except NoAnswer as error:
                return _faulted(attempt, Fault.NO_REVIEW, f"The review was unusable: {error}.")
            if not (changed := await self.crew.voids(step, self.place.tree, self._files)):
                attempt, found = attrs.evolve(attempt, review=review), _fault_of(review)
                return _faulted(attempt, found, shortfall(review)) if found else attempt
            self._change(result=await self.place.tidied(self._files))
        return _faulted(attempt, Fault.NO_REVIEW, f"Files changed during the review: {changed}.")

    async def _review(self, step: Step, attempt: Attempt) -> Review:
        changes = await self.place.tree.changes(self._base, self._files)
        # Against every Task's checks: loosening another's is no better than loosening its own.
        checks = dict.fromkeys(check for task in self.ledger.backlog for check in task.checks)
        found = suspect_changes(changes, tuple(checks), self.delivery.first_failures)
        suspects = (*self.delivery.unshelved, *found, *await self._hidden())
        background, criteria = self.crew.job.background, self.task.review_criteria
        brief = briefs.review_brief(self.task, background, changes, attempt.checks, suspects)
        return await self.crew.ask(step, brief, lambda text: read_review(text, criteria, suspects))

    async def _hidden(self) -> tuple[Suspect, ...]:
        """Nothing ignored ever leaves a worktree. In the folder it outlasts a failed Task too."""
        repository, since = self.workspace.repository, (self.ledger.issue or self.delivery).created
        if repository is None or self.delivery.folder != self.delivery.workspace:
            return ()
        return hidden_settings(await repository.ignored_since(since))

    async def _landed(self, attempt: Attempt) -> Attempt:
        step = Step(phase=Phase.MERGE, folder=self.delivery.folder, task=self.task, log=self._log)
        if self.delivery.folder != self.delivery.workspace:
            self.crew.announce(step, attempt.strategy, attempt.number)
        attempts = self._change().attempts
        held = attrs.evolve(attempt, finished=self.crew.parts.clock.now())
        proven = attrs.evolve(self.delivery, attempts=(*attempts, held), unjudged=None)
        outcome = await self.place.land(proven, step)
        if isinstance(outcome, LandingFailure):
            self._change(base=outcome.base, result=await self.place.tree.snapshot())
            await self.workspace.keep(self.delivery, "base", outcome.base)
            return _faulted(attempt, outcome.fault, outcome.detail, counts=outcome.counts)
        self.delivery = attrs.evolve(outcome, attempts=attempts)
        return attempt

    async def _end(self, attempt: Attempt) -> None:
        self._note(attempt)
        policy = self.crew.job.policy
        spent = self.delivery.spent >= policy.max_attempts * policy.max_strategies
        usual = DeliveryState.FAILED if spent else None
        if attempt.fault and (state := _FINAL_FAULTS.get(attempt.fault, usual)):
            self.delivery = await self.place.shelve(attrs.evolve(self.delivery, state=state))
            if self.delivery.shelf:
                self.crew.controls.notice(NoticeKind.SHELVED, self.delivery.shelf, self.task.id)
        elif self.delivery.open:
            await self._save()

    async def _leave(self) -> None:
        saved = self.ledger.deliveries[self.task.id]
        if saved.state is DeliveryState.LANDING:
            self.delivery = saved
        elif self.delivery.open:
            files = await self.place.tree.snapshot()
            await self.workspace.keep(self.delivery, "interrupted", files)
            self._change(result=files)

    def _note(self, attempt: Attempt) -> None:
        attempt = attrs.evolve(attempt, finished=self.crew.parts.clock.now())
        attempt = self.crew.parts.secrets.mask_all(attempt)
        self._change(attempts=(*self.delivery.attempts, attempt), unjudged=None)
        self.crew.controls.emit(AttemptEnded(task_id=self.task.id, attempt=attempt))

    def _new_attempt(self) -> Attempt:
        now, delivery = self.crew.parts.clock.now(), self.delivery
        strategy = delivery.spent // self.crew.job.policy.max_attempts + 1
        number = len(delivery.attempts) + 1
        return Attempt(number=number, strategy=strategy, started=now, finished=now)

    def _step(self, phase: Phase, attempt: Attempt | None = None) -> Step:
        strategy, number = (attempt.strategy, attempt.number) if attempt else (0, 0)
        log = f"{self._log}/strategy-{strategy:02}-attempt-{number:02}" if attempt else self._log
        step = Step(phase=phase, folder=self.place.tree.path, task=self.task, log=log)
        return self.crew.announce(step, strategy, number)

    def _change(self, **fields: Any) -> Delivery:
        """Also takes in what the Task has used since the last change."""
        delivery = attrs.evolve(self.delivery, **fields)
        if tally := self.crew.tallies.pop(self.task.id, None):
            usage, refusals = delivery.usage + tally.usage, delivery.refusals + tally.refusals
            delivery = attrs.evolve(delivery, usage=usage, refusals=refusals)
        self.delivery = delivery
        return delivery

    async def _save(self, **fields: Any) -> None:
        await self.ledger.save(self._change(**fields))

    @property
    def _log(self) -> str:
        name = re.sub(r"[^\w.-]", "-", self.task.id)[:60]
        return f"{file_stamp(self.delivery.created)}-{name}"

    @property
    def _base(self) -> Snapshot:
        assert self.delivery.base is not None
        return self.delivery.base

    @property
    def _files(self) -> Snapshot:
        assert self.delivery.result is not None
        return self.delivery.result


def _faulted(attempt: Attempt, fault: Fault, detail: str, *, counts: bool = True) -> Attempt:
    return attrs.evolve(attempt, fault=fault, detail=detail, counts=counts)


def _fault_of(review: Review) -> Fault | None:
    if review.verdict is ReviewVerdict.BLOCKED:
        return Fault.BLOCKED
    if any(finding.status is not Standing.MET for finding in review.test_changes):
        return Fault.TESTS_WEAKENED
    return None if review.verdict is ReviewVerdict.COMPLETE else Fault.INCOMPLETE
