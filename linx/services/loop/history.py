"""The runs of every repo on this machine, present and past, found by their id alone.

All that is shown of a run is read from disk: its log, and its workers' journals. A live run's
socket only says when to read again, and carries what a person asks of it. So whoever loses a
connection, or starts late, reads the same state as everyone else.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import attrs

from linx._util.subscribers import Subscribers
from linx._util.tasks import end
from linx.domain.delivery.activity import TaskActivity, WorkerTurn
from linx.domain.delivery.events import LoopEvent, Phase, WorkerEvent
from linx.domain.delivery.issue import Delivery, Issue, Task
from linx.domain.delivery.result import Reversal, RunResult, RunState
from linx.domain.delivery.run_view import RunOverview, RunView, is_logged
from linx.domain.delivery.steering import Instruction, Receipt, RunOver
from linx.domain.errors import BadInput, LinxError, NotFound, StorageError
from linx.domain.events import Event
from linx.domain.report import Report, TaskReport
from linx.domain.session import SessionRecord
from linx.domain.thread import Message
from linx.domain.turn import Reply
from linx.ports.detached import Instructed, OpenWorkerOutput, RunLog, Steered, WorkerOutput
from linx.services.loop.loop import Loop

# A run's log exists a moment before its socket does, and outlasts it by a moment.
_RECONNECT_SECONDS = 0.1
_SLOWEST_RECONNECT_SECONDS = 5
_CONNECT_SECONDS = 3
# The journals whose reading is kept, so that only their new lines are read the next time.
_KEPT_OUTPUTS = 16


@attrs.define(eq=False)
class OpenRun:
    """One run as its log has it. While it is followed, it keeps itself up to date."""

    log: RunLog
    repo: str
    repo_exists: bool
    # Is sent each event of the run, also a worker's output, or None when its connection changes.
    changes: Subscribers[Event | None] = attrs.field(factory=Subscribers)

    @property
    def id(self) -> str:
        return self.log.record.id

    @property
    def view(self) -> RunView:
        return self.log.view

    @property
    def overview(self) -> RunOverview:
        record, view = self.log.record, self.view
        live = self.log.live and view.result is None
        return RunOverview(
            id=record.id,
            repo=self.repo,
            repo_exists=self.repo_exists,
            engine=view.started.engine if view.started else "",
            state=view.state if live or view.result else RunState.INTERRUPTED,
            live=live,
            started=record.started,
            updated=view.updated or record.started,
            summary=view.summary,
            usage=view.usage,
            waiting=len(view.requests) if live else 0,
            error=view.error or (view.result.error if view.result else ""),
        )


class _Follower:
    """The one connection to a live run, for as long as anyone follows it."""

    def __init__(self, run: OpenRun, loop: Loop) -> None:
        self.run, self.users = run, 0
        self._server, self._clock = loop.services.runs.server, loop.services.clock
        self._remote: Steered[RunResult] | None = None
        self._settled = asyncio.Event()
        self.task = asyncio.create_task(self._follow())

    async def remote(self) -> Steered[RunResult] | None:
        """Return the run's process, or None if the run is over."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._settled.wait(), _CONNECT_SECONDS)
        if self._remote is None and self.run.log.live:
            pid = self.run.log.record.pid
            raise LinxError(f"Cannot reach process {pid}, which has this run. Try again.")
        return self._remote

    async def _follow(self) -> None:
        record, pause = self.run.log.record, _RECONNECT_SECONDS
        while self.run.log.live:
            # How the run ended is in its log, and a process that died has let go of that.
            with contextlib.suppress(LinxError):
                async with self._server.join(record.repo, record.pid) as self._remote:
                    self._remote.subscribe(self._on_event)
                    self._settled.set()
                    self._on_event(None)
                    await self._remote.result()
            self._remote = None
            self._settled.clear()
            self._on_event(None)
            if self.run.log.live:
                await self._clock.sleep(pause)
                pause = min(pause * 2, _SLOWEST_RECONNECT_SECONDS)
        self._settled.set()

    def _on_event(self, event: Event | None) -> None:
        # A run writes each event to its log, or its worker's journal, before it sends it.
        if event is None or is_logged(event):
            try:
                self.run.log.catch_up()
            except StorageError as error:
                self.run.log.live, self.run.view.error = False, str(error)
        self.run.changes.send(event)


class RunHistory:
    """Lists, opens, follows and steers the runs of all repos: the loop's, the SDK's, Symphony's."""

    def __init__(self, loop: Loop, open_output: OpenWorkerOutput) -> None:
        self._loop, self._open_output = loop, open_output
        self._logs, self._store = loop.services.runs.store, loop.services.store
        self._folders = loop.setup.folders
        self._followers: dict[str, _Follower] = {}
        self._outputs: dict[str, WorkerOutput] = {}
        self._repo_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def recent(self, *, limit: int = 20, skip: int = 0) -> list[RunOverview]:
        """Return the latest runs of all repos, the latest first."""
        runs: list[RunOverview] = []
        for id in self._logs.all_ids()[skip:]:
            if len(runs) >= limit:
                break
            # One that has not written its first line has not begun.
            with contextlib.suppress(NotFound):
                runs.append((await self.open(id)).overview)
        return runs

    async def open(self, run_id: str) -> OpenRun:
        """Return a run as it stands now, or raise NotFound."""
        if follower := self._followers.get(run_id):
            follower.run.log.catch_up()
            return follower.run
        # In a thread, as a log with no index is folded whole.
        if (log := await asyncio.to_thread(self._logs.open, run_id)) is None:
            raise NotFound(f"There is no run {run_id} on this machine.")
        repo = await self._present_place(log)
        return OpenRun(log, repo or log.record.repo, repo is not None)

    @contextlib.asynccontextmanager
    async def follow(self, run_id: str) -> AsyncIterator[OpenRun]:
        """Give a run that keeps itself up to date. All who follow it share one connection."""
        async with self._follower(run_id) as follower:
            yield follower.run

    async def activity(self, run: OpenRun, task_id: str | None, *, last: int) -> TaskActivity:
        """Return a Task's last events, or with None the run's own, and what its workers printed."""
        events = [e.event for e in run.log.events_of(task_id, last)]
        earlier = run.log.count(task_id) - len(events)
        entries: list[LoopEvent | WorkerTurn] = [e for e in events if isinstance(e, LoopEvent)]
        phases = {e.session_id: e.phase for e in events if isinstance(e, WorkerEvent)}
        for session_id, phase in phases.items():
            entries += await self._turns(session_id, phase) if session_id else ()
        return TaskActivity(entries=sorted(entries, key=lambda each: each.at), earlier=earlier)

    async def stop(self, run_id: str) -> None:
        """Stop a run, with its work kept, and wait for its end. Raise BadInput if it is over."""
        async with self._follower(run_id) as follower:
            (await self._require_live(follower)).stop()
            await asyncio.wait([follower.task])

    async def retry_now(self, run_id: str) -> None:
        """Cut short a run's wait for an engine. Raise BadInput if the run is over."""
        async with self._follower(run_id) as follower:
            (await self._require_live(follower)).retry_now()

    async def instruct(self, run_id: str, instruction: Instruction) -> Receipt:
        """Steer, retry, skip or undo a Task, named as `present_task` or the review names it."""
        services = self._loop.services
        async with self._follower(run_id) as follower:
            if isinstance(remote := await follower.remote(), Instructed):
                await services.sessions.learn_keys()
                with contextlib.suppress(RunOver):
                    return await remote.instruct(services.secrets.mask_all(instruction))
        async with self._repo_of(follower.run) as repo:
            return await self._loop.steering.instruct(repo, instruction)

    async def redo(self, run_id: str, task_id: str) -> Reversal:
        """Bring back an undone Task. Raise BadInput, with nothing changed, if it clashes."""
        async with self._repo_of(await self.open(run_id)) as repo:
            return await self._loop.results.redo(repo, task_id)

    async def present_task(self, run: OpenRun, task_id: str) -> Task | None:
        """Return a run's Task as it stands now, or None if it is gone or another has its id.

        Where several nights had a Task with its id, the id that is returned is `ID@N`.
        """
        view = run.view.tasks[task_id]
        if run.overview.live:
            return attrs.evolve(view.task, status=view.status)
        if not run.repo_exists:
            return None
        async with self._repo_of(run) as repo:
            tasks, deliveries = await self._loop.repos.all_work(await self._loop.repos.locate(repo))
        if own := next((each for each in deliveries if each.id == view.delivery_id), None):
            return tasks[own.task_id]
        same = task_id in tasks and tasks[task_id].title == view.task.title
        return tasks[task_id] if same else None

    async def review(self, run: OpenRun) -> Report:
        """Return the repo's report with the run's night as its latest, and without changes."""
        async with self._repo_of(run) as repo:
            report = await self._loop.results.outline(repo)
        issue_id = run.view.started.issue_id if run.view.started else None
        began = (r for r in report.runs if r.issue_id == issue_id)
        began = (r for r in began if issue_id or r.started <= run.overview.updated)
        night = max(began, key=lambda each: each.started, default=None)
        if night is None or night is report.runs[0]:
            return report
        # The repo's list is about its latest night, so this has the one that the run ended with.
        return attrs.evolve(
            report,
            state=run.overview.state,
            tasks=tuple(
                attrs.evolve(entry, earlier=entry.task.id not in night.task_ids)
                for entry in report.tasks
            ),
            attention=run.view.result.attention if run.view.result else (),
            runs=(night, *(other for other in report.runs if other is not night)),
        )

    async def with_changes(self, run: OpenRun, tasks: Sequence[TaskReport]) -> Sequence[TaskReport]:
        """Return some Tasks of a `review` with their diffs."""
        async with self._repo_of(run):
            return await self._loop.results.with_changes(tasks)

    @contextlib.asynccontextmanager
    async def _follower(self, run_id: str) -> AsyncIterator[_Follower]:
        run = await self.open(run_id)
        if (follower := self._followers.get(run_id)) is None:
            follower = self._followers[run_id] = _Follower(run, self._loop)
        follower.users += 1
        try:
            yield follower
        finally:
            follower.users -= 1
            if not follower.users:
                del self._followers[run_id]
                await end([follower.task])

    async def _require_live(self, follower: _Follower) -> Steered[RunResult]:
        if (remote := await follower.remote()) is None:
            raise BadInput("This run has ended already.")
        return remote

    @contextlib.asynccontextmanager
    async def _repo_of(self, run: OpenRun) -> AsyncIterator[str]:
        """Give a run's repo, with the folder that the run used for `.helloloop/` in force."""
        if not run.repo_exists:
            raise NotFound(
                f"{run.repo} was moved or deleted. "
                "If it was moved, run `linx loop status` in its new place, and linx finds it again."
            )
        async with self._repo_locks[run.repo]:
            usual = self._folders.of(run.repo).folder
            self._folders.move_to(run.log.config_dir or usual, run.repo)
            try:
                yield run.repo
            finally:
                self._folders.move_to(usual, run.repo)

    async def _present_place(self, log: RunLog) -> str | None:
        """Return where a run's repo is now. The records of its work follow a move."""
        repo, view, is_folder = log.record.repo, log.view, self._folders.is_folder
        if is_folder(repo) and self._logs.has_run(repo, log.record.id):
            return repo
        record: Delivery | Issue | None = None
        if view.delivery_id:
            record = await self._store.get(Delivery, view.delivery_id)
        elif view.started and view.started.issue_id:
            record = await self._store.get(Issue, view.started.issue_id)
        return record.workspace if record and is_folder(record.workspace) else None

    async def _turns(self, session_id: str, phase: Phase) -> list[WorkerTurn]:
        if (output := self._outputs.pop(session_id, None)) is None:
            if (record := await self._store.get(SessionRecord, session_id)) is None:
                return []
            output = self._open_output(record)
        self._outputs[session_id] = output
        if len(self._outputs) > _KEPT_OUTPUTS:
            del self._outputs[next(iter(self._outputs))]
        turns: list[tuple[Message, list[Message]]] = []
        try:
            turns = [(t.prompt, Reply(t.prompt, t.events).messages()) for t in output.turns()]
        except StorageError:
            # Its Thread has all but a turn that is still going.
            for message in await self._loop.services.sessions.messages(session_id):
                if message.opens_turn:
                    turns.append((message, []))
                elif turns:
                    turns[-1][1].append(message)
        return [WorkerTurn(phase=phase, prompt=prompt, replies=said) for prompt, said in turns]
