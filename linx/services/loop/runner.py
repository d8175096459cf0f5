"""The loop's two kinds of run: a confirmed plan to its end, and a few Tasks by hand."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING

import attrs

from linx._util.ids import new_id
from linx._util.text import title_of
from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import UNDONE
from linx.domain.delivery.events import NoticeKind
from linx.domain.delivery.issue import SET_ASIDE, Issue, IssueStatus, TaskStatus
from linx.domain.delivery.policy import RunOptions
from linx.domain.delivery.result import Ending, RunResult
from linx.domain.delivery.tree import Head, short_list
from linx.domain.delivery.work import RunSpec
from linx.domain.errors import BadInput
from linx.domain.loop.discovery import Docs
from linx.domain.loop.plan import Plan
from linx.ports.loop_files import LoopFiles
from linx.services.delivery.agent_runner import AgentRunner
from linx.services.delivery.driver import (
    RunGoal,
    RunServices,
    agent_runner,
    drive_run,
    prove_all,
    resolve_sandbox_option,
)
from linx.services.delivery.run import RunContext
from linx.services.delivery.run_backlog import RunBacklog
from linx.services.delivery.scheduler import Scheduler
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.workspace import Workspace
from linx.services.loop.planning import analyse
from linx.services.loop.scopes import LoopScopes, settings_for
from linx.services.loop.set_aside import ActivityLog, RunShelver
from linx.services.loop.views import BacklogFileView, StatusWriter, as_written

if TYPE_CHECKING:
    from linx.services.loop.pull_request_setup import PullRequests

# Stands for the digest of docs that a run left unreadable.
_UNREADABLE = "unreadable"


@attrs.define(kw_only=True)
class LoopRunner:
    """Starts one run of the loop, which keeps `.helloloop/` up to date.

    The caller holds the repo's lock.
    """

    _services: RunServices
    _run_context: RunContext
    _files: LoopFiles
    _scopes: LoopScopes
    _activity: ActivityLog
    # Reads docs at paths of the repo, as they are now.
    _read_docs: Callable[[Sequence[str]], Docs]
    _pull_requests: Callable[[], "PullRequests"]

    async def run_plan(self, plan: Plan) -> RunResult:
        """Run a plan that was confirmed, as an Issue, until a closing analysis finds nothing."""
        scopes = self._scopes
        await self._make_ready_to_commit(plan.repo, plan.options)
        if plan.scope not in ("", scopes.current.scope):
            await scopes.switch_scope(plan.scope, await scopes.backlog_of(plan.scope))
            self._files.update_project(requiredDocs=list(plan.doc_paths))
        store = scopes.current
        fulfilled = await self._follow_up(plan, store)
        issue = await self._issue(plan, store)
        await store.release_gate(keep=() if issue else plan.gate.commands)
        spec = RunSpec(
            repo_id=self._files.repo_id,
            workspace=plan.repo,
            engine=plan.engine,
            scope=store.scope,
            policy=plan.policy,
            options=plan.options,
            worktree=plan.worktree,
            gate=plan.gate,
            background=BriefContext(
                request=plan.request,
                docs=plan.doc_paths,
                constraints=plan.constraints,
                language=plan.options.language,
                outside_docs=plan.docs.outside,
                docs_text=plan.docs.for_briefs(),
            ),
            issue_id=issue.id if issue else None,
            own_folder=self._files.folder,
            project=plan.project,
        )
        finisher = await self._shelve_others_and_make_finisher(spec, plan.gate_options, plan.docs)
        if plan.docs_edited:
            self._run_context.notice(NoticeKind.DOC_EDITED, short_list(plan.doc_paths))
        if issue is None:
            # The plan repeats a finished run, so all that is left to show is that the gate holds.
            finished = await store.latest_issue()
            finisher = attrs.evolve(finisher, repeated_issue_id=finished.id if finished else None)
            return await self._run(spec, plan.backlog, prove_all, finisher, Selection())
        goal: RunGoal = partial(self._run_until_complete, spec, plan.docs, finisher.view)
        async with contextlib.AsyncExitStack() as stack:
            if plan.pull_request:
                goal = prove_all if fulfilled else goal
                pull = await stack.enter_async_context(
                    self._pull_requests().running(
                        plan.pull_request, spec, self._run_context, goal, finisher.view
                    )
                )
                goal, finisher = pull.run_and_publish, attrs.evolve(finisher, publish=pull.finish)
            resumed = issue.id == plan.issue_id
            return await self._run(
                spec, plan.backlog, goal, finisher, Selection(), issue=issue, resumed=resumed
            )

    async def _follow_up(self, plan: Plan, store: TaskStore) -> bool:
        """Reopen a finished run for its pull request, and write the Tasks that comments ask for.

        Return whether the docs are known to be fulfilled, so that no closing analysis is due.
        """
        if (pull := plan.pull_request) is None:
            return False
        self._files.write_tasks(pull.feedback.applied_to)
        issue = await store.latest_issue()
        if issue is None or issue.status is not IssueStatus.RESOLVED:
            return False
        # Stored now, or the checks of its Tasks would count as history and bind nothing.
        await store.put(issue.reopened())
        return not any(task.planned for task in plan.to_prove)

    async def run_selected(self, asked: RunSpec, selection: Selection, head: Head) -> RunResult:
        """Run the selected Tasks of the written backlog, with no Issue and no analysis."""
        await self._scopes.require_branch(head)
        await self._make_ready_to_commit(asked.workspace, asked.options)
        store = self._scopes.current
        spec, gate = await settings_for(asked, store, self._files, unread=True)
        confirmed = await store.confirmed_backlog()
        begun = confirmed.deliveries.values()
        spec = resolve_sandbox_option(
            self._services, self._run_context, spec, confirmed.issue, begun
        )
        tasks = selection.applied_to(confirmed.effective_tasks(as_written(self._files)))
        if issue := confirmed.issue:
            labels = tuple(label for label in issue.labels if label != SET_ASIDE)
            await store.put(attrs.evolve(issue, disputed=None, labels=labels))
        if docs := await self._docs_named(spec):
            spec = spec.with_visible_docs(docs.outside, docs.for_briefs())
        # A run by hand has no plan to go on with, so its budget is its own.
        spec = attrs.evolve(spec, budget_id=self._run_context.run.id)
        agents = await agent_runner(self._services, self._run_context, spec)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(agents.close)
            await agents.check_engines(spec.workspace)
        finisher = await self._shelve_others_and_make_finisher(spec, gate.options, None)
        return await self._run(spec, tasks, _prove_taken, finisher, selection)

    async def _make_ready_to_commit(self, root: str, options: RunOptions) -> None:
        """Find out before any work whether commits can be made, and make the run's branch."""
        if not (options.commit and (repository := await self._services.trees.repository(root))):
            return
        await repository.try_signing()
        if branch := repository.as_branch:
            await branch.require_free()
            await branch.create()

    async def _docs_named(self, spec: RunSpec) -> Docs | None:
        """Return the docs that the user named, now or for an earlier plan.

        With no sheet to list them, a path that only a file in the repo names opens nothing.
        """
        issues = await self._scopes.current.across_scopes(Issue)
        named = {*spec.options.required_docs, *(path for issue in issues for path in issue.docs)}
        paths = [path for path in spec.background.docs if path in named]
        with contextlib.suppress(BadInput):  # The docs of an earlier plan may be gone.
            return self._read_docs(paths) if paths else None
        return None

    async def _shelve_others_and_make_finisher(
        self, spec: RunSpec, gate_options: tuple[str, ...], docs: Docs | None
    ) -> "_RunFinisher":
        """Set other unfinished runs aside, and return what looks after this one's files."""
        store, planned_from = self._scopes.current, docs
        if planned_from is None:
            with contextlib.suppress(BadInput):
                planned_from = self._read_docs(spec.background.docs)
        others = RunShelver(
            services=self._services,
            store=store,
            activity=self._activity,
            docs=[doc.path for doc in planned_from.files] if planned_from else (),
        )
        for line in await others.shelve_other_runs():
            self._run_context.notice(NoticeKind.SET_ASIDE, line)
        written_gate = () if spec.gate.proposed else spec.gate.commands
        return _RunFinisher(
            store=store,
            files=self._files,
            view=BacklogFileView(self._files, self._run_context, await store.confirmed_backlog()),
            run_context=self._run_context,
            written_gate=tuple(c for c in written_gate if c not in gate_options),
            docs=planned_from,
            read_docs=partial(self._read_docs, spec.background.docs),
        )

    async def _run(
        self,
        spec: RunSpec,
        tasks: Backlog,
        goal: RunGoal,
        finisher: "_RunFinisher",
        selection: Selection,
        *,
        issue: Issue | None = None,
        resumed: bool = False,
    ) -> RunResult:
        status = StatusWriter(self._files, spec.engine, self._services.clock, tasks.summary)
        self._run_context.run.subscribe(status.on_event)
        self._run_context.subscribe(self._activity.recorder(spec.issue_id))
        return await drive_run(
            self._services,
            self._run_context,
            spec,
            tasks=tasks,
            issue=issue,
            view=finisher.view,
            goal=goal,
            finish=finisher.finish,
            selection=selection,
            resumed=resumed,
            log=self._files.log,
        )

    async def _run_until_complete(
        self,
        spec: RunSpec,
        docs: Docs,
        view: BacklogFileView,
        scheduler: Scheduler,
        backlog: RunBacklog,
        agents: AgentRunner,
        workspace: Workspace,
    ) -> Ending:
        """Pursue a plan's goal: a closing analysis finds nothing, on files that pass every check.

        `docs` are as they were confirmed: a worker may have edited them since.
        """
        passes = spec.policy.max_passes
        for _ in range(passes):
            # A gate that has never passed may yet be waiting for the work that is missing.
            if await scheduler.prove() is Ending.BLOCKED:
                return Ending.BLOCKED
            if not await self._add_missing_work(spec, docs, view, backlog, agents, workspace):
                break
        else:
            if passes:
                return Ending.PASSES_SPENT
        return await scheduler.prove()

    async def _add_missing_work(
        self,
        spec: RunSpec,
        docs: Docs,
        view: BacklogFileView,
        backlog: RunBacklog,
        agents: AgentRunner,
        workspace: Workspace,
    ) -> bool:
        """Run a closing analysis, add what it finds, and return whether it found anything."""
        analysis, tasks = await analyse(
            agents,
            workspace.tree,
            workspace.volatile,
            docs,
            spec,
            backlog.tasks,
            None,
            self._services.clock.now(),
            branch=workspace.on_branch,
        )
        await backlog.refresh()
        merged = backlog.tasks.merged(tasks, drop=False)
        found = [merged[t.id] for t in tasks if merged[t.id].status is not TaskStatus.DONE]
        await backlog.update(merged.put(*view.add(found)))
        if not found and analysis.remaining:
            # It names only Tasks that are done, and says that they leave work undone. One that is
            # only claimed has no acceptance to take back, and is verified next.
            for delivery in backlog.accepted():
                if delivery.task_id in tasks:
                    cause = f"The closing analysis found missing: {'; '.join(analysis.remaining)}"
                    await backlog.reopen(delivery.task_id, cause)
        return bool(found or analysis.remaining)

    async def _issue(self, plan: Plan, store: TaskStore) -> Issue | None:
        """Return the Issue that the plan resumes, or a new one that takes over from the scope's.

        A plan that only repeats a finished run has none.
        """
        earlier, now = await store.latest_issue(), self._services.clock.now()
        if earlier and earlier.status is IssueStatus.RESOLVED and not plan.to_prove:
            return None
        if earlier and earlier.unfinished and earlier.id == plan.issue_id:
            labels = tuple(label for label in earlier.labels if label not in (UNDONE, SET_ASIDE))
            issue = attrs.evolve(earlier, disputed=None, labels=labels)
        else:
            if earlier and earlier.unfinished:
                await store.close_issues([earlier], now)
            issue = Issue(
                id=new_id(),
                created=now,
                title=title_of(plan.request or plan.analysis.project or PurePath(plan.repo).name),
                description=plan.request,
                workspace=plan.repo,
                labels=("loop",),
                scope=store.scope,
                docs=plan.doc_paths,
            )
        return plan.confirmed_as(issue)


@attrs.frozen(kw_only=True)
class _RunFinisher:
    """Tells and records what happened to a run's docs and to `.helloloop/` while it was going."""

    view: BacklogFileView
    _store: TaskStore
    _files: LoopFiles
    _run_context: RunContext
    # The commands of the gate that came from the repo's files.
    _written_gate: tuple[str, ...]
    # As the run began with them. A manual run may have none.
    _docs: Docs | None
    _read_docs: Callable[[], Docs]
    # The finished Issue that a run with none of its own repeats, and names in its result.
    _repeated_issue_id: str | None = None
    # Gives the run's pull request its last state.
    _publish: Callable[[RunResult], Awaitable[RunResult]] | None = None

    async def finish(self, result: RunResult, tasks: Backlog) -> RunResult:
        """Record which edits weakened the run's terms, so that they wait for a confirmation."""
        self.view.show(tasks)
        if self._publish:
            result = await self._publish(result)
        held, docs_left, taken = (
            self.view.held_now(tasks),
            self._final_docs_digest(),
            self._removed_gate_commands(),
        )
        issue = await self._store.latest_issue()
        if issue and issue.id == result.issue_id:
            issue = attrs.evolve(issue, docs_left=docs_left, held_gate=taken)
        elif issue:
            issue = attrs.evolve(issue, held_gate=tuple(dict.fromkeys(issue.held_gate + taken)))
        if issue and issue.unfinished and held is not None:
            disputed = tuple(edit.task_id for edit in held)
            passes = self._passes_to_hold(issue.held_passes)
            issue = attrs.evolve(issue, disputed=disputed, held_passes=passes)
        if issue:
            await self._store.put(issue)
        return attrs.evolve(
            result, held=self.view.held, issue_id=result.issue_id or self._repeated_issue_id
        )

    def _final_docs_digest(self) -> str:
        """Return the digest of the docs as they are now, and give notice of any that changed."""
        if self._docs is None or not self._docs.files:
            return ""
        try:
            now = self._read_docs()
        except BadInput as error:
            self._run_context.notice(NoticeKind.DOC_EDITED, str(error))
            return _UNREADABLE
        # On a cluster's worker, the other paths of outside docs are enough to change the digest.
        if now.digest != self._docs.digest and (edited := _edited(self._docs, now)):
            self._run_context.notice(NoticeKind.DOC_EDITED, short_list(edited, 20))
        return now.digest

    def _removed_gate_commands(self) -> tuple[str, ...]:
        """Return the commands of the gate that the repo's files now lack, and give notice."""
        present: tuple[str, ...] = ()
        with contextlib.suppress(BadInput):
            present = self._files.project().gate.commands + self._files.default_checks()
        if taken := tuple(c for c in self._written_gate if c not in present):
            self._run_context.notice(NoticeKind.GATE_EDITED, "; ".join(taken))
        return taken

    def _passes_to_hold(self, passes: int) -> int:
        """Return the confirmed `max_passes` if `policy.json` now has a lower one, or else 0.

        With 0 nothing is held, as a later edit of the file is then the user's own.
        """
        with contextlib.suppress(BadInput):
            if self._files.policy().max_passes >= passes:
                return 0
        return passes


async def _prove_taken(scheduler: Scheduler, *_: object) -> Ending:
    """Pursue the goal of a run by hand: every Task that it took is accepted."""
    return await scheduler.prove_taken()


def _edited(before: Docs, now: Docs) -> tuple[str, ...]:
    """Return the docs that differ. Of those too large to be kept, it may have been any."""
    changed = {doc.path for doc in set(before.files) ^ set(now.files)}
    return tuple(sorted(changed)) or now.by_path
