"""A cluster's two outside parts: the server that hands out jobs, and the git remote."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from linx.domain.cluster import Handover, Job, JobCommand, JobStatus, WorkerInfo
from linx.domain.delivery.tree import Snapshot
from linx.domain.errors import LinxError
from linx.domain.record import Record

# Is entered around a write to a store, with the records that it puts and those that it deletes.
WriteWatcher = Callable[[Sequence[Record], Sequence[Record]], AbstractAsyncContextManager[None]]


class JobAbandoned(LinxError):
    """A worker leaves a job, which is offered again. The message says why."""


class Assignment(Protocol):
    """A job in the hands of this worker. The server is told all along that the worker lives."""

    @property
    def job(self) -> Job: ...

    @property
    def withdrawn(self) -> bool:
        """Whether `JobServer.cancel` asked for its end, unlike a worker's loss or shutdown."""

    def report(self, progress: str) -> None:
        """Set what `JobStatus.progress` shows."""

    def commands(self) -> AsyncIterator[JobCommand]:
        """Yield every command that the job was ever sent, and then each new one."""


# Does a job, and returns its last progress. It is cancelled if the job is withdrawn, if it has
# gone to another worker, or if this one shuts down. Any error has the job offered again.
JobHandler = Callable[[Assignment], Awaitable[str]]


class JobConsumer(Protocol):
    async def wait(self) -> None:
        """Wait for as long as jobs are taken. Raise ClusterUnavailable if the server ends that."""

    async def drain(self) -> None:
        """Take no more jobs, give up leading runs, and wait for the attempts at hand."""


class JobServer(Protocol):
    """Keeps jobs until they are done, and gives each to one worker at a time.

    A call that gets no answer within seconds raises ClusterUnavailable.
    """

    async def start(self, job: Job) -> None:
        """Offer a job to the workers, unless one with its id was offered before."""

    async def status(self, job_id: str) -> JobStatus:
        """Return how a job stands, or raise NotFound. It needs no worker, and is cheap to poll."""

    async def ended(self, job_id: str) -> None:
        """Return as soon as the job is done or has failed. It waits through an outage."""

    async def send(self, job_id: str, command: JobCommand) -> None:
        """Keep a command for the job, with or without a worker. Raise NotFound if it has ended."""

    async def cancel(self, job_id: str) -> None:
        """Withdraw a job. A worker that has it may still finish it."""

    async def workers(self) -> Sequence[WorkerInfo]:
        """Return the workers that have asked for a job within about a minute."""

    def serve(
        self, worker: WorkerInfo, handler: JobHandler
    ) -> AbstractAsyncContextManager[JobConsumer]:
        """Take jobs during the block. Leaving it cancels those at hand, and waits for that."""


class RunRemote(Protocol):
    """The cluster's git remote, as one local repository reaches it.

    A transfer that fails raises ClusterUnavailable, and any other failure is a TreeError.
    """

    async def prefix(self) -> str:
        """Return the path from the repository's root to the folder that this was opened for."""

    async def write(
        self,
        texts: Mapping[str, str],
        snapshots: Sequence[Snapshot],
        *,
        parent: str = "",
        commits: Collection[str] = (),
    ) -> str:
        """Make the next commit of a chain here, which also carries these snapshots and commits.

        The repository must have them: `Repository.keep` puts all snapshots so far there.
        """

    async def read(self, commit: str, name: str, *, after: str = "") -> Sequence[tuple[str, str]]:
        """Return each commit of a chain with its text of that name, oldest first."""

    async def push(
        self, ref: str, commit: str, *, also: Collection[str] = (), delete: Collection[str] = ()
    ) -> None:
        """Move a remote ref forward. Raise RefMoved if it is not in the commit's history.

        Only if that works, the refs in `also` get the commit too, and those in `delete` go.
        """

    async def fetch(self, ref: str) -> str | None:
        """Get a remote ref with all that it carries, and return its commit, if it exists."""

    async def refs(self, prefix: str) -> Mapping[str, str]:
        """Return the commit of each remote ref that starts with `prefix`."""

    async def delete(self, refs: Collection[str]) -> None:
        """Remove refs from the remote. A missing one is no error."""

    async def restore(self, checkpoints: Mapping[str, Snapshot]) -> None:
        """Make the checkpoints that this repository lacks, by their refs."""

    async def forget(self, refs: Collection[str]) -> None:
        """Remove refs from this repository alone. Each one here slows every transfer down."""


class WorkFolder(Protocol):
    """A worker's folder for one run. It begins as an empty repository. Failures are TreeErrors."""

    @property
    def repository(self) -> str:
        """Where that is now: `check_out` moves it."""

    @property
    def home(self) -> str:
        """An empty folder beside it, for all that linx keeps about the repository."""

    async def check_out(self, handover: Handover, tip: str, files: Snapshot) -> Mapping[str, str]:
        """Make it like the user's folder, with these files and the docs that they lack.

        Return the path here of that folder and of each doc outside it, by the user's path.
        """

    async def remove(self) -> None: ...
