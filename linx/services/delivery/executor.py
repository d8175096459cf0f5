"""The Executor: it makes one attempt at a Task, from the baseline to the review.

It takes a `WorkOrder` and gives a `WorkResult`. Both are plain data, and it stores no Task or
Delivery, so it runs just as well on another machine. All that it proves by running things is in
`proof.py`.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import Protocol

import attrs

from linx.domain.delivery import briefs
from linx.domain.delivery.briefs import read_dispute, read_review, read_ruling, shortfall
from linx.domain.delivery.commit_style import subject_request
from linx.domain.delivery.events import Phase
from linx.domain.delivery.evidence import (
    Attempt,
    CheckOutcome,
    Fault,
    Review,
    ReviewVerdict,
    Standing,
    Strength,
)
from linx.domain.delivery.issue import Delivery
from linx.domain.delivery.tree import TaskFiles
from linx.domain.delivery.work import StepContext, WorkOrder, WorkResult
from linx.presentation.commit_message import commit_message
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.checks import Checks
from linx.services.delivery.folders import TaskFolder
from linx.services.delivery.hooks import CommitHooks, HookOutcome
from linx.services.delivery.proof import Proof, Prover
from linx.services.delivery.workspace import Workspace


class RemoteExecutor(Protocol):
    """Other machines, on each of which an Executor makes whole attempts."""

    async def attempt(
        self, order: WorkOrder, keep: Callable[[WorkResult], Awaitable[None]]
    ) -> WorkResult:
        """Return the attempt, judged. However this ends, `keep` is first given the work so far."""

    async def save(self) -> None:
        """Wait until all that the run has stored would outlast the loss of this machine."""


class Executor:
    """Carries out WorkOrders on this machine, in a folder that holds the order's `files`."""

    def __init__(
        self,
        agents: AgentRunner,
        checks: Checks,
        workspace: Workspace,
        folder: TaskFolder,
        hooks: CommitHooks | None = None,
    ) -> None:
        self._repository, self._hooks = workspace.repository, hooks
        self._agents, self._folder, self._volatile = agents, folder, workspace.volatile
        self._prover = Prover(agents=agents, checks=checks, folder=folder, workspace=workspace)

    async def baseline(self, order: WorkOrder) -> WorkResult:
        """Run every check of the Task. If one is refused, the attempt comes back blocked."""
        files, runs = await self._prover.baseline(order)
        attempt, checkout = order.attempt, self._folder.checkout
        if refused := next((run for run in runs if run.outcome is CheckOutcome.REFUSED), None):
            attempt = attrs.evolve(attempt, checks=(refused,))
            attempt = attempt.with_fault(Fault.BLOCKED, str(refused), counts=False)
        listing = order.ignored_before or (await checkout.list_ignored() if checkout else None)
        return attrs.evolve(_result(files, attempt), baseline=runs, ignored_before=listing)

    async def work(self, order: WorkOrder) -> WorkResult:
        """Brief a fresh agent, with the history of failures, and let it change the files."""
        history = order.earlier_attempts
        brief = briefs.work_brief(
            order.task,
            order.spec.background,
            before=order.baseline,
            history=history,
            new_strategy=any(last.strategy < order.attempt.strategy for last in history[-1:]),
            gate=(*order.spec.gate.commands, *(each.command for each in order.broke)),
            handover=order.handover,
        )
        if order.spec.options.commit and self._repository:
            request = subject_request(await self._repository.subjects())
            brief = briefs.joined(brief, briefs.section("The commit", request))
        session_id, report = await self._agents.work(
            self._start_step(order, Phase.TASK),
            f"{brief}\n\n{briefs.INTERRUPTED}" if order.interrupted else brief,
        )
        attempt = attrs.evolve(order.attempt, session_id=session_id, report=report)
        return _result(await self._folder.after_work(order.task_files), attempt)

    async def judge(self, order: WorkOrder) -> WorkResult:
        """Prove the attempt and have it reviewed, and give it the first fault that is found.

        Files that change under a review are proven and reviewed once more.
        """
        if hooks := self._hooks_for(order):
            # First, so that what they rewrite is checked and reviewed with the rest.
            outcome = await hooks.pre_commit(order)
            order = attrs.evolve(order, files=outcome.files)
            if outcome.refusal:
                attempt = attrs.evolve(order.attempt, files=order.files)
                refused = attempt.with_fault(Fault.HOOK_REFUSED, outcome.refusal)
                return _result(order.task_files, refused)
            order = attrs.evolve(order, suspects=order.suspects + await hooks.suspects(order))
        for _ in range(2):
            proof = await self._prover.prove(order)
            attempt = _with_proof(order.attempt, proof)
            if proof.fault:
                return _result(proof.files, await self._review_dispute(order, proof, attempt))
            step = self._start_step(order, Phase.REVIEW)
            try:
                review = await self._review(step, order, proof)
            except NoAnswer as error:
                detail = f"The review was unusable: {error}."
                return _result(proof.files, attempt.with_fault(Fault.NO_REVIEW, detail))
            tree, files = self._folder.tree, proof.files
            if not (
                changed := await self._agents.changed_files(step, tree, files.now, self._volatile)
            ):
                attempt = attrs.evolve(attempt, review=review)
                if fault := _fault_of(review):
                    attempt = attempt.with_fault(fault, shortfall(review))
                self._volatile.note_work(proof.changes)
                files = await self._folder.after_review(files, files_changed=False)
                return attrs.evolve(_result(files, attempt), ignored=proof.ignored)
            files = await self._folder.after_review(files, files_changed=True)
            order = attrs.evolve(order, base=files.base, files=files.now)
        detail = f"Files changed during the review: {changed}."
        return _result(files, attempt.with_fault(Fault.NO_REVIEW, detail))

    async def judge_merged(self, order: WorkOrder, neighbours: Iterable[str]) -> WorkResult:
        """Run the checks and the gate on reviewed work that is merged with the latest files."""
        proof = await self._prover.prove_merged(order, neighbours)
        attempt = order.attempt
        checks, gate = (tuple(r.run for r in results) for results in (proof.checks, proof.gate))
        if flaked := any(run.flaky for run in checks):
            attempt = attrs.evolve(attempt, checks=checks)
        if attempt.strength is Strength.PROVEN and (flaked or any(run.unexplained for run in gate)):
            attempt = attrs.evolve(attempt, strength=Strength.CHECKED)
        attempt = attrs.evolve(attempt, gate=gate)
        if proof.fault:
            attempt = attempt.with_fault(proof.fault, proof.detail)
        return _result(proof.files, attempt)

    async def prepare_commit(self, order: WorkOrder, proven: Delivery) -> HookOutcome:
        """Write the message for work that is about to land, and have the hooks look at both."""
        repository = self._repository
        assert repository is not None
        paths = await repository.changed_paths(order.base, order.files)
        log, head = await repository.subjects(), await repository.head()
        message = commit_message(proven, log, paths, head.branch)
        if hooks := self._hooks_for(order):
            return await hooks.before_commit(order, message)
        return HookOutcome(files=order.files, message=message)

    def _hooks_for(self, order: WorkOrder) -> CommitHooks | None:
        return self._hooks if order.spec.options.hooks and self._repository else None

    async def _review(self, step: StepContext, order: WorkOrder, proof: Proof) -> Review:
        """Have a fresh agent judge each criterion, and each doubtful change to a test."""
        task, suspects = order.task, tuple(dict.fromkeys(proof.suspects))
        brief = briefs.review_brief(
            task,
            order.spec.background,
            proof.changes,
            [result.run for result in proof.results],
            suspects,
            tuple(dict.fromkeys(proof.still_failing)),
        )
        return await self._agents.ask(
            step, brief, lambda text: read_review(text, task.review_criteria, suspects)
        )

    async def _review_dispute(self, order: WorkOrder, proof: Proof, attempt: Attempt) -> Attempt:
        """If the worker disputes the check that failed, have a review rule on that."""
        if (dispute := read_dispute(attempt.report)) is None or not proof.results:
            return attempt
        task, background = order.task, order.spec.background
        brief = briefs.dispute_brief(task, background, proof.changes, proof.detail, dispute)
        try:
            ruling = await self._agents.ask(
                self._start_step(order, Phase.REVIEW), brief, read_ruling
            )
        except NoAnswer:
            return attempt
        attempt = attrs.evolve(attempt, review=ruling)
        if ruling.verdict is ReviewVerdict.BLOCKED:
            said = (f"`{dispute.check}` is disputed: {dispute.reason}", shortfall(ruling))
            return attempt.with_fault(Fault.DISPUTE_UPHELD, "\n".join(said).strip())
        refusal = f"\nThe dispute was not upheld. {shortfall(ruling)}".rstrip()
        return attrs.evolve(attempt, detail=attempt.detail + refusal)

    def _start_step(self, order: WorkOrder, phase: Phase) -> StepContext:
        return self._agents.announce(order.step(phase, self._folder.tree.path), order.attempt)


def _result(files: TaskFiles, attempt: Attempt) -> WorkResult:
    return WorkResult(base=files.base, files=files.now, attempt=attempt)


def _with_proof(attempt: Attempt, proof: Proof) -> Attempt:
    return attrs.evolve(
        attempt,
        checks=tuple(result.run for result in proof.checks),
        gate=tuple(result.run for result in proof.gate),
        files=proof.files.now,
        strength=Strength.UNKNOWN if proof.fault else proof.strength,
        fault=proof.fault,
        detail=proof.detail,
    )


def _fault_of(review: Review) -> Fault | None:
    if review.verdict is ReviewVerdict.BLOCKED:
        return Fault.BLOCKED
    if any(finding.status is not Standing.MET for finding in review.test_changes):
        return Fault.TESTS_WEAKENED
    return None if review.verdict is ReviewVerdict.COMPLETE else Fault.INCOMPLETE
