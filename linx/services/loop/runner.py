"""The loop's two kinds of run: a confirmed plan to its proven end, and a few Tasks by hand."""

import contextlib
from pathlib import PurePath

import attrs

from linx._util.ids import new_id
from linx._util.text import title_of
from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import UNDONE, with_default_checks
from linx.domain.delivery.issue import Issue, TaskStatus
from linx.domain.delivery.result import Ending, RunResult
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import Docs
from linx.domain.loop.plan import Plan
from linx.ports.clock import Clock
from linx.ports.loop_files import LoopFiles
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.driver import RunGoal, RunServices, drive_run
from linx.services.delivery.run import Controls
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.workspace import Workspace
from linx.services.loop.backlog_view import BacklogFileView, as_written
from linx.services.loop.planning import analyse
from linx.services.loop.status import StatusWriter


class LoopRunner:
    """Starts one run of the loop, which keeps `.helloloop/` up to date.

    The caller holds the repo's lock.
    """

    def __init__(self, services: RunServices, controls: Controls, files: LoopFiles) -> None:
        self._services, self._controls, self._files = services, controls, files
        self._view = BacklogFileView(files, controls)

    async def confirmed(self, plan: Plan) -> RunResult:
        """Run a plan that was confirmed, as an Issue, until a closing analysis finds nothing."""
        store = TaskStore(self._services.store, plan.repo, self._files.repo_id)
        issue = attrs.evolve(
            await self._issue(plan, store), held_passes=plan.policy.max_passes, gate=plan.gate
        )
        spec = RunSpec(
            repo_id=self._files.repo_id,
            workspace=plan.repo,
            engine=plan.engine,
            scope=issue.scope,
            policy=plan.policy,
            options=plan.options,
            worktree=plan.worktree,
            gate=plan.gate,
            background=BriefContext(
                request=plan.request,
                docs=plan.doc_paths,
                constraints=plan.constraints,
                language=plan.options.language,
            ),
            issue_id=issue.id,
            own_folder=self._files.folder,
        )
        goal = _DocsFulfilled(
            store=store,
            files=self._files,
            view=self._view,
            spec=spec,
            docs=plan.docs,
            clock=self._services.clock,
        )
        return await self._run(
            spec, plan.backlog, goal, Selection(), issue=issue, resumed=issue.id == plan.issue_id
        )

    async def by_hand(self, spec: RunSpec, selection: Selection) -> RunResult:
        """Run the selected Tasks of the written backlog, with no Issue and no analysis."""
        store = TaskStore(self._services.store, spec.workspace, spec.scope)
        confirmation = await store.confirmation()
        tasks = selection.applied_to(confirmation.binding(as_written(self._files)))
        if confirmation.issue:
            await store.put(attrs.evolve(confirmation.issue, disputed=None))
        goal = _TakenTasksAccepted(store=store, files=self._files, view=self._view)
        return await self._run(spec, tasks, goal, selection)

    async def _run(
        self,
        spec: RunSpec,
        tasks: Backlog,
        goal: RunGoal,
        selection: Selection,
        *,
        issue: Issue | None = None,
        resumed: bool = False,
    ) -> RunResult:
        status = StatusWriter(self._files, spec.engine, self._services.clock, tasks.summary)
        self._controls.subscribe(status.on_event)
        return await drive_run(
            self._services,
            self._controls,
            spec,
            tasks=tasks,
            issue=issue,
            view=self._view,
            goal=goal,
            selection=selection,
            resumed=resumed,
            log=self._files.log,
        )

    async def _issue(self, plan: Plan, store: TaskStore) -> Issue:
        """Return the Issue that the plan resumes, or a new one that takes over from any other."""
        earlier, now = await store.unfinished_issue(), self._services.clock.now()
        if earlier and earlier.id == plan.issue_id:
            labels = tuple(label for label in earlier.labels if label != UNDONE)
            return attrs.evolve(earlier, backend=plan.engine, disputed=None, labels=labels)
        if earlier:
            await store.close_issues([earlier], now)
        return Issue(
            id=new_id(),
            created=now,
            title=title_of(plan.request or plan.analysis.project or PurePath(plan.repo).name),
            description=plan.request,
            workspace=plan.repo,
            labels=("loop",),
            scope=store.scope,
            backend=plan.engine,
            docs=plan.doc_paths,
        )


@attrs.frozen(kw_only=True)
class _LoopGoal(RunGoal):
    """A goal whose run ends by recording which edits of `.helloloop/` weakened its terms."""

    _store: TaskStore
    _files: LoopFiles
    _view: BacklogFileView

    async def finish(self, result: RunResult, tasks: Backlog) -> RunResult:
        self._view.show(tasks)
        held = self._view.held_now(tasks)
        issue = await self._store.unfinished_issue()
        if issue and held is not None:
            disputed = tuple(edit.task_id for edit in held)
            passes = self._passes_to_hold(issue.held_passes)
            await self._store.put(attrs.evolve(issue, disputed=disputed, held_passes=passes))
        return attrs.evolve(result, held=self._view.held)

    def _passes_to_hold(self, passes: int) -> int:
        """Return the confirmed number of closing analyses if it still binds the next run, or 0.

        None do if `policy.json` has them all: a later edit is then the user's own.
        """
        with contextlib.suppress(BadInput):
            if self._files.policy().max_passes >= passes:
                return 0
        return passes


class _TakenTasksAccepted(_LoopGoal):
    """The goal of a run by hand: every Task that it took is accepted."""

    async def pursue(
        self, scheduler: Scheduler, backlog: RunBacklog, agents: AgentRunner, workspace: Workspace
    ) -> Ending:
        return await scheduler.prove_taken()


@attrs.frozen(kw_only=True)
class _DocsFulfilled(_LoopGoal):
    """The goal of a plan: a closing analysis finds nothing, on files that pass every check."""

    _spec: RunSpec
    # As they were confirmed: a worker may have edited them since.
    _docs: Docs
    _clock: Clock

    async def pursue(
        self, scheduler: Scheduler, backlog: RunBacklog, agents: AgentRunner, workspace: Workspace
    ) -> Ending:
        passes = self._spec.policy.max_passes
        for _ in range(passes):
            # A gate that has never passed may yet be waiting for the work that is missing.
            if await scheduler.prove() is Ending.BLOCKED:
                return Ending.BLOCKED
            if not await self._add_missing_work(backlog, agents, workspace):
                break
        else:
            if passes:
                return Ending.PASSES_SPENT
        return await scheduler.prove()

    async def _add_missing_work(
        self, backlog: RunBacklog, agents: AgentRunner, workspace: Workspace
    ) -> bool:
        """Run a closing analysis, add what it finds, and return whether it found anything."""
        analysis, tasks = await analyse(
            agents,
            workspace.tree,
            workspace.volatile,
            self._docs,
            self._spec,
            backlog.tasks,
            None,
            self._clock.now(),
        )
        await backlog.refresh()
        merged = backlog.tasks.merged(tasks, drop=False)
        found = [merged[t.id] for t in tasks if merged[t.id].status is not TaskStatus.DONE]
        self._view.add(found)
        await backlog.update(merged.put(*with_default_checks(found, self._files.default_checks())))
        if not found and analysis.remaining:
            # It names only Tasks that are done, and says that they leave work undone. One that is
            # only claimed has no acceptance to take back, and is verified next.
            for task in tasks:
                if (delivery := backlog.deliveries.get(task.id)) and delivery.accepted:
                    cause = f"The closing analysis found missing: {'; '.join(analysis.remaining)}"
                    await backlog.reopen(task.id, cause)
        return bool(found or analysis.remaining)
