"""Leading a run: the loop's ordinary run, with its attempts given out and all else put in git.

What is on the remote is always what a kill of a local run could have left on disk. So the next
lead needs no recovery of its own: it checks the run out, and resumes it as the loop would.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from datetime import datetime

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Decision, Question
from linx.domain.cluster import (
    ChainEntry,
    ChainState,
    CommandKind,
    CommandReply,
    Dispatch,
    JobCommand,
    JobOutput,
    attempt_ref,
    log_ref,
    with_budget_left,
)
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.events import RunEnded, RunEvent, RunStarted, TaskParked, WorkerEvent
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus
from linx.domain.delivery.result import Limit, RunResult
from linx.domain.delivery.steering import RunOver
from linx.domain.errors import LinxError, NotFound
from linx.domain.events import TurnEnded
from linx.domain.loop.plan import Plan
from linx.domain.record import Record
from linx.domain.rules.rules import Rules
from linx.ports.cluster import Assignment, WorkFolder
from linx.protocols.cluster import RUN_RECORDS, decode, encode
from linx.services.cluster.attempt import settle
from linx.services.cluster.chain import ChainWriter, NextCommit, OutputCollector, with_retries
from linx.services.cluster.checkout import RunCheckout, WorkerServices
from linx.services.cluster.dispatch import Dispatcher
from linx.services.cluster.link import write_commit
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.run import Run, RunContext

# How long a lead that is shut down tries to push what it has.
_FINAL_PUSH_SECONDS = 10
# A new lead learns of the requests that wait as it joins their attempts.
_REQUEST_POLLS, _PAUSE_SECONDS = 100, 0.1


@attrs.define
class _Unsaved:
    """What has happened since the last entry."""

    records: dict[tuple[str, str], Record] = attrs.field(factory=dict)
    deleted: dict[tuple[str, str], Record] = attrs.field(factory=dict)
    replies: list[CommandReply] = attrs.field(factory=list)
    dispatched: dict[str, Dispatch | None] = attrs.field(factory=dict)
    read: dict[str, str] = attrs.field(factory=dict)
    # The refs of attempts that are over.
    refs_to_delete: list[str] = attrs.field(factory=list)
    result: RunResult | None = None
    error: str = ""


class RunLead:
    """Leads one run on this worker, from where its chain ends. It is a `dispatch.RunChain`."""

    def __init__(self, worker: WorkerServices, assignment: Assignment, folder: WorkFolder) -> None:
        self._worker, self._assignment, self._folder = worker, assignment, folder
        self._run_id, self._clock = assignment.job.run_id, worker.machine.clock
        self._unsaved, self._output = _Unsaved(), OutputCollector(worker)
        # Held while the files are looked at, so that no record is ahead of them or behind.
        self._state_lock = asyncio.Lock()
        self._run_context: RunContext | None = None
        self._dispatcher: Dispatcher | None = None
        self._began: datetime = self._clock.now()
        self._is_following, self._is_forwarding = False, False
        # By job, the commit of the entry that gave it out.
        self._dispatch_commits: dict[str, str] = {}
        # All of the run's, by ref. Only the shelves among them keep their refs on this machine.
        self._checkpoints: dict[str, str] = {}
        self._shelves: set[str] = set()
        self.dispatched: dict[str, Dispatch] = {}
        self.forwarded_commits: dict[str, str] = {}
        self.has_lost_lead = False

    async def run(self) -> str:
        """Take the run to its end, and return the commit of its last entry."""
        self._chain_state = chain_state = await self._worker.link.fetch_state(
            self._folder.repository, self._run_id
        )
        if not chain_state.ended:
            self._worker.say("serving.leads", run=self._run_id)
            await self._lead(chain_state)
            chain_state.commit = self._chain.commit
        await with_retries(self._worker, self._clear_up)
        return chain_state.commit

    async def _lead(self, chain_state: ChainState) -> None:
        self._usage, self._earlier_seconds = chain_state.last.usage, chain_state.last.seconds
        self._decided: dict[str, Decision] = dict(chain_state.last.decided)
        self._checkout = await RunCheckout.make(
            self._worker,
            self._folder,
            chain_state.handover,
            chain_state.last,
            store=self._worker.new_store(self._on_write),
            run_id=self._run_id,
            open_remote_executor=self._open_dispatcher,
        )
        plan = await self._restore(chain_state)
        self._output.add_records(chain_state.last.if_lost.records)
        for event in chain_state.last.if_lost.events:
            self._output.add(event, here=False)
        self._chain = ChainWriter(
            commit=chain_state.commit,
            ref=log_ref(self._run_id),
            worker=self._worker,
            remote=self._checkout.remote,
            assignment=self._assignment,
            next=self._next_commit,
        )
        async with self._chain.writing():
            # Once this is pushed, no earlier lead can push again.
            await self._chain.save()
            self._is_following = True
            await self._drive(self._checkout.loop.run(plan))

    async def _restore(self, chain_state: ChainState) -> Plan:
        """Give the checkout the run's records and checkpoints. Return the plan to go on with."""
        loop, root, paths = self._checkout.loop, self._checkout.root, self._checkout.paths
        self._checkpoints = dict(chain_state.checkpoints)
        await self._restore_shelves(chain_state.records(Delivery))
        records = decode(
            encode(JobOutput(records=tuple(chain_state.records(Record)))), JobOutput, paths
        ).records
        await loop.services.store.put(*records, *chain_state.last.limits)
        out = decode(encode(chain_state.dispatched), dict[str, Dispatch], paths)
        self.dispatched, self.forwarded_commits = out, dict(chain_state.read)
        plan = decode(encode(chain_state.handover.plan), Plan, paths)
        store = (await loop.repos.task_store(root)).in_scope(
            plan.scope or chain_state.handover.repo_id
        )
        await store.make_current(self._clock.now())
        issue = await store.latest_issue()
        handed = {(record.id, record.modified) for record in chain_state.first.records}
        if issue and (issue.id, issue.modified) not in handed:
            # An earlier lead has begun.
            tasks = await store.tasks()
            backlog = Backlog(tasks[id] for id in issue.task_ids)
            plan = attrs.evolve(plan, issue_id=issue.id, backlog=backlog, docs_edited=False)
        files = loop.files(root)
        files.init()
        files.write_tasks(lambda _: plan.backlog)
        files.update_project(gate=list(plan.gate.commands))
        options = self._worker.own_options(plan.options, plan.engine)
        options = with_budget_left(options, chain_state.last.usage, chain_state.last.seconds)
        return attrs.evolve(plan, options=options)

    async def _restore_shelves(self, records: Sequence[Record]) -> None:
        """Give these Deliveries' shelves their refs, by which the run reads them."""
        named = {each.shelf for each in records if isinstance(each, Delivery) and each.shelf}
        self._shelves |= named
        if known := {ref: self._checkpoints[ref] for ref in named & self._checkpoints.keys()}:
            await self._checkout.remote.restore(known)

    async def _drive(self, run: Run[RunResult]) -> None:
        run.subscribe(self._on_event)
        working, command_task = (
            asyncio.ensure_future(run.result()),
            asyncio.create_task(self._handle_commands(run)),
        )
        try:
            await asyncio.wait([working, self._chain.task], return_when=asyncio.FIRST_COMPLETED)
            if not self._chain.task.done():
                self._note_end(working)
            await self._chain.save()
        except asyncio.CancelledError:
            with contextlib.suppress(TimeoutError, LinxError):
                await asyncio.wait_for(self._chain.save(), _FINAL_PUSH_SECONDS)
            raise
        finally:
            # First, as the way in which this process winds down is no part of the run.
            self.has_lost_lead = True
            await cancel_and_wait([self._chain.task])
            await cancel_and_wait([command_task, working])

    def _note_end(self, working: asyncio.Future[RunResult]) -> None:
        if error := working.exception():
            self._unsaved.error = str(self._worker.as_linx_error(error))
            return
        # The run itself knows only what has happened under this lead.
        before = {
            r.id for r in self._chain_state.first.records if isinstance(r, Delivery) and not r.open
        }
        deliveries = [each for each in self._chain_state.records(Delivery) if each.id not in before]
        accepted = sorted((d for d in deliveries if d.accepted), key=lambda each: each.ended)
        refusals = (refusal for each in deliveries for refusal in each.refusals)
        result = attrs.evolve(
            working.result(),
            accepted=tuple(each.task_id for each in accepted),
            untested=tuple(each.task_id for each in accepted if not each.tested),
            strengths={each.task_id: each.strength for each in accepted},
            refusals=tuple(dict.fromkeys((*refusals, *working.result().refusals))),
            usage=self._usage,
            seconds=self._seconds,
        )
        self._unsaved.result = result
        self._output.add(RunEnded(result=result, at=self._clock.now()))

    async def _clear_up(self) -> None:
        """Withdraw the attempts that are still out, and remove every attempt's ref."""
        link, prefix = self._worker.link, attempt_ref(f"{self._run_id}/")
        remote = link.remote(self._folder.repository)
        refs = (await remote.refs(prefix)).keys() - {log_ref(self._run_id)}
        for ref in refs:
            await link.jobs.cancel(ref.removeprefix(attempt_ref("")))
        await remote.delete(refs)

    # What people ask of the run.

    async def _handle_commands(self, run: Run[RunResult]) -> None:
        answering: list[asyncio.Task[None]] = []
        try:
            async for command in self._assignment.commands():
                if command.kind is CommandKind.STOP:
                    run.stop()
                if command.id not in self._chain_state.replies:
                    self._chain_state.replies[command.id] = CommandReply(id=command.id)
                    answering.append(asyncio.create_task(self._answer(run, command)))
        finally:
            await cancel_and_wait(answering)

    async def _answer(self, run: Run[RunResult], command: JobCommand) -> None:
        reply = CommandReply(id=command.id)
        try:
            if command.instruction:
                reply = attrs.evolve(reply, receipt=await run.instruct(command.instruction))
            elif command.request_id:
                reply = attrs.evolve(reply, standing=await self._settle(command))
            elif command.kind is CommandKind.RETRY_NOW:
                run.retry_now()
                if self._dispatcher:
                    self._dispatcher.send(command)
        except LinxError as error:
            reply = attrs.evolve(reply, error=str(error), over=isinstance(error, RunOver))
        self._unsaved.replies.append(reply)
        self._chain.request_flush()

    async def _settle(self, command: JobCommand) -> Record:
        """Have the worker that made a request settle it, and return what stands there."""
        Rules.parse(allow=command.widened)
        id = command.request_id
        for _ in range(_REQUEST_POLLS):
            if id in self._output.requests:
                return await settle(self._worker.machine, command)
            if (dispatcher := self._dispatcher) and id in dispatcher.requests:
                dispatcher.send(command)
                while dispatcher.requests[id].status == "pending":
                    await self._clock.sleep(_PAUSE_SECONDS)
                return dispatcher.requests[id]
            await self._clock.sleep(_PAUSE_SECONDS)
        raise NotFound(f"No request {id} waits in this run.")

    # The attempts' side of the chain.

    def _open_dispatcher(self, run_context: RunContext, agents: AgentRunner) -> Dispatcher:
        self._run_context, agents.decided = run_context, self._decided
        self._dispatcher = Dispatcher(
            worker=self._worker,
            job=self._assignment.job,
            checkout=self._checkout,
            chain=self,
            run_context=run_context,
            agents=agents,
        )
        return self._dispatcher

    async def save(self) -> None:
        try:
            await self._chain.save()
        except Exception:
            # The run goes on under another lead. As an error, this would be announced as its end.
            raise asyncio.CancelledError from None

    async def publish_dispatch(self, dispatch: Dispatch) -> str:
        self.end_dispatch(id := dispatch.order.delivery_id or "")
        self.dispatched[id] = self._unsaved.dispatched[id] = dispatch
        await self.save()
        if self.has_lost_lead:
            raise asyncio.CancelledError
        return self._dispatch_commits.pop(dispatch.job_id)

    def end_dispatch(self, delivery_id: str) -> None:
        if dispatch := self.dispatched.pop(delivery_id, None):
            self._unsaved.dispatched[delivery_id] = None
            self._unsaved.refs_to_delete.append(attempt_ref(dispatch.job_id))

    def forward_output(self, delivery_id: str, commit: str, output: JobOutput) -> None:
        assert self._run_context is not None
        self.forwarded_commits[delivery_id] = self._unsaved.read[delivery_id] = commit
        self._output.add_records(output.records)
        self._is_forwarding = True
        for event in output.events:
            self._run_context.emit(event)
        self._is_forwarding = False
        if any(isinstance(record, Approval | Question) for record in output.records):
            self._chain.request_flush()

    # Writing entries.

    @property
    def _seconds(self) -> float:
        return self._earlier_seconds + (self._clock.now() - self._began).total_seconds()

    def _on_event(self, event: RunEvent) -> None:
        if isinstance(event, WorkerEvent) and isinstance(event.event, TurnEnded):
            self._usage += event.event.usage
        elif isinstance(event, RunStarted):
            self._usage += event.usage
        elif isinstance(event, TaskParked):
            self._chain.request_flush()
        if not isinstance(event, RunEnded):
            self._output.add(event, here=not self._is_forwarding)

    @contextlib.asynccontextmanager
    async def _on_write(
        self, put: Sequence[Record], deleted: Sequence[Record]
    ) -> AsyncIterator[None]:
        if not self._is_following:
            yield
            return
        async with self._state_lock:
            yield
            unsaved = self._unsaved
            for records, into in ((put, unsaved.records), (deleted, unsaved.deleted)):
                for record in (each for each in records if isinstance(each, RUN_RECORDS)):
                    unsaved.records.pop(key := (record.kind, record.id), None)
                    unsaved.deleted.pop(key, None)
                    into[key] = record
            for each in put:
                if isinstance(each, Delivery) and not each.open:
                    self.end_dispatch(each.id)
            await self._restore_shelves(put)
        if any(
            isinstance(each, Issue) and each.status is not IssueStatus.IN_PROGRESS for each in put
        ):
            # Or a notification might tell of an end that cannot be pulled yet.
            await self.save()

    async def _next_commit(self, parent: str) -> NextCommit | None:
        checkout, last = self._checkout, self._chain_state.last
        async with self._state_lock:
            unsaved, self._unsaved = self._unsaved, _Unsaved()
            output = await self._output.take()
            if self._is_following and unsaved == _Unsaved() and output == JobOutput():
                return None
            files, tip, checkpoints = last.files, last.tip, dict[str, str]()
            if unsaved.records or unsaved.dispatched:
                files, tip, checkpoints = await self._snapshot_run()
        entry = ChainEntry(
            files=files,
            tip=tip,
            records=tuple(unsaved.records.values()),
            deleted=tuple(unsaved.deleted.values()),
            checkpoints=checkpoints,
            replies=tuple(unsaved.replies),
            dispatched=unsaved.dispatched,
            read=unsaved.read,
            usage=self._usage,
            seconds=self._seconds,
            lead=self._worker.info.name,
            if_lost=self._output.open_waits.closing_events(self._clock.now()),
            limits=tuple(await checkout.loop.services.store.list(Limit)),
            decided=dict(self._decided),
            result=unsaved.result,
            error=unsaved.error,
        )
        commit = await write_commit(
            checkout.remote,
            self._worker.machine.secrets,
            entry,
            output,
            parent=parent,
            paths=checkout.users_paths,
            has_tip=tip == last.tip,
        )
        self._chain_state.apply(commit, entry)
        given = [dispatch.job_id for dispatch in unsaved.dispatched.values() if dispatch]
        self._dispatch_commits |= dict.fromkeys(given, commit)
        return NextCommit(commit, [attempt_ref(id) for id in given], unsaved.refs_to_delete)

    async def _snapshot_run(self) -> tuple[str, str, dict[str, str]]:
        """Return the run's files, the tip of its branch, and the checkpoints that are new."""
        repository = await self._checkout.loop.services.trees.repository(self._checkout.root)
        assert repository is not None
        # Without the user's history there is a commit here that means nothing to them.
        commits = self._chain_state.last.tip and self._chain_state.handover.plan.options.commit
        tip = (await repository.head()).commit if commits else self._chain_state.last.tip
        checkpoints = dict(await repository.checkpoints())
        files = await repository.snapshot()
        checkpoints.pop(await self._checkout.publish(files), None)
        new = {ref: tree for ref, tree in checkpoints.items() if ref not in self._checkpoints}
        self._checkpoints |= new
        # Or each Task would cost more than the last. One that is named for its files never moves.
        fixed = {ref for ref, tree in checkpoints.items() if ref.endswith(f"-{tree[:6]}")}
        await self._checkout.remote.forget(fixed - self._shelves)
        return files, tip, new
