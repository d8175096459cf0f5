"""One login's connection to its Pod, and the work that runs on it in the background."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from linx._util.tasks import cancel_and_wait
from linx.domain.errors import LinxError, PodUnreachable
from linx.domain.login import Login
from linx.ports.clock import Clock
from linx.ports.log import Log
from linx.ports.pod import LocalStore
from linx.ports.remote import RemotePod

T = TypeVar("T")

# A Pod that does not answer one small request in this time is not waited for.
ANSWER_SECONDS = 2


class PodConnection:
    """What the parts of sync share during one login: both Pods, and whether the remote answers."""

    def __init__(
        self,
        login: Login,
        *,
        store: LocalStore,
        make_remote: Callable[[Login], RemotePod],
        clock: Clock,
        log: Log,
        notice: Callable[[str], None],
        on_change: Callable[[], None],
    ) -> None:
        self.login, self.web_id = login, login.web_id
        self.store, self._make_remote = store, make_remote
        self.clock, self.log, self.notice, self.on_change = clock, log, notice, on_change
        self.offline = False
        self._responsive_until = 0.0
        self._tasks: set[asyncio.Task[Any]] = set()

    @functools.cached_property
    def remote(self) -> RemotePod:
        """The remote Pod. It is made on first use, which a chat's first token does not wait for."""
        return self._make_remote(self.login)

    def set_offline(self, offline: bool) -> None:
        self.offline = offline
        self.on_change()

    async def attempt(
        self, work: Callable[[], Awaitable[object]], seconds: float, *, patient: bool = False
    ) -> str | None:
        """Run optional work within `seconds`. Return why it was not done, or None if it was.

        Unless `patient`, a Pod that has not answered lately must first answer a ping.
        """
        remote, trusted = self.remote, patient or now() < self._responsive_until
        try:
            async with asyncio.timeout(seconds):
                if not trusted and not await remote.responds_within(ANSWER_SECONDS):
                    raise TimeoutError
                await work()
        except (LinxError, TimeoutError) as error:
            self.log.write("sync.skipped", error=error)
            self.set_offline(isinstance(error, PodUnreachable | TimeoutError))
            return str(error) or "Your Pod did not answer in time."
        self._responsive_until = now() + ANSWER_SECONDS
        self.set_offline(False)
        return None

    def in_background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that ends with the connection. Its failure goes to the log."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def close(self) -> None:
        await cancel_and_wait(self._tasks)
        if "remote" in vars(self):
            await self.remote.close()

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.log.write("sync.failed", error=error)


def now() -> float:
    return asyncio.get_running_loop().time()
