"""The runs of every repo on this machine, present and past, found by their id alone.

All that is shown of a run is read from disk: its log, and its workers' journals. So whoever starts
late, or loses a connection, reads the same state as everyone else, and watching costs the run
nothing. Its socket is used only to ask something of it. A run on a cluster is read in the same
way, from its mirror.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

import attrs

from linx.domain.delivery.activity import TaskActivity, WorkerTurn
from linx.domain.delivery.events import LoopEvent, WorkerEvent
from linx.domain.delivery.issue import Delivery, DeliveryState, Issue, Task
from linx.domain.delivery.result import Reversal, RunResult
from linx.domain.delivery.run_view import RunOverview, RunView
from linx.domain.delivery.steering import Instruction, Receipt, RunOver
from linx.domain.delivery.tree import FileChange
from linx.domain.errors import BadInput, NotFound, StorageError
from linx.domain.report import Report, TaskReport
from linx.domain.session import SessionRecord
from linx.domain.thread import Message
from linx.domain.turn import Reply
from linx.ports.detached import (
    NotReached,
    OpenWorkerOutput,
    RunLog,
    Steered,
    SupportsInstructions,
    WorkerOutput,
)
from linx.services.loop.loop import Loop

T = TypeVar("T")

# A run's log exists a moment before its socket does, and outlasts it by a moment.
_CONNECT_TRIES, _PAUSE_SECONDS = 30, 0.1
# So many live runs and journals stay open, so that only their new lines are read the next time.
_KEPT_OPEN = 64
_ENDED = "This run has ended already."


@attrs.frozen(eq=False)
class OpenRun:
    """One run as its log has it, with the place of its repo as `RunOverview` gives it."""

    log: RunLog
    repo: str
    repo_exists: bool
    branch: str = ""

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
            branch=self.branch,
            cluster=view.cluster.name if view.cluster else "",
            engine=view.started.engine if view.started else "",
            state=view.state_given(live=live),
            live=live,
            started=record.started,
            updated=view.updated or record.started,
            summary=view.summary,
            usage=view.usage,
            waiting=len(view.requests) if live else 0,
            error=view.error or (view.result.error if view.result else ""),
        )


class RunHistory:
    """Lists, opens, follows and steers the runs of all repos: the loop's, the SDK's, Symphony's."""

    def __init__(self, loop: Loop, open_output: OpenWorkerOutput) -> None:
        self._loop, self._open_output = loop, open_output
        self._logs, self._store = loop.services.runs.store, loop.services.store
        self._folders = loop.setup.folders
        self._live: dict[str, RunLog] = {}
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
        if log := self._live.pop(run_id, None):
            log.catch_up()
        # In a thread, as a log with no index is folded whole.
        elif (log := await asyncio.to_thread(self._logs.open, run_id)) is None:
            raise NotFound(f"There is no run {run_id} on this machine.")
        if log.live:
            _keep(self._live, run_id, log)
        repo = await self._present_place(log)
        branch = self._loop.services.trees.branch_of(log.record.repo)
        return OpenRun(log, repo or log.record.repo, repo is not None, branch)

    async def is_unpulled(self, run: OpenRun) -> bool:
        """Return whether this machine handed a run of the loop to a cluster, and is to pull it."""
        handed = await self._loop.repos.run_on_cluster(run.repo)
        return handed is not None and handed.id == run.id

    async def ids(self) -> list[str]:
        """Return the id of every run, the latest first."""
        return self._logs.all_ids()

    async def log_stamp(self, run: OpenRun) -> object:
        """Bring a run up to date, and return a value that changes with it. It is cheap to poll."""
        run.log.catch_up()
        return run.log.offset, run.log.live

    async def output_stamp(self, run: OpenRun) -> object:
        """Return a value that changes when a worker of the run prints. It is cheap to poll."""
        outputs = [await self._output(run, id) for id in list(run.view.sessions.values())]
        return [output.size() for output in outputs if output]

    async def work_stamp(self, run: OpenRun) -> object:
        """Return a value that changes when a Task of the run's repo is delivered, or undone."""
        latest = await self._store.recent(Delivery, workspace=run.repo, limit=1)
        return [(each.id, each.state, each.skipped, each.shelf) for each in latest]

    async def latest_replies(self, run: OpenRun, task_id: str) -> Sequence[Message]:
        """Return the replies of the latest turn on a Task that is at work."""
        session_id = run.view.sessions.get(task_id)
        turns = await self._turns(run, session_id) if session_id else []
        return turns[-1][1] if turns else ()

    async def activity(self, run: OpenRun, task_id: str | None, *, last: int) -> TaskActivity:
        """Return a Task's last events, or with None the run's own, and what its workers printed."""
        events = [e.event for e in run.log.events_of(task_id, last)]
        earlier = run.log.count(task_id) - len(events)
        entries: list[LoopEvent | WorkerTurn] = [e for e in events if isinstance(e, LoopEvent)]
        phases = {e.session_id: e.phase for e in events if isinstance(e, WorkerEvent)}
        for session_id, phase in phases.items():
            turns = await self._turns(run, session_id) if session_id else []
            entries += (WorkerTurn(phase=phase, prompt=p, replies=said) for p, said in turns)
        return TaskActivity(entries=sorted(entries, key=lambda each: each.at), earlier=earlier)

    async def stop(self, run_id: str) -> None:
        """Stop a run, with its work kept, and wait for its end. Raise BadInput if it is over."""
        async with self._process_of(await self.open(run_id)) as remote:
            if remote is None:
                raise BadInput(_ENDED)
            remote.stop()
            await remote.result()

    async def retry_now(self, run_id: str) -> None:
        """Cut short a run's wait for an engine. Raise BadInput if the run is over."""
        async with self._process_of(await self.open(run_id)) as remote:
            if remote is None:
                raise BadInput(_ENDED)
            remote.retry_now()

    async def instruct(self, run_id: str, instruction: Instruction) -> Receipt:
        """Steer, retry, skip or undo a Task, named as `present_task` or the review names it."""
        services, run = self._loop.services, await self.open(run_id)
        async with self._process_of(run) as remote:
            if isinstance(remote, SupportsInstructions):
                await services.sessions.learn_keys()
                with contextlib.suppress(RunOver):
                    return await remote.instruct(instruction.masked(services.secrets))
        async with self._repo_of(run) as repo:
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

    async def steers_for(self, run: OpenRun, task: Task) -> tuple[str, ...]:
        """Return what the user has said for the workers of a `present_task`."""
        # The repo's backlog does not have Symphony's Tasks.
        with contextlib.suppress(NotFound):
            async with self._repo_of(run) as repo:
                return await self._loop.steering.steers_for(repo, task)
        return ()

    async def reverted_tasks(
        self, run: OpenRun, task_ids: Sequence[str]
    ) -> dict[str, DeliveryState]:
        """Return those of some Tasks whose work in the run is now undone or reopened, and which."""
        states: dict[str, DeliveryState] = {}
        for task_id in task_ids:
            id = run.view.tasks[task_id].delivery_id
            delivery = await self._store.get(Delivery, id) if id else None
            if delivery and delivery.state in (DeliveryState.UNDONE, DeliveryState.REOPENED):
                states[task_id] = delivery.state
        return states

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

    async def changes(self, run: OpenRun, delivery_id: str) -> Sequence[FileChange]:
        """Return what one Delivery in the run's repo changed. Raise LinxError if that is lost."""
        delivery = await self._store.get(Delivery, delivery_id)
        if delivery is None or delivery.workspace != run.repo:
            return ()
        async with self._repo_of(run):
            return await self._loop.results.changes(delivery)

    @contextlib.asynccontextmanager
    async def _process_of(self, run: OpenRun) -> AsyncIterator[Steered[RunResult] | None]:
        """Connect to the process that has a run. Give None if the run is over."""
        services, record = self._loop.services, run.log.record
        async with contextlib.AsyncExitStack() as stack:
            remote = None
            for tries_left in reversed(range(_CONNECT_TRIES)):
                run.log.catch_up()
                if not run.log.live:
                    break
                try:
                    if run.view.cluster:
                        joining = self._loop.repos.remote_runs().join(run.id)
                    else:
                        joining = services.runs.server.join(record.repo, record.pid)
                    remote = await stack.enter_async_context(joining)
                    break
                except NotReached:
                    if not tries_left:
                        raise
                    await services.clock.sleep(_PAUSE_SECONDS)
            yield remote

    @contextlib.asynccontextmanager
    async def _repo_of(self, run: OpenRun) -> AsyncIterator[str]:
        """Give a run's repo, with the folder that the run used for `.helloloop/` in force."""
        if not run.repo_exists and run.view.cluster:
            raise NotFound(f"{run.repo} is not on this machine. Do this where that folder is.")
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

    async def _output(self, run: OpenRun, session_id: str) -> WorkerOutput | None:
        output = self._outputs.pop(session_id, None)
        if output is None and run.view.cluster:
            output = self._loop.repos.remote_runs().mirrors.output(run.id, session_id)
        if output is None:
            if (record := await self._store.get(SessionRecord, session_id)) is None:
                return None
            output = self._open_output(record)
        return _keep(self._outputs, session_id, output)

    async def _turns(self, run: OpenRun, session_id: str) -> list[tuple[Message, list[Message]]]:
        """Return each prompt of a Session with its replies so far."""
        if (output := await self._output(run, session_id)) is None:
            return []
        with contextlib.suppress(StorageError):
            return [(t.prompt, Reply(t.prompt, t.events).messages()) for t in output.turns()]
        # The journal is lost or damaged. The Thread has all but a turn that is still going.
        turns: list[tuple[Message, list[Message]]] = []
        for message in await self._loop.services.sessions.messages(session_id):
            if message.opens_turn:
                turns.append((message, []))
            elif turns:
                turns[-1][1].append(message)
        return turns


def _keep(kept: dict[str, T], id: str, value: T) -> T:
    """Keep a value as the newest, and drop the oldest if there are too many."""
    kept[id] = value
    if len(kept) > _KEPT_OPEN:
        del kept[next(iter(kept))]
    return value
