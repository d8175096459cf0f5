"""One run on a cluster, as this machine follows it: its mirror here, and commands to it.

The mirror is what a local run would have left on this machine: the log, the workers' output, and
where the run was handed over, its records and checkpoints. It never touches the user's files. A
request that waits stays out of the store, as only the store of the worker that asks may settle it.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.approval import Approval, Decider, Question
from linx.domain.cluster import (
    ClusterUnavailable,
    CommandKind,
    CommandReply,
    HandedRun,
    JobCommand,
    JobState,
    JobStatus,
)
from linx.domain.delivery.events import ClusterChanged, RunEvent, WorkerEvent
from linx.domain.delivery.result import ClusterState, ClusterStatus
from linx.domain.delivery.run_view import Loggable, RunRecord, is_logged
from linx.domain.delivery.steering import RunOver
from linx.domain.errors import BadInput, LinxError, NotFound, StorageError
from linx.domain.events import ErrorOccurred
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.ports.cluster import JobServer
from linx.ports.mirror import MirrorFiles, MirrorState
from linx.services.cluster.link import ENTRY, ChainCommit, ClusterLink
from linx.services.delivery.driver import RunServices

# How long a look at a run waits for the server, and then for the remote.
SERVER_LIMIT = 5
REMOTE_LIMIT = 10
# How long a command waits for its reply: while a worker leads the run, and while none does.
REPLY_LIMIT = 90
_NO_LEAD_REPLY_SECONDS = 5
POLL_SECONDS = 0.25
# How long a look holds good: usually, and if the cluster was out of reach.
_STATUS_TTL, _STATUS_TTL_AFTER_PROBLEM = timedelta(seconds=0.5), timedelta(seconds=5)
# The remote is tried this often even with nothing new, and the server asked for its workers.
_FETCH_EVERY, _WORKERS_EVERY = timedelta(seconds=15), timedelta(seconds=3)
# So many steps are taken in at a time, so that a night's take little memory and no long lock.
_STEPS_AT_ONCE = 200
# A worker sends a heartbeat each second.
_SILENCE, _HEARTBEAT_SECONDS = timedelta(seconds=10), 2


@attrs.define(kw_only=True, eq=False)
class RunMirror:
    """Keeps one run's mirror up to date. `handed` is None if another machine handed it over."""

    run_id: str
    cluster: str
    handed: HandedRun | None
    files: MirrorFiles
    _services: RunServices
    # Raises BadInput if the settings no longer have the cluster.
    _link: Callable[[str], ClusterLink]
    _is_folder: Callable[[str], bool]
    # As of the last look.
    state: MirrorState = attrs.field(init=False)
    status: ClusterStatus = attrs.field(init=False)
    _refresh_lock: asyncio.Lock = attrs.field(factory=asyncio.Lock, init=False)
    _fetching: asyncio.Task[str] | None = attrs.field(default=None, init=False)
    # When each thing was last done.
    _done_at: dict[str, datetime] = attrs.field(factory=dict, init=False)
    _progress: str | None = attrs.field(default=None, init=False)
    _last_heartbeat: datetime | None = attrs.field(default=None, init=False)
    _workers: tuple[str, ...] = attrs.field(default=(), init=False)

    def __attrs_post_init__(self) -> None:
        self.state, self.status = self.files.state(), self._status(ClusterState.HANDED_OVER)

    @property
    def link(self) -> ClusterLink:
        return self._link(self.cluster)

    @property
    def folder(self) -> str | None:
        """The folder whose repository gets the run's commits. None is the one of linx's own."""
        project = self.handed.project if self.handed else None
        return project if project and self._is_folder(project) else None

    async def refresh(self) -> None:
        """Look at the run unless that was just done. Only a failure of the disk here is raised."""
        async with self._refresh_lock:
            has_problem = self.status.state in (ClusterState.UNREACHABLE, ClusterState.LOST)
            if not self._is_due("poll", _STATUS_TTL_AFTER_PROBLEM if has_problem else _STATUS_TTL):
                return
            earlier = self.status
            try:
                self.state = self.files.state()
                if not self.state.ended:
                    self.status = await self._poll_status()
                if self.state.ended:
                    self.status = self._status(ClusterState.ENDED)
                elif self._is_worth_logging(earlier):
                    await self._add_to_mirror(status=self.status)
            finally:
                self._note_done("poll")

    async def catch_up(self, seconds: float | None = None) -> None:
        """Fetch the run, within a time if one is given, and take in what is new."""
        if self._fetching:
            await self._fetch(seconds)  # It began earlier, so it may lack the latest.
        tip, folder = await self._fetch(seconds), self.folder
        self.state = self.files.state()
        new = await self.link.remote(folder).read(tip, ENTRY, after=self.state.commit)
        for first in range(0, len(new), _STEPS_AT_ONCE):
            await self._add_to_mirror(new[first : first + _STEPS_AT_ONCE][-1][0])

    async def _fetch(self, seconds: float | None) -> str:
        """Wait for a fetch. One that is slow goes on, or a long run might never get here."""
        fetching = self._fetching or asyncio.create_task(self.link.fetch(self.folder, self.run_id))
        self._fetching = fetching
        await asyncio.wait([fetching], timeout=seconds)
        if not fetching.done():
            raise ClusterUnavailable(
                f"The cluster's git remote has not sent the run within {seconds} s. "
                "`linx loop watch` waits for as long as that takes."
            )
        self._fetching = None
        return fetching.result()

    async def abandon(self) -> None:
        """End the mirror of a run that is given up, so that no process takes in more of it."""
        if self.files.state().record:
            await self._add_to_mirror(
                error=f"The run on the cluster {self.cluster} was given up here."
            )

    async def close(self) -> None:
        await cancel_and_wait(filter(None, [self._fetching]))

    async def events_after(self, commit: str) -> tuple[str, list[RunEvent]]:
        """Return how far the mirror is, and all events from a commit to there."""
        if (tip := self.state.commit) in ("", commit):
            return commit, []
        steps = await self.link.steps(self.folder, tip, commit)
        events = [event for step in steps for event in step.output.events]
        return tip, self._services.secrets.mask_all(events)

    # Commands.

    async def send(self, command: JobCommand) -> None:
        """Leave a command with the server. Raise RunOver if the run has ended."""
        await self._services.sessions.learn_keys()
        try:
            await self.link.send(self.run_id, command)
        except NotFound:
            await self.catch_up(REMOTE_LIMIT)
            raise RunOver if self.state.ended else self.lost_error() from None

    async def ask(self, command: JobCommand) -> CommandReply:
        """Send a command, and return its reply or raise its error. A stop is replied to by the end.

        Raise RunOver if the run ends first, and LinxError if no worker is there to reply.
        """
        await self.send(command)
        began = self._services.clock.now()
        while True:
            await self.refresh()
            if command.kind is not CommandKind.STOP and command.id in self.state.replies:
                break
            if self.state.ended:
                raise RunOver
            if self.status.state is ClusterState.LOST:
                raise self.lost_error()
            waited = (self._services.clock.now() - began).total_seconds()
            if waited > (
                REPLY_LIMIT if self.status.state is ClusterState.WORKING else _NO_LEAD_REPLY_SECONDS
            ):
                raise self._unanswered(command)
            await self._services.clock.sleep(POLL_SECONDS)
        if (reply := self.state.replies[command.id]).error:
            raise RunOver if reply.over else BadInput(reply.error)
        return reply

    def lost_error(self) -> LinxError:
        return LinxError(
            f"The server of the cluster {self.cluster} no longer has the run, so no worker goes on "
            "with it. Take it back with `linx loop pull --take`."
        )

    def _unanswered(self, command: JobCommand) -> LinxError:
        if self.status.lacks_worker:
            said = (
                f"No worker of the cluster {self.cluster} has the run. What you asked is kept, "
                f"and is done once one has: start one with `linx worker {self.cluster}`."
            )
        else:
            cause = self.status.detail or "The run has not replied yet."
            said = f"{cause} What you asked was sent: `linx loop watch` shows what comes of it."
        if command.kind is CommandKind.STOP:
            said += " To take the run back now, use `linx loop pull --take`."
        return LinxError(said)

    # Looking at the cluster.

    async def _poll_status(self) -> ClusterStatus:
        job: JobStatus | None = None
        problems: list[str] = []
        # The server first: if it says that the job is over, the chain that is fetched next has why.
        try:
            # Its first use loads the server's client, which on a busy machine outlasts the limit.
            jobs = self.link.jobs
            async with asyncio.timeout(SERVER_LIMIT):
                job = await self._ask_server(jobs)
        except TimeoutError:
            problems.append(f"The cluster's server has not answered within {SERVER_LIMIT} s.")
        except LinxError as error:
            problems.append(str(error))
        goes_on = job is not None and job.state in (JobState.WAITING, JobState.RUNNING)
        progress = job.progress if job and goes_on else None
        # Another process may have found the remote down, and only a fetch shows that it is back.
        in_doubt = self.state.cluster and self.state.cluster.state is ClusterState.UNREACHABLE
        has_moved = progress is None or progress != self._progress
        if has_moved or in_doubt or self._is_due("fetch", _FETCH_EVERY):
            try:
                self._progress = None
                await self.catch_up(REMOTE_LIMIT)
                self._progress = progress
                self._note_done("fetch")
            except StorageError:
                raise
            except NotFound as error:
                if self.handed is None:
                    await self._add_to_mirror(error=str(error))
                problems.append(str(error))
            except LinxError as error:
                problems.append(str(error))
        if problems or job is None:
            detail = self._services.secrets.mask(" ".join(dict.fromkeys(problems)))
            return self._status(ClusterState.UNREACHABLE, detail=detail)
        return self._status_of(job) if goes_on else self._status(ClusterState.LOST)

    async def _ask_server(self, jobs: JobServer) -> JobStatus:
        try:
            job = await jobs.status(self.run_id)
            if self._last_heartbeat is None and self._is_silent(job):
                # The server's clock may be behind this one, so see whether the time moves on.
                self._last_heartbeat = job.last_heartbeat
                await self._services.clock.sleep(_HEARTBEAT_SECONDS)
                job = await jobs.status(self.run_id)
        except NotFound:
            return JobStatus(state=JobState.FAILED)
        if self._last_heartbeat not in (None, job.last_heartbeat):
            self._note_done("heartbeat")
        self._last_heartbeat = job.last_heartbeat
        if self._is_due("workers", _WORKERS_EVERY) or job.state is JobState.WAITING:
            self._workers = tuple(worker.name for worker in await jobs.workers())
            self._note_done("workers")
        return job

    def _is_silent(self, job: JobStatus) -> bool:
        if job.last_heartbeat is None:
            return False
        return self._services.clock.now() - job.last_heartbeat > _SILENCE and self._is_due(
            "heartbeat", _SILENCE
        )

    def _status_of(self, job: JobStatus) -> ClusterStatus:
        if job.state is JobState.RUNNING and not self._is_silent(job):
            workers = tuple(sorted({job.worker, *self._workers}))
            return self._status(ClusterState.WORKING, lead=job.worker, workers=workers)
        # The server goes on listing a worker for a minute after it has gone.
        gone = job.worker if self._is_silent(job) else ""
        if all(name == gone for name in self._workers):
            return self._status(ClusterState.NO_WORKER)
        if job.state is JobState.RUNNING:
            return self._status(ClusterState.LEAD_SILENT, lead=gone)
        return self._status(ClusterState.WAITING, detail=job.problem)

    def _status(
        self, state: ClusterState, *, lead: str = "", workers: Sequence[str] = (), detail: str = ""
    ) -> ClusterStatus:
        return ClusterStatus(
            name=self.cluster,
            run_id=self.run_id,
            state=state,
            lead=lead,
            workers=tuple(workers),
            detail=detail,
        )

    def _is_worth_logging(self, earlier: ClusterStatus) -> bool:
        """Return whether the status has changed here, or ends an outage that another process saw.

        With more than that, two processes that see different things would log them in turns.
        """
        logged, outage = self.state.cluster, ClusterState.UNREACHABLE
        is_over = logged is not None and logged.state is outage and self.status.state is not outage
        return self.status != logged and (is_over or status_changed(self.status, earlier))

    def _is_due(self, what: str, every: timedelta) -> bool:
        last = self._done_at.get(what)
        return last is None or abs(self._services.clock.now() - last) >= every

    def _note_done(self, what: str) -> None:
        self._done_at[what] = self._services.clock.now()

    # Writing the mirror.

    async def _add_to_mirror(
        self, tip: str = "", *, status: ClusterStatus | None = None, error: str = ""
    ) -> None:
        """Add the steps up to a fetched commit, a new status, or an error that ends the run."""
        now = self._services.clock.now()
        async with self.files.locked():
            self.state = before = self.files.state()
            if before.ended:
                return
            steps = []
            if tip not in ("", before.commit):
                steps = await self.link.steps(self.folder, tip, before.commit)
            state = attrs.evolve(before, record=before.record or self._record(steps), error=error)
            if state.record is None:
                return
            logged: list[Loggable] = []
            if state.cluster is None:
                # By this first event, the log's readers know that no process here has the run.
                first = self._status(ClusterState.HANDED_OVER)
                logged.append(ClusterChanged(cluster=first, at=state.record.started))
                state = attrs.evolve(state, cluster=first)
            if status and status != state.cluster:
                logged.append(ClusterChanged(cluster=status, at=now))
                state = attrs.evolve(state, cluster=status)
            if (state := _after(state, steps, now)) == before:
                return
            if self.handed:
                await self._store(self.handed, steps)
            events = [event for step in steps for event in step.output.events]
            logged += filter(is_logged, events)
            logged += [ErrorOccurred(message=state.error)] if state.error else []
            output = [each for each in events if isinstance(each, WorkerEvent) and each.session_id]
            # The state is saved last, so after a kill all of this is done again.
            self.files.extend(state, logged, output)
            self.state = state

    def _record(self, steps: Sequence[ChainCommit]) -> RunRecord | None:
        if handed := self.handed:
            return RunRecord(id=handed.id, repo=handed.workspace, started=handed.created, pid=0)
        if steps and (terms := steps[0].entry.handover):
            return RunRecord(id=self.run_id, repo=terms.project, started=terms.created, pid=0)
        return None

    async def _store(self, handed: HandedRun, steps: Sequence[ChainCommit]) -> None:
        """Keep the steps' checkpoints, records and transcripts."""
        store = self._services.store
        checkpoints = {ref: tree for step in steps for ref, tree in step.entry.checkpoints.items()}
        if checkpoints and self.folder:
            await self.link.remote(self.folder).restore(checkpoints)
        latest: dict[tuple[str, str], tuple[Record, bool]] = {}
        for step in steps:
            kept = handed.sanitized_records((*step.entry.records, *step.output.records))
            latest |= {(each.kind, each.id): (each, not _waits(each)) for each in kept}
            deleted = handed.sanitized_records(step.entry.deleted)
            latest |= {(each.kind, each.id): (each, False) for each in deleted}
        for record, _ in list(latest.values()):
            # This machine may be a worker too, and have gone on with the Session since.
            own = isinstance(record, SessionRecord) and await store.get(SessionRecord, record.id)
            if _waits(record) or (own and own.modified >= record.modified):
                del latest[record.kind, record.id]
        if latest:
            async with store.transaction():
                await store.put(*(record for record, stays in latest.values() if stays))
                await store.delete(*(record for record, stays in latest.values() if not stays))


def _after(state: MirrorState, steps: Iterable[ChainCommit], now: datetime) -> MirrorState:
    """Return the state after some steps."""
    requests, replies = dict(state.requests), dict(state.replies)
    for step in steps:
        entry = step.entry
        replies |= {reply.id: reply for reply in entry.replies}
        standing = filter(None, (reply.standing for reply in entry.replies))
        for record in (*step.output.records, *standing):
            known = requests.get(record.id)
            if _waits(known or record) and isinstance(record, Approval | Question):
                requests[record.id] = record
        state = attrs.evolve(state, commit=step.commit, result=entry.result, error=entry.error)
    if state.ended:
        for id, request in requests.items():
            if isinstance(request, Approval | Question) and _waits(request):
                requests[id] = request.closed(Decider.SESSION, now)
    return attrs.evolve(state, requests=requests, replies=replies)


def _waits(record: Record) -> bool:
    return isinstance(record, Approval | Question) and record.status == "pending"


def status_changed(status: ClusterStatus, earlier: ClusterStatus | None) -> bool:
    """Return whether a status differs from an earlier one, in more than the words for an outage."""
    same_outage = earlier and earlier.state is status.state is ClusterState.UNREACHABLE
    return status != earlier and not same_outage
