"""Runs in other processes of this user."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

import attrs

from linx.domain.approval import Verdict
from linx.domain.delivery.result import RunResult
from linx.domain.errors import LinxError
from linx.domain.events import Event

T_co = TypeVar("T_co", covariant=True)


class NotReached(LinxError):
    """The run's process said nothing at all, as when its run has just ended."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Cannot reach the run's process: {cause}. Try again.")


class Steered(Protocol[T_co]):
    """A run of the loop, in this process or in another."""

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]: ...

    def retry_now(self) -> None: ...

    def stop(self) -> None: ...

    async def decide(self, approval_id: str, verdict: Verdict) -> None: ...

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None: ...

    async def result(self) -> T_co: ...


class RunServer(Protocol):
    """Connects the process that has a repo's run with those that watch it."""

    def serve(self, repo: str, run: Steered[RunResult]) -> AbstractAsyncContextManager[None]:
        """Let others watch and steer the run. No watcher can hold it up."""

    def is_served(self, repo: str, pid: int) -> bool: ...

    def connect(self, repo: str, pid: int) -> AbstractAsyncContextManager[Steered[RunResult]]:
        """Events flow from the first await on the run: the story so far, then what happens.

        Leaving never ends the run. If its process dies, `result` raises LinxError.
        """


@attrs.frozen(kw_only=True)
class Launch:
    """A background process. If it has ended already, there is its `exit_code` and `output`."""

    pid: int
    log: str
    exit_code: int | None = None
    output: str = ""


class Background(Protocol):
    async def launch(self, repo: str, argv: Sequence[str], ready: Callable[[int], bool]) -> Launch:
        """Start `linx` with no terminal, and wait until it is `ready`, by its pid, or has ended."""

    def awake(self) -> AbstractAsyncContextManager[None]:
        """Hold off idle sleep. Where that cannot be done, the person is told."""


# Its name in 0.1.0.
Switchboard = RunServer
