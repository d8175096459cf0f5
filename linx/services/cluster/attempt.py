"""One attempt at a Task, on a worker: the baseline, the work, the checks and the review.

The attempt reports on a chain of its own, which begins at the run's entry that gave it out. A
worker that takes it over from a lost one reads that chain, and goes on with the work that it has.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Decision
from linx.domain.cluster import (
    AttemptReport,
    ChainEntry,
    CommandKind,
    Dispatch,
    Job,
    JobCommand,
    JobOutput,
    attempt_ref,
)
from linx.domain.delivery.events import RunEvent, TaskParked, WaitEnded, WaitStarted
from linx.domain.delivery.evidence import Fault
from linx.domain.delivery.result import Limit
from linx.domain.delivery.spending import AgentCall
from linx.domain.delivery.tree import ChangeKind, Snapshot, short_list
from linx.domain.delivery.work import WorkOrder, WorkResult
from linx.domain.errors import LinxError, NotFound
from linx.domain.record import Record
from linx.ports.cluster import Assignment, JobAbandoned, RunRemote, WorkFolder
from linx.protocols.cluster import decode, write_failure
from linx.services.cluster.chain import ChainWriter, NextCommit, OutputCollector
from linx.services.cluster.checkout import RunCheckout, WorkerServices
from linx.services.cluster.link import ENTRY, REPORT, write_commit
from linx.services.delivery.agent_runner import AgentRunner, Tally, TaskTookTooLong
from linx.services.delivery.alerts import RunAlerts
from linx.services.delivery.driver import RunServices, agent_runner, work_parts
from linx.services.delivery.executor import Executor
from linx.services.delivery.hooks import CommitHooks
from linx.services.delivery.run import Run, RunContext
from linx.services.delivery.worktrees import WorktreeFolder

# An attempt that so many workers have taken up may well be what ends them.
MAX_LOST_WORKERS = 10
# How long an attempt that is cut off tries to push the work so far.
_FINAL_PUSH_SECONDS = 20


@attrs.define(kw_only=True)
class AttemptSlot:
    """A checkout in which one run's attempts are made, one after another."""

    run_id: str
    folder: WorkFolder
    checkout: RunCheckout | None = None
    # The refs of earlier attempts. The next fetch needs one, to get only what is new.
    fetched: set[str] = attrs.field(factory=set)
    # What its worktree was set up for, and the variables that commands get there.
    set_up_for: dict[str, Snapshot] = attrs.field(factory=dict)
    folder_env: dict[str, Mapping[str, str]] = attrs.field(factory=dict)


class AttemptJob:
    """Makes the attempt that a job names, on a slot that it has to itself."""

    def __init__(self, worker: WorkerServices, assignment: Assignment, slot: AttemptSlot) -> None:
        self._worker, self._assignment, self._slot = worker, assignment, slot
        self._output, self._secrets = OutputCollector(worker), worker.machine.secrets
        # What the next report will say.
        self._report = AttemptReport(taken_by=worker.info.name)
        self._calls: dict[str, AgentCall] = {}
        self._store = worker.new_store(self._on_write)
        self._decided: dict[str, Decision] = {}
        self._waits_for_engine = asyncio.Event()
        self._agents: AgentRunner | None = None
        self._run_context: RunContext | None = None
        # Whether it left the slot as the next attempt needs it.
        self.slot_is_reusable = False

    async def run(self) -> str:
        """Make the attempt, and return the commit of its last report."""
        job, slot = self._assignment.job, self._slot
        remote = self._worker.link.remote(slot.folder.repository)
        if (tip := await remote.fetch(ref := attempt_ref(job.id))) is None:
            return ""  # The run no longer wants it.
        await remote.forget(slot.fetched - {ref})
        slot.fetched = {ref}
        found = await remote.read(tip, REPORT, after=job.commit)
        earlier = [decode(text, AttemptReport) for _, text in found]
        if any(report.judged or report.failure for report in earlier):
            return tip
        self._checkout = await self._check_out(remote, job)
        entry = await _entry_at(self._checkout.remote, job.commit, self._checkout.paths)
        self._dispatch = next(d for d in entry.dispatched.values() if d and d.job_id == job.id)
        self._task_id = self._dispatch.order.task.id
        self._decided |= self._dispatch.decided
        for last in earlier[-1:]:
            self._decided |= last.decided
            await self._store.put(*last.limits)
        self._worker.say("serving.works", task=self._task_id, run=job.run_id)
        self._chain = ChainWriter(
            commit=tip,
            ref=ref,
            worker=self._worker,
            remote=self._checkout.remote,
            assignment=self._assignment,
            next=self._next_commit,
        )
        async with self._chain.writing():
            if earlier:
                # Before any work, or the worker that had it might wake and push first.
                await self._chain.save()
            await self._run_to_its_end(earlier)
        return self._chain.commit

    async def _check_out(self, remote: RunRemote, job: Job) -> RunCheckout:
        slot = self._slot
        if slot.checkout is None:
            first, entry = await _entry_at(remote, job.first), await _entry_at(remote, job.commit)
            assert first.handover is not None
            slot.checkout = await RunCheckout.make(self._worker, slot.folder, first.handover, entry)
        return slot.checkout

    async def _run_to_its_end(self, earlier: Sequence[AttemptReport]) -> None:
        machine, job = self._worker.machine, self._assignment.job
        run = Run(
            lambda run_context: run_context.until_halted(self._work(run_context, earlier)),
            machine.approvals,
            machine.clock,
            machine.secrets,
            job.run_id,
        )
        working, idle = asyncio.ensure_future(run.result()), asyncio.create_task(self._until_idle())
        try:
            done, _ = await asyncio.wait(
                [working, idle, self._chain.task], return_when=asyncio.FIRST_COMPLETED
            )
        except asyncio.CancelledError:
            await cancel_and_wait([working])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._chain.save(), _FINAL_PUSH_SECONDS)
            if self._assignment.withdrawn:
                return
            raise
        finally:
            idle.cancel()
        await cancel_and_wait([working])
        if not working.cancelled() and (error := working.exception()):
            failure = write_failure(self._worker.as_linx_error(error))
            self._report = attrs.evolve(self._report, failure=failure)
        await self._chain.save()
        if done == {idle}:
            raise JobAbandoned(f"{self._worker.info.name} shuts down, and the engine is paused.")

    async def _until_idle(self) -> None:
        """Wait until the attempt only waits for its engine, on a worker that is to shut down."""
        await self._worker.draining.wait()
        await self._waits_for_engine.wait()

    async def _work(self, run_context: RunContext, earlier: Sequence[AttemptReport]) -> None:
        lost_workers = sum(bool(report.taken_by) for report in earlier)
        if lost_workers >= MAX_LOST_WORKERS:
            raise LinxError(
                f"{lost_workers} workers were lost at work on {self._task_id}. Look at their logs."
            )
        order = self._order(self._dispatch, earlier)
        services = attrs.evolve(self._checkout.loop.services, store=self._store)
        run_context.delivered_steers[self._task_id] += self._dispatch.heard
        run_context.waiting_steers[self._task_id] += self._dispatch.waiting
        run_context.subscribe(self._on_event)
        alerts = RunAlerts(services.alerts, order.spec, run_context, recorded=True)
        agents = await agent_runner(services, run_context, order.spec, alerts=alerts)
        self._agents, self._run_context = agents, run_context
        agents.folder_env, agents.decided = self._slot.folder_env, self._decided
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(agents.close)
            stack.push_async_callback(
                cancel_and_wait, [asyncio.create_task(self._handle_commands(run_context))]
            )
            workspace, checks, dependencies, worktrees = await work_parts(
                services, run_context, order.spec, agents
            )
            dependencies.set_up_for = self._slot.set_up_for
            await stack.enter_async_context(workspace.watching(run_context, None))
            await dependencies.survey((*order.task.checks, *order.gate_commands))
            folder = await stack.enter_async_context(
                worktrees.acquire(order.task, files=order.base)
            )
            if order.files != order.base:
                await folder.tree.reset(order.files)
            hooks = CommitHooks(
                agents=agents, workspace=workspace, worktrees=worktrees, folder=folder
            )
            await self._execute(order, Executor(agents, checks, workspace, folder, hooks), folder)
        self.slot_is_reusable = True

    def _order(self, dispatch: Dispatch, earlier: Sequence[AttemptReport]) -> WorkOrder:
        """Return the order with this machine's options, and the work of those who had it before."""
        order, spec = dispatch.order, dispatch.order.spec
        spec = attrs.evolve(spec, options=self._worker.own_options(spec.options, spec.engine))
        if last := next((each.result for each in reversed(earlier) if each.result), None):
            order = _order_after(order, last)
            order = attrs.evolve(order, interrupted=order.files != order.base)
        return attrs.evolve(order, spec=spec)

    async def _execute(self, order: WorkOrder, executor: Executor, folder: WorktreeFolder) -> None:
        """Take the order through each step that it still needs, and report after each."""
        result = WorkResult(base=order.base, files=order.files, attempt=order.attempt)
        try:
            if not (order.earlier_attempts or order.baseline or order.attempt.session_id):
                result = await executor.baseline(attrs.evolve(order, ignored_before=None))
            listing = result.ignored_before or await folder.tree.list_ignored()
            order = attrs.evolve(_order_after(order, result), ignored_before=listing)
            if not (order.attempt.fault or order.attempt.session_id):
                try:
                    result = await executor.work(order)
                except BaseException:
                    result = attrs.evolve(result, files=await folder.tree.snapshot())
                    raise
                order = _order_after(order, await self._send(order, result, folder))
            result = attrs.evolve(result, files=order.files, attempt=order.attempt)
            if not order.attempt.fault:
                result = await executor.judge(order)
        except TaskTookTooLong as error:
            late = attrs.evolve(result.attempt, fault=Fault.TOO_LONG, detail=str(error))
            result = attrs.evolve(result, attempt=late)
        except BaseException:
            await self._send(order, result, folder)
            raise
        await self._send(order, result, folder, judged=True)

    async def _send(
        self, order: WorkOrder, result: WorkResult, folder: WorktreeFolder, *, judged: bool = False
    ) -> WorkResult:
        """Put a result in the next report, without any file that holds a key of this machine."""
        if leaks := await self._files_with_keys(order.files, result.files, folder):
            files = await folder.tree.overlay(result.files, order.files, leaks)
            detail = f"A key was written into {short_list(leaks)}, so those changes were dropped."
            attempt = attrs.evolve(result.attempt, files=files)
            if attempt.session_id:
                attempt = attrs.evolve(attempt, fault=Fault.WOULD_NOT_LAND, detail=detail)
            result = attrs.evolve(result, files=files, attempt=attempt)
        await self._checkout.publish(result.files)
        sent = attrs.evolve(result, baseline=order.baseline)
        self._report = attrs.evolve(self._report, result=sent, judged=judged)
        return result

    async def _files_with_keys(
        self, before: Snapshot, after: Snapshot, folder: WorktreeFolder
    ) -> tuple[str, ...]:
        """Return the files to which the work has added a key of this machine."""
        holds_key = self._secrets.are_in
        changes = await folder.tree.changes(before, after)
        leaks = {each.path for each in changes if holds_key("\n".join(each.lines("+")))}
        repository = await self._checkout.loop.services.trees.repository(self._checkout.root)
        assert repository is not None
        # A binary or large file has no patch. Of several with one content, a search names one.
        unread = {c.path for c in changes if not c.patch and c.kind is not ChangeKind.DELETED}
        while unread:
            files = await repository.overlay("", after, unread)
            if not (found := unread & (await repository.contents.search([files], holds_key))[1]):
                break
            leaks, unread = leaks | found, unread - found
        return tuple(sorted(leaks))

    async def _handle_commands(self, run_context: RunContext) -> None:
        """Carry out what the run's lead passes on."""
        async for command in self._assignment.commands():
            if command.kind is CommandKind.RETRY_NOW:
                run_context.retry.set()
            elif command.instruction:
                run_context.waiting_steers[self._task_id].append(command.instruction.text)
                run_context.steer_added.send(self._task_id)
            elif command.request_id in self._output.requests:
                with contextlib.suppress(NotFound):
                    await settle(self._worker.machine, command)

    # Reporting.

    def _on_event(self, event: RunEvent) -> None:
        self._output.add(event)
        if isinstance(event, TaskParked):
            self._chain.request_flush()
        elif isinstance(event, WaitStarted):
            self._waits_for_engine.set()
        elif isinstance(event, WaitEnded):
            self._waits_for_engine.clear()

    @contextlib.asynccontextmanager
    async def _on_write(self, put: Sequence[Record], _: Sequence[Record]) -> AsyncIterator[None]:
        self._calls |= {record.id: record for record in put if isinstance(record, AgentCall)}
        yield

    async def _next_commit(self, parent: str) -> NextCommit | None:
        report, self._report = self._report, AttemptReport()
        output, paths = await self._output.take(), self._checkout.users_paths
        used = (self._agents and self._agents.pop_tally(self._task_id)) or Tally()
        calls, self._calls = tuple(self._calls.values()), {}
        report = attrs.evolve(
            report,
            usage=used.usage,
            refusals=used.refusals,
            seconds=used.seconds,
            calls=calls,
        )
        if report == AttemptReport() and output == JobOutput():
            return None
        report = attrs.evolve(
            report,
            heard=tuple(self._run_context.delivered_steers[self._task_id])
            if self._run_context
            else (),
            limits=tuple(await self._store.list(Limit)),
            decided=dict(self._decided),
        )
        remote, files = self._checkout.remote, self._dispatch.order.files
        commit = await write_commit(
            remote, self._secrets, report, output, parent=parent, paths=paths, files=files
        )
        return NextCommit(commit)


async def settle(machine: RunServices, command: JobCommand) -> Record:
    """Decide or answer a request of this machine as a command says, and return what stands."""
    approvals, id = machine.approvals, command.request_id
    if command.verdict is None:
        return await approvals.answer(id, command.content, device=command.device)
    return await approvals.decide(
        id, command.verdict, reason=command.reason, widened=command.widened, device=command.device
    )


def _order_after(order: WorkOrder, result: WorkResult) -> WorkOrder:
    return attrs.evolve(
        order,
        base=result.base,
        files=result.files,
        attempt=result.attempt,
        baseline=order.baseline or result.baseline,
        first_failures=order.first_failures
        or "\n".join(run.output for run in result.baseline if not run.passed),
    )


async def _entry_at(
    remote: RunRemote, commit: str, paths: Mapping[str, str] | None = None
) -> ChainEntry:
    ((_, text),) = await remote.read(commit, ENTRY, after=f"{commit}^")
    return decode(text, ChainEntry, paths)
