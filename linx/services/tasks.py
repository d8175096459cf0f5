"""Waiting for tasks so that a cancelled caller leaves nothing half done."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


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
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
