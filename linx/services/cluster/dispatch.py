"""The lead's side of attempts: giving each out as a job, and taking in what its worker reports."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Protocol

import attrs

from linx._util.ids import new_id, short_id
from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Question
from linx.domain.cluster import (
    AttemptReport,
    CommandKind,
    Dispatch,
    Job,
    JobCommand,
    JobOutput,
    JobState,
    JobStatus,
    attempt_ref,
    with_budget_left,
)
from linx.domain.delivery.result import Stopped
from linx.domain.delivery.spending import charged
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.delivery.work import WorkOrder, WorkResult
from linx.domain.errors import LinxError, NotFound
from linx.protocols.cluster import decode, read_failure
from linx.services.cluster.chain import OpenWaits, with_retries
from linx.services.cluster.checkout import RunCheckout, WorkerServices
from linx.services.cluster.link import OUTPUT, REPORT
from linx.services.delivery.agent_runner import AgentRunner, Tally
from linx.services.delivery.run import RunContext

_POLL_SECONDS = 1
# How long an attempt that is withdrawn has to report the work so far.
_WITHDRAW_SECONDS = 30


class RunChain(Protocol):
    """The run's chain, as its lead writes it."""

    # By the id of a Delivery, the attempt that is out, and how far its JobOutput is passed on.
    @property
    def dispatched(self) -> Mapping[str, Dispatch]: ...

    @property
    def forwarded_commits(self) -> Mapping[str, str]: ...

    @property
    def has_lost_lead(self) -> bool:
        """Whether this worker no longer leads. The run's attempts then go on for the next."""

    async def save(self) -> None:
        """Wait until all so far is on the remote."""

    async def publish_dispatch(self, dispatch: Dispatch) -> str:
        """Put a Dispatch on the remote, and return the commit at which its chain begins."""

    def end_dispatch(self, delivery_id: str) -> None:
        """Note that a Delivery's attempt is over, and is not to be joined again."""

    def forward_output(self, delivery_id: str, commit: str, output: JobOutput) -> None:
        """Add an attempt's JobOutput to the run, with its events sent to the run's subscribers."""


@attrs.define(kw_only=True)
class _DispatchedAttempt:
    """An attempt that is out, with what its reports so far add up to."""

    dispatch: Dispatch
    commit: str = ""
    # An earlier lead has passed the JobOutput on up to this commit.
    forwarded: str = ""
    result: WorkResult | None = None
    judged: bool = False
    failure: LinxError | None = None
    used: Tally = attrs.field(factory=Tally)
    delivered_steers: tuple[str, ...] = ()
    open_waits: OpenWaits = attrs.field(factory=OpenWaits)
    outbox: asyncio.Queue[JobCommand] = attrs.field(factory=asyncio.Queue)

    @property
    def order(self) -> WorkOrder:
        return self.dispatch.order

    @property
    def delivery_id(self) -> str:
        return self.order.delivery_id or ""


@attrs.define(kw_only=True)
class Dispatcher:
    """Has a run's attempts made by the cluster's workers. It is a `RemoteExecutor`."""

    _worker: WorkerServices
    _job: Job
    _checkout: RunCheckout
    _chain: RunChain
    _run_context: RunContext
    _agents: AgentRunner
    # By Task.
    _attempts: dict[str, _DispatchedAttempt] = attrs.field(factory=dict, init=False)
    # The attempts' Approvals and Questions, as they were last reported.
    requests: dict[str, Approval | Question] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._run_context.steer_added.add(self._steer)

    async def attempt(
        self, order: WorkOrder, keep: Callable[[WorkResult], Awaitable[None]]
    ) -> WorkResult:
        while True:
            attempt = self._attempts[order.task.id] = self._existing_attempt(
                order
            ) or self._to_dispatch(order)
            try:
                await self._follow(attempt)
            except asyncio.CancelledError:
                if not self._chain.has_lost_lead:
                    await self._withdraw(attempt)
                raise
            finally:
                self._record_usage(attempt)
                if attempt.result:
                    await keep(attempt.result)
            if attempt.failure:
                raise attempt.failure
            if attempt.result and attempt.judged:
                return attempt.result
            # The server no longer has the job, which is no fault of the Task's.

    async def save(self) -> None:
        await self._chain.save()

    def send(self, command: JobCommand) -> None:
        """Pass a command on: to the attempt whose request it is about, or else to each."""
        for attempt in self._attempts.values():
            if not command.request_id or command.request_id in attempt.open_waits.requests:
                attempt.outbox.put_nowait(command)

    def _existing_attempt(self, order: WorkOrder) -> _DispatchedAttempt | None:
        """Return the attempt if an earlier lead of the run has given it out already."""
        id = order.delivery_id or ""
        earlier = self._chain.dispatched.get(id)
        if earlier is None or earlier.order.attempt.number != order.attempt.number:
            return None
        return _DispatchedAttempt(
            dispatch=earlier, forwarded=self._chain.forwarded_commits.get(id, "")
        )

    def _to_dispatch(self, order: WorkOrder) -> _DispatchedAttempt:
        agents, options, id = self._agents, order.spec.options, order.task.id
        agents.check_budget()
        left = attrs.evolve(
            with_budget_left(options, agents.total.usage),
            max_cost=options.max_cost and options.max_cost - charged(agents.calls),
        )
        dispatch = Dispatch(
            job_id=f"{self._job.run_id}/{short_id()}",
            order=attrs.evolve(order, spec=attrs.evolve(order.spec, options=left)),
            heard=tuple(self._run_context.delivered_steers[id]),
            waiting=tuple(self._run_context.waiting_steers[id]),
            decided=dict(agents.decided),
        )
        return _DispatchedAttempt(dispatch=dispatch)

    async def _follow(self, attempt: _DispatchedAttempt) -> None:
        """Start the attempt's job if need be, and take in its reports until it has ended."""
        jobs, id = self._worker.link.jobs, attempt.dispatch.job_id
        if self._chain.dispatched.get(attempt.delivery_id) != attempt.dispatch:
            attempt.commit = await self._chain.publish_dispatch(attempt.dispatch)
        elif tip := await self._fetch(attempt):
            await self._apply_reports(attempt, tip)
            attempt.commit, attempt.forwarded = tip, ""
        else:
            return
        if not (attempt.judged or attempt.failure):
            await with_retries(self._worker, lambda: jobs.start(self._job_of(attempt)))
        sending = asyncio.create_task(self._send_all(attempt))
        try:
            await self._until_ended(attempt, id)
        finally:
            await cancel_and_wait([sending])

    def _job_of(self, attempt: _DispatchedAttempt) -> Job:
        spec, task = attempt.order.spec, attempt.order.task
        names = (
            spec.agent_for(task)[0],
            spec.reviewer_for(task).name,
            spec.options.fallback_engine,
        )
        engines = tuple(dict.fromkeys(filter(None, names)))
        return attrs.evolve(
            self._job, id=attempt.dispatch.job_id, commit=attempt.commit, engines=engines
        )

    async def _until_ended(self, attempt: _DispatchedAttempt, job_id: str) -> None:
        jobs, seen = self._worker.link.jobs, attempt.commit
        ended = asyncio.create_task(jobs.ended(job_id))
        try:
            while True:
                await asyncio.wait([ended], timeout=_POLL_SECONDS)
                try:
                    status = await with_retries(self._worker, lambda: jobs.status(job_id))
                except NotFound:
                    status = JobStatus(state=JobState.FAILED)
                if status.progress not in ("", seen) and await self._fetch(attempt):
                    # No further than the server has it: a worker that it gave up on may still push.
                    await self._apply_reports(attempt, seen := status.progress)
                if status.state in (JobState.DONE, JobState.FAILED):
                    return
        finally:
            await cancel_and_wait([ended])

    async def _withdraw(self, attempt: _DispatchedAttempt) -> None:
        jobs, id = self._worker.link.jobs, attempt.dispatch.job_id
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_WITHDRAW_SECONDS):
                await with_retries(self._worker, lambda: jobs.cancel(id))
                await self._until_ended(attempt, id)
        attempt.judged = False

    async def _fetch(self, attempt: _DispatchedAttempt) -> str | None:
        ref = attempt_ref(attempt.dispatch.job_id)
        return await with_retries(self._worker, lambda: self._checkout.remote.fetch(ref))

    async def _apply_reports(self, attempt: _DispatchedAttempt, commit: str) -> None:
        remote, paths = self._checkout.remote, self._checkout.paths
        reports = await remote.read(commit, REPORT, after=attempt.commit)
        after = f"{reports[0][0]}^" if reports else commit
        outputs = dict(await remote.read(commit, OUTPUT, after=after))
        is_new = attempt.forwarded not in outputs
        for each, text in reports:
            report, output = decode(text, AttemptReport), decode(outputs[each], JobOutput, paths)
            closing = self._closing_events(attempt) if report.taken_by else JobOutput()
            self._apply(attempt, report, output)
            if is_new:
                self._chain.forward_output(attempt.delivery_id, each, closing)
                self._chain.forward_output(attempt.delivery_id, each, output)
                self._agents.total.add(_used(report))
            attempt.commit, is_new = each, is_new or each == attempt.forwarded
        if not (attempt.judged or attempt.failure):
            # Each worker knows only of its own part of what is spent.
            try:
                self._agents.check_budget()
            except Stopped as stop:
                self._run_context.halt(stop)

    def _apply(self, attempt: _DispatchedAttempt, report: AttemptReport, output: JobOutput) -> None:
        attempt.result = report.result or attempt.result
        attempt.judged = report.judged or attempt.judged
        attempt.failure = read_failure(report.failure) if report.failure else attempt.failure
        attempt.delivered_steers = max(attempt.delivered_steers, report.heard, key=len)
        attempt.used.add(_used(report))
        for command, decision in report.decided.items():
            self._agents.decided.setdefault(command, decision)
        for call in report.calls:
            self._agents.add_call(call)
        self._note_requests(attempt, output)

    def _record_usage(self, attempt: _DispatchedAttempt) -> None:
        """Count what an attempt that is over has used, and the steers that it got."""
        id, run_context = attempt.order.task.id, self._run_context
        del self._attempts[id]
        if self._chain.has_lost_lead:
            return
        self._chain.forward_output(
            attempt.delivery_id, attempt.commit, self._closing_events(attempt)
        )
        self._agents.tally_of(id).add(attempt.used)
        for text in attempt.delivered_steers[len(attempt.dispatch.heard) :]:
            if text in run_context.waiting_steers[id]:
                run_context.waiting_steers[id].remove(text)
                run_context.delivered_steers[id].append(text)
        # One that was judged stays on record until it has landed, so that no lead repeats it.
        if attempt.failure or not attempt.judged:
            self._chain.end_dispatch(attempt.delivery_id)

    def _closing_events(self, attempt: _DispatchedAttempt) -> JobOutput:
        """Return the end of each request and wait that a worker left open."""
        closing = attempt.open_waits.closing_events(self._worker.machine.clock.now())
        self._note_requests(attempt, closing)
        return closing

    def _note_requests(self, attempt: _DispatchedAttempt, output: JobOutput) -> None:
        attempt.open_waits.on_output(output)
        self.requests |= {r.id: r for r in output.records if isinstance(r, Approval | Question)}

    def _steer(self, task_id: str) -> None:
        if attempt := self._attempts.get(task_id):
            text = self._run_context.waiting_steers[task_id][-1]
            steer = Instruction(action=TaskAction.STEER, task_id=task_id, text=text)
            attempt.outbox.put_nowait(
                JobCommand(id=new_id(), kind=CommandKind.INSTRUCT, instruction=steer)
            )

    async def _send_all(self, attempt: _DispatchedAttempt) -> None:
        link, id = self._worker.link, attempt.dispatch.job_id
        with contextlib.suppress(NotFound):
            while True:
                command = await attempt.outbox.get()
                await with_retries(self._worker, partial(link.send, id, command))


def _used(report: AttemptReport) -> Tally:
    return Tally(report.usage, report.refusals, report.seconds)
