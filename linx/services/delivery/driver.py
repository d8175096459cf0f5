"""A whole run of Tasks: where it starts, how its parts are put together, and how it ends."""

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable, Callable, Iterable

import attrs

from linx._util.tasks import cancel_and_wait
from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.events import NoticeKind, Phase, RunEnded, RunStarted
from linx.domain.delivery.issue import Delivery, Issue, IssueStatus, TaskStatus
from linx.domain.delivery.result import (
    AttentionItem,
    Ending,
    RecoveryExhausted,
    RunEndedAlert,
    RunResult,
    RunState,
    Stopped,
)
from linx.domain.delivery.spending import Spending
from linx.domain.delivery.tree import Head
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import LinxError, StorageError
from linx.domain.masking import Secrets
from linx.domain.usage import Usage
from linx.ports.checks import CheckRunner
from linx.ports.clock import Clock
from linx.ports.dependencies import InstalledDependencies
from linx.ports.environment import OpenEnvironment
from linx.ports.pod import LocalStore
from linx.ports.session import ApprovalCallback, QuestionCallback
from linx.ports.tree import Trees
from linx.services.approval.approvals import Approvals
from linx.services.delivery.agent_runner import AgentRunner, ApprovalPaths, LogWriter, NoAnswer
from linx.services.delivery.alerts import Alerts, RunAlerts
from linx.services.delivery.attention import AttentionReader, AttentionRecorder
from linx.services.delivery.checks import Checks
from linx.services.delivery.dependencies import Dependencies
from linx.services.delivery.executor import RemoteExecutor
from linx.services.delivery.fallback import Fallback
from linx.services.delivery.gate import GateKeeper
from linx.services.delivery.landing import Landing
from linx.services.delivery.metering import CallLog
from linx.services.delivery.path import DeliveryPath
from linx.services.delivery.run import RunContext, Runs
from linx.services.delivery.run_backlog import BacklogView, RunBacklog
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.steering import RunSteering
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.workspace import Workspace
from linx.services.delivery.worktrees import Worktrees
from linx.services.models import ListPrice
from linx.services.sandbox import SandboxSetup
from linx.services.session.sessions import Sessions

_EVERY_TASK = Selection()
_ISSUE_STATUS = {
    Ending.FINISHED: IssueStatus.RESOLVED,
    Ending.BLOCKED: IssueStatus.BLOCKED,
    Ending.GATE_RED: IssueStatus.BLOCKED,
    Ending.PASSES_SPENT: IssueStatus.BLOCKED,
    Ending.OUT_OF_RECOVERY: IssueStatus.BLOCKED,
    Ending.NOT_PUBLISHED: IssueStatus.BLOCKED,
    Ending.CI_RED: IssueStatus.BLOCKED,
}


@attrs.frozen(kw_only=True)
class RunServices:
    """What all runs of one client share. `drive_run` hands each part the ones that it needs."""

    sessions: Sessions
    approvals: Approvals
    approval_path: ApprovalPaths
    open_environment: OpenEnvironment
    sandbox: SandboxSetup
    runs: Runs
    store: LocalStore
    trees: Trees
    checks: CheckRunner
    # Gives what the user has installed for a workspace, and is told whether workers are confined.
    installed: Callable[[str, bool], InstalledDependencies]
    alerts: Alerts
    secrets: Secrets
    clock: Clock
    # Whether a request could be answered through a Solid Pod.
    logged_in: Callable[[], bool]
    # Ends the agents and checks that a linx which was killed has left running.
    end_orphans: Callable[[], Awaitable[None]]
    list_price: ListPrice
    # Gives the vendor's own CLI that the user's environment names for an engine.
    executable: Callable[[str], str | None]
    # For the run that a cluster's worker leads: its id, and who makes its attempts.
    run_id: str = ""
    open_remote_executor: Callable[[RunContext, AgentRunner], RemoteExecutor] | None = None


# Drives the scheduler until what the run is for is reached, or out of reach.
RunGoal = Callable[[Scheduler, RunBacklog, AgentRunner, Workspace], Awaitable[Ending]]
# Returns the result with what only the caller knows, just before `run.ended`.
RunFinalizer = Callable[[RunResult, Backlog], Awaitable[RunResult]]


async def prove_all(scheduler: Scheduler, *_: object) -> Ending:
    """Pursue the plainest goal: every Task is accepted."""
    return await scheduler.prove()


def resolve_sandbox_option(
    services: RunServices,
    run_context: RunContext,
    spec: RunSpec,
    earlier: Issue | None,
    deliveries: Iterable[Delivery] = (),
) -> RunSpec:
    """Decide whether the run is sandboxed, and return the RunSpec with that set.

    The caller's choice wins. Without one, an unfinished Issue or Delivery that ran in the sandbox
    stays there, and otherwise config.toml decides. Nothing in a repo has a say in it.
    """
    held = bool(earlier and earlier.unfinished and earlier.sandbox)
    held |= any(each.open and each.sandbox for each in deliveries)
    if (chosen := spec.options.sandbox) is None:
        chosen = held or bool(services.sandbox.config().enabled)
    elif held and not chosen:
        run_context.notice(NoticeKind.SANDBOX_OFF)
    return attrs.evolve(spec, options=attrs.evolve(spec.options, sandbox=chosen))


def resolve_worktrees_option(services: RunServices, spec: RunSpec, tasks: int) -> RunSpec:
    """Return the terms with `options.worktrees` True or False, for a run of this many Tasks."""
    options = spec.options
    if options.worktrees is not None:
        return spec
    parks = options.approval_timeout != 0 and services.alerts.remote_answer_timeout() > 0
    return attrs.evolve(spec, options=attrs.evolve(options, worktrees=parks and tasks > 1))


async def drive_run(
    services: RunServices,
    run_context: RunContext,
    spec: RunSpec,
    *,
    tasks: Backlog,
    issue: Issue | None,
    view: BacklogView,
    goal: RunGoal = prove_all,
    finish: RunFinalizer | None = None,
    selection: Selection = _EVERY_TASK,
    resumed: bool = False,
    log: LogWriter | None = None,
    on_approval: ApprovalCallback | None = None,
    on_question: QuestionCallback | None = None,
) -> RunResult:
    """Run Tasks for the loop or Symphony, from `run.started` to `run.ended`.

    The caller has registered the run with `Runs`, and so holds the workspace's lock.
    """
    secrets, clock, trees = services.secrets, services.clock, services.trees
    spec = resolve_sandbox_option(services, run_context, spec, issue)
    left = sum(task.status is not TaskStatus.DONE for task in tasks)
    spec = resolve_worktrees_option(
        services, spec, 1 if selection.task_id else min(left, selection.max_tasks or left)
    )
    spec = attrs.evolve(spec, on_cluster=services.open_remote_executor is not None)
    if confined := bool(spec.options.sandbox):
        # A branch's folder is in the linx home, and is only ever shown at the project's path.
        await services.sandbox.require(None if spec.project else spec.workspace)
    issue = issue and attrs.evolve(issue, sandbox=confined)
    backlog = RunBacklog(
        issue=issue,
        spec=spec,
        store=TaskStore(services.store, spec.workspace, spec.scope),
        view=view,
        run_context=run_context,
        secrets=secrets,
        clock=clock,
    )
    await backlog.open(tasks)
    alerts = RunAlerts(services.alerts, spec, run_context, recorded=True)
    agents = await agent_runner(
        services,
        run_context,
        spec,
        alerts=alerts,
        log=log,
        on_approval=on_approval,
        on_question=on_question,
    )
    workspace, checks, dependencies, worktrees = await work_parts(
        services, run_context, spec, agents
    )
    gate = GateKeeper(
        gate=spec.gate,
        backlog=backlog,
        workspace=workspace,
        worktrees=worktrees,
        agents=agents,
        checks=checks,
        run_context=run_context,
    )
    landing = Landing(
        workspace=workspace,
        backlog=backlog,
        run_context=run_context,
        secrets=services.secrets,
        commit=spec.options.commit,
    )
    path = DeliveryPath(
        spec=spec,
        backlog=backlog,
        workspace=workspace,
        worktrees=worktrees,
        agents=agents,
        checks=checks,
        gate=gate,
        landing=landing,
        remote_executor=services.open_remote_executor(run_context, agents)
        if services.open_remote_executor
        else None,
        run_context=run_context,
        secrets=secrets,
        clock=clock,
    )
    scheduler = Scheduler(
        path=path,
        backlog=backlog,
        selection=selection,
        jobs=spec.options.jobs,
        workspace=workspace,
        worktrees=worktrees,
        agents=agents,
        gate=gate,
        run_context=run_context,
    )
    recorder = AttentionRecorder(
        spec=spec,
        attention=AttentionReader(services.store, trees, spec.workspace, spec.repo_id),
        store=services.store,
        backlog=backlog,
        run_context=run_context,
        clock=clock,
    )
    head = await workspace.repository.head() if workspace.repository else Head()
    await recorder.open(selection, head)
    steering = RunSteering(
        spec=spec,
        scheduler=scheduler,
        backlog=backlog,
        workspace=workspace,
        run_context=run_context,
        store=services.store,
        secrets=secrets,
        clock=clock,
    )
    driver = RunDriver(
        steering=steering,
        recorder=recorder,
        spec=spec,
        goal=goal,
        finish=finish,
        selection=selection,
        scheduler=scheduler,
        dependencies=dependencies,
        gate=gate,
        backlog=backlog,
        workspace=workspace,
        agents=agents,
        run_context=run_context,
        alerts=alerts,
        secrets=secrets,
        clock=clock,
        end_orphans=services.end_orphans,
    )
    try:
        return await driver.run(resumed)
    finally:
        await recorder.flush()


async def work_parts(
    services: RunServices, run_context: RunContext, spec: RunSpec, agents: AgentRunner
) -> tuple[Workspace, Checks, Dependencies, Worktrees]:
    """Build what work on a Task needs besides its agents, for a run or for one attempt of it."""
    trees, confined, listed = services.trees, bool(spec.options.sandbox), services.sandbox.config()
    workspace = Workspace(
        await trees.open(spec.workspace), await trees.repository(spec.workspace), services.clock
    )
    checks = Checks(
        agents=agents,
        run_context=run_context,
        runner=services.checks,
        workspace=workspace,
        secrets=services.secrets,
        timeout=spec.policy.check_timeout,
        reports=spec.gate.reports,
        jobs=spec.options.jobs,
        isolated=confined and not (listed.ports or listed.write),
    )
    dependencies = Dependencies(
        spec=spec,
        installed=services.installed(spec.workspace, confined),
        workspace=workspace,
        agents=agents,
        checks=checks,
        run_context=run_context,
    )
    worktrees = Worktrees(
        spec=spec,
        workspace=workspace,
        dependencies=dependencies,
        agents=agents,
        checks=checks,
        run_context=run_context,
    )
    return workspace, checks, dependencies, worktrees


async def agent_runner(
    services: RunServices,
    run_context: RunContext,
    spec: RunSpec,
    *,
    alerts: RunAlerts | None = None,
    log: LogWriter | None = None,
    on_approval: ApprovalCallback | None = None,
    on_question: QuestionCallback | None = None,
) -> AgentRunner:
    """Build the AgentRunner of a run, or of the analysis before it."""
    agents = AgentRunner(
        spec=spec,
        run_context=run_context,
        sessions=services.sessions,
        approval_path=services.approval_path,
        open_environment=services.open_environment,
        store=services.store,
        alerts=alerts or RunAlerts(services.alerts, spec, run_context, recorded=False),
        secrets=services.secrets,
        clock=services.clock,
        logged_in=services.logged_in,
        list_price=services.list_price,
        executable=services.executable,
        fallback=Fallback(
            policy=spec.policy.recovery,
            run_context=run_context,
            store=services.store,
            secrets=services.secrets,
            clock=services.clock,
        ),
        call_log=CallLog(store=services.store, run_context=run_context),
        log=log,
        on_approval=on_approval,
        on_question=on_question,
    )
    await agents.open()
    return agents


@attrs.define(kw_only=True)
class RunDriver:
    """Pursues a run's goal within its time limit, cleans up, and reports how it ended."""

    _spec: RunSpec
    _goal: RunGoal
    _finish: RunFinalizer | None
    _selection: Selection
    _scheduler: Scheduler
    _dependencies: Dependencies
    _steering: RunSteering
    _gate: GateKeeper
    _recorder: AttentionRecorder
    _backlog: RunBacklog
    _workspace: Workspace
    _agents: AgentRunner
    _run_context: RunContext
    _alerts: RunAlerts
    _secrets: Secrets
    _clock: Clock
    _end_orphans: Callable[[], Awaitable[None]]

    async def run(self, resumed: bool) -> RunResult:
        backlog, began = self._backlog, self._clock.now()
        planning = self._usage_of_planning(resumed)
        self._emit_start(resumed, planning)
        result = await self._outcome()
        self._gate.notice_what_is_red()
        await backlog.close_issue(_ISSUE_STATUS.get(result.ending, IssueStatus.IN_PROGRESS))
        latest = (backlog.deliveries.get(id) for id in self._scheduler.taken)
        accepted = [delivery for delivery in latest if delivery and delivery.accepted]
        result = attrs.evolve(
            result,
            issue_id=self._spec.issue_id,
            summary=backlog.tasks.summary,
            accepted=tuple(delivery.task_id for delivery in accepted),
            untested=tuple(delivery.task_id for delivery in accepted if not delivery.tested),
            strengths={delivery.task_id: delivery.strength for delivery in accepted},
            obstacles=self._selection.obstacles(backlog.tasks),
            refusals=self._agents.total.refusals,
            usage=planning + self._agents.total.usage,
            spending=Spending.of(self._agents.calls),
            seconds=(self._clock.now() - began).total_seconds(),
        )
        if self._finish:
            result = await self._finish(result, backlog.tasks)
        result = attrs.evolve(result, attention=await self._close_night(result))
        if await self._alert_end(result.ending, result.error, result.attention):
            # The notification that failed belongs on the list too.
            result = attrs.evolve(result, attention=await self._close_night(result))
        self._run_context.emit(RunEnded(result=result))
        return result

    async def _outcome(self) -> RunResult:
        """Do the work, and turn each orderly way of ending it into a result."""
        try:
            return RunResult(ending=await self._run_context.until_halted(self._work()))
        except Stopped as stop:
            return RunResult(ending=stop.ending)
        except NoAnswer as error:
            return RunResult(ending=Ending.PASSES_SPENT, error=str(error))
        except RecoveryExhausted as error:
            return RunResult(
                ending=Ending.OUT_OF_RECOVERY,
                error=self._secrets.mask(str(error.failure)),
                failure_class=error.failure.failure_class,
            )
        except LinxError as error:
            attention: tuple[AttentionItem, ...] = ()
            # A full disk may be the very error, and a second one must not hide it.
            with contextlib.suppress(StorageError):
                failure = RunResult(ending=Ending.STOPPED, error=str(error))
                attention = await self._close_night(failure)
            await self._alert_end(RunState.INTERRUPTED, str(error), attention)
            raise

    async def _close_night(self, result: RunResult) -> tuple[AttentionItem, ...]:
        """Store what the run's end adds to the list of what needs attention, and return that."""
        refusals = self._agents.total.refusals
        return self._secrets.mask_all(await self._recorder.close(result, refusals))

    async def _work(self) -> Ending:
        workspace, repository = self._workspace, self._workspace.repository
        await self._end_orphans()
        async with contextlib.AsyncExitStack() as stack:
            if repository:
                await repository.recover()
                await repository.remove_worktrees()
                stack.push_async_callback(repository.remove_worktrees)
            await stack.enter_async_context(
                workspace.watching(self._run_context, self._backlog.issue)
            )
            await stack.enter_async_context(self._dependencies.watching(self._backlog.accepted()))
            stack.push_async_callback(self._agents.close)
            stack.push_async_callback(
                cancel_and_wait, [asyncio.create_task(self._halt_at_time_limit())]
            )
            await stack.enter_async_context(self._steering.serving())
            return await self._scheduler.run(
                lambda: self._goal(self._scheduler, self._backlog, self._agents, workspace)
            )

    async def _halt_at_time_limit(self) -> None:
        if minutes := self._spec.options.max_minutes:
            await self._clock.sleep(minutes * 60)
            self._run_context.halt(Stopped(Ending.OUT_OF_TIME))

    def _usage_of_planning(self, resumed: bool) -> Usage:
        """Return what the calls before this run took that no earlier run has counted."""
        if resumed or not (self._spec.issue_id or self._spec.budget_id):
            return Usage()
        latest = itertools.takewhile(
            lambda call: call.delivery_id is None and call.phase != Phase.FINAL,
            reversed(self._agents.calls),
        )
        return sum((call.usage for call in latest), Usage())

    def _emit_start(self, resumed: bool, planning: Usage) -> None:
        spec, tasks, repository = self._spec, self._backlog.tasks, self._workspace.repository
        self._run_context.emit(
            RunStarted(
                issue_id=spec.issue_id,
                repo=spec.workspace,
                engine=spec.engine,
                jobs=spec.options.jobs if repository else 1,
                resumed=resumed,
                tasks=tuple(tasks),
                summary=tasks.summary,
                usage=planning,
            )
        )
        if repository is None:
            self._run_context.notice(NoticeKind.NO_GIT)

    async def _alert_end(
        self, state: str, message: str, attention: tuple[AttentionItem, ...]
    ) -> bool:
        """Tell how the run ended, wait for every alert, and return whether one failed."""
        repo, counts = self._spec.workspace, self._backlog.tasks.summary
        self._alerts.post(
            RunEndedAlert(
                repo=repo,
                state=state,
                done=counts.done,
                total=counts.total,
                message=message,
                attention=attention,
            )
        )
        return await self._alerts.flush()
