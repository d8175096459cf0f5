"""A whole run of Tasks, from its first event to its result."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import attrs

from linx._util.tasks import end
from linx.domain.delivery import alerts
from linx.domain.delivery.backlog import Selection
from linx.domain.delivery.events import NoticeKind, RunEnded, RunStarted, WorkerEvent
from linx.domain.delivery.issue import IssueStatus
from linx.domain.delivery.result import Ending, RecoveryExhausted, RunResult, RunState, Stopped
from linx.domain.errors import LinxError
from linx.domain.events import ApprovalRequired, Event
from linx.presentation.wording import Language
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.ledger import Ledger
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.workspace import Workspace

Course = Callable[[Scheduler], Awaitable[Ending]]

_ISSUE_STATUS = {
    Ending.FINISHED: IssueStatus.RESOLVED,
    Ending.BLOCKED: IssueStatus.BLOCKED,
    Ending.PASSES_SPENT: IssueStatus.BLOCKED,
    Ending.OUT_OF_RECOVERY: IssueStatus.BLOCKED,
}


async def prove_all(scheduler: Scheduler) -> Ending:
    return Ending.FINISHED if await scheduler.prove() else Ending.BLOCKED


@attrs.define(kw_only=True)
class RunDriver:
    """Runs an open Ledger's Tasks. Only one may be at work in a workspace at a time.

    `course` drives the Scheduler, and `amend` adds what only the caller knows to the result.
    """

    crew: AgentRunner
    ledger: Ledger
    selection: Selection = attrs.field(factory=Selection)
    course: Course = prove_all
    amend: Callable[[RunResult], Awaitable[RunResult]] | None = None
    resumed: bool = False
    _mails: list[asyncio.Task[bool]] = attrs.field(factory=list, init=False)

    async def conduct(self) -> RunResult:
        crew, ledger, job = self.crew, self.ledger, self.crew.job
        began, trees = crew.parts.clock.now(), crew.parts.trees
        tree, repository = await trees.open(job.workspace), await trees.repository(job.workspace)
        workspace = Workspace(crew, ledger, tree, repository)
        scheduler = Scheduler(crew, ledger, workspace, self.selection)
        crew.controls.subscribe(self._mail_approval)
        self._announce(workspace)
        result = await self._outcome(scheduler)
        await ledger.close_issue(_ISSUE_STATUS.get(result.ending, IssueStatus.IN_PROGRESS))
        latest = (ledger.deliveries.get(id) for id in scheduler.taken)
        accepted = [delivery for delivery in latest if delivery and delivery.accepted]
        result = attrs.evolve(
            result,
            issue_id=job.issue_id,
            summary=ledger.backlog.summary,
            accepted=tuple(delivery.task_id for delivery in accepted),
            untested=tuple(delivery.task_id for delivery in accepted if not delivery.tested),
            obstacles=self.selection.obstacles(ledger.backlog),
            refusals=crew.total.refusals,
            usage=crew.total.usage,
            seconds=(crew.parts.clock.now() - began).total_seconds(),
        )
        result = await self.amend(result) if self.amend else result
        await self._mail_end(result.ending, result.error)
        crew.controls.emit(RunEnded(result=result))
        return result

    async def _outcome(self, scheduler: Scheduler) -> RunResult:
        controls = self.crew.controls
        try:
            return RunResult(ending=await controls.until_halted(self._work(scheduler)))
        except Stopped as stop:
            return RunResult(ending=stop.ending)
        except NoAnswer as error:
            return RunResult(ending=Ending.PASSES_SPENT, error=str(error))
        except RecoveryExhausted as error:
            return RunResult(
                ending=Ending.OUT_OF_RECOVERY,
                error=self.crew.parts.secrets.mask(str(error.failure)),
                failure_class=error.failure.failure_class,
            )
        except LinxError as error:
            await self._mail_end(RunState.INTERRUPTED, str(error))
            raise

    async def _work(self, scheduler: Scheduler) -> Ending:
        repository = scheduler.workspace.repository
        await self.crew.parts.end_orphans()
        async with contextlib.AsyncExitStack() as stack:
            if repository:
                await repository.remove_worktrees()
                stack.push_async_callback(repository.remove_worktrees)
            stack.push_async_callback(self.crew.close)
            stack.push_async_callback(end, [asyncio.create_task(self._keep_time())])
            await scheduler.take_up()
            return await self.course(scheduler)

    async def _keep_time(self) -> None:
        if minutes := self.crew.job.options.max_minutes:
            await self.crew.parts.clock.sleep(minutes * 60)
            self.crew.controls.halt(Stopped(Ending.OUT_OF_TIME))

    def _announce(self, workspace: Workspace) -> None:
        job, backlog, controls = self.crew.job, self.ledger.backlog, self.crew.controls
        controls.emit(
            RunStarted(
                issue_id=job.issue_id,
                repo=job.workspace,
                engine=job.engine,
                jobs=job.options.jobs if workspace.repository else 1,
                resumed=self.resumed,
                tasks=tuple(backlog),
                summary=backlog.summary,
            )
        )
        if workspace.repository is None:
            controls.notice(NoticeKind.NO_GIT)

    def _mail_approval(self, event: Event) -> None:
        if not (isinstance(event, WorkerEvent) and isinstance(event.event, ApprovalRequired)):
            return
        if self.crew.approval_timeout:
            asked, repo = event.event, self.crew.job.workspace
            self._mail(
                alerts.ApprovalAlert(
                    repo=repo, task=event.task_id, request=asked.message, expires=asked.expires
                )
            )

    async def _mail_end(self, state: str, message: str) -> None:
        """Also waits for the mails that are still on their way."""
        repo, counts = self.crew.job.workspace, self.ledger.backlog.summary
        self._mail(
            alerts.RunEndedAlert(
                repo=repo, state=state, done=counts.done, total=counts.total, message=message
            )
        )
        await asyncio.gather(*self._mails)

    def _mail(self, alert: alerts.Alert) -> None:
        language = Language(self.crew.job.options.language)
        self._mails.append(asyncio.create_task(self.crew.parts.alerts.send(alert, language)))
