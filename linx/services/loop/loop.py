"""The backlog loop, as `client.loop` offers it."""

import contextlib
from collections.abc import Callable, Coroutine, Sequence
from functools import cached_property, partial
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from linx.domain.delivery.backlog import Backlog, Selection
from linx.domain.delivery.briefs import joined, steering, work_brief
from linx.domain.delivery.issue import Delivery, Issue
from linx.domain.delivery.policy import RunOptions, require_above_zero
from linx.domain.delivery.result import Preview, RunResult, Status
from linx.domain.delivery.run_view import LoggedEvent, RunRecord
from linx.domain.delivery.tree import Head, TreeError
from linx.domain.errors import BadInput
from linx.domain.loop.plan import Plan
from linx.ports.folders import Folders
from linx.ports.loop_files import LoopFiles, RunInProgress
from linx.services.delivery.driver import RunServices
from linx.services.delivery.run import Controls, Run
from linx.services.delivery.task_store import TaskStore
from linx.services.delivery.undo import finish_reversal
from linx.services.loop.backlog_view import as_written
from linx.services.loop.planning import Planner, run_spec
from linx.services.loop.runner import LoopRunner
from linx.services.loop.scopes import LoopScopes
from linx.services.loop.set_aside import Activity
from linx.services.loop.status import read_status, with_attention
from linx.services.setup.setup import LoopSetup

if TYPE_CHECKING:
    from linx.services.loop.detached import Detached
    from linx.services.loop.results import Results
    from linx.services.loop.steering import LoopSteering

T = TypeVar("T")
Folder = str | PathLike[str]

_DEFAULT_OPTIONS = RunOptions()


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
    ) -> None:
        self.services, self.setup = services, setup
        self._runs, self._folders = services.runs, setup.folders
        self._user_files = user_files
        self._results, self._detached = results, detached
        self._started: list[Run[Any]] = []
        self._folder_for_next_repo: str | None = None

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

        return LoopSteering(self, self.services, self._user_files)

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
        """
        root = self._root(repo)
        named = [docs] if isinstance(docs, str | PathLike) else docs
        paths = [fspath(path).removeprefix(f"{root}/") for path in named]

        async def work(controls: Controls) -> Plan:
            await self._locate(root)
            folder = root if self.files(root).repo_exists else self._folders.draft(root)
            files = self._folders.of(folder)
            await self.services.sessions.learn_keys()
            usable = await self._options_for_engine(engine, folder, options)
            spec = run_spec(
                root,
                self._folders.repo_id(root),
                files,
                engine,
                usable,
                self.services.secrets.mask(request),
                paths,
            )
            read = self.setup.discovery.read_docs(root, spec.background.docs)
            credential = await self.setup.engines.payer(*spec.agent_for(None))
            with self._runs.store.lock(folder):
                files.init()
                if folder != root:
                    # A project that was once at this path says nothing about the new one.
                    await self.forget(root)
                planner = Planner(
                    services=self.services,
                    controls=controls,
                    spec=spec,
                    folder=folder,
                    files=files,
                    docs=read,
                    credential=credential,
                    scopes=LoopScopes(await self._task_store(root), files, self.services.clock),
                    activity=Activity(root, files, self._user_files),
                    head=await self._head(root),
                )
                planning = planner.as_shown(shown) if shown else planner.plan(fresh)
                return await controls.until_halted(planning)

        return self._start(work)

    def run(self, plan: Plan) -> Run[RunResult]:
        """Confirm a plan and run it. The result is `ok` only if every Task is accepted."""

        async def work(controls: Controls) -> RunResult:
            files = self.files(plan.repo)
            async with self._runs.register(plan.repo, controls):
                files.init()
                if plan.new_project:
                    self._copy_draft(plan, files)
                return await (await self._runner(plan.repo, controls, files)).confirmed(plan)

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

        async def work(controls: Controls) -> RunResult:
            root = await self._locate(repo)
            files = self._existing_files(root)
            require_above_zero("max_tasks", max_tasks)
            spec = run_spec(
                root,
                files.repo_id,
                files,
                engine,
                await self._options_for_engine(engine, root, options),
            )
            if spec.background.docs:
                # A worker is only told their paths, so nothing else would find one missing.
                self.setup.discovery.read_docs(root, spec.background.docs)
            most = max_tasks or spec.policy.max_loop_tasks
            selection = Selection(task_id=task_id, most=most, risky=allow_high_risk, claims=False)
            async with self._runs.register(root, controls):
                files.init()
                runner = await self._runner(root, controls, files)
                return await runner.by_hand(spec, selection, await self._head(root))

        return self._start(work)

    async def status(self, repo: Folder) -> Status:
        """Return how the repo's loop stands. This works during a run, from any process."""
        root = await self._locate(repo)
        files, store = self._existing_files(root), await self._task_store(root)
        records, runs = await store.confirmation(), self._runs
        status = read_status(root, files, records, runs.store.holder(root), runs.current(root))
        return await with_attention(status, self.services, files, store.scope, records)

    async def runs(self, repo: Folder) -> list[RunRecord]:
        """Return the repo's runs of Tasks, the loop's and Symphony's, oldest first."""
        return self._runs.store.runs(await self._locate(repo))

    async def events(
        self, repo: Folder, run_id: str | None = None, *, after: int = 0
    ) -> list[LoggedEvent]:
        """Return the stored events of a run, by default the latest, or raise NotFound.

        The run may be under way, in any process. `after` is the number of the last event to skip.
        """
        logged = self._runs.events(await self._locate(repo), run_id)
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
        root = await self._locate(repo)
        selection = Selection(task_id=task_id, risky=allow_high_risk, claims=False)
        backlog = selection.applied_to(await self.backlog(root))
        task = next(iter(selection.candidates(backlog)), None)
        files = self.files(root)
        background = run_spec(root, files.repo_id, files, "", options).background
        said = await self.steering.said_for(root, task) if task else ()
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
        root = await self._locate(repo)
        scopes = LoopScopes(await self._task_store(root), self.files(root), self.services.clock)
        docs = await scopes.docs_to_recall(await self._head(root))
        if docs and all(self.setup.discovery.exists(root, path) for path in docs):
            self.files(root).update_project(requiredDocs=list(docs))

    def init(self, repo: Folder) -> list[str]:
        """Add the files that `.helloloop/` lacks, and return their names."""
        return self.files(repo).init()

    def files(self, repo: Folder) -> LoopFiles:
        """Return the repo's `.helloloop/` folder."""
        return self._folders.of(self._root(repo))

    def keep_files_in(self, folder: Folder, repo: Folder | None = None) -> None:
        """Use another folder than `.helloloop/` for one repo. A relative one is in the repo.

        Without `repo`, it is the repo that the next call names.
        """
        self._folder_for_next_repo = fspath(folder)
        if repo is not None:
            self._root(repo)

    async def backlog(self, repo: Folder) -> Backlog:
        """Return the latest run's Tasks, held to what was confirmed. Unproven is `claimed`."""
        root = await self._locate(repo)
        records = await (await self._task_store(root)).confirmation()
        return records.binding(as_written(self._existing_files(root)))

    async def issues(self, repo: Folder) -> list[Issue]:
        """Return the repo's Issues, one for each confirmed plan, oldest first."""
        return await (await self._task_store(await self._locate(repo))).of_all_nights(Issue)

    async def deliveries(self, repo: Folder) -> list[Delivery]:
        """Return the Deliveries of the repo's Tasks, with their evidence, oldest first."""
        return await (await self._task_store(await self._locate(repo))).of_all_nights(Delivery)

    async def forget(self, repo: Folder) -> None:
        """Close the repo's unfinished Issues and void its proof, as a rebuild requires."""
        store, now = await self._task_store(await self._locate(repo)), self.services.clock.now()
        issues = await store.of_all_nights(Issue)
        await store.close_issues([issue for issue in issues if issue.unfinished], now)
        await store.cancel(await store.of_all_nights(Delivery), now)

    async def close(self) -> None:
        """Stop the runs that are still going. The client does this as it closes."""
        for run in self._started:
            await run.close()

    def _start(self, work: Callable[[Controls], Coroutine[Any, Any, T]]) -> Run[T]:
        run = Run(work, self.services.approvals, self.services.clock)
        self._started = [*(earlier for earlier in self._started if not earlier.done), run]
        return run

    async def _options_for_engine(self, engine: str, repo: str, options: RunOptions) -> RunOptions:
        """Return the options with the engine's executable. Raise if the engine cannot start."""
        engines = self.setup.engines
        await engines.require(engine, repo, options.model)
        return attrs.evolve(options, executable=options.executable or engines.executable(engine))

    def _root(self, repo: Folder) -> str:
        """Return a repo's resolved path, and give it the folder that `keep_files_in` named."""
        root = self._folders.resolve(fspath(repo))
        if self._folder_for_next_repo is not None:
            self._folders.move_to(self._folder_for_next_repo, root)
            self._folder_for_next_repo = None
        return root

    async def _locate(self, repo: Folder) -> str:
        """Return a repo's resolved path, once it has its records and nothing is left half done."""
        root = self._root(repo)
        await self.setup.moves.follow(root)
        await _finish_cut_short(self.services, root, self._folders.of(root))
        return root

    async def _task_store(self, root: str) -> TaskStore:
        return await TaskStore.for_loop(self.services.store, root, self._folders.repo_id(root))

    async def _head(self, root: str) -> Head:
        exists = self._folders.is_folder(root)
        repository = await self.services.trees.repository(root) if exists else None
        return await repository.head() if repository else Head()

    async def _runner(self, root: str, controls: Controls, files: LoopFiles) -> LoopRunner:
        return LoopRunner(
            services=self.services,
            controls=controls,
            files=files,
            scopes=LoopScopes(await self._task_store(root), files, self.services.clock),
            activity=Activity(root, files, self._user_files),
            read_docs=partial(self.setup.discovery.read_docs, root),
        )

    def _existing_files(self, root: str) -> LoopFiles:
        if not (files := self.files(root)).repo_exists:
            raise BadInput(f"{root} does not exist. Check the path.")
        return files

    def _copy_draft(self, plan: Plan, files: LoopFiles) -> None:
        """Copy the Tasks, docs paths and saved plan of a new project's draft into the project."""
        draft = self._folders.of(self._folders.draft(plan.repo))
        files.write_tasks(
            lambda written: written.put(*draft.backlog()), project=plan.analysis.project
        )
        files.update_project(requiredDocs=list(plan.doc_paths))
        if saved := draft.saved_plan():
            files.save_plan(saved)


async def _finish_cut_short(services: RunServices, root: str, files: LoopFiles) -> None:
    """Put swapped files back and finish an undo or a redo.

    Raise TreeError, once and with all of it done, if edits made since the kill were in the way.
    """
    try:
        repository = await services.trees.repository(root)
    except TreeError:
        return  # Nothing was swapped there, and a command that needs git will say why.
    if repository is None or services.runs.store.holder(root):
        return
    await repository.recover()
    if rescues := repository.take_rescues():
        raise TreeError(
            "A run was killed while it had swapped some files, and they are back now. What was "
            f"written to them since is in a checkpoint: {'; '.join(map(str, rescues))}. "
            "Take what you need from there, then run the command again."
        )
    if await repository.pending_reversal() is None:
        return
    store = await TaskStore.for_loop(services.store, root, files.repo_id)

    async def set_undone(delivery_id: str, undone: bool) -> None:
        task = await store.set_undone(delivery_id, undone, services.clock.now())
        if task.scope == store.scope:
            files.mark(task)

    with contextlib.suppress(RunInProgress), services.runs.store.lock(root):
        await finish_reversal(repository, services.store, set_undone)
