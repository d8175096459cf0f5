"""Time-outs that count only the time in which this process was running.

The monotonic clock stops while Linux or macOS is suspended. It goes on while a process is stopped
(Ctrl+Z), a container is frozen or, on many hypervisors, a virtual machine is paused. An ordinary
time-out then fires the moment that linx wakes, before the work that it limits has had a chance.

So the time is counted in short steps, and a step that ends late still counts as one step. Use these
for limits on someone's work. A deadline that was promised to a person belongs on the real clock.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

# A pause of any length uses up one step: a tenth of the time-out, and no more than this.
_LONGEST_STEP_SECONDS = 5.0


class AwakeTimer:
    """Calls `callback` after `seconds` of running time."""

    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self._seconds, self._callback = seconds, callback
        self._step = min(seconds / 10, _LONGEST_STEP_SECONDS)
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
