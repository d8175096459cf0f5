"""Appending to a chain of commits on the remote, for a run's lead and for an attempt."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from datetime import datetime
from typing import TypeVar

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Audit, Decider, Question, Verdict
from linx.domain.cluster import ClusterUnavailable, JobOutput
from linx.domain.delivery.events import (
    Phase,
    RunEvent,
    TaskParked,
    WaitEnded,
    WaitStarted,
    WorkerEvent,
)
from linx.domain.delivery.run_view import request_id
from linx.domain.events import (
    ApprovalDecided,
    AssistantDelta,
    InputAnswered,
    SessionEvent,
    ThoughtDelta,
    ToolUpdate,
)
from linx.domain.record import Record
from linx.domain.session import SessionRecord, SessionStatus
from linx.domain.thread import Message, ThreadRecord
from linx.ports.cluster import Assignment, RunRemote
from linx.services.cluster.checkout import WorkerServices

T = TypeVar("T")
_Delta = AssistantDelta | ThoughtDelta

# What nobody waits for is pushed this often.
_PUSH_SECONDS = 3
_MAX_PAUSE = 10
_WORKER_LEFT = "Its worker left the run."


async def with_retries(worker: WorkerServices, call: Callable[[], Awaitable[T]]) -> T:
    """Make a call to the server or the remote, again and again while that is unavailable."""
    pause, told = 0.5, False
    while True:
        try:
            return await call()
        except ClusterUnavailable as error:
            if not told:
                worker.say("serving.retrying", cause=error)
            await worker.machine.clock.sleep(pause)
            pause, told = min(pause * 2, _MAX_PAUSE), True


@attrs.frozen
class NextCommit:
    """A chain's next commit, with the other refs that its push makes and deletes."""

    commit: str
    also: Collection[str] = ()
    delete: Collection[str] = ()


@attrs.define(kw_only=True)
class ChainWriter:
    """Pushes what a job has gathered, in the background, and tells the server how far it is."""

    commit: str
    _ref: str
    _worker: WorkerServices
    _remote: RunRemote
    _assignment: Assignment
    # Makes the commit after the one given, if there is anything new.
    _next: Callable[[str], Awaitable[NextCommit | None]]
    _due: asyncio.Event = attrs.field(factory=asyncio.Event, init=False)
    _waiting: list[asyncio.Future[None]] = attrs.field(factory=list, init=False)
    task: asyncio.Task[None] = attrs.field(init=False)

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        self.task = asyncio.create_task(self._write())
        try:
            yield
        finally:
            await cancel_and_wait([self.task])

    def request_flush(self) -> None:
        self._due.set()

    async def save(self) -> None:
        """Wait until all so far is on the remote. Raise RefMoved if another worker has the job.

        Once the writing has ended, this does nothing.
        """
        self._waiting.append(saved := asyncio.get_running_loop().create_future())
        self.request_flush()
        await asyncio.wait([saved, self.task], return_when=asyncio.FIRST_COMPLETED)
        if not (saved.done() or self.task.cancelled()):
            self.task.result()

    async def _write(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PUSH_SECONDS):
                    await self._due.wait()
            self._due.clear()
            waiting, self._waiting = self._waiting, []
            if step := await self._next(self.commit):
                await self._push(step)
            for saved in waiting:
                saved.set_result(None)

    async def _push(self, step: NextCommit) -> None:
        await with_retries(
            self._worker,
            lambda: self._remote.push(self._ref, step.commit, also=step.also, delete=step.delete),
        )
        self.commit = step.commit
        self._assignment.report(step.commit)


@attrs.define
class OpenWaits:
    """The requests and the waits for an engine that are open on one worker."""

    requests: dict[str, Approval | Question] = attrs.field(factory=dict)
    _waits: set[str] = attrs.field(factory=set)

    def on_output(self, output: JobOutput) -> None:
        for record in output.records:
            if isinstance(record, Approval | Question):
                self.requests.pop(record.id, None)
                self.requests |= {record.id: record} if record.status == "pending" else {}
        for event in output.events:
            if isinstance(event, WaitStarted):
                self._waits.add(event.engine)
            elif isinstance(event, WaitEnded):
                self._waits.discard(event.engine)

    def closing_events(self, now: datetime) -> JobOutput:
        """Return what ends them all for those who follow the run, once that worker has left."""
        closed = [each.closed(Decider.NOBODY, now, _WORKER_LEFT) for each in self.requests.values()]
        events: list[RunEvent] = [WaitEnded(at=now, engine=engine) for engine in self._waits]
        for request in closed:
            id, event = (request.origin and request.origin.task_id) or None, _unanswered(request)
            events += [
                WorkerEvent(at=now, task_id=id, phase=Phase.TASK, session_id="", event=event),
                TaskParked(at=now, task_id=id, parked=False),
            ]
        return JobOutput(events=tuple(events), records=tuple(closed))


class OutputCollector:
    """Gathers a job's events, and the records of the Sessions and requests that they tell of."""

    def __init__(self, worker: WorkerServices) -> None:
        self._store, self._secrets = worker.machine.store, worker.machine.secrets
        self._events: list[RunEvent] = []
        self._records: list[Record] = []
        self._sessions: set[str] = set()
        self._changed_requests: set[str] = set()
        # Those that were made on this machine. A command can settle no other of its requests.
        self.requests: set[str] = set()
        self.open_waits = OpenWaits()

    def add(self, event: RunEvent, *, here: bool = True) -> None:
        """Add an event. One that did not happen `here` has its records added by `add_records`."""
        if self._events and (both := _merge_events(self._events[-1], event)):
            self._events[-1] = both
        else:
            self._events.append(event)
        if here and isinstance(event, WaitStarted | WaitEnded):
            self.open_waits.on_output(JobOutput(events=(event,)))
        elif here and isinstance(event, WorkerEvent):
            self._sessions |= {event.session_id} - {""}
            if id := request_id(event.event):
                self.requests.add(id)
                self._changed_requests.add(id)

    def add_records(self, records: Collection[Record]) -> None:
        self._records += records

    async def take(self) -> JobOutput:
        """Return what is new. A Session comes whole, once it is closed."""
        store, events, records = self._store, self._events, self._records
        changed, self._events, self._records = self._changed_requests, [], []
        self._changed_requests = set()
        for id in changed:
            if request := await store.get(Approval, id) or await store.get(Question, id):
                records.append(request)
                self.open_waits.on_output(JobOutput(records=(self._secrets.mask_all(request),)))
        for id in list(self._sessions):
            session = await store.get(SessionRecord, id)
            if session and session.status is not SessionStatus.ACTIVE:
                self._sessions.discard(id)
                records += filter(None, [session, await store.get(ThreadRecord, id)])
                for cls in (Message, Approval, Question, Audit):
                    records += await store.list(cls, thread_id=id)
        return JobOutput(events=tuple(events), records=tuple(records))


def _merge_events(earlier: RunEvent, later: RunEvent) -> RunEvent | None:
    """Return one event that says as much as two in a row. An agent sends one for each token."""
    if not (isinstance(earlier, WorkerEvent) and isinstance(later, WorkerEvent)):
        return None
    first, second = earlier.event, later.event
    if earlier.session_id != later.session_id or type(first) is not type(second):
        return None
    if isinstance(first, _Delta) and isinstance(second, _Delta):
        return attrs.evolve(later, event=type(first)(first.text + second.text))
    if isinstance(first, ToolUpdate) and isinstance(second, ToolUpdate) and first.id == second.id:
        return later
    return None


def _unanswered(request: Approval | Question) -> SessionEvent:
    """Return the event that tells of a request which nobody settled."""
    if isinstance(request, Question):
        return InputAnswered(question_id=request.id, content=None, by=Decider.NOBODY)
    return ApprovalDecided(
        approval_id=request.id,
        message=request.request.subject,
        verdict=Verdict.DECLINE,
        by=Decider.NOBODY,
        reason=_WORKER_LEFT,
        remote=False,
    )
