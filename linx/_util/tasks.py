"""Waiting for tasks so that a cancelled caller leaves nothing half done."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def end(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    """Cancel the tasks, and wait until they have cleaned up. This raises none of their errors."""
    ending = list(tasks)
    for task in ending:
        task.cancel()
    await asyncio.gather(*ending, return_exceptions=True)


async def finished(task: asyncio.Task[Any], on_cancel: Callable[[], object]) -> None:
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
        await end([task])
