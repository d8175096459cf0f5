"""From docs and a request to the plan that a person is asked to confirm."""

import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import datetime

import attrs

from linx._util.ids import new_id
from linx._util.timestamps import file_stamp
from linx.domain.delivery.backlog import Backlog
from linx.domain.delivery.briefs import BriefContext
from linx.domain.delivery.claims import (
    UNDONE,
    all_proven,
    corrected,
    reset_for_retry,
    with_default_checks,
)
from linx.domain.delivery.events import Phase
from linx.domain.delivery.issue import Issue, IssueStatus, new_scope
from linx.domain.delivery.policy import KeptOptions, Project, RunOptions
from linx.domain.delivery.spending import AgentCall, charged
from linx.domain.delivery.tree import Head
from linx.domain.delivery.work import RunSpec, StepContext
from linx.domain.errors import BadInput, LinxError
from linx.domain.loop.discovery import Docs
from linx.domain.loop.plan import Analysis, Plan, PlanSource, SavedPlan
from linx.domain.loop.pull_request import PullRequestPlan
from linx.ports.loop_files import LoopFiles
from linx.ports.tree import Branch, WorkingTree
from linx.protocols.analysis import analysis_brief, read_analysis
from linx.services.delivery.agent_runner import AgentRunner, NoAnswer
from linx.services.delivery.driver import (
    RunServices,
    agent_runner,
    resolve_sandbox_option,
    resolve_worktrees_option,
)
from linx.services.delivery.run import RunContext
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.volatile import VolatileFiles
from linx.services.delivery.worktrees import unfit_for_branch
from linx.services.loop.scopes import LoopScopes, saved_for, settings_for
from linx.services.loop.set_aside import ActivityLog, runs_to_set_aside
from linx.services.loop.views import StatusWriter, as_written, with_statuses


def run_spec(
    repo: str,
    repo_id: str,
    files: LoopFiles,
    engine: str,
    options: RunOptions,
    request: str = "",
    docs: Sequence[str] | None = None,
    *,
    users_folder: str = "",
) -> RunSpec:
    """Return the terms of a run, from the repo's files and the options.

    Without `docs`, they are those of `project.json`.
    """
    project = files.project()
    paths = (*(project.required_docs if docs is None else docs), *options.required_docs)
    return RunSpec(
        repo_id=repo_id,
        workspace=repo,
        engine=engine,
        scope=repo_id,
        policy=options.applied_to(files.policy()),
        options=options,
        worktree=options.worktree or project.worktree,
        gate=project.gate.adding(options.gate + files.default_checks()),
        background=BriefContext(
            request=request,
            docs=tuple(dict.fromkeys(paths)),
            constraints=tuple(dict.fromkeys(project.constraints + options.constraints)),
            language=options.language,
        ),
        own_folder=files.folder,
        project=users_folder,
    )


@attrs.frozen(kw_only=True)
class _PreviousRuns:
    """The repo's earlier runs of a plan's docs paths, on its branch.

    `same` had the docs as they are now. `rewritten` is unfinished, and had other content there.
    """

    same: Issue | None = None
    rewritten: Issue | None = None


@attrs.define(kw_only=True)
class Planner:
    """Makes the plan for a repo: resumed, saved earlier, or from a new analysis.

    For a repo that does not exist yet, `folder` and `files` are those of a draft.
    """

    services: RunServices
    run_context: RunContext
    spec: RunSpec
    folder: str
    files: LoopFiles
    docs: Docs
    credential: str
    # Says who would pay for an engine and its model.
    payer: Callable[[str, str | None], Awaitable[str]]
    scopes: LoopScopes
    activity: ActivityLog
    head: Head
    pull_request: PullRequestPlan | None = None

    async def plan(self, fresh: bool) -> Plan:
        """Return the plan to confirm. With `fresh`, analyse even if an earlier one would do."""
        earlier = await self._earlier_runs(reopen=not fresh)
        await self._settle_sandbox(earlier.same or earlier.rewritten)
        self._keep_options(earlier.same)
        if not fresh and (issue := self._resumed(earlier)):
            await self._check_engines(issue.scope)
            return await self._plan(PlanSource.RESUMED, issue.scope, issue)
        tree = await self.services.trees.open(self.folder)
        if not fresh and await self._saved_plan_holds(tree):
            await self._check_engines(self.scopes.current.scope)
            return await self._plan(PlanSource.SAVED, self.scopes.current.scope)
        await self._analyse_and_save(earlier, tree)
        return await self._plan(PlanSource.ANALYSIS, self.scopes.current.scope)

    async def load_confirmed(self, digest: str) -> Plan:
        """Return the plan that was confirmed elsewhere, however the files have changed since."""
        candidates: list[tuple[PlanSource, str, Issue | None]] = [
            (PlanSource.SAVED, self.scopes.current.scope, None)
        ]
        if issue := self._resumed(await self._earlier_runs(reopen=True)):
            candidates.append((PlanSource.RESUMED, issue.scope, issue))
        await self._settle_sandbox(issue)
        for candidate in candidates:
            if (plan := await self._plan(*candidate)).digest == digest:
                return plan
        raise BadInput(
            "The docs, Tasks or settings changed after the sheet was shown, so nothing was run. "
            "Run the command again."
        )

    async def _settle_sandbox(self, earlier: Issue | None) -> None:
        """Settle whether the analysis and the run are confined, and find out now if they can be."""
        self.spec = resolve_sandbox_option(self.services, self.run_context, self.spec, earlier)
        if self.spec.options.sandbox:
            # A draft and a branch's folder are in the linx home, which the sandbox hides.
            is_hidden = self.folder != self.spec.workspace or self.spec.project
            await self.services.sandbox.require(None if is_hidden else self.folder)

    def _keep_options(self, earlier: Issue | None) -> None:
        """Keep an unfinished run's other engines and budgets, unless they are named anew."""
        kept = earlier.kept_options if earlier and earlier.unfinished else KeptOptions()
        if kept.fallback_engine == self.spec.engine:
            kept = attrs.evolve(kept, fallback_engine=None)
        if earlier and earlier.backend != self.spec.engine and not kept.review_engine:
            kept = attrs.evolve(kept, review_model=None)
        self.spec = attrs.evolve(self.spec, options=self.spec.options.keeping(kept))

    async def _check_engines(self, scope: str) -> None:
        async with self._agents(attrs.evolve(self.spec, scope=scope)) as (agents, _, folder):
            await agents.check_engines(folder)

    async def _plan(self, source: PlanSource, scope: str, issue: Issue | None = None) -> Plan:
        """Return the plan for a scope's Tasks. `issue` is the one that it resumes."""
        store, trees = self.scopes.current.in_scope(scope), self.services.trees
        earlier, saved = await store.confirmed_backlog(), self._saved_for(scope)
        analysis = saved.analysis if saved else Analysis()
        spec, gate = await settings_for(
            self.spec, store, self.files, unread=self._unread, resumed=issue
        )
        # Repeating a command unseen must not confirm what an agent did to its own terms.
        bound, policy = Backlog(), spec.policy
        if issue and self._unread:
            bound = earlier.disputed
            policy = attrs.evolve(policy, max_passes=max(policy.max_passes, issue.held_passes))
        written = with_default_checks(
            await self.scopes.backlog_of(scope), self.files.default_checks()
        )
        backlog = corrected(written, bound, earlier.deliveries)
        weakened = earlier.held(backlog)
        if pull := self.pull_request:
            backlog = with_default_checks(
                pull.feedback.applied_to(backlog), self.files.default_checks()
            )
        engine, model = spec.agent_for(None)
        began = Head(branch=issue.branch, commit=issue.start_commit) if issue else Head()
        head = began if began.branch or began.commit else self.head
        own, *others = spec.engines
        repository = await trees.repository(self.folder) if self.folder == spec.workspace else None
        branch = repository.as_branch if repository else None
        plan = Plan(
            repo=spec.workspace,
            project=spec.project,
            doc_paths=spec.background.docs,
            docs=self.docs,
            request=issue.description if issue else spec.background.request,
            engine=engine,
            model=model,
            credential=self.credential,
            source=source,
            analysis=analysis,
            backlog=Backlog(reset_for_retry(t, earlier.deliveries.get(t.id)) for t in backlog),
            constraints=tuple(dict.fromkeys(spec.background.constraints + analysis.constraints)),
            policy=policy,
            options=spec.options,
            worktree=spec.worktree,
            gate=gate.gate.or_proposed(analysis.gate),
            weakened=weakened,
            new_project=self.folder != spec.workspace,
            protected=bool(repository),
            issue_id=issue.id if issue else None,
            scope=scope,
            branch=head.branch,
            start_commit=head.commit,
            gate_options=gate.options,
            gate_held=gate.held,
            gate_removed=gate.removed,
            set_aside=await runs_to_set_aside(store),
            docs_edited=issue is not None and issue.docs_digest not in ("", self.docs.digest),
            repeated=saved.repeated if saved and not issue else (),
            reviewer=None if spec.reviewer_for(None) == own else spec.reviewer_for(None),
            fallback=spec.fallback,
            pull_request=pull,
            commits_left_out=await branch.commits_left_out() if branch else 0,
            payers={each.name: await self.payer(each.name, each.model) for each in others},
            spent=charged(await self.services.store.recent(AgentCall, budget_id=scope)),
        )
        spec = resolve_worktrees_option(self.services, spec, len(plan.to_prove))
        wait, chosen = self.services.alerts.remote_answer_timeout(), spec.options.approval_timeout
        wait = chosen if wait and chosen is not None else wait
        plan = attrs.evolve(plan, options=spec.options, remote_answer_timeout=wait)
        return await self._with_worktrees(plan) if plan.protected and spec.wants_worktrees else plan

    async def _with_worktrees(self, plan: Plan) -> Plan:
        """Add how worktrees are set up, or why they cannot be used. No command runs for that."""
        commands = [*(c for task in plan.to_prove for c in task.checks), *plan.gate.commands]
        installed = self.services.installed(plan.repo, bool(plan.options.sandbox))
        survey = await installed.survey(plan.worktree, commands)
        if survey.problem and plan.project:
            raise unfit_for_branch(survey.problem)
        return attrs.evolve(plan, worktree=survey.setup, worktree_problem=survey.problem)

    @property
    def _unread(self) -> bool:
        return self.spec.options.unread

    def _saved_for(self, scope: str) -> SavedPlan | None:
        return saved_for(self.files, scope, self.spec.repo_id)

    async def _earlier_runs(self, *, reopen: bool) -> _PreviousRuns:
        """Return this branch's earlier runs of the same docs.

        With `reopen`, a finished one goes on for the sake of its pull request.
        """
        if self.folder != self.spec.workspace:
            return _PreviousRuns()
        paths = set(self.spec.background.docs)
        runs = [issue for issue in await self.scopes.runs_on(self.head) if set(issue.docs) == paths]
        same = next(filter(self._had_these_docs, runs), None)
        rewritten = runs[0] if runs and runs[0].unfinished and same is None else None
        if (
            reopen
            and same
            and self.pull_request
            and self.pull_request.begun
            and self._asks_the_same(same)
        ):
            same = same.reopened()
        return _PreviousRuns(same=same, rewritten=rewritten)

    def _had_these_docs(self, issue: Issue) -> bool:
        """Return whether the docs are those of a run, but for edits made while it was going.

        Such an edit may be an agent's, and must not let the same command drop the run's Tasks.
        """
        if self.docs.digest == issue.docs_digest:
            return True
        if not issue.unfinished:
            return False
        if issue.docs_left or not issue.docs_digest:
            return issue.docs_left in ("", self.docs.digest)
        if issue.status is IssueStatus.BLOCKED or UNDONE in issue.labels:
            return False
        return not self.activity.written_after(issue.id, (doc.path for doc in self.docs.files))

    def _resumed(self, earlier: _PreviousRuns) -> Issue | None:
        """Return the unfinished Issue to resume, or None if there is none or the request is new."""
        issue = earlier.same
        return issue if issue and issue.unfinished and self._asks_the_same(issue) else None

    def _asks_the_same(self, issue: Issue) -> bool:
        return self.spec.background.request in ("", issue.description)

    async def _saved_plan_holds(self, tree: WorkingTree) -> bool:
        store = self.scopes.current
        if (saved := self._saved_for(store.scope)) is None:
            return False
        if saved.analysis.remaining and not self.files.backlog():
            return False
        # Work that was added after a run had finished is for a new one.
        issue, records = await store.latest_issue(), await store.confirmed_backlog()
        if issue and not (
            issue.unfinished or all_proven(records.effective_tasks(as_written(self.files)))
        ):
            return False
        return saved.fingerprint == await self._fingerprint(tree)

    async def _fingerprint(self, tree: WorkingTree) -> str:
        """Return a digest of all that an analysis depends on. Confirming its plan changes that."""
        asked, issue = self.spec.background, await self.scopes.current.latest_issue()
        place = (self.head.branch, issue and issue.id, await tree.snapshot())
        facts = (self.docs.digest, asked.request, asked.constraints, place)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    async def _scope_for_analysis(self, earlier: _PreviousRuns) -> str:
        """Return the scope of the run that a new plan takes over from, or else an unused one."""
        if earlier.same and earlier.same.unfinished:
            return earlier.same.scope
        store = self.scopes.current
        if await store.latest_issue() is None:
            # Only plans and manual runs have used it. What those did for other docs is history.
            saved = self._saved_for(store.scope)
            other_docs = saved is not None and saved.docs_digest != self.docs.digest
            if not (other_docs and await store.deliveries()):
                return store.scope
        return new_scope(self.spec.repo_id, new_id())

    async def _analyse_and_save(self, earlier: _PreviousRuns, tree: WorkingTree) -> None:
        files, spec, scopes = self.files, self.spec, self.scopes
        store = scopes.current.in_scope(await self._scope_for_analysis(earlier))
        deliveries = await store.latest_deliveries()
        known = corrected(
            with_default_checks(
                await scopes.backlog_of(store.scope, replacing=earlier.rewritten),
                files.default_checks(),
            ),
            Backlog(),
            deliveries,
        )
        # The run whose work the analysis is told of, and may name again without its being redone.
        same = earlier.same
        repeats = same if same and not same.unfinished and self._asks_the_same(same) else None
        before = repeats or earlier.rewritten
        told = (
            (await store.in_scope(before.scope).confirmed_backlog()).recorded
            if before
            else Backlog()
        )
        status = StatusWriter(files, spec.engine, self.services.clock, known.summary)
        self.run_context.run.subscribe(status.on_event)
        with status.analysing(self.services.secrets):
            analysis, tasks = await self._analyse(store, tree, told.put(*known))
            done = await scopes.done_before(before, tasks, tree) if before else set()
            tasks = Backlog(task for task in tasks if task.id not in done)
            # A backlog that was started afresh may use the ids of an earlier one.
            anew = (each for id, each in deliveries.items() if id in tasks and id not in known)
            await store.cancel(anew, self.services.clock.now())
            written = await scopes.backlog_of(store.scope, replacing=earlier.rewritten)
            merged = with_statuses(written, known).merged(tasks)
            if repeats and not merged and all_proven(told):
                # Nothing is left, so the finished run stays the one that is shown.
                store, merged = store.in_scope(repeats.scope), told
            await scopes.switch_scope(store.scope, merged, project=analysis.project)
            status.set_summary(merged.summary)
        files.save_plan(
            SavedPlan(
                fingerprint=await self._fingerprint(tree),
                docs_digest=self.docs.digest,
                scope=store.scope,
                analysis=analysis,
                repeated=tuple(sorted(done)),
            )
        )
        files.update_project(requiredDocs=list(spec.background.docs))

    async def _analyse(
        self, store: TaskStore, tree: WorkingTree, known: Backlog
    ) -> tuple[Analysis, Backlog]:
        services, files = self.services, self.files
        spec, _ = await settings_for(self.spec, store, files, unread=self._unread)
        repository = await services.trees.repository(self.folder)
        volatile = VolatileFiles(repository, services.clock)
        async with self._agents(spec) as (agents, spec, folder):
            await agents.check_engines(folder)
            try:
                return await analyse(
                    agents,
                    tree,
                    volatile,
                    self.docs,
                    spec,
                    known,
                    files.project(),
                    services.clock.now(),
                    folder=folder,
                    branch=repository.as_branch if repository else None,
                )
            except NoAnswer as error:
                # The fallback may have written it.
                author = agents.calls[-1].engine.name
                raise LinxError(
                    f"The analysis by {author} cannot be used: {error}.\n"
                    "The backlog is as it was. Run the command again, or try another engine."
                ) from error

    @contextlib.asynccontextmanager
    async def _agents(self, spec: RunSpec) -> AsyncIterator[tuple[AgentRunner, RunSpec, str]]:
        """Yield what calls the engines before the run, with its terms and its folder."""
        services, folder = self.services, self.folder
        async with contextlib.AsyncExitStack() as stack:
            if spec.options.sandbox and folder != spec.workspace:
                # A draft is in linx's own folders, which the sandbox hides. It is empty anyway.
                folder = stack.enter_context(services.sandbox.empty_folder())
                spec = attrs.evolve(spec, workspace=folder)
            spec = spec.with_visible_docs(self.docs.outside)
            agents = await agent_runner(services, self.run_context, spec, log=self.files.log)
            stack.push_async_callback(agents.close)
            yield agents, spec, folder


async def analyse(
    agents: AgentRunner,
    tree: WorkingTree,
    volatile: VolatileFiles,
    docs: Docs,
    spec: RunSpec,
    backlog: Backlog,
    project: Project | None,
    now: datetime,
    *,
    folder: str | None = None,
    branch: Branch | None = None,
) -> tuple[Analysis, Backlog]:
    """Ask the engine what is left to build, and return its answer and its Tasks.

    Without a `project` to size them by, it is the closing analysis. An answer that is void is
    asked for once more, and then is NoAnswer.
    """
    phase = Phase.ANALYSIS if project else Phase.FINAL
    brief = analysis_brief(docs, spec.background, backlog, project, spec.gate)
    log = f"{file_stamp(now)}-analysis"
    for _ in range(2):
        step = agents.announce(StepContext(phase=phase, folder=folder or tree.path, log=log))
        before = await (branch.sync_to_tip() if branch else tree.snapshot())
        answer = await agents.ask(step, brief, read_analysis)
        if not (changed := await agents.changed_files(step, tree, before, volatile)):
            return answer
    raise NoAnswer(f"files changed while it ran: {changed}")
