"""The lead's side of attempts: giving each out as a job, and taking in what its worker reports."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Protocol

import attrs

from linx._util.ids import new_id, short_id
from linx._util.tasks import end
from linx.domain.approval import Approval, Question
from linx.domain.cluster import (
    AttemptReport,
    CommandKind,
    Dispatch,
    Job,
    JobCommand,
    JobState,
    JobStatus,
    Output,
    attempt_ref,
    with_budget_left,
)
from linx.domain.delivery.result import Stopped
from linx.domain.delivery.spending import charged
from linx.domain.delivery.steering import Instruction, TaskAction
from linx.domain.delivery.work import WorkOrder, WorkResult
from linx.domain.errors import LinxError, NotFound
from linx.protocols.cluster import decode, read_failure
from linx.services.cluster.chain import Unsettled, patiently
from linx.services.cluster.checkout import RunCheckout, WorkerServices
from linx.services.cluster.link import OUTPUT, REPORT
from linx.services.delivery.agent_runner import AgentRunner, Tally
from linx.services.delivery.run import Controls

_LOOK_SECONDS = 1
# How long an attempt that is withdrawn has to report the work so far.
_PARTING_SECONDS = 30


class RunChain(Protocol):
    """The run's chain, as its lead writes it."""

    # By the id of a Delivery, the attempt that is out, and how far its Output is passed on.
    @property
    def dispatched(self) -> Mapping[str, Dispatch]: ...

    @property
    def read(self) -> Mapping[str, str]: ...

    @property
    def is_left(self) -> bool:
        """Whether this worker no longer leads. The run's attempts then go on for the next."""

    async def save(self) -> None:
        """Wait until all so far is on the remote."""

    async def give_out(self, dispatch: Dispatch) -> str:
        """Put a Dispatch on the remote, and return the commit at which its chain begins."""

    def take_back(self, delivery_id: str) -> None:
        """Note that a Delivery's attempt is over, and is not to be joined again."""

    def pass_on(self, delivery_id: str, commit: str, output: Output) -> None:
        """Add an attempt's Output to the run, with its events sent to the run's subscribers."""


@attrs.define(kw_only=True)
class _Away:
    """An attempt that is out, with what its reports so far add up to."""

    dispatch: Dispatch
    commit: str = ""
    # An earlier lead has passed the Output on up to this commit.
    passed_on: str = ""
    result: WorkResult | None = None
    judged: bool = False
    failure: LinxError | None = None
    used: Tally = attrs.field(factory=Tally)
    heard: tuple[str, ...] = ()
    unsettled: Unsettled = attrs.field(factory=Unsettled)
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
    _controls: Controls
    _agents: AgentRunner
    # By Task.
    _away: dict[str, _Away] = attrs.field(factory=dict, init=False)
    # The attempts' Approvals and Questions, as they were last reported.
    requests: dict[str, Approval | Question] = attrs.field(factory=dict, init=False)

    def __attrs_post_init__(self) -> None:
        self._controls.steered.add(self._steer)

    async def attempt(
        self, order: WorkOrder, keep: Callable[[WorkResult], Awaitable[None]]
    ) -> WorkResult:
        while True:
            away = self._away[order.task.id] = self._to_join(order) or self._to_give_out(order)
            try:
                await self._follow(away)
            except asyncio.CancelledError:
                if not self._chain.is_left:
                    await self._withdraw(away)
                raise
            finally:
                self._settle_up(away)
                if away.result:
                    await keep(away.result)
            if away.failure:
                raise away.failure
            if away.result and away.judged:
                return away.result
            # The server no longer has the job, which is no fault of the Task's.

    async def save(self) -> None:
        await self._chain.save()

    def send(self, command: JobCommand) -> None:
        """Pass a command on: to the attempt whose request it is about, or else to each."""
        for away in self._away.values():
            if not command.request_id or command.request_id in away.unsettled.requests:
                away.outbox.put_nowait(command)

    def _to_join(self, order: WorkOrder) -> _Away | None:
        """Return the attempt if an earlier lead of the run has given it out already."""
        id = order.delivery_id or ""
        earlier = self._chain.dispatched.get(id)
        if earlier is None or earlier.order.attempt.number != order.attempt.number:
            return None
        return _Away(dispatch=earlier, passed_on=self._chain.read.get(id, ""))

    def _to_give_out(self, order: WorkOrder) -> _Away:
        agents, options, id = self._agents, order.spec.options, order.task.id
        agents.check_budget()
        left = attrs.evolve(
            with_budget_left(options, agents.total.usage),
            max_cost=options.max_cost and options.max_cost - charged(agents.calls),
        )
        dispatch = Dispatch(
            job_id=f"{self._job.run_id}/{short_id()}",
            order=attrs.evolve(order, spec=attrs.evolve(order.spec, options=left)),
            heard=tuple(self._controls.heard[id]),
            waiting=tuple(self._controls.steering[id]),
            decided=dict(agents.decided),
        )
        return _Away(dispatch=dispatch)

    async def _follow(self, away: _Away) -> None:
        """Start the attempt's job if need be, and take in its reports until it has ended."""
        jobs, id = self._worker.link.jobs, away.dispatch.job_id
        if self._chain.dispatched.get(away.delivery_id) != away.dispatch:
            away.commit = await self._chain.give_out(away.dispatch)
        elif tip := await self._fetch(away):
            await self._take_in(away, tip)
            away.commit, away.passed_on = tip, ""
        else:
            return
        if not (away.judged or away.failure):
            await patiently(self._worker, lambda: jobs.start(self._job_of(away)))
        sending = asyncio.create_task(self._send_all(away))
        try:
            await self._until_ended(away, id)
        finally:
            await end([sending])

    def _job_of(self, away: _Away) -> Job:
        spec, task = away.order.spec, away.order.task
        names = (
            spec.agent_for(task)[0],
            spec.reviewer_for(task).name,
            spec.options.fallback_engine,
        )
        engines = tuple(dict.fromkeys(filter(None, names)))
        return attrs.evolve(self._job, id=away.dispatch.job_id, commit=away.commit, engines=engines)

    async def _until_ended(self, away: _Away, job_id: str) -> None:
        jobs, seen = self._worker.link.jobs, away.commit
        ended = asyncio.create_task(jobs.ended(job_id))
        try:
            while True:
                await asyncio.wait([ended], timeout=_LOOK_SECONDS)
                try:
                    status = await patiently(self._worker, lambda: jobs.status(job_id))
                except NotFound:
                    status = JobStatus(state=JobState.FAILED)
                if status.progress not in ("", seen) and await self._fetch(away):
                    # No further than the server has it: a worker that it gave up on may still push.
                    await self._take_in(away, seen := status.progress)
                if status.state in (JobState.DONE, JobState.FAILED):
                    return
        finally:
            await end([ended])

    async def _withdraw(self, away: _Away) -> None:
        jobs, id = self._worker.link.jobs, away.dispatch.job_id
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_SECONDS):
                await patiently(self._worker, lambda: jobs.cancel(id))
                await self._until_ended(away, id)
        away.judged = False

    async def _fetch(self, away: _Away) -> str | None:
        ref = attempt_ref(away.dispatch.job_id)
        return await patiently(self._worker, lambda: self._checkout.remote.fetch(ref))

    async def _take_in(self, away: _Away, commit: str) -> None:
        remote, paths = self._checkout.remote, self._checkout.paths
        reports = await remote.read(commit, REPORT, after=away.commit)
        after = f"{reports[0][0]}^" if reports else commit
        outputs = dict(await remote.read(commit, OUTPUT, after=after))
        is_new = away.passed_on not in outputs
        for each, text in reports:
            report, output = decode(text, AttemptReport), decode(outputs[each], Output, paths)
            closing = self._close_what_waits(away) if report.taken_by else Output()
            self._apply(away, report, output)
            if is_new:
                self._chain.pass_on(away.delivery_id, each, closing)
                self._chain.pass_on(away.delivery_id, each, output)
                self._agents.total.add(_used(report))
            away.commit, is_new = each, is_new or each == away.passed_on
        if not (away.judged or away.failure):
            # Each worker knows only of its own part of what is spent.
            try:
                self._agents.check_budget()
            except Stopped as stop:
                self._controls.halt(stop)

    def _apply(self, away: _Away, report: AttemptReport, output: Output) -> None:
        away.result, away.judged = report.result or away.result, report.judged or away.judged
        away.failure = read_failure(report.failure) if report.failure else away.failure
        away.heard = max(away.heard, report.heard, key=len)
        away.used.add(_used(report))
        for command, decision in report.decided.items():
            self._agents.decided.setdefault(command, decision)
        for call in report.calls:
            self._agents.add_call(call)
        self._note_requests(away, output)

    def _settle_up(self, away: _Away) -> None:
        """Count what an attempt that is over has used and heard."""
        id, controls = away.order.task.id, self._controls
        del self._away[id]
        if self._chain.is_left:
            return
        self._chain.pass_on(away.delivery_id, away.commit, self._close_what_waits(away))
        self._agents.tally_of(id).add(away.used)
        for text in away.heard[len(away.dispatch.heard) :]:
            if text in controls.steering[id]:
                controls.steering[id].remove(text)
                controls.heard[id].append(text)
        # One that was judged stays on record until it has landed, so that no lead repeats it.
        if away.failure or not away.judged:
            self._chain.take_back(away.delivery_id)

    def _close_what_waits(self, away: _Away) -> Output:
        """Return the end of each request and wait that a worker left open."""
        closing = away.unsettled.closing(self._worker.machine.clock.now())
        self._note_requests(away, closing)
        return closing

    def _note_requests(self, away: _Away, output: Output) -> None:
        away.unsettled.on_output(output)
        self.requests |= {r.id: r for r in output.records if isinstance(r, Approval | Question)}

    def _steer(self, task_id: str) -> None:
        if away := self._away.get(task_id):
            text = self._controls.steering[task_id][-1]
            steer = Instruction(action=TaskAction.STEER, task_id=task_id, text=text)
            away.outbox.put_nowait(
                JobCommand(id=new_id(), kind=CommandKind.INSTRUCT, instruction=steer)
            )

    async def _send_all(self, away: _Away) -> None:
        jobs, id = self._worker.link.jobs, away.dispatch.job_id
        with contextlib.suppress(NotFound):
            while True:
                command = await away.outbox.get()
                await patiently(self._worker, partial(jobs.send, id, command))


def _used(report: AttemptReport) -> Tally:
    return Tally(report.usage, report.refusals, report.seconds)
