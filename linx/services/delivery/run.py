"""A run: long work that can be followed, answered and stopped.

`Run` is the caller's handle, and `RunContext` is the same run as its work sees it. `Runs` makes a
run of Tasks known to other processes, with a lock, an event log and a socket.
"""

import asyncio
import contextlib
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar

import attrs

from linx._util.ids import short_id
from linx._util.subscribers import Subscribers
from linx._util.tasks import cancel_and_wait
from linx._util.timestamps import file_stamp
from linx.domain.approval import Verdict
from linx.domain.delivery.events import (
    BacklogChanged,
    NoticeKind,
    RunEvent,
    RunNotice,
    WorkerEvent,
)
from linx.domain.delivery.result import Stopped
from linx.domain.delivery.run_view import LoggedEvent, is_logged, request_id
from linx.domain.delivery.steering import Instruction, Receipt, RunOver, TaskAction
from linx.domain.errors import LinxError, NotFound, StorageError
from linx.domain.events import (
    ApprovalRequired,
    ErrorOccurred,
    InputRequired,
    TurnEnded,
)
from linx.domain.masking import Secrets
from linx.ports.clock import Clock
from linx.ports.detached import RunServer, RunStore
from linx.services.approval.approvals import Approvals

T = TypeVar("T")

# Timers stand still while a laptop sleeps, so a long wait looks at the clock now and then.
_MAX_SLEEP = 60


class InstructionQueue:
    """The Instructions that wait for a run, each with the future of its Receipt."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Instruction, asyncio.Future[Receipt]]] = deque()
        self._changed = asyncio.Event()
        self._closed = False

    def put(self, instruction: Instruction) -> asyncio.Future[Receipt]:
        reply: asyncio.Future[Receipt] = asyncio.get_running_loop().create_future()
        if self._closed:
            reply.set_exception(RunOver())
        else:
            self._waiting.append((instruction, reply))
            self._changed.set()
        return reply

    async def get(self) -> tuple[Instruction, asyncio.Future[Receipt]] | None:
        """Wait for the next Instruction. Return None once the queue is closed."""
        while not (self._waiting or self._closed):
            self._changed.clear()
            await self._changed.wait()
        return self._waiting.popleft() if self._waiting else None

    def close(self) -> None:
        """Answer all that wait, and all that come later, with RunOver."""
        self._closed = True
        self._changed.set()
        while self._waiting:
            if not (reply := self._waiting.popleft()[1]).done():
                reply.set_exception(RunOver())


class RunContext:
    """What a Run's work uses to emit events, and to learn of a stop, a retry or steering."""

    def __init__(self, run: "Run[Any]", clock: Clock) -> None:
        self.run = run
        self.retry = asyncio.Event()
        # By Task, what the user said that no worker has heard yet, and what one has.
        self.waiting_steers: defaultdict[str, list[str]] = defaultdict(list)
        self.delivered_steers: defaultdict[str, list[str]] = defaultdict(list)
        # Is sent a Task's id when `waiting_steers` has more for it.
        self.steer_added: Subscribers[str] = Subscribers()
        self.instructions = InstructionQueue()
        self._clock = clock
        self._subscribers: Subscribers[RunEvent] = Subscribers()
        self._replay_buffer: dict[object, RunEvent] = {}
        self._noticed: set[tuple[NoticeKind, str]] = set()
        self._halt: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    def subscribe(self, callback: Callable[[RunEvent], None]) -> Callable[[], None]:
        def guarded(event: RunEvent) -> None:
            # Raised where the event is sent, it would cut a step of the work in half.
            try:
                callback(event)
            except Exception as error:
                self.halt(error)

        for event in list(self._replay_buffer.values()):
            callback(event)
        return self._subscribers.add(guarded)

    def emit(self, event: RunEvent) -> None:
        """Stamp an event with the time, keep it for later subscribers, and send it."""
        event = attrs.evolve(event, at=self._clock.now())
        if isinstance(event, BacklogChanged):
            self._replay_buffer.pop(BacklogChanged, None)
            self._replay_buffer[BacklogChanged] = event
        elif not isinstance(event, WorkerEvent) or isinstance(event.event, TurnEnded):
            self._replay_buffer[object()] = event
        elif isinstance(event.event, ApprovalRequired | InputRequired):
            self._replay_buffer[request_id(event.event)] = event
        else:
            self._replay_buffer.pop(request_id(event.event), None)
        self._subscribers.send(event)

    def notice(self, kind: NoticeKind, detail: str = "", task_id: str | None = None) -> None:
        self.emit(RunNotice(kind=kind, detail=detail, task_id=task_id))

    def notice_once(self, kind: NoticeKind, detail: str, task_id: str | None = None) -> None:
        """Give a notice, unless the run has had one of this kind with this detail."""
        if (kind, detail) not in self._noticed:
            self._noticed.add((kind, detail))
            self.notice(kind, detail, task_id)

    def halt(self, cause: Exception) -> None:
        """Interrupt the work in `until_halted`. The first cause stands."""
        if not self._halt.done():
            self._halt.set_result(cause)

    async def sleep_until(self, moment: datetime) -> None:
        """Sleep until `moment`, or until `retry` is set by a person's "retry now"."""

        async def sleep() -> None:
            while (left := (moment - self._clock.now()).total_seconds()) > 0:
                await self._clock.sleep(min(left, _MAX_SLEEP))

        either = [asyncio.create_task(sleep()), asyncio.create_task(self.retry.wait())]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_and_wait(either)

    async def until_halted(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the work, or interrupt it and raise the cause of a halt."""
        task = asyncio.create_task(work)
        either: list[asyncio.Future[Any]] = [task, self._halt]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_and_wait([task])
        if task.cancelled():
            raise self._halt.result()
        return task.result()


class Run(Generic[T]):
    """A handle on running work: await it for the result, or follow, steer or stop it.

    The work starts at the caller's next `await`.
    """

    def __init__(
        self,
        work: Callable[[RunContext], Coroutine[Any, Any, T]],
        approvals: Approvals,
        clock: Clock,
        secrets: Secrets,
        id: str = "",
    ) -> None:
        self._id = id or f"{file_stamp(clock.now())}_{short_id()}"
        self._approvals, self._secrets = approvals, secrets
        self._run_context = RunContext(self, clock)
        self._task = asyncio.create_task(work(self._run_context))
        self._task.add_done_callback(lambda _: self._run_context.instructions.close())

    @property
    def id(self) -> str:
        """The id under which the events of a run of Tasks are stored."""
        return self._id

    @property
    def done(self) -> bool:
        """Whether it has ended, in any way."""
        return self._task.done()

    def subscribe(self, callback: Callable[[RunEvent], None]) -> Callable[[], None]:
        """Replay the events so far, without the workers' output, and then pass on every event.

        Return the function that ends the subscription. A callback that raises ends the run. Known
        secrets are masked.
        """
        return self._run_context.subscribe(lambda event: callback(self._masked(event)))

    async def events(self) -> AsyncIterator[RunEvent]:
        """Yield the same events as `subscribe` gives, until the run ends."""
        queue: asyncio.Queue[RunEvent | None] = asyncio.Queue()
        unsubscribe = self.subscribe(queue.put_nowait)
        self._task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
        finally:
            unsubscribe()

    def retry_now(self) -> None:
        """Cut short any wait for an engine."""
        self._run_context.retry.set()

    def stop(self) -> None:
        """End at once. The work so far is kept, and a later run goes on with it."""
        self._run_context.halt(Stopped())

    def steer(self, task_id: str, text: str) -> asyncio.Future[Receipt]:
        """Send text to a Task's worker, for when its turn ends or else for its brief.

        The text is sent whether or not the result is awaited. Await it to learn of a refusal.
        """
        instruction = Instruction(action=TaskAction.STEER, task_id=task_id, text=text)
        return self._run_context.instructions.put(instruction)

    async def retry(self, task_id: str, text: str = "") -> Receipt:
        """Give a failed, blocked, skipped or accepted Task fresh attempts, and its worker text."""
        return await self.instruct(Instruction(action=TaskAction.RETRY, task_id=task_id, text=text))

    async def skip(self, task_id: str) -> Receipt:
        """Stop a Task's worker, shelve its work, and set the Task aside until a `retry`."""
        return await self.instruct(Instruction(action=TaskAction.SKIP, task_id=task_id))

    async def undo(self, task_id: str | None = None, *, reason: str = "") -> Receipt:
        """Take back an accepted Task, by default the latest, and have it done again.

        Tasks at work are interrupted for that moment, and go on from the files that they have.
        """
        instruction = Instruction(action=TaskAction.UNDO, task_id=task_id, text=reason)
        return await self.instruct(instruction)

    async def instruct(self, instruction: Instruction) -> Receipt:
        """Carry out a steer, a retry, a skip or an undo. Raise RunOver if the run has ended."""
        return await self._run_context.instructions.put(instruction)

    async def decide(self, approval_id: str, verdict: Verdict | bool, *, reason: str = "") -> None:
        """Answer an `approval.required` event. The first decision stands.

        The worker is told the `reason` for a refusal.
        """
        await self._approvals.decide(approval_id, verdict, reason=reason)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None:
        """Answer an `input.required` event, or decline with None."""
        await self._approvals.answer(question_id, content)

    async def result(self) -> T:
        """Wait for the end. Cancelling this interrupts the run, and waits for its clean-up."""
        return await self._task

    async def close(self) -> None:
        """Interrupt the run if it is still going, and wait for its clean-up."""
        await cancel_and_wait([self._task])

    def __await__(self) -> Generator[Any, None, T]:
        return self.result().__await__()

    def _masked(self, event: RunEvent) -> RunEvent:
        # A Session has masked its own events, and they are by far the most.
        is_masked = isinstance(event, WorkerEvent) and event.session_id
        return event if is_masked else self._secrets.mask_all(event)


class Runs:
    """The runs of Tasks on this machine, whether the CLI, the SDK or Symphony started them."""

    def __init__(self, store: RunStore, server: RunServer, clock: Clock) -> None:
        self.store, self.server, self._clock = store, server, clock

    @contextlib.asynccontextmanager
    async def register(self, repo: str, run_context: RunContext) -> AsyncIterator[None]:
        """Take the repo's lock for a run, log its events, and let others watch and stop it.

        Raise RunInProgress if the repo has a run already.
        """
        # The socket closes last: a watcher takes that to mean that the repo is free again.
        async with contextlib.AsyncExitStack() as serving:
            with self.store.lock(repo), self._logging(repo, run_context):
                await serving.enter_async_context(self.server.serve(repo, run_context.run))
                # A watcher that still waits for a Receipt would hold up the socket's closing.
                with contextlib.closing(run_context.instructions):
                    yield

    def events(self, repo: str, run_id: str | None = None) -> list[LoggedEvent]:
        """Return the stored events of a run, by default the repo's latest, or raise NotFound."""
        ids = [record.id for record in self.store.runs(repo)]
        if not ids:
            raise NotFound(f"No run has been recorded in {repo}. Start one with `linx loop`.")
        if run_id is not None and run_id not in ids:
            raise NotFound(f"There is no run {run_id} in {repo}. See `linx loop log --list`.")
        return self.store.events(repo, run_id or ids[-1])

    @contextlib.contextmanager
    def _logging(self, repo: str, run_context: RunContext) -> Iterator[None]:
        with self.store.record(repo, run_context.run.id, self._clock.now()) as append:
            unsubscribe = run_context.subscribe(lambda e: append(e) if is_logged(e) else None)
            try:
                yield
            except LinxError as error:
                # A full disk may be the very error, and a second one must not hide it.
                with contextlib.suppress(StorageError):
                    append(ErrorOccurred.of(error))
                raise
            finally:
                unsubscribe()
