"""The Issues that one Symphony has at work, and the run of each."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial

import attrs

from linx.domain.config import SymphonyConfig
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import tried_again
from linx.domain.delivery.events import RunEvent
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, Task
from linx.domain.delivery.policy import RunOptions, WorktreeSetup
from linx.domain.delivery.result import Ending
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import LinxError
from linx.domain.record import Record
from linx.domain.session import SessionRecord
from linx.ports.loop_files import LoopFolders
from linx.ports.session import SessionOptions
from linx.presentation.notices import report
from linx.services.delivery.driver import RunGoal, RunServices, drive_run
from linx.services.delivery.run import Controls, Run
from linx.services.delivery.task_store import TaskStore

# A request waits for the person as the Session's own would. A run takes no "for ever".
_A_LONG_TIME = 7 * 86400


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
            run = Run(partial(self._run_issue, view), services.approvals, services.clock)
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

    async def _run_issue(self, view: _IssueView, controls: Controls) -> str:
        """Run every Task that is not yet accepted, and return the report."""
        issue, spec = view.issue, self._spec(view.issue)
        store = TaskStore.for_issue(self._services.store, issue)
        async with self._services.runs.register(issue.workspace, controls):
            view.joined.clear()
            earlier = await store.latest_deliveries()
            result = await drive_run(
                self._services,
                controls,
                spec,
                tasks=Backlog(tried_again(t, earlier.get(t.id)) for t in await store.backlog()),
                issue=attrs.evolve(
                    issue, status=IssueStatus.IN_PROGRESS, closed=None, gate=spec.gate
                ),
                view=view,
                goal=RunGoal(),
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
            ),
            worktree=WorktreeSetup(command=config.setup, copy=config.copy),
            background=BriefContext(request=issue.description),
            issue_id=issue.id,
            chat=issue.chat,
            thread_id=issue.thread_id,
        )
