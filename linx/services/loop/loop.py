"""The backlog loop, as `client.loop` offers it."""

from collections.abc import Callable, Coroutine, Sequence
from functools import cached_property, partial
from os import PathLike, fspath
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from linx.domain.config import ApprovalsConfig
from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.briefs import joined, steering, work_brief
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.policy import KeptOptions, RunOptions, require_above_zero
from linx.domain.delivery.result import Preview, RunResult, Status
from linx.domain.delivery.run_view import LoggedEvent, RunRecord
from linx.domain.delivery.tree import Head
from linx.domain.errors import BadInput
from linx.domain.loop.handover import RunTerms
from linx.domain.loop.plan import Plan
from linx.domain.loop.pull_request import PullRequestPlan
from linx.ports.backups import Backup, Backups
from linx.ports.folders import Folders
from linx.ports.hosts import HostPlugins
from linx.ports.loop_files import LoopFiles, LoopFolders
from linx.services.delivery.driver import RunServices
from linx.services.delivery.run import Run, RunContext
from linx.services.loop.branches import LoopBranches, require_users_folder
from linx.services.loop.issue_docs import IssueDocs
from linx.services.loop.planning import Planner, run_spec
from linx.services.loop.repos import Folder, LoopRepos
from linx.services.loop.runner import LoopRunner
from linx.services.loop.scopes import LoopScopes
from linx.services.loop.set_aside import ActivityLog
from linx.services.setup.discovery import Discovery
from linx.services.setup.docs import docs_and_illustrations
from linx.services.setup.doctor import LoopDoctor
from linx.services.setup.engines import Engines

if TYPE_CHECKING:
    from linx.ports.mirror import RemoteRuns
    from linx.services.loop.detached import Detached
    from linx.services.loop.pull_request_setup import PullRequests
    from linx.services.loop.results import Results
    from linx.services.loop.steering import LoopSteering

T = TypeVar("T")

_DEFAULT_OPTIONS = RunOptions()


@attrs.frozen(kw_only=True)
class LoopSetup:
    """The services that a front-end needs before and around a run."""

    folders: LoopFolders
    discovery: Discovery
    engines: Engines
    backups: Backups
    hosts: HostPlugins
    doctor: LoopDoctor
    issue_docs: IssueDocs
    # The rules of config.toml, which every run obeys beside its own.
    rules: Callable[[], ApprovalsConfig]


class Loop:
    """Plans a repo's remaining work from its docs, and runs it until it is accepted or blocked."""

    def __init__(
        self,
        services: RunServices,
        setup: LoopSetup,
        *,
        user_files: Folders,
        results: Callable[["Loop"], "Results"],
        detached: Callable[["Loop"], "Detached"],
        pull_requests: Callable[["Loop"], "PullRequests"],
        remote_runs: Callable[[], "RemoteRuns"],
    ) -> None:
        self.services, self.setup = services, setup
        self.repos = LoopRepos(services, setup.folders, remote_runs)
        self.branches = LoopBranches(self.repos, services, user_files)
        self._runs, self._folders = services.runs, setup.folders
        self._user_files = user_files
        self._results, self._detached = results, detached
        self._pull_requests = partial(pull_requests, self)
        self._started: list[Run[Any]] = []

    @cached_property
    def results(self) -> "Results":
        """Undo, redo and the report."""
        return self._results(self)

    @cached_property
    def detached(self) -> "Detached":
        """Runs that outlive their terminal, and following a run from another process."""
        return self._detached(self)

    @cached_property
    def steering(self) -> "LoopSteering":
        """Steer, retry, skip and undo, during a run and between runs."""
        from linx.services.loop.steering import LoopSteering

        return LoopSteering(
            self.repos, self.results, self.detached, self.services, self._user_files
        )

    def plan(
        self,
        repo: Folder,
        docs: Folder | Sequence[Folder],
        *,
        engine: str,
        request: str = "",
        options: RunOptions = _DEFAULT_OPTIONS,
        fresh: bool = False,
        shown: str | None = None,
    ) -> Run[Plan]:
        """Work out what is left. This writes only `.helloloop/`, and never creates the repo.

        An unfinished run is resumed, and a saved plan is reused while the docs, the request and
        the files are unchanged. `fresh` analyses in any case. Docs may be relative to the repo.
        With `shown`, the digest of an earlier Plan, it gives that plan again or raises BadInput.

        With `options.branch` it writes nothing in the repo, and `Plan.repo` is the branch's folder.
        With `options.pull_request` a finished run is resumed too, with a Task for each new comment.
        """
        given = self.repos.resolve(repo)
        named = [docs] if isinstance(docs, str | PathLike) else docs
        paths = [fspath(path).removeprefix(f"{given}/") for path in named]

        async def work(run_context: RunContext) -> Plan:
            pull, asked = None, options
            if options.pull_request:
                pull = await run_context.until_halted(
                    self._prepare_pull(given, paths, request, options)
                )
                asked = attrs.evolve(options, branch=pull.branch)
            place = await self.branches.prepare_location(given, paths, asked, as_it_is=bool(shown))
            root = await self.repos.locate(place.root)
            await self.repos.require_not_on_cluster(root)
            folder = root if self.files(root).repo_exists else self._folders.draft(root)
            files = self._folders.of(folder)
            usable = await self._options_for_engine(engine, folder, place.options)
            spec = run_spec(
                root,
                self._folders.repo_id(root),
                files,
                engine,
                usable,
                self.services.secrets.mask(request),
                place.docs,
                users_folder=place.project,
            )
            read = self.setup.discovery.read_docs(root, spec.background.docs)
            await self.setup.issue_docs.guard_tokens(spec.background.docs)
            credential = await self.setup.engines.payer(*spec.agent_for(None))
            with self._runs.store.lock(folder):
                files.init()
                if folder != root:
                    # A project that was once at this path says nothing about the new one.
                    await self.forget(root)
                planner = Planner(
                    services=self.services,
                    run_context=run_context,
                    spec=spec,
                    folder=folder,
                    files=files,
                    docs=read,
                    credential=credential,
                    payer=self.setup.engines.payer,
                    scopes=LoopScopes(
                        await self.repos.task_store(root), files, self.services.clock
                    ),
                    activity=ActivityLog(root, files, self._user_files),
                    head=await self._head(root),
                    pull_request=pull,
                )
                planning = planner.load_confirmed(shown) if shown else planner.plan(fresh)
                return await run_context.until_halted(planning)

        return self._start(work)

    def run(self, plan: Plan) -> Run[RunResult]:
        """Confirm a plan and run it. The result is `ok` only if every Task is accepted."""

        async def work(run_context: RunContext) -> RunResult:
            files = self.files(plan.repo)
            await self.setup.issue_docs.guard_tokens(plan.doc_paths)
            await self.repos.require_not_on_cluster(plan.repo)
            async with self._runs.register(plan.repo, run_context):
                files.init()
                terms = RunTerms.of(
                    plan, files.repo_id, run_context.run.id, self.services.clock.now()
                )
                await self.services.store.put(terms)
                if plan.new_project:
                    self._copy_draft(plan, files)
                return await (await self._runner(plan.repo, run_context, files)).run_plan(plan)

        return self._start(work)

    def run_tasks(
        self,
        repo: Folder,
        *,
        engine: str,
        options: RunOptions = _DEFAULT_OPTIONS,
        max_tasks: int | None = None,
        task_id: str | None = None,
        allow_high_risk: bool = False,
    ) -> Run[RunResult]:
        """Run ready Tasks of the backlog as it is written, with no analysis before or after.

        The result is `ok` if every Task that was taken was accepted.
        """

        async def work(run_context: RunContext) -> RunResult:
            if options.pull_request:
                raise BadInput("A pull request needs a confirmed plan. Use `plan` and `run`.")
            place = await self.branches.prepare_location(self.repos.resolve(repo), None, options)
            root = await self.repos.locate(place.root)
            await self.repos.require_not_on_cluster(root)
            files = self.repos.existing_files(root)
            require_above_zero("max_tasks", max_tasks)
            usable = await self._options_for_engine(engine, root, place.options)
            spec = run_spec(
                root,
                files.repo_id,
                files,
                engine,
                usable.keeping(KeptOptions()),
                users_folder=place.project,
            )
            if spec.background.docs:
                # A worker is only told their paths, so nothing else would find one missing.
                self.setup.discovery.read_docs(root, spec.background.docs)
                await self.setup.issue_docs.guard_tokens(spec.background.docs)
            most = max_tasks or spec.policy.max_loop_tasks
            selection = Selection(
                task_id=task_id, max_tasks=most, risky=allow_high_risk, claims=False
            )
            async with self._runs.register(root, run_context):
                files.init()
                runner = await self._runner(root, run_context, files)
                return await runner.run_selected(spec, selection, await self._head(root))

        return self._start(work)

    async def status(self, repo: Folder) -> Status:
        """Return how the repo's loop stands. This works during a run, from any process."""
        status = await self.repos.status(repo)
        seen = status.pull_request
        # A live run keeps its own watch. After it, people merge and close without telling linx.
        if seen is None or seen.state == "merged" or status.holder:
            return status
        now = await self._pull_requests().current(status.project or status.repo, seen)
        return attrs.evolve(status, pull_request=now)

    async def runs(self, repo: Folder) -> list[RunRecord]:
        """Return the repo's runs of Tasks, the loop's and Symphony's, oldest first."""
        return self._runs.store.runs(await self.repos.locate(repo))

    async def events(
        self, repo: Folder, run_id: str | None = None, *, after: int = 0
    ) -> list[LoggedEvent]:
        """Return the stored events of a run, by default the latest, or raise NotFound.

        The run may be under way, in any process. `after` is the number of the last event to skip.
        """
        logged = self._runs.events(await self.repos.locate(repo), run_id)
        return [entry for entry in logged if entry.number > after]

    async def next(
        self,
        repo: Folder,
        *,
        task_id: str | None = None,
        allow_high_risk: bool = False,
        options: RunOptions = _DEFAULT_OPTIONS,
    ) -> Preview:
        """Return the Task that `run_tasks` would take first, and its brief. Nothing is changed."""
        root = await self.repos.locate(repo)
        selection = Selection(task_id=task_id, risky=allow_high_risk, claims=False)
        backlog = selection.applied_to(await self.backlog(root))
        task = next(iter(selection.candidates(backlog)), None)
        files = self.files(root)
        background = run_spec(root, files.repo_id, files, "", options).background
        said = await self.steering.steers_for(root, task) if task else ()
        return Preview(
            task=task,
            brief=joined(work_brief(task, background), steering(said)) if task else "",
            obstacles=() if task else selection.obstacles(backlog),
            summary=backlog.summary,
        )

    async def recall_docs(self, repo: Folder) -> None:
        """Have `project.json` name the docs of the branch's unfinished run, if it has lost them.

        A command that names no docs then goes on with that run.
        """
        root = await self.repos.locate(repo)
        scopes = LoopScopes(
            await self.repos.task_store(root), self.files(root), self.services.clock
        )
        docs = await scopes.docs_to_recall(await self._head(root))
        if docs and all(self.setup.discovery.exists(root, path) for path in docs):
            self.files(root).update_project(requiredDocs=list(docs))

    def init(self, repo: Folder) -> list[str]:
        """Add the files that `.helloloop/` lacks, and return their names."""
        return self.files(repo).init()

    def files(self, repo: Folder) -> LoopFiles:
        """Return the repo's `.helloloop/` folder."""
        return self.repos.files(repo)

    def keep_files_in(self, folder: Folder, repo: Folder | None = None) -> None:
        """Use another folder than `.helloloop/` for one repo. A relative one is in the repo.

        Without `repo`, it is the repo that the next call names.
        """
        self.repos.keep_next_files_in(folder)
        if repo is not None:
            self.repos.resolve(repo)

    async def backlog(self, repo: Folder) -> Backlog:
        """Return the latest run's Tasks, held to what was confirmed. Unproven is `claimed`."""
        return await self.repos.backlog(repo)

    async def issues(self, repo: Folder) -> list[Issue]:
        """Return the repo's Issues, one for each confirmed plan, oldest first."""
        return await (await self.repos.task_store(await self.repos.locate(repo))).across_scopes(
            Issue
        )

    async def deliveries(self, repo: Folder) -> list[Delivery]:
        """Return the Deliveries of the repo's Tasks, with their evidence, oldest first."""
        return await (await self.repos.task_store(await self.repos.locate(repo))).across_scopes(
            Delivery
        )

    async def rebuild(self, repo: str, docs: Sequence[str]) -> Backup:
        """Start a project anew: back up all but the docs, git's files and the loop's settings."""
        root = self._folders.resolve(repo)
        require_users_folder(self.services, root)
        await self.repos.require_not_on_cluster(root)
        kept = docs_and_illustrations(self._user_files, PurePath(root), docs)
        with self._runs.store.lock(root):
            await self.forget(root)
            return self.setup.backups.set_aside(root, kept, self._folders.of(root).folder)

    async def restore(self, repo: str) -> Backup | None:
        """Take a rebuild back. Return the new backup of what that replaced."""
        root = self._folders.resolve(repo)
        await self.repos.require_not_on_cluster(root)
        with self._runs.store.lock(root):
            replaced = self.setup.backups.restore(root)
            await self.forget(root)
        return replaced

    async def forget(self, repo: Folder) -> None:
        """Close the repo's unfinished Issues and void its proof, as a rebuild requires."""
        store, now = (
            await self.repos.task_store(await self.repos.locate(repo)),
            self.services.clock.now(),
        )
        issues = await store.across_scopes(Issue)
        await store.close_issues([issue for issue in issues if issue.unfinished], now)
        await store.cancel(await store.across_scopes(Delivery), now)

    async def close(self) -> None:
        """Stop the runs that are still going. The client does this as it closes."""
        for run in self._started:
            await run.close()

    def _start(self, work: Callable[[RunContext], Coroutine[Any, Any, T]]) -> Run[T]:
        services = self.services
        run = Run(work, services.approvals, services.clock, services.secrets, services.run_id)
        self._started = [*(earlier for earlier in self._started if not earlier.done), run]
        return run

    async def _options_for_engine(self, engine: str, repo: str, options: RunOptions) -> RunOptions:
        """Return the options with the engine's executable. Raise if a named one is missing."""
        engines = self.setup.engines
        await engines.require(engine, repo, options.model)
        reviewer, fallback = (
            name and name.strip().lower()
            for name in (options.review_engine, options.fallback_engine)
        )
        if fallback == engine.lower():
            raise BadInput(f"{engine} cannot be its own fallback. Name another engine.")
        if reviewer or options.review_model:
            own_model = options.model if reviewer == engine else None
            await engines.require(reviewer or engine, repo, options.review_model or own_model)
        if fallback:
            await engines.require(fallback, repo)
        return attrs.evolve(
            options,
            review_engine=reviewer,
            fallback_engine=fallback,
            executable=options.executable or engines.executable(engine),
            # A detached run has these on its command line. By now the engines' keys are known.
            constraints=self.services.secrets.mask_all(options.constraints),
        )

    async def _prepare_pull(
        self, root: str, docs: Sequence[str], request: str, options: RunOptions
    ) -> PullRequestPlan:
        """Return where a run will push. `root` is the user's folder, or a branch's."""
        known = await self.repos.branch_at(root)
        project = known.project if known else root
        branch = known.name if known and options.branch is None else options.branch
        if branch is not None:
            self.branches.folder(project, branch)  # That refuses what is no name for a branch.
        # The request becomes a branch's name.
        await self.services.sessions.learn_keys()
        return await self._pull_requests().prepare(
            project,
            await self._head(project),
            branch=branch,
            issue=self.setup.issue_docs.source_issue(docs),
            request=self.services.secrets.mask(request),
            docs=docs,
        )

    async def _head(self, root: str) -> Head:
        exists = self._folders.is_folder(root)
        repository = await self.services.trees.repository(root) if exists else None
        return await repository.head() if repository else Head()

    async def _runner(self, root: str, run_context: RunContext, files: LoopFiles) -> LoopRunner:
        return LoopRunner(
            services=self.services,
            run_context=run_context,
            files=files,
            scopes=LoopScopes(await self.repos.task_store(root), files, self.services.clock),
            activity=ActivityLog(root, files, self._user_files),
            read_docs=partial(self.setup.discovery.read_docs, root),
            pull_requests=self._pull_requests,
        )

    def _copy_draft(self, plan: Plan, files: LoopFiles) -> None:
        """Copy the Tasks, docs paths and saved plan of a new project's draft into the project."""
        draft = self._folders.of(self._folders.draft(plan.repo))
        files.write_tasks(
            lambda written: written.put(*draft.backlog()), project=plan.analysis.project
        )
        files.update_project(requiredDocs=list(plan.doc_paths))
        if saved := draft.saved_plan():
            files.save_plan(saved)
