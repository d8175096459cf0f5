"""One login's way to its Pod, and the work that runs on it in the background."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from linx._util.tasks import end
from linx.domain.errors import LinxError, PodUnreachable
from linx.domain.login import Login
from linx.ports.remote import RemotePod

if TYPE_CHECKING:
    from linx.services.account import AccountParts

T = TypeVar("T")

# A Pod that does not answer one small request in this time is not waited for.
ANSWER_SECONDS = 2


class PodConnection:
    def __init__(self, login: Login, parts: "AccountParts", changed: Callable[[], None]) -> None:
        self.login, self.web_id, self.parts, self.changed = login, login.web_id, parts, changed
        self.offline = False
        self._prompt_until = 0.0
        self._tasks: set[asyncio.Task[Any]] = set()

    @functools.cached_property
    def remote(self) -> RemotePod:
        """Made on first use, which a chat's first token does not wait for."""
        return self.parts.remote(self.login)

    def note(self, *, offline: bool) -> None:
        self.offline = offline
        self.changed()

    async def attempt(
        self, work: Callable[[], Awaitable[object]], seconds: float, *, patient: bool = False
    ) -> str | None:
        """Do work that can be done without, if the Pod is prompt. Returns why it was not done."""
        remote, trusted = self.remote, patient or now() < self._prompt_until
        try:
            async with asyncio.timeout(seconds):
                if not trusted and not await remote.answers(ANSWER_SECONDS):
                    raise TimeoutError
                await work()
        except (LinxError, TimeoutError) as error:
            self.parts.log.write("sync.skipped", error=error)
            self.note(offline=isinstance(error, PodUnreachable | TimeoutError))
            return str(error) or "Your Pod did not answer in time."
        self._prompt_until = now() + ANSWER_SECONDS
        self.note(offline=False)
        return None

    def in_background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def close(self) -> None:
        await end(self._tasks)
        if "remote" in vars(self):
            await self.remote.close()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.parts.log.write("sync.failed", error=error)


def now() -> float:
    return asyncio.get_running_loop().time()
