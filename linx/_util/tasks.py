"""Waiting for asyncio tasks past a cancellation, throttling, and time-outs that skip a pause."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def cancel_and_wait(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    """Cancel the tasks, and wait until they have cleaned up. This raises none of their errors."""
    ending = list(tasks)
    for task in ending:
        task.cancel()
    await asyncio.gather(*ending, return_exceptions=True)


async def wait_shielded(task: asyncio.Task[Any], on_cancel: Callable[[], object]) -> None:
    """Wait until the task is over. If cancelled, call `on_cancel`, wait on, and then raise."""
    interruption = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            if interruption is None:
                on_cancel()
            interruption = error
    if interruption is not None:
        if not task.cancelled():
            interruption.__cause__ = task.exception()
        raise interruption


async def streamed(
    subscribe: Callable[[Callable[[T], None]], Callable[[], None]],
    work: Callable[[], Awaitable[object]],
) -> AsyncGenerator[T, None]:
    """Yield what is published while `work` runs, then raise its error. Leaving early cancels it."""
    queue: asyncio.Queue[T | None] = asyncio.Queue()
    unsubscribe = subscribe(queue.put_nowait)
    task = asyncio.ensure_future(work())
    task.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (item := await queue.get()) is not None:
            yield item
        task.result()
    finally:
        unsubscribe()
        await cancel_and_wait([task])


async def readable(descriptor: int) -> None:
    """Wait until a pipe or a socket has data or has been closed."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


class BackgroundWriter:
    """Calls `write` in a task of its own, so that its caller need not wait for storage.

    `write` goes on until nothing is left to write. After it has failed, it is not called again.
    """

    def __init__(
        self, write: Callable[[], Awaitable[None]], on_error: Callable[[Exception], object]
    ) -> None:
        self._write, self._on_error = write, on_error
        self._task: asyncio.Task[None] | None = None

    def request(self) -> None:
        """Start writing, unless that is under way."""
        if self._task is None or (self._task.done() and not self._task.exception()):
            self._task = asyncio.create_task(self._run())

    async def flush(self) -> None:
        """Wait until all is written, also if cancelled, or raise why it could not be."""
        if self._task is not None:
            await wait_shielded(self._task, lambda: None)
            self._task.result()

    async def _run(self) -> None:
        try:
            await self._write()
        except Exception as error:
            self._on_error(error)
            raise


class Throttle:
    """Merges frequent requests into few calls of `work`. The last request is always served.

    `work` returns how many seconds must pass before its next call.
    """

    def __init__(self, work: Callable[[], float], *, first_after: float = 0) -> None:
        self._work, self._due = work, time.monotonic() + first_after
        self._handle: asyncio.TimerHandle | None = None

    def request(self) -> None:
        """Have `work` called as soon as it is due."""
        if self._handle is None:
            wait = max(self._due - time.monotonic(), 0)
            self._handle = asyncio.get_running_loop().call_later(wait, self._call)

    def cancel(self) -> None:
        """Drop the request that waits, if any."""
        if self._handle is not None:
            self._handle.cancel()

    def _call(self) -> None:
        self._handle = None
        pause = self._work()
        self._due = time.monotonic() + pause


# Time-outs that count only the time in which this process was running.
#
# The monotonic clock stops while Linux or macOS is suspended. It goes on while a process is stopped
# (Ctrl+Z), a container is frozen or, on many hypervisors, a virtual machine is paused. An ordinary
# time-out then fires the moment that linx wakes, before the work that it limits has had a chance.
#
# So the time is counted in short steps, and a step that ends late still counts as one step. Use
# these for limits on someone's work. A deadline promised to a person belongs on the real clock.


# A pause of any length uses up one step: a tenth of the time-out, and no more than this.
_MAX_STEP_SECONDS = 5.0


class AwakeTimer:
    """Calls `callback` after `seconds` of running time."""

    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self._seconds, self._callback = seconds, callback
        self._step = min(seconds / 10, _MAX_STEP_SECONDS)
        self._left = seconds
        self._handle = asyncio.get_running_loop().call_later(self._step, self._count)

    def restart(self) -> None:
        """Count from now, unless the timer has fired. Cheap enough to call for every event."""
        # Part of the present step has already passed, so that step does not count.
        self._left = self._seconds + self._step

    def cancel(self) -> None:
        """Never call the callback."""
        self._handle.cancel()

    def _count(self) -> None:
        self._left -= self._step
        if self._left > 0:
            pause = min(self._step, self._left)
            self._handle = asyncio.get_running_loop().call_later(pause, self._count)
        else:
            self._callback()


@contextlib.asynccontextmanager
async def awake_timeout(seconds: float | None) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, for `seconds` of running time."""
    async with asyncio.timeout(None) as limit:
        timer = None if seconds is None else AwakeTimer(seconds, lambda: limit.reschedule(0))
        try:
            yield
        finally:
            if timer is not None:
                timer.cancel()
