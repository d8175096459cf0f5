"""What lets other processes of this user find, follow and start runs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from datetime import datetime
from typing import Any, Protocol, TypeVar, runtime_checkable

import attrs

from linx.domain.approval import Verdict
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import Holder, RunResult
from linx.domain.delivery.run_view import Loggable, LoggedEvent, RunRecord, RunView
from linx.domain.delivery.steering import Instruction, Receipt
from linx.domain.errors import LinxError
from linx.domain.events import Event
from linx.domain.session import SessionRecord
from linx.ports.journal import JournalTurn

T_co = TypeVar("T_co", covariant=True)


class NotReached(LinxError):
    """The run's process said nothing at all, as when its run has just ended."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Cannot reach the run's process: {cause}. Try again.")


class Steered(Protocol[T_co]):
    """A run that can be followed, answered and stopped, in this process or in another."""

    def subscribe(self, callback: Callable[[Event], None]) -> Callable[[], None]: ...

    def retry_now(self) -> None: ...

    def stop(self) -> None: ...

    async def decide(self, approval_id: str, verdict: Verdict) -> None: ...

    async def answer(self, question_id: str, content: Mapping[str, Any] | None) -> None: ...

    async def result(self) -> T_co: ...


@runtime_checkable
class SupportsInstructions(Protocol):
    """A run whose single Tasks can be steered, retried, skipped and undone, and told why not.

    linx's own runs are, here and through the socket. Another `Steered` need not be.
    """

    async def instruct(self, instruction: Instruction) -> Receipt:
        """Carry out the Instruction, or raise BadInput. That is RunOver if the run has ended."""

    async def decide(self, approval_id: str, verdict: Verdict, *, reason: str = "") -> None:
        """Decide as `Steered.decide` does. The worker is told the reason for a refusal."""


class RunLog(Protocol):
    """One run's log, read as far as the last `catch_up`. Opening it does not read all of it."""

    record: RunRecord
    # What the run used for `.helloloop/`, relative if that is in the repo. Empty if unknown.
    config_dir: str
    view: RunView
    # Whether its process was still writing it, or it is of a run that goes on on a cluster.
    live: bool
    # How many lines made no sense, and were skipped.
    damaged: int
    # How far it has been read, in bytes.
    offset: int

    def catch_up(self) -> None:
        """Advance `view` by what has been written since."""

    def count(self, task_id: str | None) -> int:
        """Return how many events are about a Task, or with None, about the run as a whole."""

    def events_of(self, task_id: str | None, last: int) -> list[LoggedEvent]:
        """Return the last so many of those events, oldest first."""


class WorkerOutput(Protocol):
    """What one Session has said and done, read from its journal while that may still grow."""

    def size(self) -> int:
        """Return how much it has written, which only grows."""

    def turns(self) -> Sequence[JournalTurn]:
        """Return its turns so far, or raise StorageError. Only what is new is read."""


OpenWorkerOutput = Callable[[SessionRecord], WorkerOutput]


class RunStore(Protocol):
    """Keeps each repo's run lock, and the event log of each of its runs."""

    def lock(self, repo: str) -> AbstractContextManager[None]:
        """Take the repo's lock, or raise RunInProgress. The death of the process releases it."""

    def holder(self, repo: str) -> Holder | None:
        """Return the process that has the repo's lock."""

    def record(
        self, repo: str, run_id: str, now: datetime
    ) -> AbstractContextManager[Callable[[Loggable], None]]:
        """Start a run's log. Give the function that masks, numbers and stores an event."""

    def runs(self, repo: str) -> list[RunRecord]:
        """Return the repo's runs, oldest first."""

    def live_run(self, repo: str) -> RunRecord | None:
        """Return the run whose log is still being written."""

    def latest(self, repo: str) -> RunLog | None:
        """Return the repo's latest log, unless its run is over and had another `config_dir`."""

    def events(self, repo: str, run_id: str) -> list[LoggedEvent]:
        """Return the log of one of those runs. A damaged line is reported and skipped."""

    def all_ids(self) -> list[str]:
        """Return the ids of the runs of every repo, the latest first."""

    def open(self, run_id: str) -> RunLog | None:
        """Return the log of a run of any repo, or None if there is none."""

    def has_run(self, repo: str, run_id: str) -> bool:
        """Return whether a run is one of the repo that is at this path now."""


class RunServer(Protocol):
    """Connects the process that has a repo's run with those that watch it."""

    def serve(self, repo: str, run: Steered[object]) -> AbstractAsyncContextManager[None]:
        """Let others watch and steer the run. No watcher can hold it up."""

    def is_served(self, repo: str, pid: int) -> bool: ...

    def connect(self, repo: str, pid: int) -> AbstractAsyncContextManager[Steered[RunResult]]:
        """Connect to the run that a process serves.

        Events flow from the first await on the run: the replay, then live ones.
        Leaving never ends the run. If its process dies, `result` raises LinxError.
        """

    def join(self, repo: str, pid: int) -> AbstractAsyncContextManager[Steered[RunResult]]:
        """Connect as `connect` does, for one who has the log and so needs no replay.

        Of the replay, at least the last event comes. What was missed before it is in the log.
        """


@attrs.frozen(kw_only=True)
class DetachedRunRequest:
    """What a background process needs to find a confirmed plan again, by its `digest`."""

    repo: str
    docs: tuple[str, ...]
    engine: str
    request: str
    options: RunOptions
    digest: str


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
