"""A piece of long work that can be followed, answered and stopped."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Mapping
from typing import Any, Generic, TypeVar

import attrs

from linx._util.subscribers import Subscribers
from linx._util.tasks import end
from linx.domain.approval import Verdict
from linx.domain.delivery.events import (
    BacklogChanged,
    LoopEvent,
    NoticeKind,
    RunNotice,
    WorkerEvent,
)
from linx.domain.delivery.result import Stopped
from linx.domain.events import (
    ApprovalDecided,
    ApprovalRequired,
    Event,
    InputAnswered,
    InputRequired,
    TurnEnded,
)
from linx.ports.clock import Clock
from linx.services.approval.approvals import Approvals

T = TypeVar("T")


def request_id(event: Event) -> str | None:
    """The Approval or Question that an event opens or closes."""
    if isinstance(event, ApprovalRequired | ApprovalDecided):
        return event.approval_id
    return event.question_id if isinstance(event, InputRequired | InputAnswered) else None


class Controls:
    """The inside of a Run: how the work speaks, and hears what a person wants."""

    def __init__(self, clock: Clock) -> None:
        self.retry = asyncio.Event()
        self.steering: defaultdict[str, list[str]] = defaultdict(list)
        self._clock = clock
        self._subscribers: Subscribers[Event] = Subscribers()
        self._story: dict[object, Event] = {}
        self._halt: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        def guarded(event: Event) -> None:
            # Raised where the event is sent, it would cut a step of the work in half.
            try:
                callback(event)
            except Exception as error:
                self.halt(error)

        for event in list(self._story.values()):
            callback(event)
        return self._subscribers.add(guarded)

    def emit(self, event: LoopEvent) -> None:
        event = attrs.evolve(event, at=self._clock.now())
        if isinstance(event, BacklogChanged):
            self._story.pop(BacklogChanged, None)
            self._story[BacklogChanged] = event
        elif not isinstance(event, WorkerEvent) or isinstance(event.event, TurnEnded):
            self._story[object()] = event
        elif isinstance(event.event, ApprovalRequired | InputRequired):
            self._story[request_id(event.event)] = event
        else:
            self._story.pop(request_id(event.event), None)
        self._subscribers.send(event)

    def notice(self, kind: NoticeKind, detail: str = "", task_id: str | None = None) -> None:
        self.emit(RunNotice(kind=kind, detail=detail, task_id=task_id))

    def halt(self, cause: Exception) -> None:
        if not self._halt.done():
            self._halt.set_result(cause)

    async def until_halted(self, work: Coroutine[Any, Any, T]) -> T:
        """Do the work, or interrupt it and raise the cause of a halt."""
        task = asyncio.create_task(work)
        either: list[asyncio.Future[Any]] = [task, self._halt]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await end([task])
        if task.cancelled():
            raise self._halt.result()
        return task.result()


class Run(Generic[T]):
    """Work that starts at the caller's next `await`. Await the Run itself for its result."""

    def __init__(
        self,
        work: Callable[[Controls], Coroutine[Any, Any, T]],
        approvals: Approvals,
        clock: Clock,
    ) -> None:
        self._approvals = approvals
        self._controls = Controls(clock)
        self._task = asyncio.create_task(work(self._controls))

    @property
    def done(self) -> bool:
        """Whether it has ended, in any way."""
        return self._task.done()

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]:
        """Hear the story so far, less the workers' chatter, and then every event.

        Return the function that ends the subscription. A callback that raises ends the run.
        """
        return self._controls.subscribe(callback)

    async def events(self) -> AsyncIterator[Event]:
        """The same events as `subscribe` gives, until the run ends."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        unsubscribe = self.subscribe(queue.put_nowait)
        self._task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
        finally:
            unsubscribe()

    def retry_now(self) -> None:
        """Cut short any wait for an engine."""
        self._controls.retry.set()

    def stop(self) -> None:
        """End at once. The work so far is kept, and a later run goes on with it."""
        self._controls.halt(Stopped())

    def steer(self, task_id: str, text: str) -> None:
        """Pass words on to a Task's worker, which gets them when its present turn ends."""
        self._controls.steering[task_id].append(text)

    async def decide(self, approval_id: str, verdict: Verdict | bool) -> None:
        """Answer an `approval.required` event. The first decision stands."""
        await self._approvals.decide(approval_id, verdict)

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None:
        """Answer an `input.required` event, or decline with None."""
        await self._approvals.answer(question_id, content)

    async def result(self) -> T:
        """Wait for the end. Cancelling this interrupts the run, and waits for its clean-up."""
        return await self._task

    async def close(self) -> None:
        """Interrupt the run if it is still going, and wait for its clean-up."""
        await end([self._task])

    def __await__(self) -> Generator[Any, None, T]:
        return self.result().__await__()
