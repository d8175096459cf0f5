"""Symphony: the Secretary hands objectives to workers, down the one delivery path.

`Symphony` gives the Secretary's Session four tools: dispatch, steer, resume and stop. A dispatch
stores an Issue with its Tasks, and adds it to the `IssueQueue`. That runs one Issue at a time
through `drive_run`, as the loop does, and posts the report in the Secretary's Thread.

What the Secretary is told, and how its Tasks are read, is in `linx.protocols.symphony`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from linx._util.ids import short_id
from linx._util.subscribers import Subscribers
from linx._util.text import title_of
from linx._util.timestamps import file_stamp
from linx.domain.config import SymphonyConfig
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import reset_for_retry, with_default_checks
from linx.domain.delivery.events import RunEvent
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task, TaskStatus
from linx.domain.delivery.policy import RunOptions, WorktreeSetup
from linx.domain.delivery.result import Ending
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput, LinxError, NotFound
from linx.domain.record import Record
from linx.domain.session import BUILT_IN, SessionRecord
from linx.domain.turn import TICK, Turn
from linx.ports.agent import ExtraTool, Prompt
from linx.ports.loop_files import LoopFolders
from linx.ports.session import SessionOptions
from linx.presentation.notices import report
from linx.protocols import symphony
from linx.protocols.symphony import IssueState
from linx.services.delivery.driver import RunServices, drive_run
from linx.services.delivery.run import Run, RunContext
from linx.services.delivery.task_store import TaskStore
from linx.services.session.session import Session
from linx.services.setup.engines import Engines

Arguments = Mapping[str, Any]

# A request waits for the person as the Session's own would. A run takes no "for ever".
_A_LONG_TIME = 7 * 86400


class Symphony:
    """A Session with the Secretary in which a message can become an Issue for workers.

    Get one from `client.symphony(...)`. Each result is reported in the Session's Thread.
    """

    def __init__(
        self,
        session: Session,
        options: SessionOptions,
        *,
        services: RunServices,
        engines: Engines,
        folders: LoopFolders,
        config: SymphonyConfig,
        keep_copy: Callable[[Record], None],
    ) -> None:
        self.session = session
        if session.sandboxed:
            # A resumed Session may be confined though these options do not ask for it.
            options = attrs.evolve(options, sandbox=True)
        self._store, self._secrets, self._clock = services.store, services.secrets, services.clock
        self._engines, self._folders, self._config = engines, folders, config
        self._workspace = session.record.workspace
        self._events: Subscribers[RunEvent] = Subscribers()
        self._queue = IssueQueue(
            services=services,
            options=options,
            config=config,
            folders=folders,
            keep_copy=keep_copy,
            emit=self._events.send,
            post=session.post,
        )

    @property
    def busy(self) -> bool:
        """Whether any Issue is at work."""
        return bool(self._queue.at_work)

    def subscribe(self, callback: Callable[[RunEvent], None]) -> Callable[[], None]:
        """Call back with the workers' progress, as the loop's events. Return what ends that.

        The Secretary's own events are the Session's.
        """
        return self._events.add(callback)

    async def prompt(self, text: str) -> Turn:
        """Talk to the Secretary. This returns with its reply, while any workers go on."""
        return await self.session.run(await self.with_symphony_tools(Prompt(text=text)))

    async def wait(self) -> None:
        """Wait until no Issue is at work, and each has been reported."""
        await self._queue.wait()

    async def issues(self) -> Sequence[IssueState]:
        """Return Symphony's Issues in this workspace with their Tasks, oldest first."""
        return [await self._state(issue) for issue in await self._issues()]

    async def unfinished(self) -> Sequence[IssueState]:
        """Return the Issues that are at work, or wait to be resumed."""
        return [await self._state(issue) for issue in await self._issues() if issue.unfinished]

    async def resume(self, issue_id: str) -> None:
        """Go on with an unfinished Issue. No accepted Task is done again."""
        issue = await self._unfinished_issue(issue_id)
        for backend in {task.backend for task in await self._backlog(issue)}:
            await self._engines.require(backend or issue.backend, self._workspace, self._model)
        self._queue.add(issue)

    async def steer(self, task_id: str, text: str) -> None:
        """Pass words on to a Task's worker, which gets them when its present turn ends."""
        running = self._queue.running
        backlog = await self._backlog(running) if running else Backlog()
        waiting = (TaskStatus.PENDING, TaskStatus.IN_PROGRESS)
        if task_id not in backlog or backlog[task_id].status not in waiting:
            raise NotFound(f"No Task {task_id} is at work. Dispatch a new one for this.")
        await self._queue.steer(task_id, text)

    async def stop(self, issue_id: str | None = None) -> None:
        """Stop one Issue, or all of this Session's. The work so far is kept for `resume`."""
        await self._queue.stop(issue_id)

    async def close(self) -> None:
        """Stop the Secretary's turn and the workers, and report where they stand."""
        await self.session.cancel()
        await self.stop()
        await self.wait()

    async def with_symphony_tools(self, prompt: Prompt) -> Prompt:
        """Return the prompt with Symphony's tools, and without those that change files.

        A wrong settings file is refused here, before the Secretary is paid to plan. While workers
        run it is not, so that the user can still steer and stop them.
        """
        if not self.busy:
            files = self._folders.of(self._workspace)
            _ = files.policy(), files.project(), files.default_checks()
        backends = await self._engines.available(self._workspace, self._model)
        runs: dict[str, Callable[[Arguments], Awaitable[str]]] = {
            "dispatch": partial(self._dispatch, prompt.text),
            "steer": self._steer,
            "resume": self._resume,
            "stop": self._stop,
        }
        tools = tuple(
            ExtraTool(name=name, description=about, parameters=parameters, run=runs[name])
            for name, (about, parameters) in symphony.TOOLS.items()
        )
        instructions = symphony.instructions(backends, await self.unfinished())
        return attrs.evolve(prompt, instructions=instructions, extra_tools=tools, read_only=True)

    @property
    def _model(self) -> str | None:
        return self.session.record.model

    async def _dispatch(self, objective: str, arguments: Arguments) -> str:
        """Run the `dispatch` tool: store the Issue and its new Tasks, and queue it."""
        arguments = self._secrets.mask_all(arguments)
        if joins := arguments.get("issue"):
            issue = await self._unfinished_issue(str(joins))
        else:
            issue = await self._new_issue(
                str(arguments.get("title") or ""), self._secrets.mask(objective)
            )
        known = await self._backlog(issue)
        defaults = self._folders.of(self._workspace).default_checks()
        asked = with_default_checks(symphony.read_tasks(arguments, known), defaults)
        tasks = [await self._assign(task, issue, position) for position, task in enumerate(asked)]
        issue = attrs.evolve(
            issue,
            task_ids=tuple(task.id for task in (*known, *tasks)),
            modified=self._clock.now(),
        )
        # Saved before it is dispatched: after a crash between the two, it is there to resume.
        await TaskStore.for_issue(self._store, issue).put(issue, *tasks)
        await self._queue.keep_copies(issue)
        self._queue.add(issue, tasks)
        return f"Dispatched. linx will report the result.\n{await self._state(issue)}"

    async def _new_issue(self, title: str, objective: str) -> Issue:
        record, now = self.session.record, self._clock.now()
        name = f"{file_stamp(now)}_{short_id()}"
        available = await self._engines.available(self._workspace, self._model)
        return Issue(
            id=f"issue_{name}",
            created=now,
            title=title_of(title or objective),
            description=objective,
            workspace=self._workspace,
            labels=(symphony.LABEL,),
            scope=f"task_{name}_",
            backend=self._config.backend.lower() or available[0],
            chat=record.chat,
            thread_id=record.thread_id,
        )

    async def _assign(self, task: Task, issue: Issue, position: int) -> Task:
        """Return the Task as part of the Issue, with a backend that can start."""
        backend = self._config.backend.lower() or task.backend or issue.backend
        await self._engines.require(backend, self._workspace, self._model)
        created = self._clock.now() + position * TICK
        return attrs.evolve(
            task,
            created=created,
            modified=created,
            backend=backend,
            model=self._model if backend == BUILT_IN else None,
            issue_id=issue.id,
            scope=issue.scope,
            workspace=issue.workspace,
            chat=issue.chat,
            thread_id=issue.thread_id,
        )

    async def _steer(self, arguments: Arguments) -> str:
        if not (text := str(arguments.get("text") or "").strip()):
            raise BadInput("`text` is empty. Call again.")
        await self.steer(str(arguments.get("task")), text)
        return "The worker gets it when its present turn ends."

    async def _resume(self, arguments: Arguments) -> str:
        await self.resume(str(arguments.get("issue")))
        return "Resumed. linx will report the result."

    async def _stop(self, arguments: Arguments) -> str:
        await self.stop((await self._unfinished_issue(str(arguments.get("issue")))).id)
        return "Stopped."

    async def _issues(self) -> list[Issue]:
        found = await self._store.recent(Issue, workspace=self._workspace)
        ours = (issue for issue in found if symphony.LABEL in issue.labels)
        return sorted(ours, key=lambda issue: issue.created)

    async def _unfinished_issue(self, issue_id: str) -> Issue:
        for issue in await self._issues():
            if issue.id == issue_id and issue.unfinished:
                return issue
        raise NotFound(f"There is no unfinished Issue {issue_id} here. See /symphony status.")

    async def _backlog(self, issue: Issue) -> Backlog:
        return await TaskStore.for_issue(self._store, issue).backlog()

    async def _state(self, issue: Issue) -> IssueState:
        at_work = any(each.id == issue.id for each in self._queue.at_work)
        return IssueState(issue=issue, backlog=await self._backlog(issue), at_work=at_work)


@attrs.define
class _IssueView:
    """The BacklogView of a running Issue, through which Tasks join while it is at work."""

    issue: Issue
    _keep_copy: Callable[[Record], None]
    joined: list[Task] = attrs.field(factory=list)

    def show(self, backlog: Backlog) -> None:
        """Do nothing: the copies of the Tasks are written at the dispatch and after the run."""

    def mark(self, task: Task, delivery: Delivery) -> None:
        self._keep_copy(delivery)

    def edited(self, known: Backlog, deliveries: Mapping[str, Delivery]) -> Backlog | None:
        new = [task for task in self.joined if task.id not in known]
        self.joined.clear()
        return known.put(*new) if new else None


@attrs.define(kw_only=True)
class IssueQueue:
    """Runs Issues one at a time, as they share a folder, and posts a report on each."""

    _services: RunServices
    # Those of the Secretary's Session, whose rules and callbacks the workers share.
    _options: SessionOptions
    _config: SymphonyConfig
    # A repo's policy for the loop holds for Symphony too.
    _folders: LoopFolders
    _keep_copy: Callable[[Record], None]
    _emit: Callable[[RunEvent], None]
    _post: Callable[[str], Awaitable[None]]
    _waiting: dict[str, Issue] = attrs.field(factory=dict, init=False)
    _running: tuple[_IssueView, Run[str]] | None = attrs.field(default=None, init=False)
    _reports: list[asyncio.Future[None]] = attrs.field(factory=list, init=False)
    _consumer: asyncio.Task[None] | None = attrs.field(default=None, init=False)

    @property
    def running(self) -> Issue | None:
        return self._running[0].issue if self._running else None

    @property
    def at_work(self) -> list[Issue]:
        """The running Issue, and then those that wait."""
        running = {self.running.id: self.running} if self.running else {}
        return list((running | self._waiting).values())

    def add(self, issue: Issue, tasks: Sequence[Task] = ()) -> None:
        """Queue an Issue, or join new Tasks to it if it is running. Both are already stored."""
        if self._running and self._running[0].issue.id == issue.id:
            self._running[0].joined += tasks
            return
        self._waiting[issue.id] = issue
        if self._consumer is None or self._consumer.done():
            self._consumer = asyncio.create_task(self._run_waiting())

    async def steer(self, task_id: str, text: str) -> None:
        if self._running is not None:
            await self._running[1].steer(task_id, text)

    async def stop(self, issue_id: str | None = None) -> None:
        """Stop one Issue, or all. What was done is kept, and each can be resumed."""
        self._waiting = {id: i for id, i in self._waiting.items() if issue_id not in (None, id)}
        if self._running is not None and issue_id in (None, self._running[0].issue.id):
            view, run = self._running
            view.joined.clear()
            run.stop()
            await asyncio.gather(asyncio.shield(run.result()), return_exceptions=True)

    async def wait(self) -> None:
        """Wait until nothing is at work, and every report is in the Thread."""
        while (self._consumer and not self._consumer.done()) or self._reports:
            if self._consumer is not None:
                await asyncio.shield(self._consumer)
            if self._reports:
                await asyncio.wait(self._reports)
                reports, self._reports = self._reports, []
                await asyncio.gather(*reports)

    async def keep_copies(self, issue: Issue) -> None:
        """Write copies of the stored Issue, its Tasks, Deliveries and workers' Sessions."""
        store = self._services.store
        deliveries = await TaskStore.for_issue(store, issue).deliveries()
        workers = {attempt.session_id for each in deliveries for attempt in each.attempts}
        for record in (
            await store.get(Issue, issue.id),
            *await store.recent(Task, workspace=issue.workspace, scope=issue.scope),
            *deliveries,
            *[await store.get(SessionRecord, id) for id in workers if id],
        ):
            if record is not None:
                self._keep_copy(record)

    async def _run_waiting(self) -> None:
        services = self._services
        while self._waiting:
            issue = self._waiting.pop(next(iter(self._waiting)))
            view = _IssueView(issue, self._keep_copy)
            work = partial(self._run_issue, view)
            run = Run(work, services.approvals, services.clock, services.secrets)
            run.subscribe(self._emit)
            self._running = view, run
            try:
                text = await run
            except Exception as error:
                cause = error if isinstance(error, LinxError) else f"Unexpected failure: {error!r}"
                text = f"Stopped: {issue.title}\n\n{cause}\n\nAsk me to resume it when you like."
            finally:
                self._running = None
            # It may have to wait for the Secretary's turn to end, and the next Issue need not.
            self._reports.append(asyncio.ensure_future(self._post(text)))
            if view.joined:
                self._waiting[issue.id] = issue

    async def _run_issue(self, view: _IssueView, run_context: RunContext) -> str:
        """Run every Task that is not yet accepted, and return the report."""
        issue, spec = view.issue, self._spec(view.issue)
        store = TaskStore.for_issue(self._services.store, issue)
        async with self._services.runs.register(issue.workspace, run_context):
            view.joined.clear()
            earlier = await store.latest_deliveries()
            result = await drive_run(
                self._services,
                run_context,
                spec,
                tasks=Backlog(reset_for_retry(t, earlier.get(t.id)) for t in await store.backlog()),
                issue=attrs.evolve(
                    issue, status=IssueStatus.IN_PROGRESS, closed=None, gate=spec.gate
                ),
                view=view,
                resumed=bool(earlier),
                on_approval=self._options.on_approval,
                on_question=self._options.on_question,
            )
            deliveries = await store.latest_deliveries()
        if result.ending is Ending.STOPPED:
            # The stop may have come from the CLI. Tasks that joined must not start it again.
            view.joined.clear()
        await self.keep_copies(issue)
        return report(issue, result, list(deliveries.values()))

    def _spec(self, issue: Issue) -> RunSpec:
        options, config = self._options, self._config
        present = options.interactive or options.on_approval is not None
        timeout, files = options.approval_timeout, self._folders.of(issue.workspace)
        return RunSpec(
            repo_id=self._folders.repo_id(issue.workspace),
            workspace=issue.workspace,
            engine=issue.backend,
            scope=issue.scope,
            policy=files.policy(),
            # What a worker took out of the repo's files still binds its Issue.
            gate=files.project().gate.adding(files.default_checks() + issue.gate.commands),
            options=RunOptions(
                allow=options.allow,
                deny=options.deny,
                approval_timeout=_A_LONG_TIME if present and timeout is None else timeout,
                jobs=config.jobs,
                sandbox=options.sandbox,
            ),
            worktree=WorktreeSetup(command=config.setup, copy=config.copy),
            background=BriefContext(request=issue.description),
            issue_id=issue.id,
            chat=issue.chat,
            thread_id=issue.thread_id,
        )
